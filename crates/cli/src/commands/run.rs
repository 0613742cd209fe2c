//! The commands that supervise: `run`, `resume`, `revise`, `fix` and `sync`.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rota_core::board::{Baseline, Command, Resume, RunState};
use rota_core::text::some_of;
use rota_core::{Problem, RunId};
use rota_supervisor::project::Project;
use rota_supervisor::{
    Error, Handle, HostTools, PlaybookRun, Request, Result, Source, Started, Status, Supervisor,
};
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{Context, follow, look};
use crate::args::{Run, Supervision};
use crate::progress::Progress;
use crate::{Exit, detach, notify, out, tui, view};

pub fn start(context: &mut Context, arguments: Run) -> Result<Exit> {
    if let Some(goal) = arguments.goal.as_ref().filter(|_| !arguments.more.is_empty()) {
        let problem = Problem::new("a goal of several words needs quotes");
        return Err(problem
            .hint(format!("write `\"{goal} {}\"`", arguments.more.join(" ")))
            .into());
    }
    let supervision = &arguments.supervision;
    let mut project = context.project()?;
    if !project.trust.is_granted && !project.trust.asks.is_empty() {
        out::warning(&format!(
            "ignored until you run `rota trust`: {}",
            some_of(&project.trust.asks)
        ));
    }
    resume_options(supervision).apply(&mut project.settings);
    project.settings.runners.default = arguments.runner.or(project.settings.runners.default);
    let issue = arguments.issue.map(|name| project.issue(&name)).transpose()?;
    let goal = issue.as_ref().map(|issue| issue.goal(arguments.goal.as_deref())).or(arguments.goal);
    let source = match (arguments.plan, arguments.role, arguments.playbook, arguments.beads) {
        (Some(file), ..) => Source::Plan(file),
        (_, Some(role), ..) => Source::Role { role, goal: goal.unwrap_or_default() },
        (_, _, Some(name), _) => Source::Playbook(PlaybookRun {
            name,
            goal,
            files: arguments.files,
            diff: arguments.diff,
        }),
        (.., Some(epic)) => Source::Epic(epic),
        _ if arguments.solo => Source::solo(goal.unwrap_or_default()),
        _ => Source::goal(goal.unwrap_or_default()),
    };
    let request = Request {
        base: arguments.base,
        includes_dirty: arguments.include_dirty,
        depth: arguments.review,
        branch: arguments.branch,
        issue,
        ..Request::new(source)
    };
    launch(context, project, request, supervision, arguments.dry_run)
}

pub fn launch(
    context: &mut Context,
    project: Project,
    request: Request,
    supervision: &Supervision,
    is_dry: bool,
) -> Result<Exit> {
    let is_epic = matches!(request.source, Source::Epic(_));
    let mut started = match Started::new(&context.home, &project, request) {
        Err(Error::NothingToDo(why)) => {
            let status = json!({ "run": null, "state": RunState::Done, "reason": why, "base": null, "branch": null, "cost_usd": 0, "tasks": [] });
            return context.show(&status, |_| format!("Nothing to do: {why}."));
        }
        started => started?,
    };
    if is_epic && started.board.run().beads.is_empty() {
        out::warning("`bd` is not installed, so the beads are read but not claimed or closed");
    }
    started.about.iter().for_each(|about| out::progress(about));
    if is_dry {
        return dry_run(context, &started);
    }

    let host_tools = HostTools::for_agents(
        &context.home,
        &project.checkout.root,
        &mut started.board,
        !supervision.no_sandbox,
    )?;
    started.create(&mut context.home, &project)?.iter().for_each(|notice| out::warning(notice));
    host_tools.sandbox_notice().iter().for_each(|notice| out::warning(notice));
    let run = started.board.run();
    let is_planned = started.board.tasks().iter().all(|task| !task.can_write);
    out::progress(&format!("Run {}: {}", run.id, run.title));
    say_who_pays(&host_tools, &started.board);
    if let Some(preview) = started.board.preview(None).filter(|_| started.board.builds()) {
        out::progress(&if is_planned {
            view::plan::commands(&preview)
        } else {
            view::plan::brief(&preview)
        });
        preview.warnings().iter().filter(|_| !is_planned).for_each(|warning| out::warning(warning));
    }
    let run = run.id.clone();
    // The supervisor reads its own board.
    drop((started, project));
    supervise(context, &run, host_tools, None, supervision)
}

fn dry_run(context: &Context, started: &Started) -> Result<Exit> {
    let (board, preview) = (&started.board, started.board.preview(None));
    if context.json {
        let status = Status::new(&context.home, board.run(), board.tasks(), false);
        let mut json = json!(Status { reason: Some("a dry run".to_owned()), ..status });
        json["plan"] = json!(preview);
        out::json(&json);
    } else {
        preview.iter().for_each(|preview| out::data(&view::plan::full(preview)));
    }
    preview
        .iter()
        .flat_map(|preview| preview.warnings())
        .for_each(|warning| out::warning(&warning));
    Ok(Exit::Done)
}

pub fn resume(
    context: &mut Context,
    forgets_limit: bool,
    supervision: &Supervision,
) -> Result<Exit> {
    if forgets_limit {
        context.home.store.forget_usage_limit()?;
        let run = context.run_id()?;
        // Other options are for a new supervisor, and must not be dropped unseen.
        if context.home.wake(&run) && *supervision == Supervision::default() {
            let status = context.home.status(&run)?;
            return context.show(&status, |_| format!("Run {run} goes on where it was waiting."));
        }
    }
    let run = context.run_id()?;
    if context.home.is_followed(&run) && !context.home.has_follower(&run) {
        return follow::follow(context, &run, supervision);
    }
    go_on(context, None, supervision)
}

pub fn sync(
    context: &mut Context,
    branch: Option<&str>,
    supervision: &Supervision,
) -> Result<Exit> {
    let run = context.run_id()?;
    let (name, command) = context.home.prepare_sync(&run, branch)?;
    if command.is_none() {
        let status = context.home.status(&run)?;
        return context
            .show(&status, |status| format!("{} needs nothing of {name}.", status.branch));
    }
    go_on(context, command, supervision)
}

/// Supervises the run until it can do no more, and shows nothing of its end.
pub fn work(context: &mut Context, run: &RunId, options: &Supervision) -> Result<RunState> {
    let host_tools = host_tools(context, run, options)?;
    Ok(drive(context, run, host_tools, None, options)?.0.state)
}

fn host_tools(context: &Context, run: &RunId, options: &Supervision) -> Result<HostTools> {
    let stored = context.home.find_run(&context.here, Some(run))?;
    let mut board = context.home.store.board(run)?;
    board.resume(resume_options(options));
    let host_tools = HostTools::for_agents(
        &context.home,
        Path::new(&stored.project),
        &mut board,
        !options.no_sandbox,
    )?;
    // This shell may have another key than the one that started the run.
    say_who_pays(&host_tools, &board);
    Ok(host_tools)
}

fn say_who_pays(host_tools: &HostTools, board: &rota_core::board::Board) {
    host_tools.payers(board).iter().for_each(|payer| out::progress(&format!("  paid by {payer}")));
}

pub fn revise(
    context: &mut Context,
    task: Option<String>,
    text: String,
    supervision: &Supervision,
) -> Result<Exit> {
    go_on(context, Some(Command::Revise { task: task.map(Into::into), text }), supervision)
}

pub fn fix(
    context: &mut Context,
    text: Option<&str>,
    includes_dirty: bool,
    supervision: &Supervision,
) -> Result<Exit> {
    let stored = context.home.find_run(&context.here, context.run.as_deref())?;
    let mut project =
        Project::load(&context.home, &Path::new(&stored.project).join(&stored.run.folder))?;
    let request = context.home.request_to_fix(&stored.run.id, &project, text, includes_dirty)?;
    project.settings.runners.default = stored.run.settings.runners.default;
    resume_options(supervision).apply(&mut project.settings);
    launch(context, project, request, supervision, false)
}

fn go_on(context: &mut Context, first: Option<Command>, supervision: &Supervision) -> Result<Exit> {
    let stored = context.home.find_run(&context.here, context.run.as_deref())?;
    let run = &stored.run;
    if run.state == RunState::Done && first.is_none() {
        return look::show_run(context, &run.id).map(|_| Exit::Done);
    }
    let host_tools = host_tools(context, &run.id, supervision)?;
    supervise(context, &run.id, host_tools, first, supervision)
}

fn supervise(
    context: &mut Context,
    run: &RunId,
    host_tools: HostTools,
    first: Option<Command>,
    options: &Supervision,
) -> Result<Exit> {
    if options.detach {
        context.home.ensure_unsupervised(run)?;
        first.map(|command| context.home.steer(run, &command)).transpose()?;
        detach::start(&context.home, run, options)?;
        out::hint("follow it with `rota watch`, and end it with `rota stop`");
        let status = context.home.status(run)?;
        return context
            .show(&status, |status| format!("Run {} goes on in the background.", status.run));
    }
    let (status, was_stopped) = drive(context, run, host_tools, first, options)?;
    look::show_run(context, run)?;
    Ok(if was_stopped && status.state != RunState::Done {
        Exit::Interrupted
    } else if status.state == RunState::Done && !status.is_favourable {
        Exit::Failed
    } else {
        status.state.into()
    })
}

/// Returns how the run stands at the end, and whether the person has stopped it.
fn drive(
    context: &mut Context,
    run: &RunId,
    host_tools: HostTools,
    first: Option<Command>,
    options: &Supervision,
) -> Result<(Status, bool)> {
    let (stored, folder) =
        (context.home.find_run(&context.here, Some(run))?, context.home.run_folder(run));
    let project =
        || Project::load(&context.home, &Path::new(&stored.project).join(&stored.run.folder));
    let reread = matches!(stored.run.baseline, Baseline::Red(_))
        .then(project)
        .transpose()?
        .map(|project| project.settings);
    let supervisor = Supervisor::take_over(&mut context.home, run, host_tools)?;
    let _awake = detach::mark(&folder, options)?;
    let is_interrupted = stop_on_signals(supervisor.handle())?;
    let notify = supervisor.board().run().settings.notify.clone();
    let may_ask = !context.json && !options.detached;
    let view = (may_ask && !options.plain && tui::is_possible())
        .then(|| tui::View::beside(run, supervisor.handle()));
    let mut progress = Progress::new(supervisor.handle(), &folder, may_ask, view);
    let result =
        supervisor.drive(Resume { reread, ..resume_options(options) }, first, &mut progress);
    let board = result
        .inspect_err(|error| notify::send(notify.as_deref(), run, "failed", &error.to_string()))?;

    let status = context.home.status(run)?;
    let was_stopped = is_interrupted.load(Ordering::SeqCst)
        || (status.state == RunState::Stopped && board.run().was_stopped());
    // A task that needs the person has been announced already.
    if !was_stopped
        && !status.tasks.iter().any(|task| task.state == rota_core::board::TaskState::NeedsYou)
    {
        notify::send(
            notify.as_deref(),
            run,
            &status.state.to_string(),
            status.reason.as_deref().unwrap_or(&status.title),
        );
    }
    if !was_stopped && status.state == RunState::Done && status.tip != status.base {
        progress.wait_for_view(&is_interrupted);
    }
    Ok((status, was_stopped))
}

fn resume_options(options: &Supervision) -> Resume {
    Resume {
        budget: options.budget,
        daily_budget: options.daily_budget,
        jobs: options.jobs.map(usize::from),
        check: options.check.clone(),
        fleet: detach::fleet(options),
        approves_plans: options.yes,
        fixes_base: options.fix_base,
        reread: None,
    }
}

/// The first signal stops the run in good order. A second exits at once, which loses nothing.
fn stop_on_signals(handle: Handle) -> std::io::Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let flag = Arc::clone(&is_interrupted);
    std::thread::spawn(move || {
        for _ in signals.forever() {
            if flag.swap(true, Ordering::SeqCst) {
                std::process::exit(Exit::Interrupted as i32);
            }
            let handle = handle.clone();
            std::thread::spawn(move || handle.command(Command::Stop));
        }
    });
    Ok(is_interrupted)
}
