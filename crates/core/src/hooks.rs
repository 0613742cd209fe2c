//! The command hooks of Claude Code's settings files, and what their results mean.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Problem;

/// Names a folder that holds the project's `.claude/hooks` as they were when the run started.
pub const SCRIPTS_VARIABLE: &str = "ROTA_HOOKS";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Moment {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    SessionStart,
    UserPromptSubmit,
    Stop,
    TaskCreated,
    TaskCompleted,
    TeammateIdle,
}

/// The name of each [`Moment`], to tell a slip from a hook that Rota has no use for.
const MOMENTS: [&str; 9] = [
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "SessionStart",
    "UserPromptSubmit",
    "Stop",
    "TaskCreated",
    "TaskCompleted",
    "TeammateIdle",
];

impl Moment {
    pub fn ends_a_task(self) -> bool {
        matches!(self, Self::Stop | Self::TaskCompleted | Self::TeammateIdle)
    }
}

/// Whose hook it is. Every hook runs in a sandbox, and this decides what it can read there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Project,
    Person,
    /// With the plugin's folder.
    Plugin(String),
    Organisation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    pub moment: Moment,
    /// A regular expression for tool names; empty for all.
    matcher: String,
    /// A tool rule, such as `Bash(git *)`, that the call must match too.
    condition: Option<String>,
    pub command: String,
    pub timeout: Duration,
    pub origin: Origin,
    blocks_on_failure: bool,
}

/// What a hook decides.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Say {
    #[default]
    Pass,
    Block(String),
    /// The agent must not go on at all.
    Stop(String),
    /// It timed out, or ended with a code other than 0 and 2.
    Broken(String),
}

/// What a hook's run amounts to.
#[derive(Clone, Debug, Default)]
pub struct HookResult {
    pub say: Say,
    /// For the agent to read.
    pub context: Vec<String>,
    /// The call's input, as the hook has rewritten it.
    pub input: Option<Value>,
}

/// The hooks under the key `hooks` of a settings, plugin or role file.
#[derive(Default)]
pub struct Parsed {
    pub hooks: Vec<Hook>,
    pub problems: Vec<Problem>,
    /// The events that never come about under Rota.
    pub other_events: Vec<String>,
}

pub fn parse(table: &Value, origin: &Origin) -> Parsed {
    let mut parsed = Parsed::default();
    for (name, groups) in table.as_object().into_iter().flatten() {
        let Ok(moment) = Moment::deserialize(Value::from(name.as_str())) else {
            // `Setup` is an event of Claude Code's, and no slip.
            let is_near = |known: &&&str| name != "Setup" && strsim::levenshtein(known, name) <= 2;
            match MOMENTS.iter().find(is_near) {
                Some(meant) => {
                    let problem = Problem::new(format!("there is no hook `{name}`"));
                    parsed.problems.push(problem.hint(format!("did you mean `{meant}`?")));
                }
                None => parsed.other_events.push(name.clone()),
            }
            continue;
        };
        for group in as_list(groups) {
            let matcher =
                group["matcher"].as_str().filter(|matcher| *matcher != "*").unwrap_or_default();
            if fancy_regex::Regex::new(matcher).is_err() {
                parsed.problems.push(Problem::new(format!(
                    "the matcher `{matcher}` cannot be read, so its {name} hook runs for every tool"
                )));
            }
            for written in as_list(&group["hooks"]) {
                match Hook::read(written, moment, matcher, origin) {
                    Some(hook) => parsed.hooks.push(hook),
                    None => parsed.problems.push(Problem::new(format!(
                        "a {name} hook is not run: Rota runs only hooks of the type `command`"
                    ))),
                }
            }
        }
    }
    parsed
}

/// Reads a single value as a list of one, so that a hook or rule written that way still holds.
pub fn as_list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// Quotes one of a hook's `args` for the shell. Only Claude Code's own placeholders are expanded.
fn as_word(text: &str) -> String {
    let word = format!("'{}'", text.replace('\'', r"'\''"));
    let expand =
        |word: String, name| word.replace(&format!("${{{name}}}"), &format!("'\"${name}\"'"));
    let word = ["CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA"]
        .into_iter()
        .fold(word, expand);
    // The scripts' folder is recognised by its spelling.
    word.replace("\"'/.claude/hooks/", "\"/.claude/hooks/'")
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
    fn read(written: &Value, moment: Moment, matcher: &str, origin: &Origin) -> Option<Self> {
        let program = written["command"].as_str()?;
        let command = match written["args"].as_array() {
            Some(rest) => {
                let words = [program].into_iter().chain(rest.iter().filter_map(Value::as_str));
                words.map(as_word).collect::<Vec<_>>().join(" ")
            }
            None => program.to_owned(),
        };
        let timeout = written["timeout"]
            .as_f64()
            .or_else(|| written["timeout"].as_str()?.trim().parse().ok())
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Some(Self {
            moment,
            matcher: matcher.to_owned(),
            condition: written["if"].as_str().map(str::to_owned),
            command: if *origin == Origin::Project {
                with_copied_scripts(&command)
            } else {
                command
            },
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            origin: origin.clone(),
            blocks_on_failure: written["onFailure"] == "block",
        })
    }

    /// The words of its command that are absolute paths or start in the home folder.
    pub fn named_paths(&self) -> Vec<String> {
        let text = self.command.replace("${HOME}", "~").replace("$HOME", "~");
        let words = shlex::split(&text).unwrap_or_default();
        let words = words.iter().map(|word| word.trim_matches([';', '(', ')', '&', '|']));
        words.filter(|word| word.starts_with(['/', '~'])).map(str::to_owned).collect()
    }

    /// The words of the command that may be paths in the project, from its root.
    pub fn project_paths(&self) -> Vec<String> {
        let words = shlex::split(&self.command).unwrap_or_default();
        let inside = |word: &String| {
            let starts = ["$CLAUDE_PROJECT_DIR/", "${CLAUDE_PROJECT_DIR}/", "./"];
            let path =
                starts.iter().fold(word.as_str(), |path, start| path.trim_start_matches(start));
            let path = path.trim_end_matches([';', ')']);
            (!path.starts_with(['/', '~', '$']) && !path.contains("..")).then(|| path.to_owned())
        };
        words.iter().filter_map(inside).collect()
    }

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

    /// Reads a hook's result. `code` is `None` on a timeout. An approval widens nothing.
    pub fn read_result(&self, code: Option<i32>, stdout: &str, stderr: &str) -> HookResult {
        let json: Value = serde_json::from_str(stdout).unwrap_or_default();
        let specific = &json["hookSpecificOutput"];
        let prints_context = matches!(self.moment, Moment::SessionStart | Moment::UserPromptSubmit);
        let printed = (prints_context && code == Some(0) && !json.is_object()).then_some(stdout);
        let context = specific["additionalContext"].as_str().or(printed).map(shortened);
        HookResult {
            say: self.decision(code, &json, stderr),
            context: context
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
                .into_iter()
                .collect(),
            input: Some(specific["updatedInput"].clone()).filter(Value::is_object),
        }
    }

    fn decision(&self, code: Option<i32>, json: &Value, stderr: &str) -> Say {
        let specific = &json["hookSpecificOutput"];
        let objection = |reason: Option<&str>| {
            let reason = reason.map(shortened).filter(|reason| !reason.is_empty());
            format!("A {:?} hook objects: {}", self.moment, reason.unwrap_or("it gave no reason"))
        };
        let failure = |how: String| {
            let command = crate::text::headline(&self.command, 80);
            let text = format!("the {:?} hook `{command}` {how}", self.moment);
            if self.blocks_on_failure {
                Say::Block(objection(Some(&text)))
            } else {
                Say::Broken(text)
            }
        };
        match code {
            None => failure("timed out".to_owned()),
            Some(2) => Say::Block(objection(Some(stderr))),
            Some(_) if json["continue"] == false => {
                Say::Stop(objection(json["stopReason"].as_str()))
            }
            Some(_) if json["decision"] == "block" => {
                Say::Block(objection(json["reason"].as_str()))
            }
            Some(_) if matches!(specific["permissionDecision"].as_str(), Some("deny" | "ask")) => {
                Say::Block(objection(specific["permissionDecisionReason"].as_str()))
            }
            Some(0) => Say::Pass,
            Some(code) => {
                failure(format!("ended with {code}: {}", crate::text::headline(stderr, 200)))
            }
        }
    }
}

fn shortened(text: &str) -> &str {
    crate::text::head(text.trim(), 10_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matcher_may_look_ahead_and_a_broken_one_skips_no_guard() {
        let matches = |matcher: &str| {
            let written = serde_json::json!({ "command": "true" });
            let hook = Hook::read(&written, Moment::PreToolUse, matcher, &Origin::Project).unwrap();
            ["Read", "Bash"].map(|tool| hook.matches(tool))
        };
        assert_eq!([matches("^(?!Read)"), matches("(")], [[false, true], [true, true]]);
    }
}
