//! Copies what setup has made in a check's worktree into another worktree, so that setup runs once.
//!
//! A check may be running there meanwhile. So a file is taken only if it still has the stamp that
//! setup left it with, before and after it is read. Nothing is ever copied from an agent's worktree
//! into a check's.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use memchr::memmem;
use rota_core::ecosystem;
use rota_sandbox::DOWNLOADS;
use rota_sandbox::files::{remove, vacate};

use crate::inventory::{self, Inventory, Stamp};
use crate::{Pool, Result, Worktree};

/// What a setup has made, in a check's worktree that may be in use.
pub struct Environment {
    worktree: PathBuf,
    inventory: Inventory,
}

impl Pool {
    pub fn has_environment(&self, setup_key: &str) -> bool {
        self.holders_of(setup_key).next().is_some()
    }

    pub fn environment(&self, setup_key: &str) -> Option<Environment> {
        let worktree = self.holders_of(setup_key).next()?;
        let inventory = Inventory::read(&worktree);
        (inventory.setup_key.as_deref() == Some(setup_key))
            .then_some(Environment { worktree, inventory })
    }
}

impl Environment {
    /// Returns false if the copy would not be faithful, and leaves none of it then. `caches` are
    /// those that commands in `worktree` use.
    pub fn copy_to(&self, worktree: &Worktree, caches: &Path) -> Result<bool> {
        let found = inventory::list(&["tree", "home"].map(|name| self.worktree.join(name)), true);
        let mut made = found.unwrap_or_default();
        made.retain(|(_, stamp)| self.inventory.setup.contains(stamp));
        // Poetry, Pipenv and Hatch name an environment outside the tree by a hash of the tree's path.
        let (home, poetry) = (
            self.worktree.join("home"),
            self.worktree.join("caches").join(DOWNLOADS).join("poetry/virtualenvs"),
        );
        let has_hashed_name =
            made.iter().any(|(path, _)| path.starts_with(&home) && path.ends_with("pyvenv.cfg"))
                || std::fs::read_dir(poetry).is_ok_and(|mut entries| entries.next().is_some());
        if made.len() != self.inventory.setup.len() || has_hashed_name {
            return Ok(false);
        }
        let place = |path: &Path| path.strip_prefix(&self.worktree).unwrap_or(path).to_owned();
        let paths: HashSet<&Path> = made.iter().map(|(path, _)| path.as_path()).collect();
        let tops = paths.iter().filter(|path| !path.parent().is_some_and(|up| paths.contains(up)));
        let tops: Vec<PathBuf> =
            tops.map(|top| vacate(worktree.path(), &place(top))).collect::<io::Result<_>>()?;
        let moves = [
            (self.worktree.join("caches"), caches.to_owned()),
            (self.worktree.clone(), worktree.path().to_owned()),
        ];
        let copy = |(path, stamp): &(PathBuf, Stamp)| {
            let moves = if self.inventory.located.contains(stamp) { &moves[..] } else { &[] };
            copy_entry(path, *stamp, &worktree.path().join(place(path)), moves)
        };
        let is_whole = made.iter().try_for_each(copy).is_ok();
        if !is_whole {
            tops.iter().try_for_each(|top| remove(top))?;
        }
        Ok(is_whole)
    }

    /// Adds to `caches` the downloads that setup has left, and that are missing there.
    pub fn copy_downloads(&self, caches: &Path, takes_archives: bool) -> Result<()> {
        let (from, to) = (self.worktree.join("caches").join(DOWNLOADS), caches.join(DOWNLOADS));
        let archives: Vec<PathBuf> =
            ecosystem::all(|it| it.archives).map(|name| from.join(name)).collect();
        let folders = std::fs::read_dir(&from)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir()));
        let folders: Vec<PathBuf> = folders
            .map(|it| it.path())
            .filter(|it| takes_archives || !archives.contains(it))
            .collect();
        let moves = [(from.clone(), to.clone())];
        for (path, stamp) in inventory::list(&folders, true).unwrap_or_default() {
            let (Ok(name), Ok(state)) = (path.strip_prefix(&from), path.symlink_metadata()) else {
                continue;
            };
            let is_there = |old: Metadata| {
                old.file_type() == state.file_type() && (!old.is_file() || old.len() == state.len())
            };
            if self.inventory.cached.contains(&stamp)
                && !to.join(name).symlink_metadata().is_ok_and(is_there)
            {
                let copy = vacate(&to, name)?;
                // A tool downloads again what its cache lacks.
                copy_entry(&path, stamp, &copy, if state.is_symlink() { &moves } else { &[] })
                    .or_else(|_| remove(&copy))?;
            }
        }
        Ok(())
    }
}

/// The stamps of those `entries` that hold the path of their `worktree`, which a copy must rewrite.
pub(crate) fn located<'a>(
    entries: impl Iterator<Item = &'a (PathBuf, Stamp)>,
    worktree: &Path,
) -> HashSet<Stamp> {
    let own = worktree.join("");
    let finder = memmem::Finder::new(own.as_os_str().as_bytes());
    let mut known: HashMap<u64, bool> = HashMap::new();
    let mut is_located = |path: &Path| -> io::Result<bool> {
        let state = path.symlink_metadata()?;
        // Python corrects a compiled module's own path, and compiles one again whose source is newer.
        if !state.is_file() || path.extension().is_some_and(|ending| ending == "pyc") {
            return Ok(state.is_symlink());
        }
        if let Some(answer) = known.get(&state.ino()) {
            return Ok(*answer);
        }
        let answer = holds(&mut File::open(path)?, &finder)?;
        known.insert(state.ino(), answer);
        Ok(answer)
    };
    entries.filter(|(path, _)| is_located(path).unwrap_or(true)).map(|(_, stamp)| *stamp).collect()
}

fn holds(file: &mut File, finder: &memmem::Finder<'_>) -> io::Result<bool> {
    const PIECE_BYTES: u64 = 1 << 20;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(PIECE_BYTES) as usize + 1);
    while file.take(PIECE_BYTES).read_to_end(&mut bytes)? > 0 {
        if finder.find(&bytes).is_some() {
            return Ok(true);
        }
        bytes.drain(..bytes.len().saturating_sub(finder.needle().len()));
    }
    Ok(false)
}

/// Copies a file, a link or an empty folder that has `stamp`. In it, each path that starts with the
/// first folder of a move starts with the second.
pub(crate) fn copy_entry(
    from: &Path,
    stamp: Stamp,
    to: &Path,
    moves: &[(PathBuf, PathBuf)],
) -> io::Result<()> {
    let verify = |state: &Metadata| {
        if inventory::stamp(from, state) == stamp {
            Ok(())
        } else {
            Err(io::Error::other("it has changed"))
        }
    };
    let state = from.symlink_metadata()?;
    verify(&state)?;
    if state.is_dir() {
        std::fs::create_dir(to)?;
        return std::fs::set_permissions(to, std::fs::Permissions::from_mode(state.mode() | 0o700));
    }
    if state.is_symlink() {
        let target = relocate(std::fs::read_link(from)?.into_os_string().into_vec(), moves)?;
        return std::os::unix::fs::symlink(std::ffi::OsString::from_vec(target), to);
    }
    if !state.is_file() {
        return Ok(());
    }
    // A pipe that has just been put in the file's place must not hang this.
    let mut source = File::options()
        .read(true)
        .custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32)
        .open(from)?;
    verify(&source.metadata()?)?;
    let mut copy =
        File::options().write(true).create_new(true).mode(state.mode() & 0o777).open(to)?;
    if moves.is_empty() {
        // Where the file system can, this shares the blocks until either file is written.
        io::copy(&mut source, &mut copy)?;
    } else {
        let mut bytes = Vec::new();
        source.read_to_end(&mut bytes)?;
        io::Write::write_all(&mut copy, &relocate(bytes, moves)?)?;
    }
    // What was compiled from a file that is now rewritten must not count as fresh.
    copy.set_modified(
        state.modified()? + Duration::from_secs(if moves.is_empty() { 0 } else { 2 }),
    )?;
    verify(&source.metadata()?)
}

fn relocate(mut bytes: Vec<u8>, moves: &[(PathBuf, PathBuf)]) -> io::Result<Vec<u8>> {
    let is_binary = bytes.contains(&0);
    for (old, new) in moves {
        let [old, new] = [old, new].map(|path| path.join("").into_os_string().into_vec());
        let places: Vec<usize> = memmem::find_iter(&bytes, &old).collect();
        if is_binary && old.len() != new.len() && !places.is_empty() {
            return Err(io::Error::other("a program holds a path, which cannot change its length"));
        }
        let (mut moved, mut done) = (Vec::with_capacity(bytes.len()), 0);
        for place in places {
            moved.extend([&bytes[done..place], &new].concat());
            done = place + old.len();
        }
        moved.extend(&bytes[done..]);
        bytes = moved;
    }
    Ok(bytes)
}
