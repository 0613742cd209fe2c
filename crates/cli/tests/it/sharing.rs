//! A setup and a pass are used again, between worktrees and between runs, and only where they hold.

use rota_script::Scenario;
use serde_json::json;

use crate::world::*;

/// Each agent writes down what setup has left it. Setup and the check count their runs.
fn world(setup: &str) -> World {
    let work = Scenario::new().with(|request| {
        let id = request.agent();
        Some(
            reply()
                .bash(&format!(
                    "(cat deps/made; echo $PWD/x $ROTA_SLOT) > {id}.txt; echo spoilt > deps/made"
                ))
                .done("Look"),
        )
    });
    let world = World::new(work);
    world.sh("mkdir ../counts");
    let counts = world.top.join("counts").display().to_string();
    world.user_config(&format!(
        "write = ['{counts}']\nsetup = 'echo >> {counts}/setups; mkdir -p deps; echo {setup} > deps/made'\n\
         check = 'echo >> {counts}/checks; ! grep spoilt deps/made'"
    ));
    world.commit(&[(".gitignore", "deps\n")]);
    world
}

fn counts(world: &World) -> String {
    world.sh("cd ../counts; echo $(wc -l < setups) $(wc -l < checks); : > setups; : > checks")
}

#[test]
fn a_second_run_on_a_commit_sets_up_and_checks_only_its_own_change() {
    let world = world("$PWD/x");
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    assert_eq!(counts(&world), "2 2");
    world.run(json!([{ "id": "b" }]), &[]).expect(0);
    assert_eq!(counts(&world), "1 1");
    let seen = world.landed("b.txt");
    let words: Vec<&str> = seen.split_whitespace().collect();
    assert_eq!(words[0], words[1], "the copy holds another worktree's path");
    assert_eq!(world.sh("find ../state -name made | wc -l"), "2");

    // A version may come from a tag.
    world.git(&["tag", "v1"]);
    world.run(json!([{ "id": "c" }]), &[]).expect(0);
    assert_eq!(counts(&world), "2 2");
}

#[test]
fn a_setup_that_reads_the_slot_runs_in_each_worktree() {
    let world = world("$ROTA_SLOT");
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    let seen = world.landed("a.txt");
    let words: Vec<&str> = seen.split_whitespace().collect();
    assert_eq!(words[0], words[2]);
}

#[test]
fn slow_checks_run_side_by_side_and_a_failure_stops_the_other() {
    let world = World::new(
        Scenario::new().on("a", [writes("a"), reply().bash("mv a.txt b.txt").done("Mend it")]),
    );
    // With `a.txt`, the first check would never end by itself.
    let checks = ["sleep 2; if test -e a.txt; then sleep 600; fi", "sleep 2; test ! -e a.txt"];
    world.user_config(&format!("check = {checks:?}"));
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    has(&world.news("a", 1), "test ! -e a.txt");
    assert_eq!(world.landed_files(), ["b.txt"]);
}
