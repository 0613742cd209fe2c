//! Which hosts a sandbox's commands may reach.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::Grants;

const REGISTRIES: [&str; 26] = [
    "crates.io",
    "index.crates.io",
    "static.crates.io",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "repo.yarnpkg.com",
    "nodejs.org",
    "jsr.io",
    "npm.jsr.io",
    "pypi.org",
    "files.pythonhosted.org",
    "proxy.golang.org",
    "sum.golang.org",
    "repo.maven.apache.org",
    "repo1.maven.org",
    "plugins.gradle.org",
    "plugins-artifacts.gradle.org",
    "maven.google.com",
    "rubygems.org",
    "index.rubygems.org",
    "packagist.org",
    "repo.packagist.org",
    "hex.pm",
    "repo.hex.pm",
    "builds.hex.pm",
    "api.nuget.org",
];

/// A port below this cannot be offered on a sandbox's own loopback.
const FIRST_FREE_PORT: u16 = 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Destinations {
    /// Each is a name, `*.name` or either with a port. They are open whatever address they have.
    hosts: Vec<String>,
    services: Vec<String>,
    pub public: Public,
}

/// The other hosts that are open, provided that they are on the public internet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Public {
    #[default]
    None,
    Only(Vec<String>),
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Open,
    IfPublic,
    Closed,
}

impl Destinations {
    /// The package registries, the person's `mirrors`, and what was granted.
    pub fn new(grants: &Grants, mirrors: Vec<String>) -> Self {
        let mut hosts = [grants.hosts.clone(), mirrors].concat();
        // Commands go to this machine directly, and not through the proxy.
        let local = hosts.iter().filter(|host| is_local_service(host));
        let services: Vec<String> = grants.services.iter().chain(local).cloned().collect();
        hosts.extend(services.clone());
        hosts.extend(REGISTRIES.map(str::to_owned));
        Self { hosts, services, public: Public::None }
    }

    /// What commands reach without the proxy, each as `host:port`.
    pub fn services(&self) -> &[String] {
        &self.services
    }

    pub fn route(&self, host: &str, port: u16) -> Route {
        if self.hosts.iter().any(|pattern| covers(pattern, host, port)) {
            return Route::Open;
        }
        match &self.public {
            Public::All => Route::IfPublic,
            Public::Only(hosts) if hosts.iter().any(|known| known == host) => Route::IfPublic,
            _ => Route::Closed,
        }
    }
}

fn split_port(pattern: &str) -> (&str, Option<u16>) {
    match (pattern.rsplit_once(':'), Grants::service_port(pattern)) {
        (Some((name, _)), Some(port)) => (name, Some(port)),
        _ => (pattern, None),
    }
}

pub(super) fn covers(pattern: &str, host: &str, port: u16) -> bool {
    let pattern = pattern.to_lowercase();
    let (name, only_port) = split_port(&pattern);
    let is_named = match name.strip_prefix('*') {
        Some(ending) => host.ends_with(ending),
        None => host == name,
    };
    is_named && only_port.is_none_or(|only| only == port)
}

fn is_local_service(pattern: &str) -> bool {
    let (name, port) = split_port(pattern);
    ["localhost", "127.0.0.1", "[::1]"].contains(&name)
        && port.is_some_and(|port| port >= FIRST_FREE_PORT)
}

/// Whether the text can be an entry of `hosts`.
pub fn is_host(text: &str) -> bool {
    let (name, _) = split_port(text);
    let name = name.strip_prefix("*.").unwrap_or(name);
    !name.contains('*') && url::Host::parse(name).is_ok()
}

/// Whether an address is on this machine or its network. VPNs and package caches answer for public
/// names with addresses that are reserved for tests and documentation, so those are not.
pub fn is_nearby(address: IpAddr) -> bool {
    let stands_in_for_public = match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_documentation() || matches!(v4.octets(), [198, 18 | 19, ..]),
        IpAddr::V6(_) => false,
    };
    is_private(address) && !stands_in_for_public
}

/// Whether an address is anything but a host on the public internet.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let is_special = matches!(
                v4.octets(),
                [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            is_special
                || v4.is_private()
                || v4.is_loopback()
                || v4.is_link_local()
                || v4.is_documentation()
        }
        IpAddr::V6(v6) => {
            let embedded = |high: u16, low: u16| {
                is_private(IpAddr::V4((u32::from(high) << 16 | u32::from(low)).into()))
            };
            match v6.segments() {
                [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                    embedded(high, low)
                }
                [0x2001, 0 | 0xdb8, ..] => true,
                [first, ..] => !(0x2000..0x4000).contains(&first),
            }
        }
    }
}
