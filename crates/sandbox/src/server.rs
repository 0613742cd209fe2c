//! The first process in a job's sandbox. It starts the job's commands, so that they share its
//! network, its `/tmp` and its processes. When its channel to Rota closes, all of them end.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rota_core::config::SandboxKind;
use rota_core::policy::Grants;
use rustix::process::{self, Pid, Signal, WaitOptions};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGCHLD, SIGTERM};
use signal_hook::iterator::Signals;

use crate::keeper::exit_code;
use crate::{SandboxSpec, ShellCommand, channel};

pub(crate) const ARGUMENT: &str = "__serve";
/// What a shell gives for a command that could not be run.
const NOT_RUN: u8 = 126;
/// How long a command that is being stopped gets to clean up.
const GRACE: Duration = Duration::from_millis(500);

/// What the server tells Rota as it starts. A listening socket comes with each but the last.
#[derive(Serialize, Deserialize)]
pub(crate) enum Greeting {
    Proxy,
    Service(String),
    Ready,
}

#[derive(Default)]
struct Commands {
    /// Where each command's exit code goes.
    running: HashMap<Pid, Arc<UnixStream>>,
    /// The process groups that have a process left.
    groups: HashSet<Pid>,
}

static COMMANDS: std::sync::LazyLock<Mutex<Commands>> = std::sync::LazyLock::new(Mutex::default);

fn commands() -> MutexGuard<'static, Commands> {
    COMMANDS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn serve() -> io::Result<i32> {
    let rota = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (spec, _) = channel::receive::<SandboxSpec>(&rota)?;
    let proxy_port = listen(&spec, &rota)?;
    confine(&spec, proxy_port)?;
    let mut signals = Signals::new([SIGCHLD, SIGTERM])?;
    std::thread::spawn(move || {
        while signals.forever().next() == Some(SIGCHLD) {
            reap();
        }
        end()
    });
    channel::send(&rota, &Greeting::Ready, &[])?;
    while let Ok((command, files)) = channel::receive::<ShellCommand>(&rota) {
        let files = files.try_into().map_err(|_| io::Error::other("a command lacks its files"))?;
        start(&spec, &command, files)?;
    }
    end()
}

/// Opens the ports by which commands leave the sandbox, and hands them to Rota. Returns the proxy's.
fn listen(spec: &SandboxSpec, rota: &UnixStream) -> io::Result<Option<u16>> {
    if spec.has_network() {
        return Ok(None);
    }
    if spec.kind == Some(SandboxKind::Bubblewrap) {
        let mut ports = HashSet::new();
        for service in spec.destinations.services() {
            let Some(port) = Grants::service_port(service).filter(|port| ports.insert(*port))
            else {
                continue;
            };
            let v4 = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
                io::Error::other(format!("cannot offer the service on port {port}: {error}"))
            })?;
            for listener in [v4].into_iter().chain(TcpListener::bind((Ipv6Addr::LOCALHOST, port))) {
                channel::send(rota, &Greeting::Service(service.clone()), &[listener.as_fd()])?;
            }
        }
    }
    let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    channel::send(rota, &Greeting::Proxy, &[proxy.as_fd()])?;
    Ok(Some(proxy.local_addr()?.port()))
}

#[cfg(target_os = "linux")]
fn confine(spec: &SandboxSpec, proxy_port: Option<u16>) -> io::Result<()> {
    // `pkill rota` misses this name, and commands cannot read this process's memory or files.
    rustix::thread::set_name(c"sandbox")?;
    process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)?;
    process::set_child_subreaper(Some(process::getpid()))?;
    match spec.kind {
        Some(SandboxKind::Bubblewrap) => crate::bubblewrap::limit_sockets(spec),
        Some(SandboxKind::Landlock) => crate::landlock::confine(spec, proxy_port),
        Some(SandboxKind::Seatbelt) | None => Ok(()),
    }
}

/// Seatbelt has confined this process already.
#[cfg(not(target_os = "linux"))]
fn confine(_: &SandboxSpec, _: Option<u16>) -> io::Result<()> {
    Ok(())
}

fn start(spec: &SandboxSpec, command: &ShellCommand, files: [OwnedFd; 4]) -> io::Result<()> {
    let [caller, stdin, stdout, stderr] = files;
    let caller = Arc::new(UnixStream::from(caller));
    let mut errors = std::fs::File::from(stderr.try_clone()?);
    let mut shell = Command::new(&spec.shell);
    // Without the flag, a bash whose input is a socket reads `.bashrc` and not `BASH_ENV`.
    shell.args(["--norc", "-c"]).arg(&command.script).current_dir(&command.folder);
    shell.env_clear().envs(&command.env).process_group(0);
    shell.stdin(stdin).stdout(stdout).stderr(stderr);

    // The lock keeps `reap` from meeting the command before it is listed.
    let mut all = commands();
    match shell.spawn() {
        Ok(child) => {
            let pid = Pid::from_child(&child);
            all.running.insert(pid, Arc::clone(&caller));
            all.groups.insert(pid);
            std::thread::spawn(move || stop_when_abandoned(pid, &caller));
        }
        Err(error) => {
            let _ = writeln!(errors, "cannot run bash in {}: {error}", command.folder.display());
            let _ = (&*caller).write_all(&[NOT_RUN]);
        }
    }
    Ok(())
}

/// A caller stops its command by closing its side. What a finished command left behind runs on.
fn stop_when_abandoned(pid: Pid, mut caller: &UnixStream) {
    let _ = caller.read_exact(&mut [0]);
    if commands().running.contains_key(&pid) {
        let _ = process::kill_process_group(pid, Signal::TERM);
        std::thread::sleep(GRACE);
        if commands().groups.contains(&pid) {
            let _ = process::kill_process_group(pid, Signal::KILL);
        }
    }
}

fn reap() {
    let mut all = commands();
    while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
        if let Some(caller) = all.running.remove(&pid) {
            let _ = (&*caller).write_all(&[exit_code(status).try_into().unwrap_or(u8::MAX)]);
            let _ = caller.shutdown(Shutdown::Both);
        }
    }
    all.groups.retain(|group| process::test_kill_process_group(*group).is_ok());
}

/// The keeper ends whatever has left its process group.
fn end() -> ! {
    let all = commands();
    for group in &all.groups {
        let _ = process::kill_process_group(*group, Signal::KILL);
    }
    std::process::exit(0)
}
