//! Merges a run's work into the person's checkout. All that can fail is done first, elsewhere.

use std::path::PathBuf;

use rota_core::CommitId;
use rota_core::text::some_of;
use tempfile::TempDir;

use crate::changes::differences;
use crate::git::Git;
use crate::left_out::is_behind_no_link;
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
        self.undo_unfinished_merge()?;
        let scratch = tempfile::tempdir_in(&self.path)?;
        let (folder, before) = if checkout.is_repository() {
            (None, checkout.head()?)
        } else {
            let (git, tree, _) = self.stage_checkout(&scratch.path().join("index"))?;
            let shared = self.resolve(MERGED)?.unwrap_or_else(|| self.origin.base.clone());
            (Some(git), Some(self.commit(&tree, &[&shared], "The folder as it is")?))
        };
        if tip == self.origin.base {
            return Ok(None);
        }
        let commit = match &before {
            None => tip.clone(),
            Some(before) if self.is_ancestor(&tip, before)? => return Ok(None),
            Some(before) if folder.is_none() && self.needs_replay(before, &tip)? => {
                self.replay(before, &tip)?
            }
            Some(before) if self.is_ancestor(before, &tip)? => tip.clone(),
            Some(before) => {
                let merge = self.merge(&self.with_base_as_parent(before)?, &tip)?;
                let branch = &self.origin.branch;
                if !merge.conflicts.is_empty() {
                    let remedy =
                        folder.is_none().then(|| format!("merge your branch into {branch}"));
                    return Err(Error::Conflict { files: merge.conflicts, remedy });
                }
                let message = format!("Merge branch '{branch}'\n\nRota-Run: {}\n", self.origin.run);
                self.commit(&merge.tree, &[before, &tip], &message)?
            }
        };
        if before.as_ref() == Some(&commit) {
            self.set_ref(MERGED, &tip)?;
            return Ok(None);
        }
        Ok(Some(Handover { commit, before, tip, folder, scratch }))
    }

    /// How many commits that the run started from stay out of the checkout, as those of another branch do.
    pub fn left_behind(&self, handover: &Handover) -> Result<usize> {
        let Some(head) = &self.origin.head else { return Ok(0) };
        Ok(self.git().text(&["rev-list", head, "--not", &handover.commit])?.lines().count())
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
            self.ensure_nothing_in_the_way(git, before, commit)?;
            return self.all_or_nothing(before, None, commit, || {
                git.run(&["read-tree", "-m", "-u", before, commit])?;
                self.set_ref(MERGED, tip)
            });
        }
        self.set_ref("refs/rota/merge", commit)?;
        self.send("refs/rota/merge")?;
        let signed = self.sign(commit, before.as_ref())?;
        let (git, commit) = (self.checkout().git(), &signed[commit]);
        if self.checkout().head()? != *before {
            return Err(Error::InTheWay("your branch moved during the check".to_owned()));
        }
        let trial = self.checkout().with_index_copy(&handover.scratch.path().join("index"))?;
        match before {
            Some(head) if !self.holds_uncommitted_base(handover) => {
                self.ensure_nothing_in_the_way(&trial, head, commit)?;
                let merge = [
                    "merge",
                    "--quiet",
                    "--ff-only",
                    "--no-squash",
                    "--no-autostash",
                    "--no-overwrite-ignore",
                    "--no-verify-signatures",
                    commit,
                ];
                self.all_or_nothing(head, Some(head), commit, || git.run(&merge))?;
            }
            _ => {
                // Those changes are part of the branch, so staging them loses nothing.
                let (base, paths) = (&self.origin.base, self.uncommitted_at_start("ADMT")?);
                let update = ["update-index", "--add", "--remove", "-z", "--stdin"];
                let stage = |git: &Git| git.input_paths(&paths).run(&update);
                let still_changed = self.checkout().uncommitted()?;
                let is_discarded = |path: &&PathBuf| {
                    !still_changed.iter().any(|changed| path.starts_with(changed))
                };
                let discarded =
                    some_of(paths.iter().filter(is_discarded).map(|path| path.display()));
                if before.is_some() && !discarded.is_empty() {
                    return Err(Error::DiscardedBase(discarded));
                }
                stage(&trial)?;
                self.ensure_nothing_in_the_way(&trial, base, commit)?;
                self.all_or_nothing(base, before.as_ref(), commit, || {
                    stage(&git)?;
                    git.output(&["update-index", "-q", "--refresh"])?;
                    git.run(&["read-tree", "-m", "-u", base, commit])?;
                    git.run(&["update-ref", "-m", "rota merge", "HEAD", commit])
                })?;
            }
        }
        self.follow_signing(tip, signed.get(tip).unwrap_or(tip))?;
        self.set_ref(MERGED, &self.tip()?)
    }

    /// Whether the run began with uncommitted changes that the checkout still has, uncommitted.
    fn holds_uncommitted_base(&self, handover: &Handover) -> bool {
        self.origin.head.as_ref() != Some(&self.origin.base) && handover.before == self.origin.head
    }

    /// The person's untracked files that the run's base took in.
    pub fn swept_in(&self) -> Result<Vec<String>> {
        if self.origin.head.is_none() || self.origin.head.as_ref() == Some(&self.origin.base) {
            return Ok(Vec::new());
        }
        Ok(self.uncommitted_at_start("A")?.iter().map(|path| path.display().to_string()).collect())
    }

    /// `kinds` are the letters of git's `--diff-filter`.
    fn uncommitted_at_start(&self, kinds: &str) -> Result<Vec<PathBuf>> {
        let (filter, base) = (format!("--diff-filter={kinds}"), self.origin.base.as_str());
        let diff =
            ["diff-tree", "-r", "-z", "--name-only", "--root", "--no-commit-id", &filter, base];
        self.git().paths(&diff)
    }

    /// Fails if a file that differs between two commits has other changes. `git` has an index of its own.
    fn ensure_nothing_in_the_way(&self, git: &Git, from: &CommitId, to: &CommitId) -> Result<()> {
        // `read-tree` would overwrite a file that is ignored.
        let root = &self.checkout().root;
        let is_file = |path: &PathBuf| {
            let file = root.join(path);
            is_behind_no_link(&file) && file.symlink_metadata().is_ok_and(|file| !file.is_dir())
        };
        let mut taken = differences(&self.objects()?, from, to)?;
        taken.retain(|file| file.old.is_none() && is_file(&file.path));
        if !taken.is_empty() {
            return Err(Error::InTheWay(some_of(taken.iter().map(|file| file.path.display()))));
        }
        git.output(&["update-index", "-q", "--refresh"])?;
        git.run(&["read-tree", "-m", "-u", "--dry-run", from, to]).map_err(|error| match error {
            Error::Git { ref message, .. } if !error.is_lack_of_space() => {
                Error::InTheWay(message.trim_start_matches("error: ").to_owned())
            }
            other => Error::MergeUndone(Box::new(other)),
        })
    }
}
