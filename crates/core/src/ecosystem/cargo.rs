//! Rust, with Cargo.

use super::{Ecosystem, NOTHING};
use crate::check::{Check, Commands};
use crate::detect::Folder;

pub(super) const CARGO: Ecosystem = Ecosystem {
    name: "Cargo",
    manifests: &["Cargo.toml"],
    lockfiles: &["Cargo.lock"],
    settings: &[".cargo/config.toml", ".cargo/config", "rust-toolchain.toml", "rust-toolchain"],
    installed: &["target"],
    output: &["*.profraw", "*.rs.bk", "*.snap.new"],
    unpacked: &["cargo/registry/src", "cargo/git/checkouts"],
    ignored: &["/target/"],
    programs: &[("cargo", "install Rust from https://rustup.rs")],
    test_runners: &["cargo test", "cargo nextest"],
    detect,
    reads_only_manifests: |_| true,
    ..NOTHING
};

fn detect(folder: &Folder<'_>) -> Commands {
    let (manifest, ci) = (folder.toml("Cargo.toml"), folder.ci());
    // Plain `cargo test` leaves out the other members, or those that are no default.
    let workspace = &manifest["workspace"];
    let leaves_some_out =
        manifest["package"].is_object() || workspace["default-members"].is_array();
    let members = if workspace.is_object() && leaves_some_out { " --workspace" } else { "" };
    let in_ci =
        |words: &[&str]| ci.lines().any(|line| words.iter().all(|word| line.contains(word)));

    let mut checks = vec![Check::tests(format!("cargo test{members}"))];
    // Features can exclude each other or need a nightly compiler, so this check may have to be dropped.
    if folder.texts("Cargo.toml").any(|text| hides_code(&text)) {
        checks.push(Check::optional("features", format!("cargo test{members} --all-features")));
    }
    if in_ci(&["clippy"]) || folder.has_any(&["clippy.toml", ".clippy.toml"]) {
        let is_strict =
            in_ci(&["-D warnings"]) || in_ci(&["-Dwarnings"]) || in_ci(&["--deny warnings"]);
        let deny = if is_strict { " -- -D warnings" } else { "" };
        checks.push(Check::optional("lint", format!("cargo clippy{members} --all-targets{deny}")));
    }
    if in_ci(&["cargo", " fmt"])
        || in_ci(&["rustfmt"])
        || folder.has_any(&["rustfmt.toml", ".rustfmt.toml"])
    {
        checks.push(Check::optional("format", "cargo fmt --all --check"));
    }
    Commands::new("cargo fetch", checks)
}

/// Whether the package has a feature or an optional dependency that a default build leaves out.
fn hides_code(manifest: &str) -> bool {
    let manifest: serde_json::Value = toml::from_str(manifest).unwrap_or_default();
    let entries = |table: &str| manifest[table].as_object().into_iter().flatten();
    let mut enabled = vec!["default"];
    let mut next = 0;
    while let Some(feature) = enabled.get(next).copied() {
        let implied = manifest["features"][feature].as_array().into_iter().flatten();
        for name in
            implied.filter_map(|name| name.as_str()?.trim_start_matches("dep:").split('/').next())
        {
            if !enabled.contains(&name) {
                enabled.push(name);
            }
        }
        next += 1;
    }
    let optional = entries("dependencies").filter(|(_, dependency)| dependency["optional"] == true);
    entries("features").chain(optional).any(|(name, _)| !enabled.contains(&name.as_str()))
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
