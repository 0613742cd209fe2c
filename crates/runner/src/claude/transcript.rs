//! Works out what a continued conversation has already been told.
//!
//! Claude Code writes its transcript a moment late. If it is killed, the transcript may lack a
//! message that the model has answered, and that the board therefore no longer holds.

use std::io::{self, Write};
use std::path::PathBuf;

use fs_err as fs;
use serde_json::Value;

use crate::JobContext;

/// Claude Code keeps a transcript under the folder in which its conversation began.
pub fn path(context: &JobContext<'_>, id: &str) -> PathBuf {
    let folders = std::fs::read_dir(projects(context)).into_iter().flatten().flatten();
    let mut files = folders.map(|folder| folder.path().join(format!("{id}.jsonl")));
    files.find(|file| file.exists()).unwrap_or_else(|| new_path(context, id))
}

/// Where the transcript of a conversation that begins in this job will be.
pub fn new_path(context: &JobContext<'_>, id: &str) -> PathBuf {
    let name = context.folder.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    projects(context).join(name).join(format!("{id}.jsonl"))
}

fn projects(context: &JobContext<'_>) -> PathBuf {
    context.host.folder("CLAUDE_CONFIG_DIR", ".claude").join("projects")
}

/// The first message of a job that goes on with the conversation `id`.
pub fn next_message(context: &JobContext<'_>, id: &str) -> String {
    let answered = fs::read_to_string(record(context, id)).unwrap_or_default();
    let history = history(context, id);
    let lost = answered.lines().filter(|json| !history.contains(json.trim_matches('"')));
    let lost = lost.filter_map(|json| serde_json::from_str::<String>(json).ok());
    lost.chain([context.first_message(Some(&history))]).collect::<Vec<_>>().join("\n\n")
}

/// The transcript's rows with a `uuid`, which are the ones that Claude Code replays. Each is
/// serialized again, so that its escapes match those of Rota's record.
fn history(context: &JobContext<'_>, id: &str) -> String {
    let bytes = fs::read(path(context, id)).unwrap_or_default();
    let rows = bytes.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Value>);
    rows.filter(|row| row["uuid"].is_string()).map(|row| row.to_string()).collect()
}

/// Keeps messages that the model has answered.
pub fn keep(context: &JobContext<'_>, id: &str, messages: Vec<String>) -> io::Result<()> {
    if messages.is_empty() {
        return Ok(());
    }
    fs::create_dir_all(&context.conversations)?;
    let mut file = fs::OpenOptions::new().create(true).append(true).open(record(context, id))?;
    for message in messages {
        file.write_all(format!("{}\n", Value::from(message)).as_bytes())?;
    }
    file.sync_data()
}

/// Removes the kept messages, once Claude Code has had time to write its transcript.
pub fn release(context: &JobContext<'_>, id: &str) -> io::Result<()> {
    rota_sandbox::files::remove(&record(context, id))
}

fn record(context: &JobContext<'_>, id: &str) -> PathBuf {
    context.conversations.join(format!("{id}.told"))
}
