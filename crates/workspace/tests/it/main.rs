//! Rota's git, tested on real repositories with no agent and no sandbox.

#![expect(clippy::unwrap_used, reason = "a test's helpers may fail as the test does")]

mod checks;
mod like_checkout;
mod merges;
mod project;
mod shared_files;
mod snapshots;
