//! How much longer a dependency graph takes than its longest chain of replies.

use std::time::Duration;

use crate::Result;
use crate::options::Options;
use crate::rota::{self, Rota, Runner};
use crate::stats::median;
use crate::table::{Goal, Scores, Unit};
use crate::work::{self, Task};
use crate::world::World;

const LAYERS: usize = 4;
const WIDTH: usize = 3;
const REPLY_TIME: Duration = Duration::from_secs(1);

/// Each task comes after two of the layer before.
fn layered() -> Vec<Task> {
    let mut tasks = work::tasks(LAYERS * WIDTH);
    for (index, task) in tasks.iter_mut().enumerate().skip(WIDTH) {
        let first_above = (index / WIDTH - 1) * WIDTH + 1;
        task.after = [index, index + 1].map(|column| first_above + column % WIDTH).into();
    }
    tasks
}

pub fn measure(options: &Options) -> Result<String> {
    let (tasks, mut scores) = (layered(), Scores::default());
    let critical_path = (LAYERS * work::REPLIES) as f64 * REPLY_TIME.as_secs_f64();
    let baseline = ("critical path", critical_path);
    for (runner, most) in [(Runner::Claude, 1.15), (Runner::Api, 1.05)] {
        let mut times = Vec::new();
        for _ in 0..options.repeat {
            let world = World::new(options, tasks.len())?;
            let model = rota::model(&tasks, REPLY_TIME)?;
            times.push(Rota::new(&world, runner).run(&model, &tasks)?.wall);
        }
        let measure = format!("Wall time, `{}`", runner.name());
        scores.against(&measure, Unit::Seconds, median(times), baseline, Goal::AtMostTimes(most));
    }
    Ok(scores.table())
}
