//! End-to-end tests: the real binary, Claude Code, git, SQLite and sandbox, with a scripted model.

#![expect(clippy::unwrap_used, reason = "a test's helpers may fail as the test does")]

mod main_job;
mod world;
