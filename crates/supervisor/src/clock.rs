//! The only place where a run learns the time.

use rota_core::board::{Board, Changes};
use rota_store::{CommandAnswer, Store};

use crate::Result;

pub fn now() -> rota_core::Millis {
    jiff::Timestamp::now().as_millisecond()
}

fn today() -> String {
    jiff::ZonedDateTime::now().date().to_string()
}

/// Tells the board the time, and what other runs have spent and met.
pub fn tick(store: &Store, board: &mut Board) -> Result<()> {
    board.set_now(store.now(now(), &today())?);
    Ok(())
}

/// Stores what the board has done since the last time, and returns it to be acted on.
pub fn commit(
    store: &mut Store,
    board: &mut Board,
    answers: &[(i64, CommandAnswer)],
) -> Result<Changes> {
    let changes = board.take_changes();
    store.commit(board, &changes, &today(), answers)?;
    Ok(changes)
}
