//! Working in folders that a sandboxed process has written to, where any name may be a link.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use fs_err as fs;

/// Clears the way for a new file at `relative` under `root`, without following a link.
pub fn vacate(root: &Path, relative: &Path) -> io::Result<PathBuf> {
    make_folders(root, relative.parent().unwrap_or(relative))?;
    let path = root.join(relative);
    remove(&path)?;
    Ok(path)
}

pub(crate) fn make_folders(root: &Path, relative: &Path) -> io::Result<()> {
    let mut path = root.to_owned();
    for folder in relative.components() {
        path.push(folder);
        // Another job may be making the same folder.
        if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
            fs::remove_file(&path)?;
        }
        if !path.is_dir() {
            fs::create_dir_all(&path)?;
        }
    }
    Ok(())
}

/// Writes `bytes` to a file under `root`, unless it has them already: reading is far cheaper.
pub fn put(root: &Path, relative: &str, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let (relative, bytes) = (Path::new(relative), bytes.as_ref());
    make_folders(root, relative.parent().unwrap_or(relative))?;
    let path = root.join(relative);
    let is_like = |file: std::fs::Metadata| file.is_file() && file.len() == bytes.len() as u64;
    if path.symlink_metadata().is_ok_and(is_like) && fs::read(&path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    remove(&path)?;
    fs::write(path, bytes)
}

/// Makes `path` a link to `target`. Another job may be making the same link.
pub fn link(target: &Path, path: &Path) -> io::Result<()> {
    let is_made = || std::fs::read_link(path).is_ok_and(|found| found == target);
    if path.symlink_metadata().is_ok() && !is_made() {
        remove(path)?;
    }
    fs::os::unix::fs::symlink(target, path)
        .or_else(|error| if is_made() { Ok(()) } else { Err(error) })
}

/// Leaves nothing in `folder` but the paths in `kept`, and the folders that lead to them.
pub fn prune(folder: &Path, kept: &[&str]) -> io::Result<()> {
    const USABLE: u32 = 0o700;
    match folder.symlink_metadata() {
        Ok(found) if found.is_dir() && found.permissions().mode() & USABLE == USABLE => {}
        _ => return remove(folder).and_then(|()| fs::create_dir_all(folder)),
    }
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let below: Vec<&str> =
            kept.iter().filter_map(|path| path.strip_prefix(&name)?.strip_prefix('/')).collect();
        if !below.is_empty() {
            prune(&entry.path(), &below)?;
        } else if !kept.contains(&name.as_str()) {
            remove(&entry.path())?;
        }
    }
    Ok(())
}

/// Removes whatever is at `path`, if anything, read-only folders included.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            fs::set_permissions(path, std::fs::Permissions::from_mode(0o700))?;
            fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
            fs::remove_dir(path)
        }),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// A new folder with a short path, which only its owner can enter.
pub(crate) fn private_temp_folder() -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("rota-").permissions(std::fs::Permissions::from_mode(0o700));
    builder.tempdir_in(resolve(Path::new("/tmp")))
}

/// Where an absolute `path` leads with all links followed, whether or not its end exists.
pub fn resolve(path: &Path) -> PathBuf {
    trace(path).0
}

/// The same, with each link on the way.
pub(crate) fn trace(path: &Path) -> (PathBuf, Vec<PathBuf>) {
    const MAX_LINKS: usize = 40;
    fn follow(path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
        let mut resolved = PathBuf::new();
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = resolved.pop(),
                name => match std::fs::read_link(resolved.join(name)) {
                    Ok(target) if links.len() < MAX_LINKS => {
                        links.push(resolved.join(name));
                        resolved = follow(&resolved.join(target), links);
                    }
                    _ => resolved.push(name),
                },
            }
        }
        resolved
    }
    let mut links = Vec::new();
    (follow(path, &mut links), links)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn links_are_seen_through_and_never_written_through() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        let (tree, outside) = (top.join("tree"), top.join("outside"));
        fs::create_dir(&tree).unwrap();
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("kept"), "").unwrap();
        symlink("../outside", tree.join("link")).unwrap();
        symlink("link/new", tree.join("dangling")).unwrap();

        assert_eq!(resolve(&tree.join("dangling")), outside.join("new"));
        assert_eq!(resolve(&tree.join("missing/../link/../x")), top.join("x"));
        vacate(&tree, Path::new("link/kept")).unwrap();
        assert!(outside.join("kept").exists() && !tree.join("link").is_symlink());

        symlink("../outside/kept", tree.join("file")).unwrap();
        symlink("../outside", tree.join("folder")).unwrap();
        put(&tree, "file", "").unwrap();
        prune(&tree, &["file", "folder/other"]).unwrap();
        assert!(["file", "folder"].iter().all(|name| !tree.join(name).is_symlink()));
        assert!(outside.join("kept").exists() && !tree.join("link").exists());
    }
}
