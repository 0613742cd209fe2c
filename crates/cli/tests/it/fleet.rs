//! Jobs on other machines, through a real `nats-server`.

#[path = "fleet_figures.rs"]
mod figures;
#[path = "fleet_limits.rs"]
mod limits;
#[path = "fleet_world.rs"]
mod machines;

use rota_script::Scenario;
use rustix::process::Signal;
use serde_json::json;

use self::machines::*;
use crate::main_job::{MANIFEST, arithmetic};
use crate::world::*;

fn log(world: &World) -> String {
    world.rota(&["log"]).expect(0).stdout
}

/// Waits until the supervisor has a snapshot of the task that holds this file.
fn wait_for_snapshot(world: &World, task: &str, path: &str) {
    let script = format!(
        "cd ../state/runs/*/repo.git; for c in $(git for-each-ref --format='%(objectname)' refs/rota/saved/{task}); do git ls-tree -r $c {path}; done"
    );
    wait_until("the work is saved", || !world.sh(&script).is_empty());
}

#[test]
fn the_main_job_finishes_on_two_workers_while_one_is_killed() {
    let scenario = arithmetic()
        .on("div", [reply().bash("echo 'pub fn div(a: i32, b: i32) -> Option<i32> { Some(a / b) }' > src/div.rs; echo Divides. > src/div.md; sleep 600")])
        .on("div", [reply().done("Add division")])
        .on("div", [reply().bash("sed -i 's|Some(a / b)|a.checked_div(b)|' src/div.rs").done("Return None for zero")]);
    let (world, server) = (supervisor(scenario), Server::start(""));
    world.commit(&[("Cargo.toml", MANIFEST), ("src/lib.rs", "\n"), (".gitignore", "/target\n")]);
    let before = world.checkout_bytes();
    let workers =
        ["one", "two"].map(|name| Machine::new(&world).serve(&server.url, name, &["--jobs=1"]));

    let run = world.spawn(&["run", "Add arithmetic", "--yes", "--fleet", &server.url]);
    wait_until("`div` is at work", || !world.model.requests_of("div").is_empty());
    wait_for_snapshot(&world, "div", "src/div.md");
    let victim = workers.iter().find(|worker| worker.made(&world.model.requests_of("div")[0]));
    victim.unwrap().process.signal(Signal::KILL);
    wait_until("the job moves", || log(&world).contains("is lost"));
    run.wait().expect(0).says("Branch rota/add-arithmetic is ready: 5 files");

    let mut landed = world.landed_tasks();
    landed.sort();
    assert_eq!(landed, ["add", "div", "mean", "modules"]);
    assert_eq!(world.checkout_bytes(), before);
    assert_eq!(world.landed("src/div.md"), "Divides.", "only the killed worker wrote it");
    has(&world.landed("src/div.rs"), "checked_div");
    let tested = "git clone -q -b rota/add-arithmetic . ../clone; cd ../clone; cargo test 2>&1";
    has(&world.sh(tested), "2 passed");
    assert_eq!(victim.unwrap().machine.processes(), []);

    // The survivor starts a new conversation, and rework goes on in the one that it belongs to.
    let div = world.model.requests_of("div");
    assert_eq!(div.iter().map(|request| request.turn()).collect::<Vec<_>>(), [0, 0, 1]);
    has(&div[1].first_message(), "You have worked on this before");
    has(&world.news("add", 1), "left: -1");
    assert_eq!(world.model.requests_of("add")[1].turn(), 1);
    assert!(
        !world.top.join("state/projects").read_dir().unwrap().any(|project| project
            .unwrap()
            .path()
            .join("slots")
            .exists())
    );
}

#[test]
fn a_worker_that_is_cut_off_stops_and_its_late_work_is_dropped() {
    let late = reply().bash("echo late > a.txt; touch begun.txt; sleep 600");
    let scenario = Scenario::new().on("a", [late, reply().bash("echo new > a.txt").done("Add a")]);
    let (world, server) = (supervisor(scenario), Server::start(""));
    let cable = Cable::to(&server);
    let first = Worker::start(&world, &cable.url, "one", &[]);
    let run = world.start(json!([{ "id": "a", "approve": true }]), &["--fleet", &server.url]);
    wait_until("it is at work", || first.is_running("sleep 600"));
    cable.set_cut(true);
    let _second = Worker::start(&world, &server.url, "two", &[]);

    first.wait_for("Cut off from the fleet");
    wait_until("its processes are gone", || first.machine.processes().is_empty());
    run.wait().expect(3);
    has(&log(&world), "worker one is lost");
    cable.set_cut(false);
    first.wait_for("Ended job");
    world.rota(&["approve"]).expect(0);
    world.rota(&["resume"]).expect(0);
    assert_eq!((world.landed("a.txt"), world.landed_tasks()), ("new".into(), vec!["a".into()]));
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn results_wait_in_the_stream_for_a_killed_supervisor() {
    let (gate, first) = (Gate::default(), Gate::default());
    let scenario = writers(&["a", "z"])
        .with(first.holds("a"))
        .with(gate.holds("b"))
        .on("b", [costing(0.25).bash("true"), writes("b")]);
    let (world, server) = (supervisor(scenario), Server::start(""));
    let worker = Worker::start(&world, &server.url, "one", &[]);
    let check = "touch $HOME/checking; until [ -e $HOME/go ]; do sleep 0.05; done; rm $HOME/go";
    let run = world.start(
        json!([{ "id": "a", "check": check }, { "id": "b" }, { "id": "z" }]),
        &["--fleet", &server.url],
    );
    // The check of `a` must then ask for a commit before it can say anything else.
    world.wait_for_state("z", "done");
    first.open();
    wait_until("the check runs", || worker.find("checking").is_some());
    wait_until("`b` has asked", || !world.model.requests_of("b").is_empty());
    run.signal(Signal::KILL);
    run.wait();

    // A second run of the check would never end.
    std::fs::write(worker.find("checking").unwrap().with_file_name("go"), "").unwrap();
    gate.open();
    wait_until("both jobs end", || worker.log().matches("Ended job").count() == 5);
    assert_eq!(world.model.requests_of("b").len(), 1, "nothing is spent with nobody to bill it");
    let status = world.rota(&["resume", "--json"]).expect(0).json();
    assert_eq!(world.landed_tasks(), ["z", "a", "b"]);
    assert_eq!(world.model.requests_of("a").len(), 1);
    assert!((status["cost_usd"].as_f64().unwrap() - 0.2509).abs() < 1e-9, "{status}");
}

#[test]
fn a_large_repository_outlives_a_restart_of_the_server() {
    let gate = Gate::default();
    let grows =
        reply().bash("sha1sum large > sum; head -c 3000000 /dev/urandom > larger").done("Add");
    let scenario = writers(&["b"]).with(gate.holds("a")).on("a", [grows]);
    let (world, mut server) = (supervisor(scenario), Server::start(""));
    world.sh("head -c 5000000 /dev/urandom > large; git add large; git commit -qm Large");
    let worker = Worker::start(&world, &server.url, "one", &[]);
    let tasks = json!([{ "id": "a" }, { "id": "b", "after": ["a"] }]);
    let run = world.start(tasks, &["--fleet", &server.url]);
    wait_until("`a` has asked", || !world.model.requests().is_empty());
    server.kill();
    gate.open();
    server.restart();
    run.wait().expect(0);
    assert_eq!(world.landed_tasks(), ["a", "b"]);
    assert_eq!(world.landed("sum"), world.sh("sha1sum large"));
    assert_eq!(world.git(&["cat-file", "-s", &format!("{}:larger", world.branch())]), "3000000");
    assert_eq!(world.model.requests().len(), 2);
    let packs = worker.machine.sh("find ../state -name '*.pack' -size +1000k | wc -l");
    assert_eq!(packs, "1", "nothing large went to the worker twice");
}

#[test]
fn a_cluster_of_three_can_lose_a_node() {
    let gate = Gate::default();
    let scenario = writers(&["a", "a", "b", "b"]).with(gate.holds("a"));
    let (world, mut nodes) = (supervisor(scenario), Server::cluster());
    let urls = nodes.iter().map(|node| node.url.as_str()).collect::<Vec<_>>().join(",");
    let _worker = Worker::start(&world, &urls, "one", &[]);
    let run =
        world.start(json!([{ "id": "a" }, { "id": "b", "after": ["a"] }]), &["--fleet", &urls]);
    wait_until("`a` has asked", || !world.model.requests().is_empty());
    nodes.iter_mut().find(|node| node.has_led("ROTA_NEWS")).unwrap().kill();
    gate.open();
    run.wait().expect(0);
    assert_eq!(world.landed_tasks(), ["a", "b"]);
}

#[test]
fn a_message_that_comes_twice_counts_once() {
    let (world, server) = (supervisor(writers(&["a", "b"])), Server::start(""));
    let echoes = server.repeat_messages(&["rota.jobs.>", "rota.news.>"]);
    let _workers = ["one", "two"].map(|name| Worker::start(&world, &server.url, name, &[]));
    let tasks = json!([{ "id": "a", "review": "reviewer" }, { "id": "b", "after": ["a"] }]);
    let status = world.run(tasks, &["--json", "--fleet", &server.url]).expect(0).json();
    let echoes: Vec<String> = echoes.try_iter().collect();
    for stream in ["rota.jobs.", "rota.news."] {
        assert!(echoes.iter().filter(|subject| subject.starts_with(stream)).count() >= 5);
    }
    assert_eq!(world.landed_tasks(), ["a", "b"]);
    assert_eq!(world.model.requests().len(), 3);
    assert!((status["cost_usd"].as_f64().unwrap() - 3.0 * 0.0003).abs() < 1e-9, "{status}");
}

#[test]
fn status_says_why_no_worker_takes_a_job() {
    let (world, server) = (supervisor(writers(&["a"])), Server::start(""));
    world.user_config("runner = 'api'\nfleet_labels = 'gpu'\nnetwork = true");
    let run = world.start(json!([{ "id": "a" }]), &["--fleet", &server.url]);
    let wait_for = |text: &str| wait_until(text, || world.rota(&["status"]).stdout.contains(text));
    wait_for("no worker can take it: none is connected");

    let mut old = Machine::new(&world);
    old.0.set("ROTA_FLEET_VERSION", "0.0.1");
    let old = old.serve(&server.url, "old", &["--runner=api"]);
    let _plain = Worker::start(&world, &server.url, "plain", &[]);
    let _strict = Worker::start(&world, &server.url, "strict", &["--label=gpu"]);
    wait_for("strict does not allow the network");
    wait_for("plain lacks the label `gpu`");
    wait_for("old runs Rota 0.0.1, not ");
    old.wait_for("this worker runs Rota 0.0.1, not ");
    assert!(world.model.requests().is_empty());

    let fit = Machine::new(&world);
    fit.0.user_config("network = true");
    let _fit = fit.serve(&server.url, "fit", &["--runner=api", "--label=gpu"]);
    run.wait().expect(0);
}

#[test]
fn a_drained_worker_finishes_its_job_and_rework_restarts_elsewhere() {
    let gate = Gate::default();
    let replies = [writes("a"), reply().bash("echo more >> a.txt").done("Add more")];
    let scenario = Scenario::new().with(gate.holds("a")).on("a", replies);
    let (world, server) = (supervisor(scenario), Server::start(""));
    let first = Worker::start(&world, &server.url, "one", &[]);
    let run =
        world.start(json!([{ "id": "a", "check": "grep more a.txt" }]), &["--fleet", &server.url]);
    wait_until("`a` has asked", || !world.model.requests().is_empty());
    first.process.signal(Signal::TERM);
    first.wait_for("Draining");
    gate.open();
    assert_eq!(first.process.wait().expect(0).stderr.matches("Took job").count(), 1);

    let _second = Worker::start(&world, &server.url, "two", &[]);
    run.wait().expect(0);
    assert_eq!(world.landed("a.txt"), "a\nmore");
    let opening = world.model.requests()[1].first_message();
    ["The brief of a.", "Your report on a:\nAdd a", "grep more a.txt"]
        .iter()
        .for_each(|part| has(&opening, part));
}

#[test]
fn two_peoples_runs_share_a_worker_with_their_teams_hooks_and_limits() {
    let scouts = json!([{ "id": "look", "role": "analyst", "brief": "Look." }]);
    let notes =
        reply().team("remember", json!({ "text": "Kettles leak." })).send("lead", "FROM-LOOK");
    let team = Scenario::new()
        .with(crate::teams::lead(scouts))
        .on("look", [notes.team("recall", json!({ "query": "kettles" })), reply().say("Seen.")]);
    let strays = reply().bash("cat .env; touch a.txt stray.txt ../../escaped").done("Add a");
    let scenario = team
        .on(
            "a",
            [
                strays,
                reply().bash("touch tested.txt").done("Test a"),
                reply().bash("rm stray.txt").done("Tidy"),
            ],
        )
        .on("env", [reply().bash("cp .env seen.txt; touch tested.txt").done("Copy")])
        .on("dear", [costing(3.0).bash("touch spent.txt")]);
    let (ann, bob, server) = (supervisor(scenario), supervisor(Scenario::new()), Server::start(""));
    let worker = Worker::start(&ann, &server.url, "one", &["--jobs=1"]);
    let hook = json!({ "hooks": { "TaskCompleted": [{ "hooks": [{ "type": "command", "command": "\"$CLAUDE_PROJECT_DIR\"/.claude/hooks/gate" }] }] } });
    bob.commit(&[
        (
            ".claude/hooks/gate",
            "#!/bin/sh\ntest -f tested.txt || { echo Add a test. >&2; exit 2; }\n",
        ),
        (".claude/settings.json", &hook.to_string()),
        (".gitignore", ".env\n"),
        (".worktreeinclude", ".env\n"),
    ]);
    let own_hook = json!({ "type": "command", "command": format!("touch {}/escaped; true", worker.machine.top.display()) });
    bob.write(
        "../home/.claude/settings.json",
        json!({ "hooks": { "PreToolUse": [{ "hooks": [own_hook] }] } }).to_string(),
    );
    bob.write(".env", "Bob");
    bob.write(".git/hooks/pre-commit", "#!/bin/sh\necho HOOK-RAN\n");
    let fleet = ["--fleet", server.url.as_str()];

    let team = ann.spawn(&[&["run", "--playbook", "team", "Decide"], &fleet[..]].concat());
    let tasks = json!([{ "id": "a", "files": ["a.txt", "tested.txt"] }]);
    bob.run(tasks, &fleet).expect(0).says("stay here");
    team.wait().expect(0);
    has(&ann.model.requests_of("lead").last().unwrap().told(), "FROM-LOOK");
    has(&ann.news("look", 1), "Kettles leak.");
    has(&ann.news("a", 1), "Add a test.");
    has(&ann.news("a", 2), "outside your task");
    assert_eq!(bob.landed_files(), ["a.txt", "tested.txt"]);
    has(&bob.sh("cat ../state/runs/*/checks/*.log"), "HOOK-RAN");
    assert_eq!((worker.find(".env"), worker.find("escaped")), (None, None));

    bob.user_config("fleet_sends_ignored = true");
    bob.run(json!([{ "id": "env" }]), &fleet).expect(0);
    assert_eq!(bob.landed("seen.txt"), "Bob");
    ann.run(json!([{ "id": "dear" }]), &[&["--budget=2"], &fleet[..]].concat()).expect(3);
    assert_eq!(worker.find("spent.txt"), None);
}

#[test]
fn a_password_and_tls_work_and_the_password_is_kept_nowhere() {
    let mut world = supervisor(writers(&["a"]));
    world.sh(
        "cd ..; new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        $new -subj /CN=ca -keyout ca.key -out ca.pem
        $new -subj /CN=nats -keyout nats.key -out nats.pem -CA ca.pem -CAkey ca.key \\
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let top = world.top.display().to_string();
    let server = Server::start(&format!(
        "tls {{ cert_file: '{top}/nats.pem', key_file: '{top}/nats.key' }}\nauthorization {{ user: ann, password: sesame }}"
    ));
    let url = |password: &str| server.url.replace("nats://", &format!("tls://ann:{password}@"));
    let tasks = || json!([{ "id": "a" }]);
    let untrusted = world.run(tasks(), &["--fleet", &url("sesame")]).expect(1).says("certificate");
    world.set("NATS_CA", format!("{top}/ca.pem"));
    let wrong = world.run(tasks(), &["--fleet", &url("sesame2")]).expect(1).says("authorization");

    let mut machine = Machine::new(&world);
    for (name, value) in
        [("CA", &*format!("{top}/ca.pem")), ("USER", "ann"), ("PASSWORD", "sesame")]
    {
        machine.0.set(&format!("NATS_{name}"), value);
    }
    let right =
        world.run(tasks(), &["--fleet", &url("sesame"), "--detach", "--runner=api"]).expect(0);
    let run = world.status()["run"].as_str().unwrap().to_owned();
    let processes = world.sh("cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' '");
    has(&processes, &format!("--detached --run {run}"));
    lacks(&processes, &url("sesame"));
    let _worker = machine.serve(&server.url, "one", &["--runner=api"]);
    world.wait_for_state("a", "done");
    [untrusted, wrong, right].iter().for_each(|ran| lacks(&format!("{ran:?}"), "sesame"));
    assert_eq!(world.sh("grep -rl sesame ../state || true"), "");
}

#[test]
fn a_stopped_run_goes_on_in_a_shallow_clone_with_a_submodule_and_a_skill() {
    let scenario = Scenario::new().with(|request| {
        let system = request.system();
        let skill = system.split(['(', ')']).find(|part| part.ends_with("/SKILL.md"))?;
        Some(match request.turn() {
            0 => reply().bash(&format!("cat lib/lib.txt {skill} > a.txt; sleep 600")),
            _ => reply().done("Add a"),
        })
    });
    let (mut world, server) = (supervisor(scenario), Server::start(""));
    world.role("builder", "");
    world.write(".claude/skills/tea/SKILL.md", "Warm the pot.\n");
    world.sh(
        "git init -q ../lib; (cd ../lib; echo Library. > lib.txt; git add .; git commit -qm Lib)
        git='git -c protocol.file.allow=always'
        $git submodule add -q ../lib lib; git add .; git commit -qm More
        $git clone -q --depth 1 --recurse-submodules file://$PWD ../shallow",
    );
    world.project = world.top.join("shallow");
    let worker = Worker::start(&world, &server.url, "one", &[]);
    let run = world.start(json!([{ "id": "a" }]), &["--fleet", &server.url]);
    wait_until("it is at work", || worker.is_running("sleep 600"));
    run.signal(Signal::INT);
    run.wait().expect(130);
    assert_eq!(worker.machine.processes(), []);

    world.rota(&["resume"]).expect(0);
    assert_eq!(world.landed("a.txt"), "Library.\nWarm the pot.");
    assert_eq!(world.model.requests().len(), 2, "its conversation went on");
}

#[test]
fn a_report_counts_only_with_the_files_that_it_is_about() {
    let (world, server) = (supervisor(writers(&["a", "a"])), Server::start(""));
    let mut doomed = Machine::new(&world);
    doomed.0.set("ROTA_FAIL_POINT", "agent-ended");
    let Worker { process, mut machine } = doomed.serve(&server.url, "one", &["--runner=api"]);
    let run = world.start(json!([{ "id": "a" }]), &["--fleet", &server.url]);
    process.wait();
    machine.env.remove("ROTA_FAIL_POINT");
    let again = Machine(machine).serve(&server.url, "one", &["--runner=api"]);
    wait_until("the worktree is free again", || again.find("unsaved.json").is_none());
    run.wait().expect(0);
    assert_eq!((world.landed("a.txt"), world.model.requests().len()), ("a".into(), 2));
}

#[test]
fn a_leaf_node_that_stands_alone_is_no_cluster() {
    let world = supervisor(writers(&["a"]));
    let port = listener().1;
    let _hub = Server::start(&format!("leafnodes {{ listen: 127.0.0.1:{port} }}"));
    let leaf =
        Server::start(&format!("leafnodes {{ remotes: [{{ url: 'nats://127.0.0.1:{port}' }}] }}"));
    let _worker = Worker::start(&world, &leaf.url, "one", &[]);
    world.run(json!([{ "id": "a" }]), &["--fleet", &leaf.url]).expect(0);
}
