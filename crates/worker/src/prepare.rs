//! Makes a worktree fit to work in: its sandbox, and the project's setup.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use rota_core::detect::{self, Detected};
use rota_core::job::{AgentJob, Site};
use rota_core::policy::{Grants, Public};
use rota_core::runners::{API, CLAUDE};
use rota_sandbox::{JobFolders, SandboxSpec};
use rota_workspace::{Conflict, Purpose, Worktree};
use tokio_util::sync::CancellationToken;

use crate::shell::{Exit, Finished};
use crate::{Result, Variables, Worker, blocking, digest, sharing};

/// The setup for one tree.
pub(crate) struct Setup {
    pub command: String,
    /// A digest of the command and all that it reads, by which it is known to have run.
    pub key: String,
    pub outputs: Vec<String>,
    /// The tree that it may read any file of, unless it is known to read only manifests.
    pub tree: Option<String>,
    /// Its command or a manifest mentions the worktree's number.
    pub names_slot: bool,
}

/// A worktree that is ready for an agent.
pub(crate) struct PreparedWorktree {
    pub worktree: Worktree,
    pub tree: String,
    pub conflict: Option<Conflict>,
    pub sandbox: SandboxSpec,
}

/// Whether nothing that the job can do changes its worktree.
pub(crate) fn may_share(work: &AgentJob) -> bool {
    let policy = &work.policy;
    let runs_nothing =
        !policy.has_shell() && policy.mcp_servers.is_empty() && work.hooks.is_empty();
    runs_nothing
        && policy.writes.is_none()
        && work.work.is_none()
        && [CLAUDE, API].contains(&work.runner.as_str())
}

/// A list of paths, with each that leads into the person's checkout made to lead into `tree`,
/// unless it is `granted` where it lies.
fn moved(value: &str, checkout: &Path, tree: &Path, granted: &[PathBuf]) -> String {
    let is_granted = |path: &str| granted.iter().any(|it| Path::new(path).starts_with(it));
    let each = value.split(':').map(|part| match Path::new(part).strip_prefix(checkout) {
        Ok(inside) if checkout.file_name().is_some() && !is_granted(part) => {
            tree.join(inside).components().as_path().display().to_string()
        }
        _ => part.to_owned(),
    });
    each.collect::<Vec<_>>().join(":")
}

impl Worker {
    pub(crate) fn prepare(
        &self,
        site: &Site,
        work: &AgentJob,
        lockfiles: &[u8],
    ) -> Result<Arc<PreparedWorktree>> {
        if !may_share(work) {
            return self.prepare_own(site, work, lockfiles);
        }
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        shared.retain(|_, prepared| prepared.strong_count() > 0);
        let known = shared.entry(format!("{} {:?}", work.onto, work.policy.grants)).or_default();
        known
            .upgrade()
            .map_or_else(|| self.prepare_own(site, work, lockfiles), Ok)
            .inspect(|prepared| *known = Arc::downgrade(prepared))
    }

    fn prepare_own(
        &self,
        site: &Site,
        work: &AgentJob,
        lockfiles: &[u8],
    ) -> Result<Arc<PreparedWorktree>> {
        let mut worktree =
            self.pool.acquire(Purpose::Agent, &format!("{} {}", self.run, work.task))?;
        let (tree, conflict) =
            worktree.check_out_work(&self.repo, &work.onto, work.work.as_ref(), lockfiles)?;
        // An ACP agent's conversations must outlast the worktree's home.
        let agent = self.runners.config.agent(&work.runner);
        let folders = agent
            .iter()
            .flat_map(|agent| &agent.write)
            .map(|folder| self.sandbox.host.expand(folder));
        folders.filter(|folder| !folder.exists()).try_for_each(fs_err::create_dir_all)?;
        let sandbox = self.sandbox_for(&worktree, site, &work.policy.grants, Purpose::Agent)?;
        Ok(Arc::new(PreparedWorktree { worktree, tree, conflict, sandbox }))
    }

    /// The project's folder in the worktree. If the tree lacks it, it is made.
    pub(crate) fn folder(&self, worktree: &Worktree, site: &Site) -> Result<PathBuf> {
        let folder: PathBuf = worktree.tree().join(&site.folder).components().collect();
        if !folder.is_dir() || rota_sandbox::files::resolve(&folder) != folder {
            rota_sandbox::files::vacate(&worktree.tree(), &Path::new(&site.folder).join(".git"))?;
        }
        Ok(folder)
    }

    pub(crate) fn caches_of(&self, worktree: &Worktree, purpose: Purpose) -> PathBuf {
        if purpose == Purpose::Check { worktree.caches() } else { self.caches.clone() }
    }

    pub(crate) fn sandbox_for(
        &self,
        worktree: &Worktree,
        site: &Site,
        grants: &Grants,
        purpose: Purpose,
    ) -> Result<SandboxSpec> {
        let folders = JobFolders {
            number: worktree.number(),
            tree: worktree.tree(),
            folder: self.folder(worktree, site)?,
            home: worktree.home(),
            temp: worktree.temp(),
            caches: self.caches_of(worktree, purpose),
            read: [self.repo.object_folders(), vec![self.repo.hooks(), self.skills.clone()]]
                .concat(),
            write: vec![worktree.git_view()],
        };
        let mut sandbox = self.sandbox.spec(&folders, grants)?;
        worktree.write_git_config(&self.repo)?;
        let granted = grants.read.iter().chain(&grants.write);
        let granted: Vec<PathBuf> = granted.map(|path| self.sandbox.host.expand(path)).collect();
        sandbox.show_links(worktree.link_siblings(&self.repo, &granted)?);
        let hooks = match purpose {
            Purpose::Check => worktree.hooks(&self.repo),
            Purpose::Agent => worktree.hooks_to_try(&self.repo),
        };
        sandbox.set(crate::GIT_HOOKS, hooks);
        if purpose == Purpose::Check {
            sandbox.set(rota_workspace::RESULTS_VARIABLE, worktree.temp());
        }
        // A fresh clone has none of Claude Code's variables, so a check gets only the granted ones.
        for (name, value) in Variables::load(&self.folder)? {
            if purpose == Purpose::Agent || grants.env.contains(&name) {
                sandbox.set(
                    &name,
                    moved(&value, &self.repo.checkout().root, &worktree.tree(), &granted),
                );
            }
        }
        Ok(sandbox)
    }

    /// The setup that `tree` needs, if any.
    pub(crate) fn setup_for(&self, site: &Site, tree: &str) -> Result<Option<Setup>> {
        let files = self.repo.view(tree)?;
        let Detected { commands, outputs } = detect::detect(&files, &site.folder);
        let Some(command) =
            site.setup.clone().or(commands.setup.clone()).filter(|command| !command.is_empty())
        else {
            return Ok(None);
        };
        let is_detected = commands.setup.as_ref() == Some(&command);
        let manifests = if is_detected { detect::setup_inputs(&files, &site.folder) } else { None };
        let tree = manifests.is_none().then(|| self.repo.tree_of(tree)).transpose()?;
        let inputs = format!("{:?}", (&command, manifests, &tree));
        let key = digest(&format!("{}\n{inputs}", self.surroundings(site)?));
        Ok(Some(Setup { command, key, outputs, tree, names_slot: sharing::names_slot(&inputs) }))
    }

    /// The sandbox for a setup. One that reads nothing but the person's own base may reach any
    /// public host, and others only the hosts that it has reached.
    pub(crate) fn setup_sandbox(
        &self,
        sandbox: &SandboxSpec,
        site: &Site,
        setup: &Setup,
    ) -> Result<SandboxSpec> {
        if self.key_of_base(site)?.is_some_and(|key| key == setup.key) {
            return Ok(sandbox.with_public(Public::All));
        }
        Ok(self.with_setup_hosts(sandbox, site))
    }

    pub(crate) fn key_of_base(&self, site: &Site) -> Result<Option<String>> {
        let setup = site.own_base.as_ref().map(|base| blocking(|| self.setup_for(site, base)));
        Ok(setup.transpose()?.flatten().map(|setup| setup.key))
    }

    pub(crate) fn with_setup_hosts(&self, sandbox: &SandboxSpec, site: &Site) -> SandboxSpec {
        let hosts = self.setup_hosts().iter().chain(&site.setup_hosts).cloned().collect();
        sandbox.with_public(Public::Only(hosts))
    }

    /// Runs setup in an agent's worktree.
    pub(crate) async fn set_up(
        &self,
        setup: &Setup,
        worktree: &Worktree,
        site: &Site,
        sandbox: &SandboxSpec,
        cancel: &CancellationToken,
    ) -> Result<Finished> {
        let log = self.checks.join(format!("setup-{}.log", worktree.number()));
        let sandbox = self.setup_sandbox(sandbox, site, setup)?;
        let finished = self.shell(&setup.command, worktree, site, &sandbox, log, cancel).await?;
        let stamp = if finished.exit == Exit::Passed { &setup.key } else { "" };
        blocking(|| Ok(worktree.record_setup(&self.repo, &setup.outputs, stamp)?))?;
        Ok(finished)
    }
}
