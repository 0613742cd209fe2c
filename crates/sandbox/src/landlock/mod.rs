//! Confinement by Landlock. What that cannot judge, seccomp refuses or hands to the `Warden`.

mod calls;
mod sockets;
mod warden;

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope, path_beneath_rules,
};

use self::warden::Warden;
use crate::SandboxSpec;
use crate::seccomp::{self, Internet, Sockets, Unix};
use crate::spec::Reach;

/// The newest version whose rules this module knows.
const KNOWN: ABI = ABI::V9;

/// The sandbox has no terminal but those that its commands make, so `/dev/tty` is one of those.
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/ptmx", "/dev/tty"];
/// Semaphores and shared memory are files here. Other programs' names cannot be listed.
const SHARED_MEMORY: &str = "/dev/shm";

/// What this kernel's Landlock can restrict.
pub(crate) struct Abilities {
    /// Whether it has version 3 or later. Before that, any file could be truncated.
    pub files: bool,
    pub scopes: bool,
}

impl Abilities {
    pub fn of_kernel() -> Self {
        let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let works =
            |ruleset: Result<Ruleset, RulesetError>| ruleset.and_then(Ruleset::create).is_ok();
        Self {
            files: works(strict().handle_access(AccessFs::from_all(ABI::V3))),
            scopes: works(strict().scope(Scope::from_all(ABI::V6))),
        }
    }
}

/// Confines this thread and all that it starts. That cannot be undone.
pub(crate) fn confine(spec: &SandboxSpec, proxy_port: Option<u16>) -> io::Result<()> {
    drop_capabilities()?;
    // The warden connects sockets for commands, so this limit must hold for it too.
    let has_scopes = scope_abstract_sockets()?;
    let warden = Warden::new(spec, proxy_port, has_scopes);
    let (hand_over, listener) = std::sync::mpsc::channel();
    let watched = warden.watched_calls().map_err(io::Error::other)?;
    std::thread::spawn(move || listener.recv().map(|listener| warden.watch(listener)));

    let status = restrict(spec).map_err(io::Error::other)?;
    if !Abilities::of_kernel().files || status == RulesetStatus::NotEnforced {
        return Err(io::Error::other("this kernel does not enforce Landlock"));
    }
    let internet = if spec.network { Internet::All } else { Internet::Tcp };
    seccomp::apply(&Sockets { unix: Unix::Connected, internet })?;
    hand_over.send(calls::Listener::install(watched)?).map_err(io::Error::other)
}

fn restrict(spec: &SandboxSpec) -> Result<RulesetStatus, RulesetError> {
    let ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(KNOWN))?
        .scope(Scope::from_all(KNOWN))?;
    let use_files = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate;
    let mut ruleset = (ruleset.create()?)
        .add_rules(path_beneath_rules(["/proc"], AccessFs::from_read(KNOWN)))?
        .add_rules(path_beneath_rules(DEVICES, use_files | AccessFs::IoctlDev))?
        .add_rules(path_beneath_rules(
            [SHARED_MEMORY],
            use_files | AccessFs::MakeReg | AccessFs::RemoveFile,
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
    // Each set of rules forbids moves between folders, unless it grants them.
    let status = Ruleset::default()
        .scope(Scope::AbstractUnixSocket)
        .and_then(|ruleset| ruleset.handle_access(AccessFs::Refer)?.create())
        .and_then(|ruleset| ruleset.add_rules(path_beneath_rules(["/"], AccessFs::Refer)))
        .and_then(|ruleset| ruleset.restrict_self());
    Ok(status.map_err(io::Error::other)?.ruleset == RulesetStatus::FullyEnforced)
}
