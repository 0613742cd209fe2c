//! When each agent worked, and as what.

use rota_core::board::{Board, Changes};
use rota_core::event::{Event, Kind};
use rota_core::{JobId, Millis};
use rusqlite::{Connection, params};
use sha2::{Digest, Sha256};

use crate::{Result, Store};

/// One agent job.
#[derive(Clone, Debug)]
pub struct JobRecord {
    pub job: JobId,
    pub task: String,
    pub role: String,
    pub started_at: Millis,
    pub last_seen_at: Millis,
}

impl Store {
    pub fn jobs(&self, run: &str) -> Result<Vec<JobRecord>> {
        let query =
            "SELECT job, task, role, started_at, last_seen_at FROM jobs WHERE run = ? ORDER BY job";
        self.rows(query, [run], |row| {
            Ok(JobRecord {
                job: row.get(0)?,
                task: row.get(1)?,
                role: row.get(2)?,
                started_at: row.get(3)?,
                last_seen_at: row.get(4)?,
            })
        })
    }
}

pub(crate) fn write(connection: &Connection, board: &Board, changes: &Changes) -> Result<()> {
    let run = board.run().id.as_str();
    for Event { at, task, job, kind, .. } in &changes.events {
        match kind {
            Kind::Started { role, .. } => {
                let prompt = board.charter().roles.get(role).map_or("", |role| &role.prompt);
                let digest = hex::encode(&Sha256::digest(prompt)[..6]);
                let insert = "INSERT OR IGNORE INTO jobs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, 0)";
                connection.execute(insert, params![run, job, task.as_deref(), role, digest, at])?;
            }
            Kind::Activity(_) | Kind::Usage { .. } => {
                let seen = "UPDATE jobs SET last_seen_at = ?, rejected_evidence = rejected_evidence + ? WHERE run = ? AND job = ?";
                connection.execute(seen, params![at, kind.rejects_evidence(), run, job])?;
            }
            _ => {}
        }
    }
    Ok(())
}
