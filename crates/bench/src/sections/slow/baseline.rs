//! How Claude Code does the slow job by itself, with as little waiting as it can.
//!
//! It sets up once, in the background, and never checks the base. Its one review runs beside its last check.

use rota_script::{Model, Reply, Request, Scenario};
use serde_json::json;

use super::commands::{Commands, Step};
use super::{REPLY_TIME, TASKS, looks};
use crate::running::{Usage, Watch};
use crate::work::{self, Task};
use crate::world::World;
use crate::{Result, native};

const REVIEWER: &str = "reviewer";
const BUILDER: &str = "builder";

#[derive(Clone, Copy, PartialEq)]
pub enum Baseline {
    CheckingEachTask,
    CheckingOnce,
    TunedSubagents,
}

impl Baseline {
    pub fn run(self, world: &World, commands: &Commands) -> Result<(Usage, Model)> {
        let (lead, folder) = (self.lead(world, commands), world.project.display().to_string());
        let answer = move |request: &Request| {
            let replies = match native::role(request).as_deref() {
                None => return Some(Reply::new().say(r#"{"title":"Mock job"}"#)),
                Some("lead") => lead.clone(),
                Some(REVIEWER) => looks(Reply::new().say("It does what was asked.")),
                Some(id) => {
                    let task =
                        work::tasks(TASKS).into_iter().find(|it| work::id(it.number) == id)?;
                    task.steps(&folder).into_iter().chain([Reply::new().say("Done.")]).collect()
                }
            };
            Some(replies.into_iter().nth(request.turn())?.after(REPLY_TIME))
        };
        let model = Model::start(Scenario::new().with(answer))?;
        world.add_role(REVIEWER, "Reviews", "Read, Grep, Glob, Bash")?;
        world.add_role(BUILDER, "Builds", "Read, Grep, Glob, Edit, Write, Bash")?;
        let usage = native::start_alone(world, &model, super::GOAL, Watch::Time)?.finish()?;
        world.expect_edits(None, TASKS)?;
        Ok((usage, model))
    }

    fn lead(self, world: &World, commands: &Commands) -> Vec<Reply> {
        let mark = |name: &str| world.top.join(name).display().to_string();
        let start = |step, name| {
            format!("({} && touch {}) >/dev/null 2>&1 &", commands.line(step), mark(name))
        };
        let wait_for = |name| format!("until [ -e {} ]; do sleep 0.02; done", mark(name));
        let (tasks, folder) = (work::tasks(TASKS), world.project.display().to_string());

        let mut replies = looks(Reply::new());
        replies.pop();
        replies[0] = replies[0].clone().bash(&start(Step::Setup, "set-up"));
        if self == Self::TunedSubagents {
            let build =
                |reply, task: &Task| spawn(reply, BUILDER, &work::id(task.number), &task.brief());
            replies.push(tasks.iter().fold(Reply::new(), build));
        } else {
            for task in &tasks {
                let [read, edit, mut run] = task.steps(&folder);
                if self == Self::CheckingEachTask && task.number < TASKS {
                    run = run.bash(&format!(
                        "{}; {}",
                        wait_for("set-up"),
                        commands.line(Step::Check)
                    ));
                }
                replies.extend([read, edit, run]);
            }
        }
        let check = format!("{}; {}", wait_for("set-up"), start(Step::Check, "checked"));
        let review = spawn(Reply::new().bash(&check), REVIEWER, REVIEWER, "Review the change.");
        replies.extend([review.bash(&wait_for("checked")), Reply::new().say("All done.")]);
        replies
    }
}

fn spawn(reply: Reply, kind: &str, name: &str, brief: &str) -> Reply {
    let prompt = format!("ROLE={name}\n{brief}");
    let input = json!({ "description": name, "subagent_type": kind, "prompt": prompt, "run_in_background": false });
    reply.call("Agent", input)
}
