//! Makes tasks of a plan, whoever wrote it, and checks that they fit the run. It changes nothing.

use serde_json::Value;

use super::{Charter, Origin, Run, Task, TaskIndex, TaskKind, TaskState, Tasks};
use crate::plan::depth::Depth;
use crate::plan::{Author, Context, Draft, TaskSpec};
use crate::policy::{Paths, Policy};
use crate::report::{Proposal, Report};
use crate::task::Reread;
use crate::text::{count, some_of};
use crate::{Problem, TaskId};

#[derive(Clone, Copy)]
pub(super) struct Planning<'a> {
    pub charter: &'a Charter,
    pub run: &'a Run,
    pub tasks: &'a Tasks,
}

impl<'a> Planning<'a> {
    pub fn context(&self, author: Author<'a>) -> Context<'a> {
        Context {
            roles: &self.charter.roles,
            author,
            board: self.tasks.all().iter().map(|task| &task.spec).collect(),
            may_be_empty: false,
        }
    }

    /// A replan lists again the tasks that it keeps, so those do not count as on the board.
    pub fn context_of_plan(&self, planner: TaskIndex, author: Author<'a>) -> Context<'a> {
        let (open, tasks) = (self.open_to(planner), self.tasks);
        let others = tasks.indices().filter(|index| !open.contains(index));
        Context {
            roles: &self.charter.roles,
            author,
            board: others.map(|index| &tasks[index].spec).collect(),
            may_be_empty: tasks[planner].origin == Origin::Replan,
        }
    }

    /// The tasks of a plan that comes from outside the run.
    pub fn written(&self, plan: Draft, author: Author<'a>) -> Result<Vec<Task>, Problem> {
        let specs = plan.validate(&self.context(author))?;
        self.check_within_repository(&specs)?;
        let tasks = self.new_tasks(specs, self.depth_after(self.tasks.all(), Depth::Independent));
        if self.run.is_on_private_base && tasks.iter().any(|task| self.charter.may_build(task)) {
            let problem = Problem::new(
                "this run has read your uncommitted changes, so work on top of it would commit them",
            );
            return Err(problem.hint("start a new run, with `--include-dirty` if you want that"));
        }
        Ok(tasks)
    }

    /// The tasks of a planner's plan, and the depth of their review.
    pub fn proposed(&self, planner: TaskIndex, plan: &Proposal) -> (Depth, Vec<Task>) {
        let writers = plan
            .tasks
            .iter()
            .filter(|spec| Policy::can_write(self.charter.role(&spec.role), spec.report));
        let mut least = Depth::of(writers.clone(), plan.structural);
        // The review of a single task is the acceptance.
        if !self.run.has_gating_check() || writers.count() == 1 {
            least = least.max(Depth::Independent);
        }
        let depth = self.depth_after(&self.tasks.all()[..planner.0], least);
        let mut tasks = self.children_of(planner, self.new_tasks(plan.tasks.clone(), depth));
        if self.tasks[planner].origin == Origin::Replan {
            tasks.iter_mut().for_each(|task| task.parent.clone_from(&self.tasks[planner].parent));
        }
        (depth, tasks)
    }

    /// The tasks that a lead adds.
    pub fn delegated(&self, lead: TaskIndex, tasks: &Value) -> Result<Vec<Task>, Problem> {
        let delegates = self.charter.delegates(&self.tasks[lead]);
        let specs = Draft::from_json(tasks)?
            .validate(&self.context(Author::Agent { delegates: &delegates }))?;
        self.check_delegation(lead, &specs)?;
        let depth = self.run.depth.unwrap_or(Depth::Independent);
        Ok(self
            .children_of(lead, specs.into_iter().map(|spec| self.new_task(spec, depth)).collect()))
    }

    /// A revision is a new task that carries on an author's conversation.
    pub fn revision(&self, task: Option<&str>, text: String) -> Result<TaskSpec, Problem> {
        let all = self.tasks.all();
        let author = match task {
            Some(id) => {
                Some(&self.tasks[self.tasks.find(id)?]).filter(|task| task.state == TaskState::Done)
            }
            None => None,
        };
        // What the person says of an acceptance is about the work that it judged.
        let author = match author
            .filter(|task| task.kind != TaskKind::Acceptance && task.origin != Origin::Sync)
        {
            None if task.is_none() || author.is_some() => (all.iter().filter(|task| {
                task.state == TaskState::Done
                    && task.kind == TaskKind::Work
                    && task.origin != Origin::Sync
            }))
            .max_by_key(|task| (task.landed().is_some(), task.phase().done_at())),
            named => named,
        };
        let Some(author) = author else {
            let cause = task
                .map_or("no task is done yet".to_owned(), |id| format!("`{id}` is not done yet"));
            let problem = Problem::new(format!("{cause}, so there is nothing to revise"));
            return Err(problem.hint("write to unfinished work with `rota send TASK \"…\"`"));
        };
        // `review: none` is passed on only if the person switched review off for the whole run.
        let is_reviewed =
            all.iter().any(|task| task.kind == TaskKind::Acceptance || !task.reviewers.is_empty());
        Ok(TaskSpec {
            id: self.free_id("revise", &[]),
            brief: text,
            after: Vec::new(),
            files: Vec::new(),
            // It inherits every task's check that still passes.
            check: None,
            review: author.spec.review.clone().filter(|roles| !roles.is_empty() || !is_reviewed),
            held: None,
            continues: Some(author.id().clone()),
            ..author.spec.clone()
        })
    }

    /// The depth for new work: the person's choice, or else `least`, or more if an `earlier` task had more.
    fn depth_after(&self, earlier: &[Task], least: Depth) -> Depth {
        let depth_of = |task: &Task| match task.reread {
            _ if task.can_write && !task.reviewers.is_empty() => Depth::Independent,
            Reread::Due | Reread::Done => Depth::SelfReview,
            Reread::NotNeeded => Depth::Check,
        };
        self.run.depth.unwrap_or(earlier.iter().map(depth_of).fold(least, Depth::max))
    }

    pub fn new_task(&self, spec: TaskSpec, depth: Depth) -> Task {
        let role = self.charter.role(&spec.role);
        Task::new(spec, role, depth)
    }

    fn new_tasks(&self, specs: Vec<TaskSpec>, depth: Depth) -> Vec<Task> {
        specs.into_iter().map(|spec| self.new_task(spec, depth)).collect()
    }

    fn children_of(&self, parent: TaskIndex, mut tasks: Vec<Task>) -> Vec<Task> {
        for task in &mut tasks {
            task.parent = Some(self.tasks[parent].id().clone());
            task.nesting = self.tasks[parent].nesting + 1;
        }
        tasks
    }

    /// `stem`, or if that is taken, `stem-2` and so on.
    pub fn free_id(&self, stem: &str, others: &[Task]) -> TaskId {
        let mut ids = (1..)
            .map(|n| TaskId::from(if n == 1 { stem.to_owned() } else { format!("{stem}-{n}") }));
        let is_free =
            |id: &TaskId| self.tasks.get(id).is_none() && others.iter().all(|task| task.id() != id);
        ids.find(is_free).expect("numbers do not run out")
    }

    pub fn lead_of(&self, index: TaskIndex) -> Option<TaskIndex> {
        let parent = self.tasks.position(self.tasks[index].parent.as_ref()?)?;
        self.charter.leads(&self.tasks[parent]).then_some(parent)
    }

    pub fn read_report(&self, index: TaskIndex, arguments: &Value) -> Result<Report, Problem> {
        let task = &self.tasks[index];
        self.check_team_is_done(index)?;
        let (delegates, schema) =
            (self.charter.delegates(task), &self.charter.role(&task.spec.role).report_schema);
        let context = || self.context_of_plan(index, Author::Agent { delegates: &delegates });
        let mut report = task.acting_contract().read(arguments, schema.as_ref(), context)?;
        match &mut report {
            Report::Plan(plan) => self.check_delegation(index, &plan.tasks)?,
            Report::Review(review) if task.is_at_acceptance() => {
                review.add_trial(arguments, self.run.goal.criteria.len().max(1))?
            }
            _ => {}
        }
        Ok(report)
    }

    /// A lead may not sum up work that is still going on, or whose results it has not read.
    pub fn check_team_is_done(&self, lead: TaskIndex) -> Result<(), Problem> {
        let task = &self.tasks[lead];
        if !self.charter.leads(task) || !task.phase().is_authors_turn() {
            return Ok(());
        }
        let at_work = some_of(
            self.tasks.unfinished_children(lead).filter(|task| !task.is_stuck()).map(Task::id),
        );
        if !at_work.is_empty() {
            return Err(Problem::new(format!("these tasks are still at work: {at_work}"))
                .hint("call `wait`"));
        }
        if task.inbox.has_new() {
            return Err(Problem::new("you have new mail").hint("read it, then report"));
        }
        Ok(())
    }

    /// Checks a planner's tasks, or the person's version of them, against the board as it now is.
    pub fn revalidate(
        &self,
        planner: TaskIndex,
        specs: Vec<TaskSpec>,
    ) -> Result<Vec<TaskSpec>, Problem> {
        let context = self.context_of_plan(planner, Author::Person);
        if specs.is_empty() && context.may_be_empty {
            return Ok(specs);
        }
        let specs = Draft::from(specs).validate(&context)?;
        self.check_same_roles(planner, &specs)?;
        self.check_no_cycle(planner, &specs)?;
        Ok(specs)
    }

    fn check_delegation(&self, index: TaskIndex, specs: &[TaskSpec]) -> Result<(), Problem> {
        let settings = &self.run.settings;
        if self.tasks[index].nesting >= settings.max_depth {
            let levels = count(settings.max_depth as usize, "level");
            let problem = Problem::new(format!("tasks can be delegated only {levels} deep"));
            return Err(problem.hint("do the work yourself, or report what is left"));
        }
        let is_added = |task: &&Task| {
            task.parent.is_some() && task.origin != Origin::Replan && !task.is_dropped()
        };
        let added = self.tasks.all().iter().filter(is_added).count() - self.open_to(index).len();
        if added + specs.len() > settings.max_added_tasks {
            let left = count(settings.max_added_tasks.saturating_sub(added), "more task");
            return Err(Problem::new(format!("agents may add only {left} to this run"))
                .hint("use fewer, larger tasks"));
        }
        self.check_within_repository(specs)?;
        self.check_same_roles(index, specs)?;
        self.check_no_cycle(index, specs)
    }

    fn check_within_repository(&self, specs: &[TaskSpec]) -> Result<(), Problem> {
        for spec in specs {
            let paths = Paths::new(&self.run.folder, &spec.files);
            if paths.patterns().iter().any(|path| path.split('/').next() == Some("..")) {
                let problem =
                    Problem::new(format!("the files of `{}` lie outside the repository", spec.id));
                return Err(problem.hint("write them from the project's folder"));
            }
        }
        Ok(())
    }

    /// A lead waits for its tasks, and so does what comes after a planner. The new tasks therefore
    /// cannot wait for either.
    fn check_no_cycle(&self, planner: TaskIndex, specs: &[TaskSpec]) -> Result<(), Problem> {
        let waiters = |index: TaskIndex| {
            self.tasks.graph[index].dependants.iter().copied().chain(self.lead_of(index))
        };
        let mut pending: Vec<TaskIndex> = waiters(planner).collect();
        if self.charter.leads(&self.tasks[planner]) {
            pending.push(planner);
        }
        let open = self.open_to(planner);
        pending
            .extend(open.iter().flat_map(|index| waiters(*index)).filter(|it| !open.contains(it)));
        let mut waiting = std::collections::HashSet::new();
        while let Some(index) = pending.pop() {
            if waiting.insert(self.tasks[index].id()) {
                pending.extend(waiters(index));
            }
        }
        match specs.iter().flat_map(|spec| &spec.after).find(|id| waiting.contains(id)) {
            Some(id) => {
                Err(Problem::new(format!("dependency cycle: `{id}` waits for these tasks"))
                    .hint(format!("take `{id}` out of `after`")))
            }
            None => Ok(()),
        }
    }
}
