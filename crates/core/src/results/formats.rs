//! How each test runner prints its results.

use std::sync::LazyLock;

use regex::Regex;

/// Each pattern is for one line, unless it has a line break. Its first group that matches is a test's name.
struct Patterns {
    /// A line that the runner prints only when it has run to its end. Tests are counted from these.
    summary: &'static str,
    failed: &'static str,
    passed: &'static str,
    skipped: &'static str,
    /// Whether it prints a failure's name again in a list at the end.
    repeats: bool,
}

const NEVER: &str = r"[^\s\S]";
const ONLY_FAILURES: Patterns =
    Patterns { summary: NEVER, failed: NEVER, passed: NEVER, skipped: NEVER, repeats: true };

const RUNNERS: [Patterns; 19] = [
    // Rust's libtest. A crash or a compile error counts as a failed test, since it hides others.
    Patterns {
        summary: r"^test result: .*",
        failed: r"^test (.+?)(?: \(line \d+\).*)? \.\.\. FAILED$|^(\S+) --- FAILED$|^error: (could not compile \S+)|^ +process didn't exit successfully: .*(\(signal: .*)",
        passed: r"^test (.+?)(?: \(line \d+\).*)? \.\.\. ok$",
        skipped: r"^test (.+?)(?: \(line \d+\).*)? \.\.\. ignored",
        repeats: false,
    },
    // nextest
    Patterns {
        summary: r"^ +Summary \[.*",
        failed: r"^ +(?:FAIL|SIG[A-Z]+|TIMEOUT) \[[^\]]*\] (?:\([^)]*\) )?(.+)",
        passed: r"^ +PASS \[[^\]]*\] (?:\([^)]*\) )?(.+)",
        ..ONLY_FAILURES
    },
    // go test. A package that fails without reaching its own `FAIL` line counts as a failed test.
    Patterns {
        summary: r"^(?:ok  |FAIL|\?   )\t",
        failed: r"^ *--- FAIL: (\S+)|^FAIL\n(?:(?:coverage:|exit status).*\n)*FAIL\t|^FAIL\t(\S+)|^(panic: .*)",
        passed: r"^ *--- PASS: (\S+)",
        skipped: r"^ *--- SKIP: (\S+)",
        repeats: false,
    },
    // TAP, as from node:test, tape and Bats
    Patterns {
        summary: r"^1\.\.\d+",
        failed: r"^ *not ok\b *\d* *-? *((?:[^#\n]|\\#)*?) *(?:# time=.*)?$|^(Bail out!)",
        passed: r"^ *ok \d+ *-? *((?:[^#\n]|\\#)*?) *(?:# time=.*)?$",
        skipped: r"^ *(?:not )?ok \d+ *-? *(.*?) *# *(?i:skip|todo)",
        repeats: false,
    },
    // node:test in its own format
    Patterns {
        summary: r"^ℹ (?:pass|fail|skipped) \d+",
        failed: r"^ *✖ (.+) \([\d.]+ms\)$",
        passed: r"^ *✔ (.+) \([\d.]+ms\)$",
        skipped: r"^ *﹣ (.+) \([\d.]+ms\)",
        repeats: true,
    },
    // pytest, where no JUnit file came of it
    Patterns {
        summary: r"^=* ?(?:\d+ (?:passed|failed|skipped|errors?)\b.*|no tests ran) in [\d.]+s",
        failed: r"^(?:FAILED|ERROR) (\S+\.py\S*)",
        ..ONLY_FAILURES
    },
    // unittest and Django
    Patterns {
        summary: r"^Ran \d+ tests? in .*(?:\n\n.*)?",
        failed: r"^(?:FAIL|ERROR): (\S+ \(.+\))",
        ..ONLY_FAILURES
    },
    // Jest
    Patterns {
        summary: r"^Tests: +\d+ .*total",
        failed: r"^FAIL (\S+).*\n +● Test suite failed to run|^  ● Console$|^  ● (.+)\n\n",
        ..ONLY_FAILURES
    },
    // Vitest
    Patterns {
        summary: r"^ +Tests  (?:\d+ |no tests).*",
        failed: r"^ FAIL  (.+)|^⎯+ (Unhandled \w+) ⎯",
        ..ONLY_FAILURES
    },
    // Mocha
    Patterns {
        summary: r"^  \d+ (?:passing|failing|pending)",
        failed: r"^ {4,}\d+\) (.+)",
        passed: r"^ +[✔✓] (.+?)(?: \(\d+ms\))?$",
        ..ONLY_FAILURES
    },
    // AVA
    Patterns {
        summary: r"^  \d+ tests? (?:passed|failed|skipped)",
        failed: r"^  ✘ (?:\[fail\]: )?(.+)",
        passed: r"^  ✔ (.+?)(?: \([\d.]+m?s\))?$",
        ..ONLY_FAILURES
    },
    // Bun
    Patterns {
        summary: r"^ +\d+ (?:pass|fail|skip|errors?)$",
        failed: r"^\(fail\) (.+?)(?: \[[\d.]+m?s\])?$|^# (Unhandled error between tests)",
        passed: r"^\(pass\) (.+?)(?: \[[\d.]+m?s\])?$",
        skipped: r"^\(skip\) (.+)",
        repeats: true,
    },
    // Deno
    Patterns {
        summary: r"^(?:ok|FAILED) \| \d+ passed.*",
        failed: r"^ *(.+) \.\.\. FAILED \(",
        passed: r"^ *(.+) \.\.\. ok \(",
        skipped: r"^ *(.+) \.\.\. ignored \(",
        repeats: false,
    },
    // RSpec, Minitest, test-unit and ExUnit
    Patterns {
        summary: r"^(?:\d+ doctests?, )?\d+ (?:examples?|runs|tests?), .*\d+ failures?.*",
        failed: r"^rspec \S+ # (.+)|^ *(?:\d+\) )?(?:Failure|Error):\n(\S+#\S+?):?(?: \[.*)?$|^(?:Failure|Error): (\S+\(\S+\))|^ +\d+\) ((?:doc)?test .+)",
        ..ONLY_FAILURES
    },
    // PHPUnit
    Patterns {
        summary: r"^OK \(\d+ tests?|^Tests: \d+, Assertions: .*",
        failed: r"^\d+\) (\S+::.+)",
        ..ONLY_FAILURES
    },
    // CTest
    Patterns {
        summary: r"^\d+% tests passed|^No tests were found!!!",
        failed: r"Test +#\d+: (.+?) \.* *\*\*\*(?:Failed|Exception|Timeout|Not Run +\d)",
        passed: r"Test +#\d+: (.+?) \.* +Passed",
        skipped: r"Test +#\d+: (.+?) \.* *\*\*\*(?:Skipped|Not Run \(Disabled)",
        repeats: false,
    },
    // Meson
    Patterns {
        summary: r"^Full log written to |^No tests defined\.",
        failed: r"^ *\d+/\d+ (.+?) +(?:FAIL|TIMEOUT|ERROR|UNEXPECTEDPASS) +[\d.]+s",
        passed: r"^ *\d+/\d+ (.+?) +(?:OK|EXPECTEDFAIL) +[\d.]+s",
        skipped: r"^ *\d+/\d+ (.+?) +SKIP +[\d.]+s",
        repeats: true,
    },
    // dotnet test
    Patterns {
        summary: r"^(?:Passed|Failed)! +- Failed: .*",
        failed: r"^  Failed (.+) \[|: (error CS\d+)",
        ..ONLY_FAILURES
    },
    // XCTest
    Patterns {
        summary: r"^Test Suite 'All tests' (?:passed|failed)",
        failed: r"^Test Case '(.+)' failed",
        passed: r"^Test Case '(.+)' passed",
        skipped: r"^Test Case '(.+)' skipped",
        repeats: false,
    },
];

pub(super) struct Format {
    pub summary: Regex,
    patterns: &'static Patterns,
}

pub(super) static FORMATS: LazyLock<Vec<Format>> = LazyLock::new(|| {
    RUNNERS.iter().map(|patterns| Format { summary: compile(patterns.summary), patterns }).collect()
});

pub(super) fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?m){pattern}")).expect("the pattern is valid")
}

impl Format {
    /// The names of the tests that failed, passed and were skipped.
    pub fn names(&self, output: &str) -> [Vec<String>; 3] {
        let Patterns { failed, passed, skipped, repeats, .. } = *self.patterns;
        [failed, passed, skipped].map(|pattern| {
            let name = |found: regex::Captures<'_>| {
                Some(found.iter().skip(1).flatten().next()?.as_str().to_owned())
            };
            let mut names: Vec<String> =
                compile(pattern).captures_iter(output).filter_map(name).collect();
            if repeats {
                names.sort();
                names.dedup();
            }
            names
        })
    }
}

#[cfg(test)]
#[test]
fn every_pattern_is_valid_and_matches_no_empty_output() {
    for format in FORMATS.iter() {
        assert!(!format.summary.is_match("") && format.names("").iter().all(Vec::is_empty));
    }
}
