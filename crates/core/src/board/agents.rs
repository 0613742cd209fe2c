//! What running agents tell the board, and how their jobs end.

use super::budget::{Backoff, Limit};
use super::jobs::Purpose;
use super::mail::{MAX_LETTER_BYTES, Sender};
use super::run::Halt;
use super::{Board, Charter, HoldKind, Task, TaskIndex, Wait, briefing};
use crate::event::Kind;
use crate::job::{Answer, Ending, Outcome, Signal, Snapshot};
use crate::price::{Cost, Tokens};
use crate::report::{Contract, Report};
use crate::task::AgentState;
use crate::text::some_of;
use crate::{JobId, Millis, Problem, prompt};

/// An agent that stalls gets one more try.
const MAX_STALLS: u32 = 2;
const MAX_CRASHES: u32 = 3;

impl Board {
    /// Takes a signal from a running job. One that is no longer wanted is told to stop.
    pub fn signal(&mut self, job: JobId, signal: Signal) -> Answer {
        if let Signal::SetupReached(hosts) = signal {
            self.open_to_setups(hosts);
            return Answer::Go;
        }
        if signal == Signal::BaseIsSetUp {
            self.pace.is_base_set_up =
                self.run.jobs.purpose(job) == Some(&Purpose::Base) && self.searcher().is_none();
            return Answer::Go;
        }
        let Some(Purpose::Agent { task, role }) = self.run.jobs.purpose(job) else {
            return Answer::Stop;
        };
        let answer = self.take_signal(self.tasks.index_of(task), job, role.clone(), signal);
        self.settle();
        answer.unwrap_or_else(|problem| Answer::Refused(problem.with_hint()))
    }

    fn open_to_setups(&mut self, mut hosts: Vec<String>) {
        hosts.retain(|host| !self.run.setup_hosts.contains(host));
        if !hosts.is_empty() {
            self.notice(format!(
                "setup reached {}, which later setups may reach too",
                hosts.join(", ")
            ));
            self.run.setup_hosts.extend(hosts);
        }
    }

    fn take_signal(
        &mut self,
        index: TaskIndex,
        job: JobId,
        role: String,
        signal: Signal,
    ) -> Result<Answer, Problem> {
        match signal {
            Signal::Conversation(id) => self.tasks.edit(index).agent_mut().conversation = Some(id),
            Signal::Usage { model, tokens, cost } => {
                if !self.run.backoffs.is_empty() {
                    self.backoff_of(index).note_reply();
                }
                self.tasks.edit(index).note_reply();
                return Ok(self.spend(index, role, model, tokens, cost));
            }
            Signal::SideUsage { model, tokens } => {
                return Ok(self.spend(index, role, model, tokens, Cost::Listed));
            }
            Signal::Window { used, resets_at } => {
                let reserve = self.run.settings.reserve;
                if reserve > 0.0 && used >= 1.0 - reserve {
                    self.wait_for_reset(
                        index,
                        None,
                        resets_at,
                        "the rest of the usage window is reserved for you",
                    );
                }
            }
            Signal::ExtraUsage { .. } if self.run.settings.extra_usage => {}
            Signal::ExtraUsage { resets_at, model } => {
                const UNKNOWN_WAIT: Millis = 60 * 60 * 1_000;
                let until = resets_at
                    .filter(|time| *time > self.now.time)
                    .unwrap_or(self.now.time + UNKNOWN_WAIT);
                self.wait_for_reset(index, model, until, "paid extra usage is not allowed (see `extra_usage`), and the usage limit is reached");
            }
            Signal::Activity(activity) => self.emit(index, Kind::Activity(activity)),
            Signal::Report { arguments, is_final } => {
                let report = self.planning().read_report(index, &arguments)?;
                if is_final {
                    self.tasks.edit(index).agent_mut().report = Some(report);
                }
            }
            Signal::Request { access, reason } => {
                self.tasks.edit(index).agent_mut().request = Some((access, reason))
            }
            Signal::Saved(snapshot) => self.save(index, job, snapshot),
            Signal::Send { to, text } => {
                return self.post_office().send(Sender::Task(index), &to, &text).map(Answer::Text);
            }
            Signal::AddTasks { tasks, is_final } => {
                let tasks = self.planning().delegated(index, &tasks)?;
                let answer = format!("Added {}.", some_of(tasks.iter().map(Task::id)));
                if is_final {
                    self.tasks.add(tasks);
                }
                return Ok(Answer::Text(answer));
            }
            Signal::Board => return Ok(Answer::Text(briefing::describe(self.tasks()))),
            Signal::Wait { is_implied } => {
                // A lead that merely stops talking waits only if it could not report yet.
                let may_wait =
                    !is_implied && self.tasks.unfinished_children(index).next().is_some();
                if !may_wait && self.planning().check_team_is_done(index).is_ok() {
                    return Err(Problem::new("none of your tasks is unfinished")
                        .hint("add more, or report"));
                }
                self.tasks.edit(index).author.waits = true;
                return Ok(Answer::Text("Waiting.".to_owned()));
            }
            Signal::Collect => {
                let (task, mut texts) = (&self.tasks[index], Vec::new());
                if task.phase().is_authors_turn() && task.inbox.has_new() {
                    texts.extend(
                        self.tasks
                            .edit(index)
                            .inbox
                            .hand_over_new(&self.run.id)
                            .into_iter()
                            .map(|mail| mail.text),
                    );
                }
                return Ok(Answer::Text(texts.join("\n\n")));
            }
            Signal::Remember { text, sources } => {
                if text.trim().is_empty() || text.len() > MAX_LETTER_BYTES {
                    return Err(Problem::new("a note must have some text, and at most 64 KiB"));
                }
                self.emit(index, Kind::Remembered { role, text, sources, is_report: false });
            }
            // The supervisor answers this from the store.
            Signal::Recall { .. } => {}
            Signal::Fetched { url, was_cached } => {
                self.run.fetches += 1;
                self.run.cached_fetches += u32::from(was_cached);
                self.emit(index, Kind::Fetched { url, was_cached });
            }
            // `signal` has taken these.
            Signal::SetupReached(_) | Signal::BaseIsSetUp => {}
            Signal::Doubt(reason) => self.tasks.edit(index).author.doubt = Some(reason),
        }
        Ok(Answer::Go)
    }

    /// Books one model reply, and says whether the agent may go on.
    fn spend(
        &mut self,
        index: TaskIndex,
        role: String,
        model: String,
        tokens: Tokens,
        cost: Cost,
    ) -> Answer {
        let cost_usd = match cost {
            Cost::Listed | Cost::AtLeastListed => {
                self.run.settings.prices.cost(&model, &tokens, self.now.time)
            }
            Cost::Stated(amount) => amount,
            Cost::Unknown => 0.0,
        };
        let is_priced = !matches!(cost, Cost::Unknown | Cost::AtLeastListed);
        let spending = &mut self.tasks.edit(index).spending;
        spending.usd += cost_usd;
        spending.has_unknown |= !is_priced;
        self.run.cost_usd += cost_usd;
        self.now.spent_today += cost_usd;
        self.changes.spent_usd += cost_usd;
        self.emit(index, Kind::Usage { role, model, tokens, cost_usd, is_priced });
        if self.budget().is_spent(&self.tasks[index]) { Answer::Stop } else { Answer::Go }
    }

    /// Holds back the agents on the task's account. `model` narrows that to some of its models.
    fn wait_for_reset(
        &mut self,
        index: TaskIndex,
        model: Option<String>,
        until: Millis,
        reason: &str,
    ) {
        let (role, runners) =
            (self.charter.role(self.tasks[index].acting_role()), &self.run.settings.runners);
        // A limit that did not cover the agent which met it would have that agent started again at once.
        let model = model.filter(|model| runners.is_on_model(role, model)).unwrap_or_default();
        let reason =
            if model.is_empty() { reason.to_owned() } else { format!("{reason} for {model}") };
        let limit =
            Limit { account: runners.account_of(role), model, wait: Wait { until, reason } };
        if !self.now.limits.contains(&limit) {
            self.now.limits.push(limit.clone());
            self.changes.limits.push(limit);
        }
    }

    fn backoff_of(&mut self, index: TaskIndex) -> &mut Backoff {
        let service = self.budget().service_of(&self.tasks[index]);
        self.run.backoffs.entry(service).or_default()
    }

    fn back_off(&mut self, index: TaskIndex, reason: String) {
        let now = self.now.time;
        if self.backoff_of(index).fail(now, reason.clone()) {
            self.halt(Halt::Fault(format!("every try has failed for two hours: {reason}")));
        }
    }

    pub(super) fn save(&mut self, index: TaskIndex, job: JobId, snapshot: Snapshot) {
        for aside in &snapshot.set_aside {
            if self.tasks[index].set_aside().iter().all(|earlier| earlier.path != aside.path) {
                self.emit(index, Kind::Notice { text: aside.note.clone() });
            }
        }
        self.tasks.edit(index).save(job, snapshot);
    }

    pub(super) fn end_agent(&mut self, index: TaskIndex, outcome: Outcome) {
        let task = self.tasks.edit(index);
        task.end_job();
        let expects_text = task.acting_contract() == Contract::Text;
        match outcome {
            // After a fault the work may not be saved yet. A stored report waits for the resume.
            Outcome::Fault(_) => {}
            _ if task.hold().is_some() || task.is_done() => task.agent_mut().report = None,
            _ if task.agent().has_handed_in() => self.take_what_was_handed_in(index),
            Outcome::Agent(Ending::Text(text)) if expects_text && !text.trim().is_empty() => {
                task.author.report = Some(Report::Text { text });
                self.take_what_was_handed_in(index);
            }
            Outcome::Agent(ending) => self.end_without_report(index, ending),
            _ => {}
        }
    }

    /// Acts on the request, question or report of an agent whose job has ended.
    pub(super) fn take_what_was_handed_in(&mut self, index: TaskIndex) {
        let task = self.tasks.edit(index);
        let AgentState { conversation, report, request, question, doubt, .. } =
            std::mem::take(task.agent_mut());
        task.agent_mut().conversation = conversation;
        task.strikes.stalls = 0;
        task.strikes.crashes = 0;
        match (request, question, report) {
            (Some((access, why)), ..) => {
                let reason = format!("it asks for {access}: {why}");
                self.hold(index, HoldKind::Access(access), reason);
            }
            (_, Some(question), _) => {
                self.hold(index, HoldKind::Question, format!("it asks: {question}"))
            }
            (.., Some(Report::Review(review))) if task.phase().is_review() => {
                self.take_review(index, review)
            }
            (.., Some(report)) => self.take_report(index, report, doubt),
            (None, None, None) => task.wait_for_mail(),
        }
    }

    fn end_without_report(&mut self, index: TaskIndex, ending: Ending) {
        let task = self.tasks.edit(index);
        let who = task.acting_role().to_owned();
        match ending {
            Ending::Yielded => {}
            Ending::Text(_) => {
                task.agent_mut().notes.push(prompt::REMINDER.to_owned());
                // A planner may find a brief that gets further.
                let is_replanned = self.planning().may_replan(index, &HoldKind::Trouble);
                let kind = if is_replanned { HoldKind::Trouble } else { HoldKind::Failed };
                self.hold(index, kind, format!("the {who} ended without a report"));
            }
            Ending::Failed(cause) => self.hold(index, HoldKind::Failed, cause),
            Ending::Exhausted(limit) => {
                self.hold(index, HoldKind::Trouble, format!("the {who} {limit}"))
            }
            Ending::Stalled(how) => {
                task.strikes.stalls += 1;
                task.agent_mut().notes.push(prompt::stalled(&how));
                if task.strikes.stalls >= MAX_STALLS {
                    return self.hold(
                        index,
                        HoldKind::Trouble,
                        format!("the {who} stalled twice: it {how}"),
                    );
                }
                let text = format!("the {who} {how}; trying once more");
                self.emit(index, Kind::Notice { text });
            }
            Ending::Crashed(how) => {
                task.strikes.crashes += 1;
                if task.strikes.crashes >= MAX_CRASHES {
                    return self.hold(
                        index,
                        HoldKind::Crashing,
                        format!("the {who} keeps dying: {how}"),
                    );
                }
                let text = format!("the {who} died, and is started again: {how}");
                self.emit(index, Kind::Notice { text });
            }
            Ending::Busy(reason) => self.back_off(index, reason),
            Ending::UsageLimit { resets_at, model } if resets_at > self.now.time => {
                let is_new = self.budget().limit_on(&self.tasks[index]).is_none();
                if is_new && self.backoff_of(index).meet_limit() {
                    self.halt(Halt::Fault(
                        "the usage limit is still reached after each of its resets".to_owned(),
                    ));
                }
                self.wait_for_reset(index, model, resets_at, "the usage limit is reached")
            }
            // The API's clock is behind this one.
            Ending::UsageLimit { .. } => {
                self.back_off(index, "the usage limit is about to reset".to_owned())
            }
        }
    }
}

/// The event by which a finished task's report joins the project's memory.
pub(super) fn memory_of(task: &Task, charter: &Charter) -> Option<Kind> {
    let (role, text) = (charter.role(&task.spec.role), task.claim()?);
    let sources = match task.report()? {
        Report::Research(research) => research.sources.clone(),
        _ => task.changes().iter().take(20).map(|change| change.path.clone()).collect(),
    };
    (!role.has_no_memory).then(|| Kind::Remembered {
        role: role.name.clone(),
        text,
        sources,
        is_report: true,
    })
}
