//! All that Rota knows about each language's tools, in one table.

mod cargo;
mod jvm;
mod native;
mod node;
pub mod output;
mod python;
mod small;

use std::collections::BTreeMap;

pub use cargo::downloaded_packages;
pub(crate) use python::is_requirements;

use crate::check::Commands;
use crate::detect::Folder;

/// The text of each file in a tree that [`affects_setup`], by its path.
pub type Manifests = BTreeMap<String, String>;

pub struct Ecosystem {
    pub name: &'static str,
    /// A folder with one of these files is a project. A `*` at the start stands for any text.
    pub manifests: &'static [&'static str],
    /// Its projects have a manifest in each of their folders, and are built from the outermost.
    pub nests: bool,
    /// Its commands never enter another project below the one that they run in.
    pub stands_alone: bool,
    pub lockfiles: &'static [&'static str],
    /// Other files that its package manager reads, by the end of their paths.
    pub settings: &'static [&'static str],
    /// Folders of installed packages or compiled code. They hold their own absolute path, so a
    /// copy would test the folder that it came from.
    pub installed: &'static [&'static str],
    /// Other folders and files that only its tools write. A `*` at the start stands for any text.
    pub output: &'static [&'static str],
    /// The variable that moves each download cache, and the cache's folder among Rota's.
    pub caches: &'static [(&'static str, &'static str)],
    /// The parts of those caches that its tools use without verifying them.
    pub unpacked: &'static [&'static str],
    /// The caches that nothing installed refers to, so that a copy of a setup works without them.
    pub archives: &'static [&'static str],
    /// Ignore patterns for what its commands generate. A `/` at the start is the project's folder.
    pub ignored: &'static [&'static str],
    /// Each program that its commands need, with how to get it.
    pub programs: &'static [(&'static str, &'static str)],
    /// A recipe that has one of these texts runs its tests.
    pub(crate) test_runners: &'static [&'static str],
    pub(crate) detect: fn(&Folder<'_>) -> Commands,
    /// Whether the detected setup gives the same result whatever else is in the tree.
    pub(crate) reads_only_manifests: fn(&Manifests) -> bool,
}

impl Ecosystem {
    pub(crate) fn is_manifest(&self, name: &str) -> bool {
        self.manifests.iter().any(|manifest| match manifest.strip_prefix('*') {
            Some(end) => name.ends_with(end),
            None => name == *manifest,
        })
    }

    pub(crate) fn reads(&self, path: &str) -> bool {
        let name = file_name(path);
        self.is_manifest(name)
            || self.lockfiles.contains(&name)
            || self.settings.iter().any(|end| path.ends_with(end))
            || (self.manifests.contains(&"requirements.txt") && is_requirements(path))
    }
}

/// What an entry of the table leaves out.
const NOTHING: Ecosystem = Ecosystem {
    name: "",
    manifests: &[],
    nests: false,
    stands_alone: false,
    lockfiles: &[],
    settings: &[],
    installed: &[],
    output: &[],
    caches: &[],
    unpacked: &[],
    archives: &[],
    ignored: &[],
    programs: &[],
    test_runners: &[],
    detect: |_| Commands::default(),
    reads_only_manifests: |_| false,
};

pub static ECOSYSTEMS: [Ecosystem; 14] = [
    cargo::CARGO,
    node::NODE,
    small::DENO,
    python::PYTHON,
    small::GO,
    jvm::MAVEN,
    jvm::GRADLE,
    small::BUNDLER,
    small::COMPOSER,
    small::MIX,
    small::DOTNET,
    small::SWIFT,
    native::CMAKE,
    native::MESON,
];

/// One column of the table, for every ecosystem.
pub fn all<T: Copy + 'static>(column: fn(&Ecosystem) -> &'static [T]) -> impl Iterator<Item = T> {
    ECOSYSTEMS.iter().flat_map(column).copied()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn is_manifest(path: &str) -> bool {
    let name = file_name(path);
    ECOSYSTEMS.iter().any(|ecosystem| ecosystem.is_manifest(name))
}

/// Whether a file of this name makes its folder a project, whatever lies around it.
pub fn marks_a_project(name: &str) -> bool {
    ECOSYSTEMS.iter().any(|ecosystem| !ecosystem.nests && ecosystem.is_manifest(name))
}

pub fn is_lockfile(path: &str) -> bool {
    let name = file_name(path);
    all(|ecosystem| ecosystem.lockfiles).any(|lockfile| lockfile == name)
}

pub fn is_installed_folder(name: &str) -> bool {
    all(|ecosystem| ecosystem.installed).any(|installed| installed == name)
}

/// Whether a package manager reads the file at `path`.
pub fn affects_setup(path: &str) -> bool {
    ECOSYSTEMS.iter().any(|ecosystem| ecosystem.reads(path))
}
