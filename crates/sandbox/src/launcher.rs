//! The program through which Claude Code runs a command in the job's sandbox. It is a link to
//! Rota's binary, and hands its script and its streams to Rota through the socket beside it.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use tokio::net::UnixListener;

use crate::files::{link, private_temp_folder, prune};
use crate::{JobSandbox, ShellCommand, channel};

pub(crate) const NAME: &str = "rota-confine";
const SOCKET: &str = "socket";
/// What Claude Code tells the managed hooks, which it runs through the launcher too.
const FOR_HOOKS: [&str; 2] = ["CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT"];

pub(crate) fn install(exe: &Path, folder: &Path) -> io::Result<(PathBuf, UnixListener)> {
    prune(folder, &[NAME])?;
    link(exe, &folder.join(NAME))?;
    // The folder's own path may be too long for a socket.
    let shortcut = private_temp_folder()?;
    link(folder, &shortcut.path().join("to"))?;
    Ok((folder.join(NAME), UnixListener::bind(shortcut.path().join("to").join(SOCKET))?))
}

/// The launcher's side. If it is killed, the server stops the command.
pub(crate) fn launch(launcher: &Path, script: &OsStr) -> io::Result<i32> {
    let mut command = ShellCommand::new(script.to_string_lossy(), &std::env::current_dir()?);
    for name in FOR_HOOKS {
        command.env.extend(std::env::var(name).map(|value| (name.to_owned(), value)));
    }
    std::env::set_current_dir(launcher.with_file_name(""))?;
    let mut rota = UnixStream::connect(SOCKET)?;
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    channel::send(&rota, &command, &[stdin.as_fd(), stdout.as_fd(), stderr.as_fd()])?;
    let mut code = [0];
    rota.read_exact(&mut code).map_err(|_| io::Error::other("it ended before the command did"))?;
    Ok(code[0].into())
}

/// Rota's side, for one call of the launcher.
pub(crate) async fn serve(sandbox: JobSandbox, caller: tokio::net::UnixStream) -> io::Result<()> {
    let caller = caller.into_std()?;
    caller.set_nonblocking(false)?;
    let (command, streams) = tokio::task::block_in_place(|| channel::receive(&caller))?;
    let streams: [OwnedFd; 3] =
        streams.try_into().map_err(|_| io::Error::other("a command lacks its streams"))?;
    let mut errors = std::fs::File::from(streams[2].try_clone()?);
    // The launcher exits once the socket closes, so that must wait for the error to be written.
    let _open = caller.try_clone()?;
    sandbox.hand_over(command, caller, streams).await.or_else(|error| writeln!(errors, "{error}"))
}
