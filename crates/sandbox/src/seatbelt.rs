//! Confinement on macOS, by a Seatbelt profile. In a profile the last rule that matches wins.

use std::fmt::Write;

use crate::SandboxSpec;
use crate::spec::Reach;

pub(crate) const PROGRAM: &str = "/usr/bin/sandbox-exec";

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem pseudo-tty file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (subpath "/dev/fd") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"#;

pub(crate) fn profile(spec: &SandboxSpec) -> String {
    let mut profile = BASE.to_owned();
    for (path, reach) in spec.layers() {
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
    fn the_profile_is_as_recorded() {
        let spec = SandboxSpec {
            read: vec![
                "/usr".into(),
                "/usr/bin".into(),
                "/Users/a/.rustup".into(),
                "/Library".into(),
            ],
            write: vec!["/Users/a/rota/\"slot\" 0".into()],
            hidden: vec!["/Users/a".into(), "/Library/Keychains".into()],
            network: true,
            ..SandboxSpec::default()
        };
        assert_eq!(profile(&spec), include_str!("seatbelt.sb"));
        assert!(!profile(&SandboxSpec::default()).contains("(remote ip)"));
    }
}
