//! Budgets, usage limits and outages, on a clock that the test sets.

use rota_core::action::{self, ActionKind};
use rota_core::board::{Resume, RunState, TaskState};
use rota_core::config::Settings;
use rota_core::job::{Answer, Ending, Signal};
use rota_core::price::{Cost, Tokens};

use crate::board::TestBoard;

fn spend(test: &mut TestBoard, usd: f64) -> Answer {
    test.signal(
        "a",
        Signal::Usage { model: "m".into(), tokens: Tokens::default(), cost: Cost::Stated(usd) },
    )
}

#[test]
fn each_cap_stops_the_agent_and_offers_the_way_on() {
    let caps = [
        (Settings { budget: 1.0, ..Settings::default() }, ActionKind::RaiseBudget),
        (Settings { daily_budget: 1.0, ..Settings::default() }, ActionKind::RaiseDailyBudget),
        (Settings { task_budget: 1.0, ..Settings::default() }, ActionKind::Retry),
    ];
    for (settings, expected) in caps {
        let mut test = TestBoard::of(&["a"], settings);
        assert_eq!([spend(&mut test, 0.6), spend(&mut test, 0.6)], [Answer::Go, Answer::Stop]);
        test.now.spent_today = 1.2;
        test.end("a", Ending::Yielded);
        let (run, tasks) = (test.board.run(), test.board.tasks());
        assert_eq!((run.state, test.state("a")), (RunState::Paused, TaskState::Paused));
        assert_eq!(
            [action::for_run(run, tasks, false), action::for_task(run, &tasks[0])].concat()[0].kind,
            expected
        );
        test.board.resume(Resume {
            budget: Some(5.0),
            daily_budget: Some(5.0),
            ..Resume::default()
        });
        test.settle();
        assert_eq!(test.running(), ["a"]);
    }
}

#[test]
fn no_agent_starts_until_a_limit_or_an_outage_is_waited_out() {
    let mut test = TestBoard::of(&["a"], Settings { reserve: 0.1, ..Settings::default() });
    let busy = || Ending::Busy("overloaded".into());
    for (ending, until) in [
        (Ending::UsageLimit { resets_at: 9_000, model: None }, 9_000),
        (busy(), 11_000),
        (busy(), 15_000),
        (Ending::Yielded, 50_000),
    ] {
        if ending == Ending::Yielded {
            test.signal("a", Signal::Window { used: 0.92, resets_at: until });
        }
        test.end("a", ending);
        test.now.time = until - 1;
        test.settle();
        assert_eq!((test.running().len(), test.board.run().wakes_at), (0, Some(until)));
        test.now.time = until;
        test.settle();
        assert_eq!(test.running(), ["a"]);
    }
}

#[test]
fn a_limit_on_one_model_holds_back_only_its_agents() {
    let mut test = TestBoard::of(&["plan, role: planner", "a", "b, after: a"], Settings::default());
    test.end("plan", Ending::UsageLimit { resets_at: 9_000, model: Some("opus".into()) });
    test.land("a", "a.rs");
    assert_eq!((test.running(), test.board.run().wakes_at), (vec!["b"], Some(9_000)));
}

#[test]
fn an_outage_that_does_not_end_goes_to_the_person() {
    let mut test = TestBoard::of(&["a"], Settings::default());
    while !test.running().is_empty() && test.now.time < 86_400_000 {
        test.end("a", Ending::Busy("the API answered 529".into()));
        test.now.time = test.board.run().wakes_at.unwrap_or(test.now.time);
        test.settle();
    }
    assert!(
        test.board.run().reason.as_ref().unwrap().contains("for two hours: the API answered 529")
    );
    assert_eq!(test.now.time / 3_600_000, 2);
}

#[test]
fn an_outage_of_one_model_holds_back_only_its_agents() {
    let mut test = TestBoard::of(&["plan, role: planner", "a", "b, after: a"], Settings::default());
    test.end("plan", Ending::Busy("overloaded".into()));
    test.land("a", "a.rs");
    assert_eq!((test.running(), test.board.run().wakes_at), (vec!["b"], Some(2_000)));
}

#[test]
fn a_limit_that_never_resets_goes_to_the_person() {
    let mut test = TestBoard::of(&["a"], Settings::default());
    while !test.running().is_empty() && test.now.time < 86_400_000 {
        test.end("a", Ending::UsageLimit { resets_at: test.now.time + 60_000, model: None });
        test.now.time += 60_000;
        test.settle();
    }
    assert!(test.board.run().reason.as_ref().unwrap().contains("still reached"));
}
