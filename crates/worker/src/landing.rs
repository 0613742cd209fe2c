//! Moves the run's branch, and keeps the person's copy of it in step.

use std::sync::PoisonError;

use rota_core::CommitId;
use rota_sandbox::fail_point;

use crate::{Result, Worker};

/// Locked while the branch is moved and copied.
#[derive(Default)]
pub(crate) struct Copying;

impl Worker {
    /// Returns a note if the person's branch could not be moved.
    pub(crate) fn land(&self, old: &CommitId, new: &CommitId) -> Result<Option<String>> {
        let _copying = self.copying.lock().unwrap_or_else(PoisonError::into_inner);
        fail_point("landing-intended");
        self.repo.land(old, new)?;
        fail_point("landed");
        Ok(self.repo.publish()?)
    }
}
