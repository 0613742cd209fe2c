//! A run's own state, apart from its tasks.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::acceptance::Goal;
use super::baseline::{Baseline, Found, Source};
use super::budget::{Backoff, Cap, Limit};
use super::jobs::JobsOut;
use crate::check::{Check, CheckKind};
use crate::config::Settings;
use crate::guidance::{Section, Skill};
use crate::hooks::Hook;
use crate::job::{CheckJob, Reference, Site};
use crate::plan::TaskSpec;
use crate::plan::depth::Depth;
use crate::policy::Paths;
use crate::role::{BUILDER, REVIEWER, Role, Roles};
use crate::task::{Task, TaskKind};
use crate::{CommitId, Millis, RunId, TaskId};

/// Changes here alter what later runs may do.
const ALWAYS_PROTECTED: [&str; 3] = ["**/.rota", "**/.claude", "**/.mcp.json"];

/// What was read from the person's checkout when the run started. It never changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Charter {
    pub roles: Roles,
    pub guidance: Vec<Section>,
    pub skills: Vec<Skill>,
    pub hooks: Vec<Hook>,
    /// The subjects of the project's latest commits, which show its style.
    pub commit_subjects: Vec<String>,
    /// What each role's part in a task has cost in this project, low and high.
    pub history: BTreeMap<String, (f64, f64)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub id: RunId,
    /// The goal, or what stands for it.
    pub title: String,
    pub goal: Goal,
    pub branch: String,
    /// The project's folder, from the repository's root.
    pub folder: String,
    pub base: CommitId,
    pub tip: CommitId,
    pub started_at: Millis,
    pub settings: Settings,
    /// What Rota has found out for itself, where the settings say nothing.
    pub found: Found,
    /// The public hosts that the setup of the base has reached.
    pub setup_hosts: Vec<String>,
    /// The checks that plans have brought.
    pub plan_checks: Vec<String>,
    /// The command that runs the project's pre-commit hook.
    pub pre_commit: Option<String>,
    /// The command that runs the copy of the project's `commit-msg` hook.
    pub commit_msg: Option<String>,
    /// The folder of the project's git hooks, from the root, if that is in the repository.
    pub hooks_folder: Option<String>,
    /// The base is a branch that the person has asked to have looked at, and may be a stranger's.
    pub is_on_foreign_base: bool,
    /// The base has uncommitted files that the person did not ask to put on a branch.
    pub is_on_private_base: bool,
    pub approves_plans: bool,
    pub fixes_base: bool,
    /// Where the diff that the run is about starts, if that is before its base.
    pub diff_from: Option<CommitId>,
    /// The task that the run's reason is about.
    pub waits_on: Option<TaskId>,
    /// Its lead is an MCP client.
    pub has_outside_lead: bool,
    /// The tasks that `bd` is told about.
    pub beads: Vec<TaskId>,
    /// The person's choice, in place of the depth that a plan's size gives.
    pub depth: Option<Depth>,

    pub state: RunState,
    pub reason: Option<String>,
    /// When a run that waits by itself goes on.
    pub wakes_at: Option<Millis>,
    /// The budget that it is paused at.
    pub reached_cap: Option<Cap>,
    pub cost_usd: f64,
    pub fetches: u32,
    pub cached_fetches: u32,
    pub baseline: Baseline,
    pub(super) halt: Option<Halt>,
    /// By account and model.
    pub(super) backoffs: std::collections::BTreeMap<String, Backoff>,
    pub jobs: JobsOut,
    /// The source of job ids and of places in queues.
    pub(super) counter: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    #[default]
    Running,
    NeedsYou,
    Paused,
    Done,
    Failed,
    Stopped,
}

/// Why nothing may start until the run is resumed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Halt {
    Stopped,
    Fault(String),
}

/// The time, and what other runs have a share in.
#[derive(Clone, Debug, Default)]
pub struct Now {
    pub time: Millis,
    /// By all runs, as far as the store knows.
    pub spent_today: f64,
    /// The usage limits that any run has met.
    pub limits: Vec<Limit>,
}

impl Charter {
    /// A task's own checks, less that of its role.
    pub(super) fn checks_of_plan<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a String> {
        let of_role = self.role(&task.spec.role).check.as_ref();
        task.own_checks.iter().filter(move |check| of_role != Some(check))
    }

    pub(super) fn role(&self, name: &str) -> &Role {
        self.roles.get(name).expect("a plan is validated before it reaches the board")
    }

    /// The roles that a task may add tasks for. A planner whose file names none has the builder.
    pub(super) fn delegates(&self, task: &Task) -> Vec<String> {
        match self.role(&task.spec.role).delegates.as_slice() {
            [] if task.kind == TaskKind::Plan => vec![BUILDER.to_owned()],
            named => named.to_vec(),
        }
    }

    /// Whether the task can add tasks and wait for them. A planner hands its tasks over instead.
    pub(super) fn leads(&self, task: &Task) -> bool {
        task.kind != TaskKind::Plan && !self.delegates(task).is_empty()
    }

    pub(super) fn may_build(&self, task: &Task) -> bool {
        task.can_write || self.may_add_builders(task)
    }

    fn may_add_builders(&self, task: &Task) -> bool {
        task.kind == TaskKind::Plan || self.roles.delegates_writing(&task.spec.role)
    }

    pub(super) fn roles_for(&self, tasks: &[Task]) -> Vec<&Role> {
        let named = tasks.iter().flat_map(|task| task.reviewers.iter().chain([&task.spec.role]));
        let mut names: BTreeSet<&str> = named.map(String::as_str).collect();
        if tasks.iter().any(|task| self.may_add_builders(task)) {
            names.extend([BUILDER, REVIEWER]);
        }
        let roles = names.into_iter().map(|name| self.role(name));
        roles.flat_map(|role| self.roles.all_delegates(role).into_iter().chain([role])).collect()
    }
}

impl Run {
    pub fn new(
        id: RunId,
        title: String,
        folder: String,
        settings: Settings,
        started_at: Millis,
    ) -> Self {
        Self { id, title, folder, settings, started_at, ..Self::default() }
    }

    pub fn setup(&self) -> Option<String> {
        self.settings.setup.clone().or(self.found.commands.setup.clone())
    }

    /// Whether the task's `files` only say what is expected.
    pub(crate) fn is_forecast(&self, spec: &TaskSpec) -> bool {
        spec.is_forecast && !self.settings.strict_files
    }

    pub(super) fn add_plan_checks(&mut self, checks: &[String]) {
        for check in checks {
            if !self.plan_checks.contains(check) {
                self.plan_checks.push(check.clone());
            }
        }
    }

    /// The checks of the project: the person's, or else those that Rota has found.
    pub fn project_checks(&self) -> Vec<Check> {
        match &self.settings.check {
            Some(commands) => Check::listed("check", commands, CheckKind::Required),
            None => self.found.commands.checks.clone(),
        }
    }

    /// Those, and the checks of the plans.
    fn gate(&self) -> Vec<Check> {
        [self.project_checks(), Check::listed("plan check", &self.plan_checks, CheckKind::Strict)]
            .concat()
    }

    /// All that every change must pass.
    pub fn named_checks(&self) -> Vec<Check> {
        let hook = self.pre_commit().map(|hook| Check::new("pre-commit", hook, CheckKind::Strict));
        self.gate().into_iter().chain(hook).collect()
    }

    /// Their commands.
    pub fn checks(&self) -> Vec<String> {
        self.named_checks().into_iter().map(|check| check.command).collect()
    }

    /// Whether the project's tests can stand in for a review. A check that a planner chose cannot,
    /// since it may test nothing.
    pub(crate) fn has_gating_check(&self) -> bool {
        let runs_tests = |check: &Check| {
            check.kind == CheckKind::Required && !self.found.empty_suites.contains(&check.command)
        };
        self.project_checks().iter().any(runs_tests)
            && !matches!(self.baseline, Baseline::Fixing(_))
    }

    fn pre_commit(&self) -> Option<String> {
        if self.settings.pre_commit { self.pre_commit.clone() } else { None }
    }

    /// The paths whose changes the person must approve.
    pub(crate) fn protected(&self) -> Paths {
        let configured = Paths::new(&self.folder, &self.settings.protect);
        Paths::new("", &[&ALWAYS_PROTECTED.map(str::to_owned), configured.patterns()].concat())
    }

    /// The project's checks on one commit.
    pub fn check_of(&self, commit: CommitId) -> CheckJob {
        CheckJob {
            onto: commit,
            candidates: Vec::new(),
            checks: self.gate(),
            pre_commit: self.pre_commit(),
            commit_msg: self.commit_msg.clone().filter(|_| self.settings.pre_commit),
            protected: self.protected(),
            is_part_of_failed_batch: false,
            is_advisory: false,
            inherited: None,
            detects_check: self.detects_check(),
            may_overlap: self.settings.check_jobs > 1,
            reference: Reference::Commit(self.tip.clone()),
        }
    }

    /// Whether checks are looked for in each tree, since the base has none.
    pub(crate) fn detects_check(&self) -> bool {
        self.settings.check.is_none()
            && !self.found.commands.has_tests()
            && self.found.dropped.is_empty()
    }

    pub fn site(&self) -> Site {
        let is_agents_setup = self.settings.setup.is_none() && self.found.source == Source::Agent;
        Site {
            own_base: (!is_agents_setup && !self.is_on_foreign_base).then(|| self.base.clone()),
            setup_hosts: self.setup_hosts.clone(),
            folder: self.folder.clone(),
            setup: self.setup(),
            time_limit: self.settings.check_time,
            grants: self.settings.grants.clone(),
        }
    }

    /// Whether a person has stopped it, and not resumed it since.
    pub fn was_stopped(&self) -> bool {
        self.halt == Some(Halt::Stopped)
    }

    /// Whether the task's commit may be on the branch already, so that nothing can call it back.
    pub(crate) fn is_moving_branch_for(&self, task: &Task) -> bool {
        task.phase().is_landing() && task.job().is_some() && self.jobs.is_landing()
    }

    /// Whether tasks that could go on are kept from it by the state of the run.
    pub(super) fn is_suspended(&self) -> bool {
        self.state == RunState::Paused || (self.halt.is_some() && self.jobs.is_empty())
    }

    pub(super) fn next_number(&mut self) -> u32 {
        self.counter += 1;
        self.counter
    }
}

impl std::fmt::Display for RunState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
