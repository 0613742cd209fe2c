//! `rota init`: a short config, and on request the team and a `CLAUDE.md`. It never overwrites.

use std::io::Write;

use fs_err as fs;
use rota_core::role::{BUILT_IN, BUILT_IN_FILES, CHIEF_OF_STAFF, STARTER_GUIDANCE};

use rota_core::text::inert;

use super::{CONFIG, Project};
use crate::{Home, Result};

impl Project {
    /// Returns each file's path, and whether it was written.
    pub fn init(
        &self,
        home: &Home,
        with_roster: bool,
        with_guidance: bool,
    ) -> Result<Vec<(String, bool)>> {
        let (found, _) = self.detect(home, None)?;
        let found_checks = found.commands.checks.iter().map(|check| {
            // In the config, a check that is red on the base would stop every run.
            let is_dropped = self.was_dropped(home, &check.command);
            format!(
                "{}    {},  # {}\n",
                if is_dropped { "#" } else { "" },
                toml_string(&check.command),
                inert(&check.name).replace('\n', " ")
            )
        });
        let lines: String = match &self.settings.check {
            Some(commands) => {
                commands.iter().map(|command| format!("    {},\n", toml_string(command))).collect()
            }
            None => found_checks.collect(),
        };
        let check = if lines.is_empty() {
            "# check = \"make test\"".to_owned()
        } else {
            format!("check = [\n{lines}]")
        };
        let setup = match self.settings.setup.as_ref().or(found.commands.setup.as_ref()) {
            Some(setup) => format!("setup = {}", toml_string(setup)),
            None => "# setup = \"make deps\"".to_owned(),
        };
        let config = format!(
            "# What every change must pass.\n{check}\n# What prepares a worktree.\n{setup}\n\n# jobs = 4\n# budget = 20.0\n"
        );
        let mut files = vec![(CONFIG.to_owned(), config.as_str(), true)];
        if with_roster {
            for (name, text) in BUILT_IN_FILES.into_iter().chain([CHIEF_OF_STAFF]) {
                // A second file of the same role could override the person's own.
                let is_free = self.roles.get(name).is_none_or(|role| role.source == BUILT_IN);
                files.push((format!(".claude/agents/{name}.md"), text, is_free));
            }
        }
        let top = self.checkout.root.join(&self.folder);
        // A `CLAUDE.md` would hide an `AGENTS.md`.
        if with_guidance {
            files.push(("CLAUDE.md".to_owned(), STARTER_GUIDANCE, !top.join("AGENTS.md").exists()));
        }

        let write = |(name, text, is_free): (String, &str, bool)| {
            let file = top.join(&name);
            let is_free = is_free && file.symlink_metadata().is_err();
            if is_free {
                fs::create_dir_all(file.parent().unwrap_or(&top))?;
                fs::File::create_new(file)?.write_all(text.as_bytes())?;
            }
            Ok((name, is_free))
        };
        files.into_iter().map(write).collect()
    }

    /// Whether the latest run found the check red on its base.
    fn was_dropped(&self, home: &Home, command: &String) -> bool {
        let runs =
            home.store.runs(Some(&self.checkout.root.to_string_lossy()), 1).unwrap_or_default();
        runs.iter().any(|stored| stored.run.found.dropped.contains(command))
    }
}

/// A JSON string is a TOML string.
fn toml_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
