//! How time grows with the number of tasks, and memory with the number of agents.

use std::sync::mpsc;

use rota_script::{Model, Scenario};

use crate::options::Options;
use crate::rota::{self, Rota, Runner};
use crate::running::{Usage, Watch};
use crate::table::Unit::{Bytes, Seconds};
use crate::table::{Goal, Scores};
use crate::world::World;
use crate::{Result, processes, work};

pub fn measure(options: &Options) -> Result<String> {
    let (few, many, agents) = (options.tasks, options.tasks * 10, options.agents);
    let (small, large) = (run(options, few)?, run(options, many)?);
    let further =
        (memory_at_work(options, agents)? - memory_at_work(options, 1)?) / (agents - 1) as f64;

    let mut scores = Scores::default();
    let smaller = format!("{few} tasks");
    let mut compare = |measure: &str, unit, figure: fn(Usage) -> f64, goal| {
        let measure = format!("{measure}, {many} tasks, {agents} agents");
        scores.against(&measure, unit, figure(large), (&smaller, figure(small)), goal);
    };
    compare("Wall time", Seconds, |it| it.wall, Goal::AtMostTimes(12.0));
    compare("CPU", Seconds, |it| it.cpu, Goal::None);
    compare("Peak PSS", Bytes, |it| it.peak_memory, Goal::AtMost(200e6));
    scores.alone("PSS for each further agent", Bytes, further, Goal::AtMost(1e6));
    Ok(scores.table())
}

/// Tasks take turns with the files, so that the repository is the same however many there are.
fn run(options: &Options, count: usize) -> Result<Usage> {
    let files = options.agents * 2;
    let mut tasks = work::tasks(count);
    for task in &mut tasks {
        task.file = work::file(task.number % files + 1);
        task.replacement = format!("done {}\n{}", task.number, work::TODO);
    }
    let world = World::new(options, files)?;
    let model = Model::start_unrecorded(Scenario::new().with(rota::builders(&tasks)))?;
    let rota = Rota::new(&world, Runner::Api);
    Rota { jobs: options.agents, watch: Watch::TimeAndMemory, ..rota }.run(&model, &tasks)
}

/// With this many agents that have each done their steps, and wait for their last reply.
fn memory_at_work(options: &Options, agents: usize) -> Result<f64> {
    let (world, tasks) = (World::new(options, options.agents)?, work::tasks(agents));
    let (answer, (tell, arrivals)) = (rota::builders(&tasks), mpsc::channel());
    let model = Model::start_unrecorded(Scenario::new().with(move |request| {
        if request.turn() + 1 < work::REPLIES {
            return answer(request);
        }
        tell.send(()).ok()?;
        Some(answer(request)?.after(rota::NEVER))
    }))?;
    let running =
        Rota { jobs: agents, ..Rota::new(&world, Runner::Api) }.start_tasks(&model, &tasks)?;
    let mut waiting = 0;
    running.wait_until("all agents are at work at once", || {
        waiting += arrivals.try_iter().count();
        waiting >= agents
    })?;
    Ok(processes::memory())
}
