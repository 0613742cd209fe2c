//! The settings of a run: what all config files and flags add up to.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::policy::Grants;
use crate::price::Prices;
use crate::runners::Runners;

const MINUTE: Duration = Duration::from_secs(60);

/// The settings of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// `None` is for Rota to find; an empty text means that there is none.
    pub check: Option<Vec<String>>,
    pub setup: Option<String>,
    pub pre_commit: bool,
    pub jobs: usize,
    pub check_jobs: usize,
    pub budget: f64,
    pub task_budget: f64,
    pub daily_budget: f64,
    /// The share of a usage window that is left to the person.
    pub reserve: f64,
    pub max_turns: u32,
    pub max_added_tasks: usize,
    pub max_depth: u32,
    pub job_time: Duration,
    pub check_time: Duration,
    pub silence: Duration,
    pub fetch_expiry: Duration,
    /// The policy: tools that no role may have, and the highest budget of a run or a role.
    pub forbidden_tools: Vec<String>,
    pub max_budget: Option<f64>,
    pub extra_usage: bool,
    pub strict_files: bool,
    /// The template for the name of a run's branch.
    pub branch: Option<String>,
    pub merge: MergeStyle,
    pub protect: Vec<String>,
    pub grants: Grants,
    pub notify: Option<String>,
    pub runners: Runners,
    pub claude: Option<String>,
    pub sandbox: Option<SandboxKind>,
    pub prices: Prices,
    /// The NATS server whose workers take the jobs.
    #[serde(serialize_with = "without_credentials")]
    pub fleet: Option<String>,
    /// What a worker must have to take this run's jobs.
    pub fleet_labels: Vec<String>,
    /// Whether the ignored files that `.worktreeinclude` names go to workers.
    pub fleet_sends_ignored: bool,
}

fn without_credentials<S: serde::Serializer>(
    urls: &Option<String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    urls.as_deref().map(crate::fleet::without_credentials).serialize(serializer)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SandboxKind {
    Bubblewrap,
    Landlock,
    Seatbelt,
}

/// How `rota merge` brings a run's commits onto the person's branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MergeStyle {
    Merge,
    Squash,
    Rebase,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            check: None,
            setup: None,
            pre_commit: true,
            fleet: None,
            fleet_labels: Vec::new(),
            fleet_sends_ignored: false,
            jobs: 4,
            check_jobs: 2,
            budget: 20.0,
            task_budget: 10.0,
            daily_budget: 100.0,
            reserve: 0.0,
            max_turns: 200,
            max_added_tasks: 50,
            max_depth: 3,
            job_time: 120 * MINUTE,
            check_time: 60 * MINUTE,
            silence: 5 * MINUTE,
            fetch_expiry: 24 * 60 * MINUTE,
            forbidden_tools: Vec::new(),
            max_budget: None,
            extra_usage: false,
            strict_files: false,
            branch: None,
            merge: MergeStyle::Merge,
            protect: Vec::new(),
            grants: Grants::default(),
            notify: None,
            runners: Runners::default(),
            claude: None,
            sandbox: None,
            prices: Prices::default(),
        }
    }
}

impl Settings {
    /// Whether the project's policy allows a budget of this much.
    pub fn check_budget(&self, budget: f64) -> Result<(), Problem> {
        let over = self.max_budget.filter(|most| budget > *most);
        over.map_or(Ok(()), |most| {
            Err(Problem::new(format!(
                "the project's policy allows a budget of at most {}",
                crate::text::usd(most)
            ))
            .hint("lower the budget, or raise `max_budget` in the config"))
        })
    }
}
