//! Rota's page: runs to start, follow, review and steer in a browser, or one to keep as a file.
//!
//! All markup is made by `maud`, which escapes every text that goes into it. Only `prose`
//! takes markup from elsewhere.

mod act;
mod address;
mod change;
mod charts;
mod checks;
mod controls;
mod diff;
mod graph;
mod highlight;
mod home;
mod overview;
mod page;
mod patch;
mod prose;
mod server;
mod task;

pub use act::Act;
pub use page::export;
pub use server::Server;
