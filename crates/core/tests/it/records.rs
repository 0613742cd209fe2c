//! Stored records keep their meaning.

use rota_core::board::{Command, Run, Task, TaskState};
use rota_core::config::Settings;
use rota_core::record::{decode, encode};
use serde_json::{Value, json};

use crate::board::TestBoard;

/// The run and tasks of [`varied`], as the current version stores them.
const SHAPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/records.jsonl");

fn varied() -> Vec<String> {
    let tasks = [
        "done, review: none",
        "reviewed",
        "held, approve: true, review: none",
        "checked",
        "drafted",
        "later, after: held",
    ];
    let mut test = TestBoard::of(
        &tasks,
        Settings { check: Some(vec!["check".into()]), jobs: 9, ..Settings::default() },
    );
    for task in ["done", "reviewed", "held"] {
        test.build(task, task);
    }
    test.settle();
    test.build("checked", "checked");
    let (job, work) = test.agent("drafted");
    test.save(job, &work, "drafted");
    test.schedule();
    let tasks = test.board.tasks().iter().map(|task| encode(task).unwrap());
    [encode(test.board.run()).unwrap()].into_iter().chain(tasks).collect()
}

/// If this fails, add an upgrade for the new shape, then run it with `ROTA_REWRITE_DOCS=1`.
#[test]
fn no_shape_changes_without_a_new_version() {
    let stored = std::fs::read_to_string(SHAPES).unwrap_or_default();
    for (position, old) in stored.lines().enumerate() {
        let again = if position == 0 {
            encode(&decode::<Run>(old).unwrap())
        } else {
            encode(&decode::<Task>(old).unwrap())
        };
        let (old, again): (Value, Value) = (old.parse().unwrap(), again.unwrap().parse().unwrap());
        assert!(again["version"] != old["version"] || again == old, "{old}\nbecame\n{again}");
    }
    if std::env::var_os("ROTA_REWRITE_DOCS").is_some() {
        std::fs::write(SHAPES, varied().join("\n") + "\n").unwrap();
    }
    assert_eq!(Vec::from_iter(std::fs::read_to_string(SHAPES).unwrap().lines()), varied());
}

#[test]
fn a_record_with_a_field_too_few_or_too_many_or_a_later_version_is_refused() {
    let held: Value = varied()[3].parse().unwrap();
    assert_eq!(decode::<Task>(&held.to_string()).unwrap().state, TaskState::NeedsYou);
    let edits: [fn(&mut Value); 3] = [
        |task| _ = task["record"].as_object_mut().unwrap().remove("hold"),
        |task| task["record"]["mood"] = json!(1),
        |task| task["version"] = json!(99),
    ];
    for edit in edits {
        let mut task = held.clone();
        edit(&mut task);
        assert!(decode::<Task>(&task.to_string()).is_err(), "{task}");
    }
}

#[test]
fn a_command_that_0_1_0_left_unanswered_is_read() {
    let work =
        json!({ "base": "a", "commit": "b", "changes": [], "unresolved": [], "set_aside": [] });
    let detach = json!({ "Detach": { "task": "a", "seen": 3, "work": work } });
    assert!(matches!(decode(&detach.to_string()), Ok(Command::Detach { work: Some(_), .. })));
    assert_eq!(decode::<Command>("\"Stop\"").unwrap(), Command::Stop);
}
