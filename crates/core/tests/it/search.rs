//! When the `setup` role is asked, and what comes of its answer.

use rota_core::board::{Baseline, Command, Found, RunState, Source};
use rota_core::check::{Check, Commands};
use rota_core::config::Settings;
use rota_core::job::{
    CheckJob, CheckResult, CheckRun, Checked, Ending, Job, Outcome, Reference, Work,
};
use rota_core::obstacle::Obstacle;
use rota_core::plan::Draft;
use serde_json::json;

use crate::board::TestBoard;

fn start(checks: Vec<Check>, settings: Settings) -> TestBoard {
    let found = Found {
        commands: Commands::new("guess", checks),
        has_test_files: true,
        ..Found::default()
    };
    let mut test = TestBoard::with_found(
        Draft::parse("tasks: [{ id: a, brief: x }]").unwrap(),
        settings,
        found,
    );
    test.schedule();
    test
}

/// Ends the one check that is out, with one result for each of its commands. Returns that job.
fn give(test: &mut TestBoard, results: &[CheckResult], obstacles: &[Obstacle]) -> (Job, CheckJob) {
    let job = test.jobs.iter().find(|job| matches!(job.work, Work::Check(_))).unwrap().clone();
    let Work::Check(work) = job.work.clone() else { unreachable!() };
    let run = |(check, result): (&Check, &CheckResult)| CheckRun {
        command: check.command.clone(),
        result: *result,
        output: "OUTPUT".into(),
        log: String::new(),
        tests: None,
        obstacles: obstacles.to_vec(),
    };
    let runs = work.checks.iter().zip(results).map(run).collect();
    test.finish(
        job.id,
        Outcome::Checked(Checked::Ran {
            merged: Vec::new(),
            runs,
            amendments: Default::default(),
            new_tests: Default::default(),
            time: Default::default(),
        }),
    );
    test.schedule();
    (job, work)
}

fn report(test: &mut TestBoard, checks: &[&str]) {
    test.report(
        test.agent("setup").0,
        json!({ "summary": "Found.", "setup": "theirs", "checks": checks }),
    );
    test.schedule();
}

#[test]
fn an_agent_s_commands_are_tried_before_any_building_and_then_gate_the_run() {
    let mut test = start(vec![Check::tests("broken")], Settings::default());
    give(&mut test, &[CheckResult::Failed], &[]);
    assert_eq!(test.running(), ["setup"]);
    assert!(test.agent("setup").1.opening.text.contains("OUTPUT"));

    report(&mut test, &["true"]);
    give(&mut test, &[CheckResult::NoTests], &[]);
    assert!(test.agent("setup").1.follow_up.unwrap().text.contains("still passed"));

    report(&mut test, &["real", "true"]);
    let (job, trial) = give(&mut test, &[CheckResult::Passed, CheckResult::NoTests], &[]);
    assert_eq!((job.site.setup.as_deref(), trial.reference), (Some("theirs"), Reference::Trial));
    assert_eq!(test.running(), ["a"]);
    assert_eq!(
        (test.board.run().checks(), test.board.run().found.source),
        (vec!["real".to_owned()], Source::Agent)
    );
}

#[test]
fn a_search_that_comes_to_nothing_leaves_the_base_as_it_was() {
    let mut unchecked = start(Vec::new(), Settings::default());
    give(&mut unchecked, &[], &[]);
    unchecked.end("setup", Ending::Text("No idea.".into()));
    assert_eq!(unchecked.running(), ["a"]);

    let mut red = start(vec![Check::tests("broken")], Settings::default());
    give(&mut red, &[CheckResult::Failed], &[]);
    report(&mut red, &[]);
    assert!(matches!(red.board.run().baseline, Baseline::Red(_)));
    assert_eq!(red.board.run().state, RunState::NeedsYou);
}

#[test]
fn a_project_with_tests_and_no_command_at_all_is_searched_and_the_search_can_be_cancelled() {
    let found = Found { has_test_files: true, ..Found::default() };
    let mut test = TestBoard::with_found(
        Draft::parse("tasks: [{ id: a, brief: x }]").unwrap(),
        Settings::default(),
        found,
    );
    test.schedule();
    assert_eq!(test.running(), ["setup"]);
    test.command(Command::Reject { task: Some("setup".into()), seen: None, comment: None });
    report(&mut test, &["late"]);
    assert!(test.board.task("setup").unwrap().is_done());
    assert_eq!((test.running(), test.board.run().checks()), (vec!["a"], Vec::new()));
}

#[test]
fn the_person_s_check_and_a_missing_toolchain_go_to_the_person() {
    let mut configured =
        start(Vec::new(), Settings { check: Some(vec!["mine".into()]), ..Settings::default() });
    give(&mut configured, &[CheckResult::Failed], &[]);
    let mut missing = start(vec![Check::tests("bun test")], Settings::default());
    give(&mut missing, &[CheckResult::Failed], &[Obstacle::MissingProgram("bun".into())]);
    for test in [configured, missing] {
        assert_eq!((test.board.run().state, test.board.tasks().len()), (RunState::NeedsYou, 1));
    }
}

#[test]
fn an_optional_check_that_is_red_on_the_base_is_dropped() {
    let mut test =
        start(vec![Check::tests("tests"), Check::optional("lint", "lint")], Settings::default());
    give(&mut test, &[CheckResult::Passed, CheckResult::Tolerated], &[]);
    assert_eq!((test.running(), test.board.run().checks()), (vec!["a"], vec!["tests".to_owned()]));
}

#[test]
fn a_plan_s_check_gates_its_tasks_and_not_the_base() {
    let plan = Draft::parse("check: planned\ntasks: [{ id: a, brief: x }]").unwrap();
    let mut test = TestBoard::with(plan, Settings::default());
    test.schedule();
    test.build("a", "a.txt");
    test.schedule();
    let [Job { work: Work::Check(job), .. }] = &test.jobs[..] else { panic!("{:?}", test.jobs) };
    assert_eq!((job.checks[0].command.as_str(), job.candidates.len()), ("planned", 1));
}
