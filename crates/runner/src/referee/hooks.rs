//! Runs hooks in a sandbox, with the input that Claude Code gives them.

use std::io;
use std::path::{Path, PathBuf};

use rota_core::hooks::{Hook, HookResult, Moment, Origin, SCRIPTS_VARIABLE, Say};
use rota_core::job::Ending;
use rota_core::runners::CLAUDE;
use rota_sandbox::ShellCommand;
use serde_json::{Value, json};

use super::{Referee, hook_scripts};
use crate::Captured;

/// Where a `SessionStart` hook writes the variables for later commands.
const VARIABLES_FILE: &str = "session-variables.sh";

impl Referee<'_> {
    /// Runs the hooks for the start of a job, and returns `message` with what they add.
    pub async fn greet(&mut self, message: String, is_resumed: bool) -> Result<String, Ending> {
        let source = if is_resumed { "resume" } else { "startup" };
        let start = self.run_hooks(Moment::SessionStart, source, json!({ "source": source })).await;
        if self.variables_file().exists() {
            self.context.sandbox.spec().set("BASH_ENV", self.variables_file());
        }
        let prompt =
            self.run_hooks(Moment::UserPromptSubmit, "", json!({ "prompt": message })).await;
        match (start.say, prompt.say) {
            (Say::Stop(reason), _) | (_, Say::Stop(reason) | Say::Block(reason)) => {
                Err(Ending::Failed(reason))
            }
            _ => Ok([vec![message], start.context, prompt.context].concat().join("\n\n")),
        }
    }

    /// Runs the hooks for `moment` that match `subject`, which is mostly a tool. An objection
    /// outranks a hook that failed.
    pub(super) async fn run_hooks(
        &self,
        moment: Moment,
        subject: &str,
        mut fields: Value,
    ) -> HookResult {
        let (context, job) = (self.context, self.context.job);
        // Rota's `fetch` is what the role knows as WebFetch.
        let subject = if subject == "mcp__rota__fetch" { "WebFetch" } else { subject };
        let applies = |hook: &&Hook| {
            // Claude Code runs the organisation's hooks itself, through the launcher.
            let is_ours = hook.origin != Origin::Organisation
                || job.runner != CLAUDE
                || matches!(
                    moment,
                    Moment::TaskCreated | Moment::TaskCompleted | Moment::TeammateIdle
                );
            let matches =
                || hook.matches(subject) && hook.may_concern(subject, &fields["tool_input"]);
            hook.moment == moment && is_ours && (subject.is_empty() || matches())
        };
        let hooks: Vec<&Hook> = job.hooks.iter().filter(applies).collect();
        let mut all = HookResult::default();
        for hook in hooks {
            let common = json!({
                "session_id": self.conversation, "transcript_path": self.transcript, "cwd": context.folder, "permission_mode": "default",
                "prompt_id": self.conversation, "hook_event_name": moment, "agent_id": job.task, "agent_type": job.role,
                "teammate_name": job.task, "team_name": job.run,
            });
            if let (Some(fields), Value::Object(common)) = (fields.as_object_mut(), common) {
                fields.extend(common);
            }
            let result = match self.run_hook(hook, &fields).await {
                Ok(ran) => hook.read_result(ran.code, &ran.stdout, &ran.stderr),
                Err(error) => hook.read_result(Some(126), "", &error.to_string()),
            };
            all.context.extend(result.context);
            all.input = result.input.or(all.input);
            match result.say {
                Say::Pass => {}
                Say::Broken(ref reason) => {
                    context.link.note(reason);
                    all.say = result.say;
                }
                Say::Block(ref reason) | Say::Stop(ref reason) => {
                    context.link.note(reason);
                    return HookResult { say: result.say, ..all };
                }
            }
        }
        all
    }

    async fn run_hook(&self, hook: &Hook, input: &Value) -> io::Result<Captured> {
        let context = self.context;
        let mut command = ShellCommand::new(&hook.command, &context.folder)
            .with("CLAUDE_PROJECT_DIR", &context.tree);
        if hook.moment == Moment::SessionStart {
            command = command.with("CLAUDE_ENV_FILE", &self.variables_file());
        }
        if let Origin::Plugin(folder) = &hook.origin {
            command = command
                .with("CLAUDE_PLUGIN_ROOT", Path::new(folder))
                .with("CLAUDE_PLUGIN_DATA", &context.temp);
        }
        let sandbox = if hook.origin == Origin::Project {
            command = command.with(SCRIPTS_VARIABLE, &hook_scripts::folder(context)?);
            context.sandbox
        } else {
            context.hook_sandbox
        };
        Captured::of(sandbox, command, input.to_string().into_bytes(), hook.timeout, context.cancel)
            .await
    }

    fn variables_file(&self) -> PathBuf {
        self.context.temp.join(VARIABLES_FILE)
    }

    pub fn transcript(&self) -> &Path {
        &self.transcript
    }

    /// Names the transcript to hooks. Those that are not the project's can read it.
    pub fn set_transcript(&mut self, file: PathBuf) {
        if let Some(folder) = file.parent() {
            self.context.hook_sandbox.spec().show_through_links(folder);
        }
        self.transcript = file;
    }
}
