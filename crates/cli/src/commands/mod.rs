//! One function for each command.

pub mod cost;
mod demo;
pub mod eval;
mod finish;
mod follow;
mod live;
mod log;
mod look;
mod manual;
mod run;
mod setup;
mod steer;
mod team;
pub mod worker;

use std::path::PathBuf;

use rota_core::{Problem, RunId};
use rota_supervisor::project::Project;
use rota_supervisor::{Home, Result};

pub use self::look::find_task;
use crate::args::{Cli, Command};
use crate::{Exit, out};

/// What every command has.
pub struct Context {
    pub home: Home,
    pub here: PathBuf,
    pub json: bool,
    run: Option<String>,
}

impl Context {
    fn run_id(&self) -> Result<RunId> {
        Ok(self.home.find_run(&self.here, self.run.as_deref())?.run.id)
    }

    /// The project, with a warning for each file that was passed over.
    fn project(&self) -> Result<Project> {
        let project = Project::load(&self.home, &self.here)?;
        project.problems.iter().for_each(|problem| out::warning(&problem.with_hint()));
        Ok(project)
    }

    /// Prints `value` as JSON if that was asked for, and else as `text` renders it.
    fn show<T: serde::Serialize>(
        &self,
        value: &T,
        text: impl FnOnce(&T) -> String,
    ) -> Result<Exit> {
        if self.json {
            out::json(value)
        } else {
            out::data(&text(value))
        }
        Ok(Exit::Done)
    }
}

pub fn run(cli: Cli) -> Result<Exit> {
    if let Some(folder) = &cli.folder {
        std::env::set_current_dir(folder).map_err(|error| {
            Problem::new(format!("cannot work in {}: {error}", folder.display()))
        })?;
    }
    // A packager runs these with no home folder.
    match &cli.command {
        Command::Completions { shell } => return manual::completions(*shell),
        Command::Man { into } => return manual::man_pages(into),
        _ => {}
    }
    let context = &mut Context {
        home: Home::open()?,
        here: std::env::current_dir()?,
        json: cli.json,
        run: cli.run,
    };
    match cli.command {
        Command::Run(arguments) => run::start(context, *arguments),
        Command::Resume { now, supervision } => run::resume(context, now, &supervision),
        Command::Revise { text, task, supervision } => {
            run::revise(context, task, text, &supervision)
        }
        Command::Fix { text, include_dirty, supervision } => {
            run::fix(context, text.as_deref(), include_dirty, &supervision)
        }
        Command::Status { all: false } => look::status(context),
        Command::Status { all: true } => look::all_runs(context),
        Command::Log(arguments) => log::log(context, &arguments),
        Command::Watch { panes } => live::watch(context, panes),
        Command::Web { port, export: None } => live::web(context, port),
        Command::Web { export: Some(file), .. } => live::export(context, &file),
        Command::Attach { task, no_sandbox } => live::attach(context, task.into(), no_sandbox),
        Command::Cost(arguments) => cost::cost(context, &arguments),
        Command::Eval(arguments) => eval::eval(context, &arguments),
        Command::Diff { task, stat } => look::diff(context, task.as_deref(), stat),
        Command::Approve(arguments) => steer::approve(context, arguments),
        Command::Reject { task, comment, message } => {
            steer::reject(context, task, comment.or(message))
        }
        Command::Add(arguments) => steer::add(context, arguments),
        Command::Retry { task, comment } => steer::retry(context, task, comment),
        Command::Send { to, text } => steer::send(context, to, text),
        Command::Playbooks { name } => team::playbooks(context, name.as_deref()),
        Command::Init { roster, claude_md } => team::init(context, roster, claude_md),
        Command::Lint { github } => team::lint(context, github),
        Command::Memory { action } => team::memory(context, action),
        Command::Demo => demo::demo(context),
        Command::Mcp => Ok(crate::mcp::serve(context.here.clone()).map(|()| Exit::Done)?),
        Command::Stop => steer::stop(context),
        Command::Merge(arguments) => finish::merge(context, arguments),
        Command::Sync { branch, supervision } => {
            run::sync(context, branch.as_deref(), &supervision)
        }
        Command::Pr(arguments) => finish::pull_request(context, arguments),
        Command::Discard { yes } => finish::discard(context, yes),
        Command::Clean { all } => finish::clean(context, all),
        Command::Completions { .. } | Command::Man { .. } => Ok(Exit::Done),
        Command::Roles => setup::roles(context),
        Command::Worker(arguments) => worker::serve(context, arguments),
        Command::Doctor => setup::doctor(context),
        Command::Trust { show, revoke } => setup::trust(context, show, revoke),
    }
}
