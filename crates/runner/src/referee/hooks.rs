//! Runs the project's and the person's hooks, with the input that Claude Code gives them.

use std::io;

use rota_core::hooks::{Hook, Moment, SCRIPTS_VARIABLE, Say};
use serde_json::{Value, json};

use super::Referee;
use crate::Captured;

impl Referee<'_> {
    /// Runs the hooks for `moment` that match `tool`. A hook's objection outranks a failed hook.
    pub(super) async fn run_hooks(&self, moment: Moment, tool: &str, mut fields: Value) -> Say {
        let (context, job) = (self.context, self.context.job);
        // Rota's `fetch` is what the role knows as WebFetch.
        let tool = if tool == "mcp__rota__fetch" { "WebFetch" } else { tool };
        let hooks = job.hooks.iter().filter(|hook| {
            hook.moment == moment
                && (tool.is_empty()
                    || (hook.matches(tool) && hook.may_concern(tool, &fields["tool_input"])))
        });
        let hooks: Vec<&Hook> = hooks.collect();
        let mut result = Say::Pass;
        for hook in hooks {
            let common = json!({
                "session_id": self.conversation, "transcript_path": self.transcript, "cwd": context.folder, "permission_mode": "default",
                "prompt_id": self.conversation, "hook_event_name": moment, "agent_id": job.task, "agent_type": job.role,
                "teammate_name": job.task, "team_name": job.run,
            });
            if let (Some(fields), Value::Object(common)) = (fields.as_object_mut(), common) {
                fields.extend(common);
            }
            let say = match self.run_hook(hook, &fields).await {
                Ok(ran) => hook.read_result(ran.code, &ran.stdout, &ran.stderr),
                Err(error) => hook.read_result(Some(126), "", &error.to_string()),
            };
            match say {
                Say::Pass => {}
                Say::Block(reason) => {
                    context.link.note(&reason);
                    return Say::Block(reason);
                }
                Say::Broken(reason) => {
                    context.link.note(&reason);
                    result = Say::Broken(reason);
                }
            }
        }
        result
    }

    async fn run_hook(&self, hook: &Hook, input: &Value) -> io::Result<Captured> {
        let context = self.context;
        let mut command = if hook.is_projects {
            let mut sandbox = context.sandbox.clone();
            sandbox.set("CLAUDE_PROJECT_DIR", &context.tree);
            sandbox.set(SCRIPTS_VARIABLE, &context.hook_scripts);
            context.keeper.command(sandbox.launcher(&context.control.join("hook"))?)
        } else {
            let mut command = context.keeper.command("bash");
            command
                .arg("-c")
                .env("CLAUDE_PROJECT_DIR", &context.tree)
                .env("GIT_DIR", &context.git_view)
                .env("GIT_WORK_TREE", &context.tree);
            command
        };
        command.arg(&hook.command).current_dir(&context.folder);
        Captured::of(command, input.to_string().into_bytes(), hook.timeout, context.cancel).await
    }
}
