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
use rota_worker::{Folders, SLOTS, Worker};
use rota_workspace::{Pool, Repo, Sender};
use tempfile::NamedTempFile;
use tokio::sync::OnceCell;
use tokio::task::block_in_place;

use super::Station;
use super::line::Line;
use crate::connection::RETENTION;
use crate::kit::{REPO, SHALLOW};
use crate::wire::{News, Origin, Response};
use crate::{Error, Result, digest, locked};

/// How long a run stays open with no job.
const IDLE_LIFE: Duration = Duration::from_secs(10 * 60);
/// So many of the latest commits are named to the supervisor, which leaves their history out.
const NAMED_COMMITS: usize = 32;

/// Has a file for each conversation that the run has begun here.
const BEGUN: &str = "begun";

type Seat = Arc<OnceCell<Arc<Bench>>>;

#[derive(Default)]
pub(super) struct Benches {
    /// By run, with the time of the last use.
    open: Mutex<HashMap<String, (Seat, Instant)>>,
    /// By project. It is held while history is added.
    histories: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

pub(super) struct Bench {
    pub worker: Arc<Worker>,
    pub folder: PathBuf,
    /// The commits whose whole history is here, oldest first.
    known: tokio::sync::Mutex<Vec<CommitId>>,
}

impl Benches {
    pub fn close_idle(&self) {
        locked(&self.open).retain(|_, (seat, used_at)| {
            let is_used = Arc::strong_count(seat) > 1
                || seat.get().is_some_and(|bench| Arc::strong_count(bench) > 1);
            is_used || used_at.elapsed() < IDLE_LIFE
        });
    }
}

impl Station {
    pub(super) async fn bench(&self, origin: &Origin, line: &Line) -> Result<Arc<Bench>> {
        let seat = {
            let mut open = locked(&self.benches.open);
            let entry = open.entry(origin.key()).or_insert((Seat::default(), Instant::now()));
            entry.1 = Instant::now();
            Arc::clone(&entry.0)
        };
        seat.get_or_try_init(|| self.open_bench(origin, line)).await.cloned()
    }

    async fn open_bench(&self, origin: &Origin, line: &Line) -> Result<Arc<Bench>> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let (Some(base), true) =
            (origin.foundation.first(), is_name(&origin.project) && is_name(&origin.run))
        else {
            return Err(Error::Invalid("the run is not named as Rota names runs".to_owned()));
        };
        let project = self.outfit.folder.join(&origin.project);
        let folder = project.join("runs").join(origin.run.as_str());
        let Response::Kit(kit) = line.ask(&News::WantsKit).await? else {
            return Err(out_of_turn());
        };

        let turn =
            Arc::clone(locked(&self.benches.histories).entry(origin.project.clone()).or_default());
        let _turn = turn.lock().await;
        let (history, repo, mut known) = block_in_place(|| {
            remove_old_runs(&project);
            fs::create_dir_all(&folder)?;
            std::fs::File::open(&folder)?.set_modified(std::time::SystemTime::now())?;
            kit.lay_out(&folder)?;
            // What is whole in a shallow clone is not whole once that has been deepened.
            let shallow = fs::read(folder.join(REPO).join(SHALLOW)).ok();
            let path = shallow
                .as_ref()
                .map_or(project.join("history.git"), |_| folder.join("history.git"));
            let history = Repo::replica(&path, "", base, None)?;
            shallow.map(|commits| fs::write(path.join(SHALLOW), commits)).transpose()?;
            let repo = Repo::replica(&folder.join(REPO), &origin.run, base, Some(&history))?;
            [&history, &repo].iter().try_for_each(|repo| repo.clear_locks())?;
            let known = history.kept()?;
            Ok::<_, Error>((history, repo, known))
        })?;
        fetch(&history, &origin.foundation, &mut known, line).await?;
        block_in_place(|| {
            history.keep(&origin.foundation)?;
            let outfit = &self.outfit;
            let worker = Worker::new(
                &origin.run,
                &Folders { run: &folder, project: &project },
                repo,
                outfit.sandbox.clone(),
                Runners::new(&outfit.settings),
                outfit.mcp_servers.clone(),
                &outfit.exe,
            )?;
            let known = origin.foundation.clone().into();
            Ok(Arc::new(Bench { worker: Arc::new(worker), folder, known }))
        })
    }

    /// Frees the worktrees that a killed worker left. Their files go under a ref on this machine.
    pub(super) fn tidy_up(&self) -> Result<()> {
        for project in folders_in(&self.outfit.folder) {
            for slot in Pool::new(&project.join(SLOTS)).idle() {
                let slot = slot?;
                let Some(unsaved) = slot.unsaved()? else { continue };
                let run = project.join("runs").join(&unsaved.run);
                // Waits for the dead worker's processes.
                rota_sandbox::Keeper::new(&self.outfit.exe, &run.join("processes"))?;
                let saved = Repo::open(&run.join(REPO)).and_then(|repo| {
                    repo.clear_locks()?;
                    slot.recover(&repo, &unsaved)
                });
                match saved {
                    Ok(_) => slot.mark_saved()?,
                    Err(error) => self.log(format!("Leaving {}: {error}", slot.path().display())),
                }
            }
            remove_old_runs(&project);
        }
        Ok(())
    }
}

impl Bench {
    pub fn note_conversation(&self, id: &str) -> Result<()> {
        fs::create_dir_all(self.folder.join(BEGUN))?;
        Ok(fs::write(self.folder.join(BEGUN).join(digest(id)), "")?)
    }

    /// A run may go on only with its own conversations, and not with the machine's others.
    pub fn has_begun(&self, conversation: &Conversation) -> bool {
        matches!(conversation, Conversation::Continue(id) | Conversation::Fork(id)
            if self.folder.join(BEGUN).join(digest(id)).exists())
    }

    pub async fn fetch(&self, commits: &[CommitId], line: &Line) -> Result<()> {
        fetch(&self.worker.repo, commits, &mut *self.known.lock().await, line).await
    }

    /// Puts the snapshot's commit in the object store.
    pub async fn send(&self, snapshot: Snapshot, line: &Line) -> Result<News> {
        let Snapshot { base, commit, set_aside, .. } = snapshot;
        let file = NamedTempFile::new_in(&self.folder)?;
        let wanted = std::slice::from_ref(&commit);
        block_in_place(|| self.worker.repo.bundle(file.path(), wanted, &[base]))?;
        let bundle = line.fleet.upload(file.path()).await?;
        self.known.lock().await.push(commit.clone());
        Ok(News::Saved { commit, bundle, set_aside })
    }
}

async fn fetch(
    repo: &Repo,
    commits: &[CommitId],
    all: &mut Vec<CommitId>,
    line: &Line,
) -> Result<()> {
    let wanted: Vec<CommitId> =
        commits.iter().filter(|commit| !all.contains(commit)).cloned().collect();
    if wanted.is_empty() {
        return Ok(());
    }
    let latest = all.iter().skip(1).rev().take(NAMED_COMMITS);
    let known: Vec<CommitId> = all.first().into_iter().chain(latest).cloned().collect();
    let request = News::WantsCommits { wanted: wanted.clone(), known: known.clone() };
    let Response::Bundle(name) = line.ask(&request).await? else { return Err(out_of_turn()) };
    let file = NamedTempFile::new_in(repo.path())?;
    let download = line.cancel.run_until_cancelled(line.fleet.download(&name, file.path())).await;
    line.fleet.discard(&name).await;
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
