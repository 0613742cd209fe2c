//! Handing a run's work to the person: as a merge, or as a pull request.

use std::io::Write;
use std::process::{Command, Stdio};

use rota_core::board::{Board, RunState};
use rota_core::job::{CheckRun, Checked, FileChange};
use rota_core::text::{count, inert};
use rota_core::{Problem, RunId, detect, handoff};
use rota_workspace::Repo;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::lock::RunLock;
use crate::{Error, Home, HostTools, Result, clock, host_tools};

#[derive(Debug, Default, Serialize)]
pub struct Merged {
    /// Empty if the checkout had the work already.
    pub changes: Vec<FileChange>,
    pub checks: Vec<CheckRun>,
    /// `None` for a detached HEAD, or a folder that is no repository.
    pub into: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct PullRequest {
    pub url: String,
    pub warnings: Vec<String>,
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
    /// `is_partial` allows the landed part of an unfinished run.
    pub fn merge(&mut self, run: &RunId, is_partial: bool, is_confined: bool) -> Result<Merged> {
        let (_lock, mut board, repo) = self.take_finished(run, is_partial)?;
        let Some(handover) = repo.prepare_handover()? else { return Ok(Merged::default()) };
        let checks = self.check_commit(&board, &repo, &handover.commit, is_confined)?;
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
        let merged =
            Merged { changes: repo.changes(before, &handover.commit)?, checks, into, warnings };
        repo.hand_over(&handover)?;
        board.adopt_signed(repo.tip()?);
        board.notice(format!(
            "merged {} into {}",
            count(merged.changes.len(), "file"),
            merged.into.as_deref().unwrap_or("the checkout")
        ));
        clock::commit(&mut self.store, &mut board, &[])?;
        Ok(merged)
    }

    /// Pushes the branch, and opens a pull request for it with `gh`.
    pub fn pull_request(
        &mut self,
        run: &RunId,
        is_partial: bool,
        remote: Option<&str>,
        options: &[String],
    ) -> Result<PullRequest> {
        let (_lock, mut board, repo) = self.take_finished(run, is_partial)?;
        let refused =
            |message: String, hint: &str| Error::Refused(Problem::new(message).hint(hint));
        let gh = which::which("gh").map_err(|_| {
            refused(
                "`gh` is not installed".to_owned(),
                "install GitHub's CLI, and run `gh auth login`",
            )
        })?;
        repo.push(remote)?;
        board.adopt_signed(repo.tip()?);

        let mut command = Command::new(gh);
        command.current_dir(&repo.checkout().root).args(["pr", "create", "--body-file", "-"]);
        command
            .arg(format!("--head={}", board.run().branch))
            .arg(format!("--title={}", inert(&board.run().title)));
        command.args(repo.start_branch().map(|branch| format!("--base={branch}"))).args(options);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        // If `gh` gives up before it reads this, its own message says why.
        let _ = child.stdin.take().map(|mut stdin| {
            stdin.write_all(handoff::pull_request(board.run(), board.tasks()).as_bytes())
        });
        let output = child.wait_with_output()?;
        let said = String::from_utf8_lossy(if output.status.success() {
            &output.stdout
        } else {
            &output.stderr
        })
        .trim()
        .to_owned();
        // The push has brought a pull request that was open already up to date.
        if !output.status.success() && !said.contains("already exists") {
            return Err(refused(
                format!("the branch is pushed, but `gh` failed: {said}"),
                "fix that, and run `rota pr` again",
            ));
        }
        let url = said.split_whitespace().last().unwrap_or_default().to_owned();
        board.notice(format!("pull request: {url}"));
        clock::commit(&mut self.store, &mut board, &[])?;
        Ok(PullRequest { url, warnings: untracked_warning(&repo)?.into_iter().collect() })
    }

    fn take_finished(&self, run: &RunId, is_partial: bool) -> Result<(RunLock, Board, Repo)> {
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

    fn check_commit(
        &self,
        board: &Board,
        repo: &Repo,
        commit: &rota_core::CommitId,
        is_confined: bool,
    ) -> Result<Vec<CheckRun>> {
        let run = board.run();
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
        let checked = host_tools::runtime()?.block_on(worker.check(
            &run.site(),
            &job,
            &CancellationToken::new(),
        ))?;
        let Checked::Ran { runs, .. } = checked else {
            unreachable!("with no candidate there is no conflict")
        };
        match runs.iter().find(|run| run.result.stops_the_work()) {
            Some(failed) => {
                let problem = Problem::new(format!(
                    "`{}` fails on the merged tree:\n{}",
                    failed.command,
                    failed.output.trim_end()
                ));
                Err(Error::Refused(problem.hint(format!(
                    "nothing was changed; merge your branch into {}, then `rota revise`",
                    run.branch
                ))))
            }
            None => Ok(runs),
        }
    }
}
