//! Why a task does not move without a person, and what each reason lets them do.

use serde::{Deserialize, Serialize};

use super::TaskState;
use crate::action::ActionKind::{
    self, Answer, Approve, Cancel, EditPlan, Message, Refuse, Retry, SendBack,
};
use crate::policy::Access;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hold {
    pub kind: HoldKind,
    pub reason: String,
    /// From the run's counter.
    pub(super) number: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum HoldKind {
    /// Its plan is for a person to approve.
    Plan,
    /// Its result is for a person to approve.
    Result,
    /// Its author and reviewer do not agree.
    Dispute,
    Access(Access),
    /// Its author has reported that it cannot go on.
    Blocked,
    /// It keeps failing in a way that an approval cannot mend.
    Trouble,
    /// It is stuck in this way, and its planner gets a go before the person.
    Replanning(Box<HoldKind>),
    /// The last acceptance has found the goal unmet.
    Unmet,
    /// It has written to the person.
    Question,
    /// The person has its conversation open.
    Attached,
    /// Something outside the run must happen first.
    Outside,
    OverBudget,
    /// Its agent keeps dying.
    Crashing,
    /// It changed nothing, which only a person can say is right.
    NoChange,
    Failed,
    Cancelled,
}

pub(crate) struct HoldRule {
    pub state: TaskState,
    pub blocks_later_tasks: bool,
    /// The first is the usual one.
    pub actions: &'static [ActionKind],
    pub lifted_by: &'static [Lift],
}

/// What ends a hold without being aimed at it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lift {
    Resume,
    ResumeWithBudget,
    ResumeWithYes,
    PersonsMail,
    /// From an MCP client that leads the run.
    OutsideLeadsMail,
    LeadsMail,
}

impl HoldKind {
    /// The table of holds. Commands are checked against it, and every view shows its actions.
    pub(crate) fn rule(&self) -> HoldRule {
        use Lift::*;
        use TaskState::{Blocked, Cancelled, Failed, NeedsYou, Paused, Waiting};
        const WAIT: bool = false;
        const BLOCKED: bool = true;
        let (state, blocks_later_tasks, actions, lifted_by): (_, _, &[ActionKind], &[Lift]) =
            match self {
                Self::Plan => {
                    (NeedsYou, WAIT, &[Approve, EditPlan, SendBack, Cancel], &[ResumeWithYes])
                }
                Self::Result => (NeedsYou, WAIT, &[Approve, SendBack, Cancel], &[]),
                Self::Dispute => (NeedsYou, BLOCKED, &[Approve, SendBack, Retry, Cancel], &[]),
                Self::Access(_) => (NeedsYou, WAIT, &[Approve, Refuse, Message], &[]),
                Self::Blocked => (
                    NeedsYou,
                    BLOCKED,
                    &[Retry, Cancel],
                    &[PersonsMail, OutsideLeadsMail, LeadsMail],
                ),
                Self::Trouble => (NeedsYou, BLOCKED, &[Retry, Cancel], &[PersonsMail]),
                Self::Replanning(_) => (Waiting, WAIT, &[Retry, Cancel], &[PersonsMail]),
                Self::Unmet => (Failed, BLOCKED, &[Retry, Approve], &[]),
                Self::Question => {
                    (NeedsYou, WAIT, &[Answer, Retry, Cancel], &[PersonsMail, OutsideLeadsMail])
                }
                Self::Attached => (NeedsYou, WAIT, &[Message, Cancel], &[Resume]),
                Self::Outside => (Blocked, BLOCKED, &[Retry, Cancel], &[]),
                Self::OverBudget => (Paused, WAIT, &[Retry, Cancel], &[ResumeWithBudget]),
                Self::Crashing => (Paused, WAIT, &[Retry, Cancel], &[Resume]),
                Self::NoChange => {
                    (Failed, BLOCKED, &[Approve, SendBack, Retry, Cancel], &[PersonsMail])
                }
                Self::Failed => (Failed, BLOCKED, &[Retry, Cancel], &[PersonsMail]),
                Self::Cancelled => (Cancelled, BLOCKED, &[Retry], &[]),
            };
        HoldRule { state, blocks_later_tasks, actions, lifted_by }
    }
}

impl super::Task {
    pub fn is_held_with(&self, action: ActionKind) -> bool {
        self.hold().is_some_and(|hold| hold.kind.rule().actions.contains(&action))
    }

    pub(crate) fn is_lifted_by(&self, lift: Lift) -> bool {
        self.hold().is_some_and(|hold| hold.kind.rule().lifted_by.contains(&lift))
    }
}
