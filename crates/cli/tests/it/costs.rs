//! `rota cost`, `rota log` and traces.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};

use rota_script::Scenario;
use serde_json::{Value, json};

use crate::conformance::use_runner;
use crate::world::*;

#[test]
fn totals_equal_what_was_served_across_rework_a_kill_and_a_resume() {
    let cached = || {
        reply().usage(json!({ "input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 700, "cache_creation_input_tokens": 200 }))
    };
    let scenario = Scenario::new()
        .on(
            "a",
            [
                cached().write("a.txt", "wrong").done("Add a"),
                cached().bash("sleep 600"),
                cached().bash("echo right > a.txt").done("Mend a"),
            ],
        )
        .on("review:a", [cached().require("nowhere.txt", 9, "Bad."), cached().approve()]);
    let world = World::new(scenario);
    world.role("\"=SUM(A1)\"", "");
    let rota = world.start(json!([{ "id": "a", "check": "grep right a.txt", "review": "reviewer", "role": "=SUM(A1)" }]), &[]);
    wait_until("the rework has begun", || {
        world.processes().iter().any(|(_, command)| command.starts_with("sleep"))
    });
    rota.signal(rustix::process::Signal::KILL);
    rota.wait();
    world.rota(&["resume"]).expect(0);

    assert_eq!(world.model.requests().len(), 5);
    for by in ["run", "task", "role", "model", "day", "week"] {
        let cost = world.rota(&["cost", "--by", by, "--json"]).expect(0).json();
        let total = [
            "input_tokens",
            "output_tokens",
            "cache_read_tokens",
            "cache_write_tokens",
            "rejected_evidence",
        ]
        .map(|name| cost["total"][name].as_u64().unwrap());
        assert_eq!(
            (total, cost["total"]["cache_hit_rate"].as_f64()),
            ([500, 50, 3_500, 1_000, 1], Some(0.7))
        );
        assert!(
            cost["rows"][0][by].is_string() && cost["total"]["time_ms"].as_u64() > Some(0),
            "{cost}"
        );
        assert!(
            (cost["total"]["cost_usd"].as_f64().unwrap()
                - world.status()["cost_usd"].as_f64().unwrap())
            .abs()
                < 1e-9
        );
    }
    let csv = world.rota(&["cost", "--csv"]).expect(0).stdout;
    assert_eq!(csv.lines().count(), 3);
    has(&csv, ",a,'=SUM(A1),claude-");
    world.rota(&["cost"]).expect(0).says("total").says("70%");
    world
        .rota(&["log"])
        .says("started reviewer (built-in)")
        .says("was told: # Your task: a")
        .says("Bash sleep 600")
        .says("1000 in, 10 out");
}

#[test]
fn a_role_whose_share_jumped_is_flagged_with_its_changed_prompt() {
    let mut world = World::new(
        Scenario::new()
            .on("a", [costing(0.1).say("."), costing(0.9).say(".")])
            .on("b", [costing(0.9).say("."), costing(0.1).say(".")]),
    );
    use_runner(&mut world, "api", "");
    ["asker", "other"].iter().for_each(|name| world.role(name, "tools: Read"));
    let tasks = json!([{ "id": "a", "role": "asker" }, { "id": "b", "role": "other" }]);
    world.run(tasks.clone(), &[]).expect(0);
    world.sh(r#"python3 -c "import sqlite3; db = sqlite3.connect('../state/rota.db'); db.execute('UPDATE role_days SET day = date(day, ?)', ['-14 days']); db.commit()""#);
    world.sh("echo Think more. >> ~/.claude/agents/asker.md");
    world.run(tasks, &[]).expect(0);
    let cost = world
        .rota(&["cost", "--by", "run"])
        .expect(0)
        .says("warning: asker took")
        .says("its prompt changed");
    lacks(&cost.stderr, "other");
    assert_eq!(cost.stdout.lines().count(), 4);
}

#[test]
fn the_log_is_followed_to_the_end_of_the_run() {
    let gate = Gate::default();
    let mut world = World::new(writers(&["a"]).with(gate.holds("a")));
    use_runner(&mut world, "api", "");
    let rota = world.start(json!([{ "id": "a" }]), &[]);
    world.wait_for_state("a", "running");
    let mut follower = world.spawn(&["log", "--follow", "--json"]);
    world.rota(&["send", "a", "Go on."]).expect(0);
    assert!(!follower.has_ended());
    gate.open();
    rota.wait();
    assert_eq!(follower.wait().expect(0).stdout, world.rota(&["log", "--json"]).stdout);
}

/// An OTLP receiver on loopback: its address, and the bodies that it gets.
fn receiver() -> (String, Arc<Mutex<Vec<Vec<u8>>>>) {
    let (listener, bodies) =
        (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (url, received) =
        (format!("http://{}", listener.local_addr().unwrap()), Arc::clone(&bodies));
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let head: Vec<String> = stream
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            has(&head[0], "POST /v1/traces");
            let mut body = vec![
                0;
                head.iter()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
                    .unwrap()
            ];
            stream.read_exact(&mut body).unwrap();
            received.lock().unwrap().push(body);
            stream
                .get_mut()
                .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
                .unwrap();
        }
    });
    (url, bodies)
}

#[test]
fn spans_reach_a_receiver_with_no_prompt_unless_asked() {
    let ((url, bodies), mut world) = (receiver(), World::new(writers(&["a", "a"])));
    use_runner(&mut world, "api", "");
    world.set("OTEL_EXPORTER_OTLP_ENDPOINT", url);
    world.set("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    let batches: Vec<Value> = bodies
        .lock()
        .unwrap()
        .drain(..)
        .map(|body| serde_json::from_slice(&body).unwrap())
        .collect();
    let spans: Vec<&Value> = batches
        .iter()
        .flat_map(|batch| batch["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap())
        .collect();
    let span = |name: &str| {
        *spans.iter().find(|span| span["name"].as_str().unwrap().starts_with(name)).unwrap()
    };
    for (child, parent) in [
        ("invoke_agent builder", "invoke_workflow"),
        ("chat claude-", "invoke_agent"),
        ("execute_tool Write", "invoke_agent"),
    ] {
        assert_eq!(span(child)["parentSpanId"], span(parent)["spanId"]);
    }
    has(
        &span("chat").to_string(),
        r#"{"key":"gen_ai.usage.input_tokens","value":{"intValue":"100"}}"#,
    );
    ["The brief of a", "a.txt"].iter().for_each(|text| lacks(&json!(batches).to_string(), text));

    world.env.remove("OTEL_EXPORTER_OTLP_PROTOCOL");
    world.set("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    has(&String::from_utf8_lossy(&bodies.lock().unwrap().concat()), "The brief of a");
}
