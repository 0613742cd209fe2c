//! Finds Claude Code's settings files.

use std::path::{Path, PathBuf};

use rota_core::Problem;
use serde_json::Value;

use super::{Project, text};

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope {
    User,
    Project,
    Local,
    Managed,
}

pub(super) struct SettingsFile {
    pub path: PathBuf,
    pub scope: Scope,
    /// The folder that it is for, from the checkout's root.
    pub level: String,
    pub keys: Value,
}

impl Project {
    /// Weakest first. A file that cannot be read is noted, and keeps any run from starting.
    pub(super) fn read_claude_settings(&mut self) -> Vec<SettingsFile> {
        let root = self.checkout.root.clone();
        let own = self.claude_home().join("settings.json");
        let mut found = vec![(own.clone(), Scope::User, String::new())];
        // A linked worktree lacks the untracked files of the main checkout.
        let main = self
            .checkout
            .common_dir
            .as_deref()
            .filter(|it| it.ends_with(".git"))
            .and_then(Path::parent);
        let main = main.filter(|main| *main != root);
        for level in self.levels.iter().filter_map(|level| level.strip_prefix(&root).ok()) {
            let mut add = |top: &Path, name: &str, scope: Scope| {
                let file = top.join(level).join(".claude").join(name);
                if file != own {
                    found.push((file, scope, level.to_string_lossy().into_owned()));
                }
            };
            add(&root, "settings.json", Scope::Project);
            for top in main.into_iter().chain([root.as_path()]) {
                add(top, "settings.local.json", Scope::Local);
            }
        }
        let managed = rota_sandbox::managed_settings_files().into_iter();
        found.extend(managed.map(|file| (file, Scope::Managed, String::new())));
        found.sort_by_key(|(_, scope, _)| *scope);

        let mut files = Vec::new();
        for (path, scope, level) in found.into_iter().filter(|(file, ..)| file.is_file()) {
            match read(&path) {
                Ok(keys) => files.push(SettingsFile { path, scope, level, keys }),
                Err(problem) => self.unread_guards = Some(problem.in_file(path.display())),
            }
        }
        files
    }
}

/// Reads a file that may hold hooks or denied tools.
pub(super) fn read(file: &Path) -> Result<Value, Problem> {
    let text = text::read(file)?;
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    let hint = "mend it; no run starts without the hooks and denied tools that it may hold";
    text::json(&text).map_err(|problem| problem.hint(hint))
}
