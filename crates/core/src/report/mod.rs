//! What agents hand back.

mod contract;
pub mod evidence;
mod render;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

pub use contract::{
    Contract, MAX_REPORT_BYTES, acceptance_schema, list, object, task_schema, text, validate_schema,
};
pub use render::merge_reviews;

use crate::plan::TaskSpec;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "contract", rename_all = "snake_case")]
pub enum Report {
    Text {
        text: String,
    },
    Change(Change),
    Plan(Proposal),
    Review(Review),
    Research(Research),
    Audit(Judgement),
    Verdict(Judgement),
    Status(Standing),
    Setup(SetupReport),
    /// Under a contract from the config.
    Custom {
        value: Value,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub status: Status,
    pub summary: String,
    /// The commit message for the whole task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// What the person should know.
    #[serde(default, deserialize_with = "one_or_many", skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Done,
    Blocked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub summary: String,
    pub tasks: Vec<TaskSpec>,
    /// Whether it changes the architecture or the data model.
    pub structural: bool,
    /// Commands that gate each of its tasks, and all later work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub check: Vec<String>,
    /// What must be observably true in the end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub criteria: Vec<String>,
}

/// How a project is set up and checked, as an agent has found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetupReport {
    pub summary: String,
    #[serde(default)]
    pub setup: String,
    #[serde(deserialize_with = "one_or_many")]
    pub checks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub verdict: Verdict,
    pub summary: String,
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// Only an acceptance has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
}

/// How an acceptance has tried the work out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    #[serde(default)]
    pub criteria: Vec<Answer>,
    /// What the reviewer ran. Rota fills this in.
    #[serde(default)]
    pub commands_run: Vec<String>,
}

/// What became of one criterion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The criterion's place in its list, from 1.
    pub number: usize,
    pub status: Fulfilment,
    #[serde(default)]
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fulfilment {
    Met,
    Unmet,
    NotTried,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approve,
    Changes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub text: String,
    /// Rota did not find the place that it cites.
    #[serde(default)]
    pub unverified: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Required,
    Optional,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Research {
    pub question: String,
    #[serde(deserialize_with = "one_or_many")]
    pub sources: Vec<String>,
    pub findings: Vec<Point>,
    pub verdict: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub text: String,
    #[serde(default)]
    pub evidence: Vec<Evidence>,
}

/// A place in the project, a page, or a command, and what it says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub url: Option<String>,
    pub command: Option<String>,
    pub quote: Option<String>,
    pub unverified: bool,
}

/// A ruling on each of several claims.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub summary: String,
    pub claims: Vec<Claim>,
    #[serde(default)]
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub claim: String,
    pub verdict: Ruling,
    #[serde(default)]
    pub why: String,
    #[serde(default)]
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ruling {
    #[serde(alias = "verified")]
    Confirmed,
    Refuted,
    Unverified,
    Accept,
    Reject,
    NeedsHuman,
}

/// Where a team's work stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    #[serde(deserialize_with = "one_or_many")]
    pub done: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub open: Vec<String>,
    #[serde(alias = "next")]
    pub next_step: String,
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Option::<crate::config::List>::deserialize(deserializer).map(|list| list.unwrap_or_default().0)
}

impl Report {
    pub fn summary(&self) -> &str {
        match self {
            Self::Text { text } => text,
            Self::Change(Change { summary, .. })
            | Self::Plan(Proposal { summary, .. })
            | Self::Setup(SetupReport { summary, .. })
            | Self::Review(Review { summary, .. })
            | Self::Research(Research { verdict: summary, .. })
            | Self::Audit(Judgement { summary, .. })
            | Self::Verdict(Judgement { summary, .. }) => summary,
            Self::Status(standing) => standing.done.first().unwrap_or(&standing.next_step),
            Self::Custom { value } => value["summary"].as_str().unwrap_or("reported"),
        }
    }

    pub fn findings(&self) -> &[Finding] {
        match self {
            Self::Review(review) => &review.findings,
            Self::Audit(judgement) | Self::Verdict(judgement) => &judgement.findings,
            _ => &[],
        }
    }

    /// Whether it finds nothing against what it judged.
    pub fn is_favourable(&self) -> bool {
        match self {
            Self::Review(review) => review.verdict == Verdict::Approve,
            Self::Audit(judgement) | Self::Verdict(judgement) => judgement
                .claims
                .iter()
                .all(|claim| matches!(claim.verdict, Ruling::Confirmed | Ruling::Accept)),
            _ => true,
        }
    }
}

impl Review {
    pub fn required(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Required)
    }
}
