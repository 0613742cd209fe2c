//! Live progress on stderr: a line for each thing of note, and in a terminal, one for each agent.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use rota_core::TaskId;
use rota_core::board::{Board, HoldKind, RunState, TaskState};
use rota_core::event::{Event, Kind};
use rota_core::job::Activity;
use rota_core::text::{inert, usd};
use rota_supervisor::{Handle, Observer};

use crate::ask::Asker;
use crate::trace::Tracer;
use crate::tui::View;
use crate::{notify, out, view};

/// How many of the lines that a full-screen view hid are printed when it closes.
const KEPT_LINES: usize = 200;

pub struct Progress {
    bars: MultiProgress,
    lines: HashMap<TaskId, ProgressBar>,
    /// `None` with no person at a terminal.
    asker: Option<Asker>,
    /// Lines that wait while a question is on the screen.
    backlog: Vec<String>,
    folder: PathBuf,
    /// While it is open, it has the terminal.
    view: Option<View>,
    /// The person is where they can move a held task on.
    awaits_person: bool,
    /// So that the tasks are not searched for one at every step.
    may_have_question: bool,
    tracer: Option<Tracer>,
}

impl Progress {
    pub fn new(handle: Handle, folder: &Path, may_ask: bool, view: Option<View>) -> Self {
        let has_person =
            may_ask && std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        Self {
            bars: MultiProgress::new(),
            lines: HashMap::new(),
            asker: has_person.then(|| Asker::new(handle)),
            backlog: Vec::new(),
            folder: folder.to_owned(),
            view,
            awaits_person: false,
            may_have_question: true,
            tracer: Tracer::from_env(),
        }
    }

    fn note(&mut self, board: &Board, event: &Event) {
        let whole = if matches!(event.kind, Kind::Checked(_)) { "base" } else { "run" };
        let (run, who) = (board.run(), event.task.as_deref().unwrap_or(whole));
        match &event.kind {
            Kind::Task { state: TaskState::NeedsYou, reason } => {
                let message = format!("{who}: {}", reason.as_deref().unwrap_or_default());
                notify::send(run.settings.notify.as_deref(), &run.id, "needs_you", &message);
            }
            Kind::Run { state: RunState::Paused, reason } => {
                let until = run.wakes_at.map(|time| view::local_time(time, "%a %H:%M:%S %Z"));
                self.backlog.extend(until.map(|time| {
                    format!("  {}; going on at {time}", reason.as_deref().unwrap_or_default())
                }));
            }
            // Nobody was shown this plan.
            Kind::Approved { by } if by == "--yes" => {
                for preview in board.preview(event.task.as_deref()).iter() {
                    self.backlog.push(view::plan::brief(preview));
                    self.backlog.extend(
                        preview.warnings().iter().map(|warning| format!("warning: {warning}")),
                    );
                }
            }
            _ => {}
        }
        let is_passing = matches!(
            event.kind,
            Kind::Run { .. }
                | Kind::Task {
                    state: TaskState::Checking
                        | TaskState::Reviewing
                        | TaskState::Landing
                        | TaskState::Paused,
                    ..
                }
        );
        if view::log::is_notable(&event.kind) && !is_passing {
            self.backlog.push(format!("  {who}  {}", event.kind));
        }
    }

    fn draw(&mut self, board: &Board, event: &Event) {
        use TaskState::{Checking, Landing, Reviewing, Running};
        let Some(task) = event.task.as_ref().and_then(|id| board.task(id)) else { return };
        if !matches!(task.state, Running | Checking | Reviewing | Landing) {
            return self
                .lines
                .remove(task.id())
                .into_iter()
                .for_each(|line| line.finish_and_clear());
        }
        let line = self.lines.entry(task.id().clone()).or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{spinner} {prefix} {elapsed:>4} {wide_msg:.dim}");
            let line = self.bars.add(
                ProgressBar::new_spinner()
                    .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner())),
            );
            line.enable_steady_tick(Duration::from_millis(250));
            line
        });
        line.set_prefix(format!(
            "{}  {:<9} {}",
            task.id(),
            task.state.to_string(),
            usd(task.spending.usd)
        ));
        match &event.kind {
            Kind::Activity(Activity::Called { .. }) => {
                line.set_message(inert(&event.kind.to_string()))
            }
            Kind::Task { .. } => line.set_message(""),
            _ => {}
        }
    }

    fn has_question(&self) -> bool {
        self.asker.as_ref().is_some_and(Asker::is_asking)
    }

    fn flush(&mut self) {
        for line in std::mem::take(&mut self.backlog) {
            self.bars.suspend(|| out::progress(&line));
        }
    }
}

impl Observer for Progress {
    fn update(&mut self, board: &Board, events: &[Event]) {
        self.view.take_if(|view| !view.is_open());
        self.tracer.iter_mut().for_each(|tracer| tracer.record(board, events));
        for event in events {
            self.note(board, event);
            self.may_have_question |= matches!(event.kind, Kind::Task { reason: Some(_), .. });
            if self.view.is_none() && std::io::stderr().is_terminal() {
                self.draw(board, event);
            }
        }
        let is_watched = self.view.is_some();
        let is_in_reach = |task: &rota_core::board::Task| {
            task.is_held_for(&HoldKind::Attached) || (is_watched && task.hold().is_some())
        };
        self.awaits_person = board.run().jobs.is_empty()
            && !board.run().was_stopped()
            && board.tasks().iter().any(is_in_reach);
        if self.view.is_some() {
            self.backlog.drain(..self.backlog.len().saturating_sub(KEPT_LINES));
            return;
        }
        let was_asking = self.has_question();
        self.asker.iter_mut().for_each(|asker| asker.review(board));
        if self.has_question() {
            return;
        }
        if was_asking {
            self.bars.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.flush();
        let asker = self.asker.as_mut().filter(|_| self.may_have_question);
        let question = asker.and_then(|asker| asker.next_question(board, &self.folder));
        self.may_have_question = question.is_some();
        if let Some(question) = question {
            let _ = self.bars.clear();
            self.bars.set_draw_target(ProgressDrawTarget::hidden());
            self.asker.iter_mut().for_each(|asker| asker.put(question.clone()));
        }
    }

    fn is_asking(&self) -> bool {
        self.awaits_person || self.has_question()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.view = None;
        self.lines.values().for_each(ProgressBar::finish_and_clear);
        self.flush();
    }
}
