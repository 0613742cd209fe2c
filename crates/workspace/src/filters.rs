//! The person's clean and smudge filters, such as git-crypt's.
//!
//! Rota runs none but LFS's, since an agent could change their scripts. A file that one of them
//! should have encoded must therefore not land unseen.

use rota_core::job::{FileChange, SetAside};

use crate::{Checkout, Repo, Result, git};

impl Checkout {
    pub(crate) fn filters(&self) -> Result<Vec<String>> {
        if !self.is_repository() {
            return Ok(Vec::new());
        }
        let keys = r"^filter\..*\.(clean|process)$";
        let keys = self.git().ask(&["config", "--name-only", "--get-regexp", keys])?;
        let names = keys.iter().flat_map(|keys| keys.lines());
        let names = names.filter_map(|key| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0));
        Ok(names.filter(|name| *name != "lfs").map(str::to_owned).collect())
    }
}

impl Repo {
    /// The changed files that the person's git would have passed through a filter.
    pub(crate) fn unfiltered(&self, changes: &[FileChange]) -> Result<Vec<SetAside>> {
        if self.origin.filters.is_empty() {
            return Ok(Vec::new());
        }
        let written = changes.iter().filter(|change| !change.is_gone).map(|change| &change.path);
        let git = self.checkout().git().input_paths(written);
        let output = git.bytes(&["check-attr", "-z", "--stdin", "filter"])?;
        let fields: Vec<_> = git::fields(&output).map(String::from_utf8_lossy).collect();
        let filtered = fields
            .chunks_exact(3)
            .filter(|it| self.origin.filters.iter().any(|name| *name == it[2]));
        let aside = |entry: &[std::borrow::Cow<'_, str>]| SetAside {
            path: entry[0].to_string(),
            note: format!(
                "{} belongs to the git filter `{}`, which Rota does not run; approving commits it unfiltered, as the agent wrote it",
                entry[0], entry[2]
            ),
            is_left_out: true,
        };
        Ok(filtered.map(aside).collect())
    }
}
