//! The command hooks of Claude Code's settings files, and what their results mean.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Problem;

/// Names the run's copy of the project's `.claude/hooks`, which no agent can change.
pub const SCRIPTS_VARIABLE: &str = "ROTA_HOOKS";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Moment {
    PreToolUse,
    PostToolUse,
    TaskCreated,
    TaskCompleted,
    TeammateIdle,
}

/// The name of each [`Moment`], to tell a slip from a hook that Rota has no use for.
const MOMENTS: [&str; 5] =
    ["PreToolUse", "PostToolUse", "TaskCreated", "TaskCompleted", "TeammateIdle"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    pub moment: Moment,
    /// A regular expression for tool names; empty for all.
    matcher: String,
    /// A tool rule, such as `Bash(git *)`, that the call must match too.
    condition: Option<String>,
    pub command: String,
    pub timeout: Duration,
    /// Whether the hook is the project's, and so runs in the sandbox. The person's own do not.
    pub is_projects: bool,
}

/// What a hook's run amounts to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Say {
    Pass,
    Block(String),
    /// It timed out, or ended with a code other than 0 and 2.
    Broken(String),
}

/// The hooks under the key `hooks` of a settings or role file, and a problem for each that Rota
/// cannot run.
pub fn parse(table: &Value, is_projects: bool) -> (Vec<Hook>, Vec<Problem>) {
    let (mut hooks, mut problems) = (Vec::new(), Vec::new());
    for (name, groups) in table.as_object().into_iter().flatten() {
        let Ok(moment) = Moment::deserialize(Value::from(name.as_str())) else {
            if let Some(meant) = MOMENTS.iter().find(|known| strsim::levenshtein(known, name) <= 2)
            {
                let problem = Problem::new(format!("there is no hook `{name}`"));
                problems.push(problem.hint(format!("did you mean `{meant}`?")));
            }
            continue;
        };
        for group in as_list(groups) {
            let matcher =
                group["matcher"].as_str().filter(|matcher| *matcher != "*").unwrap_or_default();
            for hook in as_list(&group["hooks"]) {
                let Some(command) = hook["command"].as_str() else {
                    problems.push(Problem::new(format!(
                        "a {name} hook is not run: Rota runs only hooks of the type `command`"
                    )));
                    continue;
                };
                let command = match hook["args"].as_array() {
                    Some(rest) => {
                        let words =
                            [command].into_iter().chain(rest.iter().filter_map(Value::as_str));
                        words.map(as_word).collect::<Vec<_>>().join(" ")
                    }
                    None => command.to_owned(),
                };
                let command = if is_projects { with_copied_scripts(&command) } else { command };
                let timeout = hook["timeout"]
                    .as_f64()
                    .or_else(|| hook["timeout"].as_str()?.trim().parse().ok())
                    .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                hooks.push(Hook {
                    moment,
                    matcher: matcher.to_owned(),
                    condition: hook["if"].as_str().map(str::to_owned),
                    command,
                    timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
                    is_projects,
                });
            }
        }
    }
    (hooks, problems)
}

/// Reads a single value as a list of one, so that a hook or rule written that way still holds.
pub(crate) fn as_list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// Quotes one of a hook's `args` for the shell. Only `${CLAUDE_PROJECT_DIR}` is expanded.
fn as_word(text: &str) -> String {
    let quote = |part| match part {
        "" => "".into(),
        _ => shlex::try_quote(part).unwrap_or_default(),
    };
    let parts: Vec<_> = text.split("${CLAUDE_PROJECT_DIR}").map(quote).collect();
    let word = parts.join("\"$CLAUDE_PROJECT_DIR\"");
    if word.is_empty() { "''".to_owned() } else { word }
}

fn with_copied_scripts(command: &str) -> String {
    let (bare, quoted) = (format!("${{{SCRIPTS_VARIABLE}}}/"), format!("\"${SCRIPTS_VARIABLE}\"/"));
    let spellings = [
        ("\"$CLAUDE_PROJECT_DIR\"/", quoted.clone()),
        ("\"${CLAUDE_PROJECT_DIR}\"/", quoted.clone()),
        ("$CLAUDE_PROJECT_DIR/", bare.clone()),
        ("${CLAUDE_PROJECT_DIR}/", bare),
        (" ./", format!(" {quoted}")),
        (" ", format!(" {quoted}")),
    ];
    let replace = |command: String, (before, copy): &(&str, String)| {
        command.replace(&format!("{before}.claude/hooks/"), copy)
    };
    spellings.iter().fold(format!(" {command}"), replace).trim_start().to_owned()
}

impl Hook {
    pub fn matches(&self, tool: &str) -> bool {
        // A list of plain names matches those exactly; anything else is a regular expression.
        if self.matcher.chars().all(|c| c.is_alphanumeric() || "_|-, ".contains(c)) {
            return self.matcher.is_empty()
                || self.matcher.split(['|', ',']).any(|name| name.trim() == tool);
        }
        // Matchers are written for JavaScript, which has lookaround. One that cannot be read matches
        // every tool, since a guard must not be skipped.
        fancy_regex::Regex::new(&self.matcher)
            .and_then(|regex| regex.is_match(tool))
            .unwrap_or(true)
    }

    /// False only if its `if` surely does not cover the call, since a guard must not be skipped.
    pub fn may_concern(&self, tool: &str, input: &Value) -> bool {
        let Some(condition) = &self.condition else { return true };
        let (name, pattern) =
            condition.trim_end_matches(')').split_once('(').unwrap_or((condition, ""));
        let subject = input["command"].as_str().or(input["file_path"].as_str());
        let is_in = |subject: &str| {
            pattern.split(|c: char| !c.is_alphanumeric()).all(|word| subject.contains(word))
        };
        let is_same_kind = name.trim() == tool
            || name.starts_with("mcp__")
            || (name == "Edit" && matches!(tool, "Write" | "NotebookEdit"));
        is_same_kind && (pattern.contains(['{', '[']) || subject.is_none_or(is_in))
    }

    /// Reads a hook's result. `code` is `None` on a timeout. Approvals and rewrites are ignored.
    pub fn read_result(&self, code: Option<i32>, stdout: &str, stderr: &str) -> Say {
        let json: Value = serde_json::from_str(stdout).unwrap_or_default();
        let decision = &json["hookSpecificOutput"];
        let block = |reason: &str| {
            let reason = crate::text::head(reason.trim(), 8_000);
            let reason = if reason.is_empty() { "it gave no reason" } else { reason };
            Say::Block(format!("A {:?} hook objects: {reason}", self.moment))
        };
        let broken = |how: String| {
            let command = crate::text::headline(&self.command, 80);
            Say::Broken(format!("the {:?} hook `{command}` {how}", self.moment))
        };
        match code {
            Some(2) => block(stderr),
            Some(0) if json["decision"] == "block" => {
                block(json["reason"].as_str().unwrap_or_default())
            }
            Some(0) if matches!(decision["permissionDecision"].as_str(), Some("deny" | "ask")) => {
                block(decision["permissionDecisionReason"].as_str().unwrap_or_default())
            }
            Some(0) => Say::Pass,
            Some(code) => {
                broken(format!("ended with {code}: {}", crate::text::headline(stderr, 200)))
            }
            None => broken("timed out".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matcher_may_look_ahead_and_a_broken_one_skips_no_guard() {
        let matches = |matcher: &str| {
            let hook = serde_json::json!({ "moment": "PreToolUse", "matcher": matcher, "command": "true", "timeout": Duration::ZERO, "is_projects": true });
            let hook: Hook = serde_json::from_value(hook).unwrap();
            ["Read", "Bash"].map(|tool| hook.matches(tool))
        };
        assert_eq!([matches("^(?!Read)"), matches("(")], [[false, true], [true, true]]);
    }
}
