//! An agent job: a worktree is made ready, a runner plays the role, and what it wrote is saved.

use std::convert::Infallible;
use std::path::Path;

use fs_err as fs;
use rota_core::job::{AgentJob, Answer, Ending, Job, Signal};
use rota_core::policy::Paths;
use rota_core::{ecosystem, prompt, text};
use rota_runner::{JobContext, Link};
use rota_sandbox::{JobSandbox, SandboxSpec, fail_point};
use rota_workspace::{JobStart, Unsaved, Worktree};
use tokio_util::sync::CancellationToken;

use crate::prepare::{PreparedWorktree, may_share};
use crate::{Error, Result, Worker, blocking, hook_files, in_turn};

impl Worker {
    pub(crate) async fn run_agent(
        &self,
        job: &Job,
        work: &AgentJob,
        link: &Link,
        cancel: &CancellationToken,
    ) -> Result<Ending> {
        let site = &job.site;
        let lockfiles = self.lockfile_patch(site, work, cancel).await?;
        let prepared = in_turn(|| self.prepare(site, work, &lockfiles)).await?;
        let PreparedWorktree { worktree, tree, conflict, sandbox } = &*prepared;
        let needs_setup =
            work.policy.has_shell() || work.hooks.iter().any(|hook| hook.moment.ends_a_task());
        let setup = if needs_setup { blocking(|| self.setup_for(site, tree))? } else { None };
        fail_point("checked-out");

        let mut notes = Vec::new();
        if let Some(conflict) = conflict {
            notes.push(prompt::conflicts(
                &conflict.files,
                &conflict.details,
                conflict.own.short(),
                &work.landed,
            ));
        }
        if let Some(setup) = setup
            && let Some(failure) = self.equip(&setup, &prepared, site, work, cancel).await?
        {
            notes.push(prompt::failed_setup(&setup.command, &failure.output));
        }
        let (sandbox, hook_sandbox) = blocking(|| self.job_sandboxes(work, worktree, sandbox))?;
        if let Some(temp) = sandbox.temp_in_place_of_tmp().filter(|_| work.policy.has_shell()) {
            notes.push(prompt::closed_tmp(temp));
        }
        let (opening, follow_up, unsaved) = in_turn(|| {
            let render = |message| self.render(message, worktree, tree, job.id);
            let rest: Vec<String> = work
                .follow_up
                .iter()
                .map(render)
                .chain(notes.into_iter().map(Ok))
                .collect::<Result<_>>()?;
            let opening = [vec![render(&work.opening)?], rest.clone()].concat().join("\n\n");
            let follow_up = rest.join("\n\n");
            if work.policy.writes.is_none() {
                return Ok((opening, follow_up, None));
            }
            let start = JobStart {
                task: &work.task,
                job: job.id,
                base: &work.onto,
                tree,
                conflict: conflict.clone(),
                earlier: work.work.as_ref(),
            };
            Ok((opening, follow_up, Some(worktree.mark_unsaved(&self.repo, start)?)))
        })
        .await?;
        // However it is made, a new file that the task names is meant to land.
        for path in Paths::new(&site.folder, &work.files).patterns() {
            // Setup may have made a lockfile that the commit lacks.
            let is_new = !worktree.tree().join(path).exists() || ecosystem::is_lockfile(path);
            if unsaved.is_some() && is_new {
                worktree.intend(path)?;
            }
        }
        fail_point("marked-unsaved");

        let control = worktree.path().join(if may_share(work) {
            format!("agent-{}", job.id)
        } else {
            "agent".to_owned()
        });
        fs::create_dir_all(&control)?;
        let servers =
            self.mcp_servers.iter().filter(|(name, _)| work.policy.mcp_servers.contains(name));
        // A review may cite a file that the diff deletes, and a writer one of its own.
        let committed = |path: &Path| {
            let mut commits = [tree.as_str()].into_iter().chain(work.opening.diff_from.as_deref());
            let on_disk = || {
                fs::read(worktree.tree().join(path))
                    .ok()
                    .filter(|_| unsaved.is_some() || worktree.is_in_submodule(path))
            };
            Some(
                text::decode(
                    &on_disk()
                        .or_else(|| commits.find_map(|commit| self.repo.read(commit, path)))?,
                )
                .0,
            )
        };
        let context = JobContext {
            hook_scripts: self.hook_scripts.clone(),
            private_values: blocking(|| Ok(self.repo.private_values()?))?,
            web_cache: self.caches.join("web"),
            conversations: self.conversations.clone(),
            committed: &committed,
            on_write: &|path| unsaved.as_ref().map_or(Ok(()), |_| worktree.intend(path)),
            job: work,
            opening,
            follow_up,
            tree: worktree.tree(),
            folder: self.folder(worktree, site)?,
            temp: worktree.temp(),
            control: control.clone(),
            sandbox: &sandbox,
            hook_sandbox: &hook_sandbox,
            unsettled_state: &|| worktree.unsettled_state(&self.repo),
            mcp_servers: servers.map(|(name, server)| (name.clone(), server.clone())).collect(),
            host: &self.sandbox.host,
            keeper: &self.keeper,
            link,
            cancel,
        };
        let ending = tokio::select! {
            ending = self.runners.run(&context) => ending,
            never = self.keep_checkpoints(worktree, unsaved.as_ref(), link) => match never {},
        };
        sandbox.stop().await?;
        hook_sandbox.stop().await?;
        if cancel.is_cancelled() {
            link.show(rota_core::job::Activity::Noted { text: "its agent was stopped".to_owned() });
        }
        fail_point("agent-ended");
        rota_sandbox::files::remove(&control)?;
        if let Some(unsaved) = &unsaved {
            self.save(worktree, unsaved, link).await?;
        }
        self.ensure_space()?;
        Ok(ending?)
    }

    /// The sandbox of the agent's commands, and that of the hooks which are not the project's.
    fn job_sandboxes(
        &self,
        work: &AgentJob,
        worktree: &Worktree,
        spec: &SandboxSpec,
    ) -> Result<(JobSandbox, JobSandbox)> {
        let mut spec = spec.clone();
        if !may_share(work) {
            spec.deny(&worktree.hide_denied(&self.repo, &work.policy.unreadable)?);
        }
        let mut for_hooks = spec.clone();
        hook_files::show(&mut for_hooks, &work.hooks, &self.sandbox.host, &worktree.home())?;
        Ok((JobSandbox::new(&self.keeper, spec)?, JobSandbox::new(&self.keeper, for_hooks)?))
    }

    async fn keep_checkpoints(
        &self,
        worktree: &Worktree,
        unsaved: Option<&Unsaved>,
        link: &Link,
    ) -> Infallible {
        let (Some(unsaved), Some(period)) = (unsaved, link.checkpoints) else {
            return std::future::pending().await;
        };
        let mut last = None;
        loop {
            tokio::time::sleep(period).await;
            // Git may trip over a file that is being written. The next round makes up for it.
            if let Ok(Some(snapshot)) =
                blocking(|| Ok(worktree.checkpoint(&self.repo, unsaved, last.as_ref())?))
            {
                last = Some(snapshot.clone());
                link.tell(Signal::Saved(snapshot));
            }
        }
    }

    async fn save(&self, worktree: &Worktree, unsaved: &Unsaved, link: &Link) -> Result<()> {
        let snapshot = in_turn(|| Ok(worktree.snapshot(&self.repo, unsaved)?)).await?;
        if snapshot.changes.iter().any(|change| ecosystem::affects_setup(&change.path)) {
            // The agent may have installed or removed packages.
            worktree.forget_setup()?;
        }
        fail_point("snapshot-named");
        if link.ask(Signal::Saved(snapshot)).await != Some(Answer::Go) {
            return Err(Error::Cancelled);
        }
        fail_point("snapshot-stored");
        blocking(|| Ok(worktree.mark_saved()?))
    }
}
