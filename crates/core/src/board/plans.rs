//! Putting tasks on the board: a person's plan, a planner's, and the review of the whole.

use serde_json::Value;

use super::pipeline::MAX_REVIEW_ROUNDS;
use super::task::{Step, Talk};
use super::{Board, Hold, HoldKind, PERSON, Slot, Task};
use crate::event::Kind;
use crate::plan::depth::Depth;
use crate::plan::{Author, Context, Draft, TaskSpec};
use crate::policy::{Paths, Policy};
use crate::report::{Contract, Proposal, Report, Review, Verdict};
use crate::role::{BUILDER, REVIEWER};
use crate::text::{count, headline};
use crate::{Problem, TaskId, prompt};

impl Board {
    /// What a person's plan is checked against.
    pub fn context(&self) -> Context<'_> {
        let board = self.tasks.iter().map(|task| &task.spec).collect();
        Context { roles: &self.charter.roles, author: Author::Person, board }
    }

    pub(super) fn add_written(&mut self, plan: Draft, author: Author<'_>) -> Result<(), Problem> {
        let specs = plan.validate(&Context { author, ..self.context() })?;
        self.check_within_repository(&specs)?;
        let depth = self.depth_after(self.tasks.len(), Depth::Independent);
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

    /// The depth for new work: the person's choice, or else `least`, or more if one of the first
    /// `earlier` tasks had more.
    fn depth_after(&self, earlier: usize, least: Depth) -> Depth {
        let depth_of = |task: &Task| match task {
            Task { is_whole_review: true, .. } => Depth::Full,
            Task { can_write: true, reviewers, .. } if !reviewers.is_empty() => Depth::Independent,
            Task { reviews_itself: true, .. } => Depth::SelfReview,
            _ => Depth::Check,
        };
        let so_far = self.tasks[..earlier].iter().map(depth_of).fold(least, Depth::max);
        self.run.depth.unwrap_or(so_far)
    }

    pub(super) fn new_task(&self, spec: TaskSpec, depth: Depth) -> Task {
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
            own_checks: spec
                .check
                .iter()
                .chain(role.check.iter().filter(|_| can_write))
                .cloned()
                .collect(),
            hold: spec.held.clone().map(|reason| Hold { kind: HoldKind::Outside, reason }),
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

    pub(super) fn tasks_of(&self, planner: Slot, plan: &Proposal) -> (Depth, Vec<Task>) {
        let writers =
            plan.tasks.iter().filter(|spec| Policy::can_write(self.role(&spec.role), spec.report));
        let mut least = Depth::of(writers, plan.structural);
        if !self.run.has_gating_check() {
            least = least.max(Depth::Independent);
        }
        let depth = self.depth_after(planner, least);
        let tasks = plan.tasks.iter().map(|spec| self.new_task(spec.clone(), depth)).collect();
        (depth, self.children_of(planner, self.with_whole_review(tasks, depth)))
    }

    pub(super) fn children_of(&self, parent: Slot, mut tasks: Vec<Task>) -> Vec<Task> {
        let parent = &self.tasks[parent];
        for task in &mut tasks {
            (task.parent, task.depth) = (Some(parent.id().clone()), parent.depth + 1);
        }
        tasks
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
        self.check_team_is_done(slot)?;
        let schema = self.role(&self.tasks[slot].spec.role).report_schema.as_ref();
        let report = contract.read(arguments, schema, || Context { author, ..self.context() })?;
        if let Report::Plan(plan) = &report {
            self.check_delegation(slot, &plan.tasks)?;
        }
        Ok(report)
    }

    pub(super) fn check_delegation(&self, slot: Slot, specs: &[TaskSpec]) -> Result<(), Problem> {
        let settings = &self.run.settings;
        if self.tasks[slot].depth >= settings.max_depth {
            return Err(Problem::new(format!(
                "tasks can be delegated only {} deep",
                count(settings.max_depth as usize, "level")
            ))
            .hint("do the work yourself, or report what is left"));
        }
        let added = self.tasks.iter().filter(|task| task.parent.is_some()).count();
        if added + specs.len() > settings.max_added_tasks {
            let left = count(settings.max_added_tasks.saturating_sub(added), "more task");
            return Err(Problem::new(format!("agents may add only {left} to this run"))
                .hint("use fewer, larger tasks"));
        }
        self.check_within_repository(specs)?;
        self.check_no_cycle(slot, specs)
    }

    fn check_within_repository(&self, specs: &[TaskSpec]) -> Result<(), Problem> {
        let leaves = |spec: &&TaskSpec| {
            let paths = Paths::new(&self.run.folder, &spec.files);
            paths.patterns().iter().any(|path| path.split('/').next() == Some(".."))
        };
        specs.iter().find(leaves).map_or(Ok(()), |spec| {
            Err(Problem::new(format!("the files of `{}` lie outside the repository", spec.id))
                .hint("write them from the project's folder"))
        })
    }

    /// A lead waits for its tasks, and so does what comes after a planner. None of them can wait
    /// for that in turn.
    fn check_no_cycle(&self, planner: Slot, specs: &[TaskSpec]) -> Result<(), Problem> {
        let mut is_later = vec![false; self.tasks.len()];
        let waiters = |slot: Slot| {
            let lead = self.tasks[slot]
                .parent
                .as_ref()
                .and_then(|id| self.graph.slot(id))
                .filter(|parent| self.leads(*parent));
            self.graph.dependants[slot].iter().copied().chain(lead)
        };
        let mut pending: Vec<Slot> =
            waiters(planner).chain(self.leads(planner).then_some(planner)).collect();
        while let Some(slot) = pending.pop() {
            if !std::mem::replace(&mut is_later[slot], true) {
                pending.extend(waiters(slot));
            }
        }
        let mut before = specs.iter().flat_map(|spec| &spec.after);
        match before.find(|id| self.graph.slot(id).is_some_and(|slot| is_later[slot])) {
            Some(id) => {
                Err(Problem::new(format!("dependency cycle: `{id}` waits for these tasks"))
                    .hint(format!("take `{id}` out of `after`")))
            }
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
