//! Live progress on stderr: a line for each thing of note, and in a terminal, one for each agent.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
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
    /// No job runs, and the person can lift a hold from the open view or an attached session.
    awaits_person: bool,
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
            tracer: Tracer::from_env(),
        }
    }

    /// Leaves the full-screen view up, on the result, until the person leaves it.
    pub fn wait_for_view(&mut self, is_interrupted: &AtomicBool) {
        self.tracer = None;
        while self.view.as_ref().is_some_and(View::is_open)
            && !is_interrupted.load(Ordering::SeqCst)
        {
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn note(&mut self, board: &Board, event: &Event) {
        use TaskState::{Checking, Landing, Paused, Reviewing};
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
            // Show the plan, since nobody saw it before it was approved.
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
            Kind::Run { .. } | Kind::Task { state: Checking | Reviewing | Landing | Paused, .. }
        );
        if view::log::is_notable(&event.kind) && !is_passing {
            self.backlog.push(format!("  {who}  {}", event.kind));
        }
    }

    fn draw(&mut self, board: &Board, event: &Event) {
        use TaskState::{Checking, Landing, Reviewing, Running};
        let Some(task) = event.task.as_ref().and_then(|id| board.task(id)) else { return };
        if !matches!(task.state, Running | Checking | Reviewing | Landing) {
            if let Some(line) = self.lines.remove(task.id()) {
                line.finish_and_clear();
            }
            return;
        }
        let line = self.lines.entry(task.id().clone()).or_insert_with(|| {
            let style =
                ProgressStyle::with_template("{spinner} {prefix} {elapsed:>4} {wide_msg:.dim}");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
            let line = self.bars.add(ProgressBar::new_spinner().with_style(style));
            line.enable_steady_tick(Duration::from_millis(250));
            line
        });
        let state = task.state.to_string();
        line.set_prefix(format!("{}  {state:<9} {}", task.id(), usd(task.spending.usd)));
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
            if self.view.is_none() && std::io::stderr().is_terminal() {
                self.draw(board, event);
            }
        }
        let is_watched = self.view.is_some();
        let is_in_reach = |task: &rota_core::board::Task| {
            task.is_held_for(&HoldKind::Attached) || (is_watched && task.waits_for_person())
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
        if let Some(asker) = &mut self.asker
            && let Some(question) = asker.next_question(board, &self.folder)
        {
            let _ = self.bars.clear();
            self.bars.set_draw_target(ProgressDrawTarget::hidden());
            asker.put(question);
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
