//! Tells a check that was flaky already from one that a change has made flaky.

use rota_core::flakiness::{Symptoms, TRIES};
use rota_core::job::CheckResult;

use super::session::{CheckSession, Stop, Target};
use super::verdict::{Check, Verdict};
use crate::digest;
use crate::shell::Exit;

impl CheckSession<'_> {
    /// Whether the check both passes and fails like this on the run's own branch.
    pub async fn flakes_without_the_change(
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
}
