//! The state of the run as a whole.

use super::budget::{Budget, Cap};
use super::run::Halt;
use super::tasks::Tasks;
use super::{Baseline, RunState, Task, TaskState};
use crate::{Millis, TaskId};

#[derive(Default)]
pub(super) struct Conclusion {
    pub state: RunState,
    pub reason: Option<String>,
    pub waits_on: Option<TaskId>,
    pub wakes_at: Option<Millis>,
    pub reached_cap: Option<Cap>,
}

impl Conclusion {
    pub fn because(state: RunState, reason: impl Into<String>) -> Self {
        Self { state, reason: Some(reason.into()), ..Self::default() }
    }

    /// `cap` is the one that kept the next agent from starting.
    pub fn new(tasks: &Tasks, budget: &Budget<'_>, cap: Option<Cap>) -> Self {
        let run = budget.run;
        let wait = if tasks.graph.has_work() && run.halt.is_none() {
            budget.wait(tasks.all())
        } else {
            None
        };
        let wakes_at = wait.map(|wait| wait.until);
        if !run.jobs.is_empty() {
            return Self { reason: run.jobs.stranded(None), wakes_at, ..Self::default() };
        }
        if tasks.all().iter().all(Task::is_settled) {
            return match &run.baseline {
                Baseline::Fixing(check) => Self::because(
                    RunState::Failed,
                    format!("`{}` still fails, as on the base", check.command),
                ),
                _ => Self { state: RunState::Done, ..Self::default() },
            };
        }
        match (&run.halt, &run.baseline, wait, cap) {
            (Some(Halt::Stopped), ..) => Self::because(RunState::Stopped, "it was stopped"),
            (Some(Halt::Fault(cause)), ..) => Self::because(RunState::Failed, cause),
            (_, Baseline::Red(check), ..) => Self::because(
                RunState::NeedsYou,
                format!("`{}` fails on the base, before any change", check.command),
            ),
            (.., Some(wait), _) => {
                Self { wakes_at, ..Self::because(RunState::Paused, &wait.reason) }
            }
            (.., Some(cap)) => Self {
                reached_cap: Some(cap),
                ..Self::because(RunState::Paused, budget.explain(cap))
            },
            _ => Self::of_most_pressing(tasks.all())
                .unwrap_or(Self::because(RunState::Failed, "no task can start")),
        }
    }

    /// Nothing can move, so the run takes its state from the task that most needs the person.
    fn of_most_pressing(tasks: &[Task]) -> Option<Self> {
        let by_urgency = [
            (TaskState::NeedsYou, RunState::NeedsYou),
            (TaskState::Blocked, RunState::NeedsYou),
            (TaskState::Paused, RunState::Paused),
            (TaskState::Failed, RunState::Failed),
            (TaskState::Cancelled, RunState::Stopped),
        ];
        by_urgency.into_iter().find_map(|(task_state, run_state)| {
            let task =
                tasks.iter().find(|task| task.state == task_state && task.waits_for_person())?;
            let reason = format!("{}: {}", task.id(), task.note());
            Some(Self { waits_on: Some(task.id().clone()), ..Self::because(run_state, reason) })
        })
    }
}
