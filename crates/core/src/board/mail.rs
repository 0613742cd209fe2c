//! Delivers mail between tasks and the person.

use super::planning::Planning;
use super::{Changes, Charter, HoldKind, Run, Task, TaskIndex, Tasks, USER};
use crate::event::Kind;
use crate::task::{Lift, Phase};
use crate::{Millis, Problem};

const LEAD: &str = "lead";
const ALL: &str = "all";

pub(super) const MAX_LETTER_BYTES: usize = 64 << 10;
/// These two limits keep agents from writing to each other for ever.
const MAX_LETTERS_SENT: u32 = 40;
const MAX_WAKES_BY_MAIL: u32 = 20;

#[derive(Clone, Copy)]
pub(super) enum Sender {
    Task(TaskIndex),
    Person,
    OutsideLead,
}

pub(super) struct PostOffice<'a> {
    pub charter: &'a Charter,
    pub run: &'a mut Run,
    pub tasks: &'a mut Tasks,
    pub changes: &'a mut Changes,
    pub time: Millis,
}

impl PostOffice<'_> {
    /// Returns what the sender is told.
    pub fn send(&mut self, sender: Sender, to: &str, text: &str) -> Result<String, Problem> {
        let (from, name) = match sender {
            Sender::Task(index) => (Some(index), self.tasks[index].id().to_string()),
            Sender::Person => (None, USER.to_owned()),
            Sender::OutsideLead => (None, LEAD.to_owned()),
        };
        if text.trim().is_empty() || text.len() > MAX_LETTER_BYTES {
            return Err(Problem::new("a message must have some text, and at most 64 KiB"));
        }
        if from.is_some_and(|index| self.tasks[index].strikes.letters >= MAX_LETTERS_SENT) {
            return Err(Problem::new(format!("a task may send only {MAX_LETTERS_SENT} messages"))
                .hint("put the rest in your report"));
        }
        let recipients = self.recipients(from, to)?;
        let addressee = if to == ALL { None } else { recipients.first().copied() };
        if let Some(done) = addressee.filter(|index| self.tasks[*index].is_done()) {
            return Ok(news_of(&self.tasks[done]));
        }
        let mail = Kind::Mail { from: name.clone(), to: to.to_owned(), text: text.to_owned() };
        self.changes.emit(self.time, from.or(addressee).map(|index| &self.tasks[index]), mail);
        if let Some(index) = from {
            let task = self.tasks.edit(index);
            task.strikes.letters += 1;
            if to == USER {
                task.author.question = Some(text.to_owned());
                return Ok("The person has been asked. You will be told the answer.".to_owned());
            }
        }
        for index in recipients {
            self.post(index, name.clone(), text.to_owned(), false);
        }
        if let Some(index) = addressee.filter(|index| self.tasks[*index].hold().is_some()) {
            let task = &self.tasks[index];
            let is_answered = match sender {
                Sender::Person => task.is_lifted_by(Lift::PersonsMail),
                Sender::OutsideLead => task.is_lifted_by(Lift::OutsideLeadsMail),
                Sender::Task(_) => {
                    from == self.lead_of(index) && task.is_lifted_by(Lift::LeadsMail)
                }
            };
            if !is_answered {
                return Ok(format!("Sent to {to}, but it waits for the person: {}", task.note()));
            }
            self.tasks.edit(index).release();
        }
        Ok(format!("Sent to {to}"))
    }

    /// There are none for the person or an MCP client, who read their mail among the events.
    fn recipients(&self, from: Option<TaskIndex>, to: &str) -> Result<Vec<TaskIndex>, Problem> {
        let others = || self.tasks.indices().filter(|index| Some(*index) != from);
        let own_lead = from.and_then(|index| self.lead_of(index));
        if from.is_some()
            && (to == USER || (to == LEAD && self.run.has_outside_lead && own_lead.is_none()))
        {
            return Ok(Vec::new());
        }
        if to == ALL {
            let unfinished: Vec<_> =
                others().filter(|index| !self.tasks[*index].is_done()).collect();
            if unfinished.is_empty() {
                return Err(Problem::new("every other task is done, so nobody would read this"));
            }
            return Ok(unfinished);
        }
        let any_lead =
            || self.tasks.indices().find(|index| self.charter.leads(&self.tasks[*index]));
        let lead = || own_lead.or_else(any_lead).filter(|lead| Some(*lead) != from);
        let named = self.tasks.position(to).or_else(|| if to == LEAD { lead() } else { None });
        if let Some(index) = named.filter(|index| Some(*index) != from) {
            return Ok(vec![index]);
        }
        let mut names: Vec<&str> =
            others().take(200).map(|index| self.tasks[index].id().as_str()).collect();
        names.extend(lead().map(|_| LEAD).into_iter().chain(from.map(|_| USER)).chain([ALL]));
        names.dedup();
        Err(Problem::new(format!("there is nobody called `{to}` to write to"))
            .hint(format!("the names are {}", names.join(", "))))
    }

    fn lead_of(&self, index: TaskIndex) -> Option<TaskIndex> {
        Planning { charter: self.charter, run: self.run, tasks: self.tasks }.lead_of(index)
    }

    fn post(&mut self, index: TaskIndex, from: String, text: String, is_news: bool) {
        let (task, always_wakes) = (self.tasks.edit(index), is_news || from == USER);
        if from == USER {
            let question = task.hold().filter(|hold| hold.kind == HoldKind::Question);
            let decision =
                question.map_or(text.clone(), |hold| format!("{text} (when {})", hold.reason));
            task.decisions.push(decision);
        }
        task.inbox.add(self.run.next_number(), from, text, is_news);
        if *task.phase() == Phase::WaitingForMail
            && (always_wakes || task.strikes.wakes < MAX_WAKES_BY_MAIL)
        {
            task.strikes.wakes += u32::from(!always_wakes);
            task.wake();
        }
    }

    /// The task is done or stuck. Its lead is told, and so is whoever wrote to it too late.
    pub fn announce(&mut self, index: TaskIndex) {
        let mut listeners: Vec<TaskIndex> = self.lead_of(index).into_iter().collect();
        let is_done = self.tasks[index].is_done();
        let senders = if is_done { self.tasks.edit(index).inbox.close() } else { Vec::new() };
        for sender in senders {
            match self.tasks.position(&sender) {
                Some(sender) if !listeners.contains(&sender) => listeners.push(sender),
                Some(_) => {}
                None => {
                    let text = "it finished before your message reached it".to_owned();
                    self.changes.emit(self.time, Some(&self.tasks[index]), Kind::Notice { text });
                }
            }
        }
        for listener in listeners {
            if !self.tasks[listener].is_done() {
                let task = &self.tasks[index];
                self.post(listener, task.id().to_string(), news_of(task), true);
            }
        }
    }
}

fn news_of(task: &Task) -> String {
    if task.is_done() && !task.is_dropped() {
        format!("`{}` has finished. Its report:\n\n{}", task.id(), task.claim().unwrap_or_default())
    } else {
        format!("`{}` has stopped ({}): {}", task.id(), task.state, task.note())
    }
}
