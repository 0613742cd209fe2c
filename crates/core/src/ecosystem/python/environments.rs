//! Chooses the checks among tox's environments or nox's sessions, and says how to make and run them.

use std::sync::LazyLock;

use regex::Regex;

use super::{nox, tox};
use crate::check::Check;
use crate::detect::{Folder, is_unfit, quoted};
use crate::text::pattern;

/// One of tox's environments, or one of nox's sessions.
#[derive(Default)]
pub(super) struct Environment {
    pub name: String,
    /// All that it may run, with a command on each line.
    pub commands: String,
    /// It sets a variable or changes the folder, so its commands may not work outside it.
    pub is_tailored: bool,
    /// It installs a copy of files of the project, in which later edits would not show.
    pub copies_project: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Runner {
    Tox,
    Nox,
}

/// The environments that are checks, each with the name of its check.
pub(super) struct Environments {
    runner: Runner,
    chosen: Vec<(&'static str, Environment)>,
}

/// Each check, the words that name its environment, and the tools that it is known by.
const CHECKS: [(&str, &[&str], &[&str]); 4] = [
    (
        "tests",
        &TESTS,
        &["pytest", "py.test", "unittest", "nose2", "stestr", "runtests.py", "manage.py test"],
    ),
    (
        "lint",
        &["lint", "lints", "linters", "linting", "style", "codestyle", "pep8"],
        &["flake8", "pylint", "ruff check", "pyflakes", "pycodestyle", "pydocstyle"],
    ),
    (
        "types",
        &["type", "types", "typing", "typecheck"],
        &["mypy", "pyright", "basedpyright", "pytype", "ty check", "pyrefly"],
    ),
    ("format", &["format", "formatting", "fmt"], &FORMATTERS),
];

const TESTS: [&str; 7] = ["py", "test", "tests", "unit", "unittest", "unittests", "pytest"];

/// A name such as `py-djangomain` stands for tests with a dependency that is not yet released.
const UNRELEASED: [&str; 4] = ["main", "master", "dev", "nightly"];

const FORMATTERS: [&str; 6] = ["black", "isort", "ruff format", "yapf", "autopep8", "autoflake"];

/// An environment with one of these words in its name is no check, whatever it runs.
static OTHER_PURPOSE: LazyLock<Regex> = LazyLock::new(|| {
    let purposes = "release|publish|upload|deploy|serve|watch|docs?|fix|reformat|update|upgrade|bump|regen|dev|venv";
    let other_suites = "bench|benchmarks?|integration|e2e|live|min|minimum|lowest";
    pattern(&format!("(?i)(^|[^a-z])({purposes}|{other_suites})([^a-z]|$)"))
});

/// What rewrites files, and what installs packages while the check runs.
static REWRITES_OR_INSTALLS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"--(fix|fix-only|in-place|write|write-changes|snapshot-update|install-types)(\s|$)|\bpyupgrade\b|\b(poetry|pdm|uv) (install|sync)\b",
    )
});

/// Whether the words of `tool` stand together in `text`.
fn has_tool(text: &str, tool: &str) -> bool {
    let words: Vec<&str> = text.split(|c: char| c.is_whitespace() || c == '/').collect();
    format!(" {} ", words.join(" ")).contains(&format!(" {tool} "))
}

impl Environment {
    fn is_fit(&self) -> bool {
        let reformats = |line: &str| {
            FORMATTERS.iter().any(|tool| has_tool(line, tool))
                && !["--check", "--diff", " -c"].iter().any(|flag| line.contains(flag))
        };
        !self.commands.trim().is_empty()
            && !OTHER_PURPOSE.is_match(&self.name)
            && !is_unfit(&self.commands)
            && !REWRITES_OR_INSTALLS.is_match(&self.commands)
            && !self.commands.lines().any(reformats)
    }

    /// Which check it is: by its name, or else by the tools that it runs.
    fn check(&self) -> Option<&'static str> {
        let name = self.name.to_lowercase();
        let is_named = |names: &[&str]| name.split(['-', '_']).any(|word| names.contains(&word));
        let runs = |tools: &[&str]| tools.iter().any(|tool| has_tool(&self.commands, tool));
        let by_tool = CHECKS.iter().find(|(_, _, tools)| runs(tools)).map(|(check, ..)| *check);
        // From the end, since `py-lint` and `test_types` are no tests.
        let by_name =
            CHECKS.iter().rfind(|(_, names, _)| is_named(names)).map(|(check, ..)| *check);
        // An environment with no commands of its own runs the tests, and a `py` may run only mypy.
        let is_about_tests = [by_tool, by_name].contains(&Some("tests"));
        let check = if is_about_tests { by_tool.or(by_name) } else { by_name.or(by_tool) }?;
        let may_reformat =
            check == "format" && by_tool.is_none() && !(name + &self.commands).contains("check");
        (!may_reformat).then_some(check)
    }
}

impl Environments {
    pub fn of(folder: &Folder<'_>) -> Self {
        let of_tox = Self::choose(Runner::Tox, tox::environments(folder));
        if of_tox.is_empty() {
            return Self::choose(Runner::Nox, nox::sessions(&folder.text("noxfile.py")));
        }
        of_tox
    }

    fn choose(runner: Runner, all: Vec<Environment>) -> Self {
        let fit = all.into_iter().filter(Environment::is_fit);
        let mut chosen: Vec<_> = fit.filter_map(|it| Some((it.check()?, it))).collect();
        // The others that run tests do so with other packages, or for a coverage report.
        let suites = chosen.iter().filter(|(check, _)| *check == "tests");
        let best = suites.map(|(_, suite)| suite.name.clone()).min_by_key(|name| {
            let has_usual_name =
                name.split(['-', '_']).next().is_some_and(|it| TESTS.contains(&it));
            (!has_usual_name, UNRELEASED.iter().any(|end| name.ends_with(end)))
        });
        chosen.retain(|(check, it)| *check != "tests" || Some(&it.name) == best.as_ref());
        Self { runner, chosen }
    }

    pub fn is_empty(&self) -> bool {
        self.chosen.is_empty()
    }

    /// Leaves out the tests, if all that their environment does for them is to run pytest.
    pub fn leave_out_plain_pytest(&mut self) {
        self.chosen.retain(|(check, it)| {
            *check != "tests" || it.is_tailored || !has_tool(&it.commands, "pytest")
        });
    }

    pub fn leave_out(&mut self, tool: &str) {
        self.chosen.retain(|(_, environment)| !has_tool(&environment.commands, tool));
    }

    /// Whether a check by the conventions would only do again what one of these does.
    pub fn cover(&self, check: &str, command: &str) -> bool {
        self.chosen.iter().any(|(own, environment)| {
            let mut tools = CHECKS.iter().flat_map(|(_, _, tools)| *tools);
            match check {
                "tests" => *own == "tests",
                _ => tools.any(|it| has_tool(command, it) && has_tool(&environment.commands, it)),
            }
        })
    }

    /// The name of the runner's package and program, if there is anything for it to run.
    pub fn program(&self) -> Option<&'static str> {
        (!self.is_empty()).then_some(if self.runner == Runner::Tox { "tox" } else { "nox" })
    }

    fn command(&self, run: &str, environment: &Environment) -> String {
        let name = quoted(&environment.name);
        match self.runner {
            Runner::Tox => format!("{run}tox -e {name} --develop"),
            Runner::Nox => format!("{run}nox -s {name} --force-python 3 -db virtualenv"),
        }
    }

    /// The steps of setup that make the environments, so that checks need not. `run` is what
    /// stands before a program of the project's.
    pub fn setup(&self, run: &str) -> Vec<String> {
        let mut steps = Vec::new();
        let may_fail = |step: String| format!("{{ {step} || true; }}");
        for (check, environment) in &self.chosen {
            let flag = if self.runner == Runner::Tox { "--notest" } else { "--install-only" };
            let step = format!("{} {flag}", self.command(run, environment));
            // A lint that cannot be installed is red on the base, and is then left out.
            steps.push(if *check == "tests" { step } else { may_fail(step) });
            // An agent that tries the check must see its own edits, as `--develop` has it for tox.
            if self.runner == Runner::Nox && environment.copies_project {
                let pip = quoted(&format!(".nox/{}-3/bin/pip", environment.name));
                steps.push(may_fail(format!("{pip} install --no-deps -e .")));
            }
        }
        // tox writes its logs anew at each run, and a change to a file of setup makes setup run again.
        steps.extend((self.program() == Some("tox")).then(|| "rm -rf .tox/*/log".to_owned()));
        steps
    }

    pub fn checks(&self, run: &str) -> impl Iterator<Item = Check> {
        self.chosen.iter().map(move |(check, environment)| {
            let flag = if self.runner == Runner::Tox { "--skip-pkg-install" } else { "-R" };
            Check::named(check, format!("{} {flag}", self.command(run, environment)))
        })
    }
}
