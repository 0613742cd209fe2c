//! Where a run stands, and what to do next.

use rota_core::action::sentence;
use rota_core::board::{RunState, TaskState};
use rota_core::handoff::change_summary;
use rota_core::job::FileChange;
use rota_core::report::Fulfilment;
use rota_core::text::{cost, headline, usd, words};
use rota_supervisor::Fate;
use rota_supervisor::Status;
use serde::Serialize;

use super::{indented, local_time, table};

#[derive(Serialize)]
pub struct Listed {
    pub project: String,
    #[serde(flatten)]
    pub status: Status,
}

/// `changes` is what has landed.
pub fn run(status: &Status, changes: Option<&[FileChange]>) -> String {
    let row = |task: &rota_supervisor::TaskStatus| {
        vec![
            task.id.to_string(),
            words(task.state),
            cost(task.cost_usd, task.has_unknown_cost),
            headline(&task.note, 300),
        ]
    };
    let mut text = table(status.tasks.iter().map(row), "  ");
    let summary = status.summary.to_string();
    if !summary.is_empty() {
        text += &format!("\n{summary}\n");
    }
    let totals = changes.map(|changes| change_summary(changes) + ", ").unwrap_or_default()
        + &cost(status.cost_usd, status.has_unknown_cost);
    let (run, reason) = (&status.run, status.reason.as_deref().unwrap_or_default());
    text += &match status.state {
        _ if status.fate == Some(Fate::Discarded) => format!("Run {run} was discarded: {totals}."),
        RunState::Done if status.fate == Some(Fate::Merged) => {
            format!("Branch {} is merged: {totals}.", status.branch)
        }
        RunState::Done if status.tip != status.base => {
            format!("Branch {} is ready: {totals}.", status.branch)
        }
        RunState::Done => format!("Run {run} is done: {totals}."),
        RunState::Running => {
            format!("Run {run} is running: {totals} of {}.\n{reason}", usd(status.budget_usd))
                .trim_end()
                .to_owned()
        }
        RunState::NeedsYou => format!("Run {run} needs you ({totals}): {reason}"),
        RunState::Failed => format!("Run {run} failed ({totals}): {reason}"),
        RunState::Paused | RunState::Stopped => {
            format!("Run {run} is {} ({totals}): {reason}", status.state)
        }
    };
    let untried =
        status.summary.criteria.iter().filter(|it| it.status == Fulfilment::NotTried).count();
    if status.state == RunState::Done && untried > 0 {
        text += &format!(
            "\nCriteria that nobody tried: {untried} of {}.",
            status.summary.criteria.len()
        );
    }
    if status.fetches > 0 {
        text += &format!(
            "\n{} of {} fetches came from the cache ({}%).",
            status.cached_fetches,
            status.fetches,
            status.cached_fetches * 100 / status.fetches
        );
    }
    if let Some(time) = status.resumes_at {
        text += &format!("\nIt goes on by itself at {}.", local_time(time, "%a %H:%M:%S %Z"));
    }
    if let Some(check) = &status.red_base {
        text += &format!("\n{}", indented(&check.output, "    "));
    }
    text
}

/// A line for each task that waits for the person, and one for the run unless it is under way.
pub fn hints(status: &Status) -> Vec<String> {
    let held =
        status.tasks.iter().filter(|task| task.is_held && status.fate != Some(Fate::Discarded));
    let mut hints: Vec<String> = held.filter_map(|task| sentence(&task.actions)).take(5).collect();
    if let Some(check) = &status.red_base {
        hints.extend(check.obstacles.iter().map(ToString::to_string));
        hints.push("fix the environment, or `setup`, `check`, `services` or `pre_commit` in .rota/config.toml".to_owned());
        hints.push(
            "if you commit a fix yourself, start a new run: this one keeps its base".to_owned(),
        );
    }
    if status.state != RunState::Running {
        hints.extend(sentence(&status.actions));
    }
    hints
}

pub fn all(runs: &[Listed]) -> String {
    let row = |Listed { project, status }: &Listed| {
        let done = status.tasks.iter().filter(|task| task.state == TaskState::Done).count();
        let tasks = format!("{done}/{}", status.tasks.len());
        vec![
            status.run.to_string(),
            status.fate.map_or(words(status.state), |fate| format!("{fate:?}").to_lowercase()),
            tasks,
            cost(status.cost_usd, status.has_unknown_cost),
            project.clone(),
            headline(&status.title, 50),
        ]
    };
    let heading = ["RUN", "STATE", "TASKS", "COST", "PROJECT", "GOAL"].map(str::to_owned).to_vec();
    table([heading].into_iter().chain(runs.iter().map(row)), "")
}
