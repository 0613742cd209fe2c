//! Decides what one run of a check amounts to, beside the same check without the change.

use std::sync::Arc;

use super::Results;
use crate::job::{CheckResult, CheckRun};

pub struct Comparison {
    /// By its exit code, which decides alone where there are no results.
    pub has_passed: bool,
    pub now: Option<Arc<Results>>,
    pub before: Option<Results>,
    /// There is no change yet, so a few failures are known ones.
    pub is_of_base: bool,
    /// The diff, if it changes existing tests. It may then have removed those that it names.
    pub test_diff: Option<String>,
}

impl Comparison {
    pub fn result(&self) -> CheckResult {
        let Some(now) = &self.now else {
            return if self.has_passed { CheckResult::Passed } else { CheckResult::Failed };
        };
        // Some runners fail when they find no test. That is no fault if there never was one.
        let never_had_tests =
            self.is_of_base || self.before.as_ref().is_some_and(Results::ran_no_test);
        let is_known = match &self.before {
            // With failures expected, the exit code cannot tell of a crash. Tests that never ran do.
            Some(before) => {
                let is_explained = |name: &String| {
                    let may_be_renamed = self.test_diff.is_some() || now.has_namesake(name, before);
                    self.may_have_removed(name) || (may_be_renamed && now.is_as_complete_as(before))
                };
                now.fails_only_as(before) && now.lost_since(before).iter().all(is_explained)
            }
            None => self.is_of_base && now.can_be_a_baseline(),
        };
        if now.ran_no_test() && (self.has_passed || (never_had_tests && now.found_nothing)) {
            CheckResult::NoTests
        } else if self.has_passed {
            CheckResult::Passed
        } else if is_known {
            CheckResult::KnownFailures
        } else {
            CheckResult::Failed
        }
    }

    fn may_have_removed(&self, test: &str) -> bool {
        let Some(diff) = &self.test_diff else { return false };
        // A runner puts the module before a test's own name, and its parameters after it.
        let name = test.split(['[', '(', '/']).next().unwrap_or(test);
        let name = name.rsplit([':', '>', '›']).next().unwrap_or(name);
        test.ends_with(super::UNNAMED) || diff.contains(name.trim())
    }

    pub fn is_good(&self) -> bool {
        self.result() != CheckResult::Failed
    }

    /// Adds the tests to `run`. What fails takes the place of the end of its output.
    pub fn describe(&self, mut run: CheckRun) -> CheckRun {
        let Some(now) = &self.now else { return run };
        run.tests = now.summary(self.before.as_ref());
        if let Some(failures) = now.explain(self.before.as_ref()).filter(|_| !self.has_passed) {
            run.output = failures;
        } else if let Some(tests) =
            run.tests.as_ref().filter(|tests| !self.is_good() && !tests.lost.is_empty())
        {
            run.output +=
                &format!("\nThese tests no longer run: {}\n", crate::text::some_of(&tests.lost));
        }
        run
    }
}
