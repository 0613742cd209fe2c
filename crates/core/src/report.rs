//! What agents hand back, and the contracts that say what that must be.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Problem;
use crate::plan::{Context, Draft, TaskSpec};

/// The largest report, as JSON.
pub const MAX_REPORT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contract {
    /// The agent's final message is its report.
    #[default]
    Text,
    Change,
    Plan,
    Review,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "contract", rename_all = "snake_case")]
pub enum Report {
    Text { text: String },
    Change(Change),
    Plan(Proposal),
    Review(Review),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub status: Status,
    pub summary: String,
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub verdict: Verdict,
    pub summary: String,
    #[serde(default)]
    pub findings: Vec<Finding>,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Required,
    Optional,
}

impl Contract {
    const NAMES: [(&str, Self); 4] = [
        ("text", Self::Text),
        ("change", Self::Change),
        ("plan", Self::Plan),
        ("review", Self::Review),
    ];

    pub fn named(name: &str) -> Result<Self, Problem> {
        let known = Self::NAMES.iter().find(|(known, _)| *known == name);
        known
            .map(|(_, contract)| *contract)
            .ok_or_else(|| Problem::unknown("report", name, Self::NAMES.map(|(name, _)| name)))
    }

    /// Planners and reviewers change nothing, whatever tools their files give them.
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::Plan | Self::Review)
    }

    /// The arguments of the `report` tool. Written out, since each byte goes with each request.
    pub fn schema(self) -> Option<Value> {
        let text = |description: &str| json!({ "type": "string", "description": description });
        let list = |description: &str| json!({ "type": "array", "items": { "type": "string" }, "description": description });
        Some(match self {
            Self::Text => return None,
            Self::Change => object(
                &["status", "summary"],
                json!({
                    "status": { "enum": ["done", "blocked"] },
                    "summary": text("If done, a commit message for your whole change: a short imperative line, then why. If blocked, what stops you."),
                }),
            ),
            Self::Plan => object(
                &["summary", "tasks"],
                json!({
                    "summary": text("The approach and the decisions that all tasks share."),
                    "structural": { "type": "boolean", "description": "Changes the architecture or the data model." },
                    "tasks": { "type": "array", "items": object(&["id", "brief", "files"], json!({
                        "id": text("A short slug."),
                        "brief": text("All that its agent needs to know."),
                        "files": list("Every file it may create, change or delete, tests included."),
                        "after": list("Ids of the tasks it builds on."),
                        "role": text("Default: builder."),
                        "check": text("A command that must pass, beside the project's check."),
                    }))},
                }),
            ),
            Self::Review => object(
                &["verdict", "summary", "findings"],
                json!({
                    "verdict": { "enum": ["approve", "changes"] },
                    "summary": { "type": "string" },
                    "findings": { "type": "array", "items": object(&["severity", "text"], json!({
                        "severity": { "enum": ["required", "optional"] },
                        "file": { "type": "string" },
                        "line": { "type": "integer" },
                        "text": { "type": "string" },
                    }))},
                }),
            ),
        })
    }

    /// Reads the arguments of a `report` call. A plan is checked against `context`.
    pub fn read<'a>(
        self,
        arguments: &Value,
        context: impl FnOnce() -> Context<'a>,
    ) -> Result<Report, Problem> {
        #[derive(Deserialize)]
        struct WrittenPlan {
            summary: String,
            tasks: Value,
            structural: Option<bool>,
        }
        if arguments.to_string().len() > MAX_REPORT_BYTES {
            return Err(Problem::new("the report is over 1 MiB").hint("shorten it"));
        }
        let invalid = |error: serde_json::Error| Problem::new(error.to_string());
        let report = match self {
            Self::Text => return Err(Problem::new("your final message is your report")),
            Self::Change => Report::Change(Change::deserialize(arguments).map_err(invalid)?),
            Self::Review => {
                let mut review = Review::deserialize(arguments).map_err(invalid)?;
                if review.required().next().is_some() {
                    review.verdict = Verdict::Changes;
                }
                Report::Review(review)
            }
            Self::Plan => {
                let plan = WrittenPlan::deserialize(arguments).map_err(invalid)?;
                Report::Plan(Proposal {
                    summary: plan.summary,
                    tasks: Draft::from_json(&plan.tasks)?.validate(&context())?,
                    structural: plan.structural.unwrap_or(false),
                })
            }
        };
        if report.summary().trim().is_empty() {
            return Err(Problem::new("`summary` is empty"));
        }
        Ok(report)
    }
}

pub(crate) fn object(required: &[&str], properties: Value) -> Value {
    json!({ "type": "object", "properties": properties, "required": required })
}

impl Report {
    pub fn summary(&self) -> &str {
        match self {
            Self::Text { text } => text,
            Self::Change(Change { summary, .. })
            | Self::Plan(Proposal { summary, .. })
            | Self::Review(Review { summary, .. }) => summary,
        }
    }
}

impl Review {
    pub fn required(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Severity::Required)
    }
}

/// The report in Markdown. A plan shows its ids and files, never the briefs.
impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Review(review) => review.fmt(formatter),
            Self::Plan(plan) => {
                write!(
                    formatter,
                    "{}\n\n{}",
                    plan.summary.trim(),
                    crate::prompt::outline(&plan.tasks)
                )
            }
            other => formatter.write_str(other.summary().trim()),
        }
    }
}

impl fmt::Display for Review {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.summary.trim())?;
        if !self.findings.is_empty() {
            formatter.write_str("\n")?;
        }
        self.findings.iter().try_for_each(|finding| write!(formatter, "\n{finding}"))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "- [{:?}] ", self.severity)?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(formatter, "{file}:{line}: ")?,
            (Some(file), None) => write!(formatter, "{file}: ")?,
            (None, _) => {}
        }
        formatter.write_str(self.text.trim())
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Approve => "approved",
            Self::Changes => "changes requested",
        })
    }
}
