//! Merges two commits, touching no worktree.

use rota_core::CommitId;

use crate::{Repo, Result, git};

/// The result of merging two commits.
pub struct Merge {
    /// With markers in it, if there are conflicts.
    pub tree: String,
    pub conflicts: Vec<String>,
    /// What git says about them.
    pub details: String,
}

impl Repo {
    /// Markers are labelled with the commits' hashes, `ours` first.
    pub fn merge(&self, ours: &CommitId, theirs: &CommitId) -> Result<Merge> {
        let arguments = ["merge-tree", "--write-tree", "--name-only", "-z", ours, theirs];
        // A bare repository has no `.gitattributes` to go by, unless it is told of a tree.
        let output = self.git().config("attr.tree", ours.as_str()).output(&arguments)?;
        let text = String::from_utf8_lossy(&output.stdout);
        let (files, messages) = text.split_once("\0\0").unwrap_or((&text, ""));
        let mut files = files.split('\0').filter(|field| !field.is_empty()).map(str::to_owned);
        let (Some(tree), Some(code @ (0 | 1))) = (files.next(), output.status.code()) else {
            return Err(git::failure(&arguments, &output));
        };
        let mut conflicts: Vec<String> = files.collect();
        // Some conflicts, such as those of renamed folders, belong to no one file.
        if code == 1 && conflicts.is_empty() {
            conflicts.push("the folder layout".to_owned());
        }
        let details = messages
            .split('\0')
            .filter(|field| field.starts_with("CONFLICT") && field.ends_with('\n'));
        Ok(Merge { tree, conflicts, details: details.collect() })
    }
}
