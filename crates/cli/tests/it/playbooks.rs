//! Each built-in playbook from end to end, and Beads.

use rota_script::{Reply, Scenario};
use serde_json::{Value, json};

use crate::memory::{fetch, page};
use crate::sandbox::Server;
use crate::world::*;

fn play(world: &World, name: &str, rest: &[&str]) -> Ran {
    world.rota(&[&["run", "--playbook", name], rest].concat())
}

pub fn rules(verdict: &str, evidence: Value) -> Reply {
    reply().team("report", json!({ "summary": "Judged.", "claims": [{ "claim": "It holds", "verdict": verdict, "why": "Seen.", "evidence": [evidence] }] }))
}

pub fn researched(text: &str, evidence: Value) -> Reply {
    let sources: Vec<&Value> = evidence.get("url").into_iter().collect();
    reply().team("report", json!({ "question": "Is it so?", "sources": sources, "findings": [{ "text": text, "evidence": [evidence] }], "verdict": "It is." }))
}

fn readme() -> Value {
    json!({ "file": "README.md", "line": 1, "quote": "A project." })
}

#[test]
fn recon_answers_questions_side_by_side_on_one_page() {
    let scenario = Scenario::new().with(together(&["question-1", "question-2"]));
    let world = World::new(
        scenario
            .on("question-1", [reply().say("In {cwd}/new.rs:1.")])
            .on("question-2", [reply().say("none")]),
    );
    world.write("new.rs", "uncommitted");
    let ran = play(&world, "recon", &["Where is main? Is there a cache?"]).expect(0);
    assert_eq!(
        ran.stdout,
        "## question-1: Where is main?\n\nIn new.rs:1.\n\n## question-2: Is there a cache?\n\nnone\n"
    );
    play(&world, "recon", &[]).expect(2).says("needs a goal");
    play(&world, "recon", &["Why?", "--files", "src"]).expect(2).says("leave `--files` out");
    play(&world, "recon", &["Why", "not"]).expect(2).says("needs quotes");
    play(&world, "review", &["--dry-run"]).expect(0).says("to your files, in new.rs");
    world.commit(&[]);
    play(&world, "review", &["faet"]).expect(2).says("`faet` is no branch");
    play(&world, "reconn", &["x"]).expect(2).says("did you mean `recon`");
}

#[test]
fn sweep_gives_each_file_to_one_scout() {
    let world = World::new(Scenario::new().with(|_| Some(reply().say("none"))));
    (0..45).for_each(|n| drop(world.write(&format!("src/f{n}.rs"), "")));
    play(&world, "sweep", &["Any unwrap?", "--files", "src/*.rs"]).expect(0);
    let briefs: String =
        world.model.requests().iter().map(|request| request.first_message()).collect();
    assert_eq!((world.model.requests().len(), briefs.matches("\n- src/f").count()), (3, 45));
    lacks(&briefs, "README");
}

#[test]
fn review_merges_its_angles_and_gates() {
    let objects = || reply().require("a.rs", 1, "This overflows.");
    let scenario = Scenario::new().on("correctness", [objects()]).on("security", [objects()]);
    let mut world = World::new(scenario.on("tests", [reply().approve()]));
    play(&world, "review", &[]).expect(0).says("no changes");
    world.write("a.rs", "uncommitted\n");
    let before = world.checkout_bytes();
    assert_eq!(
        play(&world, "review", &[])
            .expect(1)
            .stdout
            .matches("- [Required] a.rs:1: This overflows.")
            .count(),
        1
    );
    has(&world.news("tests", 0), "+uncommitted");
    assert_eq!(world.checkout_bytes(), before);

    world.sh("git switch -qc topic; git add .; git commit -qm A; echo second > b.rs; git add .; git commit -qm B");
    let cases: [(&str, &[&str], bool); 4] = [
        ("topic", &[], true),
        ("topic", &["main"], true),
        ("main", &["topic"], true),
        ("main", &["--diff", "topic~..topic"], false),
    ];
    for (branch, target, has_first) in cases {
        world.git(&["switch", "-q", branch]);
        world.rescript(Scenario::new().with(|_| Some(reply().approve())));
        play(&world, "review", target).expect(0);
        let message = world.news("tests", 0);
        assert_eq!(
            (message.contains("+uncommitted"), message.contains("+second")),
            (has_first, true),
            "{target:?}"
        );
    }
}

#[test]
fn refute_exits_1_unless_the_claim_is_confirmed_by_true_evidence() {
    let invented = || rules("confirmed", json!({ "file": "README.md", "quote": "It is proven." }));
    let world = World::new(Scenario::new().on(
        "refute",
        [rules("confirmed", readme()), rules("refuted", readme()), invented(), invented()],
    ));
    world.commit(&[("CLAUDE.md", "HOUSE-STYLE")]);
    world.write("a.rs", "code\n");
    play(&world, "refute", &["It never panics"])
        .expect(0)
        .says("- [confirmed] It holds: Seen.\n  - README.md:1: \"A project.\"");
    play(&world, "refute", &["It never panics"]).expect(1).says("[refuted]");
    play(&world, "refute", &["It never panics"])
        .expect(1)
        .says("[unverified]")
        .says("(unverified)");
    has(&world.news("refute", 3), "README.md does not say \"It is proven.\"");
    lacks(&world.model.requests()[0].body.to_string(), "HOUSE-STYLE");
}

#[test]
fn audit_deps_audits_each_new_or_bumped_dependency() {
    let world = World::new(
        Scenario::new()
            .on("dependency-1", [rules("accept", readme())])
            .on("dependency-2", [rules("reject", readme())]),
    );
    world.commit(&[("package.json", r#"{"dependencies":{"a":"1.0.0","same":"1"}}"#)]);
    world.write("notes.txt", "");
    play(&world, "audit-deps", &[]).expect(0).says("no dependency");
    world.write("package.json", r#"{"dependencies":{"a":"2.0.0","lodahs":"1.0.0","same":"1"}}"#);
    play(&world, "audit-deps", &[])
        .expect(1)
        .says("a 2.0.0 (was 1.0.0, in package.json)")
        .says("lodahs 1.0.0 (new")
        .says("[reject]");
}

#[test]
fn debug_has_investigators_challenge_each_other_before_a_judge() {
    let scenario = Scenario::new().on("judge", [rules("confirmed", readme())]);
    let world = World::new(scenario.with(|request| {
        (request.agent() != "judge").then(|| reply().say(&format!("VIEW of {}", request.agent())))
    }));
    play(&world, "debug", &["It hangs"]).expect(0).says("[confirmed]");
    let challenge = &world.model.requests_of("challenge-2")[0];
    has(&challenge.first_message(), "an input or state");
    ["VIEW of investigate-1", "VIEW of investigate-3"]
        .iter()
        .for_each(|view| has(&challenge.news(), view));
    has(&world.news("judge", 0), "VIEW of challenge-3");
}

#[test]
fn research_has_a_researcher_for_each_source_and_passes_on_only_what_was_fetched() {
    let server = Server::answering(|_| page("Tea is <i>hot</i>."));
    let url = |path: &str| format!("http://127.0.0.1:{}{path}", server.port);
    let (true_one, false_one) =
        (json!({ "url": url("/a"), "quote": "Tea is hot" }), json!({ "url": url("/b") }));
    let scenario = Scenario::new()
        .on(
            "source-1",
            [
                fetch(reply(), &server, "/a").send("all", "It says hot."),
                researched("Hot.", true_one.clone()),
            ],
        )
        .on("source-2", [researched("Cold.", false_one.clone()), researched("Cold.", false_one)])
        .on("synthesis", [researched("Hot, by the one source that was read.", true_one)]);
    let world = World::new(scenario);
    world.user_config(&format!("services = 'localhost:{}'", server.port));
    let ran = play(
        &world,
        "research",
        &[&format!("Is tea hot? See {} and {}.", url("/a"), url("/b")), "--jobs", "1"],
    )
    .expect(0);
    lacks(&ran.says("**Verdict:** It is.").stdout, "unverified");
    has(&world.news("source-2", 0), "> It says hot.");
    has(&world.news("source-2", 1), "was never fetched");
    has(&world.news("synthesis", 0), &format!("{} (unverified)", url("/b")));
}

#[test]
fn draft_is_researched_written_reviewed_and_audited() {
    let (path, text) = ("drafts/post/tea.md", "---\ntitle: Tea\n---\nTea is hot.\n");
    let scenario = Scenario::new()
        .on("research", [researched("Tea is hot.", readme())])
        .on(
            "draft",
            [
                reply().write(path, "Tea is hot.\n").done("Draft a post on tea"),
                reply().read(path),
                reply().write(path, text).done("Add front matter"),
            ],
        )
        .on("audit", [rules("verified", readme())]);
    let world = World::new(scenario);
    let ran = play(&world, "draft", &["A post on tea"]).expect(0);
    assert!(ran.stdout.starts_with("1 verified, 0 refuted, 0 unverified."), "{}", ran.stdout);
    has(&world.news("draft", 1), "tea.md has no front matter");
    has(&world.news("audit", 0), "+title: Tea");
    assert_eq!(
        (world.landed_files(), world.model.requests_of("review:draft").len()),
        (vec![path.to_owned()], 1)
    );
}

#[test]
fn tidy_archives_and_deletes_only_from_an_archive() {
    let (moves, deletes) = (
        |reply: Reply, from: &str, to: &str| reply.team("move", json!({ "from": from, "to": to })),
        |reply: Reply, path: &str| reply.team("delete", json!({ "path": path })),
    );
    let oversteps = moves(
        moves(deletes(reply(), "drafts/post/keep.md"), "README.md", "drafts/x.md"),
        "drafts/post/old.md",
        "drafts/post/keep.md",
    );
    let tidies = deletes(
        moves(reply(), "drafts/post/old.md", "drafts/.archive-2/post/old.md"),
        "drafts/.archive-1/older.md",
    );
    let world = World::new(
        Scenario::new().on("tidy", [oversteps.bash("rm -r drafts"), tidies.done("Archive old.md")]),
    );
    world.commit(&[
        ("drafts/post/keep.md", "keep"),
        ("drafts/post/old.md", "old"),
        ("drafts/.archive-1/older.md", "older"),
    ]);
    play(&world, "tidy", &[]).expect(0);
    assert_eq!(refused(&world.results("tidy")), [true; 4]);
    assert_eq!(
        world.git(&["ls-tree", "-r", "--name-only", &world.branch(), "drafts"]),
        "drafts/.archive-2/post/old.md\ndrafts/post/keep.md"
    );
}

#[test]
fn a_projects_playbook_overrides_a_built_in_one_and_can_have_its_own_contract() {
    let reports = [
        reply().team("report", json!({ "score": "high" })),
        reply().team("report", json!({ "tags": ["b", "a"], "score": 3 })),
    ];
    let world = World::new(Scenario::new().on("question-1", reports));
    let text = world.rota(&["playbooks", "recon"]).expect(0).stdout;
    world.write(".rota/playbooks/recon.yaml", text.replace("scout", "rater"));
    world.write(".rota/config.toml", "[contracts]\nrating = 'rating.json'");
    world.write(
        ".rota/rating.json",
        r#"{"type":"object","properties":{"score":{"type":"integer"}},"required":["score"]}"#,
    );
    world.role("rater", "tools: Read\nrota:\n  report: rating");
    assert_eq!(
        world.rota(&["playbooks"]).says(".rota/playbooks/recon.yaml").stdout.lines().count(),
        11
    );
    assert_eq!(
        play(&world, "recon", &["Rate it"]).expect(0).stdout,
        "**score:** 3\n\n**tags**\n- b\n- a\n"
    );
    has(&world.news("question-1", 1), "at `/score`");
}
