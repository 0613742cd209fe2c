//! The gate of a project with no config: its baseline, the `setup` role and `doctor`.

use rota_script::Scenario;
use serde_json::json;

use crate::world::*;

/// Thirty tests that pass, one that fails, and one that `bad.txt` breaks.
const SUITE: &str =
    "const test = require('node:test'), assert = require('node:assert'), fs = require('fs');
test('always red', () => assert.fail('OLD-CAUSE'));
test('guards bad', () => assert.ok(!fs.existsSync('bad.txt'), 'NEW-CAUSE'));
test('removable', () => {});
for (let n = 0; n < 30; n++) test(`sound ${n}`, () => {});
";

fn on_api(scenario: Scenario, files: &[(&str, &str)]) -> World {
    let world = World::new(scenario);
    world.user_config("runner = 'api'");
    world.commit(files);
    world
}

#[test]
fn known_failures_and_old_findings_gate_nothing_and_new_ones_do() {
    let bad = [
        reply().bash("touch bad.txt").done("Add"),
        reply().bash("rm bad.txt; echo '// TODO' >> b.js").done("Add"),
        reply().bash("echo '// fine' > b.js").done("Add"),
    ];
    let scripts = json!({ "scripts": { "test": "node --test", "lint": "! grep -Hn TODO *.js", "build": "exit 1" } }).to_string();
    let world = on_api(
        Scenario::new().on("a", bad),
        &[("package.json", &scripts), ("a.test.js", SUITE), ("old.js", "// TODO\n")],
    );
    // The config that `init` writes must not make the red lint and build required.
    world.rota(&["init"]).expect(0);
    has(&world.read(".rota/config.toml"), "#     \"npm run lint\",  # lint\n");
    world
        .run(json!([{ "id": "a", "review": "none" }]), &[])
        .expect(0)
        .says("1 known failure of `npm test`")
        .says("`npm run build` fails on the base, so it is left out");
    has(&world.news("a", 1), "NEW-CAUSE");
    lacks(&world.news("a", 1), "OLD-CAUSE");
    has(&world.news("a", 2), "b.js:1");
    world.expect_task("a", "done", "");
    world.rota(&["merge"]).expect(0);
}

#[test]
fn a_reviewer_is_told_of_tests_that_are_gone() {
    let tasks = json!([{ "id": "a", "brief": "Drop one.", "files": ["a.test.js"] }]);
    let scenario = Scenario::new()
        .on("plan", [reply().plan("One file, so no review.", tasks)])
        .on("a", [reply().bash("sed -i /removable/d a.test.js").done("Drop")]);
    let world = on_api(scenario, &[("a.test.js", SUITE)]);
    world.rota(&["run", "Drop a test", "--yes", "--check", "node --test"]).expect(0);
    has(&world.news("review:a", 0), "now missing or skipped: removable");
}

#[test]
fn a_known_failure_does_not_excuse_the_commands_after_it() {
    let world = on_api(writers(&["a"]), &[("a.test.js", SUITE)]);
    world.run(json!([{ "id": "a" }]), &["--check", "node --test && false"]).expect(3);
}

#[test]
fn while_the_base_is_being_fixed_a_green_check_still_gates() {
    let scenario = Scenario::new().on(
        "a",
        [reply().bash("touch bad.txt").done("Add"), reply().bash("mv bad.txt fix.txt").done("Fix")],
    );
    let world =
        on_api(scenario, &[(".rota/config.toml", "check = ['test ! -e bad.txt', 'cat fix.txt']")]);
    world
        .run(json!([{ "id": "a" }]), &["--fix-base"])
        .expect(0)
        .says("a  `test ! -e bad.txt` failed");
}

#[test]
fn the_setup_role_s_commands_are_verified_used_and_remembered() {
    let found = |check: &str| {
        reply().team(
            "report",
            json!({ "summary": "From the README.", "setup": "", "checks": [check] }),
        )
    };
    let scenario = writers(&["a", "b", "c"]).on("setup", [found("true"), found("sh tests/all.sh")]);
    let files = [("tests/all.sh", ". ./lib.sh && greet\n"), ("lib.sh", "greet() { true; }\n")];
    let world = on_api(scenario, &files);
    world
        .run(json!([{ "id": "a" }]), &[])
        .expect(0)
        .says("its checks test nothing")
        .says("a  `sh tests/all.sh` passed");
    world.run(json!([{ "id": "b" }]), &[]).expect(0).says("b  `sh tests/all.sh` passed");
    assert_eq!(world.status()["tasks"].as_array().unwrap().len(), 1);

    world.rota(&["init"]).expect(0);
    has(&world.read(".rota/config.toml"), "\"sh tests/all.sh\"");
    world.sh("rm -r .rota");
    world.commit(&[("Makefile", "all:\n")]);
    assert_eq!(
        world.run(json!([{ "id": "c" }]), &["--dry-run", "--json"]).json()["plan"]["checks"],
        json!([])
    );
}

#[test]
fn doctor_runs_the_checks_and_says_what_the_sandbox_withheld() {
    let mut world = on_api(Scenario::new(), &[("a.txt", "a")]);
    let seed = world.home.join("seed.csv");
    std::fs::write(&seed, "1").unwrap();
    world.set("SHOP_KEY", "x");
    let check = format!("check = ['true', 'cat {}; test -n \"$SHOP_KEY\"']\n", seed.display());
    world.user_config(&check);
    let refs = world.git(&["for-each-ref"]);
    let read = format!("read = [\"{}\"]", seed.display());
    world
        .rota(&["doctor"])
        .expect(1)
        .says("`true` passed")
        .says(&read)
        .says("env = [\"SHOP_KEY\"]");
    world.user_config(&format!("{check}{read}\nenv = ['SHOP_KEY']"));
    world.rota(&["doctor"]).expect(0);
    assert_eq!(world.git(&["for-each-ref"]), refs);
}

#[test]
fn a_test_script_that_is_switched_off_has_lost_its_tests() {
    let script = |command: &str| json!({ "scripts": { "test": command } }).to_string();
    let tasks = json!([{ "id": "a", "brief": "Tidy up.", "files": ["package.json"] }]);
    let scenario = Scenario::new()
        .on("plan", [reply().plan("One file.", tasks)])
        .on("a", [reply().bash(&format!("echo '{}' > package.json", script("true"))).done("Tidy")]);
    let world = on_api(scenario, &[("package.json", &script("node --test")), ("a.test.js", SUITE)]);
    world.rota(&["run", "Tidy up", "--yes"]).expect(0);
    has(&world.news("review:a", 0), "now missing or skipped");
}

#[test]
fn a_test_that_the_person_has_since_turned_red_does_not_stop_a_merge() {
    let world = on_api(writers(&["a"]), &[("a.test.js", SUITE)]);
    world.run(json!([{ "id": "a" }]), &["--check", "node --test"]).expect(0);
    world.commit(&[("b.test.js", "require('node:test')('later', () => { throw 1 });")]);
    world.rota(&["merge"]).expect(0);
}

#[test]
fn go_does_not_pass_a_broken_tree_from_its_cache_of_results() {
    let test = "package e2e\nimport (\"os/exec\"; \"testing\")\n\
        func TestRun(t *testing.T) { if out, _ := exec.Command(\"cat\", \"../word\").Output(); string(out) != \"yes\" { t.Fail() } }\n";
    let work = [
        reply().bash("echo no > word").done("Break it"),
        reply().bash("printf yes > word; touch a").done("Mend it"),
    ];
    let world = on_api(
        Scenario::new().on("a", work),
        &[
            ("go.mod", "module example.com/p\ngo 1.19\n"),
            ("e2e/run_test.go", test),
            ("word", "yes"),
        ],
    );
    world.run(json!([{ "id": "a", "review": "none" }]), &[]).expect(0);
    has(&world.news("a", 1), "FAILED TestRun");
}

#[test]
fn a_planners_task_is_asked_to_tidy_an_ignored_file_and_its_report_repeats_no_secret() {
    let tasks = json!([{ "id": "a", "brief": "Add a.", "files": ["a.txt"] }]);
    let work = [
        reply().bash("touch a.txt").write("scratch/try.txt", "x").done("Add a"),
        reply().bash("rm -r scratch").done("Add a for Private-1"),
    ];
    let world = on_api(
        Scenario::new().on("plan", [reply().plan("One file.", tasks)]).on("a", work),
        &[
            (".gitignore", "scratch\n.env\n"),
            (".worktreeinclude", ".env\n"),
            (".env", "PAY_KEY=Private-1\n"),
        ],
    );
    world.rota(&["run", "Add a", "--yes", "--check", "true"]).expect(0);
    has(&world.news("a", 1), "Git ignores or refuses scratch/try.txt");
    world.rota(&["log"]).says("Add a for [a secret]");
}
