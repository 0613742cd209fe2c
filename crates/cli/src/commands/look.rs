//! The commands that only show: `status` and `diff`.

use rota_core::board::{HoldKind, RunState, Task, TaskState};
use rota_core::{Problem, handoff};
use rota_supervisor::{Result, Status};
use serde_json::json;

use super::Context;
use crate::{Exit, out, view};

const LISTED_RUNS: usize = 100;

pub fn status(context: &Context) -> Result<Exit> {
    show_run(context, &context.run_id()?).map(|_| Exit::Done)
}

/// Prints the run, and what the person can do next.
pub fn show_run(context: &Context, run: &str) -> Result<Status> {
    context.home.find_fate(run)?;
    let status = context.home.status(run)?;
    if context.json {
        out::json(&status);
    } else {
        out::data(&describe(context, &status)?);
    }
    view::status::hints(&status).iter().for_each(|hint| out::hint(hint));
    Ok(status)
}

fn describe(context: &Context, status: &Status) -> Result<String> {
    let has_changes = status.tip != status.base;
    let changes = match context.home.repo(&status.run) {
        Ok(repo) if has_changes => Some(repo.changes(&status.base, &status.tip)?),
        _ => None,
    };
    let mut text = view::status::run(status, changes.as_deref());
    if status.tasks.iter().any(|task| task.can_be_approved) {
        let board = context.home.store.board(&status.run)?;
        let plans = board.tasks().iter().filter(|task| task.is_held_for(&HoldKind::Plan));
        for preview in plans.filter_map(|task| board.preview(Some(task.id()))) {
            text = format!("{}\n\n{text}", view::plan::full(&preview));
            preview.warnings().iter().for_each(|warning| out::warning(warning));
        }
    } else if let Some(report) = &status.report {
        if has_changes {
            return Ok(format!("{report}\n\n{text}"));
        }
        // A run that changed nothing was run for its report, so only that goes to stdout.
        out::progress(&text);
        text.clone_from(report);
    }
    Ok(text)
}

pub fn all_runs(context: &Context) -> Result<Exit> {
    let mut runs = Vec::new();
    for (age, stored) in context.home.store.runs(None, u32::MAX)?.into_iter().enumerate() {
        if age < LISTED_RUNS || stored.run.state != RunState::Done {
            runs.push(view::status::Listed {
                project: stored.project,
                status: context.home.status(&stored.run.id)?,
            });
        }
    }
    context.show(&runs, |runs| view::status::all(runs))
}

pub fn find_task<'a>(tasks: &'a [Task], id: &str) -> std::result::Result<&'a Task, Problem> {
    Task::position(tasks, id).map(|place| &tasks[place])
}

pub fn diff(context: &Context, task: Option<&str>, is_stat: bool) -> Result<Exit> {
    let id = context.run_id()?;
    let ((run, tasks), repo) = (context.home.store.snapshot(&id)?, context.home.repo(&id)?);
    // A merge takes the person's own commits on the branch too.
    let theirs = (run.state == RunState::Done).then(|| repo.persons_tip()).transpose()?.flatten();
    let whole = (run.base.to_string(), theirs.unwrap_or(run.tip).to_string());
    let task = task.map(|id| find_task(&tasks, id)).transpose()?;
    let (from, to) = match task {
        Some(task) => task.range().unwrap_or((whole.1.clone(), whole.1)),
        None => whole,
    };
    let changes = repo.changes(&from, &to)?;
    if context.json {
        out::json(
            &json!({ "files": changes, "patch": String::from_utf8_lossy(&repo.diff(&from, &to, &["--binary"])?) }),
        );
    } else if is_stat {
        let rows = changes.iter().map(|change| {
            vec![change.path.clone(), format!("+{} -{}", change.added, change.removed)]
        });
        out::data(&(view::table(rows, "") + &handoff::change_summary(&changes)));
    } else {
        let is_read = console::Term::stdout().is_term();
        out::patch(&repo.diff(&from, &to, if is_read { &[] } else { &["--binary"] })?);
    }
    if task.is_some_and(|task| task.state == TaskState::Running) {
        out::hint("its agent is at work, and its latest edits show when it stops");
    }
    for other in &tasks {
        if task.is_none() && other.landed().is_none() && !other.changes().is_empty() {
            out::hint(&format!("`rota diff {}` shows work that has not landed", other.id()));
        }
    }
    Ok(Exit::Done)
}
