//! Finds the hooks and the denied tools of Claude Code's settings files.

use std::io;
use std::path::Path;

use fs_err as fs;
use rota_core::Problem;
use rota_core::hooks::{self, Hook};
use rota_core::permissions::{self, Anchors};
use serde_json::Value;

use super::{Project, text};

impl Project {
    pub(super) fn read_guards(&mut self) {
        let files = ["settings.json", "settings.local.json"]
            .into_iter()
            .flat_map(|name| self.claude_folders(name));
        for (file, is_projects) in files.filter(|(file, _)| file.is_file()).collect::<Vec<_>>() {
            match read_settings(&file) {
                Ok(settings) => {
                    let (home, root) = (&self.host.home, &self.checkout.root);
                    let level = file
                        .ancestors()
                        .nth(2)
                        .and_then(|level| level.strip_prefix(root).ok()?.to_str());
                    let anchors = Anchors {
                        home,
                        root,
                        settings: level.unwrap_or_default(),
                        project: &self.folder,
                    };
                    self.denied.extend(permissions::denied(&settings, &anchors));
                    if settings["disableAllHooks"] != true {
                        let hooks = self.parse_hooks(&settings["hooks"], &file, is_projects);
                        self.hooks.extend(hooks);
                    }
                }
                Err(problem) => self.unread_guards = Some(problem.in_file(file.display())),
            }
        }
    }

    pub(super) fn parse_hooks(
        &mut self,
        table: &Value,
        file: &Path,
        is_projects: bool,
    ) -> Vec<Hook> {
        let (hooks, problems) = hooks::parse(table, is_projects);
        self.problems.extend(problems.into_iter().map(|problem| problem.in_file(file.display())));
        hooks
    }

    /// Copies the project's `.claude/hooks`, less any link that leads out of the project.
    pub(crate) fn copy_hook_scripts(&self, to: &Path) -> io::Result<()> {
        let has_hooks =
            !self.hooks.is_empty() || self.roles.iter().any(|role| !role.hooks.is_empty());
        for (folder, is_projects) in self.claude_folders("hooks") {
            if !is_projects || !has_hooks {
                continue;
            }
            let is_inside = |entry: &walkdir::DirEntry| {
                rota_sandbox::files::resolve(entry.path()).starts_with(&self.checkout.root)
            };
            let entries = walkdir::WalkDir::new(&folder)
                .follow_links(true)
                .into_iter()
                .filter_entry(is_inside)
                .flatten();
            for file in entries.filter(|entry| entry.file_type().is_file()) {
                fs::create_dir_all(to)?;
                let relative = file.path().strip_prefix(&folder).map_err(io::Error::other)?;
                fs::copy(file.path(), rota_sandbox::files::vacate(to, relative)?)?;
            }
        }
        Ok(())
    }
}

fn read_settings(file: &Path) -> Result<Value, Problem> {
    let text = text::read(file)?;
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    let hint = "mend it; no run starts without the hooks and denied tools that it may hold";
    text::json(&text).map_err(|problem| problem.hint(hint))
}
