//! A project's worktrees. They are reused, across runs too, so that their builds stay warm.

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;

use crate::{Result, Slot};

/// Build output that is sound in another folder, as long as it is older than the sources there.
const SEEDED: [&str; 1] = ["target"];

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

    /// Gives a new slot the build output of an idle check slot, where the filesystem can share
    /// the blocks. It must come before the checkout, so that every source is newer than it.
    pub fn seed(&self, slot: &Slot, folder: &str) {
        if slot.tree().exists() {
            return;
        }
        let Some(donor) = self
            .idle()
            .flatten()
            .find(|other| other.is_for(Purpose::Check) && other.tree().exists())
        else {
            return;
        };
        for output in SEEDED.map(|name| Path::new(folder).join(name)) {
            let (from, to) = (donor.tree().join(&output), slot.tree().join(&output));
            let is_own = rota_sandbox::files::resolve(&from) == from && from.is_dir();
            if is_own
                && copy_tree(&from, &to, false, |from, to| reflink_copy::reflink(from, to)).is_err()
            {
                let _ = rota_sandbox::files::remove(&to);
            }
        }
    }

    fn path(&self, number: u32) -> PathBuf {
        self.folder.join(number.to_string())
    }
}

type Copier = fn(&Path, &Path) -> io::Result<()>;

pub(crate) fn copy_tree(
    from: &Path,
    to: &Path,
    follows_links: bool,
    copy: Copier,
) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(from).follow_links(follows_links) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(target)?,
            kind if kind.is_file() => copy_keeping_time(entry.path(), &target, copy)?,
            kind if kind.is_symlink() => {
                fs::os::unix::fs::symlink(fs::read_link(entry.path())?, target)?
            }
            _ => {}
        }
    }
    Ok(())
}

/// Build tools and git's index both judge what is stale by time.
pub(crate) fn copy_keeping_time(from: &Path, to: &Path, copy: Copier) -> io::Result<()> {
    copy(from, to)?;
    std::fs::File::open(to)?.set_modified(fs::metadata(from)?.modified()?)
}
