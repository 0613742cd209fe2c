//! The `claude` runner: the person's own Claude Code, driven over its stream-JSON protocol.

mod command;
mod managed;
mod meter;
mod process;
mod protocol;
mod session;
mod transcript;
mod warm;
mod workplace;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use rota_core::job::{Conversation, Ending};
use rota_core::text::headline;
use semver::Version;

pub use self::managed::Managed;
use self::session::{Session, Stop};
use crate::{Error, JobContext};

/// The version whose protocol Rota is tested against. Older ones let a call through when the
/// check of it fails, and treat relayed text as commands.
pub const OLDEST: Version = Version::new(2, 1, 358);

pub struct Claude {
    pub program: PathBuf,
    pub version: Version,
    /// The sign-in method, as Claude Code names it.
    pub sign_in: String,
    warm: std::sync::Arc<warm::Warm>,
}

impl Claude {
    /// Finds `program`, or `claude`, and checks its version and its sign-in.
    pub fn find(program: Option<&str>) -> Result<Self, Error> {
        let name = program.unwrap_or("claude");
        let program =
            std::path::absolute(which::which(name).map_err(|_| Error::Missing(name.to_owned()))?)?;
        let output = Command::new(&program).arg("--version").stdin(Stdio::null()).output()?;
        let answer = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let claude = Self::from_answer(program, &answer)?;
        Ok(Self { sign_in: claude.ask_sign_in()?, ..claude })
    }

    fn from_answer(program: PathBuf, answer: &str) -> Result<Self, Error> {
        match answer.split_whitespace().next().and_then(|word| Version::parse(word).ok()) {
            Some(version) if version < OLDEST => Err(Error::TooOld(version)),
            Some(version) => {
                Ok(Self { program, version, sign_in: String::new(), warm: Default::default() })
            }
            None => Err(Error::Strange {
                program: program.display().to_string(),
                answer: headline(answer, 200),
            }),
        }
    }

    /// Asks Claude Code from outside the project, since jobs do not get its settings either.
    fn ask_sign_in(&self) -> Result<String, Error> {
        // A key settles the question, and asking Claude Code takes as long as starting a job.
        if std::env::var_os("ANTHROPIC_API_KEY").is_some_and(|key| !key.is_empty()) {
            return Ok("api_key".to_owned());
        }
        let mut command = Command::new(&self.program);
        let output = command
            .args(["--setting-sources", "user", "auth", "status"])
            .current_dir("/")
            .stdin(Stdio::null())
            .output()?;
        let status: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        match status["loggedIn"].as_bool() {
            Some(false) => Err(Error::SignedOut),
            _ => Ok(status["authMethod"].as_str().unwrap_or("unknown").to_owned()),
        }
    }

    pub async fn run(&self, context: &JobContext<'_>) -> Result<Ending, Error> {
        let mut attempt = Attempt {
            conversation: context.job.conversation.clone(),
            note: None,
            was_cut_off: false,
        };
        loop {
            match Session::play(self, context, &attempt).await {
                Ok(ending) | Err(Stop::Ended(ending)) => return Ok(ending),
                Err(Stop::Fault(error)) => return Err(error),
                Err(Stop::Outgrown { cause, .. }) if attempt.note.is_some() => {
                    return Ok(Ending::Failed(cause));
                }
                Err(Stop::Outgrown { note, .. }) => {
                    context.link.note(crate::OUTGROWN);
                    (attempt.conversation, attempt.note) = (Conversation::New, Some(note));
                }
                Err(Stop::CutOff { cause, .. }) if attempt.was_cut_off => {
                    return Ok(Ending::Failed(cause));
                }
                Err(Stop::CutOff { conversation, .. }) => {
                    (attempt.conversation, attempt.was_cut_off) =
                        (Conversation::Continue(conversation), true);
                }
                Err(Stop::ConversationLost) => {
                    context.link.note("its conversation is gone, so a new one starts");
                    attempt.conversation = Conversation::New;
                }
            }
        }
    }
}

/// One start of Claude Code for a job.
pub(crate) struct Attempt {
    conversation: Conversation,
    /// What follows the brief, once the job's first conversation has outgrown its context.
    note: Option<String>,
    was_cut_off: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        let judge = |answer| Claude::from_answer("claude".into(), answer);
        assert!(matches!(judge("2.1.99 (Claude Code)\n"), Err(Error::TooOld(_))));
        assert!(matches!(judge("command not found"), Err(Error::Strange { .. })));
        assert_eq!(judge("2.10.0 (Claude Code)\n").unwrap().version, Version::new(2, 10, 0));
    }
}
