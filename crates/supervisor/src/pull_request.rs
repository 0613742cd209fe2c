//! Pushes a run's branch, and opens or updates its pull request.

use rota_core::board::Board;
use rota_core::forge::{Description, Following, PullState};
use rota_core::text::{count, inert, some_of};
use rota_core::{CommitId, Problem, RunId};
use rota_workspace::{Repo, read_json, write_json};
use serde::{Deserialize, Serialize};

use crate::finish::untracked_warning;
use crate::forge::{self, Forge, NewPull};
use crate::{Error, Home, Result, clock};

const FILE: &str = "pull-request.json";

#[derive(Default)]
pub struct PullOptions {
    /// Allows the landed part of an unfinished run.
    pub is_partial: bool,
    pub remote: Option<String>,
    pub base: Option<String>,
    /// For the forge's own program.
    pub others: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct PullRequest {
    pub url: String,
    pub warnings: Vec<String>,
}

/// What a run's folder keeps of its pull request.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Opened {
    pub url: String,
    pub push_remote: String,
    pub base_remote: String,
    pub base_repository: Option<String>,
    pub following: Following,
}

impl Home {
    pub fn pull_request(&mut self, run: &RunId, options: &PullOptions) -> Result<PullRequest> {
        let (_lock, mut board, repo) = self.take_finished(run, options.is_partial)?;
        let forge = forge::of(&repo.checkout().root)?;
        let mut warnings = Vec::from_iter(untracked_warning(&repo)?);
        let earlier = self.opened(run)?;
        let pull = earlier.as_ref().and_then(|opened| forge.pull(&opened.url).ok());
        if let Some((opened, pull)) = earlier.as_ref().zip(pull.as_ref())
            && pull.state == PullState::Merged
            && repo.is_part_of(&pull.head)?
        {
            return Err(Error::Refused(Problem::new(format!(
                "{} is merged, with all of the run's work",
                opened.url
            ))));
        }
        if repo.is_abandoned() {
            warnings.push(format!(
                "you have renamed or deleted {}, so it is pushed as the run left it, with no later commit of yours",
                board.run().branch
            ));
        }
        if let Some(Opened { push_remote, .. }) = &earlier
            && let Some(theirs) = repo.fetch(push_remote, &board.run().branch, true)?
            && follow_rewrite(&mut board, &repo, &theirs)?
        {
            warnings.push(format!(
                "someone has rewritten the branch on {push_remote}, so the run goes on from their version"
            ));
        }
        if let Some(opened) =
            earlier.as_ref().filter(|_| pull.is_some_and(|pull| pull.state == PullState::Open))
        {
            self.push(&mut board, &repo, &opened.push_remote)?;
            describe(&*forge, opened, &board)?;
            return Ok(PullRequest { url: opened.url.clone(), warnings });
        }

        let route = repo.route(options.remote.as_deref(), options.base.as_deref())?;
        let unpushed = repo.unpushed_start()?;
        if !unpushed.is_empty() {
            warnings.push(format!(
                "the branch also has {} that the run started from and that you had not pushed: {}",
                count(unpushed.len(), "commit"),
                some_of(unpushed.iter().map(|subject| inert(subject)))
            ));
        }
        self.push(&mut board, &repo, &route.push_remote)?;
        let fork = route
            .push_repository
            .as_ref()
            .filter(|own| route.base_repository.as_ref().is_some_and(|base| base != *own));
        let description =
            Description::new(board.run(), board.tasks(), route.base_repository.as_deref());
        let (url, was_open) = forge.open(&NewPull {
            title: &inert(&board.run().title),
            body: &description.fill(repo.checkout().pull_request_template().as_deref()),
            branch: &board.run().branch,
            fork: fork.and_then(|repository| repository.split('/').next()),
            base: route.base.as_deref(),
            options: &options.others,
        })?;
        let opened = Opened {
            following: earlier
                .filter(|it| it.url == url)
                .map(|it| it.following)
                .unwrap_or_default(),
            url: url.clone(),
            push_remote: route.push_remote,
            base_remote: route.base_remote,
            base_repository: route.base_repository,
        };
        self.save_opened(run, &opened)?;
        if was_open && let Err(error) = describe(&*forge, &opened, &board) {
            warnings.push(format!(
                "the pull request has the new commits, but not the new text: {error}"
            ));
        }
        board.notice(format!("pull request: {url}"));
        clock::commit(&mut self.store, &mut board, &[])?;
        Ok(PullRequest { url, warnings })
    }

    /// For the holder of the run's lock.
    pub(crate) fn push(&mut self, board: &mut Board, repo: &Repo, remote: &str) -> Result<()> {
        let pushed = repo.push(remote);
        board.adopt_signed(repo.tip()?);
        clock::commit(&mut self.store, board, &[])?;
        Ok(pushed?)
    }

    pub fn has_pull_request(&self, run: &str) -> bool {
        self.run_folder(run).join(FILE).exists()
    }

    /// The address of the pull request that was opened for the run.
    pub fn pull_request_url(&self, run: &str) -> Option<String> {
        Some(self.opened(run).ok()??.url)
    }

    pub(crate) fn opened(&self, run: &str) -> Result<Option<Opened>> {
        Ok(read_json(&self.run_folder(run).join(FILE))?)
    }

    pub(crate) fn save_opened(&self, run: &str, opened: &Opened) -> Result<()> {
        Ok(write_json(&self.run_folder(run).join(FILE), opened)?)
    }
}

/// Goes on from `theirs` if that is a rewritten version of what the run pushed. Returns whether it is.
pub(crate) fn follow_rewrite(board: &mut Board, repo: &Repo, theirs: &CommitId) -> Result<bool> {
    let is_rewritten = repo.follow_rewrite(theirs)?;
    if is_rewritten {
        board.adopt_rewrite(theirs.clone(), repo.base_below(theirs)?);
    }
    Ok(is_rewritten)
}

/// Brings Rota's parts of the pull request's text up to date.
pub(crate) fn describe(forge: &dyn Forge, opened: &Opened, board: &Board) -> Result<()> {
    let old = forge.pull(&opened.url)?.body;
    let new = Description::new(board.run(), board.tasks(), opened.base_repository.as_deref())
        .update(&old);
    if new != old {
        forge.set_body(&opened.url, &new)?;
    }
    Ok(())
}
