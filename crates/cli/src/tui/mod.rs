//! The full-screen view of a run. It reads the store and gives commands, like any other process.

mod draw;
mod keys;
mod page;
mod panes;

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event};
use ratatui::crossterm::execute;
use rota_core::board::Command;
use rota_core::{Advice, RunId};
use rota_supervisor::{Handle, Home, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::keys::{KeyEffect, Screen};
pub use self::panes::Panes;
use crate::editor::PlanEditor;
use crate::{detach, out};

/// Changes that come faster than this are drawn together.
const FRAME: Duration = Duration::from_millis(80);

enum Input {
    /// The reader waits for an answer before it reads on, since an editor may take the terminal.
    Terminal(Event, mpsc::Sender<()>),
    Changed,
    Close,
}

/// A view on a thread of the run's supervisor. Dropping it closes it.
pub struct View {
    is_open: Arc<AtomicBool>,
    inputs: mpsc::Sender<Input>,
    thread: Option<std::thread::JoinHandle<()>>,
}

pub fn is_possible() -> bool {
    std::io::stdin().is_terminal()
        && std::io::stdout().is_terminal()
        && std::env::var("TERM").is_ok_and(|term| term != "dumb")
}

impl View {
    /// Returns when the person leaves.
    pub fn watch(run: &RunId, panes: Option<Panes>) -> Result<()> {
        let (tell, inputs) = mpsc::channel();
        let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGHUP])?;
        let close = tell.clone();
        std::thread::spawn(move || {
            signals.forever().next().map(|_| close.send(Input::Close).is_ok())
        });
        show(run, panes, &tell, &inputs).map(drop)
    }

    pub fn beside(run: &RunId, supervisor: Handle) -> Self {
        let ((tell, inputs), is_open) = (mpsc::channel(), Arc::new(AtomicBool::new(true)));
        let (run, own, flag) = (run.clone(), tell.clone(), Arc::clone(&is_open));
        let thread = std::thread::spawn(move || {
            match show(&run, None, &own, &inputs) {
                Ok(KeyEffect::Interrupt) => _ = signal_hook::low_level::raise(SIGINT),
                Ok(KeyEffect::Leave) if Home::open().is_ok_and(|home| home.is_supervised(&run)) => {
                    out::hint("the run goes on here; Ctrl-C stops it")
                }
                Ok(_) => {}
                Err(error) => out::warning(&format!("the view has closed: {error}")),
            }
            flag.store(false, Ordering::SeqCst);
            supervisor.wake();
        });
        Self { is_open, inputs: tell, thread: Some(thread) }
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Ordering::SeqCst)
    }
}

impl Drop for View {
    fn drop(&mut self) {
        let _ = self.inputs.send(Input::Close);
        self.thread.take().map(std::thread::JoinHandle::join);
    }
}

/// The terminal in full-screen mode, until this is dropped.
/// The library's own drop would print to a terminal that may be gone, and panic.
struct FullScreen(std::mem::ManuallyDrop<ratatui::DefaultTerminal>);

impl FullScreen {
    fn enter() -> std::io::Result<Self> {
        let screen = Self(std::mem::ManuallyDrop::new(ratatui::try_init()?));
        execute!(std::io::stdout(), EnableBracketedPaste).map(|()| screen)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _ = execute!(std::io::stdout(), DisableBracketedPaste);
        let _ = self.0.show_cursor();
        let _ = ratatui::try_restore();
    }
}

/// Returns the effect of the key that closed the view.
fn show(
    run: &RunId,
    mut panes: Option<Panes>,
    tell: &mpsc::Sender<Input>,
    inputs: &mpsc::Receiver<Input>,
) -> Result<KeyEffect> {
    let mut home = Home::open()?;
    let (is_stale, on_change) = (Arc::new(AtomicBool::new(false)), tell.clone());
    let (flag, rest) = (Arc::clone(&is_stale), Arc::new(AtomicU32::new(0)));
    let rest_ms = Arc::clone(&rest);
    let _subscription = home.subscribe(move || {
        if !flag.swap(true, Ordering::SeqCst) {
            let rest = Duration::from_millis(rest_ms.load(Ordering::Relaxed).into());
            std::thread::sleep(FRAME.max(rest));
            let _ = on_change.send(Input::Changed);
        }
    });
    let mut screen = Screen::new(home.run_view(run)?);
    let mut terminal = FullScreen::enter()?;
    read_terminal(tell.clone());
    loop {
        screen.load_page(&home)?;
        panes.iter_mut().for_each(|panes| panes.follow(&screen.run_view));
        terminal.0.draw(|frame| draw::screen(frame, &mut screen))?;
        match inputs.recv_timeout(screen.run_view.refresh_interval()) {
            Ok(Input::Close) => return Ok(KeyEffect::Nothing),
            Ok(Input::Terminal(event, turn)) => {
                let command = match screen.take(&event) {
                    KeyEffect::Nothing => {
                        let _ = turn.send(());
                        continue;
                    }
                    effect @ (KeyEffect::Leave | KeyEffect::Interrupt) => return Ok(effect),
                    KeyEffect::Resume => Ok(None),
                    KeyEffect::Give(command) => Ok(Some(command)),
                    KeyEffect::EditPlan => {
                        drop(terminal);
                        let approval = edit_plan(&screen, &home);
                        terminal = FullScreen::enter()?;
                        approval.map(Some)
                    }
                };
                screen.answer = command
                    .and_then(|command| detach::act(&mut home, run, command.as_ref()))
                    .unwrap_or_else(|error| error.with_hint());
                let _ = turn.send(());
            }
            Ok(Input::Changed) | Err(_) => {}
        }
        is_stale.store(false, Ordering::SeqCst);
        let start = Instant::now();
        screen.update(home.run_view(run)?);
        // However large the run is, reading it takes a fraction of a core.
        rest.store((start.elapsed() * 9).as_millis().min(1_000) as u32, Ordering::Relaxed);
    }
}

fn read_terminal(tell: mpsc::Sender<Input>) {
    std::thread::spawn(move || {
        while let Ok(event) = event::read() {
            let (turn, done) = mpsc::channel();
            if tell.send(Input::Terminal(event, turn)).is_err() || done.recv().is_err() {
                return;
            }
        }
        let _ = tell.send(Input::Close);
    });
}

fn edit_plan(screen: &Screen, home: &Home) -> Result<Command> {
    let (board, task) = (&screen.run_view.board, screen.task());
    Ok(PlanEditor::new(board, task, &home.run_folder(&board.run().id))?.edit(None)?)
}
