//! A plan as it is shown before it runs: its cost, and whether a team will pay for it.

use std::collections::HashMap;

use serde::Serialize;

use super::budget::Budget;
use super::planning::Planning;
use super::{Origin, Task, TaskKind};
use crate::check::{Check, CheckKind};
use crate::plan::TaskSpec;
use crate::plan::depth::Depth;
use crate::policy::Paths;
use crate::price::Tokens;
use crate::report::Report;
use crate::role::REVIEWER;
use crate::shared_files;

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
    pub criteria: Vec<String>,
    /// Whether a reviewer will try the whole result out.
    pub has_acceptance: bool,
    pub setup: Option<String>,
    pub checks: Vec<String>,
    /// The name of each of those.
    pub check_names: Vec<String>,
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

impl Preview {
    pub(super) fn new(
        planning: &Planning<'_>,
        budget: &Budget<'_>,
        planner: Option<&str>,
    ) -> Option<Self> {
        let Planning { charter, run, tasks: all } = *planning;
        let on_board = all.all().iter().filter(|task| {
            task.parent.as_deref() == planner
                && ![TaskKind::Setup, TaskKind::Acceptance].contains(&task.kind)
        });
        let (mut tasks, mut summary, mut depth) =
            (on_board.collect::<Vec<_>>(), String::new(), None);
        let (mut checks, mut criteria) = (run.named_checks(), run.goal.criteria.clone());
        let proposed;
        if let Some(id) = planner {
            let index = all.position(id)?;
            let Some(Report::Plan(plan)) = all[index].report() else { return None };
            proposed = planning.proposed(index, plan);
            summary = plan.summary.clone();
            depth = Some(proposed.0);
            let is_replan = all[index].origin == Origin::Replan;
            // An accepted plan's tasks are on the board, under the ids that they really got.
            if !all[index].is_done() || is_replan {
                tasks = proposed.1.iter().collect();
            }
            if !all[index].is_done() {
                criteria.extend(plan.criteria.iter().filter(|_| !is_replan).cloned());
                checks.extend(Check::listed("plan check", &plan.check, CheckKind::Strict));
            }
        }
        let range = |role: &str, size: f64| {
            let low = size * budget.cost_for(role, &SMALL_JOB);
            charter.history.get(role).copied().unwrap_or((low, low * SPREAD))
        };
        let work = |task: &&Task| range(&task.spec.role, size(task));
        let reviews = tasks.iter().flat_map(|task| &task.reviewers).map(|role| range(role, 1.0));
        let writers = tasks.iter().filter(|task| task.can_write).count();
        let is_left_out = matches!(run.depth, Some(Depth::Check | Depth::SelfReview));
        let has_acceptance = writers > 0
            && (planning.has_acceptance()
                || (planner.is_some()
                    && !is_left_out
                    && !(run.goal.text.is_empty() && criteria.is_empty())));
        let acceptance = (has_acceptance && writers > 1).then(|| range(REVIEWER, 2.0));
        let (low_usd, high_usd) = sum(tasks.iter().map(work).chain(reviews).chain(acceptance));
        // One agent reads the project once and has no reviews: it pays for the first task, and half of each other.
        let mut works = tasks.iter().map(work);
        let solo_usd =
            sum(works.next().into_iter().chain(works.map(|(low, high)| (low / 2.0, high / 2.0))));
        let shown = |task: &&Task| PreviewTask {
            role_writes: charter.role(&task.spec.role).writes.clone().unwrap_or_default(),
            can_write: task.can_write,
            reviewers: task.reviewers.clone(),
            spec: task.spec.clone(),
        };
        Some(Self {
            summary,
            tasks: tasks.iter().map(shown).collect(),
            criteria,
            has_acceptance,
            setup: run.setup().filter(|setup| !setup.is_empty()),
            checks: checks.iter().map(|check| check.command.clone()).collect(),
            check_names: checks.into_iter().map(|check| check.name).collect(),
            depth,
            low_usd,
            high_usd,
            solo_usd,
            is_from_history: tasks.iter().any(|task| charter.history.contains_key(&task.spec.role)),
            budget_left_usd: (run.settings.budget - run.cost_usd).max(0.0),
            doubts: doubts(&tasks, planner.is_some()),
        })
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
    let files: Vec<Paths> = writers
        .iter()
        .take(COMPARED_TASKS)
        .map(|task| Paths::new("", &shared_files::exclusive(&task.files)))
        .collect();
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
    let agents = tasks.iter().filter(|task| task.spec.continues.is_none()).count();
    if agents > MAX_USEFUL_AGENTS {
        doubts.push(format!("{agents} agents is a lot for one problem"));
    }
    doubts
}
