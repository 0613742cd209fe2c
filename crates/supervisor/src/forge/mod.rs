//! All that Rota asks of a forge.

mod gh;
mod github;

use std::path::Path;
use std::time::Duration;

use rota_core::Problem;
use rota_core::forge::{CiJob, Comment, Issue, Pull, Reply};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`gh` is not installed")]
    NoProgram,
    #[error("the forge's rate limit is reached")]
    RateLimit(Duration),
    /// It may work if it is tried again.
    #[error("`gh` failed: {0}")]
    Passing(String),
    #[error("the forge refused: {message}")]
    Refused { status: u16, message: String },
    #[error("the forge's answer cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
}

impl Error {
    pub(crate) fn hint(&self) -> String {
        match self {
            Self::NoProgram => "install GitHub's CLI, and run `gh auth login`".to_owned(),
            Self::RateLimit(wait) => format!("try again in {} s", wait.as_secs()),
            _ => "see `gh auth status`, then try again".to_owned(),
        }
    }
}

type Result<T> = std::result::Result<T, Error>;

pub(crate) struct NewPull<'a> {
    pub title: &'a str,
    pub body: &'a str,
    pub branch: &'a str,
    /// The owner of the fork that has the branch.
    pub fork: Option<&'a str>,
    pub base: Option<&'a str>,
    /// The person's own options for the forge's program.
    pub options: &'a [String],
}

/// Each `url` is that of a pull request.
pub(crate) trait Forge {
    /// `name` is a number or an address.
    fn issue(&self, name: &str) -> Result<Issue>;
    /// Returns its address, and whether it was open already.
    fn open(&self, pull: &NewPull<'_>) -> Result<(String, bool)>;
    fn pull(&self, url: &str) -> Result<Pull>;
    fn set_body(&self, url: &str, body: &str) -> Result<()>;
    fn ci_jobs(&self, url: &str, commit: &str) -> Result<Vec<CiJob>>;
    fn log(&self, url: &str, job: &CiJob) -> Result<String>;
    /// Oldest first.
    fn comments(&self, url: &str) -> Result<Vec<Comment>>;
    fn can_write(&self, url: &str, login: &str) -> Result<bool>;
    fn reply(&self, url: &str, reply: &Reply) -> Result<()>;
}

/// The forge of the project at `root`.
pub(crate) fn of(root: &Path) -> Result<Box<dyn Forge>> {
    Ok(Box::new(github::GitHub(gh::Gh::new(root)?)))
}

/// Refuses what `gh` would take for an option or a search.
pub(crate) fn issue_name(name: &str) -> std::result::Result<&str, Problem> {
    let name = name.trim().trim_start_matches('#');
    let is_address = ["https://", "http://"].iter().any(|start| name.starts_with(start));
    if is_address || name.parse::<u32>().is_ok() {
        return Ok(name);
    }
    Err(Problem::new(format!("`{name}` is no issue")).hint("give its number or its address"))
}
