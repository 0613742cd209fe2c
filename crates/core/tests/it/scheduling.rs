//! Which task goes next.

use rota_core::board::{Command, PERSON, TaskState};
use rota_core::job::Outcome;
use rota_core::plan::Draft;

use crate::bench::Bench;

/// Tasks in YAML's flow style, less the brief, with review off.
fn bench(jobs: usize, tasks: &[&str]) -> Bench {
    let tasks: String =
        tasks.iter().map(|task| format!("- {{ brief: x, review: none, id: {task} }}\n")).collect();
    let mut bench = Bench::new(Draft::parse(&format!("tasks:\n{tasks}")).unwrap(), jobs);
    bench.settle();
    bench
}

#[test]
fn the_longest_chain_goes_first_and_keeps_its_slot_while_landing() {
    let mut bench = bench(1, &["alone", "first", "second, after: first", "third, after: second"]);
    assert_eq!(bench.running(), ["first"]);
    bench.build("first", "x");
    bench.schedule();
    assert_eq!((bench.state("first"), bench.running().len()), (TaskState::Landing, 0));
    bench.settle();
    assert_eq!(bench.running(), ["second"]);
    bench.build("second", "x");
    bench.schedule();
    assert_eq!(bench.running(), ["alone"], "`third` does not outrank the queue");
}

#[test]
fn overlapping_files_wait_for_the_landing() {
    let mut bench = bench(4, &["a, files: src/**", "b, files: src/b.rs", "c", "d, files: docs"]);
    assert_eq!(bench.running(), ["a", "c", "d"]);
    bench.build("a", "src/a.rs");
    bench.schedule();
    assert_eq!(bench.running(), ["c", "d"]);
    bench.settle();
    assert_eq!(bench.running(), ["c", "d", "b"]);
}

#[test]
fn an_exclusive_task_at_the_head_stops_others() {
    let mut bench = bench(4, &["a", "b, role: loner", "c"]);
    assert_eq!(bench.running(), ["a"]);
    bench.build("a", "x");
    bench.settle();
    assert_eq!(bench.running(), ["b"]);
}

#[test]
fn a_stale_result_is_dropped() {
    let mut bench = bench(1, &["a"]);
    let stale = bench.jobs[0].id;
    bench.finish(stale, Outcome::Interrupted);
    bench.schedule();
    bench.report(stale, serde_json::json!({ "status": "blocked", "summary": "Late" }));
    assert_eq!(bench.state("a"), TaskState::Running);
}

#[test]
fn a_rejection_of_an_older_question_cancels_nothing() {
    let mut bench = bench(1, &["a, approve: true"]);
    bench.build("a", "x");
    bench.settle();
    let (task, seen) = (Some("a".into()), Some(bench.board.task("a").unwrap().revision()));
    bench
        .board
        .command(Command::Approve { task: task.clone(), seen, depth: None, plan: None })
        .unwrap();
    assert!(bench.board.command(Command::Reject { task, seen, comment: None }).is_err());
    assert_eq!(bench.state("a"), TaskState::Landing);
}

#[test]
fn no_role_can_approve_in_the_persons_name() {
    assert!(crate::bench::role(PERSON, "").fault.is_some());
}
