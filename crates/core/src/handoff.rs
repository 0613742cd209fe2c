//! `plan.md`, `done.md` and `review.md`: each hand-off, written for people to read.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::board::{Preview, Run, Task, TaskKind, TaskState};
use crate::job::{CheckResult, FileChange};
use crate::report::{Contract, Report, merge_reviews};
use crate::text::{cost, count, fenced, headline, usd};

impl Preview {
    /// ``3 tasks, 7 files, check `cargo test`, about $0.90 to $2.40``
    pub fn headline(&self) -> String {
        let files: BTreeSet<&String> =
            self.tasks.iter().flat_map(|task| &task.spec.files).collect();
        let mut parts = vec![count(self.tasks.len(), "task")];
        parts.extend((!files.is_empty()).then(|| count(files.len(), "file")));
        if self.tasks.iter().any(|task| task.can_write) {
            parts.push(match self.checks.first() {
                Some(check) => format!("check `{check}`"),
                None if self.tasks.iter().any(|task| task.spec.check.is_some()) => {
                    "only the tasks' own checks".to_owned()
                }
                None => "unchecked".to_owned(),
            });
        }
        let source = if self.is_from_history { ", by earlier runs" } else { "" };
        parts.push(format!("about {} to {}{source}", usd(self.low_usd), usd(self.high_usd)));
        parts.join(", ")
    }

    pub fn warnings(&self) -> Vec<String> {
        let over = (self.high_usd > self.budget_left_usd).then(|| {
            format!(
                "the estimate exceeds the {} left in the budget; at the cap the run pauses",
                usd(self.budget_left_usd)
            )
        });
        let doubts = (!self.doubts.is_empty()).then(|| {
            format!("a team may not pay here: {}; `--solo` uses one agent", self.doubts.join("; "))
        });
        over.into_iter().chain(doubts).collect()
    }
}

pub fn plan(preview: &Preview) -> String {
    let mut out = format!("# Plan\n\n{}.\n", preview.headline());
    if !preview.summary.is_empty() {
        let _ = writeln!(out, "\n{}", preview.summary.trim());
    }
    if !preview.criteria.is_empty() {
        let _ = write!(
            out,
            "\nIn the end:\n{}\nHow it is checked:\n",
            bullets(preview.criteria.clone())
        );
    }
    let mut facts: Vec<String> =
        preview.setup.iter().map(|setup| format!("Setup: `{setup}`")).collect();
    facts.extend(preview.checks.iter().map(|check| format!("Check: `{check}`")));
    facts.extend(preview.depth.map(|depth| format!("Review: {}", depth.describe())));
    out.push_str(&bullets(facts));
    for task in &preview.tasks {
        let spec = &task.spec;
        let _ = writeln!(out, "\n## {} ({})\n\n{}", spec.id, spec.role, spec.brief);
        let after: Vec<String> = spec.after.iter().map(ToString::to_string).collect();
        let lists = [("Files", &spec.files), ("After", &after), ("Reviewed by", &task.reviewers)];
        let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
        let facts = lists.map(|(name, items)| format!("{name}: {}", items.join(", ")));
        let check = spec.check.iter().map(|check| format!("Check: `{check}`"));
        out.push_str(&bullets(facts.chain(check)));
    }
    out
}

/// The author's claim, beside what Rota itself saw.
pub fn done(task: &Task) -> String {
    let mut out =
        format!("# {}: {}\n\n{}\n", task.id(), task.state, task.claim().unwrap_or_default());
    if !task.notes.is_empty() {
        let _ = write!(out, "\n## Notes\n{}", bullets(task.notes.clone()));
    }
    if task.can_write {
        let _ = writeln!(out, "\n## Files changed\n\n{}", change_summary(task.changes()));
        let files =
            task.changes().iter().map(|c| format!("{} (+{} -{})", c.path, c.added, c.removed));
        out.push_str(&bullets(files));
        let set_aside = task.work().into_iter().flat_map(|work| &work.set_aside);
        out.push_str(&bullets(set_aside.map(|aside| aside.note.clone())));
    }
    if task.can_write || !task.checks().is_empty() {
        out.push_str("\n## Checks\n");
        if task.checks().is_empty() {
            out.push_str("\nThis work is unchecked.\n");
        }
        out.extend(task.new_tests().map(|tests| format!("\n{tests}\n")));
        for run in task.checks() {
            let _ = writeln!(out, "\n`{}` {}.", run.command, run.result);
            if !run.output.trim().is_empty() {
                let lines: Vec<&str> = run.output.trim_end().lines().collect();
                let shown = if run.result == CheckResult::Passed { 8 } else { lines.len() };
                let tail = lines[lines.len().saturating_sub(shown)..].join("\n");
                let _ = writeln!(out, "\n{}", fenced("", &tail));
            }
        }
    }
    out
}

pub fn review(task: &Task) -> String {
    let mut out = format!("# Review of {}\n", task.id());
    for (number, round) in (1..).zip(&task.reviews) {
        let (reviewer, review, commit) = (&round.reviewer, &round.review, round.commit.short());
        let _ = writeln!(out, "\n## Round {number}: {}, by {reviewer} at {commit}", review.verdict);
        let _ = writeln!(out, "\n{review}");
    }
    out
}

/// What a run has to say beyond its changes: the reports that no other task has taken up.
pub fn final_report(tasks: &[Task]) -> Option<String> {
    let others = tasks.iter().filter(|task| task.kind != TaskKind::Acceptance);
    let earlier: BTreeSet<_> = others.flat_map(|task| &task.spec.after).collect();
    let is_last = |task: &&Task| {
        let is_for_reading = task.landed().is_none()
            && task.contract != Contract::Plan
            && task.kind != TaskKind::Acceptance;
        task.state == TaskState::Done
            && is_for_reading
            && task.parent.is_none()
            && !earlier.contains(task.id())
    };
    let last: Vec<&Task> = tasks.iter().filter(is_last).collect();
    let reviews: Vec<_> = last
        .iter()
        .filter_map(|task| match task.report() {
            Some(Report::Review(review)) => Some((task.id().as_str(), review)),
            _ => None,
        })
        .collect();
    let titled = |task: &&Task| {
        let title = headline(&task.spec.brief, 120);
        format!("## {}: {title}\n\n{}", task.id(), task.claim().unwrap_or_default())
    };
    match last.as_slice() {
        [] => None,
        [only] => only.claim(),
        _ if reviews.len() == last.len() => Some(merge_reviews(reviews).to_string()),
        several => Some(several.iter().map(titled).collect::<Vec<_>>().join("\n\n")),
    }
}

/// `7 files, +212 -9`
pub fn change_summary(changes: &[FileChange]) -> String {
    let added: u64 = changes.iter().map(|change| change.added).sum();
    let removed: u64 = changes.iter().map(|change| change.removed).sum();
    format!("{}, +{added} -{removed}", count(changes.len(), "file"))
}

/// A list with a blank line before it, or nothing.
fn bullets(items: impl IntoIterator<Item = String>) -> String {
    let list: String = items.into_iter().map(|item| format!("- {item}\n")).collect();
    if list.is_empty() { list } else { format!("\n{list}") }
}

/// What the planners have said, or else what the first author has.
pub(crate) fn plan_summary(run: &Run, tasks: &[Task]) -> String {
    let plans = tasks.iter().filter(|task| task.contract == Contract::Plan && !task.is_dropped());
    let plan = plans.filter_map(Task::claim).reduce(|all, plan| format!("{all}\n\n{plan}"));
    let first = || tasks.iter().find(|task| task.landed().is_some()).map(Task::first_summary);
    plan.or_else(first).unwrap_or_else(|| run.title.clone())
}

/// Each task with its checks and reviews.
pub(crate) fn task_records(tasks: &[Task]) -> String {
    let mut out = String::new();
    for task in tasks.iter().filter(|task| task.contract != Contract::Plan && !task.is_dropped()) {
        let spent = cost(task.spending.usd, task.spending.has_unknown);
        let _ = writeln!(out, "\n## {}: {}, {spent}", task.id(), task.state);
        let _ = writeln!(
            out,
            "\n{}",
            task.report().map_or_else(|| task.note(), |_| task.first_summary())
        );
        let unchecked =
            (task.can_write && task.checks().is_empty()).then(|| "Unchecked".to_owned());
        let checks =
            task.checks().iter().map(|run| format!("Check `{}` {}", run.command, run.result));
        let reviews = task.reviews.iter().map(|round| {
            let summary = headline(&round.review.summary, 300);
            format!("Review by {}: {}. {summary}", round.reviewer, round.review.verdict)
        });
        out.push_str(&bullets(unchecked.into_iter().chain(checks).chain(reviews)));
    }
    out
}

pub(crate) fn total_cost(run: &Run, tasks: &[Task]) -> String {
    let spent = cost(run.cost_usd, tasks.iter().any(|task| task.spending.has_unknown));
    format!("\n## Cost\n\n{spent} in all, in Rota run {}.\n", run.id)
}
