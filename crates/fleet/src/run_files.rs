//! The files of a run's folder that its jobs need, beside the commits.

use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use fs_err as fs;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

pub(crate) const REPO: &str = "repo.git";
pub(crate) const SHALLOW: &str = "shallow";
const PARTS: [&str; 7] = [
    "variables.json",
    "skills",
    "hooks",
    "repo.git/project-hooks",
    "repo.git/info/exclude",
    "repo.git/shallow",
    "repo.git/likeness",
];
/// The copies of ignored files, such as `.env`.
pub(crate) const IGNORED: &str = "repo.git/included";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunFiles(Vec<File>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct File {
    path: PathBuf,
    is_executable: bool,
    hex: String,
}

impl RunFiles {
    pub fn gather(folder: &Path, has_ignored: bool) -> Result<Self> {
        let parts = PARTS.into_iter().chain(has_ignored.then_some(IGNORED));
        let entries = parts.flat_map(|part| walkdir::WalkDir::new(folder.join(part))).flatten();
        let read = |entry: walkdir::DirEntry| {
            Ok(File {
                path: entry.path().strip_prefix(folder).map_err(std::io::Error::other)?.to_owned(),
                is_executable: fs::metadata(entry.path())?.permissions().mode() & 0o100 != 0,
                hex: hex::encode(fs::read(entry.path())?),
            })
        };
        entries
            .filter(|entry| entry.file_type().is_file())
            .map(read)
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn lay_out(&self, folder: &Path) -> Result<()> {
        for File { path, is_executable, hex } in &self.0 {
            let is_known = PARTS.iter().chain([&IGNORED]).any(|part| path.starts_with(part));
            if !is_known || !is_below(path) {
                return Err(Error::Invalid(format!("a run may not send {}", path.display())));
            }
            let file = rota_sandbox::files::vacate(folder, path)?;
            fs::write(&file, hex::decode(hex).map_err(std::io::Error::other)?)?;
            let mode = if *is_executable { 0o700 } else { 0o600 };
            fs::set_permissions(&file, std::fs::Permissions::from_mode(mode))?;
        }
        Ok(())
    }
}

/// Whether the path stays inside the folder that it is joined to.
pub(crate) fn is_below(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}
