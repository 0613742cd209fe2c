//! Moves a task from its report to done, by the decisions of [`gate`].

use super::briefing::Briefing;
use super::{Board, HoldKind, ReviewRound, TaskIndex, TaskKind};
use crate::event::Kind;
use crate::prompt;
use crate::report::{Change, Report, Review, Status, Verdict};
use crate::role::REVIEWER;
use crate::task::gate::{self, Next, Setback, SetbackKind};
use crate::task::{Approver, MAX_REVIEW_ROUNDS};
use crate::text::headline;

impl Board {
    pub(super) fn take_report(&mut self, index: TaskIndex, report: Report, doubt: Option<String>) {
        self.emit(index, Kind::Reported { report: report.clone() });
        let task = self.tasks.edit(index);
        task.take_report(report.clone(), doubt);
        match report {
            Report::Change(Change { status: Status::Blocked, summary }) => {
                self.hold(index, HoldKind::Blocked, format!("blocked: {summary}"));
            }
            Report::Review(review) if task.kind == TaskKind::WholeReview => {
                self.take_whole_review(index, review)
            }
            _ if task.kind == TaskKind::Setup => self.advance(index, Next::Check),
            _ => {
                if gate::lacks_a_reviewer(task, &self.run) {
                    task.add_reviewer();
                }
                let scope =
                    Briefing::new(&self.planning(), index).policy.writes.unwrap_or_default();
                self.advance(index, gate::after_report(&self.tasks[index], &self.run, &scope));
            }
        }
    }

    pub(super) fn advance(&mut self, index: TaskIndex, next: Next) {
        if let Next::Author(setback) = &next {
            self.emit(index, Kind::SentBack { why: setback.why.clone() });
        }
        let task = self.tasks.edit(index);
        match next {
            Next::Author(setback) => {
                if let Some((kind, reason)) = task.send_back(setback) {
                    self.hold(index, kind, reason);
                }
            }
            Next::ReadMail => task.return_to_author(None),
            Next::NoChange => {
                task.note_missing_diff();
                self.hold(index, HoldKind::NoChange, "it reported done, but changed no file");
            }
            Next::Reread => task.ask_to_reread(),
            Next::Check => task.queue_for_check(self.run.next_number()),
            Next::Review(role) => task.begin_review(role),
            Next::Person(reason) => self.hold(index, HoldKind::Result, reason),
            Next::AddPlan => self.offer_plan(index),
            Next::Land => task.queue_for_landing(self.run.next_number()),
            Next::Done => task.finish(None, self.run.next_number()),
        }
    }

    pub(super) fn take_review(&mut self, index: TaskIndex, review: Review) {
        let reviewer = self.tasks[index].acting_role().to_owned();
        self.record_review(index, &reviewer, &review);
        if review.verdict == Verdict::Approve {
            self.tasks.edit(index).approve(Approver::Role(reviewer));
            return self.advance(index, gate::after_check(&self.tasks[index], &self.run));
        }
        let mut why = format!("{reviewer} asks for changes: {}", headline(&review.summary, 200));
        // Overruling the reviewer would approve this as well, so the person must see it.
        if let Some(reason) = gate::reason_to_ask(&self.tasks[index], &self.run) {
            why += &format!(" (also, {reason})");
        }
        self.advance(
            index,
            Next::Author(Setback {
                kind: SetbackKind::Review,
                why,
                note: prompt::findings(&review),
            }),
        );
    }

    fn record_review(&mut self, index: TaskIndex, reviewer: &str, review: &Review) {
        let commit =
            self.tasks[index].reported_work().map_or(&self.run.tip, |work| &work.commit).clone();
        let round = ReviewRound { reviewer: reviewer.to_owned(), commit, review: review.clone() };
        self.tasks.edit(index).reviews.push(round.clone());
        self.emit(
            index,
            Kind::Reviewed { reviewer: round.reviewer, commit: round.commit, review: round.review },
        );
    }

    fn take_whole_review(&mut self, index: TaskIndex, review: Review) {
        self.record_review(index, REVIEWER, &review);
        if review.verdict == Verdict::Approve {
            return self.advance(index, Next::Done);
        }
        let task = self.tasks.edit(index);
        task.strikes.reviews += 1;
        if task.strikes.reviews < MAX_REVIEW_ROUNDS {
            return self.add_fix(index, None);
        }
        let summary = headline(&review.summary, 200);
        let reason = format!(
            "after {MAX_REVIEW_ROUNDS} review rounds, changes are still asked for: {summary}"
        );
        self.hold(index, HoldKind::Dispute, reason);
    }

    /// Adds a task for the findings of a whole review, which is then done again.
    pub(super) fn add_fix(&mut self, index: TaskIndex, comment: Option<&str>) {
        let Some(fix) = self.planning().fix_for(index, comment) else { return };
        let review = self.tasks.edit(index);
        review.spec.after.push(fix.id().clone());
        review.restart();
        self.tasks.add(vec![fix]);
    }

    /// Puts the plan to the person, or on the board if it needs no more approval.
    pub(super) fn offer_plan(&mut self, index: TaskIndex) {
        let task = &self.tasks[index];
        if task.spec.approve && !task.is_approved_by(&Approver::Person) {
            if !self.run.approves_plans {
                return self.hold(index, HoldKind::Plan, "the plan is ready for your approval");
            }
            self.emit(index, Kind::Approved { by: "--yes".to_owned() });
        }
        let Some(Report::Plan(plan)) = self.tasks[index].report() else { return };
        // The board may have changed since the plan was reported.
        if let Err(problem) = self.planning().revalidate(index, plan.tasks.clone()) {
            return self.tasks.edit(index).return_to_author(Some(prompt::stale_plan(&problem)));
        }
        let (_, tasks) = self.planning().proposed(index, plan);
        self.run.plan_checks.extend(plan.check.clone());
        for later in self.tasks.graph[index].dependants.clone() {
            self.tasks.edit(later).spec.after.extend(tasks.iter().map(|task| task.id().clone()));
        }
        self.tasks.add(tasks);
        self.advance(index, Next::Done);
    }
}
