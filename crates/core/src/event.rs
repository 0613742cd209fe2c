//! The record of a run. Every view is drawn from these.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::board::{RunState, TaskState};
use crate::job::{Activity, CheckRun};
use crate::price::Tokens;
use crate::report::{Report, Review};
use crate::text::{cost, headline, words};
use crate::{CommitId, JobId, Millis, TaskId};

/// How many characters of a text go into its line.
const LINE: usize = 160;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: Millis,
    pub task: Option<TaskId>,
    pub job: Option<JobId>,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Kind {
    Run {
        state: RunState,
        reason: Option<String>,
    },
    Task {
        state: TaskState,
        reason: Option<String>,
    },
    /// An agent's job began, with the role from this source.
    Started {
        role: String,
        source: String,
        model: Option<String>,
    },
    Activity(Activity),
    Usage {
        role: String,
        model: String,
        tokens: Tokens,
        cost_usd: f64,
        /// False if the runner could not say what it cost.
        is_priced: bool,
    },
    Reported {
        report: Report,
    },
    Checked(CheckRun),
    Reviewed {
        reviewer: String,
        commit: CommitId,
        review: Review,
    },
    SentBack {
        why: String,
    },
    Approved {
        by: String,
    },
    Landed {
        commit: CommitId,
    },
    Mail {
        from: String,
        to: String,
        text: String,
    },
    /// It goes into the project's memory. `is_report` if it is a finished task's.
    Remembered {
        role: String,
        text: String,
        sources: Vec<String>,
        is_report: bool,
    },
    Fetched {
        url: String,
        was_cached: bool,
    },
    /// Something that the person should know.
    Notice {
        text: String,
    },
}

impl Kind {
    /// Whether a report was sent back for citing what is not there.
    pub fn rejects_evidence(&self) -> bool {
        matches!(self, Self::Activity(Activity::Noted { text }) if text.starts_with(crate::report::evidence::REFUSAL))
    }

    /// Whether other events tell the same, so that a reader can do without it.
    pub fn is_bookkeeping(&self) -> bool {
        use TaskState::{Ready, Running, Waiting};
        matches!(
            self,
            Self::Task { state: Waiting | Ready | Running, .. }
                | Self::Remembered { is_report: true, .. }
        )
    }

    /// The whole of a text that its line may cut short.
    pub fn body(&self) -> Option<String> {
        match self {
            Self::Activity(
                Activity::Told { text }
                | Activity::Said { text }
                | Activity::Returned { text }
                | Activity::Called { input: text, .. },
            )
            | Self::Mail { text, .. } => Some(text.clone()),
            Self::Reported { report } => Some(report.to_string()),
            Self::Reviewed { review, .. } => Some(Report::Review(review.clone()).to_string()),
            _ => None,
        }
        .filter(|text| headline(text, LINE) != text.trim())
    }
}

/// One line, for a log.
impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |text: &str| headline(text, LINE);
        let with_reason = |state: &dyn fmt::Display, reason: &Option<String>| match reason {
            Some(reason) => format!("{}: {}", words(state), headline(reason, 400)),
            None => words(state),
        };
        formatter.write_str(&match self {
            Self::Run { state, reason } => with_reason(state, reason),
            Self::Task { state, reason } => with_reason(state, reason),
            Self::Started { role, source, model } => {
                format!(
                    "started {role} ({source}) on {}",
                    model.as_deref().unwrap_or("the default model")
                )
            }
            Self::Activity(Activity::Told { text }) => format!("was told: {}", line(text)),
            Self::Activity(Activity::Said { text }) => format!("said: {}", line(text)),
            Self::Activity(Activity::Called { tool, input }) => format!("{tool} {}", line(input)),
            Self::Activity(Activity::Returned { text }) => format!("returned: {}", line(text)),
            Self::Activity(Activity::Refused { tool, input, reason }) => {
                format!("refused {tool} {}: {}", line(input), line(reason))
            }
            Self::Activity(Activity::Noted { text }) | Self::Notice { text } => headline(text, 400),
            Self::Usage { model, tokens, cost_usd, is_priced, .. } => {
                format!(
                    "{model}: {} in, {} out, {}",
                    tokens.prompt(),
                    tokens.output,
                    cost(*cost_usd, !is_priced)
                )
            }
            Self::Reported { report } => format!("reported: {}", line(report.summary())),
            Self::Checked(run) => format!("`{}` {}", line(&run.command), run.result),
            Self::Reviewed { reviewer, review, .. } => {
                format!("{reviewer}: {}: {}", review.verdict, line(&review.summary))
            }
            Self::Mail { from, to, text } => format!("{from} to {to}: {}", headline(text, 400)),
            Self::Remembered { text, .. } => format!("noted: {}", line(text)),
            Self::Fetched { url, was_cached } => {
                format!("fetched {}{}", line(url), if *was_cached { " from the cache" } else { "" })
            }
            Self::SentBack { why } => format!("sent back: {why}"),
            Self::Approved { by } => format!("approved by {by}"),
            Self::Landed { commit } => format!("landed as {}", commit.short()),
        })
    }
}
