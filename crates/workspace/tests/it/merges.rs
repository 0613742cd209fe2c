//! What reaches the person's checkout, and what a merge that is cut short leaves there.

use rota_core::config::MergeStyle;
use rota_workspace::{Error, Handover};

use crate::project::*;

fn merge(project: &Project) -> Result<(), Error> {
    merge_as(project, MergeStyle::Merge)
}

fn prepare(project: &Project, style: MergeStyle) -> Result<Option<Handover>, Error> {
    project.repo.prepare_handover(style, &|| {
        Ok("All\n\nRota-Run: run\nRota-Task: a\nRota-Task: b\n".to_owned())
    })
}

fn merge_as(project: &Project, style: MergeStyle) -> Result<(), Error> {
    prepare(project, style)?.map_or(Ok(()), |handover| project.repo.hand_over(&handover))
}

#[test]
fn each_style_gives_its_history_and_takes_a_later_revision() {
    let styles = [
        (MergeStyle::Merge, "Merge branch 'rota/work'\nMine"),
        (MergeStyle::Rebase, "Do b\nDo a\nMine"),
        (MergeStyle::Squash, "All\nMine"),
    ];
    for (style, history) in styles {
        let project = Project::new("true");
        project.land("a", "echo 1 > a");
        project.land("b", "touch b");
        sh(&project.root, "touch mine; git add .; git commit -qm Mine");
        merge_as(&project, style).unwrap();
        assert_eq!(
            sh(&project.root, "git log --first-parent --format=%s"),
            format!("{history}\nBase\nFirst")
        );
        project.land("c", "echo 2 > a");
        assert!(!project.repo.is_handed_back().unwrap());
        merge_as(&project, style).unwrap();
        assert_eq!(sh(&project.root, "ls; cat a; git status --short"), "a\nb\nmine\n2");
    }
}

#[test]
fn a_squash_by_hand_counts_as_merged_even_after_later_changes() {
    let project = Project::new("true");
    project.land("a", "echo 1 > a");
    project.repo.publish().unwrap();
    for trial in ["rota/work", "--detach rota/work", "-c trial rota/work"] {
        sh(&project.root, &format!("git switch -q {trial}"));
        assert!(!project.repo.is_handed_back().unwrap(), "{trial}");
    }
    sh(&project.root, "git switch -q main; git branch -qD trial");
    merge(&project).unwrap();
    sh(&project.root, "git reset -q --hard HEAD^");
    assert!(!project.repo.is_handed_back().unwrap());
    sh(
        &project.root,
        "git switch -q main; git merge -q --squash rota/work; git commit -qm Squashed; echo 2 > a; git commit -qam Later",
    );
    assert!(project.repo.is_handed_back().unwrap());
}

#[test]
fn a_merge_commit_passes_the_commit_msg_hook() {
    let project = Project::new("true");
    project.land("a", "touch a");
    sh(
        &project.root,
        r#"touch mine; git add .; git commit -qm Mine
        printf '#!/bin/sh\ngrep -q ^chore: "$1" && echo Seen: yes >> "$1"' > .git/hooks/commit-msg; chmod +x .git/hooks/commit-msg"#,
    );
    merge(&project).unwrap();
    assert_eq!(
        sh(&project.root, "git log -1 --format='%s%n%(trailers)'"),
        "chore: merge branch 'rota/work'\nRota-Run: run\nSeen: yes"
    );
}

#[test]
fn a_pull_request_goes_where_git_and_gh_would_send_it() {
    let remote = |name: &str, owner: &str| {
        format!(
            "git remote add {name} git@example.invalid:{owner}/r.git; git update-ref refs/remotes/{name}/trunk HEAD; git branch -qu {name}/trunk;"
        )
    };
    let cases = [
        (remote("hub", "o"), ["hub", "o/r", "hub", "o/r"]),
        (remote("origin", "me") + &remote("upstream", "o"), ["origin", "me/r", "upstream", "o/r"]),
        (
            remote("mine", "me")
                + &remote("origin", "o")
                + "git config branch.main.pushRemote mine",
            ["mine", "me/r", "origin", "o/r"],
        ),
    ];
    for (script, expected) in cases {
        let project = Project::new("true");
        sh(&project.root, &script);
        let route = project.repo.route(None, None).unwrap();
        assert_eq!(
            [
                route.push_remote,
                route.push_repository.unwrap(),
                route.base_remote,
                route.base_repository.unwrap()
            ],
            expected
        );
        assert_eq!(route.base.unwrap(), "trunk");
    }
}

#[test]
fn only_the_runs_own_commits_are_taken() {
    for rewrite in [
        "git rm -q oops; git commit -q --amend -m Base",
        "git reset -q --hard HEAD^; touch kept; git add .; git commit -qm Base",
    ] {
        let project = Project::new("touch kept oops");
        project.land("a", "touch a slip");
        sh(&project.root, &format!("git branch backup; {rewrite}"));
        assert!(matches!(project.repo.push("origin"), Err(Error::DroppedBase { .. })));
        merge(&project).unwrap();
        assert_eq!(
            sh(&project.root, "ls; git log --format=%s"),
            "a\nkept\nslip\nDo a\nBase\nFirst"
        );
        assert!(
            prepare(&project, MergeStyle::Merge).unwrap().is_none()
                && project.repo.is_handed_back().unwrap()
        );
    }
}

#[test]
fn a_merged_commit_that_was_amended_since_does_not_come_back() {
    let project = Project::new("true");
    project.land("a", "touch a slip");
    merge(&project).unwrap();
    sh(&project.root, "git rm -q slip; git commit -q --amend --no-edit");
    project.land("b", "touch b");
    merge(&project).unwrap();
    assert_eq!(sh(&project.root, "ls; git log --format=%s"), "a\nb\nDo b\nDo a\nBase\nFirst");
}

/// A project whose git runs `trouble` when it comes to write the file `m`.
fn troubled(trouble: &str) -> Project {
    let project = Project::new("mkdir dir; echo old | tee a gone swap dir/in m y z");
    project.land("a", "rm -r gone swap dir; mkdir swap; echo new | tee a added swap/in dir m y z");
    let filter = format!("if test -e .git/trouble; then {trouble}; fi; cat");
    std::fs::write(project.root.join(".git/filter"), filter).unwrap();
    sh(&project.root, "touch .git/trouble; echo 'm filter=f' > .git/info/attributes; git config filter.f.required true
        git config filter.f.clean cat; git config filter.f.smudge '. .git/filter'");
    project
}

#[test]
fn a_merge_that_fails_halfway_is_taken_back() {
    let project = troubled("rm .git/trouble; exit 1");
    assert!(matches!(merge(&project), Err(Error::MergeUndone(_))));
    assert_eq!(sh(&project.root, "git status --short; git log -1 --format=%s"), "Base");
    merge(&project).unwrap();
    assert_eq!(sh(&project.root, "git status --short; cat m swap/in"), "new\nnew");
}

#[test]
fn a_merge_that_cannot_be_taken_back_is_finished_later_and_spares_new_edits() {
    let project = troubled("touch .git/HEAD.lock; kill -9 $PPID");
    assert!(matches!(merge(&project), Err(Error::MergeHalfDone(_))));
    sh(&project.root, "rm .git/trouble; printf ol > y");
    assert!(matches!(merge(&project), Err(Error::InTheWay(_))));
    assert_eq!(sh(&project.root, "git status --short; cat y"), " M y\nol");
    sh(&project.root, "git checkout -q y");
    merge(&project).unwrap();
    assert_eq!(sh(&project.root, "git status --short; cat m y"), "new\nnew");
}

#[test]
fn a_commit_that_was_merged_into_the_run_and_then_dropped_stays_out() {
    let project = Project::new("true");
    project.land("a", "touch a");
    project.repo.publish().unwrap();
    sh(&project.root, "touch later; git add .; git commit -qm Later; git switch -q rota/work; git merge -q --no-edit main
        git switch -q main; git reset -q --hard HEAD^");
    project.repo.take_persons_commits().unwrap();
    merge(&project).unwrap();
    assert_eq!(sh(&project.root, "ls"), "a");
}

#[test]
fn an_ignored_file_is_in_the_way_where_a_folder_and_a_file_swap() {
    let swaps = [
        ("rm -r config; touch config", "echo mine > config/.env", "config/.env"),
        ("rm .gitignore; mkdir cache; touch cache/a", "echo mine > cache", "cache"),
    ];
    for (work, own, file) in swaps {
        let project =
            Project::new(r"mkdir config; touch config/a; printf '.env\ncache\n' > .gitignore");
        project.land("a", work);
        sh(&project.root, own);
        assert!(matches!(merge(&project), Err(Error::InTheWay(names)) if names == file), "{file}");
        assert_eq!(sh(&project.root, &format!("cat {file}")), "mine");
    }
}
