//! The connection to a fleet's servers, and what Rota keeps there.

use std::time::Duration;

use async_nats::jetstream::stream::{self, RetentionPolicy, Stream};
use async_nats::jetstream::{self, kv, object_store};
use serde::Serialize;
use tokio::time::{Instant, sleep, timeout};

use crate::address::Address;
use crate::presence::LEASE;
use crate::{Error, Result, nats, wire};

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
pub(crate) const PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Fleet {
    pub(crate) client: async_nats::Client,
    pub(crate) jetstream: jetstream::Context,
    pub(crate) jobs: Stream,
    pub(crate) news: Stream,
    pub(crate) presence: kv::Store,
    pub(crate) objects: object_store::ObjectStore,
}

impl Fleet {
    /// Connects, and makes the streams if this is the server's first use.
    pub async fn connect(urls: &str) -> Result<Self> {
        // The build has two crypto providers, and rustls then picks neither by itself.
        let _ = async_nats::rustls::crypto::aws_lc_rs::default_provider().install_default();
        let env = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let address = Address::parse(urls, env)?;
        let options = (address.options()?)
            .ping_interval(REQUEST_TIME)
            .request_timeout(Some(REQUEST_TIME))
            .reconnect_delay_callback(|attempts| PAUSE * attempts.saturating_sub(1).min(4) as u32);
        let client = options.connect(&address.servers).await.map_err(|error| {
            Error::Unreachable { address: address.to_string(), cause: error.to_string() }
        })?;
        let server = client.server_info();
        address.ensure_guarded(server.auth_required)?;
        let (replicas, patience) =
            if server.cluster.is_some() { (3, SETUP_TIME) } else { (1, PAUSE * 2) };
        let furnish = || async {
            match Self::furnish(client.clone(), replicas).await {
                // A leaf node that stands alone names a cluster too.
                Err(Error::Nats(cause)) if cause.contains(NOT_CLUSTERED) => {
                    Self::furnish(client.clone(), 1).await
                }
                furnished => furnished,
            }
        };
        persist_for(patience, furnish).await.map_err(|error| {
            let cause = if let Error::Nats(cause) = error { cause } else { error.to_string() };
            Error::NoJetStream { address: address.to_string(), cause }
        })
    }

    async fn furnish(client: async_nats::Client, num_replicas: usize) -> Result<Self> {
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(REQUEST_TIME);
        let work_queue = |name: &str, prefix: &str| stream::Config {
            name: name.to_owned(),
            subjects: vec![format!("{prefix}.>")],
            retention: RetentionPolicy::WorkQueue,
            max_age: RETENTION,
            num_replicas,
            ..Default::default()
        };
        let jobs = jetstream.get_or_create_stream(work_queue("ROTA_JOBS", wire::JOBS)).await;
        let news = jetstream.get_or_create_stream(work_queue("ROTA_NEWS", wire::NEWS)).await;
        let (jobs, news) = (jobs.map_err(nats)?, news.map_err(nats)?);
        // The client's `create_key_value` cannot read the account of a 2.9 server, such as Debian's.
        let bucket = stream::Config {
            name: "KV_ROTA_PRESENCE".to_owned(),
            subjects: vec!["$KV.ROTA_PRESENCE.>".to_owned()],
            max_messages_per_subject: 1,
            max_age: LEASE,
            allow_rollup: true,
            allow_direct: true,
            num_replicas,
            ..Default::default()
        };
        jetstream.get_or_create_stream(bucket).await.map_err(nats)?;
        let presence = jetstream.get_key_value("ROTA_PRESENCE").await.map_err(nats)?;
        let bucket = "ROTA_OBJECTS".to_owned();
        let objects = match jetstream.get_object_store(&bucket).await {
            Ok(store) => store,
            Err(_) => {
                let max_age = RETENTION;
                let config =
                    object_store::Config { bucket, max_age, num_replicas, ..Default::default() };
                jetstream.create_object_store(config).await.map_err(nats)?
            }
        };
        Ok(Self { client, jetstream, jobs, news, presence, objects })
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
