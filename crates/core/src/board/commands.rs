//! What a person can do to a run.

use serde::{Deserialize, Serialize};

use super::mail::Sender;
use super::run::{Flight, Halt};
use super::task::{Step, Strikes};
use super::{Baseline, Board, HoldKind, PERSON, Slot, Task};
use crate::config::Settings;
use crate::event::Kind;
use crate::job::{Outcome, Snapshot};
use crate::plan::depth::Depth;
use crate::plan::{Author, TaskSpec};
use crate::report::Contract;
use crate::text::{some_of, words};
use crate::{CommitId, Problem, TaskId, prompt};

/// Where a command names no task, it is for the only one that it can be for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Approve {
        task: Option<TaskId>,
        /// The task's [revision](Task::revision) that the person saw.
        seen: Option<u32>,
        depth: Option<Depth>,
        /// The person's own version of a plan.
        plan: Option<Vec<TaskSpec>>,
    },
    /// With a comment the task goes back to its author; without one it is cancelled.
    Reject {
        task: Option<TaskId>,
        seen: Option<u32>,
        comment: Option<String>,
    },
    Retry {
        task: TaskId,
        comment: Option<String>,
    },
    /// A task with an empty id is given one.
    Add {
        tasks: Vec<TaskSpec>,
        by: Caller,
    },
    Send {
        to: String,
        text: String,
        by: Caller,
    },
    Revise {
        task: Option<TaskId>,
        text: String,
    },
    /// Asks the author for a change, in whatever way the task's state allows.
    Comment {
        task: TaskId,
        /// The file and line that it is about.
        place: Option<(String, u32)>,
        text: String,
    },
    /// Holds a task for the person. It is theirs once this has been given with no job out.
    Attach {
        task: TaskId,
    },
    /// Ends the attachment that began at revision `seen`.
    Detach {
        task: TaskId,
        seen: u32,
        work: Option<Snapshot>,
    },
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Caller {
    Person,
    /// An MCP client. It is an agent, so its plans can only narrow, and its mail is not the person's.
    Lead,
}

/// What may change when a run goes on.
#[derive(Clone, Debug, Default)]
pub struct Resume {
    pub budget: Option<f64>,
    pub daily_budget: Option<f64>,
    pub jobs: Option<usize>,
    pub check: Option<String>,
    pub fleet: Option<String>,
    pub approves_plans: bool,
    pub fixes_base: bool,
    /// The config as it now is, for a run whose base is red: nothing has been built on the old one.
    pub reread: Option<Settings>,
}

impl Resume {
    pub fn apply(&self, settings: &mut Settings) {
        if let Some(new) = self.reread.clone() {
            (settings.check, settings.setup) =
                (new.check.or(settings.check.take()), new.setup.or(settings.setup.take()));
            (settings.grants, settings.pre_commit, settings.check_time) =
                (new.grants, new.pre_commit, new.check_time);
        }
        settings.budget = self.budget.unwrap_or(settings.budget);
        settings.daily_budget = self.daily_budget.unwrap_or(settings.daily_budget);
        settings.jobs = self.jobs.unwrap_or(settings.jobs);
        settings.check = self.check.clone().or(settings.check.take());
        settings.fleet = self.fleet.clone().or(settings.fleet.take());
    }
}

impl Board {
    /// Carries out a command and says what it did. One that is refused changes nothing.
    pub fn command(&mut self, command: Command) -> Result<String, Problem> {
        match command {
            Command::Approve { task, seen, depth, plan } => {
                let slot = self.pick(task.as_deref(), "approval", HoldKind::can_be_approved)?;
                self.ensure_current(slot, seen)?;
                self.approve(slot, depth, plan)
            }
            Command::Reject { task, seen, comment } => {
                let needs_you = |kind: &HoldKind| {
                    kind.can_be_approved() || matches!(kind, HoldKind::Trouble | HoldKind::Question)
                };
                let slot = self.pick(task.as_deref(), "an answer", needs_you)?;
                self.ensure_current(slot, seen)?;
                self.reject(slot, comment.as_deref())
            }
            Command::Retry { task, comment } => self.retry(self.find(&task)?, comment.as_deref()),
            Command::Add { tasks, by } => self.add(tasks, by),
            Command::Send { to, text, by: Caller::Person } => self.send(Sender::Person, &to, &text),
            Command::Send { to, text, by: Caller::Lead } => {
                self.send(Sender::OutsideLead, &to, &text)
            }
            Command::Revise { task, text } => self.revise(task.as_deref(), text),
            Command::Comment { task, place, text } => self.comment(self.find(&task)?, place, &text),
            Command::Attach { task } => self.attach(self.find(&task)?),
            Command::Detach { task, seen, work } => self.detach(self.find(&task)?, seen, work),
            Command::Stop => {
                self.halt(Halt::Stopped);
                Ok(format!("Stopping run {}", self.run.id))
            }
        }
    }

    /// A new supervisor takes over. Jobs that were out are over, and their work is recovered.
    pub fn resume(&mut self, resume: Resume) {
        while let Some(job) = self.run.flights.keys().next().copied() {
            self.finish(job, Outcome::Interrupted);
        }
        let run = &mut self.run;
        (run.halt, run.backoff) = (None, Default::default());
        run.approves_plans |= resume.approves_plans;
        run.fixes_base |= resume.fixes_base;
        resume.apply(&mut run.settings);
        if matches!(run.baseline, Baseline::Red(_)) {
            run.baseline = Baseline::Unchecked;
        }
        if let Some((old, commits)) = run.unfinished_landing.take() {
            self.land(old, commits);
        }
        for slot in 0..self.tasks.len() {
            match self.tasks[slot].hold.as_ref().map(|hold| &hold.kind) {
                None if self.graph.active.contains(&slot) => self.act_on_last_words(slot),
                // Recovery has waited for the person to leave the worktree.
                Some(HoldKind::Crashing | HoldKind::Attached) => self.release(slot),
                Some(HoldKind::OverBudget) if resume.budget.is_some() => self.release(slot),
                Some(HoldKind::Plan) if self.run.approves_plans => {
                    self.release(slot);
                    self.offer_plan(slot);
                }
                _ => {}
            }
        }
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

    /// Whether a person has stopped the run, and not resumed it since.
    pub fn was_stopped(&self) -> bool {
        self.run.halt == Some(Halt::Stopped)
    }

    /// Whether the branch may be ahead of what the board knows.
    pub fn is_landing(&self) -> bool {
        self.run.unfinished_landing.is_some()
            || self.run.flights.values().any(|flight| matches!(flight, Flight::Land { .. }))
    }

    /// The task that an approval without a name would be for.
    pub fn awaiting_approval(&self, task: Option<&str>) -> Result<&Task, Problem> {
        Ok(&self.tasks[self.pick(task, "approval", HoldKind::can_be_approved)?])
    }

    fn find(&self, id: &str) -> Result<Slot, Problem> {
        self.graph.slot(id).map_or_else(|| Task::position(&self.tasks, id), Ok)
    }

    fn ensure_current(&self, slot: Slot, seen: Option<u32>) -> Result<(), Problem> {
        if seen.is_some_and(|seen| seen != self.tasks[slot].revision()) {
            return Err(Problem::new("that question has been answered meanwhile")
                .hint("`rota status` shows what the run needs now"));
        }
        Ok(())
    }

    fn pick(
        &self,
        id: Option<&str>,
        what: &str,
        fits: impl Fn(&HoldKind) -> bool,
    ) -> Result<Slot, Problem> {
        if let Some(id) = id {
            return self.find(id);
        }
        let waits =
            |slot: &Slot| self.tasks[*slot].hold.as_ref().is_some_and(|hold| fits(&hold.kind));
        match (0..self.tasks.len()).filter(waits).collect::<Vec<_>>().as_slice() {
            [slot] => Ok(*slot),
            [] => Err(Problem::new(format!("nothing is waiting for {what}"))
                .hint("`rota status` shows what the run needs")),
            several => Err(Problem::new(format!("several tasks are waiting for {what}")).hint(
                format!("name one: {}", some_of(several.iter().map(|slot| self.tasks[*slot].id()))),
            )),
        }
    }

    /// Lifts a hold, with a clean slate.
    pub(super) fn release(&mut self, slot: Slot) {
        let task = self.edit(slot);
        if task.hold.take().is_some_and(|hold| hold.kind == HoldKind::OverBudget) {
            task.forgiven_usd = task.cost_usd;
        }
        (task.strikes, task.is_waiting) = (Strikes::default(), false);
        self.settle(slot);
    }

    fn approve(
        &mut self,
        slot: Slot,
        depth: Option<Depth>,
        plan: Option<Vec<TaskSpec>>,
    ) -> Result<String, Problem> {
        let task = &self.tasks[slot];
        let id = task.id().clone();
        let Some(kind) =
            task.hold.as_ref().map(|hold| hold.kind.clone()).filter(HoldKind::can_be_approved)
        else {
            let problem = Problem::new(format!(
                "`{id}` is not waiting for approval: its state is {}",
                words(task.state)
            ));
            return Err(if task.hold.is_some() {
                problem.hint(format!("try again with `rota retry {id}`"))
            } else {
                problem
            });
        };
        if kind != HoldKind::Plan && (depth.is_some() || plan.is_some()) {
            return Err(Problem::new(format!("`{id}` has no plan to change")));
        }
        if let Some(specs) = plan {
            self.replace_plan(slot, specs)?;
        }
        self.run.depth = depth.or(self.run.depth);
        self.emit(slot, Kind::Approved { by: PERSON.to_owned() });
        let task = self.edit(slot);
        task.hold = None;
        if let HoldKind::Access(access) = kind {
            task.talk().notes.push(prompt::granted(&access));
            task.granted.push(access);
        } else {
            task.author.notes.clear();
            task.approvers.push(PERSON.to_owned());
            if kind == HoldKind::NoChange && !task.own_checks.is_empty() {
                self.move_to(slot, Step::Check);
            } else {
                self.gate(slot);
            }
        }
        self.settle(slot);
        Ok(format!("Approved `{id}`"))
    }

    pub(super) fn ensure_open(&self, slot: Slot) -> Result<(), Problem> {
        let (task, id) = (&self.tasks[slot], self.tasks[slot].id());
        if task.step == Step::Done
            || (task.step == Step::Land && task.job.is_some() && self.is_landing())
        {
            return Err(Problem::new(format!("`{id}` is done"))
                .hint(format!("change it with `rota revise --task {id} \"…\"`")));
        }
        Ok(())
    }

    fn comment(
        &mut self,
        slot: Slot,
        place: Option<(String, u32)>,
        text: &str,
    ) -> Result<String, Problem> {
        if text.trim().is_empty() {
            return Err(Problem::new("the comment is empty"));
        }
        // A reviewer's view holds other tasks' work.
        let wrote = |slot: &Slot| {
            self.tasks[*slot]
                .changes()
                .iter()
                .any(|change| place.as_ref().is_some_and(|place| place.0 == change.path))
        };
        let slot =
            [slot].into_iter().chain((0..self.tasks.len()).rev()).find(wrote).unwrap_or(slot);
        let text = place.map_or(text.to_owned(), |(file, line)| format!("{file}:{line}: {text}"));
        let (task, id) = (&self.tasks[slot], self.tasks[slot].id().clone());
        match task.hold.as_ref().map(|hold| &hold.kind) {
            _ if task.step == Step::Done => self.revise(Some(&id), text),
            None if task.step == Step::Land => {
                Err(Problem::new(format!("`{id}` is landing")).hint("send this again once it has"))
            }
            None | Some(HoldKind::Access(_) | HoldKind::Attached | HoldKind::Question) => {
                self.send(Sender::Person, &id, &text)
            }
            Some(_) => self.send_to_author(slot, Some(&text)),
        }
    }

    fn reject(&mut self, slot: Slot, comment: Option<&str>) -> Result<String, Problem> {
        let task = &self.tasks[slot];
        let id = task.id().clone();
        self.ensure_open(slot)?;
        match (task.hold.as_ref().map(|hold| hold.kind.clone()), comment) {
            (Some(HoldKind::Access(access)), _) => {
                self.edit(slot).talk().notes.push(prompt::denied(&access, comment));
                self.release(slot);
                Ok(format!("`{id}` goes on without {access}"))
            }
            (Some(_), Some(comment)) => self.send_to_author(slot, Some(comment)),
            (None, Some(_)) => {
                Err(Problem::new(format!("`{id}` is not waiting for you")).hint(format!(
                    "write to it with `rota send {id} \"…\"`, or leave the comment out to cancel it"
                )))
            }
            (_, None) => {
                self.changes.cancelled.extend(task.job.or(task.parked));
                self.hold(slot, HoldKind::Cancelled, "you rejected it");
                Ok(format!("Cancelled `{id}`"))
            }
        }
    }

    fn retry(&mut self, slot: Slot, comment: Option<&str>) -> Result<String, Problem> {
        let task = &self.tasks[slot];
        let id = task.id().clone();
        let problem = Problem::new(format!(
            "`{id}` has nothing to retry: its state is {}",
            words(task.state)
        ));
        match task.hold.as_ref().map(|hold| &hold.kind) {
            None if task.step == Step::Done => {
                Err(problem.hint(format!("change it with `rota revise --task {id} \"…\"`")))
            }
            None => Err(Problem { hint: task.reason.clone(), ..problem }),
            Some(HoldKind::Plan | HoldKind::Result | HoldKind::Access(_)) => {
                Err(problem.hint("answer with `rota approve` or `rota reject`"))
            }
            Some(_) => self.send_to_author(slot, comment),
        }
    }

    fn send_to_author(&mut self, slot: Slot, comment: Option<&str>) -> Result<String, Problem> {
        let task = &self.tasks[slot];
        let id = task.id().clone();
        if task.is_held_for(&HoldKind::Attached) {
            return Err(Problem::new(format!("`{id}` is open in your Claude Code"))
                .hint("exit that; if it is gone, `rota stop` and `rota resume` save its work"));
        }
        if task.job.is_some() {
            return Err(
                Problem::new(format!("`{id}` is still stopping")).hint("try again in a moment")
            );
        }
        let kind = task.hold.as_ref().map(|hold| hold.kind.clone());
        if task.is_whole_review && kind == Some(HoldKind::Dispute) {
            self.commission_fix(slot, comment);
        } else if let Some(comment) = comment {
            let task = self.edit(slot);
            task.author.notes.push(prompt::comment(comment));
            task.step = Step::Build;
        } else if task.step == Step::Build && task.has_started {
            self.edit(slot).author.was_interrupted = true;
        }
        self.release(slot);
        Ok(format!("`{id}` goes back to its {}", self.tasks[slot].acting_role()))
    }

    fn add(&mut self, mut specs: Vec<TaskSpec>, by: Caller) -> Result<String, Problem> {
        for spec in specs.iter_mut().filter(|spec| spec.id.is_empty()) {
            spec.id = self.free_id("added", &[]);
        }
        let ids = some_of(specs.iter().map(|spec| format!("`{}`", spec.id)));
        let delegates = self.charter.roles.names();
        self.add_written(
            specs.into(),
            if by == Caller::Lead {
                Author::Agent { delegates: &delegates }
            } else {
                Author::Person
            },
        )?;
        Ok(format!("Added {ids}"))
    }

    /// A revision is a new task that carries on an author's conversation.
    fn revise(&mut self, task: Option<&str>, text: String) -> Result<String, Problem> {
        let is_done = |task: &&Task| task.step == Step::Done;
        let author = match task {
            Some(id) => Some(&self.tasks[self.find(id)?]).filter(is_done),
            None => (self.tasks.iter().filter(is_done))
                .filter(|task| task.contract != Contract::Plan && !task.is_whole_review)
                .max_by_key(|task| (task.landed.is_some(), task.ticket)),
        };
        let author = author.ok_or_else(|| {
            let message = task
                .map_or("no task is done yet".to_owned(), |id| format!("`{id}` is not done yet"));
            Problem::new(format!("{message}, so there is nothing to revise"))
                .hint("write to unfinished work with `rota send TASK \"…\"`")
        })?;
        // `review: none` is passed on only if the person switched review off for the whole run.
        let is_reviewed =
            self.tasks.iter().any(|task| task.is_whole_review || !task.reviewers.is_empty());
        let spec = TaskSpec {
            review: author.spec.review.clone().filter(|roles| !roles.is_empty() || !is_reviewed),
            id: self.free_id("revise", &[]),
            brief: text,
            after: Vec::new(),
            files: Vec::new(),
            held: None,
            continues: Some(author.id().clone()),
            ..author.spec.clone()
        };
        self.add(vec![spec], Caller::Person)
    }
}
