//! What a run uses while it only waits.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use rota_script::{Model, Reply, Scenario};
use serde_json::{Value, json};

use crate::options::Options;
use crate::rota::{self, Rota, Runner};
use crate::running::Running;
use crate::table::{Goal, Scores, Unit};
use crate::world::World;
use crate::{Result, processes, work};

const WINDOW: Duration = Duration::from_secs(10);

pub fn measure(options: &Options) -> Result<String> {
    let mut scores = Scores::default();
    let world = World::new(options, 1)?;
    let (_model, running) = start_at_usage_limit(Rota::new(&world, Runner::Claude))?;
    score(options, &mut scores, "waiting out a usage limit, `claude`", running)?;

    let world = World::new(options, 1)?;
    let (_model, running) = start_waiting_team(Rota::new(&world, Runner::Api))?;
    score(options, &mut scores, "a lead waiting for a slow teammate, `api`", running)?;
    Ok(scores.table())
}

fn start_at_usage_limit(rota: Rota<'_>) -> Result<(Model, Running)> {
    let resets_at = (SystemTime::UNIX_EPOCH.elapsed()? + rota::NEVER).as_secs();
    let model = Model::start(Scenario::new().with(move |_| Some(Reply::usage_limit(resets_at))))?;
    let running = Rota { is_subscriber: true, ..rota }.start_tasks(&model, &work::tasks(1))?;
    running.wait_until("the run waits for the limit to reset", || {
        let status = rota.ask(&["status", "--json"]).unwrap_or_default();
        serde_json::from_str(&status).is_ok_and(|it: Value| it["resumes_at"] == resets_at * 1_000)
    })?;
    Ok((model, running))
}

/// Returns once the lead waits for a teammate whose model never answers.
fn start_waiting_team(rota: Rota<'_>) -> Result<(Model, Running)> {
    let tasks = json!({ "tasks": [{ "id": "slow", "role": "analyst", "brief": "Think." }] });
    let scenario = Scenario::new()
        .on("lead", [Reply::new().team("add_tasks", tasks).wait(), Reply::new().wait()])
        .on("slow", [Reply::new().say("A thought.").after(rota::NEVER)]);
    let model = Model::start(scenario)?;
    let running = rota.start(&model, &["--playbook", "team", "Think it over."])?;
    running.wait_until("the teammate starts", || !model.requests_of("slow").is_empty())?;
    Ok((model, running))
}

/// Measures the run, and ends it.
fn score(options: &Options, scores: &mut Scores, state: &str, _running: Running) -> Result<()> {
    sleep(Duration::from_secs(options.settle));
    let before = processes::thread_times();
    sleep(WINDOW);
    let after = processes::thread_times();
    let others = processes::count().checked_sub(1).ok_or("the run ended instead of waiting")?;
    let used: f64 =
        after.iter().map(|(thread, time)| time - before.get(thread).unwrap_or(&0.0)).sum();
    let measure = format!("Share of a core, {state}");
    scores.alone(&measure, Unit::ShareOfCore, used / WINDOW.as_secs_f64(), Goal::AtMost(0.001));
    let measure = format!("Processes beside Rota, {state}");
    scores.alone(&measure, Unit::Count, others as f64, Goal::AtMost(0.0));
    Ok(())
}
