//! Rota's page: a run to follow, review and steer in a browser, or to keep as one file.
//!
//! All markup is made by `maud`, which escapes every text that goes into it.

mod charts;
mod diff;
mod highlight;
mod overview;
mod page;
mod server;
mod task;

pub use page::export;
pub use server::{Act, Server};
