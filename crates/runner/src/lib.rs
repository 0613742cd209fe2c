//! What plays a role. A runner drives a model through one job; [`referee::Referee`] holds it to
//! the job's policy, limits and contract, the same way for every runner.

mod acp;
mod api;
mod capture;
mod claude;
mod context;
mod link;
mod referee;
mod runners;
mod web;

pub use capture::Captured;
pub use claude::Managed;
pub use context::JobContext;
pub use link::Link;
pub use runners::Runners;

/// An error with its causes, which is where an HTTP client says what went wrong.
fn causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Why a job failed, when the model refused to go on.
const OUTGROWN: &str =
    "its conversation has outgrown the model's context, so it starts again from its saved work";
const REFUSAL: &str = "the model declined to go on; reword the task, or give it to another model";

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
    #[error("the model cannot be used: {0}")]
    Refused(String),
    #[error("Claude Code did not start as it was told to: {0}")]
    Unconfined(String),
    #[error(
        "a managed setting replaces CLAUDE_CODE_SHELL_PREFIX, so Claude Code would run commands outside the sandbox"
    )]
    NoLauncher,
    #[error("Claude Code does not start: {0}")]
    WillNotStart(String),
    #[error("{0}, and ANTHROPIC_API_KEY is not set")]
    NoRunner(Box<Error>),
    #[error("the API runner needs a key in {0}")]
    NoKey(String),
    #[error("the ACP agent `{0}` is not installed")]
    NoAgent(String),
    #[error(transparent)]
    Config(#[from] rota_core::Problem),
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
            Self::SignedOut => "run `claude auth login`".to_owned(),
            Self::Refused(_) => "fix the sign-in or the credit, then `rota resume`".to_owned(),
            Self::NoLauncher => "ask your administrator to remove it, or pass `--runner api`".to_owned(),
            Self::Unconfined(_) | Self::WillNotStart(_) => "a managed setting or a newer Claude Code may be the cause; see `rota doctor`".to_owned(),
            Self::NoRunner(error) => format!("{}; or set that key, to use the API directly. `rota demo` needs neither", error.hint().unwrap_or_default()),
            Self::NoKey(_) => "set it, or map `opus`, `sonnet` and `haiku` to other models under [models] in your config".to_owned(),
            Self::NoAgent(_) => "install it, or set its `command` under [agents] in your config".to_owned(),
            Self::Config(problem) => return problem.hint.clone(),
            Self::Io(_) => return None,
        })
    }
}
