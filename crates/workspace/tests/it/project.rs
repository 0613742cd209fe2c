//! A scratch repository with a run on it.

use std::path::{Path, PathBuf};
use std::process::Command;

use rota_core::CommitId;
use rota_core::job::Snapshot;
use rota_workspace::{Checkout, JobStart, Pool, Purpose, Repo, Start, Unsaved, Worktree};
use tempfile::TempDir;

pub struct Project {
    pub root: PathBuf,
    pub repo: Repo,
    pub base: CommitId,
    pub pool: Pool,
    jobs: std::cell::Cell<u32>,
    _scratch: TempDir,
}

#[track_caller]
pub fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("bash");
    command.current_dir(folder).args(["-ec", script]).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

impl Project {
    /// `script` makes the files of the commit that the run starts from.
    pub fn new(script: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        sh(&top, &format!(
            "git init -qb main project; cd project; git config user.name Tester; git config user.email tester@example.com
             git commit -q --allow-empty -m First; {script}
             git add -A; git commit -q --allow-empty -m Base"
        ));
        let root = top.join("project");
        let start = Start {
            included: Vec::new(),
            run: "run",
            branch: "rota/work",
            base: None,
            includes_dirty: false,
            ignored: Vec::new(),
        };
        let base =
            Repo::create(&top.join("repo.git"), &Checkout::find(&root).unwrap(), &start).unwrap();
        let pool = Pool::new(&top.join("slots"));
        Self { root, repo: base.repo, base: base.commit, pool, jobs: 0.into(), _scratch: scratch }
    }

    /// A worktree in which a job has begun.
    pub fn begin(&self, earlier: Option<&Snapshot>) -> (Worktree, Unsaved) {
        let (mut worktree, base) =
            (self.pool.acquire(Purpose::Agent, "task").unwrap(), self.repo.tip().unwrap());
        let (tree, conflict) = worktree.check_out_work(&self.repo, &base, earlier, &[]).unwrap();
        // Files that are written in one tick of the kernel's clock have the same time.
        sh(worktree.path(), "touch tick; until touch tock; test tock -nt tick; do :; done");
        self.jobs.set(self.jobs.get() + 1);
        let start = JobStart {
            task: &"task".into(),
            job: self.jobs.get(),
            base: &base,
            tree: &tree,
            conflict,
            earlier,
        };
        let unsaved = worktree.mark_unsaved(&self.repo, start).unwrap();
        (worktree, unsaved)
    }

    /// The snapshot of a job that runs `script`.
    pub fn work(&self, earlier: Option<&Snapshot>, script: &str) -> Snapshot {
        let (worktree, unsaved) = self.begin(earlier);
        sh(&worktree.tree(), script);
        let snapshot = worktree.snapshot(&self.repo, &unsaved).unwrap();
        worktree.mark_saved().unwrap();
        snapshot
    }

    pub fn land(&self, task: &str, script: &str) {
        let work = self.work(None, script);
        let message = format!("Do {task}\n\nRota-Run: run\nRota-Task: {task}\n");
        self.repo
            .land(&work.base, &self.repo.commit(&work.commit, &[&work.base], &message).unwrap())
            .unwrap();
    }

    pub fn text(&self, snapshot: &Snapshot, path: &str) -> String {
        String::from_utf8(self.repo.read(&snapshot.commit, path.as_ref()).unwrap()).unwrap()
    }
}

pub fn changed(snapshot: &Snapshot) -> Vec<&str> {
    snapshot.changes.iter().map(|change| change.path.as_str()).collect()
}

/// Each path that is set aside, and whether that holds the task.
pub fn set_aside(snapshot: &Snapshot) -> Vec<(&str, bool)> {
    snapshot.set_aside.iter().map(|aside| (aside.path.as_str(), aside.is_left_out)).collect()
}
