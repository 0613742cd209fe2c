//! Takes what a pre-commit hook has staged, and what a `commit-msg` hook has written, into the commit.
//!
//! The hook stages in the worktree's view, which Rota never reads. So git writes a patch inside
//! the sandbox, and Rota applies that.

use fs_err as fs;
use rota_sandbox::files::resolve;

use crate::{Repo, Result, Worktree};

/// The variable that names the folder where a check leaves files for Rota.
pub const RESULTS_VARIABLE: &str = "ROTA_RESULTS";

const MESSAGE: &str = "COMMIT_EDITMSG";
const PATCH: &str = "staged.patch";

impl Worktree {
    /// The script that follows the hook. `tree` is what was staged before it.
    pub fn staged_patch_script(tree: &str) -> String {
        format!("git diff-index --cached --patch --binary {tree} > \"${RESULTS_VARIABLE}/{PATCH}\"")
    }

    /// What that script wrote.
    pub fn staged_patch(&self) -> Result<Vec<u8>> {
        self.result(PATCH)
    }

    /// The script that puts `message` to the `commit-msg` hook.
    pub fn message_hook_script(hook: &str, message: &str) -> String {
        // Some hooks look for the file where git keeps it, and not at their argument.
        let (file, text) = (
            format!("\"$(git rev-parse --absolute-git-dir)/{MESSAGE}\""),
            message.replace('\'', r"'\''"),
        );
        format!("printf %s '{text}' > {file} && {hook} {file} && cp {file} \"${RESULTS_VARIABLE}\"")
    }

    /// The message as that script has left it.
    pub fn hooked_message(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.result(MESSAGE)?).into_owned())
    }

    fn result(&self, name: &str) -> Result<Vec<u8>> {
        let file = self.temp().join(name);
        if resolve(&file) != file || !file.is_file() {
            return Err(std::io::Error::other(format!("a git hook has left no {name}")).into());
        }
        Ok(fs::read(file)?)
    }
}

impl Repo {
    /// By the text of the pre-commit hook, or of the script in `commit` that Husky hands over to.
    pub fn hook_reads_staged_files(&self, commit: &str) -> bool {
        let own = fs::read(self.hooks().join("pre-commit")).ok();
        let mut texts = own.into_iter().chain(self.read(commit, ".husky/pre-commit".as_ref()));
        texts.any(|bytes| {
            let text = String::from_utf8_lossy(&bytes);
            ["--cached", "--staged", "diff-index"].iter().any(|sign| text.contains(sign))
        })
    }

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
