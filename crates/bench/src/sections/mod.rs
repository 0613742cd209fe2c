//! What can be measured.

mod graph;
mod idle;
mod job;
mod project;
mod repo;
mod scale;
mod slow;
mod store;
mod wide;

use crate::Result;
use crate::options::Options;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Section {
    /// Eight reviewed tasks with a slow setup, check and model, beside one Claude Code and subagents
    Slow,
    /// The start of a second run on one commit, and the disk that a run keeps
    Reuse,
    /// Four tasks in each repository of --project, cold and warm
    Project,
    /// Twelve tasks, beside Agent Teams and subagents
    Job,
    /// A dependency graph on a slow model, against its critical path
    Graph,
    /// Many tasks and many agents
    Scale,
    /// A large repository, against bare git commands
    Repo,
    /// Commands on a full store, against an empty one
    Store,
    /// The CPU of a waiting run
    Idle,
    /// Each playbook and interface, on small and large inputs
    Wide,
}

impl Section {
    /// Returns Markdown.
    pub fn measure(self, options: &Options) -> Result<String> {
        let (title, tables) = match self {
            Self::Slow => ("Eight reviewed tasks in a slow project", slow::measure(options)?),
            Self::Reuse => ("Another run on the same commit", slow::reuse::measure(options)?),
            Self::Project => ("Real projects, on `claude`", project::measure(options)?),
            Self::Job => ("Twelve tasks, four at a time", job::measure(options)?),
            Self::Graph => ("A dependency graph at 1 s a reply", graph::measure(options)?),
            Self::Scale => ("Many tasks and agents, on `api`", scale::measure(options)?),
            Self::Repo => ("A large repository, on `api`", repo::measure(options)?),
            Self::Store => ("A full store", store::measure(options)?),
            Self::Idle => ("A waiting run", idle::measure(options)?),
            Self::Wide => ("Small and large inputs, on `api`", wide::measure(options)?),
        };
        Ok(format!("### {title}\n\n{tables}"))
    }
}
