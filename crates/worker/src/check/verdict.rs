//! Decides what one check's runs amount to: a pass, a failure, or a flake and whose it is.

use rota_core::CommitId;
use rota_core::check::CheckKind;
use rota_core::flakiness::{Symptoms, TRIES};
use rota_core::job::{CheckResult, CheckRun, Reference};
use rota_core::results::Comparison;
use serde::{Deserialize, Serialize};

use super::reference::Earlier;
use super::session::{CheckSession, Stop, Target};
use crate::digest;
use crate::shell::{Exit, Finished};

#[derive(Clone)]
pub(super) struct Check<'a> {
    pub command: &'a str,
    pub kind: CheckKind,
    pub reference: &'a Reference,
    pub gates: bool,
    pub is_tried_again: bool,
    pub must_pass_repeatedly: bool,
    /// The commit without the change that is being judged, if there is such a change.
    pub unchanged: Option<CommitId>,
}

impl Check<'_> {
    /// A result that excuses known failures must not stand in for a strict one.
    pub fn verdict_key(&self, key: &str) -> String {
        if self.kind == CheckKind::Strict { format!("strict-{key}") } else { key.to_owned() }
    }

    /// Whether a failure holds the work back, even if nothing about it is new.
    fn must_pass(&self) -> bool {
        let is_on_base = !matches!(self.reference, Reference::Commit(_));
        self.gates && !(is_on_base && self.kind.may_be_dropped())
    }

    fn needs_another_try(&self, failures: usize, passes: usize) -> bool {
        match failures {
            0 => passes < if self.must_pass_repeatedly { TRIES } else { 1 },
            1 => passes == 0 && self.must_pass() && self.is_tried_again,
            _ => false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Verdict {
    pub run: CheckRun,
    /// The patch of what a pre-commit hook has staged.
    pub staged: Vec<u8>,
}

/// One run of a check.
struct Try {
    finished: Finished,
    comparison: Comparison,
    staged: Vec<u8>,
}

/// The last run of each kind.
enum Tries {
    Passed(Try),
    Failed(Try),
    Both { failure: Try, pass: Box<Try> },
}

impl CheckSession<'_> {
    pub async fn judge(&mut self, check: &Check<'_>, target: &Target) -> Result<Verdict, Stop> {
        let (worker, key) = (self.worker, self.key(check.command, target));
        let verdict_key = check.verdict_key(&key);
        // Known failures are excused only beside the commit that has them.
        let excused_key = digest(&format!("{verdict_key}{:?}", check.reference));
        if let Some(passed) = worker.recall(&verdict_key).or_else(|| worker.recall(&excused_key)) {
            return Ok(passed);
        }
        let tries = self.try_out(check, target, &key).await?;
        let result = self.result_of(check, target, &tries).await?;
        let earlier = tries.as_earlier(result);
        let verdict = tries.into_verdict(check.command, result);
        // If a pass after a failed setup were kept, a later job would skip the setup too.
        if self.tolerated_setup.is_none() {
            worker.remember(&Earlier::record(&key), &earlier)?;
            if !result.stops_the_work() && result != CheckResult::Tolerated {
                let is_excused = result == CheckResult::KnownFailures;
                worker.remember(if is_excused { &excused_key } else { &verdict_key }, &verdict)?;
            }
        }
        Ok(verdict)
    }

    /// Runs the check as often as it needs. A failure that an earlier job has left counts as a run.
    async fn try_out(
        &mut self,
        check: &Check<'_>,
        target: &Target,
        key: &str,
    ) -> Result<Tries, Stop> {
        let worker = self.worker;
        let (mut failure, mut pass) = (None, None);
        if let Some(finished) = worker.failure_of(key) {
            let comparison = self.compare(check, target, &finished).await?;
            failure = Some(Try { finished, comparison, staged: Vec::new() });
        }
        let (mut failures, mut passes) = (usize::from(failure.is_some()), 0);
        // A check that hangs would only hang again, and each try takes its whole time limit.
        let has_hung = |failure: &Option<Try>| {
            failure.as_ref().is_some_and(|failure| failure.finished.exit == Exit::TimedOut)
        };
        while check.needs_another_try(failures, passes) && !has_hung(&failure) {
            let (finished, staged) =
                self.run(check, target, worker.log(key, failures + passes)).await?;
            let comparison = self.compare(check, target, &finished).await?;
            if comparison.is_good() {
                passes += 1;
                pass = Some(Try { finished, comparison, staged });
            } else {
                failures += 1;
                worker.remember_failure(key, &finished);
                failure = Some(Try { finished, comparison, staged: Vec::new() });
            }
        }
        // A failure is kept only for the job that is to try it again.
        if (passes > 0 || failures > 1) && !has_hung(&failure) {
            worker.forget_failure(key);
        }
        Ok(match (failure, pass) {
            (None, Some(pass)) => Tries::Passed(pass),
            (Some(failure), None) => Tries::Failed(failure),
            (Some(failure), Some(pass)) => Tries::Both { failure, pass: Box::new(pass) },
            (None, None) => unreachable!("a check runs at least once"),
        })
    }

    async fn result_of(
        &mut self,
        check: &Check<'_>,
        target: &Target,
        tries: &Tries,
    ) -> Result<CheckResult, Stop> {
        Ok(match tries {
            Tries::Passed(pass) => pass.comparison.result(),
            Tries::Both { failure, pass } => {
                let symptoms = Symptoms::new(&failure.finished.output, &pass.finished.output);
                let is_old = self.flakes_without_the_change(check, target, symptoms).await?;
                if is_old { CheckResult::Flaky } else { CheckResult::MadeFlaky }
            }
            Tries::Failed(_) if check.must_pass() => CheckResult::Failed,
            // While the base is being fixed, a failure is let through only if it cannot be told from the base's.
            Tries::Failed(_) => {
                let Earlier { has_passed, results } = self.earlier(check, target).await?;
                let is_new = has_passed || results.is_some_and(|results| results.names_failures());
                if is_new { CheckResult::Failed } else { CheckResult::Tolerated }
            }
        })
    }
}

impl Tries {
    /// What later commits are held against.
    fn as_earlier(&self, result: CheckResult) -> Earlier {
        let sound = match self {
            // The failure of a flaky check must excuse nothing later.
            Self::Both { pass, .. } if result == CheckResult::Flaky => pass,
            Self::Passed(run) | Self::Failed(run) | Self::Both { failure: run, .. } => run,
        };
        let has_passed = !matches!(self, Self::Failed(_)) && result != CheckResult::KnownFailures;
        Earlier { has_passed, results: sound.finished.results.as_deref().cloned() }
    }

    fn into_verdict(self, command: &str, result: CheckResult) -> Verdict {
        let Try { finished, comparison, staged } = match self {
            Self::Passed(run) | Self::Failed(run) => run,
            // What a flaky check printed when it failed is the part worth reading.
            Self::Both { failure, pass } => Try { staged: pass.staged, ..failure },
        };
        Verdict { run: comparison.describe(finished.into_run(command, result)), staged }
    }
}
