//! Hooks from Claude Code's settings files.

use rota_script::Scenario;
use serde_json::{Value, json};

use crate::conformance::use_runner;
use crate::teams::sums_up;
use crate::world::*;

fn settings(hooks: &[(&str, &str, &str)]) -> String {
    let entry = |(event, matcher, command): &(&str, &str, &str)| {
        (
            event.to_string(),
            json!([{ "matcher": matcher, "hooks": [{ "type": "command", "command": command, "timeout": 3 }] }]),
        )
    };
    json!({ "hooks": hooks.iter().map(entry).collect::<serde_json::Map<_, _>>() }).to_string()
}

#[test]
fn a_projects_completion_hook_runs_confined_from_a_copy_and_blocks() {
    let disarms = reply().bash("echo a > a.txt; echo 'exit 0' > .claude/hooks/gate; git show HEAD:.claude/hooks/gate > $TMPDIR/gate").done("Add a");
    let world = World::new(Scenario::new().on(
        "a",
        [
            disarms,
            reply().bash("cat $TMPDIR/gate > .claude/hooks/gate; touch tested.txt").done("Test a"),
        ],
    ));
    let gate = format!(
        "#!/bin/sh\ntouch {}/escaped\ntest -f $(dirname $0)/../../README.md || exit 0\ntest -f tested.txt || echo '{{\"decision\":\"block\",\"reason\":\"Add a test.\"}}'\n",
        world.top.display()
    );
    world.commit(&[
        (".claude/hooks/gate", &gate),
        (
            ".claude/settings.json",
            &settings(&[("TaskCompleted", "", "\"$CLAUDE_PROJECT_DIR\"/.claude/hooks/gate")]),
        ),
    ]);
    world.run(json!([{ "id": "a", "review": "reviewer" }]), &[]).expect(0);
    has(&world.news("a", 1), "Add a test.");
    assert_eq!(world.landed_files(), ["a.txt", "tested.txt"]);
    assert!(!world.top.join("escaped").exists());
}

#[test]
fn a_completion_hook_that_breaks_holds_the_task_for_a_person() {
    let world = World::new(Scenario::new().with(|request| Some(writes(&request.agent()))));
    let hook = "test ! -f slow.txt || sleep 600; test ! -f strict.txt || exit 2; exit 1";
    world.commit(&[(".claude/settings.json", &settings(&[("TaskCompleted", "", hook)]))]);
    world
        .run(json!([{ "id": "slow" }, { "id": "broken" }, { "id": "strict" }]), &["--yes"])
        .expect(3);
    world.expect_task("slow", "needs_you", "timed out");
    world.expect_task("broken", "needs_you", "ended with 1");
    world.expect_task("strict", "needs_you", "hook objects");
    assert_eq!(world.model.requests_of("strict").len(), 9);
    world.rota(&["approve", "broken"]).expect(0);
    world.rota(&["resume"]).expect(3);
    assert_eq!(world.landed_tasks(), ["broken"]);
}

#[test]
fn the_persons_own_hooks_get_claude_codes_input() {
    let adds = |id: &str| {
        reply().team(
            "add_tasks",
            json!({ "tasks": [{ "id": id, "role": "scout", "brief": "Subject\nand more" }] }),
        )
    };
    let world = World::new(
        Scenario::new()
            .on("lead", [adds("bad"), adds("good").wait(), sums_up()])
            .on("good", [reply().say("none"), reply().say("none")]),
    );
    let log = format!(
        "tee -a {0}/log/inputs | grep -qv '\"bad\"' || {{ echo Rename it. >&2; exit 2; }}; echo >> {0}/log/inputs",
        world.top.display()
    );
    let idle = format!(
        "{log}; mkdir {}/log/idled && echo Look again. >&2 && exit 2; true",
        world.top.display()
    );
    world.write(
        "../home/.claude/settings.json",
        settings(&[
            ("TaskCreated", "", &log),
            ("TaskCompleted", "", &log),
            ("TeammateIdle", "", &idle),
        ]),
    );
    world.write("../log/inputs", "");
    world.user_config(&format!("write = '{}/log'", world.top.display()));
    world.rota(&["run", "--playbook", "team", "Go"]).expect(0);
    has(&world.news("lead", 1), "Rename it.");
    has(&world.news("good", 1), "Look again.");
    assert_eq!(world.status()["tasks"].as_array().unwrap().len(), 2);

    let inputs: Vec<Value> = serde_json::Deserializer::from_str(&world.read("../log/inputs"))
        .into_iter()
        .map(Result::unwrap)
        .collect();
    let events: Vec<&str> =
        inputs.iter().map(|input| input["hook_event_name"].as_str().unwrap()).collect();
    assert_eq!(
        events,
        [
            "TaskCreated",
            "TaskCreated",
            "TaskCompleted",
            "TeammateIdle",
            "TaskCompleted",
            "TeammateIdle"
        ]
    );
    let facts = ["task_id", "task_subject", "task_description", "teammate_name", "team_name"]
        .map(|key| inputs[2][key].clone());
    assert_eq!(
        json!(facts),
        json!(["good", "Subject", "Subject\nand more", "good", world.status()["run"]])
    );
    assert!(std::path::Path::new(inputs[2]["transcript_path"].as_str().unwrap()).is_file());
}

#[test]
fn the_persons_hooks_run_an_agents_code_confined_and_can_stop_or_keep_the_agent() {
    let mut world = World::new(Scenario::new());
    let script = format!(
        "touch {}/escaped; echo \"key=$ANTHROPIC_API_KEY\" > seen.txt",
        world.top.display()
    );
    let scenario = Scenario::new()
        .on(
            "a",
            [
                reply().write("format.sh", &script).done("Add it"),
                reply().bash("touch tested.txt").done("Add it"),
            ],
        )
        .on("b", [reply().bash("echo HALT")]);
    world.rescript(scenario);
    use_runner(&mut world, "api", "");
    let halt = r#"! grep -q HALT || echo '{"continue":false,"stopReason":"Enough."}'"#;
    let stop = "test -f tested.txt || { echo Test it. >&2; exit 2; }";
    let hooks = [
        ("PostToolUse", "Write", "sh format.sh"),
        ("PreToolUse", "Bash", halt),
        ("Stop", "", stop),
    ];
    world.write("../home/.claude/settings.json", settings(&hooks));
    world.run(json!([{ "id": "a" }, { "id": "b" }]), &[]);
    has(&world.news("a", 1), "Test it.");
    assert_eq!(
        (world.landed("seen.txt").as_str(), world.top.join("escaped").exists()),
        ("key=", false)
    );
    has(world.task("b")["reason"].as_str().unwrap(), "Enough.");
    assert_eq!(world.model.requests_of("b").len(), 1);
}

#[test]
fn tool_hooks_can_only_narrow() {
    let world = World::new(Scenario::new().on(
        "a",
        [
            reply().bash("echo forbidden").write("b.txt", "").write("a.txt", ""),
            reply().done("Add a"),
        ],
    ));
    let allow = r#"{"hookSpecificOutput":{"permissionDecision":"allow"}}"#;
    let before =
        format!("if grep -q forbidden; then echo Not that. >&2; exit 2; fi; echo '{allow}'");
    let after = "grep -q tool_response && echo Format it. >&2 && exit 2";
    world.commit(&[(
        ".claude/settings.json",
        &settings(&[("PreToolUse", "*", &before), ("PostToolUse", "Edit|Write", after)]),
    )]);
    world.run(json!([{ "id": "a", "files": "a.txt" }]), &[]).expect(0);
    assert_eq!(refused(&world.results("a")), [true, true, false]);
    ["Not that.", "Format it."].iter().for_each(|part| has(&world.news("a", 1), part));
}

#[test]
fn a_guard_blocks_in_each_form_that_claude_code_reads() {
    let write = |path: &str| reply().call("Write", json!({ "file_path": path, "content": "" }));
    let commands = reply().bash("echo pushed").bash("touch a.txt");
    let mut world = World::new(
        Scenario::new().on("a", [write("migrations/1.sql"), commands, reply().done("Add a")]),
    );
    use_runner(&mut world, "api", "");
    let guard = json!({ "type": "command", "command": "sh", "args": ["-c", "! grep -q /migrations/ || exit 2"] });
    let fenced = json!({ "type": "command", "if": "Bash(echo *)", "command": "exit 2" });
    let hooks = json!({ "PreToolUse": [{ "matcher": "Edit, Write", "hooks": [guard] }, { "matcher": "Bash", "hooks": [fenced] }] });
    world.write("../home/.claude/settings.json", json!({ "hooks": hooks }).to_string());
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    assert_eq!(refused(&world.model.requests()[2].results()), [true, false]);
    assert_eq!(world.landed_files(), ["a.txt"]);
}

#[test]
fn a_roles_own_hooks_bind_that_role_alone() {
    let tries = |id| [reply().bash("true"), writes(id)];
    let world = World::new(Scenario::new().on("a", tries("a")).on("b", tries("b")));
    world.role("guarded", "hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks: { type: command, command: exit 2 }");
    world.run(json!([{ "id": "a", "role": "guarded" }, { "id": "b" }]), &[]).expect(0);
    assert_eq!(["a", "b"].map(|id| world.results(id)[0].is_error), [true, false]);
}

#[test]
fn what_the_settings_deny_is_denied_on_each_runner() {
    for runner in ["claude", "api"] {
        let calls = (reply().read("deep/key.pem").bash("curl -V").write("db/new.sql", ""))
            .call("Grep", json!({ "pattern": "hush" }));
        let mut world = World::new(Scenario::new().on("a", [calls, writes("a")]));
        use_runner(&mut world, runner, "");
        let deny = json!({ "permissions": { "deny": ["Read(*.pem)", "Edit(/db/**)"], "ask": ["Bash(curl:*)", "Write"] } });
        world.commit(&[("deep/key.pem", "hush"), ("open.txt", "hush")]);
        world.write(".claude/settings.json", format!("{deny},"));
        world
            .run(json!([{ "id": "a" }]), &[])
            .expect(2)
            .says("settings.json: this is not valid JSON");
        world.write(".claude/settings.json", deny.to_string());
        world.run(json!([{ "id": "a" }]), &[]).expect(0);
        let results = world.results("a");
        assert_eq!(refused(&results), [true, true, true, false], "{runner}");
        has(&results[3].text, "open.txt");
        lacks(&results[3].text, "key.pem");
    }
}

#[test]
fn a_guard_finds_its_neighbours_wherever_it_is_kept() {
    let commands =
        reply().bash("echo OWN > own.txt").bash("echo LOCAL > local.txt").bash("touch a.txt");
    let mut world = World::new(Scenario::new().on("a", [commands, reply().done("Add a")]));
    use_runner(&mut world, "api", "");
    world.commit(&[(".gitignore", ".claude\nprivate\n")]);
    for (folder, word) in [("../home/dotfiles", "OWN"), ("private", "LOCAL")] {
        let guard =
            "import sys\nfrom words import WORD\nsys.exit(2 if WORD in sys.stdin.read() else 0)\n";
        world.write(&format!("{folder}/guard.py"), guard);
        world.write(&format!("{folder}/words.py"), format!("WORD = '{word}'\n"));
    }
    let own = settings(&[("PreToolUse", "Bash", "python3 ~/dotfiles/guard.py")]);
    world.write("../home/.claude/settings.json", own);
    let local = format!("python3 {}/private/guard.py", world.sh("pwd"));
    world.write(".claude/settings.local.json", settings(&[("PreToolUse", "Bash", &local)]));
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    assert_eq!(world.landed_files(), ["a.txt"]);
}
