//! Keeps and names what an agent wrote and no commit holds, and gives it back to the task's next job.

use std::collections::{BTreeSet, HashMap};
use std::io::{Read, Write};
use std::path::{Component, Path, PathBuf};

use fs_err as fs;
use rota_core::JobId;
use rota_core::ecosystem::is_lockfile;
use rota_core::ecosystem::output::Sources;
use rota_core::job::SetAside;
use rota_core::text::some_of;
use rota_sandbox::files::{remove, resolve, vacate};

use crate::changes::differences;
use crate::copy::copy_entry;
use crate::setup::INSTALLED;
use crate::tree_writer::is_generated;
use crate::{Repo, Result, Unsaved, Worktree, objects};

/// The folder in a run's repository for what no commit can hold.
pub(crate) const KEPT_FILES: &str = "kept";
/// The memo of the worktree's files that have been copied there.
const COPIED: &str = "copied";

impl Worktree {
    fn intents(&self) -> PathBuf {
        self.path.join("intended")
    }

    /// Records a path, from the worktree's root, that the job is to write.
    pub fn intend(&self, path: &str) -> std::io::Result<()> {
        let mut list = fs::OpenOptions::new().create(true).append(true).open(self.intents())?;
        list.write_all(format!("{path}\0").as_bytes())
    }

    pub(crate) fn intended(&self) -> BTreeSet<PathBuf> {
        let list = fs::read_to_string(self.intents()).unwrap_or_default();
        list.split_terminator('\0').map(PathBuf::from).collect()
    }

    /// Empties that list, and returns the time as the filesystem tells it.
    pub(crate) fn forget_intents(&self) -> Result<i64> {
        remove(&self.intents())?;
        let list = fs::File::create(self.intents())?;
        Ok(crate::power_cut::changed_at(&list.metadata()?))
    }

    /// Keeps the job's work among the `ignored` paths. `tree` is what git has of its worktree.
    ///
    /// A file that the job meant to write, or has moved there, holds the task for the person. Other
    /// files that do not look like a tool's output are only named, since that is a guess.
    pub(crate) fn keep_ignored(
        &self,
        repo: &Repo,
        unsaved: &Unsaved,
        ignored: &[PathBuf],
        tree: &str,
    ) -> Result<Vec<SetAside>> {
        let written: Vec<(&PathBuf, Vec<PathBuf>)> =
            ignored.iter().map(|top| (top, self.written_below(top, unsaved))).collect();
        let has_written = written.iter().any(|(_, files)| !files.is_empty());
        let tracked = if has_written { repo.files(tree)? } else { Vec::new() };
        let sources = Sources::new(&tracked);
        let mut meant = self.intended_but_missing(repo, tree)?;
        let all_written = written.iter().flat_map(|(_, files)| files);
        meant.extend(self.moved(repo, unsaved, all_written, tree, &sources)?);
        let mut set_aside = Vec::new();
        for path in &meant {
            let why = format!("git ignores {}, so it cannot land", path.display());
            set_aside.push(self.keep(repo, unsaved.job, path, std::slice::from_ref(path), &why)?);
        }
        let (installed, included) = (self.paths_memo(INSTALLED), repo.included_files());
        let is_work = |path: &PathBuf| {
            let file = self.tree().join(path);
            if included.contains(path) {
                return file.is_file()
                    && fs::read(file).ok() != fs::read(repo.included().join(path)).ok();
            }
            let start = first_bytes(&file);
            !start.is_empty()
                && !installed.iter().any(|made| path.starts_with(made))
                && !sources.explain(&path.to_string_lossy(), start.contains(&0))
        };
        for (top, mut files) in written {
            files.retain(|path| !meant.contains(path) && is_work(path));
            if !files.is_empty() {
                let names = some_of(files.iter().map(|file| file.display()));
                let why = format!("git ignores {names}, which did not land");
                let kept =
                    self.keep(repo, unsaved.job, top.components().as_path(), &files, &why)?;
                set_aside.push(SetAside { is_left_out: false, ..kept });
            }
        }
        Ok(set_aside)
    }

    /// The files at or below `top` that have changed since the job began, apart from installed packages.
    fn written_below(&self, top: &Path, unsaved: &Unsaved) -> Vec<PathBuf> {
        let root = self.tree();
        let relative = |path: &Path| path.strip_prefix(&root).unwrap_or(path).to_owned();
        // A folder that is merely called `target` or `venv` may hold sources.
        let is_installed = |entry: &walkdir::DirEntry| {
            entry.file_type().is_dir() && is_generated(&root, &relative(entry.path()))
        };
        let walk = walkdir::WalkDir::new(root.join(top.components().as_path()))
            .follow_root_links(false)
            .sort_by_file_name();
        let entries = walk.into_iter().filter_entry(|entry| !is_installed(entry)).flatten();
        entries
            .filter(|entry| {
                entry.file_type().is_file() && !unsaved.is_untouched(&root, entry.path())
            })
            .map(|entry| relative(entry.path()))
            .collect()
    }

    fn intended_but_missing(&self, repo: &Repo, tree: &str) -> Result<BTreeSet<PathBuf>> {
        let objects = repo.objects()?;
        let tree = objects::tree(&objects, tree)?;
        let is_missing = |path: &PathBuf| {
            let file = self.tree().join(path);
            let is_own = !is_lockfile(&path.to_string_lossy()) && !self.is_in_submodule(path);
            is_own && tree.get_path(path).is_err() && file.is_file() && resolve(&file) == file
        };
        Ok(self.intended().into_iter().filter(is_missing).collect())
    }

    /// Those of `written` that have the name or the content of a file that is gone from the tree.
    fn moved<'a>(
        &self,
        repo: &Repo,
        unsaved: &Unsaved,
        written: impl Iterator<Item = &'a PathBuf>,
        tree: &str,
        sources: &Sources<'_>,
    ) -> Result<Vec<PathBuf>> {
        let objects = repo.objects()?;
        let files = differences(&objects, unsaved.start(), tree)?;
        let landed: BTreeSet<_> = files.iter().filter_map(|file| Some(file.new?.id)).collect();
        let (mut names, mut by_size) = (BTreeSet::new(), HashMap::<u64, Vec<git2::Oid>>::new());
        for file in files.iter().filter(|file| file.new.is_none()) {
            if let Some(old) = file.old.filter(|old| !landed.contains(&old.id))
                && let Ok((size @ 1.., git2::ObjectType::Blob)) = objects.odb()?.read_header(old.id)
            {
                names.extend(file.path.file_name());
                by_size.entry(size as u64).or_default().push(old.id);
            }
        }
        // A file that the task only stops tracking is still where it was.
        let is_untracked = |path: &PathBuf| files.iter().any(|file| file.path == *path);
        let is_moved = |path: &&PathBuf| {
            let file = self.tree().join(path);
            let size = file.metadata().ok().map(|state| state.len());
            let mut same_size = size.and_then(|size| by_size.get(&size)).into_iter().flatten();
            let is_same = |id: &git2::Oid| {
                objects
                    .find_blob(*id)
                    .is_ok_and(|old| fs::read(&file).is_ok_and(|new| new == old.content()))
            };
            // A build's output often has the name or the content of a file that the task has
            // deleted. Unlike a moved file, it was made during the job.
            let has_name = path.file_name().is_some_and(|name| names.contains(name));
            let is_moved = if sources.explain(&path.to_string_lossy(), false) {
                unsaved.was_made_before(&file) && same_size.any(is_same)
            } else {
                has_name || same_size.any(is_same)
            };
            is_moved && !is_untracked(path)
        };
        Ok(written.filter(is_moved).cloned().collect())
    }

    /// Copies `files`, which are at or below `top`, out of the worktree. `why` starts the note.
    pub(crate) fn keep(
        &self,
        repo: &Repo,
        job: JobId,
        top: &Path,
        files: &[PathBuf],
        why: &str,
    ) -> Result<SetAside> {
        let copy = Path::new(KEPT_FILES).join(job.to_string()).join(top);
        let mut aside = SetAside {
            path: top.display().to_string(),
            note: why.to_owned(),
            is_left_out: true,
            copy: None,
        };
        for path in files {
            let from = self.tree().join(path);
            let Ok(state) = from.symlink_metadata() else { continue };
            if is_behind_no_link(&from) && (state.is_file() || state.is_symlink()) {
                let to = repo.keeping_place(job, path)?;
                copy_entry(&from, &to)?;
                crate::sync_folder(&to)?;
                aside.copy = Some(copy.display().to_string());
            }
        }
        if aside.copy.is_some() {
            aside.note += &format!("; it is kept in {}", repo.path.join(copy).display());
        }
        self.set_paths_memo(COPIED, &[&self.paths_memo(COPIED), files].concat())?;
        Ok(aside)
    }

    /// Takes the last job's kept files out of the worktree, so that no other task finds them there.
    pub(crate) fn remove_kept_files(&self) -> Result<()> {
        for path in self.paths_memo(COPIED) {
            let file = self.tree().join(path);
            if is_behind_no_link(&file) {
                remove(&file)?;
            }
        }
        self.set_paths_memo(COPIED, &[])
    }

    /// Puts an earlier job's kept files back, so that the next snapshot judges them anew. False if
    /// there is no copy here, or a file of `tree` has taken its place.
    pub(crate) fn give_back(&self, repo: &Repo, aside: &SetAside, tree: &str) -> Result<bool> {
        let Some(copy) = aside.copy.as_ref().map(|copy| repo.path.join(copy)) else {
            return Ok(false);
        };
        // On a fleet, both paths have come from another machine.
        let is_inside =
            |path: &Path| path.components().all(|part| matches!(part, Component::Normal(_)));
        let is_kept = copy.strip_prefix(repo.path.join(KEPT_FILES)).is_ok_and(is_inside)
            && is_behind_no_link(&copy)
            && copy.symlink_metadata().is_ok();
        if !is_kept
            || !is_inside(aside.path.as_ref())
            || repo.read(tree, aside.path.as_ref()).is_some()
        {
            return Ok(false);
        }
        for entry in walkdir::WalkDir::new(&copy).follow_root_links(false) {
            let entry = entry.map_err(std::io::Error::from)?;
            let below = entry.path().strip_prefix(&copy).map_err(std::io::Error::other)?;
            let path: PathBuf = Path::new(&aside.path).join(below).components().collect();
            if !entry.file_type().is_dir() {
                copy_entry(entry.path(), &vacate(&self.tree(), &path)?)?;
            }
        }
        if aside.is_left_out {
            self.intend(&aside.path)?;
        }
        Ok(true)
    }
}

impl Repo {
    pub(crate) fn keeping_place(&self, job: JobId, path: &Path) -> Result<PathBuf> {
        Ok(vacate(&self.path, &Path::new(KEPT_FILES).join(job.to_string()).join(path))?)
    }
}

/// Whether the way to `file` passes no symbolic link. The file itself may be one.
pub(crate) fn is_behind_no_link(file: &Path) -> bool {
    file.parent().is_some_and(|folder| resolve(folder) == folder)
}

/// As much as git reads to tell text from binary.
fn first_bytes(file: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    let _ = std::fs::File::open(file).and_then(|file| file.take(8_000).read_to_end(&mut start));
    start
}
