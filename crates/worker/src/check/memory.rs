//! What a worker remembers of the checks that it has run.

use std::path::PathBuf;
use std::sync::PoisonError;

use fs_err as fs;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::session::{CheckSession, Target};
use crate::shell::{Exit, Finished};
use crate::{Worker, digest};

impl CheckSession<'_> {
    /// Names all that a result depends on.
    pub(super) fn key(&self, command: &str, target: &Target) -> String {
        let head = self.worker.repo.tree_of(&target.head).ok();
        digest(&format!("{:?}", (&target.tree, head, command, &self.site.setup)))
    }
}

impl Worker {
    pub(super) fn log(&self, key: &str, attempt: usize) -> PathBuf {
        self.checks.join(format!("{key}-{attempt}.log"))
    }

    /// A record that a power cut has damaged counts as none.
    pub(super) fn recall<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.checks.join(format!("{key}.json"))).ok()?).ok()
    }

    pub(super) fn remember(&self, key: &str, record: &impl Serialize) -> std::io::Result<()> {
        fs::write(self.checks.join(format!("{key}.json")), serde_json::to_vec(record)?)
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
