//! One folder of a tree, as detection reads it.

use crate::ecosystem::file_name;

/// A tree of files: a commit, or the checkout.
pub trait Files {
    /// Every file, from the repository's root.
    fn paths(&self) -> &[String];

    /// A file's text; empty if there is none.
    fn text(&self, path: &str) -> String;
}

/// Where hosted CI services keep their commands, by the start of the path.
const CI_FILES: [&str; 6] = [
    ".github/workflows/",
    ".gitlab-ci.yml",
    ".circleci/config.yml",
    ".travis.yml",
    "azure-pipelines.yml",
    ".pre-commit-config.yaml",
];

#[derive(Clone)]
pub(crate) struct Folder<'a> {
    files: &'a dyn Files,
    /// From the repository's root, with a `/` at its end unless it is the root.
    prefix: String,
    /// The files below it, from here.
    paths: Vec<&'a str>,
}

impl<'a> Folder<'a> {
    pub fn new(files: &'a dyn Files, path: &str) -> Self {
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        let paths = files.paths().iter().filter_map(|path| path.strip_prefix(&prefix)).collect();
        Self { files, prefix, paths }
    }

    /// From the repository's root.
    pub fn path(&self) -> &str {
        self.prefix.trim_end_matches('/')
    }

    pub fn paths(&self) -> impl Iterator<Item = &'a str> {
        self.paths.iter().copied()
    }

    pub fn has(&self, path: &str) -> bool {
        self.paths.contains(&path)
    }

    pub fn has_any(&self, paths: &[&str]) -> bool {
        paths.iter().any(|path| self.has(path))
    }

    pub fn has_folder(&self, name: &str) -> bool {
        self.paths().any(|path| path.strip_prefix(name).is_some_and(|rest| rest.starts_with('/')))
    }

    /// The files that lie directly in it.
    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.paths().filter(|path| !path.contains('/'))
    }

    pub fn text(&self, path: &str) -> String {
        if self.has(path) {
            self.files.text(&format!("{}{path}", self.prefix))
        } else {
            String::new()
        }
    }

    /// The texts of all files of that name, here and below.
    pub fn texts(&self, name: &str) -> impl Iterator<Item = String> {
        self.paths().filter(move |path| file_name(path) == name).map(|path| self.text(path))
    }

    pub fn toml(&self, path: &str) -> serde_json::Value {
        toml::from_str(&self.text(path)).unwrap_or_default()
    }

    pub fn json(&self, path: &str) -> serde_json::Value {
        serde_json::from_str(&self.text(path)).unwrap_or_default()
    }

    pub fn child(&self, path: &str) -> Self {
        Self::new(self.files, &format!("{}{path}", self.prefix))
    }

    /// Each folder around it, nearest first, with the way there, such as `../..`.
    pub fn outer(&self) -> impl Iterator<Item = (Self, String)> {
        let parents = std::path::Path::new(self.path()).ancestors().skip(1);
        parents.enumerate().map(|(level, parent)| {
            (Self::new(self.files, &parent.to_string_lossy()), vec![".."; level + 1].join("/"))
        })
    }

    /// The repository's CI configuration, less its comments. It is evidence, and is never run.
    pub fn ci(&self) -> String {
        let is_ci = |path: &&String| CI_FILES.iter().any(|start| path.starts_with(start));
        let texts: Vec<String> =
            self.files.paths().iter().filter(is_ci).map(|path| self.files.text(path)).collect();
        let lines = texts.iter().flat_map(|text| text.lines());
        lines.filter(|line| !line.trim_start().starts_with('#')).collect::<Vec<_>>().join("\n")
    }
}

/// A word from a project's files, as it can stand in a command.
pub(crate) fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| "''".to_owned(), Into::into)
}

/// `command`, run in another folder.
pub(crate) fn within(folder: &str, command: &str) -> String {
    let start = if folder.starts_with('-') { "./" } else { "" };
    format!("(cd {start}{} && {command})", quoted(folder))
}
