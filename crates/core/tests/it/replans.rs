//! A stuck task goes back to its planner.

use rota_core::board::{Caller, Command, RunState, TaskState};
use rota_core::config::Settings;
use serde_json::{Value, json};

use crate::board::TestBoard;

fn plan(tasks: Value) -> Value {
    json!({ "summary": "x", "criteria": "It works.", "tasks": tasks })
}

fn blocked() -> Value {
    json!({ "status": "blocked", "summary": "There is no such module." })
}

fn first_plan() -> Value {
    plan(json!([
        { "id": "a", "brief": "Wrong.", "files": ["a.rs"], "check": "check-a" },
        { "id": "b", "brief": "x", "files": ["b.rs"] },
    ]))
}

/// `b` has landed, and the planner has been asked about `a`.
fn stuck() -> TestBoard {
    let mut test = TestBoard::planned(first_plan(), Settings::default());
    test.answer("a", blocked());
    assert_eq!(test.running(), ["b"]);
    test.land("b", "b.rs");
    test
}

#[test]
fn a_rebriefed_task_starts_again_and_keeps_its_check() {
    let mut test = stuck();
    assert!(test.told("replan").contains("There is no such module."));
    test.answer("replan", plan(json!([{ "id": "a", "brief": "Right.", "files": ["c.rs"] }])));
    assert!(test.told("a").contains("Right."));
    assert!(test.told("a").contains("check-a"));
    test.land("a", "c.rs");
    assert_eq!(test.running(), ["acceptance"]);
}

#[test]
fn the_check_of_a_dropped_task_goes_to_the_last_new_one() {
    let mut test = stuck();
    test.answer(
        "replan",
        plan(json!([{ "id": "c", "brief": "x" }, { "id": "d", "brief": "x", "after": "c" }])),
    );
    assert_eq!(test.state("a"), TaskState::Dropped);
    test.land("c", "c.rs");
    assert!(test.told("d").contains("check-a"));
    test.land("d", "d.rs");
    assert_eq!(test.board.check_of_merge("merged".into()).inherited.unwrap().commands, ["check-a"]);
}

#[test]
fn a_replan_that_only_drops_a_check_leaves_the_task_to_the_person() {
    let mut test = stuck();
    test.answer("replan", plan(json!([])));
    assert_eq!(test.state("a"), TaskState::NeedsYou);
}

#[test]
fn a_replan_leaves_alone_what_waits_for_the_person() {
    let mut test = TestBoard::planned(first_plan(), Settings::default());
    test.answer("a", blocked());
    test.land("b", ".claude/settings.json");
    test.answer("replan", plan(json!([{ "id": "a", "brief": "Right.", "files": ["a.rs"] }])));
    assert_eq!(test.state("b"), TaskState::NeedsYou);
}

#[test]
fn the_third_time_goes_to_the_person() {
    let mut test = stuck();
    for replan in ["replan", "replan-2"] {
        test.answer(replan, plan(json!([{ "id": "a", "brief": "Again." }])));
        test.answer("a", blocked());
    }
    assert_eq!(
        (test.state("a"), test.board.run().state),
        (TaskState::NeedsYou, RunState::NeedsYou)
    );
}

#[test]
fn a_task_that_the_person_wrote_goes_to_the_person() {
    let mut test = TestBoard::of(&["a"], Settings::default());
    test.answer("a", blocked());
    assert_eq!(test.state("a"), TaskState::NeedsYou);
}

#[test]
fn only_a_replan_that_widens_the_work_needs_approval() {
    for (file, expected) in [("a.rs", TaskState::Done), ("elsewhere.rs", TaskState::NeedsYou)] {
        let mut test = TestBoard::of(&["plan, role: planner, approve: true"], Settings::default());
        test.answer("plan", first_plan());
        test.command(Command::Approve { task: None, seen: None, depth: None, plan: None });
        test.answer("a", blocked());
        test.land("b", "b.rs");
        test.answer("replan", plan(json!([{ "id": "a", "brief": "Right.", "files": [file] }])));
        assert_eq!(test.state("replan"), expected, "{file}");
    }
}

#[test]
fn a_task_that_changes_nothing_or_gives_no_report_goes_to_the_planner() {
    let mut idle = TestBoard::planned(first_plan(), Settings::default());
    idle.land("a", "a.rs");
    idle.answer("b", json!({ "status": "done", "summary": "It was there already." }));
    assert_eq!(idle.running(), ["replan"]);

    let mut silent = TestBoard::planned(first_plan(), Settings::default());
    silent.land("a", "a.rs");
    silent.end("b", rota_core::job::Ending::Text("I am unsure.".to_owned()));
    silent.settle();
    assert_eq!(silent.running(), ["replan"]);
}

#[test]
fn a_replacement_is_told_what_the_person_decided_for_the_task_that_it_replaces() {
    let mut test = TestBoard::planned(first_plan(), Settings::default());
    test.command(Command::Send { to: "a".into(), text: "Make it ten.".into(), by: Caller::Person });
    while test.running().contains(&"a") {
        test.answer("a", blocked());
    }
    test.land("b", "b.rs");
    test.answer("replan", plan(json!([{ "id": "c", "brief": "x" }])));
    assert!(test.told("c").contains("Make it ten."));
}
