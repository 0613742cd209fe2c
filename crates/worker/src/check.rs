//! A check job: merges saved snapshots, and runs the checks on the merged tree.

use fs_err as fs;
use rota_core::job::{CheckJob, CheckResult, CheckRun, Checked, Site};
use rota_core::{CommitId, TaskId, detect};
use rota_sandbox::{Cell, fail_point};
use rota_workspace::{Purpose, Slot};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use crate::room::Setup;
use crate::shell::Finished;
use crate::{Result, Worker, blocking};

/// The candidates that merged, each as a commit on the one before.
struct Chain<'a> {
    merged: Vec<(TaskId, CommitId)>,
    tip: CommitId,
    own_checks: Vec<&'a String>,
}

/// A tree that is being checked. It is checked out only if some result is not known yet.
struct Bench<'a> {
    worker: &'a Worker,
    site: &'a Site,
    cancel: &'a CancellationToken,
    head: &'a CommitId,
    tree: String,
    /// A batch is halved when it fails, which tries it again anyway.
    retries: bool,
    place: Option<(Slot, Cell)>,
    /// A pass after a failed setup must not stand in for both later.
    remembers: bool,
}

enum Step<'a> {
    Setup(&'a Setup),
    Check(&'a str),
}

impl Worker {
    pub async fn check(
        &self,
        site: &Site,
        job: &CheckJob,
        cancel: &CancellationToken,
    ) -> Result<Checked> {
        let chain = match blocking(|| self.chain(job))? {
            Ok(chain) => chain,
            Err(files) => return Ok(Checked::Conflict { files }),
        };
        fail_point("merged");
        let detected = job
            .detects_check
            .then(|| {
                blocking(|| Ok(detect::detect(&self.repo.view(&chain.tip, &site.folder)).check))
            })
            .transpose()?
            .flatten();
        let mut commands: Vec<(&String, bool)> = Vec::new();
        let own = chain.own_checks.iter().map(|check| (*check, true));
        for (command, gates) in
            own.chain(detected.iter().chain(&job.checks).map(|check| (check, !job.is_advisory)))
        {
            if commands.iter().all(|(known, _)| *known != command) {
                commands.push((command, gates));
            }
        }
        let mut runs = Vec::new();
        // On the base, setup is worth trying even with nothing to check.
        if !commands.is_empty() || job.is_of_base {
            let tree = blocking(|| Ok(self.repo.tree_of(&chain.tip)?))?;
            let mut bench = Bench {
                worker: self,
                site,
                cancel,
                head: &job.onto,
                tree,
                retries: chain.merged.len() <= 1,
                place: None,
                remembers: true,
            };
            runs = bench.run_all(&commands, !job.is_advisory).await?;
        }
        fail_point("checked");
        Ok(Checked::Ran { merged: chain.merged, runs })
    }

    /// The commits that a check of `job` is about, each with its task. None if there is a conflict.
    pub fn merged(&self, job: &CheckJob) -> Result<Vec<(TaskId, CommitId)>> {
        Ok(self.chain(job)?.map(|chain| chain.merged).unwrap_or_default())
    }

    /// Fails with the files in conflict if the first candidate does not merge.
    fn chain<'a>(&self, job: &'a CheckJob) -> Result<std::result::Result<Chain<'a>, Vec<String>>> {
        let mut chain = Chain { merged: Vec::new(), tip: job.onto.clone(), own_checks: Vec::new() };
        for candidate in &job.candidates {
            if let Some(commit) = &candidate.commit {
                let merge = self.repo.merge(&chain.tip, commit)?;
                match (merge.conflicts.is_empty(), chain.merged.is_empty()) {
                    (true, _) => {
                        chain.tip =
                            self.repo.commit(&merge.tree, &[&chain.tip], &candidate.message)?
                    }
                    (false, true) => return Ok(Err(merge.conflicts)),
                    (false, false) => continue,
                }
            }
            chain.merged.push((candidate.task.clone(), chain.tip.clone()));
            chain.own_checks.extend(&candidate.checks);
        }
        Ok(Ok(chain))
    }
}

impl Bench<'_> {
    /// Stops at the first failure that gates.
    async fn run_all(
        &mut self,
        commands: &[(&String, bool)],
        setup_gates: bool,
    ) -> Result<Vec<CheckRun>> {
        let mut runs = Vec::new();
        let mut keep = |mut run: CheckRun, gates: bool| {
            if run.result == CheckResult::Failed && !gates {
                run.result = CheckResult::Tolerated;
            }
            let goes_on = run.result != CheckResult::Failed;
            runs.push(run);
            goes_on
        };
        let is_known = !commands.is_empty()
            && commands.iter().all(|(command, _)| self.known(command).is_some());
        let failed_setup = if is_known { None } else { self.check_out().await? };
        self.remembers = failed_setup.is_none();
        if failed_setup.is_none_or(|run| keep(run, setup_gates)) {
            for (command, gates) in commands {
                let run = match self.known(command) {
                    Some(run) => run,
                    None => self.attempt(Step::Check(command), *gates).await?,
                };
                if !keep(run, *gates) {
                    break;
                }
            }
        }
        Ok(runs)
    }

    /// Returns the run of setup, if it failed.
    async fn check_out(&mut self) -> Result<Option<CheckRun>> {
        let (worker, site) = (self.worker, self.site);
        let (slot, cell, setup) = blocking(|| {
            let mut slot = worker.acquire(Purpose::Check, "check", site)?;
            slot.check_out(&worker.repo, self.head, &self.tree)?;
            let (cell, setup) = (
                worker.cell(&slot, site, &site.grants, Purpose::Check)?,
                worker.due_setup(&slot, site)?,
            );
            Ok((slot, cell, setup))
        })?;
        self.place = Some((slot, cell));
        let Some(setup) = setup else { return Ok(None) };
        Ok(Some(self.attempt(Step::Setup(&setup), true).await?)
            .filter(|run| run.result == CheckResult::Failed))
    }

    fn key(&self, command: &str) -> String {
        hex::encode(&Sha256::digest(format!("{}\0{command}", self.tree))[..12])
    }

    /// A pass stands for good. A failure stands only until someone is to be blamed for it.
    fn known(&self, command: &str) -> Option<CheckRun> {
        let key = self.key(command);
        let passed = fs::read(self.worker.checks.join(format!("{key}.json")))
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        passed.or_else(|| {
            self.worker.failures.lock().ok()?.get(&key).filter(|_| !self.retries).cloned()
        })
    }

    async fn attempt(&self, step: Step<'_>, gates: bool) -> Result<CheckRun> {
        let command = match step {
            Step::Setup(setup) => &setup.command,
            Step::Check(command) => command,
        };
        let key = self.key(command);
        let mut failure =
            self.worker.failures.lock().ok().and_then(|mut failures| failures.remove(&key));
        loop {
            let finished =
                self.run_once(&step, &format!("{key}-{}.log", u8::from(failure.is_some()))).await?;
            let (output, log) = (finished.output, finished.log.display().to_string());
            let run =
                CheckRun { command: command.to_owned(), result: CheckResult::Failed, output, log };
            if finished.passed {
                // What a flaky check printed when it failed is the part worth reading.
                let passed = CheckRun { result: CheckResult::Passed, ..run };
                let run = failure
                    .map_or(passed, |failure| CheckRun { result: CheckResult::Flaky, ..failure });
                if self.remembers {
                    fs::write(
                        self.worker.checks.join(format!("{key}.json")),
                        serde_json::to_vec(&run).map_err(std::io::Error::from)?,
                    )?;
                }
                return Ok(run);
            }
            if failure.is_some() || !gates {
                return Ok(run);
            }
            if !self.retries {
                self.worker
                    .failures
                    .lock()
                    .iter_mut()
                    .for_each(|failures| drop(failures.insert(key.clone(), run.clone())));
                return Ok(run);
            }
            failure = Some(run);
        }
    }

    async fn run_once(&self, step: &Step<'_>, log: &str) -> Result<Finished> {
        let Some((slot, cell)) = &self.place else {
            unreachable!("the tree is checked out before anything runs")
        };
        match step {
            Step::Setup(setup) => {
                self.worker.set_up(setup, slot, self.site, cell, self.cancel).await
            }
            Step::Check(command) => {
                self.worker
                    .shell(
                        command,
                        slot,
                        self.site,
                        cell,
                        self.worker.checks.join(log),
                        self.cancel,
                    )
                    .await
            }
        }
    }
}
