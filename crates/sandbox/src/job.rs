//! One sandbox for all the commands of a job. It starts with the first of them.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rota_core::config::SandboxKind;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::{JoinSet, block_in_place};

use crate::proxy::{self, Proxy, Traffic};
use crate::server::{self, Greeting};
use crate::{Keeper, SandboxSpec, ShellCommand, bubblewrap, channel, environment, seatbelt};

/// How long the server gets to end by itself, before its keeper is told to end it.
const END_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct JobSandbox(Arc<Shared>);

struct Shared {
    keeper: Keeper,
    spec: Mutex<SandboxSpec>,
    proxy: Arc<Proxy>,
    state: tokio::sync::Mutex<State>,
    /// `TMPDIR`, where the sandbox cannot give the job a `/tmp` of its own.
    short_temp: Option<tempfile::TempDir>,
}

#[derive(Default)]
struct State {
    server: Option<Server>,
    is_stopped: bool,
    /// What accepts connections for the sandbox.
    listeners: JoinSet<()>,
}

struct Server {
    keeper: tokio::process::Child,
    channel: UnixStream,
    proxy_variables: BTreeMap<String, String>,
}

/// A command in a sandbox. Dropping this stops the command.
pub struct RunningCommand(tokio::net::UnixStream);

impl JobSandbox {
    pub fn new(keeper: &Keeper, mut spec: SandboxSpec) -> io::Result<Self> {
        let mut short_temp = None;
        if spec.kind == Some(SandboxKind::Bubblewrap) {
            spec.set("TMPDIR", "/tmp");
        } else {
            // The path of a Unix socket has room for about 100 bytes.
            let folder = crate::files::private_temp_folder()?;
            spec.set("TMPDIR", folder.path());
            spec.write.push(folder.path().to_owned());
            short_temp = Some(folder);
        }
        Ok(Self(Arc::new(Shared {
            keeper: keeper.clone(),
            proxy: Arc::new(Proxy::new(spec.destinations.clone())),
            spec: Mutex::new(spec),
            state: Default::default(),
            short_temp,
        })))
    }

    /// A change to its paths counts only before the first command.
    pub fn spec(&self) -> MutexGuard<'_, SandboxSpec> {
        self.0.spec.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The folder that commands must use in place of `/tmp`, if that is closed to them.
    pub fn temp_in_place_of_tmp(&self) -> Option<&Path> {
        self.spec().kind.and(self.0.short_temp.as_ref()).map(tempfile::TempDir::path)
    }

    /// The hosts that commands have asked for since the last call.
    pub fn take_traffic(&self) -> Traffic {
        self.0.proxy.take_traffic()
    }

    /// Starts `command` with this input, output and error output.
    pub async fn spawn(
        &self,
        command: ShellCommand,
        streams: [OwnedFd; 3],
    ) -> io::Result<RunningCommand> {
        let (ours, theirs) = UnixStream::pair()?;
        self.hand_over(command, theirs, streams).await?;
        ours.set_nonblocking(true)?;
        Ok(RunningCommand(tokio::net::UnixStream::from_std(ours)?))
    }

    /// Makes a program in `folder` that runs its one argument as a script in this sandbox.
    pub async fn launcher(&self, folder: &Path) -> io::Result<PathBuf> {
        let (launcher, listener) = crate::launcher::install(&self.spec().exe, folder)?;
        let shared = Arc::downgrade(&self.0);
        self.0.state.lock().await.listeners.spawn(async move {
            while let Ok((caller, _)) = listener.accept().await
                && let Some(shared) = shared.upgrade()
            {
                tokio::spawn(crate::launcher::serve(Self(shared), caller));
            }
        });
        Ok(launcher)
    }

    /// The server writes the command's exit code to `caller`.
    pub(crate) async fn hand_over(
        &self,
        mut command: ShellCommand,
        caller: UnixStream,
        [stdin, stdout, stderr]: [OwnedFd; 3],
    ) -> io::Result<()> {
        let mut state = self.0.state.lock().await;
        if state.is_stopped {
            return Err(io::Error::other("the job has ended"));
        }
        // Where commands can signal the server, one of them may have killed it.
        state.server.take_if(|server| !matches!(server.keeper.try_wait(), Ok(None)));
        let server = match state.server.take() {
            Some(server) => server,
            None => block_in_place(|| self.start(&mut state.listeners))?,
        };
        let server = state.server.insert(server);
        let mut env = self.spec().env.clone();
        env.extend(server.proxy_variables.clone());
        env.append(&mut command.env);
        let files = [caller.as_fd(), stdin.as_fd(), stdout.as_fd(), stderr.as_fd()];
        block_in_place(|| channel::send(&server.channel, &ShellCommand { env, ..command }, &files))
    }

    fn start(&self, listeners: &mut JoinSet<()>) -> io::Result<Server> {
        let (spec, keeper) = (self.spec().clone(), &self.0.keeper);
        let mut command = match spec.kind {
            Some(SandboxKind::Bubblewrap) => bubblewrap::command(keeper, &spec)?,
            Some(SandboxKind::Seatbelt) => seatbelt::command(keeper, &spec),
            Some(SandboxKind::Landlock) | None => keeper.command(&spec.exe),
        };
        let (channel, theirs) = UnixStream::pair()?;
        let mut errors = tempfile::tempfile_in(&spec.temp)?;
        command.arg(server::ARGUMENT).env_clear().current_dir(&spec.tree);
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(errors.try_clone()?);
        let keeper = tokio::process::Command::from(command).spawn()?;
        let mut server = Server { keeper, channel, proxy_variables: BTreeMap::new() };
        self.greet(&mut server, &spec, listeners).map_err(|error| {
            let mut said = String::new();
            let _ = errors.rewind().and_then(|()| errors.read_to_string(&mut said));
            let cause = said.lines().next_back().map_or(error.to_string(), str::to_owned);
            io::Error::other(format!("the sandbox did not start: {cause}"))
        })?;
        Ok(server)
    }

    fn greet(
        &self,
        server: &mut Server,
        spec: &SandboxSpec,
        listeners: &mut JoinSet<()>,
    ) -> io::Result<()> {
        channel::send(&server.channel, spec, &[])?;
        loop {
            let (greeting, mut files) = channel::receive(&server.channel)?;
            let Some(socket) = files.pop() else { return Ok(()) };
            let listener = std::net::TcpListener::from(socket);
            listener.set_nonblocking(true)?;
            let listener = tokio::net::TcpListener::from_std(listener)?;
            if let Greeting::Service(service) = greeting {
                listeners.spawn(proxy::forward(listener, service));
            } else {
                server.proxy_variables = environment::for_proxy(spec, listener.local_addr()?);
                listeners.spawn(Arc::clone(&self.0.proxy).serve(listener));
            }
        }
    }

    /// Ends every process of the job, and returns once they are gone.
    pub async fn stop(&self) -> io::Result<()> {
        let mut state = self.0.state.lock().await;
        state.is_stopped = true;
        state.listeners.abort_all();
        if let Some(Server { mut keeper, channel, .. }) = state.server.take() {
            let _ = channel.shutdown(Shutdown::Both);
            if tokio::time::timeout(END_TIME, keeper.wait()).await.is_err() {
                keeper.id().into_iter().for_each(crate::terminate);
                keeper.wait().await?;
            }
        }
        self.0.short_temp.iter().try_for_each(|folder| crate::files::remove(folder.path()))
    }
}

impl RunningCommand {
    /// Its exit code. Safe to cancel.
    pub async fn wait(&mut self) -> i32 {
        const KILLED: i32 = 128 + libc::SIGKILL;
        self.0.read_u8().await.map_or(KILLED, i32::from)
    }

    /// Ends it with its process group, and waits a moment for it to exit.
    pub async fn stop(&mut self) {
        let _ = self.0.shutdown().await;
        let _ = tokio::time::timeout(END_TIME, self.wait()).await;
    }
}
