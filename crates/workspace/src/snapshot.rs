//! Saves what an agent wrote. A slot is marked unsaved before its agent starts, and the mark goes
//! only once the board has the snapshot, so no crash lets the slot be reused too early.

use std::io;
use std::path::Path;

use fs_err as fs;
use rota_core::job::{SetAside, Snapshot};
use rota_core::{CommitId, JobId, TaskId};
use rota_sandbox::fail_point;
use rota_sandbox::files::{remove, vacate};
use serde::{Deserialize, Serialize};

use crate::git::{Git, is_nested_repository};
use crate::slot::Submodule;
use crate::{Repo, Result, Slot};

const MARK: &str = "unsaved.json";
pub(crate) const SET_ASIDE_REFS: &str = "refs/rota/set-aside";
/// The folder for the `.git` folders of repositories that agents made.
pub(crate) const NESTED: &str = "nested";

/// Merges label their markers with hashes, so a document that shows markers still lands.
const MARKER: &str = "^(<{7}|>{7}) [0-9a-f]{40}";
const ASSERTION: &str = r"assert|expect\(|#\[test\]";

/// Whose work a slot holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unsaved {
    pub run: String,
    pub task: TaskId,
    pub job: JobId,
    base: CommitId,
    submodules: Vec<Submodule>,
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
    ) -> Result<Unsaved> {
        let (run, submodules) = (repo.origin.run.clone(), self.submodules.clone());
        let unsaved = Unsaved { run, task: task.clone(), job, base: base.clone(), submodules };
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
        remove(&self.temp())?;
        let mut set_aside = Vec::new();
        for (position, submodule) in unsaved.submodules.iter().enumerate() {
            let Some(git) = self.submodule_git(repo, position, &submodule.path) else { continue };
            remove(&self.path.join(format!("index-{position}.lock")))?;
            set_aside.extend(self.move_git_folder(repo, unsaved, &submodule.path)?);
            let tree = self.stage(repo, &git, unsaved, &submodule.path, &mut set_aside)?;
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
        let tree = self.stage(repo, &self.git(repo), unsaved, Path::new(""), &mut set_aside)?;
        let commit = repo.commit(&tree, &[base], &format!("Work on {task}"))?;
        fail_point("snapshot-committed");
        repo.set_ref(&format!("refs/rota/saved/{task}/{job}"), &commit)?;

        let mut changes = repo.changes(base, &commit)?;
        let (mut unresolved, mut asserting) = (Vec::new(), Vec::new());
        // Most changes have neither, which one pass can tell.
        if !changes.is_empty()
            && !repo.changes_matching(base, &commit, &format!("{MARKER}|{ASSERTION}"))?.is_empty()
        {
            unresolved = repo.changes_matching(base, &commit, MARKER)?;
            asserting = repo.changes_matching(base, &commit, ASSERTION)?;
        }
        for change in &mut changes {
            change.removes_assertions = change.removed > 0 && asserting.contains(&change.path);
        }
        Ok(Snapshot { base: base.clone(), commit, changes, unresolved, set_aside })
    }

    /// Git would record a nested repository as a bare pointer, so it is made an ordinary folder.
    fn stage(
        &self,
        repo: &Repo,
        git: &Git,
        unsaved: &Unsaved,
        folder: &Path,
        set_aside: &mut Vec<SetAside>,
    ) -> Result<String> {
        loop {
            let before = set_aside.len();
            for nested in git.untracked()?.iter().filter(|path| is_nested_repository(path)) {
                set_aside.extend(self.move_git_folder(repo, unsaved, &folder.join(nested))?);
            }
            if set_aside.len() == before {
                git.run(&["add", "--all"])?;
                return git.text(&["write-tree"]);
            }
        }
    }

    fn move_git_folder(
        &self,
        repo: &Repo,
        unsaved: &Unsaved,
        folder: &Path,
    ) -> Result<Option<SetAside>> {
        let from = self.tree().join(folder).join(".git");
        if from.symlink_metadata().is_err() {
            return Ok(None);
        }
        let to = vacate(
            &repo.path,
            &Path::new(NESTED).join(unsaved.job.to_string()).join(folder).join("dot-git"),
        )?;
        fs::rename(from, &to)?;
        let path = folder.components().as_path().display().to_string();
        let note = format!(
            "{path} was a repository of its own; its files are kept as ordinary ones, and its history is in {}",
            to.display()
        );
        Ok(Some(SetAside { path, note, is_left_out: false }))
    }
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
