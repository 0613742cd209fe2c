//! An agent job with its folders, its sandbox and its link to the board.

use std::path::{Path, PathBuf};

use rota_core::job::AgentJob;
use rota_core::prompt;
use rota_core::report::evidence::Sources;
use rota_sandbox::{Host, JobSandbox, Keeper};
use tokio_util::sync::CancellationToken;

use crate::Link;

pub struct JobContext<'a> {
    pub job: &'a AgentJob,
    /// The first message of a new conversation.
    pub opening: String,
    /// The next message of a continued conversation. It may be empty.
    pub follow_up: String,
    pub tree: PathBuf,
    /// The agent's working directory.
    pub folder: PathBuf,
    pub temp: PathBuf,
    /// For the runner's own files; out of the agent's reach.
    pub control: PathBuf,
    /// The run's copy of the project's `.claude/hooks`.
    pub hook_scripts: PathBuf,
    /// The secrets of the person's ignored files, which a report must not repeat.
    pub private_values: Vec<String>,
    pub web_cache: PathBuf,
    /// Where the `api` runner keeps the run's conversations.
    pub conversations: PathBuf,
    pub sandbox: &'a JobSandbox,
    /// For the hooks that are not the project's. It can read their scripts, which an agent cannot.
    pub hook_sandbox: &'a JobSandbox,
    /// Why the files may not be all of the agent's work, such as that its repository has a stash.
    pub unsettled_state: &'a (dyn Fn() -> Option<&'static str> + Sync),
    /// The definitions of the MCP servers that the job may use.
    pub mcp_servers: serde_json::Map<String, serde_json::Value>,
    /// Reads a file, by its path from the root, as the job was given it.
    pub committed: &'a (dyn Fn(&Path) -> Option<String> + Sync),
    /// Called with each path in the worktree that a file tool is about to write.
    pub on_write: &'a (dyn Fn(&str) -> std::io::Result<()> + Sync),
    pub host: &'a Host,
    pub keeper: &'a Keeper,
    pub link: &'a Link,
    pub cancel: &'a CancellationToken,
}

impl JobContext<'_> {
    /// The job's first message. `history` is the text of a continued conversation. Mail that is
    /// already in it arrived before a crash, and is not given twice.
    pub(crate) fn first_message(&self, history: Option<&str>) -> String {
        let text = match history {
            Some(_) if !self.follow_up.is_empty() || !self.job.mail.is_empty() => &self.follow_up,
            _ => &self.opening,
        };
        let mut message = text.clone();
        for mail in &self.job.mail {
            if history.is_none_or(|history| !history.contains(&mail.id)) {
                message += &format!("\n\n{}", mail.text);
            }
        }
        match message.trim() {
            "" => prompt::INTERRUPTED.to_owned(),
            message => message.to_owned(),
        }
    }

    /// Makes a path absolute, given that the agent wrote it while in the folder `cwd`.
    pub(crate) fn absolute(&self, cwd: &Path, path: &str) -> PathBuf {
        let path = path.trim();
        if path.starts_with('~') {
            return self.host.expand(path);
        }
        self.sandbox.spec().outside_path(cwd.join(path))
    }

    /// Strips the working directory from paths in `text`, since the next reader works elsewhere.
    pub(crate) fn relative(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.folder.display()), "")
    }
}

impl Sources for JobContext<'_> {
    fn file(&self, path: &str) -> Option<String> {
        let read = |from: &PathBuf| {
            (self.committed)(
                rota_sandbox::files::resolve(&from.join(path)).strip_prefix(&self.tree).ok()?,
            )
        };
        read(&self.folder).or_else(|| read(&self.tree))
    }

    fn page(&self, url: &str) -> Option<String> {
        crate::web::fetched(&self.web_cache, url)
    }
}
