//! The steps of a task's life.

use super::gate::{Setback, SetbackKind};
use super::{
    AgentState, Approver, Candidate, Hold, HoldKind, Phase, QueuePlace, Reread, Strikes, Task,
    TaskKind,
};
use crate::job::{CheckResult, CheckRun, NewTests, Snapshot};
use crate::plan::TaskSpec;
use crate::plan::depth::Depth;
use crate::policy::Policy;
use crate::report::{Change, Contract, Report, Status};
use crate::role::{REVIEWER, Role};
use crate::{CommitId, JobId, prompt};

const MAX_REVIEW_ROUNDS: u32 = 2;
const MAX_SETBACKS: u32 = 3;

impl Task {
    pub(crate) fn new(spec: TaskSpec, role: &Role, depth: Depth) -> Self {
        let contract = Policy::contract(role, spec.report);
        let mut task = Self {
            kind: if contract == Contract::Plan { TaskKind::Plan } else { TaskKind::Work },
            contract,
            can_write: Policy::can_write(role, Some(contract)),
            own_checks: spec.check.iter().cloned().collect(),
            hold: spec.held.clone().map(|reason| Hold {
                kind: HoldKind::Outside,
                reason,
                number: 0,
            }),
            spec,
            ..Self::default()
        };
        if task.can_write {
            task.own_checks.extend(role.check.clone());
        }
        match &task.spec.review {
            Some(reviewers) => task.reviewers = reviewers.clone(),
            None if task.can_write && depth >= Depth::Independent => task.add_reviewer(),
            None if task.can_write && depth == Depth::SelfReview => task.reread = Reread::Due,
            None => {}
        }
        task
    }

    pub(crate) fn add_reviewer(&mut self) {
        self.reviewers = vec![REVIEWER.to_owned()];
        if self.reread == Reread::Due {
            self.reread = Reread::NotNeeded;
        }
    }

    /// The agent whose turn it is: the reviewer in a review, and otherwise the author.
    pub(crate) fn agent(&self) -> &AgentState {
        match &self.phase {
            Phase::Reviewing { agent, .. } => agent,
            _ => &self.author,
        }
    }

    pub(crate) fn agent_mut(&mut self) -> &mut AgentState {
        match &mut self.phase {
            Phase::Reviewing { agent, .. } => agent,
            _ => &mut self.author,
        }
    }

    pub(crate) fn begin_job(&mut self, job: JobId) {
        self.job = Some(job);
        if self.phase == Phase::NotStarted {
            self.phase = Phase::Building;
        }
    }

    pub(crate) fn end_job(&mut self) {
        self.job = None;
    }

    /// The model has replied, which proves that the agent has had its notes and its mail.
    pub(crate) fn note_reply(&mut self) {
        let agent = self.agent_mut();
        agent.notes.clear();
        agent.shows_diff = false;
        agent.was_interrupted = true;
        if self.phase.is_authors_turn() {
            self.inbox.forget_handed_over();
        }
    }

    pub(crate) fn save(&mut self, job: JobId, work: Snapshot) {
        self.draft = Some(work);
        self.based_at = job;
    }

    /// Makes the saved work a new candidate.
    pub(crate) fn take_report(&mut self, report: Report, doubt: Option<String>) {
        if matches!(report, Report::Change(Change { status: Status::Blocked, .. })) {
            self.first_summary.clear();
        } else if self.candidate.is_none() || self.first_summary.is_empty() {
            self.first_summary = report.summary().to_owned();
        }
        if let Report::Change(change) = &report {
            let message = change.commit.clone().filter(|message| !message.trim().is_empty());
            self.commit_message = message.or(self.commit_message.take());
            for note in change.notes.iter().filter(|note| !note.trim().is_empty()) {
                if !self.notes.contains(note) {
                    self.notes.push(note.clone());
                }
            }
        }
        let work = self.draft.take().or(self.candidate.take().and_then(|earlier| earlier.work));
        self.candidate = Some(Candidate {
            work,
            report,
            doubt,
            checks: Vec::new(),
            new_tests: None,
            approvals: Vec::new(),
        });
    }

    /// Takes the person's own version of the plan that it has reported.
    /// The files that they have written or changed themselves are a fence.
    pub(crate) fn replace_plan(&mut self, mut specs: Vec<TaskSpec>) {
        if let Some(Candidate { report: Report::Plan(plan), .. }) = &mut self.candidate {
            for spec in &mut specs {
                let is_same = |old: &TaskSpec| old.id == spec.id && old.files == spec.files;
                spec.is_forecast = plan.tasks.iter().any(|old| old.is_forecast && is_same(old));
            }
            plan.tasks = specs;
        }
    }

    /// Its report was about no change, so that must not head the commit of a later one.
    pub(crate) fn note_missing_diff(&mut self) {
        self.first_summary.clear();
        self.commit_message = None;
        self.author.notes.push(prompt::NO_DIFF.to_owned());
    }

    pub(crate) fn ask_to_reread(&mut self) {
        self.reread = Reread::Done;
        self.author.notes.push(prompt::REREAD.to_owned());
        self.author.shows_diff = true;
    }

    /// Returns whether the run is news.
    pub(crate) fn record_check(&mut self, run: &CheckRun) -> bool {
        let Some(Candidate { checks, .. }) = &mut self.candidate else { return false };
        let Some(known) = checks.iter_mut().find(|known| known.command == run.command) else {
            checks.push(run.clone());
            return true;
        };
        let is_news = known != run;
        // A later pass does not make a flaky check sound.
        if known.result != CheckResult::Flaky || run.result != CheckResult::Passed {
            *known = run.clone();
        }
        is_news
    }

    pub(crate) fn withdraw_approvals(&mut self) {
        if let Some(candidate) = &mut self.candidate {
            candidate.approvals.clear();
        }
    }

    pub(crate) fn record_new_tests(&mut self, tests: NewTests) {
        if let Some(candidate) = &mut self.candidate {
            candidate.new_tests = Some(tests);
        }
    }

    pub(crate) fn approve(&mut self, approver: Approver) {
        if let Some(candidate) = &mut self.candidate {
            candidate.approvals.push(approver);
        }
    }

    pub(crate) fn queue_for_check(&mut self, number: u32) {
        self.phase = Phase::Checking(QueuePlace::new(number));
    }

    pub(crate) fn begin_review(&mut self, role: String, is_acceptance: bool) {
        self.phase = Phase::Reviewing { role, agent: Box::default(), is_acceptance };
    }

    pub(crate) fn queue_for_landing(&mut self, number: u32) {
        self.phase = Phase::Landing(QueuePlace::new(number));
    }

    pub(crate) fn join_half(&mut self, half: u32) {
        if let Phase::Checking(place) | Phase::Landing(place) = &mut self.phase {
            place.half = Some(half);
        }
    }

    pub(crate) fn finish(&mut self, landed: Option<CommitId>, order: u32) {
        self.phase = Phase::Done { landed, order };
        self.job = None;
    }

    pub(crate) fn return_to_author(&mut self, note: Option<String>) {
        self.author.notes.extend(note);
        if self.phase != Phase::NotStarted {
            self.phase = Phase::Building;
        }
    }

    /// Returns the task to its author. Returns the hold that is due if this keeps happening.
    pub(crate) fn send_back(&mut self, setback: Setback) -> Option<(HoldKind, String)> {
        self.reworks += 1;
        self.return_to_author(Some(setback.note));
        let Strikes { checks, reviews, conflicts, strays, hazards, .. } = &mut self.strikes;
        let (strikes, limit, kind, noun) = match setback.kind {
            SetbackKind::Check => (checks, MAX_SETBACKS, HoldKind::Trouble, "failed checks"),
            SetbackKind::Review => (reviews, MAX_REVIEW_ROUNDS, HoldKind::Dispute, "review rounds"),
            SetbackKind::Conflict => (conflicts, MAX_SETBACKS, HoldKind::Trouble, "conflicts"),
            SetbackKind::Stray => (strays, MAX_SETBACKS, HoldKind::Trouble, "tries"),
            SetbackKind::Hazard => (hazards, MAX_SETBACKS, HoldKind::Trouble, "tries"),
        };
        *strikes += 1;
        (*strikes >= limit).then(|| (kind, format!("after {limit} {noun}, {}", setback.why)))
    }

    /// It starts again with a new conversation, once the tasks before it are done.
    pub(crate) fn restart(&mut self) {
        self.phase = Phase::NotStarted;
        self.author = AgentState::default();
    }

    /// Takes a planner's new version of it. Its work stays, and so does all that the work must pass.
    pub(crate) fn rebrief(&mut self, new: Task) {
        for check in new.own_checks {
            if !self.own_checks.contains(&check) {
                self.own_checks.push(check);
            }
        }
        if self.reviewers.is_empty() && !new.reviewers.is_empty() {
            self.add_reviewer();
        }
        self.spec = TaskSpec {
            check: new.spec.check.or(self.spec.check.take()),
            review: self.spec.review.take(),
            approve: self.spec.approve || new.spec.approve,
            ..new.spec
        };
        self.first_summary.clear();
        self.commit_message = None;
        self.restart();
        self.release();
        if !self.changes().is_empty() {
            self.author.notes.push(prompt::EARLIER_WORK.to_owned());
        }
    }

    pub(crate) fn drop_from_plan(&mut self) {
        (self.phase, self.hold, self.job) = (Phase::Dropped, None, None);
    }

    /// Its planner could not help, so it is held for the person as it would have been.
    pub(crate) fn end_replanning(&mut self) {
        if let Some(hold) = &mut self.hold
            && let HoldKind::Replanning(kind) = hold.kind.clone()
        {
            hold.kind = *kind;
        }
    }

    pub(crate) fn wait_for_mail(&mut self) {
        if !self.inbox.has_new() {
            self.phase = Phase::WaitingForMail;
        }
    }

    pub(crate) fn wake(&mut self) {
        if self.phase == Phase::WaitingForMail {
            self.phase = Phase::Building;
        }
    }

    pub(crate) fn put_on_hold(&mut self, kind: HoldKind, reason: String, number: u32) {
        self.hold = Some(Hold { kind, reason, number });
    }

    /// Ends the hold, and keeps the count of setbacks.
    pub(crate) fn end_hold(&mut self) -> Option<HoldKind> {
        self.hold.take().map(|hold| hold.kind)
    }

    /// Ends the hold, and lets the task start counting its setbacks and its budget anew.
    pub(crate) fn release(&mut self) {
        if self.end_hold() == Some(HoldKind::OverBudget) {
            self.spending.forgiven_usd = self.spending.usd;
        }
        self.strikes = Strikes::default();
        self.wake();
    }
}
