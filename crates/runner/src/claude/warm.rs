//! Processes that have finished a job and been cleared, kept for a like job in the same worktree.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::json;

use super::process::Process;
use crate::JobContext;

/// An idle process holds a lot of memory.
const KEPT: Duration = Duration::from_secs(15);

/// At most one for each folder.
#[derive(Default)]
pub struct Warm(Mutex<HashMap<PathBuf, Idle>>);

struct Idle {
    process: Process,
    start_options: String,
    since: Instant,
}

/// All that a process is given only at its start. `None` if it must not outlast its job.
pub fn start_options(context: &JobContext<'_>) -> Option<String> {
    let (job, folder) = (context.job, std::fs::metadata(&context.folder).ok()?);
    (context.sandbox.ends_stragglers() && context.mcp_servers.is_empty()).then(|| {
        json!([
            job.system_prompt,
            job.model,
            job.effort,
            job.policy.advertised(),
            job.team_tools,
            job.limits,
            folder.ino()
        ])
        .to_string()
    })
}

impl Warm {
    fn all(&self) -> MutexGuard<'_, HashMap<PathBuf, Idle>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The folder's process, if it has this set of options. Any other is ended.
    pub async fn take(
        &self,
        context: &JobContext<'_>,
        start_options: Option<&str>,
    ) -> Option<Process> {
        let mut idle = self.all().remove(&context.folder)?;
        if Some(idle.start_options.as_str()) == start_options && idle.process.is_alive() {
            return Some(idle.process);
        }
        idle.process.end(false).await;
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
