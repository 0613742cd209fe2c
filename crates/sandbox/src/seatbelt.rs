//! Confinement on macOS, by a Seatbelt profile. In a profile the last rule that matches wins.

use std::fmt::Write;
use std::process::Command;

use crate::spec::Reach;
use crate::{Keeper, SandboxSpec};

const PROGRAM: &str = "/usr/bin/sandbox-exec";

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty file-read-metadata)
(allow signal process-info* mach-priv-task-port (target same-sandbox))
; Java writes this name in order to read the processor's features.
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow user-preference-read)
; Users and groups, per-user folders, logging, power management, and the trust store for TLS.
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.cfprefsd.daemon")
  (global-name "com.apple.cfprefsd.agent")
  (global-name "com.apple.PowerManagement.control")
  (global-name "com.apple.SecurityServer")
  (global-name "com.apple.trustd.agent"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (subpath "/private/var/select"))
(allow file-read* file-write* file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (literal "/dev/tty") (subpath "/dev/fd"))
; The extension marks the terminals that were made inside the sandbox.
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
; The compilers' shims keep a cache in the per-user temp folder.
(allow file-read* file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db"))
(allow system-socket (socket-domain AF_UNIX))
; `localhost` would miss the IPv4-mapped address that Java binds.
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"#;

/// The command that runs Rota's binary in the sandbox.
pub(crate) fn command(keeper: &Keeper, spec: &SandboxSpec) -> Command {
    let mut spec = spec.clone();
    spec.read.push(crate::files::resolve(&spec.exe));
    let mut command = keeper.command(PROGRAM);
    command.arg("-p").arg(profile(&spec)).arg(&spec.exe);
    command
}

/// A command that succeeds if the system takes every rule, and a shell runs under them.
pub(crate) fn trial() -> Command {
    let spec = SandboxSpec {
        read: ["/usr", "/bin", "/System", "/Library", "/private/var/db"].map(Into::into).into(),
        write: vec!["/private/var/empty".into()],
        hidden: vec!["/Library/Keychains".into()],
        network: true,
        ..SandboxSpec::default()
    };
    let mut command = Command::new(PROGRAM);
    command.arg("-p").arg(profile(&spec)).args(["/bin/sh", "-c", "true"]).current_dir("/");
    command
}

fn profile(spec: &SandboxSpec) -> String {
    let mut profile = BASE.to_owned();
    let denied = spec.denied.iter().map(|path| (path.as_path(), Reach::Hidden));
    for (path, reach) in spec.layers().into_iter().chain(denied) {
        let rule = match reach {
            Reach::Hidden => "deny file-read-data file-write*",
            Reach::Read => "allow file-read*",
            Reach::Write => "allow file-read* file-write* network-bind network-outbound",
        };
        let path = path.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"");
        let _ = writeln!(profile, "({rule} (subpath \"{path}\"))");
    }
    if spec.network {
        profile.push_str(NETWORK);
    }
    profile
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_quoted_and_inner_ones_come_later() {
        let spec = SandboxSpec {
            read: vec![
                "/usr".into(),
                "/usr/bin".into(),
                "/Users/a/.rustup".into(),
                "/Library".into(),
            ],
            write: vec!["/Users/a/rota/\"slot\" 0".into()],
            hidden: vec!["/Users/a".into(), "/Library/Keychains".into()],
            denied: vec!["/Users/a/rota/\"slot\" 0/.env".into()],
            ..SandboxSpec::default()
        };
        let rules = r#"(allow file-read* (subpath "/Library"))
(deny file-read-data file-write* (subpath "/Library/Keychains"))
(allow file-read* (subpath "/Users/a/.rustup"))
(allow file-read* file-write* network-bind network-outbound (subpath "/Users/a/rota/\"slot\" 0"))
(allow file-read* (subpath "/usr"))
(deny file-read-data file-write* (subpath "/Users/a/rota/\"slot\" 0/.env"))
"#;
        assert_eq!(profile(&spec).strip_prefix(BASE), Some(rules));
        assert!(!profile(&SandboxSpec::default()).contains("(remote ip)"));
    }
}
