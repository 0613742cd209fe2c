//! Runs each command of a check job in what amounts to a fresh clone, after setup.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use rota_core::CommitId;
use rota_core::check::CheckKind;
use rota_core::detect::Files;
use rota_core::job::{CheckResult, CheckRun, Reference, Site};
use rota_core::results::Results;
use rota_sandbox::SandboxSpec;
use rota_workspace::{Purpose, Repo, Worktree};
use tokio_util::sync::CancellationToken;

use super::reading;
use super::verdict::Check;
use crate::shell::{Exit, Finished};
use crate::{Error, Worker, blocking, digest};

/// What a command runs on.
pub(super) struct Target {
    pub head: CommitId,
    pub tree: String,
    pub view: View,
}

/// How git shows the change to a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum View {
    /// As `HEAD`, which is how a fresh clone has it. For the project's checks.
    Committed,
    /// As staged, so that the check of a task or a role can ask git which files it is about.
    Staged,
    /// As staged for the pre-commit hook, which may stage more.
    Committing,
}

/// Why no further command of the job runs.
pub(super) enum Stop {
    SetupFailed(Box<CheckRun>),
    Error(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub(super) struct CheckSession<'a> {
    pub worker: &'a Worker,
    pub site: &'a Site,
    pub cancel: &'a CancellationToken,
    /// It is taken at the first command whose result is not known, for the setup with this key.
    worktree: Option<(String, Worktree)>,
    /// A digest of what its commands depend on, beside their trees.
    pub surroundings: String,
    /// How long the setups have taken that any change of the tree calls for.
    pub setup_time: Duration,
    tolerates_setup: bool,
    /// The setup that failed, in a job that goes on without it.
    pub tolerated_setup: Option<CheckRun>,
}

impl Target {
    pub fn new(repo: &Repo, view: View, head: &CommitId, commit: &CommitId) -> Result<Self, Stop> {
        Ok(Self { view, head: head.clone(), tree: repo.tree_of(commit)? })
    }
}

impl<'a> CheckSession<'a> {
    pub fn new(
        worker: &'a Worker,
        site: &'a Site,
        tolerates_setup: bool,
        cancel: &'a CancellationToken,
    ) -> crate::Result<Self> {
        let surroundings = blocking(|| worker.surroundings_of_checks(site))?;
        Ok(Self {
            worker,
            site,
            cancel,
            worktree: None,
            surroundings,
            setup_time: Duration::ZERO,
            tolerates_setup,
            tolerated_setup: None,
        })
    }

    /// Returns how the command ended, and the patch of what a hook that passed has staged.
    pub async fn run(
        &mut self,
        check: &Check<'_>,
        target: &Target,
        log: PathBuf,
    ) -> Result<(Finished, Vec<u8>), Stop> {
        let (worker, site, cancel, command) = (self.worker, self.site, self.cancel, check.command);
        let (worktree, sandbox) = self.prepare(target).await?;
        if *check.reference == Reference::Base {
            worker.base_is_set_up.notify_waiters();
        }
        let script = if target.view == View::Committing {
            blocking(|| Ok(worktree.install_hooks(&worker.repo)?))?;
            format!("({command}) && {}", Worktree::staged_patch_script(&target.tree))
        } else {
            reading::thorough(command)
        };
        // File times come from a coarser clock than the system's, so the start is a file's time too.
        let start =
            fs_err::File::create(worktree.path().join("started"))?.metadata()?.modified()?;
        let began = Instant::now();
        let mut finished = worker.shell(&script, worktree, site, &sandbox, log, cancel).await?;
        if finished.exit != Exit::TimedOut && target.view != View::Committing {
            worker.remember_time(command, began.elapsed())?;
        }
        if target.view != View::Committing && finished.exit != Exit::TimedOut {
            let read =
                blocking(|| worker.read_results(check, target, worktree, site, &finished, start))?;
            finished.results = read.map(Arc::new);
        }
        finished.output = finished.output.replace(&format!("{}\n", reading::LAST_COMMAND), "");
        let staged = if target.view == View::Committing && finished.exit == Exit::Passed {
            worktree.staged_patch()?
        } else {
            Vec::new()
        };
        Ok((finished, staged))
    }

    /// A worktree that holds the setup for `key`, if one is free, or else one that can take it.
    pub fn worktree(&mut self, key: &str) -> crate::Result<&mut Worktree> {
        self.take_worktree(key)
            .map(|worktree| &mut self.worktree.insert((key.to_owned(), worktree)).1)
    }

    fn take_worktree(&mut self, key: &str) -> crate::Result<Worktree> {
        if let Some((_, worktree)) = self.worktree.take().filter(|(held, _)| held == key) {
            return Ok(worktree);
        }
        let base = self.worker.key_of_base(self.site)?;
        blocking(|| Ok(self.worker.pool.acquire_for_setup(key, base.as_deref())?))
    }

    pub fn last_worktree(&self) -> Option<&Worktree> {
        self.worktree.as_ref().map(|(_, worktree)| worktree)
    }

    /// Lets another session have its worktree.
    pub fn release(&mut self) {
        self.worktree = None;
    }

    /// Checks `target` out, and runs setup unless what it made is still there, or can be copied.
    pub async fn prepare(&mut self, target: &Target) -> Result<(&Worktree, SandboxSpec), Stop> {
        let (worker, site, start) = (self.worker, self.site, Instant::now());
        let setup = blocking(|| worker.setup_for(site, &target.tree))?;
        let key = setup.as_ref().map_or(&self.surroundings, |setup| &setup.key).clone();
        let _turn = worker.turn_at(&key).await;
        let worktree = self.take_worktree(&key)?;
        let (key, worktree) = self.worktree.insert((key, worktree));
        let key = &*key;
        let log = |attempt: u32| worker.checks.join(format!("setup-{}-{attempt}.log", digest(key)));
        let mut attempt = 0;
        loop {
            attempt += 1;
            let (is_set_up, sandbox) = blocking(|| {
                // Making a sandbox writes settings to the home folder, which the restore must see.
                let sandbox = |worktree: &Worktree| {
                    worker.sandbox_for(worktree, site, &site.grants, Purpose::Check)
                };
                let before = sandbox(worktree);
                let is_set_up = worktree.restore(&worker.repo, &target.head, &target.tree, key)?;
                Ok((is_set_up, if is_set_up { before? } else { sandbox(worktree)? }))
            })?;
            if is_set_up {
                return Ok((worktree, sandbox));
            }
            let Some(setup) = &setup else {
                blocking(|| Ok(worktree.record_check_setup(Some(key))?))?;
                return Ok((worktree, sandbox));
            };
            if attempt == 1 && blocking(|| worker.copy_setup(setup, worktree, Purpose::Check))? {
                blocking(|| Ok(worktree.record_check_setup(Some(key))?))?;
                return Ok((worktree, sandbox));
            }
            let finished = match worker.hang_of(key) {
                Some(known) => known,
                None => {
                    let sandbox = worker.setup_sandbox(&sandbox, site, setup)?;
                    worker
                        .shell(&setup.command, worktree, site, &sandbox, log(attempt), self.cancel)
                        .await?
                }
            };
            blocking(|| {
                Ok(worktree.record_check_setup((finished.exit == Exit::Passed).then_some(key))?)
            })?;
            worker.note_setup(key);
            match finished.exit {
                Exit::Passed => {
                    worker.remember(&format!("hosts-{key}"), &*worker.setup_hosts())?;
                    self.setup_time +=
                        setup.tree.as_ref().map_or(Duration::ZERO, |_| start.elapsed());
                    return Ok((worktree, sandbox));
                }
                // A download can fail by chance.
                Exit::Failed if attempt == 1 && !self.tolerates_setup => continue,
                Exit::Failed => {}
                Exit::TimedOut => worker.remember_failure(key, &finished),
            }
            if !self.tolerates_setup {
                return Err(Stop::SetupFailed(Box::new(
                    finished.into_run(&setup.command, CheckResult::Failed),
                )));
            }
            self.tolerated_setup = Some(finished.into_run(&setup.command, CheckResult::Tolerated));
            return Ok((worktree, sandbox));
        }
    }
}

impl Worker {
    /// Runs the setup of `commit` in a check's worktree. If it fails, there is nothing to share.
    pub(crate) async fn set_up_for_checks(
        &self,
        site: &Site,
        commit: &CommitId,
        cancel: &CancellationToken,
    ) -> crate::Result<()> {
        let mut session = CheckSession::new(self, site, true, cancel)?;
        let target = Target {
            view: View::Committed,
            head: commit.clone(),
            tree: self.repo.tree_of(commit)?,
        };
        match session.prepare(&target).await {
            Err(Stop::Error(error)) => Err(error),
            Ok(_) | Err(Stop::SetupFailed(_)) => Ok(()),
        }
    }

    fn read_results(
        &self,
        check: &Check<'_>,
        target: &Target,
        worktree: &Worktree,
        site: &Site,
        finished: &Finished,
        start: SystemTime,
    ) -> crate::Result<Option<Results>> {
        let (output, tree) = (fs_err::read_to_string(&finished.log)?, worktree.tree());
        if check.command.contains("&&")
            && finished.exit != Exit::Passed
            && !output.contains(reading::LAST_COMMAND)
        {
            return Ok(None);
        }
        // A name must be the same in every worktree.
        let folder = format!("{}/", tree.join(&site.folder).components().as_path().display());
        let output = output.replace(&folder, "");
        let mut reports = reading::junit_files(&[&tree, &worktree.temp()], start);
        reports.iter_mut().for_each(|report| *report = report.replace(&folder, ""));
        let tests = Results::of_tests(&output, &reports);
        if tests.is_some() || check.kind != CheckKind::Optional || finished.exit == Exit::Passed {
            return Ok(tests);
        }
        // A tool may name a file from any folder that it runs in.
        let files = self.repo.view(&target.tree)?;
        let endings = files.paths().iter().flat_map(|path| {
            path.match_indices(['/', ' '])
                .map(|(slash, _)| &path[slash + 1..])
                .chain([path.as_str()])
        });
        let endings: std::collections::HashSet<&str> = endings.collect();
        Ok(Results::of_findings(&output, |path| endings.contains(path)))
    }
}
