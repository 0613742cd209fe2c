//! Carries out jobs. A worker knows nothing of the board: it gets a [`Job`], speaks through a
//! [`Link`], and returns an [`Outcome`].

mod agent;
mod check;
mod hook_files;
mod message;
mod prepare;
mod sharing;
mod shell;
mod variables;

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rota_core::job::{CheckJob, Job, Outcome, Recovered, Reference, Signal, Site, Work};
use rota_core::{Advice, CommitId};
use rota_runner::{Link, Runners};
use rota_sandbox::{Keeper, Sandbox, fail_point};
use rota_workspace::{Pool, Repo};
use sha2::{Digest, Sha256};
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

pub use self::variables::Variables;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Workspace(#[from] rota_workspace::Error),
    #[error(transparent)]
    Runner(#[from] rota_runner::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the disk is full")]
    DiskFull,
    #[error("the job was cancelled")]
    Cancelled,
}

impl Advice for Error {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Workspace(error) => error.hint(),
            Self::Runner(error) => error.hint(),
            Self::DiskFull => Some("free some space, then `rota resume`".to_owned()),
            Self::Io(_) | Self::Cancelled => None,
        }
    }
}

type Result<T> = std::result::Result<T, Error>;

/// Where a project's worktrees are, in its folder.
pub const WORKTREES: &str = "slots";

/// The ending of the copy of a check's log that still has its colours.
pub const COLOURED_LOG: &str = "ansi";

/// Where the results of its checks are.
pub const RESULTS: &str = "results";

/// A broken base mostly fails within this time, before any builder is paid for.
const HEAD_START: Duration = Duration::from_millis(500);

/// The variable that names the run's copy of the project's git hooks.
pub const GIT_HOOKS: &str = "ROTA_GIT_HOOKS";

/// All that one run's jobs need on this machine.
pub struct Worker {
    pub run: String,
    pub repo: Repo,
    pub pool: Pool,
    pub sandbox: Sandbox,
    pub keeper: Keeper,
    pub runners: Runners,
    pub conversations: PathBuf,
    /// For the logs of checks.
    pub checks: PathBuf,
    /// For their results, which the project's runs share.
    results: PathBuf,
    pub caches: PathBuf,
    pub skills: PathBuf,
    pub hook_scripts: PathBuf,
    /// The definitions of the run's MCP servers, by name.
    pub mcp_servers: serde_json::Map<String, serde_json::Value>,
    /// The run's own folder.
    folder: PathBuf,
    /// The public hosts that setups on this machine have reached.
    setup_hosts: Mutex<BTreeSet<String>>,
    /// The last failure of each check on each tree.
    failures: Mutex<HashMap<String, shell::Finished>>,
    sharing: sharing::Sharing,
    base_is_set_up: Notify,
    /// The checkouts that readers share, by commit and grants.
    shared: Mutex<HashMap<String, std::sync::Weak<prepare::PreparedWorktree>>>,
}

/// The folders that a run's jobs work in.
pub struct Folders<'a> {
    pub run: &'a Path,
    /// It is shared by the project's runs.
    pub project: &'a Path,
}

impl Worker {
    /// Waits until the processes of an earlier worker in the run's folder are gone.
    pub fn new(
        run: &str,
        folders: &Folders<'_>,
        repo: Repo,
        sandbox: Sandbox,
        runners: Runners,
        mcp_servers: serde_json::Map<String, serde_json::Value>,
        exe: &Path,
    ) -> Result<Self> {
        Ok(Self {
            run: run.to_owned(),
            repo,
            pool: Pool::new(&folders.project.join(WORKTREES)),
            keeper: Keeper::new(exe, &folders.run.join("processes"))?,
            sandbox,
            runners,
            conversations: folders.run.join("conversations"),
            checks: folders.run.join("checks"),
            results: folders.project.join(RESULTS),
            caches: folders.project.join("caches"),
            skills: folders.run.join("skills"),
            hook_scripts: folders.run.join("hooks"),
            mcp_servers,
            folder: folders.run.to_owned(),
            setup_hosts: Mutex::default(),
            failures: Mutex::default(),
            sharing: sharing::Sharing::default(),
            base_is_set_up: Notify::new(),
            shared: Mutex::default(),
        })
    }

    pub async fn run(self: Arc<Self>, job: Job, link: Link, cancel: CancellationToken) -> Outcome {
        let result = match &job.work {
            Work::Agent(work) => {
                self.run_agent(&job, work, &link, &cancel).await.map(Outcome::Agent)
            }
            Work::Check(work) => tokio::select! {
                biased;
                never = self.announce_base(work, &job.site, &link) => match never {},
                checked = self.check(&job.site, work, &cancel) => checked.map(Outcome::Checked),
            },
            Work::Wait(time) => {
                let _ = tokio::time::timeout(*time, cancel.cancelled()).await;
                Ok(Outcome::Interrupted)
            }
            Work::Land { old, new } => blocking(|| self.land(old, new).map(Outcome::Landed)),
        };
        self.announce_hosts(&job.site, &link).await;
        match result.or_else(|error| self.ensure_space().and(Err(error))) {
            Ok(outcome) => outcome,
            Err(Error::Cancelled) => Outcome::Interrupted,
            Err(error) => Outcome::Fault(error.with_hint()),
        }
    }

    /// Lets builders start while the base's checks run.
    async fn announce_base(&self, job: &CheckJob, site: &Site, link: &Link) -> Infallible {
        if job.reference == Reference::Base {
            self.base_is_set_up.notified().await;
            tokio::time::sleep(HEAD_START).await;
            self.announce_hosts(site, link).await;
            link.ask(Signal::BaseIsSetUp).await;
        }
        std::future::pending().await
    }

    async fn announce_hosts(&self, site: &Site, link: &Link) {
        let mut reached = Vec::from_iter(self.setup_hosts().clone());
        reached.retain(|host| !site.setup_hosts.contains(host));
        if !reached.is_empty() {
            link.ask(Signal::SetupReached(reached)).await;
        }
    }

    fn setup_hosts(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.setup_hosts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a note if the person's copy of the branch could not be moved.
    fn land(&self, old: &CommitId, new: &CommitId) -> Result<Option<String>> {
        fail_point("landing-intended");
        self.repo.land(old, new)?;
        fail_point("landed");
        Ok(self.repo.publish()?)
    }

    /// Saves the work that this run's jobs left behind. `keep` must store each before it returns.
    pub fn recover<E: From<rota_workspace::Error>>(
        &self,
        mut keep: impl FnMut(Recovered) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.repo.clear_locks()?;
        for worktree in self.pool.unsaved(&self.run)? {
            if let Some(unsaved) = worktree.unsaved()? {
                keep(worktree.recover(&self.repo, &unsaved)?)?;
                fail_point("recovered");
                worktree.mark_saved()?;
            }
        }
        Ok(())
    }

    /// With no room to write, a failure says nothing about the work.
    fn ensure_space(&self) -> Result<()> {
        const LEAST_BYTES: u64 = 4 << 20;
        let disk = rustix::fs::statvfs(self.repo.path()).map_err(std::io::Error::from)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_BYTES {
            Err(Error::DiskFull)
        } else {
            Ok(())
        }
    }
}

fn digest(bytes: &(impl AsRef<[u8]> + ?Sized)) -> String {
    hex::encode(&Sha256::digest(bytes)[..12])
}

/// Runs git or file work without holding up other jobs.
fn blocking<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    tokio::task::block_in_place(work)
}

/// The same, for work that every agent needs. With many agents, doing it all at once would only
/// take more threads and memory.
async fn in_turn<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static TURNS: LazyLock<Semaphore> = LazyLock::new(|| {
        Semaphore::new(4 * std::thread::available_parallelism().map_or(1, usize::from))
    });
    let _turn = TURNS.acquire().await;
    blocking(work)
}
