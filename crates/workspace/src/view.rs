//! One folder of a commit, or of the checkout, as project detection sees it.

use std::path::PathBuf;

use rota_core::detect::Files;
use rota_core::text::decode;

use crate::git::Git;
use crate::{Checkout, Repo};

pub struct View {
    names: Vec<String>,
    source: Source,
}

enum Source {
    /// The person's repository, with the commit and the folder as in `COMMIT:folder/`.
    Commit(Git, String),
    Run(Box<Repo>, String, PathBuf),
    Disk(PathBuf),
}

impl View {
    fn of_commit(git: Git, commit: &str, folder: &str) -> Self {
        let prefix =
            if folder.is_empty() { format!("{commit}:") } else { format!("{commit}:{folder}/") };
        let names = git.paths(&["ls-tree", "-z", "--name-only", &prefix]).unwrap_or_default();
        Self {
            names: names.iter().map(|name| name.to_string_lossy().into_owned()).collect(),
            source: Source::Commit(git, prefix),
        }
    }

    pub fn of_folder(folder: PathBuf) -> Self {
        let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        Self {
            names: entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect(),
            source: Source::Disk(folder),
        }
    }
}

impl Repo {
    pub fn view(&self, commit: &str, folder: &str) -> View {
        View {
            names: self.list(commit, folder.as_ref()).unwrap_or_default(),
            source: Source::Run(Box::new(self.clone()), commit.to_owned(), folder.into()),
        }
    }
}

impl Checkout {
    /// With no commit, the files on disk that git does not ignore.
    pub fn view(&self, commit: Option<&str>, folder: &str) -> View {
        if let Some(commit) = commit {
            return View::of_commit(self.git(), commit, folder);
        }
        let mut view = View::of_folder(self.root.join(folder));
        if self.is_repository() {
            let git = Git::persons(&self.root.join(folder)).input_paths(&view.names);
            let ignored = git.paths(&["check-ignore", "-z", "--stdin"]).unwrap_or_default();
            view.names.retain(|name| !ignored.iter().any(|path| path == name));
        }
        view
    }
}

impl Files for View {
    fn names(&self) -> &[String] {
        &self.names
    }

    fn text(&self, name: &str) -> String {
        let bytes = match &self.source {
            _ if !self.exists(name) => None,
            Source::Commit(git, prefix) => {
                git.bytes(&["cat-file", "blob", &format!("{prefix}{name}")]).ok()
            }
            Source::Run(repo, commit, folder) => repo.read(commit, &folder.join(name)),
            Source::Disk(folder) => Some(folder.join(name))
                .filter(|file| file.is_file())
                .and_then(|file| std::fs::read(file).ok()),
        };
        decode(&bytes.unwrap_or_default()).0
    }
}
