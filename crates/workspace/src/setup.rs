//! What the project's setup left in an agent's worktree, and is therefore not the agent's work.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rota_core::ecosystem::is_lockfile;
use rota_sandbox::HOME_SETTINGS;
use rota_sandbox::files::remove;

use crate::worktree::ignore_pattern;
use crate::{Repo, Result, Worktree};

const STAMP: &str = "setup";
/// An ignore file, for what setup made that the project does not ignore.
pub(crate) const IGNORED: &str = "ignored";
/// The same files, as JSON.
const MADE: &str = "made";
/// The files and folders that were ignored once setup had run, as JSON.
pub(crate) const INSTALLED: &str = "installed";

/// The paths that setup left in the home folder, as JSON.
const IN_HOME: &str = "home";
/// The folders in the home folder that outlast a job. Installed packages may link into them.
const TOOL_FOLDERS: [&str; 2] = [".cache", ".local"];

impl Worktree {
    /// What setup last succeeded for; empty if it must run.
    pub fn setup_stamp(&self) -> String {
        self.memo(STAMP)
    }

    pub fn forget_setup(&self) -> Result<()> {
        self.set_memo(STAMP, "")
    }

    /// Follows setup, so that nothing it made or changed counts as an agent's work.
    pub fn record_setup(&self, repo: &Repo, outputs: &[String], stamp: &str) -> Result<()> {
        let git = self.git(repo);
        let mut ignored = self.memo(IGNORED) + &outputs.join("\n") + "\n";
        self.set_memo(IGNORED, &ignored)?;
        let untracked = git.untracked()?;
        ignored.extend(untracked.iter().map(|path| ignore_pattern(path) + "\n"));
        self.set_memo(IGNORED, &ignored)?;
        self.write_view_ignores(repo)?;
        self.set_paths_memo(MADE, &[self.paths_memo(MADE), untracked].concat())?;
        let installed = git.paths(&[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ])?;
        self.set_paths_memo(INSTALLED, &installed)?;
        self.set_paths_memo(IN_HOME, &self.home_entries())?;
        // If a power cut took these, recovery would save setup's files as the agent's.
        crate::sync_folder(&self.path.join("memos"))?;
        git.run(&["checkout-index", "--all", "--force", "--index"])?;
        self.set_memo(STAMP, stamp)
    }

    /// Takes out of the home folder what the last job has added to it.
    pub(crate) fn tidy_home(&self) -> Result<()> {
        let from_setup = self.paths_memo(IN_HOME);
        let is_kept = |path: &PathBuf| {
            from_setup.contains(path)
                || HOME_SETTINGS.iter().any(|it| Path::new(it).starts_with(path))
        };
        for path in self.home_entries().iter().filter(|path| !is_kept(path)) {
            remove(&self.home().join(path))?;
        }
        Ok(())
    }

    /// Two levels deep, since the first is often just `.config`.
    fn home_entries(&self) -> Vec<PathBuf> {
        let home = self.home();
        let walk = walkdir::WalkDir::new(&home).min_depth(1).max_depth(2).into_iter();
        let walk =
            walk.filter_entry(|entry| !TOOL_FOLDERS.iter().any(|it| entry.path() == home.join(it)));
        walk.flatten()
            .filter_map(|entry| Some(entry.path().strip_prefix(&home).ok()?.to_owned()))
            .collect()
    }

    pub(crate) fn paths_memo(&self, name: &str) -> Vec<PathBuf> {
        serde_json::from_str(&self.memo(name)).unwrap_or_default()
    }

    pub(crate) fn set_paths_memo(&self, name: &str, paths: &[PathBuf]) -> Result<()> {
        let paths = paths.iter().map(|path| path.to_string_lossy());
        self.set_memo(name, &serde_json::Value::from_iter(paths).to_string())
    }

    /// The lockfiles that setup has made, and that the task names or its agent has staged.
    pub(crate) fn wanted_lockfiles(&self) -> Vec<PathBuf> {
        let (mut made, intended) = (self.paths_memo(MADE), self.intended());
        made.retain(|path| {
            is_lockfile(&path.to_string_lossy())
                && intended.contains(path)
                && self.tree().join(path).is_file()
        });
        made
    }

    /// The hashes of setup's files that an agent might mean to edit. Tools rewrite lockfiles unasked.
    pub(crate) fn hash_made(&self, repo: &Repo) -> Result<BTreeMap<PathBuf, String>> {
        let mut made = self.paths_memo(MADE);
        made.retain(|path| !is_lockfile(&path.to_string_lossy()));
        self.git(repo).hash_bytes(&self.tree(), &made)
    }
}
