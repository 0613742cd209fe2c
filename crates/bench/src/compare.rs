//! Measures Rota beside Claude Code's own teams and subagents, against the scripted model.
//! docs/performance.md gives the method.

mod native;
mod options;
mod out;
mod processes;
mod rota;
mod running;
mod sections;
mod stats;
mod table;
mod work;
mod world;

use std::process::ExitCode;

use clap::Parser;

use crate::options::Options;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let options = Options::parse();
    if let Err(error) = processes::adopt_orphans() {
        out::problem(&format!("cannot follow the processes of a run: {error}"));
        return ExitCode::FAILURE;
    }
    let mut code = ExitCode::SUCCESS;
    for section in options.sections() {
        match section.measure(&options) {
            Ok(text) => out::data(&text),
            Err(error) => {
                out::problem(&format!("{section:?}: {error}"));
                code = ExitCode::FAILURE;
            }
        }
    }
    code
}
