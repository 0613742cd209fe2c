//! Tells whether this machine's tools are as they were, so that what they made can be used again.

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
        let is_own = |path: &PathBuf| !SYSTEM.iter().any(|system| path == Path::new(system));
        let tools = host.readable().0.into_iter().filter(is_own).map(|path| (path, TOOL_DEPTH));
        let programs = host.path().into_iter().chain(PACKAGE_LISTS.map(PathBuf::from));
        for (top, depth) in tools.chain(programs.map(|path| (path, 1))) {
            for entry in walkdir::WalkDir::new(top)
                .max_depth(depth)
                .sort_by_file_name()
                .into_iter()
                .flatten()
            {
                entry.path().hash(&mut hasher);
                // A folder's time changes with every lock file that a tool puts there.
                let file = entry.path().metadata().ok().filter(|state| !state.is_dir());
                file.map(|state| (state.len(), state.mtime(), state.mtime_nsec()))
                    .hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}
