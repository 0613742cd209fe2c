//! Makes a slot fit to work in: its sandbox, and the project's setup.

use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::detect::{self, Files};
use rota_core::job::Site;
use rota_core::policy::Grants;
use rota_sandbox::{Cell, Room};
use rota_workspace::{Purpose, Slot};
use tokio_util::sync::CancellationToken;

use crate::shell::Finished;
use crate::{Result, Worker, blocking};

const SETUP_MEMO: &str = "setup";

/// A folder on disk, as project detection sees it.
pub struct Folder<'a>(pub &'a Path);

impl Files for Folder<'_> {
    fn exists(&self, name: &str) -> bool {
        self.0.join(name).is_file()
    }

    fn text(&self, name: &str) -> String {
        let bytes = if self.exists(name) {
            fs::read(self.0.join(name)).unwrap_or_default()
        } else {
            Vec::new()
        };
        rota_core::text::decode(&bytes).0
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
    }
}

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
                vec![self.repo.hooks(), self.skills.clone(), slot.git_view()],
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
        let detected = detect::detect(&Folder(&self.folder(slot, site)?));
        let Some(command) =
            site.setup.clone().or(detected.setup).filter(|command| !command.is_empty())
        else {
            return Ok(None);
        };
        let stamp = format!("{command}\n{}", slot.fingerprint(&self.repo, detect::affects_setup)?);
        let outputs = detect::ignore_patterns(&detected.outputs, &site.folder);
        Ok((slot.memo(SETUP_MEMO) != stamp).then_some(Setup { command, stamp, outputs }))
    }

    pub(crate) async fn set_up(
        &self,
        setup: &Setup,
        slot: &Slot,
        site: &Site,
        cell: &Cell,
        cancel: &CancellationToken,
    ) -> Result<Finished> {
        slot.set_memo(SETUP_MEMO, "")?;
        let log = self.checks.join(format!("setup-{}.log", slot.number()));
        let finished =
            self.shell(&setup.command, slot, site, &cell.with_network(), log, cancel).await?;
        blocking(|| {
            slot.disown_changes(&self.repo, &setup.outputs)?;
            Ok(slot.set_memo(SETUP_MEMO, if finished.passed { &setup.stamp } else { "" })?)
        })?;
        Ok(finished)
    }

    /// An agent may have installed or removed packages, so the slot no longer matches its stamp.
    pub(crate) fn forget_setup(slot: &Slot) -> Result<()> {
        Ok(slot.set_memo(SETUP_MEMO, "")?)
    }
}
