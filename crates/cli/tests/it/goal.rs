//! From a goal to finished work, with no answer from the person.

use rota_script::{Reply, Scenario};
use serde_json::{Value, json};

use crate::world::*;

fn plan(criterion: &str, tasks: Value) -> Reply {
    reply().team("report", json!({ "summary": "A plan.", "criteria": [criterion], "tasks": tasks }))
}

fn answer(status: &str, command: &str) -> Reply {
    let criteria = json!([{ "number": 1, "status": status, "evidence": [{ "command": command }] }]);
    reply().team(
        "report",
        json!({ "verdict": "approve", "summary": "Tried it.", "criteria": criteria }),
    )
}

#[test]
fn an_acceptance_runs_the_result_and_has_it_fixed() {
    let tasks = json!([
        { "id": "a", "brief": "x", "files": ["app.sh"], "check": "test -f app.sh" },
        { "id": "b", "brief": "x", "files": ["b.txt"] },
    ]);
    let noted = json!({ "status": "done", "summary": "x", "commit": "feat: add the app", "notes": "It needs bash." });
    let scenario = Scenario::new()
        .on("plan", [plan("The app says hello.", tasks)])
        .on(
            "a",
            [reply().write("app.sh", "exit 1\n").team("report", noted), reply().done("Read it")],
        )
        .on("b", [writes("b"), reply().done("Read it")])
        .on(
            "review:all",
            [
                reply().bash("bash app.sh"),
                answer("unmet", "bash app.sh"),
                answer("met", "bash app.sh"),
                reply().bash("bash app.sh"),
                answer("met", "bash app.sh"),
            ],
        )
        .on(
            "fix",
            [
                reply().bash("rm app.sh").done("Remove it"),
                reply().write("app.sh", "echo hello\n").done("Mend it"),
            ],
        );
    let world = World::new(scenario);
    let ran = world.rota(&["run", "Greet the whole world", "--yes", "--check", "true"]).expect(0);
    ran.says("- met: The app says hello.").says("`bash app.sh`").says("a: It needs bash.");
    assert_eq!(world.landed("app.sh").trim(), "echo hello");
    has(&world.news("fix", 1), "test -f app.sh");
    has(&world.news("review:all", 3), "was never run");
    has(&world.git(&["log", "--format=%s", &world.branch()]), "feat: add the app");
    for agent in ["a", "review:all", "fix"] {
        has(&world.model.requests_of(agent)[0].system(), "Greet the whole world");
    }
}

#[test]
fn two_new_dependencies_land_with_no_further_turn() {
    let add = |name: &str| {
        let script = format!(
            "echo '{name} = {{ path = \"libs/{name}\" }}' >> Cargo.toml; cargo update --offline --workspace"
        );
        [reply().bash(&script).done("Add a dependency")]
    };
    let world = World::new(Scenario::new().on("a", add("one")).on("b", add("two")));
    let manifest = |name: &str| {
        format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n")
    };
    world.write("Cargo.toml", manifest("app") + "\n[dependencies]\n");
    world.write("src/lib.rs", "");
    for name in ["one", "two"] {
        world.write(&format!("libs/{name}/Cargo.toml"), manifest(name));
        world.write(&format!("libs/{name}/src/lib.rs"), "");
    }
    world.sh("cargo generate-lockfile --offline");
    world.commit(&[]);
    let tasks = json!([{ "id": "a", "files": ["Cargo.toml"] }, { "id": "b", "files": ["Cargo.toml"], "review": "reviewer" }]);
    world.run(tasks, &["--check", "cargo metadata --locked --offline > /dev/null"]).expect(0);
    ["name = \"one\"", "name = \"two\""]
        .iter()
        .for_each(|name| has(&world.landed("Cargo.lock"), name));
    assert_eq!([world.model.requests_of("a").len(), world.model.requests_of("b").len()], [1, 1]);
}

#[test]
fn the_reviewer_is_told_of_new_tests_that_pass_on_the_old_code() {
    let test = |name: &str, assertion: &str| {
        format!("    def test_{name}(self):\n        assert {assertion}\n")
    };
    let old = format!(
        "import unittest\nimport calc\nclass Calc(unittest.TestCase):\n{}",
        test("old", "calc")
    );
    let new = old.clone() + &test("real", "calc.LIMIT == 2") + &test("idle", "calc.LIMIT > 0");
    let work =
        reply().write("calc.py", "LIMIT = 2\n").bash(&format!("cat > test_calc.py <<'E'\n{new}E"));
    let world = World::new(
        Scenario::new().on("a", [reply().read("calc.py"), work.done("Raise the limit")]),
    );
    world.commit(&[("calc.py", "LIMIT = 1\n"), ("test_calc.py", &old)]);
    world
        .run(json!([{ "id": "a", "review": "reviewer" }]), &["--check", "python3 -B -m unittest"])
        .expect(0);
    for text in [world.news("review:a", 0), world.rota(&["log", "a"]).stdout] {
        has(&text, "Of 2 new tests, these pass on the code as it was, too: 1 test");
        lacks(&text, "xisting tests");
    }
}

#[test]
fn a_review_goes_on_to_a_fix_with_its_findings() {
    let scenario = writers(&["builder"]).with(|request| {
        let is_angle = request.agent() != "builder" && !request.agent().starts_with("review:");
        is_angle.then(|| reply().require("new.txt", 1, "The word is misspelt."))
    });
    let world = World::new(scenario);
    world.commit(&[("new.txt", "old\n")]);
    world.write("new.txt", "wrod\n");
    world.rota(&["run", "--playbook", "review"]).expect(1).says("rota fix");
    world.rota(&["fix"]).expect(1).says("--include-dirty");
    world.rota(&["fix", "--include-dirty"]).expect(0);
    has(&world.news("builder", 0), "The word is misspelt.");
    assert_eq!(world.landed("new.txt").trim(), "wrod");
}
