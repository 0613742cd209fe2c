//! The `env` of Claude Code's settings, as a run's folder keeps it.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use fs_err as fs;

const OPEN_FILE: &str = "variables.json";
/// A fleet's workers are not sent this one.
const SECRET_FILE: &str = "secret-variables.json";

#[derive(Default)]
pub struct Variables {
    pub open: BTreeMap<String, String>,
    /// Those that look like credentials, and that the config's `env` names.
    pub secret: BTreeMap<String, String>,
}

impl Variables {
    pub const FILES: [&str; 2] = [OPEN_FILE, SECRET_FILE];

    pub fn save(&self, run_folder: &Path) -> io::Result<()> {
        for (name, variables) in [(OPEN_FILE, &self.open), (SECRET_FILE, &self.secret)] {
            if !variables.is_empty() {
                fs::write(run_folder.join(name), serde_json::to_vec(variables)?)?;
            }
        }
        Ok(())
    }

    pub(crate) fn load(run_folder: &Path) -> io::Result<BTreeMap<String, String>> {
        let mut all = BTreeMap::new();
        for file in Self::FILES.map(|name| run_folder.join(name)) {
            if file.exists() {
                all.append(&mut serde_json::from_slice(&fs::read(file)?)?);
            }
        }
        Ok(all)
    }
}
