//! A slow setup and a slow check, which count their own runs whoever starts them.

use std::time::Instant;

use rota_script::{Model, Reply, Scenario};
use serde_json::json;

use crate::Result;
use crate::world::World;

pub const SECONDS: f64 = 4.0;

#[derive(Clone, Copy)]
pub enum Step {
    Setup,
    Check,
}

impl Step {
    fn name(self) -> &'static str {
        match self {
            Self::Setup => "setup",
            Self::Check => "check",
        }
    }
}

/// Each command calls a server on loopback, since a sandbox keeps it from writing to a shared file.
pub struct Commands(Model);

impl Commands {
    pub fn start() -> Result<Self> {
        Ok(Self(Model::start(Scenario::new().with(|_| Some(Reply::new().say("Counted."))))?))
    }

    pub fn line(&self, step: Step) -> String {
        let (body, url) = (
            json!({ "model": step.name(), "max_tokens": 1, "messages": [{ "role": "user", "content": "." }] }),
            self.0.url(),
        );
        format!(
            "curl -fsS --noproxy '*' -o /dev/null -d '{body}' {url}/v1/messages && sleep {SECONDS}"
        )
    }

    /// Commits them as the project's commands. Setup ends with `install`.
    pub fn configure(&self, world: &World, install: &str) -> Result<()> {
        let setup = json!(format!("{} && {install}", self.line(Step::Setup)));
        let check = json!(self.line(Step::Check));
        world.write("project/.rota/config.toml", &format!("setup = {setup}\ncheck = {check}\n"))?;
        let service = json!(self.0.url().trim_start_matches("http://"));
        world.write("home/.config/rota/config.toml", &format!("services = [{service}]\n"))?;
        world.commit("Add the commands")
    }

    /// When each run of `step` started.
    pub fn starts(&self, step: Step) -> Vec<Instant> {
        let requests = self.0.requests().into_iter();
        requests.filter(|it| it.model() == step.name()).map(|it| it.received).collect()
    }
}
