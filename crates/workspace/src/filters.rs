//! The person's clean and smudge filters, such as git-crypt's.
//!
//! Rota runs none but LFS's, since an agent could change their scripts. A file that one of them
//! should have encoded must therefore not land unseen.

use std::collections::BTreeMap;

use rota_core::job::SetAside;

use crate::changes::differences;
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
    /// The files that `commit` writes, and that the person's git would pass through a filter.
    pub(crate) fn unfiltered(&self, base: &str, commit: &str) -> Result<Vec<SetAside>> {
        if self.origin.filters.is_empty() {
            return Ok(Vec::new());
        }
        let mut written = differences(&self.objects()?, base, commit)?;
        written.retain(|file| file.new.is_some());
        // The commit may bring rules of its own, and the person have some that are in no commit.
        let scratch = tempfile::tempdir_in(&self.path)?;
        let own = self.git().env("GIT_INDEX_FILE", scratch.path().join("index"));
        own.run(&["read-tree", commit])?;
        let mut filtered = BTreeMap::new();
        for (git, source) in [(own, "--cached"), (self.checkout().git(), "--no-cached")] {
            let git = git.input_paths(written.iter().map(|file| &file.path));
            let output = git.bytes(&["check-attr", source, "-z", "--stdin", "filter"])?;
            let fields: Vec<_> = git::fields(&output).map(String::from_utf8_lossy).collect();
            let pairs =
                fields.chunks_exact(3).map(|entry| (entry[0].to_string(), entry[2].to_string()));
            filtered.extend(pairs.filter(|(_, filter)| self.origin.filters.contains(filter)));
        }
        let aside = |(path, filter)| SetAside {
            note: format!(
                "{path} belongs to the git filter `{filter}`, which Rota does not run; approving commits it unfiltered, as the agent wrote it"
            ),
            path,
            is_left_out: true,
            copy: None,
        };
        Ok(filtered.into_iter().map(aside).collect())
    }
}
