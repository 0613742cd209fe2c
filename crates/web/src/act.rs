//! Carries out what a form asks for, if the page showed the run as it now is.

use std::fmt::Write;
use std::process::Stdio;

use rota_core::action::{self, ActionKind};
use rota_core::board::{Board, Caller, Command, Task};
use rota_core::plan::{Draft, TaskSpec};
use rota_core::text::{head, inert, unix_lines};
use rota_core::{Problem, RunId};
use rota_supervisor::live::RunView;
use rota_supervisor::{Error, Home, Result};
use serde::Deserialize;

use crate::controls::{naming_run, run_actions, seen_of_run, seen_of_task};

/// How much of the lines that a comment is about its author is shown.
const QUOTED_BYTES: usize = 4_000;

/// Gives a command, or with none resumes the run, and says what was done.
pub type Act = fn(&mut Home, &RunId, Option<&Command>) -> Result<String>;

#[derive(Deserialize)]
pub struct ActionForm {
    action: ActionKind,
    task: Option<String>,
    /// Names the very question or commit that the page showed.
    seen: String,
    #[serde(default)]
    text: String,
    /// A list of [`LineComment`], as JSON.
    comments: Option<String>,
    /// The plan if the person has edited it, a new budget, or the choice beside a button.
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
struct LineComment {
    file: String,
    first: u32,
    last: u32,
    /// The lines as the person saw them, in `commit`. That is empty for lines from before the change.
    quote: String,
    commit: String,
    text: String,
}

#[derive(Deserialize)]
pub struct StartForm {
    project: String,
    text: String,
    budget: String,
    solo: Option<String>,
    yes: Option<String>,
}

pub struct Done {
    pub text: String,
    pub new_run: Option<String>,
}

fn refused(why: &str) -> Error {
    Error::Refused(Problem::new(why))
}

pub fn start(form: &StartForm) -> Result<Done> {
    let mut arguments =
        vec![format!("-C={}", form.project.trim()), "run".into(), "--detach".into()];
    arguments.extend(
        (!form.budget.trim().is_empty()).then(|| format!("--budget={}", form.budget.trim())),
    );
    arguments.extend(
        form.solo
            .as_ref()
            .map(|_| "--solo".to_owned())
            .into_iter()
            .chain(form.yes.as_ref().map(|_| "--yes".to_owned())),
    );
    new_run(arguments, &["--".to_owned(), unix_lines(&form.text)])
}

fn new_run(mut arguments: Vec<String>, last: &[String]) -> Result<Done> {
    arguments.push("--json".to_owned());
    let (data, _) = command_line(&[&arguments, last].concat())?;
    let run = serde_json::from_str::<serde_json::Value>(&data)
        .ok()
        .and_then(|it| Some(it["run"].as_str()?.to_owned()));
    Ok(Done { text: "The run has started.".to_owned(), new_run: run })
}

/// Runs Rota itself, so that a button does just what its command does. Returns its data and its warnings.
fn command_line(arguments: &[String]) -> Result<(String, String)> {
    let output = std::process::Command::new(std::env::current_exe()?)
        .args(arguments)
        .stdin(Stdio::null())
        .output()?;
    let [data, said] = [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
    if !output.status.success() {
        return Err(refused(&said));
    }
    Ok((
        data,
        said.lines().filter(|line| line.starts_with("warning:")).collect::<Vec<_>>().join("\n"),
    ))
}

pub fn steer(home: &mut Home, run: &str, form: &ActionForm, act: Act) -> Result<Done> {
    let view = home.run_view(run)?;
    let (id, board) = (&view.status.run, &view.board);
    let task = form
        .task
        .as_deref()
        .map(|task| Task::position(board.tasks(), task))
        .transpose()?
        .map(|place| &board.tasks()[place]);
    let (actions, seen) = match task {
        Some(task) => (action::for_task(board.run(), task), seen_of_task(task)),
        None => (run_actions(&view), seen_of_run(&view)),
    };
    // These do the same whatever has happened meanwhile.
    let is_timeless = [ActionKind::Message, ActionKind::Revise, ActionKind::Stop, ActionKind::Add]
        .contains(&form.action);
    if !actions.iter().any(|action| action.kind == form.action)
        || (form.seen != seen && !is_timeless)
    {
        return Err(refused(
            "That has changed since the page showed it, so nothing was done. Look again.",
        ));
    }
    let command = match (task, form.action) {
        (Some(task), _) => Some(command_for(board, task, form)?),
        (None, ActionKind::Stop) => Some(Command::Stop),
        (None, ActionKind::Add) => Some(Command::Add {
            tasks: vec![TaskSpec::new("", form.text.trim())],
            by: Caller::Person,
        }),
        (None, ActionKind::Resume) => None,
        (None, _) => return run_command(&view, form),
    };
    Ok(Done { text: act(home, id, command.as_ref())?, new_run: None })
}

fn run_command(view: &RunView, form: &ActionForm) -> Result<Done> {
    use ActionKind::*;
    let amount = |option: &str| format!("{option}={}", form.value.trim());
    let (budget, daily) = (amount("--budget"), amount("--daily-budget"));
    let words: &[&str] = match (form.action, form.value.as_str()) {
        (RaiseBudget, _) => &["resume", "--detach", &budget],
        (RaiseDailyBudget, _) => &["resume", "--detach", &daily],
        (ResumeNow, _) => &["resume", "--now"],
        (FixBase, _) => &["resume", "--detach", "--fix-base"],
        (Merge, "squash") => &["merge", "--squash"],
        (Merge, "rebase") => &["merge", "--rebase"],
        (Merge, _) => &["merge"],
        (MergePartial, _) => &["merge", "--partial"],
        (PullRequest, "follow") => &["pr", "--follow", "--detach"],
        (PullRequest, _) => &["pr"],
        (Sync, _) => &["sync", "--detach"],
        (Discard, _) => &["discard", "--yes"],
        (Fix, _) => &["fix", "--detach"],
        _ => return Err(refused("Do that from the command line.")),
    };
    if form.action == RaiseBudget
        && form.value.trim().parse::<f64>().is_ok_and(|usd| usd <= view.status.budget_usd)
    {
        return Err(refused("The new budget must be higher than the old one."));
    }
    let mut arguments: Vec<String> = words.iter().map(|word| (*word).to_owned()).collect();
    arguments.push(format!("--run={}", view.status.run));
    if form.action == Fix {
        return new_run(arguments, &[]);
    }
    let naming = |error: Error| refused(&naming_run(&error.to_string(), &view.status.run));
    let (data, warnings) = command_line(&arguments).map_err(naming)?;
    Ok(Done { text: format!("{data}\n{warnings}").trim().to_owned(), new_run: None })
}

fn command_for(board: &Board, task: &Task, form: &ActionForm) -> Result<Command> {
    let text = review_text(form)?;
    let (id, comment) = (task.id().clone(), Some(text.clone()).filter(|text| !text.is_empty()));
    let seen = task.hold().map(|_| task.revision());
    Ok(match form.action {
        ActionKind::Approve | ActionKind::EditPlan | ActionKind::Cancel if comment.is_some() => {
            return Err(refused(
                "That sends no comment, so yours is kept. Send it with another button, or delete it first.",
            ));
        }
        ActionKind::SendBack if comment.is_none() => {
            return Err(refused("Say what should change."));
        }
        ActionKind::Approve if !form.value.is_empty() => {
            return Err(refused(
                "You have edited the plan. Press \"Approve as edited\", or undo your changes.",
            ));
        }
        ActionKind::Approve | ActionKind::EditPlan if form.value.is_empty() => {
            Command::Approve { task: Some(id), seen, depth: None, plan: None }
        }
        ActionKind::EditPlan => {
            let plan = Draft::parse(&form.value)?.validate(&board.context_of_plan(&id)?)?;
            Command::Approve { task: Some(id), seen, depth: None, plan: Some(plan) }
        }
        ActionKind::SendBack | ActionKind::Refuse | ActionKind::Cancel => {
            Command::Reject { task: Some(id), seen, comment }
        }
        ActionKind::Retry => Command::Retry { task: id, comment },
        ActionKind::Answer | ActionKind::Message => {
            Command::Send { to: id.to_string(), text, by: Caller::Person }
        }
        _ => Command::Comment { task: id, place: None, text },
    })
}

/// The form's text and its comments on lines, as one message. Each comment quotes its lines, since
/// their numbers may have moved.
fn review_text(form: &ActionForm) -> Result<String> {
    let comments: Vec<LineComment> = serde_json::from_str(form.comments.as_deref().unwrap_or("[]"))
        .map_err(std::io::Error::from)?;
    let mut text = unix_lines(&form.text);
    for LineComment { file, first, last, quote, commit, text: comment } in comments {
        let lines = if first == last { first.to_string() } else { format!("{first}-{last}") };
        let version = if commit.is_empty() {
            "before the change".to_owned()
        } else {
            format!("as of {}", head(&commit, 10))
        };
        let quote = inert(head(&quote, QUOTED_BYTES)).replace('\n', "\n> ");
        let _ = write!(text, "\n\n{file}:{lines}, {version}:\n> {quote}\n\n{}", comment.trim());
    }
    Ok(text.trim().to_owned())
}
