//! `--detach`: a supervisor that outlives the terminal and keeps the machine awake.
//!
//! Like any other it exits when only a person can help. The run stays marked as detached, so
//! that the person's answer starts another.

use std::io;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fs_err as fs;
use rota_core::board::RunState;
use rota_core::{Problem, RunId};
use rota_supervisor::{Error, Home, Result};

use crate::args::Supervision;

const MARK: &str = "detached";
const LOG: &str = "detached.log";
/// Passes the fleet's address, since a command line would show its password to every user.
const FLEET: &str = "ROTA_DETACHED_FLEET";
const NO_SANDBOX: &str = "--no-sandbox";

/// Starts a detached supervisor, and returns once it has taken the run.
pub fn start(home: &Home, run: &RunId, options: &Supervision) -> Result<()> {
    let folder = home.run_folder(run);
    rota_sandbox::files::remove(&folder.join(MARK))?;
    let log = fs::File::create(folder.join(LOG))?.into_file();
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["resume", "--detached", "--run", run])
        .current_dir("/")
        .env("ROTA_HOME", &home.root);
    let flags = [
        ("--yes", options.yes),
        ("--fix-base", options.fix_base),
        (NO_SANDBOX, options.no_sandbox),
    ];
    command.args(flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag));
    command
        .envs(options.fleet.iter().map(|urls| (FLEET, urls)))
        .args(options.jobs.map(|jobs| format!("--jobs={jobs}")))
        .args(options.check.iter().map(|check| format!("--check={check}")));
    command
        .args(options.budget.map(|usd| format!("--budget={usd}")))
        .args(options.daily_budget.map(|usd| format!("--daily-budget={usd}")));
    let mut child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
    while !folder.join(MARK).exists() {
        match child.try_wait()? {
            Some(status) if !status.success() && !folder.join(MARK).exists() => {
                return Err(Error::Refused(Problem::new(format!(
                    "the run could not be detached:\n{}",
                    fs::read_to_string(folder.join(LOG))?.trim_end()
                ))));
            }
            Some(_) => break,
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    std::thread::spawn(move || child.wait());
    Ok(())
}

/// The value of `--fleet`, as this process was given it.
pub fn fleet(options: &Supervision) -> Option<String> {
    if options.detached { std::env::var(FLEET).ok() } else { options.fleet.clone() }
}

/// Starts a detached run again, if it has been given something to do and the person has not stopped it.
pub fn restart(home: &Home, run: &RunId) -> Result<bool> {
    let is_due = home.run_folder(run).join(MARK).exists()
        && !home.is_supervised(run)
        && home.status(run)?.state == RunState::Paused;
    if is_due {
        start_as_before(home, run)?;
    }
    Ok(is_due)
}

fn start_as_before(home: &Home, run: &RunId) -> Result<()> {
    let no_sandbox =
        fs::read_to_string(home.run_folder(run).join(MARK)).is_ok_and(|mark| mark == NO_SANDBOX);
    start(home, run, &Supervision { no_sandbox, ..Supervision::default() })
}

/// Applies a live view's command, or resumes if there is none. Starts a supervisor if needed.
pub fn act(
    home: &mut Home,
    run: &RunId,
    command: Option<&rota_core::board::Command>,
) -> Result<String> {
    let done = command.map(|command| home.steer(run, command)).transpose()?;
    if !home.is_supervised(run) && (done.is_none() || home.status(run)?.state == RunState::Paused) {
        start_as_before(home, run)?;
    }
    Ok(done.unwrap_or_else(|| format!("Run {run} goes on")))
}

/// Records whether a new supervisor is detached. If it is, the returned process keeps the machine
/// awake until its stdin is closed.
pub fn mark(folder: &Path, options: &Supervision) -> io::Result<Option<Child>> {
    if !options.detached {
        return rota_sandbox::files::remove(&folder.join(MARK)).map(|()| None);
    }
    let _ = rustix::process::setsid();
    fs::write(folder.join(MARK), if options.no_sandbox { NO_SANDBOX } else { "" })?;
    let inhibitor: &[&str] = if cfg!(target_os = "macos") {
        &["caffeinate", "-i", "cat"]
    } else {
        &["systemd-inhibit", "--what=idle:sleep", "--who=Rota", "--why=Agents are at work", "cat"]
    };
    let mut command = Command::new(inhibitor[0]);
    Ok(command
        .args(&inhibitor[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .ok())
}
