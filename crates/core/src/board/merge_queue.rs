//! Which waiting tasks are checked together, and the job that checks them.

use std::collections::BTreeSet;

use super::planning::Planning;
use super::{Baseline, Origin, Run, Task, TaskIndex, TaskKind, Tasks};
use crate::job::{CheckJob, Inherited, MergeInput};
use crate::secrets;
use crate::text::{headline, inert};

/// The oldest task that waits for a check, or to land, with all that belong in its batch.
pub(super) fn next_batch(tasks: &Tasks, is_landing: bool) -> Vec<TaskIndex> {
    let waiting = tasks
        .active()
        .filter(|(_, task)| task.kind != TaskKind::Setup)
        .filter(|(_, task)| task.job().is_none() && task.phase().is_landing() == is_landing);
    let mut queue: Vec<_> =
        waiting.filter_map(|(index, task)| Some((task.phase().queue_place()?, index))).collect();
    queue.sort_by_key(|(place, _)| place.number);
    // A task that changes nothing is done once it passes, so no unlanded work may be in its tree.
    let groups: Vec<_> = queue
        .into_iter()
        .map(|(place, index)| ((place.half, tasks[index].changes().is_empty()), index))
        .collect();
    groups.iter().filter(|(group, _)| *group == groups[0].0).map(|(_, index)| *index).collect()
}

pub(super) fn check_job(planning: &Planning<'_>, batch: &[&Task]) -> CheckJob {
    let run = planning.run;
    let input = |task: &&Task| MergeInput {
        task: task.id().clone(),
        commit: task
            .reported_work()
            .filter(|work| !work.changes.is_empty())
            .map(|work| work.commit.clone()),
        message: commit_message(run, task),
        checks: task.own_checks.clone(),
        has_flaked: task.has_flaked,
        tries_new_tests: task.checks().is_empty(),
    };
    let is_halved = batch
        .iter()
        .any(|task| task.phase().queue_place().is_some_and(|place| place.half.is_some()));
    let mut job = CheckJob {
        candidates: batch.iter().map(input).collect(),
        is_part_of_failed_batch: is_halved && batch.len() > 1,
        is_advisory: matches!(run.baseline, Baseline::Fixing(_)),
        inherited: if batch.iter().any(|task| inherits_checks(task)) {
            inherited(planning)
        } else {
            None
        },
        ..run.check_of(run.tip.clone())
    };
    if job.candidates.iter().all(|candidate| candidate.commit.is_none()) {
        job.checks.clear();
        job.pre_commit = None;
        job.detects_check = false;
        job.inherited = None;
    }
    job
}

/// Whether the task changes work that others have finished, and so must pass their checks.
pub(super) fn inherits_checks(task: &Task) -> bool {
    matches!(task.origin, Origin::Fix | Origin::Revision)
}

pub(super) fn inherited(planning: &Planning<'_>) -> Option<Box<Inherited>> {
    let Planning { charter, run, tasks } = *planning;
    let landed = tasks.all().iter().filter(|task| task.landed().is_some());
    let checks: BTreeSet<String> =
        landed.flat_map(|task| charter.checks_of_plan(task)).cloned().collect();
    (!checks.is_empty()).then(|| {
        Box::new(Inherited { start: run.tip.clone(), commands: checks.into_iter().collect() })
    })
}

fn commit_message(run: &Run, task: &Task) -> String {
    let clean = |text: &str| secrets::redact(&inert(text.trim()));
    let message =
        task.commit_message().map_or_else(|| with_subject(&clean(&task.first_summary())), clean);
    with_trailers(&message, &format!("Rota-Run: {}\nRota-Task: {}\n", run.id, task.id()))
}

/// Git takes only the last paragraph for trailers, so these join the message's own.
fn with_trailers(message: &str, trailers: &str) -> String {
    let is_trailer = |line: &str| {
        let key = line.split_once(": ").map_or("", |(key, _)| key);
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let message = message.trim_end();
    match message.rsplit_once("\n\n") {
        _ if message.is_empty() => trailers.to_owned(),
        Some((_, last)) if last.lines().all(is_trailer) => format!("{message}\n{trailers}"),
        _ => format!("{message}\n\n{trailers}"),
    }
}

/// Makes a commit message of a summary, whose first line may be long.
fn with_subject(summary: &str) -> String {
    const WIDTH: usize = 72;
    let line = summary.lines().next().unwrap_or_default();
    let sentence = line.split_once(". ").map_or(line, |(sentence, _)| sentence);
    // The body starts after the subject, unless the subject had to be cut.
    let whole = [line, sentence].into_iter().find(|text| text.chars().count() <= WIDTH);
    let body = summary[whole.map_or(0, str::len)..].trim_start_matches('.').trim();
    let subject = headline(whole.unwrap_or(line).trim_end_matches('.'), WIDTH);
    format!("{subject}\n\n{body}").trim().to_owned()
}
