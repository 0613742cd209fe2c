//! The queue by which other processes steer a run.

use rota_core::Problem;
use rota_core::board::Command;
use rota_core::record::encode;
use rusqlite::{Connection, params};

use crate::{Result, Store, record, unversioned};

/// What a command did, or why it was refused.
pub type CommandAnswer = std::result::Result<String, Problem>;

impl Store {
    /// Returns the command's number.
    pub fn submit(&self, run: &str, command: &Command) -> Result<i64> {
        let insert = "INSERT INTO commands (run, command) VALUES (?, ?)";
        self.connection.execute(insert, [run, &encode(command)?])?;
        Ok(self.connection.last_insert_rowid())
    }

    pub fn open_commands(&self, run: &str) -> Result<Vec<(i64, Command)>> {
        let query =
            "SELECT number, command FROM commands WHERE run = ? AND answer IS NULL ORDER BY number";
        self.rows(query, [run], |row| Ok((row.get(0)?, record(row, 1)?)))
    }

    pub fn answer(&self, number: i64) -> Result<Option<CommandAnswer>> {
        let query = "SELECT answer FROM commands WHERE number = ? AND answer IS NOT NULL";
        Ok(self.rows(query, [number], |row| unversioned(row, 0))?.pop())
    }
}

pub(crate) fn write(connection: &Connection, answers: &[(i64, CommandAnswer)]) -> Result<()> {
    let mut update =
        connection.prepare_cached("UPDATE commands SET answer = ? WHERE number = ?")?;
    for (number, answer) in answers {
        update.execute(params![serde_json::to_string(answer)?, number])?;
    }
    Ok(())
}
