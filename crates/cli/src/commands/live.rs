//! The commands that stay open on a run: `watch`, `web` and `attach`.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rota_core::{Problem, TaskId};
use rota_supervisor::Result;
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT};

use super::{Context, look, run};
use crate::args::Supervision;
use crate::tui::{Panes, View};
use crate::{Exit, detach, out, tui};

pub fn watch(context: &Context, has_panes: bool) -> Result<Exit> {
    let run = context.run_id()?;
    if !tui::is_possible() {
        return Err(Problem::new("`rota watch` needs a terminal")
            .hint("`rota log --follow` prints the run as lines")
            .into());
    }
    let panes = if has_panes { Some(Panes::open(&context.home, &run)?) } else { None };
    View::watch(&run, panes)?;
    look::show_run(context, &run).map(|_| Exit::Done)
}

pub fn web(context: &Context, port: Option<u16>) -> Result<Exit> {
    let run = context.run.as_ref().map(|_| context.run_id()).transpose()?;
    let server = rota_web::Server::bind(&context.home, port, &context.here, detach::act)?;
    let url = server.url(run.as_deref());
    context.show(&json!({ "url": url }), |_| url.clone())?;
    out::hint(
        "open that address, and keep it to yourself: it can start and steer runs. Ctrl-C ends the page, and no run",
    );
    server.serve().map(|()| Exit::Done)
}

pub fn export(context: &Context, file: &Path) -> Result<Exit> {
    fs_err::write(file, rota_web::export(&context.home, &context.run_id()?)?)?;
    context.show(&json!({ "file": file }), |_| format!("Wrote {}.", file.display()))
}

pub fn attach(context: &mut Context, task: TaskId, no_sandbox: bool) -> Result<Exit> {
    let run = context.run_id()?;
    if !std::io::stdin().is_terminal() {
        return Err(Problem::new("`rota attach` needs a terminal")
            .hint(format!("write to the task with `rota send {task} \"…\"`"))
            .into());
    }
    // Survive these signals: they are for Claude Code, and Rota must still save the work.
    let has_hung_up = Arc::new(AtomicBool::new(false));
    for (signal, flag) in
        [(SIGINT, Arc::default()), (SIGQUIT, Arc::default()), (SIGHUP, Arc::clone(&has_hung_up))]
    {
        signal_hook::flag::register(signal, flag)?;
    }
    out::progress(&format!(
        "Pausing `{task}`. Your Claude Code has no sandbox; exit it to hand the task back."
    ));
    out::progress(&context.home.attach(&run, &task)?);
    if detach::restart(&context.home, &run)? || context.home.is_supervised(&run) {
        return Ok(Exit::Done);
    }
    if context.home.store.board(&run)?.run().was_stopped()
        || has_hung_up.load(std::sync::atomic::Ordering::SeqCst)
    {
        out::hint("go on with `rota resume`");
        return Ok(Exit::Done);
    }
    run::resume(context, false, &Supervision { no_sandbox, ..Supervision::default() })
}
