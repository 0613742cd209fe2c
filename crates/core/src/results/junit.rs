//! Reads JUnit XML.

use std::sync::LazyLock;

use junit_parser::{TestStatus, TestSuite};
use regex::{Captures, Regex};

use super::read::middle_cut;
use super::{Failure, Results};
use crate::text::{head, pattern};

impl Results {
    /// A file that cannot be parsed adds nothing.
    pub(super) fn of_junit(files: &[String]) -> Self {
        let mut results = Self::default();
        let parse = |xml: &String| junit_parser::from_reader(with_literal_traces(xml).as_bytes());
        for file in files.iter().flat_map(parse) {
            file.suites.iter().for_each(|suite| results.add_suite(suite));
        }
        results
    }

    fn add_suite(&mut self, suite: &TestSuite) {
        suite.suites.iter().for_each(|inner| self.add_suite(inner));
        for case in &suite.cases {
            let name = case.name.trim_start_matches("::").to_owned();
            let (message, text) = match &case.status {
                TestStatus::Failure(failure) => (&failure.message, &failure.text),
                TestStatus::Error(error) => (&error.message, &error.text),
                TestStatus::Skipped(_) => {
                    self.skips += 1;
                    continue;
                }
                TestStatus::Success => {
                    self.passes += 1;
                    self.passed.push(name);
                    continue;
                }
            };
            let output = format!("{}\n{}", head(message, 500), middle_cut(text));
            self.failures += 1;
            self.failed.push(Failure { name, output });
        }
    }
}

/// The parser turns each entity in a trace into a line break, so that `a &lt; b` loses its sign.
/// It keeps CDATA as it is, so each trace is made that.
fn with_literal_traces(xml: &str) -> String {
    static TRACE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?s)<!\[CDATA\[.*?\]\]>|(<(?:failure|error)\b(?:[^>"']|"[^"]*"|'[^']*')*>)([^<]*&[^<]*)"#,
        )
    });
    let literal = |found: &Captures<'_>| match found.get(1).zip(found.get(2)) {
        Some((tag, trace)) => {
            let trace = unescaped(trace.as_str().trim()).replace("]]>", "]] >");
            format!("{}<![CDATA[{trace}]]>", tag.as_str())
        }
        None => found[0].to_owned(),
    };
    TRACE.replace_all(xml, literal).into_owned()
}

fn unescaped(text: &str) -> String {
    static ENTITY: LazyLock<Regex> = LazyLock::new(|| pattern(r"&(#x|#|)(\w+);"));
    let character = |found: &Captures<'_>| match (&found[1], &found[2]) {
        ("#x", number) => char::from_u32(u32::from_str_radix(number, 16).ok()?),
        ("#", number) => char::from_u32(number.parse().ok()?),
        (_, "lt") => Some('<'),
        (_, "gt") => Some('>'),
        (_, "amp") => Some('&'),
        (_, "quot") => Some('"'),
        (_, "apos") => Some('\''),
        _ => None,
    };
    let text_of = |found: &Captures<'_>| character(found).map_or(found[0].to_owned(), String::from);
    ENTITY.replace_all(text, text_of).into_owned()
}
