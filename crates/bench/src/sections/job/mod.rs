//! The same twelve tasks, done by Rota on each runner and by Claude Code in two ways.

mod baseline;

use rota_script::{Model, Request, Scenario, Weight};

use self::baseline::Baseline;
use crate::options::Options;
use crate::rota::{self, Rota, Runner};
use crate::running::{Usage, Watch};
use crate::stats::median;
use crate::table::Unit::{Bytes, Count, Seconds};
use crate::table::{Goal, Scores, table};
use crate::world::World;
use crate::{Result, work};

const TASKS: usize = 12;

/// Does the job once.
type Play = fn(&World, Watch) -> Result<Trial>;

struct Contestant {
    name: &'static str,
    play: Play,
    peak_memory: f64,
    trials: Vec<Trial>,
}

/// One run of the job.
struct Trial {
    usage: Usage,
    calls: usize,
    coordination_calls: usize,
    weight: Weight,
}

impl Trial {
    fn new(
        usage: Usage,
        requests: &[Request],
        is_coordination: impl Fn(&Request) -> bool,
    ) -> Result<Self> {
        work::expect_commands(requests, TASKS)?;
        let coordination_calls = requests.iter().filter(|request| is_coordination(request)).count();
        Ok(Self { usage, calls: requests.len(), coordination_calls, weight: Weight::of(requests) })
    }
}

impl Contestant {
    /// Samples memory in a first run, which also warms the file cache for the timed ones.
    fn enter(options: &Options, name: &'static str, play: Play) -> Result<Self> {
        let mut contestant = Self { name, play, peak_memory: 0.0, trials: Vec::new() };
        contestant.peak_memory = contestant.run(options, Watch::TimeAndMemory)?.usage.peak_memory;
        Ok(contestant)
    }

    fn run(&self, options: &Options, watch: Watch) -> Result<Trial> {
        let world = World::new(options, TASKS)?;
        (self.play)(&world, watch).map_err(|error| format!("{}: {error}", self.name).into())
    }

    fn median(&self, figure: fn(&Trial) -> f64) -> f64 {
        median(self.trials.iter().map(figure))
    }

    fn row(&self) -> [String; 8] {
        [
            self.name.to_owned(),
            Count.show(self.median(|trial| trial.calls as f64)),
            Count.show(self.median(|trial| trial.coordination_calls as f64)),
            Bytes.show(self.median(|trial| trial.weight.new as f64)),
            Bytes.show(self.median(|trial| trial.weight.cached as f64)),
            Bytes.show(self.median(|trial| trial.weight.weighted())),
            Seconds.show(self.median(|trial| trial.usage.wall)),
            Bytes.show(self.peak_memory),
        ]
    }
}

fn run_rota(world: &World, runner: Runner, watch: Watch) -> Result<Trial> {
    let tasks = work::tasks(TASKS);
    let model = Model::start(Scenario::new().with(rota::builders(&tasks)))?;
    let usage = Rota { watch, ..Rota::new(world, runner) }.run(&model, &tasks)?;
    let ids: Vec<String> = tasks.iter().map(|task| work::id(task.number)).collect();
    Trial::new(usage, &model.requests(), |request| !ids.contains(&request.agent()))
}

pub fn measure(options: &Options) -> Result<String> {
    let enter = |name, play: Play| Contestant::enter(options, name, play);
    let mut contestants = [
        enter("Rota `claude`", |world, watch| run_rota(world, Runner::Claude, watch))?,
        enter("Rota `api`", |world, watch| run_rota(world, Runner::Api, watch))?,
        enter("Agent Teams", |world, watch| Baseline::Teams.run(world, watch))?,
        enter("tuned subagents", |world, watch| Baseline::TunedSubagents.run(world, watch))?,
    ];
    // Contestants take turns, so that a change in the machine's load falls on all alike.
    for _ in 0..options.repeat {
        for contestant in &mut contestants {
            contestant.trials.push(contestant.run(options, Watch::Time)?);
        }
    }
    let heading = [
        "Contestant",
        "Model calls",
        "For coordination",
        "New input",
        "Cached input",
        "Weighted input",
        "Wall",
        "Peak PSS",
    ];
    let overview = table(heading, &contestants.each_ref().map(Contestant::row));
    Ok(format!("{overview}\n{}", scores(&contestants)))
}

fn scores([claude, api, teams, tuned]: &[Contestant; 4]) -> String {
    type Figure = fn(&Contestant) -> f64;
    let calls = |it: &Contestant| it.median(|trial| trial.coordination_calls as f64);
    let input = |it: &Contestant| it.median(|trial| trial.weight.weighted());
    let wall = |it: &Contestant| it.median(|trial| trial.usage.wall);
    let less = Goal::TimesLess;
    let mut scores = Scores::default();
    for (rota, [than_teams, than_tuned, time, memory]) in [
        (claude, [less(3.5), less(1.3), Goal::None, Goal::None]),
        (api, [less(8.0), less(2.5), less(1.5), less(4.0)]),
    ] {
        let mut compare = |measure, unit, figure: Figure, other: &Contestant, goal| {
            let measure = format!("{measure}, {}", rota.name);
            scores.against(&measure, unit, figure(rota), (other.name, figure(other)), goal);
        };
        compare("Coordination calls", Count, calls, teams, Goal::AtMost(0.0));
        compare("Weighted input", Bytes, input, teams, than_teams);
        compare("Weighted input", Bytes, input, tuned, than_tuned);
        compare("Wall time", Seconds, wall, tuned, time);
        compare("Peak PSS", Bytes, |it| it.peak_memory, tuned, memory);
    }
    scores.table()
}
