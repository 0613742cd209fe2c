//! One job on a worker, from its ticket to its outcome.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_nats::RequestErrorKind;
use async_nats::jetstream::Message;
use rota_core::Advice;
use rota_core::fleet::{Needs, conversation_on};
use rota_core::hooks::{Hook, Origin};
use rota_core::job::{Answer, Checked, Conversation, Job, Outcome, Signal, Work};
use rota_runner::Link;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::task::{JoinSet, block_in_place};
use tokio_util::sync::CancellationToken;

use super::FleetWorker;
use super::channel::Channel;
use super::run_cache::RunCache;
use crate::connection::promptly;
use crate::parcel::Parcel;
use crate::wire::{self, Claim, News, Order, Response, Ticket};
use crate::{Error, Result, locked, nats, new_id, run_files};

/// How often work in progress is saved, and so the most that is lost if a worker is killed.
const CHECKPOINTS: Duration = Duration::from_secs(3);

type Signals = mpsc::UnboundedReceiver<(Signal, Option<oneshot::Sender<Answer>>)>;

/// Drops `reply` once the job is cancelled. A job that is cut off would otherwise wait out the
/// outage for an answer, with its processes still running.
fn until_cancelled(
    reply: oneshot::Sender<Answer>,
    cancel: CancellationToken,
) -> oneshot::Sender<Answer> {
    let (sender, answer) = oneshot::channel();
    tokio::spawn(async move {
        if let Some(Ok(answer)) = cancel.run_until_cancelled(answer).await {
            let _ = reply.send(answer);
        }
    });
    sender
}

impl FleetWorker {
    pub(super) async fn work(self: Arc<Self>, ticket: Message, place: OwnedSemaphorePermit) {
        let (id, cancel) = (new_id(), self.controls.hand_over.child_token());
        locked(&self.claims).insert(id.clone(), cancel.clone());
        // The job runs in a task of its own, so that its claim is given up even after a panic.
        let taken = tokio::spawn(Arc::clone(&self).take_job(ticket, id.clone(), cancel, place));
        if let Ok(Err(error)) = taken.await {
            self.log(format!("Gave a job up: {}", error.with_hint()));
        }
        locked(&self.claims).remove(&id);
    }

    async fn take_job(
        self: Arc<Self>,
        message: Message,
        id: String,
        cancel: CancellationToken,
        place: OwnedSemaphorePermit,
    ) -> Result<()> {
        let Ok(Ticket { supervisor, job }) = serde_json::from_slice(&message.payload) else {
            return promptly(message.ack()).await;
        };
        let replies = promptly(self.fleet.client.subscribe(wire::replies(&id))).await?;
        let claim =
            Claim { id, job, process: self.id.clone(), name: self.setup.offer.name.clone() };
        let order = self.claim(&supervisor, &claim).await?;
        let _ = promptly(message.ack()).await;
        let Some(order) = order else { return Ok(()) };

        let (title, spends) = match &order.job.work {
            Work::Agent(work) => (format!("{} on {}", work.role, work.task), true),
            _ => ("a check".to_owned(), false),
        };
        let title = format!("job {job} of run {}: {title}", order.origin.run);
        self.log(format!("Took {title}"));
        let subject = wire::news(&order.origin.key(), job);
        let channel = Arc::new(Channel::new(self.fleet.clone(), claim, subject, cancel));
        let mut watchers = JoinSet::new();
        let watched = Arc::clone(&channel);
        watchers.spawn(async move {
            tokio::join!(watched.listen(replies), watched.watch_supervisor(&supervisor, spends))
        });
        let ended = self.carry_out(order, &channel).await.unwrap_or_else(|error| {
            let outcome = match error {
                Error::CalledOff | Error::Nats(_) => Outcome::Interrupted,
                error => Outcome::Fault(error.with_hint()),
            };
            News::Ended { outcome, is_saved: false, tree: None, logs: Vec::new() }
        });
        drop(place);
        channel.post(&ended, false).await?;
        self.log(format!("Ended {title}"));
        Ok(())
    }

    /// Claims the job. `None` if another worker has it, or it is no longer wanted.
    async fn claim(&self, supervisor: &str, claim: &Claim) -> Result<Option<Order>> {
        let payload = serde_json::to_vec(claim)?.into();
        let reply = match self.fleet.client.request(wire::claims(supervisor), payload).await {
            Ok(reply) => reply,
            Err(error) if error.kind() == RequestErrorKind::NoResponders => return Ok(None),
            Err(error) => return Err(nats(error)),
        };
        let Some(parcel) = serde_json::from_slice::<Option<Parcel>>(&reply.payload)? else {
            return Ok(None);
        };
        let order = self.fleet.unpack(&parcel).await?;
        self.fleet.discard_parcel(&parcel).await;
        Ok(Some(order))
    }

    /// Checks the job itself against the offer, since a supervisor could put it in any queue.
    fn admit(&self, job: &Job) -> Result<()> {
        let offer = &self.setup.offer;
        let mut needs = Needs::of(job, &offer.version, &[]);
        needs.mcp_servers.retain(|name| offer.mcp_servers.contains(name));
        if !job.work.can_be_remote() || !run_files::is_below(Path::new(&job.site.folder)) {
            return Err(Error::Invalid("this is no job for a worker".to_owned()));
        }
        match offer.refusal(&needs) {
            Some(why) => Err(Error::Invalid(format!("it {why}"))),
            None => Ok(()),
        }
    }

    async fn carry_out(&self, order: Order, channel: &Arc<Channel>) -> Result<News> {
        let Order { mut job, origin, recap } = order;
        self.admit(&job)?;
        let run_cache = self.run_cache(&origin, channel).await?;
        run_cache.fetch(&job.commits(), channel).await?;

        let (sender, signals) = mpsc::unbounded_channel();
        let cancel = channel.cancel.clone();
        let mut link =
            Link::new(move |signal, reply| {
                let is_snapshot = matches!(signal, Signal::Saved(_));
                let reply = reply.map(|reply| {
                    if is_snapshot { reply } else { until_cancelled(reply, cancel.clone()) }
                });
                let _ = sender.send((signal, reply));
            });
        link.checkpoints = Some(CHECKPOINTS);
        self.localize(&mut job, &origin.folder, &run_cache, &recap, &link);
        let onto = if let Work::Check(check) = &job.work { Some(check.onto.clone()) } else { None };
        let work =
            tokio::spawn(Arc::clone(&run_cache.worker).run(job, link, channel.cancel.clone()));
        let (outcome, is_saved) = tokio::join!(work, self.relay(signals, &run_cache, channel));
        let mut outcome =
            outcome.unwrap_or_else(|panic| Outcome::Fault(format!("a bug in Rota: {panic}")));

        let (mut tree, mut logs) = (None, Vec::new());
        if let (Outcome::Checked(Checked::Ran { merged, runs, .. }), Some(onto)) =
            (&mut outcome, onto)
        {
            let tip = merged.last().map_or(&onto, |(_, commit)| commit);
            tree = Some(block_in_place(|| run_cache.worker.repo.tree_of(tip))?);
            for run in runs {
                logs.push(fs_err::read_to_string(&run.log).unwrap_or_else(|_| run.output.clone()));
            }
        }
        Ok(News::Ended { outcome, is_saved: is_saved?, tree, logs })
    }

    /// Fits the job's paths and conversation to this machine. `there` is the supervisor's folder
    /// for the run.
    fn localize(&self, job: &mut Job, there: &str, run_cache: &RunCache, recap: &str, link: &Link) {
        let here = &run_cache.folder.display().to_string();
        let Work::Agent(work) = &mut job.work else { return };
        work.system_prompt = work.system_prompt.replace(there, here);
        work.opening.text = work.opening.text.replace(there, here);
        let is_plugins = |hook: &mut Hook| matches!(hook.origin, Origin::Plugin(_));
        if work.hooks.extract_if(.., is_plugins).count() > 0 {
            link.note("the hooks of plugins do not run on a fleet");
        }
        // Any other origin would let a hook's command name files of this machine for it to read.
        work.hooks.iter_mut().for_each(|hook| hook.origin = Origin::Project);
        let name = &self.setup.offer.name;
        let mut text = format!("runs on worker {name}");
        work.conversation = match work.conversation.keeper() {
            Some((keeper, own)) if keeper == name && run_cache.has_begun(&own) => own,
            _ if work.conversation == Conversation::New => Conversation::New,
            _ => {
                text += ", which starts a new conversation from the saved work";
                work.opening.text += &format!("\n\n{recap}");
                Conversation::New
            }
        };
        link.note(text);
    }

    /// Forwards the job's signals until it ends. Returns whether its final snapshot was sent.
    async fn relay(
        &self,
        mut signals: Signals,
        run_cache: &RunCache,
        channel: &Arc<Channel>,
    ) -> Result<bool> {
        let (mut is_saved, mut questions) = (false, JoinSet::new());
        // If relaying fails, the guard cancels the job, which would otherwise run unheard.
        let guard = channel.cancel.clone().drop_guard();
        while let Some((signal, reply)) = signals.recv().await {
            while questions.try_join_next().is_some() {}
            let signal = match signal {
                // The stream stores the snapshot, so the worktree is freed with no supervisor.
                Signal::Saved(snapshot) => {
                    channel.post(&run_cache.send(snapshot, channel).await?, false).await?;
                    is_saved = reply.is_some();
                    if let Some(reply) = reply {
                        let _ = reply.send(Answer::Go);
                    }
                    continue;
                }
                Signal::Conversation(id) => {
                    run_cache.note_conversation(&id)?;
                    Signal::Conversation(conversation_on(&self.setup.offer.name, &id))
                }
                signal => signal,
            };
            let question = channel.post(&News::Signal(signal), reply.is_some()).await?;
            let Some(reply) = reply else { continue };
            let channel = Arc::clone(channel);
            questions.spawn(async move {
                match channel.response(question).await {
                    Ok(Response::Answer(answer)) => _ = reply.send(answer),
                    _ => channel.cancel.cancel(),
                }
            });
        }
        guard.disarm();
        Ok(is_saved)
    }
}
