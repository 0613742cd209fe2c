//! What a person can do to a run.

use serde::{Deserialize, Serialize};

use super::mail::Sender;
use super::run::Halt;
use super::{Board, HoldKind, Origin, PERSON, Run, Task, TaskIndex, TaskKind, TaskState, Tasks};
use crate::action::ActionKind::{Answer, Approve, EditPlan, Message, Retry, SendBack};
use crate::event::Kind;
use crate::job::{Incoming, Snapshot};
use crate::plan::depth::Depth;
use crate::plan::{Author, TaskSpec};
use crate::task::gate::{self, Next};
use crate::task::{Approver, Phase};
use crate::text::{some_of, words};
use crate::{Problem, TaskId, action, prompt};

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
    /// Takes in another branch, whose new commits have these `subjects`.
    Sync {
        incoming: Box<Incoming>,
        work: Box<Snapshot>,
        subjects: String,
    },
    /// Has the author deal with a failure or with comments on the pull request.
    Respond {
        task: TaskId,
        brief: String,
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

impl Board {
    /// Carries out a command and says what it did. One that is refused changes nothing.
    pub fn command(&mut self, command: Command) -> Result<String, Problem> {
        let answer = self.carry_out(command);
        self.settle();
        answer
    }

    /// The task that an approval without a name would be for.
    pub fn awaiting_approval(&self, task: Option<&str>) -> Result<&Task, Problem> {
        let index = pick(&self.tasks, task, None, "approval", |task| task.is_held_with(Approve))?;
        Ok(&self.tasks[index])
    }

    fn carry_out(&mut self, command: Command) -> Result<String, Problem> {
        match command {
            Command::Approve { task, seen, depth, plan } => {
                let fits = |task: &Task| task.is_held_with(Approve);
                let index = pick(&self.tasks, task.as_deref(), seen, "approval", fits)?;
                self.approve(index, depth, plan)
            }
            Command::Reject { task, seen, comment } => {
                let needs_you = |task: &Task| {
                    task.is_held_with(Approve)
                        || (task.state == TaskState::NeedsYou && task.is_held_with(Retry))
                };
                let index = pick(&self.tasks, task.as_deref(), seen, "an answer", needs_you)?;
                self.reject(index, comment.as_deref())
            }
            Command::Retry { task, comment } => {
                let index = self.tasks.find(&task)?;
                if !self.tasks[index].is_held_with(Retry) {
                    return Err(refusal(&self.run, &self.tasks[index], "has nothing to retry"));
                }
                self.send_to_author(index, comment.as_deref())
            }
            Command::Add { tasks, by } => self.add(tasks, by),
            Command::Send { to, text, by } => {
                let sender = if by == Caller::Lead { Sender::OutsideLead } else { Sender::Person };
                self.post_office().send(sender, &to, &text)
            }
            Command::Revise { task, text } => {
                let spec = self.planning().revision(task.as_deref(), text.clone())?;
                let (id, added) = (spec.id.clone(), self.add(vec![spec], Caller::Person)?);
                let task = self.tasks.edit(self.tasks.index_of(&id));
                task.origin = Origin::Revision;
                task.decisions.push(text);
                Ok(added)
            }
            Command::Sync { incoming, work, subjects } => self.sync(*incoming, *work, &subjects),
            Command::Respond { task, brief } => self.respond(task, brief),
            Command::Comment { task, place, text } => {
                self.comment(self.tasks.find(&task)?, place, text)
            }
            Command::Attach { task } => self.attach(self.tasks.find(&task)?),
            Command::Detach { task, seen, work } => {
                self.detach(self.tasks.find(&task)?, seen, work)
            }
            Command::Stop => {
                self.halt(Halt::Stopped);
                Ok(format!("Stopping run {}", self.run.id))
            }
        }
    }

    fn approve(
        &mut self,
        index: TaskIndex,
        depth: Option<Depth>,
        plan: Option<Vec<TaskSpec>>,
    ) -> Result<String, Problem> {
        let (task, id) = (&self.tasks[index], self.tasks[index].id().clone());
        if !task.is_held_with(Approve) {
            return Err(refusal(&self.run, task, "is not waiting for approval"));
        }
        if !task.is_held_with(EditPlan) && (depth.is_some() || plan.is_some()) {
            return Err(Problem::new(format!("`{id}` has no plan to change")));
        }
        if let Some(specs) = plan {
            let specs = self.planning().revalidate(index, specs)?;
            self.tasks.edit(index).replace_plan(specs);
        }
        self.run.depth = depth.or(self.run.depth);
        self.emit(index, Kind::Approved { by: PERSON.to_owned() });
        let task = self.tasks.edit(index);
        match task.end_hold() {
            Some(HoldKind::Access(access)) => {
                task.agent_mut().notes.push(prompt::granted(&access));
                task.decisions.push(format!("They gave the author {access}."));
                task.granted.push(access);
            }
            kind => {
                task.author.notes.clear();
                task.approve(Approver::Person);
                let is_unchecked = kind == Some(HoldKind::NoChange) && !task.own_checks.is_empty();
                let next =
                    if is_unchecked { Next::Check } else { gate::after_check(task, &self.run) };
                self.advance(index, next);
            }
        }
        Ok(format!("Approved `{id}`"))
    }

    fn comment(
        &mut self,
        mut index: TaskIndex,
        place: Option<(String, u32)>,
        mut text: String,
    ) -> Result<String, Problem> {
        if text.trim().is_empty() {
            return Err(Problem::new("the comment is empty"));
        }
        if let Some((file, line)) = place {
            // A reviewer's diff shows other tasks' files, so the comment goes to the task that changed this one.
            let wrote = |index: &TaskIndex| {
                self.tasks[*index].changes().iter().any(|change| change.path == file)
            };
            index =
                [index].into_iter().chain(self.tasks.indices().rev()).find(wrote).unwrap_or(index);
            text = format!("{file}:{line}: {text}");
        }
        // Two revisions at once would compete for the same lines.
        let is_open_revision = |index: &TaskIndex| {
            self.tasks[*index].origin == Origin::Revision && !self.tasks[*index].is_settled()
        };
        if self.tasks[index].is_done() {
            index = self.tasks.indices().find(is_open_revision).unwrap_or(index);
        }
        let (task, id) = (&self.tasks[index], self.tasks[index].id().clone());
        if task.is_done() {
            self.carry_out(Command::Revise { task: Some(id), text })
        } else if task.hold().is_none() && task.phase().is_landing() {
            Err(Problem::new(format!("`{id}` is landing")).hint("send this again once it has"))
        } else if task.hold().is_none() || task.is_held_with(Message) || task.is_held_with(Answer) {
            self.post_office().send(Sender::Person, &id, &text)
        } else {
            self.send_to_author(index, Some(&text))
        }
    }

    fn reject(&mut self, index: TaskIndex, comment: Option<&str>) -> Result<String, Problem> {
        let (task, id) = (&self.tasks[index], self.tasks[index].id().clone());
        ensure_open(&self.run, task)?;
        if let Some(HoldKind::Access(access)) = task.hold().map(|hold| hold.kind.clone()) {
            let task = self.tasks.edit(index);
            task.agent_mut().notes.push(prompt::denied(&access, comment));
            let decision =
                format!("They refused the author {access}. {}", comment.unwrap_or_default());
            task.decisions.push(decision.trim_end().to_owned());
            task.release();
            Ok(format!("`{id}` goes on without {access}"))
        } else if comment.is_none() {
            self.changes.cancelled.extend(task.job());
            self.hold(index, HoldKind::Cancelled, "you rejected it");
            Ok(format!("Cancelled `{id}`"))
        } else if task.is_held_with(SendBack) || task.is_held_with(Retry) {
            self.send_to_author(index, comment)
        } else {
            Err(refusal(&self.run, task, "is not waiting for you"))
        }
    }

    fn send_to_author(
        &mut self,
        index: TaskIndex,
        comment: Option<&str>,
    ) -> Result<String, Problem> {
        let (task, id) = (&self.tasks[index], self.tasks[index].id().clone());
        if task.job().is_some() {
            let problem = Problem::new(format!("`{id}` is still stopping"));
            return Err(problem.hint("try again in a moment"));
        }
        let has_findings =
            task.is_held_for(&HoldKind::Unmet) || task.is_held_for(&HoldKind::Dispute);
        if task.kind == TaskKind::Acceptance && has_findings {
            self.add_fix(index, comment);
        } else if let Some(comment) = comment {
            self.tasks.edit(index).decisions.push(comment.to_owned());
            self.tasks.edit(index).return_to_author(Some(prompt::comment(comment)));
        } else if matches!(task.phase(), Phase::Building | Phase::WaitingForMail) {
            self.tasks.edit(index).author.was_interrupted = true;
        }
        self.tasks.edit(index).release();
        Ok(format!("`{id}` goes back to its {}", self.tasks[index].acting_role()))
    }

    pub(super) fn add(&mut self, mut specs: Vec<TaskSpec>, by: Caller) -> Result<String, Problem> {
        for spec in specs.iter_mut().filter(|spec| spec.id.is_empty()) {
            spec.id = self.planning().free_id("added", &[]);
        }
        let ids = some_of(specs.iter().map(|spec| format!("`{}`", spec.id)));
        let delegates = self.charter.roles.names();
        let author = match by {
            Caller::Lead => Author::Agent { delegates: &delegates },
            Caller::Person => Author::Person,
        };
        let tasks = self.planning().written(specs.into(), author)?;
        self.tasks.add(tasks);
        Ok(format!("Added {ids}"))
    }

    fn attach(&mut self, index: TaskIndex) -> Result<String, Problem> {
        let (task, id) = (&self.tasks[index], self.tasks[index].id().clone());
        ensure_open(&self.run, task)?;
        let runner = self.run.settings.runners.of(self.charter.role(&task.spec.role));
        let refused = |cause: String| {
            Err(Problem::new(cause).hint(format!("write to it with `rota send {id} \"…\"`")))
        };
        if self.run.settings.fleet.is_some() {
            return refused(format!("the conversation of `{id}` is on a worker of the fleet"));
        }
        if runner != crate::runners::CLAUDE || task.conversation().is_none() {
            return refused(format!(
                "`{id}` has no Claude Code conversation: it is {} on {runner}",
                task.state
            ));
        }
        match task.job() {
            Some(job) => self.changes.cancelled.push(job),
            None => self.tasks.edit(index).return_to_author(None),
        }
        if !self.tasks[index].is_held_for(&HoldKind::Attached) {
            self.hold(index, HoldKind::Attached, "it is open in your Claude Code");
        }
        Ok(format!("Paused `{id}`"))
    }

    fn detach(
        &mut self,
        index: TaskIndex,
        seen: u32,
        work: Option<Snapshot>,
    ) -> Result<String, Problem> {
        let (task, id) = (&self.tasks[index], self.tasks[index].id().clone());
        if task.job().is_some() || !task.phase().is_authors_turn() || task.based_at() > seen {
            let hint =
                format!("they are under refs/rota/saved/{id}/{seen} in the run's repository");
            return Err(Problem::new(format!("`{id}` has gone on without your changes")).hint(hint));
        }
        if let Some(work) = work {
            self.save(index, seen, work);
        }
        let task = self.tasks.edit(index);
        task.author.notes.push(prompt::DETACHED.to_owned());
        if task.is_held_for(&HoldKind::Attached) {
            task.release();
        }
        Ok(format!("`{id}` goes on"))
    }
}

/// The task called `id`, or else the only one that `fits`. `seen` is the revision that the person saw.
fn pick(
    tasks: &Tasks,
    id: Option<&str>,
    seen: Option<u32>,
    what: &str,
    fits: impl Fn(&Task) -> bool,
) -> Result<TaskIndex, Problem> {
    let fitting: Vec<TaskIndex> = match id {
        Some(id) => vec![tasks.find(id)?],
        None => tasks.indices().filter(|index| fits(&tasks[*index])).collect(),
    };
    match fitting[..] {
        [index] if seen.is_none_or(|seen| seen == tasks[index].revision()) => Ok(index),
        [_] => Err(Problem::new("that question has been answered meanwhile")
            .hint("`rota status` shows what the run needs now")),
        [] => Err(Problem::new(format!("nothing is waiting for {what}"))
            .hint("`rota status` shows what the run needs")),
        _ => {
            let ids = some_of(fitting.iter().map(|index| tasks[*index].id()));
            Err(Problem::new(format!("several tasks are waiting for {what}"))
                .hint(format!("name one: {ids}")))
        }
    }
}

pub(super) fn ensure_open(run: &Run, task: &Task) -> Result<(), Problem> {
    if task.is_done() || run.is_moving_branch_for(task) {
        let id = task.id();
        return Err(Problem::new(format!("`{id}` is done"))
            .hint(format!("change it with `rota revise --task {id} \"…\"`")));
    }
    Ok(())
}

/// Refuses a command, and says what the person can do instead.
fn refusal(run: &Run, task: &Task, cause: &str) -> Problem {
    let problem =
        Problem::new(format!("`{}` {cause}: its state is {}", task.id(), words(task.state)));
    let reason = if task.hold().is_none() { task.reason.clone() } else { None };
    Problem { hint: reason.or(action::sentence(&action::for_task(run, task))), ..problem }
}
