//! Takes what a pre-commit hook has staged into the commit.
//!
//! The hook stages in the worktree's view, which Rota never reads. So git writes a patch inside
//! the sandbox, and Rota applies that.

use fs_err as fs;
use rota_sandbox::files::resolve;

use crate::{Repo, Result, Worktree};

/// The variable that names the folder where a check leaves files for Rota.
pub const RESULTS_VARIABLE: &str = "ROTA_RESULTS";

const PATCH: &str = "staged.patch";

impl Worktree {
    /// The script that follows the hook. `tree` is what was staged before it.
    pub fn staged_patch_script(tree: &str) -> String {
        format!("git diff-index --cached --patch --binary {tree} > \"${RESULTS_VARIABLE}/{PATCH}\"")
    }

    /// What that script wrote.
    pub fn staged_patch(&self) -> Result<Vec<u8>> {
        let file = self.temp().join(PATCH);
        if resolve(&file) != file || !file.is_file() {
            return Err(std::io::Error::other("the pre-commit hook left no readable index").into());
        }
        Ok(fs::read(file)?)
    }
}

impl Repo {
    /// The tree that `patch` makes of `tree`.
    pub fn apply(&self, tree: &str, patch: &[u8]) -> Result<String> {
        if patch.is_empty() {
            return Ok(tree.to_owned());
        }
        let scratch = tempfile::tempdir_in(&self.path)?;
        let git = self.git().env("GIT_INDEX_FILE", scratch.path().join("index"));
        git.run(&["read-tree", tree])?;
        git.input(patch).run(&["apply", "--cached", "--whitespace=nowarn"])?;
        git.text(&["write-tree"])
    }
}
