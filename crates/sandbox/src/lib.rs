//! Confines and owns every child process.
//!
//! A [`Keeper`] makes sure that no process outlives Rota. A [`Sandbox`] turns a [`JobFolders`] and a
//! job's grants into a [`SandboxSpec`]. A [`JobSandbox`] runs all of one job's commands under that,
//! through a server inside it, and is their only way to the network.
//! The keeper and the server are Rota's own binary, which must call [`helper::run`] first thing.

mod bubblewrap;
mod channel;
mod environment;
mod fail_point;
pub mod files;
mod fingerprint;
pub mod helper;
mod host;
mod job;
mod keeper;
#[cfg(target_os = "linux")]
mod landlock;
mod launcher;
mod mirrors;
mod probe;
mod programs;
mod proxy;
pub mod scripts;
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
mod server;
mod spec;
mod version_managers;

pub use channel::ShellCommand;
pub use environment::{DOWNLOADS, HOME_SETTINGS};
pub use fail_point::fail_point;
pub use host::{Host, MANAGED_FOLDER, managed_settings_files};
pub use job::{JobSandbox, RunningCommand};
pub use keeper::{Keeper, die_with_parent, terminate};
pub use proxy::Traffic;
pub use spec::{JobFolders, Sandbox, SandboxSpec};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no sandbox works on this machine: {0}")]
    Unavailable(String),
}

impl rota_core::Advice for Error {
    fn hint(&self) -> Option<String> {
        Some("install bubblewrap, or pass `--no-sandbox` to let agents run commands with all your rights".to_owned())
    }
}
