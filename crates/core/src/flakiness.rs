//! Compares how a check fails on two trees, where it also passes on each.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// How often a check is run to see whether it is flaky.
pub const TRIES: usize = 4;

/// The lines that a check prints when it fails and not when it passes, without their numbers.
#[derive(Debug, Serialize, Deserialize)]
pub struct Symptoms(BTreeSet<String>);

impl Symptoms {
    pub fn new(failure: &str, pass: &str) -> Self {
        let lines = |output: &str| -> BTreeSet<String> {
            let letters = |line: &str| line.chars().filter(|c| c.is_alphabetic()).collect();
            output.lines().map(letters).filter(|line: &String| !line.is_empty()).collect()
        };
        Self(&lines(failure) - &lines(pass))
    }

    /// Two different failures share their runner's headings, so most of the lines must agree.
    pub fn are_like(&self, other: &Self) -> bool {
        let shared = self.0.intersection(&other.0).count();
        3 * shared >= 2 * self.0.len() && self.0.is_empty() == other.0.is_empty()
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
