//! Saves what an agent wrote. A worktree is marked unsaved before its agent starts, and the mark goes
//! only once the board has the snapshot, so no crash lets the worktree be reused too early.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use fs_err as fs;
use rota_core::job::{Recovered, SetAside, Snapshot};
use rota_core::{CommitId, JobId, TaskId};
use rota_sandbox::fail_point;
use rota_sandbox::files::{prune, remove};
use serde::{Deserialize, Serialize};

use crate::changes::differences;
use crate::copy::{copy_keeping_time, copy_tree};
use crate::git::{Git, is_folder};
use crate::hazards::Hazards;
use crate::power_cut::{changed_at, mount_id};
use crate::tree_writer::TreeWriter;
use crate::worktree::{Conflict, Submodule};
use crate::{Error, Repo, Result, Worktree, durable, private_repository};

const MARK: &str = "unsaved.json";
pub(crate) const SET_ASIDE_REFS: &str = "refs/rota/set-aside";

/// What a job that may write starts from.
pub struct JobStart<'a> {
    pub task: &'a TaskId,
    pub job: JobId,
    pub base: &'a CommitId,
    /// What is checked out: `base`, with the task's earlier work.
    pub tree: &'a str,
    pub conflict: Option<Conflict>,
    pub earlier: Option<&'a Snapshot>,
}

/// Whose work a worktree holds. A mark of Rota 0.1.0 lacks the last four fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unsaved {
    pub run: String,
    pub task: TaskId,
    pub job: JobId,
    pub(crate) base: CommitId,
    pub(crate) submodules: Vec<Submodule>,
    /// Setup's files, which are ignored unless the agent edits them.
    pub(crate) made: BTreeMap<PathBuf, String>,
    conflict: Option<Conflict>,
    tree: Option<String>,
    /// By the filesystem's clock.
    started_at: Option<i64>,
    pub(crate) mount: Option<String>,
    /// What earlier jobs set aside, and this one did not get back.
    still_aside: Option<Vec<SetAside>>,
}

impl Unsaved {
    pub(crate) fn read(worktree: &Path) -> Result<Option<Self>> {
        Ok(durable::read_json(&worktree.join(MARK))?)
    }

    /// The tree that the job started from.
    pub(crate) fn start(&self) -> &str {
        self.tree.as_deref().unwrap_or(&self.base)
    }

    /// Whether the job cannot have written, moved or deleted `file`, which is below `root`. Moving a
    /// folder changes no time of the files in it, and deleting a file changes only its folder's.
    pub(crate) fn is_untouched(&self, root: &Path, file: &Path) -> bool {
        let mut upwards = file.ancestors().skip_while(|path| path.symlink_metadata().is_err());
        upwards.next().is_some_and(|nearest| self.is_older(nearest))
            && upwards
                .take_while(|folder| folder.starts_with(root) && *folder != root)
                .all(|folder| self.is_older(folder))
    }

    /// True also where the filesystem cannot tell.
    pub(crate) fn was_made_before(&self, file: &Path) -> bool {
        let made = file
            .metadata()
            .and_then(|state| state.created())
            .ok()
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        made.zip(self.started_at)
            .is_none_or(|(made, started_at)| made.as_nanos() as i64 <= started_at)
    }

    /// Whether the file is known to be unchanged since the job started.
    pub(crate) fn is_older(&self, file: &Path) -> bool {
        let times = file.symlink_metadata().ok().zip(self.started_at);
        times.is_some_and(|(state, started_at)| changed_at(&state) < started_at)
    }
}

impl Worktree {
    pub fn unsaved(&self) -> Result<Option<Unsaved>> {
        Unsaved::read(&self.path)
    }

    pub fn mark_unsaved(&self, repo: &Repo, start: JobStart<'_>) -> Result<Unsaved> {
        let (made, started_at) = (self.hash_made(repo)?, self.forget_intents()?);
        let mut still_aside = Vec::new();
        for aside in start.earlier.iter().flat_map(|work| &work.set_aside) {
            let is_back = if aside.path == private_repository::PATH {
                self.give_repository_back(repo, aside)?
            } else {
                self.give_back(repo, aside, start.tree)?
            };
            if !is_back {
                still_aside.push(aside.clone());
            }
        }
        let unsaved = Unsaved {
            run: repo.origin.run.clone(),
            task: start.task.clone(),
            job: start.job,
            base: start.base.clone(),
            submodules: self.submodules.clone(),
            made,
            conflict: start.conflict,
            tree: Some(start.tree.to_owned()),
            started_at: Some(started_at),
            mount: Some(mount_id(&self.path)?),
            still_aside: Some(still_aside),
        };
        durable::write_json(&self.path.join(MARK), &unsaved)?;
        Ok(unsaved)
    }

    pub fn mark_saved(&self) -> Result<()> {
        // A mark that came back after a power cut would pass a later checkout off as this work.
        Ok(durable::remove(&self.path.join(MARK))?)
    }

    /// Commits every file that git does not ignore, under `refs/rota/saved/TASK/JOB`.
    pub fn snapshot(&self, repo: &Repo, unsaved: &Unsaved) -> Result<Snapshot> {
        // On a full disk, this may be all the room there is.
        prune(&self.temp(), &[])?;
        let mut capture = Capture::new(self, repo, unsaved, Agent::Ended);
        let tree = match capture.write_trees() {
            Ok(tree) => tree,
            Err(error) if error.is_lack_of_space() => return Err(error),
            Err(error) => capture.keep_everything(&error)?,
        };
        capture.set_aside.extend(self.keep_repositories(repo, unsaved)?);
        capture.commit(&tree)
    }

    /// The same for an agent that is still at work. `None` if the commit would be as in `last`.
    pub fn checkpoint(
        &self,
        repo: &Repo,
        unsaved: &Unsaved,
        last: Option<&Snapshot>,
    ) -> Result<Option<Snapshot>> {
        let mut capture = Capture::new(self, repo, unsaved, Agent::AtWork);
        let tree = capture.write_trees()?;
        let last_tree = repo.tree_of(last.map_or(unsaved.start(), |last| &last.commit))?;
        let is_known = |aside| last.is_some_and(|last| last.set_aside.contains(aside));
        if tree == last_tree && capture.set_aside.iter().all(is_known) {
            return Ok(None);
        }
        capture.commit(&tree).map(Some)
    }

    /// The same for a job whose process died, perhaps with the whole machine.
    pub fn recover(&self, repo: &Repo, unsaved: &Unsaved) -> Result<Recovered> {
        let damaged = self.repair(repo, unsaved)?;
        let snapshot = self.snapshot(repo, unsaved)?;
        Ok(Recovered { task: unsaved.task.clone(), job: unsaved.job, snapshot, damaged })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Agent {
    /// Nothing in its worktree may be moved or changed.
    AtWork,
    Ended,
}

/// One snapshot in the making.
struct Capture<'a> {
    worktree: &'a Worktree,
    repo: &'a Repo,
    unsaved: &'a Unsaved,
    agent: Agent,
    set_aside: Vec<SetAside>,
}

impl<'a> Capture<'a> {
    fn new(worktree: &'a Worktree, repo: &'a Repo, unsaved: &'a Unsaved, agent: Agent) -> Self {
        Self { worktree, repo, unsaved, agent, set_aside: Vec::new() }
    }

    /// Returns the worktree's own tree.
    fn write_trees(&mut self) -> Result<String> {
        let Self { worktree, repo, unsaved, .. } = *self;
        for (position, submodule) in unsaved.submodules.iter().enumerate() {
            self.save_submodule(position, submodule)?;
        }
        let writer = self.writer(worktree.git(repo), worktree.index(), Path::new(""))?;
        worktree.follow_staging(repo, &writer.git, unsaved)?;
        let mut edited = worktree.hash_made(repo)?;
        edited.retain(|path, hash| unsaved.made.get(path) != Some(hash));
        let meant: Vec<PathBuf> = edited.into_keys().chain(worktree.wanted_lockfiles()).collect();
        if !meant.is_empty() {
            writer.git.input_paths(meant).run(&["update-index", "--add", "-z", "--stdin"])?;
            worktree.forget_setup()?;
        }
        let (tree, ignored) = self.write_tree(&writer, Path::new(""))?;
        for file in worktree.keep_ignored(repo, unsaved, &ignored, &tree)? {
            if self
                .set_aside
                .iter()
                .all(|known| !known.is_left_out || !Path::new(&file.path).starts_with(&known.path))
            {
                self.set_aside.push(file);
            }
        }
        self.note_undecided_conflicts(&tree)?;
        Ok(tree)
    }

    fn writer(&self, git: Git, mut index: PathBuf, folder: &Path) -> Result<TreeWriter<'a>> {
        if self.agent == Agent::AtWork {
            let copy = self.worktree.path.join("checkpoint-index");
            copy_keeping_time(&index, &copy)?;
            index = copy;
        }
        remove(&index.with_extension("lock"))?;
        let git = git.env("GIT_INDEX_FILE", &index);
        let paths = self.unsaved.submodules.iter().map(|submodule| &submodule.path);
        let below = paths.filter_map(|path| path.strip_prefix(folder).ok());
        let submodules =
            below.filter(|path| path.file_name().is_some()).map(Path::to_owned).collect();
        Ok(TreeWriter { repo: self.repo, git, root: self.worktree.tree().join(folder), submodules })
    }

    /// Returns the tree, and the paths that git ignores.
    fn write_tree(
        &mut self,
        writer: &TreeWriter<'_>,
        folder: &Path,
    ) -> Result<(String, Vec<PathBuf>)> {
        let mut untracked = writer.untracked()?;
        // Git passes over a folder that it cannot read, with only a warning.
        if untracked.has_warnings && self.agent == Agent::Ended {
            writer.make_readable();
            untracked = writer.untracked()?;
        }
        loop {
            let mut has_moved = false;
            for nested in untracked.new.iter().filter(|path| is_folder(path)) {
                has_moved |= self.flatten(&folder.join(nested))?;
            }
            if !has_moved {
                break;
            }
            untracked = writer.untracked()?;
        }
        let (mut tree, mut refused) = writer.write(&untracked.new)?;
        if !refused.is_empty() && self.agent == Agent::Ended {
            writer.make_readable();
            (tree, refused) = writer.write(&writer.untracked()?.new)?;
        }
        for (path, reason) in refused {
            let path = folder.join(path);
            let why = format!("git cannot store {} ({reason})", path.display());
            let kept = self.worktree.keep(
                self.repo,
                self.unsaved.job,
                &path,
                std::slice::from_ref(&path),
                &why,
            )?;
            self.set_aside.push(kept);
        }
        Ok((tree, untracked.ignored))
    }

    /// Makes a nested repository an ordinary folder, since git would record only a pointer to it.
    /// Returns whether it did.
    fn flatten(&mut self, nested: &Path) -> Result<bool> {
        let from = self.worktree.tree().join(nested).join(".git");
        if from.symlink_metadata().is_err() {
            return Ok(false);
        }
        let path = nested.components().as_path().display().to_string();
        if self.agent == Agent::AtWork {
            let note = format!(
                "{path} is a repository of its own, whose files are saved only when the job ends"
            );
            self.set_aside.push(SetAside { path, note, is_left_out: true, copy: None });
            return Ok(false);
        }
        if self.worktree.is_second_checkout(nested) {
            let copy = self.repo.keeping_place(self.unsaved.job, Path::new(&path))?;
            copy_tree(&self.worktree.tree().join(nested), &copy, false)?;
            let note = format!(
                "{path} is a second checkout, which did not land; it is kept in {}",
                copy.display()
            );
            self.set_aside.push(SetAside { path, note, is_left_out: false, copy: None });
            return Ok(false);
        }
        let to = self.repo.keeping_place(self.unsaved.job, &nested.join("dot-git"))?;
        fs::rename(from, &to)?;
        let note = format!(
            "{path} was a repository of its own; its files are kept as ordinary ones, and its history is in {}",
            to.display()
        );
        self.set_aside.push(SetAside { path, note, is_left_out: false, copy: None });
        Ok(true)
    }

    fn save_submodule(&mut self, position: usize, submodule: &Submodule) -> Result<()> {
        let Self { worktree, repo, unsaved: Unsaved { task, job, .. }, .. } = *self;
        let Some(git) = worktree.submodule_git(repo, position, &submodule.path) else {
            return Ok(());
        };
        let writer = self.writer(git, worktree.submodule_index(position), &submodule.path)?;
        if !worktree.has_own_git_file(position, &submodule.path) {
            self.flatten(&submodule.path)?;
        }
        let (tree, _) = self.write_tree(&writer, &submodule.path)?;
        if tree != submodule.tree {
            let name = format!("{SET_ASIDE_REFS}/{task}/{job}-{position}");
            let before = repo.commit(&submodule.tree, &[], "The submodule as it was")?;
            repo.set_ref(&name, &repo.commit(&tree, &[&before], &format!("Edits by {task}"))?)?;
            let (path, git_dir) = (submodule.path.display().to_string(), repo.path.display());
            let note = format!(
                "its edits in the submodule {path} cannot land; see them with `git --git-dir '{git_dir}' show {name}`"
            );
            self.set_aside.push(SetAside { path, note, is_left_out: true, copy: None });
        }
        Ok(())
    }

    /// A conflict over a binary or a deleted file has no markers. If the author then leaves the file
    /// as the merge had it, git has picked the side, which is for a person to accept.
    fn note_undecided_conflicts(&mut self, tree: &str) -> Result<()> {
        let Some(conflict) = &self.unsaved.conflict else { return Ok(()) };
        let marked = self.repo.audit(&self.unsaved.base, &conflict.tree, |_, _, _| Ok(()))?.marked;
        let edited = self.repo.changes(&conflict.tree, tree)?;
        for path in &conflict.files {
            if !marked.contains(path) && edited.iter().all(|change| change.path != *path) {
                let note = format!(
                    "it left the conflict in {path} as git had it; its own earlier version is in commit {}",
                    conflict.own.short()
                );
                self.set_aside.push(SetAside {
                    path: path.clone(),
                    note,
                    is_left_out: true,
                    copy: None,
                });
            }
        }
        Ok(())
    }

    /// Git can make nothing of the worktree. That must hold this task and not the run, so a copy is
    /// kept. Returns the tree that the job started from.
    fn keep_everything(&mut self, error: &Error) -> Result<String> {
        let copy = self.repo.keeping_place(self.unsaved.job, Path::new("worktree"))?;
        copy_tree(&self.worktree.tree(), &copy, false)?;
        crate::sync_folder(&copy)?;
        let note = format!(
            "git cannot save its last job's work ({error}); its files are kept in {}",
            copy.display()
        );
        self.set_aside.push(SetAside { path: ".".to_owned(), note, is_left_out: true, copy: None });
        self.repo.tree_of(self.unsaved.start())
    }

    fn commit(self, tree: &str) -> Result<Snapshot> {
        let (repo, Unsaved { task, job, base, still_aside, .. }) = (self.repo, self.unsaved);
        let commit = repo.commit(tree, &[base], &format!("Work on {task}"))?;
        fail_point("snapshot-committed");
        let mut snapshot = repo.name_snapshot(task, *job, base, commit)?;
        // What was set aside earlier is settled once the author has written its path again.
        let written = differences(&repo.objects()?, self.unsaved.start(), tree)?;
        let is_open =
            |aside: &&SetAside| written.iter().all(|file| !file.path.starts_with(&aside.path));
        for aside in still_aside.iter().flatten().filter(is_open).chain(&self.set_aside) {
            if !snapshot.set_aside.contains(aside) {
                snapshot.set_aside.push(aside.clone());
            }
        }
        Ok(snapshot)
    }
}

impl Repo {
    /// Takes a snapshot from another machine. What it changes is read from the commit itself.
    pub fn adopt_snapshot(
        &self,
        task: &TaskId,
        job: JobId,
        base: &CommitId,
        commit: &CommitId,
    ) -> Result<Snapshot> {
        self.ensure_child(commit, base)?;
        self.name_snapshot(task, job, base, commit.clone())
    }

    fn name_snapshot(
        &self,
        task: &TaskId,
        job: JobId,
        base: &CommitId,
        commit: CommitId,
    ) -> Result<Snapshot> {
        self.set_ref(&format!("refs/rota/saved/{task}/{job}"), &commit)?;
        let mut hazards = Hazards::new(self, base)?;
        let audit = self
            .audit(base, &commit, |objects, file, added| hazards.inspect(objects, file, added))?;
        Ok(Snapshot {
            base: base.clone(),
            set_aside: self.unfiltered(base, &commit)?,
            commit,
            changes: audit.changes,
            unresolved: audit.marked,
            hazards: hazards.found,
        })
    }
}
