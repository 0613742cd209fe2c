//! Sets of paths in the repository: a task's `files`, a role's `writes`, the config's `protect`.

use std::sync::OnceLock;

use globset::{GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::ecosystem::ECOSYSTEMS;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// Patterns from the repository's root. Each stands for what it matches and all below that.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Paths {
    patterns: Vec<String>,
    #[serde(skip)]
    globs: OnceLock<GlobSet>,
}

impl Paths {
    /// Patterns as written from `folder`, which is itself given from the root.
    pub fn new(folder: &str, patterns: &[String]) -> Self {
        let patterns = patterns.iter().map(|pattern| {
            let mut parts = Vec::new();
            for part in folder.split('/').chain(pattern.split('/')) {
                match part {
                    "" | "." => {}
                    ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
                    part => parts.push(part),
                }
            }
            if parts.is_empty() { "**".to_owned() } else { parts.join("/") }
        });
        Self { patterns: patterns.collect(), globs: OnceLock::new() }
    }

    /// Lets a bare name, or all below one, match in any folder.
    pub fn as_in_gitignore(pattern: &str) -> String {
        let pattern = pattern.strip_prefix("./").unwrap_or(pattern);
        let name = pattern.strip_suffix("/**").unwrap_or(pattern).trim_end_matches('/');
        if name.contains('/') { pattern.to_owned() } else { format!("**/{pattern}") }
    }

    pub fn validate(patterns: &[String]) -> Result<(), Problem> {
        for pattern in patterns {
            if pattern.starts_with(['/', '~', '!']) || pattern.contains('\\') {
                return Err(Problem::new(format!("`{pattern}` is not a path in the project"))
                    .hint("write it from the project's folder, with `/`, such as `src/limit/**`"));
            }
            GlobBuilder::new(pattern).build().map_err(|error| Problem::new(error.to_string()))?;
        }
        Ok(())
    }

    /// Whether the pattern names a single file, as far as its spelling tells.
    pub fn is_one_file(pattern: &str) -> bool {
        let name = pattern.rsplit('/').next().unwrap_or(pattern);
        // Such as `LICENSE` and `Makefile`. `Sources` and `.github` are folders.
        let is_named_file = name.chars().all(|c| c.is_ascii_uppercase())
            || (name.ends_with("file")
                && (name == "justfile" || name.starts_with(char::is_uppercase)));
        let has_extension = extension(name).is_some();
        !pattern.contains(['*', '?', '{']) && !name.is_empty() && (has_extension || is_named_file)
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    pub fn contains(&self, path: &str) -> bool {
        // Try the literal text first: `app/[id]/page.tsx` is a file's name as well as a pattern.
        self.patterns.iter().any(|pattern| is_within(path, pattern)) || self.globs().is_match(path)
    }

    /// Like [`contains`](Self::contains), but a lockfile goes with a manifest at or below it.
    pub fn contains_or_locks(&self, path: &str) -> bool {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let kinds = ECOSYSTEMS.iter().filter(|kind| kind.lockfiles.contains(&name));
        let covers_manifest = |manifest: &&str| {
            let beside = format!("{folder}/{manifest}");
            self.contains(beside.trim_start_matches('/'))
                || self.patterns.iter().any(|pattern| {
                    (folder.is_empty() || is_within(pattern, folder))
                        && [manifest, "**"].contains(&pattern.rsplit('/').next().unwrap_or(pattern))
                })
        };
        self.contains(path) || kinds.flat_map(|kind| kind.manifests).any(covers_manifest)
    }

    /// Whether some path could be in both sets. True if the patterns leave that open.
    pub fn overlaps(&self, other: &Self) -> bool {
        let meet = |ours: &String, theirs: &String| {
            is_within(ours, theirs)
                || is_within(theirs, ours)
                || match (Self::is_one_file(ours), Self::is_one_file(theirs)) {
                    (true, _) => other.contains(ours),
                    (_, true) => self.contains(theirs),
                    _ => may_meet(ours, theirs),
                }
        };
        self.patterns.iter().any(|ours| other.patterns.iter().any(|theirs| meet(ours, theirs)))
    }

    fn globs(&self) -> &GlobSet {
        self.globs.get_or_init(|| {
            let mut set = GlobSet::builder();
            for pattern in self.patterns.iter().filter(|pattern| pattern.contains(WILDCARDS)) {
                for glob in [pattern.clone(), format!("{pattern}/**")] {
                    if let Ok(glob) = GlobBuilder::new(&glob).literal_separator(true).build() {
                        set.add(glob);
                    }
                }
            }
            set.build().unwrap_or_default()
        })
    }
}

impl PartialEq for Paths {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn extension(pattern: &str) -> Option<&str> {
    let (stem, extension) = pattern.rsplit('/').next()?.rsplit_once('.')?;
    let is_word =
        extension.chars().all(char::is_alphanumeric) && extension.contains(char::is_alphabetic);
    (is_word && !stem.is_empty()).then_some(extension)
}

/// Two patterns cannot meet if they start differently, or end in different extensions.
fn may_meet(a: &str, b: &str) -> bool {
    let start = |pattern: &str| match pattern.find(WILDCARDS) {
        Some(wildcard) => pattern[..wildcard].to_owned(),
        None => format!("{pattern}/"),
    };
    let (start_a, start_b) = (start(a), start(b));
    (start_a.starts_with(&start_b) || start_b.starts_with(&start_a))
        && extension(a).zip(extension(b)).is_none_or(|(a, b)| a == b)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(patterns: &str) -> Paths {
        Paths::new("", &patterns.split(' ').map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn a_pattern_covers_what_is_below_it() {
        let set = paths("./src/limit docs/*.md app/[id]/page.tsx tests/");
        for path in ["src/limit/a/b.rs", "docs/a.md", "app/[id]/page.tsx", "tests/x"] {
            assert!(set.contains(path), "{path}");
        }
        for path in ["src/limits.rs", "docs/old/a.md", "README.md"] {
            assert!(!set.contains(path), "{path}");
        }
    }

    #[test]
    fn patterns_start_from_their_folder() {
        let set = Paths::new("web/app", &["src/**".into(), "../shared.ts".into(), ".".into()]);
        assert_eq!(set.patterns(), ["web/app/src/**", "web/shared.ts", "web/app"]);
    }

    #[test]
    fn a_lockfile_goes_with_its_manifest() {
        assert!(paths("Cargo.toml").contains_or_locks("Cargo.lock"));
        assert!(paths("crates/a/Cargo.toml").contains_or_locks("Cargo.lock"));
        assert!(paths("web/*.json").contains_or_locks("web/yarn.lock"));
        assert!(!paths("src/lib.rs").contains_or_locks("Cargo.lock"));
        assert!(!paths("package.json").contains_or_locks("web/yarn.lock"));
    }

    #[test]
    fn overlap_is_symmetric_and_errs_towards_yes() {
        let cases = [
            ("src/a.rs", "src/a.rs", true),
            ("src/a.rs", "src/b.rs", false),
            ("src/a.rs", "src/**", true),
            ("src", "src/limit/*.rs", true),
            ("src/**", "**/*.rs", true),
            ("src/a/**", "src/ab/**", false),
            ("**/*.md", "src/**/*.rs", false),
            ("docs/a.md", "docs/*.txt", false),
            ("v1.2", "v1.2/**", true),
            ("Sources", "**/*.swift", true),
            (".github", "**/*.yml", true),
            ("Makefile", "**/*.yml", false),
        ];
        for (a, b, expected) in cases {
            assert_eq!(paths(a).overlaps(&paths(b)), expected, "{a} {b}");
            assert_eq!(paths(b).overlaps(&paths(a)), expected, "{b} {a}");
        }
    }
}
