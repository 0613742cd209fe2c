//! A run is held against its goal, and an agent's plan is a forecast.

use rota_core::board::{Command, RunState, TaskState};
use rota_core::config::Settings;
use rota_core::job::{CheckJob, Work};
use rota_core::plan::Draft;
use rota_core::plan::depth::Depth;
use rota_core::report::Fulfilment;
use rota_core::summary::Summary;
use serde_json::{Value, json};

use crate::board::TestBoard;

fn two_tasks(settings: Settings) -> TestBoard {
    let tasks = json!([
        { "id": "a", "brief": "x", "files": ["a.rs"], "check": "check-a" },
        { "id": "b", "brief": "x", "files": ["b.rs"] },
    ]);
    let criteria = ["It starts.", "It greets.", "It prints in colour."];
    TestBoard::planned(
        json!({ "summary": "x", "criteria": criteria, "check": "check-plan", "tasks": tasks }),
        settings,
    )
}

fn landed() -> TestBoard {
    let mut test = two_tasks(Settings::default());
    test.land("a", "a.rs");
    test.land("b", "b.rs");
    test
}

fn unmet() -> Value {
    json!({ "verdict": "approve", "summary": "It crashes.", "criteria": [{ "number": 1, "status": "unmet" }] })
}

fn next_check(test: &mut TestBoard) -> CheckJob {
    let checks = test.schedule().into_iter().filter_map(|job| match job.work {
        Work::Check(check) => Some(check),
        _ => None,
    });
    checks.last().unwrap()
}

#[test]
fn a_criterion_is_met_only_with_a_command_that_was_run() {
    let mut test = landed();
    assert!(test.told("acceptance").contains("2. It greets."));
    let criteria = json!([
        { "number": 1, "status": "met", "evidence": [{ "command": "./app", "quote": "ready" }] },
        { "number": 2, "status": "met", "evidence": [{ "command": "./app hi", "unverified": true }] },
    ]);
    test.answer(
        "acceptance",
        json!({ "verdict": "approve", "summary": "x", "criteria": criteria }),
    );
    assert_eq!(test.board.run().state, RunState::Done);
    let summary = Summary::new(test.board.run(), test.board.tasks());
    let statuses: Vec<_> = summary.criteria.iter().map(|it| it.status).collect();
    assert_eq!(statuses, [Fulfilment::Met, Fulfilment::NotTried, Fulfilment::NotTried]);
}

#[test]
fn after_two_fixes_the_run_names_what_is_unmet() {
    let mut test = landed();
    for fix in ["fix", "fix-2"] {
        test.answer("acceptance", unmet());
        assert!(test.told(fix).contains("Criterion 1 is unmet"));
        test.land(fix, "a.rs");
    }
    test.answer("acceptance", unmet());
    assert_eq!(test.board.run().state, RunState::Failed);
    let summary = Summary::new(test.board.run(), test.board.tasks()).to_string();
    assert!(summary.contains("- unmet: It starts."), "{summary}");
}

#[test]
fn a_fix_and_the_merge_inherit_the_checks_of_the_plan() {
    let mut test = landed();
    test.answer("acceptance", unmet());
    test.build("fix", "b.rs");
    for check in [next_check(&mut test), test.board.check_of_merge("merged".into())] {
        assert!(check.checks.iter().any(|it| it.command == "check-plan"));
        assert_eq!(check.inherited.unwrap().commands, ["check-a"]);
    }
}

#[test]
fn the_review_of_a_single_task_is_the_acceptance() {
    let tasks = json!([{ "id": "a", "brief": "x", "files": ["a.rs"] }]);
    let mut test = TestBoard::planned(
        json!({ "summary": "x", "criteria": "It starts.", "tasks": tasks }),
        Settings::default(),
    );
    test.build("a", "a.rs");
    test.settle();
    assert!(test.told("a").contains("## Acceptance"));
    test.answer("a", json!({ "verdict": "approve", "summary": "x" }));
    assert_eq!((test.board.run().state, test.board.tasks().len()), (RunState::Done, 2));
}

#[test]
fn a_written_plan_has_an_acceptance_only_with_criteria() {
    for (criteria, expected) in [("", vec![]), ("criteria: It starts.", vec!["acceptance"])] {
        let tasks = "tasks: [{ id: a, brief: x, review: none }, { id: b, brief: x, review: none }]";
        let mut test = TestBoard::new(Draft::parse(&format!("{criteria}\n{tasks}")).unwrap(), 2);
        test.settle();
        test.land("a", "a.rs");
        test.land("b", "b.rs");
        assert_eq!(test.running(), expected);
    }
}

#[test]
fn the_person_can_leave_the_acceptance_out() {
    let mut test = TestBoard::of(&["plan, role: planner, approve: true"], Settings::default());
    let tasks = json!([{ "id": "a", "brief": "x", "files": ["a.rs"] }]);
    test.answer(
        "plan",
        json!({ "summary": "x", "criteria": "It starts.", "check": "true", "tasks": tasks }),
    );
    test.command(Command::Approve {
        task: None,
        seen: None,
        depth: Some(Depth::Check),
        plan: None,
    });
    test.build("a", "a.rs");
    test.settle();
    assert_eq!(test.board.run().state, RunState::Done);
}

#[test]
fn a_cancelled_revision_leaves_the_run_finished() {
    let mut test = landed();
    test.answer("acceptance", json!({ "verdict": "approve", "summary": "x" }));
    test.command(Command::Revise { task: None, text: "More".into() });
    test.command(Command::Reject { task: Some("revise".into()), seen: None, comment: None });
    test.end("revise", rota_core::job::Ending::Yielded);
    assert_eq!(test.board.run().state, RunState::Done);
}

#[test]
fn a_change_beyond_the_forecast_gets_a_reviewer_who_is_told() {
    let mut test = two_tasks(Settings::default());
    test.build("a", "registry.rs");
    test.settle();
    test.answer("a", json!({ "status": "done", "summary": "Read it again" }));
    assert_eq!(test.state("a"), TaskState::Reviewing);
    assert!(test.told("a").contains("see that the task needs them: registry.rs"));

    let mut strict = two_tasks(Settings { strict_files: true, ..Settings::default() });
    strict.build("a", "registry.rs");
    strict.settle();
    assert_eq!(strict.state("a"), TaskState::Running);
    assert!(strict.told("a").contains("registry.rs"));
}

#[test]
fn automation_waits_for_the_person_unless_the_plan_lists_it() {
    let cases = [
        (".github/workflows/ci.yml", "a.rs", TaskState::NeedsYou),
        (".husky/pre-commit", "**", TaskState::NeedsYou),
        (".github/workflows/ci.yml", ".github/workflows/ci.yml", TaskState::Done),
    ];
    for (path, listed, expected) in cases {
        let tasks = json!([{ "id": "a", "brief": "x", "files": [listed] }]);
        let mut test =
            TestBoard::planned(json!({ "summary": "x", "tasks": tasks }), Settings::default());
        test.land("a", path);
        assert_eq!(test.state("a"), expected, "{path} with {listed}");
    }
}

#[test]
fn a_commit_has_its_authors_last_message_or_its_first_summary() {
    let rework = json!({ "status": "done", "summary": "Fix the typo" });
    let cases = [
        (
            json!({ "status": "done", "summary": "Add a greeting. It was hard." }),
            "Add a greeting. It was hard\n\nRota-Run",
        ),
        (
            json!({ "status": "done", "summary": "x", "commit": "feat: greet\n\nRefs: 7" }),
            "feat: greet\n\nRefs: 7\nRota-Run",
        ),
    ];
    for (first, expected) in cases {
        let mut test = TestBoard::new(Draft::parse("tasks: [{ id: a, brief: x }]").unwrap(), 1);
        test.settle();
        let (job, work) = test.agent("a");
        test.save(job, &work, "a.rs");
        test.answer("a", first);
        test.answer("a", json!({ "verdict": "changes", "summary": "A typo." }));
        test.report(test.agent("a").0, rework.clone());
        let message = next_check(&mut test).candidates.remove(0).message;
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn a_fix_needs_the_approval_that_the_work_needed() {
    let tasks = "tasks: [{ id: a, brief: x, review: none, approve: true }]";
    let mut test =
        TestBoard::new(Draft::parse(&format!("criteria: It starts.\n{tasks}")).unwrap(), 1);
    test.settle();
    test.land("a", "a.rs");
    test.command(Command::Approve { task: None, seen: None, depth: None, plan: None });
    test.answer("acceptance", unmet());
    test.land("fix", "a.rs");
    assert_eq!(test.state("fix"), TaskState::NeedsYou);
}

#[test]
fn a_fix_that_finds_nothing_to_change_leads_to_another_acceptance() {
    let mut test = landed();
    test.answer("acceptance", unmet());
    test.answer("fix", json!({ "status": "done", "summary": "It works as it is" }));
    assert_eq!(test.running(), ["acceptance"]);
}
