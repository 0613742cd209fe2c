//! One file's diff as a table, with each finding under its line.

use maud::{Markup, html};
use rota_core::board::{Task, TaskKind};
use rota_core::report::{Finding, Report, Severity};
use rota_core::text::{head, inert};

use crate::change::EXPORTED_BYTES;
use crate::highlight::Highlighter;
use crate::patch::{File, Row};
use crate::prose::markdown;

pub struct Remark<'a> {
    pub by: &'a str,
    pub finding: &'a Finding,
    /// It is about an earlier version of the change.
    pub is_outdated: bool,
}

pub fn remarks(task: &Task) -> Vec<Remark<'_>> {
    let is_acceptance = task.kind == TaskKind::Acceptance;
    let mut remarks = Vec::new();
    for round in &task.reviews {
        let is_outdated =
            !is_acceptance && task.work().is_some_and(|work| work.commit != round.commit);
        for finding in &round.review.findings {
            remarks.push(Remark { by: &round.reviewer, finding, is_outdated });
        }
    }
    // The review of a whole run is a report too, and is among the rounds already.
    if !is_acceptance {
        for finding in task.report().into_iter().flat_map(Report::findings) {
            remarks.push(Remark { by: &task.spec.role, finding, is_outdated: false });
        }
    }
    remarks
}

pub struct Table<'a> {
    pub file: &'a File<'a>,
    pub is_highlighted: bool,
    /// The project's folder in its repository.
    pub folder: &'a str,
    /// On a live page, lines can be commented on, and none is cut.
    pub is_live: bool,
    /// The address of the file with all its unchanged lines.
    pub unfolded: Option<String>,
}

impl Table<'_> {
    /// Takes from `remarks` those that it shows.
    pub fn render(&self, remarks: &mut Vec<Remark<'_>>) -> Markup {
        let mut highlighter = if self.is_highlighted {
            Highlighter::new(&self.file.path)
        } else {
            Highlighter::default()
        };
        let mut row = |row: &Row<'_>| match *row {
            Row::Gap(text) => {
                highlighter.restart();
                let unfolded = self.unfolded.as_ref().filter(|_| text.starts_with('@'));
                html! { tr.gap { td colspan="3" { @if let Some(url) = unfolded { button type="button" data-load=(url) { "Unfold" } " " } (text) } } }
            }
            Row::Line { old, new, text } => {
                let is_here = |remark: &mut Remark<'_>| {
                    let Finding { line, file: Some(cited), .. } = remark.finding else {
                        return false;
                    };
                    new.is_some()
                        && *line == new
                        && !remark.is_outdated
                        && is_file(cited, &self.file.path, self.folder)
                };
                let shown = if self.is_live { text } else { head(text, EXPORTED_BYTES) };
                html! {
                    tr.added[old.is_none()].removed[new.is_none()] data-old=[old] data-new=[new] {
                        (self.number("old", old)) (self.number("new", new))
                        td.code {
                            (highlighter.line(&inert(shown), new.is_some()))
                            @if shown.len() < text.len() { span.warning { " [" (text.len() - shown.len()) " more bytes of this line are left out]" } }
                        }
                    }
                    @for remark in remarks.extract_if(.., is_here) { tr { td colspan="3" { (note(&remark, false)) } } }
                }
            }
        };
        html! { table.diff { colgroup { col.number; col.number; col; } @for line in &self.file.rows { (row(line)) } } }
    }

    fn number(&self, side: &str, line: Option<u32>) -> Markup {
        html! {
            td.number { @match line {
                Some(line) if self.is_live => button type="button" data-side=(side) data-line=(line) title="Comment" { (line) },
                Some(line) => (line),
                None => {}
            } }
        }
    }
}

/// A finding's path is from the project's folder, or from the repository's root.
fn is_file(cited: &str, path: &str, folder: &str) -> bool {
    let cited = cited.trim_start_matches("./");
    cited == path || format!("{folder}/{cited}") == path
}

pub fn note(Remark { by, finding, is_outdated }: &Remark<'_>, names_place: bool) -> Markup {
    let is_required = finding.severity == Severity::Required;
    html! {
        div.finding.outdated[*is_outdated] tabindex="-1" {
            span.badge.failed[is_required] { @if is_required { "required" } @else { "optional" } } " " strong { (by) }
            @if let Some(file) = finding.file.as_ref().filter(|_| names_place) { " " code { (file) @if let Some(line) = finding.line { ":" (line) } } }
            @if *is_outdated { small { "on an earlier version" } }
            @if finding.unverified { small { "unverified" } }
            (markdown(&finding.text))
        }
    }
}
