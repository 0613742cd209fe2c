//! A patch as tables, with each finding under its line.

use maud::{Markup, html};
use rota_core::TaskId;
use rota_core::report::{Finding, Severity};
use rota_core::text::{head, inert};

use crate::highlight::Highlighter;

/// Past these a browser would crawl. `rota diff` has the rest.
const SHOWN_LINES: usize = 10_000;
const LINE_BYTES: usize = 2_000;
const HIGHLIGHTED_LINES: usize = 2_000;

pub struct Remark<'a> {
    pub by: &'a str,
    pub finding: &'a Finding,
    /// It is about an earlier version of the change.
    pub is_outdated: bool,
}

#[derive(Default)]
struct File<'a> {
    path: &'a str,
    /// What git says of it, such as a new mode.
    facts: Vec<&'a str>,
    rows: Vec<Row<'a>>,
}

#[derive(Debug, PartialEq)]
enum Row<'a> {
    Gap(&'a str),
    /// A removed line has only its old number, and an added one only its new.
    Line {
        old: Option<u32>,
        new: Option<u32>,
        text: &'a str,
    },
}

fn parse(patch: &str) -> Vec<File<'_>> {
    let (mut files, mut old, mut new): (Vec<File<'_>>, u32, u32) = (Vec::new(), 0, 0);
    for line in patch.lines().take(SHOWN_LINES) {
        if let Some(names) = line.strip_prefix("diff --git ") {
            files.push(File {
                path: names.rsplit_once(" b/").map_or(names, |(_, path)| path),
                ..File::default()
            });
            continue;
        }
        let Some(file) = files.last_mut() else { continue };
        let next = |number: &mut u32| Some(std::mem::replace(number, number.saturating_add(1)));
        let row = match line.split_at_checked(1) {
            Some(("@", _)) => {
                let mut starts = line.split(' ').skip(1).map(|range| {
                    range.split(',').next().and_then(|start| start.get(1..)?.parse().ok())
                });
                old = starts.next().flatten().unwrap_or(0);
                new = starts.next().flatten().unwrap_or(0);
                Row::Gap(line)
            }
            _ if file.rows.is_empty() => {
                if let Some(path) = line.strip_prefix("+++ b/") {
                    file.path = path.trim_end_matches('\t');
                }
                let dull = ["index ", "--- ", "+++ ", "similarity ", "rename to "];
                if !dull.iter().any(|start| line.starts_with(start)) {
                    file.facts.push(line);
                }
                continue;
            }
            Some(("+", text)) => Row::Line { old: None, new: next(&mut new), text },
            Some(("-", text)) => Row::Line { old: next(&mut old), new: None, text },
            Some((" ", text)) => Row::Line { old: next(&mut old), new: next(&mut new), text },
            _ => Row::Gap(line),
        };
        file.rows.push(row);
    }
    files
}

/// With a `task`, its lines can be commented on.
pub fn render(
    patch: &str,
    folder: &str,
    mut remarks: Vec<Remark<'_>>,
    task: Option<&TaskId>,
) -> Markup {
    let mut highlights_left = HIGHLIGHTED_LINES;
    let mut files = Vec::new();
    for file in parse(patch) {
        let mut highlighter = Highlighter::default();
        if highlights_left >= file.rows.len() {
            highlights_left -= file.rows.len();
            highlighter = Highlighter::new(file.path);
        }
        files.push(table(&file, highlighter, folder, &mut remarks, task));
    }
    html! {
        @if !remarks.is_empty() {
            section { h2 { "Findings outside the diff" } @for remark in &remarks { (note(remark, true)) } }
        }
        @for file in files { (file) }
        @if patch.lines().nth(SHOWN_LINES).is_some() { p.warning { "Only the first " (SHOWN_LINES) " lines are shown. " code { "rota diff" } " has them all." } }
        @if let Some(task) = task {
            template #comment { tr.comment { td colspan="3" { form.controls {
                input type="hidden" name="task" value=(task);
                input type="hidden" name="file";
                input type="hidden" name="line";
                textarea name="text" rows="2" placeholder="What should its author change here?" aria-label="Comment" {}
                button.primary name="action" value="revise" { "Send to author" }
                button type="reset" { "Cancel" }
            } } } }
        }
    }
}

fn table(
    file: &File<'_>,
    mut highlighter: Highlighter,
    folder: &str,
    remarks: &mut Vec<Remark<'_>>,
    task: Option<&TaskId>,
) -> Markup {
    let mut last_line = 1;
    let mut row = |row: &Row<'_>| match *row {
        Row::Gap(text) => {
            highlighter.restart();
            html! { tr.gap { td colspan="3" { (text) } } }
        }
        Row::Line { old, new, text } => {
            last_line = new.unwrap_or(last_line);
            let is_here = |remark: &mut Remark<'_>| {
                let Finding { line, file: Some(cited), .. } = remark.finding else { return false };
                new.is_some() && *line == new && is_file(cited, file.path, folder)
            };
            html! {
                tr.added[old.is_none()].removed[new.is_none()] {
                    td.number { @if let Some(old) = old { (old) } }
                    td.number {
                        @if let Some(new) = new { (new) }
                        @if task.is_some() { button type="button" data-line=(last_line) aria-label={ "Comment on line " (last_line) } { "+" } }
                    }
                    td.code { (highlighter.line(&inert(head(text, LINE_BYTES)), new.is_some())) @if text.len() > LINE_BYTES { " …" } }
                }
                @for remark in remarks.extract_if(.., is_here) { tr { td colspan="3" { (note(&remark, false)) } } }
            }
        }
    };
    html! {
        section.file data-file=(file.path) {
            h3 { (file.path) small { (file.facts.join(" · ")) } }
            table.diff { colgroup { col.number; col.number; col; } @for line in &file.rows { (row(line)) } }
        }
    }
}

/// A finding's path is from the project's folder, or from the repository's root.
fn is_file(cited: &str, path: &str, folder: &str) -> bool {
    let cited = cited.trim_start_matches("./");
    cited == path || format!("{folder}/{cited}") == path
}

fn note(Remark { by, finding, is_outdated }: &Remark<'_>, names_place: bool) -> Markup {
    let is_required = finding.severity == Severity::Required;
    html! {
        div.finding.outdated[*is_outdated] {
            span.badge.failed[is_required] { @if is_required { "required" } @else { "optional" } } " " strong { (by) }
            @if let Some(file) = finding.file.as_ref().filter(|_| names_place) { " " code { (file) @if let Some(line) = finding.line { ":" (line) } } }
            @if *is_outdated { small { "on an earlier version" } }
            @if finding.unverified { small { "unverified" } }
            p.text { (finding.text) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_look_like_headers_stay_lines() {
        let files = parse(
            "diff --git a/a b/c b/a b/c\n--- a/a b/c\t\n+++ b/a b/c\t\n@@ -7,2 +9 @@\n--- x\n+++ b/y\n same\n",
        );
        assert_eq!(files[0].path, "a b/c");
        let line = |old, new, text| Row::Line { old, new, text };
        assert_eq!(
            files[0].rows[1..],
            [
                line(Some(7), None, "-- x"),
                line(None, Some(9), "++ b/y"),
                line(Some(8), Some(10), "same")
            ]
        );
    }
}
