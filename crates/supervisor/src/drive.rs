//! The supervisor's loop: take inputs, let the board decide, store that, then act on it.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rota_core::board::{Board, Changes, Command, RemoteNews, Resume, RunState, recap};
use rota_core::event::Event;
use rota_core::job::{Answer, Job, Outcome, Signal, Work};
use rota_core::{JobId, RunId, TaskId};
use rota_fleet::{BoardCallback, DispatchSettings, Dispatcher, Fleet, JobUpdate};
use rota_runner::Link;
use rota_sandbox::fail_point;
use rota_store::CommandAnswer;
use rota_worker::Worker;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::beads::{News, Tracker};
use crate::lock::RunLock;
use crate::{Home, HostTools, Result, clock, handoffs, host_tools, steer};

/// The monotonic clock stands still while a laptop sleeps, so long waits are taken in parts.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// A front end's view of a run that it supervises.
pub trait Observer {
    /// Called after each step, with the events that it stored.
    fn update(&mut self, board: &Board, events: &[Event]);

    /// Whether a person is being asked something, so that a run at a standstill should wait.
    fn is_asking(&self) -> bool;
}

enum Input {
    Job(JobId, JobUpdate, Option<oneshot::Sender<Answer>>),
    Command(Command, mpsc::Sender<CommandAnswer>),
    Bead(TaskId, News),
    Wake,
}

/// Steers the run from another thread of the same process.
#[derive(Clone)]
pub struct Handle(mpsc::Sender<Input>);

impl Handle {
    /// `None` if the supervisor has ended.
    pub fn command(&self, command: Command) -> Option<CommandAnswer> {
        let (reply, answer) = mpsc::channel();
        self.0.send(Input::Command(command, reply)).ok()?;
        answer.recv().ok()
    }

    /// Has the supervisor ask its observer again whether to wait.
    pub fn wake(&self) -> bool {
        self.0.send(Input::Wake).is_ok()
    }

    fn post(&self, job: JobId, update: JobUpdate, reply: Option<oneshot::Sender<Answer>>) {
        let _ = self.0.send(Input::Job(job, update, reply));
    }
}

pub struct Supervisor<'a> {
    home: &'a mut Home,
    board: Board,
    worker: Arc<Worker>,
    /// With one, only landings are left to the worker here.
    dispatcher: Option<Arc<Dispatcher>>,
    /// Nothing starts while the fleet returns an earlier supervisor's jobs.
    is_recalling: bool,
    /// What was found in the worktrees at the takeover, before anyone was watching.
    recovery: Vec<Event>,
    runtime: tokio::runtime::Runtime,
    jobs: HashMap<JobId, CancellationToken>,
    beads: Option<Tracker>,
    handle: Handle,
    inbox: mpsc::Receiver<Input>,
    _lock: RunLock,
}

impl<'a> Supervisor<'a> {
    /// Takes the run over, and brings the store, the worktrees and the branch into agreement.
    pub fn take_over(home: &'a mut Home, run: &RunId, mut host_tools: HostTools) -> Result<Self> {
        let lock = RunLock::take(home, run)?;
        let mut board = home.store.board(run)?;
        let (fleet, runtime) = host_tools.fleet.take().unzip();
        let worker = host_tools.into_worker(home, board.run())?;
        clock::tick(&home.store, &mut board)?;
        let mut recovery = Vec::new();
        worker.recover(|recovered| {
            board.recover(recovered);
            let changes = clock::commit(&mut home.store, &mut board, &[]);
            changes.map(|changes| recovery.extend(changes.events))
        })?;
        if board.builds() && !board.run().jobs.is_landing() {
            board.adopt_tip(worker.repo.take_persons_commits()?);
            // The branch is there from the start, and a landing may have found it checked out.
            worker.repo.publish()?;
        }
        let (sender, inbox) = mpsc::channel();
        let handle = Handle(sender);
        let waker = handle.clone();
        lock.listen(move || waker.wake())?;
        let (worker, runtime) = (Arc::new(worker), runtime.map_or_else(host_tools::runtime, Ok)?);
        let dispatcher =
            fleet.map(|fleet| dispatcher(fleet, home, &mut board, &worker, &handle)).transpose()?;
        let beads = (!board.run().beads.is_empty()).then(|| {
            let (root, inputs) = (&worker.repo.checkout().root, handle.0.clone());
            let tell = move |task, news| drop(inputs.send(Input::Bead(task, news)));
            Tracker::start(root, home.run_folder(run).join("beads"), &board, tell)
        });
        Ok(Self {
            beads,
            home,
            board,
            worker,
            dispatcher,
            is_recalling: false,
            recovery,
            runtime,
            jobs: HashMap::new(),
            handle,
            inbox,
            _lock: lock,
        })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    pub fn board(&self) -> &Board {
        &self.board
    }

    /// Runs until nothing more can be done without a person. `first` is applied before any job.
    pub fn drive(
        mut self,
        resume: Resume,
        first: Option<Command>,
        observer: &mut dyn Observer,
    ) -> Result<Board> {
        resume.budget.map(|budget| self.board.run().settings.check_budget(budget)).transpose()?;
        if !self.recovery.is_empty() {
            observer.update(&self.board, &self.recovery);
        }
        self.recall(resume.check.is_some(), observer).inspect_err(|_| self.abandon())?;
        self.board.resume(resume);
        first.map(|command| self.board.command(command)).transpose()?;
        let mut inputs: Vec<Input> =
            [Input::Wake].into_iter().chain(self.inbox.try_iter()).collect();
        loop {
            if let Err(error) = self.step(inputs, observer) {
                self.abandon();
                return Err(error);
            }
            let wakes_at = self.board.run().wakes_at;
            if self.board.run().jobs.is_empty() && wakes_at.is_none() && !observer.is_asking() {
                self.tidy();
                let failures = self.beads.take().map(Tracker::finish).unwrap_or_default();
                failures.into_iter().for_each(|failure| self.board.notice(failure));
                let changes = clock::commit(&mut self.home.store, &mut self.board, &[])?;
                observer.update(&self.board, &changes.events);
                self.dispatcher.iter().for_each(|fleet| self.runtime.block_on(fleet.close()));
                return Ok(self.board);
            }
            let first = match wakes_at {
                Some(time) => {
                    let left = Duration::from_millis((time - clock::now()).max(0).unsigned_abs());
                    self.inbox.recv_timeout(left.min(LONGEST_SLEEP)).ok()
                }
                None => self.inbox.recv().ok(),
            };
            // Whatever arrived meanwhile shares one commit.
            inputs = first.into_iter().chain(self.inbox.try_iter()).collect();
        }
    }

    fn tidy(&mut self) {
        let run = self.board.run();
        if run.state == RunState::Done
            && let Err(error) = self.worker.tidy(&run.site(), [&run.base, &run.tip])
        {
            self.board.notice(format!("its worktrees could not be removed: {error}"));
        }
    }

    /// Takes in what workers have done since the last supervisor died, and calls off the rest.
    fn recall(&mut self, has_new_check: bool, observer: &mut dyn Observer) -> Result<()> {
        let Some(dispatcher) = self.dispatcher.clone() else { return Ok(()) };
        let tip = Some(&self.board.run().tip).filter(|_| !has_new_check);
        let out = self.board.run().jobs.heard().into_iter();
        let recalls: Vec<_> = out
            .filter_map(|(job, heard)| Some((job, dispatcher.recall(job, heard, tip)?)))
            .collect();
        self.runtime.block_on(dispatcher.open())?;
        for (job, recall) in recalls {
            self.watch(job, recall, CancellationToken::new());
        }
        self.is_recalling = true;
        let mut commands = Vec::new();
        while !self.jobs.is_empty() {
            // Commands wait, since the resume would undo a stop.
            let inputs = self.inbox.recv().into_iter().chain(self.inbox.try_iter());
            let (later, now): (Vec<_>, _) =
                inputs.partition(|input| matches!(input, Input::Command(..) | Input::Wake));
            commands.extend(later);
            self.step(now, observer)?;
        }
        self.is_recalling = false;
        commands.into_iter().for_each(|input| drop(self.handle.0.send(input)));
        Ok(())
    }

    fn step(&mut self, inputs: Vec<Input>, observer: &mut dyn Observer) -> Result<()> {
        // This comes before all that can fail, or `abandon` would wait for jobs that have ended.
        for input in &inputs {
            if let Input::Job(job, JobUpdate::Ended(_), _) = input {
                self.jobs.remove(job);
            }
        }
        clock::tick(&self.home.store, &mut self.board)?;
        let mut replies: Vec<Box<dyn FnOnce()>> = Vec::new();
        let mut is_woken = false;
        for input in inputs {
            match input {
                Input::Job(job, update, reply) => {
                    let answer = self.apply(job, update)?;
                    replies.push(Box::new(|| drop(reply.map(|reply| reply.send(answer)))));
                }
                Input::Command(command, reply) => {
                    let answer = self.board.command(command);
                    replies.push(Box::new(move || drop(reply.send(answer))));
                }
                Input::Bead(task, News::Denied(reason)) => {
                    self.board.hold_from_outside(&task, reason)
                }
                Input::Bead(task, News::Free) => self.board.lift_hold_from_outside(&task),
                Input::Wake => is_woken = true,
            }
        }
        let (store, board) = (&mut self.home.store, &mut self.board);
        let answers = if is_woken { steer::apply_open_commands(store, board)? } else { Vec::new() };
        if !self.is_recalling {
            board.schedule();
        }
        fail_point("before-commit");
        let Changes { events, jobs, cancelled, tasks, .. } = clock::commit(store, board, &answers)?;
        fail_point("after-commit");

        replies.into_iter().for_each(|reply| reply());
        cancelled.iter().filter_map(|job| self.jobs.get(job)).for_each(CancellationToken::cancel);
        // A bead is closed before the one behind it is claimed.
        self.beads.iter().for_each(|beads| {
            beads.update(&self.board, tasks.iter().map(|position| &self.board.tasks()[*position]))
        });
        jobs.into_iter().for_each(|job| self.spawn(job));
        handoffs::write(&self.home.run_folder(&self.board.run().id), &self.board, &events)?;
        observer.update(&self.board, &events);
        Ok(())
    }

    fn apply(&mut self, job: JobId, update: JobUpdate) -> Result<Answer> {
        match update {
            JobUpdate::Signal(number, signal) => {
                if let Some(number) = number {
                    self.board.hear(job, RemoteNews::Heard(number));
                }
                let Signal::Recall { query } = &signal else {
                    return Ok(self.board.signal(job, signal));
                };
                let project = self.worker.repo.checkout().root.to_string_lossy();
                return self.home.recall(&project, query).map(Answer::Text);
            }
            JobUpdate::News(news) => self.board.hear(job, news),
            JobUpdate::Ended(outcome) => self.board.finish(job, outcome),
        }
        Ok(Answer::Go)
    }

    fn spawn(&mut self, job: Job) {
        let (id, cancel, end) = (job.id, CancellationToken::new(), self.handle());
        let claim = match (&self.beads, &job.work) {
            (Some(beads), Work::Agent(work)) => {
                Some(cancel.clone().run_until_cancelled_owned(beads.claim(&work.task)))
            }
            _ => None,
        };
        let work = self.carry_out(job, cancel.clone());
        let claimed_work = async move {
            if let Some(claim) = claim
                && claim.await != Some(true)
            {
                return end.post(id, JobUpdate::Ended(Outcome::Interrupted), None);
            }
            work.await;
        };
        self.watch(id, claimed_work, cancel);
    }

    /// Has the fleet or the worker here do the job, and tell of its end.
    fn carry_out(
        &self,
        job: Job,
        cancel: CancellationToken,
    ) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        if let Some(dispatcher) = self.dispatcher.clone()
            && job.work.can_be_remote()
        {
            let recap = recap(&self.board, &job);
            return Box::pin(dispatcher.run(job, recap, cancel));
        }
        let (id, signals, end) = (job.id, self.handle(), self.handle());
        let link = Link::new(move |signal, reply| {
            signals.post(id, JobUpdate::Signal(None, signal), reply)
        });
        let work = Arc::clone(&self.worker).run(job, link, cancel);
        Box::pin(async move { end.post(id, JobUpdate::Ended(work.await), None) })
    }

    /// Runs a job's `work`, which tells of its own end unless it panics.
    fn watch(
        &mut self,
        id: JobId,
        work: impl Future<Output = ()> + Send + 'static,
        cancel: CancellationToken,
    ) {
        let (work, handle) = (self.runtime.spawn(work), self.handle());
        self.runtime.spawn(async move {
            if let Err(panic) = work.await {
                let fault = Outcome::Fault(format!("a bug in Rota: {panic}"));
                handle.post(id, JobUpdate::Ended(fault), None);
            }
        });
        self.jobs.insert(id, cancel);
    }

    /// The store has failed. Jobs get no answers, so they leave their work marked for recovery.
    fn abandon(&mut self) {
        self.jobs.values().for_each(CancellationToken::cancel);
        while !self.jobs.is_empty() {
            if let Ok(Input::Job(job, JobUpdate::Ended(_), _)) = self.inbox.recv() {
                self.jobs.remove(&job);
            }
        }
    }
}

fn dispatcher(
    fleet: Fleet,
    home: &Home,
    board: &mut Board,
    worker: &Arc<Worker>,
    handle: &Handle,
) -> Result<Arc<Dispatcher>> {
    let (run, handle) = (board.run(), handle.clone());
    let settings = DispatchSettings {
        run_folder: home.run_folder(&run.id),
        project_folder: home.project_folder(&worker.repo.checkout().root),
        labels: run.settings.fleet_labels.clone(),
        sends_ignored: run.settings.fleet_sends_ignored,
    };
    let callback: BoardCallback =
        Arc::new(move |job, update, reply| handle.post(job, update, reply));
    let dispatcher = Dispatcher::new(fleet, settings, Arc::clone(worker), callback)?;
    if dispatcher.withholds_ignored() {
        let text =
            "the files of .worktreeinclude stay here, since `fleet_sends_ignored` is not set";
        board.notice(text.to_owned());
    }
    if worker.repo.uses_lfs()? {
        board.notice("workers get the pointers of Git LFS files, not their contents".to_owned());
    }
    Ok(dispatcher)
}
