//! Whether the commands that show a run slow down as earlier runs pile up.

use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;

use crate::options::Options;
use crate::rota::{self, Rota, Runner};
use crate::stats::{median, timed};
use crate::table::{Goal, Scores, Unit};
use crate::world::World;
use crate::{Result, work};

const TASKS_PER_RUN: usize = 12;
const EVENTS_PER_TASK: usize = 100;
const SAMPLES: usize = 15;
const COMMANDS: [&[&str]; 4] =
    [&["status"], &["log"], &["cost"], &["web", "--export", "../page.html"]];

pub fn measure(options: &Options) -> Result<String> {
    let (world, tasks) = (World::new(options, TASKS_PER_RUN)?, work::tasks(TASKS_PER_RUN));
    let rota = Rota::new(&world, Runner::Api);
    rota.run(&rota::model(&tasks, Duration::ZERO)?, &tasks)?;
    let time = |command: &&[&str]| -> Result<f64> {
        let samples = (0..SAMPLES).map(|_| timed(|| rota.ask(command)));
        Ok(median(samples.collect::<Result<Vec<_>>>()?))
    };

    let when_empty = COMMANDS.iter().map(time).collect::<Result<Vec<_>>>()?;
    let (tasks, events) = fill(&world.state.join("rota.db"), options.stored_tasks)?;
    let mut scores = Scores::default();
    for (command, empty) in COMMANDS.iter().zip(when_empty) {
        let (measure, baseline) = (format!("`rota {}`", command[0]), ("one run stored", empty));
        scores.against(&measure, Unit::Seconds, time(command)?, baseline, Goal::AtMostTimes(3.0));
    }
    Ok(format!("The store holds {tasks} tasks and {events} events.\n\n{}", scores.table()))
}

/// Adds earlier runs that are copies of the store's only one. Returns the tasks and events stored.
fn fill(file: &Path, tasks: usize) -> Result<(i64, i64)> {
    let mut connection = Connection::open(file)?;
    let store = connection.transaction()?;
    let count = |table: &str| {
        store.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, i64>(0))
    };
    let original: String = store.query_row("SELECT id FROM runs", [], |row| row.get(0))?;
    let log_repeats = (TASKS_PER_RUN * EVENTS_PER_TASK).div_ceil(count("events")?.try_into()?);

    let mut copiers = vec![(copier(&store, "runs", "id")?, 1)];
    let with_runs = "SELECT list.name FROM sqlite_schema list, pragma_table_info(list.name) info
                     WHERE list.type = 'table' AND info.name = 'run'";
    for table in names(&store, with_runs)? {
        let is_log = matches!(table.as_str(), "events" | "usage");
        copiers.push((copier(&store, &table, "run")?, if is_log { log_repeats } else { 1 }));
    }
    for number in 0..tasks.div_ceil(TASKS_PER_RUN) {
        let copy = format!("0000-{number:06x}");
        for (sql, times) in &copiers {
            let mut statement = store.prepare_cached(sql)?;
            (0..*times).try_for_each(|_| statement.execute([&original, &copy]).map(drop))?;
        }
    }
    let make_latest = "UPDATE runs SET number = (SELECT max(number) + 1 FROM runs) WHERE id = ?";
    store.execute(make_latest, [&original])?;
    let stored = (count("tasks")?, count("events")?);
    store.commit()?;
    Ok(stored)
}

/// Sets the table's present rows aside, and returns SQL that inserts them with run `?2` for `?1`.
/// The columns are asked of the store, so that this follows its migrations.
fn copier(store: &Connection, table: &str, run_column: &str) -> Result<String> {
    let query = format!("SELECT name FROM pragma_table_info('{table}') WHERE name != 'number'");
    let columns = names(store, &query)?;
    let value = |column: &String| {
        format!("iif(typeof({column}) = 'text', replace({column}, ?1, ?2), {column})")
    };
    let (values, columns) =
        (columns.iter().map(value).collect::<Vec<_>>().join(", "), columns.join(", "));
    store.execute_batch(&format!("CREATE TEMP TABLE first_{table} AS SELECT * FROM {table}"))?;
    Ok(format!(
        "INSERT INTO {table} ({columns}) SELECT {values} FROM first_{table} WHERE {run_column} = ?1"
    ))
}

fn names(store: &Connection, query: &str) -> rusqlite::Result<Vec<String>> {
    store.prepare(query)?.query_map([], |row| row.get(0))?.collect()
}
