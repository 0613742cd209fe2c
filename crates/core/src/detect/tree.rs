//! All the files that one detection looks at. Each is read once, since a read may start a process.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;

use crate::Problem;
use crate::text::unix_lines;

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

pub(super) struct Tree<'a> {
    files: &'a dyn Files,
    /// Sorted, so that the files of a folder stand together.
    pub paths: Vec<&'a str>,
    texts: RefCell<HashMap<String, String>>,
    ci: OnceCell<String>,
    /// The files that could not be parsed.
    pub problems: RefCell<Vec<Problem>>,
}

impl<'a> Tree<'a> {
    pub fn new(files: &'a dyn Files) -> Self {
        let mut paths: Vec<&str> = files.paths().iter().map(String::as_str).collect();
        paths.sort();
        let (texts, ci, problems) = Default::default();
        Self { files, paths, texts, ci, problems }
    }

    /// Where the paths that start with `prefix` stand among all.
    pub fn range(&self, prefix: &str) -> Range<usize> {
        let start = self.paths.partition_point(|path| *path < prefix);
        start..start + self.paths[start..].partition_point(|path| path.starts_with(prefix))
    }

    pub fn has(&self, path: &str) -> bool {
        self.paths.binary_search(&path).is_ok()
    }

    pub fn text(&self, path: &str) -> String {
        if !self.has(path) {
            return String::new();
        }
        let read = || {
            let text = self.files.text(path);
            let text = self.link_target(path, &text).map_or(text, |file| self.files.text(&file));
            unix_lines(&text)
        };
        self.texts.borrow_mut().entry(path.to_owned()).or_insert_with(read).clone()
    }

    /// In a commit, the text of a symbolic link is the way to its file.
    fn link_target(&self, path: &str, text: &str) -> Option<String> {
        if text.contains('\n') {
            return None;
        }
        let mut parts: Vec<&str> = path.split('/').collect();
        parts.pop();
        for part in text.split('/') {
            match part {
                "." => {}
                ".." => drop(parts.pop()?),
                name => parts.push(name),
            }
        }
        Some(parts.join("/")).filter(|target| self.has(target))
    }

    pub fn ci(&self) -> &str {
        self.ci.get_or_init(|| {
            let paths = CI_FILES.iter().flat_map(|start| &self.paths[self.range(start)]);
            let texts: Vec<String> = paths.map(|path| self.text(path)).collect();
            let lines = texts.iter().flat_map(|text| text.lines());
            lines.filter(|line| !line.trim_start().starts_with('#')).collect::<Vec<_>>().join("\n")
        })
    }
}
