//! Copies files and folders.

use std::io;
use std::path::Path;

use fs_err as fs;

pub(crate) fn copy_tree(from: &Path, to: &Path, follows_links: bool) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(from).follow_links(follows_links) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(target)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), target)?;
        } else {
            copy_entry(entry.path(), &target)?;
        }
    }
    Ok(())
}

/// Copies a file or a link. A pipe or a socket holds nothing, and is left out.
pub(crate) fn copy_entry(from: &Path, to: &Path) -> io::Result<()> {
    let kind = fs::symlink_metadata(from)?;
    if kind.is_file() {
        fs::copy(from, to)?;
    } else if kind.is_symlink() {
        fs::os::unix::fs::symlink(fs::read_link(from)?, to)?;
    }
    Ok(())
}

/// Git judges by an index's time which of its entries may be stale.
pub(crate) fn copy_keeping_time(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    std::fs::File::open(to)?.set_modified(fs::metadata(from)?.modified()?)
}
