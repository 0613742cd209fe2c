//! Tells which tests each task has added, and which of them pass on the code as it was.

use std::collections::{BTreeMap, HashSet};

use super::{Results, UNNAMED, without};
use crate::TaskId;
use crate::job::NewTests;
use crate::text::count;

/// The words of the test files that each task has changed.
#[derive(Default)]
pub struct TestFiles(BTreeMap<TaskId, HashSet<String>>);

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

impl TestFiles {
    pub fn add(&mut self, task: &TaskId, path: &str, text: &str) {
        self.0
            .entry(task.clone())
            .or_default()
            .extend(words(path).chain(words(text)).map(str::to_owned));
    }

    /// What each task's new tests did. `on_old_code` is `None` if they did not even start there.
    pub fn judge(
        &self,
        before: &Results,
        now: &Results,
        on_old_code: Option<&Results>,
    ) -> BTreeMap<TaskId, NewTests> {
        if let Some((task, added)) = self.unnamed_tests(before, now) {
            let passing =
                on_old_code.map_or(0, |old| old.passes.saturating_sub(before.passes)).min(added);
            let passing_before = Vec::from_iter(
                (passing > 0).then(|| format!("{} {UNNAMED}", count(passing, "test"))),
            );
            return BTreeMap::from([(task.clone(), NewTests { count: added, passing_before })]);
        }
        let passed: HashSet<&String> =
            on_old_code.iter().flat_map(|results| &results.passed).collect();
        let judge = |(task, mut names): (TaskId, Vec<String>)| {
            let count = names.len();
            names.retain(|name| passed.contains(name));
            (task, NewTests { count, passing_before: names })
        };
        self.added_tests(before, now).into_iter().map(judge).collect()
    }

    pub fn has_new_tests(&self, before: &Results, now: &Results) -> bool {
        self.unnamed_tests(before, now).is_some() || !self.added_tests(before, now).is_empty()
    }

    /// Where a runner only counts its passes, new ones can be told only if they are all one task's.
    fn unnamed_tests(&self, before: &Results, now: &Results) -> Option<(&TaskId, usize)> {
        let added = now.total().saturating_sub(before.total());
        let is_countable =
            now.passed.is_empty() && !now.are_findings && self.0.len() == 1 && added > 0;
        Some((self.0.keys().next().filter(|_| is_countable)?, added))
    }

    /// The names of the tests that pass `now` and were not there `before`, for each task. A test
    /// that stands in a source file is left out, since it cannot be run without the new code.
    fn added_tests(&self, before: &Results, now: &Results) -> BTreeMap<TaskId, Vec<String>> {
        let known = before.passed.iter().chain(before.failed.iter().map(|failure| &failure.name));
        let mut added: BTreeMap<TaskId, Vec<String>> = BTreeMap::new();
        for name in without(&now.passed, known.cloned(), String::clone) {
            if let Some(task) = self.author_of(name) {
                added.entry(task.clone()).or_default().push(name.clone());
            }
        }
        added
    }

    /// The task whose files have the last word of the name, and most of the others.
    fn author_of(&self, name: &str) -> Option<&TaskId> {
        let without_case = name.split_once('[').map_or(name, |(name, _)| name);
        let parts: Vec<&str> = words(without_case).collect();
        let last = parts.last()?;
        let candidates = self.0.iter().filter(|(_, known)| known.contains(*last));
        let best = candidates
            .max_by_key(|(_, known)| parts.iter().filter(|part| known.contains(**part)).count());
        best.map(|(task, _)| task)
    }
}
