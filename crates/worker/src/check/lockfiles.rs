//! Makes a lockfile again, after two tasks have each changed it and its manifest.

use rota_core::job::{AgentJob, Site};
use rota_core::{CommitId, shared_files};
use rota_workspace::{Merge, Purpose, Worktree};
use tokio_util::sync::CancellationToken;

use super::session::CheckSession;
use crate::shell::Exit;
use crate::{Result, Worker, blocking, digest};

impl Worker {
    /// The patch that the work of an agent's job needs on the commit that the job starts from.
    pub(crate) async fn lockfile_patch(
        &self,
        site: &Site,
        job: &AgentJob,
        cancel: &CancellationToken,
    ) -> Result<Vec<u8>> {
        let Some(work) = job.work.as_ref().filter(|work| work.base != job.onto) else {
            return Ok(Vec::new());
        };
        let merge = blocking(|| Ok(self.repo.merge_work(&job.onto, &work.commit)?))?;
        if merge.stale_lockfiles.is_empty() || !merge.conflicts.is_empty() {
            return Ok(Vec::new());
        }
        CheckSession::new(self, site, false, cancel)?.relock(&job.onto, &merge).await
    }
}

impl CheckSession<'_> {
    /// The patch that makes the stale lockfiles of `merge` whole. It is empty if their package
    /// manager fails or changes nothing, and then they are a conflict like any other.
    pub(super) async fn relock(&mut self, onto: &CommitId, merge: &Merge) -> Result<Vec<u8>> {
        let (worker, site, cancel) = (self.worker, self.site, self.cancel);
        let key = format!("lockfiles-{}", digest(&merge.tree));
        if let Some(patch) = worker.recall(&key) {
            return Ok(patch);
        }
        // Setup may insist on a lockfile that is up to date, so it cannot run first.
        let worktree = self.worktree(&key)?;
        let sandbox = blocking(|| {
            worktree.restore(&worker.repo, onto, &merge.tree, &key)?;
            worker.sandbox_for(worktree, site, &site.grants, Purpose::Check)
        })?;
        let sandbox = worker.with_setup_hosts(&sandbox, site);
        let finished = worker
            .shell(&script(merge), worktree, site, &sandbox, worker.log(&key, 0), cancel)
            .await?;
        if finished.exit != Exit::Passed {
            return Ok(Vec::new());
        }
        let patch = worktree.staged_patch()?;
        worker.remember(&key, &patch)?;
        Ok(patch)
    }
}

fn script(merge: &Merge) -> String {
    let mut steps = vec!["cd \"$(git rev-parse --show-toplevel)\"".to_owned()];
    for path in &merge.stale_lockfiles {
        let command = shared_files::relock_command(path).unwrap_or("false");
        let path = shlex::try_quote(path).unwrap_or_default();
        steps.push(format!("(cd \"$(dirname ./{path})\" && {{ {command}; }})"));
        steps.push(format!("git --literal-pathspecs add --force -- {path}"));
    }
    steps.push(Worktree::staged_patch_script(&merge.tree));
    steps.join(" && ")
}
