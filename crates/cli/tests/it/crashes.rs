//! However a run is cut off, `rota resume` finishes it, and nothing is lost or paid for twice.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rota_script::Scenario;
use rustix::process::{Pid, Signal};
use serde_json::json;

use crate::world::*;

/// Each fail point, and which of its hits to die at.
const FAIL_POINTS: [(&str, &[u32]); 15] = [
    ("run-stored", &[1]),
    ("before-commit", &[1, 2, 5, 8]),
    ("after-commit", &[1, 2, 6, 9]),
    ("checked-out", &[1]),
    ("marked-unsaved", &[1]),
    ("agent-ended", &[1, 2]),
    ("snapshot-committed", &[1]),
    ("snapshot-named", &[1]),
    ("snapshot-stored", &[1]),
    ("recovered", &[1]),
    ("merged", &[2]),
    ("checked", &[2]),
    ("landing-intended", &[1]),
    ("landed", &[1]),
    ("published", &[1, 2]),
];

/// An agent that does the whole task whenever it is asked, as a real one would after a cut.
fn diligent() -> Scenario {
    Scenario::new()
        .with(|request| (!request.agent().starts_with("review:")).then(|| writes(&request.agent())))
}

/// Gives the next supervisor a key of its own, by which its agents' requests can be told.
fn change_key(world: &mut World) {
    world.set("ANTHROPIC_API_KEY", format!("{KEY}-{}", rand::random::<u32>()));
}

/// The requests that follow a report which Rota had acknowledged. The Claude Code of a supervisor
/// that was killed may send one as it is being ended, which is no repeat of its job.
fn repeats(world: &World) -> usize {
    let mut jobs = BTreeSet::new();
    let is_repeat = |request: &&rota_script::Request| {
        let key = request.headers["x-api-key"].clone();
        let is_killed = world.env["ANTHROPIC_API_KEY"] != *key;
        let has_begun = !jobs.insert((key, request.agent()));
        request.told().contains("Received.") && !(is_killed && has_begun)
    };
    world.model.requests().iter().filter(is_repeat).count()
}

#[test]
fn every_fail_point_in_the_source_is_listed() {
    let files = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))
        .into_iter()
        .flatten();
    let sources = files
        .filter(|file| file.path().iter().any(|part| part == "src"))
        .filter_map(|file| std::fs::read_to_string(file.path()).ok());
    let names = |text: String| {
        text.split("fail_point(\"")
            .skip(1)
            .map(|rest| rest.split('"').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        sources.flat_map(names).collect::<BTreeSet<_>>(),
        FAIL_POINTS.map(|(name, _)| name.to_owned()).into()
    );
}

#[test]
fn a_death_at_any_fail_point_loses_nothing() {
    for (name, hit) in
        FAIL_POINTS.iter().flat_map(|(name, hits)| hits.iter().map(move |hit| (*name, hit)))
    {
        let mut world = World::new(diligent());
        let point = format!("{name}:{hit}");
        world.set("ROTA_FAIL_POINT", if name == "recovered" { "agent-ended" } else { &point });
        assert_eq!(
            world.run(json!([{ "id": "a", "review": "reviewer" }]), &["--check", "true"]).code,
            None,
            "{point} was not hit"
        );
        if name == "recovered" {
            world.set("ROTA_FAIL_POINT", &point);
            assert_eq!(world.rota(&["resume"]).code, None);
        }
        world.env.remove("ROTA_FAIL_POINT");
        change_key(&mut world);
        assert_eq!(world.status()["state"], "stopped", "{point}");
        world.rota(&["resume"]).expect(0);
        assert_eq!(
            (world.landed_tasks(), world.landed("a.txt"), repeats(&world)),
            (vec!["a".to_owned()], "a".to_owned(), 0),
            "{point}"
        );
        if !name.ends_with("-commit") {
            assert_eq!(world.model.requests().len(), 2, "{point}");
        }
    }
}

#[test]
fn an_interrupted_agent_goes_on_with_its_edits() {
    for how in ["stop", "interrupt", "kill", "kill the agent", "reboot"] {
        let scenario = writers(&["first"]).on(
            "a",
            [
                reply().write("half.txt", "half-made").bash("sleep 600"),
                reply().bash("cp half.txt whole.txt").done("Finish"),
            ],
        );
        let world = World::new(scenario);
        let rota = world.start(json!([{ "id": "first" }, { "id": "a", "after": "first" }]), &[]);
        wait_until("the agent is at work", || {
            world.processes().iter().any(|(_, command)| command.starts_with("sleep"))
        });
        let kill = |is_target: fn(&str) -> bool| {
            for (pid, _) in world.processes().into_iter().filter(|(_, command)| is_target(command))
            {
                let _ = rustix::process::kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL);
            }
        };
        match how {
            "stop" => {
                world.rota(&["resume"]).expect(1).says("already has a supervisor");
                world.rota(&["stop"]).expect(0);
            }
            "interrupt" => rota.signal(Signal::INT),
            "kill" => rota.signal(Signal::KILL),
            "kill the agent" => {
                kill(|command| command.split(' ').next().unwrap().ends_with("/claude"))
            }
            _ => {
                rota.signal(Signal::STOP);
                kill(|_| true);
                rota.signal(Signal::KILL);
                world.sh("for slot in ../state/projects/*/slots/*; do touch $slot/index.lock; done; cd ../state/runs/*/repo.git; touch $(find refs/heads -type f).lock");
                world.rota(&["clean"]).expect(0).says("on no ref yet");
            }
        }
        let code = match how {
            "stop" | "interrupt" => Some(130),
            "kill the agent" => Some(0),
            _ => None,
        };
        let ran = rota.wait();
        assert_eq!(ran.code, code, "{how}: {}", ran.stderr);
        world.rota(&["resume"]).expect(0);
        assert_eq!(
            (world.landed("whole.txt").as_str(), world.landed_tasks().len()),
            ("half-made", 2),
            "{how}"
        );
        assert_eq!(world.model.requests().len(), 3, "{how}");
        // Killed outright, Claude Code may not have written its transcript yet.
        assert!(
            world.model.requests_of("a")[1].turn() >= 1
                || ["kill the agent", "reboot"].contains(&how),
            "{how}"
        );
    }
}

#[test]
fn a_full_disk_loses_nothing() {
    let fills = reply().write("half.txt", "half-made").bash("cat /dev/zero > ~/filler; true");
    let world =
        World::new(Scenario::new().with(move |request| {
            Some(if request.turn() == 0 { fills.clone() } else { writes("a") })
        }));
    let (rota, plan) = (world.launch[0].display(), world.plan(json!([{ "id": "a" }])));
    let script = format!(
        "mkdir ../state; mount -t tmpfs -o size=24m none ../state; ! {rota} run --plan {plan}; rm ../state/projects/*/slots/*/home/filler; {rota} resume"
    );
    Ran::of(world.command("unshare").args(["--map-root-user", "--mount", "bash", "-ec", &script]))
        .expect(0)
        .says("is full")
        .says("rota resume");
    assert_eq!(world.git(&["ls-tree", "--name-only", "rota/plan"]), "README.md\na.txt\nhalf.txt");
}

#[test]
fn a_lost_conversation_starts_anew_with_the_saved_work() {
    let world = World::new(
        Scenario::new().on(
            "a",
            [
                reply()
                    .write("half.txt", "")
                    .team("report", json!({ "status": "blocked", "summary": "Help." })),
                writes("a"),
            ],
        ),
    );
    world.run(json!([{ "id": "a" }]), &[]).expect(3);
    world.sh("rm -r ../home/.claude/projects");
    world.rota(&["clean"]).expect(0).says("Removed worktree 0").says("it is not done");
    world.rota(&["retry", "a", "Try the other door."]).expect(0);
    world.rota(&["resume"]).expect(0);
    ["The brief of a.", "Try the other door."]
        .iter()
        .for_each(|part| has(&world.news("a", 1), part));
    assert_eq!(world.landed_files(), ["a.txt", "half.txt"]);
}

#[test]
fn what_a_killed_agent_had_not_written_down_is_told_again() {
    let waits = || reply().bash("sleep 600");
    let blocked = reply().team("report", json!({ "status": "blocked", "summary": "Help." }));
    let world = World::new(writers(&["first"]).on("a", [waits(), blocked, waits(), writes("a")]));
    let cut_off_at = |rota: Running, text: &str| {
        let file = || world.sh(&format!("grep -rlF '{text}' ../home/.claude/projects || true"));
        wait_until("the agent is at work", || {
            world.processes().iter().any(|(_, command)| command.starts_with("sleep"))
                && !file().is_empty()
        });
        world.rota(&["stop"]).expect(0);
        rota.wait().expect(130);
        // The row that queues the message stays, as it may after a kill.
        world.sh(&format!("sed -i '/parentUuid.*{text}/,$d' {}", file()));
    };
    // In a process that is used again, the transcript begins before the brief.
    let tasks = json!([{ "id": "first" }, { "id": "a", "after": "first" }]);
    cut_off_at(world.start(tasks, &[]), "The brief of a");
    world.rota(&["resume"]).expect(3);
    world.rota(&["retry", "a", "Try the other door."]).expect(0);
    cut_off_at(world.spawn(&["resume"]), "Try the other door");
    world.rota(&["resume"]).expect(0);
    let told = world.model.requests_of("a")[3].told();
    assert_eq!(["The brief of a.", "Try the other door."].map(|t| told.matches(t).count()), [1, 1]);
}

#[test]
fn a_detached_run_notifies_and_goes_on_when_it_is_answered() {
    let gate = Gate::default();
    let world = World::new(writers(&["a"]).with(gate.holds("a")));
    world.user_config(&format!(
        "notify = 'echo \"$ROTA_STATE $ROTA_MESSAGE\" >> {}/notes'",
        world.top.display()
    ));
    let plan = world.plan(json!([{ "id": "a", "approve": true }]));
    // The hang-up that a closing terminal sends.
    world.sh(&format!(
        "setsid bash -c '{} run --plan {plan} --detach; kill -HUP 0' || true",
        world.launch[0].display()
    ));
    assert_eq!(world.status()["state"], "running");
    gate.open();
    world.wait_for_state("a", "needs_you");
    world.rota(&["approve"]).expect(0);
    wait_until("the run ends", || {
        std::fs::read_to_string(world.top.join("notes")).is_ok_and(|notes| notes.contains("done"))
    });
    assert_eq!(
        world.read("../notes"),
        "needs_you a: its result is ready for your approval\ndone plan\n"
    );
}

/// `ROTA_SOAK_KILLS` and `ROTA_SOAK_SEED` make this the long soak.
#[test]
fn random_kills_lose_nothing() {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |value| value.parse().unwrap())
    };
    let (wanted, mut random) =
        (setting("ROTA_SOAK_KILLS", 5), StdRng::seed_from_u64(setting("ROTA_SOAK_SEED", 1)));
    let (mut kills, mut runs) = (0, 0);
    while kills < wanted {
        let mut world = World::new(diligent());
        let tasks = json!([{ "id": "a", "review": "reviewer" }, { "id": "b" }, { "id": "c", "after": "a" }, { "id": "d", "after": ["b", "c"], "review": "reviewer" }]);
        let (plan, before) = (world.plan(tasks), world.checkout_bytes());
        loop {
            change_key(&mut world);
            let is_stored = world.rota(&["status"]).code == Some(0);
            let mut rota = if is_stored {
                world.spawn(&["resume"])
            } else {
                world.spawn(&["run", "--plan", &plan, "--check", "sleep 0.05"])
            };
            std::thread::sleep(Duration::from_millis(random.random_range(200..1_500)));
            if kills >= wanted || rota.has_ended() {
                rota.wait().expect(0);
                break;
            }
            rota.signal(Signal::KILL);
            kills += 1;
        }
        runs += 1;
        let mut landed = world.landed_tasks();
        landed.sort();
        assert_eq!(landed, ["a", "b", "c", "d"]);
        landed.iter().for_each(|id| assert_eq!(world.landed(&format!("{id}.txt")), *id));
        assert_eq!(repeats(&world), 0);
        assert_eq!(world.checkout_bytes(), before);
        world.git(&["fsck", "--no-dangling"]);
    }
    println!("{kills} kills in {runs} runs");
}

#[test]
fn a_store_that_fails_stops_the_run_with_the_cause() {
    let mut world = World::new(writers(&["a"]));
    let (store, gate) = (world.top.join("state/rota.db"), world.top.join("gate/open"));
    world.write("../gate/folder", "");
    crate::conformance::use_runner(
        &mut world,
        "api",
        &format!("read = [{:?}]", gate.parent().unwrap()),
    );
    let rename = |from: &str, to: &str| {
        let store = rusqlite::Connection::open(&store).unwrap();
        store.execute(&format!("ALTER TABLE {from} RENAME TO {to}"), []).unwrap();
    };
    // The step that fails is the one that takes the end of the only job.
    let rota = world.start(
        json!([{ "id": "a" }]),
        &["--check", &format!("until test -e {gate:?}; do sleep 0.05; done")],
    );
    wait_until("the base is being checked", || {
        world.processes().iter().any(|(_, command)| command.contains("until"))
    });
    rename("days", "hidden");
    world.write("../gate/open", "");
    rota.wait().expect(1).says("no such table: days");
    rename("hidden", "days");
    world.rota(&["resume"]).expect(0);
    assert_eq!(world.landed_files(), ["a.txt"]);
}
