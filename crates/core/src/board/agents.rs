//! What running agents tell the board, and how their jobs end.

use super::mail::{MAX_LETTER_BYTES, Sender};
use super::run::Flight;
use super::task::{Step, Talk};
use super::{Board, HoldKind, Slot};
use crate::event::Kind;
use crate::job::{Answer, Ending, Outcome, Recovered, Signal, Snapshot};
use crate::price::Cost;
use crate::report::{Contract, Report};
use crate::text::some_of;
use crate::{JobId, Problem, prompt};

/// An agent that stalls gets one more try.
const MAX_STALLS: u32 = 2;
const MAX_CRASHES: u32 = 3;

impl Board {
    /// Takes word from a running job. One that is no longer wanted is told to stop.
    pub fn signal(&mut self, job: JobId, signal: Signal) -> Answer {
        let Some(Flight::Agent { task, role }) = self.run.flights.get(&job) else {
            return Answer::Stop;
        };
        let (slot, role) = (self.graph.expect(task), role.clone());
        match signal {
            Signal::Conversation(id) => self.edit(slot).talk().conversation = Some(id),
            Signal::Usage { model, tokens, cost } => {
                // A reply proves that the agent has had its notes.
                let talk = self.edit(slot).talk();
                (talk.notes, talk.shows_diff, talk.was_interrupted) = (Vec::new(), false, true);
                let task = self.edit(slot);
                if task.step == Step::Build {
                    task.inbox.retain(|letter| !letter.is_handed_over);
                }
                return self.spend(slot, role, model, tokens, cost);
            }
            Signal::SideUsage { model, tokens } => {
                return self.spend(slot, role, model, tokens, Cost::Listed);
            }
            Signal::Window { used, resets_at } => self.note_window(used, resets_at),
            Signal::Activity(activity) => self.emit(slot, Kind::Activity(activity)),
            Signal::Report { arguments, is_final } => match self.read_report(slot, &arguments) {
                Ok(report) if is_final => self.edit(slot).talk().report = Some(report),
                Ok(_) => {}
                Err(problem) => return Answer::Refused(problem.with_hint()),
            },
            Signal::Request { access, reason } => {
                self.edit(slot).talk().request = Some((access, reason))
            }
            Signal::Saved(snapshot) => self.save(slot, job, snapshot),
            Signal::Send { to, text } => return answer(self.send(Sender::Task(slot), &to, &text)),
            Signal::AddTasks { tasks, is_final } => {
                return answer(self.add_tasks(slot, &tasks, is_final));
            }
            Signal::Board => return Answer::Text(self.describe()),
            Signal::Wait { is_implied } => return answer(self.ask_to_wait(slot, is_implied)),
            Signal::Collect => return Answer::Text(self.new_mail(slot)),
            Signal::Remember { text, .. }
                if text.trim().is_empty() || text.len() > MAX_LETTER_BYTES =>
            {
                return Answer::Refused(
                    "a note must have some text, and at most 64 KiB".to_owned(),
                );
            }
            Signal::Remember { text, sources } => {
                self.emit(slot, Kind::Remembered { role, text, sources, is_report: false })
            }
            // The supervisor answers this from the store.
            Signal::Recall { .. } => {}
            Signal::Fetched { url, was_cached } => {
                self.run.fetches += 1;
                self.run.cached_fetches += u32::from(was_cached);
                self.emit(slot, Kind::Fetched { url, was_cached });
            }
            Signal::Doubt(reason) => self.edit(slot).author.doubt = Some(reason),
        }
        Answer::Go
    }

    pub fn recover(&mut self, recovered: Recovered) {
        let Recovered { task, job, mut snapshot, damaged } = recovered;
        let Some(slot) = self.graph.slot(&task) else { return };
        let task = &self.tasks[slot];
        // A snapshot that the job made itself is on the disk, and so is better than its worktree.
        if task.step != Step::Build || task.based_at >= job {
            return;
        }
        // The job may have died before it had put back what was set aside earlier.
        let is_new = |aside: &&_| !snapshot.set_aside.contains(aside);
        let earlier: Vec<_> = task.set_aside().iter().filter(is_new).cloned().collect();
        snapshot.set_aside.extend(earlier);
        self.save(slot, job, snapshot);
        let Some(damaged) = damaged else { return };
        let author = &mut self.edit(slot).author;
        author.report = None;
        author.notes.push(prompt::power_cut(&damaged));
        if !damaged.is_empty() {
            let text = format!(
                "the machine went down before {} reached the disk; its agent is told",
                some_of(damaged)
            );
            self.emit(slot, Kind::Notice { text });
        }
    }

    pub(super) fn save(&mut self, slot: Slot, job: JobId, snapshot: Snapshot) {
        for aside in &snapshot.set_aside {
            if self.tasks[slot].set_aside().iter().all(|earlier| earlier.path != aside.path) {
                self.emit(slot, Kind::Notice { text: aside.note.clone() });
            }
        }
        let task = self.edit(slot);
        task.work = Some(snapshot);
        task.based_at = job;
    }

    pub(super) fn end_agent(&mut self, slot: Slot, outcome: Outcome) {
        let task = self.edit(slot);
        task.job = None;
        let expects_text = task.step == Step::Build && task.contract == Contract::Text;
        match outcome {
            // After a fault the work may not be saved yet. A stored report waits for the resume.
            Outcome::Fault(_) => {}
            _ if task.hold.is_some() => task.talk().report = None,
            _ if task.talk().has_last_words() => self.act_on_last_words(slot),
            Outcome::Agent(Ending::Text(text)) if expects_text && !text.trim().is_empty() => {
                task.author.report = Some(Report::Text { text });
                self.act_on_last_words(slot);
            }
            Outcome::Agent(ending) => self.end_without_report(slot, ending),
            _ => {}
        }
        self.settle(slot);
    }

    /// Acts on a stored request or report, if there is one.
    pub(super) fn act_on_last_words(&mut self, slot: Slot) {
        let task = self.edit(slot);
        let talk = task.talk();
        if !talk.has_last_words() {
            return;
        }
        let Talk { conversation, report, request, question, doubt, .. } = std::mem::take(talk);
        talk.conversation = conversation;
        (task.strikes.stalls, task.strikes.crashes) = (0, 0);
        match (request, question, report) {
            (Some((access, why)), ..) => {
                let reason = format!("it asks for {access}: {why}");
                self.hold(slot, HoldKind::Access(access), reason);
            }
            (_, Some(question), _) => {
                self.hold(slot, HoldKind::Question, format!("it asks: {question}"))
            }
            (.., Some(Report::Review(review))) if task.step == Step::Review => {
                self.take_review(slot, review)
            }
            (.., Some(report)) => {
                task.doubt = doubt;
                self.take_report(slot, report);
            }
            (None, None, None) => self.fall_asleep(slot),
        }
        self.settle(slot);
    }

    /// A finished task's report joins the project's memory.
    pub(super) fn remember_report(&mut self, slot: Slot) {
        let task = &self.tasks[slot];
        let (role, Some(text)) = (self.role(&task.spec.role), task.claim()) else { return };
        let sources = match &task.report {
            Some(Report::Research(research)) => research.sources.clone(),
            _ => task.changes().iter().take(20).map(|change| change.path.clone()).collect(),
        };
        if !role.has_no_memory {
            self.emit(
                slot,
                Kind::Remembered { role: role.name.clone(), text, sources, is_report: true },
            );
        }
    }

    fn end_without_report(&mut self, slot: Slot, ending: Ending) {
        let who = self.tasks[slot].acting_role().to_owned();
        let task = self.edit(slot);
        match ending {
            Ending::Yielded => {}
            Ending::Text(_) => {
                task.talk().notes.push(prompt::REMINDER.to_owned());
                self.hold(slot, HoldKind::Failed, format!("the {who} ended without a report"));
            }
            Ending::Failed(cause) => self.hold(slot, HoldKind::Failed, cause),
            Ending::Exhausted(limit) => {
                self.hold(slot, HoldKind::Trouble, format!("the {who} {limit}"))
            }
            Ending::Stalled(how) => {
                task.strikes.stalls += 1;
                task.talk().notes.push(prompt::stalled(&how));
                if task.strikes.stalls >= MAX_STALLS {
                    self.hold(
                        slot,
                        HoldKind::Trouble,
                        format!("the {who} stalled twice: it {how}"),
                    );
                } else {
                    self.emit(
                        slot,
                        Kind::Notice { text: format!("the {who} {how}; trying once more") },
                    );
                }
            }
            Ending::Crashed(how) => {
                task.strikes.crashes += 1;
                if task.strikes.crashes >= MAX_CRASHES {
                    self.hold(slot, HoldKind::Crashing, format!("the {who} keeps dying: {how}"));
                } else {
                    self.emit(
                        slot,
                        Kind::Notice {
                            text: format!("the {who} died, and is started again: {how}"),
                        },
                    );
                }
            }
            Ending::Busy(reason) => self.back_off(reason),
            Ending::UsageLimit { resets_at } if resets_at > self.now.time => {
                self.wait_for_reset(resets_at, "the usage limit is reached");
            }
            // The API's clock is behind this one.
            Ending::UsageLimit { .. } => {
                self.back_off("the usage limit is about to reset".to_owned())
            }
        }
    }
}

fn answer(result: Result<String, Problem>) -> Answer {
    result.map_or_else(|problem| Answer::Refused(problem.with_hint()), Answer::Text)
}
