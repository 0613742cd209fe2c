//! Who answers what.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};

use crate::{Reply, Request};

type Answerer = Box<dyn Fn(&Request) -> Option<Reply> + Send + Sync>;

/// Each agent gets its replies in order. A reviewer that has none left approves, and the `setup` role
/// finds nothing. Any other agent gets an error,
/// so that a call which the scenario did not expect cannot go unnoticed.
#[derive(Default)]
pub struct Scenario {
    queues: Mutex<HashMap<String, VecDeque<Reply>>>,
    answerers: Vec<Answerer>,
    pub(crate) thinks: bool,
}

impl Scenario {
    pub fn new() -> Self {
        Self::default()
    }

    /// `agent` is as in [`Request::agent`].
    pub fn on(mut self, agent: &str, replies: impl IntoIterator<Item = Reply>) -> Self {
        let queues = self.queues.get_mut().unwrap_or_else(PoisonError::into_inner);
        queues.entry(agent.to_owned()).or_default().extend(replies);
        self
    }

    /// Has a function look at each request before the queues do. It may block.
    pub fn with(
        mut self,
        answerer: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        self.answerers.push(Box::new(answerer));
        self
    }

    /// Every reply starts with reasoning, which must come back as its API requires.
    pub fn thinking(self) -> Self {
        Self { thinks: true, ..self }
    }

    pub(crate) fn answer(&self, request: &Request) -> Reply {
        let agent = request.agent();
        let queued = || self.queues.lock().ok()?.get_mut(&agent)?.pop_front();
        match self.answerers.iter().find_map(|answerer| answerer(request)).or_else(queued) {
            Some(reply) => reply,
            None if agent.starts_with("review:") => Reply::new().approve(),
            None if agent == "setup" => Reply::new()
                .team("report", serde_json::json!({ "summary": "Nothing.", "checks": [] })),
            None => {
                let message = format!("the scenario has no more replies for `{agent}`");
                Reply::error(400, "invalid_request_error", &message)
            }
        }
    }
}
