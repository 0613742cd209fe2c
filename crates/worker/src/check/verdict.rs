//! Decides what one check's runs amount to: a pass, a failure, or a flake and whose it is.

use std::path::PathBuf;
use std::sync::PoisonError;

use fs_err as fs;
use rota_core::CommitId;
use rota_core::flakiness::{Symptoms, TRIES};
use rota_core::job::{CheckResult, CheckRun};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::session::{CheckSession, Stop, Target};
use crate::shell::{Exit, Finished};
use crate::{Worker, digest};

pub(super) struct Check<'a> {
    pub command: &'a str,
    pub gates: bool,
    pub is_tried_again: bool,
    pub must_pass_repeatedly: bool,
    /// The commit without the change that is being judged, if there is such a change.
    pub unchanged: Option<CommitId>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Verdict {
    pub run: CheckRun,
    /// The patch of what a pre-commit hook has staged.
    pub staged: Vec<u8>,
}

impl CheckSession<'_> {
    pub async fn judge(&mut self, check: &Check<'_>, target: &Target) -> Result<Verdict, Stop> {
        let (worker, key) = (self.worker, self.key(check.command, target));
        if let Some(passed) = worker.recall(&key) {
            return Ok(passed);
        }
        let (mut failure, mut pass) = (worker.failure_of(&key), None);
        let (mut failures, mut passes) = (usize::from(failure.is_some()), 0);
        let allowed_failures = if check.gates && check.is_tried_again { 2 } else { 1 };
        let needed_passes = if check.must_pass_repeatedly { TRIES } else { 1 };
        let is_open = |failures: usize, passes: usize| match failures {
            0 => passes < needed_passes,
            _ => passes == 0 && failures < allowed_failures,
        };
        // A check that hangs would only hang again, and each try takes its whole time limit.
        while is_open(failures, passes)
            && failure.as_ref().is_none_or(|run| run.exit != Exit::TimedOut)
        {
            let (finished, staged) =
                self.run(check.command, target, worker.log(&key, failures + passes)).await?;
            if finished.exit == Exit::Passed {
                passes += 1;
                pass = Some((finished, staged));
            } else {
                failures += 1;
                worker.remember_failure(&key, &finished);
                failure = Some(finished);
            }
        }
        // A failure is kept only for the job that is to try it again.
        let has_hung = failure.as_ref().is_some_and(|run| run.exit == Exit::TimedOut);
        if (passes > 0 || failures > 1) && !has_hung {
            worker.forget_failure(&key);
        }
        let (finished, result, staged) = match (failure, pass) {
            (None, Some((pass, staged))) => (pass, CheckResult::Passed, staged),
            // What a flaky check printed when it failed is the part worth reading.
            (Some(failure), Some((pass, staged))) => {
                let symptoms = Symptoms::new(&failure.output, &pass.output);
                let is_old = self.flakes_without_the_change(check, target, symptoms).await?;
                (failure, if is_old { CheckResult::Flaky } else { CheckResult::MadeFlaky }, staged)
            }
            (Some(failure), None) if check.gates => (failure, CheckResult::Failed, Vec::new()),
            (Some(failure), None) => (failure, CheckResult::Tolerated, Vec::new()),
            (None, None) => unreachable!("a check runs at least once"),
        };
        let verdict = Verdict { run: finished.into_run(check.command, result), staged };
        // If a pass after a failed setup were kept, a later job would skip the setup too.
        if matches!(result, CheckResult::Passed | CheckResult::Flaky)
            && self.tolerated_setup.is_none()
        {
            worker.remember(&key, &verdict)?;
        }
        Ok(verdict)
    }

    /// Whether the check both passes and fails like this on the run's own branch.
    async fn flakes_without_the_change(
        &mut self,
        check: &Check<'_>,
        target: &Target,
        symptoms: Symptoms,
    ) -> Result<bool, Stop> {
        let (worker, record) = (self.worker, format!("flakes-{}", digest(check.command)));
        let mut known: Vec<Symptoms> = worker.recall(&record).unwrap_or_default();
        if known.iter().any(|other| symptoms.are_like(other)) {
            return Ok(true);
        }
        let Some(commit) = &check.unchanged else {
            known.push(symptoms);
            worker.remember(&record, &known)?;
            return Ok(true);
        };
        let unchanged = Target::new(&worker.repo, target.view, commit, commit)?;
        let key = self.key(check.command, &unchanged);
        let earlier = worker
            .recall::<Verdict>(&key)
            .filter(|earlier| earlier.run.result == CheckResult::Passed);
        let (mut pass, mut failures) = (earlier.map(|earlier| earlier.run.output), Vec::new());
        for attempt in 0..TRIES {
            match self
                .run(check.command, &unchanged, worker.log(&format!("{key}-again"), attempt))
                .await
            {
                Ok((finished, _)) if finished.exit == Exit::Passed => pass = Some(finished.output),
                Ok((finished, _)) if finished.exit == Exit::Failed => {
                    failures.push(finished.output)
                }
                Ok(_) | Err(Stop::SetupFailed(_)) => return Ok(false),
                Err(stop) => return Err(stop),
            }
            let mut seen = pass
                .iter()
                .flat_map(|pass| failures.iter().map(|failure| Symptoms::new(failure, pass)));
            if let Some(alike) = seen.find(|other| symptoms.are_like(other)) {
                known.push(alike);
                worker.remember(&record, &known)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Names all that a result depends on.
    fn key(&self, command: &str, target: &Target) -> String {
        let head = self.worker.repo.tree_of(&target.head).ok();
        digest(&format!("{:?}", (&target.tree, head, command, &self.site.setup)))
    }
}

impl Worker {
    fn log(&self, key: &str, attempt: usize) -> PathBuf {
        self.checks.join(format!("{key}-{attempt}.log"))
    }

    /// A record that a power cut has damaged counts as none.
    fn recall<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.checks.join(format!("{key}.json"))).ok()?).ok()
    }

    fn remember(&self, key: &str, record: &impl Serialize) -> std::io::Result<()> {
        fs::write(self.checks.join(format!("{key}.json")), serde_json::to_vec(record)?)
    }

    /// Failures are remembered only by this process, so that `rota resume` tries them anew.
    fn failure_of(&self, key: &str) -> Option<Finished> {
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

    fn forget_failure(&self, key: &str) {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner).remove(key);
    }
}
