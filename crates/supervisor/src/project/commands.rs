//! Finds the project's setup and checks: by Rota's rules, or as an agent found them in an earlier run.

use rota_core::board::{Found, Source};
use rota_core::detect;
use sha2::{Digest, Sha256};

use super::Project;
use crate::{Home, Result};

/// How far back an agent's answer is looked for. Each run passes it on.
const RECENT_RUNS: u32 = 20;

impl Project {
    /// What is found in `commit`, or on disk, and the ignore patterns for what the project's tools generate.
    pub fn detect(&self, home: &Home, commit: Option<&str>) -> Result<(Found, Vec<String>)> {
        let files = self.checkout.view(commit)?;
        let (detect::Detected { mut commands, outputs }, problems) =
            detect::detect_with_problems(&files, &self.folder);
        // A run would go on with fewer checks than the project has.
        if let Some(problem) = problems.into_iter().next().filter(|_| self.settings.check.is_none())
        {
            let hint = "Rota finds the project's checks in this file, so correct and commit it, or name the checks with `--check` or `check` in the config";
            return Err(problem.hint(hint).into());
        }
        // The pre-commit framework downloads its hooks, which only setup can.
        let hook = self
            .checkout
            .common_dir
            .as_ref()
            .and_then(|git| fs_err::read_to_string(git.join("hooks/pre-commit")).ok());
        if self.settings.pre_commit && hook.is_some_and(|hook| hook.contains("hook-impl")) {
            commands.add_setup(Some("pre-commit install-hooks".to_owned()));
        }
        let mut found = Found {
            commands,
            build_files: hex::encode(Sha256::digest(format!(
                "{:?}",
                (detect::build_files(&files), &self.settings.setup, &self.settings.check)
            ))),
            has_test_files: detect::has_test_files(&files, &self.folder),
            ..Found::default()
        };
        let runs = home.store.runs(Some(&self.checkout.root.to_string_lossy()), RECENT_RUNS)?;
        let mut earlier = runs
            .into_iter()
            .filter(|stored| stored.run.folder == self.folder)
            .map(|stored| stored.run.found);
        if let Some(earlier) = earlier.find(|earlier| {
            earlier.source == Source::Agent && earlier.build_files == found.build_files
        }) {
            found.source = Source::Agent;
            found.commands = earlier.commands;
        }
        Ok((found, outputs))
    }
}
