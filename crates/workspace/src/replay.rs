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
        if !self.merged_in(theirs, tip)?.is_empty() {
            return Ok(true);
        }
        // After a merge of the person's own into the run's branch, the result is as they want it.
        Ok(!self.is_ancestor(theirs, tip)? && !self.copied_tasks(theirs, tip)?.is_empty())
    }

    /// The commits that the person has merged into the run's branch, and that their own branch had
    /// then and has no more.
    fn merged_in(&self, theirs: &CommitId, tip: &CommitId) -> Result<Vec<String>> {
        let options = ["--merges", "--first-parent", "--format=%P"];
        let merges = self.log(&options, tip, &[theirs, &self.origin.base])?;
        let mut dropped = Vec::new();
        for other in merges.lines().flat_map(|parents| parents.split(' ').skip(1)) {
            if !self.is_ancestor(other, theirs)? && self.was_on_start_branch(other) {
                dropped.push(other.to_owned());
            }
        }
        Ok(dropped)
    }

    /// By the branch's reflog, which git keeps for 90 days.
    pub(crate) fn was_on_start_branch(&self, commit: &str) -> bool {
        let Some(branch) = self.start_branch() else { return false };
        let name = format!("refs/heads/{branch}");
        let git = self.checkout().git();
        let log = git.text(&["log", "--walk-reflogs", "--format=%H", &name, "--"]);
        log.is_ok_and(|log| log.contains(commit))
    }

    /// The latest commit of `theirs` that a sync has taken in.
    pub(crate) fn last_synced(
        &self,
        theirs: &CommitId,
        tip: &CommitId,
    ) -> Result<Option<CommitId>> {
        let merges = self.log(
            &["--merges", "--first-parent", "--format=%P"],
            tip,
            &[theirs, &self.origin.base],
        )?;
        for other in merges.lines().filter_map(|parents| parents.split(' ').nth(1)) {
            if self.is_ancestor(other, theirs)? {
                return Ok(Some(other.into()));
            }
        }
        Ok(None)
    }

    /// Returns the last of the copies, or `onto` if it has all of the work.
    pub(crate) fn replay(&self, onto: &CommitId, tip: &CommitId) -> Result<CommitId> {
        let head = self.origin.head.as_ref().unwrap_or(&self.origin.base);
        let (copied, format) =
            (self.copied_tasks(onto, tip)?, format!("--format=%H {TASK_TRAILER}"));
        let own = self.log(&["--reverse", "--first-parent", &format], tip, &[head, onto])?;
        let (dropped, mut last) = (self.merged_in(onto, tip)?, onto.clone());
        for (commit, task) in own.lines().filter_map(|line| line.split_once(' ')) {
            let other_parent = self.resolve(&format!("{commit}^2"))?;
            if copied.contains(task)
                || other_parent.is_some_and(|other| dropped.contains(&other.to_string()))
            {
                continue;
            }
            // With the same parent on both sides, the merge takes only this commit's change.
            let ours = self.commit(&last, &[&format!("{commit}^").into()], "For merging")?;
            let merge = self.merge(&ours, &commit.into())?;
            if !merge.conflicts.is_empty() {
                return Err(Error::Conflict { files: merge.conflicts, can_sync: true });
            }
            if merge.tree != self.tree_of(&last)? {
                last = self.copy_commit(commit, &merge.tree, &last)?;
            }
        }
        Ok(last)
    }

    /// The commit on the run's branch that holds the work of `task`.
    pub fn commit_of_task(&self, task: &str) -> Result<Option<String>> {
        let log = self.log(
            &["--first-parent", &format!("--format=%H {TASK_TRAILER}")],
            &self.tip()?,
            &[&self.origin.base],
        )?;
        let mut commits = log.lines().filter_map(|line| line.split_once(' '));
        Ok(commits.find(|(_, own)| *own == task).map(|(commit, _)| commit.to_owned()))
    }

    /// The subject of the latest commit on the run's branch that is no merge.
    pub fn last_subject(&self) -> Result<String> {
        self.log(&["-1", "--first-parent", "--no-merges", "--format=%s"], &self.tip()?, &[])
    }

    /// The messages of `commit` and of the run's commits before it.
    pub fn messages(&self, commit: &CommitId) -> Result<String> {
        self.log(&["--format=%B"], commit, &[&format!("{}^@", self.origin.base)])
    }

    /// The tasks that `theirs` has as other commits than the run's: copied, signed or amended.
    fn copied_tasks(&self, theirs: &CommitId, tip: &CommitId) -> Result<HashSet<String>> {
        let of_run = format!("--grep=Rota-Run: {}", self.origin.run);
        let tasks = |commit: &str, other: &str| -> Result<HashSet<String>> {
            let format = format!("--format={TASK_TRAILER}");
            let list = self.log(&["--fixed-strings", &of_run, &format], commit, &[other])?;
            Ok(list.split(['\n', ',']).filter(|task| !task.is_empty()).map(str::to_owned).collect())
        };
        Ok(&tasks(theirs, tip)? & &tasks(tip, theirs)?)
    }

    /// Fails if pushing the run's branch would publish a commit that the person has amended away.
    pub(crate) fn ensure_base_is_wanted(&self, tip: &CommitId) -> Result<()> {
        let (Some(head), Some(branch)) = (&self.origin.head, self.start_branch()) else {
            return Ok(());
        };
        let git = self.checkout().git();
        let Some(theirs) = git.commit_of(&format!("refs/heads/{branch}"))? else { return Ok(()) };
        let is_published = !git
            .text(&["for-each-ref", "--count=1", "--contains", head, "refs/remotes"])?
            .is_empty();
        let is_dropped = !is_published
            && self.is_ancestor(head, tip)?
            && !self.is_ancestor(head, &theirs)?
            && self.was_on_start_branch(head);
        if is_dropped {
            let (branch, commit) = (self.origin.branch.clone(), head.short().to_owned());
            return Err(Error::DroppedBase { branch, commit, remedy: self.rebase_advice() });
        }
        Ok(())
    }

    /// The history of `tip`, less that of `known`.
    pub(crate) fn log(&self, options: &[&str], tip: &str, known: &[&str]) -> Result<String> {
        self.git().text(&[&["log"], options, &[tip, "--not"], known].concat())
    }

    fn rebase_advice(&self) -> String {
        let head = self.origin.head.as_ref().unwrap_or(&self.origin.base);
        format!("run `git rebase --onto HEAD {} {}`", head.short(), self.origin.branch)
    }
}
