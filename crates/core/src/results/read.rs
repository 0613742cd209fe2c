//! Reads results from what a check printed, or from the JUnit files that it wrote.

use std::sync::LazyLock;

use regex::Regex;

use super::formats::FORMATS;
use super::{Failure, Results};
use crate::text::{first_group, head, pattern};

/// How much of one failure's output is kept.
const EXCERPT_LINES: usize = 40;
const EXCERPT_BYTES: usize = 3 << 10;
/// Only the first failures get an excerpt, since each takes a pass over the output.
const EXCERPTS: usize = 200;

/// What pytest, unittest, Jest and Vitest print before they fail for lack of tests.
const NOTHING_FOUND: [&str; 4] = [
    "= no tests ran in ",
    "\nNO TESTS RAN",
    "No tests found, exiting with code 1",
    "No test files found, exiting with code 1",
];

/// A count in a summary: `3 passed`, `3 tests passed`, `Failures: 3`, `skipped=3` or `ℹ pass 3`.
static COUNT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"([A-Za-z]+)(?:: +|=)(\d+)(?:[,.)]|$)|^ℹ (\w+) (\d+)|\b(\d+) (?:tests? )?([a-z]+)")
});

static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w@./+\[\]()$~-]+\.\w+"));

/// What Go, libtest, TAP and mypy print when they stop short of their end.
static CRASH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^panic: |^ +process didn't exit successfully: .*\(signal: |^Bail out!|errors prevented further checking",
    )
});

/// A line that names a part of a check which has failed, whether or not a test in it has.
static FAILED_STEP: LazyLock<Regex> = LazyLock::new(|| {
    let lines = [
        r"^make(?:\[\d+\])?: \*\*\* \[(?:.*: )?(.+)\] Error",
        r"^npm (?:error|ERR!) +(?:in )?workspace:? (@?[^@\s]+)",
        // pnpm
        r"^(\S+ \S+): Failed$",
        r"^error: \w+ failed, to rerun pass `(.+)`",
        // Go's packages, and those that do not compile
        r"^FAIL\t(\S+)",
        r"^(# \S+).*\n\S+\.go:\d+:\d+: ",
        // pytest-cov, Jest, and nyc or Vitest
        r"^FAIL (Required test coverage)|(coverage threshold for \w+)|^ERROR: (Coverage for \w+)",
    ];
    pattern(&lines.join("|"))
});

/// How a line starts that gives only the place of the finding above it.
const POINTERS: [&str; 4] = ["-->", "╭─[", ",-[", "┌─"];

/// A line of a finding that stands under the name of its file, as in `  12:3  error  …`.
static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s+\d+:\d+\s"));

/// A line in which a task runner prints the command that it runs.
static ECHO: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[>$]|^nox > |^[\w.-]+: (?:commands\w*\[\d+\]|exit -?\d+ .*)> "));

impl Results {
    /// `None` if no test runner is seen to have run to its end.
    pub fn of_tests(output: &str, junit_files: &[String]) -> Option<Self> {
        let failed_steps = failed_steps(output);
        let output = without_prefixes(output);
        let (mut results, mut is_read) = (Self::default(), false);
        for format in FORMATS.iter().filter(|format| format.summary.is_match(&output)) {
            let [failed, passed, skipped] = format.names(&output);
            let summaries = format.summary.find_iter(&output).map(|line| line.as_str());
            let [failures, passes, skips] = count(summaries);
            results.failures +=
                failures.max(failed.len().saturating_sub(format.failed_groups(&output)));
            results.passes += passes.max(passed.len());
            results.skips += skips.max(skipped.len());
            let others: Vec<&String> =
                failed.iter().take(EXCERPTS).filter(|name| name.len() > 3).collect();
            let traces = format.traces(&output);
            for (position, name) in failed.iter().enumerate() {
                let output = match traces.get(name) {
                    Some(trace) => middle_cut(trace),
                    None if position < EXCERPTS => excerpt(&output, name, &others),
                    None => String::new(),
                };
                results.failed.push(Failure { name: name.clone(), output });
            }
            results.passed.extend(passed);
            is_read = true;
        }
        let reported = Self::of_junit(junit_files);
        // A command may run several suites, of which only some write a file.
        if reported.total() > 0 && reported.failures >= results.failed.len() {
            return Some(Self { failed_steps, ..reported });
        }
        (results.failed_steps, results.has_crashed) = (failed_steps, CRASH.is_match(&output));
        results.found_nothing = NOTHING_FOUND.iter().any(|words| output.contains(words));
        (is_read || results.found_nothing).then_some(results)
    }

    /// What a linter or a compiler has found. A finding is a line that names one of the project's
    /// files. Its numbers are left out, since lines move. `None` if there is no such line.
    pub fn of_findings(output: &str, is_file: impl Fn(&str) -> bool) -> Option<Self> {
        let lines: Vec<&str> = output.lines().collect();
        let (mut results, mut heading) = (Self::default(), "");
        for (position, line) in lines.iter().enumerate() {
            // A bracket may be a part of the path, or stand before it.
            let file = PATH
                .find_iter(line)
                .flat_map(|path| {
                    let text = path.as_str();
                    let after_brackets =
                        text.match_indices(['(', '[']).map(|(at, _)| &text[at + 1..]);
                    [text].into_iter().chain(after_brackets)
                })
                .map(|path| path.trim_start_matches("./"))
                .find(|path| is_file(path));
            let name = match file {
                _ if ECHO.is_match(line) => continue,
                Some(file) if POINTERS.iter().any(|it| line.trim_start().starts_with(it)) => {
                    format!("{file}: {}", lines[position.saturating_sub(1)])
                }
                Some(file) => {
                    heading = file;
                    (*line).to_owned()
                }
                None if !heading.is_empty() && PLACE.is_match(line) => format!("{heading}: {line}"),
                None => continue,
            };
            let name = without_numbers(&name);
            let around = &lines[position.saturating_sub(1)..lines.len().min(position + 6)];
            results
                .failed
                .push(Failure { name, output: head(&around.join("\n"), EXCERPT_BYTES).to_owned() });
        }
        results.failures = results.failed.len();
        results.are_findings = true;
        (results.failed_steps, results.has_crashed) =
            (failed_steps(output), CRASH.is_match(output));
        (results.failures > 0).then_some(results)
    }
}

pub(super) fn without_numbers(text: &str) -> String {
    let words = text.split(|c: char| c.is_ascii_digit() || c.is_whitespace());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

fn failed_steps(output: &str) -> Vec<String> {
    let steps = FAILED_STEP.captures_iter(output);
    steps.filter_map(|found| first_group(&found).map(str::to_owned)).collect()
}

/// Workspace tools put the package's name before each line, as in `packages/a test: ok 1`.
fn without_prefixes(output: &str) -> String {
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\w@./-]+[ :]test[\w:-]*: |\r"));
    PREFIX.replace_all(output, "").into_owned()
}

/// The failures, passes and skips that summary lines add up to.
fn count<'a>(summaries: impl Iterator<Item = &'a str>) -> [usize; 3] {
    let (mut failures, mut passes, mut skips, mut total) = (0_usize, 0_usize, 0_usize, 0_usize);
    for found in summaries.flat_map(|line| COUNT.captures_iter(line)) {
        let mut parts: Vec<&str> =
            found.iter().skip(1).flatten().map(|part| part.as_str()).collect();
        parts.sort_unstable();
        let [number, word] = parts[..] else { continue };
        let sum = match word.to_lowercase().as_str() {
            "fail" | "failed" | "failing" | "failure" | "failures" | "error" | "errors" => {
                &mut failures
            }
            "pass" | "passed" | "passing" => &mut passes,
            "skip" | "skips" | "skipped" | "pending" | "ignored" | "omissions" => &mut skips,
            "total" | "test" | "tests" | "doctest" | "doctests" | "runs" | "example"
            | "examples" | "in" => &mut total,
            _ => continue,
        };
        *sum += number.parse::<u32>().unwrap_or(0) as usize;
    }
    [failures, passes.max(total.saturating_sub(failures + skips)), skips]
}

/// Each passage that starts at a mention of the test, and ends before another test.
fn excerpt(output: &str, name: &str, others: &[&String]) -> String {
    static NEXT_TEST: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^\s*(?:=== RUN|--- PASS|# Subtest|ok \d|test .* \.\.\. |test result:|\(pass\)|[✔✓] |failures:)",
        )
    });
    let (mut excerpt, mut lines_left) = (String::new(), 0);
    for line in output.lines() {
        // AVA lists a failure with its message after the title, and heads its trace with the title alone.
        let is_heading = name.strip_prefix(line.trim()).is_some_and(|rest| rest.starts_with(' '));
        if line.contains(name) || is_heading {
            lines_left = EXCERPT_LINES;
        } else if lines_left > 0
            && (NEXT_TEST.is_match(line) || others.iter().any(|other| line.contains(*other)))
        {
            lines_left = 0;
        }
        if lines_left > 0 {
            lines_left -= 1;
            excerpt += &format!("{line}\n");
        }
    }
    middle_cut(&excerpt)
}

/// Some runners put the cause at the start of a trace, and others at its end.
pub(super) fn middle_cut(text: &str) -> String {
    if text.len() <= EXCERPT_BYTES {
        return text.to_owned();
    }
    let end = &text[text.ceil_char_boundary(text.len() - EXCERPT_BYTES / 2)..];
    format!("{}\n…\n{end}", head(text, EXCERPT_BYTES / 2))
}
