//! Four small tasks in a clone of any repository, with its own setup and checks, cold and then warm.

use std::path::Path;
use std::time::Instant;

use rota_script::{Model, Reply, Scenario};
use serde_json::json;

use crate::options::Options;
use crate::rota::{Rota, Runner};
use crate::table::{Unit, table};
use crate::world::{World, output};
use crate::{Result, work};

const TASKS: usize = 4;

pub fn measure(options: &Options) -> Result<String> {
    if options.project.is_empty() {
        return Err("name a repository with --project".into());
    }
    let mut rows = Vec::new();
    for path in &options.project {
        let world = World::with_clone(options, path)?;
        for state in ["cold", "warm"] {
            let row = run(&world, path, state);
            rows.push(row.map_err(|error| format!("{}, {state}: {error}", path.display()))?);
        }
    }
    let heading = ["Project", "Run", "First request", "Wall", "Setups", "Checks", "Disk kept"];
    Ok(table(heading, &rows))
}

/// Each `state` writes other notes, so that only the base is known from an earlier run.
fn run(world: &World, path: &Path, state: &'static str) -> Result<[String; 7]> {
    let note = move |id: &str| format!("rota-bench-{state}-{id}.txt");
    let model = Model::start(Scenario::new().with(move |request| {
        let id = Some(request.agent()).filter(|id| id.starts_with('t'))?;
        let replies =
            [Reply::new().write(&note(&id), "A note.\n"), Reply::new().done("Add a note")];
        replies.into_iter().nth(request.turn())
    }))?;
    let ids: Vec<String> = (1..=TASKS).map(work::id).collect();
    let planned = |id: &String| json!({ "id": id, "brief": "Add a note.", "files": [note(id)] });
    let (rota, launch) = (Rota::new(world, Runner::Claude), Instant::now());
    let usage = rota.start_plan(&model, ids.iter().map(planned).collect())?.finish()?;
    let first = model.requests().first().ok_or("no agent started")?.received;
    let branch = rota.branch()?;
    for id in &ids {
        output(world.command("git").args(["cat-file", "-e", &format!("{branch}:{}", note(id))]))?;
    }
    let (setups, checks) = count_logs(&world.state.join("runs").join(rota.status("run")?))?;
    Ok([
        path.file_name().unwrap_or_default().display().to_string(),
        state.to_owned(),
        Unit::Seconds.show((first - launch).as_secs_f64()),
        Unit::Seconds.show(usage.wall),
        setups.to_string(),
        checks.to_string(),
        Unit::Bytes.show(world.disk_kept()?),
    ])
}

/// How many setups and how many check commands have left a log in this run's folder.
fn count_logs(run: &Path) -> Result<(usize, usize)> {
    let mut logs = Vec::new();
    for entry in fs_err::read_dir(run.join("checks"))? {
        logs.extend(entry?.file_name().into_string().ok().filter(|name| name.ends_with(".log")));
    }
    let setups = logs.iter().filter(|name| name.starts_with("setup-")).count();
    Ok((setups, logs.len() - setups))
}
