//! Reports in Markdown, the same way every time.

use std::fmt::{self, Display};

use serde::Serialize;
use serde_json::Value;

use super::evidence::UNVERIFIED;
use super::{Claim, Evidence, Finding, Fulfilment, Report, Review, Ruling, Verdict};

/// A plan shows its ids and files, never the briefs.
impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let points = |items: &[String]| {
            items.iter().map(|item| format!("- {}", item.trim())).collect::<Vec<_>>()
        };
        let parts = match self {
            Self::Text { .. } | Self::Change(_) => vec![self.summary().trim().to_owned()],
            Self::Review(review) => vec![review.to_string()],
            Self::Setup(found) => vec![
                found.summary.trim().to_owned(),
                section("Setup", Some(&found.setup).filter(|setup| !setup.is_empty())),
                section("Checks", points(&found.checks)),
            ],
            Self::Plan(plan) => {
                vec![plan.summary.trim().to_owned(), crate::prompt::outline(&plan.tasks)]
            }
            Self::Research(research) => vec![
                format!("**Question:** {}", research.question.trim()),
                section("Sources", points(&research.sources)),
                section(
                    "Findings",
                    research
                        .findings
                        .iter()
                        .map(|point| with_evidence(point.text.trim(), &point.evidence)),
                ),
                format!("**Verdict:** {}", research.verdict.trim()),
            ],
            Self::Audit(audit) => {
                let count =
                    |ruling| audit.claims.iter().filter(|claim| claim.verdict == ruling).count();
                let (verified, refuted) = (count(Ruling::Confirmed), count(Ruling::Refuted));
                vec![
                    format!(
                        "{verified} verified, {refuted} refuted, {} unverified.",
                        audit.claims.len() - verified - refuted
                    ),
                    audit.summary.trim().to_owned(),
                    section("Claims", &audit.claims),
                    section("Findings", &audit.findings),
                ]
            }
            Self::Verdict(judgement) => {
                vec![judgement.summary.trim().to_owned(), lines(&judgement.claims)]
            }
            Self::Status(standing) => vec![
                section("Done", points(&standing.done)),
                section("Open", points(&standing.open)),
                format!("**Next step:** {}", standing.next_step.trim()),
            ],
            Self::Custom { value } => {
                let mut fields: Vec<_> = value.as_object().into_iter().flatten().collect();
                fields.sort_by_key(|(name, _)| *name);
                fields.into_iter().map(|(name, value)| custom_field(name, value)).collect()
            }
        };
        out.write_str(&parts.join("\n\n"))
    }
}

fn lines<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join("\n")
}

fn section<T: Display>(title: &str, items: impl IntoIterator<Item = T>) -> String {
    match lines(items).as_str() {
        "" => format!("**{title}:** none"),
        items => format!("**{title}**\n{items}"),
    }
}

fn custom_field(name: &str, value: &Value) -> String {
    let plain = |value: &Value| {
        let mut value = value.clone();
        value.sort_all_objects();
        value.as_str().map_or_else(|| value.to_string(), str::to_owned)
    };
    match value.as_array() {
        Some(items) => section(name, items.iter().map(|item| format!("- {}", plain(item)))),
        None => format!("**{name}:** {}", plain(value)),
    }
}

fn with_evidence(text: &str, evidence: &[Evidence]) -> String {
    evidence.iter().fold(format!("- {text}"), |all, evidence| format!("{all}\n  - {evidence}"))
}

fn place(file: Option<&String>, line: Option<u32>) -> Option<String> {
    file.map(|file| line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
}

fn mark(is_unverified: bool) -> &'static str {
    if is_unverified { UNVERIFIED } else { "" }
}

impl Display for Review {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let answers = self.trial.iter().flat_map(|trial| &trial.criteria);
        let unmet = answers.filter(|answer| answer.status == Fulfilment::Unmet);
        let unmet = unmet
            .map(|it| with_evidence(&format!("Criterion {} is unmet.", it.number), &it.evidence));
        let points = lines(self.findings.iter().map(ToString::to_string).chain(unmet));
        out.write_str(format!("{}\n\n{points}", self.summary.trim()).trim_end())
    }
}

impl Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place =
            place(self.file.as_ref(), self.line).map(|place| place + ": ").unwrap_or_default();
        write!(out, "- [{:?}] {place}{}{}", self.severity, self.text.trim(), mark(self.unverified))
    }
}

impl Display for Claim {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = if self.why.trim().is_empty() {
            String::new()
        } else {
            format!(": {}", self.why.trim())
        };
        out.write_str(&with_evidence(
            &format!("[{}] {}{why}", self.verdict, self.claim.trim()),
            &self.evidence,
        ))
    }
}

impl Display for Evidence {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let command = self.command.as_ref().map(|command| format!("`{command}`"));
        let quote = self
            .quote
            .as_ref()
            .map(|quote| format!("\"{}\"", quote.split_whitespace().collect::<Vec<_>>().join(" ")));
        let parts: Vec<String> =
            [place(self.file.as_ref(), self.line), self.url.clone(), command, quote]
                .into_iter()
                .flatten()
                .collect();
        write!(out, "{}{}", parts.join(": "), mark(self.unverified))
    }
}

impl Display for Ruling {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Approve => "approved",
            Self::Changes => "changes requested",
        })
    }
}

/// Several reviews of one diff as one. Findings at one line become one, at the highest severity.
pub fn merge_reviews<'a>(reviews: impl IntoIterator<Item = (&'a str, &'a Review)>) -> Review {
    let (mut summaries, mut all, mut verdict) = (Vec::new(), Vec::new(), Verdict::Approve);
    for (name, review) in reviews {
        summaries.push(format!("- {name}, {}: {}", review.verdict, review.summary.trim()));
        all.extend(&review.findings);
        if review.verdict == Verdict::Changes {
            verdict = Verdict::Changes;
        }
    }
    all.sort_by_key(|finding| (finding.severity, &finding.file, finding.line));
    let mut findings: Vec<Finding> = Vec::new();
    for finding in all {
        let is_said = |known: &Finding| {
            known
                .text
                .to_lowercase()
                .contains(finding.text.trim().to_lowercase().trim_end_matches('.'))
        };
        let is_same = |known: &&mut Finding| {
            (&known.file, known.line) == (&finding.file, finding.line)
                && (known.line.is_some() || is_said(known))
        };
        match findings.iter_mut().find(is_same) {
            Some(known) if is_said(known) => {}
            // Two faults can share a line, so a finding with different words is appended.
            Some(known) => {
                known.text = format!("{} Also: {}", known.text.trim(), finding.text.trim())
            }
            None => findings.push(finding.clone()),
        }
    }
    Review { verdict, summary: summaries.join("\n"), findings, trial: None }
}
