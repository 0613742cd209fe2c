//! Money and usage limits: what has been spent, and whether more may be.

use super::{Board, HoldKind, Slot, Wait};
use crate::Millis;
use crate::event::Kind;
use crate::job::Answer;
use crate::price::{Cost, Tokens};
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

impl Board {
    /// Books one model reply, and says whether the agent may go on.
    pub(super) fn spend(
        &mut self,
        slot: Slot,
        role: String,
        model: String,
        tokens: Tokens,
        cost: Cost,
    ) -> Answer {
        let cost_usd = match cost {
            Cost::Listed => self.run.settings.prices.cost(&model, &tokens, self.now.time),
            Cost::Stated(amount) => amount,
            Cost::Unknown => 0.0,
        };
        self.edit(slot).has_unknown_cost |= cost == Cost::Unknown;
        self.run.cost_usd += cost_usd;
        self.changes.spent_usd += cost_usd;
        self.edit(slot).cost_usd += cost_usd;
        self.run.backoff.failures = 0;
        self.emit(
            slot,
            Kind::Usage { role, model, tokens, cost_usd, is_priced: cost != Cost::Unknown },
        );
        let is_spent = self.task_allowance(slot) <= 0.0 || self.cap_within(0.0).is_some();
        if is_spent || self.usage_limit().is_some() { Answer::Stop } else { Answer::Go }
    }

    pub(super) fn pause_if_over_budget(&mut self, slot: Slot) -> bool {
        let is_over = self.task_allowance(slot) < self.reply_cost(self.tasks[slot].acting_role());
        if is_over {
            let (cost, budget) = (usd(self.tasks[slot].cost_usd), usd(self.task_budget(slot)));
            let id = self.tasks[slot].id();
            let reason = format!(
                "it has cost {cost}, and its budget of {budget} does not cover another reply; `rota retry {id}` renews it"
            );
            self.hold(slot, HoldKind::OverBudget, reason);
        }
        is_over
    }

    /// Why the run or the day cannot pay for an agent on this task.
    pub(super) fn shortfall(&self, slot: Slot) -> Option<String> {
        let roles = self.agents().map(|(_, role)| role).chain([self.tasks[slot].acting_role()]);
        self.cap_within(roles.map(|role| self.reply_cost(role)).sum())
    }

    fn cap_within(&self, amount: f64) -> Option<String> {
        let settings = &self.run.settings;
        let caps = [
            ("the run has", self.run.cost_usd, settings.budget, "--budget"),
            (
                "today's runs have",
                self.now.spent_today + self.changes.spent_usd,
                settings.daily_budget,
                "--daily-budget",
            ),
        ];
        caps.into_iter().find(|(_, spent, cap, _)| spent + amount >= *cap).map(|(who, spent, cap, flag)| {
            format!(
                "{who} cost {}, and the budget of {} does not cover another reply; go on with `rota resume {flag} N`",
                usd(spent),
                usd(cap)
            )
        })
    }

    fn task_budget(&self, slot: Slot) -> f64 {
        self.role(&self.tasks[slot].spec.role).budget.unwrap_or(self.run.settings.task_budget)
    }

    fn task_allowance(&self, slot: Slot) -> f64 {
        let task = &self.tasks[slot];
        self.task_budget(slot) + task.forgiven_usd - task.cost_usd
    }

    fn reply_cost(&self, role: &str) -> f64 {
        self.cost_for(role, &ONE_REPLY)
    }

    pub(super) fn cost_for(&self, role: &str, tokens: &Tokens) -> f64 {
        let model = self.role(role).model.as_deref().unwrap_or("default");
        self.run.settings.prices.cost(model, tokens, self.now.time)
    }

    /// What keeps agents from starting for now.
    pub(super) fn wait(&self) -> Option<&Wait> {
        let backoff = self.run.backoff.wait.as_ref().filter(|wait| wait.until > self.now.time);
        self.usage_limit().into_iter().chain(backoff).max_by_key(|wait| wait.until)
    }

    fn usage_limit(&self) -> Option<&Wait> {
        self.now.wait.as_ref().filter(|wait| wait.until > self.now.time)
    }

    pub(super) fn note_window(&mut self, used: f64, resets_at: Millis) {
        let reserve = self.run.settings.reserve;
        if reserve > 0.0 && used >= 1.0 - reserve {
            self.wait_for_reset(resets_at, "the rest of the usage window is reserved for you");
        }
    }

    pub(super) fn wait_for_reset(&mut self, until: Millis, reason: &str) {
        if self.usage_limit().is_none_or(|known| known.until < until) {
            self.now.wait = Some(Wait { until, reason: reason.to_owned() });
            self.changes.wait = self.now.wait.clone();
        }
    }

    /// Each wait is twice the last. Agents that fail in the same one count once.
    pub(super) fn back_off(&mut self, reason: String) {
        let backoff = &mut self.run.backoff;
        if backoff.wait.as_ref().is_none_or(|wait| wait.until <= self.now.time) {
            let delay = (FIRST_BACKOFF << backoff.failures.min(16)).min(LONGEST_BACKOFF);
            backoff.failures += 1;
            backoff.wait = Some(Wait { until: self.now.time + delay, reason });
        }
    }
}
