//! Rust, with Cargo.

use super::{Ecosystem, NOTHING, found};
use crate::detect::{Detected, Files};

pub(super) const CARGO: Ecosystem = Ecosystem {
    manifests: &["Cargo.toml"],
    lockfiles: &["Cargo.lock"],
    settings: &[".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain"],
    installed: &["target"],
    output: &["*.profraw", "*.rs.bk", "*.snap.new"],
    unpacked: &["cargo/registry/src", "cargo/git/checkouts"],
    detect,
    reads_only_manifests: |_| true,
    ..NOTHING
};

fn detect(files: &dyn Files) -> Option<Detected> {
    // With a root package, plain `cargo test` leaves the other members out.
    let manifest = files.text("Cargo.toml");
    let has_members = manifest.contains("[workspace]")
        && manifest.contains("[package]")
        && manifest.contains("members");
    let check = if has_members { "cargo test --workspace" } else { "cargo test" };
    files.exists("Cargo.toml").then(|| found("cargo fetch", Some(check), &["/target/"]))
}

/// The names in a `Cargo.lock` of the packages that do not come from the project's own tree.
pub fn downloaded_packages(lockfile: &str) -> Vec<String> {
    let lock: toml::Table = lockfile.parse().unwrap_or_default();
    let packages = lock.get("package").and_then(toml::Value::as_array).into_iter().flatten();
    let (downloaded, own): (Vec<_>, Vec<_>) =
        packages.partition(|package| package.get("source").is_some());
    let name = |package: &toml::Value| Some(package.get("name")?.as_str()?.to_owned());
    let own: Vec<String> = own.into_iter().filter_map(name).collect();
    downloaded.into_iter().filter_map(name).filter(|name| !own.contains(name)).collect()
}
