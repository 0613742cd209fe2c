//! JavaScript and TypeScript, with npm, pnpm or Yarn.

use serde_json::Value;

use super::{Ecosystem, Manifests, file_name, found};
use crate::detect::{Detected, Files};

pub(super) const NODE: Ecosystem = Ecosystem {
    manifests: &["package.json"],
    lockfiles: &[
        "package-lock.json",
        "npm-shrinkwrap.json",
        "pnpm-lock.yaml",
        "yarn.lock",
        "bun.lock",
    ],
    settings: &["pnpm-workspace.yaml", ".npmrc", ".yarnrc.yml", ".nvmrc", "binding.gyp"],
    installed: &["node_modules"],
    output: &[
        ".next",
        ".nuxt",
        ".output",
        ".svelte-kit",
        ".astro",
        ".angular",
        ".turbo",
        ".vite",
        ".parcel-cache",
        ".nyc_output",
        ".yarn",
        ".eslintcache",
        "playwright-report",
        "storybook-static",
        "*.tsbuildinfo",
        "*.d.ts",
        "*.map",
        "*.min.js",
        "*.min.css",
    ],
    caches: &[
        ("npm_config_cache", "npm"),
        ("pnpm_config_store_dir", "pnpm"),
        ("YARN_GLOBAL_FOLDER", "yarn"),
        ("COREPACK_HOME", "corepack"),
        ("PLAYWRIGHT_BROWSERS_PATH", "playwright"),
        ("PUPPETEER_CACHE_DIR", "puppeteer"),
        ("CYPRESS_CACHE_FOLDER", "cypress"),
    ],
    unpacked: &["corepack/v1", "yarn-classic"],
    detect,
    reads_only_manifests,
};

/// The scripts that an install runs.
const INSTALL_SCRIPTS: [&str; 8] = [
    "preinstall",
    "install",
    "postinstall",
    "prepublish",
    "preprepare",
    "prepare",
    "postprepare",
    "dependencies",
];

/// The install scripts of these packages only pick or fetch a binary. Any other may generate code
/// from the project's files, as Prisma's does.
const SELF_CONTAINED: [&str; 7] =
    ["esbuild", "fsevents", "sharp", "core-js", "unrs-resolver", "@swc/core", "@parcel/watcher"];

fn detect(files: &dyn Files) -> Option<Detected> {
    if !files.exists("package.json") {
        return None;
    }
    let manifest: Value = serde_json::from_str(&files.text("package.json")).unwrap_or_default();
    let declared = manifest["packageManager"].as_str().unwrap_or_default();
    let (setup, check) = if files.exists("pnpm-lock.yaml") {
        ("pnpm install --frozen-lockfile", "pnpm test")
    } else if files.exists("yarn.lock") {
        let is_berry =
            files.exists(".yarnrc.yml") || files.text("yarn.lock").contains("__metadata");
        (
            if is_berry { "yarn install --immutable" } else { "yarn install --frozen-lockfile" },
            "yarn test",
        )
    } else if files.exists("package-lock.json") || files.exists("npm-shrinkwrap.json") {
        ("npm ci", "npm test")
    } else if declared.starts_with("pnpm") {
        ("pnpm install", "pnpm test")
    } else if declared.starts_with("yarn") {
        ("yarn install", "yarn test")
    } else {
        ("npm install --no-package-lock", "npm test")
    };
    // `npm init` writes a test script that only fails.
    let has_tests =
        manifest["scripts"]["test"].as_str().is_some_and(|s| !s.contains("no test specified"));
    Some(found(setup, has_tests.then_some(check), &["node_modules/"]))
}

/// Only npm's lockfile tells which dependencies have install scripts.
fn reads_only_manifests(manifests: &Manifests) -> bool {
    let is_inert = |(path, text): (&String, &String)| {
        let json: Value = serde_json::from_str(text).unwrap_or_default();
        match file_name(path) {
            "package.json" => {
                INSTALL_SCRIPTS.iter().all(|script| json["scripts"].get(script).is_none())
                    && !text.contains("\"file:")
            }
            "package-lock.json" => json["packages"].as_object().is_some_and(|packages| {
                packages.iter().all(|(path, package)| {
                    let name = path.rsplit("node_modules/").next().unwrap_or(path);
                    package["hasInstallScript"] != true || SELF_CONTAINED.contains(&name)
                })
            }),
            name => !["pnpm-lock.yaml", "yarn.lock", "binding.gyp"].contains(&name),
        }
    };
    manifests.keys().any(|path| file_name(path) == "package-lock.json")
        && manifests.iter().all(is_inert)
}
