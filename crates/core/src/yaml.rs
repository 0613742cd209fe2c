//! YAML as people write it, with errors that name a line.

use std::fmt;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{Error, Options, Spanned, UserMessageFormatter};

use crate::Problem;

/// YAML 1.2's booleans only, so that a role or task may be called `no`.
pub fn options() -> Options {
    let mut options = Options::default();
    options.strict_booleans = true;
    options.with_snippet = false;
    // Hundreds of tasks may well share one anchor. The limits on nodes and bytes still hold.
    if let Some(budget) = &mut options.budget {
        budget.enforce_alias_anchor_ratio = false;
    }
    options
}

pub fn parse<T: DeserializeOwned>(text: &str, options: Options) -> Result<T, Problem> {
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error.location().map(|location| location.line() as usize);
        let problem = match error.without_snippet() {
            Error::SerdeUnknownField { field, expected, .. } => {
                Problem::unknown("key", field, expected.iter().copied())
            }
            Error::SerdeMissingField { field, .. } => Problem::new(format!("`{field}` is missing")),
            Error::UnknownAnchor { .. } => {
                Problem::new("a value that starts with `*` reads as an alias")
                    .hint("put a glob in quotes, as in \"*.txt\"")
            }
            other => {
                let message = other.render_with_formatter(&UserMessageFormatter);
                Problem::new(message.rsplit_once(" at line ").map_or(&*message, |(text, _)| text))
            }
        };
        problem.at(line)
    })
}

/// The cause of a syntax error, if it is one that copying from a page or a chat brings.
pub fn pasting_hint(text: &str) -> Option<&'static str> {
    if text.trim_start().starts_with("```") {
        Some("remove the ``` lines around it")
    } else {
        text.contains('\u{a0}').then_some("it has no-break spaces; replace them with ordinary ones")
    }
}

pub fn line_of<T>(value: &Spanned<T>) -> usize {
    value.referenced.line() as usize
}

/// A list of names, or a single one where a list is expected. Each has its line, if in a list.
#[derive(Default)]
pub struct Names(pub Vec<(String, Option<usize>)>);

impl Names {
    pub fn into_vec(self) -> Vec<String> {
        self.0.into_iter().map(|(name, _)| name).collect()
    }

    fn one<E>(name: impl ToString) -> Result<Self, E> {
        Ok(Self(vec![(name.to_string(), None)]))
    }
}

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NamesVisitor)
    }
}

struct NamesVisitor;

impl<'de> de::Visitor<'de> for NamesVisitor {
    type Value = Names;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a name or a list of names")
    }

    fn visit_str<E>(self, name: &str) -> Result<Names, E> {
        Names::one(name)
    }

    fn visit_bool<E>(self, name: bool) -> Result<Names, E> {
        Names::one(name)
    }

    fn visit_u64<E>(self, name: u64) -> Result<Names, E> {
        Names::one(name)
    }

    // Read as a number, `1.10` has become `1.1`, which may be another task.
    fn visit_f64<E: de::Error>(self, name: f64) -> Result<Names, E> {
        Err(E::custom(format!("`{name}` reads as a number here; put it in quotes or brackets")))
    }

    fn visit_unit<E>(self) -> Result<Names, E> {
        Ok(Names::default())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Names, A::Error> {
        let mut names = Vec::new();
        while let Some(item) = items.next_element::<Spanned<String>>()? {
            let line = line_of(&item);
            names.push((item.value, Some(line)));
        }
        Ok(Names(names))
    }
}
