//! Picks the runner for a role, and knows whether it can work on this machine.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rota_core::config::Settings;
use rota_core::job::Ending;
use rota_core::role::Role;
use rota_core::runners::{self, API, CLAUDE};

use crate::claude::Claude;
use crate::{Error, JobContext, acp, api};

/// Below this size, waiting for another job to cache the prompt costs more than it saves.
const LARGE_PROMPT_BYTES: usize = 16 << 10;
const HEAD_START: Duration = Duration::from_secs(2);
const CACHE_LIFE: Duration = Duration::from_secs(300);

pub struct Runners {
    pub config: runners::Runners,
    claude_program: Option<String>,
    claude: OnceLock<Claude>,
    /// When each large prompt was first and last sent to its model.
    cached: Mutex<HashMap<String, (Instant, Instant)>>,
}

impl Runners {
    pub fn new(settings: &Settings) -> Self {
        Self {
            config: settings.runners.clone(),
            claude_program: settings.claude.clone(),
            claude: OnceLock::new(),
            cached: Mutex::default(),
        }
    }

    /// If no default is set, picks a signed-in Claude Code, or else the API if it has a key.
    pub fn choose_default(&mut self) -> Result<(), Error> {
        if self.config.default.is_none() {
            self.config.default = Some(match self.claude() {
                Ok(_) => CLAUDE.to_owned(),
                Err(_) if api::route(&self.config, None).is_ok() => API.to_owned(),
                Err(error) => return Err(Error::NoRunner(Box::new(error))),
            });
        }
        Ok(())
    }

    /// Finds Claude Code. Fails unless it is installed, new enough and signed in.
    pub fn claude(&self) -> Result<&Claude, Error> {
        match self.claude.get() {
            Some(claude) => Ok(claude),
            None => Claude::find(self.claude_program.as_deref())
                .map(|found| self.claude.get_or_init(|| found)),
        }
    }

    /// Who pays for the role's replies, in words that follow "paid by".
    pub fn payer(&self, role: &Role) -> Option<String> {
        Some(match self.config.of(role) {
            CLAUDE => match self.claude().ok()?.sign_in.as_str() {
                "api_key"
                    if std::env::var_os("ANTHROPIC_API_KEY").is_some_and(|key| !key.is_empty()) =>
                {
                    "the API key in ANTHROPIC_API_KEY, and not by any subscription".to_owned()
                }
                "api_key" | "api_key_helper" => "Claude Code's API key".to_owned(),
                "claude.ai" | "oauth_token" => "your Claude subscription".to_owned(),
                other => format!("Claude Code's sign-in ({other})"),
            },
            API => format!(
                "the API key in {}",
                api::route(&self.config, Some(self.config.model_of(role))).ok()?.0.key_env?
            ),
            name => format!("the account of {name}"),
        })
    }

    /// Says what the role will run on, or why it cannot.
    pub fn check(&self, role: &Role) -> Result<String, Error> {
        match self.config.of(role) {
            CLAUDE => self.claude().map(|claude| {
                format!(
                    "Claude Code {} at {}, signed in by {}",
                    claude.version,
                    claude.program.display(),
                    claude.sign_in
                )
            }),
            API => {
                api::route(&self.config, role.model.as_deref().filter(|model| *model != "inherit"))
                    .map(|(route, _)| format!("the API, with {}", route.model))
            }
            name => acp::find(&self.config.agent(name)?),
        }
    }

    /// How long a job waits for a sibling to put their common prompt into the model's cache.
    fn head_start(&self, job: &rota_core::job::AgentJob) -> Duration {
        if job.system_prompt.len() < LARGE_PROMPT_BYTES {
            return Duration::ZERO;
        }
        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        cached.retain(|_, (_, last)| now - *last < CACHE_LIFE);
        let (first, last) =
            cached.entry(format!("{:?} {}", job.model, job.system_prompt)).or_insert((now, now));
        *last = now;
        if *first == now { Duration::ZERO } else { HEAD_START.saturating_sub(now - *first) }
    }

    /// Runs the job to its end. Its sandboxes run on until they are stopped.
    pub async fn run(&self, context: &JobContext<'_>) -> Result<Ending, Error> {
        let wait = self.head_start(context.job);
        if !wait.is_zero() {
            context.cancel.run_until_cancelled(tokio::time::sleep(wait)).await;
        }
        match context.job.runner.as_str() {
            CLAUDE => tokio::task::block_in_place(|| self.claude())?.run(context).await,
            API => api::run(&self.config, context).await,
            name => acp::run(&self.config.agent(name)?, context).await,
        }
    }
}
