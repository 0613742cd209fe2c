//! A snapshot can show that a worktree holds its tree and nothing else. The next checkout then
//! need not look at every file again.

use std::sync::LazyLock;

use crate::changes::differences;
use crate::{Repo, Result, Slot};

const MEMO: &str = "tidy";

/// The memo is not synced, so only the process that wrote it believes it.
static WITNESS: LazyLock<String> = LazyLock::new(|| format!("{} ", uuid::Uuid::new_v4()));

impl Slot {
    pub(crate) fn note_tidy(&self, tree: &str) -> Result<()> {
        Ok(fs_err::write(self.path.join(MEMO), WITNESS.clone() + tree)?)
    }

    /// The tree that the worktree is known to hold. Whoever asks is about to change that.
    pub(crate) fn take_tidy(&self) -> Result<Option<String>> {
        let memo = fs_err::read_to_string(self.path.join(MEMO)).unwrap_or_default();
        if !memo.is_empty() {
            fs_err::write(self.path.join(MEMO), "")?;
        }
        Ok(memo.strip_prefix(&*WITNESS).map(str::to_owned))
    }

    /// Changes only the files that differ. False if that is not enough.
    pub(crate) fn switch(&self, repo: &Repo, from: &str, to: &str) -> Result<bool> {
        let files = differences(&repo.objects()?, from, to)?;
        // What was ignored may no longer be.
        if files.iter().any(|file| file.path.ends_with(".gitignore")) {
            return Ok(false);
        }
        Ok(files.is_empty() || self.git(repo).run(&["read-tree", "-m", "-u", from, to]).is_ok())
    }
}
