//! What a sandboxed process may read of this machine: the system and the toolchains, no more.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::files::resolve;

const SYSTEM: [&str; 21] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/sys",
    "/snap",
    "/nix/store",
    "/gnu/store",
    "/run/current-system",
    "/home/linuxbrew/.linuxbrew",
    "/var/cache/fontconfig",
    "/System",
    "/Library",
    "/Applications",
    "/private/etc",
    "/private/var/db",
];

/// The secrets within `SYSTEM`. They are hidden even when Rota runs as root.
const SYSTEM_SECRETS: [&str; 14] = [
    "/etc/nats",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/sudoers.d",
    "/etc/krb5.keytab",
    "/etc/kubernetes",
    "/etc/wireguard",
    "/etc/letsencrypt",
    "/etc/apt/auth.conf.d",
    "/Library/Keychains",
];

/// Toolchains that live in the home folder: the variable that finds each, and its default place.
const TOOLCHAINS: [(&str, &str); 13] = [
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("FNM_DIR", ".local/share/fnm"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("RBENV_ROOT", ".rbenv"),
    ("SDKMAN_DIR", ".sdkman"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("UV_TOOL_DIR", ".local/share/uv/tools"),
    ("PIPX_HOME", ".local/share/pipx"),
    ("JAVA_HOME", ".jdk"),
];

/// The person's machine, as Rota's own environment describes it.
#[derive(Clone, Debug)]
pub struct Host {
    pub home: PathBuf,
    pub env: BTreeMap<String, String>,
    /// Never readable, though they lie in a folder that is: Rota's state and the person's checkout.
    pub private: Vec<PathBuf>,
}

impl Host {
    pub fn current(private: Vec<PathBuf>) -> Self {
        let env = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self {
            home: resolve(&std::env::home_dir().unwrap_or_else(|| "/nonexistent".into())),
            env: env.collect(),
            private,
        }
    }

    /// Resolves `~/…` or an absolute path, as the config and agents write them.
    pub fn expand(&self, path: &str) -> PathBuf {
        let path = if path == "~" { "" } else { path.strip_prefix("~/").unwrap_or(path) };
        resolve(&self.home.join(path))
    }

    /// Where `variable` points, or else `default` in the home folder.
    pub fn folder(&self, variable: &str, default: &str) -> PathBuf {
        self.env
            .get(variable)
            .filter(|value| !value.is_empty())
            .map_or_else(|| self.home.join(default), PathBuf::from)
    }

    /// `PATH`, less what lies in the checkout: an activated `.venv` there would test the
    /// person's files in place of the worktree's.
    pub(crate) fn path(&self) -> Vec<PathBuf> {
        let entries =
            std::env::split_paths(self.env.get("PATH").map_or("/usr/bin:/bin", String::as_str));
        entries.filter(|entry| entry.is_absolute() && self.may_show(entry)).collect()
    }

    pub(crate) fn toolchains(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        let all = TOOLCHAINS
            .into_iter()
            .map(|(variable, default)| (variable, self.folder(variable, default)));
        all.filter(|(_, folder)| folder.is_dir() && self.may_show(folder))
    }

    pub(crate) fn readable(&self) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = SYSTEM.iter().map(PathBuf::from).collect();
        paths.push(resolve(Path::new("/etc/resolv.conf")));
        paths.extend(self.toolchains().map(|(_, folder)| folder));
        for programs in self.path() {
            paths.extend(
                installation(&programs, &self.home).into_iter().filter(|path| self.may_show(path)),
            );
        }
        paths
    }

    pub(crate) fn hidden(&self) -> Vec<PathBuf> {
        let claude = self.folder("CLAUDE_CONFIG_DIR", ".claude");
        let own = [self.home.clone(), claude].into_iter().chain(self.private.iter().cloned());
        SYSTEM_SECRETS
            .iter()
            .map(PathBuf::from)
            .chain(own)
            .filter(|path| path.parent().is_some())
            .collect()
    }

    pub(crate) fn may_show(&self, path: &Path) -> bool {
        let path = resolve(path);
        !self.home.starts_with(&path)
            && !self.private.iter().any(|private| path.starts_with(private))
    }
}

/// A folder of programs, and the sibling folders that they need. The whole parent is not given:
/// that of `~/.cargo/bin` holds a token, and that of `~/work/bin` may hold anything.
fn installation(programs: &Path, home: &Path) -> Vec<PathBuf> {
    let mut paths = vec![programs.to_owned()];
    match programs.parent() {
        Some(node_modules) if programs.ends_with("node_modules/.bin") => {
            paths.push(node_modules.to_owned())
        }
        Some(prefix) if programs.ends_with("bin") && prefix != home => {
            let mut parts = vec!["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
            // `~/.local/share` is where programs keep their data.
            if prefix != home.join(".local") {
                parts.push("share");
            }
            if programs.join("go").exists() {
                parts.extend(["pkg", "src", "go", "go.env", "VERSION"]);
            }
            paths.extend(parts.into_iter().map(|part| prefix.join(part)));
        }
        _ => {}
    }
    paths
}
