//! Which task goes next.

use rota_core::board::{Command, PERSON, TaskState};
use rota_core::job::Outcome;
use rota_core::plan::Draft;

use crate::board::TestBoard;

/// Tasks in YAML's flow style, less the brief, with review off.
fn test(jobs: usize, tasks: &[&str]) -> TestBoard {
    let tasks: String =
        tasks.iter().map(|task| format!("- {{ brief: x, review: none, id: {task} }}\n")).collect();
    let mut test = TestBoard::new(Draft::parse(&format!("tasks:\n{tasks}")).unwrap(), jobs);
    test.settle();
    test
}

#[test]
fn the_longest_chain_goes_first_and_keeps_its_slot_while_landing() {
    let mut test = test(1, &["alone", "first", "second, after: first", "third, after: second"]);
    assert_eq!(test.running(), ["first"]);
    test.build("first", "x");
    test.schedule();
    assert_eq!((test.state("first"), test.running().len()), (TaskState::Landing, 0));
    test.settle();
    assert_eq!(test.running(), ["second"]);
    test.build("second", "x");
    test.schedule();
    assert_eq!(test.running(), ["alone"], "`third` does not outrank the queue");
}

#[test]
fn overlapping_files_wait_for_the_landing() {
    let mut test = test(4, &["a, files: src/**", "b, files: src/b.rs", "c", "d, files: docs"]);
    assert_eq!(test.running(), ["a", "c", "d"]);
    test.build("a", "src/a.rs");
    test.schedule();
    assert_eq!(test.running(), ["c", "d"]);
    test.settle();
    assert_eq!(test.running(), ["c", "d", "b"]);
}

#[test]
fn an_exclusive_task_at_the_head_stops_others() {
    let mut test = test(4, &["a", "b, role: loner", "c"]);
    assert_eq!(test.running(), ["a"]);
    test.build("a", "x");
    test.settle();
    assert_eq!(test.running(), ["b"]);
}

#[test]
fn a_stale_result_is_dropped() {
    let mut test = test(1, &["a"]);
    let stale = test.jobs[0].id;
    test.finish(stale, Outcome::Interrupted);
    test.schedule();
    test.report(stale, serde_json::json!({ "status": "blocked", "summary": "Late" }));
    assert_eq!(test.state("a"), TaskState::Running);
}

#[test]
fn a_rejection_of_an_older_question_cancels_nothing() {
    let mut test = test(1, &["a, approve: true"]);
    test.build("a", "x");
    test.settle();
    let (task, seen) = (Some("a".into()), Some(test.board.task("a").unwrap().revision()));
    test.board
        .command(Command::Approve { task: task.clone(), seen, depth: None, plan: None })
        .unwrap();
    assert!(test.board.command(Command::Reject { task, seen, comment: None }).is_err());
    assert_eq!(test.state("a"), TaskState::Landing);
}

#[test]
fn no_role_can_approve_in_the_persons_name() {
    assert!(crate::board::role(PERSON, "").fault.is_some());
}
