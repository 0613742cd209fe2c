//! A reviewer's first message. The diff follows it. It never holds the author's reasoning.

use std::fmt::{self, Write};

use crate::CommitId;
use crate::board::Task;
use crate::job::{CheckRun, FileChange, NewTests, SetAside};
use crate::plan::TaskSpec;
use crate::report::Review;
use crate::text::some_of;

pub(crate) const ACCEPTANCE_BRIEF: &str = "Try the whole change out, and hold it against the goal.";

const HOW_TO_ACCEPT: &str = "Nobody tries this after you, and your checkout is set up. So run the thing as its user would: the \
     command, the server, the page. Passing tests do not show that it starts. Answer each criterion by its number, with the \
     commands that you ran yourself, word for word; if you cannot try one, say `not_tried`. Then read the goal again: whatever it asks for that the \
     criteria or the work lack is a required finding.";

/// What any reviewer must know beside the change.
pub(crate) struct Background<'a> {
    pub plan: String,
    /// What the person has said, granted or refused.
    pub decisions: Vec<&'a str>,
    /// This reviewer's last review, if it asked for changes.
    pub last_round: Option<&'a Review>,
    /// Only an acceptance has these.
    pub criteria: Option<Vec<String>>,
}

/// One task's work.
pub(crate) struct Submission<'a> {
    pub spec: &'a TaskSpec,
    pub background: Background<'a>,
    pub claim: String,
    pub has_checks: bool,
    pub checks: &'a [CheckRun],
    pub changes: &'a [FileChange],
    pub set_aside: &'a [SetAside],
    pub beyond_forecast: Vec<&'a str>,
    pub new_tests: Option<&'a NewTests>,
    /// Where the run began, if the acceptance is about more than the diff shows.
    pub earlier_work_from: Option<CommitId>,
}

/// For an acceptance that is a task of its own.
pub(crate) fn whole_change(
    background: &Background<'_>,
    checks: &[String],
    landed: &[&Task],
) -> String {
    let mut text = format!(
        "# Review the whole change\n\nEvery task has landed. Look between them too, for pieces that do not fit together.{background}"
    );
    if !checks.is_empty() {
        let _ = write!(
            text,
            "\n\nRota has run these on it, so you need not: {}.",
            some_of(checks.iter().map(|check| format!("`{check}`")))
        );
    }
    for task in landed {
        let idle_tests = task.new_tests().filter(|tests| !tests.passing_before.is_empty());
        let findings = task.reviews.last().into_iter().flat_map(|round| &round.review.findings);
        for point in idle_tests
            .map(ToString::to_string)
            .into_iter()
            .chain(findings.map(|it| it.text.clone()))
        {
            let _ = write!(text, "\n\nNoted on {}: {point}", task.id());
        }
    }
    text
}

pub(crate) fn decisions(decisions: &[&str]) -> String {
    if decisions.is_empty() {
        return String::new();
    }
    let points: String =
        decisions.iter().map(|text| format!("\n- {}", text.replace('\n', "\n  "))).collect();
    format!(
        "\n\n## What the person has decided\n\nThese outrank the brief, the goal and its criteria. Do not undo them or ask for that, and judge a criterion as they have changed it.{points}"
    )
}

impl fmt::Display for Background<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(criteria) = &self.criteria {
            write!(out, "\n\n## Acceptance\n\n{HOW_TO_ACCEPT}\n")?;
            for (number, criterion) in (1..).zip(criteria) {
                write!(out, "\n{number}. {criterion}")?;
            }
        }
        write!(out, "\n\n## The plan\n\n{}{}", self.plan, decisions(&self.decisions))?;
        if let Some(review) = self.last_round {
            write!(
                out,
                "\n\n## The last round\n\nSee first whether this has been dealt with. Do not reopen what it let pass.\n\n{review}"
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Submission<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "# Review the task {}\n\n## Its brief\n\n{}{}",
            self.spec.id, self.spec.brief, self.background
        )?;
        write!(out, "\n\n## The author's claim\n\n{}\n\n## What Rota saw\n", self.claim)?;
        if self.checks.is_empty() && self.has_checks {
            out.write_str(
                "\n- Rota runs the checks meanwhile, and the change lands only if they pass.",
            )?;
        } else if self.checks.is_empty() {
            out.write_str("\n- No check has run.")?;
        }
        for run in self.checks {
            write!(out, "\n- `{}` {}.", run.command, run.result)?;
            if let Some(tests) = run.tests.as_ref().filter(|tests| !tests.lost.is_empty()) {
                write!(
                    out,
                    " These tests passed before, and are now missing or skipped: {}.",
                    tests.lost.join(", ")
                )?;
            }
        }
        if let Some(tests) = self.new_tests {
            write!(out, "\n- {tests}")?;
        }
        if !self.beyond_forecast.is_empty() {
            write!(
                out,
                "\n- The plan did not expect changes to these, so see that the task needs them: {}.",
                self.beyond_forecast.join(", ")
            )?;
        }
        for aside in self.set_aside {
            write!(out, "\n- Not in the diff: {}.", aside.note)?;
        }
        let tests =
            some_of(self.changes.iter().filter(|it| it.touches_old_test()).map(|it| &it.path));
        if !tests.is_empty() {
            write!(out, "\n- Existing tests were changed; see that none was weakened: {tests}.")?;
        }
        if let Some(base) = &self.earlier_work_from {
            write!(
                out,
                "\n- Earlier work has landed. `git diff {}` shows the whole change.",
                base.short()
            )?;
        }
        Ok(())
    }
}
