//! Saves what an agent wrote. A slot is marked unsaved before its agent starts, and the mark goes
//! only once the board has the snapshot, so no crash lets the slot be reused too early.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::job::{SetAside, Snapshot};
use rota_core::{CommitId, JobId, TaskId};
use rota_sandbox::fail_point;
use rota_sandbox::files::{prune, remove, vacate};
use serde::{Deserialize, Serialize};

use crate::git::is_folder;
use crate::pool::copy_keeping_time;
use crate::slot::{Conflict, Submodule};
use crate::stage::Stage;
use crate::{Repo, Result, Slot};

const MARK: &str = "unsaved.json";
pub(crate) const SET_ASIDE_REFS: &str = "refs/rota/set-aside";
/// The folder for what no commit can hold, such as the `.git` of a repository that an agent made.
pub(crate) const KEPT_FILES: &str = "kept";

/// Whose work a slot holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unsaved {
    pub run: String,
    pub task: TaskId,
    pub job: JobId,
    base: CommitId,
    submodules: Vec<Submodule>,
    /// Setup's files, which are ignored unless the agent edits them.
    made: BTreeMap<PathBuf, String>,
    conflict: Option<Conflict>,
}

impl Unsaved {
    pub(crate) fn read(slot: &Path) -> Result<Option<Self>> {
        match fs::read(slot.join(MARK)) {
            Ok(json) => Ok(Some(serde_json::from_slice(&json).map_err(io::Error::from)?)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

impl Slot {
    pub fn unsaved(&self) -> Result<Option<Unsaved>> {
        Unsaved::read(&self.path)
    }

    pub fn mark_unsaved(
        &self,
        repo: &Repo,
        task: &TaskId,
        job: JobId,
        base: &CommitId,
        conflict: Option<Conflict>,
    ) -> Result<Unsaved> {
        let (run, submodules) = (repo.origin.run.clone(), self.submodules.clone());
        let unsaved = Unsaved {
            run,
            task: task.clone(),
            job,
            base: base.clone(),
            submodules,
            made: self.hash_made(repo)?,
            conflict,
        };
        self.forget_intents()?;
        write_durably(&self.path.join(MARK), &unsaved)?;
        Ok(unsaved)
    }

    pub fn mark_saved(&self) -> Result<()> {
        fs::remove_file(self.path.join(MARK))?;
        // A mark that came back after a power cut would pass a later checkout off as this work.
        Ok(fs::File::open(&self.path)?.sync_all()?)
    }

    /// Commits every file that git does not ignore, under `refs/rota/saved/TASK/JOB`.
    pub fn snapshot(&self, repo: &Repo, unsaved: &Unsaved) -> Result<Snapshot> {
        let Unsaved { task, job, base, .. } = unsaved;
        // On a full disk, this may be all the room there is.
        prune(&self.temp(), &[])?;
        let mut set_aside = Vec::new();
        for (position, submodule) in unsaved.submodules.iter().enumerate() {
            let Some(git) = self.submodule_git(repo, position, &submodule.path) else { continue };
            remove(&self.submodule_index(position).with_extension("lock"))?;
            let mut stage = Stage {
                repo,
                git,
                index: self.submodule_index(position),
                tree: self.tree(),
                folder: &submodule.path,
                job: *job,
                set_aside: &mut set_aside,
            };
            stage.move_git_folder(Path::new(""))?;
            let (tree, _) = stage.write_tree()?;
            if tree != submodule.tree {
                let name = format!("{SET_ASIDE_REFS}/{task}/{job}-{position}");
                let before = repo.commit(&submodule.tree, &[], "The submodule as it was")?;
                repo.set_ref(&name, &repo.commit(&tree, &[&before], &format!("Edits by {task}"))?)?;
                let (path, git_dir) = (submodule.path.display().to_string(), repo.path.display());
                let note = format!(
                    "its edits in the submodule {path} cannot land; see them with `git --git-dir '{git_dir}' show {name}`"
                );
                set_aside.push(SetAside { path, note, is_left_out: true });
            }
        }
        remove(&self.path.join("index.lock"))?;
        let git = self.git(repo);
        let made = self.hash_made(repo)?.into_iter();
        let edited: Vec<PathBuf> = made
            .filter(|(path, hash)| unsaved.made.get(path) != Some(hash))
            .map(|(path, _)| path)
            .collect();
        if !edited.is_empty() {
            git.input_paths(edited).run(&["update-index", "--add", "-z", "--stdin"])?;
            self.forget_setup()?;
        }
        let (tree, is_tidy) = Stage {
            repo,
            git,
            index: self.index(),
            tree: self.tree(),
            folder: Path::new(""),
            job: *job,
            set_aside: &mut set_aside,
        }
        .write_tree()?;
        if is_tidy && unsaved.submodules.is_empty() {
            self.note_tidy(&tree)?;
        }
        let mut ignored = self.keep_ignored(repo, *job, &tree)?;
        ignored.retain(|file| {
            set_aside.iter().all(|known| !Path::new(&file.path).starts_with(&known.path))
        });
        set_aside.extend(ignored);
        if let Some(conflict) = &unsaved.conflict {
            set_aside.extend(undecided(repo, conflict, base, &tree)?);
        }
        let commit = repo.commit(&tree, &[base], &format!("Work on {task}"))?;
        fail_point("snapshot-committed");
        let mut snapshot = repo.name_snapshot(task, *job, base, commit)?;
        snapshot.set_aside.extend(set_aside);
        Ok(snapshot)
    }

    /// Commits the files of an agent that is still at work, unless they are as in `last`. Unlike
    /// a snapshot it disturbs nothing, and so leaves nested repositories out.
    pub fn checkpoint(
        &self,
        repo: &Repo,
        unsaved: &Unsaved,
        last: &str,
    ) -> Result<Option<Snapshot>> {
        // Only a snapshot tells which conflicts the agent has left undecided.
        if unsaved.conflict.is_some() {
            return Ok(None);
        }
        let index = self.path.join("checkpoint-index");
        remove(&index.with_extension("lock"))?;
        copy_keeping_time(&self.index(), &index, |from, to| fs::copy(from, to).map(drop))?;
        let git = self.git(repo).env("GIT_INDEX_FILE", &index);
        let mut nested = git.untracked()?;
        nested.retain(|path| is_folder(path));
        git.add_all_but(&nested)?;
        let tree = repo.write_tree(&git, &index)?;
        if tree == repo.tree_of(last)? {
            return Ok(None);
        }
        let Unsaved { task, job, base, .. } = unsaved;
        let commit = repo.commit(&tree, &[base], &format!("Work on {task}"))?;
        repo.name_snapshot(task, *job, base, commit).map(Some)
    }
}

impl Repo {
    pub(crate) fn keeping_place(&self, job: JobId, path: &Path) -> Result<PathBuf> {
        Ok(vacate(&self.path, &Path::new(KEPT_FILES).join(job.to_string()).join(path))?)
    }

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
        let (changes, unresolved) = self.audit(base, &commit)?;
        let set_aside = self.unfiltered(base, &commit)?;
        Ok(Snapshot { base: base.clone(), commit, changes, unresolved, set_aside })
    }
}

/// A conflict over a binary or a deleted file has no markers. If the author then leaves the file
/// as the merge had it, git has picked the side, which is for a person to accept.
fn undecided(
    repo: &Repo,
    conflict: &Conflict,
    base: &CommitId,
    tree: &str,
) -> Result<Vec<SetAside>> {
    let (_, marked) = repo.audit(base, &conflict.tree)?;
    let edited = repo.changes(&conflict.tree, tree)?;
    let untouched = conflict
        .files
        .iter()
        .filter(|path| !marked.contains(path) && edited.iter().all(|change| change.path != **path));
    let note = |path| {
        format!(
            "it left the conflict in {path} as git had it; its own earlier version is in commit {}",
            conflict.own.short()
        )
    };
    Ok(untouched
        .map(|path| SetAside { path: path.clone(), note: note(path), is_left_out: true })
        .collect())
}

/// Writes `value` as JSON, whole or not at all, and onto the disk.
pub(crate) fn write_durably(path: &Path, value: &impl Serialize) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    io::Write::write_all(&mut file, &serde_json::to_vec(value).map_err(io::Error::from)?)?;
    file.as_file().sync_all()?;
    file.persist(path).map_err(|error| error.error)?;
    Ok(fs::File::open(folder)?.sync_all()?)
}
