//! Finds out which sandbox works here, and what it enforces.

use std::io;
use std::process::Command;

use rota_core::config::SandboxKind::{self, Bubblewrap, Landlock, Seatbelt};

use crate::{Error, Sandbox, bubblewrap, helper, seatbelt};

/// Returns the sandbox, and why a better one was passed over.
pub(crate) fn choose(wanted: Option<SandboxKind>) -> Result<(SandboxKind, Option<String>), Error> {
    let usual: &[SandboxKind] =
        if cfg!(target_os = "macos") { &[Seatbelt] } else { &[Bubblewrap, Landlock] };
    let mut reasons = Vec::new();
    for kind in wanted.as_ref().map_or(usual, std::slice::from_ref) {
        match works(*kind) {
            Ok(()) => return Ok((*kind, reasons.pop())),
            Err(reason) => reasons.push(format!("{kind:?}: {reason}")),
        }
    }
    Err(Error::Unavailable(reasons.join("; ")))
}

fn works(kind: SandboxKind) -> io::Result<()> {
    match kind {
        Bubblewrap => succeeds(&mut bubblewrap::trial()?),
        #[cfg(target_os = "linux")]
        Landlock if crate::landlock::Abilities::of_kernel().files => Ok(()),
        Landlock => Err(io::Error::other("it needs Linux 6.2 or later, with Landlock enabled")),
        Seatbelt if cfg!(target_os = "macos") => succeeds(&mut seatbelt::trial()),
        Seatbelt => Err(io::Error::other("it needs macOS")),
    }
}

fn succeeds(command: &mut Command) -> io::Result<()> {
    let output = command.output()?;
    if output.status.success() {
        Ok(())
    } else {
        Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim()))
    }
}

impl Sandbox {
    /// What is enforced, a sentence each.
    pub fn guarantees(&self) -> Vec<&'static str> {
        let own = match self.kind {
            None => {
                return vec![
                    "Nothing is confined. Commands get a clean environment, and all your rights.",
                ];
            }
            Some(Bubblewrap) => {
                "Each job has a loopback of its own, and its own /tmp and processes."
            }
            Some(Landlock) => "Of this machine's ports and sockets, a job reaches only its own.",
            Some(Seatbelt) => "Of this machine's Unix sockets, a job reaches only its own.",
        };
        vec![
            "Writes: only the worktree, its temp and home folders, and Rota's download caches.",
            "Reads: only those, the system and your toolchains; not your home, your checkout or other runs.",
            "Network: the package registries, your mirrors, and the configured hosts and services.",
            own,
        ]
    }

    /// What this sandbox does less well than bubblewrap, a clause each.
    pub fn limits(&self) -> Vec<&'static str> {
        let mut limits = match self.kind {
            None | Some(Bubblewrap) => return Vec::new(),
            Some(Landlock) => vec![
                "UDP is closed",
                "/dev/shm is shared with your programs",
                "your processes can be listed",
                "a terminal cannot be opened by its path",
            ],
            Some(Seatbelt) => {
                vec!["all of this machine's loopback is open", "it has not been tried on macOS"]
            }
        };
        limits.splice(..0, ["/tmp is closed, so commands use $TMPDIR", "jobs share their ports"]);
        #[cfg(target_os = "linux")]
        if !crate::landlock::Abilities::of_kernel().scopes {
            limits.push("this kernel lets commands signal your processes");
        }
        limits
    }

    /// The lines that say how to get bubblewrap, if it was passed over.
    pub fn remedy(&self) -> Vec<String> {
        let Some(reason) = &self.passed_over else { return Vec::new() };
        let mut lines = vec![format!("A better sandbox does not work here. {reason}")];
        let bwrap = helper::find("bwrap").and_then(fs_err::canonicalize);
        if bwrap.is_err() {
            lines.push("Install it, as with `apt install bubblewrap`.".to_owned());
        }
        let bwrap = bwrap.unwrap_or_else(|_| "/usr/bin/bwrap".into());
        let profile = format!(
            "Where AppArmor blocks it, as on Ubuntu 24.04, save this as /etc/apparmor.d/bwrap:\n\
             \x20 abi <abi/4.0>,\n\
             \x20 include <tunables/global>\n\
             \x20 profile bwrap {} flags=(unconfined) {{\n\
             \x20   userns,\n\
             \x20 }}\n\
             Then run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`.",
            bwrap.display()
        );
        lines.extend(profile.lines().map(str::to_owned));
        lines
    }
}
