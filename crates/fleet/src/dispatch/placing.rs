//! Keeps a job in the right queue until a worker claims it.

use std::time::Duration;

use rota_core::board::RemoteNews;
use rota_core::fleet::{Needs, Offer};
use rota_core::job::Work;
use tokio::sync::mpsc;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{ClaimedJob, Dispatcher, Mailbox};
use crate::connection::{holds, promptly};
use crate::parcel::Parcel;
use crate::presence::BEAT;
use crate::wire::{self, Claim, Order, Ticket};
use crate::{Error, Result, locked, queue};

/// How long a job waits for the worker that has its conversation: the life of a prompt cache.
const LOYALTY: Duration = Duration::from_secs(5 * 60);

impl Dispatcher {
    pub(super) async fn place(
        &self,
        order: &Order,
        cancel: &CancellationToken,
    ) -> Result<(Claim, Mailbox)> {
        let job = order.job.id;
        let (sender, mut bids) = mpsc::unbounded_channel();
        locked(&self.unclaimed).insert(job, sender);
        let mut subject = None;
        let bid = tokio::select! {
            bid = bids.recv() => bid,
            () = self.keep_queued(order, &mut subject) => None,
            () = cancel.cancelled() => None,
        };
        locked(&self.unclaimed).remove(&job);
        while let Ok((_, reply)) = bids.try_recv() {
            self.fleet.send(&reply, &None::<Parcel>).await;
        }
        let Some((claim, reply)) = bid else {
            self.withdraw(subject).await;
            return Err(Error::CalledOff);
        };
        let parcel = self.fleet.pack(order).await?;
        block_in_place(|| {
            self.record(&ClaimedJob { job: order.job.clone(), claim: claim.clone() })
        })?;
        let mailbox = self.mailbox(&claim);
        self.fleet.send(&reply, &Some(parcel)).await;
        self.tell(job, RemoteNews::Stranded(None));
        Ok((claim, mailbox))
    }

    /// Keeps the job's ticket in the right queue, and sets `subject` to where the ticket is.
    async fn keep_queued(&self, order: &Order, subject: &mut Option<String>) {
        let (start, mut told) = (Instant::now(), None);
        let mut needs = Needs::of(&order.job, &wire::version(), &self.settings.labels);
        // As on one machine, a server that the project does not define is passed over.
        needs.mcp_servers.retain(|name| self.local.mcp_servers.contains_key(name));
        let keeper = match &order.job.work {
            Work::Agent(work) => work.conversation.keeper().map(|(name, _)| name.to_owned()),
            _ => None,
        };
        loop {
            let look = async {
                let kept = Needs { worker: keeper.clone(), ..needs.clone() };
                let is_kept = keeper.is_some()
                    && start.elapsed() < LOYALTY
                    && kept.unmet_by(&self.offers().await?).is_none();
                // Most jobs are claimed at once, so the first round does not list the workers.
                let is_first = subject.is_none();
                self.enqueue(order, if is_kept { &kept } else { &needs }, subject).await?;
                Ok::<_, Error>(if is_first { None } else { needs.unmet_by(&self.offers().await?) })
            };
            let why = look.await.unwrap_or_else(|error| Some(error.to_string()));
            if why != told {
                told.clone_from(&why);
                self.tell(order.job.id, RemoteNews::Stranded(why));
            }
            sleep(BEAT).await;
        }
    }

    async fn enqueue(
        &self,
        order: &Order,
        needs: &Needs,
        subject: &mut Option<String>,
    ) -> Result<()> {
        let (job, queue) = (order.job.id, queue::name_of(needs)?);
        // The server removes a queue that nobody reads, so it is opened each time.
        self.fleet.open_queue(needs).await?;
        let wanted = format!("{}.{queue}.{}.{job}", wire::JOBS, self.origin.key());
        if subject.as_ref() != Some(&wanted) {
            self.withdraw(subject.replace(wanted.clone())).await;
        } else if holds(&self.fleet.jobs, &wanted).await? {
            return Ok(());
        }
        self.fleet.store(&wanted, &Ticket { supervisor: self.id.clone(), job }).await?;
        self.fleet.send(wire::BELL, &queue).await;
        Ok(())
    }

    /// Removes a ticket. A failure is harmless, since a claim on that ticket is refused.
    async fn withdraw(&self, subject: Option<String>) {
        if let Some(subject) = subject {
            let _ = promptly(self.fleet.jobs.purge().filter(subject).into_future()).await;
        }
    }

    /// The workers' offers, cached for one beat so that all waiting jobs share one look-up.
    async fn offers(&self) -> Result<Vec<Offer>> {
        let mut known = self.offers.lock().await;
        match &*known {
            Some((at, offers)) if at.elapsed() < BEAT => Ok(offers.clone()),
            _ => Ok(known.insert((Instant::now(), self.fleet.offers().await?)).1.clone()),
        }
    }
}
