//! What the person's repository says about how it is worked on.

use rota_core::CommitId;
use rota_core::text::headline;

use crate::{Checkout, Result};

impl Checkout {
    /// The subjects of the latest commits up to `base`.
    pub fn subjects(&self, base: Option<&CommitId>) -> Result<Vec<String>> {
        let Some(base) = base else { return Ok(Vec::new()) };
        let log = self.git().text(&[
            "log",
            "-5",
            "--no-merges",
            "--no-show-signature",
            "--format=%s",
            base,
        ])?;
        Ok(log.lines().map(|subject| headline(subject, 80)).collect())
    }

    /// The folder of its git hooks, from the root, if a commit could change that.
    pub fn hooks_folder(&self) -> Result<Option<String>> {
        if !self.is_repository() {
            return Ok(None);
        }
        let folder = self.git_path("hooks")?;
        let inside = folder
            .strip_prefix(&self.root)
            .ok()
            .filter(|it| it.file_name().is_some() && !it.starts_with(".git"));
        Ok(inside.map(|folder| folder.to_string_lossy().into_owned()))
    }

    pub fn is_dirty(&self) -> Result<bool> {
        Ok(self.head()?.is_some() && !self.uncommitted()?.is_empty())
    }

    /// Whether `HEAD` is at or after `commit`. A folder that is no repository has only its files.
    pub fn has_in_history(&self, commit: &CommitId) -> Result<bool> {
        if self.head()?.is_none() {
            return Ok(true);
        }
        Ok(self.git().ask(&["merge-base", "--is-ancestor", commit, "HEAD"])?.is_some())
    }
}
