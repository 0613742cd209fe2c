//! Gives the commands of a job what they have when Claude Code runs them itself.

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;

use super::Claude;
use crate::JobContext;

/// The folder in which Claude Code saves output that is too long to show. It is taken away again
/// if it stays empty.
pub struct SavedOutput(PathBuf);

impl SavedOutput {
    /// Opens the folder of this transcript's conversation to the job, and no other conversation's.
    pub fn open(context: &JobContext<'_>, transcript: &Path) -> io::Result<Self> {
        let folder = transcript.with_extension("").join("tool-results");
        fs::create_dir_all(&folder)?;
        context.sandbox.spec().show_through_links(&folder);
        Ok(Self(folder))
    }
}

impl Drop for SavedOutput {
    fn drop(&mut self) {
        let _ = self.0.ancestors().take(2).try_for_each(std::fs::remove_dir);
    }
}

/// Claude Code's own program is ripgrep when it is called `rg`.
pub fn offer_ripgrep(claude: &Claude, context: &JobContext<'_>) -> io::Result<()> {
    let (folder, program) = (context.control.join("bin"), fs::canonicalize(&claude.program)?);
    fs::create_dir_all(&folder)?;
    rota_sandbox::files::link(&program, &folder.join("rg"))?;
    let mut spec = context.sandbox.spec();
    spec.show(program);
    spec.add_to_path(folder);
    Ok(())
}
