//! Tells from a command's output that it ran into the sandbox or a missing program, and what helps.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;
use serde::{Deserialize, Serialize};

use crate::ecosystem;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    MissingProgram(String),
    /// A port on this machine.
    Service(u16),
    /// One that the proxy refused.
    Host(String),
    /// The command did not use the proxy. With the host, if the output names it.
    Network(Option<String>),
    HiddenPath(String),
    DroppedVariable(String),
}

/// What the person's machine has, and the sandbox lacks.
pub trait Withheld {
    fn path(&self, path: &str) -> Option<String>;
    fn has_variable(&self, name: &str) -> bool;
    fn is_network(&self) -> bool;
}

const OTHER_PROGRAMS: [(&str, &str); 5] = [
    ("golangci-lint", "install it from https://golangci-lint.run"),
    ("make", "install it, as with `apt install make`"),
    ("just", "run `cargo install just` or `brew install just`"),
    ("task", "install it from https://taskfile.dev"),
    ("mise", "install it from https://mise.jdx.dev"),
];

static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"([\w.+-]+): (?:command )?not found$|^(?:make.*|env|/usr/bin/env): '?([\w.+-]+)'?: No such file",
    )
});
static REFUSED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)ECONNREFUSED|connection refused|could ?n.t connect"));
static PORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:localhost|127\.0\.0\.1|::1)[\]"')]*(?::|,? port[ =]|, )(\d{2,5})"#)
});
static UNREACHABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:resolve host(?:name)?:?|ENOTFOUND|EAI_AGAIN|UnknownHostException:|dial tcp: lookup|Failed to resolve) '?([\w-]+\.[\w.-]+)|failure in name resolution|network is unreachable|failed to lookup address",
    )
});
static DENIED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)no such file|not found|cannot find|can.t open|denied|ENOENT|EACCES|not exist|not permitted",
    )
});
static ABSOLUTE_PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[\s'\x22`(:=])(/[\w.@+/-]+)"));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b"));

impl Obstacle {
    /// The first obstacle of each kind that a failed command's `text` shows.
    pub fn find(text: &str, withheld: &dyn Withheld) -> Vec<Self> {
        let group = |found: regex::Captures<'_>| {
            Some(found.iter().skip(1).flatten().next()?.as_str().to_owned())
        };
        let program =
            MISSING.captures_iter(text).filter_map(group).find(|name| remedy_for(name).is_some());
        let mut refusals = text.lines().filter(|line| REFUSED.is_match(line));
        let port = refusals.find_map(|line| group(PORT.captures(line)?)?.parse().ok());
        let host = UNREACHABLE.captures(text).filter(|_| withheld.is_network()).map(group);
        let denials = text.lines().filter(|line| DENIED.is_match(line));
        let path = denials
            .flat_map(|line| ABSOLUTE_PATH.captures_iter(line))
            .find_map(|found| withheld.path(&found[1]));
        let variable = VARIABLE
            .find_iter(text)
            .map(|name| name.as_str())
            .find(|name| withheld.has_variable(name));
        let all = [
            program.map(Self::MissingProgram),
            port.map(Self::Service),
            host.map(Self::Network),
            path.map(Self::HiddenPath),
            variable.map(|name| Self::DroppedVariable(name.to_owned())),
        ];
        all.into_iter().flatten().collect()
    }

    /// Whether no other command could get around it.
    pub fn needs_the_person(&self) -> bool {
        matches!(self, Self::MissingProgram(_) | Self::Service(_))
    }
}

fn remedy_for(program: &str) -> Option<&'static str> {
    let mut known = ecosystem::all(|ecosystem| ecosystem.programs).chain(OTHER_PROGRAMS);
    known.find(|(name, _)| *name == program).map(|(_, remedy)| remedy)
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (cause, line) = match self {
            Self::MissingProgram(name) => {
                return write!(
                    out,
                    "`{name}` is not installed; {}",
                    remedy_for(name).unwrap_or("install it")
                );
            }
            Self::Service(port) => (
                format!("it cannot reach port {port}, where a service must be running"),
                format!("services = [\"localhost:{port}\"]"),
            ),
            Self::Host(host) => {
                (format!("the sandbox blocks {host}"), format!("hosts = [\"{host}\"]"))
            }
            Self::Network(host) => (
                format!("the sandbox blocks {}", host.as_deref().unwrap_or("the network")),
                "network = true".to_owned(),
            ),
            Self::HiddenPath(path) => {
                (format!("the sandbox hides {path}"), format!("read = [\"{path}\"]"))
            }
            Self::DroppedVariable(name) => {
                (format!("the sandbox drops the variable {name}"), format!("env = [\"{name}\"]"))
            }
        };
        write!(out, "{cause}; put `{line}` in .rota/config.toml, then run `rota trust`")
    }
}
