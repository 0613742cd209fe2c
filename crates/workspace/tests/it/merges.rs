//! What reaches the person's checkout, and what a merge that is cut short leaves there.

use rota_workspace::Error;

use crate::project::*;

fn merge(project: &Project) -> Result<(), Error> {
    project.repo.prepare_handover()?.map_or(Ok(()), |handover| project.repo.hand_over(&handover))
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
        assert!(matches!(project.repo.push(None), Err(Error::DroppedBase { .. })));
        merge(&project).unwrap();
        assert_eq!(
            sh(&project.root, "ls; git log --format=%s"),
            "a\nkept\nslip\nDo a\nBase\nFirst"
        );
        assert!(
            project.repo.prepare_handover().unwrap().is_none()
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
