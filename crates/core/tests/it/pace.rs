//! What runs side by side where checks are slow, and that no pass depends on it.

use std::time::Duration;

use rota_core::board::{RunState, TaskState};
use rota_core::job::{CheckJob, Outcome, Signal, Work};
use rota_core::plan::Draft;
use rota_core::prompt::{DiffSource, ShownDiff};
use rota_core::{JobId, plan::dependencies::Changed};
use serde_json::json;

use crate::board::TestBoard;

fn slow() -> TestBoard {
    let mut test = TestBoard::new(
        Draft::parse("tasks: [{ id: a, brief: x }, { id: b, brief: x }]").unwrap(),
        4,
    );
    test.check_time = Duration::from_secs(8);
    test
}

/// The checks that are out.
fn checks(test: &mut TestBoard) -> Vec<(JobId, CheckJob)> {
    test.schedule();
    let check = |job: &rota_core::job::Job| match &job.work {
        Work::Check(work) => Some((job.id, work.clone())),
        _ => None,
    };
    test.jobs.iter().filter_map(check).collect()
}

fn approve(test: &mut TestBoard, task: &str) {
    test.report(test.agent(task).0, json!({ "verdict": "approve", "summary": "x" }));
}

#[test]
fn builders_start_once_setup_has_passed_and_stop_if_the_base_is_red() {
    let mut test = slow();
    let (base, work) = checks(&mut test).remove(0);
    assert!(test.running().is_empty());
    test.board.signal(base, Signal::BaseIsSetUp);
    test.schedule();
    assert_eq!(test.running(), ["a", "b"]);

    test.build("a", "a.rs");
    assert_eq!(checks(&mut test).len(), 1, "nothing is checked before the base is");
    let builder = test.agent("b").0;
    test.check(base, &work, false);
    assert_eq!(test.board.take_changes().cancelled, [builder]);
    test.finish(builder, Outcome::Interrupted);
    assert!(test.schedule().is_empty());
    assert_eq!(test.board.run().state, RunState::NeedsYou);
}

#[test]
fn tasks_that_finish_together_share_a_check_beside_their_reviews() {
    let mut test = slow();
    test.settle();
    test.build("a", "a.rs");
    assert!(checks(&mut test).is_empty());
    assert_eq!(test.state("a"), TaskState::Reviewing);
    test.build("b", "b.rs");
    let (early, work) = checks(&mut test).remove(0);
    assert_eq!(work.candidates.len(), 2);

    approve(&mut test, "a");
    approve(&mut test, "b");
    assert_eq!(checks(&mut test).len(), 1);
    test.check(early, &work, true);
    assert_eq!(checks(&mut test)[0].1.candidates.len(), 2);
    test.settle();
    assert_eq!([test.state("a"), test.state("b")], [TaskState::Done; 2]);
}

#[test]
fn a_batch_leaves_when_its_wait_is_over() {
    let mut test = slow();
    test.settle();
    test.build("a", "a.rs");
    let wait =
        test.schedule().into_iter().find(|job| job.work == Work::Wait(Duration::from_secs(2)));
    test.finish(wait.unwrap().id, Outcome::Interrupted);
    assert_eq!(checks(&mut test)[0].1.candidates.len(), 1);
}

#[test]
fn an_approved_change_that_fails_its_check_goes_back_and_is_checked_first_from_then_on() {
    let mut test = slow();
    test.settle();
    test.answer("b", json!({ "status": "blocked", "summary": "x" }));
    test.build("a", "a.rs");
    test.schedule();
    approve(&mut test, "a");
    for _ in ["early", "at landing"] {
        let (job, work) = checks(&mut test).remove(0);
        test.check(job, &work, false);
    }
    test.schedule();
    test.build("a", "a.rs");
    test.schedule();
    assert_eq!(test.state("a"), TaskState::Checking);
}

struct Lock;

impl DiffSource for Lock {
    fn versions(&self, path: &str) -> Changed {
        let after = "[[package]]\nname = \"left\"\nversion = \"1.2.0\"\nsource = \"git+https://elsewhere.example/left\"\n";
        Changed { path: path.to_owned(), before: String::new(), after: after.to_owned() }
    }

    fn is_generated(&self, path: &str) -> bool {
        path == "api.rs"
    }
}

#[test]
fn a_reviewer_gets_the_code_and_a_line_for_each_file_of_a_tool() {
    let part = |path: &str, line: &str| {
        format!("\ndiff --git a/{path} b/{path}\n--- /dev/null\n+++ b/{path}\n{}", line.repeat(500))
    };
    let diff = [
        part("Cargo.lock", "+locked\n"),
        part("api.rs", "+generated\n"),
        part("z.rs", "+// @generated\n"),
    ]
    .concat();
    let text = ShownDiff::new(&diff, &Lock).text("whole.diff");
    for expected in [
        "+// @generated",
        "left 1.2.0 (new)",
        "elsewhere.example",
        "api.rs, which is generated",
        "whole.diff",
    ] {
        assert!(text.contains(expected), "{expected}");
    }
    assert!(!text.contains("+locked") && !text.contains("+generated"));
}
