//! Checks and landings. Tasks that are ready together are checked together, oldest first, and a
//! batch that fails is halved until one task is to blame.

use super::jobs::{Landing, Purpose};
use super::{Baseline, Board, TaskIndex, merge_queue};
use crate::event::Kind;
use crate::job::{CheckResult, CheckRun, Checked, Outcome, Work};
use crate::task::Approver;
use crate::task::gate::{self, Next, Setback, SetbackKind};
use crate::text::some_of;
use crate::{CommitId, TaskId, prompt};

impl Board {
    pub(super) fn start_checks(&mut self) {
        self.start_base_check();
        if self.tasks.graph.needs_baseline && !self.run.baseline.lets_work_go_on() {
            return;
        }
        let pool = self.run.settings.check_jobs;
        let checks = |board: &Self, wanted: bool| {
            board.run.jobs.count(|job| match job {
                Purpose::Check { is_landing, .. } => *is_landing == wanted,
                Purpose::EarlyCheck { .. } => !wanted,
                _ => false,
            })
        };
        let has_room = |board: &Self| checks(board, true) + checks(board, false) < pool;
        if checks(self, true) == 0 && !self.run.jobs.is_landing() && has_room(self) {
            self.start_batch(true);
        }
        // One place is left for landing, which is what frees other tasks.
        let has_other_room =
            |board: &Self| checks(board, false) < (pool - 1).max(1) && has_room(board);
        while has_other_room(self) && self.start_batch(false) {}
        if has_other_room(self) {
            self.start_early_check();
        }
        self.reset_wait();
    }

    /// False if no batch leaves.
    fn start_batch(&mut self, is_landing: bool) -> bool {
        let batch = merge_queue::next_batch(&self.tasks, is_landing);
        if batch.is_empty() || self.drop_stale_sync(batch[0]) || self.holds_back(&batch, is_landing)
        {
            return false;
        }
        let batch: Vec<_> = batch.into_iter().map(|index| &self.tasks[index]).collect();
        let tasks = batch.iter().map(|task| task.id().clone()).collect();
        let job = merge_queue::check_job(&self.planning(), &batch);
        self.launch(Purpose::Check { tasks, is_landing }, Work::Check(job));
        true
    }

    pub(super) fn end_check(&mut self, tasks: &[TaskId], is_landing: bool, outcome: Outcome) {
        let batch: Vec<TaskIndex> = tasks.iter().map(|id| self.tasks.index_of(id)).collect();
        for index in &batch {
            self.tasks.edit(*index).end_job();
        }
        // A task that was cancelled meanwhile must not land, nor count against the others.
        if batch.iter().any(|index| self.tasks[*index].hold().is_some()) {
            return;
        }
        match outcome {
            Outcome::Checked(Checked::Conflict { files }) => {
                let why = format!("it conflicts with landed work in {}", some_of(&files));
                let setback =
                    Setback { kind: SetbackKind::Conflict, why, note: prompt::CONFLICT.to_owned() };
                self.advance(batch[0], Next::Author(setback));
            }
            Outcome::Checked(Checked::Ran { merged, runs, new_tests, .. }) => {
                for (id, tests) in new_tests {
                    self.tasks.edit(self.tasks.index_of(&id)).record_new_tests(tests);
                }
                self.take_runs(merged, &runs, is_landing)
            }
            _ => {}
        }
    }

    fn take_runs(&mut self, merged: Vec<(TaskId, CommitId)>, runs: &[CheckRun], is_landing: bool) {
        let batch: Vec<TaskIndex> = merged.iter().map(|(id, _)| self.tasks.index_of(id)).collect();
        let failed = failure(runs);
        self.pace.has_failed |= failed.is_some();
        let mut reviewed_blind = batch.clone();
        reviewed_blind.retain(|index| {
            is_landing
                && self.tasks[*index].incoming.is_none()
                && self.tasks[*index].checks().is_empty()
        });
        if failed.is_some_and(|run| run.result == CheckResult::MadeFlaky) {
            for index in &batch {
                self.tasks.edit(*index).has_flaked = true;
            }
        }
        if failed.is_some() && batch.len() > 1 {
            for half in batch.chunks(batch.len().div_ceil(2)) {
                let number = self.run.next_number();
                for index in half {
                    self.tasks.edit(*index).join_half(number);
                }
            }
            return;
        }
        for run in runs {
            // A task's own check is evidence only for the tasks that have it.
            let mut owners = batch.clone();
            owners.retain(|index| self.tasks[*index].own_checks.contains(&run.command));
            let is_shared = owners.is_empty() || self.run.checks().contains(&run.command);
            for index in if is_shared { &batch } else { &owners } {
                if self.tasks.edit(*index).record_check(run) {
                    self.emit(*index, Kind::Checked(run.clone()));
                }
            }
        }
        if let Some(run) = failed {
            let why = format!("`{}` {}", run.command, run.result);
            self.advance(
                batch[0],
                Next::Author(Setback {
                    kind: SetbackKind::Check,
                    why,
                    note: prompt::failed_check(run),
                }),
            );
        } else if (self.review_again(&reviewed_blind, runs) | self.review_lost_tests(&batch, runs))
            && is_landing
        {
            // The others are checked again without them.
        } else if is_landing && self.drop_stale_sync(batch[0]) {
            // The person has committed to the branch meanwhile.
        } else if is_landing {
            let is_red = |run: &CheckRun| {
                run.result == CheckResult::Tolerated
                    || (run.result == CheckResult::KnownFailures && run.tests.is_some())
            };
            let is_fixed = !runs.iter().any(is_red);
            if is_fixed && matches!(self.run.baseline, Baseline::Fixing(_)) {
                self.run.baseline = Baseline::Green;
            }
            self.land(Landing { old: self.run.tip.clone(), commits: merged });
        } else {
            for index in batch {
                self.advance(index, gate::after_check(&self.tasks[index], &self.run));
            }
        }
    }

    /// Has the tasks reviewed again if their first check has found what a reviewer must be told.
    /// Returns whether it did.
    fn review_again(&mut self, tasks: &[TaskIndex], runs: &[CheckRun]) -> bool {
        let mut again = tasks.to_vec();
        again.retain(|index| {
            let task = &self.tasks[*index];
            let has_idle_tests =
                task.new_tests().is_some_and(|tests| !tests.passing_before.is_empty());
            (has_idle_tests || has_lost_tests(runs))
                && !task.reviewers.is_empty()
                && !task.is_approved_by(&Approver::Person)
        });
        for index in &again {
            self.tasks.edit(*index).withdraw_approvals();
            self.advance(*index, gate::after_check(&self.tasks[*index], &self.run));
        }
        !again.is_empty()
    }

    /// Gives a reviewer to each task that has none, if tests have gone missing. Returns whether it did.
    fn review_lost_tests(&mut self, batch: &[TaskIndex], runs: &[CheckRun]) -> bool {
        let has_lost = has_lost_tests(runs);
        let mut unreviewed = batch.to_vec();
        unreviewed.retain(|index| {
            has_lost
                && self.tasks[*index].incoming.is_none()
                && gate::may_get_a_reviewer(&self.tasks[*index], &self.run)
        });
        for index in &unreviewed {
            self.tasks.edit(*index).add_reviewer();
            if self.tasks[*index].phase().is_landing() {
                self.advance(*index, gate::after_check(&self.tasks[*index], &self.run));
            }
        }
        !unreviewed.is_empty()
    }

    /// The landing is stored as a job before the worker moves the branch.
    pub(super) fn land(&mut self, landing: Landing) {
        let new = landing.commits.last().map_or(&landing.old, |(_, commit)| commit).clone();
        let work = Work::Land { old: landing.old.clone(), new };
        self.launch(Purpose::Land(landing), work);
    }

    pub(super) fn end_landing(&mut self, landing: Landing, outcome: Outcome) {
        let Outcome::Landed(notice) = outcome else {
            self.run.jobs.unfinished_landing = Some(landing);
            return;
        };
        for (id, commit) in landing.commits {
            let index = self.tasks.index_of(&id);
            self.emit(index, Kind::Landed { commit: commit.clone() });
            self.run.tip = commit.clone();
            if let Some(incoming) = self.tasks[index].incoming.as_ref().filter(|it| it.is_new_base)
            {
                self.run.base = incoming.theirs.clone();
            }
            self.tasks.edit(index).finish(Some(commit), self.run.next_number());
        }
        if let Some(text) = notice {
            self.notice(text);
        }
    }
}

fn failure(runs: &[CheckRun]) -> Option<&CheckRun> {
    runs.iter().find(|run| run.result.stops_the_work())
}

fn has_lost_tests(runs: &[CheckRun]) -> bool {
    runs.iter().filter_map(|run| run.tests.as_ref()).any(|tests| !tests.lost.is_empty())
}
