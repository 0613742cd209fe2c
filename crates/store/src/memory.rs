//! A project's memory: notes and past reports, with full-text search.

use rota_core::Millis;
use rota_core::board::Changes;
use rota_core::event::Kind;
use rusqlite::{Connection, params};
use serde::Serialize;

use crate::{Result, Store};

#[derive(Clone, Debug, Serialize)]
pub struct Note {
    pub id: i64,
    pub text: String,
    pub sources: Vec<String>,
    pub author: String,
    pub run: String,
    pub at: Millis,
    /// It is a finished task's report, not something that an agent chose to note.
    pub is_report: bool,
}

impl Store {
    pub fn remember(&self, project: &str, note: &Note) -> Result<()> {
        insert(&self.connection, project, note)
    }

    /// The notes that best match any word of `query`, or with none, the newest.
    pub fn recall(&self, project: &str, query: Option<&str>, limit: u32) -> Result<Vec<Note>> {
        // Each word is quoted, so that nothing in a query is an operator.
        let words = query.map(|query| {
            query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(64)
        });
        let pattern = words
            .map(|words| words.map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(" OR "));
        let (filter, order) = match pattern.as_deref() {
            Some("") => return Ok(Vec::new()),
            Some(_) => ("memory MATCH ?2", "rank"),
            None => ("?2 IS NULL", "rowid DESC"),
        };
        let query = format!(
            "SELECT rowid, text, sources, author, run, at, is_report FROM memory WHERE project = ?1 AND {filter} ORDER BY {order} LIMIT ?3"
        );
        self.rows(&query, params![project, pattern, limit], |row| {
            let sources = row.get::<_, String>(2)?.lines().map(str::to_owned).collect();
            Ok(Note {
                id: row.get(0)?,
                text: row.get(1)?,
                sources,
                author: row.get(3)?,
                run: row.get(4)?,
                at: row.get(5)?,
                is_report: row.get(6)?,
            })
        })
    }

    /// Removes one note, or all of the project's. Returns how many went.
    pub fn forget(&self, project: &str, id: Option<i64>) -> Result<usize> {
        let delete = "DELETE FROM memory WHERE project = ?1 AND (?2 IS NULL OR rowid = ?2)";
        Ok(self.connection.execute(delete, params![project, id])?)
    }
}

fn insert(connection: &Connection, project: &str, note: &Note) -> Result<()> {
    let Note { text, sources, author, run, at, is_report, .. } = note;
    let row = params![text, sources.join("\n"), project, author, run, at, is_report];
    connection.execute("INSERT INTO memory VALUES (?, ?, ?, ?, ?, ?, ?)", row)?;
    Ok(())
}

pub(crate) fn write(connection: &Connection, run: &str, changes: &Changes) -> Result<()> {
    for event in &changes.events {
        if let Kind::Remembered { role, text, sources, is_report } = event.kind.clone() {
            let query = "SELECT project FROM runs WHERE id = ?";
            let project: String = connection.query_row(query, [run], |row| row.get(0))?;
            let author = format!("{} ({role})", event.task.as_deref().unwrap_or_default());
            let run = run.to_owned();
            let note = Note { id: 0, text, sources, author, run, at: event.at, is_report };
            insert(connection, &project, &note)?;
        }
    }
    Ok(())
}
