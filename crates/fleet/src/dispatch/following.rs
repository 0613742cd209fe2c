//! Follows a job that a worker holds, until it ends or the worker is gone.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use async_nats::jetstream::Message;
use rota_core::Advice;
use rota_core::board::RemoteNews;
use rota_core::job::{Ending, Outcome, Signal, Work};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{ClaimedJob, Dispatcher, JobUpdate, Mailbox};
use crate::connection::{holds, promptly};
use crate::files::OwnedFile;
use crate::presence::{BEAT, LEASE, MISSES};
use crate::run_files::RunFiles;
use crate::wire::{self, Letter, News, Reply, Response};
use crate::{Error, Result, locked};

/// After a worker is missed this many times, its letters in the stream are not waited for.
const HOPELESS_MISSES: u32 = 200;

/// This many checks lost in a row is a fault, since the check may be killing its workers.
const MAX_LOST_CHECKS: u32 = 5;

/// How many of a job's latest replies are kept, for a worker that asks again.
const KEPT_REPLIES: usize = 16;

/// What a job's worker has been sent.
#[derive(Default)]
struct Sent {
    /// The latest, by the number of their letter.
    replies: BTreeMap<u32, Reply>,
    /// They go when the job ends, in case the worker never fetched them.
    bundles: Vec<OwnedFile>,
}

impl Dispatcher {
    /// Follows a job to its end. If not `is_current`, its outcome counts as an interruption.
    pub(super) async fn follow(
        &self,
        claimed: ClaimedJob,
        heard: u32,
        mailbox: Mailbox,
        cancel: &CancellationToken,
        is_current: bool,
    ) {
        let (job, name) = (claimed.job.id, &claimed.claim.name);
        let subject = wire::replies(&claimed.claim.id);
        let call_off = async {
            cancel.cancelled().await;
            loop {
                self.fleet.send(&subject, &Reply::CallOff).await;
                sleep(BEAT).await;
            }
        };
        let result = tokio::select! {
                   result = self.listen(&claimed, heard, mailbox) => result,
                   () = self.await_loss(&claimed, cancel) => Err(Error::CalledOff),
                   () = call_off => Err(Error::CalledOff),
        error = self.fleet.await_denial() => Err(error),
               };
        locked(&self.mailboxes).remove(&claimed.claim.id);
        match result {
            Ok((outcome, message)) => {
                if matches!(outcome, Outcome::Checked(_)) {
                    self.lost_checks.store(0, Ordering::Relaxed);
                }
                let outcome = match outcome {
                    _ if !is_current => Outcome::Interrupted,
                    // Left uncounted, a job whose transfer always fails would start again for ever.
                    Outcome::Interrupted if !cancel.is_cancelled() => {
                        self.outcome_of_loss(&claimed, "gave the job up")
                    }
                    outcome => outcome,
                };
                self.end(job, outcome).await;
                if !self.claim_file(job).exists() {
                    let _ = promptly(message.ack()).await;
                }
            }
            Err(error) => {
                self.fleet.send(&subject, &Reply::CallOff).await;
                self.tell(job, RemoteNews::Unsaved);
                let outcome = match error {
                    Error::CalledOff | Error::Nats(_) => self.outcome_of_loss(&claimed, "is lost"),
                    error @ (Error::Refused(_) | Error::Full { .. }) => {
                        Outcome::Fault(error.with_hint())
                    }
                    error => Outcome::Fault(format!(
                        "cannot work with worker {name}: {}",
                        error.with_hint()
                    )),
                };
                self.end(job, outcome).await;
            }
        }
    }

    fn outcome_of_loss(&self, claimed: &ClaimedJob, how: &str) -> Outcome {
        let lost = format!("worker {} {how}", claimed.claim.name);
        // A crash is counted against the task, in case the job is killing its workers.
        if matches!(claimed.job.work, Work::Agent(_)) {
            return Outcome::Agent(Ending::Crashed(lost));
        }
        if self.lost_checks.fetch_add(1, Ordering::Relaxed) + 1 >= MAX_LOST_CHECKS {
            return Outcome::Fault(format!(
                "{lost}, and {MAX_LOST_CHECKS} checks in a row have been lost; see whether the check runs workers out of memory or their link fails, then `rota resume`"
            ));
        }
        self.tell(claimed.job.id, RemoteNews::Remark(format!("{lost}, so its check runs again")));
        Outcome::Interrupted
    }

    /// Handles each letter once and in order. Returns the outcome and its unacknowledged message.
    async fn listen(
        &self,
        claimed: &ClaimedJob,
        mut heard: u32,
        mut mailbox: Mailbox,
    ) -> Result<(Outcome, Message)> {
        let (mut early, mut sent) = (BTreeMap::new(), Sent::default());
        while let Some((letter, message)) = mailbox.recv().await {
            if letter.number <= heard {
                if let Some(reply) = sent.replies.get(&letter.number) {
                    self.fleet.send(&wire::replies(&letter.claim), reply).await;
                }
                let _ = promptly(message.ack()).await;
                continue;
            }
            early.insert(letter.number, (letter, message));
            while let Some((letter, message)) = early.remove(&(heard + 1)) {
                heard += 1;
                if let Some(outcome) = self.take(claimed, &letter, &mut sent).await? {
                    return Ok((outcome, message));
                }
                let _ = promptly(message.ack()).await;
                self.fleet.discard_parcel(&letter.parcel).await;
            }
        }
        Err(Error::CalledOff)
    }

    async fn take(
        &self,
        claimed: &ClaimedJob,
        letter: &Letter,
        sent: &mut Sent,
    ) -> Result<Option<Outcome>> {
        let (job, number) = (claimed.job.id, letter.number);
        let signal = |signal| self.ask(job, JobUpdate::Signal(Some(number), signal));
        let news = self.fleet.unpack(&letter.parcel).await?;
        // Record the letter as heard, or the next supervisor would wait for it after its ack.
        if matches!(news, News::WantsRunFiles | News::WantsCommits { .. }) {
            let heard = JobUpdate::News(RemoteNews::Heard(number));
            self.ask(job, heard).await.ok_or(Error::CalledOff)?;
        }
        let response = match news {
            News::WantsRunFiles => Response::RunFiles(block_in_place(|| {
                RunFiles::gather(&self.settings.run_folder, self.settings.sends_ignored)
            })?),
            News::WantsCommits { wanted, known } => {
                let bundle = self.send_commits(&claimed.job, &wanted, &known).await?;
                let response = Response::Bundle(bundle.file.clone());
                sent.bundles.push(bundle);
                response
            }
            News::Saved { commit, bundle, set_aside } => {
                let received = self.receive_work(claimed, commit, &bundle, set_aside).await;
                let snapshot =
                    received.inspect_err(|_| drop(self.fleet.files.own(bundle.clone())))?;
                let answer = signal(Signal::Saved(snapshot)).await.ok_or(Error::CalledOff)?;
                self.fleet.files.discard(&bundle).await;
                Response::Answer(answer)
            }
            News::Signal(Signal::Saved(_)) => {
                return Err(Error::Invalid("its snapshot came with no commits".to_owned()));
            }
            News::Signal(other) => Response::Answer(signal(other).await.ok_or(Error::CalledOff)?),
            News::Ended { outcome, is_saved, tree, logs } => {
                if !is_saved {
                    self.tell(job, RemoteNews::Unsaved);
                }
                return block_in_place(|| self.verify(claimed, outcome, tree, logs)).map(Some);
            }
        };
        if letter.wants_reply {
            let reply = Reply::To(number, self.fleet.pack(&response).await?);
            self.fleet.send(&wire::replies(&letter.claim), &reply).await;
            sent.replies.insert(number, reply);
            if sent.replies.len() > KEPT_REPLIES {
                sent.replies.pop_first();
            }
        }
        Ok(None)
    }

    /// Returns when the worker no longer holds the job, and has left nothing in the stream.
    async fn await_loss(&self, claimed: &ClaimedJob, cancel: &CancellationToken) {
        let ClaimedJob { job, claim } = claimed;
        let letters = wire::news(&self.origin.key(), job.id);
        let (mut misses, mut last_look) = (0, Instant::now());
        loop {
            sleep(BEAT).await;
            match self.fleet.presence_of(&claim.process).await {
                Ok(presence) => {
                    let is_held = presence.is_some_and(|own| own.claims.contains(&claim.id));
                    misses = if is_held { 0 } else { misses + 1 };
                    last_look = Instant::now();
                }
                // The server is unreachable. Keep waiting for it, unless the run is stopping.
                Err(_) if cancel.is_cancelled() && last_look.elapsed() > LEASE => return,
                Err(_) => misses = 0,
            }
            if misses >= HOPELESS_MISSES
                || (misses >= MISSES
                    && matches!(holds(&self.fleet.news, &letters).await, Ok(false)))
            {
                return;
            }
        }
    }
}
