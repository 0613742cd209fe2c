//! A project's worktrees. They are reused, across runs too, so that their builds stay warm.

use std::path::{Path, PathBuf};

use fs_err as fs;

use crate::{Result, Worktree};

/// No agent ever writes in a worktree that checks run in, so nothing it leaves behind can pass one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Agent = 0,
    Check = 1,
}

#[derive(Clone, Debug)]
pub struct Pool {
    folder: PathBuf,
}

impl Pool {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    /// A free worktree: the one that `user` had last, if it can be. One with unsaved work is not free.
    pub fn acquire(&self, purpose: Purpose, user: &str) -> Result<Worktree> {
        let numbers = (purpose as u32..).step_by(2);
        let existing = numbers.clone().take_while(|number| self.path(*number).exists());
        let own = existing.filter(|number| Worktree::last_user(&self.path(*number)) == user);
        for number in own.chain(numbers) {
            fs::create_dir_all(self.path(number))?;
            if let Some(worktree) = Worktree::lock(self.path(number), number)?
                && worktree.unsaved()?.is_none()
            {
                worktree.empty_after_a_restart()?;
                worktree.assign(user)?;
                return Ok(worktree);
            }
        }
        unreachable!("there is always a further number")
    }

    /// Each worktree that nobody is using.
    pub fn idle(&self) -> impl Iterator<Item = Result<Worktree>> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        numbers.filter_map(|number| Worktree::lock(self.path(number), number).transpose())
    }

    /// Each worktree with work of the run that was never saved. For the holder of the run's lock.
    pub fn unsaved(&self, run: &str) -> Result<Vec<Worktree>> {
        let mut worktrees = Vec::new();
        for entry in std::fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if crate::Unsaved::read(&entry.path())?.is_some_and(|unsaved| unsaved.run == run) {
                // Another run may be looking at it for a moment.
                worktrees.push(Worktree::wait_for(entry.path())?);
            }
        }
        Ok(worktrees)
    }

    fn path(&self, number: u32) -> PathBuf {
        self.folder.join(number.to_string())
    }
}
