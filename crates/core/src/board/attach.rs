//! Lends a task to the person, and takes it back.

use super::task::Step;
use super::{Board, HoldKind, Slot};
use crate::job::Snapshot;
use crate::{Problem, prompt};

impl Board {
    pub(super) fn attach(&mut self, slot: Slot) -> Result<String, Problem> {
        self.ensure_open(slot)?;
        let (task, id) = (&self.tasks[slot], self.tasks[slot].id().clone());
        let runner = self.run.settings.runners.of(self.role(&task.spec.role));
        if self.run.settings.fleet.is_some() {
            let problem =
                Problem::new(format!("the conversation of `{id}` is on a worker of the fleet"));
            return Err(problem.hint(format!("write to it with `rota send {id} \"…\"`")));
        }
        if runner != crate::runners::CLAUDE || task.conversation().is_none() {
            let problem = Problem::new(format!(
                "`{id}` has no Claude Code conversation: it is {} on {runner}",
                task.state
            ));
            return Err(problem.hint(format!("write to it with `rota send {id} \"…\"`")));
        }
        match task.job() {
            Some(job) => self.changes.cancelled.push(job),
            None => self.edit(slot).step = Step::Build,
        }
        if !self.tasks[slot].is_held_for(&HoldKind::Attached) {
            self.hold(slot, HoldKind::Attached, "it is open in your Claude Code");
        }
        Ok(format!("Paused `{id}`"))
    }

    pub(super) fn detach(
        &mut self,
        slot: Slot,
        seen: u32,
        work: Option<Snapshot>,
    ) -> Result<String, Problem> {
        let (task, id) = (&self.tasks[slot], self.tasks[slot].id().clone());
        if task.job.is_some() || task.step != Step::Build || task.based_at > seen {
            let problem = Problem::new(format!("`{id}` has gone on without your changes"));
            return Err(problem.hint(format!(
                "they are under refs/rota/saved/{id}/{seen} in the run's repository"
            )));
        }
        work.into_iter().for_each(|work| self.save(slot, seen, work));
        self.edit(slot).author.notes.push(prompt::DETACHED.to_owned());
        if self.tasks[slot].is_held_for(&HoldKind::Attached) {
            self.release(slot);
        }
        Ok(format!("`{id}` goes on"))
    }
}
