//! Rota's rules. Nothing here does I/O, runs async or reads a clock.
//!
//! [`board::Board`] is the state machine of a run: it takes inputs and the time, and gives back
//! [`event::Event`]s to record and [`job::Job`]s to carry out. The other modules are the values
//! it works with, and the parsers that make them from text.

pub mod board;
pub mod config;
pub mod costs;
pub mod detect;
pub mod eval;
pub mod event;
pub mod fleet;
pub mod guidance;
pub mod handoff;
pub mod hooks;
mod ids;
pub mod job;
pub mod lint;
pub mod plan;
pub mod policy;
pub mod price;
mod problem;
pub mod prompt;
pub mod report;
pub mod role;
pub mod runners;
pub mod text;
pub mod yaml;

pub use ids::{CommitId, JobId, Millis, RunId, TaskId};
pub use problem::{Advice, Problem};
