//! What a sandboxed process may read of this machine: the system and the toolchains, no more.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::files::{resolve, trace};
use crate::programs;

/// Where an organisation keeps its settings for Claude Code.
pub const MANAGED_FOLDER: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

/// The files of managed settings, weakest first. They need not exist.
pub fn managed_settings_files() -> Vec<PathBuf> {
    let folder = Path::new(MANAGED_FOLDER);
    let entries =
        std::fs::read_dir(folder.join("managed-settings.d")).into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|ending| ending == "json"));
    files.sort();
    files.insert(0, folder.join("managed-settings.json"));
    files
}

pub(crate) const SYSTEM: [&str; 21] = [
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
const TOOLCHAINS: [(&str, &str); 17] = [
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
    ("NODENV_ROOT", ".nodenv"),
    ("GOENV_ROOT", ".goenv"),
    ("JENV_ROOT", ".jenv"),
    ("TERMINFO", ".terminfo"),
];

/// Toolchains that have no default place, or whose variable must be set only if the person has set it.
const NAMED_TOOLCHAINS: [&str; 10] = [
    "ASDF_DIR",
    "MISE_INSTALLS_DIR",
    "SDKMAN_CANDIDATES_DIR",
    "DOTNET_ROOT",
    "GOROOT",
    "MAVEN_HOME",
    "GRADLE_HOME",
    "KOTLIN_HOME",
    "GRAALVM_HOME",
    "ANDROID_HOME",
];

const MANAGED_SETTINGS: [&str; 3] =
    ["managed-settings.json", "managed-settings.d", "managed-mcp.json"];

/// The secrets within toolchains, from the home folder.
const TOOLCHAIN_SECRETS: [&str; 1] = [".dotnet/corefx"];

/// The variables that move a default place within the home folder.
const BASE_FOLDERS: [(&str, &str); 2] =
    [("XDG_DATA_HOME", ".local/share"), ("XDG_CONFIG_HOME", ".config")];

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
        resolve(&self.absolute(path))
    }

    /// The same, with no link followed.
    pub fn absolute(&self, path: &str) -> PathBuf {
        self.home.join(if path == "~" { "" } else { path.strip_prefix("~/").unwrap_or(path) })
    }

    /// Where `variable` points, or else `default` in the home folder.
    pub fn folder(&self, variable: &str, default: &str) -> PathBuf {
        let moved = || {
            BASE_FOLDERS.iter().find_map(|(base, usual)| {
                Some(self.named(base)?.join(Path::new(default).strip_prefix(usual).ok()?))
            })
        };
        self.named(variable).or_else(moved).unwrap_or_else(|| self.home.join(default))
    }

    pub fn named(&self, variable: &str) -> Option<PathBuf> {
        self.env.get(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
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
        let named = NAMED_TOOLCHAINS.into_iter().filter_map(|it| Some((it, self.named(it)?)));
        all.chain(named)
            .filter(|(_, folder)| folder.is_absolute() && folder.is_dir() && self.may_show(folder))
    }

    /// The paths to show, and the links that lead to them. A tool finds its files by its real path.
    pub(crate) fn readable(&self) -> (Vec<PathBuf>, BTreeSet<PathBuf>) {
        let mut paths: Vec<PathBuf> = SYSTEM.iter().map(PathBuf::from).collect();
        paths.push(resolve(Path::new("/etc/resolv.conf")));
        let mut links = BTreeSet::new();
        let toolchains = self.toolchains().map(|(_, folder)| folder);
        for path in toolchains.chain(programs::needed(&self.path(), &self.home)) {
            if path.exists() && self.may_show(&path) {
                let (real, on_the_way) = trace(&path);
                paths.push(real);
                links.extend(on_the_way);
            }
        }
        (paths, links)
    }

    pub(crate) fn hidden(&self) -> Vec<PathBuf> {
        let claude = self.folder("CLAUDE_CONFIG_DIR", ".claude");
        let own = [self.home.clone(), claude].into_iter().chain(self.private.iter().cloned());
        SYSTEM_SECRETS
            .iter()
            .map(PathBuf::from)
            // Their `env` may hold a key.
            .chain(MANAGED_SETTINGS.map(|name| Path::new(MANAGED_FOLDER).join(name)))
            .chain(TOOLCHAIN_SECRETS.map(|path| self.home.join(path)))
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
