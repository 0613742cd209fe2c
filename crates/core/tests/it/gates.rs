//! What a change must pass before it counts as done.

use rota_core::board::{Caller, Command, RunState, TaskState};
use rota_core::config::Settings;
use rota_core::job::{Signal, Work};
use rota_core::plan::Draft;
use rota_core::price::Tokens;
use serde_json::{Value, json};

use crate::bench::Bench;

fn written(tasks: &str, check: Option<&str>) -> Bench {
    let settings = Settings { check: check.map(str::to_owned), ..Settings::default() };
    let mut bench = Bench::with(Draft::parse(&format!("tasks: {tasks}")).unwrap(), settings);
    bench.settle();
    bench
}

/// A planner's plan of one task, `a`, which has changed the first of `files`.
fn planned(files: &[&str], check: Option<&str>) -> Bench {
    let mut bench = written("[{ id: plan, brief: x, role: planner }]", check);
    bench.answer("plan", json!({ "summary": "x", "tasks": [{ "id": "a", "brief": "x", "files": files, "check": "true" }] }));
    bench.build("a", files[0]);
    bench.settle();
    bench
}

fn approval() -> Value {
    json!({ "verdict": "approve", "summary": "x" })
}

#[test]
fn a_small_change_gets_a_review_if_no_check_gates_it() {
    assert_eq!(planned(&["a.rs"], Some("check")).state("a"), TaskState::Done);
    for check in [None, Some("")] {
        assert_eq!(planned(&["a.rs"], check).state("a"), TaskState::Reviewing);
        assert_eq!(planned(&["a.rs", "b.rs"], check).state("a"), TaskState::Reviewing);
    }
    let mut switched_off = written("[{ id: a, brief: x, review: none }]", None);
    switched_off.build("a", "a.rs");
    switched_off.settle();
    assert_eq!(switched_off.state("a"), TaskState::Done);
}

#[test]
fn a_revision_gets_the_review_that_the_run_had() {
    let mut bench = planned(&["a/1.rs", "a/2.rs", "a/3.rs", "b/4.rs", "b/5.rs"], Some("check"));
    bench.answer("a", approval());
    bench.answer("final-review", json!({ "verdict": "changes", "summary": "x" }));
    bench.build("fix", "a/1.rs");
    bench.settle();
    bench.answer("final-review", approval());
    assert_eq!(bench.board.run().state, RunState::Done);

    bench.board.command(Command::Revise { task: None, text: "More".into() }).unwrap();
    bench.settle();
    bench.build("revise", "c.rs");
    bench.settle();
    assert_eq!(bench.state("revise"), TaskState::Reviewing);
    bench.answer("revise", approval());
    assert_eq!(bench.running(), ["final-review-2"]);
}

#[test]
fn a_task_without_changes_is_never_checked_on_unlanded_work() {
    let mut bench = written(
        "[{ id: writes, brief: x }, { id: looks, brief: x, role: builder, report: review, check: own }]",
        Some("check"),
    );
    bench.build("writes", "a.rs");
    bench.report(bench.agent("looks").0, approval());
    let mut batches = Vec::new();
    while let Some(job) =
        bench.schedule().into_iter().find(|job| matches!(job.work, Work::Check(_)))
    {
        let Work::Check(check) = job.work else { unreachable!() };
        batches.push(check.candidates.iter().map(|it| it.task.to_string()).collect::<Vec<_>>());
        bench.check(job.id, &check, true);
    }
    assert_eq!(batches, [["writes"], ["looks"]]);
}

#[test]
fn a_side_call_does_not_count_as_reading_the_mail() {
    let mut bench = written("[{ id: a, brief: x, review: none }]", None);
    let (job, _) = bench.agent("a");
    bench
        .board
        .command(Command::Send { to: "a".into(), text: "WAIT".into(), by: Caller::Person })
        .unwrap();
    bench.board.signal(job, Signal::Collect);
    bench.board.signal(job, Signal::SideUsage { model: "haiku".into(), tokens: Tokens::default() });
    bench.build("a", "a.rs");
    bench.settle();
    assert!(bench.agent("a").1.mail[0].text.contains("WAIT"));
}
