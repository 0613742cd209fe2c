//! Checkouts as people really have them.

use rota_script::Scenario;
use serde_json::json;

use crate::world::*;

fn runs(command: &str) -> Scenario {
    Scenario::new().on("a", [reply().bash(command), reply().done("Change it")])
}

fn task() -> serde_json::Value {
    json!([{ "id": "a" }])
}

#[test]
fn uncommitted_changes_can_be_included_and_merged_back() {
    let world = World::new(runs("cat new.txt >> README.md"));
    world.sh("echo dirty >> README.md; echo new > new.txt");
    let before = world.checkout_bytes();
    world.run(task(), &["--include-dirty"]).expect(0).says("which were untracked: new.txt");
    assert_eq!(world.checkout_bytes(), before);
    world.sh("mv new.txt ..");
    world.rota(&["merge"]).expect(1).says("discarded, in new.txt");
    world.sh("mv ../new.txt .; echo since >> README.md");
    let before = world.checkout_bytes();
    world.rota(&["merge"]).expect(1).says("in the way");
    assert_eq!(world.checkout_bytes(), before);
    world.sh("sed -i /since/d README.md; echo since >> new.txt");
    world.rota(&["merge"]).expect(0);
    assert_eq!(
        (world.read("README.md").as_str(), world.read("new.txt").as_str()),
        ("A project.\ndirty\nnew\n", "new\nsince\n")
    );
    assert_eq!(world.git(&["show", "HEAD:new.txt"]), "new");
}

#[test]
fn an_older_base_survives_gc() {
    let world = World::new(runs("ls > a.txt"));
    world.sh(
        "git switch -qc side; touch side.txt; git add .; git commit -qm Side; git switch -q main",
    );
    world.run(task(), &["--base", "sidee"]).expect(2).says("`sidee` is no commit");
    world.run(json!([{ "id": "a", "approve": true }]), &["--base", "side"]).expect(3);
    world.sh("git branch -qD side rota/plan; git reflog expire --expire=now --all; git gc -q --prune=now");
    world.rota(&["approve"]).expect(0);
    world.rota(&["resume"]).expect(0);
    has(&world.landed("a.txt"), "side.txt");
}

#[test]
fn odd_checkouts_run_and_merge() {
    let kinds = [
        ("git switch -q --detach", "project"),
        ("git worktree add -q ../linked -b linked", "linked"),
        (
            "git commit -q --allow-empty -m More; git clone -q --depth 1 file://$PWD ../shallow",
            "shallow",
        ),
        ("git init -q ../unborn; cp README.md ../unborn", "unborn"),
        (
            "git init -q --object-format=sha256 '../with space'; cd ../with*; echo x > README.md; git add .; git commit -qm First",
            "with space",
        ),
    ];
    for (prepare, folder) in kinds {
        let mut world = World::new(runs("git log --oneline && cp README.md a.txt"));
        world.sh(prepare);
        world.project = world.top.join(folder);
        world.set("ROTA_HOME", world.top.join(format!("state {folder}")));
        world.run(task(), &["--check", "test -f README.md"]).expect(0);
        world.rota(&["merge"]).expect(0);
        assert_eq!(
            (world.git(&["ls-files"]).as_str(), world.git(&["status", "--short"]).as_str()),
            ("README.md\na.txt", ""),
            "{prepare}"
        );
        world.git(&["fsck"]);
    }
}

#[test]
fn a_subfolder_with_its_own_manifest_is_the_project() {
    let world = World::new(writers(&["a"]));
    world.commit(&[("web/.rota/config.toml", "check = 'test -d src'"), ("web/src/x.txt", "")]);
    world
        .run(json!([{ "id": "a", "files": "a.txt" }]), &["-C", "web/src"])
        .expect(0)
        .says("`test -d src` passed");
    assert_eq!(world.landed_files(), ["web/a.txt"]);
}

#[test]
fn a_plain_folder_of_articles_works_the_same_way() {
    let mut world = World::plain(runs("echo more >> one.md; rm old.md; echo new > two.md"));
    world.sh("printf '1\\n2\\n3\\n4\\n' > one.md; echo old > old.md");
    world.set("ROTA_HOME", world.project.join("state"));
    world.run(task(), &[]).expect(0).says("3 files");
    world.sh("sed -i s/1/first/ one.md; echo mine > two.md");
    world.rota(&["merge"]).expect(1).says("two.md");
    assert_eq!(world.read("old.md"), "old\n");
    world.sh("mv two.md three.md");
    world.rota(&["merge"]).expect(0);
    assert_eq!(
        world.sh("ls -A; cat one.md"),
        "README.md\none.md\nstate\nthree.md\ntwo.md\nfirst\n2\n3\n4\nmore"
    );
}

#[test]
fn every_kind_of_file_survives() {
    let work = "printf '\\0\\377\\r\\n' > data.bin; chmod +x run.sh; ln -s README.md link; rm gone.txt; echo x > 'naïve 名前.txt'; \
                rm swap; mkdir swap; echo x > swap/in; echo x > build.log; cat .env.local > seen; test ! -e .env.other";
    let world = World::new(runs(work));
    world.commit(&[
        ("run.sh", ""),
        ("gone.txt", ""),
        ("swap", ""),
        (".gitignore", ".env*\n"),
        (".worktreeinclude", ".env.local\n"),
    ]);
    world.sh("echo local > .env.local; echo other > .env.other; echo '*.log' > .git/info/exclude");
    world.run(task(), &["--check", "test -f .env.local"]).expect(0);
    assert!(!world.results("a")[0].is_error);
    assert_eq!(
        world.landed_files(),
        ["data.bin", "gone.txt", "link", "naïve 名前.txt", "run.sh", "seen", "swap", "swap/in"]
    );
    world.sh(&format!("{} diff | git apply --check", world.launch[0].display()));
    world.rota(&["merge"]).expect(0);
    world.sh("test -x run.sh; test -L link; test ! -e gone.txt; printf '\\0\\377\\r\\n' | cmp - data.bin; grep local seen");
}

#[test]
fn edits_in_a_submodule_or_a_nested_repository_are_saved_and_reported() {
    let world = World::new(runs(
        "cat lib/lib.txt > a.txt; echo edited >> lib/lib.txt; git init -q inner; echo kept > inner/file",
    ));
    world.sh("git init -q ../lib; echo library > ../lib/lib.txt; git -C ../lib add .; git -C ../lib commit -qm Lib
        git -c protocol.file.allow=always submodule add -q ../lib lib; git commit -qm Submodule");
    world
        .run(task(), &["--check", "grep -x library lib/lib.txt"])
        .expect(3)
        .says("inner was a repository of its own");
    let reason = world.task("a")["reason"].as_str().unwrap().to_owned();
    has(&world.sh(reason.split('`').nth(1).unwrap()), "+edited");
    world.rota(&["approve"]).expect(0);
    world.rota(&["resume"]).expect(0);
    assert_eq!(world.landed_files(), ["a.txt", "inner/file"]);
    assert_eq!(world.landed("a.txt"), "library");
    world.rota(&["merge"]).expect(0);
    world.rota(&["clean"]).expect(0).says("holds work that could not land");
}

#[test]
fn lfs_files_are_present_and_new_ones_are_stored() {
    let world = World::new(runs("cat old.big old.big > new.big"));
    world.sh("git lfs install; git lfs track '*.big'; echo content > old.big; git add .; git commit -qm Big");
    world.run(task(), &["--check", "grep -x content old.big"]).expect(0);
    assert_eq!(world.landed_files(), ["new.big"]);
    has(&world.landed("new.big"), "oid sha256:");
    world.rota(&["merge"]).expect(0);
    assert_eq!(world.read("new.big"), "content\ncontent\n");
}

#[test]
fn the_pre_commit_hook_is_a_check_that_an_agent_cannot_change() {
    let disarms = reply().bash("echo FIXME > a.txt; echo true > .husky/pre-commit").done("Add a");
    let world = World::new(
        Scenario::new().on("a", [disarms, reply().bash("echo fine > a.txt").done("Mend a")]),
    );
    world.commit(&[
        (".husky/_/pre-commit", "#!/bin/sh\nsh \"$(dirname \"$0\")/../pre-commit\""),
        (".husky/pre-commit", "! git diff --cached | grep ^+FIXME"),
    ]);
    world.git(&["config", "core.hooksPath", ".husky/_"]);
    world.run(task(), &[]).expect(0);
    has(&world.news("a", 1), "+FIXME");
}

#[test]
fn runs_in_one_project_and_in_several_share_the_store() {
    let notes_slot = || reply().bash("echo $ROTA_SLOT > slot").done("Note the slot");
    let world = World::new(
        writers(&["c"])
            .with(together(&["a", "b", "c"]))
            .on("a", [notes_slot()])
            .on("b", [notes_slot()]),
    );
    world.sh("git clone -q . ../other");
    let start = |id: &str, folder: &str| {
        let plan = world.write(
            &format!("../{id}/plan.yaml"),
            format!("tasks: [{{ id: {id}, brief: Work., review: none }}]"),
        );
        world.spawn(&["-C", folder, "run", "--json", "--plan", plan.to_str().unwrap()])
    };
    let ended = [start("a", "."), start("b", "."), start("c", "../other")]
        .map(|rota| rota.wait().expect(0).json());
    assert_ne!(world.git(&["show", "rota/plan:slot"]), world.git(&["show", "rota/plan-2:slot"]));
    assert_eq!(world.rota(&["status", "--all", "--json"]).json().as_array().unwrap().len(), 3);
    assert_eq!(world.rota(&["-C", "../other", "status", "--json"]).json()["run"], ended[2]["run"]);
    world.rota(&["log", "--run", ended[2]["run"].as_str().unwrap(), "c"]).expect(0);
}

#[test]
fn a_tree_cannot_pass_on_the_output_of_an_earlier_check() {
    let build = "mkdir -p dist; cp src/* dist";
    for (setup, check) in
        [("", format!("{build}; cat dist/lib")), (build, "cat dist/lib".to_owned())]
    {
        let world = World::new(runs("rm src/lib"));
        world.commit(&[("src/lib", ""), ("src/main", ""), (".gitignore", "dist\n")]);
        world.user_config(&format!("setup = '{setup}'"));
        world.run(task(), &["--check", &check]).expect(1).says("dist/lib` failed");
    }
}

#[test]
fn attributes_neither_invent_changes_nor_stop_a_snapshot() {
    let mut world = World::new(runs("echo a > a.txt; echo not-utf-16 > b.wide"));
    world.commit(&[("old.bat", "echo\r\n")]);
    world.sh("printf '*.bat text eol=crlf\\n*.wide working-tree-encoding=UTF-16\\n' > .gitattributes; git add .gitattributes; git commit -qm Rules");
    world.run(task(), &[]).expect(3).says("git cannot store b.wide");
    assert_eq!(world.sh("cat ../state/runs/*/repo.git/kept/*/b.wide"), "not-utf-16");
    world.rescript(runs("echo a > a.txt"));
    world.run(task(), &[]).expect(0);
    assert_eq!(world.landed_files(), ["a.txt"]);
}

#[test]
fn what_setup_made_lands_only_if_the_agent_edits_it() {
    let world = World::new(runs("echo edited >> settings.yml"));
    world.user_config("setup = 'touch settings.yml generated.txt'");
    world.run(task(), &[]).expect(0);
    assert_eq!(world.landed_files(), ["settings.yml"]);
}

#[test]
fn a_project_that_the_run_creates_is_checked_and_its_dependencies_stay_out() {
    let manifest = |test: &str| {
        format!(
            r#"echo '{{"scripts":{{"test":"{test}"}}}}' > package.json; mkdir -p node_modules/x; touch node_modules/x/y"#
        )
    };
    let world = World::new(
        runs(&manifest("false")).on("a", [reply().bash(&manifest("true")).done("Mend it")]),
    );
    world.run(task(), &[]).expect(0).says("`npm test` failed").says("check passed");
    assert_eq!(world.landed_files(), ["package.json"]);
}

#[test]
fn detection_goes_by_the_base_and_a_red_base_rereads_the_config() {
    let world = World::new(writers(&["a"]));
    world.commit(&[("package.json", "{}"), (".gitignore", "package-lock.json\n")]);
    world.write("package-lock.json", "{}");
    world.write(".git/hooks/pre-commit", "#!/bin/sh\nfalse");
    world.run(task(), &[]).expect(3).says("npm install --no-package-lock").says("pre_commit");
    world.write(".rota/config.toml", "pre_commit = false");
    world.rota(&["resume"]).expect(0);
}

#[test]
fn uncommitted_files_that_a_question_read_never_reach_a_branch() {
    let world = World::new(writers(&["a"]).on("asker", [reply().say("An answer.")]));
    world.role("asker", "tools: Read");
    world.run(task(), &[]).expect(0);
    world.write("private.txt", "mine");
    world.rota(&["run", "--role", "asker", "What is this?"]).expect(0);
    world.rota(&["add", "Now do it"]).expect(2).says("--include-dirty");
    world.rota(&["merge"]).expect(1).says("has changed nothing").says("the latest run that did");
}

#[test]
fn included_changes_that_were_committed_since_do_not_conflict() {
    let world = World::new(runs("echo agent > README.md"));
    world.write("README.md", "dirty\n");
    world.run(task(), &["--include-dirty"]).expect(0);
    world.commit(&[]);
    world.rota(&["merge"]).expect(0);
    assert_eq!(world.read("README.md"), "agent\n");
}

#[test]
fn a_file_that_a_filter_should_encode_does_not_land_unseen() {
    let world = World::new(runs(
        "echo plain | tee secret/new new.key > open; echo '*.key filter=crypt' >> .gitattributes",
    ));
    world.git(&["config", "filter.crypt.clean", "tr a-z b-za"]);
    world.commit(&[(".gitattributes", "secret/** filter=crypt\n"), ("secret/old", "")]);
    world.run(task(), &[]).expect(3);
    world.expect_task("a", "needs_you", "secret/new belongs to the git filter `crypt`");
    world.expect_task("a", "needs_you", "new.key belongs");
    assert!(world.landed_files().is_empty());
}

#[test]
fn a_partial_clone_says_how_to_fetch_what_it_lacks() {
    let mut world = World::new(runs("cp far/file copy"));
    world.commit(&[("far/file", "Far away.")]);
    world.sh("git config uploadpack.allowFilter true; git clone -q --filter=blob:none --sparse file://$PWD ../partial");
    world.project = world.top.join("partial");
    let refused = world.run(task(), &[]).expect(2).says("partial clone");
    world.sh(refused.stderr.split('`').nth(1).unwrap());
    world.run(task(), &[]).expect(0);
    assert_eq!(world.landed("copy"), "Far away.");
}

#[test]
fn merge_goes_by_attributes_and_not_by_the_branchs_options() {
    let world = World::new(runs("echo theirs >> NEWS"));
    world.commit(&[(".gitattributes", "NEWS merge=union\n"), ("NEWS", "first\n")]);
    world.git(&["config", "branch.main.mergeOptions", "--squash"]);
    world.run(task(), &[]).expect(0);
    world.commit(&[("NEWS", "first\nours\n")]);
    world.rota(&["merge"]).expect(0);
    assert_eq!(world.git(&["show", "HEAD:NEWS"]), "first\nours\ntheirs");
}

#[test]
fn output_that_cannot_be_written_fails_unless_its_reader_has_left() {
    let world = World::new(runs("seq 100000 > long"));
    world.run(task(), &[]).expect(0);
    let shell = |rest: &str| {
        let script = format!("set -o pipefail; {} diff {rest}", world.launch[0].display());
        Ran::of(world.command("bash").args(["-c", &script]))
    };
    shell("> /dev/full").expect(1).says("No space left");
    assert_eq!(shell("| head -1").expect(0).stderr, "");
}

#[test]
fn an_ignored_file_that_was_meant_to_land_is_kept_and_named() {
    let work = reply()
        .write("lib/tool.py", "By tool")
        .bash("echo By shell > lib/named.py; touch lib/junk a.txt");
    let world = World::new(Scenario::new().on("a", [work.done("Add them")]));
    world.commit(&[(".gitignore", "lib/\n")]);
    world
        .run(json!([{ "id": "a", "files": ["lib/named.py", "**"] }]), &[])
        .expect(3)
        .says("git ignores lib/named.py");
    world.expect_task("a", "needs_you", "git ignores lib/tool.py");
    assert_eq!(
        world.sh(
            "cat ../state/runs/*/repo.git/kept/*/lib/*; ls ../state/runs/*/repo.git/kept/*/lib"
        ),
        "By shell\nBy toolnamed.py\ntool.py"
    );
}

#[test]
fn diff_and_merge_follow_what_the_person_has_done_meanwhile() {
    let mut world = World::new(runs("echo theirs > a.txt"));
    world.sh("git switch -qc side; git commit -q --allow-empty -m Unfinished");
    world.run(task(), &[]).expect(0);
    world
        .sh("git switch -q rota/plan; echo mine > a.txt; git commit -qam Mend; git switch -q main");
    world.rota(&["diff"]).expect(0).says("+mine");

    world.sh("git commit -q --allow-empty -m More; git rebase -q --exec false HEAD^ || true");
    world.rota(&["merge"]).expect(2).says("middle of a rebase");
    world.git(&["rebase", "--abort"]);

    world.sh("mv ../project ../moved");
    let home = std::mem::replace(&mut world.project, world.top.join("moved"));
    let run = world.sh("ls ../state/runs");
    world.rota(&["merge", "--run", &run]).expect(2).says("which is gone");
    world.sh("mv ../moved ../project");
    world.project = home;
    world.rota(&["merge"]).expect(0).says("without 1 commit that the run started from");
    lacks(&world.git(&["log", "--format=%s"]), "Unfinished");
}

#[test]
fn a_reused_worktree_holds_nothing_of_its_last_task() {
    let leavings = [
        "echo changed > d/f",
        "echo new > d/new; rm README.md",
        "rm -r d; echo file > d",
        "rm README.md; mkdir README.md; touch README.md/inner",
        "chmod +x d/f; mkdir empty",
        "echo hidden > .gitignore; touch hidden",
        "echo changed > d/f; touch d/CACHEDIR.TAG",
    ];
    let looks =
        "find . -mindepth 1 ! -name .git | sort; cat d/f README.md; git status --short; touch seen";
    for leaving in leavings {
        let scenario = Scenario::new().on("a", [reply().bash(leaving).done("Change it")]);
        let mut world = World::new(scenario.on("b", [reply().bash(looks), reply().done("Look")]));
        crate::conformance::use_runner(&mut world, "api", "");
        world.commit(&[("d/f", "old\n")]);
        world.run(json!([{ "id": "a", "approve": true }, { "id": "b" }]), &["--jobs=1"]);
        let expected = "./README.md\n./d\n./d/f\nold\nA project.\n";
        assert_eq!(world.results("b")[0].text, expected, "{leaving}");
    }
}
