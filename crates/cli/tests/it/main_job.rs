//! From a goal to a branch.

use rota_script::Scenario;
use serde_json::{Value, json};

use crate::world::*;

pub const MANIFEST: &str = "[package]\nname = \"calc\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";

/// Four modules, of which `add` first fails its check. `div` is for the caller to script.
pub fn arithmetic() -> Scenario {
    let task = |id: &str, after: &[&str], files: &[&str]| json!({ "id": id, "brief": format!("Brief of {id}."), "after": after, "files": files });
    let tasks = json!([
        task("modules", &[], &["src/lib.rs", "src/add.rs", "src/div.rs"]),
        task("add", &["modules"], &["src/add.rs"]),
        task("div", &["modules"], &["src/div.rs", "src/div.md"]),
        task("mean", &["add", "div"], &["src/mean.rs", "src/lib.rs"]),
    ]);
    let add = "pub fn add(a: i32, b: i32) -> i32 { a - b }\n#[test]\nfn adds() { assert_eq!(add(2, 3), 5); }\n";
    let mean = "pub fn mean(a: i32, b: i32) -> Option<i32> { crate::div::div(crate::add::add(a, b), 2) }\n\
                #[test]\nfn means() { assert_eq!(mean(2, 4), Some(3)); }\n";
    Scenario::new()
        .with(together(&["add", "div"]))
        .on("plan", [reply().read("src/lib.rs"), reply().plan("Arithmetic, a module each.", tasks)])
        .on("modules", [reply().bash("printf 'pub mod add;\\npub mod div;\\n' > src/lib.rs; touch src/add.rs src/div.rs").done("Declare the modules")])
        .on("add", [reply().bash(&format!("echo '{add}' > src/add.rs")).done("Add addition")])
        .on("add", [reply().read("src/add.rs"), reply().edit("src/add.rs", "a - b", "a + b").done("Fix the sign")])
        .on("review:div", [reply().require("src/div.rs", 1, "Division by zero panics.")])
        .on("mean", [reply().write("src/mean.rs", mean).bash("echo 'pub mod mean;' >> src/lib.rs && cargo test").done("Add the mean")])
}

#[test]
fn a_goal_becomes_a_checked_and_reviewed_branch() {
    let scenario = arithmetic()
        .on(
            "div",
            [reply()
                .say("My private reasoning.")
                .bash(
                    "echo 'pub fn div(a: i32, b: i32) -> Option<i32> { Some(a / b) }' > src/div.rs",
                )
                .done("Add division")],
        )
        .on(
            "div",
            [reply()
                .bash("sed -i 's|Some(a / b)|a.checked_div(b)|' src/div.rs")
                .done("Return None for zero")],
        );
    let world = World::new(scenario);
    world.commit(&[("Cargo.toml", MANIFEST), ("src/lib.rs", "\n"), (".gitignore", "/target\n")]);
    world.sh("echo staged >> README.md; git add README.md; echo '// dirty' >> src/lib.rs; echo new > notes.txt");
    let (before, head) = (world.checkout_bytes(), world.git(&["rev-parse", "HEAD"]));

    let ran = world.rota(&["run", "Add arithmetic", "--yes"]).expect(0);
    ran.says("Branch rota/add-arithmetic is ready: 4 files")
        .says("left out: README.md, src/lib.rs, notes.txt")
        .says("after 1 rework");

    assert_eq!(world.checkout_bytes(), before);
    assert_eq!(world.git(&["rev-parse", "rota/add-arithmetic~4"]), head);
    let landed = world.landed_tasks();
    assert_eq!((landed.len(), landed[0].as_str(), landed[3].as_str()), (4, "modules", "mean"));
    has(
        &world.sh("git clone -q -b rota/add-arithmetic . ../clone; cd ../clone; cargo test 2>&1"),
        "2 passed",
    );
    has(&world.landed("src/div.rs"), "checked_div");

    // Failures and findings go back into the author's own conversation.
    has(&world.news("add", 1), "left: -1");
    has(&world.news("div", 1), "- [Required] src/div.rs:1: Division by zero panics.");
    assert_eq!(world.model.requests_of("div")[1].turn(), 1);
    // Each review is fresh, and has the diff and the claim, but no reasoning and no other brief.
    let reviews = world.model.requests_of("review:div");
    assert_eq!(reviews.iter().map(|request| request.turn()).collect::<Vec<_>>(), [0, 0]);
    ["+pub fn div", "Brief of div.", "Add division", "- mean: src/mean.rs"]
        .iter()
        .for_each(|part| has(&reviews[0].first_message(), part));
    ["private reasoning", "Brief of add."]
        .iter()
        .for_each(|part| lacks(&reviews[0].body.to_string(), part));
    assert_eq!(world.model.requests_of("review:add").len(), 1, "a red change is not reviewed");
    has(&world.news("mean", 0), "Add addition");
    // A report ends its job: 2 + 1 + 3 + 2 + 1 replies, 5 reviews and the acceptance.
    let requests = world.model.requests();
    assert_eq!(requests.len(), 15);
    assert_eq!(
        (requests[0].model(), requests[2].model()),
        ("claude-opus-5-6", "claude-sonnet-5-6")
    );

    let status = world.status();
    assert!((status["cost_usd"].as_f64().unwrap() - (2.0 * 0.0006 + 13.0 * 0.0003)).abs() < 1e-9);
    let handoff =
        |name: &str| world.read(&format!("{}/{name}", status["folder"].as_str().unwrap()));
    has(&handoff("plan.md"), "Brief of mean.");
    ["- src/add.rs (+4 -0)", "`cargo test` passed"]
        .iter()
        .for_each(|part| has(&handoff("tasks/add/done.md"), part));
    ["Round 1: changes requested", "Round 2: approved"]
        .iter()
        .for_each(|part| has(&handoff("tasks/div/review.md"), part));
    world.rota(&["diff"]).expect(0).says("+pub mod mean;");
    world.rota(&["log"]).expect(0).says("add  sent back: `cargo test` failed");
    let receipt = world.rota(&["log", "div"]).expect(0);
    receipt
        .says("approved by  reviewer")
        .says("+pub fn div")
        .says("test result: ok")
        .says("$0.0012");
    assert_eq!(world.rota(&["resume", "--json"]).expect(0).json()["state"], "done");
}

fn plan_of(files: &[&str]) -> Value {
    json!([{ "id": "a", "brief": "Write the files.", "files": files }])
}

fn touches(files: &[&str]) -> rota_script::Reply {
    reply()
        .bash(&format!("mkdir -p x y; for f in {}; do echo 1 > $f; done", files.join(" ")))
        .done("Add files")
}

#[test]
fn a_plan_waits_for_approval_and_can_be_sent_back() {
    let scenario = writers(&["a"]).on(
        "plan",
        [
            reply().plan("First try.", plan_of(&["b.txt"])),
            reply().plan("Second try.", plan_of(&["a.txt"])),
        ],
    );
    let world = World::new(scenario);
    let ran =
        world.rota(&["run", "A goal with {{ braces }}: and /clear", "--check", "true"]).expect(3);
    ran.says("1 task, 1 file, check `true`, about $")
        .says("b.txt")
        .says("a reviewer runs the result")
        .says("rota approve plan");
    has(&world.news("plan", 0), "A goal with {{ braces }}: and /clear");

    world.rota(&["reject", "Call it a.txt"]).expect(0);
    world.rota(&["resume"]).expect(3).says("Second try.");
    has(&world.news("plan", 1), "Call it a.txt");
    assert!(world.model.requests_of("a").is_empty());

    world.rota(&["approve", "--review", "independent"]).expect(0).says("rota resume");
    world.rota(&["resume"]).expect(0);
    assert_eq!(world.model.requests_of("review:a").len(), 1);
    world.rota(&["approve"]).expect(2).says("nothing is waiting");
}

#[test]
fn a_plan_can_be_edited_and_a_bad_edit_is_kept() {
    let mut world =
        World::new(writers(&["a"]).on("plan", [reply().plan("A plan.", plan_of(&["b.txt"]))]));
    world.rota(&["run", "A goal"]).expect(3);
    world.set("EDITOR", "sed -i -e s/b.txt/a.txt/ -e s/builder/bilder/");
    world
        .rota(&["approve", "--edit"])
        .expect(2)
        .says("unknown role `bilder`")
        .says("did you mean `builder`");
    world.set("EDITOR", "sed -i s/bilder/builder/");
    world.rota(&["approve", "--edit"]).expect(0);
    world.rota(&["resume"]).expect(0).says("unchecked");
    assert_eq!(world.landed_files(), ["a.txt"]);
}

#[test]
fn a_small_plan_is_reread_by_its_builder() {
    let files = ["a.txt", "b.txt"];
    let world = World::new(
        Scenario::new()
            .on("plan", [reply().plan("A plan.", plan_of(&files))])
            .on("a", [touches(&files), reply().done("Add files")]),
    );
    world
        .rota(&["run", "A goal", "--yes", "--check", "true", "--review", "self"])
        .expect(0)
        .says("re-read by its author");
    has(&world.news("a", 1), "+++ b/b.txt");
    assert_eq!(world.model.requests().len(), 3);
}

#[test]
fn solo_and_role_skip_planning() {
    let world = World::new(
        writers(&["builder"])
            .on("scribe", [reply().read("draft.txt"), reply().say("It says \u{1b}[31mhello.")]),
    );
    world.rota(&["run", "--solo", "Write a file"]).expect(0).says("review approved");
    world.role("scribe", "tools: Read");
    world.write("draft.txt", "uncommitted hello");
    assert_eq!(
        world.rota(&["run", "--role", "scribe", "What does it say?"]).expect(0).stdout,
        "It says \u{fffd}[31mhello.\n"
    );
    has(&world.news("scribe", 1), "uncommitted hello");
    assert_eq!(own_tools(&world.model.requests_of("scribe")[0]), ["Read"]);
    assert_eq!(world.git(&["branch", "--list", "rota/*"]).trim(), "rota/write-a-file");
}

#[test]
fn saying_so_does_not_make_a_task_done() {
    let scenario = writers(&["fine"])
        .on(
            "mute",
            [reply().write("mute.txt", "half"), reply().say("Done!"), reply().say("Really done!")],
        )
        .on("idle", [reply().done("Nothing")])
        .on(
            "stuck",
            [reply().team("report", json!({ "status": "blocked", "summary": "The API is gone." }))],
        )
        .on("red", [writes("red"), reply().done("Again"), reply().done("And again")]);
    let world = World::new(scenario);
    let tasks = json!([
        { "id": "mute" }, { "id": "idle" }, { "id": "stuck" }, { "id": "red", "check": "false" },
        { "id": "later", "after": "idle" }, { "id": "fine" },
    ]);
    assert_eq!(world.run(tasks, &["--json"]).expect(3).json()["state"], "needs_you");
    world.expect_task("mute", "failed", "without a report");
    world.expect_task("idle", "failed", "changed no file");
    world.expect_task("stuck", "needs_you", "The API is gone.");
    world.expect_task("red", "needs_you", "after 3 failed checks");
    world.expect_task("later", "blocked", "`idle`");
    assert_eq!(world.landed_files(), ["fine.txt"]);
    world.rota(&["diff", "mute"]).expect(0).says("+half");
    world.rota(&["approve", "red"]).expect(2).says("rota retry red");
    world.rota(&["merge"]).expect(1).says("--partial");
}

#[test]
fn an_invalid_report_is_answered_and_calls_after_a_report_count() {
    let replies = [
        reply().team("report", json!({ "status": "finished", "summary": "x" })),
        reply().done("Add a").write("a.txt", "late"),
    ];
    let world = World::new(Scenario::new().on("a", replies));
    world.run(json!([{ "id": "a" }]), &[]).expect(0);
    has(&world.news("a", 1), "unknown variant `finished`");
    assert_eq!((world.landed("a.txt").as_str(), world.model.requests().len()), ("late", 2));
}

#[test]
fn a_task_can_carry_on_a_conversation() {
    let world = World::new(writers(&["a", "b"]));
    world.run(json!([{ "id": "a" }, { "id": "b", "continues": "a" }]), &[]).expect(0);
    let request = &world.model.requests_of("b")[0];
    has(&request.first_message(), "The brief of a.");
    has(&request.news(), "The brief of b.");
}

#[test]
fn bad_plans_are_refused_before_any_model_call() {
    let world = World::new(Scenario::new());
    let cases = [
        ("tasks:\n- id: a\n  breif: x\n", "p.yaml:3: unknown key `breif`", "`brief`"),
        (
            "tasks:\n- id: a\n  brief: x\n  role: buidler\n",
            "p.yaml:4: unknown role `buidler`",
            "`builder`",
        ),
    ];
    for (text, error, nearest) in cases {
        world.write("p.yaml", text);
        world
            .rota(&["run", "--plan", "p.yaml"])
            .expect(2)
            .says(error)
            .says(&format!("did you mean {nearest}"));
    }
    world.rota(&["run", "--plan", "missing.yaml"]).expect(2).says("missing.yaml: cannot be read");
    world.rota(&["run", " "]).expect(2).says("the goal is empty");

    let utf16: Vec<u8> = "\u{feff}tasks:\r\n- id: 7\r\n  brief: café\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    world.write("p.yaml", utf16);
    world.rota(&["run", "--plan", "p.yaml", "--dry-run"]).expect(0).says("café").says("about $");
    assert_eq!(
        world.rota(&["run", "--plan", "p.yaml", "--dry-run", "--json"]).expect(0).json()["tasks"]
            [0]["id"],
        "7"
    );
    assert!(world.model.requests().is_empty());
    world.rota(&["status"]).expect(2).says("there is no run");
}
