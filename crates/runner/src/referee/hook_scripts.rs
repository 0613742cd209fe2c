//! Finds the project's hook scripts as they were when the run started, in a place from which they
//! can import the project's other files.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_sandbox::files::{link, remove, resolve, vacate};

use crate::JobContext;

const FOLDER: &str = ".claude/hooks";

/// That is the worktree's own folder, unless a script there is missing or has been changed.
pub(super) fn folder(context: &JobContext<'_>) -> io::Result<PathBuf> {
    let entries = walkdir::WalkDir::new(&context.hook_scripts).into_iter().flatten();
    let scripts: Vec<PathBuf> = (entries.filter(|entry| entry.file_type().is_file()))
        .filter_map(|file| Some(file.path().strip_prefix(&context.hook_scripts).ok()?.to_owned()))
        .collect();
    for project in [&context.folder, &context.tree] {
        let own = project.join(FOLDER);
        let is_unchanged = |name: &PathBuf| {
            let file = resolve(&own.join(name));
            file.starts_with(&context.tree) && is_same(&context.hook_scripts.join(name), &file)
        };
        if scripts.iter().all(is_unchanged) {
            return Ok(own);
        }
    }

    // A stand-in for the project: copies of the scripts, and a link to everything else.
    let stand_in = context.temp.join(".hooks");
    remove(&stand_in)?;
    for name in &scripts {
        let copy = vacate(&context.temp, &Path::new(".hooks").join(FOLDER).join(name))?;
        fs::copy(context.hook_scripts.join(name), copy)?;
    }
    for level in ["", ".claude", FOLDER] {
        for entry in std::fs::read_dir(context.tree.join(level)).into_iter().flatten().flatten() {
            let path = stand_in.join(level).join(entry.file_name());
            if !path.exists() {
                link(&entry.path(), &path)?;
            }
        }
    }
    Ok(stand_in.join(FOLDER))
}

fn is_same(copy: &Path, file: &Path) -> bool {
    let state = |path: &Path| {
        let found = path.metadata().ok()?;
        Some((found.is_file(), found.len(), found.permissions().mode() & 0o100))
    };
    state(copy) == state(file) && fs::read(copy).ok() == fs::read(file).ok()
}
