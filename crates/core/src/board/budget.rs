//! Money and usage limits: whether another reply may be paid for.

use serde::{Deserialize, Serialize};

use super::{Charter, Now, Run};
use crate::Millis;
use crate::price::Tokens;
use crate::task::{Task, TaskState};
use crate::text::usd;

/// A modest reply. A job starts only if one of these can be paid for, beside one for each
/// agent that is running.
const ONE_REPLY: Tokens = Tokens {
    input: 0,
    output: 1_000,
    cache_read: 0,
    cache_write: 8_000,
    cache_write_1h: 0,
    web_searches: 0,
};

const FIRST_BACKOFF: Millis = 2_000;
/// These take about two hours.
const MAX_FAILURES: u32 = 20;
const LONGEST_BACKOFF: Millis = 10 * 60 * 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cap {
    Run,
    Day,
}

/// No agent starts until a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub until: Millis,
    pub reason: String,
}

/// A usage limit, which holds back only the agents that it applies to.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    /// As [`Runners::account_of`](crate::runners::Runners::account_of) names it. Empty for every account.
    pub account: String,
    /// A part of the names of the models that it is on, such as `opus`. Empty for every model.
    pub model: String,
    pub wait: Wait,
}

/// The failures of one model of one account since its last reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Backoff {
    failures: u32,
    /// How often it has said to come back later, and then refused again.
    limits_met: u32,
    wait: Option<Wait>,
}

impl Backoff {
    /// Each wait is twice the last. Agents that fail in the same one count once. Returns whether
    /// the outage has now lasted so long that a person must look at it.
    pub fn fail(&mut self, now: Millis, reason: String) -> bool {
        if self.wait.as_ref().is_none_or(|wait| wait.until <= now) {
            let delay = (FIRST_BACKOFF << self.failures.min(16)).min(LONGEST_BACKOFF);
            self.failures += 1;
            self.wait = Some(Wait { until: now + delay, reason });
        }
        self.failures > MAX_FAILURES
    }

    /// Returns whether so many limits have followed each other that waiting is of no use.
    pub fn meet_limit(&mut self) -> bool {
        self.limits_met += 1;
        self.limits_met > MAX_FAILURES
    }

    /// A wait that has begun goes on, since other agents' replies do not prove that it is over.
    pub fn note_reply(&mut self) {
        (self.failures, self.limits_met) = (0, 0);
    }
}

pub(super) struct Budget<'a> {
    pub charter: &'a Charter,
    pub run: &'a Run,
    pub now: &'a Now,
}

impl<'a> Budget<'a> {
    /// Whether a running agent of the task must stop.
    pub fn is_spent(&self, task: &Task) -> bool {
        self.allowance(task) <= 0.0
            || self.cap_within(0.0).is_some()
            || self.limit_on(task).is_some()
    }

    /// Why the task's own budget cannot pay for another job.
    pub fn task_shortfall(&self, task: &Task) -> Option<String> {
        if self.allowance(task) >= self.cost_for(task.acting_role(), &ONE_REPLY) {
            return None;
        }
        let (cost, budget, id) = (usd(task.spending.usd), usd(self.task_budget(task)), task.id());
        Some(format!(
            "it has cost {cost}, and its budget of {budget} does not cover another reply; `rota retry {id}` renews it"
        ))
    }

    /// The cap that keeps the run from paying for a further agent on this task.
    pub fn cap_for(&self, task: &Task) -> Option<Cap> {
        let roles = self.run.jobs.roles().chain([task.acting_role()]);
        self.cap_within(roles.map(|role| self.cost_for(role, &ONE_REPLY)).sum())
    }

    pub fn explain(&self, cap: Cap) -> String {
        let (spent, limit) = self.spent_and_limit(cap);
        let who = if cap == Cap::Run { "the run has" } else { "today's runs have" };
        let (spent, limit) = (usd(spent), usd(limit));
        format!("{who} cost {spent}, and the budget of {limit} does not cover another reply")
    }

    fn cap_within(&self, amount: f64) -> Option<Cap> {
        [Cap::Run, Cap::Day].into_iter().find(|cap| {
            let (spent, limit) = self.spent_and_limit(*cap);
            spent + amount >= limit
        })
    }

    fn spent_and_limit(&self, cap: Cap) -> (f64, f64) {
        match cap {
            Cap::Run => (self.run.cost_usd, self.run.settings.budget),
            Cap::Day => (self.now.spent_today, self.run.settings.daily_budget),
        }
    }

    fn task_budget(&self, task: &Task) -> f64 {
        self.charter.role(&task.spec.role).budget.unwrap_or(self.run.settings.task_budget)
    }

    fn allowance(&self, task: &Task) -> f64 {
        self.task_budget(task) + task.spending.forgiven_usd - task.spending.usd
    }

    pub fn cost_for(&self, role: &str, tokens: &Tokens) -> f64 {
        let model = self.charter.role(role).model.as_deref().unwrap_or("default");
        self.run.settings.prices.cost(model, tokens, self.now.time)
    }

    /// How long a reply the task and the run can still pay for.
    pub fn affordable_output(&self, task: &Task) -> u32 {
        let (spent, limit) = self.spent_and_limit(Cap::Run);
        let each = self.cost_for(task.acting_role(), &Tokens { output: 1, ..Tokens::default() });
        (self.allowance(task).min(limit - spent) / each) as u32
    }

    /// The account and the model that the task's agent uses.
    pub fn service_of(&self, task: &Task) -> String {
        let (role, runners) = (self.charter.role(task.acting_role()), &self.run.settings.runners);
        format!("{} {}", runners.account_of(role), runners.model_of(role))
    }

    /// What keeps the task's agent from starting for now.
    pub fn wait_of(&self, task: &Task) -> Option<&'a Wait> {
        let backoff =
            self.run.backoffs.get(&self.service_of(task)).and_then(|backoff| backoff.wait.as_ref());
        let backoff = backoff.filter(|wait| wait.until > self.now.time);
        self.limit_on(task).into_iter().chain(backoff).max_by_key(|wait| wait.until)
    }

    /// The first to end of the waits that keep an agent from starting.
    pub fn wait(&self, tasks: &[Task]) -> Option<&'a Wait> {
        let backoff = self.run.backoffs.values().flat_map(|backoff| &backoff.wait);
        if !backoff
            .chain(self.now.limits.iter().map(|limit| &limit.wait))
            .any(|wait| wait.until > self.now.time)
        {
            return None;
        }
        let could_start = |task: &&Task| {
            let is_idle = task.hold().is_none()
                && task.job().is_none()
                && task.phase().queue_place().is_none();
            is_idle
                && !task.is_done()
                && ![TaskState::Waiting, TaskState::Blocked].contains(&task.state)
        };
        tasks
            .iter()
            .filter(could_start)
            .filter_map(|task| self.wait_of(task))
            .min_by_key(|wait| wait.until)
    }

    pub fn limit_on(&self, task: &Task) -> Option<&'a Wait> {
        let (role, runners) = (self.charter.role(task.acting_role()), &self.run.settings.runners);
        let applies = |limit: &&Limit| {
            limit.wait.until > self.now.time
                && (limit.account.is_empty() || limit.account == runners.account_of(role))
                && runners.is_on_model(role, &limit.model)
        };
        self.now
            .limits
            .iter()
            .filter(applies)
            .map(|limit| &limit.wait)
            .max_by_key(|wait| wait.until)
    }
}
