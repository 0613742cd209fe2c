//! Works out a project's setup and checks from its files, as a new contributor would.

mod folder;
mod recipes;
mod syntax;
mod tree;

use std::collections::BTreeSet;
use std::iter::repeat;

pub(crate) use self::folder::{Folder, quoted, within};
pub(crate) use self::recipes::{Recipes, is_unfit};
pub(crate) use self::syntax::Syntax;
pub use self::tree::Files;
use crate::Problem;
use crate::check::{Check, CheckKind, Commands};
use crate::ecosystem::{self, ECOSYSTEMS, Ecosystem, Manifests, file_name};
use crate::text::is_test_path;

/// What a project of a known kind needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Detected {
    pub commands: Commands,
    /// Ignore patterns for what its tools generate.
    pub outputs: Vec<String>,
}

/// Projects in these folders are no part of the product.
const ASIDES: [&str; 16] = [
    "docs",
    "doc",
    "example",
    "examples",
    "sample",
    "samples",
    "demo",
    "template",
    "templates",
    "vendor",
    "third_party",
    "bench",
    "benchmarks",
    "fuzz",
    "website",
    "node_modules",
];

/// Beside a project at the top, one in these folders counts even if it has no tests.
const PARTS: [&str; 9] =
    ["frontend", "backend", "client", "server", "web", "ui", "api", "app", "src-tauri"];

/// More projects than this are a collection, which one gate does not suit.
const MAX_PROJECTS: usize = 12;

/// How many of the [`build_files`] are read.
const MAX_BUILD_FILES: usize = 40;

/// The endings of files that hold code.
pub const CODE: [&str; 34] = [
    "py", "js", "mjs", "cjs", "jsx", "ts", "tsx", "rs", "go", "java", "kt", "scala", "clj", "rb",
    "php", "ex", "exs", "erl", "cs", "fs", "swift", "c", "cc", "cpp", "h", "hs", "ml", "lua", "pl",
    "pm", "t", "sh", "bats", "zig",
];

/// For the project in `folder` of the repository.
pub fn detect(files: &dyn Files, folder: &str) -> Detected {
    detect_with_problems(files, folder).0
}

/// The same, and each manifest that is invalid. The checks that it defines are then missing.
pub fn detect_with_problems(files: &dyn Files, folder: &str) -> (Detected, Vec<Problem>) {
    let top = Folder::new(files, folder);
    let mut detected = Detected::default();
    let has_own_project = is_project(&top);
    for (path, project) in projects(&top) {
        let placed =
            |command: String| if path.is_empty() { command } else { within(&path, &command) };
        let commands = commands_of(&project);
        // A side project may need a toolchain that the person has never installed.
        let is_extra = has_own_project && !path.is_empty() && !PARTS.contains(&path.as_str());
        let tolerant =
            |setup: String| if is_extra { format!("{{ {setup} || true; }}") } else { setup };
        detected.commands.add_setup(commands.setup.map(placed).map(tolerant));
        for Check { name, command, mut kind } in commands.checks {
            if is_extra && kind == CheckKind::Required {
                kind = CheckKind::Optional;
            }
            detected.commands.checks.push(Check::new(
                format!("{path} {name}").trim(),
                placed(command),
                kind,
            ));
        }
        for output in kinds(&project).flat_map(|kind| kind.ignored) {
            let is_anchored = output.starts_with('/') && !project.path().is_empty();
            detected.outputs.push(if is_anchored {
                format!("/{}{output}", project.path())
            } else {
                (*output).to_owned()
            });
        }
    }
    (detected, top.problems())
}

/// Whether any file in `folder` looks like a test.
pub fn has_test_files(files: &dyn Files, folder: &str) -> bool {
    has_tests_in(&Folder::new(files, folder))
}

fn has_tests_in(folder: &Folder<'_>) -> bool {
    let is_code =
        |path: &str| path.rsplit_once('.').is_some_and(|(_, ending)| CODE.contains(&ending));
    folder.paths().any(|path| is_code(path) && (is_test_path(path) || path.starts_with("t/")))
}

/// The text of each file that a package manager reads.
fn manifests(files: &dyn Files) -> Manifests {
    let paths = files.paths().iter().filter(|path| ecosystem::affects_setup(path));
    paths.map(|path| (path.clone(), files.text(path))).collect()
}

/// The files that say how the project is built and tested. Only those nearest to the top come with
/// their texts, since a large repository has thousands, and a read may start a process.
pub fn build_files(files: &dyn Files) -> Manifests {
    let is_runner = |path: &str| {
        ["makefile", "justfile", "taskfile.yml", "mise.toml"]
            .iter()
            .any(|name| name.eq_ignore_ascii_case(file_name(path)))
    };
    let mut paths: Vec<&String> = files.paths().iter().collect();
    paths.retain(|path| ecosystem::is_manifest(path) || is_runner(path));
    paths.sort_by_key(|path| path.matches('/').count());
    let texts = paths.iter().take(MAX_BUILD_FILES).map(|path| files.text(path));
    paths.iter().map(|path| (*path).clone()).zip(texts.chain(repeat(String::new()))).collect()
}

/// The manifests that `setup` reads, if it is known to read nothing else. That is known only of
/// the setup that was detected.
pub fn setup_inputs(files: &dyn Files, folder: &str) -> Option<Manifests> {
    let projects = projects(&Folder::new(files, folder));
    let present: Vec<_> = projects.iter().flat_map(|(_, project)| kinds(project)).collect();
    let mut manifests = manifests(files);
    manifests.retain(|path, _| present.iter().any(|kind| kind.reads(path)));
    if !present.iter().all(|kind| (kind.reads_only_manifests)(&manifests)) {
        return None;
    }
    for path in needed_files(&Folder::new(files, folder), &manifests) {
        manifests.entry(path).or_default();
    }
    Some(manifests)
}

/// The files that an install may need to find, whatever is in them: those that a manifest names,
/// licences, and the marks of Python's packages near the top.
fn needed_files(top: &Folder<'_>, manifests: &Manifests) -> Vec<String> {
    let texts = manifests.iter().filter(|(path, _)| file_name(path) == "pyproject.toml");
    let quoted = texts.flat_map(|(_, text)| text.split(['"', '\'']));
    let named: BTreeSet<String> = quoted.map(|word| file_name(word).replace('-', "_")).collect();
    let is_needed = |path: &&str| {
        let name = file_name(path).replace('-', "_");
        let is_near_top = path.matches('/').count() <= 2;
        named.contains(name.strip_suffix(".py").unwrap_or(&name))
            || (is_near_top && (name == "__init__.py" || name.starts_with("LICEN")))
    };
    if named.is_empty() {
        Vec::new()
    } else {
        top.paths().filter(is_needed).map(str::to_owned).collect()
    }
}

/// The ecosystems that have a manifest in the folder.
fn kinds(folder: &Folder<'_>) -> impl Iterator<Item = &'static Ecosystem> {
    let names: Vec<&str> = folder.names().collect();
    ECOSYSTEMS.iter().filter(move |kind| names.iter().any(|name| kind.is_manifest(name)))
}

/// Settings for a linter make no project, so they do not hide the projects below.
fn is_project(folder: &Folder<'_>) -> bool {
    kinds(folder).any(|kind| (kind.detect)(folder) != Commands::default())
}

/// The top folder and the projects below it that it does not cover, each with its path from the top.
fn projects<'a>(top: &Folder<'a>) -> Vec<(String, Folder<'a>)> {
    let is_fit = |path: &&str| {
        let is_aside =
            |name: &str| name.starts_with('.') || name.contains("{{") || ASIDES.contains(&name);
        path.matches('/').count() < 3 && !path.split('/').any(is_aside) && !is_test_path(path)
    };
    let manifests = top.paths().filter(|path| ecosystem::is_manifest(path));
    let folders: BTreeSet<&str> =
        manifests.filter_map(|path| Some(path.rsplit_once('/')?.0)).filter(is_fit).collect();
    let has_own_project = is_project(top);
    let own: Vec<&str> = kinds(top).filter(|_| has_own_project).map(|kind| kind.name).collect();
    let is_covered = |project: &Folder<'_>| {
        let has_own_lock = project.names().any(ecosystem::is_lockfile);
        !has_own_lock && kinds(project).all(|kind| !kind.stands_alone && own.contains(&kind.name))
    };
    let mut projects: Vec<(String, Folder<'a>)> = Vec::new();
    let is_tested =
        |project: &Folder<'_>| has_tests_in(project) && commands_of(project).has_tests();
    let counts =
        |path: &&str| own.is_empty() || PARTS.contains(path) || is_tested(&top.child(path));
    for path in folders.into_iter().filter(|path| !is_covered(&top.child(path))).filter(counts) {
        let is_inside = projects.iter().any(|(outer, _)| path.starts_with(&format!("{outer}/")));
        if !is_inside && projects.len() <= MAX_PROJECTS {
            projects.push((path.to_owned(), top.child(path)));
        }
    }
    if projects.len() > MAX_PROJECTS {
        projects.retain(|(path, _)| !own.is_empty() && PARTS.contains(&path.as_str()));
    }
    projects.insert(0, (String::new(), top.clone()));
    projects
}

/// The task runner's recipes come first. An ecosystem adds what they do not cover.
fn commands_of(folder: &Folder<'_>) -> Commands {
    let mut own = Commands::default();
    let mut tests = None;
    for (runner, recipes) in Recipes::of_runner(folder) {
        let name = recipes.tests().or_else(|| recipes.first_fit(&["check"]));
        tests = tests.or(name.map(|name| (format!("{runner} {name}"), recipes.expanded(name))));
        for (check, name) in recipes.others() {
            if own.checks.iter().all(|known| known.name != check) {
                own.checks.push(Check::optional(check, format!("{runner} {name}")));
            }
        }
    }
    let from_runner: Vec<String> = own.checks.iter().map(|check| check.name.clone()).collect();
    let mut is_recipe_used = false;
    for kind in kinds(folder) {
        let commands = (kind.detect)(folder);
        // A recipe that does not call the ecosystem's test runner may only run a demo.
        let is_covered = tests
            .as_ref()
            .is_some_and(|(_, body)| kind.test_runners.iter().any(|runner| body.contains(runner)));
        is_recipe_used |= is_covered;
        own.add_setup(commands.setup);
        own.checks.extend(commands.checks.into_iter().filter(|check| match check.kind {
            CheckKind::Required => !is_covered,
            _ => !from_runner.contains(&check.name),
        }));
    }
    if let Some((command, _)) = tests.filter(|_| is_recipe_used || !own.has_tests()) {
        own.checks.push(Check::tests(command));
    }
    own.checks.sort_by_key(|check| check.kind != CheckKind::Required);
    let mut seen = BTreeSet::new();
    own.checks.retain(|check| seen.insert(check.command.clone()));
    own
}
