//! Keeps cleared Claude Code processes for the next job with the same options and worktree.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::json;

use super::process::Process;
use crate::JobContext;

/// How long an idle process is kept. This is short, since each holds a lot of memory.
const KEPT: Duration = Duration::from_secs(15);

/// The idle processes, at most one for each working directory.
#[derive(Default)]
pub struct Warm(Mutex<HashMap<PathBuf, Idle>>);

struct Idle {
    process: Process,
    start_options: String,
    since: Instant,
}

/// The options that are fixed when a process starts. `None` if it must end with its job.
pub fn start_options(context: &JobContext<'_>) -> Option<String> {
    let (job, folder) = (context.job, std::fs::metadata(&context.folder).ok()?);
    context.mcp_servers.is_empty().then(|| {
        json!([
            job.system_prompt,
            job.model,
            job.effort,
            job.policy.advertised(),
            job.team_tools,
            job.limits,
            job.output_limit(false),
            job.policy.unreadable,
            folder.ino()
        ])
        .to_string()
    })
}

impl Warm {
    fn all(&self) -> MutexGuard<'_, HashMap<PathBuf, Idle>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the folder's idle process if it has these options, and otherwise ends it.
    pub fn take(&self, context: &JobContext<'_>, start_options: Option<&str>) -> Option<Process> {
        let mut idle = self.all().remove(&context.folder)?;
        if Some(idle.start_options.as_str()) == start_options && idle.process.is_alive() {
            return Some(idle.process);
        }
        // Claude Code can take most of a second to exit, and the job need not wait for that.
        tokio::spawn(idle.process.end(false));
        None
    }

    pub fn keep(
        self: &Arc<Self>,
        context: &JobContext<'_>,
        start_options: String,
        process: Process,
    ) {
        let (folder, warm) = (context.folder.clone(), Arc::downgrade(self));
        let other =
            self.all().insert(folder, Idle { process, start_options, since: Instant::now() });
        tokio::spawn(async move {
            if let Some(other) = other {
                other.process.end(false).await;
            }
            tokio::time::sleep(KEPT).await;
            let expired = |warm: Arc<Self>| {
                warm.all().extract_if(|_, idle| idle.since.elapsed() >= KEPT).collect::<Vec<_>>()
            };
            for (_, idle) in warm.upgrade().map(expired).unwrap_or_default() {
                idle.process.end(false).await;
            }
        });
    }
}

impl Drop for Warm {
    fn drop(&mut self) {
        let mut all = self.all();
        all.values().for_each(|idle| idle.process.terminate());
        while all.values_mut().any(|idle| idle.process.is_alive()) {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
