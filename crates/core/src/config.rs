//! `config.toml`: what one file says, and the settings that all of them add up to.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::policy::{self, Grants, Paths};
use crate::price::{Prices, Rates};
use crate::role::ToolRule;
use crate::runners::{Agent, Provider, Runners};

const MINUTE: Duration = Duration::from_secs(60);

/// The settings of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// `None` is for Rota to detect; an empty text means that there is none.
    pub check: Option<String>,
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

/// One config file.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// What every change must pass; `""` for none. Default: detected.
    check: Option<String>,
    /// Prepares a worktree; `""` for none. Default: detected.
    setup: Option<String>,
    /// Your pre-commit hook runs as a check. Default: `true`.
    pre_commit: Option<bool>,
    /// Agents at once. Default: 4.
    jobs: Option<usize>,
    /// Checks at once. Default: 2.
    check_jobs: Option<usize>,
    /// USD per run. Default: 20.
    budget: Option<f64>,
    /// USD per task. Default: 10.
    task_budget: Option<f64>,
    /// USD per local day, across runs. Default: 100. Needs trust.
    daily_budget: Option<f64>,
    /// The share of a usage window that is left to you, such as 0.2. Default: 0.
    reserve: Option<f64>,
    /// Model replies per job. Default: 200.
    max_turns: Option<u32>,
    /// Tasks that agents may add to a run. Default: 50.
    max_added_tasks: Option<usize>,
    /// Levels of delegation. Default: 3.
    max_depth: Option<u32>,
    /// Time per agent job. Default: `"2h"`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    job_time: Option<Duration>,
    /// Time per check or setup. Default: `"1h"`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    check_time: Option<Duration>,
    /// How long an agent may be silent. Default: `"5m"`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    silence: Option<Duration>,
    /// How long a fetched page is reused. Default: `"24h"`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    fetch_expiry: Option<Duration>,
    /// Tools that no role gets. A role that names one is refused.
    forbidden_tools: List,
    /// The highest budget that a run or a role may have.
    max_budget: Option<f64>,
    /// By name, the file of a report's JSON Schema, from the config's folder.
    pub contracts: BTreeMap<String, String>,
    /// Paths whose changes you must approve.
    protect: List,
    /// `host:port` pairs that the sandbox can reach. Needs trust.
    services: List,
    /// All commands have the network. Default: `false`. Needs trust.
    network: Option<bool>,
    /// Further paths that the sandbox can read, absolute or from your home. Needs trust.
    read: List,
    /// Further paths that it can write. Needs trust.
    write: List,
    /// Further variables for the sandbox, by name. Needs trust.
    env: List,
    /// The runner of roles that name none. Default: the first that works.
    runner: Option<String>,
    /// For the `api` runner: from a role's `model` to `PROVIDER/MODEL`. Needs trust.
    models: BTreeMap<String, String>,
    /// Model APIs, by name. Needs trust.
    providers: BTreeMap<String, Provider>,
    /// The `api` runner asks for a one-hour cache. Default: `false`.
    long_cache: Option<bool>,
    /// ACP agents, by name. Needs trust.
    agents: BTreeMap<String, Agent>,
    /// A command that gets `ROTA_RUN`, `ROTA_STATE` and `ROTA_MESSAGE`. Needs trust.
    notify: Option<String>,
    /// The Claude Code to run. Default: `claude`. Needs trust.
    claude: Option<String>,
    /// `bubblewrap`, `landlock` or `seatbelt`. Default: the first that works. Needs trust.
    sandbox: Option<SandboxKind>,
    /// By model, USD per million tokens: `input`, `output`, and optionally `cache_read`,
    /// `cache_write`, `cache_write_1h`. Needs trust.
    prices: BTreeMap<String, Rates>,
    /// Labels that a fleet's worker must have to take the run's jobs.
    fleet_labels: List,
    /// Workers get the ignored files that `.worktreeinclude` names. Default: `false`. Needs trust.
    fleet_sends_ignored: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(from = "OneOrMany")]
pub(crate) struct List(pub Vec<String>);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl From<OneOrMany> for List {
    fn from(written: OneOrMany) -> Self {
        match written {
            OneOrMany::One(item) => Self(vec![item]),
            OneOrMany::Many(items) => Self(items),
        }
    }
}

impl Config {
    /// For editors.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(Self).into()
    }

    pub fn parse(text: &str) -> Result<Self, Problem> {
        let config: Self = toml::from_str(text).map_err(|error| {
            let line = error.span().map(|span| text[..span.start].matches('\n').count() + 1);
            // serde quotes the unknown name first, then each valid one.
            let mut quoted = error.message().split('`').skip(1).step_by(2);
            match (error.message().split(' ').take(2).collect::<Vec<_>>().as_slice(), quoted.next())
            {
                (["unknown", "field"], Some(key)) => Problem::unknown("key", key, quoted),
                _ => Problem {
                    hint: crate::yaml::pasting_hint(text).map(str::to_owned),
                    ..Problem::new(error.message())
                },
            }
            .at(line)
        })?;
        config.validate().map_err(|(key, problem)| {
            let is_key = |line: &str| {
                line.split(['=', '.'])
                    .next()
                    .is_some_and(|k| k.trim_matches([' ', '[', ']']) == key)
            };
            problem.at(text.lines().position(is_key).map(|index| index + 1))
        })?;
        Ok(config)
    }

    fn validate(&self) -> Result<(), (&'static str, Problem)> {
        let seconds = |time: Option<Duration>| time.map(|time| time.as_secs_f64());
        let amounts = [
            ("jobs", self.jobs.map(|jobs| jobs as f64)),
            ("check_jobs", self.check_jobs.map(|jobs| jobs as f64)),
            ("max_turns", self.max_turns.map(f64::from)),
            ("budget", self.budget),
            ("task_budget", self.task_budget),
            ("max_budget", self.max_budget),
            ("daily_budget", self.daily_budget),
            ("job_time", seconds(self.job_time)),
            ("check_time", seconds(self.check_time)),
            ("silence", seconds(self.silence)),
        ];
        for (key, amount) in amounts {
            if amount.is_some_and(|amount| !amount.is_finite() || amount <= 0.0) {
                return Err((key, Problem::new(format!("`{key}` must be more than 0"))));
            }
        }
        if self.reserve.is_some_and(|share| !(0.0..1.0).contains(&share)) {
            let problem = Problem::new("`reserve` must be at least 0 and less than 1");
            return Err(("reserve", problem.hint("for a fifth of the window, write 0.2")));
        }
        for (model, rates) in &self.prices {
            let all = [
                Some(rates.input),
                Some(rates.output),
                rates.cache_read,
                rates.cache_write,
                rates.cache_write_1h,
            ];
            if all.iter().flatten().any(|rate| !rate.is_finite() || *rate < 0.0) {
                return Err(("prices", Problem::new(format!("a price of `{model}` is below 0"))));
            }
        }
        if let Some(service) = self.services.0.iter().find(|s| Grants::service_port(s).is_none()) {
            let problem = Problem::new(format!("the service `{service}` has no port"));
            return Err(("services", problem.hint("write it as `localhost:5432`")));
        }
        let rules = self.forbidden_tools.0.iter().map(|entry| ToolRule::parse(entry));
        rules
            .into_iter()
            .try_for_each(|rule| {
                crate::lint::known_tool(&rule.tool).and_then(|()| policy::enforceable(&rule))
            })
            .map_err(|problem| ("forbidden_tools", problem))?;
        Paths::validate(&self.protect.0).map_err(|problem| ("protect", problem))
    }

    /// Removes what widens the sandbox or acts outside it, and returns each as `key = value`.
    /// A repository's own file gets these only once it is trusted.
    pub fn take_widening(&mut self) -> Vec<String> {
        use serde_json::{Value, json};
        use std::mem::take;
        let taken = [
            ("services", json!(take(&mut self.services).0)),
            ("network", json!(self.network.take_if(|on| *on))),
            ("read", json!(take(&mut self.read).0)),
            ("write", json!(take(&mut self.write).0)),
            ("env", json!(take(&mut self.env).0)),
            ("models", json!(take(&mut self.models))),
            ("providers", json!(take(&mut self.providers))),
            ("agents", json!(take(&mut self.agents))),
            ("notify", json!(self.notify.take())),
            ("claude", json!(self.claude.take())),
            ("sandbox", json!(self.sandbox.take())),
            ("daily_budget", json!(self.daily_budget.take())),
            ("prices", json!(take(&mut self.prices))),
            ("fleet_sends_ignored", json!(self.fleet_sends_ignored.take_if(|on| *on))),
        ];
        let is_set = |value: &Value| ![Value::Null, json!([]), json!({})].contains(value);
        let set = taken.into_iter().filter(|(_, value)| is_set(value));
        set.map(|(key, value)| format!("{key} = {value}")).collect()
    }

    /// Lays this file over `settings`. Lists add up; other values replace.
    pub fn apply(self, settings: &mut Settings) {
        macro_rules! replace {
            ($($key:ident),*) => { $(if let Some(value) = self.$key { settings.$key = value.into(); })* };
        }
        replace!(check, setup, jobs, check_jobs, budget, task_budget, daily_budget, reserve);
        replace!(max_turns, max_added_tasks, max_depth, job_time, check_time, silence);
        replace!(fetch_expiry, pre_commit, notify, claude, sandbox, fleet_sends_ignored);
        settings.fleet_labels.extend(self.fleet_labels.0);
        settings.forbidden_tools.extend(self.forbidden_tools.0);
        settings.max_budget =
            settings.max_budget.into_iter().chain(self.max_budget).reduce(f64::min);
        settings.budget = settings.budget.min(settings.max_budget.unwrap_or(f64::INFINITY));
        settings.protect.extend(self.protect.0);
        settings.prices.0.extend(self.prices);
        let runners = &mut settings.runners;
        runners.default = self.runner.or(runners.default.take());
        runners.has_long_cache = self.long_cache.unwrap_or(runners.has_long_cache);
        runners.models.extend(self.models);
        runners.providers.extend(self.providers);
        runners.agents.extend(self.agents);
        let grants = &mut settings.grants;
        grants.network = self.network.unwrap_or(grants.network);
        grants.services.extend(self.services.0);
        grants.read.extend(self.read.0);
        grants.write.extend(self.write.0);
        grants.env.extend(self.env.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_files_win_and_lists_add_up() {
        let mut settings = Settings::default();
        for text in
            ["jobs = 2\nbudget = 5\nprotect = 'a'", "jobs = 3\nprotect = ['b']\nsilence = '90s'"]
        {
            Config::parse(text).unwrap().apply(&mut settings);
        }
        assert_eq!((settings.jobs, settings.budget, settings.silence.as_secs()), (3, 5.0, 90));
        assert_eq!(settings.protect, ["a", "b"]);
    }

    #[test]
    fn mistakes_have_a_line_and_a_hint() {
        let problem = Config::parse("jobs = 1\nchekc = 'x'").unwrap_err();
        assert_eq!(problem.with_hint(), "line 2: unknown key `chekc`; did you mean `check`?");
        let problem = Config::parse("\n\nbudget = -1").unwrap_err();
        assert_eq!(problem.to_string(), "line 3: `budget` must be more than 0");
    }

    #[test]
    fn widening_can_be_taken_out() {
        let mut config = Config::parse("check = 'x'\nnetwork = true\nread = ['~/a']").unwrap();
        assert_eq!(config.take_widening(), ["network = true", r#"read = ["~/a"]"#]);
        let mut settings = Settings::default();
        config.apply(&mut settings);
        assert_eq!(settings, Settings { check: Some("x".into()), ..Settings::default() });
    }
}
