//! Holds one job to its policy, limits and contract, whichever runner plays it.

mod calls;
mod ending;
mod hook_scripts;
mod hooks;
mod mcp;
mod team;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use rota_core::guidance::Section;
use rota_core::job::{Activity, Answer, Ending, Signal};
use rota_core::price::{Cost, Tokens};
use rota_core::text::head;
use serde_json::Value;
use tokio::time::Instant;

pub use self::calls::{ToolCall, split_glob};
pub use self::ending::Next;
pub use self::mcp::{Rpc, SERVER, rpc_result};
use crate::JobContext;

/// How team tools are named to an agent under Claude Code, and to hooks everywhere.
pub const TEAM_PREFIX: &str = "mcp__rota__";

/// How much of a call's input or of a message goes into the log.
const LOGGED_BYTES: usize = 4_000;

/// What a tool call gives the agent: a result, or an error.
pub type Said = Result<String, String>;

/// The ending for a job whose agent has said nothing for this long.
pub fn stalled(silence: Duration) -> Ending {
    Ending::Stalled(format!("was silent for {} s", silence.as_secs()))
}

pub struct Referee<'a> {
    context: &'a JobContext<'a>,
    pub deadline: Instant,
    replies: u32,
    last_call: (String, Value),
    repeats: u32,
    was_reminded: bool,
    was_told_of_citations: bool,
    was_told_of_repository: bool,
    /// The shell commands that the agent has run in this job.
    pub commands: Vec<String>,
    /// The hosts whose refusal the agent has been told of.
    refused_hosts: BTreeSet<String>,
    /// The instructions about files that the agent has not touched yet.
    unread_guidance: Vec<&'a Section>,
    /// What hooks have said before a call, for the agent to read with its result.
    pending_notes: Vec<String>,
    hook_blocks: u32,
    /// The board has said that the tools of the latest reply must not run.
    is_halted: bool,
    is_waiting: bool,
    has_reported: bool,
    has_unseen_failure: bool,
    /// The ids of the latest reply's calls that were not let through.
    refused: Vec<String>,
    /// Set once the job must make no further model call.
    ending: Option<Ending>,
    /// A valid report that is held back until the reply's other calls and the hooks have run.
    early_report: Option<Value>,
    /// The team tools' answers by call id, so that a repeated call has no second effect.
    answers: HashMap<String, Said>,
    /// The mail that came while the job ran.
    mail: Vec<String>,
    /// The conversation's id. Hooks are given this and `transcript`.
    pub conversation: String,
    transcript: PathBuf,
}

impl<'a> Referee<'a> {
    pub fn new(context: &'a JobContext<'a>) -> Self {
        Self {
            context,
            deadline: Instant::now() + context.job.limits.time,
            replies: 0,
            last_call: Default::default(),
            repeats: 0,
            was_reminded: false,
            was_told_of_citations: false,
            was_told_of_repository: false,
            commands: Vec::new(),
            refused_hosts: BTreeSet::new(),
            unread_guidance: context.job.local_guidance.iter().collect(),
            pending_notes: Vec::new(),
            hook_blocks: 0,
            is_halted: false,
            is_waiting: false,
            has_reported: false,
            has_unseen_failure: false,
            refused: Vec::new(),
            ending: None,
            early_report: None,
            answers: HashMap::new(),
            mail: Vec::new(),
            conversation: String::new(),
            transcript: PathBuf::new(),
        }
    }

    pub fn is_over(&self) -> bool {
        self.ending.is_some()
    }

    /// Waits until the job is cancelled or reaches its deadline, and returns its ending.
    pub async fn interruption(&self) -> Ending {
        let deadline = tokio::time::sleep_until(self.deadline);
        if self.context.cancel.run_until_cancelled(deadline).await.is_none() {
            return Ending::Yielded;
        }
        let seconds = self.context.job.limits.time.as_secs();
        Ending::Exhausted(format!("reached its time limit of {seconds} s"))
    }

    /// Books a model reply, before any of its tools runs.
    pub async fn bill(&mut self, model: String, tokens: Tokens, cost: Cost) {
        self.replies += 1;
        self.has_unseen_failure = false;
        self.refused.clear();
        self.is_halted |=
            self.context.link.ask(Signal::Usage { model, tokens, cost }).await != Some(Answer::Go);
        self.ending = self.ending.take().or_else(|| self.limit());
    }

    /// Bills a reply that broke off. It is no sign that the API works, and it is no turn.
    pub async fn bill_broken(&mut self, model: String, tokens: Tokens) {
        self.is_halted |=
            self.context.link.ask(Signal::SideUsage { model, tokens }).await != Some(Answer::Go);
        self.ending = self.ending.take().or_else(|| self.limit());
    }

    /// What an agent must be told when its conversation starts again from the brief.
    pub fn fresh_start(&self) -> String {
        [vec![rota_core::prompt::OUTGROWN.to_owned()], self.mail.clone()].concat().join("\n\n")
    }

    /// The job's ending if it may not have another reply: it is halted, or out of turns.
    fn limit(&self) -> Option<Ending> {
        let turns = self.context.job.limits.turns;
        if self.is_halted {
            return Some(Ending::Yielded);
        }
        (self.replies >= turns)
            .then(|| Ending::Exhausted(format!("reached its limit of {turns} turns")))
    }

    pub fn said(&self, text: &str) {
        if !text.trim().is_empty() {
            self.context.link.show(Activity::Said { text: head(text, LOGGED_BYTES).to_owned() });
        }
    }

    /// Sends a signal to the board for the agent, and returns the answer as a tool result.
    async fn ask(&self, signal: Signal) -> Said {
        match self.context.link.ask(signal).await {
            Some(Answer::Text(text)) => Ok(text),
            Some(Answer::Go) => Ok("Received.".to_owned()),
            Some(Answer::Refused(reason)) => Err(reason),
            Some(Answer::Stop) | None => {
                Err("The run is pausing, so this call had no effect.".to_owned())
            }
        }
    }

    /// Appends any new mail to `text`.
    async fn with_mail(&mut self, text: String) -> String {
        let mail = self.ask(Signal::Collect).await.unwrap_or_default();
        self.mail.extend(Some(mail.clone()).filter(|mail| !mail.is_empty()));
        [text, mail].join("\n\n").trim().to_owned()
    }
}
