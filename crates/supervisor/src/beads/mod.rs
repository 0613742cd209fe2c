//! Reads an epic from Beads, and keeps `bd` told of what becomes of its beads.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;

use rota_core::Problem;
use rota_core::board::{Board, Task, TaskState};
use rota_core::plan::beads::{self, ACTOR};
use rota_core::text::{head, headline};

use crate::project::read_strictly;
use crate::source::Written;
use crate::{Error, Result};

const EXPORT: &str = ".beads/issues.jsonl";

fn bd(root: &Path, arguments: &[String]) -> std::result::Result<(), String> {
    let output = Command::new("bd")
        .args(["--actor", ACTOR])
        .args(arguments)
        .current_dir(root)
        .stdin(Stdio::null())
        .output();
    let failed = |why: &str| format!("`bd {}` failed: {}", arguments[0], headline(why, 300));
    let output = output.map_err(|error| failed(&error.to_string()))?;
    if output.status.success() {
        Ok(())
    } else {
        Err(failed(&String::from_utf8_lossy(&output.stderr)))
    }
}

/// With `bd` installed its own export is used, since the file in the repository may be stale.
pub(crate) fn read(root: &Path, epic: &str) -> Result<Written> {
    let updates_beads = which::which("bd").is_ok();
    let scratch = tempfile::tempdir()?;
    let (file, name) = if updates_beads {
        let file = scratch.path().join("export.jsonl");
        let hint = format!("fix that, or take `bd` off PATH to use {EXPORT}");
        bd(root, &["export".to_owned(), "-o".to_owned(), file.display().to_string()])
            .map_err(|why| Error::Refused(Problem::new(why).hint(hint)))?;
        (file, "`bd export`")
    } else {
        (root.join(EXPORT), EXPORT)
    };
    let (title, tasks) =
        beads::plan(&read_strictly(&file)?, epic).map_err(|problem| problem.in_file(name))?;
    let file = Some(name.to_owned());
    Ok(Written { plan: tasks.into(), title, file, updates_beads, ..Written::default() })
}

/// What `bd` should have been told of a task by now: each step's name, and its arguments.
fn steps(task: &Task, branch: &str) -> Vec<(String, Vec<String>)> {
    let id = task.id().as_str();
    let step = |name: &str, arguments: &[&str]| {
        (format!("{id}.{name}"), arguments.iter().map(|argument| (*argument).to_owned()).collect())
    };
    let comment = |text: &str| {
        step(
            &format!("comment-{}", task.revision()),
            &["comments", "add", id, &format!("Rota: {}", head(text, 20_000))],
        )
    };
    let claim = step("claim", &["update", id, "--claim"]);
    match task.state {
        TaskState::Running => vec![claim],
        TaskState::NeedsYou | TaskState::Failed => {
            vec![claim, comment(&format!("{}: {}", task.state, task.note()))]
        }
        TaskState::Cancelled if task.spending.usd > 0.0 => {
            vec![step("release", &["update", id, "--status", "open", "--assignee", ""])]
        }
        TaskState::Done => {
            let reason = task.landed().map_or("Nothing to change".to_owned(), |commit| {
                format!("Landed on {branch} as {}", commit.short())
            });
            vec![
                comment(&format!("{}\n\n{}", task.note(), task.claim().unwrap_or_default())),
                step("close", &["close", id, "--reason", &reason]),
            ]
        }
        _ => Vec::new(),
    }
}

/// Runs `bd` on a thread of its own. A file for each step taken keeps a resume from repeating it.
pub(crate) struct Updater {
    steps: mpsc::Sender<(String, Vec<String>)>,
    thread: std::thread::JoinHandle<Vec<String>>,
}

impl Updater {
    pub fn start(root: PathBuf, taken: PathBuf) -> Self {
        let (steps, queue) = mpsc::channel::<(String, Vec<String>)>();
        let take = move |(name, arguments): (String, Vec<String>)| {
            let mark = taken.join(name);
            let record = |()| {
                fs_err::create_dir_all(&taken)
                    .and_then(|()| fs_err::write(&mark, ""))
                    .map_err(|error| error.to_string())
            };
            (!mark.exists()).then(|| bd(&root, &arguments).and_then(record))?.err()
        };
        Self {
            steps,
            thread: std::thread::spawn(move || queue.into_iter().filter_map(take).collect()),
        }
    }

    pub fn update<'a>(&self, board: &Board, tasks: impl Iterator<Item = &'a Task>) {
        let beads = tasks.filter(|task| board.run().beads.contains(task.id()));
        beads
            .flat_map(|task| steps(task, &board.run().branch))
            .for_each(|step| drop(self.steps.send(step)));
    }

    /// Returns what failed.
    pub fn finish(self) -> Vec<String> {
        drop(self.steps);
        self.thread.join().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use rota_core::record::{decode, encode};

    use super::*;

    #[test]
    fn a_bead_is_claimed_at_its_start_and_closed_once_it_has_landed() {
        let commands = |state: &str, landed: Option<&str>| {
            let mut stored: serde_json::Value = encode(&Task::default()).unwrap().parse().unwrap();
            stored["record"]["spec"]["id"] = "b-1".into();
            stored["record"]["state"] = state.into();
            if landed.is_some() {
                stored["record"]["phase"] =
                    serde_json::json!({ "Done": { "landed": landed, "order": 1 } });
            }
            let task: Task = decode(&stored.to_string()).unwrap();
            steps(&task, "rota/x")
                .into_iter()
                .map(|(_, arguments)| arguments.join(" ").trim().to_owned())
                .collect::<Vec<_>>()
        };
        assert_eq!(commands("running", None), ["update b-1 --claim"]);
        assert!(commands("landing", None).is_empty());
        assert_eq!(
            commands("done", Some("abc")),
            ["comments add b-1 Rota: unchecked", "close b-1 --reason Landed on rota/x as abc"]
        );
    }
}
