//! Files that an agent meant to hand in, and that git ignores. They cannot land, and must not
//! vanish unseen.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::JobId;
use rota_core::detect::is_lockfile;
use rota_core::job::SetAside;
use rota_sandbox::files::resolve;

use crate::{Repo, Result, Slot, objects};

impl Slot {
    fn intents(&self) -> PathBuf {
        self.path.join("intended")
    }

    /// Records a path, from the worktree's root, that the job is to write.
    pub fn intend(&self, path: &str) -> std::io::Result<()> {
        let mut list = fs::OpenOptions::new().create(true).append(true).open(self.intents())?;
        list.write_all(format!("{path}\0").as_bytes())
    }

    pub(crate) fn forget_intents(&self) -> Result<()> {
        Ok(fs::write(self.intents(), "")?)
    }

    /// Keeps a copy of each intended file that is there but is not in `tree`.
    pub(crate) fn keep_ignored(
        &self,
        repo: &Repo,
        job: JobId,
        tree: &str,
    ) -> Result<Vec<SetAside>> {
        let intended = fs::read_to_string(self.intents()).unwrap_or_default();
        let objects = repo.objects()?;
        let tree = objects::tree(&objects, tree)?;
        let is_missed = |path: &&str| {
            let file = self.tree().join(path);
            let is_own = !is_lockfile(path) && !self.is_in_submodule(path.as_ref());
            is_own
                && tree.get_path(path.as_ref()).is_err()
                && file.is_file()
                && resolve(&file) == file
        };
        let keep = |path: &str| {
            let copy = repo.keeping_place(job, Path::new(path))?;
            fs::copy(self.tree().join(path), &copy)?;
            let note =
                format!("git ignores {path}, so it cannot land; it is kept in {}", copy.display());
            Ok(SetAside { path: path.to_owned(), note, is_left_out: true })
        };
        intended
            .split('\0')
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter(is_missed)
            .map(keep)
            .collect()
    }
}
