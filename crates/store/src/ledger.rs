//! What has been spent, and the usage limit that all runs share.

use std::collections::BTreeMap;

use rota_core::Millis;
use rota_core::board::{Changes, Limit, Now, Wait};
use rota_core::costs::{Key, Line, RoleDay, Sum};
use rota_core::event::{Event, Kind};
use rusqlite::{Connection, params};

use crate::{Result, Store};

impl Store {
    /// What the board must know of the world at `time`, on the local date `day`.
    pub fn now(&self, time: Millis, day: &str) -> Result<Now> {
        let query = "SELECT cost_usd FROM days WHERE day = ?";
        let spent_today = self.rows(query, [day], |row| Ok(row.get(0)?))?.pop().unwrap_or(0.0);
        let query = "SELECT account, model, until, reason FROM usage_limits WHERE until > ?";
        let limits = self.rows(query, [time], |row| {
            Ok(Limit {
                account: row.get(0)?,
                model: row.get(1)?,
                wait: Wait { until: row.get(2)?, reason: row.get(3)? },
            })
        })?;
        Ok(Now { time, spent_today, limits })
    }

    pub fn forget_usage_limit(&self) -> Result<()> {
        Ok(self.connection.execute_batch("DELETE FROM usage_limits")?)
    }

    /// What each role's part in a task has cost in the project's recent runs: the 20th and 80th
    /// percentiles, for roles with enough to go by.
    pub fn history(&self, project: &str) -> Result<BTreeMap<String, (f64, f64)>> {
        const LEAST_TASKS: usize = 3;
        let query = "SELECT role, sum(cost_usd) AS cost FROM usage
             WHERE run IN (SELECT id FROM runs WHERE project = ? ORDER BY number DESC LIMIT 30)
             GROUP BY run, task, role ORDER BY cost";
        let mut costs: BTreeMap<String, Vec<f64>> = BTreeMap::new();
        for (role, cost) in self.rows(query, [project], |row| Ok((row.get(0)?, row.get(1)?)))? {
            costs.entry(role).or_default().push(cost);
        }
        costs.retain(|_, costs| costs.len() >= LEAST_TASKS);
        Ok(costs
            .into_iter()
            .map(|(role, costs)| (role, (costs[costs.len() / 5], costs[costs.len() * 4 / 5])))
            .collect())
    }

    /// The ledger of one run, or else of one project, or else of all: a line for each job, model and day.
    pub fn spending(&self, run: Option<&str>, project: Option<&str>) -> Result<Vec<Line>> {
        let filter = match (run, project) {
            (Some(_), _) => "runs.id = ?1",
            (_, Some(_)) => "runs.project = ?1",
            _ => "?1 IS NULL",
        };
        let query = format!(
            "SELECT runs.id, jobs.task, jobs.role, model, day, count(*), sum(input), sum(output), sum(cache_read),
                    sum(cache_write + cache_write_1h), sum(cost_usd), last_seen_at - started_at, rejected_evidence, jobs.job,
                    NOT min(is_priced)
             FROM runs JOIN jobs ON jobs.run = runs.id JOIN usage ON usage.run = jobs.run AND usage.job = jobs.job
             WHERE {filter} GROUP BY runs.number, jobs.job, model, day ORDER BY runs.number, jobs.job, min(usage.rowid)"
        );
        let mut last_job: (Option<String>, i64) = (None, 0);
        self.rows(&query, [run.or(project)], |row| {
            let count = |column| row.get(column).map(i64::unsigned_abs);
            let job = (row.get(0)?, row.get(13)?);
            // A job's time and rejections are counted only on the first of its lines.
            let once = u64::from(std::mem::replace(&mut last_job, job.clone()) != job);
            Ok(Line {
                key: Key {
                    run: job.0,
                    task: row.get(1)?,
                    role: row.get(2)?,
                    model: row.get(3)?,
                    day: row.get(4)?,
                    week: None,
                },
                sum: Sum {
                    replies: count(5)?,
                    input_tokens: count(6)?,
                    output_tokens: count(7)?,
                    cache_read_tokens: count(8)?,
                    cache_write_tokens: count(9)?,
                    cost_usd: row.get(10)?,
                    has_unknown_cost: row.get(14)?,
                    time_ms: once * count(11)?,
                    rejected_evidence: once * count(12)?,
                },
            })
        })
    }

    /// What each role has cost in the project on each day after `day`.
    pub fn role_days(&self, project: &str, day: &str) -> Result<Vec<RoleDay>> {
        let query =
            "SELECT day, role, prompt, cost_usd FROM role_days WHERE project = ? AND day > ?";
        self.rows(query, [project, day], |row| {
            Ok(RoleDay {
                day: row.get(0)?,
                role: row.get(1)?,
                prompt: row.get(2)?,
                cost_usd: row.get(3)?,
            })
        })
    }
}

pub(crate) fn write(
    connection: &Connection,
    run: &str,
    changes: &Changes,
    day: &str,
) -> Result<()> {
    for Event { at, task, job, kind, .. } in &changes.events {
        if let Kind::Usage { role, model, tokens, cost_usd, is_priced } = kind {
            let row = params![
                run,
                task.as_deref(),
                role,
                model,
                at,
                tokens.input.cast_signed(),
                tokens.output.cast_signed(),
                tokens.cache_read.cast_signed(),
                tokens.cache_write.cast_signed(),
                tokens.cache_write_1h.cast_signed(),
                cost_usd,
                job,
                day,
                is_priced
            ];
            let insert = "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
            connection.execute(insert, row)?;
            let add = "INSERT INTO role_days SELECT project, ?3, role, prompt, ?4 FROM runs JOIN jobs ON run = id
                       WHERE id = ?1 AND job = ?2 ON CONFLICT DO UPDATE SET cost_usd = cost_usd + ?4";
            connection.execute(add, params![run, job, day, cost_usd])?;
        }
    }
    if changes.spent_usd > 0.0 {
        let add =
            "INSERT INTO days VALUES (?1, ?2) ON CONFLICT DO UPDATE SET cost_usd = cost_usd + ?2";
        connection.execute(add, params![day, changes.spent_usd])?;
    }
    for Limit { account, model, wait } in &changes.limits {
        let extend = "INSERT INTO usage_limits VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET until = ?3, reason = ?4 WHERE until < ?3";
        connection.execute(extend, params![account, model, wait.until, wait.reason])?;
    }
    Ok(())
}
