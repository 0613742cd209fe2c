//! The MCP servers that a role uses on the `api` runner.

use std::io::{Read, Write};

use rota_script::Scenario;
use serde_json::json;

use crate::api::world;
use crate::conformance::use_runner;
use crate::world::*;

#[test]
fn mcp_servers_and_skills_work() {
    let calls = reply().call("mcp__pantry__count", json!({})).call("mcp__pantry__burn", json!({}));
    let world = world(Scenario::new().on("cook", [calls, reply().say("Counted.")]), "");
    world.write("../home/.claude.json", crate::roles::pantry(&world));
    world.write(
        "../home/.claude/skills/toast/SKILL.md",
        "---\ndescription: Toasts.\n---\nTOAST-BODY",
    );
    world.role("cook", "tools: mcp__pantry__count\nskills: toast");
    world.rota(&["run", "--role", "cook", "Count"]).expect(0);
    assert_eq!(
        (refused(&world.results("cook")), world.results("cook")[0].text.as_str()),
        (vec![false, true], "seven jars")
    );
    has(&world.model.requests()[0].system(), "TOAST-BODY");
}

#[test]
fn a_servers_resources_and_structured_results_reach_the_model() {
    let results = [
        r#"{"content": [{"type": "resource", "resource": {"uri": "jar:1", "text": "seven jars"}}]}"#,
        r#"{"content": [], "structuredContent": {"count": "seven jars"}}"#,
    ];
    for result in results {
        let calls = reply().call("mcp__pantry__count", json!({}));
        let world = world(Scenario::new().on("cook", [calls, reply().say("Counted.")]), "");
        world.write("../home/.claude.json", crate::roles::pantry(&world));
        world.sh(&format!(r#"sed -i 's|"tools/call": .*|"tools/call": {result},|' ../pantry.py"#));
        world.role("cook", "tools: mcp__pantry__count");
        world.rota(&["run", "--role", "cook", "Count"]).expect(0);
        has(&world.results("cook")[0].text, "seven jars");
    }
}

#[test]
fn the_reference_server_gives_images_and_progress_under_a_long_name() {
    const SERVER: &str = "a-server-with-a-name-that-leaves-little-room-for-its-tools";
    for runner in ["api", "openai"] {
        let scenario = Scenario::new().on("cook", [reply().say("Seen.")]).with(|request| {
            let tools = request.body["tools"].as_array()?;
            let name = |words: &str| {
                let tool =
                    tools.iter().find(|tool| tool["description"].as_str().unwrap().contains(words));
                tool.unwrap()["name"].as_str().unwrap()
            };
            let calls = reply()
                .call(name("logo image"), json!({}))
                .call(name("long running operation"), json!({ "duration": 0.2, "steps": 2 }))
                .call(name("long running operation"), json!({ "duration": 600, "steps": 1 }));
            (request.turn() == 0).then_some(calls)
        });
        let mut world = World::new(scenario);
        use_runner(&mut world, runner, "");
        let server = json!({ "command": "mcp-server-everything", "timeout": 5_000 });
        world
            .write("../home/.claude.json", json!({ "mcpServers": { SERVER: server } }).to_string());
        world.role("cook", &format!("tools: mcp__{SERVER}__get-tiny-image, mcp__{SERVER}__trigger-long-running-operation"));
        world.rota(&["run", "--role", "cook", "Look"]).expect(0);
        let results = world.results("cook");
        has(&results[0].text, "The image follows");
        has(&world.model.requests()[1].body.to_string(), "iVBORw0KGgo");
        has(&results[1].text, "completed");
        has(&results[2].text, "no answer in 5 s");
        assert_eq!(refused(&results), [false, false, true]);
    }
}

#[test]
fn a_server_that_wants_a_sign_in_is_named() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let _ = socket.read(&mut [0; 4096]);
            let _ = socket.write_all(b"HTTP/1.1 401 Unauthorized\r\nwww-authenticate: Bearer\r\ncontent-length: 0\r\n\r\n");
            let _ = std::io::copy(&mut socket, &mut std::io::sink());
        }
    });
    let world = world(Scenario::new().on("cook", [reply().say("Seen.")]), "");
    world.write(
        "../home/.claude.json",
        json!({ "mcpServers": { "shop": { "type": "http", "url": url } } }).to_string(),
    );
    world.role("cook", "tools: mcp__shop");
    world.rota(&["run", "--role", "cook", "Look"]).expect(0);
    world.rota(&["log", "cook"]).expect(0).says("shop is not available: it asks for a sign-in");
}
