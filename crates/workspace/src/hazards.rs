//! Finds what should not reach a branch unseen: secrets, and very large files.

use std::borrow::Cow;
use std::collections::HashSet;

use fs_err as fs;
use git2::{FileMode, Repository};
use rota_core::secrets;
use rota_core::text::decode;

use crate::changes::{Difference, Version};
use crate::{Repo, Result};

const LARGE_BYTES: usize = 10_000_000;

pub(crate) struct Hazards<'a> {
    repo: &'a Repo,
    /// What this commit holds already is no news.
    base: &'a str,
    /// The name and bytes of each of the person's ignored files that agents can read.
    private: Vec<(String, Vec<u8>)>,
    /// The texts that were found in the base.
    committed: HashSet<String>,
    pub found: Vec<String>,
}

impl Repo {
    /// The secrets in the person's ignored files that agents can read.
    pub fn private_values(&self) -> Result<Vec<String>> {
        let mut values = Vec::new();
        for (_, bytes) in Hazards::new(self, &self.origin.base)?.private {
            values.extend(secrets::values_in(&decode(&bytes).0).into_iter().map(str::to_owned));
        }
        Ok(values)
    }

    /// What `to` adds that should not reach a branch unseen.
    pub fn hazards(&self, from: &str, to: &str) -> Result<Vec<String>> {
        let mut hazards = Hazards::new(self, from)?;
        self.audit(from, to, |objects, file, added| hazards.inspect(objects, file, added))?;
        Ok(hazards.found)
    }
}

impl<'a> Hazards<'a> {
    pub fn new(repo: &'a Repo, base: &'a str) -> Result<Self> {
        let mut private = Vec::new();
        for path in repo.included_files() {
            let file = repo.included().join(&path);
            // A copy of a larger one is found by its size.
            if (secrets::SHORTEST..=LARGE_BYTES).contains(&(fs::metadata(&file)?.len() as usize)) {
                private.push((path.display().to_string(), fs::read(file)?));
            }
        }
        Ok(Self { repo, base, private, committed: HashSet::new(), found: Vec::new() })
    }

    pub fn inspect(&mut self, objects: &Repository, file: &Difference, added: &str) -> Result<()> {
        if let Some(what) = self.hazard_in(objects, file, added)? {
            self.found.push(format!("{} {what}", file.path.display()));
        }
        Ok(())
    }

    fn hazard_in(
        &mut self,
        objects: &Repository,
        file: &Difference,
        added: &str,
    ) -> Result<Option<String>> {
        let size = |version: Option<Version>| match version {
            Some(version) if version.mode != i32::from(FileMode::Commit) => {
                objects.odb()?.read_header(version.id).map(|(size, _)| size)
            }
            _ => Ok(0),
        };
        let new_size = size(file.new)?;
        if new_size > LARGE_BYTES && size(file.old)? <= LARGE_BYTES {
            return Ok(Some(format!("is {} MB", new_size / 1_000_000)));
        }
        // A binary file has no lines to compare, so all of it is searched.
        let mut added = Cow::Borrowed(added);
        if let (Some(new), "", 1..=LARGE_BYTES) = (file.new, &*added, new_size) {
            let blob = objects.find_blob(new.id)?;
            if blob.is_binary() {
                added = String::from_utf8_lossy(blob.content()).into_owned().into();
            }
        }
        // Each suspect is a description, and a text that would show that the base has it already.
        let mut suspects: Vec<(String, String)> = Vec::new();
        let base_files = || self.repo.git().text(&["ls-tree", "-r", self.base]);
        for (name, bytes) in &self.private {
            if let Some(new) = file.new.filter(|_| bytes.len() == new_size)
                && objects.find_blob(new.id)?.content() == bytes
                && !base_files()?.contains(&new.id.to_string())
            {
                return Ok(Some(format!("is a copy of the ignored {name}")));
            }
            let settings = decode(bytes).0;
            for value in secrets::values_in(&settings) {
                if added.contains(value) {
                    suspects.push((format!("a value from the ignored {name}"), value.to_owned()));
                }
            }
        }
        let tokens = secrets::find(&file.path.to_string_lossy(), &added);
        suspects
            .extend(tokens.iter().map(|secret| (secret.kind.to_owned(), secret.text.to_owned())));
        for (what, text) in suspects {
            if !self.committed.contains(&text) && !self.repo.has_text(self.base, &text)? {
                return Ok(Some(format!("holds what looks like {what}")));
            }
            self.committed.insert(text);
        }
        Ok(None)
    }
}
