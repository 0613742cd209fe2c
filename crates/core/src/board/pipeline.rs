//! Moves a task from its report to done, by the decisions of [`gate`].

use super::briefing::Briefing;
use super::{Board, HoldKind, Origin, ReviewRound, TaskIndex, TaskKind};
use crate::event::Kind;
use crate::plan::depth::Depth;
use crate::prompt;
use crate::report::{Change, Report, Review, Status, Verdict};
use crate::task::Approver;
use crate::task::gate::{self, Next, Setback, SetbackKind};
use crate::text::headline;

impl Board {
    pub(super) fn take_report(&mut self, index: TaskIndex, report: Report, doubt: Option<String>) {
        self.emit(index, Kind::Reported { report: report.clone() });
        let task = self.tasks.edit(index);
        task.take_report(report.clone(), doubt);
        match report {
            Report::Change(Change { status: Status::Blocked, summary, .. }) => {
                self.hold(index, HoldKind::Blocked, format!("blocked: {summary}"));
            }
            Report::Review(review) if task.kind == TaskKind::Acceptance => {
                self.take_acceptance(index, review)
            }
            _ if task.kind == TaskKind::Setup => self.advance(index, Next::Check),
            _ => {
                if gate::lacks_a_reviewer(task, &self.run) {
                    task.add_reviewer();
                }
                let scope =
                    Briefing::new(&self.planning(), index).policy.writes.unwrap_or_default();
                let mut next = gate::after_report(&self.tasks[index], &self.run, &scope);
                if matches!(next, Next::Check) && self.checks_beside_review(index) {
                    next = gate::after_check(&self.tasks[index], &self.run);
                }
                self.advance(index, next);
            }
        }
    }

    pub(super) fn advance(&mut self, index: TaskIndex, next: Next) {
        if let Next::Author(setback) = &next {
            self.emit(index, Kind::SentBack { why: setback.why.clone() });
        }
        let is_acceptance =
            matches!(&next, Next::Review(role) if self.planning().is_acceptance(index, role));
        let task = self.tasks.edit(index);
        match next {
            Next::Author(setback) => {
                if let Some((kind, reason)) = task.send_back(setback) {
                    self.hold(index, kind, reason);
                }
            }
            Next::ReadMail => task.return_to_author(None),
            // A finding or a comment may be mistaken. The next acceptance, or its writer, will tell.
            Next::NoChange if matches!(task.origin, Origin::Fix | Origin::Feedback) => {
                task.finish(None, self.run.next_number())
            }
            Next::NoChange => {
                task.note_missing_diff();
                self.hold(index, HoldKind::NoChange, "it reported done, but changed no file");
            }
            Next::Reread => task.ask_to_reread(),
            Next::Check => task.queue_for_check(self.run.next_number()),
            Next::Review(role) => task.begin_review(role, is_acceptance),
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

    pub(super) fn record_review(&mut self, index: TaskIndex, reviewer: &str, review: &Review) {
        let commit =
            self.tasks[index].reported_work().map_or(&self.run.tip, |work| &work.commit).clone();
        let round = ReviewRound { reviewer: reviewer.to_owned(), commit, review: review.clone() };
        self.tasks.edit(index).reviews.push(round.clone());
        self.emit(
            index,
            Kind::Reviewed { reviewer: round.reviewer, commit: round.commit, review: round.review },
        );
    }

    /// Puts the plan to the person, or on the board if it needs no more approval.
    pub(super) fn offer_plan(&mut self, index: TaskIndex) {
        let task = &self.tasks[index];
        let Some(Report::Plan(plan)) = task.report().cloned() else { return };
        let is_replan = task.origin == Origin::Replan;
        let (needs_approval, reason) = if is_replan {
            let planner = task.parent.as_ref().and_then(|id| self.tasks.get(id));
            let was_approved = planner.is_some_and(|planner| planner.spec.approve);
            (
                was_approved && self.planning().widens(index, &plan),
                "the new plan goes beyond what you approved",
            )
        } else {
            (task.spec.approve, "the plan is ready for your approval")
        };
        if needs_approval && !task.is_approved_by(&Approver::Person) {
            if !self.run.approves_plans {
                return self.hold(index, HoldKind::Plan, reason);
            }
            self.emit(index, Kind::Approved { by: "--yes".to_owned() });
        }
        // The board may have changed since the plan was reported.
        if let Err(problem) = self.planning().revalidate(index, plan.tasks.clone()) {
            return self.tasks.edit(index).return_to_author(Some(prompt::stale_plan(&problem)));
        }
        if is_replan {
            return self.apply_replan(index, &plan);
        }
        let (depth, tasks) = self.planning().proposed(index, &plan);
        self.run.add_plan_checks(&plan.check);
        self.run.goal.criteria.extend(plan.criteria);
        self.run.goal.wants_acceptance |= !self.run.goal.text.is_empty() || depth == Depth::Full;
        for later in self.tasks.graph[index].dependants.clone() {
            self.tasks.edit(later).spec.after.extend(tasks.iter().map(|task| task.id().clone()));
        }
        self.tasks.add(tasks);
        self.advance(index, Next::Done);
    }
}
