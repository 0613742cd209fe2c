//! Rota's store: one SQLite file that all runs and commands share.

mod commands;
mod jobs;
mod ledger;
mod memory;
mod runs;

use std::path::Path;
use std::time::Duration;

use rota_core::record::{Stored, decode};
use rusqlite::{Connection, OptionalExtension, Params, Row};
use rusqlite_migration::{M, Migrations};

pub use commands::CommandAnswer;
pub use jobs::JobRecord;
pub use memory::Note;
pub use runs::StoredRun;

/// Released migrations never change. A new one goes at the end.
const MIGRATIONS: &[M<'static>] = &[
    M::up(include_str!("../migrations/001-runs.sql")),
    M::up(include_str!("../migrations/002-memory.sql")),
    M::up(include_str!("../migrations/003-versioned-records.sql")),
    M::up(include_str!("../migrations/004-limits-by-account.sql")),
];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the store cannot be brought up to date: {0}")]
    Migration(#[from] rusqlite_migration::Error),
    #[error("the store was written by a newer Rota")]
    TooNew,
    #[error("the store holds a record that cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl rota_core::Advice for Error {
    fn hint(&self) -> Option<String> {
        use rusqlite::ErrorCode::{DiskFull, SystemIoFailure};
        match self {
            Self::TooNew | Self::Record(_) => Some("upgrade Rota".to_owned()),
            Self::Sqlite(error)
                if matches!(error.sqlite_error_code(), Some(DiskFull | SystemIoFailure)) =>
            {
                Some("free some disk space, then `rota resume`".to_owned())
            }
            _ => None,
        }
    }
}

type Result<T> = std::result::Result<T, Error>;

pub struct Store {
    connection: Connection,
    pulse: fs_err::File,
}

impl Store {
    /// Opens the store at `file`, making or migrating it if need be.
    pub fn open(file: &Path) -> Result<Self> {
        let mut connection = Connection::open(file)?;
        connection.busy_timeout(Duration::from_secs(60))?;
        // An intent must be on the disk before it is acted on.
        connection.pragma_update(None, "synchronous", "FULL")?;
        let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version > MIGRATIONS.len() as i64 {
            return Err(Error::TooNew);
        }
        if version < MIGRATIONS.len() as i64 {
            let lock = fs_err::File::create(file.with_extension("lock"))?;
            lock.lock()?;
            connection.pragma_update(None, "journal_mode", "WAL")?;
            Migrations::from_slice(MIGRATIONS).to_latest(&mut connection)?;
        }
        let pulse = fs_err::OpenOptions::new()
            .create(true)
            .write(true)
            .open(file.with_extension("pulse"))?;
        Ok(Self { connection, pulse })
    }

    /// A file that is written after each step of any run, so that views need not poll.
    pub fn pulse(&self) -> &Path {
        self.pulse.path()
    }

    pub fn trusted_digest(&self, project: &str) -> Result<Option<String>> {
        let query = "SELECT digest FROM trust WHERE project = ?";
        Ok(self.connection.query_row(query, [project], |row| row.get(0)).optional()?)
    }

    pub fn set_trust(&self, project: &str, digest: Option<&str>) -> Result<()> {
        match digest {
            Some(digest) => {
                self.connection.execute("REPLACE INTO trust VALUES (?, ?)", [project, digest])?
            }
            None => self.connection.execute("DELETE FROM trust WHERE project = ?", [project])?,
        };
        Ok(())
    }

    /// What `read` makes of each row of a query.
    fn rows<T>(
        &self,
        query: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.connection.prepare_cached(query)?.query_and_then(parameters, read)?.collect()
    }
}

/// A column that holds a versioned record.
fn record<T: Stored>(row: &Row<'_>, column: usize) -> Result<T> {
    Ok(decode(&row.get::<_, String>(column)?)?)
}

/// Events and answers have the shape of `--json`, which only ever gains fields, and so no version.
fn unversioned<T: serde::de::DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    Ok(serde_json::from_str(&row.get::<_, String>(column)?)?)
}
