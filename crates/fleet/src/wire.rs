//! What supervisors and workers say to each other, and on which subjects.

use rota_core::job::{Answer, Job, Outcome, SetAside, Signal};
use rota_core::{CommitId, JobId, RunId};
use serde::{Deserialize, Serialize};

use crate::files::StoredFile;
use crate::parcel::Parcel;

/// Goes up with any change to these messages, or to a [`Job`].
const PROTOCOL: u32 = 4;

/// `JOBS.QUEUE.RUN.JOB` holds a [`Ticket`].
pub(crate) const JOBS: &str = "rota.jobs";
/// `NEWS.RUN.JOB` holds [`Letter`]s.
pub(crate) const NEWS: &str = "rota.news";
/// Names a queue that has a new ticket, so that idle workers need not wait for their next look.
pub(crate) const BELL: &str = "rota.bell";
/// Below it are a file's id and the offset of a chunk.
pub(crate) const FILES: &str = "rota.files";

/// The version that both sides must share. A debug build can pose as another, for tests.
pub fn version() -> String {
    match std::env::var("ROTA_FLEET_VERSION") {
        Ok(posed) if cfg!(debug_assertions) => posed,
        _ => format!("{} (protocol {PROTOCOL})", env!("CARGO_PKG_VERSION")),
    }
}

pub(crate) fn claims(supervisor: &str) -> String {
    format!("rota.claims.{supervisor}")
}

pub(crate) fn news(run: &str, job: JobId) -> String {
    format!("{NEWS}.{run}.{job}")
}

/// Where the holder of a claim gets its [`Reply`]s.
pub(crate) fn replies(claim: &str) -> String {
    format!("rota.replies.{claim}")
}

/// Stands for a job in a queue. It may be delivered twice, since only one claim is granted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub supervisor: String,
    pub job: JobId,
}

/// Asks for a job. The answer is a packed [`Order`], or nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub id: String,
    pub job: JobId,
    /// The worker's process.
    pub process: String,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    pub job: Job,
    pub origin: Origin,
    /// A recap of the task so far, for an agent whose conversation is on another worker.
    pub recap: String,
}

/// The run that a job belongs to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// One person's copy of one project. Its runs share worktrees and history on a worker.
    pub project: String,
    pub run: RunId,
    /// The run's folder on the supervisor's machine, which prompts and commands may name.
    pub folder: String,
    /// The run's base commit, followed by the commits of its submodules.
    pub foundation: Vec<CommitId>,
}

impl Origin {
    /// A name for the run that is unique across all the fleet's projects.
    pub fn key(&self) -> String {
        format!("{}-{}", self.project, self.run)
    }
}

/// A worker's message. A job's letters count from 1, so that each is taken once and in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Letter {
    pub claim: String,
    pub job: JobId,
    pub number: u32,
    pub wants_reply: bool,
    /// Holds [`News`].
    pub parcel: Parcel,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum News {
    WantsRunFiles,
    WantsCommits {
        wanted: Vec<CommitId>,
        known: Vec<CommitId>,
    },
    Signal(Signal),
    Saved {
        commit: CommitId,
        bundle: StoredFile,
        set_aside: Vec<SetAside>,
    },
    Ended {
        outcome: Outcome,
        /// Whether the agent's last files were sent.
        is_saved: bool,
        /// For a check: the tree that it ran on, and the log of each run.
        tree: Option<String>,
        logs: Vec<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Reply {
    /// The reply to the letter with this number. It holds a [`Response`].
    To(u32, Parcel),
    CallOff,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Response {
    Answer(Answer),
    RunFiles(crate::run_files::RunFiles),
    /// The name of a git bundle in the object store.
    Bundle(StoredFile),
}
