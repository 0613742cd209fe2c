//! Saves time where checks are slow: builders start during the base's check, reviews run beside a
//! task's check, and a batch waits a moment for the tasks close behind it.
//!
//! None of this is stored, and none of it decides whether work passes. The check at landing does.

use std::time::Duration;

use super::jobs::Purpose;
use super::{Baseline, Board, Task, TaskIndex, merge_queue};
use crate::JobId;
use crate::job::{Checked, Outcome, Work};
use crate::task::Phase;
use crate::task::gate;

/// With a quicker check, a review that may be wasted is not worth the time that it saves.
const SLOW_CHECK: Duration = Duration::from_secs(3);
const LONGEST_WAIT: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub(super) struct Pace {
    /// Setup has passed on the base, whose checks are still running.
    pub is_base_set_up: bool,
    /// How long the last check job took, or would have taken with no known results.
    pub check_time: Duration,
    /// A task has failed a check in this run, so others may too.
    pub has_failed: bool,
    /// The tasks under review that no job has begun to check.
    unchecked: Vec<TaskIndex>,
    wait: Option<JobId>,
    has_waited: bool,
}

impl Board {
    /// Whether the task goes to its reviewer now, and is checked meanwhile.
    pub(super) fn checks_beside_review(&mut self, index: TaskIndex) -> bool {
        let task = &self.tasks[index];
        let is_worth_it = self.pace.check_time >= SLOW_CHECK
            && !self.pace.has_failed
            && self.run.settings.check_jobs > 1
            && self.run.baseline == Baseline::Green
            && !task.changes().is_empty()
            && task.incoming.is_none()
            && !task.reviewers.is_empty()
            && gate::reason_to_ask(task, &self.run).is_none();
        if is_worth_it && !self.pace.unchecked.contains(&index) {
            self.pace.unchecked.push(index);
        }
        is_worth_it
    }

    /// Checks the tasks under review, so that their landing finds its results known.
    pub(super) fn start_early_check(&mut self) {
        let tasks = &self.tasks;
        self.pace.unchecked.retain(|index| tasks[*index].phase().is_review());
        if self.pace.unchecked.is_empty() || self.waits_for(is_being_built) {
            return;
        }
        let indices = std::mem::take(&mut self.pace.unchecked);
        let batch: Vec<&Task> = indices.iter().map(|index| &self.tasks[*index]).collect();
        let tasks = batch.iter().map(|task| task.id().clone()).collect();
        let job = merge_queue::check_job(&self.planning(), &batch);
        self.launch(Purpose::EarlyCheck { tasks }, Work::Check(job));
    }

    pub(super) fn end_early_check(&mut self, outcome: &Outcome) {
        if let Outcome::Checked(Checked::Ran { runs, .. }) = outcome {
            self.pace.has_failed |= runs.iter().any(|run| run.result.stops_the_work());
        }
    }

    /// Whether a batch that is about to leave should stay for now.
    pub(super) fn holds_back(&mut self, batch: &[TaskIndex], is_landing: bool) -> bool {
        let is_checked_early = |job: &Purpose| match job {
            Purpose::EarlyCheck { tasks } => {
                batch.iter().any(|index| tasks.contains(self.tasks[*index].id()))
            }
            _ => false,
        };
        let is_halved =
            self.tasks[batch[0]].phase().queue_place().is_some_and(|place| place.half.is_some());
        if is_landing && self.run.jobs.count(is_checked_early) > 0 {
            true
        } else if is_halved {
            false
        } else if is_landing {
            self.waits_for(is_about_to_land)
        } else {
            self.waits_for(is_being_built)
        }
    }

    fn waits_for(&mut self, is_behind: fn(&Task) -> bool) -> bool {
        let wait = (self.pace.check_time / 4).min(LONGEST_WAIT);
        let waits = self.pace.check_time >= SLOW_CHECK
            && !self.pace.has_waited
            && self.tasks.active().any(|(_, task)| task.can_write && is_behind(task));
        if waits && self.pace.wait.is_none() {
            self.pace.wait = Some(self.launch(Purpose::Wait, Work::Wait(wait)));
        }
        waits
    }

    pub(super) fn end_wait(&mut self, job: JobId) {
        self.pace.has_waited |= self.pace.wait.take_if(|wait| *wait == job).is_some();
    }

    /// Follows each round of starting checks. The next batch gets a wait of its own.
    pub(super) fn reset_wait(&mut self) {
        let is_queued = |task: &Task| task.job().is_none() && task.phase().queue_place().is_some();
        if self.pace.unchecked.is_empty() && !self.tasks.active().any(|(_, task)| is_queued(task)) {
            self.pace.has_waited = false;
            self.changes.cancelled.extend(self.pace.wait.take());
        }
    }

    /// Follows the base's check, for the builders that did not wait for it.
    pub(super) fn catch_up_with_base(&mut self) {
        self.pace.is_base_set_up = false;
        let begun: Vec<TaskIndex> = self
            .tasks
            .active()
            .filter(|(_, task)| task.can_write)
            .map(|(index, _)| index)
            .collect();
        for index in begun {
            let task = &self.tasks[index];
            if !self.run.baseline.lets_work_go_on() {
                self.changes.cancelled.extend(task.job());
            } else if task.phase().is_landing() && gate::lacks_a_reviewer(task, &self.run) {
                self.tasks.edit(index).add_reviewer();
                self.advance(index, gate::after_check(&self.tasks[index], &self.run));
            }
        }
    }
}

fn is_being_built(task: &Task) -> bool {
    *task.phase() == Phase::Building && task.job().is_some()
}

fn is_about_to_land(task: &Task) -> bool {
    task.phase().is_review() || (is_being_built(task) && task.reviewers.is_empty())
}
