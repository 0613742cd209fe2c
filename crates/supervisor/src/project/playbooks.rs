//! Finds playbooks: the project's, over the person's, over the built-in ones.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rota_core::Problem;
use rota_core::plan::playbook;
use rota_core::role::BUILT_IN;

use super::{Project, read_strictly};
use crate::Home;

impl Project {
    /// Each playbook's file by its name; `None` for a built-in one.
    pub fn playbooks(&self, home: &Home) -> BTreeMap<String, Option<PathBuf>> {
        let folders = [home.config.join("playbooks")]
            .into_iter()
            .chain(self.levels.iter().map(|level| level.join(".rota/playbooks")));
        let files = folders.flat_map(|folder| super::data_files(&folder));
        let files =
            files.filter_map(|file| Some((file.file_stem()?.to_str()?.to_owned(), Some(file))));
        playbook::BUILT_IN.iter().map(|(name, _)| ((*name).to_owned(), None)).chain(files).collect()
    }

    /// A playbook's source and text.
    pub fn playbook(&self, home: &Home, name: &str) -> Result<(String, String), Problem> {
        let all = self.playbooks(home);
        let built_in = playbook::BUILT_IN
            .iter()
            .find(|(known, _)| *known == name.trim_start_matches("builtin:"));
        match (all.get(name), built_in) {
            (Some(Some(file)), _) => Ok((file.display().to_string(), read_strictly(file)?)),
            (_, Some((_, text))) => Ok((BUILT_IN.to_owned(), (*text).to_owned())),
            _ => Err(Problem::unknown("playbook", name, all.keys().map(String::as_str))),
        }
    }
}
