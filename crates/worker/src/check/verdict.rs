//! Decides what one check's runs amount to: a pass, a failure, or a flake and whose it is.

use std::path::PathBuf;
use std::sync::PoisonError;

use fs_err as fs;
use rota_core::CommitId;
use rota_core::check::CheckKind;
use rota_core::flakiness::{Symptoms, TRIES};
use rota_core::job::{CheckResult, CheckRun, Reference};
use rota_core::results::{Comparison, Results};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::session::{CheckSession, Stop, Target};
use crate::shell::{Exit, Finished};
use crate::{Worker, digest};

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
    fn verdict_key(&self, key: &str) -> String {
        if self.kind == CheckKind::Strict { format!("strict-{key}") } else { key.to_owned() }
    }
}

/// How a check went on a commit that later ones are held against.
#[derive(Default, Serialize, Deserialize)]
struct Earlier {
    has_passed: bool,
    results: Option<Results>,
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
        let verdict_key = check.verdict_key(&key);
        // Known failures are excused only beside the commit that has them.
        let excused_key = digest(&format!("{verdict_key}{:?}", check.reference));
        if let Some(passed) = worker.recall(&verdict_key).or_else(|| worker.recall(&excused_key)) {
            return Ok(passed);
        }
        let (mut failure, mut pass) = (worker.failure_of(&key), None);
        let (mut failures, mut passes) = (usize::from(failure.is_some()), 0);
        let is_optional_on_base =
            check.kind.may_be_dropped() && !matches!(check.reference, Reference::Commit(_));
        let allowed_failures =
            if check.gates && check.is_tried_again && !is_optional_on_base { 2 } else { 1 };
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
                self.run(check, target, worker.log(&key, failures + passes)).await?;
            if self.compare(check, target, &finished).await?.is_good() {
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
        let passed_results = pass.as_ref().and_then(|(pass, _)| pass.results.clone());
        let (finished, result, staged) = match (failure, pass) {
            (None, Some((pass, staged))) => {
                let result = self.compare(check, target, &pass).await?.result();
                (pass, result, staged)
            }
            // What a flaky check printed when it failed is the part worth reading.
            (Some(failure), Some((pass, staged))) => {
                let symptoms = Symptoms::new(&failure.output, &pass.output);
                let is_old = self.flakes_without_the_change(check, target, symptoms).await?;
                (failure, if is_old { CheckResult::Flaky } else { CheckResult::MadeFlaky }, staged)
            }
            (Some(failure), None) if check.gates && !is_optional_on_base => {
                (failure, CheckResult::Failed, Vec::new())
            }
            // While the base is being fixed, a failure is let through only if it cannot be told from the base's.
            (Some(failure), None) => {
                let Earlier { has_passed, results } = self.earlier(check, target).await?;
                let is_new = has_passed || results.is_some_and(|results| results.names_failures());
                (
                    failure,
                    if is_new { CheckResult::Failed } else { CheckResult::Tolerated },
                    Vec::new(),
                )
            }
            (None, None) => unreachable!("a check runs at least once"),
        };
        let comparison = self.compare(check, target, &finished).await?;
        if self.tolerated_setup.is_none() {
            // The results of a flaky check are those of its failure, which must excuse nothing later.
            let sound = if result == CheckResult::Flaky {
                passed_results
            } else {
                finished.results.clone()
            };
            let has_passed = passes > 0 && result != CheckResult::KnownFailures;
            worker.remember(
                &format!("results-{key}"),
                &Earlier { has_passed, results: sound.as_deref().cloned() },
            )?;
        }
        let verdict =
            Verdict { run: comparison.describe(finished.into_run(check.command, result)), staged };
        // If a pass after a failed setup were kept, a later job would skip the setup too.
        if !result.stops_the_work()
            && result != CheckResult::Tolerated
            && self.tolerated_setup.is_none()
        {
            let is_excused = result == CheckResult::KnownFailures;
            worker.remember(if is_excused { &excused_key } else { &verdict_key }, &verdict)?;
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
        let earlier = worker.recall::<Verdict>(&check.verdict_key(&key));
        let earlier = earlier.filter(|earlier| earlier.run.result != CheckResult::Flaky);
        let (mut pass, mut failures) = (earlier.map(|earlier| earlier.run.output), Vec::new());
        for attempt in 0..TRIES {
            match self.run(check, &unchanged, worker.log(&format!("{key}-again"), attempt)).await {
                Ok((finished, _))
                    if self.compare(check, &unchanged, &finished).await?.is_good() =>
                {
                    pass = Some(finished.output)
                }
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

    /// Holds a run of the check against the check's reference.
    async fn compare(
        &mut self,
        check: &Check<'_>,
        target: &Target,
        finished: &Finished,
    ) -> Result<Comparison, Stop> {
        let (repo, has_passed) = (&self.worker.repo, finished.exit == Exit::Passed);
        let mut comparison = Comparison {
            has_passed,
            now: finished.results.clone(),
            before: None,
            is_of_base: false,
            test_diff: None,
        };
        if check.kind == CheckKind::Strict || comparison.now.is_none() {
            return Ok(comparison);
        }
        let Reference::Commit(commit) = check.reference else {
            return Ok(Comparison { is_of_base: true, ..comparison });
        };
        comparison.before = self.earlier(check, target).await?.results;
        if !has_passed
            && repo.changes(commit, &target.tree)?.iter().any(|change| change.touches_old_test())
        {
            let diff = repo.diff(commit, &target.tree, &["--patch"])?;
            comparison.test_diff = Some(String::from_utf8_lossy(&diff).into_owned());
        }
        Ok(comparison)
    }

    /// Runs the check on its reference, unless this worker knows how that went.
    async fn earlier(&mut self, check: &Check<'_>, target: &Target) -> Result<Earlier, Stop> {
        let (worker, Reference::Commit(commit)) = (self.worker, check.reference) else {
            return Ok(Earlier::default());
        };
        if check.kind == CheckKind::Strict {
            return Ok(Earlier::default());
        }
        let before = Target::new(&worker.repo, target.view, commit, commit)?;
        let key = format!("results-{}", self.key(check.command, &before));
        if let Some(known) = worker.recall(&key) {
            return Ok(known);
        }
        let earlier = match self.run(check, &before, worker.log(&key, 0)).await {
            Ok((finished, _)) => Earlier {
                has_passed: finished.exit == Exit::Passed,
                results: finished.results.as_deref().cloned(),
            },
            Err(Stop::SetupFailed(_)) => Earlier::default(),
            Err(stop) => return Err(stop),
        };
        worker.remember(&key, &earlier)?;
        Ok(earlier)
    }

    /// Names all that a result depends on.
    fn key(&self, command: &str, target: &Target) -> String {
        let head = self.worker.repo.tree_of(&target.head).ok();
        digest(&format!("{:?}", (&target.tree, head, command, &self.site.setup)))
    }
}

impl Worker {
    pub(super) fn log(&self, key: &str, attempt: usize) -> PathBuf {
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
