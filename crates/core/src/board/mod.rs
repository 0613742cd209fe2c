//! The state machine of a run.
//!
//! Inputs arrive through [`Board::signal`], [`Board::finish`], [`Board::command`] and
//! [`Board::resume`]. [`Board::schedule`] then decides what starts, and [`Board::take_changes`]
//! hands over all that must be stored and done, in that order.

mod agents;
mod attach;
mod briefing;
mod budget;
mod checks;
mod commands;
mod conclusion;
mod graph;
mod mail;
mod pipeline;
mod plans;
mod preview;
mod remote;
mod run;
mod schedule;
mod task;
mod team;

use std::collections::BTreeSet;

pub use commands::{Caller, Command, Resume};
pub use mail::USER;
pub use preview::{Preview, PreviewTask};
pub use run::{Baseline, Charter, Now, Run, RunState, Wait};
pub use task::{Hold, HoldKind, ReviewRound, Task, TaskState};

use self::graph::Graph;
use self::run::{Flight, Halt};
use crate::event::{Event, Kind};
use crate::job::{Job, Outcome};
use crate::plan::{Author, Draft};
use crate::report::Contract;
use crate::role::{BUILDER, REVIEWER, Role};
use crate::{CommitId, JobId, Problem};

/// The approver's name when it is the person.
pub const PERSON: &str = "you";

/// A task's place on the board, in the order that tasks were added.
type Slot = usize;

#[derive(Debug)]
pub struct Board {
    charter: Charter,
    run: Run,
    tasks: Vec<Task>,
    graph: Graph,
    now: Now,
    changes: Changes,
}

/// What has happened since the last [`Board::take_changes`].
#[derive(Debug, Default)]
pub struct Changes {
    pub events: Vec<Event>,
    /// The positions of the tasks to store again.
    pub tasks: BTreeSet<usize>,
    /// A usage limit that other runs must learn of.
    pub wait: Option<Wait>,
    pub spent_usd: f64,
    pub jobs: Vec<Job>,
    pub cancelled: Vec<JobId>,
    /// Parked jobs to wake, each with its mail.
    pub woken: Vec<(JobId, String)>,
}

impl Board {
    /// A new run of a person's plan.
    pub fn new(charter: Charter, run: Run, plan: Draft) -> Result<Self, Problem> {
        let now = Now { time: run.started_at, ..Now::default() };
        let mut board = Self::restore(charter, run, Vec::new());
        board.set_now(now);
        board.add_written(plan, Author::Person)?;
        Ok(board)
    }

    /// A run as it was stored.
    pub fn restore(charter: Charter, run: Run, tasks: Vec<Task>) -> Self {
        let graph = Graph::new(&tasks, &run.folder);
        Self { charter, run, tasks, graph, now: Now::default(), changes: Changes::default() }
    }

    /// Gives a new run what is known only once its repository is made.
    pub fn begin(
        &mut self,
        base: CommitId,
        branch: String,
        pre_commit: Option<String>,
        is_private: bool,
    ) {
        self.run.is_on_private_base = is_private;
        (self.run.tip, self.run.base) = (base.clone(), base);
        (self.run.branch, self.run.pre_commit) = (branch, pre_commit);
    }

    /// Whether any task changes files, or may add one that does.
    pub fn builds(&self) -> bool {
        self.tasks.iter().any(|task| self.may_build(task))
    }

    /// The roles that the run may come to use.
    pub fn roles(&self) -> Vec<&Role> {
        let named = self
            .tasks
            .iter()
            .flat_map(|task| task.reviewers.iter().chain([&task.spec.role]))
            .map(String::as_str);
        let usual = self.tasks.iter().any(|task| {
            task.contract == Contract::Plan || self.charter.roles.delegates_writing(&task.spec.role)
        });
        let names: BTreeSet<&str> =
            named.chain([BUILDER, REVIEWER].into_iter().filter(|_| usual)).collect();
        let roles = names.into_iter().map(|name| self.role(name));
        roles
            .flat_map(|role| self.charter.roles.all_delegates(role).into_iter().chain([role]))
            .collect()
    }

    /// Records the runner that was chosen for roles that name none.
    pub fn set_default_runner(&mut self, name: Option<String>) {
        self.run.settings.runners.default = name;
    }

    fn may_build(&self, task: &Task) -> bool {
        task.can_write
            || task.contract == Contract::Plan
            || self.charter.roles.delegates_writing(&task.spec.role)
    }

    /// Puts something that the person should know on record.
    pub fn notice(&mut self, text: String) {
        self.emit(None, Kind::Notice { text });
    }

    /// Gives the time for the inputs that follow.
    pub fn set_now(&mut self, now: Now) {
        self.now = now;
    }

    pub fn charter(&self) -> &Charter {
        &self.charter
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    pub fn task(&self, id: &str) -> Option<&Task> {
        self.graph.slot(id).map(|slot| &self.tasks[slot])
    }

    /// Whether any job is out with a worker.
    pub fn is_busy(&self) -> bool {
        !self.run.flights.is_empty()
    }

    pub fn take_changes(&mut self) -> Changes {
        self.now.spent_today += self.changes.spent_usd;
        std::mem::take(&mut self.changes)
    }

    /// Takes the end of a job. That of a job which is no longer wanted is dropped.
    pub fn finish(&mut self, job: JobId, outcome: Outcome) {
        if let Outcome::Fault(cause) = &outcome
            && self.run.flights.contains_key(&job)
        {
            self.halt(Halt::Fault(cause.clone()));
        }
        self.run.heard.remove(&job);
        self.run.stranded.remove(&job);
        let Some(flight) = self.run.flights.remove(&job) else { return };
        match flight {
            Flight::Agent { task, .. } => self.end_agent(self.graph.expect(&task), outcome),
            Flight::Parked { task } => self.edit(self.graph.expect(&task)).parked = None,
            Flight::Base => self.end_base_check(outcome),
            Flight::Check { tasks, is_landing } => self.end_check(&tasks, is_landing, outcome),
            Flight::Land { old, commits } => self.end_landing(old, commits, outcome),
        }
    }

    fn halt(&mut self, halt: Halt) {
        if self.run.halt.is_none() {
            self.run.halt = Some(halt);
            self.changes.cancelled.extend(self.run.flights.keys());
        }
    }

    fn role(&self, name: &str) -> &Role {
        self.charter.roles.get(name).expect("a plan is validated before it reaches the board")
    }

    /// The task, marked to be stored again. Follow a change of step, job or hold with `settle`.
    fn edit(&mut self, slot: Slot) -> &mut Task {
        self.changes.tasks.insert(slot);
        &mut self.tasks[slot]
    }

    fn emit(&mut self, slot: impl Into<Option<Slot>>, kind: Kind) {
        let task = slot.into().map(|slot| &self.tasks[slot]);
        let (task, job) = (task.map(|task| task.id().clone()), task.and_then(|task| task.job));
        self.changes.events.push(Event { at: self.now.time, task, job, kind });
    }

    fn hold(&mut self, slot: Slot, kind: HoldKind, reason: impl Into<String>) {
        let ticket = self.run.next_number();
        let task = self.edit(slot);
        task.hold = Some(Hold { kind, reason: reason.into() });
        task.ticket = ticket;
        self.settle(slot);
    }
}
