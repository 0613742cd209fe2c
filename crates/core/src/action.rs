//! What a person can do now about a task or a run. Every view shows these, and none works them out.

use serde::{Deserialize, Serialize};

use crate::board::{Baseline, Cap, Run, RunState};
use crate::report::Report;
use crate::task::{HoldKind, Lift, Task, TaskKind, TaskState};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActionKind {
    Approve,
    EditPlan,
    SendBack,
    Refuse,
    Retry,
    Answer,
    Message,
    Cancel,
    Revise,
    Fix,
    Stop,
    Resume,
    ResumeNow,
    RaiseBudget,
    RaiseDailyBudget,
    FixBase,
    Diff,
    Merge,
    MergePartial,
    PullRequest,
    Sync,
    Add,
    Discard,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Action {
    pub kind: ActionKind,
    /// For a button.
    pub label: &'static str,
    /// What it does, as the rest of a sentence that starts with the command.
    pub effect: &'static str,
    pub command: String,
}

/// The usual action comes first.
pub fn for_task(run: &Run, task: &Task) -> Vec<Action> {
    use ActionKind::{Cancel, Message, Retry, Revise, SendBack};
    let mut kinds = match task.hold() {
        Some(hold) => hold.kind.rule().actions.to_vec(),
        None if task.is_dropped() => Vec::new(),
        None if task.is_done() => vec![Revise],
        None if run.is_moving_branch_for(task) => Vec::new(),
        None => vec![Message, Cancel],
    };
    // Its last job must end before another can start.
    if task.job().is_some() {
        kinds.retain(|kind| ![Retry, SendBack].contains(kind));
    }
    // Work on a private base would commit the person's uncommitted files.
    if run.is_on_private_base && (task.can_write || task.kind == TaskKind::Plan) {
        kinds.retain(|kind| *kind != Revise);
    }
    kinds.into_iter().map(|kind| describe(kind, Some(task))).collect()
}

/// `is_live` says whether a process is supervising the run.
pub fn for_run(run: &Run, tasks: &[Task], is_live: bool) -> Vec<Action> {
    use ActionKind::*;
    let has_landed = run.tip != run.base;
    let mut kinds = if run.state == RunState::Done {
        if has_landed {
            vec![Diff, Revise, Merge, PullRequest]
        } else {
            Vec::from_iter(has_findings(tasks).then_some(Fix))
        }
    } else if is_live && run.wakes_at.is_some() {
        vec![ResumeNow, Stop]
    } else if is_live && run.state == RunState::Running {
        vec![Stop]
    } else if matches!(run.baseline, Baseline::Red(_)) {
        vec![Resume, FixBase]
    } else if let Some(cap) = run.reached_cap {
        vec![if cap == Cap::Run { RaiseBudget } else { RaiseDailyBudget }]
    } else if tasks.iter().all(Task::is_settled) {
        // It has failed to fix its base.
        vec![Revise]
    } else if run.waits_on.is_none() || tasks.iter().any(|task| task.is_lifted_by(Lift::Resume)) {
        vec![Resume]
    } else {
        Vec::new()
    };
    let is_given_up = run.state == RunState::Stopped
        && tasks.iter().any(|task| task.state == TaskState::Cancelled);
    if has_landed && (is_given_up || tasks.iter().any(|task| task.is_held_for(&HoldKind::Unmet))) {
        kinds.push(MergePartial);
    }
    kinds.into_iter().map(|kind| describe(kind, None)).collect()
}

/// What else can be done to a run. None of it is a next step, so no hint names it.
pub fn others_for_run(run: &Run, is_live: bool) -> Vec<Action> {
    use ActionKind::{Add, Discard, Sync};
    let can_sync = run.state == RunState::Done && run.tip != run.base;
    let kinds = [(Sync, can_sync), (Add, !run.is_on_private_base), (Discard, !is_live)];
    kinds
        .into_iter()
        .filter(|(_, is_possible)| *is_possible)
        .map(|(kind, _)| describe(kind, None))
        .collect()
}

/// Whether a review has findings, or a verdict has named what is wrong.
fn has_findings(tasks: &[Task]) -> bool {
    let names_a_fault = |task: &Task| match task.report() {
        // A verdict that gates is on a claim that all is well. Any other is on causes.
        Some(report @ Report::Verdict(_)) => !task.spec.gates || !report.is_favourable(),
        Some(report) => !report.findings().is_empty() || !report.is_favourable(),
        None => false,
    };
    tasks.iter().any(names_a_fault)
}

fn describe(kind: ActionKind, task: Option<&Task>) -> Action {
    use ActionKind::*;
    let approval = match task.and_then(Task::hold).map(|hold| &hold.kind) {
        Some(HoldKind::Plan) => "starts the plan",
        Some(HoldKind::Dispute | HoldKind::Unmet) => "overrules the reviewer",
        Some(HoldKind::Access(_)) => "grants the request",
        Some(HoldKind::NoChange) => "accepts that there was nothing to change",
        _ => "accepts the result",
    };
    let (label, command, effect) = match kind {
        Approve => ("Approve", "approve TASK", approval),
        EditPlan => ("Edit", "approve TASK --edit", "lets you change the plan first"),
        SendBack => ("Reject", "reject TASK \"what to change\"", "sends it back"),
        Refuse => ("Refuse", "reject TASK", "has it go on without"),
        Retry => ("Retry", "retry TASK \"what to try\"", "gives it another go"),
        Answer => ("Answer", "send TASK \"…\"", "answers its question"),
        Message => ("Send", "send TASK \"…\"", "writes to its agent"),
        Cancel => ("Cancel task", "reject TASK", "gives it up, with its work saved"),
        Revise if task.is_some() => {
            ("Revise", "revise --task TASK \"…\"", "asks its author for a change")
        }
        Revise => ("Revise", "revise \"…\"", "changes the work"),
        Fix => ("Fix", "fix", "starts a run that mends what was found"),
        Stop => ("Stop run", "stop", "stops the run, with its work saved"),
        Resume => ("Resume", "resume", "goes on from the saved work"),
        ResumeNow => ("Resume now", "resume --now", "goes on without waiting"),
        RaiseBudget => ("Raise the budget", "resume --budget N", "goes on, up to N dollars in all"),
        RaiseDailyBudget => {
            ("Raise today's budget", "resume --daily-budget N", "goes on, up to N dollars today")
        }
        FixBase => ("Fix the base", "resume --fix-base", "has the run fix the check"),
        Diff => ("Diff", "diff", "shows the work"),
        Merge => ("Merge", "merge", "takes the work"),
        MergePartial => ("Merge what has landed", "merge --partial", "takes what has landed"),
        Sync => ("Sync", "sync", "takes in the branch that the run came from"),
        Add => ("Add a task", "add \"…\"", "adds a task with that brief"),
        Discard => ("Discard", "discard", "throws the run away, with its branch and all its work"),
        PullRequest => ("Open a pull request", "pr", "opens a pull request"),
    };
    let id = task.map_or("", |task| task.id());
    Action { kind, label, effect, command: format!("rota {}", command.replace("TASK", id)) }
}

/// The actions as one line for a terminal, if there are any.
pub fn sentence(actions: &[Action]) -> Option<String> {
    let parts = actions.iter().map(|action| format!("`{}` {}", action.command, action.effect));
    parts.reduce(|all, part| format!("{all}; {part}"))
}

impl std::fmt::Display for ActionKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
