//! The environment of a sandboxed process: an allow-list, a home of its own, and Rota's caches.

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::ecosystem;
use rota_core::policy::Grants;

use crate::files::{link, make_folders, put};
use crate::{Host, JobFolders, SandboxSpec, version_managers};

/// The folder in a job's caches that its commands can write to.
pub const DOWNLOADS: &str = "downloads";

const PLAIN: [&str; 36] = [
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
    "GOPROXY",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "PIP_INDEX_URL",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "npm_config_registry",
    "NPM_CONFIG_REGISTRY",
    "COREPACK_NPM_REGISTRY",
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

/// Fills in the sandbox's environment, and adds the folders that it names.
pub(crate) fn fill_in(
    spec: &mut SandboxSpec,
    host: &Host,
    folders: &JobFolders,
    grants: &Grants,
) -> io::Result<()> {
    let has_password = |value: &str| {
        url::Url::parse(value)
            .is_ok_and(|url| url.password().is_some() || !url.username().is_empty())
    };
    for name in PLAIN.iter().chain(&CERTIFICATES) {
        if let Some(value) = host.env.get(*name).filter(|value| !has_password(value)) {
            spec.set(name, value);
        }
    }
    let certificates =
        CERTIFICATES.iter().filter_map(|name| host.env.get(*name)).map(PathBuf::from);
    spec.read.extend(certificates.filter(|path| path.is_absolute() && host.may_show(path)));
    spec.inherited = grants.env.clone();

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
    spec.set("TMPDIR", &folders.temp);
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
    write_in_home(".gitconfig", "[user]\nname = Rota\nemail = rota@localhost\n".to_owned())?;
    let npmrc = fs::read_to_string(host.home.join(".npmrc")).unwrap_or_default();
    let is_registry = |line: &&str| {
        line.split_once('=')
            .is_some_and(|(key, url)| key.trim().ends_with("registry") && !has_password(url))
    };
    write_in_home(
        ".npmrc",
        npmrc.lines().filter(is_registry).map(|line| format!("{line}\n")).collect(),
    )?;
    fill_in_cargo(spec, host, folders, &downloads)?;
    spec.write.push(downloads);

    // Programs look in the job's home, so link the granted paths of the person's home into it.
    let granted = grants.read.iter().chain(&grants.write).map(|path| host.expand(path));
    for path in granted.filter(|path| path.exists()) {
        if let Some(relative) =
            path.strip_prefix(&host.home).ok().filter(|relative| relative.file_name().is_some())
        {
            make_folders(&folders.home, relative.parent().unwrap_or(relative))?;
            link(&path, &folders.home.join(relative))?;
        }
    }
    Ok(())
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
