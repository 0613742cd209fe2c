//! Holds a run of a check against the same check on the commit before the change.

use std::path::Path;

use rota_core::check::CheckKind;
use rota_core::job::Reference;
use rota_core::results::{Comparison, Results};
use serde::{Deserialize, Serialize};

use super::session::{CheckSession, Stop, Target};
use super::verdict::Check;
use crate::shell::{Exit, Finished};

/// How a check went on a commit that later ones are held against.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Earlier {
    pub has_passed: bool,
    pub results: Option<Results>,
}

impl Earlier {
    /// The name of its record, from the key of the check on that commit.
    pub fn record(key: &str) -> String {
        format!("results-{key}")
    }
}

impl CheckSession<'_> {
    /// Holds a run of the check against the check's reference.
    pub async fn compare(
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
        if check.kind == CheckKind::Strict {
            return Ok(comparison);
        }
        let Reference::Commit(commit) = check.reference else {
            return Ok(Comparison { is_of_base: true, ..comparison });
        };
        if comparison.now.is_none() {
            // A command that has stopped naming any test may have stopped running them.
            let before = Target::new(repo, target.view, commit, commit)?;
            let key = Earlier::record(&self.key(check.command, &before));
            let known = self.worker.recall::<Earlier>(&key).and_then(|earlier| earlier.results);
            if has_passed && known.as_ref().is_some_and(Results::has_passes) {
                (comparison.now, comparison.before) = (Some(Default::default()), known);
            }
            return Ok(comparison);
        }
        comparison.before = self.earlier(check, target).await?.results;
        if let Some(before) = comparison.before.as_mut().filter(|it| it.names_failures()) {
            let within = |path: &Path| {
                path.strip_prefix(&self.site.folder).unwrap_or(path).display().to_string()
            };
            for (from, to) in repo.moves(commit, &target.tree)? {
                before.follow_move(&within(&from), &within(&to));
            }
        }
        if !has_passed
            && repo.changes(commit, &target.tree)?.iter().any(|change| change.touches_old_test())
        {
            let diff = repo.diff(commit, &target.tree, &["--patch"])?;
            comparison.test_diff = Some(String::from_utf8_lossy(&diff).into_owned());
        }
        Ok(comparison)
    }

    /// Runs the check on its reference, unless this worker knows how that went.
    pub async fn earlier(&mut self, check: &Check<'_>, target: &Target) -> Result<Earlier, Stop> {
        let (worker, Reference::Commit(commit)) = (self.worker, check.reference) else {
            return Ok(Earlier::default());
        };
        if check.kind == CheckKind::Strict {
            return Ok(Earlier::default());
        }
        let before = Target::new(&worker.repo, target.view, commit, commit)?;
        self.results_on(check, &before).await
    }

    pub async fn results_on(
        &mut self,
        check: &Check<'_>,
        target: &Target,
    ) -> Result<Earlier, Stop> {
        let (worker, key) = (self.worker, Earlier::record(&self.key(check.command, target)));
        if let Some(known) = worker.recall(&key) {
            return Ok(known);
        }
        let earlier = match self.run(check, target, worker.log(&key, 0)).await {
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
}
