//! Checks the base before any change, and turns to the `setup` role where Rota's rules fail.

use serde::{Deserialize, Serialize};

use super::jobs::Purpose;
use super::{Board, Run, Task, TaskIndex, TaskKind};
use crate::check::{Check, CheckKind, Commands};
use crate::event::Kind;
use crate::job::{CheckJob, CheckResult, CheckRun, Checked, Outcome, Reference, Work};
use crate::obstacle::Obstacle;
use crate::plan::TaskSpec;
use crate::plan::depth::Depth;
use crate::report::{Contract, Report};
use crate::role::SETUP;
use crate::task::gate::{Next, Setback, SetbackKind};
use crate::text::{count, headline, some_of};
use crate::{TaskId, prompt};

/// How the project's checks stand on the base.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Baseline {
    #[default]
    Unchecked,
    Green,
    Red(CheckRun),
    /// Red, and the run is to fix that. The checks gate from their first pass on.
    Fixing(CheckRun),
}

impl Baseline {
    pub(super) fn lets_work_go_on(&self) -> bool {
        matches!(self, Self::Green | Self::Fixing(_))
    }
}

/// What Rota has found out about setting the project up and checking it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Found {
    pub commands: Commands,
    pub source: Source,
    pub search: Search,
    /// A digest of the files that say how the project is built. An agent's answer holds while it stays.
    pub build_files: String,
    pub has_test_files: bool,
    /// The commands of optional checks that were red on the base.
    pub dropped: Vec<String>,
    /// The commands that ran no test on the base.
    pub empty_suites: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    #[default]
    Rules,
    Agent,
}

/// Where the `setup` role's search stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Search {
    #[default]
    Possible,
    /// `fallback` is how the base stands if the search comes to nothing.
    UnderWay {
        task: TaskId,
        fallback: Box<Baseline>,
    },
    Over,
}

impl Run {
    /// Setup and the project's checks on the base. A plan's checks are for after its work.
    pub fn check_of_base(&self) -> CheckJob {
        CheckJob {
            checks: self.project_checks(),
            reference: Reference::Base,
            ..self.check_of(self.tip.clone())
        }
    }

    /// Whether Rota chose the command, so that an agent may choose another.
    fn has_chosen(&self, command: &str) -> bool {
        let is_setup = self.settings.setup.is_none() && self.setup().as_deref() == Some(command);
        is_setup
            || (self.settings.check.is_none()
                && self.found.commands.checks.iter().any(|check| check.command == command))
    }

    /// The commands of a `setup` report, but for those that the person has configured.
    fn proposed(&self, task: &Task) -> Option<Commands> {
        let Report::Setup(report) = task.report()? else { return None };
        let checks = self.settings.check.as_ref().unwrap_or(&report.checks);
        let setup = self.settings.setup.as_ref().unwrap_or(&report.setup);
        let is_news = !checks.is_empty() && (!report.checks.is_empty() || !report.setup.is_empty());
        is_news.then(|| Commands::new(setup, Check::listed("check", checks, CheckKind::Required)))
    }
}

impl Board {
    pub(super) fn start_base_check(&mut self) {
        let is_due = self.run.baseline == Baseline::Unchecked && self.tasks.graph.needs_baseline;
        if !is_due || self.run.jobs.count(|job| *job == Purpose::Base) > 0 {
            return;
        }
        let (job, mut site) = (self.run.check_of_base(), self.run.site());
        match self.searcher() {
            Some(index) if self.tasks[index].phase().queue_place().is_some() => {
                let Some(Commands { setup, checks }) = self.run.proposed(&self.tasks[index]) else {
                    return self.end_search(index, None);
                };
                site.setup = setup;
                let reference = if self.run.settings.check.is_none() {
                    Reference::Trial
                } else {
                    Reference::Base
                };
                let trial = CheckJob { checks, reference, detects_check: false, ..job };
                self.launch_at(site, Purpose::Base, Work::Check(trial));
            }
            Some(_) => {}
            None if job.checks.is_empty()
                && job.pre_commit.is_none()
                && site.setup.as_deref().is_none_or(str::is_empty) =>
            {
                self.take_baseline(&[])
            }
            None => drop(self.launch(Purpose::Base, Work::Check(job))),
        }
    }

    pub(super) fn end_base_check(&mut self, outcome: Outcome) {
        let Outcome::Checked(Checked::Ran { runs, .. }) = outcome else { return };
        match self.searcher() {
            Some(index) => self.take_trial(index, &runs),
            None if self.run.baseline == Baseline::Unchecked => self.take_baseline(&runs),
            // The person has cancelled the search while its commands were being tried.
            None => {}
        }
    }

    /// The task of the `setup` role, while it is at work or its commands are being tried.
    pub(super) fn searcher(&self) -> Option<TaskIndex> {
        let Search::UnderWay { task, .. } = &self.run.found.search else { return None };
        self.tasks.position(task)
    }

    fn take_baseline(&mut self, runs: &[CheckRun]) {
        runs.iter().for_each(|run| self.take_base_run(run));
        let run = &self.run;
        let failed = runs.iter().find(|run| run.result.stops_the_work());
        let to_fix = failed.or(runs
            .iter()
            .find(|run| run.result == CheckResult::KnownFailures && run.tests.is_some()));
        let baseline = match (failed, to_fix) {
            (_, Some(red)) if run.fixes_base => Baseline::Fixing(red.clone()),
            (Some(red), _) => Baseline::Red(red.clone()),
            _ => Baseline::Green,
        };
        let is_agent_needed = match &baseline {
            Baseline::Red(red) => {
                run.has_chosen(&red.command)
                    && !red.obstacles.iter().any(Obstacle::needs_the_person)
            }
            Baseline::Green => {
                run.settings.check.is_none()
                    && run.found.source == Source::Rules
                    && run.found.has_test_files
                    && !run.has_gating_check()
            }
            _ => false,
        };
        let role = self
            .charter
            .roles
            .get(SETUP)
            .filter(|_| is_agent_needed && run.found.search == Search::Possible);
        let Some(role) = role else {
            self.run.baseline = baseline;
            return;
        };
        let brief = prompt::setup_brief(run, failed);
        let spec = TaskSpec {
            role: SETUP.to_owned(),
            report: Some(Contract::Setup),
            ..TaskSpec::new(self.planning().free_id(SETUP, &[]), brief)
        };
        let mut task = Task::new(spec, role, Depth::Check);
        task.kind = TaskKind::Setup;
        self.run.found.search =
            Search::UnderWay { task: task.id().clone(), fallback: Box::new(baseline) };
        self.tasks.add(vec![task]);
        self.settle();
    }

    /// Tells the person what one command gave on the base, and drops a check that cannot gate.
    fn take_base_run(&mut self, run: &CheckRun) {
        let (found, command) = (&mut self.run.found, &run.command);
        match run.result {
            CheckResult::Tolerated => {
                found.commands.checks.retain(|check| check.command != *command);
                found.dropped.push(command.clone());
            }
            CheckResult::NoTests => found.empty_suites.push(command.clone()),
            _ => {}
        }
        if run.result != CheckResult::Tolerated {
            self.emit(None, Kind::Checked(run.clone()));
        }
        for text in run.remarks_on_base() {
            self.notice(text);
        }
    }

    fn take_trial(&mut self, index: TaskIndex, runs: &[CheckRun]) {
        let Some(mut commands) = self.run.proposed(&self.tasks[index]) else { return };
        let is_empty = |command: &String| {
            runs.iter().any(|run| run.command == *command && run.result == CheckResult::NoTests)
        };
        commands.checks.retain(|check| !is_empty(&check.command));
        let (why, note) = match runs.iter().find(|run| run.result.stops_the_work()) {
            Some(red) if red.obstacles.iter().any(Obstacle::needs_the_person) => {
                self.end_search(index, None);
                self.run.baseline = Baseline::Red(red.clone());
                // Once the person has helped, the resumed run must search again.
                self.run.found.search = Search::Possible;
                return;
            }
            Some(red) => {
                (format!("`{}` fails in a fresh checkout", red.command), prompt::failed_trial(red))
            }
            None if commands.checks.is_empty() => {
                ("its checks test nothing".to_owned(), prompt::TESTS_NOTHING.to_owned())
            }
            None => {
                self.end_search(index, Some(commands));
                return self.take_baseline(runs);
            }
        };
        self.advance(index, Next::Author(Setback { kind: SetbackKind::Check, why, note }));
    }

    /// A search that fails must hold nothing up, so its task is done either way.
    pub(super) fn end_search(&mut self, index: TaskIndex, verified: Option<Commands>) {
        let found = &mut self.run.found;
        let Search::UnderWay { fallback, .. } = std::mem::replace(&mut found.search, Search::Over)
        else {
            return;
        };
        let text = match verified {
            Some(commands) => {
                let setup = commands.setup.iter().filter(|setup| !setup.is_empty());
                let all = setup.chain(commands.checks.iter().map(|check| &check.command));
                let text = format!(
                    "the run uses {}; `rota init` writes that into the config",
                    some_of(all.map(|command| format!("`{command}`")))
                );
                found.commands = commands;
                found.source = Source::Agent;
                found.empty_suites.clear();
                text
            }
            None => {
                self.run.baseline = *fallback;
                let summary = self.tasks[index]
                    .report()
                    .map(|report| format!(": {}", headline(report.summary(), 300)));
                format!(
                    "no commands were found that test the project{}",
                    summary.unwrap_or_default()
                )
            }
        };
        self.tasks.edit(index).finish(None, self.run.next_number());
        self.notice(text);
    }
}

impl CheckRun {
    /// What a person should know of this result, if it is the base's.
    pub fn remarks_on_base(&self) -> Vec<String> {
        let (command, mut remarks) = (&self.command, Vec::new());
        match (self.result, &self.tests) {
            (CheckResult::Tolerated, _) => {
                let cause = self.obstacles.first().map(ToString::to_string);
                let cause = cause.unwrap_or(format!("its output is in {}", self.log));
                remarks.push(format!("`{command}` fails on the base, so it is left out; {cause}"));
            }
            (CheckResult::KnownFailures, Some(tests)) => remarks.push(format!(
                "{} of `{command}`, which will not hold a change back: {}",
                count(tests.failed, "known failure"),
                some_of(&tests.failing)
            )),
            (CheckResult::KnownFailures, None) => remarks
                .push(format!("`{command}` has findings on the base, so only new ones count")),
            _ => {}
        }
        if let Some(tests) =
            self.tests.as_ref().filter(|tests| tests.skipped * 4 > tests.passed + tests.failed)
        {
            let total = tests.skipped + tests.passed + tests.failed;
            remarks.push(format!(
                "`{command}` skips {} of {}, so it may miss faults",
                tests.skipped,
                count(total, "test")
            ));
        }
        remarks
    }
}
