//! The diff of a task or of the whole run, as a review: its list of files, and what is loaded later.

use maud::{Markup, html};
use rota_core::Problem;
use rota_core::board::{Origin, Task};
use rota_core::text::count;
use rota_supervisor::Result;
use rota_supervisor::live::range_of;
use serde::Deserialize;

use crate::diff::{self, Remark, Table};
use crate::page::Page;
use crate::patch::{self, File};

/// The longest line and the longest output of a check that an export holds whole.
pub const EXPORTED_BYTES: usize = 1 << 20;
/// Past this, an export only names the further files of a diff.
const EXPORTED_DIFF_BYTES: usize = 30 << 20;
/// Past these a browser would crawl, so the rest is loaded when it is asked for.
const SHOWN_ROWS: usize = 4_000;
const SHOWN_FILE_BYTES: usize = 100 << 10;
const HIGHLIGHTED_ROWS: usize = 1_000;

/// One file of a diff.
#[derive(Deserialize)]
pub struct Part {
    /// The task whose findings go with it; empty for the whole run's.
    task: String,
    from: String,
    to: String,
    path: String,
    old_path: String,
    /// With all its unchanged lines.
    unfolded: Option<String>,
}

pub fn query(fields: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

fn ensure_commit(name: &str) -> Result<()> {
    let is_commit =
        !name.is_empty() && name.trim_end_matches('^').chars().all(|c| c.is_ascii_hexdigit());
    if is_commit { Ok(()) } else { Err(Problem::new(format!("`{name}` is no commit")).into()) }
}

impl Page<'_> {
    /// The findings on a task's diff, or on the whole run's.
    fn remarks<'a>(&'a self, task: Option<&'a Task>) -> Vec<Remark<'a>> {
        let tasks = self.run_view.board.tasks();
        let Some(task) = task else {
            let last = tasks.iter().rfind(|task| task.acceptance().is_some());
            let findings =
                last.and_then(Task::acceptance).into_iter().flat_map(|review| &review.findings);
            return findings
                .map(|finding| Remark { by: "acceptance", finding, is_outdated: false })
                .collect();
        };
        diff::remarks(task)
    }

    /// `None` stands for the whole run.
    pub(crate) fn change(&self, task: Option<&Task>) -> Result<Markup> {
        let (board, run) = (&self.run_view.board, self.run_view.board.run());
        let range = task.map_or(Some((run.base.to_string(), run.tip.to_string())), |task| {
            range_of(board, task)
        });
        let (scope, mut remarks) = (task.map_or("", |task| task.id()), self.remarks(task));
        let Some((repo, (mut from, mut to))) = self.home.repo(&run.id).ok().zip(range) else {
            return Ok(loose_findings(&remarks));
        };
        // A review of landed work is answered by a later task.
        let is_revised = task.is_some_and(Task::is_done)
            && board
                .tasks()
                .iter()
                .any(|it| it.origin == Origin::Revision && it.landed().is_some());
        let latest = if is_revised { run.tip.to_string() } else { to.clone() };
        if let Some(since) = &self.wish.since {
            ensure_commit(since)?;
            (from, to) = (since.clone(), latest.clone());
        }
        let version = format!("{from} {to} {latest} {}", remarks.len());
        let id = format!("diff-{scope}");
        let author =
            board.tasks().iter().rfind(|it| it.landed().is_some() && it.incoming.is_none());
        let form = author.filter(|_| task.is_none() && self.is_live()).map(|author| html! { section #review { h2 { "Your review" small { "It goes to the author of " (author.id()) " as one revision." } } (self.controls(author, true)) } });
        if self.wish.have.as_ref() == Some(&version) {
            return Ok(
                html! { div.change id=(id) data-version=(version) {} @if let Some(form) = form { (form) } },
            );
        }

        let patch = String::from_utf8_lossy(&repo.diff(&from, &to, &[])?).into_owned();
        let mut files = patch::parse(&patch);
        if self.wish.since.is_some() {
            // What a sync or another task has brought in meanwhile is no answer to the review.
            let is_answer = |other: &&Task| match task.filter(|task| task.can_write) {
                Some(task) => other.id() == task.id() || other.origin == Origin::Revision,
                None => other.incoming.is_none(),
            };
            let answers = board.tasks().iter().filter(is_answer);
            let own: Vec<&str> =
                answers.flat_map(Task::changes).map(|change| change.path.as_str()).collect();
            files.retain(|file| own.contains(&file.path.as_str()));
        }
        let (mut rows, mut bytes, mut sections) = (0, 0, Vec::new());
        for (place, file) in files.iter().enumerate() {
            let part = Part {
                task: scope.to_owned(),
                from: from.clone(),
                to: to.clone(),
                path: file.path.clone(),
                old_path: file.old_path().unwrap_or(file.path.clone()),
                unfolded: None,
            };
            let fits = if self.is_live() {
                rows + file.rows.len() <= SHOWN_ROWS && file.bytes <= SHOWN_FILE_BYTES
            } else {
                bytes <= EXPORTED_DIFF_BYTES
            };
            let body = if fits {
                (rows, bytes) = (rows + file.rows.len(), bytes + file.bytes);
                self.table(file, &part, rows <= HIGHLIGHTED_ROWS).render(&mut remarks)
            } else if self.is_live() {
                html! { p.later { button type="button" data-load=(self.address_of(&part, false)) { "Load " (count(file.rows.len(), "line")) ", " (file.bytes.div_ceil(1024)) " KB" } } }
            } else {
                html! { p.later.warning { "Its " (count(file.rows.len(), "line")) " are left out. " code { (self.for_this_run("rota diff")) } " has them." } }
            };
            sections.push(html! {
                section.file id={ (id) "-" (place) } data-file=(file.path) tabindex="-1" {
                    h3 { (file.path) small { (file.facts.join(" · ")) } @if self.is_live() { label { (viewed_box(file)) " Viewed" } } }
                    div data-loads { (body) }
                }
            });
        }
        let here = if self.is_live() {
            task.map_or(self.overview_link(), |task| self.link(task.id()))
        } else {
            String::new()
        };
        Ok(html! {
            div.change id=(id) data-version=(version) data-scope=(scope) data-commit=(to) data-since=[self.wish.since.as_ref()] data-latest=(latest) {
                section.files {
                    h2 { (count(files.len(), "changed file")) @if self.wish.since.is_some() { " since your review" small { a href=(here) { "Show the whole change" } } } }
                    @if self.is_live() && self.wish.since.is_none() { a #since hidden { "Show what has changed since your review" } }
                    ul { @for (place, file) in files.iter().enumerate() {
                        @let (added, removed) = file.counts();
                        li { @if self.is_live() { (viewed_box(file)) } a href={ (here) @if let Some(since) = &self.wish.since { "?since=" (since) } "#" (id) "-" (place) } { (file.path) } small { "+" (added) " −" (removed) } }
                    } }
                    @if self.is_live() {
                        p.quiet { "Click a line's number to comment, and shift-click another for a range. " kbd { "j" } " " kbd { "k" } " go to the next and last file, " kbd { "n" } " " kbd { "p" } " to comments, and " kbd { "v" } " marks a file as viewed." }
                        table.diff { tbody #loose-drafts {} }
                        template { tr.comment tabindex="-1" { td colspan="3" { div.controls {
                            small {}
                            textarea rows="2" placeholder="What should its author change here?" aria-label="Comment" {}
                            button.delete type="button" { "Delete" }
                        } } } }
                    }
                }
                (loose_findings(&remarks))
                @for section in sections { (section) }
            }
            @if let Some(form) = form { (form) }
        })
    }

    pub(crate) fn load_file(&self, part: &Part) -> Result<Markup> {
        [&part.from, &part.to].into_iter().try_for_each(|name| ensure_commit(name))?;
        let context: &[&str] = if part.unfolded.is_some() { &["--unified=100000000"] } else { &[] };
        let patch = self.home.repo(&self.run_view.status.run)?.diff_of(
            &part.from,
            &part.to,
            context,
            &[&part.path, &part.old_path],
        )?;
        let (patch, mut remarks) =
            (String::from_utf8_lossy(&patch), self.remarks(self.run_view.board.task(&part.task)));
        Ok(html! { @for file in patch::parse(&patch).iter().filter(|file| file.path == part.path) {
            (self.table(file, part, file.rows.len() <= HIGHLIGHTED_ROWS).render(&mut remarks))
        } })
    }

    fn table<'a>(&'a self, file: &'a File<'a>, part: &Part, is_highlighted: bool) -> Table<'a> {
        let is_whole = part.unfolded.is_some()
            || file
                .facts
                .iter()
                .any(|fact| fact.starts_with("new file") || fact.starts_with("deleted file"));
        let unfolded = (self.is_live() && !is_whole).then(|| self.address_of(part, true));
        Table {
            file,
            is_highlighted,
            folder: &self.run_view.board.run().folder,
            is_live: self.is_live(),
            unfolded,
        }
    }

    fn address_of(&self, part: &Part, is_unfolded: bool) -> String {
        let Part { task, from, to, path, old_path, .. } = part;
        let fields = query(&[
            ("task", task),
            ("from", from),
            ("to", to),
            ("path", path),
            ("old_path", old_path),
        ]);
        format!(
            "{}file?{fields}{}",
            self.overview_link(),
            if is_unfolded { "&unfolded=1" } else { "" }
        )
    }
}

/// A mark lasts for as long as the file's change is the same.
fn viewed_box(file: &File<'_>) -> Markup {
    html! { input type="checkbox" data-viewed={ (file.path) " " (file.versions) } aria-label="Viewed"; }
}

fn loose_findings(remarks: &[Remark<'_>]) -> Markup {
    html! { @if !remarks.is_empty() { section { h2 { "Other findings" } @for remark in remarks { (diff::note(remark, true)) } } } }
}
