//! Asks the person at the terminal for approvals, while the rest of the run goes on.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rota_core::action::ActionKind;
use rota_core::board::{Board, Command, Task};
use rota_core::{Problem, TaskId, handoff};
use rota_supervisor::Handle;

use crate::editor::PlanEditor;
use crate::{out, view};

#[derive(Clone)]
pub struct Question {
    task: TaskId,
    revision: u32,
    text: String,
    editor: Option<PlanEditor>,
}

pub struct Asker {
    handle: Handle,
    /// The question on the screen.
    open: Arc<Mutex<Option<Question>>>,
    asked: HashSet<(TaskId, u32)>,
    /// Only one thread can read the terminal, and a read cannot be called off.
    reader: Option<std::thread::JoinHandle<()>>,
}

impl Asker {
    pub fn new(handle: Handle) -> Self {
        Self { handle, open: Arc::default(), asked: HashSet::new(), reader: None }
    }

    pub fn is_asking(&self) -> bool {
        lock(&self.open).is_some()
    }

    /// Withdraws a question that was answered from elsewhere, or whose run is stopping.
    pub fn review(&mut self, board: &Board) {
        let stands = |question: &Question| {
            board
                .task(&question.task)
                .is_some_and(|task| task.hold().is_some() && task.revision() == question.revision)
        };
        lock(&self.open).take_if(|question| board.run().was_stopped() || !stands(question));
    }

    pub fn next_question(&mut self, board: &Board, folder: &Path) -> Option<Question> {
        let is_new = |task: &&Task| {
            task.is_held_with(ActionKind::Approve)
                && self.asked.insert((task.id().clone(), task.revision()))
        };
        if board.run().was_stopped() {
            return None;
        }
        let task = board.tasks().iter().find(is_new)?;
        let (id, editor) = (task.id(), PlanEditor::new(board, task, folder).ok());
        let note = task.note();
        let text = if editor.is_some()
            && let Some(preview) = board.preview(Some(id))
        {
            view::plan::with_warnings(&preview)
        } else if task.changes().is_empty() {
            format!("{id}: {note}\n{}", view::indented(&task.claim().unwrap_or_default(), "  "))
        } else {
            let changes = handoff::change_summary(task.changes());
            format!("{id}: {note}\n  {changes}; `rota diff {id}` shows them")
        };
        Some(Question { task: id.clone(), revision: task.revision(), text, editor })
    }

    pub fn put(&mut self, question: Question) {
        *lock(&self.open) = Some(question.clone());
        out::progress(&format!("\n{}", question.text));
        question.prompt();
        let (open, handle) = (Arc::clone(&self.open), self.handle.clone());
        self.reader.get_or_insert_with(|| std::thread::spawn(move || read_answers(&open, &handle)));
    }
}

fn lock(open: &Mutex<Option<Question>>) -> MutexGuard<'_, Option<Question>> {
    open.lock().unwrap_or_else(PoisonError::into_inner)
}

fn read_line() -> Option<String> {
    std::io::stdin().lines().next()?.ok().map(|line| line.trim().to_owned())
}

fn read_answers(open: &Mutex<Option<Question>>, handle: &Handle) {
    loop {
        // The end of input is taken as "later".
        let line = read_line().unwrap_or_else(|| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            "later".to_owned()
        });
        let Some(question) = lock(open).clone() else { continue };
        let outcome = question
            .command(&line)
            .and_then(|command| command.and_then(|command| handle.command(command)).transpose());
        match outcome {
            Ok(Some(_)) => {}
            Ok(None) => {
                *lock(open) = None;
                handle.wake();
            }
            Err(problem) => {
                out::error(&problem.with_hint());
                question.prompt();
            }
        }
    }
}

impl Question {
    fn prompt(&self) {
        let for_plans = if self.editor.is_some() { " [e]dit [d]epth of review" } else { "" };
        out::prompt(&format!("[a]pprove{for_plans} [r]eject [l]ater? "));
    }

    /// `None` leaves the question for later.
    fn command(&self, answer: &str) -> Result<Option<Command>, Problem> {
        let approve = |depth| Command::Approve {
            task: Some(self.task.clone()),
            seen: Some(self.revision),
            depth,
            plan: None,
        };
        let (word, rest) = answer.split_once(' ').unwrap_or((answer, ""));
        let more = |prompt: &str| {
            if !rest.trim().is_empty() {
                return Some(rest.trim().to_owned());
            }
            out::prompt(prompt);
            read_line()
        };
        Ok(match (word.to_lowercase().as_str(), &self.editor) {
            ("a" | "approve" | "y" | "yes", _) => Some(approve(None)),
            ("e" | "edit", Some(editor)) => Some(editor.edit(None)?),
            ("d" | "depth", Some(_)) => {
                let depth = more("Approve with which review: check, self, independent or full? ");
                depth.map(|depth| depth.parse()).transpose()?.map(|depth| approve(Some(depth)))
            }
            ("r" | "reject" | "n" | "no", _) => {
                more("What should change? With no comment, it is given up: ").map(|comment| {
                    Command::Reject {
                        task: Some(self.task.clone()),
                        seen: Some(self.revision),
                        comment: Some(comment).filter(|comment| !comment.is_empty()),
                    }
                })
            }
            ("l" | "later", _) => None,
            _ => return Err(Problem::new("that is none of the choices")),
        })
    }
}
