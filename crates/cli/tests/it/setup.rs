//! `init`, `lint`, the project's policy, and advice on plans.

use rota_script::Scenario;
use serde_json::json;

use crate::world::*;

#[test]
fn init_writes_a_team_that_works_in_plain_claude_code_and_overwrites_nothing() {
    let delegates = reply().call("Agent", json!({ "description": "Look", "prompt": "Find it.", "subagent_type": "scout", "run_in_background": false }));
    let scenario = Scenario::new().with(|request| {
        request.system().contains("You are a scout.").then(|| reply().say("SCOUTED"))
    });
    let world = World::new(scenario.on("", [delegates, reply().say("Reported.")]));
    world.commit(&[
        ("Makefile", "test:\n\ttrue\n"),
        (".claude/agents/mine.md", "---\nname: reviewer\ndescription: Mine.\ntools: Read\n---\n"),
    ]);
    world.rota(&["init"]).expect(0).says("Wrote .rota/config.toml");
    has(&world.read(".rota/config.toml"), "\ncheck = [\n    \"make test\",  # tests\n]\n");
    world.write(".rota/config.toml", "jobs = 1");
    world
        .rota(&["init", "--roster", "--claude-md"])
        .expect(0)
        .says("Left out .claude/agents/reviewer.md")
        .says("Wrote CLAUDE.md");
    assert_eq!(world.read(".rota/config.toml"), "jobs = 1");
    world.rota(&["lint"]).expect(0).says("0 problems");

    Ran::of(world.command("claude").args(["--agent", "chief-of-staff", "-p", "Where is it?"]))
        .expect(0)
        .says("Reported.");
    let requests = world.model.requests();
    has(&requests[0].system(), "You are the chief of staff.");
    has(&requests[0].body.to_string(), "dependency-auditor");
    assert!(requests[0].tools().contains(&"Agent") && !requests[0].tools().contains(&"Edit"));
    has(&requests.last().unwrap().told(), "SCOUTED");
}

#[test]
fn lint_names_each_kind_of_problem() {
    let world = World::new(Scenario::new());
    let long = format!("tools: []\nrota:\n  delegates: scout\n---\n{}", "word ".repeat(600));
    let files = [
        ("skipped", "tools: Read\nbroken: [\n  x: y: z"),
        ("misread", "tools: Read\nmemory: project"),
        ("unknown-tool", "tools: Raed"),
        ("obsolete-tool", "tools: MultiEdit"),
        ("no-tools", "model: haiku"),
        ("not-read-only", "tools: Edit\n---\nYou are read-only."),
        (
            "many-delegates",
            "tools: []\nrota:\n  delegates: [scout, analyst, builder, drafter, auditor, refuter, reviewer]",
        ),
        ("long-prompt", &long),
        ("refused", "tools: []\nrota:\n  delegates: refused"),
    ];
    files.iter().for_each(|(rule, keys)| {
        drop(world.write(
            &format!(".claude/agents/{rule}.md"),
            format!("---\nname: {rule}\ndescription: A role.\n{keys}\n---\n"),
        ))
    });
    world.role("not-the-projects", "tools: Raed");
    let found = world.rota(&["lint", "--json"]).expect(1).json();
    assert_eq!(found.as_array().unwrap().len(), files.len(), "{found}");
    found.as_array().unwrap().iter().for_each(|problem| {
        assert_eq!(
            problem["file"],
            format!(".claude/agents/{}.md", problem["rule"].as_str().unwrap())
        )
    });
    world.rota(&["lint", "--github"]).says("::error file=.claude/agents/unknown-tool.md,line=4,title=unknown-tool::unknown tool `Raed`; did you mean `Read`?\n");
}

#[test]
fn the_projects_policy_binds_lint_and_runs() {
    let world = World::new(writers(&["builder"]));
    world.write(".rota/config.toml", "forbidden_tools = ['Bash']\nmax_budget = 5");
    world.write(".claude/agents/a.md", "---\nname: shell\ndescription: x\ntools: Bash(ls)\n---\n");
    world.write(
        ".claude/agents/b.md",
        "---\nname: dear\ndescription: x\ntools: Read\nrota:\n  budget: 6\n---\n",
    );
    world
        .rota(&["lint"])
        .expect(1)
        .says("a.md:4: the project's policy forbids the tool")
        .says("b.md:6: the project's policy allows a budget of at most $5.00");
    for arguments in [["--role", "shell"], ["--role", "dear"], ["--budget", "6"]] {
        world.rota(&[&["run", "Go"], &arguments[..]].concat()).expect(2).says("policy");
    }
    assert_eq!(world.rota(&["run", "--solo", "Go", "--json"]).expect(0).json()["budget_usd"], 5.0);
    assert!(world.model.requests().iter().all(|request| !request.tools().contains(&"Bash")));
}

#[test]
fn a_dry_run_says_when_a_team_will_not_pay_and_learns_from_history() {
    let world = World::new(Scenario::new().with(|request| {
        Some(writes(&request.agent()).usage(json!({ "input_tokens": 0, "output_tokens": 100_000 })))
    }));
    let task =
        |id: &str, after: &[&str], file: &str| json!({ "id": id, "after": after, "files": file });
    let sound =
        json!([task("a", &[], "a.txt"), task("b", &[], "b.txt"), task("c", &["a", "b"], "c.txt")]);
    let cases = [
        (json!([task("a", &[], "a.txt"), task("b", &["a"], "b.txt")]), "a chain"),
        (json!([task("a", &[], "src/**"), task("b", &[], "src/b.rs")]), "`a` and `b` share files"),
        (json!([task("a", &[], "a.txt"), task("b", &[], "a.txt")]), "one file"),
        ((0..6).map(|n| task(&format!("t{n}"), &[], &format!("{n}.txt"))).collect(), "6 agents"),
    ];
    cases.into_iter().for_each(|(tasks, doubt)| {
        drop(world.run(tasks, &["--dry-run"]).expect(0).says(doubt).says("one agent would cost"))
    });
    assert_eq!(world.run(sound.clone(), &["--dry-run"]).stderr, "");
    world.run(sound.clone(), &[]).expect(0);
    world
        .run(sound, &["--dry-run"])
        .says("about $3.00 to $3.00, by earlier runs")
        .says("one agent would cost about $2.00");
}

/// Each file in `tests/stores` was written by a released Rota, which ran its demo. None may change.
#[test]
fn every_released_store_still_opens_whole() {
    let stores: Vec<_> =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stores")).unwrap().collect();
    assert!(!stores.is_empty());
    for store in stores {
        let world = World::new(Scenario::new());
        world.write("../state/rota.db", std::fs::read(store.unwrap().path()).unwrap());
        let run = world.rota(&["status", "--all", "--json"]).expect(0).json()[0].clone();
        assert_eq!((&run["state"], run["tasks"].as_array().unwrap().len()), (&json!("done"), 4));
        let rota = |arguments: &[&str]| {
            world.rota(&[arguments, &["--run", run["run"].as_str().unwrap()]].concat()).expect(0)
        };
        rota(&["log"]).says("Swap the ranges").says("asks for changes").says("landed as");
        assert_eq!(rota(&["cost", "--json"]).json()["total"]["output_tokens"], 5_100);
        rota(&["web", "--export", "run.html"]);
        has(&world.read("run.html"), "expands to file names");
    }
}
