//! Toy projects, for the demo and for evals.

use std::path::Path;

use rota_core::Problem;

use crate::{Error, Result};

/// Makes a scratch folder a repository if it is none, and commits all that is in it.
pub fn commit_all(folder: &Path) -> Result<()> {
    let script = "git init -q && git add . && git -c user.name=Rota -c user.email=rota@localhost commit -q --allow-empty -m 'Add files'";
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", script])
        .current_dir(folder)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    if shell.env("GIT_CONFIG_NOSYSTEM", "1").status()?.success() {
        return Ok(());
    }
    Err(Error::Refused(
        Problem::new("git could not make a scratch project").hint("`rota doctor` checks git"),
    ))
}
