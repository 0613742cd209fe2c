//! What one job's processes may reach, in a form that each OS's sandbox can enforce.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::config::SandboxKind;
use rota_core::policy::{Grants, Place};
use serde::{Deserialize, Serialize};

use crate::files::{link, prune, put, resolve};
use crate::{Error, Host, environment, probe};

/// The launcher's name. It is a link to Rota's binary, with its `SPEC_FILE` beside it.
pub(crate) const LAUNCHER: &str = "rota-confine";
const SPEC_FILE: &str = "cell.json";

/// The confinement that this machine has.
#[derive(Clone, Debug)]
pub struct Sandbox {
    /// `None` under `--no-sandbox`.
    pub kind: Option<SandboxKind>,
    pub host: Host,
    /// A fleet worker's limit on grants. No granted path may lead outside it, even by a link.
    pub most: Option<Grants>,
    exe: PathBuf,
}

/// The folders that a job works in.
#[derive(Clone, Debug)]
pub struct JobFolders {
    pub number: u32,
    pub tree: PathBuf,
    /// The project's folder in the tree.
    pub folder: PathBuf,
    pub home: PathBuf,
    pub temp: PathBuf,
    pub caches: PathBuf,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

/// What a job's commands may reach. For a given path, the innermost folder around it in `read`,
/// `write` or `hidden` decides.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub(crate) kind: Option<SandboxKind>,
    pub(crate) exe: PathBuf,
    pub(crate) tree: PathBuf,
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    pub(crate) hidden: Vec<PathBuf>,
    /// Links that can be followed, though the folder that they lie in is hidden.
    #[serde(default)]
    pub(crate) links: BTreeSet<PathBuf>,
    pub(crate) network: bool,
    pub(crate) services: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    /// Granted variables, by name, since their values may be secret.
    pub(crate) inherited: Vec<String>,
}

/// How much access a sandbox has to a path, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Hidden,
    Read,
    Write,
}

impl Sandbox {
    /// The `wanted` sandbox, or the best that works here.
    pub fn probe(exe: &Path, host: Host, wanted: Option<SandboxKind>) -> Result<Self, Error> {
        Ok(Self { kind: Some(probe::choose(wanted)?), ..Self::none(exe, host) })
    }

    /// Keeps the allow-list of variables and the caches, and confines nothing.
    pub fn none(exe: &Path, host: Host) -> Self {
        Self { kind: None, host, most: None, exe: exe.to_owned() }
    }

    /// What is and is not enforced, a sentence each.
    pub fn guarantees(&self) -> Vec<&'static str> {
        probe::guarantees(self.kind)
    }

    pub fn spec(&self, folders: &JobFolders, grants: &Grants) -> io::Result<SandboxSpec> {
        let granted =
            |paths: &[String]| paths.iter().map(|path| self.host.expand(path)).collect::<Vec<_>>();
        let (read, write) = (granted(&grants.read), granted(&grants.write));
        if let Some(most) = &self.most {
            let stray = |paths: &[PathBuf], tops: Vec<PathBuf>| {
                paths.iter().find(|path| !tops.iter().any(|top| path.starts_with(top))).cloned()
            };
            if let Some(path) = stray(&write, granted(&most.write))
                .or(stray(&read, granted(&[&most.read[..], &most.write].concat())))
            {
                return Err(io::Error::other(format!(
                    "a granted path leads to {}, which this worker does not allow",
                    path.display()
                )));
            }
        }
        let own = vec![folders.tree.clone(), folders.home.clone(), folders.temp.clone()];
        let (readable, links) = self.host.readable();
        let mut spec = SandboxSpec {
            kind: self.kind,
            exe: self.exe.clone(),
            tree: folders.tree.clone(),
            read: [readable, folders.read.clone(), read].concat(),
            write: [own, folders.write.clone(), write].concat(),
            hidden: self.host.hidden(),
            links,
            network: grants.network,
            services: grants.services.clone(),
            ..SandboxSpec::default()
        };
        environment::fill_in(&mut spec, &self.host, folders, grants)?;
        for paths in [&mut spec.read, &mut spec.write, &mut spec.hidden] {
            paths.retain(|path| path.exists());
        }
        Ok(spec)
    }
}

impl SandboxSpec {
    pub fn shows(&self, path: &Path) -> bool {
        let is_own = ["/dev", "/proc"].iter().any(|folder| path.starts_with(folder));
        self.kind.is_none()
            || is_own
            || self.read.iter().chain(&self.write).any(|folder| path.starts_with(folder))
    }

    pub fn has_variable(&self, name: &str) -> bool {
        self.env.contains_key(name) || self.inherited.iter().any(|other| other == name)
    }

    pub fn has_network(&self) -> bool {
        self.network || self.kind.is_none()
    }

    /// Whether every process that a command starts ends with that command.
    pub fn ends_stragglers(&self) -> bool {
        self.kind == Some(SandboxKind::Bubblewrap)
    }

    pub fn with_network(&self) -> Self {
        Self { network: true, ..self.clone() }
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.to_owned(), value.as_ref().to_string_lossy().into_owned());
    }

    pub fn show_links(&mut self, links: Vec<PathBuf>) {
        self.links.extend(links);
    }

    /// Makes a program in `folder` that runs its one argument as a shell script in this sandbox.
    pub fn launcher(&self, folder: &Path) -> io::Result<PathBuf> {
        prune(folder, &[SPEC_FILE, LAUNCHER])?;
        put(folder, SPEC_FILE, serde_json::to_vec(self)?)?;
        let launcher = folder.join(LAUNCHER);
        link(&self.exe, &launcher)?;
        Ok(launcher)
    }

    pub(crate) fn of_launcher(launcher: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(launcher.with_file_name(SPEC_FILE))?)?)
    }

    /// Where an absolute path leads, for tools that run outside the sandbox and must obey it.
    pub fn place(&self, path: &Path) -> Place {
        let path = resolve(path);
        if let Ok(relative) = path.strip_prefix(&self.tree) {
            return Place::Tree(relative.to_string_lossy().into_owned());
        }
        let layers = self.layers();
        // A search from here would go into what is hidden below.
        let leads_to_hidden =
            layers.iter().any(|(other, reach)| *reach == Reach::Hidden && other.starts_with(&path));
        match layers.iter().rfind(|(folder, _)| path.starts_with(folder)) {
            _ if leads_to_hidden => Place::Outside,
            Some((_, Reach::Write)) => Place::Writable,
            Some((_, Reach::Read)) => Place::Readable,
            _ => Place::Outside,
        }
    }

    /// Each path at which the reach changes, outermost first.
    pub(crate) fn layers(&self) -> Vec<(&Path, Reach)> {
        let lists =
            [(&self.hidden, Reach::Hidden), (&self.read, Reach::Read), (&self.write, Reach::Write)];
        let all: BTreeMap<&Path, Reach> = lists
            .into_iter()
            .flat_map(|(paths, reach)| paths.iter().map(move |path| (path.as_path(), reach)))
            .collect();
        let mut layers: Vec<(&Path, Reach)> = Vec::new();
        for (path, reach) in all {
            let around = layers
                .iter()
                .rfind(|(folder, _)| path.starts_with(folder))
                .map_or(Reach::Hidden, |layer| layer.1);
            if reach != around {
                layers.push((path, reach));
            }
        }
        layers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_does_not_lead_a_grant_past_the_most_that_is_allowed() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |name: &str| scratch.path().join(name);
        for name in ["data/real", "private", "home"] {
            fs::create_dir_all(at(name)).unwrap();
        }
        fs::os::unix::fs::symlink(at("private"), at("data/link")).unwrap();
        let writing = |name: &str| Grants {
            write: vec![at(name).display().to_string()],
            ..Grants::default()
        };
        let sandbox = Sandbox {
            most: Some(writing("data")),
            ..Sandbox::none(Path::new("rota"), Host::current(Vec::new()))
        };
        let folders = JobFolders {
            number: 0,
            tree: at("tree"),
            folder: at("tree"),
            home: at("home"),
            temp: at("tmp"),
            caches: at("caches"),
            read: Vec::new(),
            write: Vec::new(),
        };
        assert!(sandbox.spec(&folders, &writing("data/real")).is_ok());
        assert!(sandbox.spec(&folders, &writing("data/link")).is_err());
    }
}
