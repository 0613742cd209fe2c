//! The agents folder as policy: what is wrong or unwise in a role.

use crate::Problem;
use crate::policy::{self, Policy};
use crate::role::front_matter::FrontMatter;
use crate::role::{Role, ToolRule};

const OBSOLETE_TOOLS: [(&str, &str); 8] = [
    ("Task", "Agent"),
    ("KillShell", "TaskStop"),
    ("LS", "Glob"),
    ("MultiEdit", "Edit"),
    ("NotebookRead", "Read"),
    ("TodoWrite", "TaskCreate"),
    ("TodoRead", "TaskList"),
    ("BashOutput", "Read"),
];

/// Claude Code's tools that no Rota role is offered.
const OTHER_TOOLS: [&str; 24] = [
    "Agent",
    "AskUserQuestion",
    "CronCreate",
    "CronDelete",
    "CronList",
    "EnterPlanMode",
    "EnterWorktree",
    "ExitPlanMode",
    "ExitWorktree",
    "ListAgents",
    "LSP",
    "Monitor",
    "PowerShell",
    "ReportFindings",
    "ScheduleWakeup",
    "SendMessage",
    "Skill",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskStop",
    "TaskUpdate",
    "ToolSearch",
    "Workflow",
];

const READ_ONLY_CLAIMS: [&str; 6] = [
    "read-only",
    "read only",
    "never modify",
    "never edit",
    "do not modify any",
    "do not edit any",
];

const MAX_DELEGATES: usize = 6;
const MAX_LEAD_PROMPT_WORDS: usize = 500;

/// Each problem with the name of its rule. `text` is the role's file.
pub fn role(role: &Role, text: &str) -> Vec<(&'static str, Problem)> {
    let Ok(front) = FrontMatter::parse(text) else { return Vec::new() };
    let mut found = Vec::new();
    let mut flag = |rule, key: &str, problem: Problem| {
        found.push((rule, problem.at(front.line_of(key)).in_file(&role.source)))
    };
    let has = |key: &str| front.keys.contains_key(key);

    let mut head = text.lines().skip(1).take_while(|line| !line.starts_with("---"));
    if let Some(line) = head.find(|line| line.contains("---")) {
        let cause = "Claude Code ends the front matter at this `---`, and loses the keys after it";
        let key = line.split(':').next().unwrap_or_default();
        flag("misread", key, Problem::new(cause).hint("write it another way"));
    }
    for (wrong, right) in [
        ("allowed-tools", "tools"),
        ("allowedTools", "tools"),
        ("disallowed-tools", "disallowedTools"),
        ("max-turns", "maxTurns"),
    ] {
        if has(wrong) {
            let problem = Problem::new(format!("Claude Code ignores `{wrong}`"));
            flag("misread", wrong, problem.hint(format!("write `{right}`")));
        }
    }
    let can_write = Policy::can_write(role, None);
    if has("memory") && !can_write {
        let problem = Problem::new("`memory` gives this role Write and Edit in Claude Code");
        flag("misread", "memory", problem.hint("remove it"));
    }
    let description = text.lines().nth(front.line_of("description") - 1).unwrap_or_default();
    if description.contains(" #")
        && !role.description.contains(" #")
        && !description.contains(['"', '\''])
    {
        let problem = Problem::new("the description ends at ` #`, which starts a comment");
        flag("misread", "description", problem.hint("put it in quotes"));
    }
    if front.keys.get("tools").is_some_and(|tools| tools.is_null() || tools.is_object()) {
        let problem = Problem::new("this gives the role no tools at all");
        let hint = "write `tools: Read, Grep`, or `tools: []` for none";
        flag("misread", "tools", problem.hint(hint));
    }

    if role.tools.is_none() && !has("tools") {
        let problem = Problem::new("with no `tools` line, the role gets every tool");
        flag("no-tools", "name", problem.hint("list those that it needs"));
    }
    for (key, entries) in [
        ("tools", role.tools.as_deref().unwrap_or_default()),
        ("disallowedTools", &role.disallowed_tools),
    ] {
        for tool in entries.iter().map(|entry| ToolRule::parse(entry).tool) {
            if let Some((_, successor)) = OBSOLETE_TOOLS.iter().find(|(name, _)| *name == tool) {
                let problem = Problem::new(format!("the tool `{tool}` is obsolete"));
                let hint = format!("use `{successor}`, or remove it");
                flag("obsolete-tool", key, problem.hint(hint));
            } else if let Err(problem) = known_tool(&tool) {
                flag("unknown-tool", key, problem);
            }
        }
    }
    let words = format!("{} {}", role.description, role.prompt).to_lowercase();
    if can_write && READ_ONLY_CLAIMS.iter().any(|claim| words.contains(claim)) {
        let problem = Problem::new("the prompt says read-only, but the role can write");
        flag("not-read-only", "tools", problem.hint("take Edit and Write away"));
    }
    if role.delegates.len() > MAX_DELEGATES {
        let problem = Problem::new(format!(
            "it has {} delegates; a lead chooses badly among more than {MAX_DELEGATES}",
            role.delegates.len()
        ));
        flag("many-delegates", "delegates", problem);
    }
    if !role.delegates.is_empty() && role.prompt.split_whitespace().count() > MAX_LEAD_PROMPT_WORDS
    {
        let problem =
            Problem::new(format!("a lead's prompt should be under {MAX_LEAD_PROMPT_WORDS} words"));
        let hint = "move what is about the work to the roles that do it";
        flag("long-prompt", "name", problem.hint(hint));
    }
    found
}

pub(crate) fn known_tool(tool: &str) -> Result<(), Problem> {
    let known = || policy::DEFAULT_TOOLS.into_iter().chain(policy::NAMED_TOOLS).chain(OTHER_TOOLS);
    if tool.starts_with("mcp__") || known().any(|name| name == tool) {
        Ok(())
    } else {
        Err(Problem::unknown("tool", tool, known()))
    }
}
