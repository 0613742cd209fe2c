//! Reads nox's sessions. A noxfile is a program, so its strings are taken for the words of commands.

use std::sync::LazyLock;

use regex::Regex;

use super::environments::Environment;
use crate::text::{first_group, pattern};

/// One statement, however many lines it takes.
#[derive(Default)]
struct Statement {
    /// With its strings left out.
    code: String,
    strings: Vec<String>,
}

/// A function or a constant at the top of the file.
#[derive(Default)]
struct Definition {
    name: String,
    /// What nox calls it, if it is a session.
    session: Option<String>,
    body: Vec<Statement>,
}

pub(super) fn sessions(text: &str) -> Vec<Environment> {
    // These plugins install from the lockfile, which the conventions cover.
    if ["nox_poetry", "nox_uv"].iter().any(|plugin| text.contains(plugin)) {
        return Vec::new();
    }
    let definitions = definitions(text);
    let read = |definition: &Definition| {
        let mut session = Environment { name: definition.session.clone()?, ..Default::default() };
        for Statement { code, strings } in reached(definition, &definitions) {
            let calls = |names: &[&str]| names.iter().any(|it| code.contains(&format!(".{it}(")));
            let has = |word: &str| strings.iter().any(|string| string == word);
            if calls(&["install"]) {
                let names_project = strings.iter().any(|it| it == "." || it.starts_with(".["));
                session.copies_project |= names_project && !has("-e");
                continue;
            }
            let installs = calls(&["run_install", "run_always"]) && (has("install") || has("sync"));
            if !installs && !calls(&["log", "warn", "error", "skip", "notify"]) {
                session.commands += &(strings.join(" ") + "\n");
                session.is_tailored |=
                    calls(&["chdir", "cd"]) || code.contains("env=") || code.contains(".env[");
            }
        }
        Some(session)
    };
    definitions.iter().filter_map(read).collect()
}

/// The statements of `start`, and of each function, constant and session that it may lead to.
fn reached<'a>(start: &'a Definition, all: &'a [Definition]) -> Vec<&'a Statement> {
    let (mut reached, mut statements) = (vec![start], Vec::new());
    let mut next = 0;
    while let Some(definition) = reached.get(next).copied() {
        for statement in &definition.body {
            let mut words: Vec<&str> =
                statement.code.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
            if statement.code.contains(".notify(") {
                words.extend(statement.strings.iter().map(String::as_str));
            }
            for other in all {
                let is_named = words.contains(&&*other.name)
                    || other.session.as_deref().is_some_and(|name| words.contains(&name));
                if is_named && reached.iter().all(|known| known.name != other.name) {
                    reached.push(other);
                }
            }
            statements.push(statement);
        }
        next += 1;
    }
    statements
}

fn definitions(text: &str) -> Vec<Definition> {
    static START: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A(?:def (\w+)|(\w+) *[:=])"));
    static DECORATOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\A@(?:\w+\.)?session\b"));
    let (mut definitions, mut decorator) = (Vec::<Definition>::new(), None::<Statement>);
    let mut is_in_function = false;
    for statement in statements(text) {
        if statement.code.starts_with([' ', '\t']) {
            if let Some(function) = definitions.last_mut().filter(|_| is_in_function) {
                function.body.push(statement);
            }
            continue;
        }
        is_in_function = statement.code.starts_with("def ");
        if DECORATOR.is_match(&statement.code) {
            decorator = Some(statement);
        } else if let Some(found) = START.captures(&statement.code) {
            let name = first_group(&found).unwrap_or_default().to_owned();
            let session = decorator.take().map(|it| it.argument("name").unwrap_or(name.clone()));
            let body = if is_in_function { Vec::new() } else { vec![statement] };
            definitions.push(Definition { name, session, body });
        }
    }
    definitions
}

/// What stands for a string in a statement's code.
const STRING: &str = "\"";

impl Statement {
    /// The string that it gives for a keyword.
    fn argument(&self, keyword: &str) -> Option<String> {
        let code = self.code.replace(' ', "");
        let start = code.find(&format!("{keyword}={STRING}"))?;
        self.strings.get(code[..start].matches(STRING).count()).cloned()
    }
}

/// Comments and docstrings are left out.
fn statements(text: &str) -> Vec<Statement> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?s:""".*?"""|'''.*?''')|#.*|"((?:\\.|[^"\\\n])*)"|'((?:\\.|[^'\\\n])*)'|\\\n|[\s\S]"#,
        )
    });
    let (mut statements, mut depth) = (vec![Statement::default()], 0_usize);
    for token in TOKEN.captures_iter(text) {
        let Some(statement) = statements.last_mut() else { break };
        if let Some(string) = first_group(&token) {
            statement.code += STRING;
            statement.strings.push(string.to_owned());
            continue;
        }
        match &token[0] {
            "\n" if depth == 0 => statements.push(Statement::default()),
            other if other.starts_with(['#', '"', '\'', '\\', '\n']) => {}
            other => {
                depth += usize::from("([{".contains(other));
                depth = depth.saturating_sub(usize::from(")]}".contains(other)));
                statement.code += other;
            }
        }
    }
    statements.retain(|statement| !statement.code.trim().is_empty());
    statements
}
