//! What a change must pass before it counts as done.

use rota_core::board::{Command, RunState, TaskState};
use rota_core::config::Settings;
use rota_core::job::Work;
use rota_core::plan::Draft;
use serde_json::{Value, json};

use crate::board::TestBoard;

fn written(tasks: &str, check: Option<&str>) -> TestBoard {
    let settings =
        Settings { check: check.map(|check| vec![check.to_owned()]), ..Settings::default() };
    let mut test = TestBoard::with(Draft::parse(&format!("tasks: {tasks}")).unwrap(), settings);
    test.settle();
    test
}

/// A planner's plan of two tasks with the same `files`. `a` has changed the first of them.
fn planned(files: &[&str], check: Option<&str>) -> TestBoard {
    let mut test = written("[{ id: plan, brief: x, role: planner }]", check);
    test.answer("plan", json!({ "summary": "x", "tasks": [{ "id": "a", "brief": "x", "files": files, "check": "true" }, { "id": "b", "brief": "x", "files": files }] }));
    test.build("a", files[0]);
    test.settle();
    test
}

fn approval() -> Value {
    json!({ "verdict": "approve", "summary": "x" })
}

#[test]
fn a_small_change_gets_a_review_if_no_check_gates_it() {
    assert_eq!(planned(&["a.rs"], Some("check")).state("a"), TaskState::Done);
    for check in [None, Some("")] {
        assert_eq!(planned(&["a.rs"], check).state("a"), TaskState::Reviewing);
    }
    let mut switched_off = written("[{ id: a, brief: x, review: none }]", None);
    switched_off.build("a", "a.rs");
    switched_off.settle();
    assert_eq!(switched_off.state("a"), TaskState::Done);
}

#[test]
fn a_revision_gets_the_review_that_the_run_had() {
    let mut test = planned(&["a/1.rs", "a/2.rs", "a/3.rs", "b/4.rs", "b/5.rs"], Some("check"));
    test.answer("a", approval());
    test.build("b", "a/2.rs");
    test.settle();
    test.answer("b", approval());
    test.answer("acceptance", json!({ "verdict": "changes", "summary": "x" }));
    test.build("fix", "a/1.rs");
    test.settle();
    test.answer("acceptance", approval());
    assert_eq!(test.board.run().state, RunState::Done);

    test.board.command(Command::Revise { task: None, text: "More".into() }).unwrap();
    test.settle();
    test.build("revise", "c.rs");
    test.settle();
    assert_eq!(test.state("revise"), TaskState::Reviewing);
    assert!(test.told("revise").contains("## Acceptance"));
    test.answer("revise", approval());
    assert_eq!(test.board.run().state, RunState::Done);
}

#[test]
fn a_task_without_changes_is_never_checked_on_unlanded_work() {
    let mut test = written(
        "[{ id: writes, brief: x }, { id: looks, brief: x, role: builder, report: review, check: own }]",
        Some("check"),
    );
    test.build("writes", "a.rs");
    test.report(test.agent("looks").0, approval());
    let mut batches = Vec::new();
    while let Some(job) = test.schedule().into_iter().find(|job| matches!(job.work, Work::Check(_)))
    {
        let Work::Check(check) = job.work else { unreachable!() };
        batches.push(check.candidates.iter().map(|it| it.task.to_string()).collect::<Vec<_>>());
        test.check(job.id, &check, true);
    }
    assert_eq!(batches, [["writes"], ["looks"]]);
}

#[test]
fn a_folder_that_looks_like_a_file_does_not_escape_review() {
    let mut test = written("[{ id: plan, brief: x, role: planner }]", Some("check"));
    test.answer(
        "plan",
        json!({ "summary": "x", "tasks": [{ "id": "a", "brief": "x", "files": ["site.com"] }] }),
    );
    test.build("a", "site.com/a");
    test.settle();
    test.answer("a", approval());
    assert_eq!(test.note("a"), "check passed, review approved");
}
