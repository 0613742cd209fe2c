//! Merges two commits, touching no worktree.

use std::path::Path;

use git2::build::TreeUpdateBuilder;
use git2::{FileMode, MergeFileInput, MergeFileOptions};
use rota_core::CommitId;
use rota_core::shared_files::{self, Versions};

use crate::changes::differences;
use crate::{Repo, Result, git, objects};

/// The result of merging two commits.
pub struct Merge {
    /// With markers in it, if there are conflicts.
    pub tree: String,
    pub conflicts: Vec<String>,
    /// What git says about them.
    pub details: String,
    /// The lockfiles that lack part of what their manifests now name, and must be made again.
    pub stale_lockfiles: Vec<String>,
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
        Ok(Merge { tree, conflicts, details: details.collect(), stale_lockfiles: Vec::new() })
    }

    /// Merges a task's snapshot. What both sides have added to a shared file is no conflict.
    pub fn merge_work(&self, onto: &CommitId, work: &CommitId) -> Result<Merge> {
        let mut merge = self.merge(onto, work)?;
        let Some(base) = self.parent_of(work)?.filter(|_| !merge.conflicts.is_empty()) else {
            return Ok(merge);
        };
        let objects = self.objects()?;
        let changes_a_manifest = |side: &CommitId| {
            let files = differences(&objects, &base, side);
            files.map(|files| {
                files.iter().any(|file| shared_files::is_manifest(&file.path.to_string_lossy()))
            })
        };
        // A change to the lockfile alone would be lost by making it again.
        let may_relock = changes_a_manifest(onto)? && changes_a_manifest(work)?;
        let (tree, mut update) = (objects::tree(&objects, &merge.tree)?, TreeUpdateBuilder::new());
        let mut conflicts = std::mem::take(&mut merge.conflicts);
        // A lockfile can be made again only if the manifests have merged.
        conflicts.sort_by_key(|path| rota_core::ecosystem::is_lockfile(path));
        for path in conflicts {
            let is_lockfile = rota_core::ecosystem::is_lockfile(&path);
            let can_be_made = may_relock
                && shared_files::relock_command(&path).is_some()
                && !merge.conflicts.iter().any(|it| shared_files::is_manifest(it));
            let is_file = tree
                .get_path(path.as_ref())
                .is_ok_and(|it| it.filemode() == i32::from(FileMode::Blob));
            match self
                .combine(&path, [&base, onto, work])
                .filter(|_| is_file && (can_be_made || !is_lockfile))
            {
                Some(text) => {
                    update.upsert(&path, objects.blob(text.as_bytes())?, FileMode::Blob)?;
                    let others = merge
                        .details
                        .split_inclusive('\n')
                        .filter(|line| !line.ends_with(&format!(" {path}\n")));
                    merge.details = others.collect();
                    merge.stale_lockfiles.extend(is_lockfile.then_some(path));
                }
                None => merge.conflicts.push(path),
            }
        }
        merge.tree = update.create_updated(&objects, &tree)?.to_string();
        Ok(merge)
    }

    /// The tree of `commit`, with each of `paths` as `other` has it.
    pub fn with_files_of(&self, commit: &str, other: &str, paths: &[String]) -> Result<String> {
        let objects = self.objects()?;
        let mut update = TreeUpdateBuilder::new();
        let files = differences(&objects, commit, other)?;
        for file in
            files.iter().filter(|file| paths.iter().any(|path| file.path == Path::new(path)))
        {
            match file.new {
                Some(new) => {
                    let modes = [FileMode::BlobExecutable, FileMode::Link, FileMode::Commit];
                    let mode = modes.into_iter().find(|mode| i32::from(*mode) == new.mode);
                    update.upsert(&file.path, new.id, mode.unwrap_or(FileMode::Blob))
                }
                None => update.remove(&file.path),
            }?;
        }
        Ok(update.create_updated(&objects, &objects::tree(&objects, commit)?)?.to_string())
    }

    fn combine(&self, path: &str, commits: [&CommitId; 3]) -> Option<String> {
        let [base, ours, theirs] = commits.map(|commit| self.read(commit, Path::new(path)));
        let [base, ours, theirs] =
            [base.unwrap_or_default(), ours?, theirs?].map(|bytes| String::from_utf8(bytes).ok());
        // An entry after a last line that has no end would count as a change of that line.
        let [base, ours, theirs] = [base?, ours?, theirs?].map(|text| {
            if text.is_empty() || text.ends_with('\n') || path.ends_with(".json") {
                text
            } else {
                text + "\n"
            }
        });
        let inputs = [&base, &ours, &theirs].map(|text| {
            let mut input = MergeFileInput::new();
            input.content(text.as_bytes());
            input
        });
        let mut options = MergeFileOptions::new();
        options.style_diff3(true).marker_size(shared_files::MARKER_LENGTH as u16);
        let merged =
            git2::merge_file(&inputs[0], &inputs[1], &inputs[2], Some(&mut options)).ok()?;
        let marked = str::from_utf8(merged.content()).ok().filter(|text| !text.is_empty())?;
        shared_files::combine(path, &Versions { base: &base, ours: &ours, theirs: &theirs, marked })
    }
}
