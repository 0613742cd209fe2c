//! The `rota` command. It turns arguments into calls of the supervisor, and results into text.

mod args;
mod ask;
mod commands;
mod detach;
mod editor;
mod mcp;
mod notify;
mod out;
mod progress;
mod trace;
mod tui;
mod view;

use std::process::ExitCode;

use clap::Parser;
use rota_core::Advice;
use rota_core::board::RunState;

/// The exit codes, which scripts rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    NeedsPerson = 3,
    Interrupted = 130,
}

impl From<RunState> for Exit {
    fn from(state: RunState) -> Self {
        match state {
            RunState::Done => Self::Done,
            RunState::NeedsYou | RunState::Paused => Self::NeedsPerson,
            RunState::Running | RunState::Failed | RunState::Stopped => Self::Failed,
        }
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    if let Some(result) = rota_sandbox::helper::run(&arguments) {
        // As a shell has it, 126 is for a command that could not be run.
        std::process::exit(result.unwrap_or_else(|error| {
            out::error(&format!("the sandbox failed: {error}"));
            126
        }));
    }
    let exit = commands::run(args::Cli::parse_from(arguments)).unwrap_or_else(|error| {
        out::error(&error.to_string());
        error.hint().iter().for_each(|hint| out::hint(hint));
        if error.is_bad_input() { Exit::BadInput } else { Exit::Failed }
    });
    notify::finish();
    if let Some(error) = out::failure() {
        out::error(&format!("the output could not be written: {error}"));
        return ExitCode::from(Exit::Failed as u8);
    }
    ExitCode::from(exit as u8)
}
