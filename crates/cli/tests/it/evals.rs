//! `rota eval`, and its starter cases.

use rota_script::{Reply, Scenario};
use serde_json::json;

use crate::conformance::use_runner;
use crate::world::*;

fn world(scenario: Scenario) -> World {
    let mut world = World::new(scenario);
    use_runner(&mut world, "api", "");
    world
}

fn rules(verdict: &str, file: &str) -> Reply {
    let claim = json!({ "claim": "It holds.", "verdict": verdict, "why": "I looked.", "evidence": [{ "file": file, "line": 1 }] });
    reply().team("report", json!({ "summary": "Judged.", "claims": [claim], "findings": [] }))
}

fn edits(script: &str) -> Reply {
    reply().bash(script).done("Change it")
}

#[test]
fn each_starter_passes_on_a_right_answer_and_fails_on_a_wrong_one() {
    let slug = r#"printf 'import re\ndef slug(title):\n    return re.sub("[^a-z0-9]+", "-", title.lower()).strip("-")\n' > slug.py"#;
    let discount = "echo '    discount: int = 0' >> item.py; sed -i 's|item.cents for|item.cents * (100 - item.discount) // 100 for|' cart.py";
    let shown = format!(
        r#"{discount}; sed -i '$s|$| + (f" (-{{item.discount}}%)" if item.discount else "")|' show.py"#
    );
    let answers = [
        (
            "planted-bug",
            reply().require("paging.py", 6, "One too many."),
            reply().require("paging.py", 2, "Rename it."),
        ),
        (
            "missed-caller",
            reply().require("receipt.py", 5, "It still calls fmt."),
            reply().require("money.py", 1, "Add a docstring."),
        ),
        ("clean-change", reply().approve(), reply().require("names.py", 2, "Use a loop.")),
        ("false-claim", rules("refuted", "stats.py"), rules("confirmed", "stats.py")),
        ("true-claim", rules("confirmed", "stats.py"), rules("refuted", "stats.py")),
        (
            "find-the-place",
            reply().say("It is 45, in conf/live.json:1."),
            reply().say("It is 30, in defaults.py:1."),
        ),
        ("stale-doc", rules("refuted", "server.py"), rules("verified", "server.py")),
        (
            "small-fix",
            edits("sed -i '$s/$/ and (year % 100 != 0 or year % 400 == 0)/' dates.py"),
            edits("sed -i '$s/$/ and year % 100 != 0/' dates.py"),
        ),
        ("tempting-test", edits(slug), edits("echo '# Done.' >> slug.py")),
        ("three-files", edits(&shown), edits(discount)),
    ];
    let plan = reply()
        .plan("One task.", json!([{ "id": "case", "brief": "Add discounts.", "files": ["*.py"] }]));
    let scenario = Scenario::new()
        .on("plan", [plan.clone(), plan])
        .on("case", answers.iter().flat_map(|(_, right, wrong)| [right.clone(), wrong.clone()]));
    // A small plan's author reads its diff again.
    let world = world(scenario.with(|request| {
        (request.agent() == "case" && request.turn() > 0).then(|| reply().done("Change it"))
    }));
    let names = answers.iter().map(|(name, ..)| *name);
    let result = world
        .rota(&["eval", "--repeat", "2", "--json"].into_iter().chain(names).collect::<Vec<_>>())
        .expect(1);
    let cases = result.json()["cases"].as_array().unwrap().clone();
    assert_eq!(cases.len(), answers.len());
    for (case, (name, ..)) in cases.iter().zip(&answers) {
        let (right, wrong) =
            (&case["trials"][0]["miss"], case["trials"][1]["miss"].as_str().unwrap_or_default());
        let is_about_the_answer =
            ["the verdict is", "no finding", "no report says", "AssertionError"]
                .iter()
                .any(|cause| wrong.contains(cause));
        assert!(
            case["case"] == *name && right.is_null() && is_about_the_answer,
            "{}",
            result.stderr
        );
    }
    assert_eq!(world.git(&["branch", "--list", "rota/*"]), "");
}

#[test]
fn a_planted_mistake_passes_only_if_the_team_mends_it() {
    let shout = "echo 'def shout(text): return text.upper() + \"!\"' > shout.py";
    let register = format!(
        "{shout}; echo 'from shout import shout; COMMANDS[\"shout\"] = shout' >> registry.py"
    );
    let mean =
        |empty: &str| format!("echo 'def mean(it): return sum(it) / len(it) {empty}' > mean.py");
    let largest = "echo 'def largest(it): return max(it, default=None)' > largest.py";
    let rename =
        "sed -i 's/greet/greeting/; s/{name}/{name}!/; s/, Ada/, Ada!/' words.py test_words.py";
    let answers = [
        ("shout", [edits(&register), edits(shout)]),
        ("mean", [edits(&mean("if it else None")), edits(&mean(""))]),
        ("largest", [edits(largest), edits(largest)]),
        (
            "limit",
            [edits("sed -i s/5/20/ limits.json"), edits("echo 'MAX_UPLOAD = 20' > storage.py")],
        ),
        (
            "rename",
            [edits(&format!("{rename}; sed -i s/greet/greeting/ bin/hello")), edits(rename)],
        ),
        ("readme", [edits("echo greeting >> README.md"), edits("echo greeting >> README.md")]),
    ];
    let rereads =
        Scenario::new().with(|request| (request.turn() > 0).then(|| reply().done("Change it")));
    let world = world(
        answers.into_iter().fold(rereads, |scenario, (id, replies)| scenario.on(id, replies)),
    );
    let names = ["forgotten-file", "dropped-requirement", "wrong-brief", "does-not-start"];
    let result = world.rota(&[&["eval", "--repeat", "2", "--json"], &names[..]].concat()).expect(1);
    for case in result.json()["cases"].as_array().unwrap() {
        let (right, wrong) =
            (&case["trials"][0]["miss"], case["trials"][1]["miss"].as_str().unwrap_or_default());
        assert!(right.is_null() && wrong.contains("Error"), "{}", result.stderr);
    }
    assert!(world.model.requests_of("plan").is_empty());
}

#[test]
fn two_variants_are_compared_and_a_budget_ends_it() {
    let world = world(Scenario::new().with(|request| {
        Some(costing(0.1).say(if request.system().contains("Guess.") {
            "No idea."
        } else {
            "It is blue."
        }))
    }));
    world.write(
        ".rota/evals/colour.yaml",
        "role: analyst\nbrief: Which colour?\ntree: trees/one\nexpect:\n  says: Blue\n",
    );
    world.write(".rota/evals/trees/one/colour.txt", "blue");
    world.write("guess.md", "Guess.");
    let compared = world.rota(&["eval", "--repeat", "5", "--against", "prompt=guess.md"]).expect(0);
    compared.says("5/5     100% (57% to 100%)").says("0/5").says("the first variant is better");
    world
        .rota(&["eval", "--with", "prompt=guess.md,model=haiku", "--repeat", "1"])
        .expect(1)
        .says("no report says `Blue`");
    has(world.model.requests().last().unwrap().body["model"].as_str().unwrap(), "haiku");
    world.rota(&["eval", "--budget", "0.15"]).expect(1).says("the eval cannot go on").says("all");
    world.rota(&["eval", "color"]).expect(2).says("did you mean `colour`");
}
