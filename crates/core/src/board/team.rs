//! A lead: it adds tasks while the run is live, and sleeps until they have news.

use serde_json::Value;

use super::graph::is_stuck;
use super::run::Flight;
use super::task::Step;
use super::{Board, Slot, Task};
use crate::plan::depth::Depth;
use crate::plan::{Author, Context, Draft};
use crate::text::{headline, some_of};
use crate::{JobId, Problem};

impl Board {
    /// Until `is_final` the tasks are only validated.
    pub(super) fn add_tasks(
        &mut self,
        lead: Slot,
        tasks: &Value,
        is_final: bool,
    ) -> Result<String, Problem> {
        let delegates = self.delegates(lead);
        let specs = Draft::from_json(tasks)?.validate(&Context {
            author: Author::Agent { delegates: &delegates },
            ..self.context()
        })?;
        self.check_delegation(lead, &specs)?;
        let ids = some_of(specs.iter().map(|spec| &spec.id));
        if is_final {
            let (first, depth) = (self.tasks.len(), self.run.depth.unwrap_or(Depth::Independent));
            let tasks = specs.into_iter().map(|spec| self.new_task(spec, depth)).collect();
            self.tasks.extend(self.children_of(lead, tasks));
            self.regraph(first..self.tasks.len());
        }
        Ok(format!("Added {ids}."))
    }

    /// The board, as an agent sees it.
    pub(super) fn describe(&self) -> String {
        let line = |task: &Task| {
            format!(
                "- {} ({}): {} {}",
                task.id(),
                task.spec.role,
                task.state,
                headline(&task.note(), 200)
            )
        };
        self.tasks
            .iter()
            .map(|task| line(task).trim_end().to_owned())
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn unfinished_children(&self, lead: Slot) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(move |task| {
            task.parent.as_ref() == Some(self.tasks[lead].id()) && task.step != Step::Done
        })
    }

    fn has_unread_mail(&self, slot: Slot) -> bool {
        self.tasks[slot].inbox.iter().any(|letter| !letter.is_handed_over)
    }

    /// A lead may not sum up work that is still going on, or whose results it has not read.
    pub(super) fn check_team_is_done(&self, lead: Slot) -> Result<(), Problem> {
        if !self.leads(lead) || self.tasks[lead].step != Step::Build {
            return Ok(());
        }
        match some_of(self.unfinished_children(lead).filter(|task| !is_stuck(task)).map(Task::id))
            .as_str()
        {
            "" if self.has_unread_mail(lead) => {
                Err(Problem::new("you have new mail").hint("read it, then report"))
            }
            "" => Ok(()),
            ids => {
                Err(Problem::new(format!("these tasks are still at work: {ids}"))
                    .hint("call `wait`"))
            }
        }
    }

    /// A lead that merely stops talking waits only if it could not report yet.
    pub(super) fn ask_to_wait(&mut self, lead: Slot, is_implied: bool) -> Result<String, Problem> {
        let may_wait = !is_implied && self.unfinished_children(lead).next().is_some();
        if !may_wait && self.check_team_is_done(lead).is_ok() {
            return Err(
                Problem::new("none of your tasks is unfinished").hint("add more, or report")
            );
        }
        self.edit(lead).author.waits = true;
        Ok("Waiting.".to_owned())
    }

    pub(super) fn fall_asleep(&mut self, slot: Slot) {
        let has_mail = self.has_unread_mail(slot);
        self.edit(slot).is_waiting = !has_mail;
    }

    pub(super) fn wake(&mut self, slot: Slot, job: JobId) {
        let task = self.edit(slot);
        (task.job, task.parked) = (Some(job), None);
        let flight = Flight::Agent { task: task.id().clone(), role: task.spec.role.clone() };
        self.run.flights.insert(job, flight);
        let mail = self.new_mail(slot);
        self.changes.woken.push((
            job,
            if mail.is_empty() { crate::prompt::INTERRUPTED.to_owned() } else { mail },
        ));
        self.settle(slot);
    }

    /// Whether any job is doing something.
    pub(super) fn is_working(&self) -> bool {
        self.run.flights.values().any(|flight| !matches!(flight, Flight::Parked { .. }))
    }
}
