//! A board, with the test standing in for the supervisor and the workers.

use std::sync::LazyLock;

use rota_core::board::{Board, Charter, Command, Found, Now, Run, TaskState};
use rota_core::config::Settings;
use rota_core::job::{
    AgentJob, Answer, CheckJob, CheckResult, CheckRun, Checked, Ending, FileChange, Job, Outcome,
    Signal, Snapshot, Work,
};
use rota_core::plan::Draft;
use rota_core::role::{Role, Roles};
use rota_core::{CommitId, JobId};
use serde_json::{Value, json};

pub struct TestBoard {
    pub board: Board,
    /// The jobs that are out.
    pub jobs: Vec<Job>,
    /// The time, and what the store would know of other runs.
    pub now: Now,
    pub check_time: std::time::Duration,
}

pub fn role(name: &str, keys: &str) -> Role {
    Role::parse(&format!("---\nname: {name}\ndescription: A role.\n{keys}\n---\n"), "test.md")
        .unwrap()
}

impl TestBoard {
    pub fn new(plan: Draft, jobs: usize) -> Self {
        Self::with(
            plan,
            Settings { check: Some(vec!["check".into()]), jobs, ..Settings::default() },
        )
    }

    pub fn with(plan: Draft, settings: Settings) -> Self {
        Self::with_found(plan, settings, Found::default())
    }

    pub fn with_found(plan: Draft, settings: Settings, found: Found) -> Self {
        static ROLES: LazyLock<Roles> = LazyLock::new(Roles::built_in);
        let mut roles = ROLES.clone();
        roles.insert(role("loner", "rota:\n  exclusive: true"));
        let mut run = Run::new("run".into(), "A test".into(), String::new(), settings, 0);
        run.found = found;
        let mut board = Board::new(
            Charter {
                roles,
                guidance: Vec::new(),
                skills: Vec::new(),
                hooks: Vec::new(),
                commit_subjects: Vec::new(),
                history: Default::default(),
            },
            run,
            plan,
        )
        .unwrap();
        board.begin("base".into(), "branch".into(), None, false);
        Self { board, jobs: Vec::new(), now: Now::default(), check_time: Default::default() }
    }

    /// Tasks in YAML's flow style, less the brief, with the base checked and the first agents started.
    pub fn of(tasks: &[&str], settings: Settings) -> Self {
        let tasks: String =
            tasks.iter().map(|task| format!("- {{ brief: x, id: {task} }}\n")).collect();
        let mut test = Self::with(Draft::parse(&format!("tasks:\n{tasks}")).unwrap(), settings);
        test.settle();
        test
    }

    /// A planner has been given a goal, and has reported `plan`.
    pub fn planned(plan: Value, settings: Settings) -> Self {
        let settings = Settings { check: Some(vec!["check".into()]), ..settings };
        let mut test = Self::of(&["plan, role: planner"], settings);
        test.answer("plan", plan);
        test
    }

    /// Has the task's agent change `path`, and any reviewer approve that.
    pub fn land(&mut self, task: &str, path: &str) {
        self.build(task, path);
        self.settle();
        while self.running().contains(&task) {
            let is_review = self.state(task) == TaskState::Reviewing;
            let report = if is_review {
                json!({ "verdict": "approve", "summary": "x" })
            } else {
                json!({ "status": "done", "summary": "Read it again" })
            };
            self.answer(task, report);
        }
    }

    /// All that the task's agent has been told for its current job.
    pub fn told(&self, task: &str) -> String {
        serde_json::to_string(&self.agent(task).1).unwrap()
    }

    pub fn command(&mut self, command: Command) {
        self.board.command(command).unwrap();
        self.settle();
    }

    pub fn signal(&mut self, task: &str, signal: Signal) -> Answer {
        self.board.signal(self.agent(task).0, signal)
    }

    /// Ends the job of the task's agent, and has all that follows go well.
    pub fn end(&mut self, task: &str, ending: Ending) {
        self.finish(self.agent(task).0, Outcome::Agent(ending));
        self.settle();
    }

    pub fn note(&self, task: &str) -> String {
        self.board.task(task).unwrap().note()
    }

    /// Schedules, and returns the jobs that start.
    pub fn schedule(&mut self) -> Vec<Job> {
        let changes = self.board.take_changes();
        self.now.limits.extend(changes.limits);
        self.board.set_now(self.now.clone());
        self.jobs.extend(changes.jobs);
        self.board.schedule();
        let jobs = self.board.take_changes().jobs;
        self.jobs.extend(jobs.clone());
        jobs
    }

    pub fn finish(&mut self, job: JobId, outcome: Outcome) {
        self.jobs.retain(|other| other.id != job);
        self.board.finish(job, outcome);
    }

    /// The agent saves a change to `path`.
    pub fn save(&mut self, job: JobId, work: &AgentJob, path: &str) -> CommitId {
        let commit = CommitId::from(format!("work-{job}"));
        let changes = vec![FileChange { path: path.to_owned(), ..FileChange::default() }];
        self.board.signal(
            job,
            Signal::Saved(Snapshot {
                base: work.onto.clone(),
                commit: commit.clone(),
                changes,
                ..Snapshot::default()
            }),
        );
        commit
    }

    pub fn report(&mut self, job: JobId, arguments: Value) {
        self.board.signal(job, Signal::Report { arguments, is_final: true });
        self.finish(job, Outcome::Agent(Ending::Yielded));
    }

    /// Returns the commits that the candidates became.
    pub fn check(&mut self, job: JobId, work: &CheckJob, passes: bool) -> Vec<CommitId> {
        let commits: Vec<CommitId> = work
            .candidates
            .iter()
            .map(|candidate| format!("{}-{job}", candidate.task).into())
            .collect();
        let result = if passes { CheckResult::Passed } else { CheckResult::Failed };
        let runs = vec![CheckRun {
            tests: None,
            obstacles: Vec::new(),
            command: "check".into(),
            result,
            output: String::new(),
            log: String::new(),
        }];
        let merged = work
            .candidates
            .iter()
            .map(|candidate| candidate.task.clone())
            .zip(commits.clone())
            .collect();
        self.finish(
            job,
            Outcome::Checked(Checked::Ran {
                merged,
                runs,
                amendments: Default::default(),
                new_tests: Default::default(),
                time: self.check_time,
            }),
        );
        commits
    }

    /// Has every job that is not an agent's go well, and any that follow from it.
    pub fn settle(&mut self) {
        self.schedule();
        while let Some(job) = self
            .jobs
            .iter()
            .find(|job| matches!(job.work, Work::Check(_) | Work::Land { .. }))
            .cloned()
        {
            match &job.work {
                Work::Check(work) => drop(self.check(job.id, work, true)),
                _ => self.finish(job.id, Outcome::Landed(None)),
            }
            self.schedule();
        }
    }

    /// Has the task's agent change `path` and report.
    pub fn build(&mut self, task: &str, path: &str) {
        let (job, work) = self.agent(task);
        self.save(job, &work, path);
        self.report(job, json!({ "status": "done", "summary": "Did it" }));
    }

    /// Has the task's agent report, and all that follows go well.
    pub fn answer(&mut self, task: &str, report: Value) {
        self.report(self.agent(task).0, report);
        self.settle();
    }

    pub fn agent(&self, task: &str) -> (JobId, AgentJob) {
        let (job, work) = self.agents().find(|(_, work)| work.task.as_str() == task).unwrap();
        (job, work.clone())
    }

    pub fn agents(&self) -> impl Iterator<Item = (JobId, &AgentJob)> {
        self.jobs.iter().filter_map(|job| match &job.work {
            Work::Agent(work) => Some((job.id, &**work)),
            _ => None,
        })
    }

    pub fn running(&self) -> Vec<&str> {
        self.agents().map(|(_, work)| work.task.as_str()).collect()
    }

    pub fn state(&self, task: &str) -> TaskState {
        self.board.task(task).unwrap().state
    }
}
