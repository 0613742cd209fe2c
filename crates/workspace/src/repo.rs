//! The bare repository in which one run's commits are made.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::CommitId;
use rota_core::job::FileChange;
use serde::{Deserialize, Serialize};

use crate::git::{self, Git};
use crate::{Checkout, Result};

const ORIGIN_FILE: &str = "rota.json";

#[derive(Clone, Debug)]
pub struct Repo {
    pub(crate) path: PathBuf,
    pub(crate) origin: Origin,
}

/// Where the repository's history comes from, and where it goes back to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub checkout: Checkout,
    pub run: String,
    pub branch: String,
    /// The branch that the person was on.
    pub start_branch: Option<String>,
    /// The person's commit that the base is, or was made from.
    pub head: Option<CommitId>,
    pub base: CommitId,
    /// The object folders that it borrows from.
    pub lenders: Vec<PathBuf>,
    pub has_attributes: bool,
}

/// The result of merging two commits.
pub struct Merge {
    /// With markers in it, if there are conflicts.
    pub tree: String,
    pub conflicts: Vec<String>,
    /// What git says about them.
    pub details: String,
}

impl Repo {
    pub fn open(path: &Path) -> Result<Self> {
        let origin = serde_json::from_slice(&fs::read(path.join(ORIGIN_FILE))?)
            .map_err(std::io::Error::from)?;
        Ok(Self { path: path.to_owned(), origin })
    }

    pub(crate) fn save_origin(&self) -> Result<()> {
        crate::snapshot::write_durably(&self.path.join(ORIGIN_FILE), &self.origin)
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

    pub fn resolve(&self, revision: &str) -> Result<Option<CommitId>> {
        self.git().commit_of(revision)
    }

    /// A file's bytes, or a folder's listing.
    pub fn read(&self, commit: &str, path: &Path) -> Option<Vec<u8>> {
        self.git().bytes(&["cat-file", "-p", &format!("{commit}:{}", path.display())]).ok()
    }

    pub fn tree_of(&self, commit: &str) -> Result<String> {
        self.git().text(&["rev-parse", &format!("{commit}^{{tree}}")])
    }

    pub fn commit(&self, tree: &str, parents: &[&CommitId], message: &str) -> Result<CommitId> {
        let mut arguments = vec!["commit-tree", tree];
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent.as_str()]));
        Ok(self.git().input(message).text(&arguments)?.into())
    }

    pub(crate) fn set_ref(&self, name: &str, commit: &str) -> Result<()> {
        self.git().run(&["update-ref", name, commit])
    }

    pub(crate) fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool> {
        Ok(self.git().ask(&["merge-base", "--is-ancestor", older, newer])?.is_some())
    }

    /// Touches no worktree. Markers are labelled with the commits' hashes, `ours` first.
    pub fn merge(&self, ours: &CommitId, theirs: &CommitId) -> Result<Merge> {
        let arguments = ["merge-tree", "--write-tree", "--name-only", "-z", ours, theirs];
        let output = self.git().output(&arguments)?;
        let text = String::from_utf8_lossy(&output.stdout);
        let (files, messages) = text.split_once("\0\0").unwrap_or((&text, ""));
        let mut files = files.split('\0').filter(|field| !field.is_empty()).map(str::to_owned);
        let (Some(tree), Some(code @ (0 | 1))) = (files.next(), output.status.code()) else {
            return Err(git::failure(&arguments, &output));
        };
        let mut conflicts: Vec<String> = files.collect();
        // Some conflicts, such as those of renamed folders, belong to no one file.
        if code == 1 && conflicts.is_empty() {
            conflicts.push("the folder layout".to_owned());
        }
        let details = messages
            .split('\0')
            .filter(|field| field.starts_with("CONFLICT") && field.ends_with('\n'));
        Ok(Merge { tree, conflicts, details: details.collect() })
    }

    /// A patch from one commit or tree to another. `options` are `git diff`'s.
    pub fn diff(&self, from: &str, to: &str, options: &[&str]) -> Result<Vec<u8>> {
        let git = self.git().config("core.quotePath", "false");
        git.bytes(
            &[&["diff", "--no-ext-diff", "--no-textconv"], options, &[from, to, "--"]].concat(),
        )
    }

    pub fn changes(&self, from: &str, to: &str) -> Result<Vec<FileChange>> {
        let output =
            self.git().bytes(&["diff-tree", "-r", "-z", "--raw", "--numstat", from, to])?;
        let mut fields = git::fields(&output).map(String::from_utf8_lossy).peekable();
        let (mut changes, mut deleted, mut written) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some(status) = fields.next_if(|field| field.starts_with(':')) {
            if let [_, _, old, new, kind] = status.split(' ').collect::<Vec<_>>()[..] {
                deleted.extend((kind == "D").then(|| (changes.len(), old.to_owned())));
                written.insert(new.to_owned());
            }
            let path = fields.next().unwrap_or_default().into_owned();
            changes.push(FileChange {
                path,
                is_new: status.ends_with('A'),
                ..FileChange::default()
            });
        }
        deleted.iter().for_each(|(index, blob)| changes[*index].is_gone = !written.contains(blob));
        for (change, counts) in changes.iter_mut().zip(fields) {
            // A binary file has `-` for both.
            let mut counts = counts.split('\t').map(|count| count.parse().unwrap_or(0));
            (change.added, change.removed) =
                (counts.next().unwrap_or(0), counts.next().unwrap_or(0));
        }
        Ok(changes)
    }

    /// The files in which a line that matches `regex` was added or removed.
    pub(crate) fn changes_matching(
        &self,
        from: &str,
        to: &str,
        regex: &str,
    ) -> Result<Vec<String>> {
        let paths =
            self.git().paths(&["diff-tree", "-r", "-z", "--name-only", "-G", regex, from, to])?;
        Ok(paths.iter().map(|path| path.to_string_lossy().into_owned()).collect())
    }

    /// Whether it holds work that no commit of a task does: edits in a submodule, say.
    pub fn has_work_set_aside(&self) -> Result<bool> {
        let refs =
            self.git().text(&["for-each-ref", "--count=1", crate::snapshot::SET_ASIDE_REFS])?;
        Ok(!refs.is_empty() || self.path.join(crate::snapshot::KEPT_FILES).exists())
    }
}
