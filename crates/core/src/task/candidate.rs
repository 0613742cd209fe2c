//! Reported work, with the evidence for it.

use serde::{Deserialize, Serialize};

use crate::CommitId;
use crate::job::{CheckRun, NewTests, Snapshot};
use crate::report::{Report, Review};

/// The approver's name when it is the person.
pub const PERSON: &str = "you";

/// Each report makes a new one, with no evidence, and its work never changes. So no check or
/// approval can be taken for that of a later commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Candidate {
    pub work: Option<Snapshot>,
    pub report: Report,
    /// Why a hook could not say that the work is complete.
    pub doubt: Option<String>,
    pub checks: Vec<CheckRun>,
    pub new_tests: Option<NewTests>,
    pub approvals: Vec<Approver>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Approver {
    Person,
    Role(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewRound {
    pub reviewer: String,
    pub commit: CommitId,
    pub review: Review,
}

impl Approver {
    pub fn name(&self) -> &str {
        match self {
            Self::Person => PERSON,
            Self::Role(name) => name,
        }
    }
}
