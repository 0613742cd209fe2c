//! A run's events, and a task's receipt.

use rota_core::CommitId;
use rota_core::board::{Task, TaskState};
use rota_core::event::{Event, Kind};
use rota_core::handoff;
use rota_core::job::Activity;
use rota_core::text::cost;

use super::{indented, local_time, table};

/// Whether the event belongs in a brief log.
pub fn is_notable(kind: &Kind) -> bool {
    match kind {
        Kind::Task { state, .. } => {
            !matches!(state, TaskState::Waiting | TaskState::Ready | TaskState::Running)
        }
        Kind::Activity(activity) => {
            matches!(activity, Activity::Refused { .. } | Activity::Noted { .. })
        }
        Kind::Usage { .. } | Kind::Remembered { is_report: true, .. } => false,
        _ => true,
    }
}

/// With `is_verbose`, messages are shown whole.
pub fn line(event: &Event, is_verbose: bool) -> String {
    let line = format!(
        "{}  {}  {}",
        local_time(event.at, "%H:%M:%S"),
        event.task.as_deref().unwrap_or("run"),
        event.kind
    );
    match event.kind.body() {
        Some(text) if is_verbose => {
            format!("{line}\n{}", indented(&text, "          | ").trim_end())
        }
        _ => line,
    }
}

/// All but the diff.
pub fn receipt(task: &Task, base: Option<&CommitId>, events: &[Event], is_verbose: bool) -> String {
    let commit = |commit: Option<&CommitId>| commit.map_or("none".to_owned(), ToString::to_string);
    let approvers = task.approvers().join(", ");
    let facts = [
        ("task", format!("{} ({})", task.id(), task.spec.role)),
        ("state", format!("{}  {}", task.state, task.note())),
        ("base", commit(base)),
        ("landed as", commit(task.landed())),
        ("cost", cost(task.spending.usd, task.spending.has_unknown)),
        ("approved by", if approvers.is_empty() { "nobody".to_owned() } else { approvers }),
    ];
    let mut parts = vec![table(facts.map(|(name, value)| vec![name.to_owned(), value]), "")];
    parts.push(events.iter().map(|event| line(event, is_verbose) + "\n").collect());
    parts.extend(task.report().map(|_| handoff::done(task)));
    for run in task.checks() {
        parts.push(format!("More of the output of `{}` is in {}\n", run.command, run.log));
    }
    if !task.reviews.is_empty() {
        parts.push(handoff::review(task));
    }
    parts.join("\n") + "\n "
}
