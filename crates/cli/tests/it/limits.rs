//! Budgets, usage limits, outages, and agents that get nowhere.

use std::time::{Duration, SystemTime};

use rota_script::{Reply, Scenario};
use serde_json::json;

use crate::world::*;

fn spends(usd: f64, steps: &[&str]) -> Vec<Reply> {
    steps.iter().map(|step| costing(usd).bash(&format!("echo {step} >> steps.txt"))).collect()
}

/// In Unix seconds. No test waits for it.
fn next_hour() -> u64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs() + 3_600
}

fn subscribe(world: &mut World) {
    world.env.remove("ANTHROPIC_API_KEY");
    world.set("CLAUDE_CODE_OAUTH_TOKEN", "dummy-token");
}

#[test]
fn at_the_cap_the_run_pauses_and_that_replys_tools_do_not_run() {
    let world = World::new(
        writers(&["b"])
            .on("a", spends(0.4, &["one", "two", "three"]))
            .on("a", [reply().done("Take steps")]),
    );
    let ran = world
        .run(json!([{ "id": "a" }, { "id": "b" }]), &["--budget", "0.9", "--jobs", "1"])
        .expect(3);
    ran.says("estimate exceeds").says("rota resume --budget N");
    let status = world.status();
    assert_eq!(
        (&status["state"], &status["tasks"][0]["state"]),
        (&json!("paused"), &json!("paused"))
    );
    assert!((status["cost_usd"].as_f64().unwrap() - 1.2).abs() < 1e-9);
    world.rota(&["resume", "--budget", "1.21"]).expect(3);
    assert_eq!(world.model.requests().len(), 3, "a cent covers no reply");

    world.rota(&["resume", "--budget", "2"]).expect(0);
    assert_eq!(world.landed("steps.txt"), "one\ntwo");
    assert_eq!(world.model.requests_of("a")[3].turn(), 3);
}

#[test]
fn a_task_and_a_day_have_budgets_too() {
    let mut world = World::new(
        writers(&["b"]).on("a", spends(0.6, &["one", "two"])).on("a", [reply().done("Take steps")]),
    );
    world.role("thrifty", "model: sonnet\nrota:\n  budget: 1");
    world.run(json!([{ "id": "a", "role": "thrifty" }, { "id": "b" }]), &[]).expect(3);
    world.expect_task("a", "paused", "budget of $1.00");
    assert_eq!(world.landed_tasks(), ["b"]);
    world.rota(&["resume", "--budget", "5"]).expect(0);

    world.rescript(writers(&["c"]));
    world.user_config("daily_budget = 1.2");
    world.run(json!([{ "id": "c" }]), &[]).expect(3).says("today's runs have cost $1.20");
    assert!(world.model.requests().is_empty());
    world.rota(&["resume", "--daily-budget", "2"]).expect(0);
}

#[test]
fn cache_use_is_priced_apart_and_no_model_is_free() {
    let usage = json!({
        "input_tokens": 1_000, "output_tokens": 2_000, "cache_read_input_tokens": 100_000, "cache_creation_input_tokens": 30_000,
        "cache_creation": { "ephemeral_5m_input_tokens": 20_000, "ephemeral_1h_input_tokens": 10_000 },
    });
    let world = World::new(
        Scenario::new().with(move |request| Some(writes(&request.agent()).usage(usage.clone()))),
    );
    world.role("unknown", "model: teapot-2");
    world.role("priced", "model: kettle-1");
    world.user_config("[prices.kettle-1]\ninput = 1\noutput = 1");
    world.run(json!([{ "id": "a" }, { "id": "b", "role": "unknown" }, { "id": "c", "role": "priced" }]), &[]).expect(0);
    for (id, cost) in [("a", 0.122), ("b", 0.468), ("c", 0.058)] {
        assert!(
            (world.task(id)["cost_usd"].as_f64().unwrap() - cost).abs() < 1e-9,
            "{}",
            world.task(id)
        );
    }
}

#[test]
fn a_usage_limit_is_waited_out_by_every_run() {
    let scenario = writers(&["b"])
        .on("a", [reply().write("half.txt", ""), Reply::usage_limit(next_hour()), writes("a")]);
    let mut world = World::new(scenario);
    subscribe(&mut world);
    let first = world.start(json!([{ "id": "a" }]), &[]);
    world.wait_for_state("a", "paused");
    world.rota(&["status"]).says("usage limit").says("goes on by itself at");
    assert!(world.processes().is_empty());
    let second = world.start(json!([{ "id": "b" }]), &[]);
    wait_until("the second run waits too", || {
        let status = world.status();
        status["tasks"][0]["id"] == "b" && status["resumes_at"].is_number()
    });
    assert_eq!(world.model.requests().len(), 2);
    for run in world.rota(&["status", "--all", "--json"]).json().as_array().unwrap() {
        world.rota(&["resume", "--now", "--run", run["run"].as_str().unwrap()]);
    }
    second.wait().expect(0);
    lacks(&first.wait().expect(0).says("2 files").stdout, "rework");
    assert!(world.model.requests_of("a")[2].turn() >= 1);
}

#[test]
fn a_reserve_leaves_part_of_the_window() {
    let mut world = World::new(
        writers(&["b"]).on("a", [writes("a").window("allowed_warning", 0.92, next_hour())]),
    );
    subscribe(&mut world);
    world.user_config("reserve = 0.1");
    let _rota = world.start(json!([{ "id": "a" }, { "id": "b", "after": "a" }]), &[]);
    wait_until("the run pauses", || world.rota(&["status"]).stdout.contains("reserved for you"));
    assert!(world.model.requests_of("b").is_empty());
}

#[test]
fn outages_are_waited_out_and_a_cut_off_reply_is_not_acted_on() {
    let busy = [
        Reply::error(529, "overloaded_error", "Overloaded"),
        Reply::error(429, "rate_limit_error", "Slow down").header("retry-after", "600"),
    ];
    let world = World::new(
        Scenario::new()
            .on("a", busy)
            .on("a", [reply().write("cut.txt", "").cut_off(), writes("a")]),
    );
    world.run(json!([{ "id": "a" }]), &[]).expect(0).says("going on at");
    let requests = world.model.requests();
    assert!(requests[2].received - requests[1].received >= Duration::from_secs(2));
    assert_eq!(world.landed_files(), ["a.txt"]);
}

/// On a slow machine, a limit of time may be met too early. The task is then tried again.
fn retry_until(world: &World, task: &str, is_so: impl Fn() -> bool) {
    wait_until("a try gets far enough", || {
        if !is_so() {
            world.rota(&["retry", task]).expect(0);
            world.rota(&["resume"]);
        }
        is_so()
    });
}

#[test]
fn an_agent_that_repeats_itself_or_goes_silent_gets_one_more_try() {
    let world = World::new(Scenario::new().with(|request| match request.agent().as_str() {
        "loops" => Some(reply().read("README.md")),
        "mute" => Some(reply().say("Too late.").after(Duration::from_secs(600))),
        _ => Some(reply().bash("sleep 5; touch slept").done("Take longer than the silence")),
    }));
    world.run(json!([{ "id": "loops" }]), &[]).expect(3);
    world.expect_task("loops", "needs_you", "stalled twice: it made the same Read call 10 times");
    assert_eq!(world.model.requests_of("loops").len(), 20);

    world.user_config("silence = '3s'");
    world.run(json!([{ "id": "mute" }, { "id": "slow" }]), &[]).expect(3);
    world.expect_task("mute", "needs_you", "stalled twice: it was silent");
    assert_eq!(
        world.rota(&["log"]).stdout.lines().filter(|line| line.contains("mute  started")).count(),
        2
    );
    retry_until(&world, "slow", || world.task("slow")["state"] == "done");
    assert_eq!(world.landed_files(), ["slept"]);
}

#[test]
fn a_job_has_limits_of_turns_and_time() {
    let world = World::new(
        Scenario::new()
            .on("a", spends(0.0, &["one", "two"]))
            .on("a", [reply().done("Take steps")])
            .with(|request| {
                (request.agent() == "b").then(|| reply().bash("touch b.txt; sleep 600"))
            }),
    );
    world.role("brief", "maxTurns: 2");
    world.run(json!([{ "id": "a", "role": "brief" }]), &[]).expect(3).says("limit of 2 turns");
    assert_eq!(world.model.requests().len(), 2);
    world.rota(&["retry", "a"]).expect(0);
    world.rota(&["resume"]).expect(0);
    assert_eq!(world.landed("steps.txt"), "one\ntwo");

    world.user_config("job_time = '5s'");
    world.run(json!([{ "id": "b" }]), &[]).expect(3).says("time limit of 5 s");
    retry_until(&world, "b", || world.rota(&["diff", "b", "--stat"]).stdout.contains("b.txt"));
    world.user_config("check_time = '1s'");
    world
        .run(json!([{ "id": "c" }]), &["--check", "sleep 600"])
        .expect(3)
        .says("stopped at the time limit");
}

#[test]
fn paid_extra_usage_is_not_run_into_unless_it_is_allowed() {
    let on_credits = || {
        let reply = writes("a").window("rejected", 1.0, next_hour());
        reply.header("anthropic-ratelimit-unified-overage-status", "allowed")
    };
    let mut world = World::new(writers(&["b"]).on("a", [on_credits(), on_credits()]));
    subscribe(&mut world);
    let tasks = json!([{ "id": "a" }, { "id": "b", "after": "a" }]);
    world.user_config("extra_usage = true");
    world.run(tasks.clone(), &[]).expect(0).says("paid by your Claude subscription");
    world.user_config("extra_usage = false");
    let _rota = world.start(tasks, &[]);
    wait_until("the run pauses", || {
        world.rota(&["status"]).stdout.contains("paid extra usage is not allowed")
    });
    assert_eq!(world.model.requests_of("b").len(), 1);
}

#[test]
fn a_fault_of_the_account_stops_the_run_and_fails_no_task() {
    for runner in ["claude", "api"] {
        let disabled =
            Reply::error(400, "invalid_request_error", "This organization has been disabled.");
        let mut world = World::new(Scenario::new().with(move |_| Some(disabled.clone())));
        crate::conformance::use_runner(&mut world, runner, "");
        world
            .run(json!([{ "id": "a" }, { "id": "b" }]), &["--jobs", "1"])
            .expect(1)
            .says("disabled")
            .says("paid by the API key in ANTHROPIC_API_KEY");
        assert!(
            world.model.requests_of("b").is_empty() && world.task("a")["state"] != "failed",
            "{runner}: {}",
            world.status()
        );
    }
}

#[test]
fn a_conversation_that_has_outgrown_its_context_goes_on_from_the_saved_work() {
    let refusal = Reply::error(400, "invalid_request_error", "prompt is too long");
    let full = reply().say("I was").fills_the_context();
    for (runner, answer) in
        [("claude", &refusal), ("api", &refusal), ("claude", &full), ("api", &full)]
    {
        let answer = answer.clone();
        let scenario = Scenario::new().with(move |request| {
            let is_long = request.body.to_string().contains("LONG-WINDED");
            is_long.then(|| answer.clone())
        });
        let mut world = World::new(
            scenario.on("a", [reply().say("LONG-WINDED").bash("touch half.txt"), writes("a")]),
        );
        crate::conformance::use_runner(&mut world, runner, "");
        world.run(json!([{ "id": "a" }]), &[]).expect(0);
        assert_eq!(world.landed_files(), ["a.txt", "half.txt"], "{runner}");
    }
}

#[test]
fn broken_streams_on_claude_stop_at_the_budget() {
    let broken = reply().usage(json!({ "input_tokens": 300_000, "output_tokens": 1 })).say("Half");
    let world = World::new(Scenario::new().with(move |_| Some(broken.clone().cut_off())));
    world.run(json!([{ "id": "a" }]), &["--budget", "1"]).expect(3);
    assert_eq!(world.model.requests().len(), 2);
    assert!(world.status()["cost_usd"].as_f64().unwrap() >= 1.2);
}
