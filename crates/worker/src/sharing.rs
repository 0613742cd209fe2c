//! Runs each setup once, in a check's worktree, and shares the result between worktrees and runs.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rota_core::job::{AgentJob, Site};
use rota_core::{CommitId, ecosystem};
use rota_workspace::{Purpose, Worktree};
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use crate::prepare::{PreparedWorktree, Setup};
use crate::shell::{Exit, Finished};
use crate::{Result, Variables, Worker, blocking, digest};

/// A setup and a pass are used again for this long. A dependency that no lockfile pins may have
/// moved on by then.
pub(crate) const LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const SLOT_VARIABLE: &str = "ROTA_SLOT";

#[derive(Default)]
pub(crate) struct Sharing {
    /// By setup key. Whoever holds one is running that setup.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// The setups that were run for sharing. One that cannot be shared is not run for that again.
    tried: Mutex<HashSet<String>>,
    /// Held while downloads are added to the agents' caches, so that no agent sees half of them.
    caches: Mutex<()>,
    /// By the grants that it is for.
    machine: Mutex<HashMap<String, String>>,
    surroundings_of_checks: OnceLock<String>,
}

impl Worker {
    /// A digest of all that a setup depends on beside its command and its tree.
    pub(crate) fn surroundings(&self, site: &Site) -> Result<String> {
        let (grants, mut known) =
            (&site.grants, self.sharing.machine.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(digest) = known.get(&format!("{grants:?}")) {
            return Ok(digest.clone());
        }
        let mut variables = Variables::load(&self.folder)?;
        variables.retain(|name, _| grants.env.contains(name));
        // Nothing tells whether a granted folder has changed since an earlier run.
        let run = (!grants.read.is_empty()).then_some(&self.run);
        let facts = (
            env!("CARGO_PKG_VERSION"),
            self.sandbox.fingerprint(grants),
            &site.folder,
            variables,
            run,
        );
        let all = digest(
            &[format!("{facts:?}").into_bytes(), self.repo.surroundings_of_setup()?].concat(),
        );
        known.insert(format!("{grants:?}"), all.clone());
        Ok(all)
    }

    /// The same for a check.
    pub(crate) fn surroundings_of_checks(&self, site: &Site) -> Result<String> {
        let known = &self.sharing.surroundings_of_checks;
        if known.get().is_none() {
            let _ = known.set(digest(&self.repo.surroundings_of_checks()?));
        }
        Ok(format!("{} {:?}", self.surroundings(site)?, known.get()))
    }

    /// Waits for any other job that is running this setup.
    pub(crate) async fn turn_at(&self, setup_key: &str) -> OwnedMutexGuard<()> {
        let turn = Arc::clone(
            self.sharing
                .turns
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(setup_key.to_owned())
                .or_default(),
        );
        turn.lock_owned().await
    }

    /// Whether the setup may give each worktree something of its own, such as a database.
    fn depends_on_slot(&self, setup: &Setup) -> Result<bool> {
        Ok(setup.names_slot
            || setup
                .tree
                .as_ref()
                .map_or(Ok(false), |tree| self.repo.mentions(tree, SLOT_VARIABLE))?)
    }

    /// Returns whether a check's worktree had the setup, and it could be copied.
    pub(crate) fn copy_setup(
        &self,
        setup: &Setup,
        worktree: &Worktree,
        purpose: Purpose,
    ) -> Result<bool> {
        let Some(environment) = self.pool.environment(&setup.key) else { return Ok(false) };
        let caches = self.caches_of(worktree, purpose);
        if self.depends_on_slot(setup)? || !environment.copy_to(worktree, &caches)? {
            return Ok(false);
        }
        let _alone = self.sharing.caches.lock().unwrap_or_else(PoisonError::into_inner);
        environment.copy_downloads(&caches, purpose == Purpose::Check)?;
        Ok(true)
    }

    /// Gives an agent's worktree its setup, in the quickest way. Returns the setup's run if that failed.
    pub(crate) async fn equip(
        &self,
        setup: &Setup,
        prepared: &PreparedWorktree,
        site: &Site,
        job: &AgentJob,
        cancel: &CancellationToken,
    ) -> Result<Option<Finished>> {
        let PreparedWorktree { worktree, tree, sandbox, .. } = prepared;
        let earlier = blocking(|| self.setup_before_change(site, job, tree))?;
        let usable: Vec<&Setup> = [setup].into_iter().chain(&earlier).collect();
        if usable.iter().any(|setup| setup.key == worktree.setup_stamp()) {
            return Ok(None);
        }
        worktree.forget_setup()?;
        blocking(|| Ok(self.pool.warm_up(worktree)?))?;
        let is_there = |setup: &&Setup| self.pool.has_environment(&setup.key);
        if job.work.is_none()
            && !usable.iter().any(is_there)
            && !blocking(|| self.depends_on_slot(setup))?
        {
            self.set_up_for_sharing(setup, site, &job.onto, cancel).await?;
        }
        for setup in usable {
            if blocking(|| self.copy_setup(setup, worktree, Purpose::Agent))? {
                blocking(|| Ok(worktree.record_setup(&self.repo, &setup.outputs, &setup.key)?))?;
                return Ok(None);
            }
        }
        let finished = self.set_up(setup, worktree, site, sandbox, cancel).await?;
        Ok(Some(finished).filter(|finished| finished.exit != Exit::Passed))
    }

    fn setup_before_change(
        &self,
        site: &Site,
        job: &AgentJob,
        tree: &str,
    ) -> Result<Option<Setup>> {
        let Some(before) = &job.before_change else { return Ok(None) };
        if self
            .repo
            .changes(before, tree)?
            .iter()
            .any(|change| ecosystem::affects_setup(&change.path))
        {
            return Ok(None);
        }
        self.setup_for(site, before)
    }

    async fn set_up_for_sharing(
        &self,
        setup: &Setup,
        site: &Site,
        commit: &CommitId,
        cancel: &CancellationToken,
    ) -> Result<()> {
        let _turn = self.turn_at(&format!("sharing {}", setup.key)).await;
        drop(self.turn_at(&setup.key).await);
        let is_first = self
            .sharing
            .tried
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(setup.key.clone());
        if is_first && !self.pool.has_environment(&setup.key) {
            self.set_up_for_checks(site, commit, cancel).await?;
        }
        Ok(())
    }

    /// Notes that a check's worktree has run the setup.
    pub(crate) fn note_setup(&self, setup_key: &str) {
        self.sharing
            .tried
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(setup_key.to_owned());
    }

    /// Frees the disk of a run that is done. The next one would start from one of `commits`.
    pub fn tidy(&self, site: &Site, commits: [&CommitId; 2]) -> Result<()> {
        let mut keys = Vec::new();
        for commit in commits {
            keys.extend(self.setup_for(site, commit)?.map(|setup| setup.key));
        }
        // With no setup, a worktree is only a checkout, which the next run is glad of.
        if !keys.is_empty() {
            self.pool.trim(&keys, LIFETIME)?;
        }
        Ok(self.forget_old_results()?)
    }
}

pub(crate) fn names_slot(text: &str) -> bool {
    text.contains(SLOT_VARIABLE)
}
