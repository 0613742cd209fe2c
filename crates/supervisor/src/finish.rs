//! Handing a run's work to the person as a merge.

use rota_core::board::{Board, RunState};
use rota_core::config::MergeStyle;
use rota_core::job::{CheckJob, CheckRun, Checked, FileChange, Reference};
use rota_core::text::count;
use rota_core::{Problem, RunId, detect, message};
use rota_workspace::{Handover, Repo};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::lock::RunLock;
use crate::{Error, Fate, Home, HostTools, Result, clock, host_tools};

#[derive(Debug, Default, Serialize)]
pub struct Merged {
    /// The checkout had the work already.
    pub was_there: bool,
    pub changes: Vec<FileChange>,
    pub checks: Vec<CheckRun>,
    /// `None` for a detached HEAD, or a folder that is no repository.
    pub into: Option<String>,
    pub warnings: Vec<String>,
}

pub struct MergeOptions {
    /// Allows the landed part of an unfinished run.
    pub is_partial: bool,
    pub is_confined: bool,
    pub style: MergeStyle,
    /// The person's own message for a squash.
    pub message: Option<String>,
}

/// Names the files that were the person's own, untracked, until `--include-dirty` took them in.
pub(crate) fn untracked_warning(repo: &Repo) -> Result<Option<String>> {
    let files = repo.swept_in()?;
    let warning =
        format!("the run's branch commits these files, which were untracked: {}", files.join(", "));
    Ok((!files.is_empty()).then_some(warning))
}

impl Home {
    /// Checks the merged tree, then updates the person's checkout, or changes nothing.
    pub fn merge(&mut self, run: &RunId, options: &MergeOptions) -> Result<Merged> {
        let (_lock, mut board, repo) = self.take_finished(run, options.is_partial)?;
        let squash_message = || {
            let message =
                message::of_squash(board.run(), board.tasks(), options.message.as_deref());
            if options.message.is_some() {
                repo.checkout().put_to_hook(&message)
            } else {
                repo.checkout().accepted_message(&message, &repo.last_subject()?)
            }
        };
        let Some(handover) = repo.prepare_handover(options.style, &squash_message)? else {
            return Ok(Merged { was_there: true, ..Merged::default() });
        };
        let checks = self.check_merge(&board, &repo, &handover, options.is_confined)?;
        let before = handover.before.as_ref().unwrap_or(&board.run().base);
        let (into, mut warnings) = (repo.checkout().current_branch()?, Vec::new());
        if into.is_none() && repo.checkout().common_dir.is_some() {
            warnings.push("HEAD is detached, so the merge is on no branch".to_owned());
        }
        if let left @ 1.. = repo.left_behind(&handover)? {
            let branch = repo.start_branch().map(|name| format!(", on {name}")).unwrap_or_default();
            warnings.push(format!(
                "only the run's own commits are merged, without {} that the run started from{branch}",
                count(left, "commit")
            ));
        }
        warnings.extend(untracked_warning(&repo)?);
        let merged = Merged {
            changes: repo.changes(before, &handover.commit)?,
            checks,
            into,
            warnings,
            was_there: false,
        };
        repo.hand_over(&handover)?;
        board.adopt_signed(repo.tip()?);
        // Merging into the run's own branch only brings that branch up to date.
        if board.run().state == RunState::Done && merged.into.as_ref() != Some(&board.run().branch)
        {
            self.set_fate(run, Fate::Merged, &board.run().tip)?;
        }
        board.notice(format!(
            "merged {} into {}",
            count(merged.changes.len(), "file"),
            merged.into.as_deref().unwrap_or("the checkout")
        ));
        clock::commit(&mut self.store, &mut board, &[])?;
        Ok(merged)
    }

    pub(crate) fn take_finished(
        &self,
        run: &RunId,
        is_partial: bool,
    ) -> Result<(RunLock, Board, Repo)> {
        let lock = RunLock::take(self, run)?;
        let (mut board, repo) = (self.store.board(run)?, self.repo(run)?);
        if board.run().jobs.is_landing() || (board.run().state != RunState::Done && !is_partial) {
            let hint = if board.run().jobs.is_landing() {
                "finish it with `rota resume`"
            } else {
                "`rota status` shows what it needs; `--partial` takes what has landed"
            };
            return Err(Error::Refused(Problem::new(format!("run {run} is not done")).hint(hint)));
        }
        clock::tick(&self.store, &mut board)?;
        board.adopt_tip(repo.take_persons_commits()?);
        if board.run().tip == board.run().base {
            let others = self.store.runs(Some(&repo.checkout().root.to_string_lossy()), 100)?;
            let other = others.iter().find(|other| other.run.tip != other.run.base);
            let hint =
                other.map(|other| format!("the latest run that did is `--run {}`", other.run.id));
            return Err(Error::Refused(Problem {
                hint,
                ..Problem::new(format!("run {run} has changed nothing"))
            }));
        }
        Ok((lock, board, repo))
    }

    fn check_merge(
        &self,
        board: &Board,
        repo: &Repo,
        handover: &Handover,
        is_confined: bool,
    ) -> Result<Vec<CheckRun>> {
        let (run, commit) = (board.run(), &handover.commit);
        let job = board.check_of_merge(commit.clone());
        if run.checks().is_empty()
            && job.inherited.is_none()
            && (!job.detects_check
                || detect::detect(&repo.view(commit)?, &run.folder).commands.checks.is_empty())
        {
            return Ok(Vec::new());
        }
        let worker =
            HostTools::for_checks(self, &repo.checkout().root, &run.settings, is_confined)?
                .into_worker(self, run)?;
        let check = |job: &CheckJob| -> Result<Vec<CheckRun>> {
            let (site, cancel) = (run.site(), CancellationToken::new());
            match host_tools::runtime()?.block_on(worker.check(&site, job, &cancel))? {
                Checked::Ran { runs, .. } => Ok(runs),
                _ => unreachable!("with no candidate there is no conflict"),
            }
        };
        let mut runs = check(&job)?;
        // A test that the person's own later commits have turned red is not the run's fault.
        if let Some(theirs) = handover.before.as_ref().filter(|it| **it != run.base)
            && runs.iter().any(|run| run.result.stops_the_work() && run.tests.is_some())
        {
            runs = check(&CheckJob { reference: Reference::Commit(theirs.clone()), ..job })?;
        }
        match runs.iter().find(|run| run.result.stops_the_work()) {
            Some(failed) => {
                let problem = Problem::new(format!(
                    "`{}` fails on the merged tree:\n{}",
                    failed.command,
                    failed.output.trim_end()
                ));
                Err(Error::Refused(
                    problem.hint("nothing was changed; `rota sync` has an agent fix that"),
                ))
            }
            None => Ok(runs),
        }
    }
}
