//! What is remembered of the checks that have run, for all of a project's runs.

use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::time::Duration;

use fs_err as fs;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::session::{CheckSession, Target};
use crate::sharing::LIFETIME;
use crate::shell::{Exit, Finished};
use crate::{Worker, digest};

/// The result of a command with one of these words may depend on the commits' messages.
const HISTORY_READERS: [&str; 5] = ["git log", "git show", "commitlint", "gitlint", "cz check"];

impl CheckSession<'_> {
    /// Names all that a result depends on.
    pub(super) fn key(&self, command: &str, target: &Target) -> String {
        let head = self.worker.repo.tree_of(&target.head).ok();
        let reads_history = HISTORY_READERS.iter().any(|word| command.contains(word));
        let messages = reads_history.then(|| self.worker.repo.messages(&target.head).ok());
        digest(&format!(
            "{:?}",
            (&target.tree, head, messages, command, &self.site.setup, &self.surroundings)
        ))
    }
}

impl Worker {
    pub(super) fn log(&self, key: &str, attempt: usize) -> PathBuf {
        self.checks.join(format!("{key}-{attempt}.log"))
    }

    /// A record that a power cut has damaged counts as none.
    pub(super) fn recall<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let file = Some(self.results.join(format!("{key}.json"))).filter(|file| !is_old(file))?;
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    pub(super) fn remember(&self, key: &str, record: &impl Serialize) -> std::io::Result<()> {
        fs::create_dir_all(&self.results)?;
        fs::write(self.results.join(format!("{key}.json")), serde_json::to_vec(record)?)
    }

    pub(crate) fn forget_old_results(&self) -> std::io::Result<()> {
        let files = std::fs::read_dir(&self.results)
            .into_iter()
            .flatten()
            .flatten()
            .map(|file| file.path());
        files.filter(|file| is_old(file)).try_for_each(|file| rota_sandbox::files::remove(&file))
    }

    /// How long the command took when it last ran.
    pub(super) fn time_of(&self, command: &str) -> Duration {
        self.recall(&format!("time-{}", digest(command))).unwrap_or_default()
    }

    pub(super) fn remember_time(&self, command: &str, time: Duration) -> std::io::Result<()> {
        self.remember(&format!("time-{}", digest(command)), &time)
    }

    /// Failures are remembered only by this process, so that `rota resume` tries them anew.
    pub(super) fn failure_of(&self, key: &str) -> Option<Finished> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }

    pub(super) fn hang_of(&self, key: &str) -> Option<Finished> {
        self.failure_of(key).filter(|failure| failure.exit == Exit::TimedOut)
    }

    pub(super) fn remember_failure(&self, key: &str, failure: &Finished) {
        self.failures
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(key.to_owned(), failure.clone());
    }

    pub(super) fn forget_failure(&self, key: &str) {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner).remove(key);
    }
}

fn is_old(file: &Path) -> bool {
    let written = file.metadata().and_then(|state| state.modified());
    written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LIFETIME))
}
