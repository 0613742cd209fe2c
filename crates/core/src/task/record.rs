//! A task as the store keeps it, and its older shapes.

use serde_json::{Value, json};

use super::*;
use crate::record::{record, take};

record! {
    TaskRecord of Task {
        spec: TaskSpec,
        kind: TaskKind,
        origin: Origin,
        incoming: Option<crate::job::Incoming>,
        contract: Contract,
        can_write: bool,
        parent: Option<TaskId>,
        nesting: u32,
        reviewers: Vec<String>,
        reread: Reread,
        own_checks: Vec<String>,
        phase: Phase,
        hold: Option<Hold>,
        job: Option<JobId>,
        draft: Option<Snapshot>,
        candidate: Option<Candidate>,
        based_at: JobId,
        first_summary: String,
        commit_message: Option<String>,
        notes: Vec<String>,
        decisions: Vec<String>,
        reviews: Vec<ReviewRound>,
        reworks: u32,
        has_flaked: bool,
        author: AgentState,
        inbox: Inbox,
        strikes: Strikes,
        granted: Vec<Access>,
        spending: Spending,
        state: TaskState,
        reason: Option<String>,
    }
    upgrades: [from_loose_fields, add_acceptance]
}

/// Version 2 had a review of the whole in place of the acceptance, and knew fixes and revisions
/// only by their names.
fn add_acceptance(task: &mut Value) {
    let stem =
        task["spec"]["id"].as_str().unwrap_or_default().split('-').next().unwrap_or_default();
    let brief = task["spec"]["brief"].as_str().unwrap_or_default();
    task["origin"] = match stem {
        "revise" if task["spec"]["continues"].is_string() => "Revision".into(),
        "fix" if brief.starts_with("A review of the whole change") => "Fix".into(),
        _ => "Plan".into(),
    };
    if task["kind"] == "WholeReview" {
        task["kind"] = "Acceptance".into();
    }
    if let Some(reviewing) = task.pointer_mut("/phase/Reviewing") {
        reviewing["is_acceptance"] = false.into();
    }
    if task["candidate"].is_object() {
        task["candidate"]["new_tests"] = Value::Null;
    }
    task["incoming"] = Value::Null;
    task["commit_message"] = Value::Null;
    task["notes"] = json!([]);
    task["decisions"] = json!([]);
}

/// Version 1, of Rota 0.1.0, had a step and flags in place of the phase, and no candidate.
fn from_loose_fields(task: &mut Value) {
    let keys = [
        "step",
        "has_started",
        "is_waiting",
        "ticket",
        "batch",
        "reviewer",
        "landed",
        "work",
        "report",
        "doubt",
        "checks",
        "approvers",
        "is_whole_review",
        "reviews_itself",
        "has_reread",
        "depth",
        "cost_usd",
        "has_unknown_cost",
        "forgiven_usd",
        "parked",
    ];
    let mut old = Value::from_iter(keys.map(|key| (key, take(task, key))));
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let (approvers, reviewers) = (list(&old["approvers"]), list(&task["reviewers"]));
    let reviewer = reviewers.iter().find(|role| !approvers.contains(role)).or(reviewers.last());
    let place = json!({ "number": old["ticket"], "half": old["batch"] });
    task["phase"] = match old["step"].as_str() {
        Some("Build") if old["has_started"] == false => json!("NotStarted"),
        Some("Build") if old["is_waiting"] == true => json!("WaitingForMail"),
        Some("Build") => json!("Building"),
        Some("Check") => json!({ "Checking": place }),
        Some("Review") => json!({ "Reviewing": { "role": reviewer, "agent": old["reviewer"] } }),
        Some("Land") => json!({ "Landing": place }),
        Some("Done") => json!({ "Done": { "landed": old["landed"], "order": old["ticket"] } }),
        _ => Value::Null,
    };
    if task["hold"].is_object() {
        task["hold"]["number"] = old["ticket"].clone();
        if task["hold"]["reason"].as_str().is_some_and(|reason| reason.starts_with("blocked: "))
            && task["hold"]["kind"] == "Trouble"
        {
            task["hold"]["kind"] = "Blocked".into();
        }
    }

    let mut work = old["work"].take();
    if work.is_object() {
        work["hazards"] = json!([]);
    }
    // While the author is at work, its files may be newer than its last report.
    let awaits_approval =
        ["Plan", "Result", "Dispute", "NoChange"].iter().any(|kind| task["hold"]["kind"] == *kind);
    task["draft"] =
        if old["step"] == "Build" && !awaits_approval { work.take() } else { Value::Null };
    let approver =
        |name: &Value| if name == PERSON { json!("Person") } else { json!({ "Role": name }) };
    let approvals: Vec<Value> = approvers.iter().map(approver).collect();
    task["candidate"] = match &old["report"] {
        Value::Null => Value::Null,
        report => {
            json!({ "work": work, "report": report, "doubt": old["doubt"], "checks": old["checks"], "approvals": approvals })
        }
    };

    task["kind"] = match (old["is_whole_review"] == true, task["contract"] == "plan") {
        (true, _) => "WholeReview".into(),
        (false, true) => "Plan".into(),
        (false, false) => "Work".into(),
    };
    task["reread"] = match (old["has_reread"] == true, old["reviews_itself"] == true) {
        (true, _) => "Done".into(),
        (false, true) => "Due".into(),
        (false, false) => "NotNeeded".into(),
    };
    task["spending"] = json!({ "usd": old["cost_usd"], "has_unknown": old["has_unknown_cost"], "forgiven_usd": old["forgiven_usd"] });
    task["nesting"] = old["depth"].take();
    task["has_flaked"] = false.into();
    task["strikes"]["hazards"] = 0.into();
}
