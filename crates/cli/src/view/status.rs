//! Where a run stands, and what to do next.

use rota_core::board::{RunState, TaskState};
use rota_core::handoff::change_summary;
use rota_core::job::FileChange;
use rota_core::text::{cost, headline, usd, words};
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
    let totals = changes.map(|changes| change_summary(changes) + ", ").unwrap_or_default()
        + &cost(status.cost_usd, status.has_unknown_cost);
    let (run, reason) = (&status.run, status.reason.as_deref().unwrap_or_default());
    text += &match status.state {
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

pub fn hints(status: &Status) -> Vec<String> {
    if status.red_base.is_some() {
        return vec!["fix the environment, or `setup`, `check`, `services` or `pre_commit` in .rota/config.toml, then `rota resume`".to_owned(), "or have the run fix it, with `rota resume --fix-base`".to_owned(), "if you commit a fix yourself, start a new run: this one keeps its base".to_owned()];
    }
    let for_task = |task: &rota_supervisor::TaskStatus| {
        let id = &task.id;
        match task.state {
            _ if task.can_be_approved => Some(format!(
                "answer with `rota approve {id}`, or `rota reject {id} \"what to change\"`"
            )),
            _ if task.has_question => Some(format!("answer with `rota send {id} \"…\"`")),
            TaskState::Blocked if status.waits_on.as_ref() == Some(id) => {
                Some(format!("once it is free, `rota retry {id}`"))
            }
            TaskState::NeedsYou | TaskState::Failed => {
                Some(format!("see `rota log {id}`, then `rota retry {id} \"what to try\"`"))
            }
            _ => None,
        }
    };
    let mut hints: Vec<String> = status.tasks.iter().filter_map(for_task).take(5).collect();
    let is_cancelled = status.tasks.iter().any(|task| task.state == TaskState::Cancelled);
    match status.state {
        RunState::Done if status.tip != status.base => {
            hints.push("read it with `rota diff`, change it with `rota revise \"…\"`, take it with `rota merge`".to_owned());
        }
        RunState::Done if !status.is_favourable => hints.push("this run changes no files; have the findings mended with `rota run \"…\"`".to_owned()),
        RunState::Stopped if is_cancelled => {
            hints.push("`rota retry TASK` takes a cancelled task up again, and `rota merge --partial` takes what has landed".to_owned())
        }
        RunState::Stopped => hints.push("its work is saved; go on with `rota resume`".to_owned()),
        _ => {}
    }
    hints
}

pub fn all(runs: &[Listed]) -> String {
    let row = |Listed { project, status }: &Listed| {
        let done = status.tasks.iter().filter(|task| task.state == TaskState::Done).count();
        let tasks = format!("{done}/{}", status.tasks.len());
        vec![
            status.run.to_string(),
            words(status.state),
            tasks,
            cost(status.cost_usd, status.has_unknown_cost),
            project.clone(),
            headline(&status.title, 50),
        ]
    };
    let heading = ["RUN", "STATE", "TASKS", "COST", "PROJECT", "GOAL"].map(str::to_owned).to_vec();
    table([heading].into_iter().chain(runs.iter().map(row)), "")
}
