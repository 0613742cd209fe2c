//! Decides on each tool call, and adds to its result.

use std::path::{Path, PathBuf};

use rota_core::hooks::{Moment, Say};
use rota_core::job::{Activity, Ending};
use rota_core::policy::{self, Call, Place};
use rota_core::prompt::{self, REPORT, REQUEST_ACCESS, WAIT};
use rota_core::runners::CLAUDE;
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
    /// Decides whether a call may run, and returns the input to run it with. `is_alone` means that
    /// it is the only call of its reply.
    pub async fn judge(&mut self, call: &ToolCall<'_>, is_alone: bool) -> Result<Value, String> {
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
            self.apply_rules(call).await
        };
        if let Ok(input) = &verdict
            && matches!(tool, "Edit" | "Write")
            && let Place::Tree(path) =
                self.place(cwd, input["file_path"].as_str().unwrap_or_default())
            && let Err(error) = (self.context.on_write)(&path)
        {
            verdict = Err(error.to_string());
        }
        if verdict.is_err() {
            self.refused.push(call.id.to_owned());
        } else if tool == "Bash" {
            self.commands.extend(input["command"].as_str().map(str::to_owned));
        }
        let (tool, input) = (team_tool.unwrap_or(tool).to_owned(), self.summary(input));
        self.context.link.show(match &verdict {
            Ok(_) => Activity::Called { tool, input },
            Err(reason) => Activity::Refused { tool, input, reason: reason.clone() },
        });
        verdict
    }

    /// The policy and the hooks. What a hook rewrites must pass the policy too.
    async fn apply_rules(&mut self, call: &ToolCall<'_>) -> Result<Value, String> {
        self.apply_policy(call.tool, call.input, call.cwd)?;
        let result = self.run_hooks(Moment::PreToolUse, call.tool, call.for_hooks()).await;
        if let Some(objection) = self.objection(result.say) {
            return Err(objection);
        }
        self.pending_notes.extend(result.context);
        if let Some(input) = &result.input {
            self.apply_policy(call.tool, input, call.cwd)?;
        }
        let mut input = result.input.unwrap_or_else(|| call.input.clone());
        // File tools run outside the sandbox, where its `/tmp` has another path.
        for key in ["file_path", "notebook_path", "path"] {
            if let Some(path) = input[key]
                .as_str()
                .filter(|path| path.starts_with("/tmp") && !call.tool.starts_with("mcp__"))
            {
                let real = self.context.absolute(call.cwd, path);
                // Claude Code looks for the file of an edit before it asks Rota.
                if call.tool == "Write"
                    && self.context.job.runner == CLAUDE
                    && real != Path::new(path)
                {
                    self.pending_notes
                        .push(format!("To Edit this file, call it {}.", real.display()));
                }
                input[key] = json!(real);
            }
        }
        Ok(input)
    }

    /// The text of a hook's objection. One that stops the agent ends the job.
    pub(super) fn objection(&mut self, say: Say) -> Option<String> {
        match say {
            Say::Block(reason) => Some(reason),
            Say::Stop(reason) => {
                self.ending = Some(Ending::Failed(reason.clone()));
                Some(reason)
            }
            Say::Pass | Say::Broken(_) => None,
        }
    }

    /// What goes to the agent beside a call's result: what hooks say, instructions, refused hosts
    /// and mail.
    pub async fn after(&mut self, call: &ToolCall<'_>, result: Result<&Value, &str>) -> String {
        let mut notes = std::mem::take(&mut self.pending_notes);
        if result.is_err() {
            self.note_failure(call.id, call.tool);
        }
        if self.refused.iter().all(|refused| refused != call.id) {
            self.show_result(&result.map_or_else(str::to_owned, result_text));
            let mut fields = call.for_hooks();
            let moment = match result {
                Ok(response) => {
                    fields["tool_response"] = response.clone();
                    Moment::PostToolUse
                }
                Err(error) => {
                    fields["error"] = error.into();
                    Moment::PostToolUseFailure
                }
            };
            let result = self.run_hooks(moment, call.tool, fields).await;
            notes.extend(self.objection(result.say).into_iter().chain(result.context));
            notes.extend([self.guidance_for(call), self.newly_refused_hosts()]);
        }
        notes.retain(|note| !note.is_empty());
        if self.is_over() { notes.join("\n\n") } else { self.with_mail(notes.join("\n\n")).await }
    }

    fn show_result(&self, result: &str) {
        let mut text = self.context.relative(rota_core::text::head(result, super::LOGGED_BYTES));
        if result.len() > super::LOGGED_BYTES {
            text += &format!("\n[{} more bytes are not kept]", result.len() - super::LOGGED_BYTES);
        }
        if !text.trim().is_empty() {
            self.context.link.show(Activity::Returned { text });
        }
    }

    /// The instructions about the call's files, the first time that one of those is touched.
    fn guidance_for(&mut self, call: &ToolCall<'_>) -> String {
        if self.unread_guidance.is_empty() {
            return String::new();
        }
        let files = self.files_of(call.tool, call.input, call.cwd);
        let due = self
            .unread_guidance
            .extract_if(.., |it| files.iter().any(|file| it.paths.contains(file)));
        prompt::local_guidance(due)
    }

    /// The files in the worktree that a call is seen to read or write, from the root.
    fn files_of(&self, tool: &str, input: &Value, cwd: &Path) -> Vec<String> {
        let named = match (tool, input["command"].as_str()) {
            ("Bash", Some(command)) => policy::files_read(command),
            _ => Vec::from_iter(input["file_path"].as_str().map(str::to_owned)),
        };
        let in_tree = |path: &String| match self.place(cwd, path) {
            Place::Tree(path) if self.context.tree.join(&path).exists() => Some(path),
            _ => None,
        };
        named.iter().filter_map(in_tree).collect()
    }

    /// Most programs show little of a proxy's refusal, so it is said again, once for each host.
    fn newly_refused_hosts(&mut self) -> String {
        let mut hosts = self.context.sandbox.take_traffic().refused;
        hosts.retain(|host| !is_browser_chatter(host) && self.refused_hosts.insert(host.clone()));
        if hosts.is_empty() { String::new() } else { prompt::refused_hosts(&hosts) }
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

    fn apply_policy(&self, tool: &str, input: &Value, cwd: &Path) -> Result<(), String> {
        let policy = &self.context.job.policy;
        let text = |key: &str| input[key].as_str().unwrap_or_default();
        let judge_path =
            |path: &str| policy.judge(&Call::File { tool, path, place: self.place(cwd, path) });
        match tool {
            _ if tool.starts_with(TEAM_PREFIX) => Ok(()),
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
            "Bash" => {
                if !policy.unreadable.patterns().is_empty() {
                    self.files_of(tool, input, cwd)
                        .iter()
                        .try_for_each(|file| policy.judge_reading(file))?;
                }
                policy.judge(&Call::Shell { command: text("command") })
            }
            _ => policy.judge(&Call::Other { tool }),
        }
    }

    pub(super) fn place(&self, cwd: &Path, path: &str) -> Place {
        let path = self.context.absolute(cwd, path);
        // A tool may drop `..` before it follows links, or after; both must lead to one place.
        let resolve = rota_sandbox::files::resolve;
        if resolve(&without_dots(&path)) != resolve(&path) {
            return Place::Outside;
        }
        self.context.sandbox.spec().place(&path)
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

/// Chromium calls these by itself, and works without them.
fn is_browser_chatter(host: &str) -> bool {
    const HOSTS: [&str; 7] = [
        "content-autofill.googleapis.com",
        "update.googleapis.com",
        "optimizationguide-pa.googleapis.com",
        "safebrowsingohttpgateway.googleapis.com",
        "clients2.google.com",
        "android.clients.google.com",
        "redirector.gvt1.com",
    ];
    HOSTS.contains(&host)
}

/// A tool's response as a person would read it.
fn result_text(response: &Value) -> String {
    let parts = ["", "/stdout", "/stderr", "/file/content", "/content", "/0/text"];
    let texts: Vec<&str> =
        parts.iter().filter_map(|part| response.pointer(part)?.as_str()).collect();
    if texts.is_empty() { response.to_string() } else { texts.concat() }
}
