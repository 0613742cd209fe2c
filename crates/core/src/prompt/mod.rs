//! Everything that Rota itself says to an agent.

mod diff;
mod notes;
mod opening;
mod replan;
mod review;
mod setup;
mod system;
mod tools;

pub use diff::{DiffSource, ShownDiff};
pub use notes::*;
pub(crate) use opening::Assignment;
pub use opening::outline;
pub(crate) use replan::{REPLAN_BRIEF, plan_so_far};
pub(crate) use review::{ACCEPTANCE_BRIEF, Background, Submission, decisions, whole_change};
pub(crate) use setup::{TESTS_NOTHING, failed_trial, setup_brief};
pub use system::local_guidance;
pub(crate) use system::{goal, system};
pub use tools::*;
