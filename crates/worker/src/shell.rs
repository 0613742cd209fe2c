//! Runs one of the project's commands in the sandbox, and keeps the end of its output.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;

use fs_err as fs;
use rota_core::job::Site;
use rota_sandbox::Cell;
use rota_workspace::Slot;
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use crate::{Error, Result, Worker};

/// How much of the end of the output is kept in the log, and how much of that is shown.
const LOGGED_BYTES: usize = 4 << 20;
const SHOWN_BYTES: usize = 8 << 10;

pub(crate) struct Finished {
    pub passed: bool,
    pub output: String,
    pub log: PathBuf,
}

impl Worker {
    pub(crate) async fn shell(
        &self,
        script: &str,
        slot: &Slot,
        site: &Site,
        cell: &Cell,
        log: PathBuf,
        cancel: &CancellationToken,
    ) -> Result<Finished> {
        let (reader, writer) = std::io::pipe()?;
        let mut command = self.keeper.command(cell.launcher(&slot.path().join("command"))?);
        command
            .arg(script)
            .current_dir(self.folder(slot, site)?)
            .env_remove(rota_sandbox::helper::TRUSTED);
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let mut child = tokio::process::Command::from(command).spawn()?;
        let mut reader = tokio::net::unix::pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;

        let mut kept = VecDeque::new();
        let read_all = async {
            let mut chunk = vec![0; 64 << 10];
            while let Ok(length @ 1..) = reader.read(&mut chunk).await {
                kept.extend(&chunk[..length]);
                kept.drain(..kept.len().saturating_sub(LOGGED_BYTES));
            }
        };
        let ran = cancel.run_until_cancelled(tokio::time::timeout(site.time_limit, read_all)).await;
        if !matches!(ran, Some(Ok(()))) {
            child.id().into_iter().for_each(rota_sandbox::terminate);
        }
        let status = child.wait().await?;
        if ran.ok_or(Error::Cancelled)?.is_err() {
            kept.extend(
                format!("\n[stopped at the time limit of {} s]\n", site.time_limit.as_secs())
                    .bytes(),
            );
        }
        if !status.success() {
            self.ensure_space()?;
        }
        let kept = kept.make_contiguous();
        fs::create_dir_all(&self.checks)?;
        fs::write(&log, &kept)?;
        let output =
            String::from_utf8_lossy(&kept[kept.len().saturating_sub(SHOWN_BYTES)..]).into_owned();
        Ok(Finished { passed: status.success(), output, log })
    }
}
