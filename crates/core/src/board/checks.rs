//! Checks and landings. Tasks that are ready together are checked together, oldest first, and a
//! batch that fails is halved until one task is to blame.

use super::jobs::{Landing, Purpose};
use super::{Baseline, Board, TaskIndex, merge_queue};
use crate::event::Kind;
use crate::job::{CheckJob, CheckResult, CheckRun, Checked, Outcome, Work};
use crate::task::gate::{self, Next, Setback, SetbackKind};
use crate::text::some_of;
use crate::{CommitId, TaskId, prompt};

impl Board {
    pub(super) fn start_checks(&mut self) {
        let is_base_due =
            self.run.baseline == Baseline::Unchecked && self.tasks.graph.needs_baseline;
        if is_base_due && self.run.jobs.count(|job| *job == Purpose::Base) == 0 {
            if self.run.checks().is_empty()
                && self.run.settings.setup.as_deref().is_none_or(str::is_empty)
            {
                self.run.baseline = Baseline::Green;
            } else {
                let job = CheckJob { is_of_base: true, ..self.run.check_of(self.run.tip.clone()) };
                self.launch(Purpose::Base, Work::Check(job));
            }
        }
        let pool = self.run.settings.check_jobs;
        let checks = |board: &Self, wanted: bool| {
            board.run.jobs.count(
                |job| matches!(job, Purpose::Check { is_landing, .. } if *is_landing == wanted),
            )
        };
        let has_room = |board: &Self| checks(board, true) + checks(board, false) < pool;
        if checks(self, true) == 0 && !self.run.jobs.is_landing() && has_room(self) {
            self.start_batch(true);
        }
        // One place is left for landing, which is what frees other tasks.
        while checks(self, false) < (pool - 1).max(1) && has_room(self) && self.start_batch(false) {
        }
    }

    /// False if no task waits.
    fn start_batch(&mut self, is_landing: bool) -> bool {
        let batch: Vec<_> = merge_queue::next_batch(&self.tasks, is_landing)
            .into_iter()
            .map(|index| &self.tasks[index])
            .collect();
        if batch.is_empty() {
            return false;
        }
        let tasks = batch.iter().map(|task| task.id().clone()).collect();
        let job = merge_queue::check_job(&self.run, &batch);
        self.launch(Purpose::Check { tasks, is_landing }, Work::Check(job));
        true
    }

    pub(super) fn end_base_check(&mut self, outcome: Outcome) {
        let Outcome::Checked(Checked::Ran { runs, .. }) = outcome else { return };
        self.run.baseline = match failure(&runs).cloned() {
            None => Baseline::Green,
            Some(run) if self.run.fixes_base => Baseline::Fixing(run),
            Some(run) => Baseline::Red(run),
        };
        for run in runs {
            self.emit(None, Kind::Checked(run));
        }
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
            Outcome::Checked(Checked::Ran { merged, runs, .. }) => {
                self.take_runs(merged, &runs, is_landing)
            }
            _ => {}
        }
    }

    fn take_runs(&mut self, merged: Vec<(TaskId, CommitId)>, runs: &[CheckRun], is_landing: bool) {
        let batch: Vec<TaskIndex> = merged.iter().map(|(id, _)| self.tasks.index_of(id)).collect();
        let failed = failure(runs);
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
        } else if is_landing {
            let is_fixed = runs.iter().all(|run| run.result != CheckResult::Tolerated);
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
