//! A plan as it is shown before it runs: its cost, and whether a team will pay for it.

use std::collections::HashMap;

use serde::Serialize;

use super::{Board, Task, TaskState};
use crate::plan::TaskSpec;
use crate::plan::depth::Depth;
use crate::policy::Paths;
use crate::price::Tokens;
use crate::report::Report;

/// A small job, for the low end of an estimate. The high end is [`SPREAD`] times as much.
const SMALL_JOB: Tokens = Tokens {
    input: 0,
    output: 2_000,
    cache_read: 60_000,
    cache_write: 15_000,
    cache_write_1h: 0,
    web_searches: 0,
};
const SPREAD: f64 = 5.0;

const MAX_USEFUL_AGENTS: usize = 5;
/// How many tasks are compared with each other for shared files.
const COMPARED_TASKS: usize = 200;

#[derive(Clone, Debug, Serialize)]
pub struct Preview {
    pub summary: String,
    pub tasks: Vec<PreviewTask>,
    pub setup: Option<String>,
    pub checks: Vec<String>,
    /// For a planner's plan.
    pub depth: Option<Depth>,
    pub low_usd: f64,
    pub high_usd: f64,
    /// What one agent might cost for the same work, low and high.
    pub solo_usd: (f64, f64),
    /// Whether the figures come from this project's earlier runs.
    pub is_from_history: bool,
    pub budget_left_usd: f64,
    /// Reasons why a team may not pay here.
    pub doubts: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PreviewTask {
    #[serde(flatten)]
    pub spec: TaskSpec,
    pub can_write: bool,
    /// What its role may change; empty for any file.
    pub role_writes: Vec<String>,
    pub reviewers: Vec<String>,
}

impl Board {
    /// The plan that `planner` proposed, or with `None`, the tasks that the person wrote.
    pub fn preview(&self, planner: Option<&str>) -> Option<Preview> {
        let proposed;
        let (summary, depth, tasks): (_, _, Vec<&Task>) = match planner {
            None => {
                let written = self.tasks.iter().filter(|task| task.parent.is_none());
                (String::new(), None, written.collect())
            }
            Some(id) => {
                let slot = self.graph.slot(id)?;
                let Some(Report::Plan(plan)) = &self.tasks[slot].report else { return None };
                proposed = self.tasks_of(slot, plan);
                // An accepted plan's tasks are on the board, under the ids that they really got.
                let tasks = if self.tasks[slot].state == TaskState::Done {
                    self.tasks.iter().filter(|task| task.parent.as_deref() == Some(id)).collect()
                } else {
                    proposed.1.iter().collect()
                };
                (plan.summary.clone(), Some(proposed.0), tasks)
            }
        };
        let (low_usd, high_usd) = sum(tasks.iter().flat_map(|task| {
            task.reviewers
                .iter()
                .map(|role| self.range(role, 1.0))
                .chain([self.range(&task.spec.role, size(task))])
        }));
        // One agent reads the project once and has no reviews: it pays for the first task, and half of each other.
        let works = tasks
            .iter()
            .filter(|task| !task.is_whole_review)
            .map(|task| self.range(&task.spec.role, size(task)));
        let solo_usd = sum(works.enumerate().map(|(index, (low, high))| {
            if index == 0 { (low, high) } else { (low / 2.0, high / 2.0) }
        }));
        let shown = |task: &&Task| PreviewTask {
            role_writes: self.role(&task.spec.role).writes.clone().unwrap_or_default(),
            can_write: task.can_write,
            reviewers: task.reviewers.clone(),
            spec: task.spec.clone(),
        };
        Some(Preview {
            summary,
            tasks: tasks.iter().map(shown).collect(),
            setup: self.run.settings.setup.clone().filter(|setup| !setup.is_empty()),
            checks: self.run.checks(),
            depth,
            low_usd,
            high_usd,
            solo_usd,
            is_from_history: tasks
                .iter()
                .any(|task| self.charter.history.contains_key(&task.spec.role)),
            budget_left_usd: (self.run.settings.budget - self.run.cost_usd).max(0.0),
            doubts: doubts(&tasks, planner.is_some()),
        })
    }

    fn range(&self, role: &str, size: f64) -> (f64, f64) {
        let low = size * self.cost_for(role, &SMALL_JOB);
        self.charter.history.get(role).copied().unwrap_or((low, low * SPREAD))
    }
}

fn size(task: &Task) -> f64 {
    if task.can_write { 1.0 + task.spec.files.len().clamp(1, 8) as f64 / 2.0 } else { 1.0 }
}

fn sum(ranges: impl Iterator<Item = (f64, f64)>) -> (f64, f64) {
    ranges.fold((0.0, 0.0), |(low, high), range| (low + range.0, high + range.1))
}

fn doubts(tasks: &[&Task], was_planned: bool) -> Vec<String> {
    let writers: Vec<&TaskSpec> =
        tasks.iter().filter(|task| task.can_write).map(|task| &task.spec).collect();
    let mut doubts = Vec::new();
    let mut followers: HashMap<&str, usize> = HashMap::new();
    writers
        .iter()
        .filter_map(|task| task.after.last())
        .for_each(|id| *followers.entry(id).or_default() += 1);
    if writers.len() > 1
        && writers.iter().filter(|task| followers.contains_key(task.id.as_str())).count()
            == writers.len() - 1
    {
        doubts.push("the tasks are a chain, so none runs beside another".to_owned());
    }
    let files: Vec<Paths> =
        writers.iter().take(COMPARED_TASKS).map(|task| Paths::new("", &task.files)).collect();
    let mut pairs =
        (0..files.len()).flat_map(|later| (0..later).map(move |earlier| (earlier, later)));
    if Depth::of(writers.iter().copied(), false) == Depth::Check
        && writers.len() > usize::from(!was_planned)
    {
        doubts.push("the change is to one file".to_owned());
    } else if let Some((a, b)) = pairs.find(|(a, b)| {
        files[*a].overlaps(&files[*b]) && !writers[*b].after.contains(&writers[*a].id)
    }) {
        doubts.push(format!(
            "`{}` and `{}` share files, so they take turns",
            writers[a].id, writers[b].id
        ));
    }
    let agents =
        tasks.iter().filter(|task| task.spec.continues.is_none() && !task.is_whole_review).count();
    if agents > MAX_USEFUL_AGENTS {
        doubts.push(format!("{agents} agents is a lot for one problem"));
    }
    doubts
}
