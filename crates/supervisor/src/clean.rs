//! Frees disk space, and never at the cost of work.

use std::collections::BTreeSet;
use std::path::Path;

use rota_core::board::{RunState, Task, TaskState};
use rota_sandbox::files::remove;
use rota_store::StoredRun;
use rota_workspace::Repo;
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
            for worktree in self.pool_of(Path::new(project)).idle() {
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
        let (repo, (run, tasks)) = (Repo::open(&self.repo_path(id))?, self.store.snapshot(id)?);
        let is_given_up = |task: &Task| {
            task.is_done() || matches!(task.state, TaskState::Cancelled | TaskState::Blocked)
        };
        let is_over = run.state == RunState::Done
            || (tasks.iter().all(is_given_up)
                && tasks.iter().any(|task| task.state == TaskState::Cancelled));
        let has_no_work = run.tip == run.base && tasks.iter().all(|task| task.changes().is_empty());
        let is_merged = lock.is_some() && self.is_still_merged(id)?;
        let discard = format!("`rota discard --run {id}` throws it away");
        let reason = if lock.is_none() || self.has_follower(id) {
            "it is running".to_owned()
        } else if !is_merged && !has_no_work && repo.is_abandoned() {
            format!(
                "its branch or its project is gone, and it has commits that are not merged; {discard}"
            )
        } else if !is_over {
            format!("it is not done, and can be resumed; {discard}")
        } else if !is_merged && !has_no_work {
            format!("its branch is not merged; {discard}")
        } else if repo.has_work_set_aside().unwrap_or(false)
            || !self.pool_of(&repo.checkout().root).unsaved(id)?.is_empty()
        {
            format!("it holds work that could not land; {discard}")
        } else {
            cleaning.freed_bytes += size(repo.path());
            cleaning.removed.push(format!(
                "the repository of run {id}, which {}",
                if is_merged { "is merged" } else { "has no work" }
            ));
            return self.release(id, &repo);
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
