//! What has become of a run's work: it was merged, in whatever way, or thrown away.

use std::path::Path;

use rota_core::board::{Run, RunState};
use rota_core::forge::{Pull, PullState};
use rota_core::text::count;
use rota_core::{CommitId, Problem, RunId};
use rota_sandbox::files::remove;
use rota_workspace::{Pool, Repo, read_json, write_json};
use serde::{Deserialize, Serialize};

use crate::lock::RunLock;
use crate::{Error, Home, Result, forge};

const FILE: &str = "fate.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Merged,
    Discarded,
}

#[derive(Serialize, Deserialize)]
struct Record {
    fate: Fate,
    /// A run that has gone on since is open again.
    tip: CommitId,
    /// The forge has the work, whatever the person's own branches have.
    is_on_forge: bool,
}

impl Home {
    /// As it was last found.
    pub fn known_fate(&self, run: &Run) -> Option<Fate> {
        let record: Record = read_json(&self.run_folder(&run.id).join(FILE)).ok()??;
        (record.tip == run.tip || record.fate == Fate::Discarded).then_some(record.fate)
    }

    pub(crate) fn set_fate(&self, run: &str, fate: Fate, tip: &CommitId) -> Result<()> {
        Ok(write_json(
            &self.run_folder(run).join(FILE),
            &Record { fate, tip: tip.clone(), is_on_forge: false },
        )?)
    }

    /// Asks the person's repository whether the run is merged, and the forge if it has a pull request.
    /// Where neither can be asked, it counts as open.
    pub fn find_fate(&self, run: &str) -> Result<Option<Fate>> {
        let (run, _) = self.store.snapshot(run)?;
        if self.known_fate(&run).is_none() && run.state == RunState::Done && run.tip != run.base {
            let repo = self.repo(&run.id).ok();
            let ask = |repo: &Repo| {
                forge::of(&repo.checkout().root).ok()?.pull(&self.opened(&run.id).ok()??.url).ok()
            };
            if repo.as_ref().is_some_and(|repo| repo.is_handed_back().unwrap_or(false)) {
                self.set_fate(&run.id, Fate::Merged, &run.tip)?;
            } else if let Some(pull) = repo.as_ref().and_then(ask) {
                self.note_merge_on_forge(&run.id, &pull)?;
            }
        }
        Ok(self.known_fate(&run))
    }

    /// A pull request that was merged without the run's latest commits leaves the run open.
    pub(crate) fn note_merge_on_forge(&self, run: &str, pull: &Pull) -> Result<()> {
        let repo = self.repo(run)?;
        if pull.state == PullState::Merged && repo.is_part_of(&pull.head)? {
            write_json(
                &self.run_folder(run).join(FILE),
                &Record { fate: Fate::Merged, tip: repo.tip()?, is_on_forge: true },
            )?;
        }
        Ok(())
    }

    /// Whether it is merged, asked afresh: the person may have undone a merge. For what removes work.
    pub(crate) fn is_still_merged(&self, run: &str) -> Result<bool> {
        let file = self.run_folder(run).join(FILE);
        let is_doubtful = read_json::<Record>(&file)?
            .is_some_and(|it| it.fate == Fate::Merged && !it.is_on_forge);
        if is_doubtful && self.repo(run).is_ok() {
            remove(&file)?;
        }
        Ok(self.find_fate(run)? == Some(Fate::Merged))
    }

    /// What the person would lose with the run.
    pub fn losses(&self, run: &RunId) -> Result<Vec<String>> {
        let (is_merged, (stored, tasks)) = (self.is_still_merged(run)?, self.store.snapshot(run)?);
        if !self.repo_path(run).exists() {
            return Ok(Vec::new());
        }
        let (repo, mut losses) = (Repo::open(&self.repo_path(run))?, Vec::new());
        let landed = tasks.iter().filter(|task| task.landed().is_some()).count();
        if !is_merged && stored.tip != stored.base {
            losses.push(format!(
                "the branch {}, with the unmerged work of {}",
                stored.branch,
                count(landed, "task")
            ));
        }
        if repo.persons_tip().is_ok_and(|tip| tip.is_some()) {
            losses.push(format!("your own commits on {}", stored.branch));
        }
        for task in
            tasks.iter().filter(|task| task.landed().is_none() && !task.changes().is_empty())
        {
            losses.push(format!(
                "the work of `{}`, in {}",
                task.id(),
                count(task.changes().len(), "file")
            ));
        }
        if repo.has_work_set_aside().unwrap_or(false) {
            losses.push("work that was set aside, since it could not land".to_owned());
        }
        if !self.pool_of(&repo.checkout().root).unsaved(run)?.is_empty() {
            losses.push("the edits of an agent that was cut off".to_owned());
        }
        Ok(losses)
    }

    /// Throws away the run's branch, repository and worktrees. Its record stays.
    pub fn discard(&self, run: &RunId) -> Result<()> {
        let _lock = RunLock::take(self, run)?;
        if self.repo_path(run).exists() {
            let repo = Repo::open(&self.repo_path(run))?;
            repo.delete_branch().map_err(|error| {
                Error::Refused(
                    Problem::new(error.to_string())
                        .hint("nothing was removed; check another branch out, then try again"),
                )
            })?;
            self.pool_of(&repo.checkout().root)
                .unsaved(run)?
                .iter()
                .try_for_each(|worktree| worktree.empty())?;
            self.release(run, &repo)?;
        }
        self.set_followed(run, false)?;
        self.set_fate(run, Fate::Discarded, &CommitId::default())
    }

    /// Removes the run's repository, its refs in the person's, and its copies of their files.
    pub(crate) fn release(&self, run: &str, repo: &Repo) -> Result<()> {
        repo.withdraw()?;
        remove(repo.path())?;
        for name in ["skills", "hooks", crate::host_tools::MCP_FILE]
            .into_iter()
            .chain(rota_worker::Variables::FILES)
        {
            remove(&self.run_folder(run).join(name))?;
        }
        Ok(())
    }

    pub(crate) fn pool_of(&self, root: &Path) -> Pool {
        Pool::new(&self.project_folder(root).join(rota_worker::WORKTREES))
    }
}
