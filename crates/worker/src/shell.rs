//! Runs one of the project's commands in the sandbox, and keeps the end of its output.

use std::path::PathBuf;
use std::sync::Arc;

use fs_err as fs;
use rota_core::job::{CheckResult, CheckRun, Site};
use rota_core::obstacle::Obstacle;
use rota_core::results::Results;
use rota_core::text::some_of;
use rota_runner::Captured;
use rota_sandbox::{JobSandbox, SandboxSpec, ShellCommand};
use rota_workspace::Worktree;
use tokio_util::sync::CancellationToken;

use crate::check::Confinement;
use crate::{COLOURED_LOG, Error, Result, Worker};

/// How much of the end of the output is shown.
const SHOWN_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Passed,
    Failed,
    TimedOut,
}

#[derive(Clone)]
pub(crate) struct Finished {
    pub exit: Exit,
    /// The end of what it printed, without colours.
    pub output: String,
    /// The file that has the rest.
    pub log: PathBuf,
    pub obstacles: Vec<Obstacle>,
    /// Only for a check whose tests or findings could be read.
    pub results: Option<Arc<Results>>,
}

impl Finished {
    pub fn into_run(self, command: &str, result: CheckResult) -> CheckRun {
        CheckRun {
            command: command.to_owned(),
            result,
            output: self.output,
            log: self.log.display().to_string(),
            tests: None,
            obstacles: if result == CheckResult::Passed { Vec::new() } else { self.obstacles },
        }
    }
}

impl Worker {
    pub(crate) async fn shell(
        &self,
        script: &str,
        worktree: &Worktree,
        site: &Site,
        sandbox: &SandboxSpec,
        log: PathBuf,
        cancel: &CancellationToken,
    ) -> Result<Finished> {
        let command =
            ShellCommand::new(format!("exec 2>&1\n{script}"), &self.folder(worktree, site)?);
        let running = JobSandbox::new(&self.keeper, sandbox.clone())?;
        let ran = Captured::of(&running, command, Vec::new(), site.time_limit, cancel).await;
        running.stop().await?;
        let (ran, traffic) = (ran?, running.take_traffic());
        self.setup_hosts().extend(traffic.public);
        let exit = match ran.code {
            Some(0) => Exit::Passed,
            Some(_) => Exit::Failed,
            None => Exit::TimedOut,
        };
        let mut output = ran.plain_text();
        if cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        if exit == Exit::TimedOut {
            output.push_str(&format!(
                "\n[stopped at the time limit of {} s]\n",
                site.time_limit.as_secs()
            ));
        }
        let mut obstacles = Vec::new();
        if exit != Exit::Passed {
            self.ensure_space()?;
            let confinement =
                Confinement { host: &self.sandbox.host, sandbox, home: &worktree.home() };
            obstacles = Obstacle::find(&format!("{output}\n{script}"), &confinement);
            if !traffic.refused.is_empty() {
                output += &format!("\n[the sandbox refused {}]\n", some_of(&traffic.refused));
                obstacles.retain(|obstacle| !matches!(obstacle, Obstacle::Network(_)));
                obstacles.extend(traffic.refused.into_iter().take(3).map(Obstacle::Host));
            }
        }
        fs::create_dir_all(&self.checks)?;
        fs::write(&log, &output)?;
        let in_colour = log.with_extension(COLOURED_LOG);
        if ran.stdout.contains('\x1b') {
            fs::write(in_colour, &ran.stdout)?
        } else {
            rota_sandbox::files::remove(&in_colour)?
        }
        let output =
            output.split_off(output.ceil_char_boundary(output.len().saturating_sub(SHOWN_BYTES)));
        Ok(Finished { exit, output, log, obstacles, results: None })
    }
}
