//! Finds the mirrors that the person has set up for their package managers.

use fs_err as fs;

use crate::Host;

/// The variables that name one. They reach commands too, unless they hold a password.
pub(crate) const VARIABLES: [&str; 12] = [
    "GOPROXY",
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "npm_config_registry",
    "NPM_CONFIG_REGISTRY",
    "YARN_NPM_REGISTRY_SERVER",
    "COREPACK_NPM_REGISTRY",
    "HEX_MIRROR",
];

/// From the home folder.
pub(crate) const PIP_FILES: [&str; 2] = [".pip/pip.conf", ".config/pip/pip.conf"];
const OTHER_FILES: [&str; 11] = [
    "/etc/pip.conf",
    "/etc/uv/uv.toml",
    ".config/uv/uv.toml",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".bunfig.toml",
    ".config/go/env",
    ".m2/settings.xml",
    ".bundle/config",
    ".nuget/NuGet/NuGet.Config",
];

/// Each as `host:port`.
pub(crate) fn find(host: &Host) -> Vec<String> {
    let files = PIP_FILES.iter().chain(&OTHER_FILES).map(|name| host.home.join(name));
    let files = files.chain([host.folder("CARGO_HOME", ".cargo").join("config.toml")]);
    let values = VARIABLES.iter().filter_map(|name| host.env.get(*name).cloned());
    let texts = files.filter_map(|file| fs::read_to_string(file).ok()).chain(values);
    texts.flat_map(|text| addresses_in(&text)).collect()
}

fn addresses_in(text: &str) -> Vec<String> {
    let names_a_mirror = |line: &&str| {
        let (key, _) = line.split_once("://").unwrap_or_default();
        let key = key.trim().to_lowercase();
        let is_proxy = key.contains("proxy") && !key.starts_with("goproxy");
        !is_proxy && !key.starts_with(['#', ';']) && !key.contains("xmlns") && !key.contains("xsi:")
    };
    let words = text.lines().filter(names_a_mirror);
    let words = words.flat_map(|line| line.split([' ', '\t', '"', '\'', ',', '|', '<', '>', '=']));
    let address = |word: &str| {
        let url = url::Url::parse(&word[word.find("http")?..]).ok()?;
        Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
    };
    words.filter_map(address).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_are_told_from_comments_and_proxies() {
        let text = "registry=https://me:pw@npm.corp.example/a\r\n# https://old.example\n\
                    https-proxy=http://proxy.example:3128\nindex = \"sparse+http://localhost:8081/\"\n\
                    GOPROXY=https://go.example,direct\n<url>https://maven.example/r</url>";
        let expected =
            ["npm.corp.example:443", "localhost:8081", "go.example:443", "maven.example:443"];
        assert_eq!(addresses_in(text), expected);
    }
}
