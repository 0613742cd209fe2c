//! Rota's rules. Nothing here does I/O, runs async or reads a clock.
//!
//! [`board::Board`] is the state machine of a run: it takes inputs and the time, and gives back
//! [`event::Event`]s to record and [`job::Job`]s to carry out. The other modules are the values
//! it works with, and the parsers that make them from text.

/// Each name with its file, from a folder of `builtin`.
macro_rules! built_in {
    ($folder:literal, $extension:literal: $($name:literal),*) => {
        [$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/builtin/", $folder, "/", $name, ".", $extension)))),*]
    };
}

pub mod action;
pub mod api_error;
pub mod board;
pub mod check;
pub mod config;
pub mod costs;
pub mod detect;
pub mod ecosystem;
pub mod eval;
pub mod event;
pub mod flakiness;
pub mod fleet;
pub mod forge;
pub mod guidance;
pub mod handoff;
pub mod hooks;
mod ids;
pub mod job;
pub mod lint;
pub mod message;
pub mod obstacle;
pub mod permissions;
pub mod plan;
pub mod policy;
pub mod price;
mod problem;
pub mod prompt;
pub mod record;
pub mod report;
pub mod results;
pub mod role;
pub mod runners;
pub mod secrets;
pub mod shared_files;
pub mod summary;
mod task;
pub mod text;
pub mod yaml;

pub use ids::{CommitId, JobId, Millis, RunId, TaskId};
pub use problem::{Advice, Problem};
