//! A task runner's named commands: those of just, make, Task and mise, and package scripts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Folder, Syntax};
use crate::check::Check;
use crate::text::pattern;

/// The names that projects give to each check, best first.
const TESTS: [&str; 7] = ["test", "tests", "test:ci", "test:run", "test:unit", "test-unit", "unit"];
const OTHERS: [(&str, &[&str]); 3] = [
    ("lint", &["lint", "lint:check", "check:lint", "lint-check", "clippy"]),
    (
        "format",
        &[
            "format:check",
            "fmt:check",
            "check:format",
            "prettier:check",
            "format-check",
            "fmt-check",
            "check-format",
            "check-fmt",
            "format",
            "fmt",
            "prettier",
        ],
    ),
    (
        "types",
        &[
            "typecheck",
            "type-check",
            "check-types",
            "check:types",
            "test:types",
            "types:check",
            "types",
            "typing",
            "tsc",
            "mypy",
        ],
    ),
];

/// What deploys, publishes, watches or serves, and what needs Docker or the network.
static UNFIT: LazyLock<Regex> = LazyLock::new(|| {
    let words = [
        r"(^|[\s;&|/(@])(deploy|publish|semantic-release|release-it|watch|nodemon|watchexec|ptw)(\s|:|$)",
        r"(^|[;&|(])\s*@?(cross-env +|\w+=\S+ +)*((sh|bash|node|tsx|python3?) +)?(\S*/)?(deploy|publish|release)[\w-]*\.(sh|[cm]?js|ts|py)\b",
        r"(^|[;&|(])\s*@?(cross-env +|\w+=\S+ +|npx +)*(aws|gcloud|gsutil|az|flyctl|heroku|surge|helm|ansible-playbook|rsync\s.*\s\S+:\S*)(\s|$)",
        r"\bng test *$|--watch-path",
        r"(^|[\s;&|/(@])(docker|docker-compose|podman|kubectl|terraform|ssh|scp|twine|sudo|curl|wget)\s",
        r"(^|[\s;&|/(@])(tox|nox|pre-commit|prek|uvx|pipx|codecov|coveralls)(\s|$)",
        r"--watch(All)?(\s|$|=true)|--ui(\s|$)|(tsc|vitest|mocha|ava|rollup|webpack)\s(.*\s)?-w(\s|$)",
        r"git push|uv run --with|cypress open|(pip3?|go|cargo|npm|gem) install|npm ci|vercel\s|netlify\s|gh-pages",
        r"mkdocs (serve|gh-deploy)|sphinx-autobuild|http\.server|runserver|setup\.py .*upload",
    ];
    pattern(&words.join("|"))
});

/// Whether any of the commands cannot be run unattended.
pub(crate) fn is_unfit(commands: &str) -> bool {
    UNFIT.is_match(commands)
}

/// Whether the commands are empty, or only say that there are no tests, as those of `npm init` do.
fn is_placeholder(commands: &str) -> bool {
    static EXCUSE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"\A\s*(?:@?echo [^&|;>\n]*(?i:no (?:\w+ )?tests?|todo|not implemented)[^&|;>\n]*(?:(?:&&|;) *(?:exit \d|true))?)?\s*\z",
        )
    });
    EXCUSE.is_match(commands)
}

/// Names that folders have as often as recipes, as in `eslint src test`.
const FOLDER_NAMES: [&str; 10] =
    ["test", "tests", "unit", "build", "types", "docs", "src", "lib", "dist", "examples"];

/// A command that runs other recipes.
static CALLER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(make|just|task|mise|npm|pnpm|yarn|bun|deno|composer|run|nr|turbo|nx|concurrently)\b|just_executable|^\s*@?[\w:-]+\s*$",
    )
});

pub(crate) struct Recipes {
    /// The text of each recipe, with the names of those that it needs.
    bodies: BTreeMap<String, String>,
}

impl Recipes {
    /// From a table of scripts, whose values may be of any shape.
    pub fn of_table(table: &Value) -> Self {
        fn text(value: &Value) -> String {
            match value {
                Value::String(text) => text.clone(),
                Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join("\n"),
                Value::Object(fields) => (fields.iter())
                    .filter(|(key, _)| !key.starts_with("desc"))
                    .map(|(_, value)| text(value) + "\n")
                    .collect(),
                _ => String::new(),
            }
        }
        let entries = table.as_object().into_iter().flatten();
        Self { bodies: entries.map(|(name, body)| (name.clone(), text(body))).collect() }
    }

    /// From a Makefile or a justfile, where a recipe is a line with a colon and the indented lines below.
    fn of_rules(text: &str, has_parameters: bool) -> Self {
        let (mut bodies, mut names) = (BTreeMap::<String, String>::new(), Vec::new());
        for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
            let mut body = line.to_owned();
            if !line.is_empty() && !line.starts_with([' ', '\t']) {
                let (head, rest) = line.split_once(':').unwrap_or(("", ""));
                names = head.split_whitespace().map(|name| name.trim_start_matches('@')).collect();
                let needs_argument = |word: &&str| !word.contains('=') && !word.starts_with('*');
                if rest.starts_with('=')
                    || (has_parameters && names.iter().skip(1).any(needs_argument))
                {
                    names.clear();
                } else if has_parameters {
                    names.truncate(1);
                }
                // Each recipe that it needs gets a line of its own.
                let rest = rest.split('#').next().unwrap_or(rest);
                let (needed, command) = rest.split_once(';').unwrap_or((rest, ""));
                body = needed.split_whitespace().chain([command]).collect::<Vec<_>>().join("\n");
            }
            for name in &names {
                *bodies.entry((*name).to_owned()).or_default() += &format!("{body}\n");
            }
        }
        Self { bodies }
    }

    /// The folder's task runner, as the command that a recipe's name follows.
    pub fn of_runner(folder: &Folder<'_>) -> Vec<(&'static str, Self)> {
        let first = |names: &[&str]| {
            names
                .iter()
                .find(|name| folder.has(name))
                .map(|name| folder.text(name))
                .unwrap_or_default()
        };
        let taskfile = folder.parse(&["Taskfile.yml", "Taskfile.yaml"], Syntax::Yaml);
        let mise = folder.parse(&["mise.toml", ".mise.toml"], Syntax::Toml);
        vec![
            ("just", Self::of_rules(&first(&["justfile", "Justfile", ".justfile"]), true)),
            ("task", Self::of_table(&taskfile["tasks"])),
            ("mise run", Self::of_table(&mise["tasks"])),
            ("make", Self::of_rules(&first(&["GNUmakefile", "makefile", "Makefile"]), false)),
        ]
    }

    /// The recipe, and each one that it may lead to.
    fn reached(&self, name: &str) -> BTreeSet<&str> {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![name.to_owned()]);
        while let Some(name) = pending.pop() {
            let Some((name, body)) = self.bodies.get_key_value(&name) else { continue };
            if !reached.insert(name.as_str()) {
                continue;
            }
            pending.extend([format!("pre{name}"), format!("post{name}")]);
            for word in body.split(['\n', ';', '&', '|']).flat_map(possible_recipes) {
                match word.trim_start_matches("npm:").split_once('*') {
                    Some((start, _)) if start.ends_with(':') => pending.extend(
                        self.bodies.keys().filter(|other| other.starts_with(start)).cloned(),
                    ),
                    _ => pending.push(word.trim_start_matches("npm:").to_owned()),
                }
            }
        }
        reached
    }

    /// All that the recipe may run.
    pub fn expanded(&self, name: &str) -> String {
        self.reached(name).into_iter().map(|name| format!("{}\n", self.bodies[name])).collect()
    }

    /// The first of `names` that can be run unattended.
    pub fn first_fit<'n>(&self, names: &[&'n str]) -> Option<&'n str> {
        names.iter().copied().find(|name| {
            let is_real = self.bodies.get(*name).is_some_and(|body| !is_placeholder(body));
            let all = self.expanded(name);
            is_real && !all.contains("no test specified") && !is_unfit(&all)
        })
    }

    pub fn tests(&self) -> Option<&'static str> {
        self.first_fit(&TESTS)
    }

    /// The lint, the format check and the type check, by the name of the check and of its recipe.
    pub fn others(&self) -> Vec<(&'static str, &'static str)> {
        let only_checks = |name: &&str| {
            let body = self.expanded(name);
            name.contains("check")
                || ["--check", "--list-different", "prettier -c"]
                    .iter()
                    .any(|flag| body.contains(flag))
        };
        let find = |(check, names): (&'static str, &[&'static str])| {
            let mut names = names.to_vec();
            names.retain(|name| check != "format" || only_checks(name));
            Some((check, self.first_fit(&names)?))
        };
        OTHERS.into_iter().filter_map(find).collect()
    }

    /// A check for each of those and for the tests. `run` gives the command for a recipe.
    pub fn checks(&self, run: impl Fn(&str) -> String) -> Vec<Check> {
        let others =
            self.others().into_iter().map(|(check, name)| Check::optional(check, run(name)));
        self.tests().map(|name| Check::tests(run(name))).into_iter().chain(others).collect()
    }
}

/// The words of one command that may be names of recipes.
fn possible_recipes(command: &str) -> impl Iterator<Item = &str> {
    let words = command.split(|c: char| c.is_whitespace() || "\"'()@".contains(c));
    words.filter(move |word| !FOLDER_NAMES.contains(word) || CALLER.is_match(command))
}
