//! The measurements in docs/fleet.md.

use std::time::Instant;

use rota_script::Scenario;
use serde_json::{Value, json};

use super::machines::*;
use crate::conformance::use_runner;
use crate::world::*;

fn world() -> World {
    let mut world = World::new(Scenario::new().with(|request| Some(writes(&request.agent()))));
    use_runner(&mut world, "api", "budget = 1000\ndaily_budget = 1000");
    world
}

/// Runs so many tasks that each write a file, and returns the seconds that it took.
fn time(world: &World, count: usize, is_chain: bool, flags: &[&str]) -> f64 {
    let task = |n: usize| {
        let after: Vec<String> =
            n.checked_sub(1).filter(|_| is_chain).map(|n| format!("t{n}")).into_iter().collect();
        json!({ "id": format!("t{n}"), "after": after })
    };
    let start = Instant::now();
    let mut run = world.start((0..count).map(task).collect::<Value>(), flags);
    while !run.has_ended() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let seconds = start.elapsed().as_secs_f64();
    run.wait().expect(0);
    let landed = world.landed_tasks();
    let distinct: std::collections::HashSet<_> = landed.iter().collect();
    assert_eq!((landed.len(), distinct.len(), world.landed_files().len()), (count, count, count));
    seconds
}

#[test]
#[ignore = "a measurement"]
fn overhead_per_job() {
    const TASKS: usize = 50;
    let local = time(&world(), TASKS, true, &[]);
    let (world, server) = (world(), Server::start(""));
    let worker = Worker::start(&world, &server.url, "one", &[]);
    let remote = time(&world, TASKS, true, &["--fleet", &server.url]);
    let jobs = worker.log().matches("Took job").count();
    let extra = (remote - local) * 1000.0 / jobs as f64;
    println!("{jobs} jobs: {local:.1} s here, {remote:.1} s on a worker, {extra:.0} ms more a job");
}

#[test]
#[ignore = "a measurement"]
fn a_thousand_tasks_over_eight_workers() {
    let (world, server) = (world(), Server::start(""));
    let start = |n| Worker::start(&world, &server.url, &format!("w{n}"), &["--jobs=2"]);
    let workers: Vec<Worker> = (0..8).map(start).collect();
    let seconds = time(&world, 1000, false, &["--jobs=14", "--fleet", &server.url]);
    let jobs: Vec<usize> =
        workers.iter().map(|one| one.log().matches("Took job").count()).collect();
    let requests = world.model.requests().len();
    println!("{seconds:.0} s, {requests} model requests, jobs by worker {jobs:?}");
}
