//! Plans: lists of tasks with dependencies, whoever wrote them.

pub mod beads;
pub mod dependencies;
pub mod depth;
mod parse;
pub mod playbook;
mod validate;

use serde::{Deserialize, Serialize};

pub use parse::Draft;
pub use validate::{Author, Context};

use crate::TaskId;
use crate::report::Contract;
use crate::role::BUILDER;

/// The most tasks that one run may have.
pub const MAX_TASKS: usize = 10_000;

/// One piece of work for one role, as a plan states it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskSpec {
    pub id: TaskId,
    pub role: String,
    pub brief: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<TaskId>,
    /// What it may change. Empty means all that its role may.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// An agent wrote `files`, so they are what it expects and not a fence.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_forecast: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// `None` leaves the choice to Rota; an empty list is `review: none`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<Vec<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub approve: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<TaskId>,
    /// Sets the contract, in place of the role's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Contract>,
    /// Its first message holds the run's diff.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub diff: bool,
    /// An unfavourable report makes the run exit 1.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gates: bool,
    /// Why it must not start until a person retries it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<String>,
}

impl TaskSpec {
    /// A task for the builder, with every default.
    pub fn new(id: impl Into<TaskId>, brief: impl Into<String>) -> Self {
        Self { id: id.into(), role: BUILDER.to_owned(), brief: brief.into(), ..Self::default() }
    }
}

/// The tasks as a plan file, which [`Draft::parse`] reads back.
pub fn to_yaml(tasks: &[TaskSpec]) -> String {
    #[derive(Serialize)]
    struct File {
        tasks: Vec<TaskSpec>,
    }
    let tasks = tasks.iter().map(|task| TaskSpec { is_forecast: false, ..task.clone() }).collect();
    serde_saphyr::to_string(&File { tasks }).expect("a plan is plain data")
}
