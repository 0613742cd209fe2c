//! Stays with a run's pull request: its CI, its comments, its base and others' commits.

use std::collections::HashMap;
use std::time::Duration;

use rota_core::board::{Board, Command, RunState};
use rota_core::forge::{Comment, Pull, PullState, Step, ci_brief};
use rota_core::text::count;
use rota_core::{CommitId, Problem, RunId};
use rota_sandbox::files::remove;
use rota_workspace::Repo;

use crate::forge::{self, Forge};
use crate::lock::RunLock;
use crate::pull_request::{Opened, describe, follow_rewrite};
use crate::{Error, Home, Result, clock};

/// While this file is in a run's folder, whoever supervises the run follows its pull request too.
const MARK: &str = "followed";
/// The folder of the lock that a follower holds. It holds the run's own only while it acts.
const FOLLOWER: &str = "follower";

const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// A look takes six requests, so an idle follower makes 180 an hour, of the 5,000 that GitHub allows.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// A forge can refuse a push by mistake, but a hook or a rule will do so every time.
const PUSH_RETRIES: u32 = 2;

pub enum Turn {
    /// The run has work to do.
    Work,
    Wait(Duration),
    Ended(PullState),
    /// This CI job still fails after its last round.
    GaveUp(String),
}

pub struct Follower {
    run: RunId,
    forge: Box<dyn Forge>,
    opened: Opened,
    /// By login, whether that person can write to the repository.
    writers: HashMap<String, bool>,
    /// The commit that this process has last pushed.
    pushed: Option<CommitId>,
    refused_pushes: u32,
    wait: Duration,
    /// What the person has yet to be shown.
    pub news: Vec<String>,
    _lock: RunLock,
}

impl Home {
    pub fn is_followed(&self, run: &str) -> bool {
        self.run_folder(run).join(MARK).exists()
    }

    pub fn has_follower(&self, run: &str) -> bool {
        RunLock::is_held(&self.run_folder(run).join(FOLLOWER))
    }

    pub fn set_followed(&self, run: &str, is_followed: bool) -> Result<()> {
        let mark = self.run_folder(run).join(MARK);
        Ok(if is_followed { fs_err::write(mark, "") } else { remove(&mark) }?)
    }
}

impl Follower {
    pub fn new(home: &Home, run: &RunId) -> Result<Self> {
        let lock = RunLock::try_take(&home.run_folder(run).join(FOLLOWER))?
            .ok_or_else(|| Error::Supervised(run.clone()))?;
        let opened = home.opened(run)?.ok_or_else(|| {
            Problem::new(format!("run {run} has no pull request")).hint("open one with `rota pr`")
        })?;
        let forge = forge::of(&home.repo(run)?.checkout().root)?;
        Ok(Self {
            run: run.clone(),
            forge,
            opened,
            writers: HashMap::new(),
            pushed: None,
            refused_pushes: 0,
            wait: SHORTEST_WAIT,
            news: Vec::new(),
            _lock: lock,
        })
    }

    pub fn url(&self) -> &str {
        &self.opened.url
    }

    /// Looks once, and does what needs no agent.
    pub fn turn(&mut self, home: &mut Home) -> Result<Turn> {
        let turn = match self.look(home) {
            Ok(Some(turn)) => {
                (self.wait, self.refused_pushes) = (SHORTEST_WAIT, 0);
                return Ok(turn);
            }
            Ok(None) | Err(Error::Supervised(_)) => Turn::Wait(self.wait),
            Err(Error::Forge(forge::Error::RateLimit(wait))) => {
                self.news.push(format!(
                    "the forge's rate limit is reached, so the next look is in {} s",
                    wait.as_secs()
                ));
                Turn::Wait(wait.max(SHORTEST_WAIT))
            }
            Err(error @ Error::Workspace(rota_workspace::Error::PushRefused(_)))
                if self.refused_pushes < PUSH_RETRIES =>
            {
                self.refused_pushes += 1;
                self.news.push(format!("{error}; it is tried again in {} s", self.wait.as_secs()));
                Turn::Wait(self.wait)
            }
            // The network or the forge may be down for a while.
            Err(
                error @ (Error::Forge(forge::Error::Passing(_) | forge::Error::Unreadable(_))
                | Error::Workspace(
                    rota_workspace::Error::Git { .. } | rota_workspace::Error::OthersCommits { .. },
                )),
            ) => {
                self.news.push(format!("{error}; it is tried again in {} s", self.wait.as_secs()));
                Turn::Wait(self.wait)
            }
            Err(error) => return Err(error),
        };
        self.wait = (self.wait * 3 / 2).min(LONGEST_WAIT);
        Ok(turn)
    }

    /// `None` if there is nothing to do.
    fn look(&mut self, home: &mut Home) -> Result<Option<Turn>> {
        // A look that fails halfway must leave nothing marked as dealt with.
        if let Some(opened) = home.opened(&self.run)? {
            self.opened = opened;
        }
        let pull = self.forge.pull(self.url())?;
        if pull.state != PullState::Open {
            home.set_followed(&self.run, false)?;
            home.note_merge_on_forge(&self.run, &pull)?;
            return Ok(Some(Turn::Ended(pull.state)));
        }
        let lock = RunLock::take(home, &self.run)?;
        let (mut board, repo) = (home.store.board(&self.run)?, home.repo(&self.run)?);
        if board.run().state != RunState::Done {
            return Ok(Some(Turn::Work));
        }
        if repo.has_private_commits(&pull.head)? {
            self.news.push(format!(
                "it waits, since you have commits on {}; `rota pr` pushes them",
                board.run().branch
            ));
            return Ok(None);
        }
        clock::tick(&home.store, &mut board)?;
        board.adopt_tip(repo.take_persons_commits()?);
        let turn = self.act(home, &mut board, &repo, &pull)?;
        if matches!(turn, Some(Turn::Work)) {
            board.idle();
        }
        clock::commit(&mut home.store, &mut board, &[])?;
        drop(lock);
        Ok(turn)
    }

    fn act(
        &mut self,
        home: &mut Home,
        board: &mut Board,
        repo: &Repo,
        pull: &Pull,
    ) -> Result<Option<Turn>> {
        if let Some(batch) =
            self.opened.following.batch.clone().filter(|it| board.task(&it.task).is_none())
        {
            board.command(Command::Respond { task: batch.task, brief: batch.brief })?;
            return Ok(Some(Turn::Work));
        }
        if pull.head != board.run().tip {
            return self.catch_up(home, board, repo);
        }
        self.send_replies(home, board, repo)?;
        if pull.has_conflict
            && let Some(base) = repo.fetch(&self.opened.base_remote, &pull.base_branch, false)?
            && self.take_in(board, repo, &pull.base_branch, &base)?
        {
            return Ok(Some(Turn::Work));
        }
        let before = self.opened.following.clone();
        let given_up = self.take_failures(board, pull)?;
        if given_up.is_none() && self.opened.following.batch.is_none() {
            self.take_comments(board)?;
        }
        if self.opened.following != before {
            home.save_opened(&self.run, &self.opened)?;
        }
        if let Some(job) = given_up {
            home.set_followed(&self.run, false)?;
            return Ok(Some(Turn::GaveUp(job)));
        }
        Ok(self.opened.following.batch.as_ref().map(|_| Turn::Wait(Duration::ZERO)))
    }

    /// Takes in what others have pushed, or else pushes the run's own commits.
    fn catch_up(
        &mut self,
        home: &mut Home,
        board: &mut Board,
        repo: &Repo,
    ) -> Result<Option<Turn>> {
        let (remote, branch) = (self.opened.push_remote.clone(), board.run().branch.clone());
        if let Some(theirs) = repo.fetch(&remote, &branch, true)?
            && !follow_rewrite(board, repo, &theirs)?
            && self.take_in(board, repo, &format!("{remote}/{branch}"), &theirs)?
        {
            return Ok(Some(Turn::Work));
        }
        // The forge takes a moment to show a push.
        if self.pushed.as_ref() == Some(&board.run().tip) {
            return Ok(None);
        }
        home.push(board, repo, &remote)?;
        self.pushed = Some(board.run().tip.clone());
        self.tell(board, format!("pushed {}", board.run().tip.short()));
        describe(&*self.forge, &self.opened, board)?;
        Ok(Some(Turn::Wait(Duration::ZERO)))
    }

    /// Returns whether that has added a task. A sync that the person has cancelled is not begun again.
    fn take_in(
        &mut self,
        board: &mut Board,
        repo: &Repo,
        name: &str,
        theirs: &CommitId,
    ) -> Result<bool> {
        let is_given_up = board.tasks().iter().any(|task| {
            !task.is_done() && task.incoming.as_ref().is_some_and(|it| it.theirs == *theirs)
        });
        let Some(command) =
            crate::sync::command(board, repo, name, theirs)?.filter(|_| !is_given_up)
        else {
            return Ok(false);
        };
        board.command(command)?;
        self.tell(board, format!("taking in {name}"));
        Ok(true)
    }

    fn send_replies(&mut self, home: &Home, board: &Board, repo: &Repo) -> Result<()> {
        let Some(batch) = self.opened.following.batch.take() else { return Ok(()) };
        if let Some(task) = board.task(&batch.task) {
            // Signing has given its commit another name.
            let commit = repo.commit_of_task(task.id())?;
            let comments = self.forge.comments(self.url())?;
            for reply in batch.replies(&self.run, task, commit.as_deref(), &comments) {
                self.forge.reply(self.url(), &reply)?;
            }
        }
        home.save_opened(&self.run, &self.opened)
    }

    /// Returns the name of a job that has had its last round.
    fn take_failures(&mut self, board: &mut Board, pull: &Pull) -> Result<Option<String>> {
        let jobs = self.forge.ci_jobs(self.url(), &pull.head)?;
        let failures = self.opened.following.new_failures(&jobs);
        let of_base = if failures.is_empty() {
            Vec::new()
        } else {
            self.forge.ci_jobs(self.url(), &pull.base)?
        };
        let mut to_fix = Vec::new();
        for job in failures {
            match self.opened.following.take_failure(job, &pull.head, &of_base) {
                Step::Fix => to_fix.push((job, self.forge.log(self.url(), job)?)),
                Step::Report => self.tell(
                    board,
                    format!(
                        "`{}` fails on {} too, so it is left alone",
                        job.name, pull.base_branch
                    ),
                ),
                Step::GiveUp => return Ok(Some(job.name.clone())),
            }
        }
        if !to_fix.is_empty() {
            self.tell(
                board,
                format!(
                    "CI fails in {}",
                    rota_core::text::some_of(to_fix.iter().map(|(job, _)| &job.name))
                ),
            );
            self.opened.following.begin_fix(board.free_id("ci"), ci_brief(&to_fix));
        }
        Ok(None)
    }

    fn take_comments(&mut self, board: &mut Board) -> Result<()> {
        let comments = self.forge.comments(self.url())?;
        if comments
            .iter()
            .all(|comment| comment.is_rotas() || !self.opened.following.is_new(&comment.id))
        {
            return Ok(());
        }
        let (mut new, mut earlier): (Vec<&Comment>, Vec<&Comment>) = Default::default();
        for comment in &comments {
            let is_new = self.opened.following.is_new(&comment.id) && !comment.is_rotas();
            if self.can_write(&comment.author)? {
                if is_new { new.push(comment) } else { earlier.push(comment) }
            } else if is_new {
                self.opened.following.pass_over(&comment.id);
                self.tell(board, format!("a comment by {} is left to you, since they are not known to have write access", comment.author));
            }
        }
        if !new.is_empty() {
            self.tell(board, format!("{} for the author", count(new.len(), "new comment")));
            self.opened.following.begin_answers(board.free_id("comments"), &new, &earlier);
        }
        Ok(())
    }

    fn can_write(&mut self, login: &str) -> Result<bool> {
        if !self.writers.contains_key(login) {
            self.writers.insert(login.to_owned(), self.forge.can_write(self.url(), login)?);
        }
        Ok(self.writers[login])
    }

    fn tell(&mut self, board: &mut Board, text: String) {
        board.notice(text.clone());
        self.news.push(text);
    }
}
