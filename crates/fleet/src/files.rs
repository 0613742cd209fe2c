//! Moves files through a stream, in chunks that each have a subject of their own.
//!
//! NATS's object store does not fit. It pushes a download faster than a slow link can take it, starts
//! again after each fault, and keeps the chunks of a failed upload under a name that nobody knows.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_nats::jetstream::context::PublishError;
use async_nats::jetstream::stream::Stream;
use async_nats::{Client, jetstream};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::connection::{persist, promptly};
use crate::{Error, Result, nats, new_id, streams, wire};

const CHUNK_BYTES: u64 = 128 << 10;
/// How many chunks of a file are on their way at once.
const WINDOW: usize = 8;
/// A request counts as lost once nothing at all has arrived for this long.
pub(crate) const STALL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredFile {
    id: String,
    length: u64,
    chunk_bytes: u64,
}

impl StoredFile {
    /// Each chunk's subject, offset and length.
    fn chunks(&self) -> impl Iterator<Item = (String, u64, usize)> + use<> {
        let Self { id, length, chunk_bytes } = self.clone();
        (0..length).step_by(chunk_bytes.max(1) as usize).map(move |offset| {
            (
                format!("{}.{id}.{offset}", wire::FILES),
                offset,
                chunk_bytes.min(length - offset) as usize,
            )
        })
    }
}

/// A file that is deleted from the server, in the background, when this is dropped.
pub(crate) struct OwnedFile {
    pub file: StoredFile,
    store: Option<FileStore>,
}

impl OwnedFile {
    /// Leaves it to the file's reader to delete it.
    pub fn hand_over(mut self) -> StoredFile {
        self.store = None;
        self.file.clone()
    }
}

impl Drop for OwnedFile {
    fn drop(&mut self) {
        if let (Some(store), Ok(runtime)) =
            (self.store.take(), tokio::runtime::Handle::try_current())
        {
            let file = self.file.clone();
            runtime.spawn(async move { store.discard(&file).await });
        }
    }
}

#[derive(Clone)]
pub(crate) struct FileStore {
    client: Client,
    jetstream: jetstream::Context,
    stream: Stream,
}

impl FileStore {
    pub async fn open(client: Client) -> Result<Self> {
        let mut jetstream = jetstream::new(client.clone());
        // How long a request takes depends on the link, so `unless_stalled` is its limit.
        jetstream.set_timeout(Duration::from_secs(60 * 60));
        let stream = promptly(jetstream.get_stream(streams::FILES)).await?;
        Ok(Self { client, jetstream, stream })
    }

    /// Leaves nothing on the server if it fails or is given up.
    pub async fn upload(&self, path: &Path) -> Result<OwnedFile> {
        let file = &std::fs::File::open(path)?;
        let chunk_bytes = CHUNK_BYTES.min(self.client.server_info().max_payload as u64 / 2);
        let stored = StoredFile { id: new_id(), length: file.metadata()?.len(), chunk_bytes };
        let (owned, length) = (self.own(stored.clone()), stored.length);
        let send = |(subject, offset, size): (String, u64, usize)| async move {
            let mut chunk = vec![0; size];
            file.read_exact_at(&mut chunk, offset)?;
            persist(|| self.unless_stalled(self.put(subject.clone(), chunk.clone(), length))).await
        };
        let sent: Result<()> =
            stream::iter(stored.chunks()).map(send).buffer_unordered(WINDOW).try_collect().await;
        // The process may end on this error, before the owner has deleted anything.
        if sent.is_err() {
            self.discard(&stored).await;
        }
        sent.map(|()| owned)
    }

    pub fn own(&self, file: StoredFile) -> OwnedFile {
        OwnedFile { file, store: Some(self.clone()) }
    }

    async fn put(&self, subject: String, chunk: Vec<u8>, file_bytes: u64) -> Result<()> {
        let failed = |error: PublishError| {
            let cause = error.to_string();
            if cause.contains("exceeded") || cause.contains("insufficient") {
                Error::Full { megabytes: file_bytes.div_ceil(1_000_000), cause }
            } else {
                Error::Nats(cause)
            }
        };
        let stored = self.jetstream.publish(subject, chunk.into()).await.map_err(failed)?;
        stored.await.map(drop).map_err(failed)
    }

    pub async fn download(&self, stored: &StoredFile, path: &Path) -> Result<()> {
        let file = &std::fs::File::create(path)?;
        let receive = |(subject, offset, _): (String, u64, usize)| async move {
            let get =
                || async { self.stream.direct_get_last_for_subject(&subject).await.map_err(nats) };
            let chunk = persist(|| self.unless_stalled(get())).await?;
            Ok(file.write_all_at(&chunk.payload, offset)?)
        };
        stream::iter(stored.chunks()).map(receive).buffer_unordered(WINDOW).try_collect().await
    }

    /// A failure is ignored, since files expire by themselves. A full server takes a purge too.
    pub async fn discard(&self, stored: &StoredFile) {
        let purge = self.stream.purge().filter(format!("{}.{}.*", wire::FILES, stored.id));
        let _ = self.unless_stalled(async { purge.await.map_err(nats) }).await;
    }

    async fn unless_stalled<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let (mut request, statistics) = (std::pin::pin!(request), self.client.statistics());
        loop {
            let before = statistics.in_messages.load(Ordering::Relaxed);
            match timeout(STALL, &mut request).await {
                Ok(result) => return result,
                Err(stalled) if statistics.in_messages.load(Ordering::Relaxed) == before => {
                    return Err(nats(stalled));
                }
                Err(_) => {}
            }
        }
    }
}
