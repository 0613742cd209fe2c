//! Mail between agents and the person.

use rota_core::board::{Caller, Command, TaskState};
use rota_core::config::Settings;
use rota_core::job::{Answer, Ending, Signal};
use rota_core::price::Tokens;
use serde_json::json;

use crate::board::TestBoard;

fn send(to: &str, text: &str) -> Signal {
    Signal::Send { to: to.into(), text: text.into() }
}

fn sleep(test: &mut TestBoard) {
    test.signal("lead", Signal::Wait { is_implied: false });
    test.end("lead", Ending::Yielded);
}

/// A lead that has added the task `a`, and waits.
fn team() -> TestBoard {
    let mut test = TestBoard::of(&["lead, role: coordinator"], Settings::default());
    test.signal(
        "lead",
        Signal::AddTasks { tasks: json!([{ "id": "a", "brief": "x" }]), is_final: true },
    );
    sleep(&mut test);
    test
}

#[test]
fn two_agents_cannot_ping_pong() {
    let (mut test, mut wakes) = (team(), 0);
    for _ in 0..40 {
        assert!(matches!(test.signal("a", send("lead", "Hello")), Answer::Text(_)));
        test.settle();
        if test.state("lead") == TaskState::Running {
            wakes += 1;
            sleep(&mut test);
        }
    }
    assert_eq!(wakes, 20);
    assert!(
        matches!(test.signal("a", send("lead", "Hello")), Answer::Refused(why) if why.contains("may send only"))
    );
    test.answer("a", json!({ "status": "blocked", "summary": "Help." }));
    assert_eq!(test.running(), ["lead"], "news always wakes it");
}

#[test]
fn a_lead_unblocks_its_teammate_and_no_broadcast_answers_a_question() {
    let mut test = team();
    test.answer("a", json!({ "status": "blocked", "summary": "Which name?" }));
    test.signal("lead", send("a", "Call it a."));
    sleep(&mut test);
    assert!(test.agent("a").1.mail[0].text.contains("Call it a."));
    test.signal("a", send("user", "May I?"));
    test.end("a", Ending::Yielded);
    test.command(Command::Send { to: "all".into(), text: "Use tabs.".into(), by: Caller::Person });
    assert_eq!(
        (test.state("a"), test.note("a").as_str()),
        (TaskState::NeedsYou, "it asks: May I?")
    );
}

#[test]
fn a_side_call_does_not_count_as_reading_the_mail() {
    let mut test = TestBoard::of(&["a, review: none"], Settings::default());
    let (job, _) = test.agent("a");
    test.board
        .command(Command::Send { to: "a".into(), text: "WAIT".into(), by: Caller::Person })
        .unwrap();
    test.board.signal(job, Signal::Collect);
    test.board.signal(job, Signal::SideUsage { model: "haiku".into(), tokens: Tokens::default() });
    test.build("a", "a.rs");
    test.settle();
    assert!(test.agent("a").1.mail[0].text.contains("WAIT"));
}
