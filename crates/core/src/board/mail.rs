//! Mail between tasks and the person. A letter stays in its inbox until a reply of the model
//! proves that it arrived.

use serde::{Deserialize, Serialize};

use super::task::Step;
use super::{Board, HoldKind, Slot, TaskState};
use crate::Problem;
use crate::event::Kind;
use crate::job::Mail;
use crate::prompt;
use crate::report::{Contract, Report, Status};

/// The person's name in mail.
pub const USER: &str = "user";
const LEAD: &str = "lead";
const ALL: &str = "all";

pub(super) const MAX_LETTER_BYTES: usize = 64 << 10;
/// These two end any ping-pong.
const MAX_LETTERS_SENT: u32 = 40;
const MAX_WAKES_BY_MAIL: u32 = 20;

#[derive(Clone, Copy)]
pub(super) enum Sender {
    Task(Slot),
    Person,
    OutsideLead,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Letter {
    number: u32,
    pub from: String,
    text: String,
    /// It is a task's report or state, which Rota sent for it.
    is_news: bool,
    pub is_handed_over: bool,
}

impl Board {
    /// Returns what the sender is told.
    pub(super) fn send(&mut self, sender: Sender, to: &str, text: &str) -> Result<String, Problem> {
        let (from, name) = match sender {
            Sender::Task(slot) => (Some(slot), self.tasks[slot].id().to_string()),
            Sender::Person => (None, USER.to_owned()),
            Sender::OutsideLead => (None, LEAD.to_owned()),
        };
        if text.trim().is_empty() || text.len() > MAX_LETTER_BYTES {
            return Err(Problem::new("a message must have some text, and at most 64 KiB"));
        }
        if from.is_some_and(|slot| self.tasks[slot].strikes.letters >= MAX_LETTERS_SENT) {
            return Err(Problem::new(format!("a task may send only {MAX_LETTERS_SENT} messages"))
                .hint("put the rest in your report"));
        }
        let recipients = match (to, from) {
            (USER, Some(_)) => Vec::new(),
            // An MCP client reads it among the events.
            (LEAD, Some(slot)) if self.run.has_outside_lead && self.lead_of(slot).is_none() => {
                Vec::new()
            }
            (ALL, _) => (0..self.tasks.len())
                .filter(|slot| Some(*slot) != from && self.tasks[*slot].step != Step::Done)
                .collect(),
            _ => vec![self.addressee(from, to)?],
        };
        if to == ALL && recipients.is_empty() {
            return Err(Problem::new("every other task is done, so nobody would read this"));
        }
        if let [slot] = recipients[..]
            && self.tasks[slot].step == Step::Done
        {
            return Ok(self.news_of(slot));
        }
        self.emit(
            from.or(recipients.first().copied().filter(|_| to != ALL)),
            Kind::Mail { from: name.clone(), to: to.to_owned(), text: text.to_owned() },
        );
        if let Some(slot) = from {
            let task = self.edit(slot);
            task.strikes.letters += 1;
            if to == USER {
                task.author.question = Some(text.to_owned());
                return Ok("The person has been asked. You will be told the answer.".to_owned());
            }
        }
        for slot in recipients {
            self.post(slot, name.clone(), text.to_owned(), false);
            // A question is for the person. What has stopped a task, its lead may clear up too.
            let is_lead = matches!(sender, Sender::OutsideLead)
                || (from.is_some() && from == self.lead_of(slot));
            let is_answered = match self.tasks[slot].hold.as_ref().map(|hold| &hold.kind) {
                Some(HoldKind::Question) => !matches!(sender, Sender::Task(_)),
                Some(HoldKind::Trouble) if is_lead => {
                    matches!(&self.tasks[slot].report, Some(Report::Change(change)) if change.status == Status::Blocked)
                }
                Some(HoldKind::Trouble | HoldKind::Failed | HoldKind::NoChange) => name == USER,
                _ => false,
            };
            if is_answered && to != ALL {
                self.release(slot);
            } else if to != ALL && self.tasks[slot].hold.is_some() {
                return Ok(format!(
                    "Sent to {to}, but it waits for the person: {}",
                    self.tasks[slot].note()
                ));
            }
        }
        Ok(format!("Sent to {to}"))
    }

    fn addressee(&self, from: Option<Slot>, name: &str) -> Result<Slot, Problem> {
        let is_other = |slot: &Slot| Some(*slot) != from;
        let lead = || {
            let any = || (0..self.tasks.len()).find(|slot| self.leads(*slot));
            from.and_then(|slot| self.lead_of(slot)).or_else(any).filter(is_other)
        };
        let slot = self.graph.slot(name).or_else(|| (name == LEAD).then(lead)?).filter(is_other);
        slot.ok_or_else(|| {
            let tasks = self
                .tasks
                .iter()
                .enumerate()
                .filter(|(slot, _)| Some(*slot) != from)
                .map(|(_, task)| task.id().as_str());
            let mut names: Vec<&str> = tasks
                .take(200)
                .chain(lead().map(|_| LEAD))
                .chain(from.map(|_| USER))
                .chain([ALL])
                .collect();
            names.dedup();
            Problem::new(format!("there is nobody called `{name}` to write to"))
                .hint(format!("the names are {}", names.join(", ")))
        })
    }

    /// Whether the task can add tasks and wait for them. A planner hands its tasks over instead.
    pub(super) fn leads(&self, slot: Slot) -> bool {
        self.tasks[slot].contract != Contract::Plan && !self.delegates(slot).is_empty()
    }

    fn lead_of(&self, slot: Slot) -> Option<Slot> {
        self.graph.slot(self.tasks[slot].parent.as_ref()?).filter(|parent| self.leads(*parent))
    }

    fn post(&mut self, slot: Slot, from: String, text: String, is_news: bool) {
        let number = self.run.next_number();
        let task = self.edit(slot);
        let always_wakes = is_news || from == USER;
        task.inbox.push(Letter { number, from, text, is_news, is_handed_over: false });
        if task.is_waiting && (always_wakes || task.strikes.wakes < MAX_WAKES_BY_MAIL) {
            task.strikes.wakes += u32::from(!always_wakes);
            task.is_waiting = false;
            self.settle(slot);
        }
    }

    fn news_of(&self, slot: Slot) -> String {
        let task = &self.tasks[slot];
        match task.state {
            TaskState::Done => format!(
                "`{}` has finished. Its report:\n\n{}",
                task.id(),
                task.claim().unwrap_or_default()
            ),
            state => format!("`{}` has stopped ({state}): {}", task.id(), task.note()),
        }
    }

    /// The task is done or stuck. Its lead is told, and so is whoever wrote to it too late.
    pub(super) fn announce(&mut self, slot: Slot) {
        let mut listeners: Vec<Slot> = self.lead_of(slot).into_iter().collect();
        if self.tasks[slot].step == Step::Done {
            for letter in std::mem::take(&mut self.edit(slot).inbox)
                .into_iter()
                .filter(|letter| !letter.is_news)
            {
                match self.graph.slot(&letter.from) {
                    Some(sender) if !listeners.contains(&sender) => listeners.push(sender),
                    Some(_) => {}
                    None => self.emit(
                        slot,
                        Kind::Notice {
                            text: "it finished before your message reached it".to_owned(),
                        },
                    ),
                }
            }
        }
        listeners.retain(|listener| self.tasks[*listener].step != Step::Done);
        for listener in listeners {
            self.post(listener, self.tasks[slot].id().to_string(), self.news_of(slot), true);
        }
    }

    pub(super) fn new_mail(&mut self, slot: Slot) -> String {
        self.collect(slot, false).into_iter().map(|mail| mail.text).collect::<Vec<_>>().join("\n\n")
    }

    /// Work is not done while its author has mail from the person to read. True if it went back.
    pub(super) fn returns_for_mail(&mut self, slot: Slot) -> bool {
        let has_mail = self.tasks[slot].inbox.iter().any(|letter| letter.from == USER);
        if has_mail {
            self.move_to(slot, Step::Build);
        }
        has_mail
    }

    /// Hands over the letters that the running job has not had. A new job gets them all.
    pub(super) fn collect(&mut self, slot: Slot, is_new_job: bool) -> Vec<Mail> {
        let is_due = |letter: &Letter| is_new_job || !letter.is_handed_over;
        if self.tasks[slot].step != Step::Build || !self.tasks[slot].inbox.iter().any(is_due) {
            return Vec::new();
        }
        let run = self.run.id.clone();
        let hand_over = |letter: &mut Letter| {
            letter.is_handed_over = true;
            let id = format!("mail-{run}-{}.", letter.number);
            Mail {
                text: prompt::letter(
                    &id,
                    Some(letter.from.as_str()).filter(|from| *from != USER),
                    &letter.text,
                ),
                id,
            }
        };
        self.edit(slot).inbox.iter_mut().filter(|letter| is_due(letter)).map(hand_over).collect()
    }
}
