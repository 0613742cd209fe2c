//! The task that every contestant is given, and how the scripted model does it: read, edit, run.

use rota_script::{Reply, Request};
use serde_json::json;

use crate::Result;

pub const TODO: &str = "status: todo";
pub const DONE: &str = "status: done";
const FILES_PER_FOLDER: usize = 100;

/// A task's three steps, and the reply that ends it.
pub const REPLIES: usize = 4;

pub fn file(number: usize) -> String {
    match number / FILES_PER_FOLDER {
        0 => format!("f{number}.txt"),
        folder => format!("d{folder}/f{number}.txt"),
    }
}

pub fn content(number: usize) -> String {
    format!("file {number}\n{TODO}\n{}", "filler line\n".repeat(20))
}

#[derive(Clone)]
pub struct Task {
    pub number: usize,
    pub file: String,
    /// What replaces [`TODO`].
    pub replacement: String,
    pub after: Vec<usize>,
}

pub fn id(number: usize) -> String {
    format!("t{number}")
}

/// Independent tasks, numbered from 1, each with a file of its own.
pub fn tasks(count: usize) -> Vec<Task> {
    let task = |number| Task {
        number,
        file: file(number),
        replacement: DONE.to_owned(),
        after: Vec::new(),
    };
    (1..=count).map(task).collect()
}

impl Task {
    pub fn brief(&self) -> String {
        let Self { file, replacement, .. } = self;
        format!("Read {file}, change {TODO:?} to {replacement:?}, run grep -c done on it.")
    }

    pub fn steps(&self, folder: &str) -> [Reply; 3] {
        let path = format!("{folder}/{}", self.file);
        let run = json!({ "command": format!("grep -c done {path}"), "description": "check" });
        [
            Reply::new().read(&path),
            Reply::new().edit(&path, TODO, &self.replacement),
            Reply::new().call("Bash", run),
        ]
    }
}

/// Fails if any tool call failed, or unless this many commands found their task's edit.
pub fn expect_commands(requests: &[Request], expected: usize) -> Result<()> {
    let results: Vec<_> = requests.iter().flat_map(Request::results).collect();
    if let Some(failure) = results.iter().find(|result| result.is_error) {
        return Err(format!("a tool call failed: {}", failure.text).into());
    }
    match results.iter().filter(|result| result.text.lines().next() == Some("1")).count() {
        ran if ran == expected => Ok(()),
        ran => Err(format!("{ran} of {expected} commands found their edit").into()),
    }
}
