//! Runs a project's setup and checks as a run would on its base, with no agent and no run in the store.

use rota_core::job::{CheckRun, Checked};
use tokio_util::sync::CancellationToken;

use crate::project::Project;
use crate::{Home, HostTools, Request, Result, Source, Started, host_tools};

pub struct Rehearsal {
    pub run: rota_core::board::Run,
    /// The checks up to the first that failed, or the setup if that did.
    pub runs: Vec<CheckRun>,
}

impl Rehearsal {
    pub fn new(home: &Home, project: &Project) -> Result<Self> {
        let mut started = Started::new(
            home,
            project,
            Request::new(Source::solo("Check the project".to_owned())),
        )?;
        let run = started.board.run().clone();
        if run.checks().is_empty()
            && run.setup().is_none_or(|setup| setup.is_empty())
            && project.checkout.common_dir.is_none()
        {
            return Ok(Self { run, runs: Vec::new() });
        }
        let host_tools =
            HostTools::for_checks(home, &project.checkout.root, &project.settings, true)?;
        let checked = started.make_repository(home, project).and_then(|_| {
            let run = started.board.run();
            let (worker, site, job) =
                (host_tools.into_worker(home, run)?, run.site(), run.check_of_base());
            Ok(host_tools::runtime()?.block_on(worker.check(
                &site,
                &job,
                &CancellationToken::new(),
            ))?)
        });
        if let Ok(repo) = home.repo(&run.id) {
            repo.withdraw()?;
        }
        rota_sandbox::files::remove(&home.run_folder(&run.id))?;
        let runs = if let Checked::Ran { runs, .. } = checked? { runs } else { Vec::new() };
        Ok(Self { run: started.board.run().clone(), runs })
    }
}
