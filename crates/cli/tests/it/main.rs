//! End-to-end tests: the real binary, Claude Code, git, SQLite and sandbox, with a scripted model.

#![expect(clippy::unwrap_used, reason = "a test's helpers may fail as the test does")]

mod confinement;
mod crashes;
mod landing;
mod limits;
mod main_job;
mod projects;
mod roles;
mod sandbox;
mod sign_in;
mod terminal;
mod toolchains;
mod world;
