//! Runs the tests that a change adds on the code as it was. One that passes there too says nothing
//! about the change.

use std::collections::BTreeMap;
use std::path::Path;

use rota_core::job::NewTests;
use rota_core::results::TestFiles;
use rota_core::text::is_test_path;
use rota_core::{CommitId, TaskId};

use super::reference::Earlier;
use super::session::{CheckSession, Stop, Target, View};
use super::verdict::Check;
use crate::blocking;

/// One task's commit, with the commit before it.
pub(super) struct Step<'a> {
    pub task: &'a TaskId,
    pub parent: &'a CommitId,
    pub commit: &'a CommitId,
}

impl CheckSession<'_> {
    /// `check` has passed on `target`, which is `onto` with all `steps`. One more run serves them all.
    pub(super) async fn try_new_tests(
        &mut self,
        check: &Check<'_>,
        target: &Target,
        onto: &CommitId,
        steps: &[Step<'_>],
    ) -> Result<BTreeMap<TaskId, NewTests>, Stop> {
        let (worker, repo) = (self.worker, &self.worker.repo);
        let now = worker.recall::<Earlier>(&Earlier::record(&self.key(check.command, target)));
        let Some(now) = now.and_then(|now| now.results) else { return Ok(BTreeMap::new()) };
        let (mut files, mut paths) = (TestFiles::default(), Vec::new());
        for step in steps {
            let changes = blocking(|| Ok(repo.changes(step.parent, step.commit)?))?;
            let tests: Vec<&String> =
                changes.iter().map(|it| &it.path).filter(|it| is_test_path(it)).collect();
            // The tests of a task that changes nothing else are meant to pass on the old code.
            if tests.len() < changes.len() {
                for path in tests {
                    let text = repo.read(step.commit, Path::new(path)).unwrap_or_default();
                    files.add(step.task, path, &String::from_utf8_lossy(&text));
                    paths.push(path.clone());
                }
            }
        }
        if paths.is_empty() {
            return Ok(BTreeMap::new());
        }
        let Some(before) = self.earlier(check, target).await?.results else {
            return Ok(BTreeMap::new());
        };
        if !files.has_new_tests(&before, &now) {
            return Ok(BTreeMap::new());
        }
        let old_code = blocking(|| {
            let tree = repo.with_files_of(onto, &target.tree, &paths)?;
            Ok(repo.commit(&tree, &[onto], "The new tests, on the old code")?)
        })?;
        let on_old_code = self
            .results_on(check, &Target::new(repo, View::Committed, &old_code, &old_code)?)
            .await?;
        Ok(files.judge(&before, &now, on_old_code.results.as_ref()))
    }
}
