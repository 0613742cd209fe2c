//! Turns a worktree, in whatever state an agent left it, into a tree.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::JobId;
use rota_core::job::SetAside;

use crate::git::{self, Git, is_folder};
use crate::{Repo, Result};

/// Folders that are a tool's output, even in a project that has no `.gitignore` yet.
const GENERATED_NAMES: [&str; 2] = ["node_modules", "__pycache__"];
const GENERATED_MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// A worktree, or a submodule in one.
pub(crate) struct Stage<'a> {
    pub repo: &'a Repo,
    pub git: Git,
    pub index: PathBuf,
    pub tree: PathBuf,
    /// From the top of the worktree.
    pub folder: &'a Path,
    pub job: JobId,
    pub set_aside: &'a mut Vec<SetAside>,
}

impl Stage<'_> {
    /// Also says whether the worktree holds nothing else that a checkout would remove.
    pub fn write_tree(mut self) -> Result<(String, bool)> {
        let is_tidy = self.add_all().or_else(|_| {
            self.make_readable();
            self.add_all().map(drop).or_else(|_| self.add_each()).map(|()| false)
        })?;
        Ok((self.repo.write_tree(&self.git, &self.index)?, is_tidy))
    }

    fn add_all(&mut self) -> Result<bool> {
        let new = ["ls-files", "-z", "--others", "--exclude-standard", "--directory"];
        let new = self.git.paths(&new)?;
        let has_new_folder = new.iter().any(|path| is_folder(path));
        let mut left_out = generated(&if has_new_folder { self.untracked()? } else { new.clone() });
        left_out.extend(self.untouched()?);
        if new.is_empty() && left_out.is_empty() {
            // This spares a second search for new files.
            self.git.run(&["add", "--update"])?;
        } else {
            self.git.add_all_but(&left_out)?;
        }
        Ok(!has_new_folder && left_out.is_empty())
    }

    /// Git would record a nested repository as a bare pointer, so it is made an ordinary folder.
    fn untracked(&mut self) -> Result<Vec<PathBuf>> {
        loop {
            let (before, untracked) = (self.set_aside.len(), self.git.untracked()?);
            for nested in untracked.iter().filter(|path| is_folder(path)) {
                self.move_git_folder(nested)?;
            }
            if self.set_aside.len() == before {
                return Ok(untracked);
            }
        }
    }

    /// The files that git calls modified only because `.gitattributes` would now store them
    /// another way, as with a CRLF file that was committed before its rule.
    fn untouched(&self) -> Result<Vec<PathBuf>> {
        if !self.repo.origin.has_attributes {
            return Ok(Vec::new());
        }
        let output = self.git.bytes(&["diff-files", "--raw", "-z", "--diff-filter=M"])?;
        let fields: Vec<_> = git::fields(&output).map(String::from_utf8_lossy).collect();
        let same_mode = fields.chunks_exact(2).filter_map(|entry| {
            match entry[0].split(' ').collect::<Vec<_>>()[..] {
                [old, new, blob, ..] if old[1..] == *new && new.starts_with("100") => {
                    Some((PathBuf::from(&*entry[1]), blob.to_owned()))
                }
                _ => None,
            }
        });
        let (paths, blobs): (Vec<PathBuf>, Vec<String>) = same_mode.unzip();
        let hashes = self.git.hash_bytes(&self.tree.join(self.folder), &paths)?;
        Ok(paths
            .into_iter()
            .zip(blobs)
            .filter(|(path, blob)| hashes.get(path) == Some(blob))
            .map(|(path, _)| path)
            .collect())
    }

    fn make_readable(&self) {
        let mut pending = vec![self.tree.join(self.folder)];
        while let Some(path) = pending.pop() {
            let Some(metadata) =
                path.symlink_metadata().ok().filter(|metadata| !metadata.is_symlink())
            else {
                continue;
            };
            let (mode, needed) =
                (metadata.permissions().mode(), if metadata.is_dir() { 0o700 } else { 0o400 });
            if mode & needed != needed {
                let _ =
                    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(mode | needed));
            }
            pending.extend(
                std::fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()),
            );
        }
    }

    /// One file that git refuses must not cost the others. It is kept as a copy.
    fn add_each(&mut self) -> Result<()> {
        let untracked = self.untracked()?;
        let generated = generated(&untracked);
        let changed = self.git.paths(&["diff-files", "--name-only", "-z"])?;
        for path in changed
            .iter()
            .chain(&untracked)
            .filter(|path| !generated.iter().any(|folder| path.starts_with(folder)))
        {
            let git = self.git.clone().env("GIT_LITERAL_PATHSPECS", "1").input_paths([path]);
            if let Err(error) =
                git.run(&["add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"])
            {
                let (from, to) =
                    (self.tree.join(self.folder).join(path), self.keeping_place(path)?);
                if from.is_symlink() || !from.is_file() {
                    return Err(error);
                }
                fs::copy(from, &to)?;
                let path = self.folder.join(path).display().to_string();
                let note =
                    format!("git cannot store {path}, so it is kept in {} ({error})", to.display());
                self.set_aside.push(SetAside { path, note, is_left_out: true });
            }
        }
        Ok(())
    }

    pub fn move_git_folder(&mut self, nested: &Path) -> Result<()> {
        let from = self.tree.join(self.folder).join(nested).join(".git");
        if from.symlink_metadata().is_ok() {
            let to = self.keeping_place(&nested.join("dot-git"))?;
            fs::rename(from, &to)?;
            let path = self.folder.join(nested).components().as_path().display().to_string();
            let note = format!(
                "{path} was a repository of its own; its files are kept as ordinary ones, and its history is in {}",
                to.display()
            );
            self.set_aside.push(SetAside { path, note, is_left_out: false });
        }
        Ok(())
    }

    fn keeping_place(&self, path: &Path) -> Result<PathBuf> {
        self.repo.keeping_place(self.job, &self.folder.join(path))
    }
}

fn generated(untracked: &[PathBuf]) -> Vec<PathBuf> {
    let folder = |path: &PathBuf| {
        let by_name = path
            .ancestors()
            .filter(|folder| GENERATED_NAMES.iter().any(|name| folder.ends_with(name)))
            .last();
        let by_mark = path.parent().filter(|folder| {
            folder.file_name().is_some() && GENERATED_MARKS.iter().any(|mark| path.ends_with(mark))
        });
        by_name.or(by_mark).map(Path::to_owned)
    };
    untracked.iter().filter_map(folder).collect::<BTreeSet<_>>().into_iter().collect()
}
