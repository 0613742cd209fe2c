//! The state of the run as a whole.

use super::run::Halt;
use super::{Baseline, Board, RunState, Slot, Task, TaskState};
use crate::event::Kind;

impl Board {
    /// `shortfall` is why the next agent could not be paid for.
    pub(super) fn conclude(&mut self, shortfall: Option<String>) {
        // Nothing is left that could wake a parked job soon.
        if !self.is_working() {
            self.changes.cancelled.extend(self.run.flights.keys());
        }
        let wait = self.wait().filter(|_| self.has_work() && self.run.halt.is_none()).cloned();
        self.run.wakes_at = wait.as_ref().map(|wait| wait.until);
        let mut waits_on = None;
        let (state, reason) = match (&self.run.halt, &self.run.baseline) {
            _ if self.is_busy() => (RunState::Running, self.run.stranded.values().next().cloned()),
            _ if self.tasks.iter().all(|task| task.state == TaskState::Done) => self.verdict(),
            (Some(Halt::Stopped), _) => (RunState::Stopped, Some("it was stopped".to_owned())),
            (Some(Halt::Fault(cause)), _) => (RunState::Failed, Some(cause.clone())),
            (_, Baseline::Red(run)) => {
                self.run.wakes_at = None;
                (
                    RunState::NeedsYou,
                    Some(format!("`{}` fails on the base, before any change", run.command)),
                )
            }
            _ => match wait.map(|wait| wait.reason).or(shortfall) {
                Some(reason) => (RunState::Paused, Some(reason)),
                None => match self.most_pressing() {
                    Some((state, task)) => {
                        waits_on = Some(task.id().clone());
                        (state, Some(format!("{}: {}", task.id(), task.note())))
                    }
                    None => (RunState::Failed, Some("no task can start".to_owned())),
                },
            },
        };
        self.set_state(state, reason);
        self.run.waits_on = waits_on;
    }

    fn set_state(&mut self, state: RunState, reason: Option<String>) {
        self.run.waits_on = None;
        if (state, &reason) != (self.run.state, &self.run.reason) {
            (self.run.state, self.run.reason) = (state, reason.clone());
            for slot in self.graph.active.iter().copied().collect::<Vec<Slot>>() {
                self.settle(slot);
            }
            self.emit(None, Kind::Run { state, reason });
        }
    }

    /// Stands in for [`schedule`](Self::schedule) after commands that no supervisor was there to take.
    pub fn idle(&mut self) {
        if self.is_busy() {
            return;
        }
        if self.has_work()
            && self.run.halt.is_none()
            && !matches!(self.run.baseline, Baseline::Red(_))
        {
            self.set_state(RunState::Paused, Some("it can go on with `rota resume`".to_owned()));
        } else {
            self.conclude(None);
        }
    }

    fn has_work(&self) -> bool {
        !(self.graph.active.is_empty() && self.graph.fresh.is_empty())
    }

    /// Whether tasks that could go on are kept from it by the state of the run.
    pub(super) fn is_suspended(&self) -> bool {
        self.run.state == RunState::Paused || (self.run.halt.is_some() && !self.is_busy())
    }

    /// Every task is done.
    fn verdict(&self) -> (RunState, Option<String>) {
        match &self.run.baseline {
            Baseline::Fixing(run) => {
                (RunState::Failed, Some(format!("`{}` still fails, as on the base", run.command)))
            }
            _ => (RunState::Done, None),
        }
    }

    /// Nothing can move: the run takes its state from the most pressing task.
    fn most_pressing(&self) -> Option<(RunState, &Task)> {
        let by_urgency = [
            (TaskState::NeedsYou, RunState::NeedsYou),
            (TaskState::Blocked, RunState::NeedsYou),
            (TaskState::Paused, RunState::Paused),
            (TaskState::Failed, RunState::Failed),
            (TaskState::Cancelled, RunState::Stopped),
        ];
        by_urgency.into_iter().find_map(|(task_state, run_state)| {
            let task =
                self.tasks.iter().find(|task| task.state == task_state && task.hold.is_some())?;
            Some((run_state, task))
        })
    }
}
