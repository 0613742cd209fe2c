//! Copies the run's own commits onto a branch that no longer has the commit they were made on.

use std::collections::HashSet;

use rota_core::CommitId;

use crate::{Error, Repo, Result};

const TASK_TRAILER: &str = "%(trailers:key=Rota-Task,valueonly,separator=%x2C)";

impl Repo {
    /// Whether merging `tip` would bring back a commit that the person has amended or dropped, or
    /// bring in one of another branch.
    pub(crate) fn needs_replay(&self, theirs: &CommitId, tip: &CommitId) -> Result<bool> {
        let Some(head) = &self.origin.head else { return Ok(false) };
        if self.is_ancestor(head, tip)? && !self.is_ancestor(head, theirs)? {
            return Ok(true);
        }
        // After a merge of the person's own into the run's branch, the result is as they want it.
        Ok(!self.is_ancestor(theirs, tip)? && !self.copied_tasks(theirs, tip)?.is_empty())
    }

    /// Returns the last of the copies, or `onto` if it has all of the work.
    pub(crate) fn replay(&self, onto: &CommitId, tip: &CommitId) -> Result<CommitId> {
        let head = self.origin.head.as_ref().unwrap_or(&self.origin.base);
        let (copied, format) =
            (self.copied_tasks(onto, tip)?, format!("--format=%H {TASK_TRAILER}"));
        let own = self.git().text(&[
            "log",
            "--reverse",
            "--first-parent",
            &format,
            tip,
            "--not",
            head,
            onto,
        ])?;
        let mut last = onto.clone();
        for (commit, task) in own.lines().filter_map(|line| line.split_once(' ')) {
            if copied.contains(task) {
                continue;
            }
            // With the same parent on both sides, the merge takes only this commit's change.
            let ours = self.commit(&last, &[&format!("{commit}^").into()], "For merging")?;
            let merge = self.merge(&ours, &commit.into())?;
            if !merge.conflicts.is_empty() {
                return Err(Error::Conflict {
                    files: merge.conflicts,
                    remedy: Some(self.rebase_advice()),
                });
            }
            if merge.tree != self.tree_of(&last)? {
                last = self.copy_commit(commit, &merge.tree, &last)?;
            }
        }
        Ok(last)
    }

    /// The tasks that `theirs` has as other commits than the run's: copied, signed or amended.
    fn copied_tasks(&self, theirs: &CommitId, tip: &CommitId) -> Result<HashSet<String>> {
        let of_run = format!("--grep=Rota-Run: {}", self.origin.run);
        let tasks = |commit: &str, other: &str| -> Result<HashSet<String>> {
            let format = format!("--format={TASK_TRAILER}");
            let list = self.git().text(&[
                "log",
                "--fixed-strings",
                &of_run,
                &format,
                commit,
                "--not",
                other,
            ])?;
            Ok(list.lines().filter(|task| !task.is_empty()).map(str::to_owned).collect())
        };
        Ok(&tasks(theirs, tip)? & &tasks(tip, theirs)?)
    }

    /// Fails if pushing the run's branch would publish a commit that the person has amended away.
    pub(crate) fn ensure_base_is_wanted(&self, tip: &CommitId) -> Result<()> {
        let (Some(head), Some(branch)) = (&self.origin.head, self.start_branch()) else {
            return Ok(());
        };
        let git = self.checkout().git();
        let holders = git.text(&["for-each-ref", "--format=%(refname)", "--contains", head])?;
        let is_persons = |name: &str| {
            !["refs/rota/", "refs/heads/rota/", "refs/heads/rota-", "refs/stash"]
                .iter()
                .any(|own| name.starts_with(own))
        };
        let is_dropped = !holders.lines().any(is_persons)
            && git.commit_of(&format!("refs/heads/{branch}"))?.is_some()
            && self.is_ancestor(head, tip)?;
        if is_dropped {
            let (branch, commit) = (self.origin.branch.clone(), head.short().to_owned());
            return Err(Error::DroppedBase { branch, commit, remedy: self.rebase_advice() });
        }
        Ok(())
    }

    fn rebase_advice(&self) -> String {
        let head = self.origin.head.as_ref().unwrap_or(&self.origin.base);
        format!("run `git rebase --onto HEAD {} {}`", head.short(), self.origin.branch)
    }
}
