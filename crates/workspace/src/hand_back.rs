//! Merges a run's work into the person's checkout. All that can fail is done first, elsewhere.

use std::path::PathBuf;

use rota_core::CommitId;
use rota_core::text::some_of;
use tempfile::TempDir;

use crate::git::Git;
use crate::{Error, Repo, Result};

/// The tip that was last handed back.
const MERGED: &str = "refs/rota/merged";

/// A merge that is worked out but not made.
pub struct Handover {
    /// What the checkout will hold.
    pub commit: CommitId,
    /// What it holds now; `None` before its first commit.
    pub before: Option<CommitId>,
    tip: CommitId,
    /// For a folder that is no repository: git with an index of its files.
    folder: Option<Git>,
    scratch: TempDir,
}

impl Repo {
    /// Whether the person has all of the run's work, by `rota merge` or by their own.
    pub fn is_handed_back(&self) -> Result<bool> {
        let tip = self.tip()?;
        if tip == self.origin.base || self.resolve(MERGED)?.as_ref() == Some(&tip) {
            return Ok(true);
        }
        let head = self.checkout().head().ok().flatten();
        head.map_or(Ok(false), |head| self.is_ancestor(&tip, &head))
    }

    /// `None` if the checkout has the work already.
    pub fn prepare_handover(&self) -> Result<Option<Handover>> {
        let (checkout, tip) = (self.checkout(), self.tip()?);
        checkout.ensure_at_rest()?;
        let scratch = tempfile::tempdir_in(&self.path)?;
        let (folder, before) = if checkout.is_repository() {
            (None, checkout.head()?)
        } else {
            let (git, tree, _) = self.stage_checkout(&scratch.path().join("index"))?;
            let shared = self.resolve(MERGED)?.unwrap_or_else(|| self.origin.base.clone());
            (Some(git), Some(self.commit(&tree, &[&shared], "The folder as it is")?))
        };
        let commit = match &before {
            _ if tip == self.origin.base => return Ok(None),
            Some(before) if self.is_ancestor(&tip, before)? => return Ok(None),
            Some(before) if !self.is_ancestor(before, &tip)? => {
                let merge = self.merge(&self.with_base_as_parent(before)?, &tip)?;
                let branch = &self.origin.branch;
                if !merge.conflicts.is_empty() {
                    return Err(Error::Conflict {
                        files: merge.conflicts,
                        branch: folder.is_none().then(|| branch.clone()),
                    });
                }
                self.commit(
                    &merge.tree,
                    &[before, &tip],
                    &format!("Merge branch '{branch}'\n\nRota-Run: {}\n", self.origin.run),
                )?
            }
            _ => tip.clone(),
        };
        Ok(Some(Handover { commit, before, tip, folder, scratch }))
    }

    /// How many commits that the run started from are new to the checkout, as from another branch.
    pub fn brought_along(&self, handover: &Handover) -> Result<usize> {
        let Some((head, before)) = self.origin.head.as_ref().zip(handover.before.as_ref()) else {
            return Ok(0);
        };
        Ok(self.git().text(&["rev-list", head, "--not", before])?.lines().count())
    }

    /// If the person has since committed the very changes that the run began with, the merge
    /// must know that the two sides share them.
    fn with_base_as_parent(&self, theirs: &CommitId) -> Result<CommitId> {
        let base = &self.origin.base;
        if self.origin.head.as_ref() == Some(base) || !self.checkout().is_repository() {
            return Ok(theirs.clone());
        }
        let trees = self.git().text(&["log", "--format=%T", theirs, "--not", base])?;
        if trees.contains(&self.tree_of(base)?) {
            self.commit(&self.tree_of(theirs)?, &[theirs, base], "For merging")
        } else {
            Ok(theirs.clone())
        }
    }

    pub fn hand_over(&self, handover: &Handover) -> Result<()> {
        let Handover { commit, before, tip, .. } = handover;
        if let (Some(git), Some(before)) = (&handover.folder, before) {
            self.update_files(git, before, commit, &[])?;
            return self.set_ref(MERGED, tip);
        }
        self.set_ref("refs/rota/merge", commit)?;
        self.send("refs/rota/merge")?;
        let signed = self.sign(commit, before.as_ref())?;
        let git = self.checkout().git();
        if self.checkout().head()? != *before {
            return Err(Error::InTheWay("your branch moved during the check".to_owned()));
        }
        if self.holds_uncommitted_base(handover) {
            // Those changes are part of the branch, so staging them loses nothing.
            let trial = self.checkout().with_index_copy(&handover.scratch.path().join("index"))?;
            for (git, options) in [(&trial, &["--dry-run"][..]), (&git, &[])] {
                git.input_paths(self.uncommitted_at_start()?).run(&[
                    "update-index",
                    "--add",
                    "--remove",
                    "-z",
                    "--stdin",
                ])?;
                self.update_files(git, &self.origin.base, &signed[commit], options)?;
            }
            git.run(&["update-ref", "-m", "rota merge", "HEAD", &signed[commit]])?;
        } else {
            let merge = [
                "merge",
                "--quiet",
                "--ff-only",
                "--no-squash",
                "--no-autostash",
                "--no-overwrite-ignore",
                "--no-verify-signatures",
                &signed[commit],
            ];
            git.run(&merge).map_err(in_the_way)?;
        }
        self.follow_signing(tip, signed.get(tip).unwrap_or(tip))?;
        self.set_ref(MERGED, &self.tip()?)
    }

    /// Whether the run began with uncommitted changes that the checkout still has, uncommitted.
    fn holds_uncommitted_base(&self, handover: &Handover) -> bool {
        self.origin.head.as_ref() != Some(&self.origin.base) && handover.before == self.origin.head
    }

    fn uncommitted_at_start(&self) -> Result<Vec<PathBuf>> {
        let base = self.origin.base.as_str();
        self.git().paths(&[
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--root",
            "--no-commit-id",
            base,
        ])
    }

    /// Changes the files that differ between two commits, or none if one has other changes.
    fn update_files(
        &self,
        git: &Git,
        from: &CommitId,
        to: &CommitId,
        options: &[&str],
    ) -> Result<()> {
        // `read-tree` would overwrite a file that is ignored.
        let is_file = |path: &str| {
            self.checkout().root.join(path).symlink_metadata().is_ok_and(|file| !file.is_dir())
        };
        let changes = self.changes(from, to)?;
        let taken: Vec<&String> = changes
            .iter()
            .filter(|change| change.is_new && is_file(&change.path))
            .map(|change| &change.path)
            .collect();
        if !taken.is_empty() {
            return Err(Error::InTheWay(some_of(taken)));
        }
        git.output(&["update-index", "-q", "--refresh"])?;
        git.run(&[&["read-tree", "-m", "-u"], options, &[from, to]].concat()).map_err(in_the_way)
    }
}

fn in_the_way(error: Error) -> Error {
    match error {
        Error::Git { message, .. } => {
            Error::InTheWay(message.trim_start_matches("error: ").to_owned())
        }
        other => other,
    }
}
