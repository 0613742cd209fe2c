//! One Claude Code process, as lines of JSON in and out.

use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Split};
use tokio::process::{Child, ChildStdout};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::protocol::Incoming;
use crate::capture;

/// How long Claude Code gets to exit by itself. It finishes its transcript as it exits.
const EXIT_TIME: Duration = Duration::from_secs(3);

pub struct Process {
    child: Child,
    input: Option<UnboundedSender<String>>,
    output: Split<BufReader<ChildStdout>>,
    errors: PathBuf,
    /// The id of the conversation that it holds.
    pub conversation: String,
}

impl Process {
    pub fn spawn(command: Command, errors: PathBuf, conversation: String) -> io::Result<Self> {
        let (child, mut stdin, stdout) =
            capture::spawn(command, fs_err::File::create(&errors)?.into_file())?;
        // A separate task writes the input, so that reading and writing cannot block each other.
        let (input, mut lines) = unbounded_channel::<String>();
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await {
                stdin.write_all(line.as_bytes()).await?;
            }
            io::Result::Ok(())
        });
        Ok(Self {
            child,
            input: Some(input),
            output: BufReader::new(stdout).split(b'\n'),
            errors,
            conversation,
        })
    }

    /// Ignores a failure to send, since a dead process is noticed when its output ends.
    pub fn send(&self, message: &Value) {
        if let Some(input) = &self.input {
            let _ = input.send(format!("{message}\n"));
        }
    }

    /// The next message, or `None` once the process has exited. Safe to cancel.
    pub async fn next(&mut self) -> Option<Incoming> {
        let line = self.output.next_segment().await.ok()??;
        Some(Incoming::parse(&line))
    }

    /// Says why the process died: its exit status, and the last line of its stderr.
    pub async fn last_words(&mut self) -> String {
        let status = self.child.wait().await.map(|status| status.to_string()).unwrap_or_default();
        let errors = fs_err::read_to_string(&self.errors).unwrap_or_default();
        let last = errors.lines().rfind(|line| !line.trim().is_empty());
        last.map_or(status.clone(), |line| {
            format!("{status}: {}", rota_core::text::headline(line, 300))
        })
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub fn terminate(&self) {
        capture::terminate(&self.child);
    }

    /// Tells Claude Code to begin a new conversation, and returns whether it did.
    pub async fn clear(&mut self) -> bool {
        self.send(&super::protocol::clear());
        let cleared = async {
            loop {
                if let Incoming::Result(end) = self.next().await? {
                    return end.session_id.filter(|_| !end.is_error && end.num_turns == 0);
                }
            }
        };
        match tokio::time::timeout(EXIT_TIME, cleared).await {
            Ok(Some(new)) if new != self.conversation => {
                self.conversation = new;
                true
            }
            _ => false,
        }
    }

    /// Ends the process, and returns once it and all its descendants are gone.
    pub async fn end(mut self, is_idle: bool) {
        if is_idle {
            self.input = None;
            let _ = tokio::time::timeout(EXIT_TIME, async { while self.next().await.is_some() {} })
                .await;
        }
        self.terminate();
        while self.next().await.is_some() {}
        let _ = self.child.wait().await;
    }
}
