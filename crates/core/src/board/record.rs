//! A run, its charter and a person's command as the store keeps them, and their older shapes.

use serde_json::{Value, json};

use super::budget::{Backoff, Cap};
use super::jobs::JobsOut;
use super::run::Halt;
use super::{Baseline, Charter, Command, Found, Goal, Run, RunState};
use crate::config::Settings;
use crate::guidance::{Section, Skill};
use crate::hooks::Hook;
use crate::plan::depth::Depth;
use crate::record::{Stored, record, take};
use crate::role::Roles;
use crate::{CommitId, Millis, RunId, TaskId};

record! {
    RunRecord of Run {
        id: RunId,
        title: String,
        goal: Goal,
        branch: String,
        folder: String,
        base: CommitId,
        tip: CommitId,
        started_at: Millis,
        settings: Settings,
        found: Found,
        setup_hosts: Vec<String>,
        plan_checks: Vec<String>,
        pre_commit: Option<String>,
        commit_msg: Option<String>,
        hooks_folder: Option<String>,
        is_on_foreign_base: bool,
        is_on_private_base: bool,
        approves_plans: bool,
        fixes_base: bool,
        diff_from: Option<CommitId>,
        has_outside_lead: bool,
        beads: Vec<TaskId>,
        depth: Option<Depth>,
        state: RunState,
        reason: Option<String>,
        waits_on: Option<TaskId>,
        wakes_at: Option<Millis>,
        reached_cap: Option<Cap>,
        cost_usd: f64,
        fetches: u32,
        cached_fetches: u32,
        baseline: Baseline,
        halt: Option<Halt>,
        backoffs: std::collections::BTreeMap<String, Backoff>,
        jobs: JobsOut,
        counter: u32,
    }
    upgrades: [gather_jobs, list_checks, add_hosts, add_goal, split_backoff]
}

/// Version 5 had one backoff for all models. It is dropped, as a resume would drop it.
fn split_backoff(run: &mut Value) {
    take(run, "backoff");
    run["backoffs"] = json!({});
}

/// Version 4 kept the goal only in its first task's brief.
fn add_goal(run: &mut Value) {
    run["goal"] = json!({ "text": "", "criteria": [], "wants_acceptance": false, "replans": 0 });
    run["is_on_foreign_base"] = false.into();
    run["goal"]["issue"] = Value::Null;
    run["commit_msg"] = Value::Null;
    run["settings"]["branch"] = Value::Null;
    run["settings"]["merge"] = "merge".into();
    run["hooks_folder"] = Value::Null;
    run["settings"]["extra_usage"] = false.into();
    run["settings"]["strict_files"] = false.into();
}

/// Version 3 gave setup the whole network, and granted no single hosts.
fn add_hosts(run: &mut Value) {
    run["settings"]["grants"]["hosts"] = json!([]);
    run["setup_hosts"] = json!([]);
}

/// Version 2 had one check, and kept what it had detected among the settings. Those commands stay.
fn list_checks(run: &mut Value) {
    let check = &mut run["settings"]["check"];
    if check.is_string() {
        *check = json!([check.take()]);
    }
    run["found"] = json!({
        "commands": { "setup": null, "checks": [] }, "source": "Rules", "search": "Over", "build_files": "",
        "has_test_files": false, "dropped": [], "empty_suites": [],
    });
    run["plan_checks"] = json!([]);
}

/// Version 1, of Rota 0.1.0, spread its jobs over four fields, and named the cap only in its reason.
fn gather_jobs(run: &mut Value) {
    let [flights, heard, stranded, landing] =
        ["flights", "heard", "stranded", "unfinished_landing"].map(|key| take(run, key));
    let mut out = json!({});
    // A parked job only kept the process of a lead that waits. The task itself says that it waits.
    for (id, purpose) in
        flights.as_object().into_iter().flatten().filter(|(_, job)| job.get("Parked").is_none())
    {
        out[id] = json!({ "purpose": purpose, "heard": heard[id].as_u64().unwrap_or(0), "stranded": stranded[id] });
    }
    let landing = if landing.is_null() {
        landing
    } else {
        json!({ "old": landing[0], "commits": landing[1] })
    };
    run["jobs"] = json!({ "out": out, "unfinished_landing": landing });
    run["reached_cap"] = match run["reason"].as_str() {
        _ if run["state"] != "paused" || !run["waits_on"].is_null() => Value::Null,
        Some(reason) if reason.contains("--daily-budget") => "Day".into(),
        Some(reason) if reason.contains("--budget") => "Run".into(),
        _ => Value::Null,
    };
}

record! {
    CharterRecord of Charter {
        roles: Roles,
        guidance: Vec<Section>,
        skills: Vec<Skill>,
        hooks: Vec<Hook>,
        commit_subjects: Vec<String>,
        history: std::collections::BTreeMap<String, (f64, f64)>,
    }
    upgrades: [place_guidance_and_hooks, add_commit_subjects]
}

fn add_commit_subjects(charter: &mut Value) {
    charter["commit_subjects"] = json!([]);
}

/// Version 1 had instructions only for all files, and hooks only of the project and the person.
fn place_guidance_and_hooks(charter: &mut Value) {
    for section in charter["guidance"].as_array_mut().into_iter().flatten() {
        section["paths"] = json!([]);
    }
    let place = |owner: &mut Value| {
        for hook in owner["hooks"].as_array_mut().into_iter().flatten() {
            let origin = if take(hook, "is_projects") == true { "Project" } else { "Person" };
            hook["origin"] = origin.into();
            hook["blocks_on_failure"] = false.into();
        }
    };
    place(charter);
    charter["roles"]
        .as_object_mut()
        .into_iter()
        .flat_map(|roles| roles.values_mut())
        .for_each(place);
}

impl Stored for Command {
    type Record = Self;
    const UPGRADES: &[fn(&mut Value)] = &[add_hazards];

    fn to_record(&self) -> Self {
        self.clone()
    }

    fn from_record(record: Self) -> Self {
        record
    }
}

/// Version 1 had snapshots without hazards.
fn add_hazards(command: &mut Value) {
    if let Some(work @ Value::Object(_)) = command.pointer_mut("/Detach/work") {
        work["hazards"] = json!([]);
    }
}
