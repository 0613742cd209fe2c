//! Takes back a merge that stopped halfway through the person's files, as on a full disk or at Ctrl-C.
//!
//! A journal is written before the first file. While it is there, each file that holds the merge's
//! version, or the start of one, is known to be the merge's doing and not the person's.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err as fs;
use rota_core::CommitId;
use rota_sandbox::files::remove;
use serde::{Deserialize, Serialize};

use crate::changes::{Difference, differences};
use crate::git::Git;
use crate::left_out::is_behind_no_link;
use crate::power_cut::BLOCK;
use crate::{Error, Repo, Result, durable};

const JOURNAL: &str = "merging.json";
/// The merge's git takes its locks at once. A later lock is some other git's.
const LOCKING_TIME: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Journal {
    /// The files that differ between these two were all as in `from`.
    from: CommitId,
    to: CommitId,
    head: Option<CommitId>,
}

impl Repo {
    /// Has `update` change the checkout's files from those of one commit to those of another.
    pub(crate) fn all_or_nothing(
        &self,
        from: &CommitId,
        head: Option<&CommitId>,
        to: &CommitId,
        update: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let journal = Journal { from: from.clone(), to: to.clone(), head: head.cloned() };
        durable::write_json(&self.path.join(JOURNAL), &journal)?;
        match update() {
            Ok(()) => {
                // Git does not sync the files that it checks out.
                let files = differences(&self.objects()?, from, to)?;
                for file in files.iter().filter(|file| file.new.is_some()) {
                    let path = self.checkout().root.join(&file.path);
                    if path.symlink_metadata().is_ok_and(|state| state.is_file()) {
                        crate::sync_folder(&path)?;
                    }
                }
                Ok(durable::remove(&self.path.join(JOURNAL))?)
            }
            Err(error) if self.undo_unfinished_merge().is_ok() => {
                Err(Error::MergeUndone(Box::new(error)))
            }
            Err(error) => Err(Error::MergeHalfDone(Box::new(error))),
        }
    }

    pub(crate) fn undo_unfinished_merge(&self) -> Result<()> {
        let Some(journal) = durable::read_json(&self.path.join(JOURNAL))? else { return Ok(()) };
        self.undo(&journal).map_err(|error| Error::MergeHalfDone(Box::new(error)))?;
        Ok(durable::remove(&self.path.join(JOURNAL))?)
    }

    fn undo(&self, Journal { from, to, head }: &Journal) -> Result<()> {
        let (checkout, objects) = (self.checkout(), self.objects()?);
        let mut files = differences(&objects, from, to)?;
        // What has been committed since stays. That is all of it, if the merge got as far as HEAD.
        if let Some(now) = checkout.head()?.filter(|now| Some(now) != head.as_ref()) {
            let committed = differences(&objects, head.as_ref().unwrap_or(from), &now)?;
            files.retain(|file| committed.iter().all(|other| other.path != file.path));
        }
        let scratch = tempfile::tempdir_in(&self.path)?;
        let git = if checkout.is_repository() {
            self.remove_locks_of_killed_git()?;
            checkout.git()
        } else {
            self.git().work_tree(&checkout.root, &scratch.path().join("index"))
        };
        // New files go first, which on a full disk makes room for the old ones.
        let (mut entries, mut missing) = (Vec::new(), Vec::new());
        for file in &files {
            if !self.is_as_the_merge_left_it(&git, file, [from, to])? {
                continue;
            }
            self.remove_with_empty_folders(&file.path)?;
            let (mode, id) = match file.old {
                Some(old) => (old.mode, old.id.to_string()),
                None => (0, "0".repeat(to.len())),
            };
            let path = file.path.as_os_str().as_bytes();
            entries.extend([format!("{mode:o} {id}\t").as_bytes(), path, b"\0"].concat());
            missing.extend(file.old.map(|_| &file.path));
        }
        git.input(entries).run(&["update-index", "--replace", "-z", "--index-info"])?;
        git.input_paths(missing).run(&["checkout-index", "--force", "--index", "-z", "--stdin"])
    }

    /// False for a file that the person has edited since.
    fn is_as_the_merge_left_it(
        &self,
        git: &Git,
        file: &Difference,
        commits: [&CommitId; 2],
    ) -> Result<bool> {
        let path = self.checkout().root.join(&file.path);
        let found = match path.symlink_metadata() {
            Ok(state) if state.is_file() => fs::read(&path)?,
            Ok(state) if state.is_symlink() => {
                fs::read_link(&path)?.as_os_str().as_bytes().to_vec()
            }
            // A folder in a file's place goes with the last of the merge's files in it.
            Ok(_) => {
                return Ok(walkdir::WalkDir::new(&path).into_iter().flatten().all(|entry| {
                    let inner =
                        entry.path().strip_prefix(&self.checkout().root).unwrap_or(entry.path());
                    entry.file_type().is_dir()
                        || commits.iter().any(|commit| self.read(commit, inner).is_some())
                }));
            }
            Err(_) => return Ok(true),
        };
        // A write that is cut off ends at a block of the disk. A person's edit seldom does.
        let is_version = |bytes: Vec<u8>| {
            bytes == found || (found.len() % BLOCK == 0 && bytes.starts_with(&found))
        };
        if commits.iter().filter_map(|commit| self.read(commit, &file.path)).any(is_version) {
            return Ok(true);
        }
        // Line endings and filters make the file on disk differ from the stored one.
        let filtered = |commit: &&CommitId| {
            git.bytes(&["cat-file", "--filters", &format!("{commit}:{}", file.path.display())]).ok()
        };
        Ok(commits.iter().filter_map(filtered).any(is_version))
    }

    fn remove_with_empty_folders(&self, path: &Path) -> Result<()> {
        let file = |path: &Path| -> PathBuf { self.checkout().root.join(path) };
        if !is_behind_no_link(&file(path)) {
            return Ok(());
        }
        if file(path).symlink_metadata().is_ok_and(|state| !state.is_dir()) {
            fs::remove_file(file(path))?;
        }
        let mut folders = path.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
        // This stops at the first that is not empty.
        let _ = folders.try_for_each(|folder| std::fs::remove_dir(file(folder)));
        Ok(())
    }

    /// Git removes its locks at Ctrl-C, but not when it is killed outright.
    fn remove_locks_of_killed_git(&self) -> Result<()> {
        let (checkout, began) =
            (self.checkout(), fs::metadata(self.path.join(JOURNAL))?.modified()?);
        let branch = checkout.current_branch()?.map(|branch| format!("refs/heads/{branch}"));
        let index_written =
            checkout.git_path("index")?.metadata().and_then(|index| index.modified());
        for name in ["index", "HEAD", "ORIG_HEAD"].into_iter().chain(branch.as_deref()) {
            let lock = checkout.git_path(name)?.with_added_extension("lock");
            let taken = lock.metadata().and_then(|lock| lock.created().or(lock.modified()));
            let Ok(taken) = taken else { continue };
            let is_soon_after =
                |time| taken.duration_since(time).is_ok_and(|delay| delay < LOCKING_TIME);
            // The refs are locked once the files and the index are written.
            let follows_index = index_written.as_ref().is_ok_and(|time| is_soon_after(*time));
            if is_soon_after(began) || (name != "index" && follows_index) {
                remove(&lock)?;
            }
        }
        Ok(())
    }
}
