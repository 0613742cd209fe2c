//! Where a task is in its life.

use serde::{Deserialize, Serialize};

use super::AgentState;
use crate::CommitId;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) enum Phase {
    #[default]
    NotStarted,
    Building,
    /// Its author is a lead, and has nothing to do until a teammate has news.
    WaitingForMail,
    Checking(QueuePlace),
    Reviewing {
        role: String,
        agent: Box<AgentState>,
        /// It is the only task to be judged, so its review is the acceptance too.
        is_acceptance: bool,
    },
    Landing(QueuePlace),
    /// `order` is from the run's counter, so it also tells which jobs began before.
    Done {
        landed: Option<CommitId>,
        order: u32,
    },
    /// A replan has left it out.
    Dropped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct QueuePlace {
    /// The lowest goes first.
    pub number: u32,
    /// After a batch has failed, the half of it in which the task is checked next.
    pub half: Option<u32>,
}

/// What a person is shown: the phase, or the hold if there is one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    #[default]
    Waiting,
    Ready,
    Running,
    Checking,
    Reviewing,
    Landing,
    Done,
    NeedsYou,
    Paused,
    Blocked,
    Failed,
    Cancelled,
    Dropped,
}

impl Phase {
    /// Whether the next thing to happen is a job of the task's author.
    pub fn is_authors_turn(&self) -> bool {
        matches!(self, Self::NotStarted | Self::Building | Self::WaitingForMail)
    }

    pub fn is_review(&self) -> bool {
        matches!(self, Self::Reviewing { .. })
    }

    pub fn is_landing(&self) -> bool {
        matches!(self, Self::Landing(_))
    }

    pub fn queue_place(&self) -> Option<QueuePlace> {
        match self {
            Self::Checking(place) | Self::Landing(place) => Some(*place),
            _ => None,
        }
    }

    pub fn done_at(&self) -> Option<u32> {
        match self {
            Self::Done { order, .. } => Some(*order),
            _ => None,
        }
    }
}

impl QueuePlace {
    pub fn new(number: u32) -> Self {
        Self { number, half: None }
    }
}

impl std::fmt::Display for TaskState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
