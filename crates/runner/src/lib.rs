//! What plays a role. A runner drives a model through one job; [`referee::Referee`] holds it to
//! the job's policy, limits and contract, the same way for every runner.

pub mod claude;
mod link;
mod referee;

use std::path::PathBuf;

use rota_core::job::AgentJob;
use rota_sandbox::{Cell, Host, Keeper};
use tokio_util::sync::CancellationToken;

pub use link::{Link, Post};

/// A job, and the place that is ready for it.
pub struct Stage<'a> {
    pub job: &'a AgentJob,
    /// The first message of a new conversation.
    pub opening: String,
    /// The next message of one that goes on.
    pub follow_up: String,
    pub tree: PathBuf,
    /// The agent's working directory.
    pub folder: PathBuf,
    pub temp: PathBuf,
    pub git_view: PathBuf,
    /// For the runner's own files; out of the agent's reach.
    pub control: PathBuf,
    pub cell: Cell,
    /// The definitions of the MCP servers that the job may use.
    pub mcp_servers: serde_json::Map<String, serde_json::Value>,
    pub host: &'a Host,
    pub keeper: &'a Keeper,
    pub link: &'a Link,
    pub cancel: &'a CancellationToken,
}

/// Something that stops every agent, not just this one.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Claude Code is not installed: there is no `{0}` to run")]
    Missing(String),
    #[error("Claude Code {0} is too old")]
    TooOld(semver::Version),
    #[error("`{program}` does not answer as Claude Code does: {answer}")]
    Strange { program: String, answer: String },
    #[error("Claude Code is not signed in")]
    SignedOut,
    #[error("Claude Code cannot use the API: {0}")]
    Refused(String),
    #[error("Claude Code did not start as it was told to: {0}")]
    Unconfined(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl rota_core::Advice for Error {
    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Missing(_) | Self::Strange { .. } => {
                "install it with `npm install -g @anthropic-ai/claude-code`, or set `claude` in your config".to_owned()
            }
            Self::TooOld(_) => format!("Rota needs {} or later; run `claude update`", claude::OLDEST),
            Self::SignedOut => "run `claude auth login`, or set ANTHROPIC_API_KEY".to_owned(),
            Self::Refused(_) => "fix the sign-in or the credit, then `rota resume`".to_owned(),
            Self::Unconfined(_) => "a managed setting or a newer Claude Code may be the cause; see `rota doctor`".to_owned(),
            Self::Io(_) => return None,
        })
    }
}
