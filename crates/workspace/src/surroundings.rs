//! What a command can see of the repository beside its tree.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::policy::Paths;

use crate::{Repo, Result};

impl Repo {
    /// Differs for two runs whose setups could tell them apart. A version may come from a tag.
    pub fn surroundings_of_setup(&self) -> Result<Vec<u8>> {
        let mut all = self.describe_refs(|name| name.starts_with("refs/tags/")).into_bytes();
        add_files(&mut all, &self.included())?;
        Ok(all)
    }

    /// The same for checks, which may ask git about any ref but another run's branch.
    pub fn surroundings_of_checks(&self) -> Result<Vec<u8>> {
        let mut all = self.describe_refs(|name| !name.starts_with("refs/heads/rota/")).into_bytes();
        add_files(&mut all, &self.hooks())?;
        Ok(all)
    }

    fn describe_refs(&self, counts: impl Fn(&str) -> bool) -> String {
        let (likeness, mut text) = (self.likeness(), String::new());
        for repository in [&likeness.top].into_iter().chain(likeness.gitlinks.values().flatten()) {
            let refs: Vec<_> = repository.refs.iter().filter(|it| counts(&it.name)).collect();
            let _ = writeln!(text, "{:?}", (refs, &repository.settings, &repository.shallow));
        }
        text
    }

    /// Whether a file of `tree` or an included one has `word`, apart from prose and Rota's config.
    pub fn mentions(&self, tree: &str, word: &str) -> Result<bool> {
        let search = [
            "grep",
            "--quiet",
            "-I",
            "--fixed-strings",
            word,
            tree,
            "--",
            ":!*.md",
            ":!*.rota/config.toml",
        ];
        let mut included = Vec::new();
        add_files(&mut included, &self.included())?;
        Ok(memchr::memmem::find(&included, word.as_bytes()).is_some()
            || self.git().ask(&search)?.is_some())
    }

    /// The files that differ between the trees, and that the `.gitattributes` of `from` calls generated.
    pub fn generated_files(&self, from: &str, to: &str) -> Result<HashSet<String>> {
        let attributes = self.read(from, Path::new(".gitattributes")).unwrap_or_default();
        let mut patterns = Vec::new();
        for line in String::from_utf8_lossy(&attributes).lines() {
            let words: Vec<&str> = line.split_whitespace().collect();
            if let [pattern, rest @ ..] = &words[..]
                && rest
                    .iter()
                    .any(|it| ["linguist-generated", "linguist-generated=true"].contains(it))
            {
                let depth = if pattern.contains('/') { "" } else { "**/" };
                patterns.push(format!("{depth}{}", pattern.trim_start_matches('/')));
            }
        }
        if patterns.is_empty() {
            return Ok(HashSet::new());
        }
        let (generated, changes) = (Paths::new("", &patterns), self.changes(from, to)?);
        Ok(changes
            .into_iter()
            .map(|change| change.path)
            .filter(|path| generated.contains(path))
            .collect())
    }
}

fn add_files(all: &mut Vec<u8>, folder: &Path) -> Result<()> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    for file in entries.map(walkdir::DirEntry::into_path).filter(|path: &PathBuf| path.is_file()) {
        all.extend(file.strip_prefix(folder).unwrap_or(&file).as_os_str().as_encoded_bytes());
        all.extend(fs::read(&file)?);
    }
    Ok(())
}
