//! Frees disk space, and never at the cost of work.

use std::collections::BTreeSet;
use std::path::Path;

use rota_core::board::RunState;
use rota_sandbox::files::remove;
use rota_store::StoredRun;
use rota_workspace::{Pool, Repo};
use serde::Serialize;

use crate::lock::RunLock;
use crate::{Home, Result};

#[derive(Debug, Default, Serialize)]
pub struct Cleaning {
    pub freed_bytes: u64,
    pub removed: Vec<String>,
    /// What was not removed, each with the reason.
    pub kept: Vec<String>,
}

impl Home {
    /// Cleans up after the runs of the project at `root`, or of all projects. Records stay.
    pub fn clean(&self, root: Option<&Path>) -> Result<Cleaning> {
        let mut cleaning = Cleaning::default();
        let runs = self.store.runs(root.map(Path::to_string_lossy).as_deref(), u32::MAX)?;
        for stored in runs.iter().filter(|stored| self.repo_path(&stored.run.id).exists()) {
            self.clean_run(stored, &mut cleaning)?;
        }
        for project in runs.iter().map(|stored| &stored.project).collect::<BTreeSet<_>>() {
            let folder = self.project_folder(Path::new(project));
            if runs
                .iter()
                .any(|stored| stored.project == *project && self.is_supervised(&stored.run.id))
            {
                cleaning
                    .kept
                    .push(format!("the worktrees and caches of {project}: a run is using them"));
                continue;
            }
            for worktree in Pool::new(&folder.join(rota_worker::WORKTREES)).idle() {
                let worktree = worktree?;
                let name = format!("worktree {} of {project}", worktree.number());
                if let Some(work) = worktree.unsaved()? {
                    let (task, run) = (work.task, work.run);
                    cleaning.kept.push(format!("{name}: it holds work of `{task}` that is on no ref yet; `rota resume --run {run}` saves it"));
                } else if worktree.tree().exists() {
                    cleaning.freed_bytes += size(worktree.path());
                    worktree.empty()?;
                    cleaning.removed.push(name);
                }
            }
            cleaning.remove(
                &folder.join(rota_worker::RESULTS),
                format!("the known results of checks of {project}"),
            )?;
            cleaning.remove(&folder.join("caches"), format!("the download caches of {project}"))?;
        }
        Ok(cleaning)
    }

    fn clean_run(&self, stored: &StoredRun, cleaning: &mut Cleaning) -> Result<()> {
        let id = &stored.run.id;
        let folder = self.run_folder(id);
        let lock = RunLock::try_take(&folder)?;
        let (repo, (run, _)) = (Repo::open(&self.repo_path(id))?, self.store.snapshot(id)?);
        let reason = if lock.is_none() {
            "it is running"
        } else if run.state != RunState::Done {
            "it is not done, and can be resumed"
        } else if !repo.is_handed_back().unwrap_or(false) {
            "its branch is not merged"
        } else if repo.has_work_set_aside()? {
            "it holds work that could not land"
        } else {
            repo.withdraw()?;
            cleaning.remove(repo.path(), format!("the repository of run {id}, which is merged"))?;
            for name in ["skills", "hooks", crate::host_tools::MCP_FILE] {
                remove(&folder.join(name))?;
            }
            return Ok(());
        };
        cleaning.kept.push(format!("the repository of run {id}: {reason}"));
        Ok(())
    }
}

impl Cleaning {
    fn remove(&mut self, path: &Path, name: String) -> Result<()> {
        if path.exists() {
            self.freed_bytes += size(path);
            remove(path)?;
            self.removed.push(name);
        }
        Ok(())
    }
}

fn size(folder: &Path) -> u64 {
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.metadata().ok());
    files.filter(|file| file.is_file()).map(|file| file.len()).sum()
}
