//! Brings a check's worktree back to a fresh checkout with its setup, before each command.
//!
//! The inventory lists every file that the checkout and the setup made, with its change time,
//! which no process can set. Whatever else is found there is removed. If a file of the setup is
//! changed or gone, setup runs again. An inventory that is lost therefore costs only time.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::{CommitId, ecosystem};
use rota_sandbox::DOWNLOADS;
use rota_sandbox::files::remove;
use serde::{Deserialize, Serialize};

use crate::{Repo, Result, Worktree, cargo_target, environment};

const HELD: &str = "held";
const FILE: &str = "inventory.json";

/// A hash of a file's path and state.
pub(crate) type Stamp = u64;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Inventory {
    tree: String,
    checkout: HashSet<Stamp>,
    /// What the setup ran for; `None` if it has to run again.
    pub setup_key: Option<String>,
    pub setup: HashSet<Stamp>,
    /// The files of the setup that hold the worktree's path.
    pub located: HashSet<Stamp>,
    /// What the download caches held when setup had run.
    pub cached: HashSet<Stamp>,
    /// The unpacked sources of dependencies.
    downloads: HashSet<Stamp>,
}

impl Worktree {
    /// Makes the worktree hold `tree` on `head`, and nothing that an earlier command left. Returns
    /// whether what setup made for `setup_key` is there too.
    pub fn restore(
        &mut self,
        repo: &Repo,
        head: &CommitId,
        tree: &str,
        setup_key: &str,
    ) -> Result<bool> {
        let tree = &repo.tree_of(tree)?;
        self.empty_for_other_line_endings(repo)?;
        // The last command may have left the folder in a state that cannot be mended.
        self.try_to_restore(repo, head, tree, setup_key).or_else(|_| {
            self.empty()?;
            self.try_to_restore(repo, head, tree, setup_key)
        })
    }

    fn try_to_restore(
        &mut self,
        repo: &Repo,
        head: &CommitId,
        tree: &str,
        setup_key: &str,
    ) -> Result<bool> {
        let mut inventory = self.inventory();
        let downloads = list(&self.unpacked(), true)?;
        if inventory.downloads.is_subset(&stamps(&downloads)) {
            remove_unless(&downloads, |stamp| inventory.downloads.contains(stamp))?;
        } else {
            // A dependency's source was edited, and may have been compiled since.
            self.empty()?;
            inventory = Inventory::default();
        }
        if inventory.setup_key.as_deref() != Some(setup_key) {
            inventory.forget_setup();
        }
        loop {
            let found = list(&self.work_folders(), inventory.tree == tree)?;
            remove_unless(&found, |stamp| {
                inventory.checkout.contains(stamp) || inventory.setup.contains(stamp)
            })?;
            self.read_tree(repo, tree)?;
            self.check_out_submodules(repo)?;
            self.write_view(repo, head)?;
            let present = stamps(&list(&self.work_folders(), true)?);
            tree.clone_into(&mut inventory.tree);
            inventory.checkout = &present - &inventory.setup;
            if inventory.setup.is_subset(&present) {
                break;
            }
            inventory.forget_setup();
        }
        self.save_inventory(&inventory)?;
        if inventory.setup_key.is_none() {
            self.copy_included(repo)?;
        }
        Ok(inventory.setup_key.is_some())
    }

    /// Follows the setup, or stands for one where there is none. `setup_key` is `None` if it failed.
    pub fn record_check_setup(&self, setup_key: Option<&str>) -> Result<()> {
        let mut inventory = self.inventory();
        let found = list(&self.work_folders(), true)?;
        let present = stamps(&found);
        inventory.setup = &present - &inventory.checkout;
        // The next checkout undoes what setup has done to tracked files, so it must then run again.
        if inventory.checkout.is_subset(&present) {
            inventory.setup_key = setup_key.map(str::to_owned);
            let made = found.iter().filter(|(_, stamp)| inventory.setup.contains(stamp));
            inventory.located = environment::located(made, &self.path);
            inventory.cached = stamps(&list(&[self.caches().join(DOWNLOADS)], true)?);
        }
        // The stamps of sources that setup has edited stay, so that the next restore misses them.
        inventory.downloads.extend(stamps(&list(&self.unpacked(), true)?));
        self.save_inventory(&inventory)
    }

    fn work_folders(&self) -> Vec<PathBuf> {
        vec![self.tree(), self.home()]
    }

    fn unpacked(&self) -> Vec<PathBuf> {
        let downloads = self.caches().join(DOWNLOADS);
        ecosystem::all(|ecosystem| ecosystem.unpacked)
            .map(|folder| downloads.join(folder))
            .collect()
    }

    fn inventory(&self) -> Inventory {
        Inventory::read(&self.path)
    }

    fn save_inventory(&self, inventory: &Inventory) -> Result<()> {
        let json = serde_json::to_vec(inventory).map_err(std::io::Error::from)?;
        // Other jobs read it while they copy the setup.
        fs::write(self.path.join("inventory.new"), json)?;
        fs::rename(self.path.join("inventory.new"), self.path.join(FILE))?;
        self.set_memo(HELD, inventory.setup_key.as_deref().unwrap_or_default())
    }
}

impl Inventory {
    pub fn read(worktree: &Path) -> Self {
        serde_json::from_slice(&fs::read(worktree.join(FILE)).unwrap_or_default())
            .unwrap_or_default()
    }

    /// The key of the setup that a worktree is likely to hold, without reading its whole inventory.
    pub fn held_key(worktree: &Path) -> String {
        fs::read_to_string(worktree.join("memos").join(HELD)).unwrap_or_default()
    }

    fn forget_setup(&mut self) {
        self.setup_key = None;
        self.setup.clear();
    }
}

/// All that is below `folders`, outermost first, except for the compiled code that may be reused.
pub(crate) fn list(folders: &[PathBuf], is_same_tree: bool) -> Result<Vec<(PathBuf, Stamp)>> {
    let (mut entries, mut pending) = (Vec::new(), Vec::new());
    let (mut reusable, mut around_reusable) = (HashSet::new(), HashSet::new());
    for folder in folders.iter().filter(|folder| folder.symlink_metadata().is_ok()) {
        // Nothing may be removed through a link that a command has put in a folder's place.
        if rota_sandbox::files::resolve(folder) != *folder {
            return Err(std::io::Error::other(format!("{} is a link", folder.display())).into());
        }
        pending.push(folder.clone());
    }
    while let Some(folder) = pending.pop() {
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            let (path, state) = (entry.path(), entry.metadata()?);
            if reusable.contains(&path) && !state.is_symlink() {
                continue;
            }
            if state.is_dir() {
                for kept in cargo_target::reusable(&path, is_same_tree) {
                    around_reusable.extend(
                        kept.ancestors()
                            .take_while(|up| up.starts_with(&path))
                            .skip(1)
                            .map(Path::to_owned),
                    );
                    reusable.insert(kept);
                }
                pending.push(path.clone());
            }
            if !around_reusable.contains(&path) {
                entries.push((path.clone(), stamp(&path, &state)));
            }
        }
    }
    Ok(entries)
}

/// A folder's times change with its entries, which have stamps of their own.
pub(crate) fn stamp(path: &Path, state: &std::fs::Metadata) -> Stamp {
    let mut hasher = DefaultHasher::new();
    (path, state.mode()).hash(&mut hasher);
    if !state.is_dir() {
        (state.ino(), state.len(), state.ctime(), state.ctime_nsec()).hash(&mut hasher);
    }
    hasher.finish()
}

fn stamps(entries: &[(PathBuf, Stamp)]) -> HashSet<Stamp> {
    entries.iter().map(|(_, stamp)| *stamp).collect()
}

fn remove_unless(entries: &[(PathBuf, Stamp)], is_kept: impl Fn(&Stamp) -> bool) -> Result<()> {
    let mut unknown = entries.iter().filter(|(_, stamp)| !is_kept(stamp));
    Ok(unknown.try_for_each(|(path, _)| remove(path))?)
}
