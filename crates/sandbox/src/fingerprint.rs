//! Tells whether this machine's tools are as they were, so that what they made can be used again.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rota_core::policy::Grants;

use crate::host::SYSTEM;
use crate::{Sandbox, environment};

/// These change when a system package or library is installed.
const PACKAGE_LISTS: [&str; 3] = ["/var/lib/dpkg/status", "/var/lib/rpm", "/etc/ld.so.cache"];
/// Deep enough for a version manager's versions and settings.
const TOOL_DEPTH: usize = 3;

impl Sandbox {
    /// A hash of the variables and programs that a command with `grants` gets.
    pub fn fingerprint(&self, grants: &Grants) -> u64 {
        let (host, mut hasher) = (&self.host, DefaultHasher::new());
        format!("{:?}", (self.kind, grants, host.path())).hash(&mut hasher);
        for name in environment::passed_on().chain(grants.env.iter().map(String::as_str)) {
            host.env.get(name).hash(&mut hasher);
        }
        // The package lists speak for what lies in the system's own folders.
        let is_packaged = |path: &Path| path.starts_with("/usr") && !path.starts_with("/usr/local");
        let is_own = |path: &PathBuf| {
            !is_packaged(path) && !SYSTEM.iter().any(|system| path == Path::new(system))
        };
        let tools = host.readable().0.into_iter().filter(is_own).map(|path| (path, TOOL_DEPTH));
        let programs = host.path().into_iter().chain(PACKAGE_LISTS.map(PathBuf::from));
        let tops: BTreeSet<_> = tools.chain(programs.map(|path| (path, 1))).collect();
        for (top, depth) in tops {
            (&top, state(top.metadata().ok()), contents(&top, depth)).hash(&mut hasher);
        }
        hasher.finish()
    }
}

/// A folder's time changes with every lock file that a tool puts there, so only files have a state.
fn state(metadata: Option<Metadata>) -> Option<(u64, i64, i64)> {
    let file = metadata.filter(|metadata| !metadata.is_dir())?;
    Some((file.len(), file.mtime(), file.mtime_nsec()))
}

/// A hash of what a folder holds, in any order. There can be tens of thousands of entries.
fn contents(folder: &Path, depth: usize) -> u64 {
    let mut sum = 0_u64;
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let mut hasher = DefaultHasher::new();
        entry.file_name().hash(&mut hasher);
        match entry.file_type() {
            Ok(kind) if kind.is_dir() && depth > 1 => {
                contents(&entry.path(), depth - 1).hash(&mut hasher)
            }
            Ok(kind) if kind.is_dir() => {}
            Ok(kind) if kind.is_symlink() => state(entry.path().metadata().ok()).hash(&mut hasher),
            _ => state(entry.metadata().ok()).hash(&mut hasher),
        }
        sum = sum.wrapping_add(hasher.finish());
    }
    sum
}
