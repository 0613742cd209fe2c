//! How Claude Code does the job by itself: a lead and four workers, in as few replies as it can.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rota_script::{Model, Reply, Request, Scenario};

use super::{TASKS, Trial};
use crate::running::Watch;
use crate::work::{self, Task};
use crate::world::World;
use crate::{Result, native};

const WORKERS: [&str; 4] = ["w1", "w2", "w3", "w4"];
const TUNED_AGENT: &str = "builder";

#[derive(Clone, Copy, PartialEq)]
pub enum Baseline {
    Teams,
    Subagents,
    TunedSubagents,
}

struct Script {
    baseline: Baseline,
    folder: String,
    coordination_calls: AtomicUsize,
    has_ended: AtomicBool,
}

impl Baseline {
    pub fn name(self) -> &'static str {
        match self {
            Self::Teams => "Agent Teams",
            Self::Subagents => "default subagents",
            Self::TunedSubagents => "tuned subagents",
        }
    }

    pub fn run(self, world: &World, watch: Watch) -> Result<Trial> {
        let script = Arc::new(Script {
            baseline: self,
            folder: world.project.display().to_string(),
            coordination_calls: AtomicUsize::new(0),
            has_ended: AtomicBool::new(false),
        });
        let shared = Arc::clone(&script);
        let model =
            Model::start(Scenario::new().with(move |request| Some(shared.answer(request))))?;
        if self == Self::TunedSubagents {
            world.add_role(TUNED_AGENT, "Builds", "Read, Grep, Glob, Edit, Write, Bash")?;
        }
        let usage = if self == Self::Teams {
            let team = native::start_team(world, &model, watch)?;
            team.wait_until("the team's lead ends", || script.has_ended.load(Relaxed))?;
            team.stop()
        } else {
            native::start_subagents(world, &model, watch)?.finish()?
        };
        world.expect_edits(None, TASKS)?;
        Trial::new(usage, &model.requests(), script.coordination_calls.load(Relaxed))
    }
}

impl Script {
    fn answer(&self, request: &Request) -> Reply {
        match native::role(request).as_deref() {
            None => self.coordinating(native::side_reply()),
            Some(native::LEAD) => self.coordinating(self.lead(request)),
            Some(worker) => self.worker(worker, request.turn()),
        }
    }

    fn coordinating(&self, reply: Reply) -> Reply {
        self.coordination_calls.fetch_add(1, Relaxed);
        reply
    }

    fn lead(&self, request: &Request) -> Reply {
        let subagents = |kind| {
            WORKERS.iter().fold(Reply::new(), |reply, worker| {
                native::spawn_subagent(reply, worker, kind, &brief(worker))
            })
        };
        let told = request.told();
        match (self.baseline, request.turn()) {
            (Baseline::Subagents, 0) => subagents(native::DEFAULT_AGENT),
            (Baseline::TunedSubagents, 0) => subagents(TUNED_AGENT),
            (Baseline::Teams, 0) => native::load_tool(Reply::new(), "TaskCreate"),
            (Baseline::Teams, 1) => {
                WORKERS.iter().fold(native::create_tasks(&work::tasks(TASKS)), |reply, worker| {
                    native::spawn_teammate(reply, worker, &brief(worker))
                })
            }
            _ if WORKERS.iter().all(|worker| told.contains(&last_words(worker))) => {
                self.has_ended.store(true, Relaxed);
                Reply::new().say("All done.")
            }
            _ => Reply::new().say("Waiting."),
        }
    }

    /// A teammate's upkeep of the task list rides with its next read, where there is one.
    fn worker(&self, name: &str, turn: usize) -> Reply {
        let share = share(name);
        let steps: Vec<Reply> = share.iter().flat_map(|task| task.steps(&self.folder)).collect();
        let steps_per_task = steps.len() / share.len();
        let completing =
            |reply| native::complete_task(reply, share[turn / steps_per_task - 1].number);
        let is_teammate = self.baseline == Baseline::Teams;
        match steps.get(turn).cloned() {
            Some(read) if is_teammate && turn == 0 => native::load_tool(read, "TaskUpdate"),
            Some(read) if is_teammate && turn.is_multiple_of(steps_per_task) => completing(read),
            Some(step) => step,
            None if is_teammate && turn == steps.len() => {
                self.coordinating(completing(Reply::new()))
            }
            None => Reply::new().say(&last_words(name)),
        }
    }
}

fn share(worker: &str) -> Vec<Task> {
    let first = WORKERS.iter().position(|name| *name == worker).unwrap_or_default();
    work::tasks(TASKS).into_iter().skip(first).step_by(WORKERS.len()).collect()
}

fn brief(worker: &str) -> String {
    let line = |task: &Task| format!("Task {}: {}", task.number, task.brief());
    share(worker).iter().map(line).collect::<Vec<_>>().join("\n")
}

fn last_words(worker: &str) -> String {
    format!("FINISHED-{worker}.")
}
