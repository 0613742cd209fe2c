//! One worktree, held by one job at a time.
//!
//! ```text
//! tree/ home/ tmp/   what the job's processes may write
//! git/               a repository of their own, in which Rota never runs git
//! index, ignored, …  Rota's own, out of their reach; `siblings.rs` must know each name
//! ```

use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fs_err as fs;
use rota_core::CommitId;
use rota_core::job::Snapshot;
use rota_sandbox::files::{prune, put, remove, resolve, vacate};

use crate::git::Git;
use crate::git_settings::Setting;
use crate::power_cut::MOUNT;
use crate::setup::IGNORED;
use crate::{Repo, Result, git_settings};

const LOCK: &str = "lock";
/// The settings with which the files were checked out.
const LINE_ENDINGS: &str = "line-endings";

pub struct Worktree {
    pub(crate) path: PathBuf,
    number: u32,
    lock: Arc<std::fs::File>,
    pub(crate) submodules: Vec<Submodule>,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Submodule {
    pub path: PathBuf,
    /// What was checked out there.
    pub tree: String,
    /// `None` if it was left empty, and in a mark of Rota 0.1.0.
    pub commit: Option<CommitId>,
}

/// Where earlier work did not merge into the commit that it is now on.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Conflict {
    pub files: Vec<String>,
    pub details: String,
    /// The earlier work.
    pub own: CommitId,
    pub(crate) tree: String,
}

impl Worktree {
    pub(crate) fn lock(path: PathBuf, number: u32) -> Result<Option<Self>> {
        let lock = Arc::new(fs::File::create(path.join(LOCK))?.into_file());
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self { path, number, lock, submodules: Vec::new() })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub(crate) fn wait_for(path: PathBuf) -> Result<Self> {
        let lock = Arc::new(fs::File::create(path.join(LOCK))?.into_file());
        lock.lock()?;
        let number =
            path.file_name().and_then(|name| name.to_str()?.parse().ok()).unwrap_or_default();
        Ok(Self { path, number, lock, submodules: Vec::new() })
    }

    pub(crate) fn last_user(path: &Path) -> String {
        fs::read_to_string(path.join("user")).unwrap_or_default()
    }

    pub(crate) fn assign(&self, user: &str) -> Result<()> {
        Ok(fs::write(self.path.join("user"), user)?)
    }

    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn is_in_submodule(&self, path: &Path) -> bool {
        self.submodules.iter().any(|submodule| path.starts_with(&submodule.path))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn tree(&self) -> PathBuf {
        self.path.join("tree")
    }

    pub fn home(&self) -> PathBuf {
        self.path.join("home")
    }

    pub fn temp(&self) -> PathBuf {
        self.path.join("tmp")
    }

    /// The download caches of a worktree that checks run in. No agent can write there.
    pub fn caches(&self) -> PathBuf {
        self.path.join("caches")
    }

    pub fn git_view(&self) -> PathBuf {
        self.path.join("git")
    }

    pub(crate) fn index(&self) -> PathBuf {
        self.path.join("index")
    }

    pub(crate) fn submodule_index(&self, position: usize) -> PathBuf {
        self.path.join(format!("index-{position}"))
    }

    /// A value that lasts for as long as the worktree's ignored files do.
    pub(crate) fn memo(&self, name: &str) -> String {
        fs::read_to_string(self.path.join("memos").join(name)).unwrap_or_default()
    }

    pub(crate) fn set_memo(&self, name: &str, value: &str) -> Result<()> {
        Ok(put(&self.path, &format!("memos/{name}"), value)?)
    }

    /// Deletes all but the worktree's lock.
    pub fn empty(&self) -> Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if ![LOCK, "user", MOUNT].iter().any(|kept| entry.file_name() == *kept) {
                remove(&entry.path())?;
            }
        }
        Ok(())
    }

    pub(crate) fn git(&self, repo: &Repo) -> Git {
        let git = self.git_in(repo, &repo.likeness().top.settings, &self.tree(), &self.index());
        git.config("core.excludesFile", self.path.join("memos").join(IGNORED))
    }

    pub(crate) fn submodule_git(&self, repo: &Repo, position: usize, path: &Path) -> Option<Git> {
        let folder = self.tree().join(path);
        let index = self.submodule_index(position);
        let settings = repo.likeness().nested(path).map_or(&[][..], |nested| &nested.settings);
        (folder.is_dir() && resolve(&folder) == folder)
            .then(|| self.git_in(repo, settings, &folder, &index))
    }

    fn git_in(&self, repo: &Repo, settings: &[Setting], folder: &Path, index: &Path) -> Git {
        let git = repo.git().holding(&self.lock).work_tree(folder, index);
        git_settings::line_endings(settings).fold(git, |git, (key, value)| git.config(key, value))
    }

    /// Git writes no file again only because the settings for line endings have changed.
    pub(crate) fn empty_for_other_line_endings(&self, repo: &Repo) -> Result<()> {
        let last = fs::read_to_string(self.path.join(LINE_ENDINGS)).unwrap_or_default();
        if last != line_endings(repo) && self.index().exists() { self.empty() } else { Ok(()) }
    }

    /// Checks out `onto` with `work` merged into it. Returns the tree, and the conflict if there is one.
    /// `lockfiles` is the patch that makes the merge's stale lockfiles whole. Without one, they conflict.
    pub fn check_out_work(
        &mut self,
        repo: &Repo,
        onto: &CommitId,
        work: Option<&Snapshot>,
        lockfiles: &[u8],
    ) -> Result<(String, Option<Conflict>)> {
        let (tree, conflict) = match work {
            None => (onto.to_string(), None),
            Some(work) if work.base == *onto => (work.commit.to_string(), None),
            Some(work) => {
                let mut merge = repo.merge_work(onto, &work.commit)?;
                if lockfiles.is_empty() && !merge.stale_lockfiles.is_empty() {
                    merge = repo.merge(onto, &work.commit)?;
                }
                merge.tree = repo.apply(&merge.tree, lockfiles)?;
                let conflict = Conflict {
                    files: merge.conflicts,
                    details: merge.details,
                    own: work.commit.clone(),
                    tree: merge.tree.clone(),
                };
                (merge.tree, Some(conflict).filter(|conflict| !conflict.files.is_empty()))
            }
        };
        self.check_out(repo, onto, &tree)?;
        Ok((tree, conflict))
    }

    /// Makes an agent's worktree hold `tree`, shown to git there as changes staged on `head`.
    /// Ignored files stay, so that its builds are warm.
    pub fn check_out(&mut self, repo: &Repo, head: &CommitId, tree: &str) -> Result<()> {
        self.empty_for_other_line_endings(repo)?;
        // The last job may have left the folder in a state that git cannot mend.
        if self.reset(repo, tree).is_err() {
            self.empty()?;
            self.reset(repo, tree)?;
        }
        self.tidy_home()?;
        self.check_out_submodules(repo)?;
        self.copy_included(repo)?;
        self.write_view(repo, head)
    }

    fn reset(&self, repo: &Repo, tree: &str) -> Result<()> {
        self.remove_kept_files()?;
        let is_new_run = self.memo("run") != repo.origin.run;
        if is_new_run {
            ["memos", "home"].iter().try_for_each(|name| remove(&self.path.join(name)))?;
        }
        self.read_tree(repo, tree)?;
        if is_new_run {
            // Of another run's ignored files, only the build output stays.
            self.git(repo).run(&["clean", "-ffdxq", "-e", "target/", "-e", "node_modules/"])?;
            self.set_memo("run", &repo.origin.run)
        } else {
            self.git(repo).run(&["clean", "-ffdq"])
        }
    }

    /// Writes the files of `tree`, and empties the temp folder.
    pub(crate) fn read_tree(&self, repo: &Repo, tree: &str) -> Result<()> {
        remove(&self.path.join("index.lock"))?;
        [self.tree(), self.home()].iter().try_for_each(fs::create_dir_all)?;
        prune(&self.temp(), &[])?;
        put(&self.path, LINE_ENDINGS, line_endings(repo))?;
        self.git(repo).run(&["read-tree", "--reset", "-u", tree])
    }

    pub(crate) fn copy_included(&self, repo: &Repo) -> Result<()> {
        for path in repo.included_files() {
            fs::copy(repo.included().join(&path), vacate(&self.tree(), &path)?)?;
        }
        Ok(())
    }

    pub(crate) fn check_out_submodules(&mut self, repo: &Repo) -> Result<()> {
        self.submodules.clear();
        let likeness = repo.likeness();
        let mut pending = vec![(PathBuf::new(), self.git(repo))];
        while let Some((parent, git)) = pending.pop() {
            if likeness.gitlinks.is_empty()
                && !self.tree().join(&parent).join(".gitmodules").exists()
            {
                continue;
            }
            for (path, commit) in git.gitlinks()? {
                let path = parent.join(path);
                let Some(inner) = self.submodule_git(repo, self.submodules.len(), &path) else {
                    continue;
                };
                remove(&self.submodule_index(self.submodules.len()).with_extension("lock"))?;
                let is_empty = likeness.empty_gitlinks().any(|empty| path == Path::new(empty));
                let commit = inner.commit_of(&commit)?.filter(|_| !is_empty);
                let source: &[&str] = match &commit {
                    Some(commit) => &["--reset", "-u", commit],
                    None => &["--empty"],
                };
                inner.run(&[&["read-tree"], source].concat())?;
                inner.run(&["clean", "-ffdq"])?;
                self.submodules.push(Submodule {
                    path: path.clone(),
                    tree: inner.text(&["write-tree"])?,
                    commit,
                });
                pending.push((path, inner));
            }
        }
        Ok(())
    }
}

impl Drop for Worktree {
    /// Closing is not enough: a child between its fork and its exec shares the lock.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

fn line_endings(repo: &Repo) -> String {
    let settings = git_settings::line_endings(&repo.likeness().top.settings);
    settings.map(|(key, value)| format!("{key}={value}\n")).collect()
}

/// A line of an ignore file that matches this path and no other.
pub(crate) fn ignore_pattern(path: &Path) -> String {
    let escape = |c: char| if "*?[\\ ".contains(c) { format!("\\{c}") } else { c.to_string() };
    format!(
        "/{}",
        path.to_string_lossy().chars().map(escape).collect::<String>().replace('\n', "?")
    )
}
