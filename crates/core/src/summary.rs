//! What the person finds when a run has ended: each criterion with its evidence, and all else that
//! they should know. Every view and the pull request show this.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::board::{HoldKind, Origin, Run, Task, TaskKind};
use crate::job::CheckResult;
use crate::report::{Finding, Fulfilment, Review, Severity, Verdict};
use crate::text::{headline, words};

/// How many points of one kind fit on a screen beside the others.
const SHOWN_POINTS: usize = 8;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub criteria: Vec<Criterion>,
    /// What the last acceptance still asks for.
    pub unmet: Vec<String>,
    /// What authors want the person to know.
    pub notes: Vec<String>,
    pub optional_findings: Vec<String>,
    /// The tests that fail with the change, as they did before it.
    pub known_failures: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Criterion {
    pub text: String,
    pub status: Fulfilment,
    pub evidence: Vec<String>,
}

impl Summary {
    /// All but the criteria, each list with its title. None is empty.
    pub fn lists(&self) -> Vec<(&str, &Vec<String>)> {
        let lists = [
            ("Still to fix", &self.unmet),
            ("Notes", &self.notes),
            ("Optional findings", &self.optional_findings),
            ("Known failures, which the base has too", &self.known_failures),
        ];
        lists.into_iter().filter(|(_, points)| !points.is_empty()).collect()
    }

    pub fn new(run: &Run, tasks: &[Task]) -> Self {
        let counted =
            || tasks.iter().filter(|it| !it.is_dropped() && !it.is_held_for(&HoldKind::Cancelled));
        let acceptance = counted().filter_map(Task::acceptance).next_back();
        let mut summary = Self::default();
        if acceptance.is_some() || (!run.goal.criteria.is_empty() && run.tip != run.base) {
            let texts = run.goal.to_answer(&run.title);
            let is_only = texts.len() == 1;
            let answer = |(number, text)| Criterion::new(number, text, acceptance, is_only);
            summary.criteria = (1..).zip(texts).map(answer).collect();
        }
        summary.unmet = acceptance.into_iter().flat_map(Review::required).map(describe).collect();
        for task in counted().filter(|task| task.is_done() && task.origin != Origin::Feedback) {
            summary
                .notes
                .extend(task.notes.iter().map(|note| format!("{}: {}", task.id(), note.trim())));
            let reviewers: BTreeSet<&String> =
                task.reviews.iter().map(|round| &round.reviewer).collect();
            let last = reviewers
                .into_iter()
                .filter_map(|name| task.reviews.iter().rfind(|it| it.reviewer == *name));
            let findings = last.flat_map(|round| &round.review.findings);
            summary.optional_findings.extend(
                findings
                    .filter(|it| it.severity == Severity::Optional)
                    .map(|it| format!("{}: {}", task.id(), describe(it))),
            );
        }
        let dropped = tasks.iter().filter(|task| {
            task.is_dropped() && task.kind == TaskKind::Work && task.incoming.is_none()
        });
        summary.notes.extend(dropped.map(|task| {
            format!("{}: a replan has dropped it: {}", task.id(), headline(&task.spec.brief, 120))
        }));
        let latest = tasks
            .iter()
            .filter(|task| task.landed().is_some())
            .max_by_key(|task| task.phase().done_at());
        for check in latest
            .into_iter()
            .flat_map(Task::checks)
            .filter(|it| it.result == CheckResult::KnownFailures)
        {
            match &check.tests {
                Some(tests) => summary.known_failures.extend(tests.failing.clone()),
                None => summary.known_failures.push(format!("old findings of `{}`", check.command)),
            }
        }
        summary
    }
}

impl Criterion {
    /// A criterion counts as met only with a command that was really run.
    fn new(number: usize, text: String, review: Option<&Review>, is_only: bool) -> Self {
        let trial = review.and_then(|review| review.trial.as_ref());
        let is_approved = review.is_some_and(|review| review.verdict == Verdict::Approve);
        let commands = trial.map_or(&[][..], |trial| &trial.commands_run);
        let (status, evidence) = match trial
            .and_then(|it| it.criteria.iter().find(|answer| answer.number == number))
        {
            Some(answer) => {
                let was_run = answer.evidence.iter().any(|it| {
                    it.command.as_ref().is_some_and(|command| !command.trim().is_empty())
                        && !it.unverified
                });
                let status = if answer.status == Fulfilment::Met && !was_run {
                    Fulfilment::NotTried
                } else {
                    answer.status
                };
                (status, answer.evidence.iter().map(ToString::to_string).collect())
            }
            None if is_approved
                && !commands.is_empty()
                && trial.is_some_and(|it| it.criteria.is_empty()) =>
            {
                let run: Vec<String> =
                    commands.iter().map(|command| format!("`{command}`")).collect();
                (
                    Fulfilment::NotTried,
                    vec![format!(
                        "the reviewer gave no answer, and approved after {}",
                        run.join(", ")
                    )],
                )
            }
            None if is_only && review.is_some() && !is_approved => (Fulfilment::Unmet, Vec::new()),
            None => (Fulfilment::NotTried, Vec::new()),
        };
        Self { text, status, evidence }
    }
}

fn describe(finding: &Finding) -> String {
    let line = finding.to_string();
    line.split_once("] ").map_or(line.clone(), |(_, rest)| rest.to_owned())
}

/// Markdown that reads well as plain text too. It is empty if there is nothing to say.
impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = |text: &str, width| {
            headline(&text.split_whitespace().collect::<Vec<_>>().join(" "), width)
        };
        if !self.criteria.is_empty() {
            writeln!(out, "Criteria:")?;
        }
        for Criterion { text, status, evidence } in &self.criteria {
            writeln!(out, "- {}: {}", words(status), short(text, 300))?;
            evidence.iter().take(2).try_for_each(|it| writeln!(out, "  - {}", short(it, 200)))?;
        }
        let mut has_written = !self.criteria.is_empty();
        for (title, points) in self.lists() {
            writeln!(out, "{}{title}:", if has_written { "\n" } else { "" })?;
            has_written = true;
            points
                .iter()
                .take(SHOWN_POINTS)
                .try_for_each(|it| writeln!(out, "- {}", short(it, 600)))?;
            if points.len() > SHOWN_POINTS {
                writeln!(
                    out,
                    "- and {} more, which `rota status --json` lists",
                    points.len() - SHOWN_POINTS
                )?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Fulfilment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}
