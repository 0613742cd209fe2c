//! Runs that a released Rota left unfinished. Each must resume, finish and merge in this build.
//!
//! `tests/unfinished/VERSION.tar.xz` has a folder for each situation on each runner, with Rota's
//! state, the project, and the home folder that holds Claude Code's transcripts.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rota_script::{Reply, Scenario};
use rustix::process::Signal;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::conformance::use_runner;
use crate::teams::lead;
use crate::world::*;

const ARCHIVES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/unfinished");
/// Stands for the scratch folder in every stored path.
const TOP: &str = "/@top@";
const CHECK: [&str; 2] = ["--check", "test ! -e bad.txt"];

struct Situation {
    name: &'static str,
    /// Brings a run into the situation.
    leave: fn(&mut World),
    /// What the person types before `rota resume`.
    answers: &'static [&'static [&'static str]],
    /// The agents that may be asked anything after that.
    unfinished: &'static [&'static str],
    /// The agents that must still have their conversations.
    continued: &'static [&'static str],
    /// The files that the merge must bring.
    files: &'static [&'static str],
}

const HALF_DONE: Situation = Situation {
    name: "build",
    leave: |world| kill(start_half_done(world)),
    answers: &[],
    unfinished: &["a", "review:a"],
    continued: &["a"],
    files: &["a.txt", "first.txt", "half.txt"],
};
const BUILT: Situation = Situation { continued: &[], files: &["a.txt", "first.txt"], ..HALF_DONE };

const SITUATIONS: [Situation; 12] = [
    Situation {
        name: "plan",
        leave: |world| {
            let plan = reply().plan("Two files.", delegated_tasks());
            world.rescript(Scenario::new().on("plan", [plan]));
            world.rota(&["run", "Add two files", CHECK[0], CHECK[1]]).expect(3);
        },
        answers: &[&["approve"]],
        unfinished: &["first", "a", "review:first", "review:a"],
        ..BUILT
    },
    Situation {
        name: "result",
        leave: |world| {
            let mut tasks = two_tasks();
            tasks[1]["approve"] = true.into();
            world.run(tasks, &CHECK).expect(3);
        },
        answers: &[&["approve", "a"]],
        unfinished: &[],
        ..BUILT
    },
    Situation {
        name: "budget",
        leave: |world| {
            world.rescript(writers(&["first"]).on("a", [half(), costing(2.0).bash("true")]));
            world.run(two_tasks(), &["--budget", "1", CHECK[0], CHECK[1]]).expect(3);
        },
        ..HALF_DONE
    },
    Situation {
        name: "usage-limit",
        leave: |world| {
            let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap();
            let limit = Reply::usage_limit(now.as_secs() + 3_600).header("retry-after", "3600");
            world.rescript(writers(&["first"]).on("a", [half(), limit]));
            if world.read("../home/.config/rota/config.toml").contains("'claude'") {
                world.env.remove("ANTHROPIC_API_KEY");
                world.set("CLAUDE_CODE_OAUTH_TOKEN", "dummy-token");
            }
            let rota = world.start(two_tasks(), &CHECK);
            world.wait_for_state("a", "paused");
            kill(rota);
        },
        ..HALF_DONE
    },
    HALF_DONE,
    Situation {
        name: "check",
        leave: |world| die_at(world, "checked:3"),
        unfinished: &["review:a"],
        ..BUILT
    },
    Situation {
        name: "review",
        leave: |world| {
            world.rescript(
                writers(&["first", "a"]).on("review:a", [reply().read("a.txt"), never()]),
            );
            let rota = world.start(two_tasks(), &CHECK);
            wait_for_second_request(world, "review:a");
            kill(rota);
        },
        unfinished: &["review:a"],
        continued: &["review:a"],
        ..BUILT
    },
    Situation {
        name: "landing",
        leave: |world| die_at(world, "landed:2"),
        unfinished: &[],
        ..BUILT
    },
    Situation {
        name: "mail",
        leave: |world| {
            let rota = start_half_done(world);
            world.rota(&["send", "a", "UNREAD-MAIL"]).expect(0);
            kill(rota);
        },
        ..HALF_DONE
    },
    Situation {
        name: "lead",
        leave: |world| {
            let scenario = writers(&["first"]).on("a", [half(), never()]);
            world.rescript(scenario.with(lead(delegated_tasks())));
            let rota = world.spawn(&["run", "--playbook", "team", "Build", CHECK[0], CHECK[1]]);
            wait_for_second_request(world, "lead");
            wait_for_second_request(world, "a");
            world.wait_for_state("lead", "waiting");
            kill(rota);
        },
        unfinished: &["lead", "a", "review:a"],
        continued: &["lead", "a"],
        ..HALF_DONE
    },
    Situation {
        name: "holds",
        leave: leave_held,
        answers: &[
            &["send", "question", "Tabs."],
            &["approve", "access"],
            &["approve", "dispute"],
            &["retry", "blocked"],
            &["approve", "unchanged"],
            &["retry", "cancelled"],
        ],
        unfinished: &["question", "access", "blocked"],
        continued: &["question", "access", "blocked"],
        files: &["access.txt", "blocked.txt", "cancelled.txt", "dispute.txt", "question.txt"],
    },
    Situation {
        name: "halved-batch",
        leave: |world| {
            let ids = ["a", "b", "c", "bad"];
            world.rescript(writers(&ids));
            let tasks: Vec<Value> = ids.map(|id| json!({ "id": id, "approve": true })).into();
            world.run(tasks.into(), &[]).expect(3);
            ids.iter().for_each(|id| drop(world.rota(&["approve", id]).expect(0)));
            world.set("ROTA_FAIL_POINT", "merged:2");
            assert_eq!(world.rota(&["resume", CHECK[0], CHECK[1]]).code, None);
        },
        answers: &[],
        unfinished: &["bad"],
        continued: &["bad"],
        files: &["a.txt", "b.txt", "c.txt", "mended.txt"],
    },
];

fn two_tasks() -> Value {
    json!([{ "id": "first" }, { "id": "a", "after": "first", "review": "reviewer" }])
}

fn delegated_tasks() -> Value {
    json!([
        { "id": "first", "role": "builder", "brief": "Write.", "files": ["first.txt"] },
        { "id": "a", "role": "builder", "brief": "Write.", "files": ["*.txt"], "after": ["first"] },
    ])
}

fn half() -> Reply {
    reply().write("half.txt", "half\n")
}

fn never() -> Reply {
    reply().say("Too late.").after(Duration::from_secs(600))
}

fn kill(rota: Running) {
    rota.signal(Signal::KILL);
    rota.wait();
}

fn die_at(world: &mut World, fail_point: &str) {
    world.set("ROTA_FAIL_POINT", fail_point);
    assert_eq!(world.run(two_tasks(), &CHECK).code, None);
}

/// Also waits until the agent's first reply is in its stored conversation.
fn wait_for_second_request(world: &World, agent: &str) {
    wait_until("the agent asks again", || world.model.requests_of(agent).len() >= 2);
    let call = world.model.requests_of(agent)[1].body.to_string();
    let id = call.split("\"tool_use_id\":\"").nth(1).unwrap().split('"').next().unwrap();
    let search = format!("grep -rlF --include='*.jsonl' {id} ../home ../state || true");
    wait_until("the reply is stored", || !world.sh(&search).is_empty());
}

fn start_half_done(world: &mut World) -> Running {
    world.rescript(writers(&["first"]).on("a", [half(), never()]));
    let rota = world.start(two_tasks(), &CHECK);
    wait_for_second_request(world, "a");
    rota
}

fn leave_held(world: &mut World) {
    let objects = || reply().require("dispute.txt", 1, "Not so.");
    let access = json!({ "access": "network", "reason": "To look." });
    let blocked = json!({ "status": "blocked", "summary": "Help." });
    world.rescript(
        writers(&["dispute", "cancelled"])
            .on("dispute", [reply().done("It is so")])
            .on("review:dispute", [objects(), objects()])
            .on("question", [reply().send("user", "Tabs or spaces?")])
            .on("access", [reply().team("request_access", access)])
            .on("blocked", [reply().team("report", blocked)])
            .on("unchanged", [reply().done("It is there already")]),
    );
    let tasks = json!([
        { "id": "question" }, { "id": "access" }, { "id": "dispute", "review": "reviewer" },
        { "id": "blocked" }, { "id": "unchanged" }, { "id": "cancelled", "approve": true },
    ]);
    world.run(tasks, &CHECK).expect(3);
    world.rota(&["reject", "cancelled"]).expect(0);
}

/// Rewrites every path in the files under `folder` that starts with `from`.
fn relocate(folder: &Path, from: &str, to: &str) {
    let project_name = |top: &str| {
        format!("project-{}", hex::encode(&Sha256::digest(format!("{top}/project"))[..4]))
    };
    // Claude Code names a folder of transcripts after the working directory.
    let dashed = |top: &str| top.replace(|c: char| !c.is_ascii_alphanumeric(), "-") + "-state";
    let pairs = [
        (from.to_owned(), to.to_owned()),
        (dashed(from), dashed(to)),
        (project_name(from), project_name(to)),
    ];
    let replace =
        |text: &str| pairs.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new));
    for entry in walkdir::WalkDir::new(folder).min_depth(1).contents_first(true).sort_by_file_name()
    {
        let path = entry.unwrap().into_path();
        if path.ends_with("rota.db") {
            relocate_store(&path, &pairs);
        } else if let Ok(text) = fs::read_to_string(&path)
            && replace(&text) != text
        {
            fs::write(&path, replace(&text)).unwrap();
        }
        let name = replace(path.file_name().unwrap().to_str().unwrap());
        if !path.ends_with(&name) {
            fs::rename(&path, path.with_file_name(name)).unwrap();
        }
    }
}

fn relocate_store(file: &Path, pairs: &[(String, String)]) {
    let columns = [
        ("runs", "project"),
        ("runs", "state"),
        ("charters", "charter"),
        ("tasks", "state"),
        ("events", "event"),
        ("role_days", "project"),
        ("memory", "project"),
    ];
    let store = rusqlite::Connection::open(file).unwrap();
    for (table, column) in columns {
        for (old, new) in pairs {
            let update = format!("UPDATE {table} SET {column} = replace({column}, ?, ?)");
            store.execute(&update, [old, new]).unwrap();
        }
    }
    store.execute("VACUUM", []).unwrap();
}

#[test]
#[ignore = "writes this version's archive, which is done once for each release"]
fn capture() {
    let all = tempfile::tempdir().unwrap();
    for runner in ["api", "claude"] {
        for situation in &SITUATIONS {
            let mut world = World::new(writers(&["first", "a"]));
            use_runner(&mut world, runner, "");
            (situation.leave)(&mut world);
            wait_until("its processes are gone", || world.processes().is_empty());
            let copy = all.path().join(format!("{}-{runner}", situation.name));
            // Launchers and pipes belong to the machine, and each job makes them anew.
            world.sh(&format!(
                "mkdir {0}; cd ..; rm -rf state/projects/*/{{caches,slots/*/{{agent*,command}}}} state/runs/*/wake project/.git/hooks
                 cp -a --parents state project home/.config $(ls -d home/.claude/projects || true) {0}",
                copy.display()
            ));
            relocate(&copy, world.top.to_str().unwrap(), TOP);
        }
    }
    fs::create_dir_all(ARCHIVES).unwrap();
    let archive = format!("{ARCHIVES}/{}.tar.xz", env!("CARGO_PKG_VERSION"));
    let options = ["--create", "--xz", "--numeric-owner", "--sort=name", "--file", &archive, "."];
    Ran::of(std::process::Command::new("tar").current_dir(&all).args(options)).expect(0);
}

/// Agents that finish whatever they are asked for.
fn finishers() -> Scenario {
    Scenario::new().with(lead(delegated_tasks())).with(|request| match request.agent().as_str() {
        "bad" => Some(reply().bash("mv bad.txt mended.txt").done("Mend it")),
        agent if agent.starts_with("review:") => None,
        agent => Some(writes(agent)),
    })
}

fn finish(archive: &Path, situation: &Situation, runner: &str) {
    let (world, name) = (World::plain(finishers()), format!("{}-{runner}", situation.name));
    world.sh(&format!(
        "cd ..; tar --extract --no-same-owner --strip-components=2 --file '{}' ./{name}",
        archive.display()
    ));
    relocate(&world.top, TOP, world.top.to_str().unwrap());
    for answer in situation.answers {
        world.rota(answer).expect(0);
    }
    let resume = || world.rota(&["resume", "--now", "--budget", "20"]);
    // A task that asked for approval asks again after it has been reworked.
    if resume().code == Some(3) {
        world.rota(&["approve"]).expect(0);
    }
    resume().expect(0);
    world.rota(&["merge"]).expect(0);

    assert_eq!(world.git(&["ls-files", "*.txt"]), situation.files.join("\n"), "{name}");
    assert!(situation.files.iter().all(|file| !world.read(file).is_empty()), "{name}");
    for request in world.model.requests() {
        let agent = request.agent();
        assert!(situation.unfinished.contains(&agent.as_str()), "{name}: `{agent}` ran again");
    }
    for agent in situation.continued {
        assert!(world.model.requests_of(agent)[0].turn() > 0, "{name}: `{agent}` began anew");
    }
    if situation.name == "mail" {
        assert_eq!(world.model.requests_of("a")[0].told().matches("UNREAD-MAIL").count(), 1);
    }
}

fn finish_all(runner: &str) {
    let archives: Vec<PathBuf> =
        fs::read_dir(ARCHIVES).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!archives.is_empty());
    for archive in &archives {
        SITUATIONS.iter().for_each(|situation| finish(archive, situation, runner));
    }
}

#[test]
fn unfinished_runs_on_the_api_runner_finish() {
    finish_all("api");
}

#[test]
fn unfinished_runs_on_claude_code_finish() {
    finish_all("claude");
}
