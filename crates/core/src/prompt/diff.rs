//! A diff as an agent reads it: the code, and one line for each file that a tool has written.

use crate::ecosystem::is_lockfile;
use crate::plan::dependencies::{self, Changed};
use crate::text::{count, fenced, head, some_of};

/// The rest of a longer diff is put in a file.
const SHOWN_BYTES: usize = 200 << 10;
/// A shorter part costs little, so it is shown whatever it is.
const ALWAYS_SHOWN_BYTES: usize = 2 << 10;
const LARGE_BYTES: usize = 30 << 10;
const LONGEST_WRITTEN_LINE: usize = 2_000;
const GENERATED_ENDINGS: [&str; 7] =
    [".min.js", ".min.css", ".js.map", ".css.map", ".pb.go", "_pb2.py", ".svg"];
const GENERATED_MARKS: [&str; 2] = ["@generated", "DO NOT EDIT"];

/// What is known of a file beside its part of the diff.
pub trait DiffSource {
    /// Its text before and after the change.
    fn versions(&self, path: &str) -> Changed;
    /// Whether the project's attributes call it generated, as they were before the change.
    fn is_generated(&self, path: &str) -> bool;
}

pub struct ShownDiff {
    code: String,
    left_out: Vec<String>,
}

impl ShownDiff {
    /// `diff` is git's, with or without its table of files.
    pub fn new(diff: &str, source: &impl DiffSource) -> Self {
        let mut parts = diff.split("\ndiff --git ");
        let mut shown =
            Self { code: parts.next().unwrap_or_default().to_owned(), left_out: Vec::new() };
        // If the diff has to be cut, the cut then falls in its largest files.
        let mut parts: Vec<&str> = parts.collect();
        parts.sort_by_key(|part| part.len().max(LARGE_BYTES));
        for part in parts {
            match summary(part, source) {
                Some(line) => shown.left_out.push(line),
                None => shown.code += &format!("\ndiff --git {part}"),
            }
        }
        shown
    }

    pub fn is_whole(&self) -> bool {
        self.left_out.is_empty() && self.code.len() <= SHOWN_BYTES
    }

    /// `file` has the whole diff, unless this is whole.
    pub fn text(&self, file: &str) -> String {
        let mut text = format!("## The diff\n\n{}", fenced("diff", head(&self.code, SHOWN_BYTES)));
        text.extend(self.left_out.iter().map(|line| format!("\nNot shown: {line}")));
        if self.code.len() > SHOWN_BYTES {
            text += &format!("\nThis is only the start. Read the whole diff in {file}");
        } else if !self.is_whole() {
            text += &format!("\nThe whole diff is in {file}");
        }
        text
    }
}

/// The line that stands for one file's part, if a tool has written the file.
fn summary(part: &str, source: &impl DiffSource) -> Option<String> {
    if part.len() <= ALWAYS_SHOWN_BYTES {
        return None;
    }
    let name = |start| part.lines().take(6).find_map(|line| line.strip_prefix(start));
    let path = name("+++ b/").or_else(|| name("--- a/"))?.trim_end_matches('\t');
    if is_lockfile(path)
        || [".lock", ".lockfile", ".lock.json"].iter().any(|end| path.ends_with(end))
    {
        return Some(format!("{path}, a lockfile.{}", lockfile_news(source.versions(path))));
    }
    // An author could put a mark into its own code, so only one that was there before counts.
    let has_mark = || {
        source
            .versions(path)
            .before
            .lines()
            .take(5)
            .any(|line| GENERATED_MARKS.iter().any(|mark| line.contains(mark)))
    };
    let is_packed = GENERATED_ENDINGS.iter().any(|ending| path.ends_with(ending));
    if is_packed || source.is_generated(path) || has_mark() {
        return Some(format!("{path}, which is generated."));
    }
    let is_data =
        path.ends_with(".json") && part.lines().any(|line| line.len() > LONGEST_WRITTEN_LINE);
    is_data.then(|| format!("{path}, which is packed data."))
}

fn lockfile_news(file: Changed) -> String {
    let hosts = |text: &str| -> std::collections::BTreeSet<String> {
        let addresses = text.split("://").skip(1);
        addresses.filter_map(|rest| Some(rest.split(['/', '"', '\n']).next()?.to_owned())).collect()
    };
    let (mut news, new_hosts) = (String::new(), &hosts(&file.after) - &hosts(&file.before));
    let place = format!(", in {}", file.path);
    if dependencies::declares_dependencies(&file.path)
        && let Ok(packages) = dependencies::added_or_bumped(&[file])
    {
        let names = some_of(packages.iter().map(|package| package.replace(&place, "")));
        news = format!(" It adds or bumps {}: {names}", count(packages.len(), "package"))
            .trim_end_matches([' ', ':'])
            .to_owned()
            + ".";
    }
    if !new_hosts.is_empty() {
        news += &format!(" It newly names {}.", some_of(&new_hosts));
    }
    news
}
