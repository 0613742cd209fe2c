//! `rota log`: a run's events, or a task's receipt.

use std::time::Duration;

use rota_core::RunId;
use rota_core::event::{Event, Kind};
use rota_supervisor::Result;
use serde_json::json;

use super::{Context, find_task};
use crate::args::Log;
use crate::{Exit, out, view};

/// How many events are read from the store at a time.
const PAGE: u32 = 2_000;

pub fn log(context: &Context, arguments: &Log) -> Result<Exit> {
    let (home, run) = (&context.home, context.run_id()?);
    if let Some(id) = &arguments.task {
        let (_, tasks) = home.store.snapshot(&run)?;
        let task = find_task(&tasks, id)?;
        if !arguments.follow {
            return receipt(context, &run, task, arguments);
        }
    }
    let (tell, changes) = std::sync::mpsc::sync_channel(1);
    let _subscription = arguments.follow.then(|| home.subscribe(move || _ = tell.try_send(())));
    let mut after = 0;
    loop {
        let goes_on = arguments.follow && home.is_supervised(&run);
        each_page(context, &run, arguments, &mut after, |events| {
            let line = |event: &Event| match context.json {
                true => Some(out::to_json(event)),
                false => {
                    is_shown(event, arguments).then(|| view::log::line(event, arguments.verbose))
                }
            };
            let lines: Vec<String> = events.iter().filter_map(line).collect();
            if !lines.is_empty() {
                out::data(&lines.join("\n"));
            }
        })?;
        if !goes_on || out::is_closed() {
            return Ok(Exit::Done);
        }
        // A supervisor's exit is not announced.
        if changes.recv_timeout(Duration::from_secs(1))
            == Err(std::sync::mpsc::RecvTimeoutError::Disconnected)
        {
            std::thread::sleep(Duration::from_secs(1));
        }
    }
}

fn is_shown(event: &Event, arguments: &Log) -> bool {
    if arguments.brief { view::log::is_notable(&event.kind) } else { !event.kind.is_bookkeeping() }
}

fn each_page(
    context: &Context,
    run: &str,
    arguments: &Log,
    after: &mut i64,
    mut visit: impl FnMut(Vec<Event>),
) -> Result<()> {
    loop {
        let page = context.home.store.events(run, arguments.task.as_deref(), *after, PAGE)?;
        let Some((last, _)) = page.last().filter(|_| !out::is_closed()) else { return Ok(()) };
        *after = *last;
        visit(page.into_iter().map(|(_, event)| event).collect());
    }
}

fn receipt(
    context: &Context,
    run: &RunId,
    task: &rota_core::board::Task,
    arguments: &Log,
) -> Result<Exit> {
    let mut events = Vec::new();
    each_page(context, run, arguments, &mut 0, |page| events.extend(page))?;
    let (base, diff) = match context.home.repo(run).ok().zip(task.range()) {
        Some((repo, (from, to))) => (
            repo.resolve(&from)?,
            String::from_utf8_lossy(&repo.diff(&from, &to, &[])?).into_owned(),
        ),
        None => (task.work().map(|work| work.base.clone()), String::new()),
    };
    if context.json {
        out::json(&json!({
            "task": task.id(), "state": task.state, "base": base, "commit": task.landed(), "diff": diff, "checks": task.checks(),
            "reviews": task.reviews, "approvers": task.approvers(), "cost_usd": task.spending.usd, "events": events,
        }));
    } else {
        events.retain(|event| {
            is_shown(event, arguments) || matches!(event.kind, Kind::Started { .. })
        });
        out::data(&view::log::receipt(task, base.as_ref(), &events, arguments.verbose));
        out::patch(diff.as_bytes());
    }
    Ok(Exit::Done)
}
