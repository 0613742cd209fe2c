//! What a run leaves for the next one on the same commit: how much disk, and how quick a start.

use std::time::Instant;

use super::REPLY_TIME;
use super::commands::{Commands, Step};
use crate::Result;
use crate::options::Options;
use crate::rota::{self, Rota, Runner};
use crate::stats::median;
use crate::table::Unit::{Bytes, Count, Seconds};
use crate::table::{Goal, Scores};
use crate::work;
use crate::world::World;

const TASKS: usize = 4;
const ENVIRONMENT_BYTES: usize = 200_000_000;
const FILE_BYTES: usize = 100_000;

pub fn measure(options: &Options) -> Result<String> {
    let mut scores = Scores::default();
    for runner in [Runner::Claude, Runner::Api] {
        let (world, commands) = (World::new(options, TASKS)?, Commands::start()?);
        world.write("project/.gitignore", "/env\n")?;
        let fill = format!("head -c {ENVIRONMENT_BYTES} /dev/urandom | split -a 3 -b {FILE_BYTES}");
        commands.configure(&world, &format!("mkdir -p env && {fill} - env/"))?;
        let rota = Rota::new(&world, runner);
        let cold = Run::measure(rota, &commands, 0)?;
        let warm = (1..=options.repeat).map(|number| Run::measure(rota, &commands, number));
        let warm = warm.collect::<Result<Vec<_>>>()?;
        let most = |figure: fn(&Run) -> f64| warm.iter().map(figure).fold(0.0, f64::max);

        let name = |measure: &str| format!("{measure}, `{}`", runner.name());
        let (start, first) = (median(warm.iter().map(|it| it.start)), ("first run", cold.start));
        scores.against(&name("Launch to first request"), Seconds, start, first, Goal::AtMost(1.0));
        let (again, first) = (most(|it| it.base_runs), ("first run", cold.base_runs));
        let measure = name("Setups and checks of the base");
        scores.against(&measure, Count, again, first, Goal::AtMost(0.0));
        let (disk, one) = (most(|it| it.disk).max(cold.disk), ENVIRONMENT_BYTES as f64);
        let goal = Goal::AtMostTimes(2.2);
        scores.against(&name("Disk kept"), Bytes, disk, ("one environment", one), goal);
    }
    Ok(scores.table())
}

struct Run {
    start: f64,
    base_runs: f64,
    disk: f64,
}

impl Run {
    /// Each `number` makes other edits, so that only the base is known from an earlier run.
    fn measure(rota: Rota<'_>, commands: &Commands, number: usize) -> Result<Self> {
        let mut tasks = work::tasks(TASKS);
        tasks.iter_mut().for_each(|task| task.replacement = format!("{} {number}", work::DONE));
        let (model, launch) = (rota::model(&tasks, REPLY_TIME)?, Instant::now());
        rota.run(&model, &tasks)?;
        let requests = model.requests();
        let first = requests.first().ok_or("no agent started")?.received;
        // Until a builder has reported, there is no tree but the base to set up or check.
        let report = requests.iter().find(|it| it.turn() + 1 == work::REPLIES);
        let early = launch..report.ok_or("no agent reported")?.received;
        let starts = [commands.starts(Step::Setup), commands.starts(Step::Check)].concat();
        Ok(Self {
            start: (first - launch).as_secs_f64(),
            base_runs: starts.iter().filter(|start| early.contains(start)).count() as f64,
            disk: rota.world.disk_kept()?,
        })
    }
}
