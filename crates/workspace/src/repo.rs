//! The bare repository in which one run's commits are made.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use fs_err as fs;
use rota_core::CommitId;
use serde::{Deserialize, Serialize};

use crate::git::Git;
use crate::likeness::Likeness;
use crate::{Checkout, Result};

const ORIGIN_FILE: &str = "rota.json";

#[derive(Clone, Debug)]
pub struct Repo {
    pub(crate) path: PathBuf,
    pub(crate) origin: Origin,
    pub(crate) likeness: Arc<OnceLock<Likeness>>,
}

/// Where the repository's history comes from, and where it goes back to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub checkout: Checkout,
    pub run: String,
    pub branch: String,
    /// The branch that the person was on.
    pub start_branch: Option<String>,
    /// What `--base` named, if anything: a full ref, or an empty text for another revision.
    pub source: Option<String>,
    /// The person's commit that the base is, or was made from.
    pub head: Option<CommitId>,
    pub base: CommitId,
    /// The object folders that it borrows from.
    pub lenders: Vec<PathBuf>,
    pub has_attributes: bool,
    /// The filters that the person's git has, and Rota's lacks.
    pub filters: Vec<String>,
    /// The name and address on its commits.
    pub author: (String, String),
}

/// The author where git knows no person.
pub(crate) fn nobody() -> (String, String) {
    ("Rota".to_owned(), "rota@localhost".to_owned())
}

pub(crate) fn object_format(commit: &CommitId) -> &'static str {
    if commit.len() > 40 { "sha256" } else { "sha1" }
}

impl Repo {
    pub(crate) fn new(path: &Path, origin: Origin) -> Self {
        Self { path: path.to_owned(), origin, likeness: Arc::default() }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let origin = serde_json::from_slice(&fs::read(path.join(ORIGIN_FILE))?)
            .map_err(std::io::Error::from)?;
        Ok(Self::new(path, origin))
    }

    /// Makes the empty repository, with its hashes in the `format` that git names.
    pub(crate) fn init(&self, format: &str) -> Result<()> {
        fs::create_dir_all(self.path.join("info"))?;
        let format = format!("--object-format={format}");
        let git = self.git().env("GIT_DEFAULT_REF_FORMAT", "files");
        git.run(&["init", "--quiet", "--bare", "--template=", &format])
    }

    pub(crate) fn save_origin(&self) -> Result<()> {
        Ok(crate::durable::write_json(&self.path.join(ORIGIN_FILE), &self.origin)?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn checkout(&self) -> &Checkout {
        &self.origin.checkout
    }

    pub fn start_branch(&self) -> Option<&str> {
        self.origin.start_branch.as_deref()
    }

    /// The copy of the project's git hooks.
    pub fn hooks(&self) -> PathBuf {
        self.path.join("project-hooks")
    }

    /// The copies of the ignored files that `.worktreeinclude` names.
    pub(crate) fn included(&self) -> PathBuf {
        self.path.join("included")
    }

    /// Their paths from the worktree's root.
    pub(crate) fn included_files(&self) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.included()).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files
            .filter_map(|file| Some(file.path().strip_prefix(self.included()).ok()?.to_owned()))
            .collect()
    }

    /// The paths of a tree's files.
    pub(crate) fn files(&self, tree: &str) -> Result<Vec<String>> {
        let paths = self.git().paths(&["ls-tree", "-r", "-z", "--name-only", tree])?;
        Ok(paths.iter().map(|path| path.to_string_lossy().into_owned()).collect())
    }

    /// What git in a worktree must be able to read.
    pub fn object_folders(&self) -> Vec<PathBuf> {
        [self.path.join("objects")].into_iter().chain(self.origin.lenders.iter().cloned()).collect()
    }

    pub(crate) fn git(&self) -> Git {
        Git::own(&self.path)
    }

    /// Removes the locks of a git that was killed. Only for the holder of the run's own lock.
    pub fn clear_locks(&self) -> Result<()> {
        let files = walkdir::WalkDir::new(self.path.join("refs")).into_iter().flatten();
        for lock in files
            .filter(|file| file.path().extension().is_some_and(|extension| extension == "lock"))
        {
            fs::remove_file(lock.path())?;
        }
        Ok(())
    }

    pub(crate) fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(self.git().ask(&["merge-base", "--is-ancestor", older, newer])?.is_some())
    }

    /// A patch from one commit or tree to another. `options` are `git diff`'s.
    pub fn diff(&self, from: &str, to: &str, options: &[&str]) -> Result<Vec<u8>> {
        self.diff_of(from, to, options, &[])
    }

    /// With no `paths`, of every file.
    pub fn diff_of(
        &self,
        from: &str,
        to: &str,
        options: &[&str],
        paths: &[&str],
    ) -> Result<Vec<u8>> {
        let git = self.git().config("core.quotePath", "false");
        let diff = ["--literal-pathspecs", "diff", "--no-ext-diff", "--no-textconv"];
        git.bytes(&[&diff[..], options, &["--end-of-options", from, to, "--"], paths].concat())
    }

    /// Whether it holds work that no commit of a task does: edits in a submodule, say.
    pub fn has_work_set_aside(&self) -> Result<bool> {
        let refs =
            self.git().text(&["for-each-ref", "--count=1", crate::snapshot::SET_ASIDE_REFS])?;
        Ok(!refs.is_empty() || self.path.join(crate::left_out::KEPT_FILES).exists())
    }
}
