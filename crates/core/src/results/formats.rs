//! How each test runner prints its results.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::text::{first_group, pattern};

/// Each pattern is for one line, unless it has a line break. Its first group that matches is a test's name.
struct Patterns {
    /// A line that the runner prints only when it has run to its end. Tests are counted from these.
    summary: &'static str,
    failed: &'static str,
    passed: &'static str,
    skipped: &'static str,
    /// All the output of one failure, if that does not simply follow the test's name.
    trace: &'static str,
    /// Whether it prints a failure's name again in a list at the end.
    repeats: bool,
    /// Whether a group of tests is listed as failed too, less indented than the test that failed in it.
    nests: bool,
}

const NEVER: &str = r"[^\s\S]";
/// What an entry of the table leaves out.
const NOTHING: Patterns = Patterns {
    summary: NEVER,
    failed: NEVER,
    passed: NEVER,
    skipped: NEVER,
    trace: NEVER,
    repeats: true,
    nests: false,
};

/// An entry of the list at the end, which every reporter prints. Each suite has a line in the name.
const MOCHA_FAILURE: &str = r"^  \d+\) (.+(?:\n {7,}\S.*)*):\n\n? {5,6}\S.*(?:\n(?: {3}.*|$))*";

const RUNNERS: [Patterns; 20] = [
    // Rust's libtest. A crash or a compile error counts as a failed test, since it hides others.
    Patterns {
        summary: r"^test result: .*",
        failed: r"^test (.+?)(?: \(line \d+\).*)? \.\.\. FAILED$|^(\S+) --- FAILED$|^error: (could not compile \S+)|^ +process didn't exit successfully: .*(\(signal: .*)",
        passed: r"^test (.+?)(?: \(line \d+\).*)? \.\.\. ok$",
        skipped: r"^test (.+?)(?: \(line \d+\).*)? \.\.\. ignored",
        repeats: false,
        ..NOTHING
    },
    // nextest
    Patterns {
        summary: r"^ +Summary \[.*",
        failed: r"^ +(?:FAIL|SIG[A-Z]+|TIMEOUT) \[[^\]]*\] (?:\([^)]*\) )?(.+)",
        passed: r"^ +PASS \[[^\]]*\] (?:\([^)]*\) )?(.+)",
        trace: r"^ +FAIL \[[^\]]*\] (?:\([^)]*\) )?(.+)\n  std.*(?:\n(?:  std.*| {4,7}\S.*| {8,}[^A-Z\s].*| *$))*",
        ..NOTHING
    },
    // go test. A package that fails without reaching its own `FAIL` line counts as a failed test.
    Patterns {
        summary: r"^(?:ok  |FAIL|\?   )\t",
        failed: r"^ *--- FAIL: (\S+)|^FAIL\n(?:(?:coverage:|exit status).*\n)*FAIL\t|^FAIL\t(\S+)|^(panic: .*)",
        passed: r"^ *--- PASS: (\S+)",
        skipped: r"^ *--- SKIP: (\S+)",
        nests: true,
        repeats: false,
        ..NOTHING
    },
    // TAP, as from node:test, tape and Bats
    Patterns {
        summary: r"^1\.\.\d+",
        failed: r"^ *not ok\b *\d* *-? *((?:[^#\n]|\\#)*?) *(?:# time=.*)?$|^(Bail out!)",
        passed: r"^ *ok \d+ *-? *((?:[^#\n]|\\#)*?) *(?:# time=.*)?$",
        skipped: r"^ *(?:not )?ok \d+ *-? *(.*?) *# *(?i:skip|todo)",
        nests: true,
        repeats: false,
        ..NOTHING
    },
    // node:test in its own format
    Patterns {
        summary: r"^ℹ (?:pass|fail|skipped) \d+",
        failed: r"^ *✖ (.+) \([\d.]+ms\)$",
        passed: r"^ *✔ (.+) \([\d.]+ms\)$",
        skipped: r"^ *﹣ (.+) \([\d.]+ms\)",
        nests: true,
        ..NOTHING
    },
    // pytest, where no JUnit file came of it
    Patterns {
        summary: r"^=* ?(?:\d+ (?:passed|failed|skipped|errors?)\b.*|no tests ran) in [\d.]+s",
        failed: r"^(?:FAILED|ERROR) (\S+\.py\S*)",
        ..NOTHING
    },
    // unittest and Django
    Patterns {
        summary: r"^Ran \d+ tests? in .*(?:\n\n.*)?",
        failed: r"^(?:FAIL|ERROR): (\S+ \(.+\))",
        ..NOTHING
    },
    // Jest
    Patterns {
        summary: r"^Tests: +\d+ .*total",
        failed: r"^FAIL (\S+).*\n +● Test suite failed to run|^  ● Console$|^  ● (.+)\n\n",
        ..NOTHING
    },
    // Vitest
    Patterns {
        summary: r"^ +Tests  (?:\d+ |no tests).*",
        failed: r"^ FAIL  (.+)|^⎯+ (Unhandled \w+) ⎯",
        ..NOTHING
    },
    // Mocha
    Patterns {
        summary: r"^  \d+ (?:passing|failing|pending)",
        failed: MOCHA_FAILURE,
        trace: MOCHA_FAILURE,
        passed: r"^ +[✔✓] (.+?)(?: \(\d+ms\))?$",
        ..NOTHING
    },
    // AVA
    Patterns {
        summary: r"^  \d+ tests? (?:passed|failed|skipped)",
        failed: r"^  ✘ (?:\[fail\]: )?(.+)",
        passed: r"^  ✔ (.+?)(?: \([\d.]+m?s\))?$",
        ..NOTHING
    },
    // Bun
    Patterns {
        summary: r"^ +\d+ (?:pass|fail|skip|errors?)$",
        failed: r"^\(fail\) (.+?)(?: \[[\d.]+m?s\])?$|^# (Unhandled error between tests)",
        passed: r"^\(pass\) (.+?)(?: \[[\d.]+m?s\])?$",
        skipped: r"^\(skip\) (.+)",
        trace: r"^(?: *\d+ \| |error: )(?s:.*?)^\(fail\) (.+?)(?: \[[\d.]+m?s\])?$",
        ..NOTHING
    },
    // Deno
    Patterns {
        summary: r"^(?:ok|FAILED) \| \d+ passed.*",
        failed: r"^ *(.+) \.\.\. FAILED \(",
        passed: r"^ *(.+) \.\.\. ok \(",
        skipped: r"^ *(.+) \.\.\. ignored \(",
        repeats: false,
        ..NOTHING
    },
    // RSpec, Minitest, test-unit and ExUnit
    Patterns {
        summary: r"^(?:\d+ doctests?, )?\d+ (?:examples?|runs|tests?), .*\d+ failures?.*",
        failed: r"^rspec \S+ # (.+)|^ *(?:\d+\) )?(?:Failure|Error):\n(\S+#\S+?):?(?: \[.*)?$|^(?:Failure|Error): (\S+\(\S+\))|^ +\d+\) ((?:doc)?test .+)",
        ..NOTHING
    },
    // PHPUnit
    Patterns {
        summary: r"^OK \(\d+ tests?|^Tests: \d+, Assertions: .*",
        failed: r"^\d+\) (\S+::.+)",
        ..NOTHING
    },
    // CTest
    Patterns {
        summary: r"^\d+% tests passed|^No tests were found!!!",
        failed: r"Test +#\d+: (.+?) \.* *\*\*\*(?:Failed|Exception|Timeout|Not Run +\d)",
        passed: r"Test +#\d+: (.+?) \.* +Passed",
        skipped: r"Test +#\d+: (.+?) \.* *\*\*\*(?:Skipped|Not Run \(Disabled)",
        repeats: false,
        ..NOTHING
    },
    // Meson
    Patterns {
        summary: r"^Full log written to |^No tests defined\.",
        failed: r"^ *\d+/\d+ (.+?) +(?:FAIL|TIMEOUT|ERROR|UNEXPECTEDPASS) +[\d.]+s",
        passed: r"^ *\d+/\d+ (.+?) +(?:OK|EXPECTEDFAIL) +[\d.]+s",
        skipped: r"^ *\d+/\d+ (.+?) +SKIP +[\d.]+s",
        ..NOTHING
    },
    // dotnet test
    Patterns {
        summary: r"^(?:Passed|Failed)! +- Failed: .*",
        failed: r"^  Failed (.+) \[|: (error CS\d+)",
        ..NOTHING
    },
    // XCTest
    Patterns {
        summary: r"^Test Suite 'All tests' (?:passed|failed)",
        failed: r"^Test Case '(.+)' failed",
        passed: r"^Test Case '(.+)' passed",
        skipped: r"^Test Case '(.+)' skipped",
        repeats: false,
        ..NOTHING
    },
    // Swift Testing, which runs after XCTest. Its summary counts every test as failed if one is.
    Patterns {
        summary: r"^\S+ +Test run with ",
        failed: r"^\S+ +Test run with .*|^\S+ +Test (.+?) (?:with \d+ test cases? )?failed after",
        passed: r"^\S+ +Test run with .*|^\S+ +Test (.+?) (?:with \d+ test cases? )?passed after",
        skipped: r"^\S+ +Test (.+?) skipped[.:]",
        repeats: false,
        ..NOTHING
    },
];

pub(super) struct Format {
    pub summary: Regex,
    patterns: &'static Patterns,
}

pub(super) static FORMATS: LazyLock<Vec<Format>> = LazyLock::new(|| {
    RUNNERS.iter().map(|patterns| Format { summary: pattern(patterns.summary), patterns }).collect()
});

impl Format {
    /// The names of the tests that failed, passed and were skipped.
    pub fn names(&self, output: &str) -> [Vec<String>; 3] {
        let Patterns { failed, passed, skipped, repeats, .. } = *self.patterns;
        [failed, passed, skipped].map(|source| {
            let mut names: Vec<String> =
                pattern(source).captures_iter(output).filter_map(|found| name(&found)).collect();
            if repeats {
                names.sort();
                names.dedup();
            }
            names
        })
    }

    /// How many of the failures are groups that fail only for a test in them.
    pub fn failed_groups(&self, output: &str) -> usize {
        if !self.patterns.nests {
            return 0;
        }
        let failed = pattern(self.patterns.failed);
        let lines = failed.captures_iter(output).filter(|found| name(found).is_some());
        let depths: Vec<usize> =
            lines.map(|found| found[0].len() - found[0].trim_start().len()).collect();
        // Some runners list a group before its tests, and others after them.
        let steps = |order| depths.windows(2).filter(|pair| pair[0].cmp(&pair[1]) == order).count();
        steps(Ordering::Less).max(steps(Ordering::Greater))
    }

    /// The output of each failure by its name, for a runner that has a pattern for it.
    pub fn traces<'a>(&self, output: &'a str) -> HashMap<String, &'a str> {
        let trace = |found: Captures<'a>| Some((name(&found)?, found.get_match().as_str()));
        pattern(self.patterns.trace).captures_iter(output).filter_map(trace).collect()
    }
}

/// A test's name, on one line.
fn name(found: &Captures<'_>) -> Option<String> {
    Some(first_group(found)?.lines().map(str::trim).collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
#[test]
fn every_pattern_is_valid_and_matches_no_empty_output() {
    for format in FORMATS.iter() {
        assert!(!format.summary.is_match("") && format.names("").iter().all(Vec::is_empty));
    }
}
