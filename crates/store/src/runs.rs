//! Runs, their tasks and their events.

use std::os::unix::fs::FileExt;

use rota_core::board::{Board, Changes, Run, Task};
use rota_core::event::Event;
use rota_core::record::encode;
use rusqlite::Error::QueryReturnedNoRows;
use rusqlite::TransactionBehavior::Immediate;
use rusqlite::{Connection, params};

use crate::{CommandAnswer, Result, Store, commands, jobs, ledger, memory, record, unversioned};

/// A run, and the root of the project that it is for.
#[derive(Clone, Debug)]
pub struct StoredRun {
    pub project: String,
    pub run: Run,
}

impl Store {
    pub fn create(&mut self, project: &str, board: &Board, changes: &Changes) -> Result<()> {
        let transaction = self.connection.transaction_with_behavior(Immediate)?;
        let id = board.run().id.as_str();
        transaction
            .execute("INSERT INTO runs (id, project, state) VALUES (?, ?, '')", [id, project])?;
        transaction
            .execute("INSERT INTO charters VALUES (?, ?)", [id, &encode(board.charter())?])?;
        write(&transaction, board, changes)?;
        Ok(transaction.commit()?)
    }

    /// Stores one step of a run, all or nothing. `day` is the local date that it spent on.
    pub fn commit(
        &mut self,
        board: &Board,
        changes: &Changes,
        day: &str,
        answers: &[(i64, CommandAnswer)],
    ) -> Result<()> {
        let transaction = self.connection.transaction_with_behavior(Immediate)?;
        write(&transaction, board, changes)?;
        jobs::write(&transaction, board, changes)?;
        ledger::write(&transaction, &board.run().id, changes, day)?;
        memory::write(&transaction, &board.run().id, changes)?;
        commands::write(&transaction, answers)?;
        transaction.commit()?;
        // If this fails, views still refresh on their timers.
        let _ = self.pulse.file().write_at(&[0], 0);
        Ok(())
    }

    /// The runs of one project, or of all, newest first.
    pub fn runs(&self, project: Option<&str>, limit: u32) -> Result<Vec<StoredRun>> {
        let filter = if project.is_some() { "project = ?1" } else { "?1 IS NULL" };
        self.find_runs(&format!("{filter} ORDER BY number DESC LIMIT ?2"), params![project, limit])
    }

    /// The runs whose ids start with `prefix`.
    pub fn runs_named(&self, prefix: &str) -> Result<Vec<StoredRun>> {
        self.find_runs("id >= ?1 AND id < ?1 || x'ff' ORDER BY id", params![prefix])
    }

    fn find_runs(&self, filter: &str, parameters: impl rusqlite::Params) -> Result<Vec<StoredRun>> {
        let query = format!("SELECT project, state FROM runs WHERE {filter}");
        self.rows(&query, parameters, |row| {
            Ok(StoredRun { project: row.get(0)?, run: record(row, 1)? })
        })
    }

    /// A run and its tasks as they were at one moment.
    pub fn snapshot(&self, id: &str) -> Result<(Run, Vec<Task>)> {
        let _moment = self.connection.unchecked_transaction()?;
        let run = self.find_runs("id = ?", [id])?.pop().ok_or(QueryReturnedNoRows)?.run;
        let query = "SELECT state FROM tasks WHERE run = ? ORDER BY position";
        Ok((run, self.rows(query, [id], |row| record(row, 0))?))
    }

    pub fn board(&self, id: &str) -> Result<Board> {
        let (run, tasks) = self.snapshot(id)?;
        let query = "SELECT charter FROM charters WHERE run = ?";
        let charter = self.connection.query_row_and_then(query, [id], |row| record(row, 0))?;
        Ok(Board::restore(charter, run, tasks))
    }

    /// Up to `limit` of a run's or a task's events, with their numbers, from after number `after`.
    pub fn events(
        &self,
        run: &str,
        task: Option<&str>,
        after: i64,
        limit: u32,
    ) -> Result<Vec<(i64, Event)>> {
        let filter = if task.is_some() { "task = ?2" } else { "?2 IS NULL" };
        let query = format!(
            "SELECT number, event FROM events WHERE run = ?1 AND {filter} AND number > ?3 ORDER BY number LIMIT ?4"
        );
        let parameters = params![run, task, after, limit];
        self.rows(&query, parameters, |row| Ok((row.get(0)?, unversioned(row, 1)?)))
    }

    /// A task's last `limit` events, oldest first.
    pub fn last_events(&self, run: &str, task: &str, limit: u32) -> Result<Vec<Event>> {
        let query =
            "SELECT event FROM events WHERE run = ? AND task = ? ORDER BY number DESC LIMIT ?";
        let events = self.rows(query, params![run, task, limit], |row| unversioned(row, 0))?;
        Ok(events.into_iter().rev().collect())
    }
}

fn write(connection: &Connection, board: &Board, changes: &Changes) -> Result<()> {
    let id = board.run().id.as_str();
    connection.execute("UPDATE runs SET state = ? WHERE id = ?", [&encode(board.run())?, id])?;
    let mut put_task = connection.prepare_cached("REPLACE INTO tasks VALUES (?, ?, ?)")?;
    for position in &changes.tasks {
        put_task.execute(params![id, *position as i64, encode(&board.tasks()[*position])?])?;
    }
    let mut put_event =
        connection.prepare_cached("INSERT INTO events (run, task, event) VALUES (?, ?, ?)")?;
    for event in &changes.events {
        put_event.execute(params![id, event.task.as_deref(), serde_json::to_string(event)?])?;
    }
    Ok(())
}
