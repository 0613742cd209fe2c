//! Finds the files that a hook's script needs, so that a sandbox shows those and no others.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::files::resolve;

/// Whether a file's name is that of a script. A hidden one, such as `.secrets.sh`, is more likely settings.
pub fn is_script(file: &Path) -> bool {
    const LANGUAGES: [&str; 8] = ["py", "js", "mjs", "cjs", "ts", "rb", "sh", "bash"];
    file.extension().is_some_and(|own| LANGUAGES.iter().any(|it| own == *it))
        && !file.file_name().unwrap_or_default().to_string_lossy().starts_with('.')
}

/// A script, and what it names beside it, directly or through another script: scripts in its
/// language, folders of those, and files of rules.
pub fn with_neighbours(script: &Path) -> Vec<PathBuf> {
    let real = resolve(script);
    let folder = real.parent().unwrap_or(&real);
    let walk = walkdir::WalkDir::new(folder).min_depth(1).max_depth(2).into_iter();
    let entries =
        walk.filter_entry(|it| !it.file_name().to_string_lossy().starts_with('.')).flatten();
    let mut others: Vec<PathBuf> =
        entries.map(|it| it.into_path()).filter(|it| *it != real).collect();
    let (mut found, mut pending) = (Vec::new(), vec![script.to_owned()]);
    while let Some(file) = pending.pop() {
        let text = std::fs::read_to_string(&file).unwrap_or_default();
        let names =
            |name: Option<&OsStr>| name.is_some_and(|it| text.contains(&*it.to_string_lossy()));
        let has_glob =
            text.contains(&format!("*.{}", script.extension().unwrap_or_default().display()));
        let is_named = |other: &mut PathBuf| {
            let parent = other.parent().filter(|parent| *parent != folder);
            let is_in_reach = parent.is_none_or(|parent| names(parent.file_name()));
            let is_rules = other.extension().is_some_and(|it| {
                ["json", "yaml", "yml", "toml", "txt"].iter().any(|end| it == *end)
            });
            let is_module = is_script(other) && other.extension() == script.extension();
            is_in_reach
                && ((is_module && (has_glob || names(other.file_stem())))
                    || (is_rules && names(other.file_name())))
        };
        pending.extend(others.extract_if(.., is_named));
        found.push(file);
    }
    found
}
