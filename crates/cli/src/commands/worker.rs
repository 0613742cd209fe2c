//! `rota worker`: takes jobs from a fleet until it is told to stop.

use std::sync::Arc;

use rota_fleet::Controls;
use rota_supervisor::{Result, WorkerOptions};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::Context;
use crate::{Exit, out};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The NATS server, or a cluster's servers with commas between them
    #[arg(long, value_name = "URL")]
    fleet: String,
    /// How many jobs to run at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// Something that this machine has, for runs whose `fleet_labels` ask for it
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    /// Offer this runner, in place of all that work here
    #[arg(long = "runner", value_name = "NAME")]
    runners: Vec<String>,
    /// Let jobs use this MCP server of your ~/.claude.json
    #[arg(long = "mcp-server", value_name = "NAME")]
    mcp_servers: Vec<String>,
    /// What logs call this worker; it must be unique in the fleet
    #[arg(long)]
    name: Option<String>,
    /// Let jobs run commands with all your rights
    #[arg(long)]
    no_sandbox: bool,
}

pub fn serve(context: &mut Context, arguments: Arguments) -> Result<Exit> {
    let Arguments { fleet, jobs, labels, runners, mcp_servers, name, no_sandbox } = arguments;
    let controls = Controls {
        drain: Default::default(),
        hand_over: Default::default(),
        log: Arc::new(|text| out::progress(&text)),
    };
    stop_on_signals(controls.clone())?;
    let options = WorkerOptions {
        fleet,
        name,
        jobs: jobs.into(),
        labels,
        runners,
        mcp_servers,
        is_confined: !no_sandbox,
    };
    context.home.serve(options, controls).map(|()| Exit::Done)
}

/// The first signal drains the worker, the second hands its jobs over, and the third exits.
fn stop_on_signals(controls: Controls) -> std::io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        controls.drain.cancel();
        out::progress("Draining: the running jobs will finish. Signal again to hand them over.");
        signals.next();
        controls.hand_over.cancel();
        signals.next();
        std::process::exit(Exit::Interrupted as i32);
    });
    Ok(())
}
