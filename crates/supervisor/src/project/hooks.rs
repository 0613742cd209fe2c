//! Finds the hooks of Claude Code's settings files.

use std::io;
use std::path::Path;

use fs_err as fs;
use rota_core::hooks;

use super::{Project, text};

impl Project {
    pub(super) fn read_hooks(&mut self) {
        let files = ["settings.json", "settings.local.json"]
            .into_iter()
            .flat_map(|name| self.claude_folders(name));
        for (file, is_projects) in files.filter(|(file, _)| file.is_file()).collect::<Vec<_>>() {
            let problems = match text::read(&file).and_then(|text| hooks::parse(&text, is_projects))
            {
                Ok((hooks, problems)) => {
                    self.hooks.extend(hooks);
                    problems
                }
                Err(problem) => vec![problem],
            };
            self.problems
                .extend(problems.into_iter().map(|problem| problem.in_file(file.display())));
        }
    }

    /// Copies the project's `.claude/hooks`, less any link that leads out of the project.
    pub(crate) fn copy_hook_scripts(&self, to: &Path) -> io::Result<()> {
        for (folder, _) in self
            .claude_folders("hooks")
            .into_iter()
            .filter(|(_, is_projects)| *is_projects && !self.hooks.is_empty())
        {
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
                fs::copy(
                    file.path(),
                    rota_sandbox::files::vacate(
                        to,
                        file.path().strip_prefix(&folder).map_err(io::Error::other)?,
                    )?,
                )?;
            }
        }
        Ok(())
    }
}
