//! A project's worktrees. They are reused, across runs too, so that their builds stay warm.

use std::path::{Path, PathBuf};

use fs_err as fs;

use crate::{Result, Slot};

/// No agent ever writes in a slot that checks run in, so nothing it leaves behind can pass one.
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

    /// A free slot: the one that `user` had last, if it can be. One with unsaved work is not free.
    pub fn acquire(&self, purpose: Purpose, user: &str) -> Result<Slot> {
        let numbers = (purpose as u32..).step_by(2);
        let existing = numbers.clone().take_while(|number| self.path(*number).exists());
        let own = existing.filter(|number| Slot::last_user(&self.path(*number)) == user);
        for number in own.chain(numbers) {
            fs::create_dir_all(self.path(number))?;
            if let Some(slot) = Slot::lock(self.path(number), number)?
                && slot.unsaved()?.is_none()
            {
                slot.empty_after_a_restart()?;
                slot.assign(user)?;
                return Ok(slot);
            }
        }
        unreachable!("there is always a further number")
    }

    /// Each slot that nobody is using.
    pub fn idle(&self) -> impl Iterator<Item = Result<Slot>> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        numbers.filter_map(|number| Slot::lock(self.path(number), number).transpose())
    }

    /// Each slot with work of the run that was never saved. For the holder of the run's lock.
    pub fn unsaved(&self, run: &str) -> Result<Vec<Slot>> {
        let mut slots = Vec::new();
        for entry in std::fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if crate::Unsaved::read(&entry.path())?.is_some_and(|unsaved| unsaved.run == run) {
                // Another run may be looking at it for a moment.
                slots.push(Slot::wait_for(entry.path())?);
            }
        }
        Ok(slots)
    }

    fn path(&self, number: u32) -> PathBuf {
        self.folder.join(number.to_string())
    }
}
