//! The `api` runner's own tools. They keep Claude Code's names and arguments.

mod files;
mod images;
mod search;
mod shell;

use genai::chat::Tool;
use rota_core::policy::{Policy, STOP_COMMAND};
use rota_core::report::{object, text};
use serde::Deserialize;
use serde_json::json;

pub use self::files::{Read, read};
pub use self::images::Image;
pub use self::shell::Shell;
use super::history::History;
use crate::JobContext;
use crate::referee::{Said, ToolCall};

/// How much of a result goes to the model.
const SHOWN_BYTES: usize = 30_000;

pub fn offered(policy: &Policy) -> impl Iterator<Item = Tool> {
    let (string, integer, boolean) =
        (json!({ "type": "string" }), json!({ "type": "integer" }), json!({ "type": "boolean" }));
    let all = [
        (
            "Read",
            "Read an image, or a file with line numbers. Paths may be relative to your working directory.",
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
                json!({ "command": string, "timeout": { "type": "integer", "description": "In ms." }, "run_in_background": boolean }),
            ),
        ),
        (
            STOP_COMMAND,
            "Stop a background command.",
            object(&["task_id"], json!({ "task_id": string })),
        ),
    ];
    // A shell can search, but this runner brings no `rg` with it.
    let is_offered =
        |name| policy.advertised().contains(&name) || (name == "Grep" && policy.offers(name));
    all.into_iter().filter(move |(name, ..)| is_offered(*name)).map(
        |(name, description, schema)| {
            Tool::new(name).with_description(description).with_schema(schema)
        },
    )
}

/// Runs a call that the referee has allowed.
pub async fn run(
    call: &ToolCall<'_>,
    context: &JobContext<'_>,
    history: &mut History,
    shell: &mut Shell,
) -> Said {
    match call.tool {
        "Bash" => return shell.run(arguments(call)?, context).await,
        STOP_COMMAND => {
            return shell.stop(call.input["task_id"].as_str().unwrap_or_default()).await;
        }
        _ => {}
    }
    tokio::task::block_in_place(|| match call.tool {
        "Read" => {
            let read: Read = arguments(call)?;
            images::read(&read.file_path, context, history)
                .unwrap_or_else(|| files::read(&read, context, history))
        }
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

fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..8].to_owned()
}

/// A free place for output, where the agent's tools and commands can read it.
fn output_file(id: &str, context: &JobContext<'_>) -> std::io::Result<std::path::PathBuf> {
    rota_sandbox::files::vacate(&context.temp, format!("output-{id}.txt").as_ref())
}

/// Keeps both ends of a long result, and saves the whole where the agent can read it.
pub fn cut(text: String, context: &JobContext<'_>) -> String {
    if text.len() <= SHOWN_BYTES {
        return if text.is_empty() { "(no output)".to_owned() } else { text };
    }
    let saved =
        output_file(&new_id(), context).and_then(|file| fs_err::write(&file, &text).map(|()| file));
    let place =
        saved.map(|file| format!("; the whole is in {}", file.display())).unwrap_or_default();
    let start = text.floor_char_boundary(SHOWN_BYTES / 3);
    let end = text.ceil_char_boundary(text.len() - SHOWN_BYTES * 2 / 3);
    format!("{}\n[{} bytes are left out{place}]\n{}", &text[..start], end - start, &text[end..])
}
