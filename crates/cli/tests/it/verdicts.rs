//! A check passes on a commit only if it would pass in a fresh clone of it, after setup.

use rota_script::Scenario;
use serde_json::json;

use crate::conformance::use_runner;
use crate::world::*;

/// Each task runs its command whenever it is asked. Commands can add lines to `../runs`, as `$RUNS`.
fn world(commands: &'static [(&str, &str)], config: &str) -> World {
    let mut world = World::new(Scenario::new().with(move |request| {
        let (_, command) = commands.iter().find(|(task, _)| *task == request.agent())?;
        Some(reply().bash(command).done("Change it"))
    }));
    let runs = world.write("../runs", "");
    use_runner(&mut world, "api", &format!("write = [{runs:?}]\nenv = 'RUNS'\n{config}"));
    world.set("RUNS", runs);
    world
}

fn runs(world: &World) -> usize {
    world.read("../runs").lines().count()
}

#[test]
fn a_check_that_mends_the_tree_helps_neither_its_retry_nor_the_next_check() {
    let mends = "test ! -e a || grep -q ok a || { echo ok > a; touch ~/ok; false; }";
    for (own, check) in [
        ("true", mends),
        ("echo ok > a; touch ~/ok", "test ! -e a || grep -q ok a || test -e ~/ok"),
    ] {
        let world = world(&[("a", "echo bad > a")], "");
        world.run(json!([{ "id": "a", "check": own }]), &["--check", check]).expect(3);
        world.expect_task("a", "needs_you", "after 3 failed checks");
    }
}

#[test]
fn the_projects_check_sees_a_commit_and_a_tasks_check_sees_it_staged() {
    let world = world(&[("a", "echo new > README.md")], "");
    let check = "test -z \"$(git status --short)\" && git show HEAD:README.md | cmp - README.md";
    let own = "git diff --cached --name-only | grep README.md";
    world.run(json!([{ "id": "a", "check": own }]), &["--check", check]).expect(0);
}

#[test]
fn what_the_pre_commit_hook_stages_lands_in_each_tasks_commit_and_is_checked() {
    let world =
        world(&[("a", "echo loud > a"), ("b", "echo louder > b"), ("c", "echo x > guarded")], "");
    let hook = "#!/bin/sh\nfor file in $(git diff --cached --name-only); do sed -i 's/.*/\\U&/' $file; git add $file; done
        test ! -e guarded || { echo {} > .mcp.json; git add .mcp.json; }";
    world.write(".git/hooks/pre-commit", hook);
    world
        .run(
            json!([{ "id": "a", "approve": true }, { "id": "b", "approve": true }]),
            &["--check", "! grep -s loud a b"],
        )
        .expect(3);
    ["a", "b"].iter().for_each(|id| drop(world.rota(&["approve", id]).expect(0)));
    world.rota(&["resume"]).expect(0);
    assert_eq!(world.sh("git show rota/plan^:a rota/plan:b"), "LOUD\nLOUDER");

    world.run(json!([{ "id": "c" }]), &[]).expect(3);
    has(&world.news("c", 1), ".mcp.json is protected");
}

#[test]
fn setup_runs_for_the_tree_that_is_checked() {
    let world = world(
        &[("breaks", "echo mail > schema"), ("sound", "echo phone | tee -a schema > needed")],
        "setup = 'mkdir -p generated; cat schema >> generated/fields'",
    );
    world.commit(&[(".gitignore", "generated\n"), ("schema", "email\n"), ("needed", "email\n")]);
    world
        .run(json!([{ "id": "breaks" }]), &["--check", "grep -xf needed generated/fields"])
        .expect(3);
    world
        .run(json!([{ "id": "sound" }]), &["--check", "grep -xf needed generated/fields"])
        .expect(0);
}

#[test]
fn no_agent_can_write_to_the_downloads_that_a_check_uses() {
    let world = world(
        &[(
            "a",
            "mkdir -p $PIP_CACHE_DIR; touch $PIP_CACHE_DIR/patched $CARGO_HOME/registry/patched a",
        )],
        "",
    );
    let check = "test ! -e a || ls $PIP_CACHE_DIR/patched || ls $CARGO_HOME/registry/patched";
    world.run(json!([{ "id": "a" }]), &["--check", check]).expect(3);
    assert!(!world.results("a")[0].is_error);
}

/// Fails on every other run.
const FLAKES: &str = "echo >> $RUNS; test $(($(wc -l < $RUNS) % 2)) = 0 || { echo hiccup; false; }";

#[test]
fn a_check_that_is_flaky_on_the_base_is_reported_and_not_blamed() {
    // The second passes at first on the base, and shows its flaw only when it is run there again.
    for lines in ["", "\n"] {
        let world = world(&[("a", "touch a")], "");
        world.write("../runs", lines);
        world.run(json!([{ "id": "a" }]), &["--check", FLAKES]).expect(0).says("check flaky");
        world.rota(&["log", "a"]).says("is flaky").says("hiccup\n");
        assert_eq!(world.model.requests_of("a").len(), 1);
    }
}

#[test]
fn flakiness_that_a_change_brings_goes_back_to_its_author() {
    let world = world(&[("a", "touch a")], "");
    world
        .run(json!([{ "id": "a" }]), &["--check", &format!("test ! -e a || {{ {FLAKES}; }}")])
        .expect(3);
    has(&world.news("a", 1), "sometimes fails and sometimes passes");
    assert!(world.landed_files().is_empty());
}

#[test]
fn a_check_that_hangs_is_run_once() {
    let world = world(&[("a", "touch a")], "check_time = '3s'");
    world
        .run(json!([{ "id": "a" }]), &["--check", "test ! -e a || { echo >> $RUNS; sleep 600; }"])
        .expect(3);
    has(&world.news("a", 1), "stopped at the time limit");
    assert_eq!(runs(&world), 1);
}

#[test]
fn a_secret_goes_back_to_its_author_and_then_to_the_person() {
    let world = world(&[("a", "cp .env .env.example")], "");
    world.commit(&[
        (".gitignore", ".env\n"),
        (".worktreeinclude", ".env\n"),
        (".env", "PAY_KEY=Private-1\n"),
    ]);
    world.run(json!([{ "id": "a" }]), &["--yes"]).expect(3);
    has(&world.news("a", 1), ".env.example is a copy of the ignored .env");
    world.expect_task("a", "needs_you", ".env.example is a copy of the ignored .env");
    assert!(world.landed_files().is_empty());
    world.rota(&["approve"]).expect(0);
    world.rota(&["resume"]).expect(0);
    assert_eq!(world.landed_files(), [".env.example"]);
}

#[test]
fn git_hooks_work_as_they_do_for_the_persons_own_commits() {
    let world = world(&[("a", "touch a.txt")], "");
    let needs_staged_files = "#!/bin/sh\ngit diff --cached --name-only | grep -q . && git config user.email | grep -q example.com\n";
    world.write(".git/hooks/pre-commit", needs_staged_files);
    let signs_off = "#!/bin/sh\necho \"Signed-off-by: $(git config user.email)\" >> \"$(git rev-parse --git-dir)/COMMIT_EDITMSG\"\n";
    world.write(".git/hooks/commit-msg", signs_off);
    world.sh("chmod +x .git/hooks/pre-commit .git/hooks/commit-msg");
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    has(&world.git(&["log", "-1", &world.branch()]), "Signed-off-by: tester@example.com");
}

#[test]
fn a_lockfile_that_setup_has_made_lands_only_if_the_task_wants_it() {
    let tasks =
        &[("a", "touch a.txt"), ("b", "touch b.txt; git add -f go.sum"), ("c", "touch c.txt")];
    let world = world(tasks, "setup = 'touch go.sum uv.lock yarn.lock'");
    let plan = json!([{ "id": "a" }, { "id": "b", "after": "a" }, { "id": "c", "after": "b", "files": ["c.txt", "uv.lock"] }]);
    world.run(plan, &[]).expect(0);
    assert_eq!(world.landed_files(), ["a.txt", "b.txt", "c.txt", "go.sum", "uv.lock"]);
}
