//! The commands that answer or change a run, live or ended.

use rota_core::RunId;
use rota_core::board::{Caller, Command, RunState};
use rota_core::plan::{Draft, TaskSpec};
use rota_supervisor::Result;
use rota_supervisor::project::read_strictly;
use serde_json::json;

use super::Context;
use crate::args::{Add, Approve};
use crate::editor::PlanEditor;
use crate::{Exit, detach, out};

fn steer(context: &mut Context, run: &RunId, command: &Command) -> Result<Exit> {
    let done = context.home.steer(run, command)?;
    if !detach::restart(&context.home, run)?
        && !context.home.is_supervised(run)
        && context.home.status(run)?.state == RunState::Paused
    {
        out::hint("go on with `rota resume`");
    }
    context.show(&json!({ "run": run, "done": done }), |_| done.clone())
}

pub fn send(context: &mut Context, to: String, text: String) -> Result<Exit> {
    steer(context, &context.run_id()?, &Command::Send { to, text, by: Caller::Person })
}

pub fn approve(context: &mut Context, arguments: Approve) -> Result<Exit> {
    let run = context.run_id()?;
    let (task, depth) = (arguments.task.map(Into::into), arguments.review);
    let command = if arguments.edit {
        let (board, folder) = (context.home.store.board(&run)?, context.home.run_folder(&run));
        PlanEditor::new(&board, board.awaiting_approval(task.as_deref())?, &folder)?.edit(depth)?
    } else {
        Command::Approve { task, seen: None, depth, plan: None }
    };
    steer(context, &run, &command)
}

pub fn reject(
    context: &mut Context,
    mut task: Option<String>,
    mut comment: Option<String>,
) -> Result<Exit> {
    // An id has no spaces, so a lone argument with some is the comment.
    if comment.is_none() {
        comment = task.take_if(|word| word.contains(char::is_whitespace));
    }
    let command = Command::Reject { task: task.map(Into::into), seen: None, comment };
    steer(context, &context.run_id()?, &command)
}

pub fn retry(context: &mut Context, task: String, comment: Option<String>) -> Result<Exit> {
    steer(context, &context.run_id()?, &Command::Retry { task: task.into(), comment })
}

pub fn add(context: &mut Context, arguments: Add) -> Result<Exit> {
    let run = context.run_id()?;
    context.home.repo(&run)?;
    let tasks = match &arguments.plan {
        Some(file) => {
            let board = context.home.store.board(&run)?;
            let tasks = Draft::parse(&read_strictly(file)?)
                .and_then(|plan| plan.validate(&board.context()));
            tasks.map_err(|problem| problem.in_file(file.display()))?
        }
        None => vec![TaskSpec {
            role: arguments.role,
            after: arguments.after.into_iter().map(Into::into).collect(),
            files: arguments.files,
            check: arguments.check,
            ..TaskSpec::new(
                arguments.id.unwrap_or_default(),
                arguments.brief.unwrap_or_default().trim(),
            )
        }],
    };
    steer(context, &run, &Command::Add { tasks, by: Caller::Person })
}

pub fn stop(context: &mut Context) -> Result<Exit> {
    let run = context.run_id()?;
    let had_follower = context.home.has_follower(&run);
    context.home.set_followed(&run, false)?;
    let done = if had_follower {
        context.home.stop(&run)?;
        out::hint("its work is saved; go on with `rota pr --follow`");
        format!("Stopped following the pull request of run {run}")
    } else if context.home.stop(&run)? {
        out::hint("its work is saved; go on with `rota resume`");
        format!("Stopped run {run}")
    } else {
        format!("Run {run} is not running")
    };
    context.show(&json!({ "run": run, "done": done }), |_| format!("{done}."))
}
