//! `rota init`: a short config, and on request the team and a `CLAUDE.md`. It never overwrites.

use std::io::{self, Write};

use fs_err as fs;
use rota_core::role::{BUILT_IN, BUILT_IN_FILES, CHIEF_OF_STAFF, STARTER_GUIDANCE};

use super::{CONFIG, Project};

impl Project {
    /// Returns each file's path, and whether it was written.
    pub fn init(&self, with_roster: bool, with_guidance: bool) -> io::Result<Vec<(String, bool)>> {
        let (settings, _) = self.detect(None);
        // A JSON string is a TOML string.
        let line = |key: &str, value: Option<String>, example: &str| match value {
            Some(value) => format!("{key} = {}", serde_json::Value::from(value)),
            None => format!("# {key} = \"{example}\""),
        };
        let config = format!(
            "# What every change must pass.\n{}\n# What prepares a worktree.\n{}\n\n# jobs = 4\n# budget = 20.0\n",
            line("check", settings.check, "make test"),
            line("setup", settings.setup, "make deps"),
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
}
