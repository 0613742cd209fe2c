//! Each command of a check starts from a fresh checkout with its setup.

use rota_workspace::{Purpose, Worktree};

use crate::project::*;

const SETUP: &str = "mkdir -p deps; echo dep > deps/a; echo tool > ../home/tool
    mkdir -p ../caches/downloads/cargo/registry/src/dep; cd ../caches/downloads/cargo/registry/src/dep; test -e a || echo source > a";
const LOOK: &str = "find . ../home ../caches ! -name .git -printf '%p %y %m\n' | sort; cat src/a deps/a ../home/tool ../caches/*/*/*/*/dep/a";

/// Returns whether setup had to run.
fn prepare(project: &Project, worktree: &mut Worktree, commit: &str, key: &str) -> bool {
    let is_set_up = worktree.restore(&project.repo, &commit.into(), commit, key).unwrap();
    if !is_set_up {
        sh(&worktree.tree(), SETUP);
        worktree.record_check_setup(Some(key)).unwrap();
    }
    !is_set_up
}

#[test]
fn nothing_that_a_command_leaves_reaches_the_next() {
    let project = Project::new("mkdir src; echo a > src/a; echo 'deps\n*.out' > .gitignore");
    let mut worktree = project.pool.acquire(Purpose::Check, "check").unwrap();
    assert!(prepare(&project, &mut worktree, &project.base, "key"));
    let fresh = sh(&worktree.tree(), LOOK);
    for (leaving, spoils_setup) in [
        ("echo b > src/a; touch -d 2001-01-01 src/a", false),
        ("chmod 400 src/a; chmod 700 src", false),
        ("touch new a.out deps/new ../home/new; mkfifo pipe; mkdir empty; git init -q src", false),
        ("rm -r src; ln -s deps src", false),
        ("echo DEP > deps/a", true),
        ("rm ../home/tool", true),
        ("sed -i s/source/patched/ ../caches/*/*/*/*/dep/a", true),
    ] {
        sh(&worktree.tree(), leaving);
        assert_eq!(
            prepare(&project, &mut worktree, &project.base, "key"),
            spoils_setup,
            "{leaving}"
        );
        assert_eq!(sh(&worktree.tree(), LOOK), fresh, "{leaving}");
    }
}

#[test]
fn setup_is_kept_for_another_tree_only_under_the_same_key() {
    let project = Project::new("touch a");
    let other = project.work(None, "echo b > b").commit;
    let mut worktree = project.pool.acquire(Purpose::Check, "check").unwrap();
    worktree.restore(&project.repo, &project.base, &project.base, "key").unwrap();
    sh(&worktree.tree(), "touch removed-dependency");
    worktree.record_check_setup(Some("key")).unwrap();
    assert!(!prepare(&project, &mut worktree, &other, "key"));
    assert_eq!(sh(&worktree.tree(), "ls"), "a\nb\nremoved-dependency");
    assert!(prepare(&project, &mut worktree, &other, "another key"));
    assert_eq!(sh(&worktree.tree(), "ls"), "a\nb\ndeps");
}

#[test]
fn of_cargos_output_only_compiled_dependencies_reach_another_tree() {
    let project = Project::new(
        r#"printf '[[package]]\nname = "own"\n[[package]]\nname = "dep"\nsource = "registry"\n' > Cargo.lock"#,
    );
    let other = project.work(None, "echo b > b").commit;
    let mut worktree = project.pool.acquire(Purpose::Check, "check").unwrap();
    prepare(&project, &mut worktree, &project.base, "key");
    sh(
        &worktree.tree(),
        "mkdir -p target/{doc,debug/{deps,{.fingerprint,build}/{own,dep}-1}}; touch target/debug/{old-program,deps/lib}",
    );
    prepare(&project, &mut worktree, &other, "another key");
    let left = sh(
        &worktree.tree(),
        r"cd target; find . -mindepth 1 \( -type f -o -empty \) | LC_ALL=C sort",
    );
    assert_eq!(left, "./debug/.fingerprint/dep-1\n./debug/build/dep-1\n./debug/deps/lib");
}

#[test]
fn a_copy_of_a_setup_has_its_own_path_and_nothing_that_a_check_left() {
    let project = Project::new("mkdir src; echo a > src/a; echo deps > .gitignore");
    let mut source = project.pool.acquire(Purpose::Check, "check").unwrap();
    source.restore(&project.repo, &project.base, &project.base, "key").unwrap();
    sh(
        &source.tree(),
        &format!(
            r#"mkdir deps; echo "$PWD/src $(dirname $PWD)/caches/x" > deps/where; ln -s $PWD/src deps/link; printf "\0$PWD/src" > deps/program
        {SETUP}"#
        ),
    );
    source.record_check_setup(Some("key")).unwrap();
    sh(&source.tree(), "touch deps/left-by-a-check");

    let (copy, _) = project.begin(None);
    let caches = project.root.with_file_name("caches");
    let environment = project.pool.environment("key").unwrap();
    assert!(environment.copy_to(&copy, &caches).unwrap());
    environment.copy_downloads(&caches, false).unwrap();
    let own = copy.tree().join("src").display().to_string();
    assert_eq!(
        sh(
            &copy.tree(),
            "ls deps; cat deps/where ../home/tool; readlink deps/link; tr -d '\\0' < deps/program"
        ),
        format!("a\nlink\nprogram\nwhere\n{own} {}/x\ntool\n{own}\n{own}", caches.display())
    );
    assert_eq!(sh(&caches, "cat downloads/cargo/registry/src/dep/a"), "source");

    sh(&copy.tree(), &format!("test deps/where -nt {}/deps/where", source.tree().display()));

    sh(&copy.tree(), "echo agent > deps/a");
    assert_eq!(sh(&source.tree(), "cat deps/a"), "dep");
    sh(&source.tree(), "echo DEP > deps/a");
    assert!(!environment.copy_to(&copy, &caches).unwrap());
}
