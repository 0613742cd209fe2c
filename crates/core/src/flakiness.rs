//! Compares how a check fails on two trees, where it also passes on each.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// How often a check is run to see whether it is flaky.
pub const TRIES: usize = 4;

/// The lines that a check prints when it fails and not when it passes, less the words that vary.
#[derive(Debug, Serialize, Deserialize)]
pub struct Symptoms(BTreeSet<String>);

impl Symptoms {
    pub fn new(failure: &str, pass: &str) -> Self {
        let lines = |output: &str| -> BTreeSet<String> {
            // Times, ports, addresses and temporary files differ from run to run.
            let is_stable = |word: &&str| {
                !word.contains(|c: char| c.is_ascii_digit()) && !word.contains("/tmp")
            };
            let stable =
                |line: &str| line.split([' ', ':', '(', ')']).filter(is_stable).collect::<String>();
            output.lines().map(stable).filter(|line: &String| !line.is_empty()).collect()
        };
        Self(&lines(failure) - &lines(pass))
    }

    /// Two different failures share their runner's headings and stack, so a single line that the
    /// other lacks, such as a test's name, tells them apart.
    pub fn are_like(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0) && self.0.is_empty() == other.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_test_failing_is_alike_and_another_is_not() {
        let failing = |test: &str, seconds: u32| {
            let failure = format!(
                "collected\nFAILURES\n{test}: no answer\nFAILED {test}\n1 failed in {seconds}s"
            );
            Symptoms::new(&failure, "collected\n9 passed in 1s")
        };
        assert!(failing("test_socket", 1).are_like(&failing("test_socket", 27)));
        assert!(!failing("test_order", 1).are_like(&failing("test_socket", 1)));
        assert!(!Symptoms::new("", "").are_like(&failing("test_socket", 1)));
    }
}
