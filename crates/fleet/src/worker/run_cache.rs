//! What a worker keeps for a run.
//!
//! ```text
//! PROJECT/history.git   the bases of the project's runs, which their repositories borrow
//! PROJECT/slots/ …      worktrees and caches
//! PROJECT/runs/RUN/     as on the supervisor's machine
//! ```

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fs_err as fs;
use rota_core::CommitId;
use rota_core::job::{Conversation, Snapshot};
use rota_runner::Runners;
use rota_worker::{Folders, WORKTREES, Worker};
use rota_workspace::{Pool, Repo, Sender};
use tempfile::NamedTempFile;
use tokio::sync::OnceCell;
use tokio::task::block_in_place;

use super::FleetWorker;
use super::channel::Channel;
use crate::connection::RETENTION;
use crate::run_files::{REPO, SHALLOW};
use crate::wire::{News, Origin, Response};
use crate::{Error, Result, digest, locked};

/// How long a run stays open with no job.
const IDLE_LIFE: Duration = Duration::from_secs(10 * 60);
/// How many recent commits a request names as known, so that the bundle omits their history.
const NAMED_COMMITS: usize = 32;

/// The folder that has a file for each conversation that the run has begun here.
const BEGUN: &str = "begun";

type RunCacheEntry = Arc<OnceCell<Arc<RunCache>>>;

#[derive(Default)]
pub(super) struct RunCaches {
    /// The open caches by run, each with the time of its last use.
    open: Mutex<HashMap<String, (RunCacheEntry, Instant)>>,
    /// A lock for each project, which is held while its history is added to.
    histories: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

pub(super) struct RunCache {
    pub worker: Arc<Worker>,
    pub folder: PathBuf,
    /// The commits whose whole history is here, oldest first.
    known: tokio::sync::Mutex<Vec<CommitId>>,
}

impl RunCaches {
    pub fn close_idle(&self) {
        locked(&self.open).retain(|_, (entry, used_at)| {
            let is_used = Arc::strong_count(entry) > 1
                || entry.get().is_some_and(|run_cache| Arc::strong_count(run_cache) > 1);
            is_used || used_at.elapsed() < IDLE_LIFE
        });
    }
}

impl FleetWorker {
    pub(super) async fn run_cache(
        &self,
        origin: &Origin,
        channel: &Channel,
    ) -> Result<Arc<RunCache>> {
        let entry = {
            let mut open = locked(&self.run_caches.open);
            let entry =
                open.entry(origin.key()).or_insert((RunCacheEntry::default(), Instant::now()));
            entry.1 = Instant::now();
            Arc::clone(&entry.0)
        };
        entry.get_or_try_init(|| self.open_run_cache(origin, channel)).await.cloned()
    }

    async fn open_run_cache(&self, origin: &Origin, channel: &Channel) -> Result<Arc<RunCache>> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let base = match origin.foundation.first() {
            Some(base) if is_name(&origin.project) && is_name(&origin.run) => base,
            _ => return Err(Error::Invalid("the run is not named as Rota names runs".to_owned())),
        };
        let project = self.setup.folder.join(&origin.project);
        let folder = project.join("runs").join(origin.run.as_str());
        let Response::RunFiles(run_files) = channel.ask(&News::WantsRunFiles).await? else {
            return Err(out_of_turn());
        };

        let turn = Arc::clone(
            locked(&self.run_caches.histories).entry(origin.project.clone()).or_default(),
        );
        let _turn = turn.lock().await;
        let (history, repo, mut known) = block_in_place(|| {
            remove_old_runs(&project);
            fs::create_dir_all(&folder)?;
            std::fs::File::open(&folder)?.set_modified(std::time::SystemTime::now())?;
            run_files.lay_out(&folder)?;
            // A shallow clone may be deepened later, so its runs do not share their history.
            let shallow = fs::read(folder.join(REPO).join(SHALLOW)).ok();
            let path = if shallow.is_some() { &folder } else { &project }.join("history.git");
            let history = Repo::replica(&path, "", base, None)?;
            if let Some(commits) = shallow {
                fs::write(path.join(SHALLOW), commits)?;
            }
            let repo = Repo::replica(&folder.join(REPO), &origin.run, base, Some(&history))?;
            history.clear_locks()?;
            repo.clear_locks()?;
            let known = history.kept()?;
            Ok::<_, Error>((history, repo, known))
        })?;
        fetch(&history, &origin.foundation, &mut known, channel).await?;
        block_in_place(|| {
            history.keep(&origin.foundation)?;
            let setup = &self.setup;
            let worker = Worker::new(
                &origin.run,
                &Folders { run: &folder, project: &project },
                repo,
                setup.sandbox.clone(),
                Runners::new(&setup.settings),
                setup.mcp_servers.clone(),
                &setup.exe,
            )?;
            let known = origin.foundation.clone().into();
            Ok(Arc::new(RunCache { worker: Arc::new(worker), folder, known }))
        })
    }

    /// Frees the worktrees that a killed worker left. Their files go under a ref on this machine.
    pub(super) fn tidy_up(&self) -> Result<()> {
        for project in folders_in(&self.setup.folder) {
            for worktree in Pool::new(&project.join(WORKTREES)).idle() {
                let worktree = worktree?;
                let Some(unsaved) = worktree.unsaved()? else { continue };
                let run = project.join("runs").join(&unsaved.run);
                // Waits for the dead worker's processes.
                rota_sandbox::Keeper::new(&self.setup.exe, &run.join("processes"))?;
                let saved = Repo::open(&run.join(REPO)).and_then(|repo| {
                    repo.clear_locks()?;
                    worktree.recover(&repo, &unsaved)
                });
                match saved {
                    Ok(_) => worktree.mark_saved()?,
                    Err(error) => {
                        self.log(format!("Leaving {}: {error}", worktree.path().display()))
                    }
                }
            }
            remove_old_runs(&project);
        }
        Ok(())
    }
}

impl RunCache {
    pub fn note_conversation(&self, id: &str) -> Result<()> {
        fs::create_dir_all(self.folder.join(BEGUN))?;
        Ok(fs::write(self.folder.join(BEGUN).join(digest(id)), "")?)
    }

    /// Whether this run began the conversation. It may not continue others on this machine.
    pub fn has_begun(&self, conversation: &Conversation) -> bool {
        matches!(conversation, Conversation::Continue(id) | Conversation::Fork(id)
            if self.folder.join(BEGUN).join(digest(id)).exists())
    }

    pub async fn fetch(&self, commits: &[CommitId], channel: &Channel) -> Result<()> {
        fetch(&self.worker.repo, commits, &mut *self.known.lock().await, channel).await
    }

    /// Puts the snapshot's commit in the fleet's store.
    pub async fn send(&self, snapshot: Snapshot, channel: &Channel) -> Result<News> {
        let Snapshot { base, commit, set_aside, .. } = snapshot;
        let file = NamedTempFile::new_in(&self.folder)?;
        let wanted = std::slice::from_ref(&commit);
        block_in_place(|| self.worker.repo.bundle(file.path(), wanted, &[base]))?;
        let bundle = channel.fleet.files.upload(file.path()).await?.hand_over();
        self.known.lock().await.push(commit.clone());
        Ok(News::Saved { commit, bundle, set_aside })
    }
}

async fn fetch(
    repo: &Repo,
    commits: &[CommitId],
    all: &mut Vec<CommitId>,
    channel: &Channel,
) -> Result<()> {
    let wanted: Vec<CommitId> =
        commits.iter().filter(|commit| !all.contains(commit)).cloned().collect();
    if wanted.is_empty() {
        return Ok(());
    }
    let latest = all.iter().skip(1).rev().take(NAMED_COMMITS);
    let known: Vec<CommitId> = all.first().into_iter().chain(latest).cloned().collect();
    let request = News::WantsCommits { wanted: wanted.clone(), known: known.clone() };
    let Response::Bundle(bundle) = channel.ask(&request).await? else { return Err(out_of_turn()) };
    let file = NamedTempFile::new_in(repo.path())?;
    let download = channel
        .cancel
        .run_until_cancelled(channel.fleet.files.download(&bundle, file.path()))
        .await;
    channel.fleet.files.discard(&bundle).await;
    download.ok_or(Error::CalledOff)??;
    block_in_place(|| repo.unbundle(file.path(), &wanted, &known, Sender::Person))?;
    all.extend(wanted);
    Ok(())
}

fn out_of_turn() -> Error {
    Error::Invalid("the supervisor answered another question".to_owned())
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir())
}

fn remove_old_runs(project: &Path) {
    for run in folders_in(&project.join("runs")) {
        let age = run.metadata().ok().and_then(|about| about.modified().ok()?.elapsed().ok());
        if age.is_some_and(|age| age > RETENTION) {
            let _ = rota_sandbox::files::remove(&run);
        }
    }
}
