//! The `api` runner's own tools. They keep Claude Code's names and arguments.

mod files;
mod search;

use std::time::Duration;

use genai::chat::Tool;
use rota_core::policy::{Permit, Policy};
use rota_core::report::{object, text};
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

pub use self::files::{Read, read};
use super::history::History;
use crate::referee::{Said, ToolCall};
use crate::{Captured, JobContext};

/// How much of a result goes to the model.
const SHOWN_BYTES: usize = 30_000;
const SHELL_TIME: Duration = Duration::from_secs(30 * 60);

pub fn offered(policy: &Policy) -> impl Iterator<Item = Tool> {
    let (string, integer, boolean) =
        (json!({ "type": "string" }), json!({ "type": "integer" }), json!({ "type": "boolean" }));
    let all = [
        (
            "Read",
            "Read a file, with line numbers. Paths may be relative to your working directory.",
            object(
                &["file_path"],
                json!({ "file_path": string, "offset": { "type": "integer", "description": "First line, from 1." }, "limit": integer }),
            ),
        ),
        (
            "Edit",
            "Replace exact text in a file. old_string must be unique unless replace_all is set; give it without line numbers.",
            object(
                &["file_path", "old_string", "new_string"],
                json!({ "file_path": string, "old_string": string, "new_string": string, "replace_all": boolean }),
            ),
        ),
        (
            "Write",
            "Create a file, or replace one that you have read.",
            object(&["file_path", "content"], json!({ "file_path": string, "content": string })),
        ),
        (
            "Grep",
            "Search files for a regular expression, as ripgrep does.",
            object(
                &["pattern"],
                json!({
                    "pattern": string, "path": string, "glob": text("Such as *.rs"),
                    "output_mode": { "enum": ["content", "files_with_matches", "count"], "default": "files_with_matches" },
                    "-i": boolean, "-C": integer, "head_limit": integer,
                }),
            ),
        ),
        (
            "Glob",
            "List files by a pattern such as src/**/*.ts.",
            object(&["pattern"], json!({ "pattern": string, "path": string })),
        ),
        (
            "Bash",
            "Run a command. Each starts afresh in your working directory, with no input.",
            object(
                &["command"],
                json!({ "command": string, "timeout": { "type": "integer", "description": "In ms." } }),
            ),
        ),
    ];
    all.into_iter().filter(|(name, ..)| policy.advertised().contains(name)).map(
        |(name, description, schema)| {
            Tool::new(name).with_description(description).with_schema(schema)
        },
    )
}

/// Runs a call that the referee has allowed.
pub async fn run(
    call: &ToolCall<'_>,
    permit: Permit,
    context: &JobContext<'_>,
    history: &mut History,
    deadline: Instant,
) -> Said {
    if call.tool == "Bash" {
        return shell(arguments(call)?, permit, context, deadline).await;
    }
    tokio::task::block_in_place(|| match call.tool {
        "Read" => files::read(&arguments(call)?, context, history),
        "Edit" => files::edit(&arguments(call)?, context, history),
        "Write" => files::write(&arguments(call)?, context, history),
        "Grep" => search::grep(&arguments(call)?, context),
        "Glob" => search::glob(&arguments(call)?, context),
        other => Err(format!("This runner has no {other} tool.")),
    })
}

fn arguments<'a, T: Deserialize<'a>>(call: &ToolCall<'a>) -> Result<T, String> {
    T::deserialize(call.input).map_err(|error| format!("The arguments are wrong: {error}."))
}

#[derive(Deserialize)]
struct Shell {
    command: String,
    timeout: Option<u64>,
}

async fn shell(
    Shell { command: script, timeout }: Shell,
    permit: Permit,
    context: &JobContext<'_>,
    deadline: Instant,
) -> Said {
    // Some models fill in a zero for what they mean to leave out.
    let time = timeout
        .filter(|ms| *ms > 0)
        .map_or(SHELL_TIME, Duration::from_millis)
        .min(deadline - Instant::now());
    let sandbox =
        if permit == Permit::Install { &context.sandbox.with_network() } else { &context.sandbox };
    let run = async {
        let mut command = context.keeper.command(sandbox.launcher(&context.control.join("shell"))?);
        command.arg(format!("exec 2>&1\n{script}")).current_dir(&context.folder);
        Captured::of(command, Vec::new(), time, context.cancel).await
    };
    let ran = run.await.map_err(|error| format!("The command could not be run: {error}"))?;
    let output = ran.plain_text();
    match ran.code {
        Some(0) => Ok(output),
        Some(code) => Err(format!("Exit code {code}\n{output}")),
        None => Err(format!("The command was stopped after {} s.\n{output}", time.as_secs())),
    }
}

/// Keeps both ends of a long result, and saves the whole where the agent can read it.
pub fn cut(text: String, context: &JobContext<'_>) -> String {
    if text.len() <= SHOWN_BYTES {
        return if text.is_empty() { "(no output)".to_owned() } else { text };
    }
    let name = format!("output-{}.txt", &uuid::Uuid::new_v4().simple().to_string()[..8]);
    let saved = rota_sandbox::files::vacate(&context.temp, name.as_ref())
        .and_then(|file| fs_err::write(&file, &text).map(|()| file));
    let place =
        saved.map(|file| format!("; the whole is in {}", file.display())).unwrap_or_default();
    let start = text.floor_char_boundary(SHOWN_BYTES / 3);
    let end = text.ceil_char_boundary(text.len() - SHOWN_BYTES * 2 / 3);
    format!("{}\n[{} bytes are left out{place}]\n{}", &text[..start], end - start, &text[end..])
}
