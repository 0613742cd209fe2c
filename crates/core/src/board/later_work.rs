//! Work on a run that was done: taking in another branch, and answering a pull request.

use super::{Board, Origin, Task, TaskIndex};
use crate::job::{Incoming, Snapshot};
use crate::plan::TaskSpec;
use crate::plan::depth::Depth;
use crate::report::{Change, Report, Status};
use crate::role::BUILDER;
use crate::task::gate::Next;
use crate::{Problem, TaskId, prompt};

impl Board {
    /// `stem`, with a number if a task has that id.
    pub fn free_id(&self, stem: &str) -> TaskId {
        self.planning().free_id(stem, &[])
    }

    /// Adds a task that merges `incoming`. `work` is all that the run has changed, so the task starts
    /// as if its author had just reported that. An agent is called only if it does not land.
    pub(super) fn sync(
        &mut self,
        incoming: Incoming,
        work: Snapshot,
        subjects: &str,
    ) -> Result<String, Problem> {
        if incoming.ours != self.run.tip || !self.tasks().iter().all(Task::is_settled) {
            let problem = Problem::new(format!("run {} is not done", self.run.id));
            return Err(problem.hint("finish it first; `rota status` shows what it needs"));
        }
        let landed: Vec<&Task> = self
            .tasks()
            .iter()
            .filter(|task| task.landed().is_some() && task.incoming.is_none())
            .collect();
        let spec = TaskSpec {
            role: BUILDER.to_owned(),
            ..TaskSpec::new(
                self.free_id("sync"),
                prompt::sync_brief(&incoming.name, subjects, &landed),
            )
        };
        let commit = format!("Merge branch '{}' into {}", incoming.name, self.run.branch);
        let mut task = self.planning().new_task(spec, Depth::Check);
        task.origin = Origin::Sync;
        task.incoming = Some(incoming);
        task.save(self.run.next_number(), work);
        let change = Change {
            status: Status::Done,
            summary: commit.clone(),
            commit: Some(commit),
            notes: Vec::new(),
        };
        task.take_report(Report::Change(change), None);
        let id = task.id().clone();
        self.tasks.add(vec![task]);
        self.advance(self.tasks.index_of(&id), Next::Land);
        Ok(format!("Added `{id}`"))
    }

    /// Drops a sync whose merge lacks what has landed since it began. Returns whether it did.
    pub(super) fn drop_stale_sync(&mut self, index: TaskIndex) -> bool {
        let is_stale =
            self.tasks[index].incoming.as_ref().is_some_and(|it| it.ours != self.run.tip);
        if is_stale {
            self.notice(
                "the run's branch has moved during the sync, so run `rota sync` again".to_owned(),
            );
            self.tasks.edit(index).drop_from_plan();
        }
        is_stale
    }

    /// Adds a task for a failure or for comments on the pull request. It carries on the last author's
    /// conversation, and is always reviewed, since it is pushed with nobody looking.
    pub(super) fn respond(&mut self, id: TaskId, brief: String) -> Result<String, Problem> {
        let spec =
            TaskSpec { id: id.clone(), review: None, ..self.planning().revision(None, brief)? };
        let added = self.add(vec![spec], super::Caller::Person)?;
        let task = self.tasks.edit(self.tasks.index_of(&id));
        task.origin = Origin::Feedback;
        if task.reviewers.is_empty() {
            task.add_reviewer();
        }
        Ok(added)
    }
}
