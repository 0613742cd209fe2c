//! `config.toml`: what one file says.

mod settings;

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::settings::{MergeStyle, SandboxKind, Settings};
use crate::Problem;
use crate::policy::{self, Grants, Paths};
use crate::price::Rates;
use crate::role::ToolRule;
use crate::runners::{Agent, Provider};

/// Declares [`Config`]. Each setting must say whether a repository's own file may set it untrusted.
macro_rules! config {
    ($($(#[$attribute:meta])* $trust:ident $visibility:vis $key:ident: $type:ty,)*) => {
        /// One config file.
        #[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct Config {
            $($(#[$attribute])* #[doc = config!(@doc $trust)] $visibility $key: $type,)*
        }

        impl Config {
            /// Removes what widens the sandbox or acts outside it, and returns each as `key = value`.
            /// A repository's own file gets these only once it is trusted.
            pub fn take_widening(&mut self) -> Vec<String> {
                [$(config!(@take $trust $key self.$key),)*].into_iter().flatten().collect()
            }
        }
    };
    (@doc harmless) => { "" };
    (@doc needs_trust) => { "Needs trust." };
    (@take harmless $key:ident $value:expr) => { None };
    (@take needs_trust $key:ident $value:expr) => { take_if_set(stringify!($key), &mut $value) };
}

/// A setting that is `false` widens nothing, and stays.
fn take_if_set<T: Default + Serialize>(key: &str, setting: &mut T) -> Option<String> {
    let value = json!(setting);
    if [json!(null), json!(false), json!([]), json!({})].contains(&value) {
        return None;
    }
    *setting = T::default();
    Some(format!("{key} = {value}"))
}

config! {
    /// The commands that every change must pass; `""` for none. Default: detected.
    harmless check: Option<List>,
    /// Prepares a worktree; `""` for none. Default: detected.
    harmless setup: Option<String>,
    /// Your `pre-commit` and `commit-msg` hooks run on each task's commit. Default: `true`.
    harmless pre_commit: Option<bool>,
    /// Agents at once. Default: 4.
    harmless jobs: Option<usize>,
    /// Check jobs at once. Default: a quarter of the cores, from 2 to 8.
    harmless check_jobs: Option<usize>,
    /// USD per run. Default: 20.
    harmless budget: Option<f64>,
    /// USD per task. Default: 10.
    harmless task_budget: Option<f64>,
    /// USD per local day, across runs. Default: 100.
    needs_trust daily_budget: Option<f64>,
    /// The share of a usage window that is left to you, such as 0.2. Default: 0.
    harmless reserve: Option<f64>,
    /// Agents may go on past a subscription's limit, on paid credits. Default: `false`.
    needs_trust extra_usage: Option<bool>,
    /// Model replies per job. Default: 200.
    harmless max_turns: Option<u32>,
    /// Tasks that agents may add to a run. Default: 50.
    harmless max_added_tasks: Option<usize>,
    /// Levels of delegation. Default: 3.
    harmless max_depth: Option<u32>,
    /// Time per agent job. Default: `"2h"`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    harmless job_time: Option<Duration>,
    /// Time per check or setup. Default: `"1h"`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    harmless check_time: Option<Duration>,
    /// How long an agent may be silent. Default: `"5m"`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    harmless silence: Option<Duration>,
    /// How long a fetched page is reused. Default: `"24h"`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    harmless fetch_expiry: Option<Duration>,
    /// Tools that no role gets. A role that names one is refused.
    harmless forbidden_tools: List,
    /// The highest budget that a run or a role may have.
    harmless max_budget: Option<f64>,
    /// By name, the file of a report's JSON Schema, from the config's folder.
    harmless pub contracts: BTreeMap<String, String>,
    /// The name of a run's branch, with `{slug}`, `{issue}`, `{date}` or `{run}` in it. Default: `"rota/{slug}"`.
    harmless branch: Option<String>,
    /// How `rota merge` takes the work: `"merge"`, `"squash"` or `"rebase"`. Default: `"merge"`.
    harmless merge: Option<MergeStyle>,
    /// The `files` of an agent's plan are a fence, as those of your own are. Default: `false`.
    harmless strict_files: Option<bool>,
    /// Paths whose changes you must approve.
    harmless protect: List,
    /// Hosts that commands may reach, beside the package registries, such as `github.com` or `*.example.com`.
    needs_trust hosts: List,
    /// `host:port` pairs that the sandbox can reach.
    needs_trust services: List,
    /// All commands have the whole network, this machine's other services included. Default: `false`.
    needs_trust network: Option<bool>,
    /// Further paths that the sandbox can read, absolute or from your home.
    needs_trust read: List,
    /// Further paths that it can write.
    needs_trust write: List,
    /// Further variables for the sandbox, by name.
    needs_trust env: List,
    /// The runner of roles that name none. Default: the first that works.
    harmless runner: Option<String>,
    /// For the `api` runner: from a role's `model` to `PROVIDER/MODEL`.
    needs_trust models: BTreeMap<String, String>,
    /// Model APIs, by name.
    needs_trust providers: BTreeMap<String, Provider>,
    /// The `api` runner asks for a one-hour cache. Default: `false`.
    harmless long_cache: Option<bool>,
    /// ACP agents, by name.
    needs_trust agents: BTreeMap<String, Agent>,
    /// A command that gets `ROTA_RUN`, `ROTA_STATE` and `ROTA_MESSAGE`.
    needs_trust notify: Option<String>,
    /// The Claude Code to run. Default: `claude`.
    needs_trust claude: Option<String>,
    /// `bubblewrap`, `landlock` or `seatbelt`. Default: the first that works.
    needs_trust sandbox: Option<SandboxKind>,
    /// By model, USD per million tokens: `input`, `output`, and optionally `cache_read`,
    /// `cache_write`, `cache_write_1h`.
    needs_trust prices: BTreeMap<String, Rates>,
    /// Labels that a fleet's worker must have to take the run's jobs.
    harmless fleet_labels: List,
    /// Workers get the ignored files that `.worktreeinclude` names. Default: `false`.
    needs_trust fleet_sends_ignored: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(from = "OneOrMany")]
pub(crate) struct List(pub Vec<String>);

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl List {
    /// The items that are not blank.
    pub(crate) fn filled(self) -> Vec<String> {
        self.0.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect()
    }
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
        if let Some(host) = self.hosts.0.iter().find(|host| !policy::is_host(host)) {
            let problem = Problem::new(format!("`{host}` is not the name of a host"));
            return Err((
                "hosts",
                problem.hint("write it as `example.com`, `*.example.com` or `example.com:8443`"),
            ));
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

    /// Lays this file over `settings`. Lists add up; other values replace.
    pub fn apply(self, settings: &mut Settings) {
        macro_rules! replace {
            ($($key:ident),*) => { $(if let Some(value) = self.$key { settings.$key = value.into(); })* };
        }
        settings.check = self.check.map(|list| list.0).or(settings.check.take());
        replace!(setup, jobs, check_jobs, budget, task_budget, daily_budget, reserve);
        replace!(max_turns, max_added_tasks, max_depth, job_time, check_time, silence);
        replace!(fetch_expiry, pre_commit, notify, claude, sandbox, fleet_sends_ignored);
        replace!(strict_files, extra_usage, branch, merge);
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
        grants.hosts.extend(self.hosts.0);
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
        assert_eq!(settings, Settings { check: Some(vec!["x".into()]), ..Settings::default() });
    }
}
