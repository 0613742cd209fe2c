//! What a run needs of this machine, checked before anything is paid for.

use std::path::{Path, PathBuf};

use rota_core::board::Run;
use rota_core::config::Settings;
use rota_runner::claude::Claude;
use rota_sandbox::{Host, Keeper, Sandbox};
use rota_worker::Worker;
use rota_workspace::Pool;

use crate::{Home, Result};

pub(crate) const MCP_FILE: &str = "mcp.json";

pub struct Equipment {
    pub sandbox: Sandbox,
    claude: Option<Claude>,
    exe: PathBuf,
}

impl Equipment {
    /// For running checks in the project at `root`.
    pub fn for_checks(
        home: &Home,
        root: &Path,
        settings: &Settings,
        is_confined: bool,
    ) -> Result<Self> {
        let exe = std::env::current_exe()?;
        let host = Host::current(vec![home.root.clone(), root.to_owned()]);
        let sandbox = if is_confined {
            Sandbox::probe(&exe, host, settings.sandbox)?
        } else {
            Sandbox::none(&exe, host)
        };
        Ok(Self { sandbox, claude: None, exe })
    }

    pub fn for_agents(
        home: &Home,
        root: &Path,
        settings: &Settings,
        is_confined: bool,
    ) -> Result<Self> {
        rota_workspace::git_version()?;
        let equipment = Self::for_checks(home, root, settings, is_confined)?;
        let claude = Claude::find(settings.claude.as_deref())?;
        claude.sign_in()?;
        Ok(Self { claude: Some(claude), ..equipment })
    }

    /// For the holder of the run's lock. Waits until an earlier holder's processes are gone.
    pub(crate) fn into_worker(self, home: &Home, run: &Run) -> Result<Worker> {
        let (folder, repo) = (home.run_folder(&run.id), home.repo(&run.id)?);
        let project = home.project_folder(&repo.checkout().root);
        let mcp_servers = std::fs::read(folder.join(MCP_FILE))
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        Ok(Worker {
            run: run.id.to_string(),
            repo,
            pool: Pool::new(&project.join("slots")),
            keeper: Keeper::new(&self.exe, &folder.join("processes"))?,
            sandbox: self.sandbox,
            claude: self.claude,
            checks: folder.join("checks"),
            caches: project.join("caches"),
            skills: folder.join("skills"),
            mcp_servers: mcp_servers.unwrap_or_default(),
            failures: Default::default(),
        })
    }
}

pub(crate) fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()
}
