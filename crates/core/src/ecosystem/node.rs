//! JavaScript and TypeScript, with npm, pnpm, Yarn or Bun.

use serde_json::Value;

use super::{Ecosystem, Manifests, file_name};
use crate::check::{Check, Commands};
use crate::detect::{Folder, Recipes, within};

pub(super) const NODE: Ecosystem = Ecosystem {
    name: "Node.js",
    manifests: &["package.json"],
    nests: false,
    lockfiles: &[
        "package-lock.json",
        "npm-shrinkwrap.json",
        "pnpm-lock.yaml",
        "yarn.lock",
        "bun.lock",
        "bun.lockb",
    ],
    settings: &[
        "pnpm-workspace.yaml",
        ".npmrc",
        ".yarnrc.yml",
        ".nvmrc",
        "bunfig.toml",
        "binding.gyp",
    ],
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
        ("BUN_INSTALL_CACHE_DIR", "bun"),
        ("COREPACK_HOME", "corepack"),
        ("PLAYWRIGHT_BROWSERS_PATH", "playwright"),
        ("PUPPETEER_CACHE_DIR", "puppeteer"),
        ("CYPRESS_CACHE_FOLDER", "cypress"),
    ],
    unpacked: &["corepack/v1", "yarn-classic"],
    ignored: &["node_modules/"],
    programs: &[
        ("npm", "install Node.js from https://nodejs.org"),
        ("node", "install Node.js from https://nodejs.org"),
        ("pnpm", "run `npm install --global pnpm`"),
        ("yarn", "run `corepack enable`"),
        ("bun", "run `npm install --global bun`"),
    ],
    test_runners: &[
        "npm test",
        "npm run test",
        "yarn test",
        "bun test",
        "jest",
        "vitest",
        "mocha",
        "node --test",
    ],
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

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Npm,
    Pnpm,
    YarnClassic,
    Yarn,
    Bun,
}

impl Manager {
    /// The manager of a package or a workspace, and whether it has a lockfile.
    fn of(root: &Folder<'_>) -> (Self, bool) {
        let manifest = root.json("package.json");
        let declared = manifest["packageManager"].as_str().unwrap_or_default();
        let is_berry = root.has(".yarnrc.yml")
            || root.text("yarn.lock").contains("__metadata")
            || (declared.starts_with("yarn@") && !declared.starts_with("yarn@1."));
        let all = [
            (Self::Pnpm, root.has("pnpm-lock.yaml")),
            (Self::Bun, root.has_any(&["bun.lock", "bun.lockb"])),
            (if is_berry { Self::Yarn } else { Self::YarnClassic }, root.has("yarn.lock")),
            (Self::Npm, root.has_any(&["package-lock.json", "npm-shrinkwrap.json"])),
        ];
        let named = all.into_iter().find(|(manager, _)| declared.starts_with(manager.program()));
        let locked = all.into_iter().find(|(_, is_locked)| *is_locked);
        let fallback = if root.has("pnpm-workspace.yaml") {
            Self::Pnpm
        } else if root.has("bunfig.toml") {
            Self::Bun
        } else {
            Self::Npm
        };
        named.or(locked).unwrap_or((fallback, false))
    }

    fn program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::YarnClassic | Self::Yarn => "yarn",
            Self::Bun => "bun",
        }
    }

    fn install(self, is_locked: bool) -> String {
        match (self, is_locked) {
            (Self::Npm, true) => "npm ci".to_owned(),
            (Self::Npm, false) => "npm install --no-package-lock".to_owned(),
            (Self::Yarn, true) => "yarn install --immutable".to_owned(),
            (Self::Yarn, false) => "yarn install --no-immutable".to_owned(),
            (_, true) => format!("{} install --frozen-lockfile", self.program()),
            (_, false) => format!("{} install", self.program()),
        }
    }

    fn run(self, script: &str) -> String {
        // `bun test` is Bun's own runner, and not the script.
        let run = if script == "test" && self != Self::Bun { "" } else { "run " };
        format!("{} {run}{script}", self.program())
    }

    fn run_in_members(self, script: &str) -> String {
        match self {
            Self::Npm => format!("npm run {script} --workspaces --if-present"),
            Self::Pnpm => format!("pnpm --recursive --no-bail run {script}"),
            Self::YarnClassic => format!("yarn workspaces run {script}"),
            Self::Yarn => format!("yarn workspaces foreach --all --topological run {script}"),
            Self::Bun => format!("bun run --filter '*' {script}"),
        }
    }

    fn execute(self, command: &str) -> String {
        match self {
            Self::Npm => format!("npx --no-install {command}"),
            Self::Pnpm => format!("pnpm exec {command}"),
            _ => format!("{} run {command}", self.program()),
        }
    }
}

fn detect(folder: &Folder<'_>) -> Commands {
    // Deno runs a package's scripts itself.
    if folder.has("deno.lock") && !folder.has_any(NODE.lockfiles) {
        return Commands::default();
    }
    let around =
        folder.outer().find(|(outer, _)| is_workspace(outer) && !folder.has_any(NODE.lockfiles));
    let (manager, is_locked) = Manager::of(around.as_ref().map_or(folder, |(root, _)| root));
    let install = manager.install(is_locked);
    let setup = around.map_or(install.clone(), |(_, way)| within(&way, &install));
    Commands::new(setup, checks(folder, manager))
}

fn is_workspace(folder: &Folder<'_>) -> bool {
    folder.text("pnpm-workspace.yaml").contains("packages")
        || !folder.json("package.json")["workspaces"].is_null()
}

fn checks(folder: &Folder<'_>, manager: Manager) -> Vec<Check> {
    let manifest = folder.json("package.json");
    let scripts = Recipes::of_table(&manifest["scripts"]);
    let mut checks = scripts.checks(|script| manager.run(script));
    let mut add = |check: Check| {
        if checks.iter().all(|known| known.name != check.name) {
            checks.push(check);
        }
    };
    if is_workspace(folder) {
        let members = folder
            .texts("package.json")
            .filter_map(|text| serde_json::from_str::<Value>(&text).ok());
        for member in members.filter(|member| *member != manifest) {
            Recipes::of_table(&member["scripts"])
                .checks(|script| manager.run_in_members(script))
                .into_iter()
                .for_each(&mut add);
        }
    }
    let has_test_files =
        folder.paths().any(|path| path.contains(".test.") || path.contains(".spec."));
    if manager == Manager::Bun && has_test_files {
        add(Check::tests("bun test"));
    }
    // A test script that only watches runs once where `CI` is set, if it is called without that flag.
    let uses = |package: &str| {
        ["dependencies", "devDependencies"].iter().any(|table| manifest[table][package].is_string())
    };
    for (package, command) in [("vitest", "vitest run"), ("jest", "jest")] {
        if uses(package) && has_test_files {
            add(Check::tests(manager.execute(command)));
        }
    }
    if let Some(script) = scripts.first_fit(&["check"]) {
        add(Check::optional("types", manager.run(script)));
    }
    if uses("typescript") && folder.has("tsconfig.json") {
        add(Check::optional("types", manager.execute("tsc --noEmit")));
    }

    let tests = scripts.tests().map(|script| scripts.expanded(script)).unwrap_or_default();
    if let Some(check) = checks.iter_mut().find(|check| check.name == "tests")
        && tests.contains("--bail")
        && !tests.contains("&&")
    {
        let dashes = if manager == Manager::Npm { " --" } else { "" };
        check.command +=
            &format!("{dashes} {}", if tests.contains("mocha") { "--no-bail" } else { "--bail=0" });
    }
    if let Some(parts) = separate_suites(&manifest["scripts"], manager) {
        checks.retain(|check| {
            check.name != "tests" && parts.iter().all(|part| part.command != check.command)
        });
        checks.splice(0..0, parts);
    }
    if let Some(build) = scripts.first_fit(&["build"]).map(|script| manager.run(script)) {
        // Each check starts from a clean tree, so those that import built code must build it first.
        if is_built_first(&folder.ci(), manager)
            && !tests.contains(scripts.expanded("build").trim())
        {
            for check in
                checks.iter_mut().filter(|check| ["tests", "types"].contains(&check.name.as_str()))
            {
                check.command = format!("{build} && {}", check.command);
            }
        }
        if checks.iter().all(|check| !check.command.starts_with(&build)) {
            checks.push(Check::build(build));
        }
    }
    checks
}

/// A `test` script that chains suites stops at the first red one, so each becomes a check of its own.
fn separate_suites(table: &Value, manager: Manager) -> Option<Vec<Check>> {
    let (scripts, script) = (Recipes::of_table(table), table["test"].as_str()?);
    if scripts.tests() != Some("test") || !script.contains(" && ") || table["pretest"].is_string() {
        return None;
    }
    let runs_tests = |text: &str| {
        ["jest", "vitest", "mocha", "ava", "node --test"].iter().any(|runner| text.contains(runner))
    };
    let check = |part: &str| {
        let words: Vec<&str> = part.split_whitespace().collect();
        let name =
            words.last().filter(|name| words[0] == manager.program() && table[**name].is_string());
        match name {
            Some(name) if runs_tests(&scripts.expanded(name)) => Some(Check::tests(part)),
            Some(name) if ["test", "lint", "type"].iter().any(|word| name.contains(word)) => {
                Some(Check::optional(name, part))
            }
            None if runs_tests(words.first()?) => Some(Check::tests(manager.execute(part))),
            None if ["xo", "eslint", "standard", "biome"].contains(&words[0]) => {
                Some(Check::optional("lint", manager.execute(part)))
            }
            None if words[0] == "tsd" || part.contains("--noEmit") => {
                Some(Check::optional("types", manager.execute(part)))
            }
            // Any other step may prepare for those after it.
            _ => None,
        }
    };
    let checks: Vec<Check> = script.split(" && ").map(check).collect::<Option<_>>()?;
    checks.iter().any(|check| check.name == "tests").then_some(checks)
}

/// Whether a job of the project's CI builds before it tests.
fn is_built_first(ci: &str, manager: Manager) -> bool {
    let program = manager.program();
    let position = |job: &str, script: &str| {
        job.find(&format!("{program} run {script}")).or(job.find(&format!("{program} {script}")))
    };
    ci.split("runs-on").any(|job| {
        position(job, "build").zip(position(job, "test")).is_some_and(|(build, test)| build < test)
    })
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
            name => !["pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "binding.gyp"]
                .contains(&name),
        }
    };
    manifests.keys().any(|path| file_name(path) == "package-lock.json")
        && manifests.iter().all(is_inert)
}
