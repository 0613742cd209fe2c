//! Landing, and what the person does with a branch: merge, pull request, revise, add, clean.

use rota_script::Scenario;
use serde_json::{Value, json};

use crate::world::*;

#[test]
fn a_conflict_goes_back_as_markers_and_markers_never_land() {
    let gate = Gate::default();
    let scenario = (Scenario::new().with(together(&["a", "b"])).with(gate.holds("b")))
        .on("a", [reply().bash("echo from-a > README.md").done("Say it as a does")])
        .on(
            "b",
            [
                reply().bash("echo from-b > README.md").done("Say it as b does"),
                reply().done("I see no conflict"),
            ],
        )
        .on(
            "b",
            [
                reply().bash("cat README.md"),
                reply().bash("echo from-both > README.md").done("Keep both"),
            ],
        );
    let world = World::new(scenario);
    let rota = world.start(json!([{ "id": "a" }, { "id": "b" }]), &[]);
    world.wait_for_state("a", "done");
    gate.open();
    rota.wait().expect(0);
    ["conflicts in README.md", "Say it as a does"]
        .iter()
        .for_each(|part| has(&world.news("b", 1), part));
    has(&world.news("b", 2), "Conflict markers remain in README.md");
    has(&world.news("b", 3), "from-a\n=======\nfrom-b\n>>>>>>>");
    assert_eq!(world.landed("README.md"), "from-both");
    let run = world.status()["run"].as_str().unwrap().to_owned();
    let message = world.git(&["log", "-1", "--format=%an%n%B", &world.branch()]);
    assert_eq!(message, format!("Tester\nSay it as b does\n\nRota-Run: {run}\nRota-Task: b"));
}

#[test]
fn the_merged_tree_is_what_is_checked() {
    let gate = Gate::default();
    let scenario =
        writers(&["a", "b"]).with(together(&["a", "review:b"])).with(gate.holds("review:b"));
    let world = World::new(scenario.on("b", [reply().bash("mv b.txt c.txt; ls").done("Rename")]));
    let rota = world.start(
        json!([{ "id": "a" }, { "id": "b", "review": "reviewer" }]),
        &["--check", "! ls a.txt b.txt"],
    );
    world.wait_for_state("a", "done");
    gate.open();
    rota.wait().expect(0);
    assert_eq!(world.landed_files(), ["a.txt", "c.txt"]);
    assert_eq!(world.model.requests_of("review:b").len(), 2, "an edit voids the approval");
}

#[test]
fn ready_tasks_are_checked_together_and_a_failure_is_bisected() {
    for (bad, most_runs) in [("none", 1), ("c", 7)] {
        let ids = ["a", "b", "c", "d", "e", "f"];
        let world = World::new(writers(&ids));
        world.user_config(&format!("write = [{:?}]", world.write("../runs", "")));
        let tasks: Vec<Value> = ids.iter().map(|id| json!({ "id": id, "approve": true })).collect();
        world.run(tasks.into(), &[]).expect(3);
        ids.iter().for_each(|id| drop(world.rota(&["approve", id]).expect(0)));
        let ran = world.rota(&[
            "resume",
            "--check",
            &format!("echo run >> {}/runs; test ! -e {bad}.txt", world.top.display()),
        ]);
        assert_eq!(ran.code, Some(i32::from(bad != "none")));
        assert_eq!(
            world.landed_tasks(),
            ids.into_iter().filter(|id| *id != bad).collect::<Vec<_>>()
        );
        assert!(
            (1..=most_runs).contains(&world.read("../runs").lines().count()),
            "{}",
            world.read("../runs")
        );
    }
}

#[test]
fn a_red_base_stops_the_run_unless_it_is_to_be_fixed() {
    let world =
        World::new(writers(&["a", "b"]).on("c", [reply().bash("rm b.txt").done("Break it")]));
    let tasks = json!([{ "id": "a" }, { "id": "b", "after": "a" }, { "id": "c", "after": "b" }]);
    world
        .run(tasks, &["--check", "cat b.txt"])
        .expect(3)
        .says("b.txt: No such file")
        .says("--fix-base");
    assert!(world.model.requests().is_empty());
    world.rota(&["resume", "--fix-base"]).expect(1).says("c  `cat b.txt` failed");
    assert_eq!(world.landed_tasks(), ["a", "b"]);

    let world = World::new(writers(&["a"]));
    world
        .run(json!([{ "id": "a" }]), &["--check", "false", "--fix-base"])
        .expect(1)
        .says("`false` still fails");

    let world = World::new(writers(&["a"]));
    world.user_config("setup = 'false'");
    world
        .run(json!([{ "id": "a", "review": "reviewer" }]), &["--check", "true", "--fix-base"])
        .expect(1)
        .says("`false` still fails");
}

/// A finished run that adds `a.txt`, in a project whose check forbids `bad.txt` beside it.
fn finished(scenario: Scenario) -> World {
    let world = World::new(scenario.on("a", [writes("a")]));
    world
        .run(json!([{ "id": "a", "review": "reviewer" }]), &["--check", "! ls a.txt bad.txt"])
        .expect(0);
    world
}

#[test]
fn merge_checks_first_and_changes_nothing_when_it_cannot_finish() {
    let world = finished(Scenario::new());
    for (spoil, cause) in [
        ("echo mine > a.txt", "in the way"),
        ("echo mine > a.txt; git add .; git commit -qm Mine", "conflicts with yours in a.txt"),
        ("touch bad.txt; git add .; git commit -qm Bad", "fails on the merged tree"),
    ] {
        world.sh(&format!("git reset -q --hard rota/plan~; {spoil}"));
        let before = (world.checkout_bytes(), world.git(&["for-each-ref"]));
        world.rota(&["merge"]).expect(1).says(cause).says("nothing was changed");
        assert_eq!((world.checkout_bytes(), world.git(&["for-each-ref"])), before);
    }
    world.rota(&["clean"]).expect(0).says("its branch is not merged");
    world.sh("git mv bad.txt good.txt; git commit -qm Good; echo dirty >> README.md");
    world.rota(&["merge"]).expect(0).says("Merged into main: 1 file").says("passed");
    assert_eq!(
        (world.read("a.txt").as_str(), world.git(&["status", "--short"]).as_str()),
        ("a\n", " M README.md")
    );
    world.rota(&["merge"]).expect(0).says("already");

    world.rota(&["clean"]).expect(0).says("which is merged");
    assert_eq!(world.git(&["for-each-ref", "refs/rota"]), "");
    world.git(&["fsck"]);
    world.rota(&["log", "a"]).expect(0).says("approved by  reviewer");
}

#[test]
fn merge_signs_if_the_person_does() {
    let world = finished(Scenario::new());
    world.sh("ssh-keygen -q -t ed25519 -N '' -f ../key; echo \"tester@example.com $(cat ../key.pub)\" > ../signers
        git config gpg.format ssh; git config commit.gpgSign true; git config gpg.ssh.allowedSignersFile $PWD/../signers; git config user.signingKey /missing");
    let head = world.git(&["rev-parse", "HEAD"]);
    world.rota(&["merge"]).expect(1);
    assert_eq!(world.git(&["rev-parse", "HEAD"]), head);
    world.sh("git config user.signingKey $PWD/../key");
    world.rota(&["merge"]).expect(0);
    assert_eq!(world.git(&["log", "--format=%G? %s", &format!("{head}..")]), "G Add a");
    assert_eq!(world.git(&["rev-parse", "HEAD"]), world.git(&["rev-parse", "rota/plan"]));
}

#[test]
fn revise_goes_on_from_the_persons_own_commits() {
    let world = finished(
        Scenario::new()
            .on("revise", [reply().bash("cat mine.txt >> a.txt").done("Extend a")])
            .on("revise-2", [writes("more")]),
    );
    world.sh("git switch -q rota/plan; echo mine > mine.txt; git add .; git commit -qm Mine");
    let before = (world.checkout_bytes(), world.git(&["rev-parse", "HEAD"]));
    world.rota(&["revise", "Add my line"]).expect(0).says("is checked out");
    assert_eq!((world.checkout_bytes(), world.git(&["rev-parse", "HEAD"])), before);
    has(&world.model.requests_of("revise")[0].first_message(), "The brief of a.");
    assert_eq!(world.model.requests_of("review:revise").len(), 1);

    world.sh("echo later > later.txt; git add .; git commit -qm Later; git switch -q main");
    world.rota(&["revise", "--task", "a", "Add more"]).expect(0);
    assert_eq!(world.landed("a.txt"), "a\nmine");
    assert_eq!(world.landed_files(), ["a.txt", "later.txt", "mine.txt", "more.txt"]);
}

#[test]
fn tasks_can_be_added_and_retried_in_live_and_ended_runs() {
    let gate = Gate::default();
    let world = World::new(
        writers(&["slow", "added", "late"])
            .with(gate.holds("slow"))
            .on("a", [reply().done("Nothing"), writes("a")]),
    );
    let rota = world.start(json!([{ "id": "slow" }, { "id": "a" }]), &[]);
    world.wait_for_state("a", "failed");
    world.rota(&["add", "Add one", "--after", "b"]).expect(2).says("unknown dependency `b`");
    world.rota(&["add", "Add one", "--after", "a"]).expect(0).says("`added`");
    world.rota(&["retry", "a"]).expect(0);
    world.wait_for_state("added", "done");
    gate.open();
    rota.wait().expect(0);
    world.rota(&["add", "Add another", "--id", "late"]).expect(0).says("rota resume");
    world.rota(&["resume"]).expect(0);
    assert_eq!(world.landed_tasks(), ["a", "added", "slow", "late"]);
}

#[test]
fn a_conflict_with_no_markers_that_the_author_leaves_goes_to_the_person() {
    let gate = Gate::default();
    let changes = |id: &str| {
        reply()
            .bash(&format!("printf '\\0{id}' > data.bin; touch {id}.txt"))
            .done("Change the data")
    };
    let scenario = Scenario::new().with(together(&["a", "b"])).with(gate.holds("b"));
    let world = World::new(
        scenario.on("a", [changes("a")]).on("b", [changes("b"), reply().done("Nothing to do")]),
    );
    let rota = world.start(json!([{ "id": "a" }, { "id": "b" }]), &[]);
    world.wait_for_state("a", "done");
    gate.open();
    rota.wait().expect(3).says("left the conflict in data.bin");
}
