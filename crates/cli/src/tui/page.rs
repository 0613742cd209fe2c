//! A long text about one task, which scrolls.

use ratatui::layout::Size;
use ratatui::style::Style;
use ratatui::text::Line;
use rota_core::board::Task;
use rota_core::event::{Event, Kind};
use rota_core::job::Activity;
use rota_core::text::inert;
use rota_supervisor::live::RunView;
use rota_supervisor::{Home, Result};

use crate::view;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Transcript,
    /// Its plan, or its report and diff.
    Work,
}

pub struct Page {
    pub subject: Subject,
    lines: Vec<(String, Style)>,
    /// The lines as they are wrapped to this width.
    rows: (u16, Vec<Line<'static>>),
    /// The first row on the screen. At `usize::MAX` it stays with the end.
    top: usize,
    last_top: usize,
    is_stale: bool,
    /// The state of the task that the lines were made from.
    version: Option<(u32, Option<(String, String)>)>,
}

impl Page {
    pub fn new(subject: Subject) -> Self {
        let top = if subject == Subject::Transcript { usize::MAX } else { 0 };
        Self {
            subject,
            lines: Vec::new(),
            rows: (0, Vec::new()),
            top,
            last_top: 0,
            is_stale: true,
            version: None,
        }
    }

    pub fn expire(&mut self) {
        self.is_stale = true;
    }

    pub fn load(&mut self, home: &Home, run_view: &RunView, task: &Task) -> Result<()> {
        let version = Some((task.revision(), task.range()));
        if !std::mem::take(&mut self.is_stale)
            || (self.subject == Subject::Work && self.version == version)
        {
            return Ok(());
        }
        self.lines = match self.subject {
            Subject::Transcript => {
                let events = home.transcript(&run_view.status.run, task.id(), false)?.0;
                events.iter().flat_map(event_lines).collect()
            }
            Subject::Work => work_lines(home, run_view, task)?,
        };
        (self.version, self.rows.0) = (version, 0);
        Ok(())
    }

    pub fn scroll(&mut self, rows: isize) {
        self.top = self.top.min(self.last_top).saturating_add_signed(rows);
        if self.top >= self.last_top && self.subject == Subject::Transcript {
            self.top = usize::MAX;
        }
    }

    /// The rows that fit, and how many more are below.
    pub fn window(&mut self, size: Size) -> (Vec<Line<'static>>, usize) {
        if self.rows.0 != size.width {
            let wrap = |(text, style): &(String, Style)| {
                let indent = &text[..text.len() - text.trim_start_matches([' ', '|']).len()];
                let options = textwrap::Options::new(size.width.into())
                    .subsequent_indent(&indent[..indent.len().min(20)]);
                let rows = textwrap::wrap(text, options).into_iter();
                rows.map(|row| Line::styled(row.into_owned(), *style)).collect::<Vec<_>>()
            };
            self.rows = (size.width, self.lines.iter().flat_map(wrap).collect());
        }
        self.last_top = self.rows.1.len().saturating_sub(size.height.into());
        let top = self.top.min(self.last_top);
        (self.rows.1[top..].iter().take(size.height.into()).cloned().collect(), self.last_top - top)
    }
}

fn styled(text: &str, style: impl Fn(&str) -> Style) -> Vec<(String, Style)> {
    inert(text).replace('\t', "    ").lines().map(|line| (line.to_owned(), style(line))).collect()
}

fn event_lines(event: &Event) -> Vec<(String, Style)> {
    let style = match event.kind {
        Kind::Activity(Activity::Called { .. }) => Style::new().cyan(),
        Kind::Activity(Activity::Refused { .. }) | Kind::SentBack { .. } => Style::new().red(),
        Kind::Activity(Activity::Told { .. } | Activity::Returned { .. }) | Kind::Usage { .. } => {
            Style::new().dim()
        }
        Kind::Activity(_) => Style::new(),
        _ => Style::new().bold(),
    };
    let body =
        event.kind.body().map(|text| view::indented(&text, "         | ")).unwrap_or_default();
    styled(&format!("{} {}\n{body}", view::local_time(event.at, "%H:%M:%S"), event.kind), |_| style)
}

fn work_lines(home: &Home, run_view: &RunView, task: &Task) -> Result<Vec<(String, Style)>> {
    if let Some(preview) = run_view.plan(task) {
        return Ok(styled(&view::plan::with_warnings(&preview), |_| Style::new()));
    }
    let checks = task.checks().iter().map(|run| format!("`{}` {}", run.command, run.result));
    let review = task.reviews.last().map(|_| rota_core::handoff::review(task));
    let facts = [task.note()].into_iter().chain(task.claim()).chain(checks).chain(review);
    let facts: Vec<String> = facts.filter(|text| !text.is_empty()).collect();
    let patch = home.patch(&run_view.board, task)?;
    let by_sign = |line: &str| match line.chars().next() {
        Some('+') => Style::new().green(),
        Some('-') => Style::new().red(),
        Some('@') => Style::new().cyan(),
        Some('d') => Style::new().bold(),
        _ => Style::new(),
    };
    let patch = if patch.is_empty() { "No changes are saved yet." } else { &patch };
    Ok([styled(&(facts.join("\n") + "\n\n"), |_| Style::new()), styled(patch, by_sign)].concat())
}
