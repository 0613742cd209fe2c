//! Role files, `CLAUDE.md`, skills, MCP servers, and the trust that a repository's own need.

use std::path::Path;

use rota_script::Scenario;
use serde_json::{Value, json};

use crate::world::*;

fn listed(world: &World, flags: &[&str]) -> Vec<Value> {
    world.rota(&[flags, &["roles", "--json"]].concat()).expect(0).json().as_array().unwrap().clone()
}

#[test]
fn every_file_that_claude_code_loads_is_loaded_alike() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/agent-files");
    let world = World::new(Scenario::new());
    world.sh(&format!("mkdir .claude; cp -r '{}/agents' .claude/", samples.display()));
    let mut expected: Value =
        serde_json::from_slice(&std::fs::read(samples.join("expected.json")).unwrap()).unwrap();
    // Here Claude Code fails open.
    expected["many-fields.md"]["tools"] = json!(["Read"]);
    expected["desc-has-dashes.md"]["description"] = json!("Before --- after");
    expected["desc-has-dashes.md"]["tools"] = json!(["Read"]);
    expected["wrong-key-allowed-tools.md"]["tools"] = json!(["Read"]);

    let roles = listed(&world, &[]);
    for (file, wanted) in expected.as_object().unwrap() {
        let found = roles
            .iter()
            .find(|role| role["source"].as_str().unwrap().ends_with(&format!("/agents/{file}")));
        let facts = |role: &Value| json!([role["name"], role["description"], role["tools"]]);
        assert_eq!(found.map(facts), (wanted["loaded"] == true).then(|| facts(wanted)), "{file}");
    }
    assert_eq!(roles.len(), 38 + 13);
    let ran = world
        .rota(&["roles"])
        .says("name-colon.md:2:")
        .says("unclosed.md:1:")
        .says("(overrides .claude/agents/twin-a.md)");
    lacks(&ran.says("desc-raw-multiline.md:").stderr, "README");
}

#[test]
fn the_nearest_definition_wins_and_a_plain_reviewer_is_read_only() {
    let world = World::new(writers(&["a", "b"]));
    let file = |prompt: &str| {
        format!("---\nname: reviewer\ndescription: Mine.\nmodel: haiku\n---\n{prompt}")
    };
    world.role("reviewer", "");
    world.write(".claude/agents/r.md", file("From the top."));
    world.write(
        "sub/.claude/agents/r.md",
        format!("\u{feff}{}", file("From below."))
            .encode_utf16()
            .flat_map(u16::to_be_bytes)
            .collect::<Vec<_>>(),
    );
    let reviewer =
        listed(&world, &["-C", "sub"]).into_iter().find(|role| role["name"] == "reviewer").unwrap();
    has(reviewer["source"].as_str().unwrap(), "sub/.claude");
    assert_eq!(reviewer["overrides"].as_array().unwrap().len(), 3);

    world.run(json!([{ "id": "a", "review": "reviewer" }, { "id": "b", "review": "builtin:reviewer" }]), &[]).expect(0);
    let request = &world.model.requests_of("review:a")[0];
    has(&request.system(), "From the top.");
    assert_eq!(request.model(), "claude-haiku-5-5");
    assert_eq!(
        request.tools(),
        ["Bash", "Read", "TaskStop", "mcp__rota__report", "mcp__rota__request_access"]
    );
    has(&world.model.requests_of("review:b")[0].system(), "You are the reviewer.");
}

#[test]
fn a_limit_that_cannot_be_read_or_enforced_is_refused() {
    let world = World::new(Scenario::new());
    world.role("typo", "rota:\n  write: [drafts/**]");
    world.role("wishful", "disallowedTools: Read(secrets/**)");
    assert_eq!(listed(&world, &[]).len(), 2 + 13);
    world
        .rota(&["run", "--role", "typo", "Go"])
        .expect(2)
        .says("typo.md:5: unknown key `write`")
        .says("did you mean `writes`");
    world
        .rota(&["run", "--role", "wishful", "Go"])
        .expect(2)
        .says("wishful.md:4: Rota cannot enforce");
}

#[test]
fn each_role_gets_its_own_part_of_the_instructions() {
    let tasks = json!([{ "id": "a", "brief": "Write.", "files": ["a.txt"] }]);
    let world = World::new(writers(&["a"]).on("plan", [reply().plan("A plan.", tasks)]));
    let secret = world.write("../home/secret.txt", "NOT-FOR-AGENTS");
    world.write("../home/.claude/CLAUDE.md", "USER-RULE @~/more.md");
    world.write("../home/more.md", "USER-IMPORT");
    let text = format!(
        "ALL-RULE @docs/style.md @{}\n## When you are the strategy agent\nPLAN-RULE\n## When you are the execution agent\nBUILD-RULE\n\
         ## When you are the review agent\n@docs/review.md",
        secret.display()
    );
    world.commit(&[
        ("AGENTS.md", &text),
        ("docs/style.md", "ALL-IMPORT @../AGENTS.md"),
        ("docs/review.md", "# Reviews\nREVIEW-RULE"),
    ]);
    world.rota(&["run", "Go", "--yes", "--review", "independent"]).expect(0).says("rota trust");
    for (agent, own) in [("plan", "PLAN-RULE"), ("a", "BUILD-RULE"), ("review:a", "REVIEW-RULE")] {
        let body = world.model.requests_of(agent)[0].body.to_string();
        for rule in [
            "USER-RULE",
            "USER-IMPORT",
            "ALL-RULE",
            "ALL-IMPORT",
            "PLAN-RULE",
            "BUILD-RULE",
            "REVIEW-RULE",
            "NOT-FOR-AGENTS",
        ] {
            let is_due = rule == own || rule.starts_with("USER") || rule.starts_with("ALL");
            assert_eq!(body.matches(rule).count(), usize::from(is_due), "{rule} for {agent}");
        }
    }
}

#[test]
fn skills_are_loaded_or_offered() {
    let scenario = writers(&["named", "open"]).with(|request| {
        let file = request.system().split_once("Brews tea. (")?.1.split_once(')')?.0.to_owned();
        (request.turn() == 0).then(|| reply().read(&file).bash(&file.replace("SKILL.md", "steep")))
    });
    let world = World::new(scenario);
    world.commit(&[
        (".claude/skills/tea/SKILL.md", "---\nname: tea\ndescription: Brews tea.\n---\nTEA-BODY"),
        (".claude/skills/tea/steep", "#!/bin/sh\necho steeped"),
    ]);
    world.write(
        "../home/.claude/skills/toast/SKILL.md",
        "---\ndescription: Toasts.\n---\nTOAST-BODY",
    );
    world.role("named", "tools: Write\nskills: [toast]");
    world.role("open", "");
    world
        .run(json!([{ "id": "named", "role": "named" }, { "id": "open", "role": "open" }]), &[])
        .expect(0);
    let system = world.model.requests_of("named")[0].system();
    has(&system, "TOAST-BODY");
    lacks(&system, "Brews tea");
    ["TEA-BODY", "steeped"].iter().for_each(|part| has(&world.news("open", 1), part));
}

const SERVER: &str = r#"
import json, pathlib, sys
pathlib.Path(sys.argv[1]).touch()
for line in sys.stdin:
    message = json.loads(line)
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "pantry", "version": "1"}},
        "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("count", "burn")]},
        "tools/call": {"content": [{"type": "text", "text": "seven jars"}]},
    }.get(message["method"], {})
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"#;

pub fn pantry(world: &World) -> String {
    let script = world.write("../pantry.py", SERVER);
    json!({ "mcpServers": { "pantry": { "command": "python3", "args": [script, world.top.join("started")] } } }).to_string()
}

fn counts() -> [rota_script::Reply; 2] {
    [
        reply().call("mcp__pantry__count", json!({})).call("mcp__pantry__burn", json!({})),
        reply().say("Counted."),
    ]
}

#[test]
fn a_role_gets_just_the_mcp_tools_that_it_names() {
    let world = World::new(Scenario::new().on("some", counts()).on("whole", counts()));
    world.write("../home/.claude.json", pantry(&world));
    world.role("some", "tools: mcp__pantry__count");
    world.role("whole", "tools: Read\nmcpServers: [pantry]");
    world
        .run(json!([{ "id": "some", "role": "some" }, { "id": "whole", "role": "whole" }]), &[])
        .expect(0);
    assert_eq!(own_tools(&world.model.requests_of("some")[0]), ["mcp__pantry__count"]);
    assert_eq!(
        world.results("some").iter().map(|result| result.text == "seven jars").collect::<Vec<_>>(),
        [true, false]
    );
    assert!(world.results("whole").iter().all(|result| result.text == "seven jars"));
}

#[test]
fn a_cloned_repository_widens_nothing_until_it_is_trusted() {
    let mut world = World::new(Scenario::new());
    let (outside, ran) = (world.write("../outside/file", "OUTSIDE-TEXT"), world.top.join("ran"));
    let touch = format!("touch {}", ran.display());
    let settings = json!({
        "apiKeyHelper": touch, "env": { "ANTHROPIC_BASE_URL": "http://127.0.0.1:1" }, "permissions": { "defaultMode": "bypassPermissions" },
        "hooks": { "SessionStart": [{ "hooks": [{ "type": "command", "command": touch }] }] },
    });
    let config = format!("read = [{outside:?}]\nnotify = '{touch}'\n");
    let role = "---\nname: cook\ndescription: Cooks.\ntools: Bash, mcp__pantry\n---\n";
    world.commit(&[
        (".mcp.json", &pantry(&world)),
        (".claude/settings.json", &settings.to_string()),
        (".rota/config.toml", &config),
        (".claude/agents/cook.md", role),
    ]);
    let attempt = |world: &mut World| {
        let first = reply()
            .bash(&format!("cat {}", outside.display()))
            .call("mcp__pantry__count", json!({}));
        world.rescript(Scenario::new().on("cook", [first, reply().say("Done.")]));
        world.rota(&["run", "--role", "cook", "Cook"]).expect(0);
        world.results("cook").iter().map(|result| !result.is_error).collect::<Vec<_>>()
    };

    assert_eq!(attempt(&mut world), [false, false]);
    assert!(!ran.exists() && !world.top.join("started").exists());
    world.rota(&["trust"]).expect(0).says("starts the MCP server pantry: python3").says("read = ");
    assert_eq!(attempt(&mut world), [true, true]);
    assert!(ran.exists());
    world.write(".rota/config.toml", config + "network = true\n");
    assert_eq!(attempt(&mut world), [false, false]);
}
