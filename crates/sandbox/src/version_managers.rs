//! Lets the shims of version managers choose the versions that they choose for the person.

use std::io;

use fs_err as fs;

use crate::files::put;
use crate::{Host, JobFolders, SandboxSpec};

/// Files in the home folder that name default versions, and hold nothing secret.
const VERSION_FILES: [&str; 6] =
    [".tool-versions", ".asdfrc", ".nvmrc", ".node-version", ".python-version", ".ruby-version"];

/// The variables that choose a version are `PREFIX_VERSION` and `PREFIX_TOOL_VERSION`.
const PREFIXES: [&str; 7] = ["MISE_", "ASDF_", "PYENV_", "RBENV_", "NODENV_", "GOENV_", "JENV_"];

const MISE_SETTINGS: [&str; 2] = ["idiomatic_version_file_enable_tools", "disable_tools"];

pub(crate) fn fill_in(spec: &mut SandboxSpec, host: &Host, folders: &JobFolders) -> io::Result<()> {
    for (name, value) in &host.env {
        if name.ends_with("_VERSION") && PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            spec.set(name, value);
        }
    }
    for name in VERSION_FILES {
        if let Ok(text) = fs::read(host.home.join(name)) {
            put(&folders.home, name, text)?;
        }
    }
    if let Some(config) = mise_config(host) {
        put(&folders.home, ".config/mise/config.toml", config)?;
    }
    // Mise trusts a config by its path. What the project's runs is confined like any other command.
    spec.set("MISE_TRUSTED_CONFIG_PATHS", &folders.tree);
    // Further up are the person's own configs, and mise stops at one that it cannot read.
    spec.set("MISE_CEILING_PATHS", folders.tree.parent().unwrap_or(&folders.tree));
    Ok(())
}

/// The choice of tools in the person's config. The rest stays out, since its `[env]` often holds keys.
fn mise_config(host: &Host) -> Option<String> {
    let folder = host.folder("MISE_CONFIG_DIR", ".config/mise");
    let file =
        host.env.get("MISE_GLOBAL_CONFIG_FILE").map_or(folder.join("config.toml"), Into::into);
    let mut config: toml::Table = fs::read_to_string(file).ok()?.parse().ok()?;
    config.retain(|key, _| ["tools", "settings"].contains(&key));
    if let Some(settings) = config.get_mut("settings").and_then(toml::Value::as_table_mut) {
        settings.retain(|key, _| MISE_SETTINGS.contains(&key));
    }
    // A tool's options may hold a token or variables too.
    let tools = config.get_mut("tools").and_then(toml::Value::as_table_mut);
    for (_, tool) in tools.into_iter().flatten() {
        let versions = match tool {
            toml::Value::Array(versions) => versions.as_mut_slice(),
            one => std::slice::from_mut(one),
        };
        for options in versions.iter_mut().filter_map(toml::Value::as_table_mut) {
            options.retain(|key, _| ["version", "path", "prefix", "ref"].contains(&key));
        }
    }
    Some(config.to_string())
}
