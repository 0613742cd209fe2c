//! A snapshot equals the worktree, and what it leaves out is kept and named.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::project::*;

/// As the shell spells them.
const PATHS: [&str; 14] = [
    "a",
    "b",
    "d",
    "d/a",
    "d/e",
    "d/e/a",
    "lib/a",
    "lib",
    "'sp ace'",
    "./-dash",
    "'d/*'",
    "'./:(top)x'",
    r"$'new\nline'",
    r"$'d/\xff\xfe'",
];

fn random_edits(count: usize, random: &mut StdRng) -> String {
    // `free` makes room for a path, whatever is there or on the way to it.
    let mut script = r#"free() { local up=$1; while up=${up%/*}; [ "$up" != "$last" ]; do last=$up; [ -d "$up" -a ! -L "$up" ] || rm -f "$up"; done
        last=; rm -rf "$1"; mkdir -p "$(dirname "$1")"; }; set +e
"#.to_owned();
    for _ in 0..count {
        let (path, other) = (PATHS.choose(random).unwrap(), PATHS.choose(random).unwrap());
        let text = random.random::<u32>();
        script += &match random.random_range(0..10) {
            0..3 => format!("free {path}; echo {text} > {path}"),
            3 => format!("[ -f {path} -a ! -L {path} ] && echo {text} >> {path}"),
            4 => format!("rm -rf {path}"),
            5 => format!("mv {other} .moving && free {path} && mv .moving {path}"),
            6 => format!("free {path}; ln -s nowhere-{text} {path}"),
            7 => format!("[ -f {path} ] && chmod +x {path}"),
            8 => format!("free {path}; mkdir {path}"),
            _ => format!(
                "echo '{}' >> .gitignore",
                ["lib/", "a", "!a", "d/e", "/b"].choose(random).unwrap()
            ),
        };
        script += "\n";
    }
    script + "true"
}

#[test]
fn random_edits_are_saved_as_git_would_commit_them() {
    let random = &mut StdRng::seed_from_u64(1);
    for _ in 0..12 {
        let project = Project::new(&random_edits(12, random));
        for _ in 0..10 {
            let edits = random_edits(6, random);
            let (worktree, unsaved) = project.begin(None);
            // Ignored files of earlier jobs may stay in a worktree, but not in the comparison.
            sh(&worktree.tree(), &format!("git clean -qffdx; {edits}"));
            let by_git = sh(
                &project.root,
                &format!(
                    "git reset -q --hard; git clean -qffdx; {edits}; set -e; git add -A; git write-tree"
                ),
            );
            let checkpoint = worktree.checkpoint(&project.repo, &unsaved, None).unwrap();
            let snapshot = worktree.snapshot(&project.repo, &unsaved).unwrap();
            worktree.mark_saved().unwrap();
            let counts = snapshot
                .changes
                .iter()
                .map(|it| format!("{}\t{}\t{}\0", it.added, it.removed, it.path));
            let numstat = project
                .repo
                .diff(&project.base, &by_git, &["--numstat", "--no-renames", "-z"])
                .unwrap();
            assert_eq!(counts.collect::<String>(), String::from_utf8_lossy(&numstat));
            for commit in
                [checkpoint.map_or(project.base.clone(), |saved| saved.commit), snapshot.commit]
            {
                assert_eq!(project.repo.tree_of(&commit).unwrap(), by_git, "{edits}");
            }
        }
    }
}

#[test]
fn a_tools_folder_stays_out_unless_it_is_the_projects_own() {
    let project = Project::new(
        "mkdir -p test/node_modules/old tools; echo old | tee test/node_modules/old/a tools/gen.py",
    );
    let (worktree, unsaved) = project.begin(None);
    sh(&worktree.tree(), "echo new | tee test/node_modules/old/a tools/gen.py tools/pyvenv.cfg; mkdir -p test/node_modules/new node_modules/x env/bin
        touch test/node_modules/new/a node_modules/x/a env/pyvenv.cfg env/bin/python");
    let checkpoint = worktree.checkpoint(&project.repo, &unsaved, None).unwrap().unwrap();
    for snapshot in [checkpoint, worktree.snapshot(&project.repo, &unsaved).unwrap()] {
        assert_eq!(
            changed(&snapshot),
            [
                "test/node_modules/new/a",
                "test/node_modules/old/a",
                "tools/gen.py",
                "tools/pyvenv.cfg"
            ]
        );
        assert_eq!(set_aside(&snapshot), []);
    }
}

#[test]
fn ignored_work_is_kept_and_named_until_its_cause_is_gone() {
    let project =
        Project::new(r"printf 'lib/\nbuild/\ndist/\n*.log\n' > .gitignore; echo util > util.js");
    let first = project.work(None, "mkdir lib build dist; mv util.js build/moved.js; echo NEW > lib/api.js; echo x | tee dist/app.js build/app.js run.log");
    assert_eq!(set_aside(&first), [("build/moved.js", true), ("lib", false)]);
    assert_eq!(sh(project.repo.path(), "cat kept/1/lib/api.js"), "NEW");

    let another_task = project.work(None, "test ! -e lib/api.js");
    assert_eq!(set_aside(&another_task), []);
    let second = project.work(Some(&first), "true");
    assert_eq!(set_aside(&second), set_aside(&first));
    let third = project.work(Some(&second), "sed -i /lib/d .gitignore; mv build/moved.js lib/");
    assert_eq!(changed(&third), [".gitignore", "lib/api.js", "lib/moved.js", "util.js"]);
    assert_eq!(set_aside(&third), []);
}

#[test]
fn a_file_that_git_refuses_is_set_aside_and_the_rest_is_saved() {
    for (script, path) in [
        ("ln -s a .gitmodules", ".gitmodules"),
        ("rm a; mkfifo a", "a"),
        ("mkdir .GIT; touch .GIT/x", ".GIT/x"),
    ] {
        let project = Project::new("touch a");
        let work = project.work(None, &format!("{script}; touch b c d"));
        assert_eq!((changed(&work), set_aside(&work)), (vec!["b", "c", "d"], vec![(path, true)]));
        let mended = project.work(Some(&work), "rm -rf .gitmodules .GIT; echo new > a");
        assert_eq!(set_aside(&mended), []);
    }
}

#[test]
fn only_new_conflict_markers_are_unresolved() {
    let marker = |digit: &str| format!("echo '>>>>>>> {}'", digit.repeat(40));
    let project = Project::new(&format!("{} | tee a b", marker("1")));
    assert_eq!(project.work(None, "echo resolved > a; mv b c").unresolved, [""; 0]);
    assert_eq!(project.work(None, &format!("{} >> a", marker("2"))).unresolved, ["a"]);
}

#[test]
fn secrets_and_large_files_are_hazards_unless_the_base_had_them() {
    let (old, new) = (format!("ghp_{}", "Zq3".repeat(12)), format!("ghp_{}", "Wk7".repeat(12)));
    let project = Project::new(&format!(
        r"echo .env | tee .gitignore .worktreeinclude; printf 'PAY_KEY=Private-1\nDB_PASS=Public-22\n' > .env; echo Public-22 {old} > old"
    ));
    let work = project.work(None, &format!("cp .env copy; echo 'key = Private-1' > value; echo {new} > token; head -c 11000000 /dev/zero > big; cat old old > harmless"));
    assert_eq!(
        work.hazards,
        [
            "big is 11 MB",
            "copy is a copy of the ignored .env",
            "token holds what looks like a GitHub token",
            "value holds what looks like a value from the ignored .env"
        ]
    );
}

#[test]
fn after_a_restart_damaged_files_go_back_and_sound_work_stays() {
    let project = Project::new(
        "mkdir d; for f in emptied zeroed edited deleted d/moved; do echo $f > $f; done; echo out > .gitignore",
    );
    let script = ": > emptied; head -c 7 /dev/zero > zeroed; echo more >> edited; echo new > new; rm deleted; mv d e; : > .gitignore; touch out";
    let recover = |script: &str, has_restarted: bool| {
        let (worktree, _) = project.begin(None);
        sh(&worktree.tree(), script);
        if has_restarted {
            sh(worktree.path(), r#"sed -i 's/"mount":"/&earlier/' unsaved.json; : > index"#);
        }
        let recovered =
            worktree.recover(&project.repo, &worktree.unsaved().unwrap().unwrap()).unwrap();
        worktree.mark_saved().unwrap();
        recovered
    };
    let killed = recover(script, false);
    assert_eq!((project.text(&killed.snapshot, "emptied").as_str(), killed.damaged), ("", None));

    let cut = recover(script, true);
    assert_eq!(changed(&cut.snapshot), ["d/moved", "deleted", "e/moved", "edited", "new"]);
    assert_eq!(cut.damaged.unwrap(), [".gitignore", "emptied", "zeroed"]);

    let moved_and_lost = recover("mv edited renamed; : > renamed", true);
    assert_eq!(changed(&moved_and_lost.snapshot), [""; 0]);
    assert_eq!(moved_and_lost.damaged.unwrap(), ["renamed", "edited"]);
}

#[test]
fn a_move_into_an_ignored_folder_is_told_from_a_build_there() {
    let project = Project::new(
        r"printf 'lib\ntarget\ndist\n' > .gitignore; mkdir -p web/utils pkg src; for f in web/utils/a pkg/x86.py src/util.js; do echo $f > $f; done",
    );
    let moved = project.work(None, "mv web/utils web/lib; mkdir pkg/target; mv pkg/x86.py pkg/target; echo new > pkg/target/arm.py");
    assert_eq!(
        set_aside(&moved),
        [("pkg/target/x86.py", true), ("web/lib/a", true), ("pkg/target", false)]
    );
    let built = project.work(
        None,
        "rm src/util.js; echo typed > src/util.ts; mkdir dist; echo built > dist/util.js",
    );
    assert_eq!(set_aside(&built), []);
    let fixture = project.work(
        None,
        "mkdir -p test/app/node_modules/x; touch test/app/{package.json,node_modules/x/a}",
    );
    assert_eq!(changed(&fixture), ["test/app/node_modules/x/a", "test/app/package.json"]);
}

#[test]
fn a_file_of_setup_that_a_power_cut_emptied_does_not_land() {
    let project = Project::new("true");
    let (worktree, _) = project.begin(None);
    worktree.mark_saved().unwrap();
    sh(&worktree.tree(), "echo made > made");
    worktree.record_setup(&project.repo, &[], "key").unwrap();
    drop(worktree);
    let (worktree, _) = project.begin(None);
    sh(worktree.path(), r#": > tree/made; sed -i 's/"mount":"/&earlier/' unsaved.json"#);
    let recovered = worktree.recover(&project.repo, &worktree.unsaved().unwrap().unwrap()).unwrap();
    assert_eq!(changed(&recovered.snapshot), [""; 0]);
}

const AS_AGENT: &str = "git config user.name Agent; git config user.email agent@example.com";

#[test]
fn what_an_agent_tells_git_about_ignored_files_counts() {
    let project = Project::new("echo 1 > local.cfg; echo '*.log' > .gitignore");
    let untracked = project.work(
        None,
        r"echo x > a.tmp; git add -A; printf 'local.cfg\n*.tmp\n' >> .gitignore; git rm -q --cached local.cfg",
    );
    assert_eq!(
        (changed(&untracked), set_aside(&untracked)),
        (vec![".gitignore", "local.cfg"], vec![])
    );
    let forced =
        project.work(None, "echo out >> .gitignore; echo x > sample.log; git add -f sample.log");
    assert_eq!(set_aside(&forced), [("sample.log", true)]);
}

#[test]
fn commits_on_no_branch_or_a_packed_one_are_kept_and_a_second_checkout_does_not_land() {
    let project = Project::new("echo 1 > a");
    for (leave, after) in [("git switch -q --detach", "true"), ("git switch -qc side", "git gc -q")]
    {
        let script = format!(
            "{AS_AGENT}; {leave}; echo 2 > a; git commit -qam Aside; git switch -q -; {after}"
        );
        let snapshot = project.work(None, &script);
        let kept = project.repo.path().join(snapshot.set_aside[0].copy.as_ref().unwrap());
        assert!(
            sh(&kept, "git --git-dir . log --branches --format=%s").contains("Aside"),
            "{leave}"
        );
    }
    let snapshot = project.work(None, "git worktree add -q --detach old; echo 2 > a");
    assert_eq!((changed(&snapshot), set_aside(&snapshot)), (vec!["a"], vec![("old", false)]));
}

#[test]
fn a_line_that_only_gains_its_line_end_is_unchanged() {
    let project = Project::new("printf 'assert a' > test_a.py");
    let snapshot = project.work(None, r"printf '\nassert b\n' >> test_a.py");
    assert_eq!((snapshot.changes[0].added, snapshot.changes[0].touches_old_test()), (1, false));
}
