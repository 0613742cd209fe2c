//! The environment of a sandboxed process: an allow-list, a home of its own, and Rota's caches.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::ecosystem;
use rota_core::policy::Grants;
use rota_core::secrets::has_password;

use crate::files::{link, make_folders, put, resolve};
use crate::{Host, JobFolders, SandboxSpec, mirrors, version_managers};

/// The folder in a job's caches that its commands can write to.
pub const DOWNLOADS: &str = "downloads";

/// What Rota writes to each job's home folder. Keeping these is cheaper than writing them again.
pub const HOME_SETTINGS: [&str; 4] = [".config/pnpm", ".yarnrc", ".gitconfig", ".npmrc"];

const PLAIN: [&str; 29] = [
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "USER",
    "LOGNAME",
    "CC",
    "CXX",
    "CFLAGS",
    "CXXFLAGS",
    "LDFLAGS",
    "PKG_CONFIG_PATH",
    "SDKROOT",
    "DEVELOPER_DIR",
    "RUSTUP_TOOLCHAIN",
    "RUSTFLAGS",
    "MISE_ENV",
    "DOTNET_CLI_TELEMETRY_OPTOUT",
    "DOTNET_ROLL_FORWARD",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT",
    "COLORTERM",
    "GOTOOLCHAIN",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// These name files of certificates, which must be readable too.
const CERTIFICATES: [&str; 8] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
];

const FIXED: [(&str, &str); 7] = [
    // Test runners take this to mean: run once, and ask nothing.
    ("CI", "true"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // A cached `.pyc` is trusted by size and second, so a quick checkout could run stale code.
    ("PYTHONDONTWRITEBYTECODE", "1"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("UV_LINK_MODE", "copy"),
    ("npm_config_update_notifier", "false"),
];

/// The person's variables that every command gets.
pub(crate) fn passed_on<'a>() -> impl Iterator<Item = &'a str> {
    PLAIN.into_iter().chain(mirrors::VARIABLES).chain(CERTIFICATES)
}

/// Fills in the sandbox's environment, and adds the folders that it names.
pub(crate) fn fill_in(
    spec: &mut SandboxSpec,
    host: &Host,
    folders: &JobFolders,
    grants: &Grants,
) -> io::Result<()> {
    for name in passed_on() {
        if let Some(value) = host.env.get(name).filter(|value| !has_password(value)) {
            spec.set(name, value);
        }
    }
    let certificates =
        CERTIFICATES.iter().filter_map(|name| host.env.get(*name)).map(PathBuf::from);
    spec.read.extend(certificates.filter(|path| path.is_absolute() && host.may_show(path)));

    for (name, value) in FIXED {
        spec.set(name, value);
    }
    // Tests of coloured output must pass or fail as they do in the person's terminal.
    let terminal = host.env.get("TERM").filter(|name| !name.is_empty());
    spec.set("TERM", terminal.map_or("xterm-256color", String::as_str));
    for (name, folder) in host.toolchains() {
        spec.set(name, folder);
    }
    version_managers::fill_in(spec, host, folders)?;
    let path = [folders.folder.join(".venv/bin")].into_iter().chain(host.path());
    spec.set("PATH", std::env::join_paths(path).map_err(io::Error::other)?);
    spec.set("HOME", &folders.home);
    spec.set("PYTHONUSERBASE", host.home.join(".local"));
    spec.set("ROTA_SLOT", folders.number.to_string());

    let downloads = folders.caches.join(DOWNLOADS);
    fs::create_dir_all(&downloads)?;
    for (name, folder) in ecosystem::all(|ecosystem| ecosystem.caches) {
        spec.set(name, downloads.join(folder));
    }
    let write_in_home = |name: &str, text: String| put(&folders.home, name, text);
    write_in_home(".config/pnpm/rc", format!("store-dir={}\n", downloads.join("pnpm").display()))?;
    write_in_home(".yarnrc", format!("cache-folder {:?}\n", downloads.join("yarn-classic")))?;
    write_in_home(".npmrc", mirror_lines(host, &[".npmrc"], "registry"))?;
    let indexes = mirror_lines(host, &mirrors::PIP_FILES, "index-url");
    if !indexes.is_empty() {
        write_in_home(".config/pip/pip.conf", format!("[global]\n{indexes}"))?;
    }
    fill_in_cargo(spec, host, folders, &downloads)?;
    spec.write.push(downloads);
    for name in &grants.env {
        spec.env.extend(host.env.get(name).map(|value| (name.clone(), value.clone())));
    }

    for path in grants.read.iter().chain(&grants.write) {
        link_into_home(&host.expand(path), host, &folders.home)?;
    }
    Ok(())
}

/// Programs look in the job's home, so a path of the person's home is linked into that.
pub(crate) fn link_into_home(path: &Path, host: &Host, home: &Path) -> io::Result<()> {
    let relative = path.strip_prefix(&host.home).ok().filter(|it| it.file_name().is_some());
    match relative {
        // A folder around it may be linked already.
        Some(relative) if path.exists() && resolve(&home.join(relative)) != resolve(path) => {
            make_folders(home, relative.parent().unwrap_or(relative))?;
            link(path, &home.join(relative))
        }
        _ => Ok(()),
    }
}

/// The settings in the person's `files` whose keys have this ending, and that hold no password.
fn mirror_lines(host: &Host, files: &[&str], ending: &str) -> String {
    let texts = files.iter().filter_map(|name| fs::read_to_string(host.home.join(name)).ok());
    let mut settings = BTreeMap::new();
    for text in texts {
        for (key, url) in text.lines().filter_map(|line| line.split_once('=')) {
            if key.trim().ends_with(ending) && !has_password(url) {
                settings.insert(key.trim().to_owned(), url.trim().to_owned());
            }
        }
    }
    settings.iter().map(|(key, url)| format!("{key}={url}\n")).collect()
}

/// The variables that send each tool through the proxy at `address`.
pub(crate) fn for_proxy(spec: &SandboxSpec, address: SocketAddr) -> BTreeMap<String, String> {
    const ADDRESSES: [&str; 6] = [
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "http_proxy",
        "https_proxy",
        "YARN_HTTP_PROXY",
        "YARN_HTTPS_PROXY",
    ];
    let mut variables = BTreeMap::from(ADDRESSES.map(|name| (name, format!("http://{address}"))));
    for name in ["NO_PROXY", "no_proxy"] {
        variables.insert(name, "localhost,127.0.0.1,::1,0.0.0.0".to_owned());
    }
    // Java reads none of those.
    let (host, port) = (address.ip(), address.port());
    let java =
        ["http", "https"].map(|it| format!("-D{it}.proxyHost={host} -D{it}.proxyPort={port}"));
    let java = java.join(" ") + " -Daether.connector.http.useSystemProperties=true";
    for name in ["MAVEN_OPTS", "GRADLE_OPTS"] {
        let own = spec.env.get(name).map_or("", String::as_str);
        variables.insert(name, format!("{own} {java}"));
    }
    variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Cargo's home holds its config as well as its downloads. Only the downloads are writable, or
/// an agent could choose how every later check is run.
fn fill_in_cargo(
    spec: &mut SandboxSpec,
    host: &Host,
    folders: &JobFolders,
    downloads: &Path,
) -> io::Result<()> {
    let home = folders.caches.join("cargo");
    fs::create_dir_all(&home)?;
    for name in ["registry", "git", ".package-cache", ".package-cache-mutate"] {
        let target = Path::new("cargo").join(name);
        if !name.starts_with('.') {
            make_folders(downloads, &target)?;
        }
        link(&downloads.join(target), &home.join(name))?;
    }
    let theirs = host.folder("CARGO_HOME", ".cargo").join("config.toml");
    if let Some(config) =
        fs::read_to_string(&theirs).ok().filter(|config| !config.contains("token"))
    {
        let _ = std::os::unix::fs::symlink(&theirs, home.join("config.toml"));
        spec.read.push(theirs);
        if config.contains("target-dir") || config.contains("build-dir") {
            spec.set("CARGO_TARGET_DIR", folders.folder.join("target"));
            spec.set("CARGO_BUILD_BUILD_DIR", folders.folder.join("target"));
        }
        spec.set("RUSTC_WRAPPER", "");
    }
    spec.set("CARGO_HOME", &home);
    spec.read.push(home);
    Ok(())
}
