//! The person's git hooks: copied when the run starts, and put in their own place before they run.
//!
//! A hook finds the project's scripts by a path from itself, so it has to run from where it lies in
//! the checkout. What an agent wrote there is replaced by the copy first.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use fs_err as fs;
use rota_sandbox::files::{put, remove, resolve, vacate};
use serde::{Deserialize, Serialize};

use crate::copy::{copy_keeping_time, copy_tree};
use crate::git_view::EXCLUDE;
use crate::worktree::ignore_pattern;
use crate::{Repo, Result, Worktree};

/// Where the copy in [`Repo::hooks`] came from, if that is within the checkout.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct HookFolder {
    /// From the root.
    path: PathBuf,
    /// The hooks that are links to files of the checkout. Both paths are from the root.
    links: BTreeMap<PathBuf, PathBuf>,
}

impl Repo {
    /// Returns the paths in the copy of the `pre-commit` and `commit-msg` hooks, and where it belongs.
    pub(crate) fn copy_hooks(&self) -> Result<([Option<PathBuf>; 2], Option<HookFolder>)> {
        let checkout = &self.origin.checkout;
        let Some(common_dir) = &checkout.common_dir else { return Ok(Default::default()) };
        let hooks = checkout.git_path("hooks")?;
        // Husky has a stub for every hook, which does nothing unless a script of its name is there too.
        let is_there = |name: &&str| {
            rustix::fs::access(hooks.join(name), rustix::fs::Access::EXEC_OK).is_ok()
                && (!hooks.ends_with(".husky/_") || hooks.with_file_name(name).exists())
        };
        let names = ["pre-commit", "commit-msg"].map(|name| Some(name).filter(is_there));
        if names == [None, None] {
            return Ok(Default::default());
        }
        // Husky's hooks are in `.husky/_`, and call the scripts one folder up.
        let top = hooks.parent().filter(|_| hooks.ends_with("_")).unwrap_or(&hooks);
        copy_tree(top, &self.hooks(), true)?;
        let paths = names.map(|name| Some(hooks.strip_prefix(top).ok()?.join(name?)));

        let from_root = |path: &Path| {
            let path = resolve(path);
            let in_git =
                path.strip_prefix(resolve(common_dir)).map(|it| Path::new(".git").join(it));
            in_git.or(path.strip_prefix(&checkout.root).map(Path::to_owned)).ok()
        };
        let folder = from_root(top).map(|path| {
            let links = files_below(&self.hooks()).into_iter().filter_map(|file| {
                let target = from_root(&top.join(&file))?;
                (target != path.join(&file)).then(|| (path.join(file), target))
            });
            HookFolder { links: links.collect(), path }
        });
        Ok((paths, folder))
    }

    /// On a fleet's worker the paths come from another machine, and must not leave the worktree.
    fn hook_folder(&self) -> Option<&HookFolder> {
        let is_below = |path: &PathBuf| {
            path.file_name().is_some()
                && path.components().all(|part| matches!(part, Component::Normal(_)))
        };
        let folder = self.likeness().hooks.as_ref()?;
        folder.links.values().chain([&folder.path]).all(is_below).then_some(folder)
    }
}

impl Worktree {
    /// Where the hooks are after [`Self::install_hooks`].
    pub fn hooks(&self, repo: &Repo) -> PathBuf {
        repo.hook_folder().map_or_else(|| repo.hooks(), |folder| self.tree().join(&folder.path))
    }

    /// Where an agent can try the hooks: in their own place if they are all there, or else in the copy.
    pub fn hooks_to_try(&self, repo: &Repo) -> PathBuf {
        let place = self.hooks(repo);
        let is_whole = files_below(&repo.hooks()).iter().all(|file| place.join(file).exists());
        if is_whole { place } else { repo.hooks() }
    }

    /// Makes the hooks' folder as it was when the run started. For a check's worktree, whose next
    /// restore undoes it.
    pub fn install_hooks(&self, repo: &Repo) -> Result<()> {
        let Some(folder) = repo.hook_folder() else { return Ok(()) };
        let (tree, copies) = (self.tree(), files_below(&repo.hooks()));
        if folder.path.starts_with(".git") {
            self.make_git_a_folder()?;
        }
        let mut replaced = Vec::new();
        let place = tree.join(&folder.path);
        // A hook may run every script that it finds beside it.
        for added in if resolve(&place) == place { files_below(&place) } else { Vec::new() } {
            if !copies.contains(&added) {
                remove(&place.join(&added))?;
                replaced.push(folder.path.join(added));
            }
        }
        for copy in copies {
            let (source, path) = (repo.hooks().join(&copy), folder.path.join(copy));
            let target = folder.links.get(&path).unwrap_or(&path);
            if !is_same(&source, &tree.join(target)) {
                fs::copy(source, vacate(&tree, target)?)?;
                replaced.push(target.clone());
            }
            if *target != path && resolve(&tree.join(&path)) != tree.join(target) {
                fs::os::unix::fs::symlink(tree.join(target), vacate(&tree, &path)?)?;
                replaced.push(path);
            }
        }
        replaced.retain(|path| !path.starts_with(".git"));
        let index_folder =
            if folder.path.starts_with(".git") { tree.join(".git") } else { self.git_view() };
        self.hide_from_git(repo, &replaced, &index_folder)
    }

    /// No path leads through a `.git` that is a file. To git, this folder is that of a linked worktree.
    fn make_git_a_folder(&self) -> Result<()> {
        let (tree, view) = (self.tree(), self.git_view());
        remove(&tree.join(".git"))?;
        put(&tree, ".git/commondir", view.as_os_str().as_encoded_bytes())?;
        for name in ["HEAD", "index"] {
            let file = view.join(name);
            // Setup could write to the view, and may have left a link in it.
            if resolve(&file) == file && file.is_file() {
                fs::copy(file, tree.join(".git").join(name))?;
            }
        }
        Ok(())
    }

    /// Keeps a hook that runs `git add` from staging the copies over the task's work.
    fn hide_from_git(&self, repo: &Repo, paths: &[PathBuf], index_folder: &Path) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let scratch = tempfile::tempdir_in(&self.path)?;
        let index = scratch.path().join("index");
        copy_keeping_time(&self.index(), &index)?;
        let git = self.git(repo).env("GIT_INDEX_FILE", &index);
        let mut tracked = git.paths(&["ls-files", "-z"])?;
        tracked.retain(|path| paths.contains(path));
        git.input_paths(tracked).run(&["update-index", "--skip-worktree", "-z", "--stdin"])?;
        put(index_folder, "index", fs::read(index)?)?;
        let mut ignored = fs::read_to_string(repo.path.join(EXCLUDE))?;
        ignored.extend(paths.iter().map(|path| ignore_pattern(path) + "\n"));
        Ok(put(&self.git_view(), EXCLUDE, ignored)?)
    }
}

/// The files and links below `folder`, by their paths from it.
fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).min_depth(1).into_iter().flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_owned())).collect()
}

fn is_same(copy: &Path, file: &Path) -> bool {
    let state = |path: &Path| {
        let is_executable = path.metadata().ok()?.permissions().mode() & 0o100 != 0;
        Some((is_executable, fs::read(path).ok()?))
    };
    resolve(file) == file && file.is_file() && state(copy) == state(file)
}
