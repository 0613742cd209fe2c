//! Runs commands: in a sandbox with their output kept, or under a `Keeper` over pipes.

use std::collections::VecDeque;
use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use rota_sandbox::{JobSandbox, RunningCommand, ShellCommand};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio_util::sync::CancellationToken;

/// How much of the end of each stream is kept.
const KEPT_BYTES: usize = 4 << 20;

pub struct Captured {
    /// `None` if it was stopped, at its time limit or by a cancellation.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Captured {
    /// All that it printed, without colours or other escape sequences.
    pub fn plain_text(&self) -> String {
        anstream::adapter::strip_str(&format!("{}{}", self.stdout, self.stderr)).to_string()
    }

    /// Returns when the command exits, even if it has left a process that holds its output open.
    pub async fn of(
        sandbox: &JobSandbox,
        command: ShellCommand,
        input: Vec<u8>,
        time_limit: Duration,
        cancel: &CancellationToken,
    ) -> io::Result<Self> {
        let Piped { mut running, mut stdin, stdout, stderr } =
            Piped::spawn(sandbox, command).await?;
        let (mut out, mut err) = (Output::new(stdout), Output::new(stderr));
        // A failed write is no error, since the command need not read its input.
        let feed = async move { drop(stdin.write_all(&input).await) };
        let run = async {
            tokio::select! {
                code = running.wait() => code,
                _ = async { tokio::join!(feed, out.follow(), err.follow()) } => running.wait().await,
            }
        };
        let ran = cancel.run_until_cancelled(tokio::time::timeout(time_limit, run)).await;
        let code = ran.and_then(Result::ok);
        if code.is_none() {
            running.stop().await;
        }
        Ok(Self { code, stdout: out.finish().await?, stderr: err.finish().await? })
    }
}

/// A command in a sandbox, with pipes to its three streams.
pub(crate) struct Piped {
    pub running: RunningCommand,
    pub stdin: Sender,
    pub stdout: Receiver,
    pub stderr: Receiver,
}

impl Piped {
    pub async fn spawn(sandbox: &JobSandbox, command: ShellCommand) -> io::Result<Self> {
        let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let theirs = [input.0.into(), output.1.into(), errors.1.into()];
        Ok(Self {
            running: sandbox.spawn(command, theirs).await?,
            stdin: Sender::from_owned_fd(input.1.into())?,
            stdout: Receiver::from_owned_fd(output.0.into())?,
            stderr: Receiver::from_owned_fd(errors.0.into())?,
        })
    }
}

/// The end of what a pipe has carried.
pub(crate) struct Output {
    pipe: Receiver,
    kept: VecDeque<u8>,
}

impl Output {
    pub fn new(pipe: Receiver) -> Self {
        Self { pipe, kept: VecDeque::new() }
    }

    /// Reads until the pipe closes. Safe to cancel.
    pub async fn follow(&mut self) {
        let mut chunk = vec![0; 16 << 10];
        while let Ok(length @ 1..) = self.pipe.read(&mut chunk).await {
            self.kept.extend(&chunk[..length]);
            self.kept.drain(..self.kept.len().saturating_sub(KEPT_BYTES));
        }
    }

    /// Takes what has been written so far. The rest is thrown away as it comes, since a server in
    /// the background would die of a closed pipe.
    pub async fn finish(mut self) -> io::Result<String> {
        let mut rest = vec![0; rustix::io::ioctl_fionread(&self.pipe)? as usize];
        self.pipe.read_exact(&mut rest).await?;
        self.kept.extend(rest);
        tokio::spawn(async move { tokio::io::copy(&mut self.pipe, &mut tokio::io::sink()).await });
        Ok(String::from_utf8_lossy(self.kept.make_contiguous()).into_owned())
    }
}

/// Starts a command with pipes to its input and from its output.
pub(crate) fn spawn(
    mut command: Command,
    stderr: impl Into<Stdio>,
) -> io::Result<(Child, ChildStdin, ChildStdout)> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
    let mut child = tokio::process::Command::from(command).spawn()?;
    let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both were piped");
    Ok((child, stdin, stdout))
}

/// Has a keeper end all its processes, unless it has exited already.
pub(crate) fn terminate(keeper: &Child) {
    keeper.id().into_iter().for_each(rota_sandbox::terminate);
}
