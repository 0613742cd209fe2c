//! End-to-end tests: the real binary, Claude Code, git, SQLite and sandbox, with a scripted model.

#![expect(clippy::unwrap_used, reason = "a test's helpers may fail as the test does")]

mod api;
mod beads;
mod confinement;
mod conformance;
mod costs;
mod crashes;
mod evals;
mod fleet;
mod gate;
mod goal;
mod hooks;
mod landing;
mod like_checkout;
mod like_claude;
mod limits;
mod main_job;
mod manual;
mod mcp;
mod mcp_servers;
mod memory;
mod network;
mod page;
mod playbooks;
mod power_cuts;
mod projects;
mod providers;
mod pull_requests;
mod released;
mod roles;
mod roster;
mod sandbox;
mod setup;
mod sharing;
mod sign_in;
mod taking;
mod teams;
mod terminal;
mod toolchains;
mod verdicts;
mod watch;
mod workplace;
mod world;
