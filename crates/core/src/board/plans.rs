//! Putting tasks on the board: a person's plan, a planner's, and the review of the whole.

use serde::Serialize;
use serde_json::Value;

use super::pipeline::MAX_REVIEW_ROUNDS;
use super::task::{Step, Talk};
use super::{Board, HoldKind, PERSON, Slot, Task};
use crate::event::Kind;
use crate::plan::depth::Depth;
use crate::plan::{Author, Context, Draft, TaskSpec};
use crate::policy::Policy;
use crate::price::Tokens;
use crate::report::{Contract, Proposal, Report, Review, Verdict};
use crate::role::{BUILDER, REVIEWER};
use crate::text::{count, headline};
use crate::{Problem, TaskId, prompt};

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

/// A plan as it is shown to the person.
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
    pub budget_left_usd: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct PreviewTask {
    #[serde(flatten)]
    pub spec: TaskSpec,
    pub can_write: bool,
    pub reviewers: Vec<String>,
}

impl Board {
    /// The plan that `planner` proposed, or with `None`, the tasks that the person wrote.
    pub fn preview(&self, planner: Option<&str>) -> Option<Preview> {
        let (summary, depth, tasks) = match planner {
            None => (
                String::new(),
                None,
                self.tasks.iter().filter(|task| task.parent.is_none()).cloned().collect(),
            ),
            Some(id) => {
                let slot = self.graph.slot(id)?;
                let Some(Report::Plan(plan)) = &self.tasks[slot].report else { return None };
                let (depth, tasks) = self.tasks_of(slot, plan);
                (plan.summary.clone(), Some(depth), tasks)
            }
        };
        let cost = |task: &Task| {
            let size = if task.can_write {
                1.0 + task.spec.files.len().clamp(1, 8) as f64 / 2.0
            } else {
                1.0
            };
            let reviews: f64 =
                task.reviewers.iter().map(|role| self.cost_for(role, &SMALL_JOB)).sum();
            size * self.cost_for(&task.spec.role, &SMALL_JOB) + reviews
        };
        let low_usd: f64 = tasks.iter().map(cost).sum();
        let shown = |task: Task| PreviewTask {
            can_write: task.can_write,
            reviewers: task.reviewers,
            spec: task.spec,
        };
        Some(Preview {
            summary,
            tasks: tasks.into_iter().map(shown).collect(),
            setup: self.run.settings.setup.clone().filter(|setup| !setup.is_empty()),
            checks: self.run.checks(),
            depth,
            low_usd,
            high_usd: low_usd * SPREAD,
            budget_left_usd: (self.run.settings.budget - self.run.cost_usd).max(0.0),
        })
    }

    /// What a person's plan is checked against.
    pub fn context(&self) -> Context<'_> {
        let board = self.tasks.iter().map(|task| &task.spec).collect();
        Context { roles: &self.charter.roles, author: Author::Person, board }
    }

    pub(super) fn add_written(&mut self, plan: Draft) -> Result<(), Problem> {
        let specs = plan.validate(&self.context())?;
        let depth = self.run.depth.unwrap_or(Depth::Independent);
        let tasks: Vec<Task> = specs.into_iter().map(|spec| self.new_task(spec, depth)).collect();
        if self.run.is_on_private_base && tasks.iter().any(|task| self.may_build(task)) {
            let problem = Problem::new(
                "this run has read your uncommitted changes, so work on top of it would commit them",
            );
            return Err(problem.hint("start a new run, with `--include-dirty` if you want that"));
        }
        let first = self.tasks.len();
        self.tasks.extend(self.with_whole_review(tasks, depth));
        self.regraph(first..self.tasks.len());
        Ok(())
    }

    fn new_task(&self, spec: TaskSpec, depth: Depth) -> Task {
        let role = self.role(&spec.role);
        let contract = Policy::contract(role, spec.report);
        let can_write = Policy::can_write(role, Some(contract));
        let by_depth = || {
            if can_write && depth >= Depth::Independent {
                vec![REVIEWER.to_owned()]
            } else {
                Vec::new()
            }
        };
        Task {
            reviewers: spec.review.clone().unwrap_or_else(by_depth),
            reviews_itself: can_write && spec.review.is_none() && depth == Depth::SelfReview,
            contract,
            can_write,
            spec,
            ..Task::default()
        }
    }

    fn with_whole_review(&self, mut tasks: Vec<Task>, depth: Depth) -> Vec<Task> {
        if depth == Depth::Full && tasks.iter().any(|task| task.can_write) {
            let spec = TaskSpec {
                role: REVIEWER.to_owned(),
                after: tasks.iter().map(|task| task.id().clone()).collect(),
                report: Some(Contract::Review),
                ..TaskSpec::new(self.free_id("final-review", &tasks), prompt::WHOLE_REVIEW)
            };
            tasks.push(Task { is_whole_review: true, ..self.new_task(spec, depth) });
        }
        tasks
    }

    /// `stem`, or if that is taken, `stem-2` and so on.
    pub(super) fn free_id(&self, stem: &str, others: &[Task]) -> TaskId {
        let ids = (1..)
            .map(|n| TaskId::from(if n == 1 { stem.to_owned() } else { format!("{stem}-{n}") }));
        let mut free = ids.filter(|id| {
            self.graph.slot(id).is_none() && others.iter().all(|task| task.id() != id)
        });
        free.next().expect("numbers do not run out")
    }

    fn tasks_of(&self, planner: Slot, plan: &Proposal) -> (Depth, Vec<Task>) {
        let writers =
            plan.tasks.iter().filter(|spec| Policy::can_write(self.role(&spec.role), spec.report));
        let depth = self.run.depth.unwrap_or_else(|| Depth::of(writers, plan.structural));
        let tasks = plan.tasks.iter().map(|spec| self.new_task(spec.clone(), depth)).collect();
        let mut tasks = self.with_whole_review(tasks, depth);
        let planner = &self.tasks[planner];
        for task in &mut tasks {
            (task.parent, task.depth) = (Some(planner.id().clone()), planner.depth + 1);
        }
        (depth, tasks)
    }

    /// The roles that a task may add tasks for. A planner whose file names none has the builder.
    pub(super) fn delegates(&self, slot: Slot) -> Vec<String> {
        let task = &self.tasks[slot];
        match self.role(&task.spec.role).delegates.as_slice() {
            [] if task.contract == Contract::Plan => vec![BUILDER.to_owned()],
            named => named.to_vec(),
        }
    }

    pub(super) fn read_report(&self, slot: Slot, arguments: &Value) -> Result<Report, Problem> {
        let contract = self.tasks[slot].acting_contract();
        let delegates = self.delegates(slot);
        let author = Author::Agent { delegates: &delegates };
        let report = contract.read(arguments, || Context { author, ..self.context() })?;
        if let Report::Plan(plan) = &report {
            self.check_delegation(slot, &plan.tasks)?;
        }
        Ok(report)
    }

    fn check_delegation(&self, slot: Slot, specs: &[TaskSpec]) -> Result<(), Problem> {
        let settings = &self.run.settings;
        if self.tasks[slot].depth >= settings.max_depth {
            return Err(Problem::new(format!(
                "tasks can be delegated only {} deep",
                count(settings.max_depth as usize, "level")
            )));
        }
        let added = self.tasks.iter().filter(|task| task.parent.is_some()).count();
        if added + specs.len() > settings.max_added_tasks {
            let left = count(settings.max_added_tasks.saturating_sub(added), "more task");
            return Err(Problem::new(format!("agents may add only {left} to this run"))
                .hint("use fewer, larger tasks"));
        }
        self.check_no_cycle(slot, specs)
    }

    /// What comes after a planner waits for its tasks too, so none of them can wait for that.
    fn check_no_cycle(&self, planner: Slot, specs: &[TaskSpec]) -> Result<(), Problem> {
        let mut is_later = vec![false; self.tasks.len()];
        let mut pending = self.graph.dependants[planner].clone();
        while let Some(slot) = pending.pop() {
            if !std::mem::replace(&mut is_later[slot], true) {
                pending.extend(&self.graph.dependants[slot]);
            }
        }
        let mut before = specs.iter().flat_map(|spec| &spec.after);
        match before.find(|id| self.graph.slot(id).is_some_and(|slot| is_later[slot])) {
            Some(id) => Err(Problem::new(format!("dependency cycle: `{id}` waits for this plan"))),
            None => Ok(()),
        }
    }

    /// Puts the plan to the person, or on the board if it needs no more approval.
    pub(super) fn offer_plan(&mut self, slot: Slot) {
        let task = &self.tasks[slot];
        if task.spec.approve && !task.approvers.iter().any(|by| by == PERSON) {
            if !self.run.approves_plans {
                return self.hold(slot, HoldKind::Plan, "the plan is ready for your approval");
            }
            self.emit(slot, Kind::Approved { by: "--yes".to_owned() });
        }
        let Some(Report::Plan(plan)) = self.tasks[slot].report.clone() else { return };
        // The board may have changed since the plan was reported.
        let checked = Draft::from(plan.tasks.clone()).validate(&self.context());
        if let Err(problem) = checked.and_then(|specs| self.check_no_cycle(slot, &specs)) {
            self.edit(slot).author.notes.push(prompt::stale_plan(&problem));
            return self.move_to(slot, Step::Build);
        }
        let (_, tasks) = self.tasks_of(slot, &plan);
        let ids: Vec<TaskId> = tasks.iter().map(|task| task.id().clone()).collect();
        let later = self.graph.dependants[slot].clone();
        for dependant in &later {
            self.edit(*dependant).spec.after.extend(ids.iter().cloned());
        }
        let first = self.tasks.len();
        self.tasks.extend(tasks);
        self.regraph(later.into_iter().chain(first..self.tasks.len()));
        self.move_to(slot, Step::Done);
    }

    /// Takes the person's own version of a proposed plan.
    pub(super) fn replace_plan(&mut self, slot: Slot, specs: Vec<TaskSpec>) -> Result<(), Problem> {
        let specs = Draft::from(specs).validate(&self.context())?;
        self.check_no_cycle(slot, &specs)?;
        if let Some(Report::Plan(plan)) = &mut self.edit(slot).report {
            plan.tasks = specs;
        }
        Ok(())
    }

    pub(super) fn take_whole_review(&mut self, slot: Slot, review: Review) {
        self.record_review(slot, REVIEWER, &review);
        if review.verdict == Verdict::Approve {
            return self.move_to(slot, Step::Done);
        }
        let task = self.edit(slot);
        task.strikes.reviews += 1;
        if task.strikes.reviews >= MAX_REVIEW_ROUNDS {
            let reason = format!(
                "after {MAX_REVIEW_ROUNDS} review rounds, changes are still asked for: {}",
                headline(&review.summary, 200)
            );
            self.hold(slot, HoldKind::Dispute, reason);
        } else {
            self.commission_fix(slot, None);
        }
    }

    /// Adds a task for the findings of a whole review, which is then done again.
    pub(super) fn commission_fix(&mut self, slot: Slot, comment: Option<&str>) {
        let task = &self.tasks[slot];
        let Some(review) = task.reviews.last().map(|round| &round.review) else { return };
        let writers = || {
            self.graph.dependencies[slot]
                .iter()
                .map(|slot| &self.tasks[*slot])
                .filter(|task| task.can_write)
        };
        let spec = TaskSpec {
            role: writers().next_back().map_or(BUILDER, |task| &task.spec.role).to_owned(),
            review: Some(Vec::new()),
            ..TaskSpec::new(self.free_id("fix", &[]), prompt::fix_brief(review, comment))
        };
        let fix = Task {
            parent: task.parent.clone(),
            depth: task.depth,
            ..self.new_task(spec, Depth::Check)
        };
        let task = self.edit(slot);
        task.spec.after.push(fix.id().clone());
        (task.has_started, task.author) = (false, Talk::default());
        self.tasks.push(fix);
        self.regraph([self.tasks.len() - 1, slot]);
    }
}
