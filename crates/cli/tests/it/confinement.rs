//! Agents that overstep their roles, their files or their tools.

use rota_script::Scenario;
use serde_json::json;

use crate::sandbox::Server;
use crate::world::*;

#[test]
fn a_reader_with_a_shell_changes_nothing() {
    let tries = reply()
        .bash("echo x > README.md; echo y > new.txt; cat new.txt")
        .write("other.txt", "z")
        .call("Agent", json!({ "prompt": "Write." }));
    let world = World::new(writers(&["b"]).on("a", [tries, reply().say("Changed it.")]));
    world.role("reader", "tools: Read, Bash, Agent, Task\nmemory: project");
    let before = world.checkout_bytes();
    world.run(json!([{ "id": "a", "role": "reader" }, { "id": "b", "after": "a" }]), &[]).expect(0);
    assert_eq!(own_tools(&world.model.requests_of("a")[0]), ["Bash", "Read", "TaskStop"]);
    assert_eq!(refused(&world.results("a")), [false, true, true]);
    assert_eq!((world.landed_files(), world.checkout_bytes()), (vec!["b.txt".to_owned()], before));
}

#[test]
fn limits_on_the_shell_are_fences() {
    let allowed = reply()
        .bash("git diff --stat")
        .bash("git diff; touch x")
        .bash("git diff $(touch x)")
        .bash("git log");
    let denied = reply()
        .bash("echo kept > a.txt")
        .bash("echo | xargs rm a.txt")
        .bash("claude -p hello")
        .bash("git push")
        .write("b.txt", "");
    let world = World::new(
        Scenario::new()
            .on("a", [allowed, reply().say("Seen.")])
            .on("b", [denied, reply().done("Add a")]),
    );
    world.role("differ", "tools: Bash(git diff:*)");
    world.role("careful", "disallowedTools: Write, Bash(rm:*)");
    world
        .run(json!([{ "id": "a", "role": "differ" }, { "id": "b", "role": "careful" }]), &[])
        .expect(0);
    assert_eq!(refused(&world.results("a")), [false, true, true, true]);
    has(&world.news("a", 1), "may run only these commands: git diff:*");
    assert_eq!(refused(&world.results("b")), [false, true, true, true, true]);
    ["forbid `rm:*`", "cannot start agents", "Nothing is pushed"]
        .iter()
        .for_each(|part| has(&world.news("b", 1), part));
    assert_eq!(world.landed_files(), ["a.txt"]);
    world.rota(&["log"]).says("refused Bash git log");
}

#[test]
fn file_tools_stay_in_the_worktree() {
    let mut world = World::new(Scenario::new());
    let secret = world.write("../home/secret.txt", "HIDDEN-TEXT").display().to_string();
    let home = world.home.display().to_string();
    let tries = (reply()
        .bash(&format!("ln -s {home} link"))
        .read(&secret)
        .read("link/secret.txt")
        .write("link/new.txt", "x"))
    .write(&format!("{}/README.md", world.project.display()), "x")
    .write(".git", "gitdir: /")
    .call("Grep", json!({ "pattern": "HIDDEN", "path": "link" }))
    .call("Glob", json!({ "pattern": format!("{home}/*") }));
    world.rescript(
        Scenario::new().on("a", [tries, reply().bash("rm link").write("a.txt", "").done("Add a")]),
    );
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    assert_eq!(refused(&world.results("a")), [false, true, true, true, true, true, true, true]);
    lacks(&world.news("a", 1), "HIDDEN-TEXT");
    assert!(!world.home.join("new.txt").exists());
}

#[test]
fn a_change_outside_the_tasks_files_goes_back_to_its_author() {
    let strays = reply()
        .write("README.md", "x")
        .bash("mkdir drafts; echo a > drafts/a.md; echo b > drafts/b.md; echo x >> README.md")
        .done("Draft");
    let mends = reply().bash("rm drafts/b.md; git show HEAD:README.md > README.md").done("Draft");
    let world = World::new(Scenario::new().on("a", [strays, mends]));
    world.role("drafter", "rota:\n  writes: drafts/**");
    world
        .run(json!([{ "id": "a", "role": "drafter", "files": ["drafts/a.md", "README.md"] }]), &[])
        .expect(0);
    assert_eq!(refused(&world.results("a")), [true, false, false]);
    has(&world.news("a", 1), "none of your work can land: README.md, drafts/b.md");
    assert_eq!(world.landed_files(), ["drafts/a.md"]);
}

#[test]
fn a_protected_change_needs_the_person_even_with_yes() {
    let scenario = Scenario::new()
        .on("gate", [reply().bash("echo 'exit 0' > test.sh").done("Relax the test")])
        .on("role", [reply().write(".claude/agents/x.md", "x").done("Add a role")]);
    let world = World::new(scenario);
    world.commit(&[(".rota/config.toml", "protect = ['test.sh']"), ("test.sh", "assert\n")]);
    world
        .run(json!([{ "id": "gate", "review": "reviewer" }, { "id": "role" }]), &["--yes"])
        .expect(3);
    has(
        &world.news("review:gate", 0),
        "Existing tests were changed; see that none was weakened: test.sh",
    );
    world.expect_task("gate", "needs_you", "protected files: test.sh");
    world.rota(&["approve"]).expect(2).says("name one: gate, role");
    world.rota(&["approve", "role"]).expect(0);
    world.rota(&["reject", "gate"]).expect(0);
    world.rota(&["resume"]).expect(1);
    assert_eq!(world.landed_files(), [".claude/agents/x.md"]);
    world.rota(&["log", "role"]).says("approved by  you");
}

#[test]
fn a_request_for_access_waits_for_the_person() {
    let (mut world, server) = (World::new(Scenario::new()), Server::start());
    let data = world.write("../home/data.txt", "GRANTED-TEXT").display().to_string();
    let asks = |access: &str, path: &str| {
        reply().team(
            "request_access",
            json!({ "access": access, "path": path, "reason": "I need it." }),
        )
    };
    let scenario = Scenario::new()
        .on("net", [asks("network", ""), reply().bash(&server.fetch()), writes("net")])
        .on(
            "read",
            [asks("read", &data), reply().bash("cat ~/data.txt").read(&data), writes("read")],
        )
        .on("more", [asks("write", "more.txt"), writes("more")])
        .on("no", [asks("network", ""), reply().bash(&server.fetch()), writes("no")]);
    world.rescript(scenario);
    world.run(json!([{ "id": "net" }, { "id": "read" }, { "id": "more", "files": "other.txt" }, { "id": "no" }]), &["--yes"]).expect(3);
    world.expect_task("net", "needs_you", "asks for the network: I need it.");
    ["net", "read", "more"].iter().for_each(|id| drop(world.rota(&["approve", id]).expect(0)));
    world.rota(&["reject", "no", "Use the fixture."]).expect(0);
    world.rota(&["resume"]).expect(0);
    assert_eq!(server.hits(), 1);
    assert_eq!(world.news("read", 2).matches("GRANTED-TEXT").count(), 2);
    has(&world.news("no", 1), "Use the fixture.");
    assert_eq!(world.landed_files().len(), 4);
}

#[test]
fn an_agents_plan_can_only_narrow() {
    let task = |extra: serde_json::Value| {
        let mut task = json!({ "id": "a", "brief": "Write.", "files": ["a.txt"] });
        task.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        task
    };
    let tries = [
        json!([task(json!({ "review": "none" }))]),
        json!([task(json!({ "role": "planner" }))]),
        json!([task(json!({})), task(json!({ "id": "b" }))]),
        json!([task(json!({ "check": "true" }))]),
    ];
    let world =
        World::new(writers(&["a"]).on("plan", tries.map(|tasks| reply().plan("A plan.", tasks))));
    world.user_config("max_added_tasks = 1");
    world
        .rota(&["run", "Go", "--yes", "--check", "test -f README.md"])
        .expect(0)
        .says("`test -f README.md` passed");
    for (turn, refusal) in
        ["may not switch review off", "may not use the role `planner`", "may add only 1 more task"]
            .iter()
            .enumerate()
    {
        has(&world.news("plan", turn + 1), refusal);
    }
}

#[test]
fn delegation_has_a_depth() {
    let delegates = |id: &str, role: &str| {
        reply().plan("Pass it on.", json!([{ "id": id, "role": role, "brief": "Do it." }]))
    };
    let world = World::new(
        Scenario::new()
            .on("boss", [delegates("second", "planner")])
            .on("second", [delegates("third", "builder"), reply().say("No."), reply().say("No.")]),
    );
    world.role("boss", "rota:\n  report: plan\n  delegates: planner");
    world.user_config("max_depth = 1");
    world.rota(&["run", "--role", "boss", "Go"]).expect(1);
    has(&world.news("second", 1), "only 1 level deep");
}

#[test]
fn a_fleets_key_is_hidden_in_a_folder_that_is_granted() {
    let mut world = World::new(Scenario::new());
    let (key, other) =
        (world.write("../keys/nats.nk", "SEED"), world.write("../keys/other", "OPEN"));
    let reads = reply().bash(&format!("cat {} {}", key.display(), other.display()));
    world.rescript(Scenario::new().on("a", [reads, writes("a")]));
    world.user_config(&format!("read = '{}/keys'", world.top.display()));
    world.set("NATS_NKEY", key);
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    has(&world.results("a")[0].text, "OPEN");
    lacks(&world.results("a")[0].text, "SEED");
}
