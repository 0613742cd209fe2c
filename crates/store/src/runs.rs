//! Runs, their tasks and their events.

use std::os::unix::fs::FileExt;

use rota_core::board::{Board, Changes, Charter, Run, Task};
use rota_core::event::{Event, Kind};
use rota_core::record::{decode, encode};
use rusqlite::{Transaction, TransactionBehavior, params};

use crate::{CommandAnswer, Result, Store, commands, jobs, ledger, memory, unversioned};

/// A run, and the root of the project that it is for.
#[derive(Clone, Debug)]
pub struct StoredRun {
    pub project: String,
    pub run: Run,
}

impl Store {
    pub fn create(&mut self, project: &str, board: &Board, changes: &Changes) -> Result<()> {
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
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
        // A step that only logs what an agent did need not wait for the disk. The next one that does takes it along.
        let is_log_only = changes.tasks.is_empty()
            && changes.jobs.is_empty()
            && answers.is_empty()
            && changes.events.iter().all(|event| matches!(event.kind, Kind::Activity(_)));
        self.connection.pragma_update(
            None,
            "synchronous",
            if is_log_only { "NORMAL" } else { "FULL" },
        )?;
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        write(&transaction, board, changes)?;
        jobs::write(&transaction, board, changes)?;
        ledger::write(&transaction, &board.run().id, changes, day)?;
        memory::write(&transaction, &board.run().id, changes)?;
        commands::write_answers(&transaction, answers)?;
        transaction.commit()?;
        // A view that misses this catches up by itself.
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
        let rows = self.records(
            &format!("SELECT project, state FROM runs WHERE {filter}"),
            parameters,
            decode,
        )?;
        Ok(rows.into_iter().map(|(project, run)| StoredRun { project, run }).collect())
    }

    /// A run and its tasks as they were at one moment.
    pub fn snapshot(&self, id: &str) -> Result<(Run, Vec<Task>)> {
        let _moment = self.connection.unchecked_transaction()?;
        let run =
            self.find_runs("id = ?", [id])?.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)?.run;
        let tasks = self.records::<i64, Task>(
            "SELECT position, state FROM tasks WHERE run = ? ORDER BY position",
            [id],
            decode,
        )?;
        Ok((run, tasks.into_iter().map(|(_, task)| task).collect()))
    }

    pub fn board(&self, id: &str) -> Result<Board> {
        let (run, tasks) = self.snapshot(id)?;
        let mut charters = self.records::<String, Charter>(
            "SELECT run, charter FROM charters WHERE run = ?",
            [id],
            decode,
        )?;
        let (_, charter) = charters.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)?;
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
        self.records(&query, params![run, task, after, limit], unversioned)
    }

    /// A task's last `limit` events, oldest first.
    pub fn last_events(&self, run: &str, task: &str, limit: u32) -> Result<Vec<Event>> {
        let query = "SELECT number, event FROM events WHERE run = ? AND task = ? ORDER BY number DESC LIMIT ?";
        let rows = self.records::<i64, Event>(query, params![run, task, limit], unversioned)?;
        Ok(rows.into_iter().rev().map(|(_, event)| event).collect())
    }
}

fn write(transaction: &Transaction<'_>, board: &Board, changes: &Changes) -> Result<()> {
    let id = board.run().id.as_str();
    transaction
        .prepare_cached("UPDATE runs SET state = ? WHERE id = ?")?
        .execute([&encode(board.run())?, id])?;
    let mut put_task = transaction.prepare_cached("REPLACE INTO tasks VALUES (?, ?, ?)")?;
    for position in &changes.tasks {
        put_task.execute(params![id, *position as i64, encode(&board.tasks()[*position])?])?;
    }
    let mut put_event =
        transaction.prepare_cached("INSERT INTO events (run, task, event) VALUES (?, ?, ?)")?;
    for event in &changes.events {
        put_event.execute(params![id, event.task.as_deref(), serde_json::to_string(event)?])?;
    }
    Ok(())
}
