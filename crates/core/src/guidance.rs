//! `CLAUDE.md` and its like: which role each part is for, and which files it imports.

use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};
use serde::{Deserialize, Serialize};

use crate::policy::Paths;
use crate::report::Contract;
use crate::role::{BUILDER, PLANNER, REVIEWER, Role, Roles};
use crate::text::unix_lines;

/// A part of a file of instructions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    /// The files that it is about; none if it always holds.
    pub paths: Paths,
    /// The roles that it is for; empty for all.
    pub audience: Vec<String>,
    pub text: String,
}

impl Section {
    /// Whether it is only about some files.
    pub fn is_local(&self) -> bool {
        !self.paths.patterns().is_empty()
    }

    /// Whether `role` gets it, when that is used under `contract`.
    pub(crate) fn is_for(&self, role: &Role, contract: Contract) -> bool {
        let used_as = match contract {
            Contract::Plan => PLANNER,
            Contract::Review => REVIEWER,
            _ => &role.name,
        };
        let is_named = self.audience.iter().any(|name| *name == role.name || name == used_as);
        !role.omit_guidance && (self.audience.is_empty() || is_named)
    }
}

/// The files that a rule's `paths` name, from `folder`. They are read as `.gitignore` is.
pub fn rule_paths(written: &serde_json::Value, folder: &str) -> Paths {
    let mut patterns = Vec::new();
    for entry in crate::hooks::as_list(written).iter().filter_map(serde_json::Value::as_str) {
        let mut depth = 0;
        let is_separator = |character| {
            depth += i32::from(character == '{') - i32::from(character == '}');
            character == ',' && depth == 0
        };
        let mut parts = entry.split_terminator(is_separator).collect::<Vec<_>>();
        parts.retain(|part| !part.trim().is_empty());
        patterns.extend(parts.into_iter().map(|part| Paths::as_in_gitignore(part.trim())));
    }
    // A rule for every file holds from the start.
    if patterns.iter().all(|pattern| pattern == "**/**") {
        Paths::default()
    } else {
        Paths::new(folder, &patterns)
    }
}

/// A skill that agents can read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    /// The folder that holds its `SKILL.md`.
    pub folder: String,
    pub body: String,
    /// Whether it is on offer to roles that do not name it.
    pub offered: bool,
}

/// A paragraph that is all bold serves as a heading below all the real ones.
const BOLD_LEVEL: usize = 7;

/// Splits `text` where a heading for one role starts and where that section ends.
pub fn sections(text: &str, roles: &Roles) -> Vec<Section> {
    let mut sections = Vec::new();
    let mut push = |audience: &[String], text: &str| {
        if !text.trim().is_empty() {
            let text = unix_lines(text.trim());
            sections.push(Section { paths: Paths::default(), audience: audience.to_vec(), text });
        }
    };
    // The sections for a role that are open at this point, outermost first.
    let mut open: Vec<(usize, Vec<String>)> = Vec::new();
    let mut current = Vec::new();
    let mut start = 0;
    for (offset, level, title) in headings(text) {
        let audience = audience(&title, roles);
        if level == BOLD_LEVEL && audience.is_empty() {
            continue;
        }
        open.retain(|(outer, _)| *outer < level);
        if !audience.is_empty() {
            open.push((level, audience));
        }
        let next = open.last().map(|(_, audience)| audience.clone()).unwrap_or_default();
        if next != current {
            push(&current, &text[start..offset]);
            start = offset;
            current = next;
        }
    }
    push(&current, &text[start..]);
    sections
}

/// The paths after `@`, outside code.
pub fn imports(text: &str) -> Vec<String> {
    let mut in_code = false;
    let mut paths = Vec::new();
    for event in TextMergeStream::new(Parser::new(text)) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(text) if !in_code => {
                let text = text.replace("\\ ", "\0");
                let words = text.split_whitespace().filter_map(|word| word.strip_prefix('@'));
                paths.extend(words.filter_map(|word| {
                    let path = word.split('#').next()?.trim_end_matches(['.', ',', ';', ':', ')']);
                    (!path.is_empty()).then(|| path.replace('\0', " "))
                }));
            }
            _ => {}
        }
    }
    paths
}

/// Each heading's offset, level and text.
fn headings(text: &str) -> impl Iterator<Item = (usize, usize, String)> {
    Parser::new(text).into_offset_iter().filter_map(|(event, range)| {
        let title = text[range.clone()].lines().next()?.trim();
        let level = match event {
            Event::Start(Tag::Heading { level, .. }) => level as usize,
            Event::Start(Tag::Paragraph)
                if title.starts_with("**") && title.trim_end_matches(':').ends_with("**") =>
            {
                BOLD_LEVEL
            }
            _ => return None,
        };
        Some((range.start, level, title.to_owned()))
    })
}

fn words(text: &str) -> String {
    let lower = text.to_lowercase();
    let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ")
}

/// The roles that a heading such as "When you are the review agent" is for.
fn audience(title: &str, roles: &Roles) -> Vec<String> {
    const OPENINGS: [&str; 4] = ["when you are ", "when you re ", "if you are ", "if you re "];
    let title = words(title.split('(').next().unwrap_or(title));
    let Some((_, named)) = OPENINGS.iter().find_map(|opening| title.split_once(opening)) else {
        return Vec::new();
    };
    let role_called = |name: &str| {
        let name = ["acting as ", "the ", "a ", "an "]
            .iter()
            .fold(name, |name, article| name.strip_prefix(article).unwrap_or(name));
        let bare = [" agent", " role"].iter().find_map(|noun| Some(name.split_once(noun)?.0));
        let known = |name: &str| roles.iter().find(|role| words(&role.name) == name);
        match (known(name).or_else(|| known(bare?)), bare) {
            (Some(role), _) => Some(role.name.clone()),
            (None, Some("strategy" | "planning")) => Some(PLANNER.to_owned()),
            (None, Some("execution" | "build")) => Some(BUILDER.to_owned()),
            (None, Some("review")) => Some(REVIEWER.to_owned()),
            _ => None,
        }
    };
    named.split(" or ").filter_map(role_called).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> Vec<(String, String)> {
        let sections = sections(text, &Roles::built_in());
        sections.into_iter().map(|section| (section.audience.join("+"), section.text)).collect()
    }

    #[test]
    fn a_section_runs_to_the_next_heading_of_its_level() {
        let text = "# All\nshared\n## When you are the Review Agent:\nlook\n### Closely\nlook more\n\
                    ## When you're the strategy agent or the builder\nplan\n## Style\ntabs";
        let expected = [
            ("", "# All\nshared"),
            ("reviewer", "## When you are the Review Agent:\nlook\n### Closely\nlook more"),
            ("planner+builder", "## When you're the strategy agent or the builder\nplan"),
            ("", "## Style\ntabs"),
        ];
        assert_eq!(split(text), expected.map(|(a, b)| (a.to_owned(), b.to_owned())));
    }

    #[test]
    fn code_and_other_headings_are_for_everyone() {
        let text = "## When you are stuck\nask\n```sh\n# When you are the review agent\n```";
        assert_eq!(split(text), [(String::new(), text.to_owned())]);
    }

    #[test]
    fn a_bold_line_heads_a_section() {
        let sections = split("**When you are the execution agent:**\n\nbuild\n\n# Rest\nall");
        assert_eq!(sections[0].0, "builder");
        assert_eq!(sections[1], (String::new(), "# Rest\nall".to_owned()));
    }

    #[test]
    fn imports_skip_code_and_addresses() {
        let text = "See @docs/my_api_notes.md, @~/x.md#top and a@b.example.\n`@no`\n```\n@no\n```";
        assert_eq!(imports(text), ["docs/my_api_notes.md", "~/x.md"]);
    }
}
