//! What the person's repository says about how it is worked on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rota_core::text::{decode, headline, is_test_path};
use rota_core::{CommitId, message};

use crate::{Checkout, Error, Result};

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

    /// The first of the [`message::wordings`] that the person's `commit-msg` hook passes, as the hook leaves it.
    pub fn accepted_message(&self, message: &str, example: &str) -> Result<String> {
        self.put_to_hook(message).or_else(|refusal| {
            let mut others = message::wordings(message, example).into_iter().skip(1);
            others.find_map(|other| self.put_to_hook(&other).ok()).ok_or(refusal)
        })
    }

    pub fn put_to_hook(&self, message: &str) -> Result<String> {
        if !self.is_repository() {
            return Ok(message.to_owned());
        }
        let file = tempfile::NamedTempFile::new()?;
        fs_err::write(file.path(), format!("{}\n", message.trim_end()))?;
        let output = self.git().output(&[
            "hook",
            "run",
            "--ignore-missing",
            "commit-msg",
            "--",
            &file.path().to_string_lossy(),
        ])?;
        if !output.status.success() {
            let said =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
            return Err(Error::RefusedMessage { subject: headline(message, 80), said });
        }
        Ok(fs_err::read_to_string(file.path())?)
    }

    pub fn tracks(&self, file: &Path) -> bool {
        let search = ["--literal-pathspecs", "ls-files", "--", &file.to_string_lossy()];
        self.git().bytes(&search).is_ok_and(|found| !found.is_empty())
    }

    /// Each tracked `.claude/skills` below the top of the checkout.
    pub fn nested_skill_folders(&self) -> BTreeSet<PathBuf> {
        let search = ["ls-files", "-z", "--", "*/.claude/skills/*/SKILL.md"];
        let files = self.git().paths(&search).unwrap_or_default();
        let folders = files.iter().filter_map(|file| file.parent()?.parent());
        let of_projects = folders.filter(|folder| !is_test_path(&folder.to_string_lossy()));
        of_projects.map(|folder| self.root.join(folder)).collect()
    }

    /// The text that the repository starts each pull request with.
    pub fn pull_request_template(&self) -> Option<String> {
        let folders = [".github", "", "docs"].map(|name| self.root.join(name));
        let files = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
        let mut files = files
            .filter(|file| file.file_type().is_ok_and(|kind| kind.is_file()))
            .map(|file| file.path());
        let file = files.find(|path| {
            path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("pull_request_template"))
        })?;
        Some(decode(&std::fs::read(file).ok()?).0)
    }

    /// Fails if git would not take `name` for a new branch.
    pub fn check_branch_name(&self, name: &str) -> Result<()> {
        let is_valid = !name.starts_with('-')
            && name != "HEAD"
            && git2::Reference::is_valid_name(&format!("refs/heads/{name}"));
        if !is_valid {
            return Err(Error::BadBranch(name.to_owned(), "git does not allow that name"));
        }
        let mut folders = name.match_indices('/').map(|(slash, _)| &name[..slash]);
        let is_branch = |name: &str| {
            self.is_repository()
                && self.git().commit_of(&format!("refs/heads/{name}")).is_ok_and(|it| it.is_some())
        };
        if folders.any(is_branch) {
            return Err(Error::BadBranch(
                name.to_owned(),
                "the start of its name is a branch already",
            ));
        }
        Ok(())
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
