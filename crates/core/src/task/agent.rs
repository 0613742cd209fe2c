//! What is kept about a task's agents between their jobs.

use serde::{Deserialize, Serialize};

use crate::policy::Access;
use crate::report::Report;

/// One agent's conversation about a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AgentState {
    pub conversation: Option<String>,
    /// What its next job is told. They are kept until the agent has answered, in case that job dies.
    pub notes: Vec<String>,
    pub shows_diff: bool,
    pub was_interrupted: bool,
    /// This and the rest are stored when the agent makes the call, and acted on when its job ends.
    pub report: Option<Report>,
    pub request: Option<(Access, String)>,
    pub question: Option<String>,
    pub waits: bool,
    pub doubt: Option<String>,
}

/// Setbacks since a person last stepped in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Strikes {
    pub checks: u32,
    pub reviews: u32,
    pub conflicts: u32,
    pub strays: u32,
    pub hazards: u32,
    pub stalls: u32,
    pub crashes: u32,
    pub letters: u32,
    pub wakes: u32,
}

impl AgentState {
    /// Whether the agent has reported, asked for something, or chosen to wait.
    pub fn has_handed_in(&self) -> bool {
        self.report.is_some() || self.request.is_some() || self.question.is_some() || self.waits
    }
}
