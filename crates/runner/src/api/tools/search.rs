//! Grep and Glob, on ripgrep's libraries. Neither follows a link or looks at ignored files.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use ignore::types::TypesBuilder;
use serde::Deserialize;

use crate::JobContext;
use crate::referee::Said;

const SHOWN_RESULTS: usize = 250;
const SHOWN_LINE_BYTES: usize = 500;

#[derive(Deserialize)]
pub struct Grep {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(rename = "type")]
    file_type: Option<String>,
    output_mode: Option<String>,
    #[serde(rename = "-i")]
    ignores_case: Option<bool>,
    #[serde(rename = "-C", alias = "context")]
    around: Option<usize>,
    #[serde(rename = "-A")]
    after: Option<usize>,
    #[serde(rename = "-B")]
    before: Option<usize>,
    multiline: Option<bool>,
    head_limit: Option<usize>,
}

#[derive(Deserialize)]
pub struct Glob {
    pattern: String,
    path: Option<String>,
}

fn root(context: &JobContext<'_>, path: &str) -> Result<PathBuf, String> {
    let root = rota_sandbox::files::resolve(&context.absolute(&context.folder, path));
    if root.exists() { Ok(root) } else { Err(format!("There is no {path}.")) }
}

fn walk(root: &Path) -> WalkBuilder {
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false)
        .git_global(false)
        .sort_by_file_path(Path::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    walk
}

fn files<'a>(
    walk: &WalkBuilder,
    context: &'a JobContext<'_>,
) -> impl Iterator<Item = PathBuf> + use<'a> {
    let (tree, unreadable) = (&context.tree, &context.job.policy.unreadable);
    walk.build()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path)
        .filter(move |file| {
            !file.strip_prefix(tree).is_ok_and(|path| unreadable.contains(&path.to_string_lossy()))
        })
}

fn listing(results: impl Iterator<Item = String>, limit: usize) -> String {
    let mut lines: Vec<String> = results.take(limit.saturating_add(1)).collect();
    if lines.len() > limit {
        lines[limit] = "[There are more. Narrow the search.]".to_owned();
    }
    if lines.is_empty() { "Nothing was found.".to_owned() } else { lines.join("\n") }
}

pub fn glob(call: &Glob, context: &JobContext<'_>) -> Said {
    let (folder, pattern) = crate::referee::split_glob(&call.pattern);
    let start = Path::new(call.path.as_deref().unwrap_or_default()).join(folder);
    let root = root(context, &start.to_string_lossy())?;
    // As in Claude Code, a pattern with no folder in it matches at any depth.
    let pattern =
        if call.pattern.contains('/') { pattern.to_owned() } else { format!("**/{pattern}") };
    let matcher = GlobBuilder::new(&pattern)
        .literal_separator(true)
        .build()
        .map_err(|error| error.to_string())?
        .compile_matcher();
    let found = files(&walk(&root), context)
        .filter(|file| file.strip_prefix(&root).is_ok_and(|inner| matcher.is_match(inner)));
    Ok(listing(found.map(|file| context.relative(&file.to_string_lossy())), SHOWN_RESULTS))
}

/// One file's matches.
struct Found<'a> {
    name: &'a str,
    count: usize,
    lines: Vec<String>,
    limit: usize,
}

impl Found<'_> {
    fn keep(&mut self, number: Option<u64>, separator: char, bytes: &[u8]) {
        if self.lines.len() <= self.limit {
            let text = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_LINE_BYTES)]);
            self.lines.push(format!(
                "{}{separator}{}{separator}{}",
                self.name,
                number.unwrap_or(0),
                text.trim_end()
            ));
        }
    }
}

impl Sink for Found<'_> {
    type Error = std::io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> std::io::Result<bool> {
        self.count += 1;
        self.keep(found.line_number(), ':', found.bytes());
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> std::io::Result<bool> {
        self.keep(context.line_number(), '-', context.bytes());
        Ok(true)
    }
}

pub fn grep(call: &Grep, context: &JobContext<'_>) -> Said {
    let root = root(context, call.path.as_deref().unwrap_or_default())?;
    let is_multiline = call.multiline == Some(true);
    let mut matcher = RegexMatcherBuilder::new();
    matcher
        .case_insensitive(call.ignores_case == Some(true))
        .multi_line(true)
        .crlf(true)
        .dot_matches_new_line(is_multiline)
        .line_terminator(None);
    let matcher = matcher.build(&call.pattern).map_err(|error| error.to_string())?;
    let mut searcher = SearcherBuilder::new()
        .binary_detection(BinaryDetection::quit(0))
        .multi_line(is_multiline)
        .before_context(call.before.or(call.around).unwrap_or(0))
        .after_context(call.after.or(call.around).unwrap_or(0))
        .build();
    let mut walk = walk(&root);
    if let Some(glob) = &call.glob {
        let globs = OverrideBuilder::new(&root).add(glob).and_then(|globs| globs.build());
        walk.overrides(globs.map_err(|error| error.to_string())?);
    }
    if let Some(name) = &call.file_type {
        let types = TypesBuilder::new().add_defaults().select(name).build();
        walk.types(types.map_err(|error| error.to_string())?);
    }
    let limit = call.head_limit.filter(|limit| *limit > 0).unwrap_or(SHOWN_RESULTS);
    let search = |file: PathBuf| {
        let name = context.relative(&file.to_string_lossy());
        let mut found = Found { name: &name, count: 0, lines: Vec::new(), limit };
        let _ = searcher.search_path(&matcher, &file, &mut found);
        match call.output_mode.as_deref() {
            _ if found.count == 0 => Vec::new(),
            Some("content") => found.lines,
            Some("count") => vec![format!("{name}:{}", found.count)],
            _ => vec![name.clone()],
        }
    };
    Ok(listing(files(&walk, context).flat_map(search), limit))
}
