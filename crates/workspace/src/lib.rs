//! Rota's git. Work happens in a bare [`Repo`] that Rota owns and in the [`Worktree`]s of a [`Pool`].
//! The person's [`Checkout`] is only read, until they merge.

mod base;
mod bundle;
mod cargo_target;
mod changes;
mod checkout;
mod conventions;
mod copy;
mod denied;
mod durable;
mod environment;
mod filters;
mod git;
mod git_settings;
mod git_view;
mod hand_back;
mod hazards;
mod hook;
mod hook_folder;
mod inventory;
mod left_out;
mod likeness;
mod merge;
mod objects;
mod pool;
mod power_cut;
mod private_repository;
mod publish;
mod remotes;
mod replay;
mod repo;
mod setup;
mod siblings;
mod signing;
mod snapshot;
mod subject;
mod surroundings;
mod sync;
mod tree_writer;
mod undo;
mod view;
mod worktree;

use std::path::PathBuf;

use rota_core::text::some_of;

pub use base::{Base, Start};
pub use bundle::Sender;
pub use checkout::Checkout;
pub use durable::{read_json, sync_folder, write_json};
pub use environment::Environment;
pub use git::version as git_version;
pub use hand_back::Handover;
pub use hook::RESULTS_VARIABLE;
pub use merge::Merge;
pub use pool::{Pool, Purpose};
pub use remotes::Route;
pub use repo::Repo;
pub use snapshot::{JobStart, Unsaved};
pub use subject::Subject;
pub use sync::Sync;
pub use view::View;
pub use worktree::{Conflict, Worktree};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("git cannot be run: {0}")]
    NoGit(std::io::Error),
    #[error("git {0} is too old")]
    OldGit(semver::Version),
    #[error("`git {command}` failed: {message}")]
    Git { command: String, message: String },
    #[error("the run's repository failed: {}", .0.message())]
    Objects(#[from] git2::Error),
    #[error("this partial clone lacks files of commit {0}, and agents need them all")]
    PartialClone(String),
    #[error("your checkout is in the middle of a {0}")]
    Midway(&'static str),
    #[error("`{0}` is no commit of this repository")]
    UnknownBase(String),
    #[error("{} is no git repository, so {what}", root.display())]
    NoRepository { root: PathBuf, what: &'static str },
    #[error("{} is no git repository, and agents would not see those in it: {}", root.display(), some_of(nested))]
    FolderOfRepositories { root: PathBuf, nested: Vec<String> },
    #[error("the run's work conflicts with yours in {}", some_of(files))]
    Conflict { files: Vec<String>, can_sync: bool },
    #[error("your commit-msg hook refuses \"{subject}\": {said}")]
    RefusedMessage { subject: String, said: String },
    #[error("`{0}` cannot be the run's branch: {1}")]
    BadBranch(String, &'static str),
    #[error("git does not say which remote to push to")]
    NoRemote(Vec<String>),
    #[error("the run started from {branch}, which {remote} does not have")]
    LocalBase { branch: String, remote: String },
    #[error("someone has rewritten {0} on the remote, and the run has commits on the old version")]
    Rewritten(String),
    #[error("the push was refused: {0}")]
    PushRefused(Box<Self>),
    #[error("the run has taken in commits of {0} that your branch lacks")]
    Behind(String),
    #[error("others have pushed to {branch}")]
    OthersCommits { branch: String, commit: rota_core::CommitId },
    #[error("{branch} has commits of yours that conflict with the run's later work")]
    Diverged { branch: String, other: String },
    #[error("your uncommitted changes are in the way: {0}")]
    InTheWay(String),
    #[error("the run's work rests on uncommitted changes that you have since discarded, in {0}")]
    DiscardedBase(String),
    #[error("the merge did not go through: {0}")]
    MergeUndone(Box<Self>),
    #[error("the merge stopped halfway, and some files of your checkout are changed: {0}")]
    MergeHalfDone(Box<Self>),
    #[error("{branch} holds commit {commit}, which you have since taken off your own branch")]
    DroppedBase { branch: String, commit: String, remedy: String },
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// Such an error says nothing about the file that it was met at.
    pub(crate) fn is_lack_of_space(&self) -> bool {
        let message = self.to_string();
        message.contains("No space left") || message.contains("quota exceeded")
    }
}

impl rota_core::Advice for Error {
    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::NoGit(_) | Self::OldGit(_) => format!("install git {} or later", git::OLDEST),
            Self::Conflict { can_sync: true, .. } => "nothing was changed; `rota sync` has an agent resolve that".to_owned(),
            Self::RefusedMessage { .. } => "nothing was changed; give a message with `rota merge --squash --message TEXT`, or use `--rebase`".to_owned(),
            Self::Rewritten(branch) => format!("nothing was pushed; rebase {branch} onto theirs and push it, then run `rota pr` again"),
            Self::PushRefused(_) => "nothing was pushed; fix that, then run `rota pr` again".to_owned(),
            Self::Behind(_) => "nothing was changed; pull first, then merge again".to_owned(),
            Self::BadBranch(..) => "give another name with `--branch`, or in the config's `branch`".to_owned(),
            Self::NoRemote(remotes) if remotes.is_empty() => "add one with `git remote add origin URL`".to_owned(),
            Self::NoRemote(remotes) => format!("name one with `--remote`: {}", some_of(remotes)),
            Self::LocalBase { .. } => "nothing was pushed; push that branch, or name another with `rota pr --base BRANCH`".to_owned(),
            Self::OthersCommits { commit, .. } => format!("nothing was pushed; take their commits in with `rota sync {}`", commit.short()),
            Self::DiscardedBase(_) => {
                "nothing was changed; to take them after all, merge the run's branch with git"
                    .to_owned()
            }
            Self::MergeUndone(_) => "nothing was changed; fix that, then try again".to_owned(),
            Self::MergeHalfDone(_) => "fix that; `rota merge` then finishes it".to_owned(),
            Self::DroppedBase { remedy, .. } => {
                format!("nothing was pushed; {remedy}, then try again")
            }
            Self::Conflict { can_sync: false, .. } => {
                "nothing was changed; `rota diff` shows the run's side".to_owned()
            }
            Self::Diverged { branch, other } => {
                format!("on {branch}, run `git merge {other}` and resolve the conflicts")
            }
            Self::PartialClone(commit) => format!(
                "fetch them with `git diff --shortstat $(git hash-object -t tree /dev/null) {commit}`"
            ),
            Self::FolderOfRepositories { .. } => {
                "run Rota in one of them, with `-C DIR`".to_owned()
            }
            Self::Midway(_) => {
                "nothing was changed; finish or abort that, then try again".to_owned()
            }
            Self::InTheWay(_) => {
                "nothing was changed; commit or stash them, then try again".to_owned()
            }
            _ => return None,
        })
    }

    fn is_bad_input(&self) -> bool {
        matches!(
            self,
            Self::UnknownBase(_)
                | Self::BadBranch(..)
                | Self::PartialClone(_)
                | Self::Midway(_)
                | Self::FolderOfRepositories { .. }
                | Self::NoRepository { .. }
        )
    }
}

type Result<T> = std::result::Result<T, Error>;
