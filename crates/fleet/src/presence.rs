//! Tracks which processes are alive. Each keeps renewing a key, which the server lets expire.

use std::time::Duration;

use futures_util::TryStreamExt;
use rota_core::fleet::Offer;
use serde::{Deserialize, Serialize};

use crate::connection::promptly;
use crate::{Fleet, Result};

/// How long a key lasts.
pub(crate) const LEASE: Duration = Duration::from_secs(10);
/// How often a key is renewed, and how often another's is looked at.
pub(crate) const BEAT: Duration = Duration::from_millis(1500);
/// A key counts as gone after this many misses in a row, since its owner may be reconnecting.
pub(crate) const MISSES: u32 = 3;

/// Other versions read this, so it may only gain fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Presence {
    /// `None` for a supervisor, and for a worker that takes no more jobs.
    pub offer: Option<Offer>,
    /// The claims that a worker holds.
    pub claims: Vec<String>,
}

impl Fleet {
    pub(crate) async fn announce(&self, id: &str, presence: &Presence) -> Result<()> {
        promptly(self.presence.put(id, serde_json::to_vec(presence)?.into())).await.map(drop)
    }

    pub(crate) async fn leave(&self, id: &str) {
        let _ = promptly(self.presence.delete(id)).await;
    }

    pub(crate) async fn presence_of(&self, id: &str) -> Result<Option<Presence>> {
        let value = promptly(self.presence.get(id)).await?;
        Ok(value.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// The offers of the workers that are taking jobs.
    pub async fn offers(&self) -> Result<Vec<Offer>> {
        let ids: Vec<String> =
            promptly(promptly(self.presence.keys()).await?.try_collect()).await?;
        let all = futures_util::future::try_join_all(ids.iter().map(|id| self.presence_of(id)));
        let mut offers: Vec<Offer> =
            all.await?.into_iter().filter_map(|presence| presence?.offer).collect();
        offers.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(offers)
    }
}
