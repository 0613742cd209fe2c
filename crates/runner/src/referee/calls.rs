//! Decides on each tool call, and adds to its result.

use std::path::{Path, PathBuf};

use rota_core::hooks::{Moment, Say};
use rota_core::job::{Activity, Ending};
use rota_core::policy::{Call, Permit, Place};
use rota_core::prompt::{REPORT, REQUEST_ACCESS, WAIT};
use rota_core::text::head;
use serde_json::{Value, json};

use super::{LOGGED_BYTES, Referee, TEAM_PREFIX};

const MAX_REPEATS: u32 = 10;

/// A call as the model made it.
pub struct ToolCall<'a> {
    pub id: &'a str,
    pub tool: &'a str,
    pub input: &'a Value,
    pub cwd: &'a Path,
}

impl ToolCall<'_> {
    fn for_hooks(&self) -> Value {
        let mut input = self.input.clone();
        // Hooks are written for Claude Code, where `file_path` is always absolute.
        if let Some(path) = self.input["file_path"].as_str() {
            input["file_path"] = json!(without_dots(&self.cwd.join(path.trim())));
        }
        json!({ "tool_name": self.tool, "tool_input": input, "tool_use_id": self.id })
    }
}

impl Referee<'_> {
    /// Decides whether a call may run. `is_alone` means that it is the only call of its reply.
    pub async fn judge(&mut self, call: &ToolCall<'_>, is_alone: bool) -> Result<Permit, String> {
        let ToolCall { tool, input, cwd, .. } = *call;
        let team_tool = tool.strip_prefix(TEAM_PREFIX);
        let seen = (tool.to_owned(), input.clone());
        self.repeats =
            if self.last_call == seen && team_tool != Some(WAIT) { self.repeats + 1 } else { 1 };
        self.last_call = seen;
        // A lone report passes even when halted: it is free, and refusing it would cost a reply.
        let mut verdict = if self.is_halted && !(is_alone && team_tool == Some(REPORT)) {
            Err("The run is pausing, so this call was not run. Make it again when you are told to carry on.".to_owned())
        } else if self.repeats >= MAX_REPEATS {
            self.ending = Some(Ending::Stalled(format!(
                "made the same {tool} call {MAX_REPEATS} times running"
            )));
            Err("You have made this same call many times running, so it was not run.".to_owned())
        } else {
            self.apply_policy(tool, input, cwd)
        };
        if verdict.is_ok()
            && let Say::Block(reason) =
                self.run_hooks(Moment::PreToolUse, tool, call.for_hooks()).await
        {
            verdict = Err(reason);
        }
        if verdict.is_ok()
            && matches!(tool, "Edit" | "Write")
            && let Place::Tree(path) =
                self.place(cwd, input["file_path"].as_str().unwrap_or_default())
            && let Err(error) = (self.context.on_write)(&path)
        {
            verdict = Err(error.to_string());
        }
        if verdict.is_err() {
            self.refused.push(call.id.to_owned());
        }
        let (tool, input) = (team_tool.unwrap_or(tool).to_owned(), self.summary(input));
        self.context.link.show(match &verdict {
            Ok(_) => Activity::Called { tool, input },
            Err(reason) => Activity::Refused { tool, input, reason: reason.clone() },
        });
        verdict
    }

    /// What goes to the agent beside a call's result: a hook's objection, and mail. `response` is
    /// `None` if the call failed.
    pub async fn after(&mut self, call: &ToolCall<'_>, response: Option<&Value>) -> String {
        let mut objection = String::new();
        if let Some(response) = response {
            let mut fields = call.for_hooks();
            fields["tool_response"] = response.clone();
            if let Say::Block(reason) = self.run_hooks(Moment::PostToolUse, call.tool, fields).await
            {
                objection = reason;
            }
        } else {
            self.note_failure(call.id, call.tool);
        }
        if self.is_over() { objection } else { self.with_mail(objection).await }
    }

    /// Notes a failed edit, which blocks a report in the same reply: the agent has not seen the
    /// failure yet. A refused edit does not count, since the work must do without it anyway.
    pub fn note_failure(&mut self, id: &str, tool: &str) {
        self.has_unseen_failure |= matches!(tool, "Edit" | "Write" | "NotebookEdit")
            && self.refused.iter().all(|refused| refused != id);
    }

    /// Whether a `Read` of the file would go through, with no hook to ask.
    pub fn may_show(&self, path: &str) -> bool {
        self.context.job.hooks.iter().all(|hook| {
            !matches!(hook.moment, Moment::PreToolUse | Moment::PostToolUse)
                || !hook.matches("Read")
        }) && self.apply_policy("Read", &json!({ "file_path": path }), &self.context.folder).is_ok()
    }

    fn apply_policy(&self, tool: &str, input: &Value, cwd: &Path) -> Result<Permit, String> {
        let policy = &self.context.job.policy;
        let text = |key: &str| input[key].as_str().unwrap_or_default();
        let judge_path =
            |path: &str| policy.judge(&Call::File { tool, path, place: self.place(cwd, path) });
        match tool {
            _ if tool.starts_with(TEAM_PREFIX) => Ok(Permit::Plain),
            "Read" | "Edit" | "Write" => judge_path(text("file_path")),
            "NotebookEdit" => judge_path(text("notebook_path")),
            "Grep" => judge_path(text("path")),
            "Glob" => {
                let (folder, rest) = split_glob(text("pattern"));
                if rest.contains("..") || rest.contains("{/") || rest.contains(",/") {
                    return Err(
                        "Give the folder to search as `path`, and a pattern within it.".to_owned()
                    );
                }
                judge_path(&Path::new(text("path")).join(folder).to_string_lossy())
            }
            "Bash" if input["dangerouslyDisableSandbox"] == true => Err(format!(
                "The sandbox stays on. Run the command in it, or ask for what it lacks with {REQUEST_ACCESS}."
            )),
            "Bash" => policy.judge(&Call::Shell { command: text("command") }),
            _ => policy.judge(&Call::Other { tool }),
        }
    }

    pub(super) fn place(&self, cwd: &Path, path: &str) -> Place {
        let path = self.context.absolute(cwd, path);
        // A tool may drop `..` before it follows links, or after; both must lead to one place.
        let place = self.context.sandbox.place(&path);
        let resolve = rota_sandbox::files::resolve;
        let is_in_spill = |spill: &PathBuf| resolve(&path).starts_with(resolve(spill));
        match place {
            _ if resolve(&without_dots(&path)) != resolve(&path) => Place::Outside,
            Place::Outside if self.spill.as_ref().is_some_and(is_in_spill) => Place::Readable,
            place => place,
        }
    }

    /// The part of a call's input that tells a person what it does.
    fn summary(&self, input: &Value) -> String {
        let keys =
            ["command", "file_path", "notebook_path", "pattern", "url", "query", "summary", "text"];
        let text = keys
            .iter()
            .find_map(|key| input[key].as_str())
            .map_or_else(|| input.to_string(), str::to_owned);
        self.context.relative(head(&text, LOGGED_BYTES))
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            std::path::Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}

/// The folder that a pattern starts with, and the rest of it.
pub fn split_glob(pattern: &str) -> (&str, &str) {
    let fixed = &pattern[..pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len())];
    pattern.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1))
}
