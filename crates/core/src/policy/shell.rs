//! What a shell command would run, as far as its syntax tells.

use tree_sitter::{Node, Parser};

/// Stands for a word whose value is known only when the command runs.
const UNKNOWN: &str = "\0";

/// The syntax of a plain command line. Anything else can run code that no word shows.
const PLAIN_SYNTAX: [&str; 19] = [
    "program",
    "list",
    "pipeline",
    "command",
    "command_name",
    "word",
    "number",
    "string",
    "string_content",
    "raw_string",
    "concatenation",
    "comment",
    "redirected_statement",
    "file_redirect",
    "file_descriptor",
    "simple_expansion",
    "variable_name",
    "special_variable_name",
    "command_substitution",
];

/// Programs that run the rest of their arguments.
const WRAPPERS: [&str; 16] = [
    "env", "command", "builtin", "exec", "sudo", "doas", "nice", "nohup", "setsid", "stdbuf",
    "time", "timeout", "xargs", "find", "npx", "busybox",
];
/// Programs that run an argument as a script.
const INTERPRETERS: [&str; 6] = ["sh", "bash", "zsh", "dash", "eval", "trap"];

/// Programs that print the files which they are given.
const PRINTERS: [&str; 10] =
    ["cat", "head", "tail", "less", "more", "nl", "tac", "strings", "base64", "xxd"];
/// The same, after a pattern or a script.
const FILTERS: [&str; 4] = ["grep", "rg", "sed", "awk"];

#[derive(Debug, Default)]
pub struct Script {
    /// The words of each simple command, those in substitutions included.
    pub commands: Vec<Vec<String>>,
    /// The script did not parse.
    pub is_broken: bool,
    /// The script has more than commands, pipes and lists: an assignment, a loop, a file write.
    pub is_elaborate: bool,
}

impl Script {
    pub fn parse(text: &str) -> Self {
        let mut parser = Parser::new();
        parser
            .set_language(&tree_sitter_bash::LANGUAGE.into())
            .expect("the grammar matches the parser");
        let Some(tree) = parser.parse(text, None) else {
            return Self { is_broken: true, ..Self::default() };
        };
        let mut script = Self { is_broken: tree.root_node().has_error(), ..Self::default() };
        let mut pending = vec![tree.root_node()];
        while let Some(node) = pending.pop() {
            match node.kind() {
                "command" => script.commands.push(words(node, text)),
                "file_redirect" => {
                    script.is_elaborate |= !is_harmless_redirect(&text[node.byte_range()])
                }
                kind => script.is_elaborate |= !PLAIN_SYNTAX.contains(&kind),
            }
            pending.extend(node.named_children(&mut node.walk()));
        }
        script
    }

    /// Every command that it may run, looking through wrappers such as `env` and `sh -c`.
    /// A program that is given by its path is listed by its bare name too.
    pub fn reachable(&self) -> Vec<Vec<String>> {
        let mut reached = Vec::new();
        for command in &self.commands {
            let is_wrapped = WRAPPERS.contains(&program(&command[0]));
            for start in 0..if is_wrapped { command.len().min(64) } else { 1 } {
                let mut inner = command[start..].to_vec();
                if inner[0].contains('/') {
                    reached.push(inner.clone());
                }
                inner[0] = program(&inner[0]).to_owned();
                if INTERPRETERS.contains(&inner[0].as_str()) {
                    let text: Vec<&str> = inner[1..]
                        .iter()
                        .map(String::as_str)
                        .skip_while(|word| word.starts_with('-'))
                        .collect();
                    match text.join(" ") {
                        // With no text, or with one that is not known yet, it may run anything.
                        text if text.is_empty() || text.contains(UNKNOWN) => {
                            reached.push(vec![UNKNOWN.to_owned()])
                        }
                        text => reached.extend(Self::parse(&text).reachable()),
                    }
                }
                if start == 0 || inner[0] != UNKNOWN {
                    reached.push(inner);
                }
            }
        }
        reached
    }
}

/// The arguments of `command` that may name files which it prints.
pub fn files_read(command: &str) -> Vec<String> {
    let mut files = Vec::new();
    for words in Script::parse(command).commands {
        let name = program(&words[0]);
        if PRINTERS.contains(&name) || FILTERS.contains(&name) {
            let operands = words[1..].iter().filter(|word| !word.starts_with('-'));
            let operands = operands.skip(FILTERS.contains(&name).into());
            files.extend(operands.filter(|word| *word != UNKNOWN).cloned());
        }
    }
    files
}

/// Whether the program's name is known only when the command runs.
pub fn is_dynamic(words: &[String]) -> bool {
    words[0] == UNKNOWN
}

/// Matches a command line against the inside of `Bash(…)`. `*` is any text, and `git diff:*` or
/// `git diff *` is `git diff` with any arguments or none.
pub fn matches(pattern: &str, line: &str) -> bool {
    if let Some(start) = pattern.strip_suffix(":*").or_else(|| pattern.strip_suffix(" *")) {
        return wildcard(start, line) || wildcard(&format!("{start} *"), line);
    }
    wildcard(pattern, line)
}

fn wildcard(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = parts.next().and_then(|first| text.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn words(command: Node<'_>, text: &str) -> Vec<String> {
    let mut cursor = command.walk();
    let arguments = command.children_by_field_name("argument", &mut cursor);
    let name = command
        .child_by_field_name("name")
        .map_or_else(|| UNKNOWN.to_owned(), |name| value(name, text));
    let name = if name.contains(['*', '?', '{']) { UNKNOWN.to_owned() } else { name };
    std::iter::once(name).chain(arguments.map(|node| value(node, text))).collect()
}

/// A word with its quoting removed.
fn value(node: Node<'_>, text: &str) -> String {
    let written = &text[node.byte_range()];
    let expands = node.kind() != "raw_string" && written.contains(['$', '`']);
    match shlex::split(written) {
        Some(mut words) if words.len() == 1 && !expands => words.remove(0),
        _ => UNKNOWN.to_owned(),
    }
}

fn is_harmless_redirect(written: &str) -> bool {
    let written = written.trim_start_matches(|c: char| c.is_ascii_digit()).replace(' ', "");
    [">&1", ">&2", ">/dev/null", "&>/dev/null", "</dev/null"].contains(&written.as_str())
}
