//! Each hold, and what ends it.

use rota_core::action::{self, ActionKind, sentence};
use rota_core::board::{Caller, Command, Resume, RunState, TaskState};
use rota_core::config::Settings;
use rota_core::job::{Ending, Signal};
use rota_core::plan::TaskSpec;
use rota_core::policy::Access;
use serde_json::json;

use crate::board::TestBoard;

/// `a` is held in the named way, and `later` comes after it.
fn held(how: &str) -> TestBoard {
    let a = match how {
        "result" => "a, review: none, approve: true",
        "plan" => "a, role: planner, approve: true",
        _ => "a",
    };
    let mut test = TestBoard::of(&[a, "later, after: a"], Settings::default());
    match how {
        "outside" => {
            let later = TaskSpec { after: vec!["a".into()], ..TaskSpec::new("later", "x") };
            test = TestBoard::new(
                vec![TaskSpec { held: Some("not yet".into()), ..TaskSpec::new("a", "x") }, later]
                    .into(),
                1,
            );
        }
        "plan" => {
            test.answer("a", json!({ "summary": "x", "tasks": [{ "id": "b", "brief": "x" }] }))
        }
        "result" => test.build("a", "a.rs"),
        "dispute" => (0..2).for_each(|_| {
            test.build("a", "a.rs");
            test.settle();
            test.answer("a", json!({ "verdict": "changes", "summary": "Not so." }));
        }),
        "access" | "question" => {
            let asks = Signal::Send { to: "user".into(), text: "Which?".into() };
            test.signal(
                "a",
                if how == "question" {
                    asks
                } else {
                    Signal::Request { access: Access::Network, reason: "x".into() }
                },
            );
            test.end("a", Ending::Yielded);
        }
        "blocked" => test.answer("a", json!({ "status": "blocked", "summary": "Help." })),
        "no change" => test.answer("a", json!({ "status": "done", "summary": "It is there." })),
        "trouble" => test.end("a", Ending::Exhausted("ran out".into())),
        "failed" => test.end("a", Ending::Text("Done!".into())),
        "crashing" => (0..3).for_each(|_| test.end("a", Ending::Crashed("x".into()))),
        _ => {}
    }
    test.settle();
    test
}

fn approval() -> Command {
    Command::Approve { task: Some("a".into()), seen: None, depth: None, plan: None }
}

#[test]
fn each_hold_has_its_state_and_is_ended_by_its_own_commands() {
    use TaskState::{Blocked, Failed, NeedsYou, Paused, Waiting};
    let table = [
        ("plan", NeedsYou, Waiting, "approve"),
        ("result", NeedsYou, Waiting, "approve"),
        ("dispute", NeedsYou, Blocked, "approve retry"),
        ("access", NeedsYou, Waiting, "approve"),
        ("question", NeedsYou, Waiting, "retry send"),
        ("blocked", NeedsYou, Blocked, "retry send"),
        ("trouble", NeedsYou, Blocked, "retry send"),
        ("no change", Failed, Blocked, "approve retry send"),
        ("failed", Failed, Blocked, "retry send"),
        ("outside", Blocked, Blocked, "retry"),
        ("crashing", Paused, Waiting, "retry resume"),
    ];
    for (how, state, later, expected) in table {
        assert_eq!((held(how).state("a"), held(how).state("later")), (state, later), "{how}");
        let ends_it = |name: &&str| {
            let mut test = held(how);
            match *name {
                "approve" => _ = test.board.command(approval()),
                "retry" => {
                    _ = test.board.command(Command::Retry { task: "a".into(), comment: None })
                }
                "send" => {
                    _ = test.board.command(Command::Send {
                        to: "a".into(),
                        text: "So.".into(),
                        by: Caller::Person,
                    })
                }
                _ => test.board.resume(Resume::default()),
            }
            test.board.task("a").unwrap().hold().is_none()
        };
        let commands: Vec<&str> =
            ["approve", "retry", "send", "resume"].into_iter().filter(ends_it).collect();
        assert_eq!(commands.join(" "), expected, "{how}");
    }
}

#[test]
fn a_dispute_goes_to_the_person_who_can_overrule_the_reviewer() {
    let mut test = held("dispute");
    test.board.resume(Resume { approves_plans: true, ..Resume::default() });
    assert_eq!(test.note("a"), "after 2 review rounds, reviewer asks for changes: Not so.");
    test.command(approval());
    assert_eq!(test.note("a"), "check passed, approved by you after 2 reworks");
}

#[test]
fn the_person_can_accept_that_a_task_had_nothing_to_do() {
    let mut test = held("no change");
    test.board.resume(Resume { approves_plans: true, ..Resume::default() });
    test.settle();
    let (run, task) = (test.board.run(), test.board.task("a").unwrap());
    assert_eq!(run.state, RunState::Failed);
    assert!(
        sentence(&action::for_task(run, task))
            .unwrap()
            .starts_with("`rota approve a` accepts that")
    );
    test.command(approval());
    assert_eq!((test.state("a"), test.running()), (TaskState::Done, vec!["later"]));
}

#[test]
fn a_late_refusal_of_a_granted_request_cancels_nothing() {
    let mut test = held("access");
    let task = test.board.task("a").unwrap();
    let seen = Some(task.revision());
    assert!(task.is_held_with(ActionKind::Refuse));
    test.command(approval());
    assert!(
        test.board
            .command(Command::Reject { task: Some("a".into()), seen, comment: None })
            .is_err()
    );
    assert_eq!(test.state("a"), TaskState::Running);
}
