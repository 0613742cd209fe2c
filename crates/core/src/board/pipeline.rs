//! A task's way from its report to done: the audit of its diff, review and approval.

use super::task::{Step, Strikes, Talk};
use super::{Board, HoldKind, PERSON, ReviewRound, Slot};
use crate::event::Kind;
use crate::job::FileChange;
use crate::policy::Paths;
use crate::prompt;
use crate::report::{Change, Contract, Report, Review, Status, Verdict};
use crate::role::REVIEWER;
use crate::text::{headline, some_of};

pub(super) const MAX_REVIEW_ROUNDS: u32 = 2;
const MAX_SETBACKS: u32 = 3;

/// Why a task goes back to its author.
#[derive(Clone, Copy)]
pub(super) enum Setback {
    Check,
    Review,
    Conflict,
    Stray,
    Hazard,
}

impl Board {
    pub(super) fn take_report(&mut self, slot: Slot, report: Report) {
        self.emit(slot, Kind::Reported { report: report.clone() });
        let task = self.edit(slot);
        task.approvers.clear();
        task.checks.clear();
        let is_reworked = task.report.replace(report.clone()).is_some();
        if !is_reworked || task.first_summary.is_empty() {
            task.first_summary = report.summary().to_owned();
        }
        let is_whole_review = task.is_whole_review;
        match report {
            Report::Change(Change { status: Status::Blocked, summary }) => {
                self.edit(slot).first_summary.clear();
                self.hold(slot, HoldKind::Trouble, format!("blocked: {summary}"));
            }
            Report::Review(review) if is_whole_review => self.take_whole_review(slot, review),
            _ if self.returns_for_mail(slot) => {}
            _ => self.audit(slot),
        }
    }

    /// The third layer of the policy: whatever made a change, it must be one that the task may make.
    fn audit(&mut self, slot: Slot) {
        self.add_reviewer_if_needed(slot);
        let task = &self.tasks[slot];
        let work = task.work.clone().unwrap_or_default();
        let scope = self.policy(slot).writes.unwrap_or_default();
        let is_allowed = |change: &&FileChange| {
            if change.is_gone {
                scope.allows_deleting(&change.path)
            } else {
                scope.allows(&change.path)
            }
        };
        let strays: Vec<&str> = work
            .changes
            .iter()
            .filter(|change| !is_allowed(change))
            .map(|change| change.path.as_str())
            .collect();
        if !strays.is_empty() {
            let why = format!("it changed files outside its paths: {}", some_of(&strays));
            self.send_back(slot, Setback::Stray, why, prompt::strayed(&strays, &scope));
        } else if !work.unresolved.is_empty() {
            let why = format!("conflict markers remain in {}", some_of(&work.unresolved));
            self.send_back(slot, Setback::Conflict, why, prompt::unresolved(&work.unresolved));
        } else if !work.hazards.is_empty() && task.strikes.hazards == 0 {
            self.send_back(
                slot,
                Setback::Hazard,
                work.hazards.join("; "),
                prompt::hazards(&work.hazards),
            );
        } else if work.changes.is_empty()
            && task.contract == Contract::Change
            && !work.set_aside.iter().any(|aside| aside.is_left_out)
        {
            let task = self.edit(slot);
            task.first_summary.clear();
            task.author.notes.push(prompt::NO_DIFF.to_owned());
            self.hold(slot, HoldKind::NoChange, "it reported done, but changed no file");
        } else if task.reviews_itself && !task.has_reread {
            let task = self.edit(slot);
            task.has_reread = true;
            task.author.notes.push(prompt::REREAD.to_owned());
            task.author.shows_diff = true;
        } else if self.is_checked_before_gate(slot) {
            self.move_to(slot, Step::Check);
        } else {
            self.gate(slot);
        }
    }

    /// Adds a reviewer that the plan's size did not call for: if no check gates the change, or if a
    /// path that the plan counted as one file is a folder. The person's own choice of review stands.
    fn add_reviewer_if_needed(&mut self, slot: Slot) {
        let task = &self.tasks[slot];
        if !task.reviewers.is_empty() || task.spec.review.is_some() || self.run.depth.is_some() {
            return;
        }
        let named = Paths::new(&self.run.folder, &task.spec.files);
        let is_below = |path: &String| named.contains(path) && !named.patterns().contains(path);
        let is_wider = task.changes().iter().any(|change| is_below(&change.path));
        if is_wider || (!self.run.has_gating_check() && !task.changes().is_empty()) {
            let task = self.edit(slot);
            task.reviewers = vec![REVIEWER.to_owned()];
            task.reviews_itself = false;
        }
    }

    /// A check comes first so that nobody reviews a red change. With nobody to wait for, the
    /// check at landing is the only one.
    fn is_checked_before_gate(&self, slot: Slot) -> bool {
        let task = &self.tasks[slot];
        if task.changes().is_empty() {
            return !task.own_checks.is_empty();
        }
        let has_checks = !task.own_checks.is_empty() || !self.run.checks().is_empty();
        has_checks && (!task.reviewers.is_empty() || self.question(slot).is_some())
    }

    /// Sends a checked task on to its next reviewer, to the person, or to land.
    pub(super) fn gate(&mut self, slot: Slot) {
        if self.returns_for_mail(slot) {
            return;
        }
        let task = &self.tasks[slot];
        let has_persons_word = task.approvers.iter().any(|by| by == PERSON);
        if task.next_reviewer().is_some() && !has_persons_word {
            self.edit(slot).reviewer = Talk::default();
            self.move_to(slot, Step::Review);
        } else if task.contract == Contract::Plan {
            self.offer_plan(slot);
        } else if let Some(question) = self.question(slot).filter(|_| !has_persons_word) {
            self.hold(slot, HoldKind::Result, question);
        } else if task.changes().is_empty() {
            self.move_to(slot, Step::Done);
        } else {
            self.move_to(slot, Step::Land);
        }
    }

    /// Why a person must approve the task's result.
    fn question(&self, slot: Slot) -> Option<String> {
        let task = &self.tasks[slot];
        let protected = self.run.protected();
        let paths = task.changes().iter().map(|change| &change.path);
        let touched: Vec<&String> = paths.filter(|path| protected.contains(path)).collect();
        let mut reasons: Vec<String> = task.doubt.iter().cloned().collect();
        if !touched.is_empty() {
            reasons.push(format!("it changes protected files: {}", some_of(touched)));
        }
        reasons.extend(task.work.iter().flat_map(|work| &work.hazards).cloned());
        let left_out = task.set_aside().iter().filter(|aside| aside.is_left_out);
        reasons.extend(left_out.map(|aside| aside.note.clone()));
        if reasons.is_empty() && task.spec.approve {
            reasons.push("its result is ready for your approval".to_owned());
        }
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }

    pub(super) fn take_review(&mut self, slot: Slot, review: Review) {
        let reviewer = self.tasks[slot].acting_role().to_owned();
        self.record_review(slot, &reviewer, &review);
        if review.verdict == Verdict::Approve {
            self.edit(slot).approvers.push(reviewer);
            self.gate(slot);
        } else {
            let also = self
                .question(slot)
                .map(|question| format!(" (also, {question})"))
                .unwrap_or_default();
            let why =
                format!("{reviewer} asks for changes: {}{also}", headline(&review.summary, 200));
            self.send_back(slot, Setback::Review, why, prompt::findings(&review));
        }
    }

    pub(super) fn record_review(&mut self, slot: Slot, reviewer: &str, review: &Review) {
        let commit =
            self.tasks[slot].work.as_ref().map_or(&self.run.tip, |work| &work.commit).clone();
        let (reviewer, review) = (reviewer.to_owned(), review.clone());
        self.emit(
            slot,
            Kind::Reviewed {
                reviewer: reviewer.clone(),
                commit: commit.clone(),
                review: review.clone(),
            },
        );
        self.edit(slot).reviews.push(ReviewRound { reviewer, commit, review });
    }

    /// Returns the task to its author with `note`, or to the person if this keeps happening.
    pub(super) fn send_back(&mut self, slot: Slot, setback: Setback, why: String, note: String) {
        self.emit(slot, Kind::SentBack { why: why.clone() });
        let task = self.edit(slot);
        task.reworks += 1;
        task.step = Step::Build;
        task.batch = None;
        task.author.notes.push(note);
        let Strikes { checks, reviews, conflicts, strays, hazards, .. } = &mut task.strikes;
        let (strikes, limit, kind, noun) = match setback {
            Setback::Check => (checks, MAX_SETBACKS, HoldKind::Trouble, "failed checks"),
            Setback::Review => (reviews, MAX_REVIEW_ROUNDS, HoldKind::Dispute, "review rounds"),
            Setback::Conflict => (conflicts, MAX_SETBACKS, HoldKind::Trouble, "conflicts"),
            Setback::Stray => (strays, MAX_SETBACKS, HoldKind::Trouble, "tries"),
            Setback::Hazard => (hazards, MAX_SETBACKS, HoldKind::Trouble, "tries"),
        };
        *strikes += 1;
        if *strikes >= limit {
            self.hold(slot, kind, format!("after {limit} {noun}, {why}"));
        }
        self.settle(slot);
    }

    pub(super) fn move_to(&mut self, slot: Slot, step: Step) {
        let ticket = self.run.next_number();
        let task = self.edit(slot);
        (task.step, task.ticket, task.batch) = (step, ticket, None);
        self.settle(slot);
    }
}
