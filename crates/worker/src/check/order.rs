//! Runs a gate's checks in the order that ends soonest: the quick ones first, then the slow ones
//! side by side, each in a worktree of its own.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use rota_core::job::CheckRun;

use super::session::{CheckSession, Stop, Target};
use super::verdict::Check;
use crate::{Error, Worker};

/// A quicker check is not worth a copy of the setup.
const SLOW: Duration = Duration::from_secs(2);

impl Worker {
    pub(super) fn is_slow(&self, check: &Check<'_>) -> bool {
        self.time_of(check.command) >= SLOW
    }
}

/// Cargo takes every core by itself, and would compile all dependencies again in another worktree.
pub(super) fn may_run_beside_others(check: &Check<'_>) -> bool {
    check.gates && !check.command.contains("cargo")
}

impl CheckSession<'_> {
    /// The runs that ended, in order. The first to fail stops the others, and comes last.
    pub async fn side_by_side(
        &mut self,
        checks: &[&(Check<'_>, &Target)],
    ) -> Result<Vec<CheckRun>, Stop> {
        self.release();
        let (worker, site, stop) = (self.worker, self.site, self.cancel.child_token());
        let mut lanes = Vec::new();
        for (check, target) in checks {
            lanes.push(async {
                let verdict = async {
                    CheckSession::new(worker, site, false, &stop)?.judge(check, target).await
                }
                .await;
                if !verdict.as_ref().is_ok_and(|verdict| !verdict.run.result.stops_the_work()) {
                    stop.cancel();
                }
                verdict
            });
        }
        let width = (std::thread::available_parallelism().map_or(1, usize::from) / 2).max(2);
        let mut runs = Vec::new();
        for verdict in stream::iter(lanes).buffered(width).collect::<Vec<_>>().await {
            match verdict {
                Ok(verdict) => runs.push(verdict.run),
                Err(Stop::Error(Error::Cancelled)) if !self.cancel.is_cancelled() => {}
                Err(stop) => return Err(stop),
            }
        }
        runs.sort_by_key(|run| run.result.stops_the_work());
        Ok(runs)
    }
}
