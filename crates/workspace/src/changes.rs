//! What differs between two trees.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use git2::{DiffLine, DiffOptions, FileMode, ObjectType, Oid, Repository};
use regex::Regex;
use rota_core::job::FileChange;

use crate::{Repo, Result, objects};

/// Merges label their markers with hashes, so a document that shows markers still lands.
const MARKER: &str = "(?m)^(<{7}|>{7}) [0-9a-f]{40}";
const ASSERTIONS: [&str; 3] = ["assert", "expect(", "#[test]"];

/// Like git, Rota takes a larger file for binary without reading it.
const LARGEST_TEXT: usize = 512 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Version {
    pub id: Oid,
    pub mode: i32,
}

pub(crate) struct Difference {
    pub path: PathBuf,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

/// The files that differ, in git's order. The library's own diff would go into equal folders too.
pub(crate) fn differences(objects: &Repository, from: &str, to: &str) -> Result<Vec<Difference>> {
    let folder = i32::from(FileMode::Tree);
    let root = |revision| {
        objects::tree(objects, revision).map(|tree| Some(Version { id: tree.id(), mode: folder }))
    };
    let mut pending = vec![Difference { path: PathBuf::new(), old: root(from)?, new: root(to)? }];
    let mut files = Vec::new();
    while let Some(next) = pending.pop() {
        if next.old.or(next.new).is_some_and(|version| version.mode != folder) {
            files.push(next);
            continue;
        }
        // With its slash, a folder sorts as in git, and is not paired with a file of its name.
        let mut pairs: BTreeMap<(Vec<u8>, usize), [Option<Version>; 2]> = BTreeMap::new();
        for (side, version) in [next.old, next.new].into_iter().enumerate() {
            let tree = version.map(|version| objects.find_tree(version.id)).transpose()?;
            for entry in tree.iter().flatten() {
                let (name, mode) = (entry.name_bytes(), entry.filemode());
                let key = [name, if mode == folder { b"/" } else { b"" }].concat();
                pairs.entry((key, name.len())).or_default()[side] =
                    Some(Version { id: entry.id(), mode });
            }
        }
        let unequal = pairs.into_iter().rev().filter(|(_, [old, new])| old != new);
        pending.extend(unequal.map(|((key, length), [old, new])| Difference {
            path: next.path.join(OsStr::from_bytes(&key[..length])),
            old,
            new,
        }));
    }
    Ok(files)
}

/// What a change holds, as far as its lines tell.
#[derive(Default)]
pub(crate) struct Audit {
    pub changes: Vec<FileChange>,
    /// The files that have conflict markers which the old tree had nowhere.
    pub marked: Vec<String>,
}

impl Repo {
    pub fn changes(&self, from: &str, to: &str) -> Result<Vec<FileChange>> {
        Ok(self.audit(from, to, |_, _, _| Ok(()))?.changes)
    }

    /// The old and the new path of each file that git takes for moved.
    pub fn moves(&self, from: &str, to: &str) -> Result<Vec<(PathBuf, PathBuf)>> {
        let search = ["diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", from, to];
        let fields = self.git().paths(&search)?;
        Ok(fields.chunks_exact(3).map(|entry| (entry[1].clone(), entry[2].clone())).collect())
    }

    /// `inspect` gets each file that is written, with the lines that are added to it.
    pub(crate) fn audit(
        &self,
        from: &str,
        to: &str,
        mut inspect: impl FnMut(&Repository, &Difference, &str) -> Result<()>,
    ) -> Result<Audit> {
        static MARKERS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(MARKER).expect("it is valid"));
        let objects = self.objects()?;
        let files = differences(&objects, from, to)?;
        let written: HashSet<Oid> = files.iter().filter_map(|file| Some(file.new?.id)).collect();
        let mut audit = Audit::default();
        for file in &files {
            let mut change = FileChange {
                path: file.path.to_string_lossy().into_owned(),
                is_new: file.old.is_none(),
                is_gone: file.new.is_none()
                    && file.old.is_some_and(|old| !written.contains(&old.id)),
                ..FileChange::default()
            };
            let (mut added, mut removed) = (String::new(), Vec::new());
            changed_lines(&objects, file, |line| {
                let text = String::from_utf8_lossy(line.content());
                if line.origin() == '+' {
                    change.added += 1;
                    added += &text;
                } else {
                    removed.push(text.into_owned());
                }
            })?;
            // A last line that has only gained its line end is unchanged.
            let is_kept = |last: &mut String| added.lines().any(|line| line == last);
            if removed.pop_if(is_kept).is_some() {
                change.added -= 1;
            }
            change.removed = removed.len() as _;
            change.removes_assertions =
                removed.iter().any(|line| ASSERTIONS.iter().any(|sign| line.contains(sign)));
            for marker in MARKERS.find_iter(&added) {
                if !self.has_text(from, marker.as_str())? {
                    audit.marked.push(change.path.clone());
                    break;
                }
            }
            if file.new.is_some() {
                inspect(&objects, file, &added)?;
            }
            audit.changes.push(change);
        }
        Ok(audit)
    }

    /// Whether any file of `tree` holds `text`, which is kept off the command line.
    pub(crate) fn has_text(&self, tree: &str, text: &str) -> Result<bool> {
        let search = ["grep", "--quiet", "--fixed-strings", "-f", "-", tree];
        Ok(self.git().input(text).ask(&search)?.is_some())
    }
}

/// A binary file or a submodule has none.
fn changed_lines(
    objects: &Repository,
    file: &Difference,
    mut take: impl FnMut(&DiffLine<'_>),
) -> Result<()> {
    for version in file.old.iter().chain(&file.new) {
        let is_text = version.mode != i32::from(FileMode::Commit)
            && matches!(
                objects.odb()?.read_header(version.id)?,
                (..LARGEST_TEXT, ObjectType::Blob)
            );
        if !is_text {
            return Ok(());
        }
    }
    let blob = |version: Version| objects.find_blob(version.id);
    let (old, new) = (file.old.map(blob).transpose()?, file.new.map(blob).transpose()?);
    Ok(objects.diff_blobs(
        old.as_ref(),
        None,
        new.as_ref(),
        None,
        Some(DiffOptions::new().context_lines(0)),
        None,
        None,
        None,
        Some(&mut |_, _, line| {
            if matches!(line.origin(), '+' | '-') {
                take(&line);
            }
            true
        }),
    )?)
}
