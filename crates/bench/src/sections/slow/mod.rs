//! Eight reviewed tasks in a project whose setup, check and model are slow.

mod baseline;
mod commands;
pub mod reuse;

use std::time::Duration;

use rota_script::{Model, Reply, Request, Scenario, Weight};
use serde_json::json;

use self::baseline::Baseline;
use self::commands::{Commands, Step};
use crate::Result;
use crate::options::Options;
use crate::rota::{self, Rota, Runner};
use crate::running::Usage;
use crate::stats::median;
use crate::table::Unit::{Bytes, Count, Seconds};
use crate::table::{Goal, Scores, table};
use crate::work::{self, Task};
use crate::world::World;

const TASKS: usize = 8;
const GOAL: &str = "Mark the first eight files as finished.";
const REPLY_TIME: Duration = Duration::from_secs(1);
/// The files that a planner or a reviewer reads before it answers.
const LOOKS: usize = 2;

#[derive(Clone, Copy)]
enum Player {
    Rota(Runner),
    ClaudeCode(Baseline),
}

struct Contestant {
    name: &'static str,
    player: Player,
    trials: Vec<Trial>,
}

struct Trial {
    wall: f64,
    setups: f64,
    checks: f64,
    reviews: f64,
    calls: f64,
    input: f64,
}

impl Contestant {
    fn run(&self, options: &Options) -> Result<Trial> {
        let (world, commands) = (World::new(options, TASKS + LOOKS)?, Commands::start()?);
        commands.configure(&world, "true")?;
        let (usage, model) = match self.player {
            Player::Rota(runner) => run_rota(&world, runner)?,
            Player::ClaudeCode(baseline) => baseline.run(&world, &commands)?,
        };
        let requests = model.requests();
        work::expect_commands(&requests, TASKS)?;
        let starts_review = |request: &&Request| {
            request.turn() == 0
                && (request.agent().starts_with("review:")
                    || crate::native::role(request).is_some_and(|role| role == "reviewer"))
        };
        Ok(Trial {
            wall: usage.wall,
            setups: commands.starts(Step::Setup).len() as f64,
            checks: commands.starts(Step::Check).len() as f64,
            reviews: requests.iter().filter(starts_review).count() as f64,
            calls: requests.len() as f64,
            input: Weight::of(&requests).weighted(),
        })
    }

    fn median(&self, figure: fn(&Trial) -> f64) -> f64 {
        median(self.trials.iter().map(figure))
    }

    fn wall(&self) -> (&str, f64) {
        (self.name, self.median(|it| it.wall))
    }

    fn row(&self) -> [String; 7] {
        [
            self.name.to_owned(),
            Seconds.show(self.median(|it| it.wall)),
            Count.show(self.median(|it| it.setups)),
            Count.show(self.median(|it| it.checks)),
            Count.show(self.median(|it| it.reviews)),
            Count.show(self.median(|it| it.calls)),
            Bytes.show(self.median(|it| it.input)),
        ]
    }
}

/// The replies of an agent that looks around, and then gives `answer`.
fn looks(answer: Reply) -> Vec<Reply> {
    let look = |number| Reply::new().read(&work::file(TASKS + number));
    (1..=LOOKS).map(look).chain([answer]).collect()
}

fn run_rota(world: &World, runner: Runner) -> Result<(Usage, Model)> {
    let tasks = work::tasks(TASKS);
    let planned =
        |it: &Task| json!({ "id": work::id(it.number), "brief": it.brief(), "files": [it.file] });
    let plan = Reply::new().plan("One task for each file.", tasks.iter().map(planned).collect());
    let build = rota::builders(&tasks);
    let model = Model::start(Scenario::new().with(move |request| {
        let reply = match request.agent().split(':').next()? {
            "plan" => looks(plan.clone()).into_iter().nth(request.turn()),
            "review" => looks(Reply::new().approve()).into_iter().nth(request.turn()),
            _ => build(request),
        };
        Some(reply?.after(REPLY_TIME))
    }))?;
    let rota = Rota { jobs: TASKS, ..Rota::new(world, runner) };
    let usage = rota.start(&model, &["--yes", GOAL])?.finish()?;
    world.expect_edits(Some(&rota.branch()?), TASKS)?;
    Ok((usage, model))
}

/// The seconds of the steps that must follow each other: the base's setup, a builder, the setup and
/// check of the merged tree, and the review of the result.
fn chain() -> f64 {
    3.0 * commands::SECONDS + (work::REPLIES + LOOKS + 1) as f64 * REPLY_TIME.as_secs_f64()
}

pub fn measure(options: &Options) -> Result<String> {
    let mut contestants = [
        ("Rota `claude`", Player::Rota(Runner::Claude)),
        ("Rota `api`", Player::Rota(Runner::Api)),
        ("one Claude Code, checking each task", Player::ClaudeCode(Baseline::CheckingEachTask)),
        ("one Claude Code, checking once", Player::ClaudeCode(Baseline::CheckingOnce)),
        ("tuned subagents", Player::ClaudeCode(Baseline::TunedSubagents)),
    ]
    .map(|(name, player)| Contestant { name, player, trials: Vec::new() });
    // Contestants take turns, so that a change in the machine's load falls on all alike.
    for _ in 0..options.repeat {
        for it in &mut contestants {
            it.trials.push(it.run(options).map_err(|error| format!("{}: {error}", it.name))?);
        }
    }
    let heading =
        ["Contestant", "Wall", "Setups", "Checks", "Reviews", "Model calls", "Weighted input"];
    let overview = table(heading, &contestants.each_ref().map(Contestant::row));
    Ok(format!("{overview}\n{}", scores(&contestants)))
}

fn scores([claude, api, each, once, tuned]: &[Contestant; 5]) -> String {
    let mut scores = Scores::default();
    for rota in [claude, api] {
        let name = |measure: &str| format!("{measure}, {}", rota.name);
        for (baseline, goal) in [
            (("the chain", chain()), Goal::AtMostTimes(1.15)),
            (each.wall(), Goal::TimesLess(2.0)),
            (once.wall(), Goal::TimesLess(2.0)),
            (tuned.wall(), Goal::None),
        ] {
            scores.against(&name("Wall time"), Seconds, rota.wall().1, baseline, goal);
        }
        scores.alone(&name("Setups"), Count, rota.median(|it| it.setups), Goal::AtMost(3.0));
        scores.alone(&name("Checks"), Count, rota.median(|it| it.checks), Goal::AtMost(3.0));
    }
    scores.table()
}
