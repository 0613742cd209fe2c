//! Commands from a process that is not the run's supervisor.

use std::time::Duration;

use rota_core::RunId;
use rota_core::board::{Board, Command};
use rota_store::{CommandAnswer, Store};

use crate::lock::{self, RunLock};
use crate::{Home, Result, clock, handoffs};

const POLL: Duration = Duration::from_millis(5);

impl Home {
    pub fn is_supervised(&self, run: &str) -> bool {
        RunLock::is_held(&self.run_folder(run))
    }

    /// Fails if a process is supervising the run.
    pub fn ensure_unsupervised(&self, run: &RunId) -> Result<()> {
        RunLock::take(self, run).map(drop)
    }

    /// Has the run's supervisor look at the store again. False if it has none.
    pub fn wake(&self, run: &str) -> bool {
        lock::wake(&self.run_folder(run));
        self.is_supervised(run)
    }

    /// Has the run's supervisor carry out `command`. If there is none, does so itself, but starts
    /// no job. Returns what was done.
    pub fn steer(&mut self, run: &RunId, command: &Command) -> Result<String> {
        // With no repository the run could never act on it.
        if *command != Command::Stop {
            self.repo(run)?;
        }
        self.see_through(run, self.store.submit(run, command)?)
    }

    /// For a command that is in the store under this number.
    pub(crate) fn see_through(&mut self, run: &RunId, number: i64) -> Result<String> {
        let folder = self.run_folder(run);
        lock::wake(&folder);
        loop {
            if let Some(answer) = self.store.answer(number)? {
                return Ok(answer?);
            }
            let Some(_lock) = RunLock::try_take(&folder)? else {
                std::thread::sleep(POLL);
                continue;
            };
            let mut board = self.store.board(run)?;
            clock::tick(&self.store, &mut board)?;
            let answers = apply_open_commands(&self.store, &mut board)?;
            if answers.iter().any(|(_, answer)| answer.is_ok()) {
                board.idle();
            }
            let changes = clock::commit(&mut self.store, &mut board, &answers)?;
            handoffs::write(&folder, &board, &changes.events)?;
        }
    }

    /// Returns once the run's supervisor has saved all work and exited. False if it had none.
    pub fn stop(&mut self, run: &RunId) -> Result<bool> {
        if !self.is_supervised(run) {
            return Ok(false);
        }
        self.steer(run, &Command::Stop)?;
        while self.is_supervised(run) {
            std::thread::sleep(POLL);
        }
        Ok(true)
    }
}

pub(crate) fn apply_open_commands(
    store: &Store,
    board: &mut Board,
) -> Result<Vec<(i64, CommandAnswer)>> {
    let commands = store.open_commands(&board.run().id)?;
    Ok(commands.into_iter().map(|(number, command)| (number, board.command(command))).collect())
}
