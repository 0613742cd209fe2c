//! Confines and owns every child process.
//!
//! A [`Keeper`] makes sure that no process outlives Rota. A [`Sandbox`] turns a [`JobFolders`] and a
//! job's grants into a [`SandboxSpec`], whose launcher runs one shell script under the OS's confinement.
//! Both work by running Rota's own binary again, which must call [`helper::run`] first thing.

mod bubblewrap;
mod environment;
mod fail_point;
pub mod files;
pub mod helper;
mod host;
mod keeper;
#[cfg(target_os = "linux")]
mod landlock;
mod probe;
mod programs;
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
mod services;
mod spec;
mod version_managers;

pub use environment::DOWNLOADS;
pub use fail_point::fail_point;
pub use host::Host;
pub use keeper::{Keeper, die_with_parent, terminate};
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
