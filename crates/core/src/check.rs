//! The commands that set a project up and gate its changes.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// What a person is shown beside the command, such as `lint` or `backend tests`.
    pub name: String,
    pub command: String,
    pub kind: CheckKind,
}

/// What it means that a check is red before any change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckKind {
    /// A few failing tests are known failures. Anything worse is a broken environment.
    Required,
    /// Rota found it beside the tests. It gates only what is new, or else is dropped.
    Optional,
    /// The same, but it stops at its first error, so what is new cannot be told.
    Build,
    /// It belongs to a plan, a task or a hook, and nothing excuses its failure.
    Strict,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Commands {
    pub setup: Option<String>,
    pub checks: Vec<Check>,
}

impl CheckKind {
    pub fn may_be_dropped(self) -> bool {
        matches!(self, Self::Optional | Self::Build)
    }
}

impl Check {
    pub fn new(name: impl Into<String>, command: impl Into<String>, kind: CheckKind) -> Self {
        Self { name: name.into(), command: command.into(), kind }
    }

    pub fn tests(command: impl Into<String>) -> Self {
        Self::new("tests", command, CheckKind::Required)
    }

    pub fn optional(name: &str, command: impl Into<String>) -> Self {
        Self::new(name, command, CheckKind::Optional)
    }

    /// The tests if that is its name, and otherwise an optional check.
    pub fn named(name: &str, command: impl Into<String>) -> Self {
        if name == "tests" { Self::tests(command) } else { Self::optional(name, command) }
    }

    pub fn build(command: impl Into<String>) -> Self {
        Self::new("build", command, CheckKind::Build)
    }

    /// Checks for commands that a person or an agent has written. An empty one stands for none.
    pub fn listed(name: &str, commands: &[String], kind: CheckKind) -> Vec<Self> {
        let commands = commands.iter().filter(|command| !command.trim().is_empty());
        commands.map(|command| Self::new(name, command, kind)).collect()
    }
}

impl Commands {
    pub fn new(setup: impl Into<String>, checks: Vec<Check>) -> Self {
        Self { setup: Some(setup.into()), checks }
    }

    /// Whether any check is meant to run tests.
    pub fn has_tests(&self) -> bool {
        self.checks.iter().any(|check| check.kind == CheckKind::Required)
    }

    pub fn add_setup(&mut self, step: Option<String>) {
        let steps: Vec<String> = self.setup.take().into_iter().chain(step).collect();
        self.setup = (!steps.is_empty()).then(|| steps.join(" && "));
    }
}
