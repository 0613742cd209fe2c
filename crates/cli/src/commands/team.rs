//! `playbooks`, `init`, `lint` and `memory`: setting a team up, and keeping it sound.

use rota_core::Problem;
use rota_core::plan::playbook::Playbook;
use rota_core::text::{count, headline};
use rota_supervisor::project::Project;
use rota_supervisor::{Result, memory};
use serde_json::json;

use super::Context;
use crate::args::Memory;
use crate::{Exit, out, view};

const LISTED_NOTES: u32 = 50;

pub fn playbooks(context: &Context, name: Option<&str>) -> Result<Exit> {
    let project = context.project()?;
    if let Some(name) = name {
        let (source, text) = project.playbook(&context.home, name)?;
        out::hint(&format!("to change it, save it as .rota/playbooks/{name}.yaml"));
        return context
            .show(&json!({ "name": name, "source": source, "text": text }), |_| text.clone());
    }
    let mut all = Vec::new();
    for name in project.playbooks(&context.home).into_keys() {
        let read = project.playbook(&context.home, &name).and_then(|(source, text)| {
            Ok((Playbook::parse(&text).map_err(|problem| problem.in_file(&source))?, source))
        });
        match read {
            Ok((playbook, source)) => all.push(
                json!({ "name": name, "description": playbook.description(), "source": source }),
            ),
            Err(problem) => out::warning(&problem.with_hint()),
        }
    }
    let row = |playbook: &serde_json::Value| {
        ["name", "description", "source"]
            .map(|key| playbook[key].as_str().unwrap_or_default().to_owned())
            .to_vec()
    };
    context.show(&all, |all| view::table(all.iter().map(row), ""))
}

pub fn init(context: &Context, with_roster: bool, with_guidance: bool) -> Result<Exit> {
    let files = context.project()?.init(&context.home, with_roster, with_guidance)?;
    if !with_roster {
        out::hint(
            "`--roster` writes the team into .claude/agents, and `--claude-md` a CLAUDE.md with a section for each role",
        );
    }
    let json: Vec<_> = files
        .iter()
        .map(|(path, is_written)| json!({ "path": path, "written": is_written }))
        .collect();
    let line = |(path, is_written): &(String, bool)| {
        if *is_written {
            format!("Wrote {path}\n")
        } else {
            format!("Left out {path}: you have your own\n")
        }
    };
    context.show(&json, |_| files.iter().map(line).collect())
}

pub fn lint(context: &Context, for_github: bool) -> Result<Exit> {
    let found = Project::load(&context.home, &context.here)?.lint();
    let entry = |(rule, problem): &(&str, Problem)| json!({ "rule": rule, "file": problem.file, "line": problem.line, "message": problem.message, "hint": problem.hint });
    let is_annotated =
        for_github || std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true");
    let line = |(rule, problem): &(&str, Problem)| {
        if is_annotated {
            annotation(rule, problem)
        } else {
            format!("{} [{rule}]\n", problem.with_hint().replace('\n', " "))
        }
    };
    context.show(&found.iter().map(entry).collect::<Vec<_>>(), |_| {
        format!("{}{}.", found.iter().map(line).collect::<String>(), count(found.len(), "problem"))
    })?;
    Ok(if found.is_empty() { Exit::Done } else { Exit::Failed })
}

/// A workflow command, escaped so that a file's text cannot start another.
fn annotation(rule: &str, problem: &Problem) -> String {
    let escape = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let file =
        escape(problem.file.as_deref().unwrap_or_default()).replace(':', "%3A").replace(',', "%2C");
    let message = escape(&Problem { file: None, line: None, ..problem.clone() }.with_hint());
    format!("::error file={file},line={},title={rule}::{message}\n", problem.line.unwrap_or(1))
}

pub fn memory(context: &Context, action: Option<Memory>) -> Result<Exit> {
    let store = &context.home.store;
    let project = rota_workspace::Checkout::find(&context.here)?.root.display().to_string();
    let query = match action {
        None | Some(Memory::List) => None,
        Some(Memory::Search { words }) => Some(words.join(" ")),
        Some(Memory::Forget { id, .. }) => {
            let forgotten = store.forget(&project, id)?;
            if let (Some(id), 0) = (id, forgotten) {
                return Err(Problem::new(format!("this project has no note {id}"))
                    .hint("`rota memory` lists them")
                    .into());
            }
            return context.show(&json!({ "forgotten": forgotten }), |_| {
                format!("Forgot {}.", count(forgotten, "note"))
            });
        }
    };
    context.show(&store.recall(&project, query.as_deref(), LISTED_NOTES)?, |notes| {
        let mut text = String::new();
        for note in notes {
            let heading = memory::heading(note);
            text += &format!("{}  {heading}\n    {}\n", note.id, headline(&note.text, 300));
        }
        if text.is_empty() { "No notes.".to_owned() } else { text }
    })
}
