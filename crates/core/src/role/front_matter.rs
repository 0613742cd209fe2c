//! The YAML block at the top of a role or skill file, read as leniently as Claude Code reads it.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_saphyr::DuplicateKeyPolicy;

use crate::{Problem, yaml};

pub struct FrontMatter<'a> {
    pub keys: Map<String, Value>,
    pub body: &'a str,
    /// The block as valid YAML, on the lines that it has in the file.
    yaml: String,
}

impl<'a> FrontMatter<'a> {
    pub fn is_present(text: &str) -> bool {
        text.trim_start().starts_with("---")
    }

    pub fn parse(text: &'a str) -> Result<Self, Problem> {
        let (block, body) = split(text)?;
        let (keys, yaml) = match read(block) {
            Ok(keys) => (keys, block.to_owned()),
            Err(_) => {
                let repaired = repair(block);
                let keys = read(&repaired).map_err(|problem| Problem {
                    message: format!("the front matter is not valid YAML: {}", problem.message),
                    ..problem.hint(
                        yaml::pasting_hint(block)
                            .unwrap_or("put a value of several lines under `key: |`, indented"),
                    )
                })?;
                (keys, repaired)
            }
        };
        Ok(Self { keys: Option::unwrap_or_default(keys), body: body.trim(), yaml })
    }

    /// Reads the block again as `T`, for errors with a line.
    pub(crate) fn typed<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        read(&self.yaml)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.keys.get(key)?.as_str().filter(|text| !text.trim().is_empty())
    }

    /// The line of a key, or the block's first if it has no such key.
    pub(crate) fn line_of(&self, key: &str) -> usize {
        let is_key = |line: &str| line.split_once(':').is_some_and(|(name, _)| name.trim() == key);
        self.yaml.lines().position(is_key).map_or(1, |index| index + 1)
    }
}

fn read<T: DeserializeOwned>(block: &str) -> Result<T, Problem> {
    let mut options = yaml::options();
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    yaml::parse(block, options)
}

/// Splits off the block. Claude Code ends it at any `---`, even inside a description, and so loses
/// a later `tools` line. Rota prefers a `---` at the start of a line.
fn split(text: &str) -> Result<(&str, &str), Problem> {
    let rest = text.strip_prefix("---").ok_or_else(|| {
        Problem::new("the file does not start with `---`")
            .at(1)
            .hint("put the front matter first, with no blank line before it")
    })?;
    let (block, body) =
        rest.split_once("\n---").or_else(|| rest.split_once("---")).ok_or_else(|| {
            Problem::new("the front matter is never closed")
                .at(1)
                .hint("end it with a line of `---`")
        })?;
    let block = rest.get(..block.len() + 1).filter(|b| b.ends_with('\n')).unwrap_or(block);
    Ok((block, body.trim_start_matches('-')))
}

/// Takes each one-line value that is not YAML as literal text, and tab indents as spaces.
fn repair(block: &str) -> String {
    let mut repaired = String::with_capacity(block.len());
    let mut lines = block.lines().peekable();
    while let Some(line) = lines.next() {
        let continues = lines.peek().is_some_and(|next| {
            next.starts_with([' ', '\t'])
                && !next.trim().is_empty()
                && !next.trim().starts_with('#')
        });
        let is_key = |key: &str| key.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
        match line.split_once(": ") {
            Some((key, value)) if is_key(key) && !continues && read::<Value>(line).is_err() => {
                repaired.push_str(&format!("{key}: {}", Value::from(value.trim())));
            }
            _ => {
                let content = line.trim_start_matches('\t');
                repaired.push_str(&"  ".repeat(line.len() - content.len()));
                repaired.push_str(content);
            }
        }
        repaired.push('\n');
    }
    repaired
}
