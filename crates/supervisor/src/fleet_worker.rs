//! `rota worker`: finds out what this machine has and allows, and serves a fleet with it.

use fs_err as fs;
use rota_core::Problem;
use rota_core::fleet::{Offer, grants_on};
use rota_core::role::BUILDER;
use rota_core::runners::{API, CLAUDE};
use rota_fleet::{Controls, Fleet, FleetWorker, WorkerSetup};

use crate::home::make_private;
use crate::project::Project;
use crate::{Error, Home, HostTools, Result, host_tools};

/// What the owner of a machine asks of its worker.
pub struct WorkerOptions {
    pub fleet: String,
    pub name: Option<String>,
    pub jobs: usize,
    pub labels: Vec<String>,
    /// The runners to offer. If this is empty, the worker offers each that works here.
    pub runners: Vec<String>,
    pub mcp_servers: Vec<String>,
    pub is_confined: bool,
}

impl Home {
    /// Takes jobs until it is drained.
    pub fn serve(&self, options: WorkerOptions, controls: Controls) -> Result<()> {
        rota_workspace::git_version()?;
        let name = options.name.clone().map_or_else(|| self.worker_name(), Ok)?;
        if name.is_empty() || slug::slugify(&name) != name {
            let problem = Problem::new(format!("`{name}` cannot name a worker"));
            return Err(problem.hint("use lower-case letters, digits and `-`").into());
        }
        let folder = self.root.join("fleet").join(&name);
        make_private(&folder)?;
        let lock = fs::File::create(folder.join("lock"))?.into_file();
        lock.try_lock().map_err(|_| {
            let problem = Problem::new(format!("worker {name} is already running here"));
            Error::Refused(problem.hint("give this one another `--name`"))
        })?;
        let runtime = host_tools::runtime()?;
        let fleet = runtime.block_on(Fleet::connect(&options.fleet))?;

        let mut own = Project::of_user(self)?;
        own.share_mcp_servers(&options.mcp_servers)?;
        let Project { settings, roles, mcp_servers, .. } = own;
        let HostTools { mut sandbox, runners, exe, .. } =
            HostTools::for_checks(self, &folder, &settings, options.is_confined)?;
        let accepted = settings.runners.agents.iter().filter(|(_, agent)| agent.accept);
        let all = [CLAUDE, API].into_iter().chain(accepted.map(|(name, _)| name.as_str()));
        let all: Vec<String> = all.map(str::to_owned).collect();
        let mut offered = Vec::new();
        let is_chosen = !options.runners.is_empty();
        for runner in if is_chosen { options.runners } else { all } {
            let Some(builder) = roles.get(BUILDER) else { continue };
            let mut role = builder.clone();
            role.runner = Some(runner.clone());
            settings.runners.check(&role)?;
            match runners.check(&role) {
                Ok(found) => {
                    (controls.log)(format!("Runner {runner}: {found}"));
                    let most = grants_on(&runner, &settings.runners, settings.grants.clone());
                    offered.push((runner, most));
                }
                Err(error) if is_chosen => return Err(error.into()),
                Err(error) => (controls.log)(format!("No runner {runner}: {error}")),
            }
        }
        sandbox.most = Some(offered.iter().fold(settings.grants.clone(), |most, (runner, _)| {
            grants_on(runner, &settings.runners, most)
        }));
        let offer = Offer {
            name,
            version: rota_fleet::version(),
            runners: offered,
            labels: options.labels,
            grants: settings.grants.clone(),
            forbidden_tools: settings.forbidden_tools.clone(),
            mcp_servers: mcp_servers.keys().cloned().collect(),
        };
        let setup =
            WorkerSetup { offer, jobs: options.jobs, folder, exe, settings, sandbox, mcp_servers };
        Ok(runtime.block_on(FleetWorker::serve(fleet, setup, controls))?)
    }

    /// The default name. It is kept in a file, since conversations are found by worker name.
    fn worker_name(&self) -> Result<String> {
        let file = self.root.join("worker-name");
        if !file.exists() {
            let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
            let unique = &uuid::Uuid::new_v4().simple().to_string()[..4];
            fs::write(
                &file,
                slug::slugify(format!("{} {unique}", rota_core::text::head(&host, 16))),
            )?;
        }
        Ok(fs::read_to_string(file)?)
    }
}
