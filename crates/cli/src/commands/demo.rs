//! `rota demo`: a small project, taken through the real engine with a scripted model.

use std::time::Duration;

use fs_err as fs;
use rota_core::price::Rates;
use rota_core::runners::{API, Dialect, Provider};
use rota_script::{Model, Reply, Scenario};
use rota_supervisor::project::Project;
use rota_supervisor::{HostTools, Request, Result, Source};
use serde_json::json;

use super::{Context, run};
use crate::args::Supervision;
use crate::{Exit, out};

const GOAL: &str = "add shouting and counting to the text tools";
const MODEL: &str = "scripted";
/// The delay before each scripted reply, so that a person can follow the run.
const PACE: Duration = Duration::from_millis(350);

const FILES: [(&str, &str); 3] = [
    ("README.md", "# Text tools\n\n- `trim TEXT` removes the spaces around it.\n"),
    ("tools/trim.sh", "trim() { echo $1; }\n\n[ \"$(trim '  a  ')\" = a ]\n"),
    (
        "test.sh",
        "for tool in tools/*.sh; do\n  sh \"$tool\" || { echo \"FAILED $tool\"; exit 1; }\n  echo \"ok $tool\"\ndone\n",
    ),
];

fn scenario() -> Scenario {
    let reply =
        || Reply::new().after(PACE).usage(json!({ "input_tokens": 2_400, "output_tokens": 300 }));
    let tasks = json!([
        { "id": "shout", "brief": "Add `shout TEXT`, which prints it in capitals. Follow tools/trim.sh, test included.", "files": ["tools/shout.sh"] },
        { "id": "count", "brief": "Add `count TEXT`, which prints its number of words. Follow tools/trim.sh, test included.", "files": ["tools/count.sh"] },
        { "id": "readme", "brief": "List both new tools in the README.", "files": ["README.md"], "after": ["shout", "count"] },
    ]);
    let plan = json!({ "summary": "One file for each tool, with its test at the end. The README follows.", "structural": true, "criteria": ["`shout` prints capitals, and `count` prints the number of words."], "tasks": tasks });
    let shout = "shout() { echo \"$1\" | tr A-Z a-z; }\n\n[ \"$(shout 'hi')\" = HI ]\n";
    let count = "count() { set -- $1; echo $#; }\n\n[ \"$(count 'a b')\" = 2 ]\n";
    let listed =
        "around it.\n- `shout TEXT` prints it in capitals.\n- `count TEXT` counts its words.\n";
    let shouts = [
        reply().read("tools/trim.sh"),
        reply().write("tools/shout.sh", shout).done("Add shout"),
        reply()
            .say("The ranges are the wrong way round.")
            .edit("tools/shout.sh", "A-Z a-z", "a-z A-Z")
            .bash("sh test.sh"),
        reply().done("Swap the ranges"),
    ];
    let counts = [
        reply().read("tools/trim.sh"),
        reply().write("tools/count.sh", count).bash("sh test.sh"),
        reply().done("Add count"),
        reply().edit("tools/count.sh", "set -- $1;", "set -f; set -- $1;"),
        reply().done("Turn globbing off"),
    ];
    let finding = "`*` in the text expands to file names, and they are counted.";
    let lists = reply().edit("README.md", "around it.\n", listed).done("List the new tools");
    let trial =
        ". tools/shout.sh; . tools/count.sh; echo $(shout 'two words') $(count 'two words')";
    let met = json!({ "number": 1, "status": "met", "evidence": [{ "command": trial, "quote": "TWO WORDS 2" }] });
    let accepted = json!({ "verdict": "approve", "summary": "Both tools work when they are run.", "criteria": [met], "findings": [] });
    Scenario::new()
        .on("plan", [reply().read("tools/trim.sh").read("test.sh"), reply().team("report", plan)])
        .on("shout", shouts)
        .on("count", counts)
        .on("review:count", [reply().require("tools/count.sh", 1, finding), reply().approve()])
        .on("review:shout", [reply().approve()])
        .on("readme", [reply().read("README.md"), lists])
        .on("review:readme", [reply().approve()])
        .on("review:all", [reply().bash(trial), reply().team("report", accepted)])
}

pub fn demo(context: &mut Context) -> Result<Exit> {
    let folder = fs::canonicalize(tempfile::Builder::new().prefix("rota-demo-").tempdir()?.keep())?;
    fs::create_dir(folder.join("tools"))?;
    FILES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
    rota_supervisor::scratch::commit_all(&folder)?;

    let model = Model::start(scenario())?;
    let mut project = Project::bare(&folder)?;
    let settings = &mut project.settings;
    settings.check = Some(vec!["sh test.sh".to_owned()]);
    settings.prices.0.insert(MODEL.to_owned(), Rates::new(0.0, 0.0, 0.0));
    settings.runners.default = Some(API.to_owned());
    settings.runners.models =
        ["opus", "sonnet"].map(|alias| (alias.to_owned(), format!("demo/{MODEL}"))).into();
    let provider = Provider {
        api: Some(Dialect::Anthropic),
        url: Some(format!("{}/v1", model.url())),
        ..Provider::default()
    };
    settings.runners.providers.insert("demo".to_owned(), provider);
    // The script's commands are known, so the demo can do without a sandbox.
    let no_sandbox =
        HostTools::for_checks(&context.home, &folder, &project.settings, true).is_err();

    out::progress(
        "The model in this demo is scripted: its replies are fixed, and cost nothing, whatever the estimate says. All else is real.\n",
    );
    context.here.clone_from(&folder);
    let exit = run::launch(
        context,
        project,
        Request::new(Source::goal(GOAL.to_owned())),
        &Supervision { yes: true, no_sandbox, ..Supervision::default() },
        false,
    )?;
    out::hint(&format!(
        "the scripted model has ended; in {} try `rota log count`, `rota diff` and `rota web`",
        folder.display()
    ));
    Ok(exit)
}
