//! Values that may be too large for a message.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::files::StoredFile;
use crate::{Fleet, Result};

/// A value of any size, in a form that fits a message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Parcel {
    Inline(serde_json::Value),
    Stored(StoredFile),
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
        Ok(Parcel::Stored(self.files.upload(file.path()).await?.hand_over()))
    }

    pub(crate) async fn unpack<T: DeserializeOwned>(&self, parcel: &Parcel) -> Result<T> {
        match parcel {
            Parcel::Inline(value) => Ok(T::deserialize(value)?),
            Parcel::Stored(stored) => {
                let file = tempfile::NamedTempFile::new()?;
                self.files.download(stored, file.path()).await?;
                Ok(serde_json::from_slice(&fs_err::read(file.path())?)?)
            }
        }
    }

    pub(crate) async fn discard_parcel(&self, parcel: &Parcel) {
        if let Parcel::Stored(stored) = parcel {
            self.files.discard(stored).await;
        }
    }
}
