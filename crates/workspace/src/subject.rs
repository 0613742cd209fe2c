//! The diff that a read-only run is about.

use rota_core::CommitId;
use rota_core::plan::dependencies::{Changed, declares_dependencies};
use rota_core::text::decode;

use crate::{Checkout, Error, Result};

const TRUNKS: [&str; 5] = ["origin/HEAD", "origin/main", "origin/master", "main", "master"];

pub struct Subject {
    pub from: CommitId,
    /// `None` for the files on disk.
    pub to: Option<CommitId>,
}

impl Checkout {
    /// A range; or a branch, from where it left this one; or this branch since a commit of its
    /// own. With no `target`: the uncommitted changes, or else this branch since the trunk.
    pub fn subject(&self, target: Option<&str>) -> Result<Subject> {
        let no_history =
            || Error::NoRepository { root: self.root.clone(), what: "there is no diff" };
        let head = self.head()?.ok_or_else(no_history)?;
        let commit = |name: &str| {
            self.base(Some(if name.is_empty() { "HEAD" } else { name }))?.ok_or_else(no_history)
        };
        let trunk = || TRUNKS.iter().find_map(|name| commit(name).ok());
        let Some(target) = target else {
            let trunk = if self.uncommitted()?.is_empty() { trunk() } else { None };
            let from = self.fork_point(trunk.as_ref().unwrap_or(&head), &head)?;
            return Ok(Subject { from, to: None });
        };
        if let Some((start, end)) = target.split_once("..") {
            let end = commit(end.trim_start_matches('.'))?;
            return Ok(Subject { from: self.fork_point(&commit(start)?, &end)?, to: Some(end) });
        }
        let other = commit(target)?;
        let from = self.fork_point(&other, &head)?;
        let is_trunk = TRUNKS.contains(&target);
        if other == head && target != "HEAD" && !is_trunk {
            let from = self.fork_point(trunk().as_ref().unwrap_or(&head), &head)?;
            return Ok(Subject { from, to: Some(head) });
        }
        let to = (from != other && !is_trunk).then_some(other);
        Ok(Subject { from, to })
    }

    fn fork_point(&self, one: &CommitId, other: &CommitId) -> Result<CommitId> {
        Ok(self.git().ask(&["merge-base", one, other])?.map_or_else(|| one.clone(), Into::into))
    }

    pub fn changed_files(&self, subject: &Subject) -> Result<Vec<String>> {
        let range: Vec<&str> =
            [&subject.from].into_iter().chain(&subject.to).map(CommitId::as_str).collect();
        let scratch = tempfile::tempdir()?;
        // `git diff` rewrites the index.
        let git = self.with_index_copy(&scratch.path().join("index"))?;
        let diff = ["diff", "--name-only", "--no-renames", "-z"];
        let mut paths = git.paths(&[&diff, &range[..], &["--"]].concat())?;
        if subject.to.is_none() {
            paths.extend(git.untracked()?);
        }
        Ok(paths.iter().map(|path| path.to_string_lossy().into_owned()).collect())
    }

    /// The manifests and lockfiles among `paths`, before and after.
    pub fn changed_manifests(&self, subject: &Subject, paths: Vec<String>) -> Vec<Changed> {
        let read = |commit: Option<&CommitId>, path: &str| {
            let bytes = match commit {
                Some(commit) => {
                    self.git().bytes(&["cat-file", "blob", &format!("{commit}:{path}")]).ok()
                }
                None => std::fs::read(self.root.join(path)).ok(),
            };
            decode(&bytes.unwrap_or_default()).0
        };
        let changed = |path: String| Changed {
            before: read(Some(&subject.from), &path),
            after: read(subject.to.as_ref(), &path),
            path,
        };
        paths.into_iter().filter(|path| declares_dependencies(path)).map(changed).collect()
    }

    /// The files in `folder` that git does not ignore, from that folder.
    pub fn files(&self, folder: &str) -> Result<Vec<String>> {
        let folder = self.root.join(folder);
        let mut paths = if self.is_repository() {
            let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
            crate::git::Git::persons(&folder).paths(&list)?
        } else {
            let entries = walkdir::WalkDir::new(&folder).into_iter().flatten();
            entries
                .filter_map(|entry| Some(entry.path().strip_prefix(&folder).ok()?.to_owned()))
                .collect()
        };
        paths.retain(|path| folder.join(path).is_file());
        paths.sort();
        Ok(paths.iter().map(|path| path.to_string_lossy().into_owned()).collect())
    }
}
