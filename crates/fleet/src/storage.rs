//! Moves what is too large for a message through the object store.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::Error;
use crate::connection::{REQUEST_TIME, persist, promptly};
use crate::{Fleet, Result, nats, new_id};

/// A value of any size, in a form that fits a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Parcel {
    Inline(serde_json::Value),
    Stored(String),
}

impl Fleet {
    pub(crate) async fn pack(&self, value: &impl Serialize) -> Result<Parcel> {
        let value = serde_json::to_value(value)?;
        let json = value.to_string();
        // The server drops a connection that sends more than its limit.
        if json.len() < self.client.server_info().max_payload / 2 {
            return Ok(Parcel::Inline(value));
        }
        let file = tempfile::NamedTempFile::new()?;
        fs_err::write(file.path(), json)?;
        self.upload(file.path()).await.map(Parcel::Stored)
    }

    pub(crate) async fn unpack<T: DeserializeOwned>(&self, parcel: &Parcel) -> Result<T> {
        match parcel {
            Parcel::Inline(value) => Ok(T::deserialize(value)?),
            Parcel::Stored(name) => {
                let file = tempfile::NamedTempFile::new()?;
                self.download(name, file.path()).await?;
                Ok(serde_json::from_slice(&fs_err::read(file.path())?)?)
            }
        }
    }

    /// Stores a file as an object, and returns the object's name.
    pub(crate) async fn upload(&self, file: &Path) -> Result<String> {
        persist(|| async {
            let (name, mut file) = (new_id(), tokio::fs::File::open(file).await?);
            self.objects.put(name.as_str(), &mut file).await.map_err(nats)?;
            Ok(name)
        })
        .await
        .map_err(|error| match error {
            // The server is up but refuses the object, so a retry of the job would waste money.
            Error::Nats(cause)
                if self.client.connection_state() == async_nats::connection::State::Connected =>
            {
                Error::Invalid(format!("the fleet's server does not store a bundle: {cause}"))
            }
            error => error,
        })
    }

    /// Writes an object to `file`. The object store checks its digest.
    pub(crate) async fn download(&self, name: &str, file: &Path) -> Result<()> {
        persist(|| async {
            let mut object = promptly(self.objects.get(name)).await?;
            let (mut file, mut chunk) = (tokio::fs::File::create(file).await?, vec![0; 128 << 10]);
            loop {
                let read = timeout(REQUEST_TIME * 3, object.read(&mut chunk));
                match read.await.map_err(nats)?.map_err(nats)? {
                    0 => return Ok(file.flush().await?),
                    length => file.write_all(&chunk[..length]).await?,
                }
            }
        })
        .await
    }

    /// Deletes an object. A failure is ignored, since objects expire by themselves.
    pub(crate) async fn discard(&self, name: &str) {
        let _ = promptly(self.objects.delete(name)).await;
    }

    pub(crate) async fn discard_parcel(&self, parcel: &Parcel) {
        if let Parcel::Stored(name) = parcel {
            self.discard(name).await;
        }
    }
}
