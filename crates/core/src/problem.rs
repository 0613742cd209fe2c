//! Errors that a person, or an agent, can act on.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a front end needs to know about an error besides its message.
pub trait Advice: std::error::Error {
    /// What to do next.
    fn hint(&self) -> Option<String>;

    /// The message and the hint as one text, for a reader with no `hint:` line.
    fn with_hint(&self) -> String {
        self.hint().map_or_else(|| self.to_string(), |hint| format!("{self}; {hint}"))
    }

    /// Whether the cause is what the person typed or wrote.
    fn is_bad_input(&self) -> bool {
        false
    }
}

/// Something wrong with an input, and where it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub message: String,
    pub file: Option<String>,
    pub line: Option<usize>,
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), file: None, line: None, hint: None }
    }

    /// A name that is none of `valid`. The hint gives the nearest one, if it is near.
    pub fn unknown<'a>(kind: &str, name: &str, valid: impl IntoIterator<Item = &'a str>) -> Self {
        const LISTED: usize = 16;
        const LIKELY: f64 = 0.7;
        let problem = Self::new(format!("unknown {kind} `{name}`"));
        let valid: Vec<&str> = valid.into_iter().collect();
        let wanted: String = name.to_lowercase().chars().take(256).collect();
        let likeness = |other: &str| strsim::jaro_winkler(&wanted, &other.to_lowercase());
        let nearest = valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let guess = nearest.filter(|nearest| likeness(nearest) >= LIKELY);
        let hint = match (guess, valid.len()) {
            (_, 0) => return problem,
            (Some(guess), 2..=LISTED) => {
                format!("did you mean `{guess}`? The choices are {}", valid.join(", "))
            }
            (Some(guess), _) => format!("did you mean `{guess}`?"),
            (None, ..=LISTED) => format!("the choices are {}", valid.join(", ")),
            (None, _) => format!("the choices are {}", crate::text::some_of(valid)),
        };
        problem.hint(hint)
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn at(mut self, line: impl Into<Option<usize>>) -> Self {
        self.line = line.into();
        self
    }

    /// Names the file, unless the problem already names one.
    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.file.get_or_insert_with(|| file.to_string());
        self
    }

    /// As [`Advice::with_hint`], whose `hint` the builder above hides.
    pub fn with_hint(&self) -> String {
        Advice::with_hint(self)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, "{file}:{line}: ")?,
            (Some(file), None) => write!(formatter, "{file}: ")?,
            (None, Some(line)) => write!(formatter, "line {line}: ")?,
            (None, None) => {}
        }
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

impl Advice for Problem {
    fn hint(&self) -> Option<String> {
        self.hint.clone()
    }

    fn is_bad_input(&self) -> bool {
        true
    }
}
