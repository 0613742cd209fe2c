//! The manual: its generated parts are current, and its examples work.

use std::fs;
use std::path::PathBuf;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use rota_core::config::Config;
use rota_core::plan::Draft;
use rota_script::Scenario;
use serde_json::{Value, json};

use crate::conformance::use_runner;
use crate::world::*;

fn docs() -> PathBuf {
    tools().join("../docs")
}

#[track_caller]
fn is_current(name: &str, text: &str) {
    if std::env::var_os("ROTA_REWRITE_DOCS").is_some() {
        fs::write(docs().join(name), text).unwrap();
    }
    assert!(
        fs::read_to_string(docs().join(name)).unwrap() == text,
        "docs/{name} is stale; run the tests with ROTA_REWRITE_DOCS=1"
    );
}

fn pages() -> Vec<(PathBuf, String)> {
    let files = fs::read_dir(docs())
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([docs().join("../README.md")]);
    files
        .filter(|file| file.extension().is_some_and(|extension| extension == "md"))
        .map(|file| (file.clone(), fs::read_to_string(file).unwrap()))
        .collect()
}

/// Each code block of a page, with its language.
fn blocks(page: &str) -> Vec<(String, String)> {
    let events: Vec<Event<'_>> = Parser::new(page).collect();
    let block = |pair: &[Event<'_>]| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))), Event::Text(text)] => {
            Some((language.to_string(), text.to_string()))
        }
        _ => None,
    };
    events.windows(2).filter_map(block).collect()
}

#[test]
fn the_references_and_schemas_are_current() {
    let world = World::plain(Scenario::new());
    let help = |command: &[&str]| world.rota(&[command, &["--help"]].concat()).expect(0).stdout;
    let top = help(&[]);
    let mut page =
        format!("# Commands\n\nThis page is generated from `rota --help`.\n\n```text\n{top}```\n");
    let listed =
        top.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    for name in listed
        .filter(|line| !line.starts_with("   "))
        .map(|line| line.split_whitespace().next().unwrap())
        .filter(|name| *name != "help")
    {
        let text = help(&[name]);
        page += &format!(
            "\n## {name}\n\n```text\n{}\n```\n",
            text.split("\nOptions of every command").next().unwrap().trim_end()
        );
    }
    is_current("commands.md", &page);
    is_current("schemas/plan.json", &format!("{:#}\n", Draft::schema()));
    is_current("schemas/config.json", &format!("{:#}\n", Config::schema()));

    let row = |(key, about): (&String, &Value)| {
        format!("| `{key}` | {} |\n", about["description"].as_str().unwrap().replace('\n', " "))
    };
    let rows: String =
        Config::schema()["properties"].as_object().unwrap().iter().map(row).collect();
    let (page, heading) =
        (fs::read_to_string(docs().join("config.md")).unwrap(), "| Key | Meaning |\n|---|---|\n");
    let (before, table) = page.split_once(heading).unwrap();
    is_current(
        "config.md",
        &format!("{before}{heading}{rows}\n{}", table.split_once("\n\n").unwrap().1),
    );
}

#[test]
fn links_lead_somewhere_and_each_example_is_valid() {
    let world = World::new(Scenario::new());
    for (file, page) in pages() {
        for event in Parser::new(&page) {
            if let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event {
                let path = dest_url.split('#').next().unwrap();
                assert!(
                    path.is_empty() || path.contains("://") || file.with_file_name(path).exists(),
                    "{} links to {path}",
                    file.display()
                );
            }
        }
        for (language, text) in blocks(&page) {
            match language.as_str() {
                "toml" => {
                    Config::parse(&text).unwrap();
                    jsonschema::validate(
                        &Config::schema(),
                        &toml::from_str::<Value>(&text).unwrap(),
                    )
                    .unwrap();
                }
                "yaml" if text.contains("expect:") => {
                    drop(rota_core::eval::Case::parse(&text).unwrap())
                }
                "yaml" => {
                    jsonschema::validate(
                        &Draft::schema(),
                        &rota_core::yaml::parse::<Value>(&text, rota_core::yaml::options())
                            .unwrap(),
                    )
                    .unwrap();
                    world
                        .rota(&[
                            "run",
                            "--dry-run",
                            "--plan",
                            world.write("../plan.yaml", &text).to_str().unwrap(),
                        ])
                        .expect(0);
                }
                "markdown" => assert_eq!(
                    rota_core::role::Role::parse(&text, "example.md").unwrap().fault,
                    None
                ),
                // With `--help` at its end, a command's arguments are read and nothing is done.
                "sh" => text.lines().filter(|line| line.starts_with("rota ")).for_each(|line| {
                    let words = shlex::split(line).unwrap();
                    let words: Vec<&str> = words[1..]
                        .iter()
                        .map(String::as_str)
                        .take_while(|word| !["|", ">", "&"].contains(word))
                        .collect();
                    world.rota(&[&words[..], &["--help"]].concat()).expect(0);
                }),
                _ => {}
            }
        }
    }
}

/// Plays any role well enough for a run to end.
fn obliging(request: &rota_script::Request) -> Option<rota_script::Reply> {
    let report = request.body["tools"].as_array()?.iter().find(|tool| tool["name"] == "report");
    let takes = |field: &str| {
        report.is_some_and(|tool| tool["input_schema"]["properties"].get(field).is_some())
    };
    Some(match () {
        () if takes("tasks") => {
            reply().plan("One file.", json!([{ "id": "a", "brief": "Write.", "files": ["a.txt"] }]))
        }
        () if takes("next_step") => crate::teams::sums_up(),
        () if takes("verdict") => reply().approve(),
        () if takes("status") && request.tools().contains(&"Bash") => {
            reply().bash("echo a >> a.txt").done("Add a")
        }
        () if takes("status") => reply().write("docs/settings.md", "None.").done("Describe them"),
        () => reply().say("Nothing."),
    })
}

/// Runs a page's commands in order, with its other examples saved where it says.
fn follow(page: &str, prepare: &str) -> World {
    let mut world = World::new(Scenario::new().with(obliging));
    use_runner(&mut world, "api", "");
    world.set("TMPDIR", world.top.clone());
    world.commit(&[("Makefile", "test:\n"), ("shorter.md", "Be brief.")]);
    world.sh(prepare);
    let (own, mut said) = (world.project.clone(), String::new());
    for (language, text) in blocks(&fs::read_to_string(docs().join(page)).unwrap()) {
        let file = [
            ("toml", ".rota/config.toml"),
            ("yaml", "plan.yaml"),
            ("markdown", ".claude/agents/docs-writer.md"),
        ]
        .into_iter()
        .find(|file| file.0 == language);
        file.into_iter().for_each(|(_, path)| drop(world.write(path, &text)));
        for words in
            text.lines().filter(|_| language == "sh").map(|line| shlex::split(line).unwrap())
        {
            let (words, is_readme): (Vec<&str>, _) =
                (words.iter().map(String::as_str).collect(), page.ends_with("README.md"));
            let (more, code): (&[&str], _) = match words[..] {
                ["cd", folder] => {
                    let demo = said.split_whitespace().find(|word| word.contains("/rota-demo-"));
                    world.project =
                        demo.filter(|_| folder.contains("demo")).map_or(own.clone(), PathBuf::from);
                    continue;
                }
                // In a terminal, the person would approve the plan.
                ["rota", "run", ..] if is_readme => (&["--yes"], 0),
                ["rota", "run", "--budget", ..] => (&[], 3),
                ["rota", "eval", ..] => (&["--repeat", "1", "--threshold", "0"], 0),
                ["rota", ..] => (&[], 0),
                _ => continue,
            };
            said = world.rota(&[&words[1..], more].concat()).expect(code).stderr;
        }
    }
    world
}

#[test]
fn the_readme_and_the_tutorial_can_be_followed() {
    has(&follow("../README.md", "").read("a.txt"), "a\n");
    let world = follow("tutorial.md", "");
    wait_until("its last run is done", || world.status()["state"] == "done");
}

/// Those of the fleet name another host, so they are only parsed.
#[test]
fn the_commands_of_the_other_pages_run() {
    ["coming-from.md", "teams.md", "evals.md"].iter().for_each(|page| drop(follow(page, "")));
    follow("github-actions.md", "git checkout -qb change; echo x > x; git add x; git commit -qm x");
    follow("watching.md", &format!("{} run --solo Go", env!("CARGO_BIN_EXE_rota")));
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let world = World::plain(Scenario::new());
    world.write("rota.bash", world.rota(&["completions", "bash"]).expect(0).stdout);
    assert_eq!(world.sh("source rota.bash; COMP_WORDS=(rota atta); COMP_CWORD=1; _rota rota atta rota; echo $COMPREPLY"), "attach");
    world.rota(&["man", "man1"]).expect(0);
    has(&world.read("man1/rota-run.1"), "budget");
}
