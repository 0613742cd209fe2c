//! Starts, drives and steers runs. It applies the core's decisions, and makes none of its own.
//!
//! There is no daemon. The process that holds a run's lock is its [`Supervisor`]; any other
//! writes a command to the store and wakes it.

pub mod attach;
mod beads;
mod branch_name;
mod clean;
mod clock;
pub mod costs;
mod drive;
pub mod eval;
mod fate;
mod finish;
mod fleet_worker;
mod follow;
mod forge;
mod handoffs;
mod home;
mod host_tools;
pub mod live;
mod lock;
pub mod memory;
pub mod project;
mod pull_request;
mod rehearsal;
pub mod scratch;
mod source;
mod start;
mod status;
mod steer;
mod sync;

use rota_core::{Advice, Problem, RunId};

pub use clean::Cleaning;
pub use drive::{Handle, Observer, Supervisor};
pub use fate::Fate;
pub use finish::{MergeOptions, Merged};
pub use fleet_worker::WorkerOptions;
pub use follow::{Follower, Turn};
pub use home::Home;
pub use host_tools::HostTools;
pub use pull_request::{PullOptions, PullRequest};
pub use rehearsal::Rehearsal;
pub use source::{PlaybookRun, Source};
pub use start::{Request, Started};
pub use status::{Status, TaskStatus};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] Problem),
    /// Nothing is wrong with what was asked, but it cannot be done as things stand.
    #[error(transparent)]
    Refused(Problem),
    /// No fault: a playbook has nothing to work on.
    #[error("{0}")]
    NothingToDo(&'static str),
    #[error("run {0} already has a supervisor")]
    Supervised(RunId),
    #[error(transparent)]
    Store(#[from] rota_store::Error),
    #[error(transparent)]
    Workspace(#[from] rota_workspace::Error),
    #[error(transparent)]
    Sandbox(#[from] rota_sandbox::Error),
    #[error(transparent)]
    Runner(#[from] rota_runner::Error),
    #[error(transparent)]
    Worker(#[from] rota_worker::Error),
    #[error(transparent)]
    Fleet(#[from] rota_fleet::Error),
    #[error(transparent)]
    Forge(#[from] forge::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Advice for Error {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Input(problem) | Self::Refused(problem) => problem.hint.clone(),
            Self::Supervised(run) => Some(format!(
                "follow it with `rota status`, or end it with `rota stop --run {run}`"
            )),
            Self::Store(error) => error.hint(),
            Self::Workspace(error) => error.hint(),
            Self::Sandbox(error) => error.hint(),
            Self::Runner(error) => error.hint(),
            Self::Worker(error) => error.hint(),
            Self::Fleet(error) => error.hint(),
            Self::Forge(error) => Some(error.hint()),
            Self::Io(_) | Self::NothingToDo(_) => None,
        }
    }

    fn is_bad_input(&self) -> bool {
        match self {
            Self::Workspace(error) => error.is_bad_input(),
            Self::Fleet(error) => error.is_bad_input(),
            other => matches!(other, Self::Input(_) | Self::Runner(rota_runner::Error::Config(_))),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;
