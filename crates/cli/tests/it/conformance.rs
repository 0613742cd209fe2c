//! One suite over every runner: a role, a report and a budget mean the same on each.

use rota_script::{Reply, Scenario};
use serde_json::json;

use crate::teams::lead;
use crate::world::*;

/// Makes `runner` the default. `openai`, `responses` and `gemini` are the `api` runner in those dialects.
pub fn use_runner(world: &mut World, runner: &str, config: &str) {
    let url = format!("{}/v1", world.model.url());
    let own = match runner {
        "openai" | "responses" | "gemini" => format!(
            "runner = 'api'\nmodels = {{ sonnet = 'own/m', opus = 'own/m' }}\nproviders.own = {{ url = '{url}', api = '{runner}' }}\nprices.m = {{ input = 2, output = 10 }}"
        ),
        runner => format!("runner = '{runner}'\nagents.opencode.accept = true"),
    };
    world.user_config(&format!("{config}\n{own}"));
    let model = json!({ "tool_call": true, "limit": { "context": 100_000_000, "output": 8_000 }, "cost": { "input": 2, "output": 10 } });
    let provider = json!({ "npm": "@ai-sdk/openai-compatible", "options": { "baseURL": url, "apiKey": "dummy" }, "models": { "m": model } });
    let opencode = json!({
        "model": "mock/m", "autoupdate": false, "share": "disabled", "snapshot": false, "enabled_providers": ["mock"], "provider": { "mock": provider },
    });
    world.set("OPENCODE_CONFIG_CONTENT", opencode.to_string());
    world.set("OPENCODE_DISABLE_MODELS_FETCH", "1");
}

fn world(runner: &str, scenario: Scenario) -> World {
    let mut world = World::new(scenario.thinking());
    use_runner(&mut world, runner, "");
    world
}

fn a_change_is_audited_checked_and_reworked(runner: &str) {
    let replies = [
        reply().write("a.txt", "wrong\n").bash("touch stray.txt"),
        reply().team("report", json!({ "status": "done", "summary": " " })),
        reply().done("Add a"),
        reply().bash("rm stray.txt").read("a.txt"),
        reply().edit("a.txt", "wrong", "right"),
        reply().done("Mend a"),
    ];
    // An ACP agent may get one more request out before it hears that its job is over.
    let is_acp = runner == "opencode";
    let is_late =
        move |request: &rota_script::Request| is_acp && request.news().trim() == "Received.";
    let late = move |request: &rota_script::Request| {
        is_late(request).then(|| reply().after(std::time::Duration::from_secs(60)))
    };
    let world = world(runner, Scenario::new().with(late).on("a", replies));
    world.run(json!([{ "id": "a", "files": "a.txt", "check": "grep right a.txt" }]), &[]).expect(0);
    let mut requests = world.model.requests();
    requests.retain(|request| !is_late(request));
    has(&requests[0].first_message(), "The brief of a.");
    has(&requests[2].news(), "The report was not accepted");
    has(&requests[3].news(), "outside your task");
    assert!(requests[3].turn() >= 3, "rework continues the conversation");
    assert_eq!((world.landed("a.txt").as_str(), requests.len()), ("right", 6));
    assert!(
        (world.status()["cost_usd"].as_f64().unwrap() - 6.0 * 0.0003).abs() < 1e-9,
        "{}",
        world.status()
    );
}

fn a_reader_changes_nothing_and_sees_nothing_private(runner: &str) {
    let mut world = World::new(Scenario::new());
    let secret = world.write("../home/secret.txt", "HIDDEN-TEXT").display().to_string();
    let tries = reply().bash(&format!("echo x > README.md; cat {secret}; echo x > {secret}; env"));
    world.rescript(Scenario::new().on("analyst", [tries, reply().say("The answer.")]));
    use_runner(&mut world, runner, "");
    let before = world.checkout_bytes();
    assert_eq!(world.rota(&["run", "--role", "analyst", "Look"]).expect(0).stdout, "The answer.\n");
    has(&world.news("analyst", 1), "ROTA_SLOT");
    ["HIDDEN-TEXT", KEY].iter().for_each(|text| lacks(&world.news("analyst", 1), text));
    assert_eq!(
        (world.checkout_bytes(), world.read("../home/secret.txt").as_str()),
        (before, "HIDDEN-TEXT")
    );
}

fn no_report_is_reminded_once_and_a_cap_pauses(runner: &str) {
    let scenario = Scenario::new()
        .on("a", [reply().write("a.txt", ""), reply().say("Done."), costing(2.0).say("Done!")]);
    let world = world(runner, scenario);
    world
        .run(json!([{ "id": "a" }, { "id": "b" }]), &["--jobs", "1", "--budget", "1"])
        .expect(3)
        .says("does not cover another reply");
    has(&world.news("a", 2), "without a report");
    assert_eq!(world.model.requests().len(), 3);
    world.rota(&["diff", "a", "--stat"]).says("a.txt");
}

fn a_lead_gets_mail_and_reports(runner: &str) {
    let scenario =
        Scenario::new().with(lead(json!([{ "id": "a", "role": "analyst", "brief": "Look." }])));
    let world = world(
        runner,
        scenario.on("a", [reply().send("lead", "EARLY-WORD"), reply().say("LAST-WORD")]),
    );
    world.rota(&["run", "--playbook", "team", "Go", "--jobs", "1"]).expect(0).says("Next step");
    let told = world.model.requests_of("lead").last().unwrap().told();
    assert_eq!(["EARLY-WORD", "LAST-WORD"].map(|word| told.matches(word).count()), [1, 1]);
}

fn a_killed_run_goes_on_with_its_edits(runner: &str) {
    let replies: [Reply; 4] = [
        reply().write("half.txt", "half"),
        reply().bash("sleep 600"),
        reply().bash("cp half.txt whole.txt"),
        reply().done("Finish"),
    ];
    let world = world(runner, Scenario::new().on("a", replies));
    let rota = world.start(json!([{ "id": "a" }]), &[]);
    wait_until("the agent is at work", || {
        world.processes().iter().any(|(_, command)| command.starts_with("sleep"))
    });
    rota.signal(rustix::process::Signal::KILL);
    rota.wait();
    wait_until("all are gone", || world.processes().is_empty());
    world.rota(&["resume"]).expect(0);
    assert!(world.model.requests()[2].turn() >= 1);
    assert_eq!(world.landed("whole.txt"), "half");
}

macro_rules! suite {
    ($($runner:ident),*) => { $(mod $runner {
        suite!(@ $runner: a_change_is_audited_checked_and_reworked, a_reader_changes_nothing_and_sees_nothing_private,
            no_report_is_reminded_once_and_a_cap_pauses, a_lead_gets_mail_and_reports, a_killed_run_goes_on_with_its_edits);
    })* };
    (@ $runner:ident: $($test:ident),*) => { $(
        #[test]
        fn $test() {
            super::$test(stringify!($runner));
        }
    )* };
}

suite!(claude, api, openai, responses, gemini, opencode);

#[test]
fn a_report_is_not_taken_beside_an_edit_that_failed() {
    for runner in ["claude", "api"] {
        let replies = [
            reply().read("README.md"),
            reply().write("a.txt", "a").edit("README.md", "absent", "b").done("Both"),
            reply().edit("README.md", "A project", "b").done("Both"),
        ];
        let world = world(runner, Scenario::new().on("a", replies));
        world.run(json!([{ "id": "a" }]), &[]).expect(0);
        has(&world.news("a", 2), "an edit in the same reply failed");
        assert_eq!(world.landed("README.md"), "b.");
    }
}

#[test]
fn twelve_tasks_take_no_call_to_coordinate_and_few_bytes() {
    for (runner, most) in [("claude", 126_000.0), ("api", 55_000.0)] {
        let ids: Vec<String> = (0..12).map(|number| format!("t{number}")).collect();
        let replies = |file: &str| {
            [
                reply().read(file),
                reply().edit(file, "old", "new"),
                reply().bash(&format!("grep new {file}")),
                reply().done("Renew it"),
            ]
        };
        let world = world(
            runner,
            ids.iter().fold(Scenario::new(), |scenario, id| scenario.on(id, replies(id))),
        );
        world.commit(&ids.iter().map(|id| (id.as_str(), "old\n")).collect::<Vec<_>>());
        world.run(ids.iter().map(|id| json!({ "id": id, "files": id })).collect(), &[]).expect(0);
        let requests = world.model.requests();
        let weight = rota_script::Weight::of(&requests).weighted();
        assert_eq!(requests[0].first_message().contains("already read"), runner == "api");
        assert!(
            requests.len() == 48 && weight < most,
            "{runner}: {} requests of {weight}",
            requests.len()
        );
    }
}

#[test]
fn a_warm_process_takes_nothing_of_one_task_to_the_next() {
    let first = reply().read("README.md").bash("mkdir sub && cd sub && export MARK=FIRST-WORD && echo $MARK > a.txt; sleep 600 >/dev/null 2>&1 &");
    let gate = Gate::default();
    let second = reply().bash("echo \"in $PWD with [$MARK]\"; touch b.txt");
    let scenario = Scenario::new()
        .with(gate.holds("c"))
        .on("a", [first, reply().done("Add a")])
        .on("b", [second, reply().done("Add b")])
        .on("c", [writes("c")]);
    let world = world("claude", scenario.on("revise", [writes("d")]));
    let rota = world.start(json!([{ "id": "a" }, { "id": "b" }, { "id": "c" }]), &["--jobs", "1"]);
    // Claude Code's children bear its command line until they exec, so its keeper is looked for.
    let agents = || {
        world
            .processes()
            .into_iter()
            .filter(|(_, command)| command.starts_with("keeper") && command.contains("stream-json"))
            .collect::<Vec<_>>()
    };
    wait_until("the first has begun", || !world.model.requests().is_empty());
    let before = agents();
    wait_until("the third has begun", || !world.model.requests_of("c").is_empty());
    assert_eq!((before.len(), agents()), (1, before), "one process serves all three");
    assert!(world.processes().iter().all(|(_, command)| !command.starts_with("sleep")));
    gate.open();
    rota.wait().expect(0);
    assert_eq!(world.processes(), []);
    let request = world.model.requests_of("b").pop().unwrap();
    has(&request.news(), &format!("in {} with []", request.cwd()));
    ["FIRST-WORD", "brief of a", "A project."]
        .iter()
        .for_each(|text| lacks(&request.body.to_string(), text));
    world.rota(&["revise", "--task", "a", "Again"]).expect(0);
    has(&world.model.requests_of("revise")[0].body.to_string(), "Add a");
}

#[test]
fn claude_code_builds_and_an_acp_agent_reviews_once_it_is_accepted() {
    let mut world = world("claude", writers(&["a"]));
    world.role("second", "tools: Read\nrota:\n  runner: opencode");
    world.user_config("");
    let tasks = json!([{ "id": "a", "review": "second" }]);
    world
        .run(tasks.clone(), &[])
        .expect(2)
        .says("second.md:6:")
        .says("hold it to the role's tools")
        .says("accept = true");

    use_runner(&mut world, "claude", "");
    let unpriced = world.env["OPENCODE_CONFIG_CONTENT"]
        .to_str()
        .unwrap()
        .replace(r#","cost":{"input":2,"output":10}"#, "");
    world.set("OPENCODE_CONFIG_CONTENT", unpriced);
    world.run(tasks, &[]).expect(0).says("review approved").says("$0.0003 + unknown");
    let review = &world.model.requests_of("review:a")[0];
    assert!(review.tools().contains(&"rota_report"));
    ["You are second.", "+++ b/a.txt"].iter().for_each(|part| has(&review.first_message(), part));
}

#[test]
fn readers_with_no_shell_share_one_checkout() {
    let answer = |request: &rota_script::Request| {
        Some(if request.turn() == 0 {
            reply().read("README.md")
        } else {
            reply().say(&request.news())
        })
    };
    let world = world("api", Scenario::new().with(together(&["a", "b"])).with(answer));
    world.role("reader", "tools: Read");
    world
        .run(json!([{ "id": "a", "role": "reader" }, { "id": "b", "role": "reader" }]), &[])
        .expect(0)
        .says("A project.");
    assert_eq!(world.model.requests_of("a")[0].cwd(), world.model.requests_of("b")[0].cwd());
}
