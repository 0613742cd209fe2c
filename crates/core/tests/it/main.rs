//! The core's rules, tested with no I/O.

#![expect(clippy::unwrap_used, reason = "a test's helpers may fail as the test does")]

mod board;
mod fuzz;
mod gates;
mod plans;
mod policy;
mod properties;
mod scheduling;
