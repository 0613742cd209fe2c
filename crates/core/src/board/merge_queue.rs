//! Which waiting tasks are checked together, and the job that checks them.

use std::collections::BTreeSet;

use super::planning::Planning;
use super::{Baseline, Origin, Task, TaskIndex, TaskKind, Tasks};
use crate::job::{CheckJob, Inherited, MergeInput, Reference};
use crate::message;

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
    // A sync is checked on another commit than the rest.
    let groups: Vec<_> = queue
        .into_iter()
        .map(|(place, index)| {
            ((place.half, tasks[index].changes().is_empty(), tasks[index].incoming.as_ref()), index)
        })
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
        message: message::of_task(run, task),
        parents: task.incoming.as_ref().map(|it| [it.ours.clone(), it.theirs.clone()]),
        checks: task.own_checks.clone(),
        has_flaked: task.has_flaked,
        tries_new_tests: task.checks().is_empty() && task.incoming.is_none(),
    };
    let is_halved = batch
        .iter()
        .any(|task| task.phase().queue_place().is_some_and(|place| place.half.is_some()));
    let onto = batch[0].onto(run);
    let mut job = CheckJob {
        candidates: batch.iter().map(input).collect(),
        is_part_of_failed_batch: is_halved && batch.len() > 1,
        is_advisory: matches!(run.baseline, Baseline::Fixing(_)),
        inherited: if batch.iter().any(|task| inherits_checks(task)) {
            inherited(planning)
        } else {
            None
        },
        reference: Reference::Commit(onto.clone()),
        ..run.check_of(onto.clone())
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
    !matches!(task.origin, Origin::Plan | Origin::Replan)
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
