//! Runs jobs on other machines. NATS JetStream queues, stores and authenticates.
//!
//! A run's [`Dispatcher`] queues a ticket for each job. A [`FleetWorker`] takes one, claims the job,
//! and carries it out with the same [`rota_worker::Worker`] that a local run uses.

mod address;
mod connection;
mod dispatch;
mod files;
mod parcel;
mod presence;
mod queue;
mod run_files;
mod streams;
mod wire;
mod worker;

use rota_core::{Advice, Problem};
use sha2::{Digest, Sha256};

pub use connection::Fleet;
pub use dispatch::{BoardCallback, DispatchSettings, Dispatcher, JobUpdate};
pub use wire::version;
pub use worker::{Controls, FleetWorker, WorkerSetup};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] Problem),
    #[error("cannot connect to {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("cannot set up JetStream on {address}: {cause}")]
    NoJetStream { address: String, cause: String },
    #[error("the fleet's server refuses: {0}")]
    Refused(String),
    #[error("the fleet's store has no room for a file of {megabytes} MB: {cause}")]
    Full { megabytes: u64, cause: String },
    /// A failure that may be temporary, so it is worth a retry.
    #[error("the fleet's server does not answer: {0}")]
    Nats(String),
    #[error("{0}")]
    Invalid(String),
    #[error("the job was called off")]
    CalledOff,
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Workspace(#[from] rota_workspace::Error),
    #[error(transparent)]
    Worker(#[from] rota_worker::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Advice for Error {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Input(problem) => problem.hint.clone(),
            Self::Unreachable { .. } => {
                Some(format!("check the address; {}", address::HOW_TO_SIGN_IN))
            }
            Self::NoJetStream { .. } => {
                Some("start `nats-server` with `--jetstream`; a cluster needs three nodes".into())
            }
            Self::Refused(_) => Some(
                "docs/fleet.md lists the subjects, streams and room that the account needs".into(),
            ),
            Self::Full { .. } => Some(format!(
                "give the stream {} a larger `max_bytes`, or purge it while no run is going; then `rota resume`",
                streams::FILES
            )),
            Self::Workspace(error) => error.hint(),
            Self::Worker(error) => error.hint(),
            _ => None,
        }
    }

    fn is_bad_input(&self) -> bool {
        matches!(self, Self::Input(_))
    }
}

type Result<T> = std::result::Result<T, Error>;

fn nats(error: impl std::fmt::Display) -> Error {
    Error::Nats(error.to_string())
}

/// A short name for a text, fit for a file or a subject.
fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}

fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Locks a mutex even if it is poisoned. That is safe, since no change here has two steps.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
