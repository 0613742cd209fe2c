//! The supervisor's side: it places a run's jobs, and passes on what their workers say.

mod arrival;
mod following;
mod placing;

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

use async_nats::jetstream::Message;
use fs_err as fs;
use futures_util::StreamExt;
use rota_core::board::RemoteNews;
use rota_core::fleet::Offer;
use rota_core::job::{Answer, Job, Outcome, Signal, Work};
use rota_core::{Advice, CommitId, JobId};
use rota_worker::Worker;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::connection::{PAUSE, persist, promptly};
use crate::parcel::Parcel;
use crate::presence::{BEAT, Presence};
use crate::queue::consumer_config;
use crate::wire::{self, Claim, Letter, Order, Origin, Reply};
use crate::{Error, Fleet, Result, locked, nats, new_id, run_files};

/// What the board is told about a job.
pub enum JobUpdate {
    /// A signal, with the number of its letter if one carried it. Both are stored together.
    Signal(Option<u32>, Signal),
    News(RemoteNews),
    Ended(Outcome),
}

/// Delivers an update to the board. The answer is sent once its effect is stored.
pub type BoardCallback =
    Arc<dyn Fn(JobId, JobUpdate, Option<oneshot::Sender<Answer>>) + Send + Sync>;

/// What a run asks of the fleet.
pub struct DispatchSettings {
    pub run_folder: PathBuf,
    pub project_folder: PathBuf,
    pub labels: Vec<String>,
    pub sends_ignored: bool,
}

/// A job and the claim of its worker. It is kept in a file, for the next supervisor.
#[derive(Serialize, Deserialize)]
struct ClaimedJob {
    job: Job,
    claim: Claim,
}

type Mailbox = mpsc::UnboundedReceiver<(Letter, Message)>;
type Bid = (Claim, async_nats::Subject);

pub struct Dispatcher {
    fleet: Fleet,
    id: String,
    origin: Origin,
    settings: DispatchSettings,
    /// The local worker. It runs no jobs, and gives access to the run's repository.
    local: Arc<Worker>,
    callback: BoardCallback,
    unclaimed: Mutex<HashMap<JobId, mpsc::UnboundedSender<Bid>>>,
    /// Where each claim's letters go, by the claim's id.
    mailboxes: Mutex<HashMap<String, mpsc::UnboundedSender<(Letter, Message)>>>,
    offers: tokio::sync::Mutex<Option<(Instant, Vec<Offer>)>>,
    /// How many checks have been lost with their workers since one last finished.
    lost_checks: AtomicU32,
    closed: CancellationToken,
}

impl Dispatcher {
    pub fn new(
        fleet: Fleet,
        settings: DispatchSettings,
        local: Arc<Worker>,
        callback: BoardCallback,
    ) -> Result<Arc<Self>> {
        fs::create_dir_all(settings.run_folder.join("errands"))?;
        let origin = Origin {
            project: project_id(&settings.project_folder)?,
            run: local.run.as_str().into(),
            folder: settings.run_folder.display().to_string(),
            foundation: local.repo.foundation()?,
        };
        Ok(Arc::new(Self {
            fleet,
            id: new_id(),
            origin,
            settings,
            local,
            callback,
            unclaimed: Mutex::default(),
            mailboxes: Mutex::default(),
            offers: tokio::sync::Mutex::default(),
            lost_checks: AtomicU32::new(0),
            closed: CancellationToken::new(),
        }))
    }

    /// Whether the run has copies of ignored files that its workers do not get.
    pub fn withholds_ignored(&self) -> bool {
        !self.settings.sends_ignored && self.settings.run_folder.join(run_files::IGNORED).exists()
    }

    /// Starts to listen. Call every [`recall`](Self::recall) first, or its letters are dropped.
    pub async fn open(self: &Arc<Self>) -> Result<()> {
        let fleet = &self.fleet;
        let claims = fleet.client.subscribe(wire::claims(&self.id)).await.map_err(nats)?;
        let presence = Presence::default();
        tokio::select! {
            announced = persist(|| fleet.announce(&self.id, &presence)) => announced?,
            error = fleet.await_denial() => return Err(error),
        }
        // A new consumer delivers at once what a dead supervisor had not acknowledged.
        let _ = promptly(fleet.news.delete_consumer(&self.origin.key())).await;
        let this = Arc::clone(self);
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            tokio::join!(this.stay_present(), this.sort_claims(claims), this.sort_letters())
        }));
        Ok(())
    }

    pub async fn close(&self) {
        self.closed.cancel();
        let key = self.origin.key();
        let _ = tokio::join!(
            self.fleet.leave(&self.id),
            promptly(self.fleet.news.delete_consumer(&key))
        );
    }

    /// Has a worker carry the job out, and tells the board its outcome.
    pub async fn run(self: Arc<Self>, job: Job, recap: String, cancel: CancellationToken) {
        let (id, order) = (job.id, Order { job, origin: self.origin.clone(), recap });
        let placed = tokio::select! {
            placed = self.place(&order, &cancel) => placed,
            error = self.fleet.await_denial() => Err(error),
        };
        match placed {
            Ok((claim, mailbox)) => {
                self.follow(ClaimedJob { job: order.job, claim }, 0, mailbox, &cancel, true).await
            }
            Err(Error::CalledOff | Error::Nats(_)) => self.end(id, Outcome::Interrupted).await,
            Err(error) => self.end(id, Outcome::Fault(error.with_hint())).await,
        }
    }

    /// Calls off an earlier supervisor's job, and handles its letters after the number `heard`.
    /// Returns `None` if no worker had the job. A check counts only if it was made on `tip`.
    pub fn recall(
        self: &Arc<Self>,
        job: JobId,
        heard: u32,
        tip: Option<&CommitId>,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let claimed: ClaimedJob =
            serde_json::from_slice(&fs::read(self.claim_file(job)).ok()?).ok()?;
        // The person may have committed on the branch meanwhile.
        let is_current =
            !matches!(&claimed.job.work, Work::Check(check) if Some(&check.onto) != tip);
        let (this, mailbox) = (Arc::clone(self), self.mailbox(&claimed.claim));
        let cancel = CancellationToken::new();
        cancel.cancel();
        Some(async move { this.follow(claimed, heard, mailbox, &cancel, is_current).await })
    }

    fn mailbox(&self, claim: &Claim) -> Mailbox {
        let (sender, mailbox) = mpsc::unbounded_channel();
        locked(&self.mailboxes).insert(claim.id.clone(), sender);
        mailbox
    }

    fn claim_file(&self, job: JobId) -> PathBuf {
        self.settings.run_folder.join("errands").join(format!("{job}.json"))
    }

    fn record(&self, claimed: &ClaimedJob) -> Result<()> {
        let mut file = fs::File::create(self.claim_file(claimed.job.id))?;
        file.write_all(&serde_json::to_vec(claimed)?)?;
        Ok(file.sync_all()?)
    }

    /// Sends an update to the board. `None` if the board has not stored it.
    async fn ask(&self, job: JobId, update: JobUpdate) -> Option<Answer> {
        let (reply, answer) = oneshot::channel();
        (self.callback)(job, update, Some(reply));
        answer.await.ok()
    }

    fn tell(&self, job: JobId, news: RemoteNews) {
        (self.callback)(job, JobUpdate::News(news), None);
    }

    async fn end(&self, job: JobId, outcome: Outcome) {
        if self.ask(job, JobUpdate::Ended(outcome)).await.is_some() {
            let _ = fs::remove_file(self.claim_file(job));
        }
    }

    async fn stay_present(&self) {
        loop {
            sleep(BEAT).await;
            let _ = self.fleet.announce(&self.id, &Presence::default()).await;
        }
    }

    async fn sort_claims(&self, mut claims: async_nats::Subscriber) {
        while let Some(message) = claims.next().await {
            let (Ok(claim), Some(reply)) =
                (serde_json::from_slice::<Claim>(&message.payload), message.reply)
            else {
                continue;
            };
            let bids = locked(&self.unclaimed).get(&claim.job).cloned();
            if bids.is_none_or(|bids| bids.send((claim, reply.clone())).is_err()) {
                self.fleet.send(&reply, &None::<Parcel>).await;
            }
        }
    }

    async fn sort_letters(&self) {
        loop {
            let _ = self.read_letters().await;
            sleep(PAUSE).await;
        }
    }

    async fn read_letters(&self) -> Result<()> {
        let name = self.origin.key();
        let config = consumer_config(wire::NEWS, &name);
        let consumer = promptly(self.fleet.news.get_or_create_consumer(&name, config)).await?;
        loop {
            // Short pulls, since the server forgets an open one when it restarts.
            let pull = consumer.batch().max_messages(256).expires(BEAT).messages();
            let mut batch = promptly(pull).await?;
            while let Some(message) = promptly(async { batch.next().await.transpose() }).await? {
                self.sort_letter(message).await;
            }
        }
    }

    async fn sort_letter(&self, message: Message) {
        if let Ok(letter) = serde_json::from_slice::<Letter>(&message.payload) {
            if let Some(mailbox) = locked(&self.mailboxes).get(&letter.claim) {
                let _ = mailbox.send((letter, message));
                return;
            }
            // The job's end was not stored, so its letters are for the next supervisor.
            if self.claim_file(letter.job).exists() {
                return;
            }
            // The letter is from an old attempt, so its worker is told to stop.
            self.fleet.send(&wire::replies(&letter.claim), &Reply::CallOff).await;
        }
        let _ = promptly(message.ack()).await;
    }
}

/// A random id for this copy of the project, which reveals nothing about it.
fn project_id(folder: &Path) -> Result<String> {
    let file = folder.join("fleet-id");
    if !file.exists() {
        fs::create_dir_all(folder)?;
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        new.write_all(&new_id().as_bytes()[..12])?;
        new.as_file().sync_all()?;
        // Another run may have been first.
        let _ = new.persist_noclobber(&file);
    }
    Ok(fs::read_to_string(file)?)
}
