//! Naming the branch, keeping up with the person's, messages, and throwing a run away.

use rota_script::Scenario;
use serde_json::json;

use crate::conformance::use_runner;
use crate::world::*;

fn finished(scenario: Scenario) -> World {
    let mut world = World::new(scenario.on("a", [writes("a")]));
    use_runner(&mut world, "api", "");
    world.run(json!([{ "id": "a" }]), &["--check", "! ls a.txt bad.txt"]).expect(0);
    world
}

#[test]
fn a_clean_sync_calls_no_model_and_a_broken_one_is_fixed_and_reviewed() {
    let world = finished(
        Scenario::new().on("sync-2", [reply().bash("mv a.txt moved.txt").done("Move it")]),
    );
    world.rota(&["sync"]).expect(0).says("needs nothing of main");
    world.commit(&[("mine.txt", "mine\n")]);
    world.rota(&["sync"]).expect(0).says("1 file, +1 -0");
    assert_eq!((world.model.requests().len(), world.landed("mine.txt").as_str()), (1, "mine"));

    world.commit(&[("bad.txt", "")]);
    world.rota(&["merge"]).expect(1).says("rota sync");
    world.rota(&["sync"]).expect(0);
    has(&world.news("sync-2", 0), "! ls a.txt bad.txt");
    assert_eq!(world.model.requests_of("review:sync-2").len(), 1);
    world.rota(&["merge", "--rebase"]).expect(0);
    assert_eq!(world.sh("ls *.txt; git log --merges --oneline"), "bad.txt\nmine.txt\nmoved.txt");
    world.rota(&["status"]).says("is merged");
}

#[test]
fn a_sync_after_an_amend_does_not_bring_back_what_was_dropped() {
    let mut world = World::new(
        writers(&["a"]).on("sync", [reply().bash("echo both > a.txt").done("Keep both")]),
    );
    use_runner(&mut world, "api", "");
    world.commit(&[("oops.txt", "x\n"), ("kept.txt", "x\n")]);
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    world.sh("git rm -q oops.txt; echo mine > a.txt; git add .; git commit -q --amend -m Amended");
    world.rota(&["merge"]).expect(1).says("rota sync");
    world.rota(&["sync"]).expect(0);
    world.rota(&["merge"]).expect(0);
    assert_eq!(
        world.sh("ls *.txt; cat a.txt; git log --oneline -- oops.txt"),
        "a.txt\nkept.txt\nboth"
    );
}

#[test]
fn messages_pass_the_hook_and_a_squash_keeps_their_trailers() {
    let message = |text: &str| {
        reply().team("report", json!({ "status": "done", "summary": "x", "commit": text }))
    };
    let scenario = Scenario::new()
        .on("a", [writes("a"), message("fix: add a's file\n\nRefs: 7")])
        .on("b", [reply().bash("touch b.txt"), message("feat: add b")]);
    let mut world = World::new(scenario);
    use_runner(&mut world, "api", "merge = 'squash'\nbranch = 'team/{issue}-{slug}'");
    world.write(".git/hooks/commit-msg", "#!/bin/sh\ngrep -q '^f[a-z]*: ' \"$1\" || { echo Needs a type; exit 1; }\ngit interpret-trailers --in-place --trailer 'Seen: yes' \"$1\"\n");
    world.sh("chmod +x .git/hooks/commit-msg");
    world.run(json!([{ "id": "a" }, { "id": "b", "after": "a" }]), &[]).expect(0);
    has(&world.news("a", 1), "Needs a type");
    assert_eq!(
        world.git(&["log", "-1", "--format=%s%n%(trailers:key=Refs,key=Seen)", "team/plan^"]),
        "fix: add a's file\nRefs: 7\nSeen: yes"
    );

    world.rota(&["merge", "--message", "No type"]).expect(1).says("Needs a type");
    world.rota(&["merge"]).expect(0);
    let squashed = world.git(&["log", "-1", "--format=%s%n%b"]);
    [
        "fix: add a's file\n- fix: add a's file\n- feat: add b\n\nRefs: 7\n",
        "Rota-Task: b\nSeen: yes",
    ]
    .iter()
    .for_each(|part| has(&squashed, part));
}

#[test]
fn a_branch_is_named_and_a_stale_one_is_pointed_out() {
    let mut world = World::new(writers(&["a"]));
    use_runner(&mut world, "api", "");
    world.sh("git switch -qc trunk; for n in $(seq 12); do git commit -q --allow-empty -m $n; done; git switch -q main; git branch -qu trunk");
    world.git(&["update-ref", "refs/remotes/origin/develop", "HEAD"]);
    for (name, cause) in [
        ("trunk", "already"),
        ("develop", "already"),
        ("trunk/x", "is a branch already"),
        ("a..b", "does not allow"),
    ] {
        world.run(json!([{ "id": "a" }]), &["--branch", name]).expect(2).says(cause);
    }
    world
        .run(json!([{ "id": "a" }]), &["--branch", "JIRA-1"])
        .expect(0)
        .says("main is 12 commits behind trunk");
    assert_eq!(world.git(&["show", "JIRA-1:a.txt"]), "a");
}

#[test]
fn only_discard_throws_unmerged_work_away() {
    let world = finished(Scenario::new());
    let branch = world.branch();
    world.rota(&["discard"]).expect(1).says("the unmerged work of 1 task").says("--yes");
    world.git(&["branch", "-D", &branch]);
    world.rota(&["clean"]).expect(0).says("its branch or its project is gone").says("rota discard");
    world.rota(&["diff"]).expect(0).says("+++ b/a.txt");
    world.rota(&["discard", "--yes"]).expect(0);
    assert_eq!(world.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
    world.rota(&["status"]).expect(0).says("was discarded");
}

#[test]
fn rotas_own_messages_borrow_the_ticket_that_a_hook_wants() {
    let mut world =
        World::new(Scenario::new().on("a", [reply().bash("touch a.txt").done("SHOP-12 Add a")]));
    use_runner(&mut world, "api", "");
    world.write(".git/hooks/commit-msg", "#!/bin/sh\ngrep -q '^SHOP-[0-9]* ' \"$1\"\n");
    world.sh("chmod +x .git/hooks/commit-msg");
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    for command in ["sync", "merge"] {
        world.sh(&format!("touch {command}; git add .; git commit -qm 'SHOP-1 Mine'"));
        world.rota(&[command]).expect(0);
    }
    assert_eq!(
        world.git(&["log", "--merges", "--format=%s"]),
        "SHOP-12 Merge branch 'rota/plan'\nSHOP-12 Merge branch 'main' into rota/plan"
    );
    assert_eq!(world.model.requests().len(), 1);
}

#[test]
fn a_squash_and_a_signature_leave_the_upstreams_commits_as_they_are() {
    let world = finished(Scenario::new());
    world.sh("git clone -q . ../remote; git remote add origin ../remote
        (cd ../remote; touch theirs.txt; git add .; git commit -qm Theirs)
        git fetch -q; git branch -qu origin/main
        ssh-keygen -q -t ed25519 -N '' -f ../key
        git config gpg.format ssh; git config commit.gpgSign true; git config user.signingKey $PWD/../key");
    world.rota(&["sync", "origin/main"]).expect(0);
    world.rota(&["merge", "--squash"]).expect(0);
    assert_eq!(world.git(&["rev-parse", "HEAD^"]), world.git(&["rev-parse", "origin/main"]));
    assert_eq!(world.git(&["diff", "--name-only", "HEAD^"]), "a.txt");
}
