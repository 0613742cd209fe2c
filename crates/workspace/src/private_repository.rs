//! What an agent has done in its job's own repository: a stash, commits, or a bisection.
//!
//! Git would run that repository's hooks and settings, so Rota only looks at its files and copies
//! them. Nothing in it can land.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use fs_err as fs;
use rota_core::JobId;
use rota_core::job::SetAside;
use rota_sandbox::files::{put, resolve, vacate};

use crate::git::Git;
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

    /// Follows what the agent has told git about ignored files. One that it has stopped tracking
    /// leaves the commit. One that it has added by force is meant to land, so it is kept.
    pub(crate) fn follow_staging(&self, repo: &Repo, git: &Git, unsaved: &Unsaved) -> Result<()> {
        let index = self.git_view().join("index");
        if resolve(&index) != index || !index.is_file() || unsaved.is_older(&index) {
            return Ok(());
        }
        let list = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
        // An index that git cannot read says nothing.
        let Ok(theirs) = git.clone().env("GIT_INDEX_FILE", &index).paths(&list) else {
            return Ok(());
        };
        let (ours, theirs) = (BTreeSet::from_iter(git.paths(&list)?), BTreeSet::from_iter(theirs));
        let is_inside =
            |path: &&PathBuf| path.components().all(|it| matches!(it, Component::Normal(_)));
        let added: Vec<&PathBuf> = theirs.difference(&ours).filter(is_inside).collect();
        if !added.is_empty() {
            let search = ["check-ignore", "--verbose", "--no-index", "-z", "--stdin"];
            let matches = git.input_paths(added).paths(&search).unwrap_or_default();
            for entry in matches.chunks_exact(4) {
                let (rules, rule, path) = (&entry[0], entry[2].to_string_lossy(), &entry[3]);
                // A file that was staged before the agent wrote its ignore rule was not added by force.
                let old_rules = repo.read(unsaved.start(), rules).unwrap_or_default();
                if rules.is_absolute()
                    || String::from_utf8_lossy(&old_rules).lines().any(|it| it.trim_end() == rule)
                {
                    self.intend(&path.to_string_lossy())?;
                }
            }
        }
        let dropped: Vec<&PathBuf> = ours.difference(&theirs).collect();
        if !dropped.is_empty() {
            git.input_paths(dropped).run(&["update-index", "--force-remove", "-z", "--stdin"])?;
        }
        Ok(())
    }

    /// Whether `folder` is a second checkout of the job's repository, made by `git worktree add`.
    pub(crate) fn is_second_checkout(&self, folder: &Path) -> bool {
        let link = read(&self.tree().join(folder).join(".git")).unwrap_or_default();
        let target = link.strip_prefix("gitdir: ").map(Path::new);
        target.is_some_and(|target| target.starts_with(self.git_view().join("worktrees")))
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
    let (has_stash, others) = (has_stash(view), other_commits(repo, view)?);
    if !has_stash && others.is_empty() {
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
    for (branch, tip) in others {
        put(&kept, &branch, format!("{tip}\n"))?;
    }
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

/// The commits that the agent has made and then moved away from, by the full name of their branch.
fn other_commits(repo: &Repo, view: &Path) -> Result<BTreeMap<String, String>> {
    let mut tips = BTreeMap::new();
    for line in read(&view.join("packed-refs")).unwrap_or_default().lines() {
        tips.extend(line.split_once(' ').map(|(tip, name)| (name.to_owned(), tip.to_owned())));
    }
    for name in files_below(view, "refs/heads") {
        tips.extend(read(&view.join(&name)).map(|tip| (name.display().to_string(), tip)));
    }
    // Only the log of `HEAD` knows of a commit that was made on no branch.
    for line in read(&view.join("logs/HEAD")).unwrap_or_default().lines() {
        let left = line.split(' ').next().unwrap_or_default();
        if line.contains(&format!("\tcheckout: moving from {left} ")) {
            tips.insert(format!("refs/heads/detached-{left}"), left.to_owned());
        }
    }
    let head = read(&view.join("HEAD")).unwrap_or_default();
    let current =
        head.strip_prefix("ref: ").and_then(|name| tips.get(name)).unwrap_or(&head).clone();
    let objects = repo.objects()?;
    tips.retain(|name, tip| {
        let id = git2::Oid::from_str_ext(tip, objects.object_format());
        name.starts_with("refs/heads/")
            && git2::Reference::is_valid_name(name)
            && *tip != current
            && id.is_ok_and(|id| objects.find_commit(id).is_err())
    });
    Ok(tips)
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
