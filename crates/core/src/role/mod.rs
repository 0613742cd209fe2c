//! Roles: Claude Code agent files, with Rota's own keys under `rota:`.

pub mod front_matter;
mod parse;
mod tools;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use tools::ToolRule;

use crate::Problem;
use crate::policy::Policy;
use crate::report::Contract;

/// The `source` of a role that is embedded in the binary.
pub const BUILT_IN: &str = "built-in";
pub const PLANNER: &str = "planner";
pub const BUILDER: &str = "builder";
pub const REVIEWER: &str = "reviewer";

const BUILT_IN_PREFIX: &str = "builtin:";
const BUILT_IN_FILES: [&str; 3] = [
    include_str!("../../builtin/roles/planner.md"),
    include_str!("../../builtin/roles/builder.md"),
    include_str!("../../builtin/roles/reviewer.md"),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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
    pub omit_guidance: bool,
    pub writes: Option<Vec<String>>,
    pub report: Option<Contract>,
    pub budget: Option<f64>,
    pub delegates: Vec<String>,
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
            .map(|text| Role::parse(text, BUILT_IN).expect("built-in roles are valid"));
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

    /// The role's delegates, theirs, and so on.
    fn all_delegates<'a>(&'a self, role: &'a Role) -> Vec<&'a Role> {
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

    /// One role for each name in force.
    pub fn iter(&self) -> impl Iterator<Item = &Role> {
        self.0.iter().filter(|(name, role)| **name == role.name).map(|(_, role)| role)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Role> {
        self.0.values_mut()
    }
}
