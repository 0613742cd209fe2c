//! The connections to a fleet's servers.

use std::time::Duration;

use async_nats::jetstream::stream::{self, Stream};
use async_nats::jetstream::{self, kv};
use async_nats::{Client, Event, ServerError};
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::address::Address;
use crate::files::FileStore;
use crate::streams::Streams;
use crate::{Error, Result, nats};

/// How long results wait for their supervisor.
pub(crate) const RETENTION: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// How long one request to the server may take.
pub(crate) const REQUEST_TIME: Duration = Duration::from_secs(3);
/// How long an outage is waited out.
const OUTAGE: Duration = Duration::from_secs(120);
/// Long enough for a cluster that has just started to elect its leader.
const SETUP_TIME: Duration = Duration::from_secs(20);
/// The code of JetStream's refusal of replicas.
const NOT_CLUSTERED: &str = "10074";
/// Words of the errors by which a server holds an account to its limits.
const OF_LIMITS: [&str; 4] = ["insufficient", "limit", "maximum", "account"];
pub(crate) const PAUSE: Duration = Duration::from_millis(250);

/// The subject that the server has last denied to this process, in the server's words.
type Denial = Option<String>;

#[derive(Clone)]
pub struct Fleet {
    pub(crate) client: Client,
    pub(crate) jetstream: jetstream::Context,
    pub(crate) jobs: Stream,
    pub(crate) news: Stream,
    pub(crate) presence: kv::Store,
    pub(crate) files: FileStore,
    denial: watch::Receiver<Denial>,
}

async fn dial(
    address: &Address,
    ping_interval: Duration,
    denial: watch::Sender<Denial>,
) -> Result<Client> {
    let options = (address.options()?)
        .ping_interval(ping_interval)
        .request_timeout(Some(REQUEST_TIME))
        .reconnect_delay_callback(|attempts| PAUSE * attempts.saturating_sub(1).min(4) as u32)
        // A denied request gets no answer. The server's reason comes apart from it.
        .event_callback(move |event| {
            if let Event::ServerError(ServerError::Other(text)) = event
                && text.contains("Permissions Violation")
            {
                denial.send_replace(Some(text));
            }
            std::future::ready(())
        });
    let unreachable = |error: async_nats::ConnectError| Error::Unreachable {
        address: address.to_string(),
        cause: error.to_string(),
    };
    options.connect(&address.servers).await.map_err(unreachable)
}

async fn await_denial(mut denial: watch::Receiver<Denial>) -> Error {
    let text = denial.wait_for(Option::is_some).await.ok().and_then(|text| text.clone());
    match text {
        Some(text) => Error::Refused(text),
        None => std::future::pending().await,
    }
}

impl Fleet {
    /// Connects, and makes the streams if this is the server's first use.
    pub async fn connect(urls: &str) -> Result<Self> {
        let env = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let (address, (deny, denial)) = (Address::parse(urls, env)?, watch::channel(None));
        // Files have a connection of their own, or presence would queue behind them on a slow link.
        let (client, for_files) = tokio::try_join!(
            dial(&address, REQUEST_TIME, deny.clone()),
            dial(&address, crate::files::STALL, deny)
        )?;
        let server = client.server_info();
        address.ensure_guarded(server.auth_required)?;
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(REQUEST_TIME);
        let (replicas, patience) =
            if server.cluster.is_some() { (3, SETUP_TIME) } else { (1, PAUSE * 2) };
        let open = || async {
            let streams = match Streams::open(&jetstream, replicas).await {
                // A leaf node that stands alone names a cluster too.
                Err(Error::Nats(cause)) if cause.contains(NOT_CLUSTERED) => {
                    Streams::open(&jetstream, 1).await
                }
                opened => opened,
            }?;
            Ok((streams, FileStore::open(for_files.clone()).await?))
        };
        let opened = tokio::select! {
            opened = persist_for(patience, open) => opened,
            error = await_denial(denial.clone()) => Err(error),
        };
        let (Streams { jobs, news, presence }, files) = opened.map_err(|error| match error {
            Error::Nats(cause) if OF_LIMITS.iter().any(|sign| cause.contains(sign)) => {
                Error::Refused(cause)
            }
            Error::Nats(cause) => Error::NoJetStream { address: address.to_string(), cause },
            error => error,
        })?;
        Ok(Self { client, jetstream, jobs, news, presence, files, denial })
    }

    /// Returns once the server denies this process a subject. No retry mends that.
    pub(crate) async fn await_denial(&self) -> Error {
        await_denial(self.denial.clone()).await
    }

    /// Returns once a stream has stored the message.
    pub(crate) async fn store(&self, subject: &str, message: &impl Serialize) -> Result<()> {
        let payload = serde_json::to_vec(message)?;
        let stored = promptly(self.jetstream.publish(subject.to_owned(), payload.into())).await?;
        promptly(stored.into_future()).await.map(drop)
    }

    /// Publishes without storing or waiting. Use it only for a message that is resent if lost.
    pub(crate) async fn send(&self, subject: &str, message: &impl Serialize) {
        if let Ok(payload) = serde_json::to_vec(message) {
            let _ = promptly(self.client.publish(subject.to_owned(), payload.into())).await;
        }
    }
}

/// Whether the stream holds a message on this subject.
pub(crate) async fn holds(stream: &Stream, subject: &str) -> Result<bool> {
    let last = timeout(REQUEST_TIME, stream.get_last_raw_message_by_subject(subject));
    match last.await.map_err(nats)? {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == stream::LastRawMessageErrorKind::NoMessageFound => Ok(false),
        Err(error) => Err(nats(error)),
    }
}

pub(crate) async fn promptly<T, E: std::fmt::Display>(
    request: impl Future<Output = std::result::Result<T, E>>,
) -> Result<T> {
    timeout(REQUEST_TIME, request).await.map_err(nats)?.map_err(nats)
}

/// Tries again through a restart of the server, or an election.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(
    attempt: impl FnMut() -> F,
) -> Result<T> {
    persist_for(OUTAGE, attempt).await
}

pub(crate) async fn persist_for<T, F: Future<Output = Result<T>>>(
    patience: Duration,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let deadline = Instant::now() + patience;
    loop {
        match attempt().await {
            Err(Error::Nats(_)) if Instant::now() < deadline => sleep(PAUSE).await,
            result => return result,
        }
    }
}
