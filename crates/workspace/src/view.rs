//! The files of a commit, or of the checkout, as project detection sees them.

use std::path::PathBuf;

use rota_core::detect::Files;
use rota_core::ecosystem::is_installed_folder;
use rota_core::text::decode;

use crate::git::Git;
use crate::{Checkout, Repo, Result};

/// A folder that is no repository may be anything, such as a whole disk.
const MAX_LOOSE_FILES: usize = 20_000;

pub struct View {
    paths: Vec<String>,
    source: Source,
}

enum Source {
    /// A commit of the person's repository.
    Commit(Git, Option<git2::Repository>, String),
    Run(Box<Repo>, String),
    Disk(PathBuf),
}

impl Repo {
    pub fn view(&self, commit: &str) -> Result<View> {
        Ok(View {
            paths: self.files(commit)?,
            source: Source::Run(Box::new(self.clone()), commit.to_owned()),
        })
    }
}

impl Checkout {
    /// With no commit, the files on disk that git does not ignore.
    pub fn view(&self, commit: Option<&str>) -> Result<View> {
        let (paths, source) = match commit {
            Some(commit) => (
                self.git().paths(&["ls-tree", "-r", "-z", "--name-only", commit])?,
                Source::Commit(
                    self.git(),
                    self.common_dir.as_deref().and_then(|it| crate::objects::open(it).ok()),
                    commit.to_owned(),
                ),
            ),
            None if self.is_repository() => {
                let mut paths = self.git().paths(&[
                    "ls-files",
                    "-z",
                    "--cached",
                    "--others",
                    "--exclude-standard",
                ])?;
                paths.retain(|path| self.root.join(path).exists());
                (paths, Source::Disk(self.root.clone()))
            }
            None => (self.loose_files(), Source::Disk(self.root.clone())),
        };
        Ok(View {
            paths: paths.iter().map(|path| path.to_string_lossy().into_owned()).collect(),
            source,
        })
    }

    fn loose_files(&self) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(&self.root).min_depth(1).max_depth(4).into_iter();
        let entries = entries
            .filter_entry(|entry| !is_installed_folder(&entry.file_name().to_string_lossy()));
        let files =
            entries.flatten().take(MAX_LOOSE_FILES).filter(|entry| !entry.file_type().is_dir());
        files
            .filter_map(|file| Some(file.path().strip_prefix(&self.root).ok()?.to_owned()))
            .collect()
    }
}

impl Files for View {
    fn paths(&self) -> &[String] {
        &self.paths
    }

    fn text(&self, path: &str) -> String {
        let bytes = match &self.source {
            // Only git itself can read every kind of repository, and fetch for a partial clone.
            Source::Commit(git, objects, commit) => {
                let name = format!("{commit}:{path}");
                let blob = objects
                    .as_ref()
                    .and_then(|it| it.revparse_single(&name).ok()?.into_blob().ok());
                blob.map(|blob| blob.content().to_vec())
                    .or_else(|| git.bytes(&["cat-file", "blob", &name]).ok())
            }
            Source::Run(repo, commit) => repo.read(commit, path.as_ref()),
            Source::Disk(root) if root.join(path).is_file() => std::fs::read(root.join(path)).ok(),
            Source::Disk(_) => None,
        };
        decode(&bytes.unwrap_or_default()).0
    }
}
