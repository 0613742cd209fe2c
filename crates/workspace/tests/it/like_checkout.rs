//! Git in a worktree answers as it does on a feature branch in the person's clone.

use rota_core::Advice;
use rota_workspace::{Checkout, Purpose, Repo, Sender, Start, Worktree};

use crate::project::*;

const REFS: &str = "git tag -am Release v1; git update-ref refs/remotes/origin/main HEAD
    git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main
    git remote add origin https://me:hunter2@example.com/a.git
    git tag -am Aside aside $(git commit-tree -m Aside HEAD^{tree}); git branch other aside";
const LIBRARY: &str = "new() { git init -q $1; echo $1 > $1/file; git -C $1 add .; git -C $1 -c user.name=T -c user.email=t@example.com commit -qm New; }
    add='-c protocol.file.allow=always submodule -q'; new ../lib; new ../inner
    git -C ../lib $add add ../inner inner; git -C ../lib -c user.name=T -c user.email=t@example.com commit -qm Inner
    git $add add ../lib lib; git $add update --init --recursive";

/// A check's worktree, with `tree` staged on the base.
fn checking(project: &Project, repo: &Repo, tree: &str) -> Worktree {
    let mut worktree = project.pool.acquire(Purpose::Check, "check").unwrap();
    worktree.restore(repo, &project.base, tree, "key").unwrap();
    worktree
}

fn start(run: &str) -> Start<'_> {
    Start {
        run,
        branch: "rota/next",
        base: None,
        includes_dirty: true,
        ignored: Vec::new(),
        included: Vec::new(),
    }
}

#[test]
fn refs_resolve_as_they_were_when_the_run_started() {
    let project = Project::new(REFS);
    project.land("a", "echo a > a");
    sh(&project.root, "echo b > b; git add b; git commit -qm Later");
    let (worktree, _) = project.begin(None);
    let ask = |script| sh(&worktree.tree(), script);
    assert_eq!(ask("git branch --show-current"), "rota/work");
    assert_eq!(ask("git diff --name-only main; git diff --name-only origin"), "a\na");
    assert!(ask("git describe").starts_with("v1-2-g"));
    assert_eq!(ask("git remote get-url origin"), "https://example.com/a.git");
    assert_eq!(ask("grep -rl hunter2 ../git ../../../repo.git || true"), "");
}

#[test]
fn a_replica_has_the_refs_whose_commits_it_has() {
    let project = Project::new(REFS);
    let top = project.root.parent().unwrap();
    sh(top, "mkdir -p replica/info; cp -r repo.git/likeness replica; touch replica/info/exclude");
    let replica = Repo::replica(&top.join("replica"), "run", &project.base, None).unwrap();
    let wanted = project.repo.foundation().unwrap();
    project.repo.bundle(&top.join("bundle"), &wanted, &[]).unwrap();
    replica.unbundle(&top.join("bundle"), &wanted, &[], Sender::Person).unwrap();
    let worktree = checking(&project, &replica, &project.base);
    assert_eq!(
        sh(&worktree.tree(), "git log --all >&2; git describe --abbrev=0; git tag; git branch"),
        "v1\nv1\n  main\n* rota/work"
    );
}

#[test]
fn a_run_that_recorded_no_refs_still_has_worktrees() {
    let project = Project::new(REFS);
    sh(project.repo.path(), "rm -r likeness");
    let worktree = checking(&project, &Repo::open(project.repo.path()).unwrap(), &project.base);
    assert_eq!(sh(&worktree.tree(), "git status --short; git rev-parse HEAD"), *project.base);
}

#[test]
fn submodules_are_initialised_and_a_stray_gitlink_has_its_files() {
    let project = Project::new(&format!("{LIBRARY}; new stray"));
    let work = project.work(
        None,
        "before=$(cat ../git/config); test -z \"$(git submodule update --init --recursive lib 2>&1)\"
        test \"$before\" = \"$(cat ../git/config)\"; test -z \"$(git status --short)\"
        test $(git submodule status --recursive lib | grep -c '^ ') = 2
        cat lib/inner/file stray/file > a",
    );
    assert_eq!((changed(&work), set_aside(&work)), (vec!["a"], vec![]));
    assert_eq!(project.text(&work, "a"), "../inner\nstray\n");
    assert_eq!(changed(&project.work(None, "rm -r stray")), ["stray"]);
    assert_eq!(set_aside(&project.work(None, "echo b > stray/file")), [("stray", true)]);
}

#[test]
fn line_endings_follow_the_checkout_from_run_to_run() {
    let project = Project::new("echo one > a; git config core.autocrlf true");
    let work =
        project.work(None, r"printf 'one\r\n' | cmp - a; git diff --quiet; printf 'two\r\n' >> a");
    assert_eq!(project.text(&work, "a"), "one\ntwo\n");

    drop(checking(&project, &project.repo, &project.base));
    sh(&project.root, "git config core.autocrlf false");
    let checkout = Checkout::find(&project.root).unwrap();
    let next = Repo::create(&project.root.with_file_name("next.git"), &checkout, &start("next"));
    sh(&checking(&project, &next.unwrap().repo, &project.base).tree(), "echo one | cmp - a");
}

#[test]
fn a_hook_runs_from_its_own_place_as_it_was_when_the_run_started() {
    for (place, up) in [
        ("mv hook hooks/pre-commit; git config core.hooksPath hooks", ".."),
        ("mv hook .git/hooks/pre-commit", "../.."),
        ("mv hook hooks/pre-commit; ln -s ../../hooks/pre-commit .git/hooks", ".."),
    ] {
        let project = Project::new(&format!(
            r#"mkdir -p hooks .git/hooks; echo 'git add -A; git diff --cached --name-only' > lint
            echo 'cd "$(dirname "$(realpath "$0")")/{up}"; sh lint' > hook; chmod +x hook; {place}"#
        ));
        let work = project.work(None, "mkdir -p hooks; echo true | tee hooks/{pre-commit,new}");
        let worktree = checking(&project, &project.repo, &work.commit);
        worktree.install_hooks(&project.repo).unwrap();
        let hook = worktree.hooks(&project.repo).join("pre-commit");
        let staged = sh(&worktree.tree(), &hook.to_string_lossy());
        assert_eq!(staged, "hooks/new\nhooks/pre-commit", "{place}");
        assert_eq!(sh(&worktree.tree(), "git show :hooks/pre-commit"), "true");
        drop(worktree);
        let restored = checking(&project, &project.repo, &work.commit);
        sh(
            &restored.tree(),
            "test -f .git; git diff --quiet; grep true hooks/new hooks/pre-commit",
        );
    }
}

#[test]
fn only_a_granted_sibling_is_linked_and_never_over_a_file_of_rotas() {
    let project = Project::new("mkdir -p ../libs/one ../other ../memos");
    let worktree = project.pool.acquire(Purpose::Agent, "task").unwrap();
    let granted = ["libs/one", "memos"].map(|path| project.root.with_file_name(path));
    let links = worktree.link_siblings(&project.repo, &granted).unwrap();
    assert_eq!(links, [worktree.path().join("libs")]);
    assert!(links[0].join("one").is_dir());
    worktree.link_siblings(&project.repo, &[]).unwrap();
    assert!(!links[0].exists());
}

#[test]
fn a_folder_of_repositories_is_refused() {
    let scratch = tempfile::tempdir().unwrap();
    sh(scratch.path(), "git init -q all/web; git init -q all/services/api; touch all/notes");
    let checkout = Checkout::find(&scratch.path().join("all")).unwrap();
    let error = Repo::create(&scratch.path().join("repo"), &checkout, &start("run")).err().unwrap();
    assert!(error.to_string().ends_with("services/api/, web/"), "{error}");
    assert!(error.is_bad_input() && error.hint().unwrap().contains("-C DIR"));
}
