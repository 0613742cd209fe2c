//! The queues of jobs. Each is a consumer that says in its description what its jobs need.

use std::time::Duration;

use async_nats::jetstream::Message;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use futures_util::{StreamExt, TryStreamExt};
use rota_core::fleet::Needs;

use crate::connection::promptly;
use crate::{Fleet, Result, digest, wire};

/// After this long, a message that was delivered but not acknowledged is delivered again.
const ACK_WAIT: Duration = Duration::from_secs(5);
const UNUSED_LIFE: Duration = Duration::from_secs(60 * 60);

pub(crate) struct Queue {
    pub name: String,
    pub needs: Needs,
    consumer: PullConsumer,
}

pub(crate) fn name_of(needs: &Needs) -> Result<String> {
    Ok(digest(&serde_json::to_string(needs)?))
}

/// A consumer of all the subjects below `prefix.name`.
pub(crate) fn consumer_config(prefix: &str, name: &str) -> pull::Config {
    pull::Config {
        durable_name: Some(name.to_owned()),
        filter_subject: format!("{prefix}.{name}.>"),
        ack_wait: ACK_WAIT,
        max_ack_pending: -1,
        inactive_threshold: UNUSED_LIFE,
        ..Default::default()
    }
}

impl Fleet {
    pub(crate) async fn open_queue(&self, needs: &Needs) -> Result<()> {
        let (name, description) = (name_of(needs)?, Some(serde_json::to_string(needs)?));
        let config = pull::Config { description, ..consumer_config(wire::JOBS, &name) };
        promptly(self.jobs.get_or_create_consumer(&name, config)).await.map(drop)
    }

    /// Drops the `known` queues that are gone, and returns those that it lacks.
    pub(crate) async fn new_queues(&self, known: &mut Vec<Queue>) -> Result<Vec<Queue>> {
        let mut names: Vec<String> = promptly(self.jobs.consumer_names().try_collect()).await?;
        known.retain(|queue| names.contains(&queue.name));
        names.retain(|name| known.iter().all(|queue| queue.name != *name));
        let mut new = Vec::new();
        for name in names {
            let consumer: PullConsumer = promptly(self.jobs.get_consumer(&name)).await?;
            let description = consumer.cached_info().config.description.as_deref();
            let needs = serde_json::from_str(description.unwrap_or_default()).unwrap_or_default();
            new.push(Queue { name, needs, consumer });
        }
        Ok(new)
    }
}

impl Queue {
    /// The next ticket, if one is waiting.
    pub async fn take(&self) -> Option<Message> {
        let mut batch = promptly(self.consumer.fetch().max_messages(1).messages()).await.ok()?;
        promptly(async { batch.next().await.transpose() }).await.ok()?
    }
}
