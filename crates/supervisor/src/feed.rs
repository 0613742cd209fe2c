//! Follows a run from any process.
