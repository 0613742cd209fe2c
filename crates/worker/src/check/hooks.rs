//! Runs the project's `pre-commit` and `commit-msg` hooks on the commits of a check job.

use rota_core::check::CheckKind;
use rota_core::job::{CheckResult, CheckRun};
use rota_core::{CommitId, message};
use rota_workspace::Worktree;

use super::Gate;
use super::session::{Stop, Target, View};
use super::verdict::Verdict;
use crate::shell::Exit;
use crate::{Result, blocking, digest};

const REFUSED_MESSAGE: &str = "\nThe project's hook refuses your commit message. Report again, with a `commit` that it accepts.";

/// A message as the `commit-msg` hook leaves it, or the hook's run if it refuses the message.
type HookAnswer = std::result::Result<Option<String>, CheckRun>;

impl Gate<'_> {
    /// Gives each commit its message as the hook leaves it. Returns the hook's run if it refuses one.
    pub(super) async fn run_message_hook(
        &mut self,
        hook: &str,
    ) -> std::result::Result<Option<CheckRun>, Stop> {
        let (job, worker) = (self.job, self.worker);
        for (candidate, _) in
            self.chain.commits.clone().iter().filter(|(it, _)| it.commit.is_some())
        {
            let mut answer = self.put_to_hook(hook, &candidate.message).await?;
            // A sync's message is Rota's own, so no agent need be paid to reword it.
            if answer.is_err() && candidate.parents.is_some() {
                let example = blocking(|| Ok(worker.repo.last_subject()?))?;
                for other in message::wordings(&candidate.message, &example).iter().skip(1) {
                    if let accepted @ Ok(_) = self.put_to_hook(hook, other).await? {
                        answer = accepted;
                        break;
                    }
                }
            }
            match answer {
                Ok(message) => {
                    self.amendments.entry(candidate.task.clone()).or_default().message = message
                }
                Err(refusal) => return Ok(Some(refusal)),
            }
        }
        self.chain = blocking(|| worker.chain(job, &self.amendments))?;
        Ok(None)
    }

    async fn put_to_hook(
        &mut self,
        hook: &str,
        message: &str,
    ) -> std::result::Result<HookAnswer, Stop> {
        let (job, worker) = (self.job, self.worker);
        let script = Worktree::message_hook_script(hook, message);
        // A hook may add an id of its own, which must stay the same from the first check to the landing.
        let key = format!("message-{}", digest(&script));
        if let Some(message) = worker.recall(&key) {
            return Ok(Ok(message));
        }
        let target = Target::new(&worker.repo, View::Committing, &job.onto, &self.chain.tip)?;
        let check = self.check(&script, CheckKind::Strict, true);
        let (mut finished, _) = self.session.run(&check, &target, worker.log(&key, 0)).await?;
        if finished.exit != Exit::Passed {
            finished.output += REFUSED_MESSAGE;
            return Ok(Err(finished.into_run(hook, CheckResult::Failed)));
        }
        let message = self.session.last_worktree().map(Worktree::hooked_message).transpose()?;
        worker.remember(&key, &message)?;
        Ok(Ok(message))
    }

    /// Runs the hook once for all candidates. Only if it stages something is it run for each, to
    /// tell whose commit that belongs in.
    pub(super) async fn run_hook(&mut self, hook: &str) -> std::result::Result<CheckRun, Stop> {
        let (job, repo) = (self.job, &self.worker.repo);
        let check = self.check(hook, CheckKind::Strict, !job.is_advisory);
        let Verdict { mut run, staged } = self
            .session
            .judge(&check, &Target::new(repo, View::Committing, &job.onto, &self.chain.tip)?)
            .await?;
        if staged.is_empty() {
            return Ok(run);
        }
        let mut position = 0;
        while let Some((candidate, commit)) = self.chain.commits.get(position).cloned() {
            let parent = self.chain.commits[..position]
                .last()
                .map_or(&job.onto, |(_, commit)| commit)
                .clone();
            position += 1;
            let verdict = self
                .session
                .judge(&check, &Target::new(repo, View::Committing, &parent, &commit)?)
                .await?;
            run = verdict.run;
            let objections = blocking(|| self.objections_to(&verdict.staged, &parent, &commit))?;
            if !objections.is_empty() {
                run.result = CheckResult::Failed;
                run.output += &format!(
                    "\nThe hook staged what nobody would be asked about: {}",
                    objections.join("; ")
                );
            }
            if run.result.stops_the_work() {
                break;
            }
            self.amendments.entry(candidate.task.clone()).or_default().patch.extend(verdict.staged);
            self.chain = blocking(|| self.worker.chain(job, &self.amendments))?;
        }
        Ok(run)
    }

    /// What `patch` adds to `commit` that would have needed the person's approval there.
    fn objections_to(
        &self,
        patch: &[u8],
        parent: &CommitId,
        commit: &CommitId,
    ) -> Result<Vec<String>> {
        let repo = &self.worker.repo;
        let (own, tree) = (repo.changes(parent, commit)?, repo.apply(commit, patch)?);
        let mut objections = repo.hazards(commit, &tree)?;
        for staged in repo.changes(commit, &tree)? {
            if self.job.protected.contains(&staged.path)
                && own.iter().all(|change| change.path != staged.path)
            {
                objections.push(format!("{} is protected", staged.path));
            }
        }
        Ok(objections)
    }
}
