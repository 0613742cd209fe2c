//! From an agent file's text to a [`Role`].

use serde::Deserialize;
use serde_json::Value;

use super::front_matter::FrontMatter;
use super::{Role, ToolRule, tools};
use crate::Problem;
use crate::board::PERSON;
use crate::policy::{self, Paths};
use crate::report::Contract;
use crate::text::unix_lines;
use crate::yaml::Names;

const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

#[derive(Deserialize)]
struct WithRotaKeys {
    rota: Option<RotaKeys>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RotaKeys {
    writes: Option<Names>,
    report: Option<String>,
    deletes: Option<Names>,
    check: Option<String>,
    memory: Option<bool>,
    cites: bool,
    budget: Option<f64>,
    delegates: Names,
    exclusive: bool,
    network: bool,
    runner: Option<String>,
}

impl Role {
    /// Fails for the files that Claude Code skips. A file that it loads, but whose limits Rota
    /// cannot read or enforce, gives a role with a [`fault`](Role::fault).
    pub fn parse(text: &str, source: &str) -> Result<Self, Problem> {
        let front = FrontMatter::parse(text).map_err(|problem| problem.in_file(source))?;
        let mut role = claude_keys(&front).map_err(|problem| problem.in_file(source))?;
        role.source = source.to_owned();
        role.lines = ["report", "delegates", "tools", "budget", "runner"]
            .map(|key| (key, front.line_of(key)))
            .into();
        let limits = rota_keys(&front, &mut role).and_then(|()| enforceable(&front, &role));
        role.fault = limits.err().map(|problem| problem.in_file(source));
        Ok(role)
    }
}

/// Like Claude Code, this drops a bad value and goes on.
fn claude_keys(front: &FrontMatter<'_>) -> Result<Role, Problem> {
    let required = |key: &str| {
        front.text(key).ok_or_else(|| {
            Problem::new(format!("`{key}` is missing, or is not text"))
                .at(front.line_of(key))
                .hint("a role needs a `name` and a `description`")
        })
    };
    let name = required("name")?;
    if name.contains(':') || name.starts_with('-') || name.chars().count() > 256 {
        return Err(Problem::new(format!("`{name}` cannot be a role's name"))
            .at(front.line_of("name"))
            .hint("a name has no `:`, does not start with `-`, and has at most 256 characters"));
    }
    let first_of = |keys: &[&str]| keys.iter().find_map(|key| front.keys.get(*key));
    let list = |keys: &[&str]| first_of(keys).map(tools::entries);
    let max_turns = first_of(&["maxTurns"])
        .and_then(|value| value.as_u64().or_else(|| value.as_str()?.trim().parse().ok()));

    let mut role = Role {
        name: name.to_owned(),
        description: required("description")?.replace("\\n", "\n"),
        prompt: unix_lines(front.body),
        model: front.text("model").map(|model| model.trim().to_owned()),
        effort: front.text("effort").filter(|effort| EFFORTS.contains(effort)).map(str::to_owned),
        // Claude Code ignores the other spellings, and so gives such a role every tool.
        tools: list(&["tools", "allowed-tools", "allowedTools", "allowed_tools"])
            .filter(|tools| !tools.iter().any(|tool| tool == "*")),
        disallowed_tools: list(&["disallowedTools", "disallowed-tools", "disallowed_tools"])
            .unwrap_or_default(),
        max_turns: max_turns.and_then(|turns| turns.try_into().ok()).filter(|turns| *turns > 0),
        skills: list(&["skills"]).unwrap_or_default(),
        mcp_servers: list(&["mcpServers"]).unwrap_or_default(),
        omit_guidance: first_of(&["omitClaudeMd"]) == Some(&Value::Bool(true)),
        writes: (front.text("permissionMode") == Some("plan")).then(Vec::new),
        hook_table: first_of(&["hooks"]).cloned().unwrap_or_default(),
        ..Role::default()
    };
    role.tools
        .iter_mut()
        .for_each(|tools| tools.retain(|tool| !role.disallowed_tools.contains(tool)));
    let servers = first_of(&["mcpServers"]).map_or(&[][..], crate::hooks::as_list);
    for (name, server) in servers.iter().filter_map(Value::as_object).flatten() {
        role.mcp_servers.push(name.clone());
        role.inline_mcp_servers.insert(name.clone(), server.clone());
    }
    Ok(role)
}

fn rota_keys(front: &FrontMatter<'_>, role: &mut Role) -> Result<(), Problem> {
    if !front.keys.contains_key("rota") {
        return Ok(());
    }
    let keys = front.typed::<WithRotaKeys>()?.rota.unwrap_or_default();
    let at = |key: &'static str| move |problem: Problem| problem.at(front.line_of(key));
    if keys.budget.is_some_and(|budget| !budget.is_finite() || budget <= 0.0) {
        return Err(at("budget")(Problem::new("`budget` must be more than 0 dollars")));
    }
    if let Some(writes) = keys.writes.map(Names::into_vec) {
        Paths::validate(&writes).map_err(at("writes"))?;
        role.writes = Some(writes);
    }
    role.deletes = keys.deletes.map(Names::into_vec);
    Paths::validate(role.deletes.as_deref().unwrap_or_default()).map_err(at("deletes"))?;
    role.report =
        keys.report.as_deref().map(|name| Contract::named(name).unwrap_or(Contract::Custom));
    role.report_name = keys.report.unwrap_or_default();
    role.check = keys.check;
    role.runner = keys.runner;
    role.has_no_memory = keys.memory == Some(false);
    role.cites = keys.cites;
    role.budget = keys.budget;
    role.delegates = keys.delegates.into_vec();
    role.exclusive = keys.exclusive;
    role.network = keys.network;
    Ok(())
}

fn enforceable(front: &FrontMatter<'_>, role: &Role) -> Result<(), Problem> {
    if role.name == PERSON {
        let problem =
            Problem::new(format!("`{PERSON}` is what the record of approvals calls the person"));
        return Err(problem.at(front.line_of("name")).hint("give the role another name"));
    }
    let lists = [
        ("tools", role.tools.as_deref().unwrap_or_default()),
        ("disallowedTools", &role.disallowed_tools),
    ];
    for (key, entries) in lists {
        for entry in entries {
            policy::enforceable(&ToolRule::parse(entry))
                .map_err(|problem| problem.at(front.line_of(key)))?;
        }
    }
    Ok(())
}
