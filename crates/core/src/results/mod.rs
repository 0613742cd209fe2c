//! A check's results, test by test, and how they compare with those before a change.

mod comparison;
mod formats;
mod junit;
mod new_tests;
mod read;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::comparison::Comparison;
pub use self::new_tests::TestFiles;
use crate::text::{count, some_of};

/// How many failures an author is shown in full.
const SHOWN_FAILURES: usize = 8;
/// How many names a stored summary has.
const KEPT_NAMES: usize = 50;
const UNNAMED: &str = "whose names the runner does not print";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    failed: Vec<Failure>,
    /// Empty for a runner that only counts its passes.
    passed: Vec<String>,
    failures: usize,
    passes: usize,
    skips: usize,
    /// They are a linter's findings, and not tests.
    are_findings: bool,
    /// The runner says that it found no test, and fails for that reason alone.
    found_nothing: bool,
    /// The runner has crashed, so some tests may never have started.
    has_crashed: bool,
    /// The steps that a task runner says have failed. One may have failed with no test to name.
    failed_steps: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Failure {
    name: String,
    output: String,
}

/// What is kept of a check's tests for people and reviewers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestSummary {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    /// The first of the tests that fail.
    pub failing: Vec<String>,
    /// The first of the tests that passed without the change, and are now missing or skipped.
    pub lost: Vec<String>,
}

impl Results {
    fn total(&self) -> usize {
        self.failures + self.passes + self.skips
    }

    pub fn names_failures(&self) -> bool {
        !self.failed.is_empty()
    }

    pub fn has_passes(&self) -> bool {
        self.passes > 0
    }

    /// Has what is known of a file that has moved count for its new path.
    pub fn follow_move(&mut self, from: &str, to: &str) {
        // Go names a step by the file's folder, and Cargo by its name.
        let parts = |path| {
            let path = Path::new(path);
            [path.parent().map(Path::as_os_str), path.file_stem()]
                .map(|part| part.unwrap_or_default().to_string_lossy())
        };
        for (old, new) in
            parts(from).iter().zip(parts(to)).filter(|(old, new)| !old.is_empty() && *old != new)
        {
            let steps = self.failed_steps.iter().filter_map(|step| step.strip_suffix(&**old));
            let moved: HashSet<String> = steps.map(|start| format!("{start}{new}")).collect();
            self.failed_steps.extend(moved);
        }
        let (from, to) = if self.are_findings {
            (read::without_numbers(from), read::without_numbers(to))
        } else {
            (from.to_owned(), to.to_owned())
        };
        for failure in &mut self.failed {
            failure.name = failure.name.replace(&from, &to);
        }
    }

    fn ran_no_test(&self) -> bool {
        self.failures + self.passes == 0
    }

    /// Whether so little is wrong that the check can gate what is new.
    fn can_be_a_baseline(&self) -> bool {
        !self.failed.is_empty()
            && !self.has_crashed
            && (self.are_findings || self.failures * 10 <= self.failures + self.passes)
    }

    /// Whether all that fails is named, and failed `before` too.
    fn fails_only_as(&self, before: &Self) -> bool {
        !self.failed.is_empty()
            && self.failures <= before.failures
            && self.failed_steps.iter().all(|step| before.failed_steps.contains(step))
            && self.new_failures(Some(before)).is_empty()
    }

    /// Two tests can have one name, so each earlier failure excuses only one.
    fn new_failures(&self, before: Option<&Self>) -> Vec<&Failure> {
        let known =
            before.iter().flat_map(|before| &before.failed).map(|failure| failure.name.clone());
        let new = without(&self.failed, known, |failure| failure.name.clone());
        let Some(before) = before.filter(|_| !self.are_findings) else { return new };
        // A known failure that is gone has moved, if a test of its name fails in a new place.
        let (now, earlier) = (self.names(), before.names());
        let gone = before.failed.iter().filter(|failure| !now.contains(&failure.name));
        let key = |failure: &&Failure| {
            let has_moved = !earlier.contains(&failure.name);
            if has_moved { own_name(&failure.name).to_owned() } else { String::new() }
        };
        let moved = gone.map(|failure| own_name(&failure.name).to_owned());
        without(&new, moved, key).into_iter().copied().collect()
    }

    fn names(&self) -> HashSet<&String> {
        self.passed.iter().chain(self.failed.iter().map(|failure| &failure.name)).collect()
    }

    /// Whether a test that `before` lacked passes under the same own name as `test`.
    fn has_namesake(&self, test: &str, before: &Self) -> bool {
        let mut namesakes = self.passed.iter().filter(|other| own_name(other) == own_name(test));
        namesakes.any(|other| !before.passed.contains(other))
    }

    /// Whether it has run to its end, with no fewer tests than `before`.
    fn is_as_complete_as(&self, before: &Self) -> bool {
        !self.has_crashed && self.passes + self.failures >= before.passes + before.failures
    }

    /// The tests that passed `before`, and now neither pass nor fail.
    fn lost_since(&self, before: &Self) -> Vec<String> {
        // The names of generated cases may hold an address or a time.
        let stable = |name: &String| name.replace(|c: char| c.is_ascii_digit(), "");
        let present = || self.passed.iter().chain(self.failed.iter().map(|failure| &failure.name));
        let gone = without(&before.passed, present().cloned(), String::clone);
        let present: Vec<&String> = present().collect();
        let earlier = before.passed.iter().chain(before.failed.iter().map(|failure| &failure.name));
        let new = without(&present, earlier.cloned(), |name| (*name).clone());
        let lost = without(&gone, new.into_iter().map(|name| stable(name)), |name| stable(name));
        let fewer = (before.passes + before.failures).saturating_sub(self.passes + self.failures);
        if lost.is_empty() && fewer > 0 && !self.are_findings {
            return vec![format!("{} {UNNAMED}", count(fewer, "test"))];
        }
        lost.into_iter().map(|name| (*name).clone()).collect()
    }

    /// For the author: what fails that did not fail `before`, with its output.
    fn explain(&self, before: Option<&Self>) -> Option<String> {
        let new = self.new_failures(before);
        if new.is_empty() {
            return None;
        }
        let (shown, others) = new.split_at(new.len().min(SHOWN_FAILURES));
        let mut text = format!(
            "{}:\n",
            count(new.len(), if self.are_findings { "new finding" } else { "failing test" })
        );
        for Failure { name, output } in shown {
            let heading =
                if self.are_findings { String::new() } else { format!("FAILED {name}\n") };
            text += &format!("\n{heading}{}\n", output.trim_end());
        }
        if !others.is_empty() {
            text += &format!("\nAlso: {}\n", some_of(others.iter().map(|failure| &failure.name)));
        }
        Some(text)
    }

    /// `None` for findings.
    fn summary(&self, before: Option<&Self>) -> Option<TestSummary> {
        let lost = before.map(|before| self.lost_since(before)).unwrap_or_default();
        (!self.are_findings).then(|| TestSummary {
            passed: self.passes,
            failed: self.failures,
            skipped: self.skips,
            failing: self
                .failed
                .iter()
                .take(KEPT_NAMES)
                .map(|failure| failure.name.clone())
                .collect(),
            lost: lost.into_iter().take(KEPT_NAMES).collect(),
        })
    }
}

/// A test's name without its module, file or class, which most runners put first and unittest last.
fn own_name(test: &str) -> &str {
    let name =
        test.split_once(" (").filter(|(name, _)| name.starts_with("test")).map_or(test, |it| it.0);
    let name = name.rsplit("::").next().unwrap_or(name);
    name.rsplit(['>', '›']).next().map(str::trim).filter(|own| !own.is_empty()).unwrap_or(test)
}

/// The `items` that are left once each of `keys` has taken one away.
fn without<T>(
    items: &[T],
    keys: impl Iterator<Item = String>,
    key: impl Fn(&T) -> String,
) -> Vec<&T> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    for key in keys {
        *counts.entry(key).or_default() += 1;
    }
    let is_left = |item: &&T| match counts.get_mut(&key(item)) {
        Some(left @ 1..) => {
            *left -= 1;
            false
        }
        _ => true,
    };
    items.iter().filter(is_left).collect()
}
