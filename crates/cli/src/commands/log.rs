//! `rota log`: a run's events, or a task's receipt.

use std::thread;
use std::time::Duration;

use rota_core::RunId;
use rota_core::board::Task;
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
    let this_thread = thread::current();
    let _subscription = arguments.follow.then(|| home.subscribe(move || this_thread.unpark()));
    let mut after = 0;
    while !out::is_closed() {
        let goes_on = arguments.follow && home.is_supervised(&run);
        let page = home.store.events(&run, arguments.task.as_deref(), after, PAGE)?;
        if page.is_empty() {
            if !goes_on {
                break;
            }
            // A supervisor's exit is not announced.
            thread::park_timeout(Duration::from_secs(1));
        }
        for (number, event) in page {
            after = number;
            if context.json {
                out::json(&event);
            } else if is_shown(&event, arguments) {
                out::data(&view::log::line(&event, arguments.verbose));
            }
        }
    }
    Ok(Exit::Done)
}

fn is_shown(event: &Event, arguments: &Log) -> bool {
    if arguments.brief { view::log::is_notable(&event.kind) } else { !event.kind.is_bookkeeping() }
}

fn receipt(context: &Context, run: &RunId, task: &Task, arguments: &Log) -> Result<Exit> {
    let events = context.home.store.events(run, Some(task.id()), 0, u32::MAX)?;
    let mut events: Vec<Event> = events.into_iter().map(|(_, event)| event).collect();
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
