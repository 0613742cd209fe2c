//! `pr --follow`: waits on the forge, and supervises the run whenever that gives it work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rota_core::RunId;
use rota_core::board::RunState;
use rota_core::forge::PullState;
use rota_supervisor::{Error, Follower, Result, Turn};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{Context, look, run};
use crate::args::Supervision;
use crate::{Exit, detach, notify, out};

/// How soon a follower that waits notices `rota stop`.
const NAP: Duration = Duration::from_millis(100);

pub fn follow(context: &mut Context, run: &RunId, options: &Supervision) -> Result<Exit> {
    let mut follower = Follower::new(&context.home, run)?;
    let url = follower.url().to_owned();
    if options.detach {
        drop(follower);
        detach::start(&context.home, run, options)?;
        out::hint("`rota log --brief` shows what it has done, and `rota stop` ends it");
        return context.show(&serde_json::json!({ "url": url }), |_| {
            format!("{url} is followed in the background.")
        });
    }
    let _awake = detach::mark(&context.home.run_folder(run), options)?;
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&is_interrupted))?;
    }
    out::progress(&format!("Following {url}"));
    let options = Supervision { plain: true, ..options.clone() };
    let is_wanted =
        |context: &Context| !is_interrupted.load(Ordering::SeqCst) && context.home.is_followed(run);
    let (exit, ending) = loop {
        if !is_wanted(context) {
            out::hint("`rota pr --follow` goes on with it");
            return look::show_run(context, run).map(|_| Exit::Interrupted);
        }
        let turn = follower.turn(&mut context.home)?;
        follower.news.drain(..).for_each(|news| out::progress(&format!("  {news}")));
        match turn {
            Turn::Work => match run::work(context, run, &options) {
                Ok(RunState::Done) | Err(Error::Supervised(_)) => {}
                Ok(state) => return look::show_run(context, run).map(|_| state.into()),
                Err(error) => return Err(error),
            },
            Turn::Wait(time) => {
                let end = Instant::now() + time;
                while Instant::now() < end && is_wanted(context) {
                    std::thread::sleep(NAP);
                }
            }
            Turn::Ended(PullState::Merged) => break (Exit::Done, format!("{url} is merged")),
            Turn::Ended(_) => break (Exit::Done, format!("{url} is closed")),
            Turn::GaveUp(job) => {
                break (Exit::Failed, format!("`{job}` still fails on {url}, after three rounds"));
            }
        }
    };
    out::progress(&format!("{ending}."));
    let command = context.home.find_run(&context.here, Some(run))?.run.settings.notify;
    notify::send(
        command.as_deref(),
        run,
        if exit == Exit::Done { "done" } else { "failed" },
        &ending,
    );
    look::show_run(context, run).map(|_| exit)
}
