//! A worktree from before the machine went down. Files that were written in its last half minute
//! may be empty, cut short or full of zeros, whether Rota checked them out or the agent wrote them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_sandbox::files::{put, remove, resolve};

use crate::git::{Git, is_folder};
use crate::{Repo, Result, Unsaved, Worktree};

/// The worktree's file that holds the [`mount_id`] under which it was last used.
pub(crate) const MOUNT: &str = "mount";

/// A disk loses whole blocks, whose size is a multiple of this.
pub(crate) const BLOCK: usize = 4096;

/// Differs after the machine has restarted, or the filesystem of `folder` was mounted again.
#[cfg(target_os = "linux")]
pub(crate) fn mount_id(folder: &Path) -> Result<String> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
    // `STATX_MNT_ID_UNIQUE`. Linux before 6.8 gives an id that it may use again.
    let wanted = StatxFlags::MNT_ID | StatxFlags::from_bits_retain(0x4000);
    let mount = statx(CWD, folder, AtFlags::empty(), wanted).map_or(0, |state| state.stx_mnt_id);
    Ok(format!("{} {mount}", fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim()))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn mount_id(_folder: &Path) -> Result<String> {
    let boot = std::process::Command::new("/usr/sbin/sysctl")
        .args(["-n", "kern.bootsessionuuid"])
        .output()?;
    Ok(String::from_utf8_lossy(&boot.stdout).into_owned())
}

/// When the file or its name last changed, in nanoseconds. No process can set this.
pub(crate) fn changed_at(state: &std::fs::Metadata) -> i64 {
    state.ctime() * 1_000_000_000 + state.ctime_nsec()
}

impl Worktree {
    /// For a worktree with no unsaved work: its files and caches may be damaged, and can be made again.
    pub(crate) fn empty_after_a_restart(&self) -> Result<()> {
        let mount = mount_id(&self.path)?;
        if fs::read_to_string(self.path.join(MOUNT)).unwrap_or_default() != mount {
            self.empty()?;
            put(&self.path, MOUNT, mount)?;
        }
        Ok(())
    }

    /// Puts each damaged file back as the job found it. Returns those that its agent had written,
    /// or `None` if there is no sign that the machine went down.
    pub(crate) fn repair(&self, repo: &Repo, unsaved: &Unsaved) -> Result<Option<Vec<String>>> {
        if unsaved.mount == Some(mount_id(&self.path)?) {
            return Ok(None);
        }
        fs::create_dir_all(self.tree())?;
        let repair = |git: Git, index: PathBuf, folder: &Path, start: &str| {
            [index.with_extension("lock"), index].iter().try_for_each(|file| remove(file))?;
            git.run(&["read-tree", start])?;
            Repair { worktree: self, repo, unsaved, git, folder, start }.run()
        };
        let mut damaged = repair(self.git(repo), self.index(), Path::new(""), unsaved.start())?;
        for (position, submodule) in unsaved.submodules.iter().enumerate() {
            if let Some(git) = self.submodule_git(repo, position, &submodule.path) {
                let index = self.submodule_index(position);
                damaged.extend(repair(git, index, &submodule.path, &submodule.tree)?);
            }
        }
        Ok((unsaved.mount.is_some() || !damaged.is_empty()).then_some(damaged))
    }
}

/// The repair of a worktree, or of a submodule in one.
struct Repair<'a> {
    worktree: &'a Worktree,
    repo: &'a Repo,
    unsaved: &'a Unsaved,
    /// Its index holds `start`.
    git: Git,
    /// From the worktree's root. Other paths are from this folder.
    folder: &'a Path,
    start: &'a str,
}

impl Repair<'_> {
    fn run(&self) -> Result<Vec<String>> {
        let (mut damaged, mut deleted) = (Vec::new(), Vec::new());
        self.git.output(&["update-index", "-q", "--ignore-submodules", "--refresh"])?;
        for path in self.git.paths(&["diff-files", "--name-only", "-z", "--ignore-submodules"])? {
            let exists = self.file(&path).symlink_metadata().is_ok();
            if self.is_untouched(&path) || self.is_damaged(&path) {
                damaged.push(path);
            } else if !exists {
                deleted.push(path);
            }
        }
        let mut lost = self.put_back(&damaged)?;
        // Only now are the ignore files whole, by which git tells what is new.
        let mut new = self.git.untracked()?;
        new.retain(|path| !is_folder(path) && self.is_damaged(path));
        // Setup's files land only if the agent has edited them, and damage must not pass for that.
        for path in self.unsaved.made.keys().filter_map(|path| path.strip_prefix(self.folder).ok())
        {
            if self.unsaved.is_older(&self.file(path)) {
                remove(&self.file(path))?;
            } else if self.is_damaged(path) {
                new.push(path.to_owned());
            }
        }
        for path in &new {
            lost.push(self.keep(path)?);
            remove(&self.file(path))?;
        }
        // A deleted file may have been moved to one of those, and would then be gone altogether.
        if !new.is_empty() {
            deleted.retain(|path| {
                path.ancestors().all(|up| self.file(up).is_dir() || !self.file(up).exists())
            });
            lost.extend(self.put_back(&deleted)?);
        }
        Ok(lost)
    }

    /// Returns the names of those that the agent had touched.
    fn put_back(&self, paths: &[PathBuf]) -> Result<Vec<String>> {
        let is_touched =
            |path: &&PathBuf| !self.is_untouched(path) && !self.unsaved.is_older(&self.file(path));
        let touched =
            paths.iter().filter(is_touched).map(|path| self.keep(path)).collect::<Result<_>>()?;
        let git = self.git.input_paths(paths);
        git.run(&["checkout-index", "--force", "--index", "-z", "--stdin"])?;
        Ok(touched)
    }

    /// Keeps what is left of a file, and returns its name.
    fn keep(&self, path: &Path) -> Result<String> {
        let (file, name) = (self.file(path), self.folder.join(path));
        if file.symlink_metadata().is_ok_and(|state| state.is_file() && state.len() > 0) {
            fs::copy(file, self.repo.keeping_place(self.unsaved.job, &name)?)?;
        }
        Ok(name.display().to_string())
    }

    fn file(&self, path: &Path) -> PathBuf {
        self.worktree.tree().join(self.folder).join(path).components().collect()
    }

    fn is_untouched(&self, path: &Path) -> bool {
        self.unsaved.is_untouched(&self.file(Path::new("")), &self.file(path))
    }

    fn is_damaged(&self, path: &Path) -> bool {
        let file = self.file(path);
        if resolve(&file) != file || !file.is_file() {
            return false;
        }
        let Ok(bytes) = fs::read(file) else { return false };
        let is_zeroed =
            |bytes: &[u8]| bytes.chunks(BLOCK).any(|block| block.iter().all(|byte| *byte == 0));
        // A sound file may be of whole blocks, or have zeros. Then the agent only writes it again.
        bytes.len() % BLOCK == 0
            || (is_zeroed(&bytes)
                && !is_zeroed(&self.repo.read(self.start, path).unwrap_or_default()))
    }
}
