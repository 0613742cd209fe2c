//! `rota init`: a short config, and on request the team and a `CLAUDE.md`. It never overwrites.

use std::io::Write;

use fs_err as fs;
use rota_core::check::{CheckKind, Commands};
use rota_core::config::Settings;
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
        let config = config(&self.settings, &self.detect(home, None)?.0.commands);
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

const LEFT_TO_RULES: &str = "\
# Rota finds the commands below by itself. It then excuses a lint, type check or build that is red
# before any change. A check that is set here gets no such excuse, so set only those that pass.
";

/// The text of the config. It holds what was `found` only as comments, if setting it would make
/// an optional check a required one.
fn config(settings: &Settings, found: &Commands) -> String {
    let lines: String = match &settings.check {
        Some(commands) => {
            commands.iter().map(|command| format!("    {},\n", toml_string(command))).collect()
        }
        None => (found.checks.iter())
            .map(|check| {
                let name = inert(&check.name).replace('\n', " ");
                format!("    {},  # {name}\n", toml_string(&check.command))
            })
            .collect(),
    };
    let has_optional = settings.check.is_none()
        && found.checks.iter().any(|check| check.kind != CheckKind::Required);
    let (note, mark) = if has_optional { (LEFT_TO_RULES, "# ") } else { ("", "") };
    let check = if lines.is_empty() {
        "# check = \"make test\"".to_owned()
    } else {
        format!("{mark}check = [\n{lines}]").replace('\n', &format!("\n{mark}"))
    };
    let setup = match (&settings.setup, &found.setup) {
        (Some(setup), _) => format!("setup = {}", toml_string(setup)),
        // A check that the rules find later may need more of setup.
        (None, Some(setup)) => format!("{mark}setup = {}", toml_string(setup)),
        (None, None) => "# setup = \"make deps\"".to_owned(),
    };
    format!(
        "{note}# What every change must pass.\n{check}\n# What prepares a worktree.\n{setup}\n\n# jobs = 4\n# budget = 20.0\n"
    )
}

/// A JSON string is a TOML string.
fn toml_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
