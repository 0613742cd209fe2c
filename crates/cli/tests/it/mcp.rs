//! `rota mcp`, with real clients.

use rota_script::Scenario;
use serde_json::{Value, json};

use crate::world::*;

#[test]
fn plain_claude_code_leads_a_run_that_outlives_it() {
    let gate = Gate::default();
    let tasks = |id: &str| json!([{ "id": id, "brief": "Write." }]);
    let unreviewed = json!({ "tasks": [{ "id": "x", "brief": "Write.", "review": "none" }] });
    let client = [
        reply().team("start", json!({ "goal": "Two files", "tasks": tasks("a") })),
        reply().team("wait", json!({})),
        reply()
            .team("add_tasks", unreviewed)
            .team("add_tasks", json!({ "tasks": tasks("b") }))
            .send("b", "Mind the gap."),
        reply().team("report", json!({ "task": "a" })).team("board", json!({})),
        reply().say("They are at work."),
    ];
    let scenario = writers(&["a"])
        .with(gate.holds("b"))
        .on("", client)
        .on("b", [reply().read("a.txt"), writes("b")]);
    let world = World::new(scenario);
    let config = json!({ "mcpServers": { "rota": { "command": world.launch[0].to_str(), "args": ["mcp"] } } }).to_string();
    let mut claude = world.command("claude");
    claude.args([
        "-p",
        "Lead.",
        "--tools",
        "",
        "--allowedTools",
        "mcp__rota",
        "--mcp-config",
        &config,
    ]);
    Ran::of(&mut claude).expect(0).says("They are at work.");

    has(&world.news("", 2), "a: done");
    assert_eq!(refused(&world.model.requests_of("")[3].results()), [true, false, false]);
    has(&world.news("", 4), "Add a");
    assert_eq!(world.status()["state"], "running");
    gate.open();
    wait_until("the run is done", || world.status()["state"] == "done");
    assert_eq!(world.landed_tasks(), ["a", "b"]);
    has(&world.model.requests_of("b")[1].told(), "Mail from `lead`, an agent");
}

#[test]
fn the_inspector_finds_no_way_to_approve_spend_or_merge() {
    let world = World::new(
        Scenario::new()
            .on("plan", [reply().plan("A plan.", json!([{ "id": "a", "brief": "Write." }]))]),
    );
    let inspect = |arguments: &str| -> Value {
        // The inspector looks for its own manifest from where it runs.
        let mut command = world.command("mcp-inspector-cli");
        command.current_dir(tools().join("node_modules/@modelcontextprotocol/inspector-cli/build"));
        let server = world.write(
            "../server",
            format!(
                "#!/bin/sh\ncd {}\nexec {} mcp\n",
                world.project.display(),
                world.launch[0].display()
            ),
        );
        Ran::of(command.arg("--cli").arg(server).args(arguments.split(' '))).expect(0).json()
    };
    let call = |arguments: &str| {
        inspect(&format!("--method tools/call --tool-name {arguments}"))["content"][0]["text"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let listed = inspect("--method tools/list");
    let names: Vec<&str> = listed["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .collect();
    assert_eq!(
        names,
        ["start", "board", "wait", "send", "add_tasks", "report", "remember", "recall"]
    );

    has(&call("start --tool-arg goal=Build yes=true budget=1000"), "Started run");
    has(&call("wait"), "For the person: `rota approve plan` starts the plan");
    assert_eq!(world.status()["budget_usd"], 20.0);
    call("remember --tool-arg text=Kettles-leak");
    has(&call("recall --tool-arg query=kettle"), "Note by an MCP client");
}
