//! One folder of a tree, as detection reads it.

use std::ops::Range;
use std::rc::Rc;

use serde_json::Value;

use super::Syntax;
use super::tree::{Files, Tree};
use crate::Problem;
use crate::ecosystem::file_name;

#[derive(Clone)]
pub(crate) struct Folder<'a> {
    tree: Rc<Tree<'a>>,
    /// From the repository's root, with a `/` at its end unless it is the root.
    prefix: String,
    /// Where the files below it stand among the tree's.
    range: Range<usize>,
}

impl<'a> Folder<'a> {
    pub fn new(files: &'a dyn Files, path: &str) -> Self {
        Self::of(Rc::new(Tree::new(files)), path)
    }

    fn of(tree: Rc<Tree<'a>>, path: &str) -> Self {
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        Self { range: tree.range(&prefix), tree, prefix }
    }

    /// From the repository's root.
    pub fn path(&self) -> &str {
        self.prefix.trim_end_matches('/')
    }

    /// The files below it, from here.
    pub fn paths(&self) -> impl Iterator<Item = &'a str> {
        self.tree.paths[self.range.clone()].iter().map(|path| &path[self.prefix.len()..])
    }

    fn in_repository(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    pub fn has(&self, path: &str) -> bool {
        self.tree.has(&self.in_repository(path))
    }

    pub fn has_any(&self, paths: &[&str]) -> bool {
        paths.iter().any(|path| self.has(path))
    }

    pub fn has_folder(&self, name: &str) -> bool {
        !name.is_empty() && !self.child(name).range.is_empty()
    }

    /// The files that lie directly in it.
    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        let mut next = self.range.start;
        std::iter::from_fn(move || {
            while next < self.range.end {
                let path = &self.tree.paths[next][self.prefix.len()..];
                let Some((folder, _)) = path.split_once('/') else {
                    next += 1;
                    return Some(path);
                };
                next = self.tree.range(&self.in_repository(&format!("{folder}/"))).end;
            }
            None
        })
    }

    pub fn text(&self, path: &str) -> String {
        self.tree.text(&self.in_repository(path))
    }

    /// The texts of all files of that name, here and below.
    pub fn texts(&self, name: &str) -> impl Iterator<Item = String> {
        self.paths().filter(move |path| file_name(path) == name).map(|path| self.text(path))
    }

    /// The first of `paths` that is there. It is null if there is none, or if it is invalid, and
    /// that is then one of the [`Self::problems`].
    pub fn parse(&self, paths: &[&str], syntax: Syntax) -> Value {
        let Some(path) = paths.iter().find(|path| self.has(path)) else { return Value::Null };
        syntax.parse(&self.text(path)).unwrap_or_else(|problem| {
            let problem = problem.in_file(self.in_repository(path));
            let mut problems = self.tree.problems.borrow_mut();
            if problems.iter().all(|known| known.file != problem.file) {
                problems.push(problem);
            }
            Value::Null
        })
    }

    pub fn toml(&self, path: &str) -> Value {
        self.parse(&[path], Syntax::Toml)
    }

    /// The invalid files that have been met so far, anywhere in the tree.
    pub fn problems(&self) -> Vec<Problem> {
        self.tree.problems.borrow().clone()
    }

    pub fn child(&self, path: &str) -> Self {
        Self::of(self.tree.clone(), &self.in_repository(path))
    }

    /// Each folder around it, nearest first, with the way there, such as `../..`.
    pub fn outer(&self) -> impl Iterator<Item = (Self, String)> {
        let parents = std::path::Path::new(self.path()).ancestors().skip(1);
        parents.enumerate().map(|(level, parent)| {
            let way = vec![".."; level + 1].join("/");
            (Self::of(self.tree.clone(), &parent.to_string_lossy()), way)
        })
    }

    /// The repository's CI configuration, less its comments. It is evidence, and is never run.
    pub fn ci(&self) -> &str {
        self.tree.ci()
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
