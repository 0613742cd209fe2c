//! What has been spent, and the usage limit that all runs share.

use std::collections::BTreeMap;

use rota_core::Millis;
use rota_core::board::{Changes, Now, Wait};
use rota_core::event::Kind;
use rota_core::price::Tokens;
use rusqlite::{OptionalExtension, Transaction, params};

use crate::{Result, Store};

/// The replies of one model to one role on one task.
#[derive(Clone, Debug, PartialEq)]
pub struct Spending {
    pub task: String,
    pub role: String,
    pub model: String,
    pub replies: u64,
    pub tokens: Tokens,
    pub cost_usd: f64,
}

impl Store {
    /// What the board must know of the world at `time`, on the local date `day`.
    pub fn now(&self, time: Millis, day: &str) -> Result<Now> {
        let mut spent =
            self.connection.prepare_cached("SELECT cost_usd FROM days WHERE day = ?")?;
        let mut limit = self.connection.prepare_cached("SELECT until, reason FROM usage_limit")?;
        Ok(Now {
            time,
            spent_today: spent.query_row([day], |row| row.get(0)).optional()?.unwrap_or(0.0),
            wait: limit
                .query_row([], |row| Ok(Wait { until: row.get(0)?, reason: row.get(1)? }))
                .optional()?,
        })
    }

    pub fn forget_usage_limit(&self) -> Result<()> {
        Ok(self.connection.execute_batch("DELETE FROM usage_limit")?)
    }

    /// What each role's part in a task has cost in the project's recent runs: the 20th and 80th
    /// percentiles, for roles with enough to go by.
    pub fn history(&self, project: &str) -> Result<BTreeMap<String, (f64, f64)>> {
        const LEAST_TASKS: usize = 3;
        let mut statement = self.connection.prepare(
            "SELECT role, sum(cost_usd) AS cost FROM usage
             WHERE run IN (SELECT id FROM runs WHERE project = ? ORDER BY number DESC LIMIT 30)
             GROUP BY run, task, role ORDER BY cost",
        )?;
        let mut costs: BTreeMap<String, Vec<f64>> = BTreeMap::new();
        for row in statement.query_map([project], |row| Ok((row.get(0)?, row.get(1)?)))? {
            let (role, cost) = row?;
            costs.entry(role).or_default().push(cost);
        }
        costs.retain(|_, costs| costs.len() >= LEAST_TASKS);
        Ok(costs
            .into_iter()
            .map(|(role, costs)| (role, (costs[costs.len() / 5], costs[costs.len() * 4 / 5])))
            .collect())
    }

    /// A run's ledger, in the order in which its parts began.
    pub fn spending(&self, run: &str) -> Result<Vec<Spending>> {
        let mut statement = self.connection.prepare(
            "SELECT task, role, model, count(*), sum(input), sum(output), sum(cache_read), sum(cache_write),
                    sum(cache_write_1h), sum(cost_usd)
             FROM usage WHERE run = ? GROUP BY task, role, model ORDER BY min(rowid)",
        )?;
        let rows = statement.query_map([run], |row| {
            let count = |column| row.get(column).map(i64::unsigned_abs);
            Ok(Spending {
                task: row.get(0)?,
                role: row.get(1)?,
                model: row.get(2)?,
                replies: count(3)?,
                tokens: Tokens {
                    input: count(4)?,
                    output: count(5)?,
                    cache_read: count(6)?,
                    cache_write: count(7)?,
                    cache_write_1h: count(8)?,
                    web_searches: 0,
                },
                cost_usd: row.get(9)?,
            })
        })?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }
}

pub(crate) fn write(
    transaction: &Transaction<'_>,
    run: &str,
    changes: &Changes,
    day: &str,
) -> Result<()> {
    for event in &changes.events {
        if let Kind::Usage { role, model, tokens, cost_usd } = &event.kind {
            let counts = [
                tokens.input,
                tokens.output,
                tokens.cache_read,
                tokens.cache_write,
                tokens.cache_write_1h,
            ];
            let [input, output, read, write, write_1h] = counts.map(u64::cast_signed);
            let row = params![
                run,
                event.task.as_deref(),
                role,
                model,
                event.at,
                input,
                output,
                read,
                write,
                write_1h,
                cost_usd
            ];
            transaction
                .prepare_cached("INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
                .execute(row)?;
        }
    }
    if changes.spent_usd > 0.0 {
        let add =
            "INSERT INTO days VALUES (?1, ?2) ON CONFLICT DO UPDATE SET cost_usd = cost_usd + ?2";
        transaction.prepare_cached(add)?.execute(params![day, changes.spent_usd])?;
    }
    if let Some(wait) = &changes.wait {
        let extend = "INSERT INTO usage_limit VALUES (1, ?1, ?2) ON CONFLICT DO UPDATE SET until = ?1, reason = ?2 WHERE until < ?1";
        transaction.execute(extend, params![wait.until, wait.reason])?;
    }
    Ok(())
}
