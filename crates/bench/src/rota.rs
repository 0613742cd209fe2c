//! Rota as a contestant.

use std::collections::HashMap;
use std::time::Duration;

use rota_script::{Model, Reply, Request, Scenario};
use serde_json::{Value, json};

use crate::Result;
use crate::running::{Running, Usage, Watch};
use crate::work::{self, Task};
use crate::world::{KEY, World, output};

/// The delay of a reply that is not to come while anything is measured.
pub const NEVER: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub enum Runner {
    Claude,
    Api,
}

impl Runner {
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Api => "api",
        }
    }
}

/// Answers the agents of these tasks.
pub fn builders(tasks: &[Task]) -> impl Fn(&Request) -> Option<Reply> + use<> {
    let tasks: HashMap<String, Task> =
        tasks.iter().map(|task| (work::id(task.number), task.clone())).collect();
    move |request| {
        let task = tasks.get(&request.agent())?;
        let report = Reply::new().done(&format!("Mark {} as finished", task.file));
        task.steps(&request.cwd()).into_iter().chain([report]).nth(request.turn())
    }
}

/// A model that does these tasks, and takes this long over each reply.
pub fn model(tasks: &[Task], delay: Duration) -> Result<Model> {
    let answer = builders(tasks);
    Ok(Model::start(Scenario::new().with(move |request| Some(answer(request)?.after(delay))))?)
}

/// How Rota is run. All else is its default, the sandbox included.
#[derive(Clone, Copy)]
pub struct Rota<'a> {
    pub world: &'a World,
    pub runner: Runner,
    pub jobs: usize,
    pub watch: Watch,
    /// Claude Code tells of a usage limit only to a subscriber.
    pub is_subscriber: bool,
}

impl<'a> Rota<'a> {
    pub fn new(world: &'a World, runner: Runner) -> Self {
        Self { world, runner, jobs: 4, watch: Watch::Time, is_subscriber: false }
    }

    pub fn start(&self, model: &Model, arguments: &[&str]) -> Result<Running> {
        let mut command = self.world.command_on(model, &self.world.rota);
        command
            .args(["run", "--runner", self.runner.name(), "--jobs", &self.jobs.to_string()])
            .args(["--budget", "100000", "--daily-budget", "100000"])
            .args(arguments);
        if self.is_subscriber {
            command.env_remove("ANTHROPIC_API_KEY").env("CLAUDE_CODE_OAUTH_TOKEN", KEY);
        }
        Running::start(self.world, &mut command, self.watch)
    }

    pub fn start_plan(&self, model: &Model, tasks: Vec<Value>) -> Result<Running> {
        let plan = self.world.write("plan.json", &json!({ "tasks": tasks }).to_string())?;
        self.start(model, &["--plan", &plan.to_string_lossy()])
    }

    pub fn start_tasks(&self, model: &Model, tasks: &[Task]) -> Result<Running> {
        let planned = |task: &Task| {
            let after: Vec<String> = task.after.iter().copied().map(work::id).collect();
            json!({ "id": work::id(task.number), "brief": task.brief(), "files": [task.file], "after": after, "review": "none" })
        };
        self.start_plan(model, tasks.iter().map(planned).collect())
    }

    /// Fails unless every task's edit is on the run's branch.
    pub fn run(&self, model: &Model, tasks: &[Task]) -> Result<Usage> {
        let usage = self.start_tasks(model, tasks)?.finish()?;
        self.world.expect_edits(Some(&self.branch()?), tasks.len())?;
        Ok(usage)
    }

    /// A field of the latest run's status.
    pub fn status(&self, field: &str) -> Result<String> {
        let status: Value = serde_json::from_str(&self.ask(&["status", "--json"])?)?;
        Ok(status[field].as_str().ok_or(format!("the status has no `{field}`"))?.to_owned())
    }

    pub fn branch(&self) -> Result<String> {
        self.status("branch")
    }

    pub fn ask(&self, arguments: &[&str]) -> Result<String> {
        output(self.world.command(&self.world.rota).args(arguments))
    }

    /// When each task of the latest run landed, oldest first, in Unix seconds.
    pub fn landing_times(&self) -> Result<Vec<f64>> {
        let mut times = Vec::new();
        for line in self.ask(&["log", "--json"])?.lines() {
            let event: Value = serde_json::from_str(line)?;
            if event["event"] == "landed" {
                times.push(event["at"].as_f64().ok_or("an event has no time")? / 1e3);
            }
        }
        Ok(times)
    }
}
