//! The helper modes of Rota's binary: the launcher, the keeper and the service listener.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use fs_err as fs;
use rota_core::config::SandboxKind;

use crate::spec::LAUNCHER;
use crate::{SandboxSpec, bubblewrap, keeper, seatbelt, services};

/// Set for a launcher whose script is the person's own MCP server, which runs unconfined. It
/// names the folder to run in, since in the worktree the server could load an agent's code.
/// An agent's commands cannot set it: they run after the launcher, not before.
pub const TRUSTED: &str = "ROTA_TRUSTED_SERVER";

const TICKET: &str = "rota-install-";

/// If the arguments name a helper mode, runs it and returns its exit code.
pub fn run(arguments: &[OsString]) -> Option<io::Result<i32>> {
    match arguments {
        [launcher, script] if Path::new(launcher).ends_with(LAUNCHER) => {
            Some(launch(Path::new(launcher), script))
        }
        [_, mode, lifeline, program, rest @ ..] if mode == keeper::ARGUMENT => {
            Some(keeper::keep(Path::new(lifeline), Command::new(program).args(rest)))
        }
        [_, mode, channel, ports, program, rest @ ..] if mode == services::ARGUMENT => Some(
            services::listen_inside(channel, ports)
                .and_then(|()| Err(Command::new(program).args(rest).exec())),
        ),
        _ => None,
    }
}

/// Lets `command` run once with the network. Returns what to give the launcher in its place.
/// `number` must be one that the agent cannot guess.
pub fn ticket(launcher: &Path, number: &str, command: &str) -> io::Result<String> {
    fs::write(launcher.with_file_name(format!("{TICKET}{number}")), command)?;
    Ok(format!("{TICKET}{number}"))
}

/// The command of the ticket that the script names. Nothing else of the script is run.
fn redeem(launcher: &Path, script: &OsStr) -> Option<String> {
    let (_, rest) = script.to_str()?.split_once(TICKET)?;
    let number = rest.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
    let file = launcher.with_file_name(format!("{TICKET}{number}"));
    let command = fs::read_to_string(&file).ok()?;
    fs::remove_file(file).ok().map(|()| format!("exec </dev/null\n{command}"))
}

fn launch(launcher: &Path, script: &OsStr) -> io::Result<i32> {
    if let Some(folder) = std::env::var_os(TRUSTED) {
        let mut server = Command::new("/bin/sh");
        server.current_dir(folder);
        server.env_remove(TRUSTED).env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
        return Err(server.arg("-c").arg(script).exec());
    }
    let spec = SandboxSpec::of_launcher(launcher)?;
    let (spec, script) = match redeem(launcher, script) {
        Some(command) => (spec.with_network(), command.into()),
        None => (spec, script.to_owned()),
    };
    let shell = [find("bash")?.into_os_string(), "-c".into(), script];
    match spec.kind {
        Some(SandboxKind::Bubblewrap) => bubblewrap::run(&spec, &shell),
        Some(SandboxKind::Seatbelt) => Err(spec
            .command(seatbelt::PROGRAM)
            .arg("-p")
            .arg(seatbelt::profile(&spec))
            .args(shell)
            .exec()),
        #[cfg(target_os = "linux")]
        Some(SandboxKind::Landlock) => {
            crate::landlock::confine(&spec)?;
            Err(spec.command(&shell[0]).args(&shell[1..]).exec())
        }
        #[cfg(not(target_os = "linux"))]
        Some(SandboxKind::Landlock) => Err(io::Error::other("Landlock needs Linux")),
        None => Err(spec.command(&shell[0]).args(&shell[1..]).exec()),
    }
}

pub(crate) fn find(program: &str) -> io::Result<PathBuf> {
    which::which(program).map_err(|_| io::Error::other(format!("`{program}` is not installed")))
}

impl SandboxSpec {
    /// A command with the sandbox's environment and no other.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let inherited =
            self.inherited.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).envs(inherited);
        command
    }
}
