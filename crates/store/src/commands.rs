//! The queue by which other processes steer a run.

use rota_core::Problem;
use rota_core::board::Command;
use rota_core::record::{decode, encode};
use rusqlite::{Transaction, params};

use crate::{Result, Store, unversioned};

/// What a command did, or why it was refused.
pub type CommandAnswer = std::result::Result<String, Problem>;

impl Store {
    /// Returns the command's number.
    pub fn submit(&self, run: &str, command: &Command) -> Result<i64> {
        self.connection.execute(
            "INSERT INTO commands (run, command) VALUES (?, ?)",
            [run, &encode(command)?],
        )?;
        Ok(self.connection.last_insert_rowid())
    }

    pub fn open_commands(&self, run: &str) -> Result<Vec<(i64, Command)>> {
        self.records(
            "SELECT number, command FROM commands WHERE run = ? AND answer IS NULL ORDER BY number",
            [run],
            decode,
        )
    }

    pub fn answer(&self, number: i64) -> Result<Option<CommandAnswer>> {
        let query = "SELECT number, answer FROM commands WHERE number = ? AND answer IS NOT NULL";
        Ok(self.records::<i64, _>(query, [number], unversioned)?.pop().map(|(_, answer)| answer))
    }
}

pub(crate) fn write_answers(
    transaction: &Transaction<'_>,
    answers: &[(i64, CommandAnswer)],
) -> Result<()> {
    for (number, answer) in answers {
        transaction.execute(
            "UPDATE commands SET answer = ? WHERE number = ?",
            params![serde_json::to_string(answer)?, number],
        )?;
    }
    Ok(())
}
