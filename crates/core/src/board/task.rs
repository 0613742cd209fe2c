//! A task on the board.

use serde::{Deserialize, Serialize};

use super::mail::Letter;
use crate::job::{CheckResult, CheckRun, FileChange, SetAside, Snapshot};
use crate::plan::TaskSpec;
use crate::policy::Access;
use crate::report::{Contract, Report, Review};
use crate::text::{count, some_of};
use crate::{CommitId, JobId, Problem, TaskId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub spec: TaskSpec,
    pub contract: Contract,
    pub can_write: bool,
    /// The task whose plan added it.
    pub parent: Option<TaskId>,
    /// How many agents' plans lie between it and the person.
    pub depth: u32,
    pub reviewers: Vec<String>,
    pub reviews_itself: bool,
    /// It reviews all that the run has landed.
    pub is_whole_review: bool,

    /// Follows from the rest; the board keeps it current.
    pub state: TaskState,
    pub reason: Option<String>,
    pub hold: Option<Hold>,
    pub cost_usd: f64,
    /// An agent that cannot be metered has worked on it, so it cost more than `cost_usd`.
    pub has_unknown_cost: bool,
    pub report: Option<Report>,
    pub work: Option<Snapshot>,
    /// The latest run of each check.
    pub checks: Vec<CheckRun>,
    pub reviews: Vec<ReviewRound>,
    /// Who approved the work as it now is.
    pub approvers: Vec<String>,
    pub reworks: u32,
    pub landed: Option<CommitId>,

    /// A later report tends to describe only the rework, so the commit is headed by the first.
    pub(super) first_summary: String,
    pub(super) step: Step,
    /// Its own check and its role's.
    pub(super) own_checks: Vec<String>,
    pub(super) inbox: Vec<Letter>,
    /// It sleeps until mail comes.
    pub(super) is_waiting: bool,
    pub(super) parked: Option<JobId>,
    /// Why a hook could not say that the work is complete.
    pub(super) doubt: Option<String>,
    pub(super) job: Option<JobId>,
    pub(super) has_started: bool,
    pub(super) has_reread: bool,
    pub(super) has_flaked: bool,
    /// Its place in the queue for its step, or once done, among the landings.
    pub(super) ticket: u32,
    /// The ticket at which its work last took in the run's tip.
    pub(super) based_at: u32,
    /// After a failed batch, the half in which it is checked next.
    pub(super) batch: Option<u32>,
    pub(super) author: Talk,
    pub(super) reviewer: Talk,
    pub(super) strikes: Strikes,
    pub(super) granted: Vec<Access>,
    /// What it had cost when a person last renewed its budget.
    pub(super) forgiven_usd: f64,
}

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
}

/// What comes next for a task, once nothing holds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Step {
    #[default]
    Build,
    Check,
    Review,
    Land,
    Done,
}

/// Why a task does not move without a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub kind: HoldKind,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum HoldKind {
    /// Its plan is for a person to approve.
    Plan,
    /// Its result is.
    Result,
    /// Its author and reviewer do not agree.
    Dispute,
    Access(Access),
    /// It needs help that an approval cannot give.
    Trouble,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewRound {
    pub reviewer: String,
    pub commit: CommitId,
    pub review: Review,
}

/// One agent's conversation about a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Talk {
    pub conversation: Option<String>,
    /// What its next job is told. Kept until the agent has answered, in case that job dies.
    pub notes: Vec<String>,
    pub shows_diff: bool,
    pub was_interrupted: bool,
    /// Stored when the agent calls, acted on when its job ends.
    pub report: Option<Report>,
    pub request: Option<(Access, String)>,
    pub question: Option<String>,
    pub waits: bool,
    pub doubt: Option<String>,
}

/// Setbacks since a person last stepped in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Strikes {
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

impl Talk {
    /// Whether its job has ended in a way that the board must act on.
    pub fn has_last_words(&self) -> bool {
        self.report.is_some() || self.request.is_some() || self.question.is_some() || self.waits
    }
}

impl HoldKind {
    pub fn can_be_approved(&self) -> bool {
        matches!(self, Self::Plan | Self::Result | Self::Dispute | Self::Access(_) | Self::NoChange)
    }

    pub(super) fn state(&self) -> TaskState {
        match self {
            Self::OverBudget | Self::Crashing => TaskState::Paused,
            Self::Failed | Self::NoChange => TaskState::Failed,
            Self::Cancelled => TaskState::Cancelled,
            Self::Outside => TaskState::Blocked,
            _ => TaskState::NeedsYou,
        }
    }
}

impl Task {
    pub fn id(&self) -> &TaskId {
        &self.spec.id
    }

    /// The place among `tasks` of the one that a person has named.
    pub fn position(tasks: &[Self], id: &str) -> Result<usize, Problem> {
        let mut ids = tasks.iter().map(|task| task.id().as_str());
        let unknown = ids.clone();
        ids.position(|other| other == id).ok_or_else(|| Problem::unknown("task", id, unknown))
    }

    pub fn changes(&self) -> &[FileChange] {
        self.work.as_ref().map_or(&[], |work| &work.changes)
    }

    pub fn set_aside(&self) -> &[SetAside] {
        self.work.as_ref().map_or(&[], |work| &work.set_aside)
    }

    /// The commits between which its change lies, landed or not.
    pub fn range(&self) -> Option<(String, String)> {
        match (&self.landed, &self.work) {
            (Some(commit), _) => Some((format!("{commit}^"), commit.to_string())),
            (None, Some(work)) => Some((work.base.to_string(), work.commit.to_string())),
            (None, None) => None,
        }
    }

    /// The job that is out for it.
    pub fn job(&self) -> Option<JobId> {
        self.job.or(self.parked)
    }

    /// The runner's name for its author's conversation.
    pub fn conversation(&self) -> Option<&str> {
        self.author.conversation.as_deref()
    }

    pub fn is_held_for(&self, kind: &HoldKind) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.kind == *kind)
    }

    /// Goes up whenever the task gets a new question, so that a late answer can be told.
    pub fn revision(&self) -> u32 {
        self.ticket
    }

    /// The reason for its state, or for a finished task, how it got there.
    pub fn note(&self) -> String {
        if self.state != TaskState::Done {
            return self.reason.clone().unwrap_or_default();
        }
        if self.landed.is_none() {
            return self
                .report
                .as_ref()
                .map(|report| crate::text::headline(report.summary(), 60))
                .unwrap_or_default();
        }
        let any = |result| self.checks.iter().any(|run| run.result == result);
        let mut parts = vec![
            match () {
                () if self.checks.is_empty() => "unchecked",
                () if any(CheckResult::Tolerated) => "check still red, as on the base",
                () if any(CheckResult::Flaky) => "check flaky",
                () => "check passed",
            }
            .to_owned(),
        ];
        if self.approvers.iter().any(|by| by == super::PERSON) {
            parts.push("approved by you".to_owned());
        } else if !self.approvers.is_empty() {
            parts.push("review approved".to_owned());
        } else if self.has_reread {
            parts.push("re-read by its author".to_owned());
        }
        let mut note = parts.join(", ");
        if self.reworks > 0 {
            note += &format!(" after {}", count(self.reworks as usize, "rework"));
        }
        if !self.set_aside().is_empty() {
            note += &format!(
                "; set aside: {}",
                some_of(self.set_aside().iter().map(|aside| &aside.path))
            );
        }
        note
    }

    /// The conversation that the current step belongs to.
    pub(super) fn talk(&mut self) -> &mut Talk {
        if self.step == Step::Review { &mut self.reviewer } else { &mut self.author }
    }

    pub(super) fn next_reviewer(&self) -> Option<&String> {
        self.reviewers.iter().find(|reviewer| !self.approvers.contains(reviewer))
    }

    /// What its author says of the work: the first report, and the last if there was rework.
    pub fn claim(&self) -> Option<String> {
        let (first, last) = (self.first_summary.trim(), self.report.as_ref()?);
        Some(match last {
            Report::Change(change) if !first.is_empty() && change.summary.trim() != first => {
                format!("{first}\n\n{last}")
            }
            _ => last.to_string(),
        })
    }

    pub(super) fn acting_contract(&self) -> Contract {
        if self.step == Step::Review { Contract::Review } else { self.contract }
    }

    /// The role that the task's next agent job is for.
    pub(super) fn acting_role(&self) -> &str {
        self.next_reviewer().filter(|_| self.step == Step::Review).unwrap_or(&self.spec.role)
    }
}

impl std::fmt::Display for TaskState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
