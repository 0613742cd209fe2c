//! Merges a run's work into the person's checkout. All that can fail is done first, elsewhere.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rota_core::CommitId;
use rota_core::config::MergeStyle;
use rota_core::text::some_of;
use tempfile::TempDir;

use crate::changes::differences;
use crate::git::Git;
use crate::left_out::is_behind_no_link;
use crate::remotes::short;
use crate::{Error, Repo, Result};

/// The tip that was last handed back.
const MERGED: &str = "refs/rota/merged";

/// A squash is looked for among this many commits, which touch one of this many changed files.
const MOST_COMMITS: usize = 20;
const MOST_PATHS: usize = 100;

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
        let was_merged = self.resolve(MERGED)?.as_ref() == Some(&tip);
        if tip == self.origin.base || (was_merged && self.is_merge_standing(&tip)?) {
            return Ok(true);
        }
        // A detached HEAD or a new branch may be there only to try the work out.
        let checkout = self.checkout();
        let current = (was_merged || self.source().is_none()).then(|| "HEAD".to_owned());
        let current = current.filter(|_| {
            checkout
                .current_branch()
                .is_ok_and(|it| it.is_some_and(|name| name != self.origin.branch))
        });
        let upstream = self.source().and_then(|source| checkout.upstream_of(&source));
        let names = [current, self.source(), upstream]
            .into_iter()
            .flatten()
            .filter(|_| checkout.is_repository());
        let branches: HashSet<CommitId> =
            names.filter_map(|name| checkout.git().commit_of(&name).ok()?).collect();
        for branch in branches {
            if self.is_ancestor(&tip, &branch)? || self.has_changes_of(&branch, &tip)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a branch of the person's still has what `rota merge` gave it, and they have not undone that.
    fn is_merge_standing(&self, tip: &CommitId) -> Result<bool> {
        if !self.checkout().is_repository() {
            return Ok(true);
        }
        let task = self.git().text(&["log", "-1", "--format=%(trailers:key=Rota-Task)", tip])?;
        let (run, task) =
            (format!("--grep=Rota-Run: {}", self.origin.run), format!("--grep={}", task.trim()));
        let others = format!("--exclude={}", self.origin.branch);
        let mut search = vec![
            "log",
            "-1",
            "--format=%H",
            "--fixed-strings",
            "--all-match",
            &run,
            &task,
            &others,
            "--branches",
            "--not",
        ];
        search.extend(self.origin.head.as_deref());
        Ok(!self.checkout().git().text(&search)?.is_empty())
    }

    /// Whether `branch` has, or once had, all that `tip` changes, as after a squash or a rebase.
    fn has_changes_of(&self, branch: &CommitId, tip: &CommitId) -> Result<bool> {
        let Some(shared) =
            self.git().ask(&["merge-base", branch, tip])?.filter(|it| it != branch.as_str())
        else {
            return Ok(false);
        };
        let paths: Vec<PathBuf> = differences(&self.objects()?, &shared, tip)?
            .into_iter()
            .map(|file| file.path)
            .take(MOST_PATHS)
            .collect();
        let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let mut log = vec![
            "--literal-pathspecs",
            "rev-list",
            "--reverse",
            "--first-parent",
            branch,
            "--not",
            tip,
            "--",
        ];
        log.extend(paths.iter().map(|path| &**path));
        for commit in
            self.git().text(&log)?.lines().take(if paths.is_empty() { 0 } else { MOST_COMMITS })
        {
            let merge = self.merge(&commit.into(), tip)?;
            if merge.conflicts.is_empty() && merge.tree == self.tree_of(commit)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `None` if the checkout has the work already. `squash_message` is asked only if one commit is to
    /// stand for all.
    pub fn prepare_handover(
        &self,
        style: MergeStyle,
        squash_message: &dyn Fn() -> Result<String>,
    ) -> Result<Option<Handover>> {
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
            Some(before) if folder.is_some() => self.merge_into(before, &tip, false)?,
            Some(before) if style == MergeStyle::Merge && !self.needs_replay(before, &tip)? => {
                self.merge_into(before, &tip, true)?
            }
            Some(before) => {
                self.put_on_top(&self.caught_up(before, &tip)?, &tip, style, squash_message)?
            }
        };
        if before.as_ref() == Some(&commit) {
            self.set_ref(MERGED, &tip)?;
            return Ok(None);
        }
        Ok(Some(Handover { commit, before, tip, folder, scratch }))
    }

    fn merge_into(
        &self,
        before: &CommitId,
        tip: &CommitId,
        is_repository: bool,
    ) -> Result<CommitId> {
        if self.is_ancestor(before, tip)? {
            return Ok(tip.clone());
        }
        let tree = self.merged_tree(&self.with_base_as_parent(before)?, tip, is_repository)?;
        let message =
            format!("Merge branch '{}'\n\nRota-Run: {}\n", self.origin.branch, self.origin.run);
        let message = self.checkout().accepted_message(&message, &self.last_subject()?)?;
        self.commit(&tree, &[before, tip], &message)
    }

    /// `before`, or the later commit of its upstream that a sync has taken in. A squash or a copy
    /// would otherwise pass other people's commits off as the run's.
    fn caught_up(&self, before: &CommitId, tip: &CommitId) -> Result<CommitId> {
        let checkout = self.checkout();
        let upstream = checkout
            .current_branch()?
            .and_then(|branch| checkout.upstream_of(&format!("refs/heads/{branch}")));
        let Some(upstream) = upstream else { return Ok(before.clone()) };
        let Some(theirs) = checkout.git().commit_of(&upstream)? else { return Ok(before.clone()) };
        match self.last_synced(&theirs, tip)? {
            Some(synced) if self.is_ancestor(&synced, before)? => Ok(before.clone()),
            Some(synced) if self.is_ancestor(before, &synced)? => Ok(synced),
            Some(_) => Err(Error::Behind(short(&upstream).to_owned())),
            None => Ok(before.clone()),
        }
    }

    /// The run's work as commits on `before`: copies of its own, or one for all.
    fn put_on_top(
        &self,
        before: &CommitId,
        tip: &CommitId,
        style: MergeStyle,
        squash_message: &dyn Fn() -> Result<String>,
    ) -> Result<CommitId> {
        let (is_plain, synced) = (!self.needs_replay(before, tip)?, self.last_synced(before, tip)?);
        // On another branch, a sync's tree has the commits that the run started from, too.
        let has_start =
            self.origin.head.as_ref().map_or(Ok(true), |head| self.is_ancestor(head, before))?;
        let is_on_start_branch =
            self.checkout().current_branch()?.as_deref() == self.start_branch();
        let synced = synced.filter(|_| has_start || is_on_start_branch);
        let is_straight = is_plain && synced.is_none() && self.is_ancestor(before, tip)?;
        let copies = if is_straight { Ok(tip.clone()) } else { self.replay(before, tip) };
        let tree = match (copies, synced) {
            (Ok(last), None) if style != MergeStyle::Squash => return Ok(last),
            (Ok(last), None) => self.tree_of(&last)?,
            // A sync may have settled what the commits before it conflict with, so its tree counts.
            (copies, Some(synced)) => {
                let settled = self.commit(tip, &[&synced], "For merging")?;
                let tree = self.merged_tree(before, &settled, true).or_else(|error| {
                    copies.as_ref().map_or(Err(error), |last| self.tree_of(last))
                })?;
                match copies {
                    Ok(last) if style != MergeStyle::Squash && self.tree_of(&last)? == tree => {
                        return Ok(last);
                    }
                    _ => tree,
                }
            }
            (Err(_), None) if is_plain && style == MergeStyle::Squash => {
                self.merged_tree(&self.with_base_as_parent(before)?, tip, true)?
            }
            (Err(error), None) => return Err(error),
        };
        if tree == self.tree_of(before)? {
            return Ok(before.clone());
        }
        self.commit(&tree, &[before], &squash_message()?)
    }

    fn merged_tree(&self, ours: &CommitId, theirs: &CommitId, can_sync: bool) -> Result<String> {
        let merge = self.merge(ours, theirs)?;
        if merge.conflicts.is_empty() {
            Ok(merge.tree)
        } else {
            Err(Error::Conflict { files: merge.conflicts, can_sync })
        }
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
        self.replace_tip(tip, signed.get(tip).unwrap_or(tip))?;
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
        let changes = differences(&self.objects()?, from, to)?;
        let tracked: HashSet<PathBuf> =
            changes.iter().filter(|it| it.old.is_some()).map(|it| root.join(&it.path)).collect();
        let mut taken = BTreeSet::new();
        for new in changes.iter().filter(|it| it.old.is_none()).map(|it| root.join(&it.path)) {
            // Where a folder becomes a file, all that is in the folder goes.
            let below = walkdir::WalkDir::new(&new).follow_root_links(false).into_iter().flatten();
            let files = below.filter(|it| !it.file_type().is_dir()).map(|it| it.into_path());
            // Where a file becomes a folder, that file goes.
            let above = new.ancestors().skip(1).take_while(|path| path != root);
            let above = above.filter(|path| path.symlink_metadata().is_ok_and(|it| !it.is_dir()));
            for file in files.chain(above.map(Path::to_owned)) {
                if is_behind_no_link(&file) && !tracked.contains(&file) {
                    taken.insert(file);
                }
            }
        }
        if !taken.is_empty() {
            let names = taken.iter().map(|file| file.strip_prefix(root).unwrap_or(file).display());
            return Err(Error::InTheWay(some_of(names)));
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
