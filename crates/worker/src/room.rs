//! Makes a slot fit to work in: its sandbox, and the project's setup.

use std::path::{Path, PathBuf};

use rota_core::detect;
use rota_core::job::Site;
use rota_core::policy::Grants;
use rota_sandbox::{Cell, Room};
use rota_workspace::{Purpose, Slot, View};
use tokio_util::sync::CancellationToken;

use crate::shell::Finished;
use crate::{Result, Worker, blocking};

/// A setup that is due in a slot.
pub(crate) struct Setup {
    pub command: String,
    /// The command and the manifests, by which it is known to have run.
    stamp: String,
    outputs: Vec<String>,
}

impl Worker {
    pub(crate) fn acquire(&self, purpose: Purpose, user: &str, site: &Site) -> Result<Slot> {
        let slot = self.pool.acquire(purpose, &format!("{} {user}", self.run))?;
        self.pool.seed(&slot, &site.folder);
        Ok(slot)
    }

    /// The project's folder in the slot. If the tree lacks it, it is made.
    pub(crate) fn folder(&self, slot: &Slot, site: &Site) -> Result<PathBuf> {
        let folder: PathBuf = slot.tree().join(&site.folder).components().collect();
        if !folder.is_dir() || rota_sandbox::files::resolve(&folder) != folder {
            rota_sandbox::files::vacate(&slot.tree(), &Path::new(&site.folder).join(".git"))?;
        }
        Ok(folder)
    }

    pub(crate) fn cell(
        &self,
        slot: &Slot,
        site: &Site,
        grants: &Grants,
        purpose: Purpose,
    ) -> Result<Cell> {
        let mut room = Room {
            number: slot.number(),
            tree: slot.tree(),
            folder: self.folder(slot, site)?,
            home: slot.home(),
            temp: slot.temp(),
            caches: self.caches.clone(),
            read: [
                self.repo.object_folders(),
                vec![
                    self.repo.hooks(),
                    self.skills.clone(),
                    self.hook_scripts.clone(),
                    slot.git_view(),
                ],
            ]
            .concat(),
            write: Vec::new(),
        };
        // Hooks stage and stash. The view is a copy that is thrown away.
        room.write.extend((purpose == Purpose::Check).then(|| slot.git_view()));
        Ok(self.sandbox.cell(&room, grants)?)
    }

    /// Setup runs once in a slot, and again when a manifest or lockfile has changed.
    pub(crate) fn due_setup(&self, slot: &Slot, site: &Site) -> Result<Option<Setup>> {
        let detected = detect::detect(&View::of_folder(self.folder(slot, site)?));
        let Some(command) =
            site.setup.clone().or(detected.setup).filter(|command| !command.is_empty())
        else {
            return Ok(None);
        };
        let stamp = format!("{command}\n{}", slot.fingerprint(&self.repo, detect::affects_setup)?);
        let outputs = detect::ignore_patterns(&detected.outputs, &site.folder);
        Ok((slot.setup_stamp() != stamp).then_some(Setup { command, stamp, outputs }))
    }

    pub(crate) async fn set_up(
        &self,
        setup: &Setup,
        slot: &Slot,
        site: &Site,
        cell: &Cell,
        cancel: &CancellationToken,
    ) -> Result<Finished> {
        slot.forget_setup()?;
        let log = self.checks.join(format!("setup-{}.log", slot.number()));
        let finished =
            self.shell(&setup.command, slot, site, &cell.with_network(), log, cancel).await?;
        let stamp = if finished.passed { &setup.stamp } else { "" };
        blocking(|| Ok(slot.record_setup(&self.repo, &setup.outputs, stamp)?))?;
        Ok(finished)
    }
}
