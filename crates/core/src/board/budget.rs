//! Money and usage limits: whether another reply may be paid for.

use serde::{Deserialize, Serialize};

use super::{Charter, Now, Run};
use crate::Millis;
use crate::price::Tokens;
use crate::task::Task;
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Backoff {
    pub failures: u32,
    wait: Option<Wait>,
}

impl Backoff {
    /// Each wait is twice the last. Agents that fail in the same one count once.
    pub fn fail(&mut self, now: Millis, reason: String) {
        if self.wait.as_ref().is_none_or(|wait| wait.until <= now) {
            let delay = (FIRST_BACKOFF << self.failures.min(16)).min(LONGEST_BACKOFF);
            self.failures += 1;
            self.wait = Some(Wait { until: now + delay, reason });
        }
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
            || self.usage_limit().is_some()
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

    /// What keeps agents from starting for now.
    pub fn wait(&self) -> Option<&'a Wait> {
        let backoff = self.run.backoff.wait.as_ref().filter(|wait| wait.until > self.now.time);
        self.usage_limit().into_iter().chain(backoff).max_by_key(|wait| wait.until)
    }

    pub fn usage_limit(&self) -> Option<&'a Wait> {
        self.now.wait.as_ref().filter(|wait| wait.until > self.now.time)
    }
}
