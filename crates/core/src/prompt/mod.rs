//! Everything that Rota itself says to an agent.

mod notes;
mod opening;
mod setup;
mod system;
mod tools;

pub use notes::*;
pub use opening::outline;
pub(crate) use opening::{Assignment, Submission};
pub(crate) use setup::{TESTS_NOTHING, failed_trial, setup_brief};
pub use system::local_guidance;
pub(crate) use system::system;
pub use tools::*;
