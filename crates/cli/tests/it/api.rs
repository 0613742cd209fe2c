//! The `api` runner's own loop and tools, and the demo.

use std::time::Duration;

use rota_script::{Reply, Request, Scenario};
use serde_json::{Value, json};

use crate::conformance::use_runner;
use crate::world::*;

pub fn world(scenario: Scenario, config: &str) -> World {
    let mut world = World::new(scenario.thinking());
    use_runner(&mut world, "api", config);
    world
}

/// The results of one reply's calls, in a project that `prepare` has filled.
fn results_of(prepare: &str, calls: Reply) -> (World, Vec<String>) {
    let world = world(Scenario::new().on("a", [calls, writes("a")]), "");
    world.sh(prepare);
    world.commit(&[]);
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    let results = world
        .results("a")
        .into_iter()
        .map(|result| format!("{}{}", if result.is_error { "!" } else { "" }, result.text))
        .collect();
    (world, results)
}

#[test]
fn edits_are_exact_unique_and_on_what_was_read() {
    let calls = (reply().call("Read", json!({ "file_path": "f", "offset": 2, "limit": 1 })))
        .edit("f", "same", "x")
        .edit("f", "let  total = 1;", "x")
        .call("Edit", json!({ "file_path": "f", "old_string": "same", "new_string": "alike", "replace_all": true }))
        .bash("echo more >> f")
        .edit("f", "total", "sum")
        .write("README.md", "unread")
        .read("missing");
    let (world, results) = results_of("printf 'same\\nlet total = 1;\\nsame\\n' > f", calls);
    let expected = [
        "2\tlet total = 1;\n[The file has 3 lines.]",
        "!old_string occurs 2 times, from line 1, 3",
        "nearest text is:\n2\tlet total",
        "2 replacements",
        "(no output)",
        "!f has changed since",
        "!README.md exists",
        "!There is no file",
    ];
    results.iter().zip(expected).for_each(|(result, part)| has(result, part));
    assert_eq!(world.landed("f"), "alike\nlet total = 1;\nalike\nmore");
}

#[test]
fn line_endings_and_encodings_survive() {
    let calls = reply()
        .edit("dos", "a\nb", "a\nx\nb")
        .edit("latin", "old", "new")
        .edit("latin", "new", "é")
        .read("wide")
        .edit("wide", "a", "b")
        .read("dos2")
        .write("dos2", "c\nd\n");
    let (world, results) = results_of(
        "printf 'a\\r\\nb\\r\\n' | tee dos > dos2; printf 'caf\\351 old' > latin; printf '\\377\\376a\\0' > wide",
        calls,
    );
    assert_eq!(
        results.iter().map(|result| result.starts_with('!')).collect::<Vec<_>>(),
        [false, false, true, false, true, false, false]
    );
    assert_eq!(results[3], "1\ta\n");
    world.rota(&["merge"]).expect(0);
    world.sh("printf 'a\\r\\nx\\r\\nb\\r\\n' | cmp - dos; printf 'c\\r\\nd\\r\\n' | cmp - dos2; printf 'caf\\351 new' | cmp - latin");
}

#[test]
fn search_and_the_shell_are_bounded() {
    let world = world(
        Scenario::new().on(
            "a",
            [
                (reply().call(
                    "Grep",
                    json!({ "pattern": "^NEEDLE$", "-i": true, "output_mode": "content", "-C": 1 }),
                ))
                .call("Grep", json!({ "pattern": "needle", "glob": "*.md" }))
                .call("Glob", json!({ "pattern": "src/**/*.rs" }))
                .read("link/secret")
                .write("link/new", "")
                .call("Bash", json!({ "command": "echo begun; sleep 600", "timeout": 1_500 }))
                .bash("seq 100000; exit 3")
                .bash("wc -l < $(ls $TMPDIR/output-*)"),
                writes("a"),
            ],
        ),
        "",
    );
    world.write("../outside/secret", "needle");
    world.sh("ln -s $PWD/../outside link");
    world.commit(&[("src/deep/a.rs", "one\r\nneedle\r\n"), ("b.md", "a needle")]);
    world.role("searcher", "tools: Read, Write, Grep, Glob, Bash");
    world.run(json!([{ "id": "a", "role": "searcher" }]), &[]).expect(0);
    let results = world.results("a");
    assert_eq!(refused(&results), [false, false, false, true, true, true, true, false]);
    assert_eq!(
        [0, 1, 2, 7].map(|index| results[index].text.as_str()),
        ["src/deep/a.rs-1-one\nsrc/deep/a.rs:2:needle", "b.md", "src/deep/a.rs", "100001\n"]
    );
    has(&results[5].text, "stopped after 1 s.\nbegun");
    assert!(
        results[6].text.len() < 31_000
            && results[6].text.starts_with("Exit code 3")
            && results[6].text.ends_with("100000\n")
    );
}

fn marks(value: &Value) -> usize {
    value.to_string().matches("cache_control").count()
}

#[test]
fn requests_share_a_prefix_move_their_breakpoint_and_replay_thinking() {
    let steps =
        |id| [reply().think("Pondering.").read("README.md"), reply().bash("true"), writes(id)];
    let world = world(Scenario::new().on("a", steps("a")).on("b", steps("b")), "long_cache = true");
    world.run(json!([{ "id": "a" }, { "id": "b" }]), &[]).expect(0);
    let (a, b) = (world.model.requests_of("a"), world.model.requests_of("b"));
    let prefix =
        |request: &Request| json!([request.body["tools"], request.body["system"]]).to_string();
    assert_eq!(prefix(&a[2]), prefix(&b[0]));
    assert!(a[0].bytes <= 5_000, "{} bytes", a[0].bytes);
    for request in &a {
        let messages = request.body["messages"].as_array().unwrap();
        assert_eq!(
            [marks(&request.body), marks(&request.body["system"]), marks(messages.last().unwrap())],
            [2, 1, 1]
        );
        assert_eq!(
            request.body["system"][0]["cache_control"],
            json!({ "type": "ephemeral", "ttl": "1h" })
        );
    }
    assert_eq!(a[2].body["messages"][1]["content"][1]["thinking"], "Pondering.");
    assert_eq!(
        (a[0].headers["x-api-key"].as_str(), a[0].headers["anthropic-version"].as_str()),
        (KEY, "2023-06-01")
    );
}

#[test]
fn nothing_cut_off_is_acted_on_and_retry_after_is_honoured() {
    for runner in ["api", "openai"] {
        let slow_down =
            Reply::error(429, "rate_limit_error", "Slow down").header("retry-after", "2");
        let replies = [
            slow_down,
            reply().write("cut.txt", "").cut_off(),
            reply().write("long.txt", "").too_long(),
            writes("a"),
        ];
        let mut world = World::new(
            Scenario::new()
                .on("a", replies)
                .on("b", [Reply::error(401, "authentication_error", "Bad key")]),
        );
        use_runner(&mut world, runner, "");
        world.run(json!([{ "id": "a" }]), &[]).expect(0);
        let requests = world.model.requests();
        assert!(requests[1].received - requests[0].received >= Duration::from_secs(2));
        has(&requests[3].news(), "was cut off");
        assert_eq!(world.landed_files(), ["a.txt"]);
        world.run(json!([{ "id": "b" }]), &[]).expect(1).says("401: Bad key");
        assert_eq!(world.model.requests_of("b").len(), 1);
    }
}

#[test]
fn a_conversation_is_compacted_before_its_window_fills() {
    let fills = reply()
        .bash("echo OLD-$((1+1))")
        .usage(json!({ "input_tokens": 170_000, "output_tokens": 10 }));
    let too_long = Reply::error(400, "invalid_request_error", "prompt is too long");
    let world = world(
        Scenario::new().on(
            "a",
            [
                fills,
                reply().say("THE-SUMMARY"),
                reply().bash("echo BIG-$((1+1))"),
                too_long,
                writes("a"),
            ],
        ),
        "",
    );
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    let requests = world.model.requests();
    has(&requests[1].news(), "replaced by your summary");
    ["The brief of a.", "THE-SUMMARY"].iter().for_each(|part| has(&requests[2].told(), part));
    lacks(&requests[2].told(), "OLD-2");
    lacks(&requests[4].told(), "BIG-2");
    has(&world.sh("cat ../state/runs/*/conversations/*"), "OLD-2");
}

#[test]
fn without_claude_code_a_key_is_enough() {
    let world = World::new(writers(&["a"]));
    world.user_config("claude = 'no-such-claude'");
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    assert!(world.model.requests()[0].tools().contains(&"report"));
    world.run(json!([{ "id": "a" }]), &["--runner", "apl"]).expect(2).says("did you mean `api`");
}

#[test]
fn the_demo_needs_only_git_and_a_shell() {
    let mut world = World::plain(Scenario::new());
    world.sh("mkdir ../bin; for program in git sh bash tr; do ln -s $(command -v $program) ../bin; done; rm ~/.gitconfig");
    world.env.retain(|name, _| name.ends_with("HOME"));
    world.set("PATH", world.top.join("bin"));
    world.set("TMPDIR", world.project.clone());
    // It has a loopback, and no other network.
    let offline = [
        which::which("bwrap").unwrap().into(),
        "--dev-bind".into(),
        "/".into(),
        "/".into(),
        "--unshare-net".into(),
    ];
    world.launch.splice(..0, offline).for_each(drop);
    world
        .rota(&["demo"])
        .expect(0)
        .says("is scripted")
        .says("`sh test.sh` failed")
        .says("changes requested")
        .says("is ready: 3 files");
    let folder = world.rota(&["status", "--all", "--json"]).json()[0]["project"]
        .as_str()
        .unwrap()
        .to_owned();
    world.rota(&["-C", &folder, "merge"]).expect(0);
}

#[test]
fn a_refusal_or_endless_cut_offs_end_the_job_at_once() {
    let world = world(
        Scenario::new().with(|request| {
            let reply = reply().say("Well");
            Some(if request.agent() == "no" { reply.refusal() } else { reply.too_long() })
        }),
        "",
    );
    world.run(json!([{ "id": "no" }, { "id": "long" }]), &[]).expect(3);
    world.expect_task("no", "failed", "the model declined");
    world.expect_task("long", "needs_you", "cut off 3 times");
    assert_eq!(world.model.requests().len(), 4);
}

#[test]
fn only_a_rate_limit_stops_other_runs_and_now_ends_the_wait() {
    let later = |status| Reply::error(status, "api_error", "Later").header("retry-after", "3600");
    let world = world(Scenario::new().on("a", [later(503), later(429), writes("a")]), "");
    let run = world.start(json!([{ "id": "a" }]), &[]);
    wait_until("the limit is met", || world.rota(&["status"]).stdout.contains("usage limit"));
    assert_eq!(world.model.requests().len(), 2);
    world.rota(&["resume", "--now"]).expect(0);
    run.wait().expect(0).says("answered 503");
}

#[test]
fn the_responses_api_is_asked_for_no_summary_and_no_strict_tools() {
    let zeros = (reply()
        .call("Read", json!({ "file_path": "README.md", "offset": 0, "limit": 0 })))
    .call("Bash", json!({ "command": "echo ran", "timeout": 0 }));
    let mut world = World::new(Scenario::new().on("a", [zeros, writes("a")]));
    use_runner(&mut world, "responses", "");
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    let results: Vec<String> = world.results("a").into_iter().map(|result| result.text).collect();
    assert_eq!(results, ["1\tA project.\n", "ran\n"]);
    let sent = &world.model.requests()[0].body;
    assert_eq!((&sent["reasoning"], &sent["tools"][0]["strict"]), (&json!({}), &json!(false)));
}

#[test]
fn what_cannot_be_compacted_is_not_compacted_again_and_again() {
    let blocked = reply().team("report", json!({ "status": "blocked", "summary": "Help." }));
    // The second reply answers the request for a summary, and gives none.
    let scenario = Scenario::new().on("a", [blocked, reply().bash("true"), writes("a")]);
    let world = world(scenario, "providers.anthropic.context = 10000");
    world.run(json!([{ "id": "a" }]), &[]).expect(3);
    world.rota(&["retry", "a", &"Take care. ".repeat(4_000)]).expect(0);
    world.rota(&["resume"]).expect(0);
    assert_eq!((world.landed("a.txt").as_str(), world.model.requests().len()), ("a", 3));
}

#[test]
fn a_broken_stream_is_billed_and_a_name_goes_out_as_it_was_written() {
    let broken = Scenario::new().with(|_| {
        Some(
            costing(0.0)
                .usage(json!({ "input_tokens": 50_000, "output_tokens": 1 }))
                .say("Half")
                .cut_off(),
        )
    });
    let world = world(broken, "");
    world.role("big", "model: anthropic/big-max");
    world.run(json!([{ "id": "a", "role": "big" }]), &["--budget", "1"]).expect(3);
    let requests = world.model.requests();
    assert_eq!((requests.len(), requests[0].model()), (3, "big-max"));
    assert!(
        !requests[0].body.to_string().contains("effort") && requests[0].body["thinking"].is_null()
    );
    assert!(world.status()["cost_usd"].as_f64().unwrap() >= 1.2);
}

#[test]
fn a_server_that_never_streams_is_billed_and_stops_the_run() {
    let world = world(Scenario::new().with(|_| Some(reply().say("Whole").unstreamed())), "");
    world.run(json!([{ "id": "a" }]), &[]).expect(1).says("not with a stream of events");
    assert_eq!(world.model.requests().len(), 2);
    assert!(world.status()["cost_usd"].as_f64().unwrap() > 0.0);
}
