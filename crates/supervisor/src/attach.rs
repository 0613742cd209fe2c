//! Hands a task's conversation and worktree to the person, and takes them back.

use std::process::Stdio;
use std::time::Duration;

use rota_core::board::Command;
use rota_core::{Problem, RunId, TaskId};
use rota_runner::Runners;
use rota_workspace::{JobStart, Pool, Purpose};

use crate::lock::RunLock;
use crate::{Error, Home, Result};

impl Home {
    /// Returns once the person has left their Claude Code, and what they changed is stored.
    pub fn attach(&mut self, run: &RunId, id: &TaskId) -> Result<String> {
        let board = self.store.board(run)?;
        let (runners, repo) = (Runners::new(&board.run().settings), self.repo(run)?);
        let claude = runners.claude()?;
        let refused =
            |message: String, hint: &str| Error::Refused(Problem::new(message).hint(hint));
        // Its files are made only for a task that exists.
        rota_core::board::Task::position(board.tasks(), id)?;
        let _only_one = RunLock::try_take(&self.run_folder(run).join("tasks").join(id.as_str()))?
            .ok_or_else(|| {
            refused(format!("`{id}` is attached in another terminal"), "exit Claude Code there")
        })?;

        let (board, task) = loop {
            let before = self.store.board(run)?;
            let was_idle = before.task(id).is_some_and(|task| task.job().is_none());
            if !was_idle && !self.is_supervised(run) {
                return Err(refused(
                    format!("`{id}` was cut off, and its work is not saved yet"),
                    "`rota resume` first",
                ));
            }
            self.steer(run, &Command::Attach { task: id.clone() })?;
            let board = self.store.board(run)?;
            match board.task(id).filter(|task| was_idle && task.job().is_none()).cloned() {
                Some(task) => break (board, task),
                None => std::thread::sleep(Duration::from_millis(50)),
            }
        };

        let (tip, seen) = (&board.run().tip, task.revision());
        let pool =
            Pool::new(&self.project_folder(&repo.checkout().root).join(rota_worker::WORKTREES));
        // An attachment that was killed has left its edits where they were.
        let is_ours = |worktree: &rota_workspace::Worktree| {
            worktree.unsaved().ok().flatten().filter(|unsaved| {
                unsaved.run == **run && unsaved.task == *id && unsaved.job == seen
            })
        };
        let left = pool.idle().flatten().find_map(|worktree| Some((is_ours(&worktree)?, worktree)));
        let (unsaved, worktree) = match left {
            Some(left) => left,
            None => {
                let mut worktree = pool.acquire(Purpose::Agent, &format!("{run} {id}"))?;
                let earlier = task.work();
                let (tree, conflict) = worktree.check_out_work(&repo, tip, earlier, &[])?;
                let start =
                    JobStart { task: id, job: seen, base: tip, tree: &tree, conflict, earlier };
                (worktree.mark_unsaved(&repo, start)?, worktree)
            }
        };
        let ran = std::process::Command::new(&claude.program)
            // An agent may have written the worktree's settings, and nothing confines this process.
            .args([
                "--setting-sources",
                "user",
                "--resume",
                task.conversation().unwrap_or_default(),
            ])
            .current_dir(worktree.tree().join(&board.run().folder))
            .stdin(Stdio::inherit())
            .status();
        let work = Some(worktree.snapshot(&repo, &unsaved)?)
            .filter(|work| task.can_write || !work.changes.is_empty());
        // A supervisor that is starting waits for the worktree, so it is let go before the answer is awaited.
        let number = self.store.submit(run, &Command::Detach { task: id.clone(), seen, work })?;
        worktree.forget_setup()?;
        worktree.mark_saved()?;
        drop(worktree);
        let done = self.see_through(run, number)?;
        ran?;
        Ok(done)
    }
}
