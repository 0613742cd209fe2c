//! Contracts: the schema that a report must meet, and the reading of one against it.

use serde::Deserialize;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Fulfilment, Judgement, Proposal, Report, Review, Ruling, Trial, Verdict};
use crate::Problem;
use crate::plan::{Context, Draft};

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
    Research,
    Audit,
    Verdict,
    Status,
    Setup,
    /// The schema comes from the config, and is stored with the role.
    Custom,
}

impl Contract {
    pub const NAMES: [(&str, Self); 9] = [
        ("text", Self::Text),
        ("change", Self::Change),
        ("plan", Self::Plan),
        ("review", Self::Review),
        ("research", Self::Research),
        ("audit", Self::Audit),
        ("verdict", Self::Verdict),
        ("status", Self::Status),
        ("setup", Self::Setup),
    ];

    pub fn named(name: &str) -> Result<Self, Problem> {
        let known = Self::NAMES.iter().find(|(known, _)| *known == name);
        known
            .map(|(_, contract)| *contract)
            .ok_or_else(|| Problem::unknown("report", name, Self::NAMES.map(|(name, _)| name)))
    }

    /// Agents that plan, lead or judge may change nothing, whatever tools their role files give.
    pub fn is_read_only(self) -> bool {
        matches!(
            self,
            Self::Plan | Self::Review | Self::Audit | Self::Verdict | Self::Status | Self::Setup
        )
    }

    /// The `report` tool's schema. It is written by hand to be short, as every request has it.
    pub fn schema(self) -> Option<Value> {
        let (string, integer) = (json!({ "type": "string" }), json!({ "type": "integer" }));
        let array = |items: Value| json!({ "type": "array", "items": items });
        let findings = array(object(
            &["severity", "text"],
            json!({ "severity": { "enum": ["required", "optional"] }, "file": string, "line": integer, "text": string }),
        ));
        let quote = text("Exact words from the file, page or output. Rota checks files and pages.");
        let evidence = array(object(
            &[],
            json!({ "file": string, "line": integer, "url": string, "command": string, "quote": quote }),
        ));
        let claims = |verdicts: &[&str]| {
            let properties = json!({ "claim": string, "verdict": { "enum": verdicts }, "why": text("One line."), "evidence": evidence });
            array(object(&["claim", "verdict", "evidence"], properties))
        };
        Some(match self {
            Self::Text | Self::Custom => return None,
            Self::Change => object(
                &["status", "summary"],
                json!({
                    "status": { "enum": ["done", "blocked"] },
                    "summary": text("A short imperative line, then what you did and saw. If blocked, what stops you."),
                    "commit": text("The whole task's commit message, in the project's style."),
                    "notes": text("What the person should know, if anything."),
                }),
            ),
            Self::Plan => object(
                &["summary", "tasks"],
                json!({
                    "summary": text("The approach and the decisions that all tasks share."),
                    "structural": { "type": "boolean", "description": "Changes the architecture or the data model." },
                    "tasks": task_schema(),
                    "criteria": list("What must be observably true in the end, one statement each."),
                    "check": list("Only if the project has no check: commands that each task must pass."),
                }),
            ),
            Self::Review => object(
                &["verdict", "summary", "findings"],
                json!({ "verdict": { "enum": ["approve", "changes"] }, "summary": string, "findings": findings }),
            ),
            Self::Research => object(
                &["question", "sources", "findings", "verdict"],
                json!({
                    "question": string,
                    "sources": list("Addresses that were fetched, or paths in the project."),
                    "findings": array(object(&["text", "evidence"], json!({ "text": string, "evidence": evidence }))),
                    "verdict": string,
                }),
            ),
            Self::Audit => object(
                &["summary", "claims"],
                json!({ "summary": string, "claims": claims(&["confirmed", "refuted", "unverified"]), "findings": findings }),
            ),
            Self::Verdict => object(
                &["summary", "claims"],
                json!({ "summary": string, "claims": claims(&["confirmed", "refuted", "unverified", "accept", "reject", "needs-human"]) }),
            ),
            Self::Setup => object(
                &["summary", "setup", "checks"],
                json!({ "summary": string, "setup": text("One shell command that installs all that the checks need.."), "checks": list("Shell commands, each run alone after setup.") }),
            ),
            Self::Status => object(
                &["done", "open", "next_step"],
                json!({ "done": list("Each result, in full."), "open": list("What failed or is unsettled."), "next_step": string }),
            ),
        })
    }

    /// Reads the arguments of a `report` call. A plan is checked against `context`, and a custom
    /// report against `schema`.
    pub fn read<'a>(
        self,
        arguments: &Value,
        schema: Option<&Value>,
        context: impl FnOnce() -> Context<'a>,
    ) -> Result<Report, Problem> {
        #[derive(Deserialize)]
        struct WrittenPlan {
            summary: String,
            tasks: Value,
            structural: Option<bool>,
            check: Option<crate::config::List>,
            criteria: Option<crate::config::List>,
        }
        if arguments.to_string().len() > MAX_REPORT_BYTES {
            return Err(Problem::new("the report is over 1 MiB").hint("shorten it"));
        }
        let report = match self {
            Self::Text => return Err(Problem::new("your final message is your report")),
            Self::Change => Report::Change(typed(arguments)?),
            Self::Research => Report::Research(typed(arguments)?),
            Self::Status => Report::Status(typed(arguments)?),
            Self::Setup => Report::Setup(typed(arguments)?),
            Self::Audit => Report::Audit(judgement(arguments)?),
            Self::Verdict => Report::Verdict(judgement(arguments)?),
            Self::Review => {
                let mut review = Review { trial: None, ..typed(arguments)? };
                if review.required().next().is_some() {
                    review.verdict = Verdict::Changes;
                }
                Report::Review(review)
            }
            Self::Plan => {
                let plan: WrittenPlan = typed(arguments)?;
                let (draft, context) = (Draft::from_json(&plan.tasks)?, context());
                let is_empty = draft.ids().next().is_none() && context.may_be_empty;
                let tasks = if is_empty { Vec::new() } else { draft.validate(&context)? };
                Report::Plan(Proposal {
                    summary: plan.summary,
                    tasks,
                    structural: plan.structural.unwrap_or(false),
                    check: plan.check.unwrap_or_default().filled(),
                    criteria: plan.criteria.unwrap_or_default().filled(),
                })
            }
            Self::Custom => {
                let validator = validator(schema.unwrap_or(&Value::Bool(true)))?;
                validator.validate(arguments).map_err(|error| {
                    Problem::new(format!("at `{}`: {error}", error.instance_path()))
                })?;
                return Ok(Report::Custom { value: arguments.clone() });
            }
        };
        if report.summary().trim().is_empty() {
            return Err(Problem::new("the report says nothing"));
        }
        Ok(report)
    }
}

fn typed<'a, T: Deserialize<'a>>(arguments: &'a Value) -> Result<T, Problem> {
    T::deserialize(arguments).map_err(|error| Problem::new(error.to_string()))
}

/// Reads a judgement, and withdraws each ruling whose evidence is missing or unverified.
fn judgement(arguments: &Value) -> Result<Judgement, Problem> {
    let mut judgement: Judgement = typed(arguments)?;
    if judgement.claims.is_empty() {
        return Err(Problem::new("`claims` is empty"));
    }
    for claim in judgement.claims.iter_mut().filter(|claim| {
        claim.evidence.is_empty() || claim.evidence.iter().any(|evidence| evidence.unverified)
    }) {
        claim.verdict = match claim.verdict {
            Ruling::Confirmed | Ruling::Refuted | Ruling::Unverified => Ruling::Unverified,
            Ruling::Accept | Ruling::Reject | Ruling::NeedsHuman => Ruling::NeedsHuman,
        };
    }
    Ok(judgement)
}

fn validator(schema: &Value) -> Result<jsonschema::Validator, Problem> {
    jsonschema::validator_for(schema)
        .map_err(|error| Problem::new(format!("this is not a JSON Schema: {error}")))
}

/// Whether `schema` can be a contract.
pub fn validate_schema(schema: &Value) -> Result<(), Problem> {
    validator(schema)?;
    if schema["type"] == "object" {
        Ok(())
    } else {
        Err(Problem::new("a contract's schema must have `\"type\": \"object\"`"))
    }
}

/// A review that answers each criterion too.
pub fn acceptance_schema() -> Value {
    let evidence = object(
        &["command"],
        json!({ "command": text("As you ran it. Rota checks that."), "quote": text("The words of its output that show the result.") }),
    );
    let answer = json!({
        "number": { "type": "integer" },
        "status": { "enum": ["met", "unmet", "not_tried"] },
        "evidence": { "type": "array", "items": evidence },
    });
    let mut schema = Contract::Review.schema().unwrap_or_default();
    schema["required"] = json!(["verdict", "summary", "criteria"]);
    schema["properties"]["criteria"] =
        json!({ "type": "array", "items": object(&["number", "status"], answer) });
    schema
}

impl Review {
    /// Adds what an acceptance has said of its `count` criteria. One that is unmet asks for changes.
    pub(crate) fn add_trial(&mut self, arguments: &Value, count: usize) -> Result<(), Problem> {
        let trial: Trial = typed(arguments)?;
        if let Some(answer) = trial.criteria.iter().find(|it| !(1..=count).contains(&it.number)) {
            let problem = Problem::new(format!("there is no criterion {}", answer.number));
            return Err(problem.hint(format!(
                "they are numbered from 1 to {count}; report anything else as a finding"
            )));
        }
        if trial.criteria.iter().any(|answer| answer.status == Fulfilment::Unmet) {
            self.verdict = Verdict::Changes;
        }
        self.trial = Some(trial);
        Ok(())
    }
}

pub fn task_schema() -> Value {
    let properties = json!({
        "id": text("A short slug."),
        "brief": text("All that its agent needs to know."),
        "files": list("The files it is expected to change, tests included."),
        "after": list("Ids of the tasks it builds on."),
        "role": text("Default: builder."),
        "check": text("A command that must pass, beside the project's check."),
    });
    json!({ "type": "array", "items": object(&["id", "brief"], properties) })
}

pub fn object(required: &[&str], properties: Value) -> Value {
    json!({ "type": "object", "properties": properties, "required": required })
}

pub fn text(description: &str) -> Value {
    json!({ "type": "string", "description": description })
}

pub fn list(description: &str) -> Value {
    json!({ "type": "array", "items": { "type": "string" }, "description": description })
}
