//! A project's worktrees. They are reused, across runs too, so that their builds stay warm.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err as fs;

use crate::inventory::Inventory;
use crate::{Result, Worktree, cargo_target};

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
        let own = self
            .existing(purpose)
            .filter(|number| Worktree::last_user(&self.path(*number)) == user);
        self.first_free(own.chain((purpose as u32..).step_by(2)), user)
    }

    /// A free worktree for checks: one that holds the setup `wanted`, if it can be. The one that holds
    /// `spared` is left alone, unless its compiled code is worth more than its setup.
    pub fn acquire_for_setup(&self, wanted: &str, spared: Option<&str>) -> Result<Worktree> {
        let holds = |number: &u32, key: &str| Inventory::held_key(&self.path(*number)) == key;
        let kept = self.existing(Purpose::Check).find(|number| {
            spared.is_some_and(|key| holds(number, key))
                && !cargo_target::is_in(&self.path(*number))
        });
        let others = (Purpose::Check as u32..).step_by(2).filter(|number| Some(*number) != kept);
        self.first_free(
            self.existing(Purpose::Check).filter(|number| holds(number, wanted)).chain(others),
            "check",
        )
    }

    pub(crate) fn holders_of(&self, setup_key: &str) -> impl Iterator<Item = PathBuf> {
        let paths = self.existing(Purpose::Check).map(|number| self.path(number));
        paths.filter(move |path| Inventory::held_key(path) == setup_key)
    }

    /// Gives an agent's new worktree the compiled dependencies of another agent's.
    pub fn warm_up(&self, worktree: &Worktree) -> Result<()> {
        let others = self.existing(Purpose::Agent).map(|number| self.path(number));
        match others
            .filter(|other| other != worktree.path())
            .find(|other| cargo_target::is_in(other))
        {
            Some(other) if !cargo_target::is_in(worktree.path()) => {
                cargo_target::copy(&other.join("tree"), &worktree.tree())
            }
            _ => Ok(()),
        }
    }

    /// Empties the idle worktrees, but for those that a next run would start from:
    /// one for each of `setup_keys`, and an agent's compiled code. None outlasts `age` unused.
    pub fn trim(&self, setup_keys: &[String], age: Duration) -> Result<()> {
        let mut idle = self.idle().collect::<Result<Vec<Worktree>>>()?;
        idle.sort_by_key(Worktree::number);
        let (mut wanted, mut wants_compiled_code) = (BTreeSet::from_iter(setup_keys), true);
        let mut spare = Vec::new();
        for worktree in idle {
            let is_old = worktree
                .path()
                .join("user")
                .metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|unused| unused > age));
            let is_kept = if worktree.number() % 2 == Purpose::Check as u32 {
                wanted.remove(&Inventory::held_key(worktree.path()))
                    || (worktree.number() == 1 && cargo_target::is_in(worktree.path()))
            } else {
                cargo_target::is_in(worktree.path()) && std::mem::take(&mut wants_compiled_code)
            };
            if (is_old || !is_kept) && worktree.unsaved()?.is_none() {
                spare.push(worktree);
            }
        }
        std::thread::scope(|scope| {
            let workers: Vec<_> =
                spare.iter().map(|worktree| scope.spawn(|| worktree.empty())).collect();
            workers.into_iter().flat_map(|worker| worker.join()).collect()
        })
    }

    fn existing(&self, purpose: Purpose) -> impl Iterator<Item = u32> {
        (purpose as u32..).step_by(2).take_while(|number| self.path(*number).exists())
    }

    fn first_free(&self, numbers: impl Iterator<Item = u32>, user: &str) -> Result<Worktree> {
        for number in numbers {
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
