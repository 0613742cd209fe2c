//! Names of things, typed so that one cannot stand in for another.

use serde::{Deserialize, Serialize};

/// A moment, in milliseconds since the Unix epoch.
pub type Millis = i64;

/// A job's attempt number. Unique within its run, so a stale result is told by its id.
pub type JobId = u32;

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text)
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

name! {
    /// Names a run among all runs in the store.
    RunId
}
name! {
    /// Names a task within its run. Safe as a file name and as part of a git ref.
    TaskId
}
name! {
    /// A git commit's full hash.
    CommitId
}

impl CommitId {
    pub fn short(&self) -> &str {
        self.0.get(..10).unwrap_or(&self.0)
    }
}
