//! Merges two commits, touching no worktree.

use git2::build::TreeUpdateBuilder;
use git2::{FileMode, Oid};
use rota_core::CommitId;

use crate::changes::{Version, differences};
use crate::{Repo, Result, git, objects};

const FILE_MODES: [FileMode; 3] = [FileMode::Blob, FileMode::BlobExecutable, FileMode::Link];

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
        // Git reads some flawed history that the library does not.
        match self.overlay(ours, theirs).ok().flatten() {
            Some(tree) => Ok(Merge { tree, conflicts: Vec::new(), details: String::new() }),
            None => self.merge_with_git(ours, theirs),
        }
    }

    /// Most tasks write files that nobody else has touched, in folders that are still there. No
    /// rename can then matter, and the merge is `ours` with those files.
    fn overlay(&self, ours: &CommitId, theirs: &CommitId) -> Result<Option<String>> {
        let Some(base) = self.parent_of(theirs)? else { return Ok(None) };
        let objects = self.objects()?;
        let (tree, mut updates) = (objects::tree(&objects, ours)?, TreeUpdateBuilder::new());
        let found = |path| {
            let entry = tree.get_path(path).ok()?;
            Some(Version { id: entry.id(), mode: entry.filemode() })
        };
        let files = differences(&objects, &base, theirs)?;
        for file in &files {
            let has_folder = file.path.parent().is_none_or(|folder| {
                folder.as_os_str().is_empty()
                    || found(folder).is_some_and(|folder| folder.mode == i32::from(FileMode::Tree))
            });
            let written = file.new.and_then(|new| {
                Some((new.id, FILE_MODES.into_iter().find(|mode| i32::from(*mode) == new.mode)?))
            });
            // The library cannot turn a file into a submodule, or back.
            let was_file = file.old.is_none_or(|old| old.mode != i32::from(FileMode::Commit));
            match written.filter(|_| has_folder && was_file && found(&file.path) == file.old) {
                Some((id, mode)) => drop(updates.upsert(file.path.as_path(), id, mode)?),
                None => return Ok(None),
            }
        }
        let id = |commit| Oid::from_str_ext(commit, objects.object_format());
        if objects.merge_base(id(ours)?, id(theirs)?)? != id(&base)? {
            return Ok(None);
        }
        Ok(Some(updates.create_updated(&objects, &tree)?.to_string()))
    }

    fn merge_with_git(&self, ours: &CommitId, theirs: &CommitId) -> Result<Merge> {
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    type Files = BTreeMap<&'static str, (&'static str, String)>;

    const PATHS: [&str; 9] = ["a", "b", "d", "d.x", "d/a", "d/b", "d/e/a", "f/a", "f/e/a"];

    fn edited(mut files: Files, edits: usize, random: &mut StdRng) -> Files {
        for _ in 0..edits {
            let path = *PATHS.choose(random).unwrap();
            let mode = *["100644", "100644", "100755", "120000"].choose(random).unwrap();
            let fresh = (mode, format!("{}\n", random.random::<u64>()).repeat(3));
            let moved = files
                .remove(PATHS.choose(random).filter(|_| random.random_bool(0.3)).unwrap_or(&""));
            let is_below = |a: &str, b: &str| a.starts_with(&format!("{b}/"));
            files.retain(|other, _| !is_below(other, path) && !is_below(path, other));
            files.insert(path, moved.filter(|_| random.random_bool(0.7)).unwrap_or(fresh));
        }
        files
    }

    fn commit(repo: &Repo, files: &Files, parents: &[&CommitId]) -> CommitId {
        let objects = repo.objects().unwrap();
        let mut updates = TreeUpdateBuilder::new();
        for (path, (mode, text)) in files {
            let mode = FILE_MODES.into_iter().find(|it| format!("{:o}", i32::from(*it)) == *mode);
            updates.upsert(*path, objects.blob(text.as_bytes()).unwrap(), mode.unwrap()).unwrap();
        }
        let empty = objects.find_tree(objects.treebuilder(None).unwrap().write().unwrap()).unwrap();
        let tree = updates.create_updated(&objects, &empty).unwrap();
        repo.commit(&tree.to_string(), parents, "A change").unwrap()
    }

    #[test]
    fn changes_and_merges_agree_with_git() {
        let scratch = tempfile::tempdir().unwrap();
        let repo = Repo::replica(scratch.path(), "r", &"".into(), None).unwrap();
        let (random, mut overlaid) = (&mut StdRng::seed_from_u64(1), 0);
        for _ in 0..200 {
            let files = edited(Files::new(), 6, random);
            let base = commit(&repo, &files, &[]);
            let [ours, theirs] =
                [3, 1].map(|edits| commit(&repo, &edited(files.clone(), edits, random), &[&base]));
            if let Some(tree) = repo.overlay(&ours, &theirs).unwrap() {
                let merge = repo.merge_with_git(&ours, &theirs).unwrap();
                assert_eq!((tree, Vec::new()), (merge.tree, merge.conflicts));
                overlaid += 1;
            }
            let counts = repo.changes(&base, &ours).unwrap().into_iter();
            let counts = counts.map(|it| format!("{}\t{}\t{}\n", it.added, it.removed, it.path));
            let by_git = repo.diff(&base, &ours, &["--numstat", "--no-renames"]).unwrap();
            assert_eq!(counts.collect::<String>(), String::from_utf8(by_git).unwrap());
        }
        assert!((30..170).contains(&overlaid), "{overlaid}");
    }
}
