//! A check job: merges saved snapshots, and runs the checks on the merged tree.

mod flakes;
mod hooks;
mod lockfiles;
mod memory;
mod new_tests;
mod order;
mod reading;
mod reference;
mod session;
mod verdict;

use std::collections::{BTreeMap, HashSet};

use rota_core::check::{Check as ProjectCheck, CheckKind};
use rota_core::job::{
    Amendment, CheckJob, CheckResult, CheckRun, Checked, Inherited, MergeInput, NewTests,
    Reference, Site,
};
use rota_core::{CommitId, TaskId, detect};
use rota_sandbox::fail_point;
use rota_workspace::Merge;
use tokio_util::sync::CancellationToken;

use self::new_tests::Step;
pub(crate) use self::reading::Confinement;
use self::session::{CheckSession, Stop, Target, View};
use self::verdict::Check;
use crate::{Result, Worker, blocking};

type Amendments = BTreeMap<TaskId, Amendment>;

/// The candidates that merged, each as a commit on the one before.
struct Chain<'a> {
    commits: Vec<(&'a MergeInput, CommitId)>,
    tip: CommitId,
    /// The first candidate's merge, if that has conflicts or lockfiles that must be made again.
    unfinished: Option<Merge>,
}

impl Worker {
    pub async fn check(
        &self,
        site: &Site,
        job: &CheckJob,
        cancel: &CancellationToken,
    ) -> Result<Checked> {
        let mut session = CheckSession::new(self, site, job.is_advisory, cancel)?;
        let mut amendments = Amendments::new();
        let mut chain = blocking(|| self.chain(job, &amendments))?;
        if let Some(merge) = chain.unfinished.as_ref().filter(|merge| merge.conflicts.is_empty()) {
            let patch = session.relock(&job.onto, merge).await?;
            amendments.insert(job.candidates[0].task.clone(), Amendment { patch, message: None });
            chain = blocking(|| self.chain(job, &amendments))?;
        }
        if let Some(merge) = chain.unfinished {
            return Ok(Checked::Conflict {
                files: [merge.conflicts, merge.stale_lockfiles].concat(),
            });
        }
        fail_point("merged");
        // If the base's setup is not run again, later ones must still reach what it reached.
        if job.reference == Reference::Base
            && let Some(key) = self.key_of_base(site)?
        {
            self.setup_hosts()
                .extend(self.recall::<Vec<String>>(&format!("hosts-{key}")).unwrap_or_default());
        }
        let mut gate = Gate {
            worker: self,
            job,
            chain,
            session,
            runs: Vec::new(),
            amendments,
            new_tests: BTreeMap::new(),
        };
        match gate.run(site).await {
            Ok(()) => {
                gate.runs = gate.session.tolerated_setup.into_iter().chain(gate.runs).collect()
            }
            Err(Stop::SetupFailed(run)) => gate.runs.push(*run),
            Err(Stop::Error(error)) => return Err(error),
        }
        fail_point("checked");
        let times = gate.runs.iter().map(|run| self.time_of(&run.command));
        Ok(Checked::Ran {
            time: gate.session.setup_time + times.sum(),
            merged: gate.chain.merged(),
            runs: gate.runs,
            amendments: gate.amendments,
            new_tests: gate.new_tests,
        })
    }

    /// The commits that a check of `job` is about, each with its task. None if there is a conflict.
    pub fn merged(
        &self,
        job: &CheckJob,
        amendments: &Amendments,
    ) -> Result<Vec<(TaskId, CommitId)>> {
        Ok(self.chain(job, amendments)?.merged())
    }

    /// A later candidate that does not merge is left out.
    fn chain<'a>(&self, job: &'a CheckJob, amendments: &Amendments) -> Result<Chain<'a>> {
        let mut chain = Chain { commits: Vec::new(), tip: job.onto.clone(), unfinished: None };
        for candidate in &job.candidates {
            if let Some(commit) = &candidate.commit {
                let merge = self.repo.merge_work(&chain.tip, commit)?;
                let Amendment { patch, message } =
                    amendments.get(&candidate.task).cloned().unwrap_or_default();
                let is_first = chain.commits.is_empty();
                let is_locked = merge.stale_lockfiles.is_empty() || (is_first && !patch.is_empty());
                let is_whole = merge.conflicts.is_empty() && is_locked;
                if !is_whole && is_first {
                    return Ok(Chain { unfinished: Some(merge), ..chain });
                } else if !is_whole {
                    continue;
                }
                let tree = self.repo.apply(&merge.tree, &patch)?;
                let parents = candidate
                    .parents
                    .as_ref()
                    .map_or(vec![&chain.tip], |parents| parents.iter().collect());
                chain.tip = self.repo.commit(
                    &tree,
                    &parents,
                    message.as_ref().unwrap_or(&candidate.message),
                )?;
            }
            chain.commits.push((candidate, chain.tip.clone()));
        }
        Ok(chain)
    }
}

impl Chain<'_> {
    fn merged(&self) -> Vec<(TaskId, CommitId)> {
        self.commits
            .iter()
            .map(|(candidate, commit)| (candidate.task.clone(), commit.clone()))
            .collect()
    }
}

/// One job's way through the pre-commit hook and the checks. It stops at the first failure that gates.
struct Gate<'a> {
    worker: &'a Worker,
    job: &'a CheckJob,
    chain: Chain<'a>,
    session: CheckSession<'a>,
    runs: Vec<CheckRun>,
    amendments: Amendments,
    new_tests: BTreeMap<TaskId, NewTests>,
}

impl<'a> Gate<'a> {
    async fn run(&mut self, site: &Site) -> std::result::Result<(), Stop> {
        let (job, repo) = (self.job, &self.worker.repo);
        if let Some(hook) = &job.pre_commit {
            let run = self.run_hook(hook).await?;
            // Git never runs a hook with nothing staged, and one that lists the staged files may fail then.
            let is_excused = job.candidates.is_empty()
                && run.result.stops_the_work()
                && run.obstacles.is_empty()
                && repo.hook_reads_staged_files(&job.onto);
            if !is_excused && !self.record(run) {
                return Ok(());
            }
        }
        if let Some(hook) = &job.commit_msg
            && let Some(refusal) = self.run_message_hook(hook).await?
        {
            self.record(refusal);
            return Ok(());
        }
        let tip = self.chain.tip.clone();
        let mut projects = job.checks.clone();
        if job.detects_check {
            let detected = blocking(|| Ok(detect::detect(&repo.view(&tip)?, &site.folder)))?;
            projects.extend(detected.commands.checks);
        }
        let (staged, committed) = (
            Target::new(repo, View::Staged, &job.onto, &tip)?,
            Target::new(repo, View::Committed, &tip, &tip)?,
        );
        let mut checks = Vec::new();
        for own in self.chain.commits.iter().flat_map(|(candidate, _)| &candidate.checks) {
            let is_shared = projects.iter().any(|check| check.command == *own);
            checks.push((
                self.check(own, CheckKind::Strict, true),
                if is_shared { &committed } else { &staged },
            ));
        }
        // A command runs once, so its strict form must come first.
        projects.sort_by_key(|check| check.kind != CheckKind::Strict);
        for check in &projects {
            let gates = !job.is_advisory || check.kind == CheckKind::Strict;
            checks.push((self.check(&check.command, check.kind, gates), &committed));
        }
        // On the base, setup is worth trying even with nothing to check.
        if checks.is_empty() && job.reference == Reference::Base {
            self.session.prepare(&committed).await?;
        }
        let mut commands: HashSet<String> =
            self.runs.iter().map(|run| run.command.clone()).collect();
        checks.retain(|(check, _)| commands.insert(check.command.to_owned()));
        checks.sort_by_cached_key(|(check, _)| self.worker.is_slow(check));
        let is_lane = |(check, _): &&(Check, &Target)| {
            job.may_overlap
                && job.reference != Reference::Trial
                && self.worker.is_slow(check)
                && order::may_run_beside_others(check)
        };
        let (mut lanes, mut in_turn): (Vec<_>, Vec<_>) = checks.iter().partition(is_lane);
        if lanes.len() < 2 {
            in_turn.append(&mut lanes);
        }
        for (check, target) in in_turn {
            let mut run = self.session.judge(check, target).await?.run;
            if job.reference == Reference::Trial
                && !run.result.stops_the_work()
                && !self.notices_broken_code(check, target).await?
            {
                run.result = CheckResult::NoTests;
            }
            if !self.record(run) {
                return Ok(());
            }
        }
        if !lanes.is_empty() {
            for run in self.session.side_by_side(&lanes).await? {
                if !self.record(run) {
                    return Ok(());
                }
            }
        }
        if self.passes_inherited(&staged).await? {
            self.try_new_tests(&projects, &committed).await?;
        }
        Ok(())
    }

    async fn passes_inherited(&mut self, target: &Target) -> std::result::Result<bool, Stop> {
        let Some(Inherited { start, commands }) = self.job.inherited.as_deref() else {
            return Ok(true);
        };
        for command in commands {
            if self.runs.iter().any(|run| run.command == *command) {
                continue;
            }
            let check = self.check(command, CheckKind::Strict, true);
            let run = self.session.judge(&check, target).await?.run;
            if run.result.stops_the_work() {
                let start = Target::new(&self.worker.repo, View::Staged, start, start)?;
                let before = Check { unchanged: None, is_tried_again: false, ..check };
                // A later task may have outdated the check on purpose.
                if self.session.judge(&before, &start).await?.run.result.stops_the_work() {
                    continue;
                }
            }
            if !self.record(run) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn try_new_tests(
        &mut self,
        checks: &[ProjectCheck],
        target: &Target,
    ) -> std::result::Result<(), Stop> {
        let commits = self.chain.commits.clone();
        let parents =
            std::iter::once(&self.job.onto).chain(commits.iter().map(|(_, commit)| commit));
        let steps =
            commits.iter().zip(parents).filter(|((candidate, _), _)| candidate.tries_new_tests);
        let steps: Vec<Step> = steps
            .map(|((candidate, commit), parent)| Step { task: &candidate.task, parent, commit })
            .collect();
        for check in checks.iter().filter(|_| !steps.is_empty()) {
            let check = self.check(&check.command, check.kind, false);
            let found = self.session.try_new_tests(&check, target, &self.job.onto, &steps).await?;
            for (task, tests) in found {
                let all = self.new_tests.entry(task).or_default();
                all.count += tests.count;
                all.passing_before.extend(tests.passing_before);
            }
        }
        Ok(())
    }

    async fn notices_broken_code(
        &mut self,
        check: &Check<'_>,
        target: &Target,
    ) -> std::result::Result<bool, Stop> {
        let command = reading::on_broken_code(check.command);
        let log = self.worker.log(&crate::digest(&command), 0);
        let (finished, _) =
            self.session.run(&Check { command: &command, ..check.clone() }, target, log).await?;
        Ok(finished.exit != crate::shell::Exit::Passed)
    }

    fn check<'c>(&self, command: &'c str, kind: CheckKind, gates: bool) -> Check<'c>
    where
        'a: 'c,
    {
        Check {
            command,
            kind,
            reference: &self.job.reference,
            gates,
            is_tried_again: !self.job.is_part_of_failed_batch,
            must_pass_repeatedly: self
                .chain
                .commits
                .iter()
                .any(|(candidate, _)| candidate.has_flaked),
            unchanged: (self.chain.tip != self.job.onto).then(|| self.job.onto.clone()),
        }
    }

    /// Returns whether the job goes on.
    fn record(&mut self, run: CheckRun) -> bool {
        let goes_on = !run.result.stops_the_work();
        self.runs.push(run);
        goes_on
    }
}
