//! Random plans, outcomes, commands and crashes. The promises must hold in every schedule.

use std::collections::{HashMap, HashSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rota_core::action::{self, ActionKind};
use rota_core::board::{Board, Caller, Command, Resume, RunState, TaskState};
use rota_core::job::{AgentJob, CheckJob, Checked, Ending, Job, Outcome, Signal, Work};
use rota_core::plan::TaskSpec;
use rota_core::policy::Access;
use rota_core::price::{Cost, Tokens};
use rota_core::record::{Stored, decode, encode};
use rota_core::report::Contract;
use rota_core::{CommitId, JobId, TaskId};
use serde_json::json;

use crate::board::TestBoard;

const MAX_STEPS: usize = 3_000;

fn plans() -> impl Strategy<Value = Vec<TaskSpec>> {
    let task = (any::<u16>(), any::<u16>(), 0..6_u8, 0..10_u8, any::<bool>());
    prop::collection::vec(task, 1..10).prop_map(|tasks| {
        let spec = |(index, (these, those, file, kind, is_reviewed)): (
            usize,
            (u16, u16, u8, u8, bool),
        )| TaskSpec {
            after: (0..index)
                .filter(|other| (these & those) >> other & 1 == 1)
                .map(|other| format!("t{other}").into())
                .collect(),
            files: (file < 3).then(|| format!("f{file}.txt")).into_iter().collect(),
            role: ["loner", "planner"].get(usize::from(kind)).unwrap_or(&"builder").to_string(),
            review: (!is_reviewed).then(Vec::new),
            approve: kind == 2 || (kind == 1 && file > 2),
            held: (kind == 3).then(|| "not yet".to_owned()),
            ..TaskSpec::new(format!("t{index}"), "Work.")
        };
        tasks.into_iter().enumerate().map(spec).collect()
    })
}

/// The value as it comes back from the store.
fn stored<T: Stored + PartialEq + std::fmt::Debug>(value: &T) -> T {
    let read = decode(&encode(value).unwrap()).unwrap();
    assert_eq!(read, *value);
    read
}

/// Does what the action's command line does.
fn take(board: &mut Board, kind: ActionKind, task: Option<TaskId>) {
    use ActionKind::*;
    let (id, text) = (task.clone().unwrap_or_default(), "Do it this way.".to_owned());
    let more = Some(1e6);
    let command = match kind {
        Approve => Command::Approve { task, seen: None, depth: None, plan: None },
        EditPlan => Command::Approve {
            task,
            seen: None,
            depth: None,
            plan: Some(vec![TaskSpec::new(format!("e{id}"), "Work.")]),
        },
        SendBack => Command::Reject { task, seen: None, comment: Some(text) },
        Refuse | Cancel => Command::Reject { task, seen: None, comment: None },
        Retry => Command::Retry { task: id, comment: Some(text) },
        Answer | Message => Command::Send { to: id.to_string(), text, by: Caller::Person },
        Revise => Command::Revise { task, text },
        Stop => Command::Stop,
        RaiseBudget => {
            return board.resume(rota_core::board::Resume { budget: more, ..Default::default() });
        }
        RaiseDailyBudget => {
            return board
                .resume(rota_core::board::Resume { daily_budget: more, ..Default::default() });
        }
        Resume | ResumeNow | FixBase => return board.resume(Default::default()),
        Diff | Merge | MergePartial | PullRequest | Fix | Sync | Add | Discard => return,
    };
    board.command(command).unwrap_or_else(|refusal| panic!("{kind} was offered, but: {refusal}"));
}

/// What the outside world knows, apart from the board.
struct World {
    test: TestBoard,
    /// Once these run out, everything goes well.
    dice: std::vec::IntoIter<u8>,
    branch: CommitId,
    saved: HashMap<TaskId, CommitId>,
    approved: HashSet<CommitId>,
    /// For each tip that passed its check: what it was built on, and its tasks' snapshots.
    passed: HashMap<CommitId, CheckJob>,
    landed: Vec<TaskId>,
}

impl World {
    fn roll(&mut self, sides: u8) -> u8 {
        self.dice.next().map_or(sides - 1, |roll| roll % sides)
    }

    fn play_out(&mut self) {
        for _ in 0..MAX_STEPS {
            for job in self.test.schedule() {
                self.check_start(&job);
            }
            if self.test.jobs.is_empty() {
                match self.test.board.run().wakes_at {
                    Some(time) => self.test.now.time = time,
                    None => return,
                }
                continue;
            }
            match self.roll(25) {
                0 => self.crash(),
                1 => self.meddle(),
                2 | 3 => self.take_any_action(),
                _ => {
                    let pick = usize::from(self.roll(250)) % self.test.jobs.len();
                    let job = self.test.jobs[pick].clone();
                    self.finish(job);
                }
            }
        }
        panic!("the run does not end");
    }

    fn check_start(&self, job: &Job) {
        let board = &self.test.board;
        let agents: Vec<&AgentJob> = self.test.agents().map(|(_, work)| work).collect();
        assert!(agents.len() <= board.run().settings.jobs);
        assert!(agents.iter().all(|work| work.role != "loner") || self.test.jobs.len() == 1);
        let Work::Agent(work) = &job.work else { return };
        let spec = &board.task(&work.task).unwrap().spec;
        assert!(
            spec.after.iter().all(|id| board.task(id).unwrap().is_done()),
            "started before its dependencies"
        );
        let same_files = |other: &&&AgentJob| {
            let task = board.task(&other.task).unwrap();
            other.contract == Contract::Change
                && task.spec.files == spec.files
                && task.state != TaskState::Cancelled
        };
        assert!(
            spec.files.is_empty() || agents.iter().filter(same_files).count() <= 1,
            "two builders share a file"
        );
    }

    fn finish(&mut self, job: Job) {
        match job.work {
            Work::Agent(work) => self.act(job.id, &work),
            Work::Wait(_) => self.test.finish(job.id, Outcome::Interrupted),
            Work::Check(work) if work.candidates.is_empty() && self.roll(3) == 0 => {
                drop(self.test.board.signal(job.id, Signal::BaseIsSetUp))
            }
            Work::Check(work) if !work.candidates.is_empty() && self.roll(8) == 0 => {
                self.test.finish(
                    job.id,
                    Outcome::Checked(Checked::Conflict { files: vec!["f".into()] }),
                );
            }
            Work::Check(work) => {
                let passes = self.roll(4) > 0;
                let tip = self.test.check(job.id, &work, passes).pop();
                self.passed.extend(tip.filter(|_| passes).map(|tip| (tip, work)));
            }
            Work::Land { old, new } => {
                self.swap(&old, new);
                let outcome = if self.roll(10) == 0 {
                    Outcome::Fault("no disk".into())
                } else {
                    Outcome::Landed(None)
                };
                self.test.finish(job.id, outcome);
            }
        }
    }

    fn swap(&mut self, old: &CommitId, new: CommitId) {
        if self.branch == new {
            return;
        }
        let check = self.passed.get(&new).expect("landed unchecked");
        assert_eq!((old, &check.onto), (&self.branch, &self.branch), "checked on another tip");
        for candidate in &check.candidates {
            let (task, commit) =
                (self.test.board.task(&candidate.task).unwrap(), &self.saved[&candidate.task]);
            assert_eq!(candidate.commit.as_ref(), Some(commit), "not the latest work");
            let by_person = task.approvers().contains(&"you");
            assert!(
                by_person
                    || (!task.spec.approve
                        && (task.reviewers.is_empty() || self.approved.contains(commit))),
                "not approved"
            );
            assert!(
                task.hold().is_none() && !self.landed.contains(&candidate.task),
                "landed twice, or while held"
            );
            self.landed.push(candidate.task.clone());
        }
        self.branch = new;
    }

    fn act(&mut self, job: JobId, work: &AgentJob) {
        let tokens =
            Tokens { output: if self.roll(30) == 0 { 1_000_000 } else { 10 }, ..Tokens::default() };
        self.test
            .board
            .signal(job, Signal::Usage { model: "sonnet".into(), tokens, cost: Cost::Listed });
        if work.contract == Contract::Change {
            let own = self.test.board.task(&work.task).unwrap().spec.files.first().cloned();
            let path = own.filter(|_| self.roll(10) > 0).unwrap_or_else(|| "other.txt".into());
            self.saved.insert(work.task.clone(), self.test.save(job, work, &path));
        }
        let resets_at = self.test.now.time + 5_000;
        let setbacks = [
            Ending::Text("x".into()),
            Ending::Stalled("x".into()),
            Ending::Crashed("x".into()),
            Ending::Busy("x".into()),
            Ending::UsageLimit { resets_at, model: None },
        ];
        if let Some(ending) = setbacks.get(usize::from(self.roll(25))) {
            return self.test.finish(job, Outcome::Agent(ending.clone()));
        }
        let request = match self.roll(30) {
            0 => Some(Signal::Request { access: Access::Network, reason: "x".into() }),
            1 if work.contract != Contract::Review => {
                Some(Signal::Send { to: "user".into(), text: "Which?".into() })
            }
            _ => None,
        };
        if let Some(request) = request {
            self.test.board.signal(job, request);
            return self.test.finish(job, Outcome::Agent(Ending::Yielded));
        }
        let goes_well = self.roll(5) > 0;
        let report = match work.contract {
            Contract::Change => {
                json!({ "status": if goes_well { "done" } else { "blocked" }, "summary": "x" })
            }
            Contract::Plan => {
                let files = if goes_well {
                    json!(["f0.txt"])
                } else {
                    json!(["a/1.c", "a/2.c", "a/3.c", "b/4.c", "b/5.c"])
                };
                json!({ "summary": "x", "tasks": [{ "id": format!("p{job}"), "brief": "x", "files": files }] })
            }
            _ => {
                self.approved.extend(goes_well.then(|| work.onto.clone()));
                json!({ "verdict": if goes_well { "approve" } else { "changes" }, "summary": "x" })
            }
        };
        self.test.report(job, report);
    }

    /// The supervisor dies, perhaps just after a ref has moved, and another takes over.
    fn crash(&mut self) {
        for job in std::mem::take(&mut self.test.jobs) {
            if let (Work::Land { old, new }, 0) = (job.work, self.roll(2)) {
                self.swap(&old, new);
            }
        }
        let board = &self.test.board;
        let (run, tasks) = (stored(board.run()), board.tasks().iter().map(stored).collect());
        self.test.board = Board::restore(board.charter().clone(), run, tasks);
        self.test.board.resume(Resume::default());
    }

    fn meddle(&mut self) {
        let pick = usize::from(self.roll(250)) % self.test.board.tasks().len();
        let task = Some(self.test.board.tasks()[pick].id().clone());
        let command = match self.roll(4) {
            0 => Command::Reject { task, seen: None, comment: None },
            1 => Command::Reject { task, seen: None, comment: Some("No.".into()) },
            2 => Command::Stop,
            _ => Command::Approve { task, seen: None, depth: None, plan: None },
        };
        let _ = self.test.board.command(command);
    }

    fn take_any_action(&mut self) {
        let (task, choice) = (usize::from(self.roll(250)), usize::from(self.roll(250)));
        let board = &mut self.test.board;
        let task = &board.tasks()[task % board.tasks().len()];
        let (id, actions) = (task.id().clone(), action::for_task(board.run(), task));
        if !actions.is_empty() {
            take(board, actions[choice % actions.len()].kind, Some(id));
        }
    }

    /// Takes the first action of each held task and of the run. If there is none, the run is stuck for good.
    fn help(&mut self) {
        let board = &mut self.test.board;
        let held = board.tasks().iter().filter(|task| task.waits_for_person());
        let mut actions: Vec<_> = held
            .map(|task| (action::for_task(board.run(), task)[0].kind, Some(task.id().clone())))
            .collect();
        actions.extend(
            action::for_run(board.run(), board.tasks(), false)
                .first()
                .map(|action| (action.kind, None)),
        );
        assert!(!actions.is_empty(), "nothing leads on from {:?}", board.run().reason);
        for (kind, task) in actions {
            take(board, kind, task);
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_schedule_keeps_the_promises(plan in plans(), jobs in 1..5_usize, dice in prop::collection::vec(any::<u8>(), 0..300)) {
        let (saved, approved, passed, landed) = Default::default();
        let mut world = World { test: TestBoard::new(plan.into(), jobs), dice: dice.into_iter(), branch: "base".into(), saved, approved, passed, landed };
        world.test.check_time = std::time::Duration::from_secs(world.roll(6).into());
        for _ in 0..200 {
            world.play_out();
            let board = &world.test.board;
            if board.run().state == RunState::Done {
                break;
            }
            prop_assert!(board.run().state != RunState::Running && board.run().reason.as_deref().is_some_and(|reason| reason != "no task can start"));
            for task in board.tasks().iter().filter(|task| task.hold().is_some() || task.state == TaskState::Blocked) {
                prop_assert!(task.reason.is_some());
            }
            world.help();
        }
        let board = &world.test.board;
        prop_assert_eq!((board.run().state, &board.run().tip), (RunState::Done, &world.branch));
        prop_assert_eq!(world.landed.len(), board.tasks().iter().filter(|task| task.can_write && task.state == TaskState::Done).count());
    }
}
