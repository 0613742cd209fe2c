//! Checks and landings. Tasks that are ready together are checked together, oldest first, and a
//! batch that fails is halved until one task is to blame.

use super::pipeline::Setback;
use super::run::Flight;
use super::task::Step;
use super::{Baseline, Board, Slot};
use crate::event::Kind;
use crate::job::{CheckJob, CheckResult, CheckRun, Checked, MergeInput, Outcome, Work};
use crate::text::{headline, inert, some_of};
use crate::{CommitId, JobId, TaskId, prompt};

impl Board {
    pub(super) fn start_checks(&mut self) {
        if self.agents().any(|(_, role)| self.role(role).exclusive) {
            return;
        }
        self.start_base_check();
        let flights = |board: &Self, is: fn(&Flight) -> bool| {
            board.run.flights.values().filter(|flight| is(flight)).count()
        };
        let pool = self.run.settings.check_jobs;
        let has_room =
            |board: &Self| flights(board, |flight| matches!(flight, Flight::Check { .. })) < pool;
        let is_landing = |flight: &Flight| {
            matches!(flight, Flight::Check { is_landing: true, .. } | Flight::Land { .. })
        };
        if flights(self, is_landing) == 0 && has_room(self) {
            self.start_batch(Step::Land);
        }
        // One place is left for landing, which is what frees other tasks.
        let is_early = |flight: &Flight| matches!(flight, Flight::Check { is_landing: false, .. });
        while flights(self, is_early) < (pool - 1).max(1)
            && has_room(self)
            && self.start_batch(Step::Check)
        {}
    }

    fn start_base_check(&mut self) {
        let is_due = self.run.baseline == Baseline::Unchecked && self.graph.needs_baseline;
        if !is_due || self.run.flights.values().any(|flight| *flight == Flight::Base) {
            return;
        }
        if self.run.checks().is_empty()
            && self.run.settings.setup.as_deref().is_none_or(str::is_empty)
        {
            self.run.baseline = Baseline::Green;
        } else {
            let job = CheckJob { is_of_base: true, ..self.run.check_of(self.run.tip.clone()) };
            self.launch(Flight::Base, Work::Check(job));
        }
    }

    pub(super) fn end_base_check(&mut self, outcome: Outcome) {
        let Outcome::Checked(Checked::Ran { runs, .. }) = outcome else { return };
        self.run.baseline = match failure(&runs).cloned() {
            None => Baseline::Green,
            Some(run) if self.run.fixes_base => Baseline::Fixing(run),
            Some(run) => Baseline::Red(run),
        };
        runs.into_iter().for_each(|run| self.emit(None, Kind::Checked(run)));
    }

    /// Checks the oldest task at `step`, with all that are in the same batch. False if none waits.
    fn start_batch(&mut self, step: Step) -> bool {
        let mut queue: Vec<Slot> = self.graph.active.iter().copied().collect();
        queue.retain(|slot| self.tasks[*slot].step == step && self.tasks[*slot].job.is_none());
        queue.sort_by_key(|slot| self.tasks[*slot].ticket);
        // A task that changes nothing is done once it passes, so no unlanded work may be in its tree.
        let group = |slot: &Slot| (self.tasks[*slot].batch, self.tasks[*slot].changes().is_empty());
        let Some(first) = queue.first().map(group) else { return false };
        queue.retain(|slot| group(slot) == first);

        let tasks = queue.iter().map(|slot| self.tasks[*slot].id().clone()).collect();
        let work = Work::Check(self.check_job(&queue));
        let job = self.launch(Flight::Check { tasks, is_landing: step == Step::Land }, work);
        self.assign(&queue, Some(job));
        true
    }

    fn check_job(&self, slots: &[Slot]) -> CheckJob {
        let candidate = |slot: &Slot| {
            let task = &self.tasks[*slot];
            MergeInput {
                task: task.id().clone(),
                commit: task
                    .work
                    .as_ref()
                    .filter(|work| !work.changes.is_empty())
                    .map(|work| work.commit.clone()),
                message: self.commit_message(*slot),
                checks: task.own_checks.clone(),
                has_flaked: task.has_flaked,
            }
        };
        let candidates: Vec<MergeInput> = slots.iter().map(candidate).collect();
        let changes_nothing =
            !candidates.is_empty() && candidates.iter().all(|candidate| candidate.commit.is_none());
        let job = CheckJob {
            is_part_of_failed_batch: slots.len() > 1 && self.tasks[slots[0]].batch.is_some(),
            candidates,
            is_advisory: matches!(self.run.baseline, Baseline::Fixing(_)),
            ..self.run.check_of(self.run.tip.clone())
        };
        if changes_nothing {
            CheckJob { checks: Vec::new(), pre_commit: None, detects_check: false, ..job }
        } else {
            job
        }
    }

    fn commit_message(&self, slot: Slot) -> String {
        const WIDTH: usize = 72;
        let task = &self.tasks[slot];
        let claim = inert(&task.claim().unwrap_or_default());
        let line = claim.lines().next().unwrap_or_default();
        let fits = |text: &&str| text.chars().count() <= WIDTH;
        let whole = [line, line.split_once(". ").map_or(line, |(sentence, _)| sentence)]
            .into_iter()
            .find(fits);
        let body = claim[whole.map_or(0, str::len)..].trim_start_matches('.').trim();
        let subject = headline(whole.unwrap_or(line).trim_end_matches('.'), WIDTH);
        let trailers = format!("Rota-Run: {}\nRota-Task: {}\n", self.run.id, task.id());
        [&subject, body, &trailers]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    pub(super) fn end_check(&mut self, tasks: &[TaskId], is_landing: bool, outcome: Outcome) {
        let slots: Vec<Slot> = tasks.iter().map(|id| self.graph.expect(id)).collect();
        self.assign(&slots, None);
        // One that was cancelled meanwhile must not land, nor count against the others.
        if slots.iter().any(|slot| self.tasks[*slot].hold.is_some()) {
            return;
        }
        match outcome {
            Outcome::Checked(Checked::Conflict { files }) => {
                let why = format!("it conflicts with landed work in {}", some_of(&files));
                self.send_back(slots[0], Setback::Conflict, why, prompt::CONFLICT.to_owned());
            }
            Outcome::Checked(Checked::Ran { merged, runs, .. }) => {
                self.take_runs(merged, &runs, is_landing)
            }
            _ => {}
        }
    }

    fn take_runs(&mut self, merged: Vec<(TaskId, CommitId)>, runs: &[CheckRun], is_landing: bool) {
        let slots: Vec<Slot> = merged.iter().map(|(id, _)| self.graph.expect(id)).collect();
        if failure(runs).is_some_and(|run| run.result == CheckResult::MadeFlaky) {
            slots.iter().for_each(|slot| self.edit(*slot).has_flaked = true);
        }
        if failure(runs).is_some() && slots.len() > 1 {
            for half in slots.chunks(slots.len().div_ceil(2)) {
                let batch = self.run.next_number();
                half.iter().for_each(|slot| self.edit(*slot).batch = Some(batch));
            }
            return;
        }
        slots.iter().for_each(|slot| self.record_runs(*slot, &slots, runs));
        if let Some(run) = failure(runs) {
            let why = format!("`{}` {}", run.command, run.result);
            self.send_back(slots[0], Setback::Check, why, prompt::failed_check(run));
        } else if is_landing {
            let is_fixed = runs.iter().all(|run| run.result != CheckResult::Tolerated);
            if is_fixed && matches!(self.run.baseline, Baseline::Fixing(_)) {
                self.run.baseline = Baseline::Green;
            }
            self.land(self.run.tip.clone(), merged);
        } else {
            slots.into_iter().for_each(|slot| self.gate(slot));
        }
    }

    /// Keeps the runs that concern this task: all but other tasks' own checks.
    fn record_runs(&mut self, slot: Slot, batch: &[Slot], runs: &[CheckRun]) {
        let is_anothers = |command: &String| {
            let is_of = |slot: &Slot| self.tasks[*slot].own_checks.contains(command);
            !is_of(&slot) && !self.run.checks().contains(command) && batch.iter().any(is_of)
        };
        for run in runs.iter().filter(|run| !is_anothers(&run.command)).collect::<Vec<_>>() {
            let checks = &mut self.edit(slot).checks;
            let earlier = checks
                .iter()
                .position(|known| known.command == run.command)
                .map(|index| checks.remove(index));
            // A later pass does not make a flaky check sound.
            let kept = earlier.clone().filter(|known| {
                known.result == CheckResult::Flaky && run.result == CheckResult::Passed
            });
            checks.push(kept.unwrap_or_else(|| run.clone()));
            if earlier.as_ref() != Some(run) {
                self.emit(slot, Kind::Checked(run.clone()));
            }
        }
    }

    /// Stores the intent; the worker swaps the ref only after that.
    pub(super) fn land(&mut self, old: CommitId, commits: Vec<(TaskId, CommitId)>) {
        let slots: Vec<Slot> = commits.iter().map(|(id, _)| self.graph.expect(id)).collect();
        let new = commits.last().map_or(&old, |(_, commit)| commit).clone();
        let job = self.launch(Flight::Land { old: old.clone(), commits }, Work::Land { old, new });
        self.assign(&slots, Some(job));
    }

    pub(super) fn end_landing(
        &mut self,
        old: CommitId,
        commits: Vec<(TaskId, CommitId)>,
        outcome: Outcome,
    ) {
        let Outcome::Landed(notice) = outcome else {
            // The ref may have moved, so this landing must be finished before any other.
            self.run.unfinished_landing = Some((old, commits));
            return;
        };
        for (id, commit) in commits {
            let slot = self.graph.expect(&id);
            self.emit(slot, Kind::Landed { commit: commit.clone() });
            self.run.tip = commit.clone();
            let task = self.edit(slot);
            (task.landed, task.job) = (Some(commit), None);
            self.move_to(slot, Step::Done);
        }
        notice.into_iter().for_each(|text| self.notice(text));
    }

    fn assign(&mut self, slots: &[Slot], job: Option<JobId>) {
        for slot in slots {
            self.edit(*slot).job = job;
            self.settle(*slot);
        }
    }
}

fn failure(runs: &[CheckRun]) -> Option<&CheckRun> {
    runs.iter().find(|run| run.result.stops_the_work())
}
