//! What a planner is told when its plan is stuck.

use std::fmt::Write;

use crate::board::Task;
use crate::text::{fenced, head, some_of};

pub(crate) const REPLAN_BRIEF: &str = "A task of your plan is stuck. Find out why; your checkout has all that has landed. Then report \
     all the remaining work as `tasks`, within the same goal. A task that you list under its old id keeps its work and its check, \
     and starts again with your new brief. One that you leave out is dropped, and its check goes to your last task. The criteria stay, so give only further ones. If only \
     the person can settle it, `send` them the question.";

pub(crate) fn plan_so_far(landed: &[&Task], open: &[&Task], decisions: &[&str]) -> String {
    let mut text = super::review::decisions(decisions);
    for task in landed {
        let _ = write!(
            text,
            "\n\n## The task {} has landed\n\n{}",
            task.id(),
            head(&task.first_summary(), 1_000)
        );
    }
    for task in open {
        let spec = &task.spec;
        let _ = write!(text, "\n\n## The task {} remains\n\n{}\n", spec.id, spec.brief);
        let changed = some_of(task.changes().iter().map(|change| &change.path));
        let facts = [
            ("Files", spec.files.join(", ")),
            ("After", some_of(&spec.after)),
            ("Checks", task.own_checks.join("; ")),
            ("Its work so far changes", changed),
            ("It has stopped", task.hold().map(|hold| hold.reason.clone()).unwrap_or_default()),
        ];
        for (name, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
            let _ = write!(text, "\n{name}: {value}");
        }
        if let Some(run) = task.checks().iter().find(|run| run.result.stops_the_work()) {
            let _ = write!(text, "\n\n`{}` printed:\n{}", run.command, fenced("", &run.output));
        }
        if let Some(round) = task.reviews.last() {
            let _ = write!(text, "\n\nIts last review:\n\n{}", round.review);
        }
    }
    text
}
