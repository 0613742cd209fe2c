//! `ROTA_HOME`, where all state lives. docs/config.md lists what is in it.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use rota_core::Problem;
use rota_core::text::some_of;
use rota_store::{Store, StoredRun};
use rota_workspace::{Checkout, Repo};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

pub struct Home {
    pub root: PathBuf,
    /// The user's own `config.toml` is in here.
    pub config: PathBuf,
    pub store: Store,
}

impl Home {
    pub fn open() -> Result<Self> {
        let base = etcetera::choose_base_strategy().map_err(std::io::Error::other)?;
        let root = std::env::var_os("ROTA_HOME").filter(|root| !root.is_empty());
        let root = root.map_or_else(
            || base.state_dir().unwrap_or_else(|| base.data_dir()).join("rota"),
            PathBuf::from,
        );
        make_private(&root)?;
        let root = fs_err::canonicalize(root)?;
        Ok(Self {
            store: Store::open(&root.join("rota.db"))?,
            config: base.config_dir().join("rota"),
            root,
        })
    }

    pub fn run_folder(&self, run: &str) -> PathBuf {
        self.root.join("runs").join(run)
    }

    pub(crate) fn project_folder(&self, root: &Path) -> PathBuf {
        let name = slug::slugify(root.file_name().unwrap_or_default().to_string_lossy());
        let hash = hex::encode(&Sha256::digest(root.as_os_str().as_encoded_bytes())[..4]);
        self.root.join("projects").join(format!("{}-{hash}", rota_core::text::head(&name, 16)))
    }

    pub(crate) fn repo_path(&self, run: &str) -> PathBuf {
        self.run_folder(run).join("repo.git")
    }

    pub fn repo(&self, run: &str) -> Result<Repo> {
        if !self.repo_path(run).exists() {
            let problem = Problem::new(format!(
                "run {run} is over, and `rota clean` or `rota discard` has removed its repository"
            ));
            return Err(Error::Refused(
                problem.hint(format!("find its commits with `git log --grep 'Rota-Run: {run}'`")),
            ));
        }
        let repo = Repo::open(&self.repo_path(run))?;
        // A run's repository borrows the project's history.
        let root = &repo.checkout().root;
        if !root.exists() {
            let message = format!("the run's project was at {}, which is gone", root.display());
            let hint = "move it back, or merge the run's `rota/…` branch there with git";
            return Err(Problem::new(message).hint(hint).into());
        }
        Ok(repo)
    }

    /// The run whose id starts with `id`, or else the latest of the project around `folder`.
    pub fn find_run(&self, folder: &Path, id: Option<&str>) -> Result<StoredRun> {
        let Some(id) = id else {
            let root = Checkout::find(folder)?.root;
            // Outside a git repository the project's root is unknown, so try the parents too.
            for root in
                root.ancestors().take(if root.join(".git").exists() { 1 } else { usize::MAX })
            {
                if let Some(latest) = self.store.runs(Some(&root.to_string_lossy()), 1)?.pop() {
                    return Ok(latest);
                }
            }
            let problem = Problem::new(format!("there is no run for {}", root.display()));
            return Err(problem
                .hint("start one with `rota run \"goal\"`, or list all with `rota status --all`")
                .into());
        };
        let mut runs = self.store.runs_named(id)?;
        match runs.len() {
            1 => Ok(runs.remove(0)),
            0 => {
                let recent = self.store.runs(None, 100)?;
                Err(Problem::unknown("run", id, recent.iter().map(|stored| stored.run.id.as_str()))
                    .into())
            }
            _ => Err(Problem::new(format!(
                "`{id}` starts several runs' ids: {}",
                some_of(runs.iter().map(|stored| &stored.run.id))
            ))
            .into()),
        }
    }
}

/// Makes a folder that only its owner can read, for transcripts and copies of `.env` files.
pub(crate) fn make_private(folder: &Path) -> std::io::Result<()> {
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.map_err(|error| {
        std::io::Error::new(error.kind(), format!("cannot make {}: {error}", folder.display()))
    })
}
