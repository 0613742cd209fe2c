//! One job's letters to its supervisor, and the replies.

use std::collections::HashMap;
use std::sync::Mutex;

use futures_util::StreamExt;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::connection::persist;
use crate::parcel::Parcel;
use crate::presence::{BEAT, MISSES};
use crate::wire::{Claim, Letter, News, Reply, Response};
use crate::{Error, Fleet, Result, locked};

pub(super) struct Channel {
    pub fleet: Fleet,
    claim: Claim,
    subject: String,
    /// How many letters were sent. The lock is held while sending, which keeps them in order.
    sent: tokio::sync::Mutex<u32>,
    awaited: Mutex<HashMap<u32, oneshot::Sender<Parcel>>>,
    /// Ends the job.
    pub cancel: CancellationToken,
    /// Cancelled once no reply can come, since the supervisor is gone or the job is ending.
    unanswered: CancellationToken,
}

/// A letter that is stored in the stream, and the receiver for its reply.
pub(super) struct Question(Letter, oneshot::Receiver<Parcel>);

impl Channel {
    pub fn new(fleet: Fleet, claim: Claim, subject: String, cancel: CancellationToken) -> Self {
        let (sent, awaited, unanswered) = (0.into(), Mutex::default(), cancel.child_token());
        Self { fleet, claim, subject, sent, awaited, cancel, unanswered }
    }

    /// Sends a letter, and returns once the stream has stored it.
    pub async fn post(&self, news: &News, wants_reply: bool) -> Result<Question> {
        let parcel = self.fleet.pack(news).await?;
        let mut sent = self.sent.lock().await;
        let (claim, job, number) = (self.claim.id.clone(), self.claim.job, *sent + 1);
        let letter = Letter { claim, job, number, wants_reply, parcel };
        let (reply, answer) = oneshot::channel();
        if wants_reply {
            locked(&self.awaited).insert(number, reply);
        }
        persist(|| self.fleet.store(&self.subject, &letter)).await?;
        *sent = number;
        Ok(Question(letter, answer))
    }

    /// A reply is not stored, so the letter is sent again until one arrives.
    pub async fn response(&self, Question(letter, mut answer): Question) -> Result<Response> {
        let wait = async {
            loop {
                match timeout(BEAT * 2, &mut answer).await {
                    Ok(parcel) => return parcel.ok(),
                    Err(_) => _ = self.fleet.store(&self.subject, &letter).await,
                }
            }
        };
        let parcel = self.unanswered.run_until_cancelled(wait).await.flatten();
        let parcel = parcel.ok_or(Error::CalledOff)?;
        let response = self.fleet.unpack(&parcel).await;
        self.fleet.discard_parcel(&parcel).await;
        response
    }

    pub async fn ask(&self, news: &News) -> Result<Response> {
        self.response(self.post(news, true).await?).await
    }

    pub async fn listen(&self, mut replies: async_nats::Subscriber) {
        while let Some(message) = replies.next().await {
            match serde_json::from_slice(&message.payload) {
                Ok(Reply::To(number, parcel)) => {
                    if let Some(reply) = locked(&self.awaited).remove(&number) {
                        let _ = reply.send(parcel);
                    }
                }
                Ok(Reply::CallOff) => self.cancel.cancel(),
                Err(_) => {}
            }
        }
    }

    /// Waits until the supervisor is gone. A job that `spends` is then cancelled, since nobody
    /// would bill it. A check costs nothing, so it goes on and its result waits in the stream.
    pub async fn watch_supervisor(&self, supervisor: &str, spends: bool) {
        let mut misses = 0;
        while misses < MISSES {
            sleep(BEAT).await;
            let is_missing = matches!(self.fleet.presence_of(supervisor).await, Ok(None));
            misses = if is_missing { misses + 1 } else { 0 };
        }
        if spends { self.cancel.cancel() } else { self.unanswered.cancel() }
    }
}
