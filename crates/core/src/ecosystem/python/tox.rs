//! Reads tox's environments, from any of the files in which it looks for them.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::environments::Environment;
use super::{ini, keys, names_no_local_file, strings};
use crate::detect::Folder;
use crate::text::pattern;

const COMMAND_KEYS: [&str; 3] = ["commands_pre", "commands", "commands_post"];

/// More names than this come only of a file that is written to explode.
const MAX_NAMES: usize = 500;

/// The part of a name that stands for a version of Python.
static PYTHON: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:(?:py|pypy|cpython)[\d.]*t?|3\.\d+t?)$"));

/// Variables that steer only the tools around the tests.
static TOOL_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:VIRTUALENV_|PIP_|UV_|COVERAGE_|PYTHON[^P]|\w*COLOR|LANG|LC_)"));

pub(super) fn environments(folder: &Folder<'_>) -> Vec<Environment> {
    let in_pyproject = &folder.toml("pyproject.toml")["tool"]["tox"];
    let all = [
        of_ini(&folder.text("tox.ini")),
        of_ini(&folder.text("setup.cfg")),
        of_toml(in_pyproject),
        of_toml(&folder.toml("tox.toml")),
    ];
    all.into_iter().find(|environments| !environments.is_empty()).unwrap_or_default()
}

/// `a{1,2}, b` stands for `a1`, `a2` and `b`.
fn expand(list: &str) -> Vec<String> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:[^\s,{]|\{[^}]*\})+"));
    let mut pending: Vec<String> = NAME.find_iter(list).map(|it| it.as_str().to_owned()).collect();
    pending.reverse();
    let mut names = Vec::new();
    while let Some(name) = pending.pop().filter(|_| names.len() < MAX_NAMES) {
        let braces =
            name.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?)));
        let Some((start, (choices, end))) = braces else {
            names.push(name);
            continue;
        };
        for choice in choices.rsplit(',').map(str::trim) {
            // Of a range such as `310-313`, the last will do.
            let last = choice.rsplit_once('-').filter(|(_, last)| last.parse::<u32>().is_ok());
            pending.push(format!("{start}{}{end}", last.map_or(choice, |(_, last)| last)));
        }
    }
    names
}

/// The names to consider. In those of the `listed` that have no settings of their own, `py` takes
/// the place of the version, and stands for the Python that runs tox. The newest come first.
fn names(listed: &[String], defined: &[String]) -> Vec<String> {
    let for_any_python = |name: &String| {
        let factors = name.split('-').map(|it| if PYTHON.is_match(it) { "py" } else { it });
        factors.collect::<Vec<_>>().join("-")
    };
    let mut names: Vec<String> = Vec::new();
    let general = listed.iter().rev().filter(|name| !defined.contains(name)).map(for_any_python);
    let own = defined.iter().filter(|name| for_any_python(name) == **name).cloned();
    for name in general.chain(own).chain(["py".to_owned()]) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// The environment, from the lines of its settings. `None` if a check cannot use it.
fn environment(name: String, setting: impl Fn(&str) -> String) -> Option<Environment> {
    // A plugin's runner installs from the lockfile, which the conventions cover.
    let needs_plugin = !["", "virtualenv"].contains(&setting("runner").trim());
    if needs_plugin || setting("recreate").trim().eq_ignore_ascii_case("true") {
        return None;
    }
    let either = |new: &str| setting(new) + &setting(&new.replace('_', ""));
    let variables = either("set_env");
    let is_tailored = !either("change_dir").is_empty()
        || !setting("commands_pre").is_empty()
        || variables.lines().any(|line| !TOOL_VARIABLE.is_match(line));
    let commands = COMMAND_KEYS.map(&setting).concat();
    let copies_project = !setting("deps").lines().all(names_no_local_file);
    (!setting("commands").is_empty()).then_some(Environment {
        name,
        commands,
        is_tailored,
        copies_project,
    })
}

pub(super) fn of_ini(text: &str) -> Vec<Environment> {
    let sections: Vec<(&str, Vec<String>)> = ini::headings(text)
        .filter_map(|heading| Some((heading, expand(heading.strip_prefix("testenv:")?))))
        .collect();
    let defined: Vec<String> = sections.iter().flat_map(|(_, names)| names.clone()).collect();
    let lists = ["tox", "tox:tox"].into_iter().flat_map(|heading| {
        ["envlist", "env_list"].map(|key| ini::value(text, heading, key).unwrap_or_default())
    });
    let listed = expand(&lists.collect::<String>());
    let read = |name: String| {
        let own = sections.iter().filter(|(_, names)| names.contains(&name));
        let headings: Vec<&str> = own.map(|(heading, _)| *heading).chain(["testenv"]).collect();
        environment(name.clone(), |key| {
            let value = headings.iter().find_map(|heading| ini::value(text, heading, key));
            let value = with_references(text, value.unwrap_or_default());
            value
                .lines()
                .filter_map(|line| line_for(&name, line))
                .map(|it| format!("{it}\n"))
                .collect()
        })
    };
    names(&listed, &defined).into_iter().filter_map(read).collect()
}

/// Puts the value of another section's key in the place of each `{[section]key}`.
fn with_references(text: &str, mut value: String) -> String {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\[([^\]]+)\](\w+)\}"));
    const DEPTH: usize = 3;
    for _ in 0..DEPTH {
        let look_up = |found: &Captures<'_>| {
            ini::value(text, &found[1], &found[2]).unwrap_or_default().trim_end().to_owned()
        };
        value = REFERENCE.replace_all(&value, look_up).into_owned();
    }
    value
}

/// The line without its condition, such as `lint,!py39:`, if it holds for the environment.
fn line_for<'a>(name: &str, line: &'a str) -> Option<&'a str> {
    static CONDITION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[\w!.,{}-]+(?:, [\w!.{}-]+)*:\s+"));
    let Some(condition) = CONDITION.find(line) else { return Some(line) };
    let holds = |factor: &str| {
        name.split('-').any(|own| own == factor.trim_start_matches('!')) != factor.starts_with('!')
    };
    let choices = expand(condition.as_str().trim_end().trim_end_matches(':'));
    choices.iter().any(|choice| choice.split('-').all(holds)).then(|| &line[condition.end()..])
}

pub(super) fn of_toml(config: &Value) -> Vec<Environment> {
    if let Some(text) = config["legacy_tox_ini"].as_str() {
        return of_ini(text);
    }
    let listed: Vec<String> = strings(&config["env_list"]).map(str::to_owned).collect();
    let defined: Vec<String> = keys(&config["env"]).into_iter().map(str::to_owned).collect();
    let read = |name: String| {
        environment(name.clone(), |key| {
            let own = config["env"][&name].get(key);
            let lines = match own.unwrap_or(&config["env_run_base"][key]) {
                Value::Null => Vec::new(),
                Value::Array(commands) => {
                    commands.iter().map(|it| words(config, it, true)).collect()
                }
                Value::Object(variables) if key == "set_env" => variables.keys().cloned().collect(),
                other => vec![words(config, other, true)],
            };
            lines.into_iter().map(|line| line + "\n").collect()
        })
    };
    names(&listed, &defined).into_iter().filter_map(read).collect()
}

/// A command as one line. A table in it is a default for arguments, or refers to another setting.
fn words(config: &Value, value: &Value, follows_references: bool) -> String {
    match value {
        Value::String(word) => word.clone(),
        Value::Array(items) => {
            let separator = if items.iter().all(Value::is_array) { "\n" } else { " " };
            let items = items.iter().map(|item| words(config, item, follows_references));
            items.collect::<Vec<_>>().join(separator)
        }
        Value::Object(_) if value["replace"] == "ref" && follows_references => {
            let path: Vec<&str> = match value["env"].as_str().zip(value["key"].as_str()) {
                Some((name, key)) => vec!["env", name, key],
                None => {
                    strings(&value["of"]).skip_while(|it| ["tool", "tox"].contains(it)).collect()
                }
            };
            words(config, path.into_iter().fold(config, |table, key| &table[key]), false)
        }
        Value::Object(_) => words(config, &value["default"], follows_references),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
