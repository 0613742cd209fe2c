//! A check's result: its failure first, and then all of its output.

use std::sync::LazyLock;

use maud::{Markup, html};
use regex::Regex;
use rota_core::job::{CheckResult, CheckRun};
use rota_supervisor::Home;
use serde::Deserialize;

use crate::change::{EXPORTED_BYTES, query};
use crate::page::Page;
use crate::prose::terminal;

/// Longer output is loaded when it is asked for.
const SHOWN_BYTES: usize = 64 << 10;
/// Output with more lines has its failure shown above it.
const FAILURE_LINES: usize = 25;

#[derive(Deserialize)]
pub struct Part {
    log: String,
}

pub fn load(home: &Home, part: &Part) -> Markup {
    home.check_output(&part.log)
        .map_or(html! { p.quiet { "Its log is gone." } }, |output| terminal(&output))
}

impl Page<'_> {
    pub(crate) fn check(&self, id: &str, run: &CheckRun) -> Markup {
        let is_red = !matches!(run.result, CheckResult::Passed | CheckResult::Flaky);
        let whole = self.home.check_output(&run.log);
        let output = whole.as_deref().unwrap_or(&run.output);
        let names_tests = run.tests.as_ref().is_some_and(|tests| !tests.failing.is_empty());
        let failure = if names_tests { Some(run.output.clone()) } else { first_failure(output) };
        html! {
            details.check id=(id) open[is_red] data-version={ (run.log) (output.len()) } {
                summary { span.badge.failed[is_red].done[!is_red] { (run.result) } " " code { (run.command) } }
                @if let Some(failure) = failure.filter(|_| is_red) { div.failure { (terminal(&failure)) } p.quiet { "All of its output:" } }
                @if output.len() <= if self.is_live() { SHOWN_BYTES } else { EXPORTED_BYTES } {
                    (terminal(output))
                } @else if self.is_live() {
                    div data-loads { button type="button" data-load={ "output?" (query(&[("log", &run.log)])) } { "Load " (output.len() >> 10) " KB of output" } }
                } @else {
                    p.warning { "Only the end of its " (output.len() >> 10) " KB of output is here. The rest is in " code { (run.log) } "." }
                    (terminal(&output[output.ceil_char_boundary(output.len() - EXPORTED_BYTES)..]))
                }
            }
        }
    }
}

/// The lines from the first that tells of a failure, or else the last ones.
fn first_failure(output: &str) -> Option<String> {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        // A colour code may stand right before the word.
        Regex::new(r"(?:\b|\x1b\[[0-9;]*m)(?:FAIL|ERROR\b|panicked|Traceback|not ok)|(?:^|[\s:]|\x1b\[[0-9;]*m)(?:error|\w*Error)(?:\[|: |\x1b)|error TS\d|✗|✖")
            .expect("the pattern is valid")
    });
    let lines: Vec<&str> = output.lines().collect();
    let last_start = lines.len().checked_sub(FAILURE_LINES + 1)? + 1;
    let start = lines.iter().position(|line| SIGN.is_match(line)).unwrap_or(last_start);
    let shown =
        lines[start..].iter().take(FAILURE_LINES).map(|line| rota_core::text::head(line, 2_000));
    Some(shown.collect::<Vec<_>>().join("\n"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_that_holds_the_word_is_no_failure() {
        let noise =
            "Compiling thiserror v1\ntest parses_an_error ... ok\ntest error::shows ... ok\n"
                .repeat(20);
        for line in [
            "\x1b[31merror\x1b[0m: no",
            "error[E0308]: no",
            "a.c:1: error: no",
            "TypeError: no",
            "FAILED a",
        ] {
            assert!(
                super::first_failure(&format!("{noise}{line}\n{noise}")).unwrap().starts_with(line),
                "{line}"
            );
        }
    }
}
