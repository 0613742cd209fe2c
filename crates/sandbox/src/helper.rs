//! The helper modes of Rota's binary: the launcher, the keeper and the server in a sandbox.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{keeper, launcher, server};

/// Set for a launcher whose script is the person's own MCP server, which runs unconfined. It
/// names the folder to run in, since in the worktree the server could load an agent's code.
/// An agent's commands cannot set it: they run after the launcher, not before.
pub const TRUSTED: &str = "ROTA_TRUSTED_SERVER";

/// If the arguments name a helper mode, runs it and returns its exit code.
pub fn run(arguments: &[OsString]) -> Option<io::Result<i32>> {
    match arguments {
        [program, script] if Path::new(program).ends_with(launcher::NAME) => {
            Some(match std::env::var_os(TRUSTED) {
                Some(folder) => Err(run_trusted(script, &folder)),
                None => launcher::launch(Path::new(program), script),
            })
        }
        [_, mode, lifeline, program, rest @ ..] if mode == keeper::ARGUMENT => {
            Some(keeper::keep(Path::new(lifeline), Command::new(program).args(rest)))
        }
        [_, mode] if mode == server::ARGUMENT => Some(server::serve()),
        _ => None,
    }
}

fn run_trusted(script: &OsStr, folder: &OsStr) -> io::Error {
    let mut server = Command::new("/bin/sh");
    server.current_dir(folder).env_remove(TRUSTED).env_remove("GIT_DIR");
    server.arg("-c").arg(script).exec()
}

pub(crate) fn find(program: &str) -> io::Result<PathBuf> {
    which::which(program).map_err(|_| io::Error::other(format!("`{program}` is not installed")))
}
