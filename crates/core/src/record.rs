//! How the store keeps a value: as JSON, with the version of its shape.
//!
//! A record's fields are all required, and unknown ones are refused, so a change of shape cannot
//! go unnoticed. It needs a new entry in that record's `UPGRADES`.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub trait Stored: Sized {
    type Record: Serialize + DeserializeOwned;

    /// Entry `n` makes version `n + 2` of version `n + 1`. An entry that was released never changes.
    const UPGRADES: &[fn(&mut Value)];

    fn to_record(&self) -> Self::Record;

    fn from_record(record: Self::Record) -> Self;
}

/// Version 1 is the bare record, with none of this around it.
#[derive(Serialize, Deserialize)]
struct Versioned<R> {
    version: usize,
    record: R,
}

pub fn encode<T: Stored>(value: &T) -> serde_json::Result<String> {
    serde_json::to_string(&Versioned { version: T::UPGRADES.len() + 1, record: value.to_record() })
}

pub fn decode<T: Stored>(json: &str) -> serde_json::Result<T> {
    // Views read every task at each change, and going through a `Value` takes several times as long.
    if json.starts_with(&format!(r#"{{"version":{},"#, T::UPGRADES.len() + 1)) {
        return Ok(T::from_record(serde_json::from_str::<Versioned<_>>(json)?.record));
    }
    let value: Value = serde_json::from_str(json)?;
    let Versioned { version, mut record } = match value.get("version") {
        Some(_) => serde_json::from_value(value)?,
        None => Versioned { version: 1, record: value },
    };
    let upgrades = T::UPGRADES.get(version.wrapping_sub(1)..);
    for upgrade in upgrades.ok_or_else(|| Error::custom(format!("its version is {version}")))? {
        upgrade(&mut record);
    }
    Ok(T::from_record(serde_json::from_value(record)?))
}

/// For upgrades: takes a field out of an object.
pub(crate) fn take(object: &mut Value, key: &str) -> Value {
    object.as_object_mut().and_then(|fields| fields.remove(key)).unwrap_or_default()
}

/// Declares the record of a struct. A field that one of the two lacks does not compile.
macro_rules! record {
    ($record:ident of $live:ident { $($field:ident: $type:ty,)* } upgrades: $upgrades:expr) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $record {
            // Without this, serde takes a missing `Option` for `None`.
            $(#[serde(deserialize_with = "serde::Deserialize::deserialize")] $field: $type,)*
        }

        impl $crate::record::Stored for $live {
            type Record = $record;
            const UPGRADES: &[fn(&mut serde_json::Value)] = &$upgrades;

            fn to_record(&self) -> $record {
                let $live { $($field,)* } = self.clone();
                $record { $($field,)* }
            }

            fn from_record($record { $($field,)* }: $record) -> Self {
                Self { $($field,)* }
            }
        }
    };
}
pub(crate) use record;
