//! What is on the screen, and what each key does to it.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;
use rota_core::TaskId;
use rota_core::board::{Caller, Command, HoldKind, Task};
use rota_supervisor::live::RunView;
use rota_supervisor::{Home, Result};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::page::{Page, Subject};

/// A key pressed this soon after the selection moved by itself was meant for the earlier task.
const SETTLING: Duration = Duration::from_secs(1);

/// What a key asks for, beyond the screen.
pub enum KeyEffect {
    Nothing,
    Give(Command),
    Resume,
    EditPlan,
    Leave,
    Interrupt,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Message,
    Reject,
    Retry,
    Revise,
    Stop,
}

pub struct Screen {
    pub run_view: RunView,
    pub table: TableState,
    pub page: Option<Page>,
    /// A line that is being typed.
    pub prompt: Option<(Purpose, Input)>,
    /// What came of the last command.
    pub answer: String,
    /// The questions that the selection has been moved to.
    announced: HashSet<(TaskId, u32)>,
    /// The person has moved the selection, so it no longer moves by itself.
    is_steered: bool,
    /// When it last went from one task to another by itself.
    moved_at: Option<Instant>,
}

impl Screen {
    pub fn new(run_view: RunView) -> Self {
        let table = TableState::new().with_selected(0);
        let mut screen = Self {
            run_view,
            table,
            page: None,
            prompt: None,
            answer: String::new(),
            announced: HashSet::new(),
            is_steered: false,
            moved_at: None,
        };
        screen.announce();
        screen
    }

    pub fn place(&self) -> usize {
        self.table.selected().unwrap_or(0).min(self.run_view.activities.len() - 1)
    }

    pub fn task(&self) -> &Task {
        &self.run_view.board.tasks()[self.place()]
    }

    pub fn update(&mut self, run_view: RunView) {
        self.run_view = run_view;
        self.page.iter_mut().for_each(Page::expire);
        self.announce();
    }

    /// A key must act on what the person was looking at, so only an untouched selection moves.
    fn announce(&mut self) {
        if self.is_steered
            || self.page.is_some()
            || self.prompt.is_some()
            || self.run_view.needs().contains(&self.place()) && !self.is_new(self.place())
        {
            return;
        }
        if let Some(place) = self.run_view.needs().into_iter().find(|place| self.is_new(*place)) {
            self.moved_at =
                (place != self.place() && !self.announced.is_empty()).then(Instant::now);
            self.table.select(Some(place));
            self.announced.insert((self.task().id().clone(), self.task().revision()));
            self.page = self.task().is_held_for(&HoldKind::Plan).then(|| Page::new(Subject::Work));
        }
    }

    fn is_new(&self, place: usize) -> bool {
        let task = &self.run_view.board.tasks()[place];
        !self.announced.contains(&(task.id().clone(), task.revision()))
    }

    pub fn load_page(&mut self, home: &Home) -> Result<()> {
        let task = &self.run_view.board.tasks()[self.place()];
        self.page.iter_mut().try_for_each(|page| page.load(home, &self.run_view, task))
    }

    pub fn take(&mut self, event: &Event) -> KeyEffect {
        match (event, &mut self.prompt) {
            (Event::Key(key), _)
                if key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL =>
            {
                let was_typing = self.prompt.take().is_some();
                return if was_typing { KeyEffect::Nothing } else { KeyEffect::Interrupt };
            }
            (Event::Key(key), None)
                if !key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) =>
            {
                return self.press(*key);
            }
            (Event::Key(key), Some(_)) if key.code == KeyCode::Esc => self.prompt = None,
            (Event::Key(key), Some(_)) if key.code == KeyCode::Enter => return self.submit(),
            (Event::Paste(text), Some((_, input))) => {
                text.chars().for_each(|c| {
                    _ = input.handle(InputRequest::InsertChar(if c.is_control() { ' ' } else { c }))
                });
            }
            (_, Some((_, input))) => _ = input.handle_event(event),
            _ => {}
        }
        KeyEffect::Nothing
    }

    fn press(&mut self, key: KeyEvent) -> KeyEffect {
        self.answer.clear();
        let mut ask = |purpose| self.prompt = Some((purpose, Input::default()));
        match key.code {
            KeyCode::Char('m') => ask(Purpose::Message),
            KeyCode::Char('x') => ask(Purpose::Reject),
            KeyCode::Char('r') => ask(Purpose::Retry),
            KeyCode::Char('v') => ask(Purpose::Revise),
            KeyCode::Char('s') => ask(Purpose::Stop),
            KeyCode::Char('a') if self.moved_at.is_some_and(|time| time.elapsed() < SETTLING) => {
                let id = self.task().id();
                self.answer =
                    format!("The selection has just moved to `{id}`. Press again to approve that.");
            }
            KeyCode::Char('a') => {
                let (task, seen) = (Some(self.task().id().clone()), Some(self.task().revision()));
                return self.give(Command::Approve { task, seen, depth: None, plan: None });
            }
            KeyCode::Char('e') if self.task().is_held_for(&HoldKind::Plan) => {
                self.page = None;
                return KeyEffect::EditPlan;
            }
            KeyCode::Char('g') => return KeyEffect::Resume,
            KeyCode::Char('d') => self.page = Some(Page::new(Subject::Work)),
            KeyCode::Enter => self.page = Some(Page::new(Subject::Transcript)),
            KeyCode::Esc | KeyCode::Left | KeyCode::Char('q') if self.page.is_some() => {
                self.page = None
            }
            KeyCode::Char('q') => return KeyEffect::Leave,
            KeyCode::Tab => {
                let needs = self.run_view.needs();
                let next = needs.iter().find(|place| **place > self.place()).or(needs.first());
                self.table.select(next.copied().or(self.table.selected()));
                self.page = None;
            }
            KeyCode::Up | KeyCode::Char('k') => self.shift(-1),
            KeyCode::Down | KeyCode::Char('j') => self.shift(1),
            KeyCode::PageUp => self.shift(-15),
            KeyCode::PageDown | KeyCode::Char(' ') => self.shift(15),
            KeyCode::Home => self.shift(isize::MIN),
            KeyCode::End => self.shift(isize::MAX),
            _ => {}
        }
        KeyEffect::Nothing
    }

    fn shift(&mut self, lines: isize) {
        match &mut self.page {
            Some(page) => page.scroll(lines),
            None => {
                self.is_steered = true;
                let last = self.run_view.activities.len() - 1;
                self.table.select(Some(self.place().saturating_add_signed(lines).min(last)));
            }
        }
    }

    fn submit(&mut self) -> KeyEffect {
        let Some((purpose, input)) = self.prompt.take() else { return KeyEffect::Nothing };
        let (task, text) = (self.task().id().clone(), input.value().trim().to_owned());
        let comment = (!text.is_empty()).then(|| text.clone());
        self.give(match purpose {
            Purpose::Message => Command::Send { to: task.to_string(), text, by: Caller::Person },
            Purpose::Reject => {
                Command::Reject { task: Some(task), seen: Some(self.task().revision()), comment }
            }
            Purpose::Retry => Command::Retry { task, comment },
            Purpose::Revise => Command::Comment { task, place: None, text },
            Purpose::Stop if text.eq_ignore_ascii_case("all") => Command::Stop,
            Purpose::Stop if !text.is_empty() => {
                "Nothing was stopped: type `all`, or only Enter.".clone_into(&mut self.answer);
                return KeyEffect::Nothing;
            }
            Purpose::Stop => Command::Reject { task: Some(task), seen: None, comment: None },
        })
    }

    fn give(&mut self, command: Command) -> KeyEffect {
        self.page.take_if(|page| page.subject == Subject::Work);
        KeyEffect::Give(command)
    }
}

impl Purpose {
    pub fn question(self, task: &str) -> String {
        match self {
            Self::Message => format!("Message to {task}:"),
            Self::Reject => {
                format!("Reject {task}. What should change? With no comment, it is given up:")
            }
            Self::Retry => format!("Retry {task}, with any advice:"),
            Self::Revise => format!("What should the author of {task} change?"),
            Self::Stop => {
                format!("Enter stops {task}, with its work saved. Type `all` to stop the run:")
            }
        }
    }
}
