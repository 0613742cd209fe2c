//! One task and its life. The phase, the hold and the candidate change only through the methods here.

mod agent;
mod candidate;
pub(crate) mod gate;
mod hold;
mod inbox;
mod life;
mod phase;
mod record;

use serde::{Deserialize, Serialize};

pub(crate) use self::agent::{AgentState, Strikes};
pub(crate) use self::candidate::Approver;
use self::candidate::Candidate;
pub use self::candidate::{PERSON, ReviewRound};
pub(crate) use self::hold::Lift;
pub use self::hold::{Hold, HoldKind};
pub(crate) use self::inbox::Inbox;
pub use self::inbox::USER;
pub use self::phase::TaskState;
pub(crate) use self::phase::{Phase, QueuePlace};
use crate::job::{CheckResult, CheckRun, FileChange, Incoming, NewTests, SetAside, Snapshot};
use crate::plan::TaskSpec;
use crate::policy::Access;
use crate::report::{Contract, Report, Review};
use crate::text::{count, headline, some_of};
use crate::{CommitId, JobId, Problem, TaskId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Task {
    pub spec: TaskSpec,
    pub kind: TaskKind,
    pub origin: Origin,
    /// What it merges, if it is a sync.
    pub incoming: Option<Incoming>,
    pub contract: Contract,
    pub can_write: bool,
    /// The task whose plan added it.
    pub parent: Option<TaskId>,
    /// How many agents' plans lie between it and the person.
    pub(crate) nesting: u32,
    pub reviewers: Vec<String>,
    pub(crate) reread: Reread,
    /// Its own check and its role's.
    pub(crate) own_checks: Vec<String>,

    phase: Phase,
    /// A task that is held keeps its phase, and goes on from there.
    hold: Option<Hold>,
    job: Option<JobId>,
    /// Work that is saved, and not reported yet.
    draft: Option<Snapshot>,
    /// What its author reported last.
    candidate: Option<Candidate>,
    /// The job in which its work last took in the run's tip.
    based_at: JobId,
    /// A later report tends to describe only the rework, so the first one stands for the task.
    first_summary: String,
    /// The last `commit` that its author has reported.
    commit_message: Option<String>,
    /// What its author wants the person to know.
    pub notes: Vec<String>,
    /// What the person has told its author, granted or refused. Its reviewers must not undo that.
    pub(crate) decisions: Vec<String>,
    pub reviews: Vec<ReviewRound>,
    pub reworks: u32,
    /// It has made a check flaky, so its checks must pass several times running.
    pub(crate) has_flaked: bool,

    pub(crate) author: AgentState,
    pub(crate) inbox: Inbox,
    pub(crate) strikes: Strikes,
    pub(crate) granted: Vec<Access>,
    pub spending: Spending,

    /// These two follow from the rest and from the tasks before it. The board keeps them current.
    pub state: TaskState,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskKind {
    #[default]
    Work,
    /// Its report adds tasks to the run.
    Plan,
    /// It holds all that the run has landed against the goal.
    Acceptance,
    /// It looks for the commands that set the project up and check it.
    Setup,
}

/// How a task came to be on the board.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    #[default]
    Plan,
    /// It mends what an acceptance has found.
    Fix,
    /// The person wants finished work changed.
    Revision,
    /// It plans the rest of its parent's plan again.
    Replan,
    /// It takes in another branch.
    Sync,
    /// It answers a failure or comments on the pull request.
    Feedback,
}

/// Whether the author reads its own diff again, in place of a review.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reread {
    #[default]
    NotNeeded,
    Due,
    Done,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spending {
    pub usd: f64,
    /// An agent that cannot be metered has worked on it, so it cost more than `usd`.
    pub has_unknown: bool,
    /// What it had cost when a person last renewed its budget.
    pub(crate) forgiven_usd: f64,
}

impl Task {
    pub fn id(&self) -> &TaskId {
        &self.spec.id
    }

    /// The place among `tasks` of the one that a person has named.
    pub fn position(tasks: &[Self], id: &str) -> Result<usize, Problem> {
        let ids = || tasks.iter().map(|task| task.id().as_str());
        ids().position(|other| other == id).ok_or_else(|| Problem::unknown("task", id, ids()))
    }

    pub(crate) fn phase(&self) -> &Phase {
        &self.phase
    }

    /// Whether nothing more will come of it. A dropped task is done, and has landed nothing.
    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done { .. } | Phase::Dropped)
    }

    /// The commit that its work is made on.
    pub fn onto<'a>(&'a self, run: &'a crate::board::Run) -> &'a CommitId {
        self.incoming.as_ref().map_or(&run.tip, |incoming| &incoming.onto)
    }

    pub fn is_dropped(&self) -> bool {
        self.phase == Phase::Dropped
    }

    /// Whether the run can be finished as it stands. It was finished before any later work.
    pub fn is_settled(&self) -> bool {
        let is_later_work =
            matches!(self.origin, Origin::Revision | Origin::Sync | Origin::Feedback);
        self.is_done() || (is_later_work && self.is_held_for(&HoldKind::Cancelled))
    }

    /// Whether it is held for the person, and not for the planner.
    pub fn waits_for_person(&self) -> bool {
        self.hold().is_some_and(|hold| !matches!(hold.kind, HoldKind::Replanning(_)))
            && !self.is_settled()
    }

    /// Whether its next or current agent job is the run's acceptance.
    pub(crate) fn is_at_acceptance(&self) -> bool {
        self.kind == TaskKind::Acceptance
            || matches!(self.phase, Phase::Reviewing { is_acceptance: true, .. })
    }

    /// Its latest review, if that was the run's acceptance.
    pub fn acceptance(&self) -> Option<&Review> {
        let review = &self.reviews.last()?.review;
        (self.kind == TaskKind::Acceptance || review.trial.is_some()).then_some(review)
    }

    /// What the tests that it adds did on the code as it was, if that could be told.
    pub fn new_tests(&self) -> Option<&NewTests> {
        self.candidate.as_ref()?.new_tests.as_ref()
    }

    /// The author's own words for its commit. With none, its first summary stands in.
    pub(crate) fn commit_message(&self) -> Option<&str> {
        self.commit_message.as_deref()
    }

    /// What it has done, for other agents. They need no word of its rework.
    pub(crate) fn account(&self) -> String {
        match self.commit_message().filter(|_| self.claim() != Some(self.first_summary())) {
            Some(message) => format!("{}\n\n{message}", self.first_summary()),
            None => self.first_summary(),
        }
    }

    pub(crate) fn first_summary(&self) -> String {
        match self.report() {
            Some(Report::Change(_)) if !self.first_summary.is_empty() => self.first_summary.clone(),
            _ => self.claim().unwrap_or_default(),
        }
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.hold.as_ref()
    }

    pub fn is_held_for(&self, kind: &HoldKind) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.kind == *kind)
    }

    /// Whether the tasks after it are blocked. One that only waits for a yes leaves them waiting.
    pub(crate) fn is_stuck(&self) -> bool {
        self.state == TaskState::Blocked
            || self.hold().is_some_and(|hold| hold.kind.rule().blocks_later_tasks)
    }

    /// Differs for each question that the task puts to the person, so that a late answer can be told.
    pub fn revision(&self) -> u32 {
        self.hold().map_or(0, |hold| hold.number)
    }

    /// The job that is out for it.
    pub fn job(&self) -> Option<JobId> {
        self.job
    }

    pub(crate) fn based_at(&self) -> JobId {
        self.based_at
    }

    /// Its latest saved work, reported or not.
    pub fn work(&self) -> Option<&Snapshot> {
        self.draft.as_ref().or(self.reported_work())
    }

    /// The work that its checks and approvals are about, and the only work that can land.
    pub(crate) fn reported_work(&self) -> Option<&Snapshot> {
        self.candidate.as_ref()?.work.as_ref()
    }

    pub fn changes(&self) -> &[FileChange] {
        self.work().map_or(&[], |work| &work.changes)
    }

    pub fn set_aside(&self) -> &[SetAside] {
        self.work().map_or(&[], |work| &work.set_aside)
    }

    pub fn report(&self) -> Option<&Report> {
        Some(&self.candidate.as_ref()?.report)
    }

    /// The latest run of each check.
    pub fn checks(&self) -> &[CheckRun] {
        self.candidate.as_ref().map_or(&[], |candidate| &candidate.checks)
    }

    /// The names of those who have approved its reported work.
    pub fn approvers(&self) -> Vec<&str> {
        self.candidate
            .iter()
            .flat_map(|candidate| &candidate.approvals)
            .map(Approver::name)
            .collect()
    }

    pub(crate) fn is_approved_by(&self, approver: &Approver) -> bool {
        self.candidate.as_ref().is_some_and(|candidate| candidate.approvals.contains(approver))
    }

    pub fn landed(&self) -> Option<&CommitId> {
        match &self.phase {
            Phase::Done { landed, .. } => landed.as_ref(),
            _ => None,
        }
    }

    /// The commits between which its change lies, landed or not.
    pub fn range(&self) -> Option<(String, String)> {
        match self.landed() {
            Some(commit) => Some((format!("{commit}^"), commit.to_string())),
            None => self.work().map(|work| (work.base.to_string(), work.commit.to_string())),
        }
    }

    /// The runner's name for its author's conversation.
    pub fn conversation(&self) -> Option<&str> {
        self.author.conversation.as_deref()
    }

    /// The role that its next agent job is for.
    pub(crate) fn acting_role(&self) -> &str {
        match &self.phase {
            Phase::Reviewing { role, .. } => role,
            _ => &self.spec.role,
        }
    }

    pub(crate) fn acting_contract(&self) -> Contract {
        if self.phase.is_review() { Contract::Review } else { self.contract }
    }

    /// What its author says of the work: the first report, and the last if there was rework.
    pub fn claim(&self) -> Option<String> {
        let (first, last) = (self.first_summary.trim(), self.report()?);
        Some(match last {
            Report::Change(change) if !first.is_empty() && change.summary.trim() != first => {
                format!("{first}\n\n{last}")
            }
            _ => last.to_string(),
        })
    }

    /// The reason for its state, or for a finished task, how it got there.
    pub fn note(&self) -> String {
        if !self.is_done() {
            return self.reason.clone().unwrap_or_default();
        }
        if self.is_dropped() {
            let kept = if self.changes().is_empty() { "" } else { "; its work is kept" };
            return format!("it is no longer part of the plan{kept}");
        }
        if self.landed().is_none() {
            return self.report().map(|report| headline(report.summary(), 60)).unwrap_or_default();
        }
        let any = |result| self.checks().iter().any(|run| run.result == result);
        let has_run_tests =
            |run: &CheckRun| run.tests.as_ref().is_some_and(|tests| tests.passed > 0);
        let mut note = String::from(if self.checks().is_empty() {
            "unchecked"
        } else if any(CheckResult::NoTests) && !self.checks().iter().any(has_run_tests) {
            "unchecked, since no test ran"
        } else if any(CheckResult::Tolerated) {
            "check still red, as on the base"
        } else if any(CheckResult::Flaky) {
            "check flaky"
        } else if any(CheckResult::KnownFailures) {
            "check passed, with known failures"
        } else {
            "check passed"
        });
        if self.is_approved_by(&Approver::Person) {
            note += ", approved by you";
        } else if !self.approvers().is_empty() {
            note += ", review approved";
        } else if self.reread == Reread::Done {
            note += ", re-read by its author";
        }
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
}
