//! The core's rules, tested with no I/O.

#![expect(clippy::unwrap_used, reason = "a test's helpers may fail as the test does")]

mod acceptance;
mod board;
mod budgets;
mod detection;
mod fuzz;
mod gates;
mod holds;
mod mail;
mod pace;
mod plans;
mod policy;
mod properties;
mod records;
mod replans;
mod results;
mod scheduling;
mod search;
mod shared_files;
