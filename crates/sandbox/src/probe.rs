//! Finds out which sandbox works here, and what it enforces.

use std::io;
use std::path::Path;

use rota_core::config::SandboxKind::{self, Bubblewrap, Landlock, Seatbelt};

use crate::{Error, bubblewrap, seatbelt};

pub(crate) fn choose(wanted: Option<SandboxKind>) -> Result<SandboxKind, Error> {
    let usual: &[SandboxKind] =
        if cfg!(target_os = "macos") { &[Seatbelt] } else { &[Bubblewrap, Landlock] };
    let mut reasons = Vec::new();
    for kind in wanted.as_ref().map_or(usual, std::slice::from_ref) {
        match works(*kind) {
            Ok(()) => return Ok(*kind),
            Err(reason) => reasons.push(format!("{kind:?}: {reason}")),
        }
    }
    Err(Error::Unavailable(reasons.join("; ")))
}

fn works(kind: SandboxKind) -> io::Result<()> {
    match kind {
        Bubblewrap => bubblewrap::probe(),
        #[cfg(target_os = "linux")]
        Landlock if crate::landlock::Abilities::of_kernel().files => Ok(()),
        Landlock => Err(io::Error::other("it needs Linux 6.2 or later, with Landlock enabled")),
        Seatbelt if Path::new(seatbelt::PROGRAM).exists() => Ok(()),
        Seatbelt => Err(io::Error::other("it needs macOS")),
    }
}

pub(crate) fn guarantees(kind: Option<SandboxKind>) -> Vec<&'static str> {
    let mut all = vec![
        "Writes: only the worktree, its temp and home folders, and Rota's download caches.",
        "Reads: only those, the system and your toolchains; not your home, your checkout or other runs.",
    ];
    match kind {
        None => {
            return vec![
                "Nothing is confined. Commands get a clean environment, and all your rights.",
            ];
        }
        Some(Bubblewrap) => all.extend([
            "Network: a loopback of its own, and the configured services.",
            "The host's processes and Unix sockets are out of reach.",
        ]),
        Some(Seatbelt) => all.extend([
            "Network: all of this machine's loopback, and no other host.",
            "This sandbox has not been tested on macOS.",
        ]),
        #[cfg(not(target_os = "linux"))]
        Some(Landlock) => {}
        #[cfg(target_os = "linux")]
        Some(Landlock) => {
            let abilities = crate::landlock::Abilities::of_kernel();
            all.push(if abilities.tcp {
                "Network: Landlock filters by port, not by host. UDP, ports below 1024, and ports on which this \
                 machine is listening when a command starts are closed. Other TCP ports are open, on any host."
            } else {
                "Network: none, not even loopback or services; this kernel's Landlock cannot filter by port."
            });
            all.push(if abilities.scopes && abilities.unix_paths {
                "The host's Unix sockets are out of reach."
            } else {
                "No Unix socket can be opened, not even a command's own."
            });
            if !abilities.scopes {
                all.push("Not enforced: signals to your other processes.");
            }
            all.push("Not enforced: changes to the modes and times of your files, and listing your processes.");
        }
    }
    all
}
