//! A run at a glance. This is the shape of `--json`, so fields may be added but never changed.

use rota_core::action::{self, Action, ActionKind};
use rota_core::board::{Baseline, Run, RunState, Task, TaskState};
use rota_core::job::CheckRun;
use rota_core::report::Report;
use rota_core::summary::Summary;
use rota_core::{CommitId, Millis, RunId, TaskId};
use serde::Serialize;

use crate::{Fate, Home, Result};

#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub run: RunId,
    pub title: String,
    pub state: RunState,
    pub reason: Option<String>,
    /// Whether its work has been merged or thrown away.
    pub fate: Option<Fate>,
    /// The task that the reason is about.
    pub waits_on: Option<TaskId>,
    pub base: CommitId,
    pub tip: CommitId,
    pub branch: String,
    pub cost_usd: f64,
    /// Some agent could not be metered, so the run cost more than `cost_usd`.
    pub has_unknown_cost: bool,
    pub budget_usd: f64,
    pub started_at: Millis,
    /// When a run that waits out a limit goes on by itself.
    pub resumes_at: Option<Millis>,
    /// The check that fails on the base, if that is what the run needs a person for.
    pub red_base: Option<CheckRun>,
    /// Where `plan.md` and the other hand-offs are.
    pub folder: String,
    /// What a finished run has to say beyond its changes.
    pub report: Option<String>,
    /// The criteria with their evidence, notes and findings. It is empty while the run is at work.
    pub summary: Summary,
    /// False if a task that gates the run has reported against what it judged.
    pub is_favourable: bool,
    pub fetches: u32,
    pub cached_fetches: u32,
    /// What a person can do about the run as a whole.
    pub actions: Vec<Action>,
    pub tasks: Vec<TaskStatus>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TaskStatus {
    pub id: TaskId,
    pub role: String,
    pub after: Vec<TaskId>,
    pub state: TaskState,
    pub reason: Option<String>,
    pub cost_usd: f64,
    pub has_unknown_cost: bool,
    /// The reason, or for a finished task, how it was checked and reviewed.
    pub note: String,
    pub can_be_approved: bool,
    /// It has written to the person, and waits for `rota send`.
    pub has_question: bool,
    /// It does not go on without a person.
    pub is_held: bool,
    /// What a person can do about it now. The usual action comes first.
    pub actions: Vec<Action>,
    pub commit: Option<CommitId>,
}

impl Status {
    /// `is_live` if a process is supervising it. If none is, what was running has been cut off.
    pub fn new(home: &Home, run: &Run, tasks: &[Task], is_live: bool) -> Self {
        use TaskState::{Checking, Landing, Reviewing, Running};
        let is_cut_off = !is_live && (run.state == RunState::Running || run.wakes_at.is_some());
        let cut_off = || Some("its supervisor is gone".to_owned());
        let task = |task: &Task| {
            let is_cut_off =
                is_cut_off && matches!(task.state, Running | Checking | Reviewing | Landing);
            TaskStatus {
                id: task.id().clone(),
                role: task.spec.role.clone(),
                after: task.spec.after.clone(),
                state: if is_cut_off { TaskState::Paused } else { task.state },
                reason: if is_cut_off { cut_off() } else { task.reason.clone() },
                cost_usd: task.spending.usd,
                has_unknown_cost: task.spending.has_unknown,
                note: task.note(),
                can_be_approved: task.is_held_with(ActionKind::Approve),
                has_question: task.is_held_with(ActionKind::Answer),
                is_held: task.waits_for_person(),
                actions: action::for_task(run, task),
                commit: task.landed().cloned(),
            }
        };
        let (fate, mut actions) = (home.known_fate(run), action::for_run(run, tasks, is_live));
        match fate {
            Some(Fate::Merged) => actions
                .retain(|it| ![ActionKind::Merge, ActionKind::PullRequest].contains(&it.kind)),
            Some(Fate::Discarded) => actions.clear(),
            None => {}
        }
        Self {
            fate,
            run: run.id.clone(),
            title: run.title.clone(),
            state: if is_cut_off { RunState::Stopped } else { run.state },
            reason: if is_cut_off { cut_off() } else { run.reason.clone() },
            waits_on: if is_cut_off { None } else { run.waits_on.clone() },
            base: run.base.clone(),
            tip: run.tip.clone(),
            branch: run.branch.clone(),
            cost_usd: run.cost_usd,
            has_unknown_cost: tasks.iter().any(|task| task.spending.has_unknown),
            budget_usd: run.settings.budget,
            started_at: run.started_at,
            resumes_at: if is_live { run.wakes_at } else { None },
            red_base: match &run.baseline {
                Baseline::Red(check) => Some(check.clone()),
                _ => None,
            },
            folder: home.run_folder(&run.id).display().to_string(),
            report: (run.state == RunState::Done)
                .then(|| rota_core::handoff::final_report(tasks))
                .flatten(),
            summary: if run.state == RunState::Running {
                Summary::default()
            } else {
                Summary::new(run, tasks)
            },
            is_favourable: tasks
                .iter()
                .filter(|task| task.spec.gates)
                .filter_map(|task| task.report())
                .all(Report::is_favourable),
            fetches: run.fetches,
            cached_fetches: run.cached_fetches,
            actions,
            tasks: tasks.iter().map(task).collect(),
        }
    }
}

impl Home {
    pub fn status(&self, run: &str) -> Result<Status> {
        // Asked on both sides of the read, since a supervisor may come or go during it.
        let was_live = self.is_supervised(run);
        let (run, tasks) = self.store.snapshot(run)?;
        Ok(Status::new(self, &run, &tasks, was_live || self.is_supervised(&run.id)))
    }
}
