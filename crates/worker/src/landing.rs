//! Moves the run's branch, and keeps the person's copy of it in step.

use std::sync::{Arc, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rota_core::CommitId;
use rota_sandbox::fail_point;

use crate::{Result, Worker, blocking};

/// Copying costs several processes, so a burst of landings shares one.
const PERIOD: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Copying {
    last: Option<Instant>,
    is_due: bool,
    /// Why the last copy went to another ref.
    note: Option<String>,
}

impl Worker {
    fn copying(&self) -> MutexGuard<'_, Copying> {
        self.copying.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a note if the person's branch could not be moved.
    pub(crate) fn land(self: &Arc<Self>, old: &CommitId, new: &CommitId) -> Result<Option<String>> {
        let mut copying = self.copying();
        fail_point("landing-intended");
        self.repo.land(old, new)?;
        fail_point("landed");
        let was_due = std::mem::replace(&mut copying.is_due, true);
        match copying.last.and_then(|last| PERIOD.checked_sub(last.elapsed())) {
            None => self.copy(&mut copying)?,
            Some(_) if was_due => {}
            Some(wait) => {
                let worker = Arc::downgrade(self);
                tokio::spawn(async move {
                    tokio::time::sleep(wait).await;
                    // After a failure it stays due, and the next try reports that.
                    worker.upgrade().map(|worker| blocking(|| worker.copy(&mut worker.copying())))
                });
            }
        }
        Ok(copying.note.take())
    }

    /// Brings the person's branch up to date at once. For when the run comes to rest.
    pub fn publish(&self) -> Result<Option<String>> {
        let mut copying = self.copying();
        self.copy(&mut copying).map(|()| copying.note.take())
    }

    /// Gives the person the branch before anything has landed, or after a supervisor has died.
    pub fn publish_anew(&self) -> Result<()> {
        self.copying().is_due = true;
        self.publish().map(drop)
    }

    fn copy(&self, copying: &mut Copying) -> Result<()> {
        if copying.is_due {
            *copying =
                Copying { note: self.repo.publish()?, last: Some(Instant::now()), is_due: false };
        }
        Ok(())
    }
}
