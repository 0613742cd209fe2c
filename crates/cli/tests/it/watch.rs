//! The full-screen view, panes and `attach`, in a real tmux.

use rota_script::Scenario;
use serde_json::json;

use crate::conformance::use_runner;
use crate::terminal::Terminal;
use crate::world::*;

const LONG: &str = "sleep 600";

#[test]
fn a_run_is_followed_messaged_approved_and_revised_from_its_own_view() {
    let gate = Gate::default();
    let opened = gate.holds("a");
    let tasks = json!([{ "id": "a", "brief": "Write 漢字.", "files": ["a.txt"] }, { "id": "b", "brief": "Then this.", "files": ["b.txt"], "after": ["a"] }]);
    let scenario = Scenario::new()
        .with(move |request| (request.turn() == 1).then(|| opened(request))?)
        .on("plan", [reply().plan("First try.", tasks.clone()), reply().plan("Second try.", tasks)])
        .on(
            "a",
            [
                reply().bash("echo 漢字 \u{1b}[2J"),
                reply().read("README.md"),
                writes("a"),
                reply().done("Add a"),
            ],
        )
        .on("b", [reply().bash(LONG), writes("b"), reply().done("Add b")])
        .on(
            "revise",
            [reply().bash("echo more >> a.txt").done("Add more"), reply().done("Add more")],
        );
    let mut world = World::new(scenario);
    use_runner(&mut world, "api", "");
    world.set("NO_COLOR", "1");
    let terminal = Terminal::open(&world, "run '広い goal'");
    terminal
        .shows("plan: plan")
        .shows("First try.")
        .keys(&["x"])
        .shows("What should change?")
        .line("Be brief");
    terminal
        .shows("Second try.")
        .shows("Write 漢字.")
        .keys(&["a"])
        .shows("Bash echo 漢字 \u{fffd}[2J")
        .shows("広い goal")
        .shows("of $20.00");
    lacks(&terminal.screen().replace("[39m", ""), "[3");

    terminal.keys(&["Down", "Enter"]).shows("a: transcript").shows("The plan expects a.txt");
    terminal
        .keys(&["m"])
        .shows("Message to a:")
        .line("MIND-THE-GAP")
        .shows("user to a: MIND-THE-GAP");
    gate.open();
    terminal.shows("landed as").keys(&["d"]).shows("+++ b/a.txt").keys(&["q"]).shows(LONG);
    has(&world.news("a", 2), "MIND-THE-GAP");

    terminal.keys(&["Down", "s"]).shows("Enter stops b").keys(&["Enter"]).shows("cancelled");
    world.wait_for_state("b", "cancelled");
    wait_until("its command has ended", || world.processes().is_empty());
    terminal.keys(&["Up", "v"]).shows("author of a").line("One more line").shows("Added `revise`");
    world.wait_for_state("revise", "done");
    terminal
        .keys(&["Down", "r"])
        .shows("Retry b")
        .keys(&["Enter"])
        .shows("Criteria:")
        .shows("Next: `rota diff`")
        .keys(&["q"])
        .shows("is ready")
        .shows("exit=0");
    assert_eq!((world.landed("a.txt").as_str(), world.landed("b.txt").as_str()), ("a\nmore", "b"));
}

#[test]
fn leaving_the_view_does_not_stop_the_run_and_ctrl_c_does() {
    let mut world = World::new(Scenario::new().on("a", [reply().bash(LONG)]));
    use_runner(&mut world, "api", "");
    let plan = world.plan(json!([{ "id": "a" }]));
    let terminal = Terminal::open(&world, &format!("run --plan {plan}"));
    terminal.shows("DOING").shows(LONG).keys(&["q"]).shows("the run goes on here");
    world.expect_task("a", "running", "");
    terminal.keys(&["C-c"]).shows("is stopped");
}

#[test]
fn watch_takes_a_waiting_run_on_and_gives_agents_panes() {
    let busy = |id: &str| [reply().bash(&format!("{LONG} # {id} at work"))];
    let mut world = World::new(writers(&["a"]).on("b", busy("b")).on("c", busy("c")));
    use_runner(&mut world, "api", "");
    let after = |id: &str| json!({ "id": id, "after": "a", "files": id });
    world.run(json!([{ "id": "a", "approve": true }, after("b"), after("c")]), &[]).expect(3);
    world.rota(&["watch"]).expect(2).says("needs a terminal");

    let terminal = Terminal::open(&world, "watch --panes");
    terminal.shows("Needs you").shows("ready for your approval").keys(&["a"]);
    let panes = || {
        terminal
            .tmux(&["list-panes", "-F", "#{pane_id}"])
            .lines()
            .map(|pane| terminal.tmux(&["capture-pane", "-pJ", "-S-", "-t", pane]))
            .collect::<Vec<_>>()
    };
    wait_until("each agent has a pane", || {
        ["b  Bash", "c  Bash"]
            .iter()
            .all(|text| panes().iter().skip(1).any(|pane| pane.contains(text)))
    });
    terminal.keys(&["s"]).line("all");
    world.wait_for_state("b", "paused");
    wait_until("they are closed", || terminal.tmux(&["list-panes"]).lines().count() == 1);
    terminal.shows("g go on").keys(&["q"]).shows("exit=0");
}

#[test]
fn the_person_takes_a_conversation_over_and_their_work_is_checked() {
    let replies = [
        reply().write("a.txt", "agent\n"),
        reply().bash(LONG),
        reply().say("HELLO-PERSON"),
        reply().done("Add a"),
    ];
    let world = World::new(
        Scenario::new()
            .with(|request| request.tools().is_empty().then(|| reply().say("A title")))
            .on("a", replies),
    );
    let rota = world.start(json!([{ "id": "a", "check": "grep person a.txt" }]), &[]);
    wait_until("the agent is at work", || {
        world.processes().iter().any(|(_, command)| command.starts_with("sleep"))
    });
    let folder = world.model.requests()[0].cwd();
    let known = json!({
        "hasCompletedOnboarding": true, "theme": "dark", "customApiKeyResponses": { "approved": [KEY[KEY.len() - 20..]] },
        "projects": { &folder: { "hasTrustDialogAccepted": true } },
    });
    world.write("../home/.claude.json", known.to_string());

    let terminal = Terminal::open(&world, "attach a");
    terminal.shows("❯");
    world.expect_task("a", "needs_you", "open in your Claude Code");
    world.rota(&["retry", "a"]).expect(2);
    terminal
        .keys(&["-l", "Use my words"])
        .shows("Use my words")
        .keys(&["Enter"])
        .shows("HELLO-PERSON");
    world.sh(&format!("echo person >> {folder}/a.txt"));
    terminal.keys(&["-l", "/exit"]).shows("/exit").keys(&["Enter"]).shows("exit=0");
    rota.wait().expect(0).says("check passed");
    assert_eq!(world.landed("a.txt"), "agent\nperson");
    let last = world.model.requests_of("a").pop().unwrap();
    ["Use my words", "The person has left"].iter().for_each(|text| has(&last.told(), text));
}

#[test]
fn a_second_press_approves_nothing_unseen_and_a_closed_terminal_stops_in_good_order() {
    let mut world = World::new(writers(&["a", "b"]).on("c", [reply().bash(LONG)]));
    use_runner(&mut world, "api", "");
    let task = |id: &str| json!({ "id": id, "files": format!("{id}.txt"), "approve": true });
    let plan = world.plan(json!([task("a"), task("b"), task("c")]));
    world.launch[0] = format!("exec {}", world.launch[0].display()).into();
    let terminal = Terminal::open(&world, &format!("run --plan {plan} --jobs 1"));
    terminal.shows("│ b  its result").shows(LONG).keys(&["a", "a"]).shows("has just moved to `b`");
    terminal.keys(&["s"]).line("everything").shows("Nothing was stopped");
    drop(terminal);
    world.launch[0] = env!("CARGO_BIN_EXE_rota").into();
    wait_until("the run has ended", || world.status()["state"] != "running");
    assert_eq!(world.status()["reason"], "it was stopped");
    world.expect_task("b", "needs_you", "approval");
}
