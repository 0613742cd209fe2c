//! What is generated from the definition of the command line.

use std::path::Path;

use clap::CommandFactory;
use rota_supervisor::Result;

use crate::args::Cli;
use crate::{Exit, out};

pub fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "rota", &mut script);
    out::data(&String::from_utf8_lossy(&script));
    Ok(Exit::Done)
}

pub fn man_pages(folder: &Path) -> Result<Exit> {
    fs_err::create_dir_all(folder)?;
    clap_mangen::generate_to(Cli::command(), folder)?;
    Ok(Exit::Done)
}
