//! Has a finished run take in another branch.

use rota_core::board::{Board, Command};
use rota_core::{CommitId, RunId};
use rota_workspace::{Repo, Sync};

use crate::{Home, Result, clock};

impl Home {
    /// Returns the branch's name, and the command that takes it in unless no merge is needed.
    pub fn prepare_sync(
        &mut self,
        run: &RunId,
        branch: Option<&str>,
    ) -> Result<(String, Option<Command>)> {
        let (_lock, mut board, repo) = self.take_finished(run, false)?;
        let (name, theirs) = repo.branch_to_sync(branch)?;
        let command = command(&mut board, &repo, &name, &theirs)?;
        clock::commit(&mut self.store, &mut board, &[])?;
        Ok((name, command))
    }
}

pub(crate) fn command(
    board: &mut Board,
    repo: &Repo,
    name: &str,
    theirs: &CommitId,
) -> Result<Option<Command>> {
    Ok(match repo.prepare_sync(name, theirs, &board.run().base)? {
        Sync::UpToDate => None,
        Sync::Forwarded(tip) => {
            board.adopt_tip(tip);
            None
        }
        Sync::Merge { incoming, work, subjects } => {
            Some(Command::Sync { incoming, work, subjects })
        }
    })
}
