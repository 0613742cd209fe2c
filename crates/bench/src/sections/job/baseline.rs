//! How Claude Code does the job by itself: a lead and four workers, in as few replies as it can.

use std::sync::mpsc;

use rota_script::{Model, Reply, Request, Scenario};
use serde_json::json;

use super::{TASKS, Trial};
use crate::Result;
use crate::native::{self, role};
use crate::running::Watch;
use crate::work::{self, Task};
use crate::world::World;

const GOAL: &str = "Do the 12 tasks with 4 workers.";
const WORKERS: [&str; 4] = ["w1", "w2", "w3", "w4"];
const TUNED_AGENT: &str = "builder";
const STEPS_PER_TASK: usize = work::REPLIES - 1;
const STEPS_PER_WORKER: usize = STEPS_PER_TASK * TASKS / WORKERS.len();

#[derive(Clone, Copy, PartialEq)]
pub enum Baseline {
    Teams,
    TunedSubagents,
}

impl Baseline {
    pub fn run(self, world: &World, watch: Watch) -> Result<Trial> {
        let folder = world.project.display().to_string();
        let (tell_end, end) = mpsc::channel();
        let model = Model::start(Scenario::new().with(move |request| {
            Some(match role(request).as_deref() {
                None => Reply::new().say(r#"{"title":"Mock job"}"#),
                Some("lead") if have_all_finished(request) => {
                    tell_end.send(()).ok()?;
                    Reply::new().say("All done.")
                }
                Some("lead") => self.lead(request.turn()),
                Some(worker) => self.worker(worker, &folder, request.turn()),
            })
        }))?;
        let usage = if self == Self::Teams {
            let team = native::start_team(world, &model, GOAL, watch)?;
            team.wait_until("the team's lead ends", || end.try_recv().is_ok())?;
            team.stop()
        } else {
            world.add_role(TUNED_AGENT, "Builds", "Read, Grep, Glob, Edit, Write, Bash")?;
            native::start_alone(world, &model, GOAL, watch)?.finish()?
        };
        world.expect_edits(None, TASKS)?;
        Trial::new(usage, &model.requests(), |request| self.is_coordination(request))
    }

    fn is_coordination(self, request: &Request) -> bool {
        match role(request).as_deref() {
            None | Some("lead") => true,
            // After its last step, a teammate spends one reply only on the task list.
            Some(_) => self == Self::Teams && request.turn() == STEPS_PER_WORKER,
        }
    }

    fn lead(self, turn: usize) -> Reply {
        match (self, turn) {
            (Self::TunedSubagents, 0) => self.spawn_workers(Reply::new()),
            (Self::Teams, 0) => load_tool(Reply::new(), "TaskCreate"),
            (Self::Teams, 1) => self.spawn_workers(create_tasks()),
            _ => Reply::new().say("Waiting."),
        }
    }

    fn spawn_workers(self, reply: Reply) -> Reply {
        WORKERS.into_iter().fold(reply, |reply, name| {
            let kind = if self == Self::Teams { "general-purpose" } else { TUNED_AGENT };
            let prompt = format!("ROLE={name}\n{}", brief(name));
            let mut input = json!({ "description": format!("worker {name}"), "subagent_type": kind, "prompt": prompt });
            match self {
                Self::Teams => input["name"] = name.into(),
                Self::TunedSubagents => input["run_in_background"] = false.into(),
            }
            reply.call("Agent", input)
        })
    }

    /// A teammate marks a task completed in the same reply as its next read, if there is one.
    fn worker(self, name: &str, folder: &str, turn: usize) -> Reply {
        let share = share(name);
        let completing = |reply: Reply| {
            let id = share[turn / STEPS_PER_TASK - 1].number.to_string();
            reply.call("TaskUpdate", json!({ "taskId": id, "status": "completed" }))
        };
        let is_teammate = self == Self::Teams;
        match share.iter().flat_map(|task| task.steps(folder)).nth(turn) {
            Some(read) if is_teammate && turn == 0 => load_tool(read, "TaskUpdate"),
            Some(read) if is_teammate && turn.is_multiple_of(STEPS_PER_TASK) => completing(read),
            Some(step) => step,
            None if is_teammate && turn == STEPS_PER_WORKER => completing(Reply::new()),
            None => Reply::new().say(&last_words(name)),
        }
    }
}

fn have_all_finished(request: &Request) -> bool {
    let told = request.told();
    WORKERS.iter().all(|worker| told.contains(&last_words(worker)))
}

/// The task list's tools are offered only to an agent that has searched for them.
fn load_tool(reply: Reply, name: &str) -> Reply {
    reply.call("ToolSearch", json!({ "query": format!("select:{name}") }))
}

fn create_tasks() -> Reply {
    work::tasks(TASKS).iter().fold(Reply::new(), |reply, task| {
        let subject = format!("Task {}", task.number);
        reply.call("TaskCreate", json!({ "subject": subject, "description": task.brief() }))
    })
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
