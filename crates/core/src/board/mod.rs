//! The state machine of a run.
//!
//! Inputs arrive through [`Board::signal`], [`Board::finish`], [`Board::command`] and
//! [`Board::resume`]. [`Board::schedule`] then decides what starts, and [`Board::take_changes`]
//! hands over all that must be stored and done, in that order.

mod acceptance;
mod agents;
mod baseline;
mod briefing;
mod budget;
mod checks;
mod commands;
mod conclusion;
mod graph;
mod jobs;
mod later_work;
mod mail;
mod merge_queue;
mod outside;
mod pace;
mod pipeline;
mod planning;
mod preview;
mod record;
mod replan;
mod resume;
mod run;
mod schedule;
mod tasks;

use std::collections::BTreeSet;

pub use self::acceptance::Goal;
pub use self::baseline::{Baseline, Found, Search, Source};
pub use self::briefing::recap;
use self::budget::Budget;
pub use self::budget::{Cap, Limit, Wait};
pub use self::commands::{Caller, Command};
use self::jobs::Purpose;
pub use self::jobs::RemoteNews;
use self::mail::PostOffice;
use self::pace::Pace;
use self::planning::Planning;
pub use self::preview::{Preview, PreviewTask};
pub use self::resume::Resume;
use self::run::Halt;
pub use self::run::{Charter, Now, Run, RunState};
use self::tasks::{TaskIndex, Tasks};
use crate::event::{Event, Kind};
use crate::job::{CheckJob, Checked, Job, Outcome, Site, Work};
use crate::plan::{Author, Context, Draft};
use crate::role::Role;
pub use crate::task::{
    Hold, HoldKind, Origin, PERSON, ReviewRound, Task, TaskKind, TaskState, USER,
};
use crate::{CommitId, JobId, Millis, Problem};

#[derive(Debug)]
pub struct Board {
    charter: Charter,
    run: Run,
    tasks: Tasks,
    now: Now,
    pace: Pace,
    changes: Changes,
}

/// What has happened since the last [`Board::take_changes`].
#[derive(Debug, Default)]
pub struct Changes {
    pub events: Vec<Event>,
    /// The positions of the tasks to store again.
    pub tasks: BTreeSet<usize>,
    /// The usage limits that other runs must learn of.
    pub limits: Vec<Limit>,
    pub spent_usd: f64,
    pub jobs: Vec<Job>,
    pub cancelled: Vec<JobId>,
}

impl Changes {
    fn emit(&mut self, at: Millis, task: Option<&Task>, kind: Kind) {
        let (task, job) = (task.map(|task| task.id().clone()), task.and_then(Task::job));
        self.events.push(Event { at, task, job, kind });
    }
}

impl Board {
    /// A new run of a person's plan.
    pub fn new(charter: Charter, run: Run, plan: Draft) -> Result<Self, Problem> {
        let mut board = Self::restore(charter, run, Vec::new());
        board.now.time = board.run.started_at;
        board.run.plan_checks = plan.checks.clone();
        board.run.goal.criteria = plan.criteria.clone();
        let tasks = board.planning().written(plan, Author::Person)?;
        board.tasks.add(tasks);
        board.settle();
        Ok(board)
    }

    /// A run as it was stored.
    pub fn restore(charter: Charter, run: Run, tasks: Vec<Task>) -> Self {
        let tasks = Tasks::new(tasks, &run.folder);
        Self {
            charter,
            run,
            tasks,
            now: Now::default(),
            pace: Pace::default(),
            changes: Changes::default(),
        }
    }

    /// Gives a new run what is known only once its repository is made.
    pub fn begin(
        &mut self,
        base: CommitId,
        branch: String,
        pre_commit: Option<String>,
        is_private: bool,
    ) {
        self.run.tip = base.clone();
        self.run.base = base;
        self.run.branch = branch;
        self.run.pre_commit = pre_commit;
        self.run.is_on_private_base = is_private;
    }

    pub fn set_commit_msg_hook(&mut self, command: Option<String>) {
        self.run.commit_msg = command;
    }

    /// Records the runner that was chosen for roles that name none.
    pub fn set_default_runner(&mut self, name: Option<String>) {
        self.run.settings.runners.default = name;
    }

    /// Gives the time for the inputs that follow.
    pub fn set_now(&mut self, now: Now) {
        self.now = now;
    }

    /// Goes on from the person's own commits on the run's branch. Not while a landing is open.
    pub fn adopt_tip(&mut self, tip: CommitId) {
        if tip != self.run.tip {
            self.notice(format!("going on from your commit {}", tip.short()));
            self.run.tip = tip;
        }
    }

    /// Follows the branch to the signed copies of its commits.
    pub fn adopt_signed(&mut self, tip: CommitId) {
        self.run.tip = tip;
    }

    /// Follows the branch to someone's rewritten version, whose changes count from `base`.
    pub fn adopt_rewrite(&mut self, tip: CommitId, base: Option<CommitId>) {
        self.notice(format!(
            "going on from {}, since someone has rewritten the branch",
            tip.short()
        ));
        self.run.tip = tip;
        if let Some(base) = base {
            self.run.base = base;
        }
    }

    /// Puts something that the person should know on record.
    pub fn notice(&mut self, text: String) {
        self.emit(None, Kind::Notice { text });
    }

    pub fn charter(&self) -> &Charter {
        &self.charter
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn tasks(&self) -> &[Task] {
        self.tasks.all()
    }

    pub fn task(&self, id: &str) -> Option<&Task> {
        self.tasks.get(id)
    }

    /// Whether any task changes files, or may add one that does.
    pub fn builds(&self) -> bool {
        self.tasks().iter().any(|task| self.charter.may_build(task))
    }

    /// The roles that the run may come to use.
    pub fn roles(&self) -> Vec<&Role> {
        self.charter.roles_for(self.tasks())
    }

    /// What a person's plan is checked against.
    pub fn context(&self) -> Context<'_> {
        self.planning().context(Author::Person)
    }

    /// What the person's version of the plan of `planner` is checked against.
    pub fn context_of_plan(&self, planner: &str) -> Result<Context<'_>, Problem> {
        Ok(self.planning().context_of_plan(self.tasks.find(planner)?, Author::Person))
    }

    /// Takes `plan` as the report of the run's first task, as if its planner had written it.
    pub fn plant_plan(&mut self, plan: &serde_json::Value) -> Result<(), Problem> {
        let first = TaskIndex(0);
        if self.tasks[first].kind != TaskKind::Plan {
            return Err(Problem::new("the playbook does not start with a planner"));
        }
        let report = self.planning().read_report(first, plan)?;
        self.take_report(first, report, None);
        self.settle();
        Ok(())
    }

    /// The checks that the merge into the person's branch must pass, on the merged commit.
    pub fn check_of_merge(&self, commit: CommitId) -> CheckJob {
        CheckJob {
            inherited: merge_queue::inherited(&self.planning()),
            ..self.run.check_of(commit)
        }
    }

    /// The plan that `planner` proposed, or with `None`, the tasks that the person wrote.
    pub fn preview(&self, planner: Option<&str>) -> Option<Preview> {
        Preview::new(&self.planning(), &self.budget(), planner)
    }

    pub fn take_changes(&mut self) -> Changes {
        Changes { tasks: self.tasks.take_changed(), ..std::mem::take(&mut self.changes) }
    }

    /// Takes the end of a job. That of a job which is no longer wanted is dropped.
    pub fn finish(&mut self, job: JobId, outcome: Outcome) {
        let Some(purpose) = self.run.jobs.end(job) else { return };
        if let Outcome::Fault(cause) = &outcome {
            self.halt(Halt::Fault(cause.clone()));
        }
        if let Outcome::Checked(Checked::Ran { time, .. }) = &outcome
            && !time.is_zero()
        {
            self.pace.check_time = *time;
        }
        match purpose {
            Purpose::EarlyCheck { .. } => self.end_early_check(&outcome),
            Purpose::Wait => self.end_wait(job),
            Purpose::Agent { task, .. } => self.end_agent(self.tasks.index_of(&task), outcome),
            Purpose::Base => {
                self.end_base_check(outcome);
                self.catch_up_with_base();
            }
            Purpose::Check { tasks, is_landing } => self.end_check(&tasks, is_landing, outcome),
            Purpose::Land(landing) => self.end_landing(landing, outcome),
        }
        self.settle();
    }

    /// Takes what the fleet has to say about one of its jobs.
    pub fn hear(&mut self, job: JobId, news: RemoteNews) {
        let tasks: Vec<TaskIndex> =
            self.run.jobs.tasks_of(job).iter().map(|id| self.tasks.index_of(id)).collect();
        if let RemoteNews::Remark(text) | RemoteNews::Stranded(Some(text)) = &news {
            self.emit(tasks.first().copied(), Kind::Notice { text: text.clone() });
        }
        self.run.jobs.note(job, &news);
        for index in tasks {
            let task = self.tasks.edit(index);
            if news == RemoteNews::Unsaved && task.can_write && task.phase().is_authors_turn() {
                task.author.report = None;
                task.author.doubt = None;
            }
        }
        self.settle();
    }

    /// Brings the states of the edited tasks up to date, and those of the tasks after them. Once
    /// nothing can move, adds the replan or the acceptance that is due. Every input ends with this.
    fn settle(&mut self) {
        self.update_states();
        while !self.tasks.graph.has_work() && (self.start_replan() || self.add_acceptance()) {
            self.update_states();
        }
    }

    fn update_states(&mut self) {
        while let Some(index) = self.tasks.next_change_of_state(&self.run) {
            let task = &self.tasks[index];
            let has_ended = task.is_done() || task.is_stuck();
            let memory = if task.state == TaskState::Done {
                agents::memory_of(task, &self.charter)
            } else {
                None
            };
            self.emit(index, Kind::Task { state: task.state, reason: task.reason.clone() });
            if let Some(memory) = memory {
                self.emit(index, memory);
            }
            if has_ended {
                self.post_office().announce(index);
            }
        }
    }

    fn launch(&mut self, purpose: Purpose, work: Work) -> JobId {
        self.launch_at(self.run.site(), purpose, work)
    }

    fn launch_at(&mut self, site: Site, purpose: Purpose, work: Work) -> JobId {
        let id = self.run.next_number();
        self.run.jobs.begin(id, purpose);
        for task in self.run.jobs.tasks_of(id) {
            self.tasks.edit(self.tasks.index_of(&task)).begin_job(id);
        }
        self.changes.jobs.push(Job { id, site, work });
        id
    }

    fn halt(&mut self, halt: Halt) {
        if self.run.halt.is_none() {
            self.run.halt = Some(halt);
            self.changes.cancelled.extend(self.run.jobs.ids());
        }
    }

    fn hold(&mut self, index: TaskIndex, mut kind: HoldKind, reason: impl Into<String>) {
        if self.tasks[index].kind == TaskKind::Setup && kind != HoldKind::Attached {
            self.emit(index, Kind::Notice { text: reason.into() });
            return self.end_search(index, None);
        }
        let has_failed = matches!(kind, HoldKind::Failed | HoldKind::Trouble | HoldKind::Cancelled);
        if self.tasks[index].origin == Origin::Replan && has_failed {
            return self.leave_to_person(Some((index, reason.into())));
        }
        let reason = reason.into();
        if self.planning().may_replan(index, &kind) {
            self.emit(
                index,
                Kind::Notice { text: format!("it goes back to the planner: {reason}") },
            );
            kind = HoldKind::Replanning(Box::new(kind));
        }
        let number = self.run.next_number();
        self.tasks.edit(index).put_on_hold(kind, reason, number);
    }

    fn emit(&mut self, index: impl Into<Option<TaskIndex>>, kind: Kind) {
        self.changes.emit(self.now.time, index.into().map(|index| &self.tasks[index]), kind);
    }

    fn planning(&self) -> Planning<'_> {
        Planning { charter: &self.charter, run: &self.run, tasks: &self.tasks }
    }

    fn budget(&self) -> Budget<'_> {
        Budget { charter: &self.charter, run: &self.run, now: &self.now }
    }

    fn post_office(&mut self) -> PostOffice<'_> {
        let Self { charter, run, tasks, now, changes, .. } = self;
        PostOffice { charter, run, tasks, changes, time: now.time }
    }
}
