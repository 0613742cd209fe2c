//! Parses the formats in which manifests are written.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::Problem;
use crate::text::{first_group, pattern};

#[derive(Clone, Copy)]
pub(crate) enum Syntax {
    Toml,
    Json,
    /// With comments and trailing commas, as Deno and Bun take it.
    LooseJson,
    Yaml,
}

impl Syntax {
    pub fn parse(self, text: &str) -> Result<Value, Problem> {
        let invalid = |format: &str, cause: &str| {
            Problem::new(format!("this is not valid {format}: {}", cause.trim()))
        };
        match self {
            Self::Toml => toml::from_str(text).map_err(|error| {
                let start = error.span().and_then(|span| text.get(..span.start));
                invalid("TOML", error.message())
                    .at(start.map(|start| start.matches('\n').count() + 1))
            }),
            Self::Json => serde_json::from_str(text).map_err(|error| {
                let message = error.to_string();
                let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
                invalid("JSON", cause).at(error.line())
            }),
            Self::LooseJson if text.trim().is_empty() => Ok(Value::Null),
            Self::LooseJson => Self::Json.parse(&strict_json(text)),
            Self::Yaml => crate::yaml::parse(text, crate::yaml::options())
                .map_err(|problem| invalid("YAML", &problem.message).at(problem.line)),
        }
    }
}

/// Takes out comments and trailing commas, and keeps each line in its place.
fn strict_json(text: &str) -> String {
    static EXTRAS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"//.*|/\*[\s\S]*?\*/", r",(\s*[}\]])"]
            .map(|extra| pattern(&format!(r#"("(?:\\.|[^"\\])*")|{extra}"#)))
    });
    let kept = |found: &Captures<'_>| match first_group(found) {
        Some(kept) => kept.to_owned(),
        None => found[0].matches('\n').collect(),
    };
    EXTRAS.iter().fold(text.to_owned(), |text, extra| extra.replace_all(&text, kept).into_owned())
}
