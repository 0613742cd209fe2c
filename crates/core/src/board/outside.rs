//! Holds that an issue tracker puts on a task, and lifts.

use super::commands::ensure_open;
use super::{Board, HoldKind};

impl Board {
    /// Stops the task's agent too. A task that is landing, done or held already is left as it is.
    pub fn hold_from_outside(&mut self, id: &str, reason: String) {
        let Some(index) = self.tasks.position(id) else { return };
        let task = &self.tasks[index];
        if task.hold().is_none() && ensure_open(&self.run, task).is_ok() {
            self.changes.cancelled.extend(task.job());
            self.hold(index, HoldKind::Outside, reason);
            self.settle();
        }
    }

    pub fn lift_hold_from_outside(&mut self, id: &str) {
        let Some(index) = self.tasks.position(id) else { return };
        if self.tasks[index].is_held_for(&HoldKind::Outside) {
            self.tasks.edit(index).release();
            self.settle();
        }
    }
}
