//! Roles: Claude Code agent files, with Rota's own keys under `rota:`.

pub mod front_matter;
mod parse;
mod tools;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use tools::ToolRule;

use crate::Problem;
use crate::config::Settings;
use crate::policy::Policy;
use crate::report::Contract;
use crate::runners::Runners;

/// The `source` of a role that is embedded in the binary.
pub const BUILT_IN: &str = "built-in";
pub const PLANNER: &str = "planner";
pub const BUILDER: &str = "builder";
pub const SETUP: &str = "setup";
pub const REVIEWER: &str = "reviewer";

const BUILT_IN_PREFIX: &str = "builtin:";

/// Each built-in role's name and file.
pub const BUILT_IN_FILES: [(&str, &str); 13] = built_in!(
    "roles", "md":
    "planner",
    "builder",
    "reviewer",
    "coordinator",
    "scout",
    "analyst",
    "researcher",
    "drafter",
    "auditor",
    "janitor",
    "refuter",
    "dependency-auditor",
"setup"
);

/// What `rota init` writes beside those. It leads in plain Claude Code too.
pub const CHIEF_OF_STAFF: (&str, &str) =
    ("chief-of-staff", include_str!("../../builtin/chief-of-staff.md"));
pub const STARTER_GUIDANCE: &str = include_str!("../../builtin/CLAUDE.starter.md");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Role {
    pub name: String,
    pub description: String,
    /// The file's path, or [`BUILT_IN`].
    pub source: String,
    pub prompt: String,
    pub model: Option<String>,
    pub effort: Option<String>,
    /// As declared; `None` means all.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
    pub max_turns: Option<u32>,
    pub skills: Vec<String>,
    pub mcp_servers: Vec<String>,
    /// Servers that the file defines itself. They may hold secrets, so they are never stored.
    #[serde(skip)]
    pub inline_mcp_servers: BTreeMap<String, serde_json::Value>,
    /// Its `hooks` as written. Where they run depends on whose file it is.
    #[serde(skip)]
    pub hook_table: serde_json::Value,
    pub hooks: Vec<crate::hooks::Hook>,
    pub omit_guidance: bool,
    pub writes: Option<Vec<String>>,
    pub report: Option<Contract>,
    /// For [`Contract::Custom`]: its name in the config, and its schema.
    pub report_name: String,
    pub report_schema: Option<serde_json::Value>,
    /// If set, it may delete only these, and gets tools to move and delete with.
    pub deletes: Option<Vec<String>>,
    /// A command that gates each of its tasks.
    pub check: Option<String>,
    pub has_no_memory: bool,
    /// Every path in its prose must exist, not only those with a line.
    pub cites: bool,
    /// The lines of the keys that are checked only once all roles are known.
    #[serde(skip)]
    pub(crate) lines: BTreeMap<&'static str, usize>,
    pub budget: Option<f64>,
    pub delegates: Vec<String>,
    pub runner: Option<String>,
    pub exclusive: bool,
    pub network: bool,
    /// Why the role is listed but cannot be used.
    pub fault: Option<Problem>,
    /// The sources of weaker roles of the same name, strongest first.
    pub overrides: Vec<String>,
}

/// The roles in force, by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roles(BTreeMap<String, Role>);

impl Roles {
    pub fn built_in() -> Self {
        let roles = BUILT_IN_FILES
            .iter()
            .map(|(_, text)| Role::parse(text, BUILT_IN).expect("built-in roles are valid"));
        Self(roles.map(|role| (role.name.clone(), role)).collect())
    }

    /// Adds `role`, over any other of its name. A built-in one stays in reach as `builtin:NAME`.
    pub fn insert(&mut self, mut role: Role) {
        if let Some(weaker) = self.0.remove(&role.name) {
            role.overrides.push(weaker.source.clone());
            role.overrides.extend(weaker.overrides.iter().cloned());
            if weaker.source == BUILT_IN {
                self.0.insert(format!("{BUILT_IN_PREFIX}{}", weaker.name), weaker);
            }
        }
        self.0.insert(role.name.clone(), role);
    }

    pub fn get(&self, name: &str) -> Option<&Role> {
        self.0.get(name).or_else(|| {
            self.0.get(name.strip_prefix(BUILT_IN_PREFIX)?).filter(|role| role.source == BUILT_IN)
        })
    }

    /// The role, if there is one of that name and it can be used.
    pub fn usable(&self, name: &str) -> Result<&Role, Problem> {
        let names = || self.iter().map(|role| role.name.as_str());
        let role = self.get(name).ok_or_else(|| Problem::unknown("role", name, names()))?;
        role.fault.clone().map_or(Ok(role), Err)
    }

    /// Checks what needs all roles and the config: contracts, delegates and the project's policy.
    /// A role that fails gets a fault. Returns the new ones.
    pub fn link(
        &mut self,
        settings: &Settings,
        contracts: &BTreeMap<String, serde_json::Value>,
    ) -> Vec<Problem> {
        let faults: Vec<Option<Problem>> = self
            .0
            .values()
            .map(|role| self.fault_of(role, settings, contracts).filter(|_| role.fault.is_none()))
            .collect();
        for (role, fault) in self.0.values_mut().zip(&faults) {
            role.report_schema = contracts.get(&role.report_name).cloned();
            role.disallowed_tools.extend(settings.forbidden_tools.iter().cloned());
            role.fault = role.fault.take().or_else(|| fault.clone());
        }
        faults.into_iter().flatten().collect()
    }

    /// Gives a fault to each role that its runner cannot hold to its limits.
    pub fn check_runners(&mut self, runners: &Runners) {
        for role in self.0.values_mut().filter(|role| role.fault.is_none()) {
            let place = |problem: Problem| {
                if role.runner.is_some() {
                    problem.at(role.lines.get("runner").copied()).in_file(&role.source)
                } else {
                    problem
                }
            };
            role.fault = runners.check(role).err().map(place);
        }
    }

    fn fault_of(
        &self,
        role: &Role,
        settings: &Settings,
        contracts: &BTreeMap<String, serde_json::Value>,
    ) -> Option<Problem> {
        let is_forbidden = |entry: &&String| {
            settings.forbidden_tools.iter().any(|rule| {
                let rule = ToolRule::parse(rule);
                rule.limit.is_none() && rule.names(&ToolRule::parse(entry).tool)
            })
        };
        let (key, problem) = if role.source == BUILT_IN {
            return None;
        } else if role.report == Some(Contract::Custom)
            && !contracts.contains_key(&role.report_name)
        {
            let names = Contract::NAMES
                .iter()
                .map(|(name, _)| *name)
                .chain(contracts.keys().map(String::as_str));
            ("report", Problem::unknown("report", &role.report_name, names))
        } else if let Some(name) = role.delegates.iter().find(|name| self.get(name).is_none()) {
            (
                "delegates",
                Problem::unknown("role", name, self.iter().map(|role| role.name.as_str())),
            )
        } else if self.all_delegates(role).iter().any(|other| std::ptr::eq(*other, role)) {
            let problem = Problem::new(format!(
                "delegation cycle: `{}` can hand work back to itself",
                role.name
            ));
            ("delegates", problem.hint("delegation goes one way; take a role out of `delegates`"))
        } else if let Some(tool) = role.tools.iter().flatten().find(is_forbidden) {
            (
                "tools",
                Problem::new(format!("the project's policy forbids the tool `{tool}`"))
                    .hint("take it out of `tools`, or out of the config's `forbidden_tools`"),
            )
        } else {
            ("budget", settings.check_budget(role.budget?).err()?)
        };
        Some(problem.at(role.lines.get(key).copied()).in_file(&role.source))
    }

    /// The role's delegates, theirs, and so on.
    pub(crate) fn all_delegates<'a>(&'a self, role: &'a Role) -> Vec<&'a Role> {
        let (mut all, mut pending): (Vec<&Role>, Vec<&Role>) = (Vec::new(), vec![role]);
        while let Some(role) = pending.pop() {
            for delegate in role.delegates.iter().filter_map(|name| self.get(name)) {
                if !all.iter().any(|known| std::ptr::eq(*known, delegate)) {
                    all.push(delegate);
                    pending.push(delegate);
                }
            }
        }
        all
    }

    /// Whether work that the role hands on can end up changing files.
    pub fn delegates_writing(&self, name: &str) -> bool {
        let writes =
            |role: &Role| Policy::can_write(role, None) || role.report == Some(Contract::Plan);
        self.get(name).is_some_and(|role| self.all_delegates(role).into_iter().any(writes))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    /// One role for each name in force.
    pub fn iter(&self) -> impl Iterator<Item = &Role> {
        self.0.iter().filter(|(name, role)| **name == role.name).map(|(_, role)| role)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Role> {
        self.0.values_mut()
    }
}
