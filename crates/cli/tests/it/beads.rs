//! Running an epic of Beads, from its file and through a stand-in for `bd`.

use rota_script::Scenario;
use serde_json::{Value, json};

use crate::world::*;

fn bead(id: &str, status: &str, edges: &[(&str, &str)]) -> String {
    let edges: Vec<Value> = edges
        .iter()
        .map(|(kind, other)| json!({ "issue_id": id, "depends_on_id": other, "type": kind }))
        .collect();
    json!({ "id": id, "title": format!("Title of {id}"), "description": format!("Text of {id}"), "status": status, "priority": 2, "dependencies": edges }).to_string() + "\r\n"
}

#[test]
fn an_epics_open_beads_become_tasks() {
    let beads = [
        bead("my.app-e", "open", &[]),
        bead(
            "last",
            "open",
            &[
                ("parent-child", "my.app-e"),
                ("blocks", "group"),
                ("blocks", "shut"),
                ("relates-to", "far"),
            ],
        ),
        bead("group", "open", &[("parent_child", "my.app-e")]),
        bead("my.app-e.1.1", "in_progress", &[("parent-child", "group")]),
        bead("shut", "closed", &[("parent-child", "my.app-e")]),
        bead("held", "open", &[("parent-child", "my.app-e"), ("blocks", "far")]),
        bead("far", "open", &[]),
        bead("my.app-e.9", "open", &[]),
    ];
    let world = World::new(writers(&["my.app-e.1.1", "last", "held"]));
    world.commit(&[(".beads/issues.jsonl", &beads.concat())]);
    world.rota(&["run", "--beads", "my.app-f"]).expect(2).says("did you mean `my.app-e`");
    world.rota(&["run", "--beads", "my.app-e"]).expect(3).says("rota retry held");
    world.expect_task("held", "blocked", "blocked by far, outside the epic");
    assert_eq!(world.landed_tasks(), ["my.app-e.1.1", "last"]);
    has(&world.news("last", 0), "Title of last\n\nText of last");
    world.rota(&["retry", "held"]).expect(0);
    world.rota(&["resume"]).expect(0);
}

#[test]
fn a_gate_and_a_lost_claim_hold_their_tasks_until_beads_lets_them_go() {
    let (gate, child) = (Gate::default(), ("parent-child", "epic"));
    let scenario: Scenario =
        writers(&["first", "second", "taken", "gated"]).with(gate.holds("first"));
    let mut world = World::new(scenario);
    let path = world.env["PATH"].display().to_string();
    world.write("../bin/bd", format!("#!/bin/sh\nexec {:?} \"$@\"", tools().join("bd.mjs")));
    world.set("PATH", format!("{}/bin:{path}", world.top.display()));
    world.commit(&[(".gitignore", "beads.jsonl\nbd.log\n")]);
    let beads = [
        bead("epic", "open", &[]),
        bead("group", "open", &[child]),
        bead("first", "open", &[("parent-child", "group")]),
        bead("second", "open", &[child, ("blocks", "group")]),
        bead("taken", "open", &[child, ("blocks", "second")]),
        bead("approval", "open", &[child]).replacen('{', r#"{"issue_type":"gate","#, 1),
        bead("gated", "open", &[child, ("blocks", "approval")]),
    ];
    world.write("beads.jsonl", beads.concat());
    let run = world.spawn(&["run", "--beads", "epic", "--runner=api"]);
    wait_until("`first` is at work", || !world.model.requests().is_empty());
    world.sh("bd --actor colleague update taken --claim");
    gate.open();
    run.wait().expect(3);
    world.expect_task("taken", "blocked", "claimed by colleague");
    world.expect_task("gated", "blocked", "the gate approval");
    assert!(world.model.requests_of("taken").is_empty());
    let actor = format!("rota-{} ", world.status()["run"].as_str().unwrap());
    let told = |world: &World| {
        world
            .read("bd.log")
            .lines()
            .filter_map(|line| line.strip_prefix(&actor))
            .collect::<Vec<_>>()
            .join(", ")
    };
    assert_eq!(told(&world), "update first, close first, close group, update second, close second");

    world.rota(&["resume"]).expect(3);
    world.sh("bd --actor colleague close approval; bd --actor colleague update taken --status open --assignee ''");
    world.rota(&["resume"]).expect(0);
    ["close gated", "close taken"].iter().for_each(|step| has(&told(&world), step));
    ["approval", "epic"].iter().for_each(|bead| lacks(&told(&world), bead));
}
