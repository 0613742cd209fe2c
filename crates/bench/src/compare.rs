//! Measures Rota beside Claude Code's own teams and subagents, against the scripted model.
//! docs/performance.md gives the method.

mod native;
mod options;
mod processes;
mod rota;
mod running;
mod sections;
mod stats;
mod table;
mod work;
mod world;

use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use clap::Parser;

use crate::options::Options;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    processes::adopt_orphans()
        .map_err(|error| format!("cannot follow the processes of a run: {error}"))?;
    let mut code = ExitCode::SUCCESS;
    for section in options.sections() {
        match section.measure(&options) {
            Ok(text) => writeln!(stdout(), "{text}")?,
            Err(error) => {
                writeln!(stderr(), "error: {section:?}: {error}")?;
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}
