//! What a run needs of this machine, checked before anything is paid for.

use std::path::{Path, PathBuf};

use rota_core::board::{Board, Run};
use rota_core::config::Settings;
use rota_core::runners::{API, CLAUDE};
use rota_fleet::Fleet;
use rota_runner::Runners;
use rota_sandbox::{Host, Sandbox};
use rota_worker::{Folders, Worker};
use tokio::runtime::Runtime;

use crate::{Home, Result};

pub(crate) const MCP_FILE: &str = "mcp.json";

pub struct HostTools {
    pub sandbox: Sandbox,
    pub runners: Runners,
    pub(crate) exe: PathBuf,
    /// The connection to the fleet, with the runtime that it lives on.
    pub(crate) fleet: Option<(Fleet, Runtime)>,
}

impl HostTools {
    /// Finds what is needed to run checks in the project at `root`.
    pub fn for_checks(
        home: &Home,
        root: &Path,
        settings: &Settings,
        is_confined: bool,
    ) -> Result<Self> {
        let exe = std::env::current_exe()?;
        let fleet_keys = ["NATS_CREDS", "NATS_NKEY", "NATS_KEY"]
            .into_iter()
            .filter_map(|name| fs_err::canonicalize(std::env::var_os(name)?).ok());
        let host = Host::current(
            [home.root.clone(), root.to_owned()].into_iter().chain(fleet_keys).collect(),
        );
        let sandbox = if is_confined {
            Sandbox::probe(&exe, host, settings.sandbox)?
        } else {
            Sandbox::none(&exe, host)
        };
        Ok(Self { sandbox, runners: Runners::new(settings), exe, fleet: None })
    }

    /// Chooses a runner if none is set, and makes sure that each role of the board has a working one.
    /// With a fleet the runners are its workers', so it only connects.
    pub fn for_agents(
        home: &Home,
        root: &Path,
        board: &mut Board,
        is_confined: bool,
    ) -> Result<Self> {
        rota_workspace::git_version()?;
        let mut host_tools = Self::for_checks(home, root, &board.run().settings, is_confined)?;
        if let Some(urls) = &board.run().settings.fleet {
            let runtime = runtime()?;
            let fleet = runtime.block_on(Fleet::connect(urls))?;
            if board.run().settings.runners.default.is_none() {
                let offers = runtime.block_on(fleet.offers())?;
                let is_offered = |name: &&str| offers.iter().any(|offer| offer.has_runner(name));
                board
                    .set_default_runner([CLAUDE, API].into_iter().find(is_offered).map(Into::into));
            }
            return Ok(Self { fleet: Some((fleet, runtime)), ..host_tools });
        }
        if board.roles().iter().any(|role| role.runner.is_none()) {
            host_tools.runners.choose_default()?;
            board.set_default_runner(host_tools.runners.config.default.clone());
        }
        for role in board.roles() {
            host_tools.runners.check(role)?;
        }
        Ok(host_tools)
    }

    /// Who pays for the run's agents. A fleet's workers have accounts of their own.
    pub fn payers(&self, board: &Board) -> std::collections::BTreeSet<String> {
        if self.fleet.is_some() {
            return ["the accounts of the fleet's workers".to_owned()].into();
        }
        board.roles().into_iter().filter_map(|role| self.runners.payer(role)).collect()
    }

    /// The limits of the sandbox that the run's jobs get on this machine, if it has any.
    pub fn sandbox_notice(&self) -> Option<String> {
        let (kind, limits) = (self.sandbox.kind?, self.sandbox.limits());
        let remedy = if self.sandbox.passed_over.is_some() {
            ". `rota doctor` says how to get bubblewrap"
        } else {
            ""
        };
        (!limits.is_empty() && self.fleet.is_none())
            .then(|| format!("the sandbox is {kind:?}: {}{remedy}", limits.join("; ")))
    }

    /// Makes the run's worker. The caller holds the run's lock. Waits for old processes to end.
    pub(crate) fn into_worker(self, home: &Home, run: &Run) -> Result<Worker> {
        let (folder, repo) = (home.run_folder(&run.id), home.repo(&run.id)?);
        let project = home.project_folder(&repo.checkout().root);
        let mcp_servers = std::fs::read(folder.join(MCP_FILE))
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        let folders = Folders { run: &folder, project: &project };
        let Self { sandbox, runners, exe, .. } = self;
        let mcp_servers = mcp_servers.unwrap_or_default();
        Ok(Worker::new(&run.id, &folders, repo, sandbox, runners, mcp_servers, &exe)?)
    }
}

pub(crate) fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()
}
