//! Runs commands made by a `Keeper`: over pipes, or to their end with their output kept.

use std::collections::VecDeque;
use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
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

    pub async fn of(
        command: Command,
        input: Vec<u8>,
        time_limit: Duration,
        cancel: &CancellationToken,
    ) -> io::Result<Self> {
        let (mut child, mut stdin, stdout) = spawn(command, Stdio::piped())?;
        let stderr = child.stderr.take().expect("it was piped");
        let (mut out, mut err) = (VecDeque::new(), VecDeque::new());
        // A failed write is no error, since the command need not read its input.
        let feed = async move { drop(stdin.write_all(&input).await) };
        let run =
            async { tokio::join!(feed, keep_end(stdout, &mut out), keep_end(stderr, &mut err)) };
        let ran = cancel.run_until_cancelled(tokio::time::timeout(time_limit, run)).await;
        let has_ended = matches!(ran, Some(Ok(_)));
        if !has_ended {
            terminate(&child);
        }
        let code = child.wait().await?.code().unwrap_or(1);
        let text =
            |mut bytes: VecDeque<u8>| String::from_utf8_lossy(bytes.make_contiguous()).into_owned();
        Ok(Self { code: has_ended.then_some(code), stdout: text(out), stderr: text(err) })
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

async fn keep_end(mut stream: impl AsyncRead + Unpin, kept: &mut VecDeque<u8>) {
    let mut chunk = vec![0; 16 << 10];
    while let Ok(length @ 1..) = stream.read(&mut chunk).await {
        kept.extend(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }
}
