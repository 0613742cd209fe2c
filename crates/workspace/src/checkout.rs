//! The person's own copy of the project.

use std::path::{Path, PathBuf};

use rota_core::CommitId;
use serde::{Deserialize, Serialize};

use crate::git::{self, Git};
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub root: PathBuf,
    /// What all worktrees of the repository share. `None` for a folder that is no repository.
    pub common_dir: Option<PathBuf>,
}

impl Checkout {
    /// The repository around `folder`, or else the folder itself.
    pub fn find(folder: &Path) -> Result<Self> {
        let folder = fs_err::canonicalize(folder)?;
        let arguments =
            ["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"];
        let output = Git::persons(&folder).env("LC_ALL", "C").output(&arguments)?;
        let text = String::from_utf8_lossy(&output.stdout);
        match text.trim_end().split_once('\n') {
            Some((root, common_dir)) if output.status.success() => {
                Ok(Self { root: root.into(), common_dir: Some(common_dir.into()) })
            }
            _ if String::from_utf8_lossy(&output.stderr)
                .contains("not a git repository (or any") =>
            {
                Ok(Self { root: folder, common_dir: None })
            }
            _ => Err(git::failure(&arguments, &output)),
        }
    }

    pub(crate) fn git(&self) -> Git {
        Git::persons(&self.root)
    }

    pub(crate) fn is_repository(&self) -> bool {
        self.common_dir.is_some()
    }

    /// `None` before the first commit.
    pub(crate) fn head(&self) -> Result<Option<CommitId>> {
        if self.is_repository() { self.git().commit_of("HEAD") } else { Ok(None) }
    }

    /// `None` on a detached HEAD.
    pub fn current_branch(&self) -> Result<Option<String>> {
        if self.is_repository() {
            self.git().ask(&["symbolic-ref", "--quiet", "--short", "HEAD"])
        } else {
            Ok(None)
        }
    }

    /// The branches, here and on the remotes, that match one of `patterns`, or lie below it.
    pub fn branches(&self, patterns: [&str; 2]) -> Result<Vec<String>> {
        if !self.is_repository() {
            return Ok(Vec::new());
        }
        let mut branches = Vec::new();
        for (place, format) in [
            ("heads", "--format=%(refname:lstrip=2)"),
            ("remotes/*", "--format=%(refname:lstrip=3)"),
        ] {
            let [one, other] = patterns.map(|pattern| format!("refs/{place}/{pattern}"));
            branches.extend(
                self.git()
                    .text(&["for-each-ref", format, &one, &other])?
                    .lines()
                    .map(str::to_owned),
            );
        }
        Ok(branches)
    }

    /// Changed and untracked paths.
    pub(crate) fn uncommitted(&self) -> Result<Vec<String>> {
        let status = self.git().bytes(&[
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=normal",
        ])?;
        Ok(git::fields(&status)
            .map(|entry| String::from_utf8_lossy(&entry[3..]).into_owned())
            .collect())
    }

    pub(crate) fn git_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.root.join(self.git().text(&["rev-parse", "--git-path", name])?))
    }

    /// Aborting what git is in the middle of would take a merge away again.
    pub(crate) fn ensure_at_rest(&self) -> Result<()> {
        const SIGNS: [(&str, &str); 6] = [
            ("rebase-merge", "rebase"),
            ("rebase-apply", "rebase"),
            ("MERGE_HEAD", "merge"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("REVERT_HEAD", "revert"),
            ("BISECT_LOG", "bisect"),
        ];
        let folder = self.is_repository().then(|| self.git_path(".")).transpose()?;
        let sign = SIGNS
            .iter()
            .find(|(name, _)| folder.as_ref().is_some_and(|git| git.join(name).exists()));
        sign.map_or(Ok(()), |(_, what)| Err(Error::Midway(what)))
    }

    pub(crate) fn setting(&self, kind: &str, key: &str) -> Result<Option<String>> {
        self.git().ask(&["config", "--type", kind, "--get", key])
    }

    /// Git for the checkout with a copy of its index, so that theirs stays as it is.
    pub(crate) fn with_index_copy(&self, copy: &Path) -> Result<Git> {
        let index = self.git_path("index")?;
        if index.exists() {
            crate::copy::copy_keeping_time(&index, copy)?;
        }
        Ok(self.git().env("GIT_INDEX_FILE", copy).config("core.splitIndex", "false"))
    }
}
