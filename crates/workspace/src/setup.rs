//! What the project's setup left in a slot, which is neither an agent's work nor a check's output.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rota_core::detect;

use crate::slot::ignore_pattern;
use crate::{Repo, Result, Slot};

const STAMP: &str = "setup";
/// An ignore file, for what setup made that the project does not ignore.
pub(crate) const IGNORED: &str = "ignored";
/// The same files, as JSON.
const MADE: &str = "made";
/// Patterns for all that was ignored once setup had run.
const INSTALLED: &str = "installed";

/// Their tools know what in them is stale.
const SOUND_CACHES: [&str; 3] = ["target/", "node_modules/", ".venv/"];

impl Slot {
    /// What setup last succeeded for; empty if it must run.
    pub fn setup_stamp(&self) -> String {
        self.memo(STAMP)
    }

    pub fn forget_setup(&self) -> Result<()> {
        self.set_memo(STAMP, "")
    }

    /// The tracked files whose names pass `matters`, with their hashes.
    pub fn fingerprint(&self, repo: &Repo, matters: impl Fn(&str) -> bool) -> Result<String> {
        let entries = self.git(repo).bytes(&["ls-files", "-z", "--stage"])?;
        let entries = crate::git::fields(&entries).map(String::from_utf8_lossy);
        Ok(entries
            .filter(|entry| entry.split_once('\t').is_some_and(|(_, path)| matters(path)))
            .collect::<Vec<_>>()
            .join("\n"))
    }

    /// Follows setup, so that nothing it made or changed counts as an agent's work.
    pub fn record_setup(&self, repo: &Repo, outputs: &[String], stamp: &str) -> Result<()> {
        let git = self.git(repo);
        let mut ignored = self.memo(IGNORED) + &outputs.join("\n") + "\n";
        self.set_memo(IGNORED, &ignored)?;
        let untracked = git.untracked()?;
        ignored.extend(untracked.iter().map(|path| ignore_pattern(path) + "\n"));
        self.set_memo(IGNORED, &ignored)?;
        self.write_view_ignores(repo)?;
        let made: Vec<_> = self
            .made()
            .iter()
            .chain(&untracked)
            .map(|path| path.to_string_lossy().into_owned())
            .collect();
        self.set_memo(MADE, &serde_json::Value::from(made).to_string())?;
        let installed = git.paths(&[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ])?;
        self.set_memo(
            INSTALLED,
            &installed.iter().map(|path| ignore_pattern(path) + "\n").collect::<String>(),
        )?;
        git.run(&["checkout-index", "--all", "--force", "--index"])?;
        self.set_memo(STAMP, stamp)
    }

    fn made(&self) -> Vec<PathBuf> {
        serde_json::from_str(&self.memo(MADE)).unwrap_or_default()
    }

    /// The hashes of setup's files that an agent might mean to edit. Tools rewrite lockfiles unasked.
    pub(crate) fn hash_made(&self, repo: &Repo) -> Result<BTreeMap<PathBuf, String>> {
        let mut made = self.made();
        made.retain(|path| !detect::is_lockfile(&path.to_string_lossy()));
        self.git(repo).hash_bytes(&self.tree(), &made)
    }

    /// Removes the output of earlier checks, on which a tree that lacks a source could pass.
    /// `tree` is about to be checked out.
    pub(crate) fn remove_check_output(&self, repo: &Repo, tree: &str) -> Result<()> {
        let (git, mut installed) = (self.git(repo), self.memo(INSTALLED));
        // Setup may build too, and so leave the output of a file that is now gone.
        let is_sound = |pattern: &str| {
            SOUND_CACHES.iter().any(|cache| pattern.ends_with(cache))
                || detect::is_lockfile(pattern)
        };
        if !installed.lines().all(is_sound)
            && !git
                .bytes(&["diff-index", "--cached", "--name-only", "--diff-filter=A", tree])?
                .is_empty()
        {
            installed.clear();
            self.set_memo(INSTALLED, "")?;
            self.forget_setup()?;
        }
        if self.index().exists() {
            let kept = installed.lines().chain(SOUND_CACHES).flat_map(|pattern| ["-e", pattern]);
            git.run(&["clean", "-ffdxq"].into_iter().chain(kept).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}
