//! One worktree, held by one job at a time.
//!
//! ```text
//! tree/ home/ tmp/   what the job's processes may write
//! git/               a repository for them to look at; Rota never reads it
//! index, ignored, …  Rota's own, out of their reach
//! ```

use std::ffi::OsStr;
use std::fs::TryLockError;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fs_err as fs;
use rota_core::CommitId;
use rota_core::job::Snapshot;
use rota_sandbox::files::{prune, put, remove, resolve, vacate};

use crate::git::{self, Git};
use crate::power_cut::MOUNT;
use crate::repo::object_format;
use crate::setup::IGNORED;
use crate::{Repo, Result};

const LOCK: &str = "lock";
const EXCLUDE: &str = "info/exclude";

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
        let git = repo.git().holding(&self.lock).work_tree(&self.tree(), &self.index());
        git.config("core.excludesFile", self.path.join("memos").join(IGNORED))
    }

    pub(crate) fn submodule_git(&self, repo: &Repo, position: usize, path: &Path) -> Option<Git> {
        let folder = self.tree().join(path);
        let index = self.submodule_index(position);
        (folder.is_dir() && resolve(&folder) == folder)
            .then(|| repo.git().holding(&self.lock).work_tree(&folder, &index))
    }

    /// Checks out `onto` with `work` merged into it. Returns the tree, and the conflict if there is one.
    pub fn check_out_work(
        &mut self,
        repo: &Repo,
        onto: &CommitId,
        work: Option<&Snapshot>,
    ) -> Result<(String, Option<Conflict>)> {
        let (tree, conflict) = match work {
            None => (onto.to_string(), None),
            Some(work) if work.base == *onto => (work.commit.to_string(), None),
            Some(work) => {
                let merge = repo.merge(onto, &work.commit)?;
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
        // The last job may have left the folder in a state that git cannot mend.
        if self.reset(repo, tree).is_err() {
            self.empty()?;
            self.reset(repo, tree)?;
        }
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
        let mut pending = vec![(PathBuf::new(), self.git(repo))];
        while let Some((parent, git)) = pending.pop() {
            if !self.tree().join(&parent).join(".gitmodules").exists() {
                continue;
            }
            let entries = git.bytes(&["ls-files", "-z", "--stage"])?;
            for entry in git::fields(&entries).filter_map(|entry| entry.strip_prefix(b"160000 ")) {
                let mut parts = entry.splitn(2, |byte| *byte == b'\t');
                let (Some(meta), Some(path)) = (parts.next(), parts.next()) else { continue };
                let (meta, path) =
                    (String::from_utf8_lossy(meta), parent.join(OsStr::from_bytes(path)));
                let Some(inner) = self.submodule_git(repo, self.submodules.len(), &path) else {
                    continue;
                };
                remove(&self.submodule_index(self.submodules.len()).with_extension("lock"))?;
                let commit = inner.commit_of(meta.split(' ').next().unwrap_or_default())?;
                let source: &[&str] = match &commit {
                    Some(commit) => &["--reset", "-u", commit],
                    None => &["--empty"],
                };
                inner.run(&[&["read-tree"], source].concat())?;
                inner.run(&["clean", "-ffdq"])?;
                self.submodules
                    .push(Submodule { path: path.clone(), tree: inner.text(&["write-tree"])? });
                pending.push((path, inner));
            }
        }
        Ok(())
    }

    /// Makes `git diff` and `git log` work in the worktree, through a repository with no refs.
    pub(crate) fn write_view(&self, repo: &Repo, head: &CommitId) -> Result<()> {
        let view = self.git_view();
        let objects = repo.path.join("objects").into_os_string().into_encoded_bytes();
        let mut files = vec![
            ("HEAD", format!("{head}\n").into_bytes()),
            ("objects/info/alternates", objects),
            // Git wants the folder.
            ("refs/.keep", Vec::new()),
        ];
        if object_format(head) == "sha256" {
            let config =
                "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n";
            files.push(("config", config.into()));
        }
        for (name, file) in [("index", self.index()), ("shallow", repo.path.join("shallow"))] {
            files.extend(file.exists().then(|| fs::read(file)).transpose()?.map(|it| (name, it)));
        }
        prune(&view, &files.iter().map(|(name, _)| *name).chain([EXCLUDE]).collect::<Vec<_>>())?;
        files.iter().try_for_each(|(name, bytes)| put(&view, name, bytes))?;
        self.write_view_ignores(repo)?;
        Ok(put(&self.tree(), ".git", [b"gitdir: ", view.as_os_str().as_bytes(), b"\n"].concat())?)
    }

    pub(crate) fn write_view_ignores(&self, repo: &Repo) -> Result<()> {
        let ignored = fs::read_to_string(repo.path.join(EXCLUDE))? + &self.memo(IGNORED);
        Ok(put(&self.git_view(), EXCLUDE, ignored)?)
    }
}

impl Drop for Worktree {
    /// Closing is not enough: a child between its fork and its exec shares the lock.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

/// A line of an ignore file that matches this path and no other.
pub(crate) fn ignore_pattern(path: &Path) -> String {
    let escape = |c: char| if "*?[\\ ".contains(c) { format!("\\{c}") } else { c.to_string() };
    format!(
        "/{}",
        path.to_string_lossy().chars().map(escape).collect::<String>().replace('\n', "?")
    )
}
