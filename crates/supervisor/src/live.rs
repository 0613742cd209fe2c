//! What the live views show, read from the store by any process.

use std::collections::HashMap;
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use rota_core::board::{Board, HoldKind, Preview, RunState, Task, TaskKind, TaskState};
use rota_core::event::{Event, Kind};
use rota_core::job::Activity;
pub use rota_store::JobRecord;

use crate::{Home, Result, Status, clock};

/// How many of a task's events a view shows. `rota log` has them all.
const TRANSCRIPT: u32 = 2_000;

/// A run at one moment. `status.tasks`, `board.tasks()` and `activities` are in the same order.
pub struct RunView {
    pub status: Status,
    pub board: Board,
    pub activities: Vec<TaskActivity>,
    /// The run's agent jobs. For a job that is still running, `last_seen_at` is the current time.
    pub jobs: Vec<JobRecord>,
    /// A process is supervising it.
    pub is_live: bool,
}

#[derive(Clone, Debug, Default)]
pub struct TaskActivity {
    pub is_at_work: bool,
    /// An agent's latest action, or else the task's note.
    pub action: String,
    pub time_ms: u64,
}

/// Calls its function until it is dropped.
pub struct Subscription {
    _watcher: Option<RecommendedWatcher>,
}

/// A moment in the local zone, in a `strftime` format.
pub fn local_time(at: rota_core::Millis, format: &str) -> String {
    let time = jiff::Timestamp::from_millisecond(at).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

fn is_action(kind: &Kind) -> bool {
    use Activity::{Called, Refused, Said};
    matches!(kind, Kind::Activity(Called { .. } | Said { .. } | Refused { .. }))
}

impl RunView {
    /// The positions of the tasks that only a person can move.
    pub fn needs(&self) -> Vec<usize> {
        let needs = |task: &Task| task.waits_for_person() && task.state != TaskState::Cancelled;
        (0..self.activities.len()).filter(|place| needs(&self.board.tasks()[*place])).collect()
    }

    /// The plan that a task has put up for approval.
    pub fn plan(&self, task: &Task) -> Option<Preview> {
        task.is_held_for(&HoldKind::Plan).then(|| self.board.preview(Some(task.id())))?
    }

    /// Whether the run's reason is more than one of its tasks'.
    pub fn has_own_reason(&self) -> bool {
        self.status.reason.is_some() && self.status.waits_on.is_none()
    }

    /// When to look again without a change: clocks run, and a killed supervisor announces nothing.
    pub fn refresh_interval(&self) -> Duration {
        Duration::from_secs(if self.status.state == RunState::Running { 1 } else { 30 })
    }
}

impl Home {
    /// Has `on_change` called, from another thread, after each step of any run. Where the system
    /// has no watches left, views go by [`RunView::refresh_interval`] alone.
    pub fn subscribe(&self, on_change: impl Fn() + Send + 'static) -> Subscription {
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| event.kind.is_modify()) {
                on_change();
            }
        });
        let watch = |mut watcher: RecommendedWatcher| {
            watcher.watch(self.store.pulse(), RecursiveMode::NonRecursive).map(|()| watcher)
        };
        Subscription { _watcher: watcher.and_then(watch).ok() }
    }

    pub fn run_view(&self, run: &str) -> Result<RunView> {
        let was_live = self.is_supervised(run);
        let (board, mut jobs) = (self.store.board(run)?, self.store.jobs(run)?);
        let is_live = was_live || self.is_supervised(run);
        let status = Status::new(self, board.run(), board.tasks(), is_live);
        let mut activities = Vec::new();
        for (task, shown) in board.tasks().iter().zip(&status.tasks) {
            let is_busy = matches!(shown.state, TaskState::Running | TaskState::Reviewing);
            let record = task
                .job()
                .filter(|_| is_busy)
                .and_then(|job| jobs.binary_search_by_key(&job, |record| record.job).ok());
            let mut action = shown.reason.clone().unwrap_or_else(|| shown.note.clone());
            if let Some(place) = record {
                jobs[place].last_seen_at = clock::now();
                let is_own_action =
                    |event: &Event| event.job == task.job() && is_action(&event.kind);
                let latest =
                    self.store.last_events(run, task.id(), 8)?.into_iter().rfind(is_own_action);
                action = latest.map_or("starting".to_owned(), |event| event.kind.to_string());
            }
            activities.push(TaskActivity { is_at_work: record.is_some(), action, time_ms: 0 });
        }
        let mut times: HashMap<&str, u64> = HashMap::new();
        for record in &jobs {
            *times.entry(&record.task).or_default() +=
                record.last_seen_at.abs_diff(record.started_at);
        }
        for (activity, task) in activities.iter_mut().zip(board.tasks()) {
            activity.time_ms = times.get(task.id().as_str()).copied().unwrap_or(0);
        }
        Ok(RunView { status, board, activities, jobs, is_live })
    }

    /// The task's latest events, or with `is_whole` all of them, and whether any were left out.
    pub fn transcript(&self, run: &str, task: &str, is_whole: bool) -> Result<(Vec<Event>, bool)> {
        let mut events =
            self.store.last_events(run, task, if is_whole { u32::MAX } else { TRANSCRIPT })?;
        let is_cut = !is_whole && events.len() == TRANSCRIPT as usize;
        events.retain(|event| !event.kind.is_bookkeeping());
        Ok((events, is_cut))
    }

    /// The change that a task has made or, if it is a reviewer's, is about.
    pub fn patch(&self, board: &Board, task: &Task) -> Result<String> {
        let Some((repo, (from, to))) = self.repo(&board.run().id).ok().zip(range_of(board, task))
        else {
            return Ok(String::new());
        };
        Ok(String::from_utf8_lossy(&repo.diff(&from, &to, &[])?).into_owned())
    }

    /// All that a check has printed, with its colours. `log` is the file that its run names.
    pub fn check_output(&self, log: &str) -> Option<String> {
        let log = fs_err::canonicalize(log).ok()?;
        let run = log.parent().filter(|folder| folder.ends_with("checks"))?.parent()?;
        let is_a_runs = fs_err::canonicalize(self.run_folder(run.file_name()?.to_str()?))
            .is_ok_and(|folder| folder == run);
        let log = Some(&log)
            .filter(|log| is_a_runs && log.extension().is_some_and(|ending| ending == "log"))?;
        fs_err::read_to_string(log.with_extension(rota_worker::COLOURED_LOG))
            .or_else(|_| fs_err::read_to_string(log))
            .ok()
    }
}

/// The commits between which a task's change lies, or the change that it is about.
pub fn range_of(board: &Board, task: &Task) -> Option<(String, String)> {
    let run = board.run();
    let judged = || (run.diff_from.as_ref().unwrap_or(&run.base).to_string(), run.tip.to_string());
    task.range().or_else(|| (task.kind == TaskKind::Acceptance || task.spec.diff).then(judged))
}
