//! The command line.

use std::cell::RefCell;
use std::io;
use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use tempfile::TempDir;

use crate::sections::Section;

/// Measures Rota beside Claude Code's own teams and subagents, and prints Markdown tables
#[derive(Parser)]
#[command(
    after_help = "Exits 1 if a run fails or leaves work undone. A missed goal is no failure."
)]
pub struct Options {
    /// What to measure [default: `project` if --project is given, else all the others]
    #[arg(value_name = "SECTION")]
    sections: Vec<Section>,
    /// The Rota to measure
    #[arg(long, value_name = "PATH", value_parser = existing)]
    pub rota: PathBuf,
    /// The folder that holds the pinned `claude`
    #[arg(long, value_name = "DIR", value_parser = with_claude, default_value = "tools/node_modules/.bin")]
    pub tools: PathBuf,
    /// How many runs a median of `slow`, `reuse`, `job` or `graph` is taken over
    #[arg(long, value_name = "N", value_parser = at_least::<1>, default_value_t = 3)]
    pub repeat: usize,
    /// For `project`: a git repository, whose own setup and checks will run on a clone of it
    #[arg(long, value_name = "PATH", value_parser = existing)]
    pub project: Vec<PathBuf>,
    /// For `project`: variables that its tools need, such as RUSTUP_HOME. All others are cleared
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub env: Vec<String>,
    /// For `scale`: the tasks of the smaller run. The larger has ten times as many
    #[arg(long, value_name = "N", value_parser = at_least::<1>, default_value_t = 500)]
    pub tasks: usize,
    /// For `scale`: agents at once
    #[arg(long, value_name = "N", value_parser = at_least::<2>, default_value_t = 128)]
    pub agents: usize,
    /// For `repo`: the repository's files
    #[arg(long, value_name = "N", value_parser = at_least::<10>, default_value_t = 50_000)]
    pub files: usize,
    /// For `store`: the tasks of earlier runs. They have 100 events each
    #[arg(long, value_name = "N", value_parser = at_least::<1>, default_value_t = 10_000)]
    pub stored_tasks: usize,
    /// For `idle`: how long a run waits before it is measured
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    pub settle: u64,
    /// Deleted only at the end: ext4 is slow to make files just after many were deleted.
    #[arg(skip)]
    pub scratch: RefCell<Vec<TempDir>>,
}

impl Options {
    pub fn sections(&self) -> Vec<Section> {
        if !self.sections.is_empty() {
            return self.sections.clone();
        }
        let all = Section::value_variants().iter().copied();
        all.filter(|section| (*section == Section::Project) != self.project.is_empty()).collect()
    }
}

fn existing(path: &str) -> io::Result<PathBuf> {
    fs_err::canonicalize(path)
}

/// Without this check, any other `claude` on the PATH would be measured instead.
fn with_claude(folder: &str) -> io::Result<PathBuf> {
    existing(&format!("{folder}/claude"))?;
    existing(folder)
}

fn at_least<const LEAST: usize>(text: &str) -> Result<usize, String> {
    let number = text.parse().ok().filter(|number| *number >= LEAST);
    number.ok_or(format!("expected a whole number of at least {LEAST}"))
}
