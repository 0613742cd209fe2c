//! A run's dealings with `bd`: claims, comments and closing. They take turns on one thread, since
//! Beads may allow only one writer.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use fs_err as fs;
use rota_core::TaskId;
use rota_core::board::{Board, HoldKind, Task, TaskState};
use rota_core::text::head;
use tokio::sync::oneshot;

use super::Bd;
use crate::clock;

/// How often claims are renewed, and held beads looked at. A claim lasts five minutes.
const BEAT: Duration = Duration::from_secs(60);

/// What Beads has to say about a task.
pub(crate) enum News {
    /// The run may not work on it, for this reason.
    Denied(String),
    /// What held it back is gone.
    Free,
}

enum Request {
    /// The answer is whether the run has the bead.
    Claim(TaskId, oneshot::Sender<bool>),
    /// The number is the task's revision, at which the comment is made only once.
    Comment(TaskId, u32, String),
    Close(TaskId, String),
    Release(TaskId),
    Watch(TaskId),
}

pub(crate) struct Tracker {
    requests: mpsc::Sender<Option<Request>>,
    thread: std::thread::JoinHandle<Vec<String>>,
}

impl Tracker {
    /// Tells at once of the held tasks that are now free. `marks` is a folder for what has been done.
    pub fn start(
        root: &Path,
        marks: PathBuf,
        board: &Board,
        tell: impl Fn(TaskId, News) + Send + 'static,
    ) -> Self {
        let run = board.run();
        let held = board.tasks().iter().filter(|task| is_held_by_beads(task));
        let mut books = Books {
            bd: Bd::new(root),
            marks,
            actor: format!("rota-{}", run.id),
            beads: run.beads.iter().cloned().collect(),
            claimed: BTreeSet::new(),
            watched: held.map(|task| task.id().clone()).collect(),
            tell: Box::new(tell),
            failures: Vec::new(),
        };
        books.look_at_watched();
        let (requests, queue) = mpsc::channel();
        let tracker = Self { requests, thread: std::thread::spawn(move || books.serve(&queue)) };
        tracker.update(board, board.tasks().iter());
        tracker
    }

    fn send(&self, request: Request) {
        let _ = self.requests.send(Some(request));
    }

    /// Resolves to whether an agent may start on the task. If not, the reason is told as news first.
    pub fn claim(&self, id: &TaskId) -> impl Future<Output = bool> + use<> {
        let (reply, answer) = oneshot::channel();
        self.send(Request::Claim(id.clone(), reply));
        async { answer.await.unwrap_or(false) }
    }

    pub fn update<'a>(&self, board: &Board, tasks: impl Iterator<Item = &'a Task>) {
        for task in tasks.filter(|task| board.run().beads.contains(task.id())) {
            let id = task.id().clone();
            let comment = |text: String| {
                self.send(Request::Comment(task.id().clone(), task.revision(), text))
            };
            match task.state {
                _ if is_held_by_beads(task) => self.send(Request::Watch(id)),
                TaskState::NeedsYou | TaskState::Failed => {
                    comment(format!("{}: {}", task.state, task.note()))
                }
                TaskState::Cancelled => self.send(Request::Release(id)),
                TaskState::Done => {
                    comment(format!("{}\n\n{}", task.note(), task.claim().unwrap_or_default()));
                    let reason = task.landed().map_or("Nothing to change".to_owned(), |commit| {
                        format!("Landed on {} as {}", board.run().branch, commit.short())
                    });
                    self.send(Request::Close(id, reason));
                }
                _ => {}
            }
        }
    }

    /// Returns what failed.
    pub fn finish(self) -> Vec<String> {
        let _ = self.requests.send(None);
        self.thread.join().unwrap_or_default()
    }
}

fn is_held_by_beads(task: &Task) -> bool {
    task.hold().is_some_and(|hold| hold.kind == HoldKind::Outside)
}

/// The thread's side.
struct Books {
    bd: Bd,
    /// A file for each claim that is held and each comment that is made, so that a resume knows of them.
    marks: PathBuf,
    /// The run's own name, since a claim under a shared name would succeed for two runs.
    actor: String,
    beads: BTreeSet<TaskId>,
    /// The claims that `bd` has confirmed to this process.
    claimed: BTreeSet<TaskId>,
    watched: BTreeSet<TaskId>,
    tell: Box<dyn Fn(TaskId, News) + Send>,
    failures: Vec<String>,
}

type Outcome = Result<(), String>;

impl Books {
    fn serve(mut self, queue: &mpsc::Receiver<Option<Request>>) -> Vec<String> {
        let mut next_beat = Instant::now() + BEAT;
        loop {
            match queue.recv_timeout(next_beat.saturating_duration_since(Instant::now())) {
                Ok(Some(request)) => {
                    let outcome = self.take(request);
                    self.failures.extend(outcome.err());
                }
                Ok(None) | Err(RecvTimeoutError::Disconnected) => return self.failures,
                Err(RecvTimeoutError::Timeout) => {}
            }
            if Instant::now() >= next_beat {
                self.renew_claims();
                self.look_at_watched();
                next_beat = Instant::now() + BEAT;
            }
        }
    }

    fn take(&mut self, request: Request) -> Outcome {
        match request {
            Request::Claim(id, reply) => {
                let is_ours =
                    !self.beads.contains(&id) || self.claimed.contains(&id) || self.claim(&id);
                let _ = reply.send(is_ours);
            }
            Request::Comment(id, revision, text) => {
                let mark = format!("{id}.comment-{revision}");
                if !self.marks.join(&mark).exists() {
                    self.bd.run(
                        &self.actor,
                        &["comments", "add", &id, &format!("Rota: {}", head(&text, 20_000))],
                    )?;
                    self.mark(&mark, "")?;
                }
            }
            Request::Close(id, reason) if !self.marks.join(format!("{id}.close")).exists() => {
                self.close(&id, &reason)?;
                self.forget_claim(&id);
                self.mark(&format!("{id}.close"), "")?;
            }
            Request::Close(..) => {}
            Request::Release(id) => {
                // Claiming first keeps a bead that somebody else has taken since from being cleared.
                if self.holder(&id).is_some() && self.claim(&id) {
                    self.bd.run(
                        &self.actor_for(&id),
                        &["update", &id, "--status", "open", "--assignee", ""],
                    )?;
                    self.forget_claim(&id);
                }
            }
            Request::Watch(id) => _ = self.watched.insert(id),
        }
        Ok(())
    }

    fn mark(&self, name: &str, text: &str) -> Outcome {
        let written =
            fs::create_dir_all(&self.marks).and_then(|()| fs::write(self.marks.join(name), text));
        written.map_err(|error| error.to_string())
    }

    /// The name under which the run has claimed the bead. Version 0.1.0 left the mark empty.
    fn holder(&self, id: &TaskId) -> Option<String> {
        let name = fs::read_to_string(self.marks.join(format!("{id}.claim"))).ok()?;
        Some(if name.is_empty() { "rota".to_owned() } else { name })
    }

    fn actor_for(&self, id: &TaskId) -> String {
        self.holder(id).unwrap_or_else(|| self.actor.clone())
    }

    fn claim(&mut self, id: &TaskId) -> bool {
        let actor = self.actor_for(id);
        let claimed = self
            .bd
            .run(&actor, &["update", id, "--claim"])
            .and_then(|()| self.mark(&format!("{id}.claim"), &actor));
        match claimed {
            Ok(()) => {
                self.claimed.insert(id.clone());
                true
            }
            Err(why) => {
                self.claimed.remove(id);
                (self.tell)(id.clone(), News::Denied(why));
                false
            }
        }
    }

    fn forget_claim(&mut self, id: &TaskId) {
        self.claimed.remove(id);
        let _ = fs::remove_file(self.marks.join(format!("{id}.claim")));
    }

    fn close(&mut self, id: &TaskId, reason: &str) -> Outcome {
        let (export, actor) =
            (self.bd.export().map_err(|error| error.to_string())?, self.actor_for(id));
        if let Some(other) = export.assignee(id).filter(|name| *name != actor) {
            return Err(format!("the bead {id} is left open, since {other} has claimed it"));
        }
        export.to_close(id).into_iter().try_for_each(|bead| {
            let reason = if bead == id.as_str() { reason } else { "All its children are closed" };
            self.bd.run(&actor, &["close", bead, "--reason", reason])
        })
    }

    /// A heartbeat fails if the claim is lost, but also on a `bd` that is busy or has none. An export tells which.
    fn renew_claims(&mut self) {
        let mut doubtful = self.claimed.clone();
        doubtful.retain(|id| self.bd.run(&self.actor_for(id), &["heartbeat", id]).is_err());
        if doubtful.is_empty() {
            return;
        }
        let Ok(export) = self.bd.export() else { return };
        for id in doubtful {
            if export.assignee(&id) != Some(&self.actor_for(&id)) {
                self.claim(&id);
            }
        }
    }

    fn look_at_watched(&mut self) {
        if self.watched.is_empty() {
            return;
        }
        let Ok(export) = self.bd.export() else { return };
        for id in self.watched.clone() {
            if export
                .obstacle(&id, &|id| self.beads.contains(id), &self.actor_for(&id), clock::now())
                .is_none()
            {
                self.watched.remove(&id);
                (self.tell)(id, News::Free);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_renewed_and_its_loss_is_told() {
        let folder = tempfile::tempdir().unwrap();
        let (root, (sender, told)) = (folder.path().to_owned(), mpsc::channel());
        let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tools/bd.mjs");
        let bead = |status: &str, assignee: &str| {
            let bead = serde_json::json!({ "id": "a", "title": "A", "status": status, "assignee": assignee });
            fs::write(folder.path().join("beads.jsonl"), bead.to_string()).unwrap();
        };
        let mut books = Books {
            marks: root.join("marks"),
            bd: Bd { program, root },
            actor: "rota-1".into(),
            beads: ["a".into()].into(),
            claimed: BTreeSet::new(),
            watched: BTreeSet::new(),
            tell: Box::new(move |_, news| sender.send(news).unwrap()),
            failures: Vec::new(),
        };
        bead("open", "");
        assert!(books.claim(&"a".into()));
        books.renew_claims();
        assert_eq!(
            fs::read_to_string(folder.path().join("bd.log")).unwrap(),
            "rota-1 update a\nrota-1 heartbeat a\n"
        );
        assert!(told.try_recv().is_err());

        bead("in_progress", "other");
        books.renew_claims();
        assert!(
            matches!(told.try_recv(), Ok(News::Denied(why)) if why.contains("claimed by other"))
        );
        assert!(books.close(&"a".into(), "Done").unwrap_err().contains("left open"));
    }
}
