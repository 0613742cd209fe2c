//! The same twelve tasks, done by Rota on each runner and by Claude Code in three ways.

mod baseline;

use rota_script::{Model, Request, Scenario, Weight};

use self::baseline::Baseline::{self, Subagents, Teams, TunedSubagents};
use crate::options::Options;
use crate::rota::{self, Reading, Rota, Runner};
use crate::running::{Usage, Watch};
use crate::stats::median;
use crate::table::Unit::{Bytes, Count, Seconds};
use crate::table::{Goal, Scores, Table};
use crate::world::World;
use crate::{Result, work};

const TASKS: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Contestant {
    Rota(Runner, Reading),
    Native(Baseline),
}

/// One run of the job.
struct Trial {
    usage: Usage,
    calls: usize,
    coordination_calls: usize,
    weight: Weight,
    was_shown_files: bool,
}

/// A contestant's medians.
struct Figures {
    contestant: Contestant,
    calls: f64,
    coordination_calls: f64,
    new: f64,
    cached: f64,
    weighted: f64,
    wall: f64,
    cpu: f64,
    memory: f64,
}

impl Trial {
    fn new(usage: Usage, requests: &[Request], coordination_calls: usize) -> Result<Self> {
        work::expect_commands(requests, TASKS)?;
        Ok(Self {
            usage,
            calls: requests.len(),
            coordination_calls,
            weight: Weight::of(requests),
            was_shown_files: requests.iter().any(work::was_shown_file),
        })
    }
}

impl Contestant {
    fn name(self) -> String {
        match self {
            Self::Rota(runner, Reading::Always) => format!("Rota {runner}"),
            Self::Rota(runner, Reading::UnlessShown) => format!("Rota {runner} without the Read"),
            Self::Native(baseline) => baseline.name().to_owned(),
        }
    }

    fn run(self, options: &Options, watch: Watch) -> Result<Trial> {
        let world = World::new(options, TASKS)?;
        let trial = match self {
            Self::Rota(runner, reading) => {
                run_rota(Rota { watch, ..Rota::new(&world, runner) }, reading)
            }
            Self::Native(baseline) => baseline.run(&world, watch),
        };
        trial.map_err(|error| format!("{}: {error}", self.name()).into())
    }
}

fn run_rota(rota: Rota<'_>, reading: Reading) -> Result<Trial> {
    let tasks = work::tasks(TASKS);
    let model = Model::start(Scenario::new().with(rota::builders(&tasks, reading)))?;
    let usage = rota.run(&model, &tasks)?;
    let requests = model.requests();
    let is_for_a_task =
        |request: &&Request| tasks.iter().any(|task| work::id(task.number) == request.agent());
    Trial::new(usage, &requests, requests.len() - requests.iter().filter(is_for_a_task).count())
}

pub fn measure(options: &Options) -> Result<String> {
    // These first runs also warm the file cache for the timed ones.
    let (mut sampled, mut notes) = (Vec::new(), String::new());
    for runner in Runner::ALL {
        let [reads, skips] = [Reading::Always, Reading::UnlessShown]
            .map(|reading| Contestant::Rota(runner, reading));
        let trial = reads.run(options, Watch::TimeAndMemory)?;
        sampled.push((reads, trial.usage.peak_memory));
        if trial.was_shown_files {
            // A runner may refuse to edit a file that it has not read.
            match skips.run(options, Watch::TimeAndMemory) {
                Ok(trial) => sampled.push((skips, trial.usage.peak_memory)),
                Err(error) => notes += &format!("\n{error}\n"),
            }
        }
    }
    for contestant in [Teams, Subagents, TunedSubagents].map(Contestant::Native) {
        sampled
            .push((contestant, contestant.run(options, Watch::TimeAndMemory)?.usage.peak_memory));
    }
    // Contestants take turns, so that a change in the machine's load falls on all alike.
    let rounds: Vec<Vec<Trial>> = options.repeated(|| {
        sampled.iter().map(|(contestant, _)| contestant.run(options, Watch::Time)).collect()
    })?;
    let figures = sampled.iter().enumerate().map(|(place, &(contestant, memory))| {
        let of =
            |figure: fn(&Trial) -> f64| median(rounds.iter().map(|round| figure(&round[place])));
        Figures {
            contestant,
            calls: of(|trial| trial.calls as f64),
            coordination_calls: of(|trial| trial.coordination_calls as f64),
            new: of(|trial| trial.weight.new as f64),
            cached: of(|trial| trial.weight.cached as f64),
            weighted: of(|trial| trial.weight.weighted()),
            wall: of(|trial| trial.usage.wall),
            cpu: of(|trial| trial.usage.cpu),
            memory,
        }
    });
    let figures: Vec<Figures> = figures.collect();
    Ok(format!("{}\n{}{notes}", overview(&figures), scores(&figures)))
}

fn overview(figures: &[Figures]) -> Table {
    let mut table = Table::new(&[
        "Contestant",
        "Model calls",
        "For coordination",
        "New input",
        "Cached input",
        "Weighted input",
        "Wall",
        "CPU",
        "Peak PSS",
    ]);
    for row in figures {
        table.push([
            row.contestant.name(),
            Count.show(row.calls),
            Count.show(row.coordination_calls),
            Bytes.show(row.new),
            Bytes.show(row.cached),
            Bytes.show(row.weighted),
            Seconds.show(row.wall),
            Seconds.show(row.cpu),
            Bytes.show(row.memory),
        ]);
    }
    table
}

fn scores(figures: &[Figures]) -> Scores {
    let mut scores = Scores::new();
    for rota in figures {
        let Contestant::Rota(runner, _) = rota.contestant else { continue };
        let mut compare = |measure: &str, unit, figure: fn(&Figures) -> f64, baseline, goal| {
            let measure = format!("{measure}, {}", rota.contestant.name());
            if let Some(other) =
                figures.iter().find(|it| it.contestant == Contestant::Native(baseline))
            {
                scores.against(
                    &measure,
                    unit,
                    figure(rota),
                    (baseline.name(), figure(other)),
                    goal,
                );
            }
        };
        let less = Goal::TimesLess;
        let [than_teams, than_tuned, time, memory] = match runner {
            Runner::Claude => [less(3.5), less(1.3), Goal::None, Goal::None],
            Runner::Api => [less(8.0), less(2.5), less(1.5), less(4.0)],
        };
        compare("Coordination calls", Count, |it| it.coordination_calls, Teams, Goal::AtMost(0.0));
        compare("Weighted input", Bytes, |it| it.weighted, Teams, than_teams);
        compare("Weighted input", Bytes, |it| it.weighted, TunedSubagents, than_tuned);
        compare("Wall time", Seconds, |it| it.wall, TunedSubagents, time);
        compare("CPU", Seconds, |it| it.cpu, TunedSubagents, Goal::None);
        compare("Peak PSS", Bytes, |it| it.memory, TunedSubagents, memory);
    }
    scores
}
