//! Confinement by Landlock, with seccomp for the sockets that it does not cover.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};
use rota_core::policy::Grants;

use crate::SandboxSpec;
use crate::seccomp::{self, Internet, Sockets};
use crate::spec::Reach;

/// The newest version whose rules this module knows.
const KNOWN: ABI = ABI::V9;

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// What this kernel's Landlock can restrict.
pub(crate) struct Abilities {
    /// Whether it has version 3 or later. Before that, any file could be truncated.
    pub files: bool,
    pub tcp: bool,
    pub scopes: bool,
    pub unix_paths: bool,
}

impl Abilities {
    pub fn of_kernel() -> Self {
        let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let works =
            |ruleset: Result<Ruleset, RulesetError>| ruleset.and_then(Ruleset::create).is_ok();
        Self {
            files: works(strict().handle_access(AccessFs::from_all(ABI::V3))),
            tcp: works(strict().handle_access(AccessNet::ConnectTcp)),
            scopes: works(strict().scope(Scope::from_all(ABI::V6))),
            unix_paths: works(strict().handle_access(AccessFs::ResolveUnix)),
        }
    }
}

/// Confines this process. That cannot be undone.
pub(crate) fn confine(spec: &SandboxSpec) -> io::Result<()> {
    let abilities = Abilities::of_kernel();
    let filters_ports = abilities.tcp && !spec.network;
    let status = restrict(spec, filters_ports).map_err(io::Error::other)?;
    if !abilities.files || status == RulesetStatus::NotEnforced {
        return Err(io::Error::other("this kernel does not enforce Landlock"));
    }
    drop_capabilities()?;
    seccomp::apply(Sockets {
        unix: abilities.scopes && abilities.unix_paths,
        internet: match (spec.network, filters_ports) {
            (true, _) => Internet::All,
            (false, true) => Internet::Tcp,
            (false, false) => Internet::None,
        },
    })
}

fn restrict(spec: &SandboxSpec, filters_ports: bool) -> Result<RulesetStatus, RulesetError> {
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(KNOWN))?
        .scope(Scope::from_all(KNOWN))?;
    if filters_ports {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    let mut ruleset = (ruleset.create()?)
        .add_rules(path_beneath_rules(["/proc"], AccessFs::from_read(KNOWN)))?
        .add_rules(path_beneath_rules(
            DEVICES,
            AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev,
        ))?;
    let layers = spec.layers();
    let hidden: Vec<&Path> =
        layers.iter().filter(|(_, reach)| *reach == Reach::Hidden).map(|(path, _)| *path).collect();
    for (path, reach) in &layers {
        let access = match reach {
            Reach::Hidden => continue,
            Reach::Read => AccessFs::from_read(KNOWN),
            Reach::Write => AccessFs::from_all(KNOWN) & !(AccessFs::MakeBlock | AccessFs::MakeChar),
        };
        ruleset = ruleset.add_rules(path_beneath_rules(around(path, &hidden), access))?;
    }
    if filters_ports {
        let rules = open_ports(spec)
            .map(|port| Ok::<_, RulesetError>(NetPort::new(port, AccessNet::ConnectTcp)));
        ruleset = ruleset.add_rules(rules)?;
    }
    Ok(ruleset.restrict_self()?.ruleset)
}

/// Landlock only grants, so a folder with something hidden in it is granted entry by entry.
fn around(path: &Path, hidden: &[&Path]) -> Vec<PathBuf> {
    if !hidden.iter().any(|hidden| hidden.starts_with(path)) {
        return vec![path.to_owned()];
    }
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    // A rule on a link would grant its target.
    let entries = entries.filter(|entry| !entry.is_symlink() && !hidden.contains(&entry.as_path()));
    entries.flat_map(|entry| around(&entry, hidden)).collect()
}

/// Landlock knows ports, not hosts. A test's own server needs some, so all are open except the
/// privileged ones, which the web uses, and those on which this machine is listening.
fn open_ports(spec: &SandboxSpec) -> impl Iterator<Item = u16> {
    const LISTEN: &str = "0A";
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .map(|table| std::fs::read_to_string(table).unwrap_or_default());
    let listening = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, ..] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    let taken: HashSet<u16> =
        tables.iter().flat_map(|table| table.lines()).filter_map(listening).collect();
    let services = spec.services.iter().filter_map(|service| Grants::service_port(service));
    (1024..=u16::MAX).filter(move |port| !taken.contains(port)).chain(services)
}

/// Drops all capabilities. `no_new_privs` is set, so root does not regain them at an exec.
fn drop_capabilities() -> io::Result<()> {
    use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
    let none = CapabilitySet::empty();
    Ok(set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}

/// Cuts this process off from abstract Unix sockets made outside it. False if the kernel cannot.
pub(crate) fn scope_abstract_sockets() -> io::Result<bool> {
    let status = Ruleset::default()
        .scope(Scope::AbstractUnixSocket)
        .and_then(|ruleset| ruleset.create()?.restrict_self());
    Ok(status.map_err(io::Error::other)?.ruleset == RulesetStatus::FullyEnforced)
}
