//! What a task costs in a large repository, against the git commands that it cannot do without.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rota_script::{Model, Reply, Request, Scenario};
use serde_json::json;

use crate::Result;
use crate::options::Options;
use crate::rota::{self, Rota, Runner};
use crate::stats::{median, timed};
use crate::table::Unit::{Count, Seconds};
use crate::table::{Goal, Scores};
use crate::work::{self, Task};
use crate::world::{World, output};

const TASKS: usize = 10;

pub fn measure(options: &Options) -> Result<String> {
    let (world, tasks) = (World::new(options, options.files)?, work::tasks(TASKS));
    let (bare_start, bare_task) = bare_git(&world, &tasks)?;

    let (rota, model) = (Rota::new(&world, Runner::Api), rota::model(&tasks, Duration::ZERO)?);
    let launch = Instant::now();
    Rota { jobs: 1, ..rota }.run(&model, &tasks)?;
    let first = model.requests().first().ok_or("no agent started")?.received;
    let start = (first - launch).as_secs_f64();
    let task = median(rota.landing_times()?.windows(2).map(|pair| pair[1] - pair[0]));

    let mut scores = Scores::default();
    let measure = format!("Time per task, {} files", options.files);
    scores.against(&measure, Seconds, task, ("bare git", bare_task), Goal::AtMostTimes(1.0));
    let worktree = ("`git worktree add`", bare_start);
    scores.against("From launch to the first request", Seconds, start, worktree, Goal::None);
    let measure = format!("Checkouts for {} readers without a shell", rota.jobs);
    scores.alone(&measure, Count, checkouts_of_readers(rota)? as f64, Goal::AtMost(1.0));
    Ok(scores.table())
}

/// The seconds to make a worktree, and then to reset it, snapshot an edit and merge that.
fn bare_git(world: &World, tasks: &[Task]) -> Result<(f64, f64)> {
    let worktree = world.top.join("worktree");
    let add = ["worktree", "add", "-q", "--detach"];
    let start = timed(|| output(world.command("git").args(add).arg(&worktree)))?;
    let git =
        |arguments: &[&str]| output(world.command("git").current_dir(&worktree).args(arguments));
    let mut tip = git(&["rev-parse", "HEAD"])?;
    let land = |task: &Task| {
        timed(|| {
            git(&["reset", "-q", "--hard", &tip])?;
            let edited = work::content(task.number).replace(work::TODO, work::DONE);
            fs_err::write(worktree.join(&task.file), edited)?;
            git(&["add", "-A"])?;
            let snapshot = git(&["commit-tree", "-m", "Edit", "-p", &tip, &git(&["write-tree"])?])?;
            let merged = git(&["merge-tree", "--write-tree", &tip, &snapshot])?;
            tip = git(&["commit-tree", "-m", "Land", "-p", &tip, &merged])?;
            git(&["update-ref", "refs/heads/bare", &tip])
        })
    };
    Ok((start, median(tasks.iter().map(land).collect::<Result<Vec<_>>>()?)))
}

fn checkouts_of_readers(rota: Rota<'_>) -> Result<usize> {
    rota.world.add_role("reader", "Reads", "Read, Grep, Glob")?;
    // None of them ends, so none can take over another's checkout.
    let reply = Reply::new().say("Nothing to report.").after(rota::NEVER);
    let model = Model::start(Scenario::new().with(move |_| Some(reply.clone())))?;
    let reader = |number| json!({ "id": work::id(number), "role": "reader", "brief": "Look." });
    let running = rota.start_plan(&model, (1..=rota.jobs).map(reader).collect())?;
    running.wait_until("all readers are at work", || model.requests().len() >= rota.jobs)?;
    Ok(model.requests().iter().map(Request::cwd).collect::<HashSet<_>>().len())
}
