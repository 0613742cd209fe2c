//! What one job's processes may reach, in a form that each OS's sandbox can enforce.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use rota_core::config::SandboxKind;
use rota_core::policy::{Destinations, Grants, Place, Public};
use serde::{Deserialize, Serialize};

use crate::files::{resolve, trace};
use crate::{Error, Host, environment, helper, mirrors, probe};

/// The confinement that this machine has.
#[derive(Clone, Debug)]
pub struct Sandbox {
    /// `None` under `--no-sandbox`.
    pub kind: Option<SandboxKind>,
    pub host: Host,
    /// A fleet worker's limit on grants. No granted path may lead outside it, even by a link.
    pub most: Option<Grants>,
    /// Why a better sandbox than this one does not work here.
    pub passed_over: Option<String>,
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
    pub(crate) shell: PathBuf,
    pub(crate) tree: PathBuf,
    pub(crate) temp: PathBuf,
    pub(crate) read: Vec<PathBuf>,
    pub(crate) write: Vec<PathBuf>,
    pub(crate) hidden: Vec<PathBuf>,
    /// Links that can be followed, though the folder that they lie in is hidden.
    pub(crate) links: BTreeSet<PathBuf>,
    /// Files and folders in the tree that cannot be read.
    pub(crate) denied: Vec<PathBuf>,
    /// The whole network is open, and `destinations` does not count.
    pub(crate) network: bool,
    pub(crate) destinations: Destinations,
    pub(crate) env: BTreeMap<String, String>,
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
        let (kind, passed_over) = probe::choose(wanted)?;
        Ok(Self { kind: Some(kind), passed_over, ..Self::none(exe, host) })
    }

    /// Keeps the allow-list of variables and the caches, and confines nothing.
    pub fn none(exe: &Path, host: Host) -> Self {
        Self { kind: None, host, most: None, passed_over: None, exe: exe.to_owned() }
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
            shell: helper::find("bash")?,
            tree: folders.tree.clone(),
            temp: folders.temp.clone(),
            read: [readable, folders.read.clone(), read].concat(),
            write: [own, folders.write.clone(), write].concat(),
            hidden: self.host.hidden(),
            links,
            network: grants.network,
            destinations: Destinations::new(grants, mirrors::find(&self.host)),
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
        self.env.contains_key(name)
    }

    pub fn has_network(&self) -> bool {
        self.network || self.kind.is_none()
    }

    /// For setup, which may reach public hosts too.
    pub fn with_public(&self, public: Public) -> Self {
        let mut spec = self.clone();
        spec.destinations.public = public;
        spec
    }

    /// Makes a further path readable, if it exists.
    pub fn show(&mut self, path: PathBuf) {
        if path.exists() {
            self.read.push(path);
        }
    }

    /// Makes a script or a folder of scripts readable with what it needs, also as `~/…` in the
    /// job's `home`.
    pub fn show_script(&mut self, path: &Path, host: &Host, home: &Path) -> io::Result<()> {
        if !path.exists() || self.shows(path) && !path.starts_with(&host.home) {
            return Ok(());
        }
        self.show_through_links(path);
        environment::link_into_home(path, host, home)
    }

    /// Makes `path` readable, with each link on the way to it.
    pub fn show_through_links(&mut self, path: &Path) {
        let (real, links) = trace(path);
        self.links.extend(links);
        self.show(real);
    }

    /// Puts a folder of programs at the end of `PATH`.
    pub fn add_to_path(&mut self, folder: PathBuf) {
        self.env.entry("PATH".to_owned()).or_default().push_str(&format!(":{}", folder.display()));
        self.show(folder);
    }

    /// Closes these paths in the tree to reading.
    pub fn deny(&mut self, paths: &[PathBuf]) {
        let files = paths.iter().map(|path| resolve(&self.tree.join(path)));
        self.denied = files.filter(|file| file.starts_with(&self.tree) && file.exists()).collect();
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.to_owned(), value.as_ref().to_string_lossy().into_owned());
    }

    pub fn show_links(&mut self, links: Vec<PathBuf>) {
        self.links.extend(links);
    }

    /// The path on this machine of what commands know as `path`. Only their `/tmp` is elsewhere.
    pub fn outside_path(&self, path: PathBuf) -> PathBuf {
        match path.strip_prefix("/tmp") {
            Ok(below)
                if self.kind == Some(SandboxKind::Bubblewrap)
                    && !self.entries_of_tmp().iter().any(|entry| path.starts_with(entry)) =>
            {
                self.temp.join(below)
            }
            _ => path,
        }
    }

    /// The entries of the machine's `/tmp` that lead to a path of the sandbox.
    pub(crate) fn entries_of_tmp(&self) -> BTreeSet<&Path> {
        let paths = self.read.iter().chain(&self.write).chain(&self.links);
        let ancestors = paths.flat_map(|path| path.ancestors());
        ancestors.filter(|path| path.parent() == Some(Path::new("/tmp"))).collect()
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

    /// For a path whose links have been followed already.
    #[cfg(target_os = "linux")]
    pub(crate) fn may_write(&self, path: &Path) -> bool {
        let depth = |folders: &[PathBuf]| {
            let around = folders.iter().filter(|folder| path.starts_with(folder));
            around.map(|folder| folder.components().count()).max()
        };
        let writable = depth(&self.write);
        writable.is_some() && writable >= depth(&self.hidden)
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
    use fs_err as fs;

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
