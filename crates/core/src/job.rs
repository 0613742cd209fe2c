//! What passes between the board and a worker. All of it is self-contained and serializable.
//!
//! The board hands out a [`Job`]. While it runs, the worker sends [`Signal`]s and gets an
//! [`Answer`] to each. It ends with an [`Outcome`].

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::check::Check;
use crate::guidance::Section;
use crate::hooks::Hook;
use crate::obstacle::Obstacle;
use crate::policy::{Access, Grants, Paths, Policy};
use crate::price::{Cost, Tokens};
use crate::prompt::TeamTool;
use crate::report::Contract;
use crate::results::TestSummary;
use crate::{CommitId, JobId, Millis, RunId, TaskId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub site: Site,
    pub work: Work,
}

impl Job {
    /// The commits that a worker must have for it.
    pub fn commits(&self) -> Vec<CommitId> {
        let mut commits: Vec<&CommitId> = match &self.work {
            Work::Agent(job) => {
                let messages = job.follow_up.iter().chain([&job.opening]);
                (messages.filter_map(|message| message.diff_from.as_ref()))
                    .chain(job.work.iter().map(|work| &work.commit))
                    .chain([&job.onto])
                    .chain(&job.before_change)
                    .collect()
            }
            Work::Check(job) => (job.candidates.iter())
                .filter_map(|candidate| candidate.commit.as_ref())
                .chain([&job.onto])
                .chain(
                    job.candidates.iter().flat_map(|candidate| candidate.parents.iter().flatten()),
                )
                .chain(job.inherited.iter().map(|inherited| &inherited.start))
                .collect(),
            Work::Land { old, new } => vec![old, new],
            Work::Wait(_) => Vec::new(),
        };
        commits.sort();
        commits.dedup();
        commits.into_iter().cloned().collect()
    }
}

/// How the project is set up in a worktree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// The project's folder, from the repository's root.
    pub folder: String,
    /// `None` is for the worker to detect, in the tree at hand.
    pub setup: Option<String>,
    /// For setup, and for each check.
    pub time_limit: Duration,
    pub grants: Grants,
    /// The person's own commit, whose setup may reach the public internet. `None` if an agent wrote
    /// the setup.
    pub own_base: Option<CommitId>,
    /// The public hosts that it has reached. They are open to every setup.
    pub setup_hosts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Agent(Box<AgentJob>),
    Check(CheckJob),
    /// Moves the run's branch. Harmless to repeat.
    Land {
        old: CommitId,
        new: CommitId,
    },
    /// The core has no clock, so it has a worker wait.
    Wait(Duration),
}

impl AgentJob {
    /// The most that one reply may have, thinking included. This bounds what it can spend past a cap.
    pub fn output_limit(&self, was_cut_off: bool) -> u32 {
        const LEAST: u32 = 16_000;
        match self.effort.as_deref() {
            _ if was_cut_off => 64_000,
            Some("xhigh" | "max") => self.affordable_output.clamp(LEAST, 64_000),
            _ => self.affordable_output.clamp(LEAST, 32_000),
        }
    }
}

impl Work {
    /// Whether a fleet's worker can do it.
    pub fn can_be_remote(&self) -> bool {
        matches!(self, Self::Agent(_) | Self::Check(_))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentJob {
    /// How many tokens of output the budgets could pay for when the job started.
    pub affordable_output: u32,
    /// The commit without the change that the job is about. Its setup will do, unless the change
    /// touches what setup reads.
    pub before_change: Option<CommitId>,
    pub task: TaskId,
    pub role: String,
    pub runner: String,
    /// `None` is the runner's default.
    pub model: Option<String>,
    pub effort: Option<String>,
    pub contract: Contract,
    pub policy: Policy,
    pub system_prompt: String,
    /// What a new conversation starts with.
    pub opening: Message,
    /// What to tell an agent that has had the opening.
    pub follow_up: Option<Message>,
    pub conversation: Conversation,
    /// The commit to work on.
    pub onto: CommitId,
    /// Earlier work on the task, to be merged onto that.
    pub work: Option<Snapshot>,
    /// What has landed since that work began, to explain a conflict.
    pub landed: Vec<Neighbour>,
    pub limits: Limits,
    pub team_tools: Vec<TeamTool>,
    /// For its first message.
    pub mail: Vec<Mail>,
    pub hooks: Vec<Hook>,
    /// The instructions that it gets once it touches a file which they are about.
    pub local_guidance: Vec<Section>,
    /// For hooks.
    pub run: RunId,
    pub brief: String,
    /// The paths and globs that its task names.
    pub files: Vec<String>,
    /// Every path in its prose must exist.
    pub cites: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mail {
    /// The id is also written in `text`. Finding it in a transcript proves that the mail was delivered.
    pub id: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub text: String,
    /// The worker appends the diff from this commit to the worktree.
    pub diff_from: Option<CommitId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Conversation {
    New,
    Continue(String),
    /// Starts from a copy of another task's.
    Fork(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Neighbour {
    pub task: TaskId,
    pub files: Vec<String>,
    pub report: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub turns: u32,
    pub time: Duration,
    pub silence: Duration,
    pub fetch_expiry: Duration,
}

/// An agent's work, saved as one commit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Snapshot {
    pub base: CommitId,
    pub commit: CommitId,
    pub changes: Vec<FileChange>,
    /// Files that still hold the markers of a conflict.
    pub unresolved: Vec<String>,
    /// Work that a commit of this repository cannot hold.
    pub set_aside: Vec<SetAside>,
    /// What it adds that seldom belongs in a repository: a secret, or a very large file.
    pub hazards: Vec<String>,
}

/// Work that a job left in its worktree when its supervisor died.
#[derive(Clone, Debug)]
pub struct Recovered {
    pub task: TaskId,
    pub job: JobId,
    pub snapshot: Snapshot,
    /// `Some` if the machine went down meanwhile, so that the agent's last writes may be missing.
    /// It names the files that were damaged, and are back as the job found them.
    pub damaged: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub is_new: bool,
    /// It was deleted, and not merely moved.
    pub is_gone: bool,
    pub added: u64,
    pub removed: u64,
    /// Tests also live inside source files, where only their lines give them away.
    pub removes_assertions: bool,
}

impl FileChange {
    pub fn touches_old_test(&self) -> bool {
        self.removed > 0 && (crate::text::is_test_path(&self.path) || self.removes_assertions)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetAside {
    pub path: String,
    /// What it is, and how to get at it.
    pub note: String,
    /// Whether the task lands without these edits, which a person must accept.
    pub is_left_out: bool,
    /// Where the run's repository keeps a copy, which the task's next job gets back.
    pub copy: Option<String>,
}

/// Merges the candidates onto a commit, in order, and checks the result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckJob {
    pub onto: CommitId,
    pub candidates: Vec<MergeInput>,
    /// The project's own, and the plan's.
    pub checks: Vec<Check>,
    /// Runs the pre-commit hook. What that stages joins the commit, before any check.
    pub pre_commit: Option<String>,
    /// It takes the file of a message as its argument.
    pub commit_msg: Option<String>,
    /// Paths that the hook may not bring into a commit, since the person would not be asked.
    pub protected: Paths,
    /// A failure is not tried again, since this is part of a batch that has failed twice.
    pub is_part_of_failed_batch: bool,
    /// Setup and the project's checks may fail without failing the job.
    pub is_advisory: bool,
    /// The base had no check, but the merged tree may have one.
    pub detects_check: bool,
    /// The person lets more than one check run at a time.
    pub may_overlap: bool,
    pub inherited: Option<Box<Inherited>>,
    pub reference: Reference,
}

/// What a check's failures are held against.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reference {
    /// What fails in this commit is known, and gates nothing.
    Commit(CommitId),
    /// Nothing, since this is the base.
    Base,
    /// The same, for an agent's commands. Each check must also fail once the code is broken.
    Trial,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergeInput {
    pub task: TaskId,
    /// Its snapshot; `None` if it changed nothing.
    pub commit: Option<CommitId>,
    pub message: String,
    pub checks: Vec<String>,
    /// It has made a check flaky before, so one pass proves too little.
    pub has_flaked: bool,
    /// The tests that it adds are also to be run on the code as it was.
    pub tries_new_tests: bool,
    /// For a sync, the parents of its merge commit.
    pub parents: Option<[CommitId; 2]>,
}

/// Another branch that a sync takes in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Incoming {
    pub name: String,
    /// The run's tip when the sync began.
    pub ours: CommitId,
    pub theirs: CommitId,
    /// What the run's work is merged into. It has the tree of `theirs`, and is that commit unless the
    /// person has rewritten the history that the run started from.
    pub onto: CommitId,
    /// The run's changes count from `theirs` afterwards.
    pub is_new_base: bool,
}

/// What a task's commit has gained in its check job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amendment {
    /// Lockfiles that were made again, and what the pre-commit hook staged.
    pub patch: Vec<u8>,
    /// As the `commit-msg` hook has left it.
    pub message: Option<String>,
}

/// The checks that plans gave to the tasks which have landed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inherited {
    pub commands: Vec<String>,
    /// A command gates only if it passes here.
    pub start: CommitId,
}

/// What the tests that a change adds did on the code as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewTests {
    pub count: usize,
    /// The names of those that pass there too, and so say nothing about the change.
    pub passing_before: Vec<String>,
}

impl std::fmt::Display for NewTests {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tests = crate::text::count(self.count, "new test");
        if self.passing_before.is_empty() {
            return write!(out, "Of {tests}, none passes on the code as it was.");
        }
        write!(
            out,
            "Of {tests}, these pass on the code as it was, too: {}.",
            crate::text::some_of(&self.passing_before)
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Checked {
    /// The first candidate does not merge.
    Conflict { files: Vec<String> },
    /// A later candidate that does not merge is left out, to be tried again.
    Ran {
        merged: Vec<(TaskId, CommitId)>,
        runs: Vec<CheckRun>,
        amendments: BTreeMap<TaskId, Amendment>,
        new_tests: BTreeMap<TaskId, NewTests>,
        /// How long its commands take with their setup, those whose results were known included.
        time: Duration,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckRun {
    pub command: String,
    pub result: CheckResult,
    /// The tests that failed, or else the end of what it printed.
    pub output: String,
    /// The file that has more.
    pub log: String,
    /// `None` if its tests could not be read one by one.
    pub tests: Option<TestSummary>,
    /// Why it failed, where that is the sandbox or the machine.
    #[serde(default)]
    pub obstacles: Vec<Obstacle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckResult {
    Passed,
    /// Failed and passed on the same tree, as it does without the change.
    Flaky,
    /// Failed and passed on the same tree, which it does not without the change.
    MadeFlaky,
    Failed,
    /// Failed, in a job where it does not gate.
    Tolerated,
    /// Nothing fails that did not fail without the change.
    KnownFailures,
    NoTests,
}

impl CheckResult {
    pub fn stops_the_work(self) -> bool {
        matches!(self, Self::Failed | Self::MadeFlaky)
    }
}

impl std::fmt::Display for CheckResult {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Passed => "passed",
            Self::Flaky => "is flaky: it failed, then passed",
            Self::MadeFlaky => "is flaky with this change, and not without it",
            Self::Failed => "failed",
            Self::Tolerated => "still fails, as on the base",
            Self::KnownFailures => "passed, apart from what failed before",
            Self::NoTests => "ran no test",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Signal {
    /// The runner's name for the conversation, by which it can be continued.
    Conversation(String),
    /// One model reply. [`Answer::Stop`] means that its tools must not run.
    Usage {
        model: String,
        tokens: Tokens,
        cost: Cost,
    },
    /// A model call beside the conversation, such as a web search. It proves no mail was read.
    SideUsage {
        model: String,
        tokens: Tokens,
    },
    /// How much of a usage window is spent, from 0 to 1.
    Window {
        used: f64,
        resets_at: Millis,
    },
    Activity(Activity),
    /// A call of `report`. Until `is_final` it is only validated, since other calls follow it.
    Report {
        arguments: Value,
        is_final: bool,
    },
    Request {
        access: Access,
        reason: String,
    },
    Saved(Snapshot),
    Send {
        to: String,
        text: String,
    },
    /// Until `is_final` they are only validated.
    AddTasks {
        tasks: Value,
        is_final: bool,
    },
    Board,
    /// `is_implied` by a turn that ended with no report.
    Wait {
        is_implied: bool,
    },
    /// Asks for the mail that has come since.
    Collect,
    Remember {
        text: String,
        sources: Vec<String>,
    },
    Recall {
        query: String,
    },
    Fetched {
        url: String,
        was_cached: bool,
    },
    /// The subscription's limit is reached, and further replies are paid for with credits.
    ExtraUsage {
        resets_at: Option<Millis>,
        model: Option<String>,
    },
    /// A completion hook could not decide, so a person must.
    Doubt(String),
    /// The public hosts that the setup of the base has reached. A check sends this too.
    SetupReached(Vec<String>),
    /// The base's check has got past setup, and has not failed at once.
    BaseIsSetUp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Go,
    Stop,
    /// For the agent to read.
    Text(String),
    /// For the agent: what was wrong with its call.
    Refused(String),
}

/// What an agent is seen to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "did", rename_all = "snake_case")]
pub enum Activity {
    Told {
        text: String,
    },
    Said {
        text: String,
    },
    Called {
        tool: String,
        input: String,
    },
    /// What a call gave back, or the start of that.
    Returned {
        text: String,
    },
    Refused {
        tool: String,
        input: String,
        reason: String,
    },
    Noted {
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Agent(Ending),
    Checked(Checked),
    /// With a note if the branch could not be published.
    Landed(Option<String>),
    /// It was cancelled, or its supervisor died.
    Interrupted,
    /// Nothing can go on until a person fixes this: a full disk, a bad key.
    Fault(String),
}

/// How an agent's job ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// At a report, a request or an [`Answer::Stop`].
    Yielded,
    /// With this final message and no report.
    Text(String),
    /// At its limit of turns or time.
    Exhausted(String),
    /// It went silent, or repeated itself.
    Stalled(String),
    Crashed(String),
    /// The model refused this conversation for good.
    Failed(String),
    /// The API is overloaded or limiting the rate.
    Busy(String),
    UsageLimit {
        /// A part of the model's name, if the limit is on only some models.
        model: Option<String>,
        resets_at: Millis,
    },
}
