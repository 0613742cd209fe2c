//! Makes `../NAME` lead from a worktree to the granted folder that it leads to from the checkout.

use std::path::PathBuf;

use fs_err as fs;
use rota_sandbox::files::{link, remove, resolve};

use crate::{Repo, Result, Worktree};

/// What Rota keeps beside a worktree's files. It would write through a link of such a name.
const TAKEN: &str = r"^(tree|home|tmp|git|caches|memos|lock|user|mount|intended|command|line-endings|(unsaved|inventory|linked-submodules)\.json|(agent|index|checkpoint-index)(-\d+)?(\.lock)?)$";

impl Worktree {
    /// Links each neighbour of the checkout that is granted in whole or in part, and returns the
    /// links. A link grants nothing: the sandbox still decides what can be read behind it.
    pub fn link_siblings(&self, repo: &Repo, granted: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let root = &repo.checkout().root;
        let mut links = Vec::new();
        // A fleet's worker has no checkout.
        if let Some(parent) = root.parent().filter(|_| !granted.is_empty() && *root != repo.path) {
            let taken = regex::Regex::new(TAKEN).map_err(std::io::Error::other)?;
            for entry in std::fs::read_dir(parent).into_iter().flatten().flatten() {
                let (name, sibling) = (entry.file_name(), resolve(&entry.path()));
                let is_granted =
                    granted.iter().any(|it| it.starts_with(&sibling) || sibling.starts_with(it));
                let path = self.path.join(&name);
                let is_free = !taken.is_match(&name.to_string_lossy())
                    && (path.is_symlink() || !path.exists());
                if is_granted && is_free && sibling.is_dir() && !root.starts_with(&sibling) {
                    link(&sibling, &path)?;
                    links.push(path);
                }
            }
        }
        for entry in fs::read_dir(&self.path)? {
            let path = entry?.path();
            if path.is_symlink() && !links.contains(&path) {
                remove(&path)?;
            }
        }
        Ok(links)
    }
}
