//! The files that many tasks add a line to: changelogs, manifests, lockfiles and lists of modules.
//! They keep no task waiting, and what two tasks have added to one is merged with no agent.

use serde::Serialize;
use serde_json::Value;

use crate::ecosystem::{self, file_name};

/// Long enough that no line of a real file is taken for a marker.
pub const MARKER_LENGTH: usize = 31;

const CHANGELOGS: [&str; 7] =
    ["changelog", "changes", "history", "news", "releases", "release_notes", "release-notes"];
const MODULE_LISTS: [&str; 7] =
    ["mod.rs", "lib.rs", "__init__.py", "index.ts", "index.tsx", "index.js", "index.mjs"];
const DECLARATIONS: [&str; 9] = [
    "mod ",
    "pub mod ",
    "pub(crate) mod ",
    "use ",
    "pub use ",
    "pub(crate) use ",
    "import ",
    "from ",
    "export ",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Changelog,
    Manifest,
    Lockfile,
    ModuleList,
}

fn kind(path: &str) -> Option<Kind> {
    let name = file_name(path);
    let lower = name.to_lowercase();
    let (stem, ending) = lower.split_once('.').unwrap_or((&lower, ""));
    // A lower-case name with no ending is more likely a folder.
    let is_prose =
        ["md", "rst", "txt", "adoc"].contains(&ending) || (ending.is_empty() && name != lower);
    if CHANGELOGS.contains(&stem) && is_prose {
        Some(Kind::Changelog)
    } else if ecosystem::is_lockfile(name) {
        Some(Kind::Lockfile)
    } else if is_manifest(path) {
        Some(Kind::Manifest)
    } else {
        MODULE_LISTS.contains(&name).then_some(Kind::ModuleList)
    }
}

pub fn is_manifest(path: &str) -> bool {
    !path.contains('*')
        && (ecosystem::marks_a_project(file_name(path)) || ecosystem::is_requirements(path))
}

/// Those of a task's `files` that no other task may work on meanwhile. A task that names nothing
/// but a `lib.rs` or an `index.js` has its code there.
pub(crate) fn exclusive(files: &[String]) -> Vec<String> {
    let has_own_file = files.iter().any(|file| kind(file).is_none());
    let is_exclusive = |file: &&String| match kind(file) {
        None => true,
        Some(Kind::ModuleList) => !has_own_file,
        Some(_) => false,
    };
    files.iter().filter(is_exclusive).cloned().collect()
}

/// A file that git could not merge.
pub struct Versions<'a> {
    pub base: &'a str,
    /// What has landed.
    pub ours: &'a str,
    pub theirs: &'a str,
    /// With conflicts marked in the `diff3` style.
    pub marked: &'a str,
}

/// The file with both sides' additions, or `None` if that takes an author. Of a lockfile it keeps
/// what does not conflict, and the package manager must then make it whole.
pub fn combine(path: &str, versions: &Versions<'_>) -> Option<String> {
    let kind = kind(path)?;
    if kind == Kind::Manifest && path.ends_with(".json") {
        return combine_json(versions);
    }
    let text = resolve(versions.marked, |ours, base, theirs| match kind {
        Kind::Lockfile => Some(ours.to_vec()),
        _ if !base.is_empty() => None,
        Kind::ModuleList => declarations(ours, theirs, path.ends_with(".rs")),
        // In other formats an entry has several lines, and git may have taken some of them for shared.
        Kind::Manifest if ours.first() == theirs.first() && !path.ends_with(".toml") => None,
        Kind::Manifest
            if ours
                .iter()
                .chain(theirs)
                .any(|line| line.trim_start().starts_with('<') && !is_one_element(line)) =>
        {
            None
        }
        Kind::Changelog => one_after_the_other(ours, theirs, prose_heading),
        Kind::Manifest => one_after_the_other(ours, theirs, table_heading),
    })?;
    let is_toml = |text: &str| text.parse::<toml::Table>().is_ok();
    let is_json = |text: &str| serde_json::from_str::<Value>(text).is_ok();
    let is_broken =
        (is_toml(versions.ours) && !is_toml(&text)) || (is_json(versions.ours) && !is_json(&text));
    match kind {
        Kind::Lockfile if is_broken => Some(versions.ours.to_owned()),
        Kind::Manifest if is_broken => None,
        _ => Some(text),
    }
}

/// Puts what `settle` makes of each conflict's three parts in its place.
fn resolve<'a>(
    marked: &'a str,
    settle: impl Fn(&[&'a str], &[&'a str], &[&'a str]) -> Option<Vec<&'a str>>,
) -> Option<String> {
    let markers = ["<", "|", "=", ">"].map(|sign| sign.repeat(MARKER_LENGTH));
    let (mut text, mut parts) = (String::new(), Vec::<Vec<&str>>::new());
    for line in marked.split_inclusive('\n') {
        let rest = line.strip_prefix(&markers[parts.len()]);
        if !rest.is_some_and(|rest| rest.starts_with([' ', '\r', '\n'])) {
            match parts.last_mut() {
                Some(part) => part.push(line),
                None => text += line,
            }
        } else if let [ours, base, theirs] = &parts[..] {
            text.extend(settle(ours, base, theirs)?);
            parts.clear();
        } else {
            parts.push(Vec::new());
        }
    }
    parts.is_empty().then_some(text)
}

/// Both sides may have begun with the same new heading, and ended with a blank line. Every entry
/// stays under the heading that its author put it under.
fn one_after_the_other<'a>(
    ours: &[&'a str],
    theirs: &[&'a str],
    heading: Heading,
) -> Option<Vec<&'a str>> {
    let shared = ours.iter().zip(theirs).take_while(|(one, other)| one == other).count();
    let (first, second) =
        (Addition::new(&ours[shared..], heading), Addition::new(&theirs[shared..], heading));
    if first.level.zip(second.level).is_some_and(|(one, other)| one != other) {
        return None;
    }
    if second.entries.is_empty() {
        // A blank line that both began with is needed before each one's heading.
        let is_blank = |line: &&str| line.trim().is_empty();
        let gap = ours[..shared].last().copied().filter(is_blank);
        let gap = gap.filter(|_| second.level.is_some() && !ours.last().is_some_and(is_blank));
        return Some([ours, gap.as_slice(), &theirs[shared..]].concat());
    }
    let needs_gap = !first.sections.is_empty() || second.gap.is_empty();
    let gap = if needs_gap { first.gap } else { &[] };
    let entries = [&ours[..shared], first.entries, second.entries].concat();
    Some([&entries[..], gap, first.sections, second.gap, second.sections].concat())
}

/// The lines that one side has added.
struct Addition<'a, 'b> {
    /// Those that belong to the heading above them all.
    entries: &'b [&'a str],
    /// The blank lines after those.
    gap: &'b [&'a str],
    /// All from its own first heading on.
    sections: &'b [&'a str],
    /// That of its first heading.
    level: Option<&'a str>,
}

impl<'a, 'b> Addition<'a, 'b> {
    fn new(lines: &'b [&'a str], heading: Heading) -> Self {
        let first = (0..lines.len()).find_map(|start| Some((start, heading(&lines[start..])?)));
        let (above, sections) = lines.split_at(first.map_or(lines.len(), |(start, _)| start));
        let last_entry = above.iter().rposition(|line| !line.trim().is_empty());
        let (entries, gap) = above.split_at(last_entry.map_or(0, |last| last + 1));
        Self { entries, gap, sections, level: first.map(|(_, level)| level) }
    }
}

/// If the lines start with a heading, gives the signs that mark its level.
type Heading = for<'a> fn(&[&'a str]) -> Option<&'a str>;

fn prose_heading<'a>(lines: &[&'a str]) -> Option<&'a str> {
    let line = lines[0].trim_end();
    let is_rule = |next: &&&str| {
        let next = next.trim_end();
        next.len() >= 3 && ['=', '-', '~', '^'].iter().any(|sign| next.chars().all(|c| c == *sign))
    };
    if line.starts_with('#') {
        Some(&line[..line.len() - line.trim_start_matches('#').len()])
    } else if line.starts_with("**") && line.trim_end_matches(':').ends_with("**") {
        Some("**")
    } else {
        lines.get(1).filter(is_rule).filter(|_| !line.is_empty()).map(|rule| &rule[..1])
    }
}

fn table_heading<'a>(lines: &[&'a str]) -> Option<&'a str> {
    lines[0].starts_with('[').then_some("[")
}

fn is_one_element(line: &str) -> bool {
    line.trim_end().ends_with("/>")
}

/// Rust's formatter wants these sorted. In other languages their order has a meaning.
fn declarations<'a>(ours: &[&'a str], theirs: &[&'a str], is_rust: bool) -> Option<Vec<&'a str>> {
    let is_whole = |line: &&str| {
        DECLARATIONS.iter().any(|start| line.starts_with(start))
            && !line.trim_end().ends_with(['{', '(', '[', ',', '=', '>', '\\', '`'])
    };
    let mut lines = [ours, theirs].concat();
    lines.retain(|line| !line.trim().is_empty());
    if !lines.iter().all(is_whole) {
        return None;
    }
    if is_rust {
        lines.sort_by_key(|line| {
            (
                line.contains("use "),
                line.trim_start_matches("pub ").trim_start_matches("pub(crate) "),
            )
        });
    }
    let mut seen = std::collections::HashSet::new();
    lines.retain(|line| seen.insert(*line));
    let blanks = |lines: &mut dyn Iterator<Item = &&'a str>| {
        lines.take_while(|line| line.trim().is_empty()).copied().collect::<Vec<_>>()
    };
    Some([blanks(&mut ours.iter()), lines, blanks(&mut ours.iter().rev())].concat())
}

/// In JSON, a new last line changes the comma of the one before, so lines cannot tell.
fn combine_json(versions: &Versions<'_>) -> Option<String> {
    let [base, ours, theirs] = [versions.base, versions.ours, versions.theirs]
        .map(|text| serde_json::from_str::<Value>(text).ok());
    let second_line = versions.ours.lines().nth(1)?;
    let indent = &second_line[..second_line.len() - second_line.trim_start().len()];
    let write = |value: &Value| {
        let mut bytes = Vec::new();
        let style = serde_json::ser::PrettyFormatter::with_indent(indent.as_bytes());
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, style)).ok()?;
        Some(String::from_utf8(bytes).ok()? + &versions.ours[versions.ours.trim_end().len()..])
    };
    // A file that is laid out in another way would be rewritten from end to end.
    if write(ours.as_ref()?)? != versions.ours {
        return None;
    }
    write(&merge_values(base.as_ref(), ours.as_ref(), Some(&theirs?)).ok()??)
}

struct Conflict;

/// `None` stands for a key that is missing.
fn merge_values(
    base: Option<&Value>,
    ours: Option<&Value>,
    theirs: Option<&Value>,
) -> Result<Option<Value>, Conflict> {
    if theirs == base || ours == theirs {
        return Ok(ours.cloned());
    }
    if ours == base {
        return Ok(theirs.cloned());
    }
    let (Some(Value::Object(ours)), Some(Value::Object(theirs))) = (ours, theirs) else {
        return Err(Conflict);
    };
    let mut keys: Vec<&String> =
        ours.keys().chain(theirs.keys().filter(|key| !ours.contains_key(*key))).collect();
    if ours.keys().is_sorted() && theirs.keys().is_sorted() {
        keys.sort();
    }
    let mut merged = serde_json::Map::new();
    for key in keys {
        let value =
            merge_values(base.and_then(|base| base.get(key)), ours.get(key), theirs.get(key))?;
        merged.extend(value.map(|value| (key.clone(), value)));
    }
    Ok(Some(merged.into()))
}

/// The command that brings a lockfile up to date with its manifests, run in its folder.
pub fn relock_command(path: &str) -> Option<&'static str> {
    Some(match file_name(path) {
        "Cargo.lock" => "cargo update --workspace",
        "package-lock.json" | "npm-shrinkwrap.json" => {
            "npm install --package-lock-only --ignore-scripts --no-audit"
        }
        "pnpm-lock.yaml" => "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts",
        "yarn.lock" => {
            "if grep -q ^__metadata yarn.lock; then yarn install --mode=update-lockfile --no-immutable; else yarn install --ignore-scripts; fi"
        }
        "bun.lock" => "bun install --lockfile-only",
        "deno.lock" => "deno install --frozen=false",
        "uv.lock" => "uv lock",
        "poetry.lock" => "poetry lock --no-update || poetry lock",
        "pdm.lock" => "pdm lock --update-reuse",
        "go.sum" => "go mod tidy",
        "Gemfile.lock" => "bundle lock",
        "composer.lock" => "composer update --minimal-changes --no-install --no-scripts",
        "mix.lock" => "mix deps.get",
        "Package.resolved" => "swift package resolve",
        _ => return None,
    })
}
