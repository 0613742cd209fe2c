//! Puts the diff into a message for an agent.

use std::collections::HashSet;
use std::path::Path;

use fs_err as fs;
use rota_core::JobId;
use rota_core::job::Message;
use rota_core::plan::dependencies::Changed;
use rota_core::prompt::{DiffSource, ShownDiff};
use rota_core::text::decode;
use rota_workspace::{Repo, Worktree};

use crate::{Result, Worker};

struct Trees<'a> {
    repo: &'a Repo,
    from: &'a str,
    to: &'a str,
    generated: HashSet<String>,
}

impl DiffSource for Trees<'_> {
    fn versions(&self, path: &str) -> Changed {
        let text = |tree| decode(&self.repo.read(tree, Path::new(path)).unwrap_or_default()).0;
        Changed { path: path.to_owned(), before: text(self.from), after: text(self.to) }
    }

    fn is_generated(&self, path: &str) -> bool {
        self.generated.contains(path)
    }
}

impl Worker {
    pub(crate) fn render(
        &self,
        message: &Message,
        worktree: &Worktree,
        tree: &str,
        job: JobId,
    ) -> Result<String> {
        let Some(from) = &message.diff_from else { return Ok(message.text.clone()) };
        let diff = self.repo.diff(from, tree, &["--patch-with-stat"])?;
        let trees = Trees {
            repo: &self.repo,
            from,
            to: tree,
            generated: self.repo.generated_files(from, tree)?,
        };
        let shown = ShownDiff::new(&String::from_utf8_lossy(&diff), &trees);
        let name = format!("change-{job}.diff");
        if !shown.is_whole() {
            fs::write(rota_sandbox::files::vacate(&worktree.temp(), name.as_ref())?, &diff)?;
        }
        Ok(format!(
            "{}\n\n{}",
            message.text,
            shown.text(&worktree.temp().join(name).to_string_lossy())
        ))
    }
}
