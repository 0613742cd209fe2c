//! Tells a tool's output from someone's work, among the files that git ignores.

use std::collections::HashSet;

use super::{all, file_name, is_installed_folder, is_lockfile, is_manifest};

/// Names that only tools use, in any ecosystem. A `*` at the start stands for any text.
const COMMON_OUTPUT: [&str; 24] = [
    "dist",
    "coverage",
    "_build",
    "_site",
    "test-results",
    "CMakeFiles",
    ".cache",
    ".gradle",
    ".DS_Store",
    "coverage.xml",
    "junit.xml",
    "lcov.info",
    "*.log",
    "*.out",
    "*.o",
    "*.d",
    "*.gcov",
    "*.pid",
    "*.tmp",
    "*.bak",
    "*.orig",
    "*.rej",
    "*.swp",
    "*~",
];

/// Folders that hold output at the top of a package, and may hold sources anywhere else.
const USUAL_OUTPUT: [&str; 11] =
    ["build", "out", "bin", "obj", "tmp", "site", "public", "logs", "vendor", "target", "venv"];

/// Builds seldom write these, except as copies of the project's own.
const HANDWRITTEN: [&str; 9] = ["py", "sh", "rs", "go", "ts", "tsx", "jsx", "rb", "md"];

/// Binary files that people add on purpose.
const ASSETS: [&str; 10] =
    ["png", "jpg", "jpeg", "gif", "webp", "ico", "pdf", "woff", "woff2", "ttf"];

/// What a tree's own files tell about the ignored ones beside them.
pub struct Sources<'a> {
    /// Each path without its extensions.
    stems: HashSet<&'a str>,
    names: HashSet<&'a str>,
    packages: HashSet<&'a str>,
}

impl<'a> Sources<'a> {
    pub fn new(paths: &'a [String]) -> Self {
        let manifests = paths.iter().filter(|path| is_manifest(path));
        Self {
            stems: paths.iter().map(|path| stem(path)).collect(),
            names: paths.iter().map(|path| file_name(path)).collect(),
            packages: manifests.map(|path| parent(path)).chain([""]).collect(),
        }
    }

    /// Whether the ignored file at `path` looks like something that a tool wrote.
    pub fn explain(&self, path: &str, is_binary: bool) -> bool {
        let extension = file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_handwritten =
            HANDWRITTEN.contains(&extension) && !self.names.contains(file_name(path));
        // Deep among the sources, a folder such as `coverage` may be a module.
        let may_be_a_module = |folder: &str| {
            is_handwritten
                && COMMON_OUTPUT.contains(&file_name(folder))
                && !file_name(folder).starts_with(['.', '_'])
                && !self.packages.contains(parent(folder))
        };
        let is_output =
            |folder: &str| is_output_name(file_name(folder)) && !may_be_a_module(folder);
        if is_lockfile(path) || is_output_name(file_name(path)) || folders(path).any(is_output) {
            return true;
        }
        if (is_binary && !ASSETS.contains(&extension)) || self.has_source_of(path) {
            return true;
        }
        let is_usual_output = |folder: &str| {
            USUAL_OUTPUT.contains(&file_name(folder)) && self.packages.contains(parent(folder))
        };
        folders(path).any(is_usual_output) && !is_handwritten
    }

    /// As `a.ts` is the source of `a.js`, and `src/a.js` of `lib/a.js`.
    fn has_source_of(&self, path: &str) -> bool {
        let is_compiled =
            [".js", ".mjs", ".cjs", ".css", ".html"].iter().any(|end| path.ends_with(end));
        let in_src = |folder: &str| {
            let (around, rest) =
                (&folder[..folder.len() - file_name(folder).len()], &path[folder.len()..]);
            self.stems.contains(stem(&format!("{around}src{rest}")))
        };
        is_compiled && (self.stems.contains(stem(path)) || folders(path).any(in_src))
    }
}

fn is_output_name(name: &str) -> bool {
    let matches = |pattern: &str| match pattern.strip_prefix('*') {
        Some(end) => name.ends_with(end),
        None => name.strip_prefix(pattern).is_some_and(|rest| {
            rest.is_empty() || (pattern.starts_with('.') && rest.starts_with('.'))
        }),
    };
    (is_installed_folder(name) && !USUAL_OUTPUT.contains(&name))
        || all(|ecosystem| ecosystem.output).chain(COMMON_OUTPUT).any(matches)
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Each folder that `path` lies in.
fn folders(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(slash, _)| &path[..slash])
}

fn stem(path: &str) -> &str {
    let name = file_name(path);
    let extensions = name.find('.').map_or(0, |dot| name.len() - dot);
    &path[..path.len() - extensions]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_told_from_work() {
        let tracked =
            ["web/package.json", "web/src/index.ts", "web/app.js", "pkg/core.py", "theme.scss"];
        let tracked = tracked.map(str::to_owned);
        let sources = Sources::new(&tracked);
        let output = [
            "web/dist/bundle.js",
            "web/lib/index.js",
            "web/lib/index.d.ts",
            "web/build/main.js",
            "build/lib/pkg/core.py",
            "build/Makefile",
            "debug.log",
            ".coverage.host.1",
            "public/index.html",
            "target/classes/a.txt",
            "theme.css",
            "pkg.egg-info/SOURCES.txt",
            "web/yarn.lock",
        ];
        let work = [
            "web/lib/api.js",
            "web/lib/app.js",
            "build/release.sh",
            "pkg/build/steps.json",
            "data/seed.csv",
            "pkg/target/arm.py",
            "pkg/logs/parser.py",
            "pkg/coverage/policy.py",
            ".env.test",
        ];
        output.iter().for_each(|path| assert!(sources.explain(path, false), "{path}"));
        work.iter().for_each(|path| assert!(!sources.explain(path, false), "{path}"));
        assert!(sources.explain("server", true) && !sources.explain("logo.png", true));
    }
}
