//! Runs one of the project's commands in the sandbox, and keeps the end of its output.

use std::path::PathBuf;

use fs_err as fs;
use rota_core::job::{CheckResult, CheckRun, Site};
use rota_runner::Captured;
use rota_sandbox::SandboxSpec;
use rota_workspace::Worktree;
use tokio_util::sync::CancellationToken;

use crate::{Error, Result, Worker};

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
    pub output: String,
    pub log: PathBuf,
}

impl Finished {
    pub fn into_run(self, command: &str, result: CheckResult) -> CheckRun {
        CheckRun {
            command: command.to_owned(),
            result,
            output: self.output,
            log: self.log.display().to_string(),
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
        let mut command = self.keeper.command(sandbox.launcher(&worktree.path().join("command"))?);
        command.arg(format!("exec 2>&1\n{script}")).current_dir(self.folder(worktree, site)?);
        let ran = Captured::of(command, Vec::new(), site.time_limit, cancel).await?;
        let exit = match ran.code {
            Some(0) => Exit::Passed,
            Some(_) => Exit::Failed,
            None => Exit::TimedOut,
        };
        let mut output = ran.stdout + &ran.stderr;
        if cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        if exit == Exit::TimedOut {
            output.push_str(&format!(
                "\n[stopped at the time limit of {} s]\n",
                site.time_limit.as_secs()
            ));
        }
        if exit != Exit::Passed {
            self.ensure_space()?;
        }
        fs::create_dir_all(&self.checks)?;
        fs::write(&log, &output)?;
        let output =
            output.split_off(output.ceil_char_boundary(output.len().saturating_sub(SHOWN_BYTES)));
        Ok(Finished { exit, output, log })
    }
}
