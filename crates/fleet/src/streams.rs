//! The streams that Rota keeps on a fleet's servers.

use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, Stream};
use async_nats::jetstream::{Context, kv};

use crate::connection::RETENTION;
use crate::presence::LEASE;
use crate::{Result, nats, wire};

const MIB: i64 = 1 << 20;
const PRESENCE: &str = "ROTA_PRESENCE";
pub(crate) const FILES: &str = "ROTA_FILES";
/// How a server says that a stream's size is more than it, or the account, can give.
const TOO_LARGE: [&str; 2] = ["insufficient storage", "exceeds account limit"];

pub(crate) struct Streams {
    pub jobs: Stream,
    pub news: Stream,
    pub presence: kv::Store,
}

impl Streams {
    /// Makes those that are missing. Each has a size of its own, so that files cannot crowd out the rest.
    pub async fn open(messages: &Context, num_replicas: usize) -> Result<Self> {
        let config = |name: &str, prefix: &str, max_bytes: i64| stream::Config {
            name: name.to_owned(),
            subjects: vec![format!("{prefix}.>")],
            max_age: RETENTION,
            max_bytes,
            discard: DiscardPolicy::New,
            num_replicas,
            ..Default::default()
        };
        let work_queue =
            |config| stream::Config { retention: RetentionPolicy::WorkQueue, ..config };
        let by_key =
            |config| stream::Config { max_messages_per_subject: 1, allow_direct: true, ..config };

        let jobs = open(messages, work_queue(config("ROTA_JOBS", wire::JOBS, 2 * MIB))).await?;
        // The client's `create_key_value` cannot read the account of a 2.9 server, such as Debian's.
        let bucket = by_key(config(&format!("KV_{PRESENCE}"), &format!("$KV.{PRESENCE}"), 2 * MIB));
        open(messages, stream::Config { max_age: LEASE, allow_rollup: true, ..bucket }).await?;
        let presence = messages.get_key_value(PRESENCE).await.map_err(nats)?;
        let news = open(messages, work_queue(config("ROTA_NEWS", wire::NEWS, 64 * MIB))).await?;
        open(messages, by_key(config(FILES, wire::FILES, 8192 * MIB))).await?;
        Ok(Self { jobs, news, presence })
    }
}

/// A server tells nobody how much room it has, so a size that it refuses is halved.
async fn open(context: &Context, mut config: stream::Config) -> Result<Stream> {
    loop {
        match context.get_or_create_stream(config.clone()).await {
            Err(error)
                if config.max_bytes > MIB
                    && TOO_LARGE.iter().any(|sign| error.to_string().contains(sign)) =>
            {
                config.max_bytes /= 2;
            }
            opened => return opened.map_err(nats),
        }
    }
}
