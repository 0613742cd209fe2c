//! All that Rota knows about each language's tools, in one table.

mod cargo;
mod go;
mod node;
pub mod output;
mod python;

use std::collections::BTreeMap;

pub use cargo::downloaded_packages;
pub(crate) use python::is_requirements;

use crate::detect::{Detected, Files};

/// The text of each file in a tree that [`affects_setup`], by its path.
pub type Manifests = BTreeMap<String, String>;

pub struct Ecosystem {
    /// A folder with one of these files is a project.
    pub manifests: &'static [&'static str],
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
    pub(crate) detect: fn(&dyn Files) -> Option<Detected>,
    /// Whether the detected setup gives the same result whatever else is in the tree.
    pub(crate) reads_only_manifests: fn(&Manifests) -> bool,
}

impl Ecosystem {
    pub(crate) fn reads(&self, path: &str) -> bool {
        let name = file_name(path);
        self.manifests.contains(&name)
            || self.lockfiles.contains(&name)
            || self.settings.iter().any(|end| path.ends_with(end))
            || (self.manifests.contains(&"requirements.txt") && is_requirements(path))
    }
}

/// What an entry of the table leaves out.
const NOTHING: Ecosystem = Ecosystem {
    manifests: &[],
    lockfiles: &[],
    settings: &[],
    installed: &[],
    output: &[],
    caches: &[],
    unpacked: &[],
    detect: |_| None,
    reads_only_manifests: |_| false,
};

pub const ECOSYSTEMS: [Ecosystem; 6] = [
    cargo::CARGO,
    node::NODE,
    python::PYTHON,
    go::GO,
    Ecosystem { manifests: &["Gemfile"], lockfiles: &["Gemfile.lock"], ..NOTHING },
    Ecosystem { manifests: &["composer.json"], lockfiles: &["composer.lock"], ..NOTHING },
];

/// One column of the table, for every ecosystem.
pub fn all<T: Copy + 'static>(column: fn(&Ecosystem) -> &'static [T]) -> impl Iterator<Item = T> {
    ECOSYSTEMS.iter().flat_map(column).copied()
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn is_manifest(path: &str) -> bool {
    all(|ecosystem| ecosystem.manifests).any(|name| name == file_name(path))
}

pub fn is_lockfile(path: &str) -> bool {
    all(|ecosystem| ecosystem.lockfiles).any(|name| name == file_name(path))
}

pub fn is_installed_folder(name: &str) -> bool {
    all(|ecosystem| ecosystem.installed).any(|installed| installed == name)
}

/// Whether a package manager reads the file at `path`.
pub fn affects_setup(path: &str) -> bool {
    ECOSYSTEMS.iter().any(|ecosystem| ecosystem.reads(path))
}

fn found(setup: &str, check: Option<&str>, outputs: &[&'static str]) -> Detected {
    Detected {
        setup: Some(setup.to_owned()),
        check: check.map(str::to_owned),
        outputs: outputs.to_vec(),
    }
}
