//! The parts of Cargo's `target` folder that another tree may reuse.

use std::path::{Path, PathBuf};

use rota_core::ecosystem::downloaded_packages;
use rota_sandbox::files::{remove, resolve, vacate};

use crate::Result;
use crate::environment::copy_entry;
use crate::inventory::stamp;

/// Cargo uses a file in these only if the fingerprint of its package is there, and fresh.
const COMPILED: [&str; 2] = ["deps", "incremental"];
/// These have a folder `NAME-HASH` for each package.
const BY_PACKAGE: [&str; 2] = [".fingerprint", "build"];

/// The compiled dependencies in `folder`, if it is Cargo's. The project's own packages count only
/// for the same tree, since their macros and build scripts may read files that Cargo does not track.
pub(crate) fn reusable(folder: &Path, is_same_tree: bool) -> Vec<PathBuf> {
    let lockfile = folder.with_file_name("Cargo.lock");
    if !folder.ends_with("target") || !lockfile.is_file() {
        return Vec::new();
    }
    let read = |file: PathBuf| std::fs::read_to_string(file).unwrap_or_default();
    // Vendored packages lie in the tree, where a task can edit them, and Cargo would not notice.
    let is_vendored = [".cargo/config.toml", ".cargo/config"]
        .iter()
        .any(|name| read(folder.with_file_name(name)).contains("directory"));
    let downloaded = if is_vendored { Vec::new() } else { downloaded_packages(&read(lockfile)) };
    let is_reusable = |package: &PathBuf| {
        let name = package.file_name().and_then(|name| name.to_str()?.rsplit_once('-'));
        is_same_tree || name.is_some_and(|(name, _)| downloaded.iter().any(|other| other == name))
    };
    let mut paths = vec![folder.join("CACHEDIR.TAG"), folder.join(".rustc_info.json")];
    // A profile's folder is `debug`, or `TRIPLE/debug`.
    let profiles =
        subfolders(folder).into_iter().flat_map(|top| [subfolders(&top), vec![top]].concat());
    for profile in profiles.filter(|profile| profile.join(BY_PACKAGE[0]).is_dir()) {
        paths.extend(COMPILED.map(|name| profile.join(name)));
        let packages = BY_PACKAGE.iter().flat_map(|name| subfolders(&profile.join(name)));
        paths.extend(packages.filter(is_reusable));
    }
    paths
}

/// Whether Cargo has compiled something at the top of a worktree's tree.
pub(crate) fn is_in(worktree: &Path) -> bool {
    worktree.join("tree/target/CACHEDIR.TAG").is_file()
}

/// Copies the compiled dependencies of one tree into another. Cargo may be at work in the first, and
/// writes a fingerprint last. So fingerprints go first, and none vouches for a half-written file.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    let mut parts = reusable(&from.join("target"), false);
    parts.retain(|part| !part.ends_with("incremental") && resolve(part) == *part);
    parts.sort_by_key(|part| !part.parent().is_some_and(|folder| folder.ends_with(BY_PACKAGE[0])));
    for entry in parts.iter().flat_map(walkdir::WalkDir::new).flatten() {
        let (Ok(name), Ok(state)) =
            (entry.path().strip_prefix(from), entry.path().symlink_metadata())
        else {
            continue;
        };
        let copy = vacate(to, name)?;
        copy_entry(entry.path(), stamp(entry.path(), &state), &copy, &[])
            .or_else(|_| remove(&copy))?;
    }
    Ok(())
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| entry.path()).collect()
}
