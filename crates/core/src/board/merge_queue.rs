//! Which waiting tasks are checked together, and the job that checks them.

use super::{Baseline, Run, Task, TaskIndex, TaskKind, Tasks};
use crate::job::{CheckJob, MergeInput};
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

pub(super) fn check_job(run: &Run, batch: &[&Task]) -> CheckJob {
    let input = |task: &&Task| MergeInput {
        task: task.id().clone(),
        commit: task
            .reported_work()
            .filter(|work| !work.changes.is_empty())
            .map(|work| work.commit.clone()),
        message: commit_message(run, task),
        checks: task.own_checks.clone(),
        has_flaked: task.has_flaked,
    };
    let is_halved = batch
        .iter()
        .any(|task| task.phase().queue_place().is_some_and(|place| place.half.is_some()));
    let mut job = CheckJob {
        candidates: batch.iter().map(input).collect(),
        is_part_of_failed_batch: is_halved && batch.len() > 1,
        is_advisory: matches!(run.baseline, Baseline::Fixing(_)),
        ..run.check_of(run.tip.clone())
    };
    if job.candidates.iter().all(|candidate| candidate.commit.is_none()) {
        job.checks.clear();
        job.pre_commit = None;
        job.detects_check = false;
    }
    job
}

fn commit_message(run: &Run, task: &Task) -> String {
    const WIDTH: usize = 72;
    let claim = secrets::redact(&inert(&task.claim().unwrap_or_default()));
    let line = claim.lines().next().unwrap_or_default();
    let sentence = line.split_once(". ").map_or(line, |(sentence, _)| sentence);
    // The body starts after the subject, unless the subject had to be cut.
    let whole = [line, sentence].into_iter().find(|text| text.chars().count() <= WIDTH);
    let body = claim[whole.map_or(0, str::len)..].trim_start_matches('.').trim();
    let subject = headline(whole.unwrap_or(line).trim_end_matches('.'), WIDTH);
    let trailers = format!("Rota-Run: {}\nRota-Task: {}\n", run.id, task.id());
    [&subject, body, &trailers]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
}
