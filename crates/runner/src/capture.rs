//! Runs a command made by a `Keeper` until it exits, and keeps the end of its output.

use std::collections::VecDeque;
use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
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
    pub async fn of(
        mut command: Command,
        input: Vec<u8>,
        time_limit: Duration,
        cancel: &CancellationToken,
    ) -> io::Result<Self> {
        command
            .env_remove(rota_sandbox::helper::TRUSTED)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = tokio::process::Command::from(command).spawn()?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (mut out, mut err) = (VecDeque::new(), VecDeque::new());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A failed write is no error, since the command need not read its input.
                let _ = stdin.write_all(&input).await;
            }
        };
        let run =
            async { tokio::join!(feed, keep_end(stdout, &mut out), keep_end(stderr, &mut err)) };
        let has_ended = matches!(
            cancel.run_until_cancelled(tokio::time::timeout(time_limit, run)).await,
            Some(Ok(_))
        );
        if !has_ended && let Some(keeper) = child.id() {
            rota_sandbox::terminate(keeper);
        }
        let code = child.wait().await?.code().unwrap_or(1);
        let text =
            |mut bytes: VecDeque<u8>| String::from_utf8_lossy(bytes.make_contiguous()).into_owned();
        Ok(Self { code: has_ended.then_some(code), stdout: text(out), stderr: text(err) })
    }
}

async fn keep_end(stream: Option<impl AsyncRead + Unpin>, kept: &mut VecDeque<u8>) {
    let Some(mut stream) = stream else { return };
    let mut chunk = vec![0; 16 << 10];
    while let Ok(length @ 1..) = stream.read(&mut chunk).await {
        kept.extend(&chunk[..length]);
        kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
    }
}
