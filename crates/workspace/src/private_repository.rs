//! What an agent has done in its job's own repository: a stash, commits, or a bisection.
//!
//! Git would run that repository's hooks and settings, so Rota only looks at its files and copies
//! them. Nothing in it can land.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use fs_err as fs;
use rota_core::JobId;
use rota_core::job::SetAside;
use rota_sandbox::files::{put, resolve, vacate};

use crate::left_out::KEPT_FILES;
use crate::repo::object_format;
use crate::{Repo, Result, Unsaved, Worktree};

/// The `path` of a repository that was set aside. No file of a project can have it.
pub(crate) const PATH: &str = ".git";
const STASH: &str = "refs/stash";
const STASH_LOG: &str = "logs/refs/stash";
const BISECTION: &str = "BISECT_START";

impl Worktree {
    /// Why the files may not be all of the agent's work, as words that follow "the repository".
    pub fn unsettled_state(&self, repo: &Repo) -> Option<&'static str> {
        let view = self.git_view();
        let is_detached = repo.likeness().branch.is_some()
            && read(&view.join("HEAD")).is_some_and(|head| !head.starts_with("ref:"));
        if has_stash(&view) {
            Some("has a stash")
        } else if view.join(BISECTION).exists() {
            Some("is in the middle of a bisection")
        } else if is_detached {
            Some("is on no branch")
        } else {
            None
        }
    }

    /// Keeps the repository, and those of the submodules, if it holds work that the files lack.
    pub(crate) fn keep_repositories(
        &self,
        repo: &Repo,
        unsaved: &Unsaved,
    ) -> Result<Vec<SetAside>> {
        let mut kept = Vec::from_iter(keep(repo, unsaved, &self.git_view(), Path::new(""))?);
        for (position, submodule) in unsaved.submodules.iter().enumerate() {
            let view = self.git_view().join(format!("modules/{position}"));
            let aside = keep(repo, unsaved, &view, &submodule.path)?;
            kept.extend(aside.map(|aside| SetAside { copy: None, ..aside }));
        }
        Ok(kept)
    }

    /// Gives a task its earlier stash and branches back. False if there is no copy here.
    pub(crate) fn give_repository_back(&self, repo: &Repo, aside: &SetAside) -> Result<bool> {
        // On a fleet, the path has come from another machine.
        let is_kept = |copy: &&Path| {
            copy.starts_with(KEPT_FILES)
                && copy.components().all(|it| matches!(it, Component::Normal(_)))
        };
        let copy =
            aside.copy.as_deref().map(Path::new).filter(is_kept).map(|it| repo.path.join(it));
        let Some(copy) = copy.filter(|copy| copy.is_dir()) else { return Ok(false) };
        let view = self.git_view();
        for file in data_files(&copy) {
            // The run's branch has moved to where this job starts.
            let name = if view.join(&file).is_file() && file.starts_with("refs/heads") {
                Path::new("refs/heads/earlier-work")
            } else {
                &file
            };
            fs::copy(copy.join(&file), vacate(&view, name)?)?;
        }
        Ok(true)
    }
}

/// `folder` is the repository's place in the project.
fn keep(repo: &Repo, unsaved: &Unsaved, view: &Path, folder: &Path) -> Result<Option<SetAside>> {
    let (has_stash, has_commits) = (has_stash(view), has_other_commits(repo, view)?);
    if !has_stash && !has_commits {
        return Ok(None);
    }
    let copy = place(unsaved.job, folder);
    let kept = repo.path.join(&copy);
    for file in data_files(view) {
        fs::copy(view.join(&file), vacate(&repo.path, &copy.join(file))?)?;
    }
    // With these in place of the agent's own settings, the person can open the copy safely.
    let format = object_format(&unsaved.base);
    let config = format!(
        "[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\nobjectformat = {format}\n"
    );
    put(&kept, "config", config)?;
    put(&kept, "HEAD", format!("{}\n", unsaved.base))?;
    put(&kept, "refs/.keep", "")?;
    let objects = repo.path.join("objects");
    put(&kept, "objects/info/alternates", objects.as_os_str().as_encoded_bytes())?;
    if let Some(newest) = read(&view.join(STASH_LOG)).as_deref().and_then(newest_stash) {
        put(&kept, STASH, format!("{newest}\n"))?;
    }
    crate::sync_folder(&kept)?;

    let (what, command) = if has_stash {
        ("work in a stash", "log --patch --walk-reflogs --first-parent stash")
    } else {
        ("commits on another branch", "log --patch --branches")
    };
    Ok(Some(SetAside {
        path: folder.join(PATH).display().to_string(),
        note: format!(
            "it left {what}; see that with `git --git-dir '{}' {command}`",
            kept.display()
        ),
        is_left_out: has_stash,
        copy: Some(copy.display().to_string()),
    }))
}

fn place(job: JobId, folder: &Path) -> PathBuf {
    Path::new(KEPT_FILES).join(job.to_string()).join(folder).join("repository.git")
}

/// A stash's ref may have been packed, but its log never is.
fn newest_stash(log: &str) -> Option<&str> {
    log.lines().next_back()?.split(' ').nth(1)
}

fn has_stash(view: &Path) -> bool {
    read(&view.join(STASH_LOG)).is_some_and(|log| !log.is_empty())
}

/// Whether a branch that is not checked out ends in a commit that the agent has made.
fn has_other_commits(repo: &Repo, view: &Path) -> Result<bool> {
    let head = read(&view.join("HEAD")).unwrap_or_default();
    let current = head.strip_prefix("ref: ").map(|name| view.join(name));
    let current = current.and_then(|file| read(&file)).unwrap_or(head);
    let branches = files_below(view, "refs/heads").filter_map(|name| read(&view.join(name)));
    for tip in branches.filter(|tip| *tip != current) {
        let objects = repo.objects()?;
        let id = git2::Oid::from_str_ext(&tip, objects.object_format());
        if id.is_ok_and(|id| objects.find_commit(id).is_err()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The files that hold commits and name them. None of them can make git run anything.
fn data_files(view: &Path) -> Vec<PathBuf> {
    let parts = ["objects", "refs/heads", STASH, STASH_LOG].map(|part| files_below(view, part));
    parts.into_iter().flatten().filter(|file| !file.starts_with("objects/info")).collect()
}

/// The ordinary files at or below `part`, by their paths in `view`. Links are not followed.
fn files_below<'a>(view: &'a Path, part: &str) -> impl Iterator<Item = PathBuf> + use<'a> {
    let top = Some(view.join(part)).filter(|top| resolve(top) == *top);
    let entries = top.into_iter().flat_map(walkdir::WalkDir::new).flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.filter_map(move |file| Some(file.path().strip_prefix(view).ok()?.to_owned()))
}

fn read(file: &Path) -> Option<String> {
    if resolve(file) != file || !file.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    std::fs::File::open(file).ok()?.take(1 << 20).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim().to_owned())
}
