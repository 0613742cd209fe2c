//! JavaScript and TypeScript, with npm, pnpm, Yarn or Bun.

use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};
use regex::Regex;
use serde_json::Value;

use super::{Ecosystem, Manifests, file_name};
use crate::check::{Check, Commands};
use crate::detect::{Folder, Recipes, Syntax, quoted, within};
use crate::text::{first_group, pattern};

pub(super) const NODE: Ecosystem = Ecosystem {
    name: "Node.js",
    manifests: &["package.json"],
    nests: false,
    stands_alone: false,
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
    archives: &["npm", "pnpm", "bun", "yarn-classic"],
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

const LINTERS: [&str; 7] = ["xo", "eslint", "oxlint", "standard", "biome", "stylelint", "prettier"];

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
        let manifest = manifest(root);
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

    /// The first Yarn has no way to go on after a member has failed, so it runs only `member`.
    fn run_in_members(self, script: &str, member: &str) -> String {
        match self {
            Self::Npm => format!("npm run {script} --workspaces --if-present"),
            Self::Pnpm => format!("pnpm --recursive --no-bail run {script}"),
            Self::YarnClassic => format!("yarn workspace {} run {script}", quoted(member)),
            Self::Yarn => format!("yarn workspaces foreach --all run {script}"),
            Self::Bun => format!("bun run --filter '*' {script}"),
        }
    }

    fn execute(self, command: &str) -> String {
        match self {
            Self::Yarn | Self::YarnClassic if command.starts_with("node ") => {
                format!("yarn {command}")
            }
            // `npx` would look for a package called `node`.
            Self::Npm if command.starts_with("node ") => format!("npm exec -c {}", quoted(command)),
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

fn syntax(root: &Folder<'_>) -> Syntax {
    let is_buns = root.has_any(&["bun.lock", "bun.lockb", "bunfig.toml"]);
    if is_buns { Syntax::LooseJson } else { Syntax::Json }
}

fn manifest(folder: &Folder<'_>) -> Value {
    folder.parse(NODE.manifests, syntax(folder))
}

/// The patterns for the folders of a workspace's members. Those that start with `!` leave some out.
fn member_patterns(folder: &Folder<'_>) -> Vec<String> {
    let (pnpm, own) = (folder.parse(&["pnpm-workspace.yaml"], Syntax::Yaml), manifest(folder));
    let lists = [&pnpm["packages"], &own["workspaces"], &own["workspaces"]["packages"]];
    let patterns = lists.into_iter().filter_map(Value::as_array).flatten();
    patterns.filter_map(|pattern| Some(pattern.as_str()?.to_owned())).collect()
}

fn is_workspace(folder: &Folder<'_>) -> bool {
    !member_patterns(folder).is_empty()
}

/// The manifests of a workspace's members.
fn members(root: &Folder<'_>) -> Vec<Value> {
    let set = |patterns: Vec<String>| {
        let globs = patterns.iter().filter_map(|pattern| {
            let folder = pattern.trim_start_matches('!').trim_start_matches("./");
            let glob = format!("{}/package.json", folder.trim_end_matches('/'));
            GlobBuilder::new(&glob).literal_separator(true).build().ok()
        });
        GlobSet::new(globs).unwrap_or_default()
    };
    let (left_out, taken) = member_patterns(root).into_iter().partition(|it| it.starts_with('!'));
    let (left_out, taken) = (set(left_out), set(taken));
    let manifests = root.paths().filter(|path| path.ends_with("/package.json"));
    let members = manifests.filter(|path| taken.is_match(path) && !left_out.is_match(path));
    members.map(|path| root.parse(&[path], syntax(root))).collect()
}

fn checks(folder: &Folder<'_>, manager: Manager) -> Vec<Check> {
    let manifest = manifest(folder);
    let scripts = Recipes::of_table(&manifest["scripts"]);
    let mut checks = scripts.checks(|script| manager.run(script));
    let mut own: Vec<String> = checks.iter().map(|check| check.name.clone()).collect();
    let tests = scripts.tests().map(|script| scripts.expanded(script)).unwrap_or_default();
    // If CI tests the members apart from the root's script, that script does not cover them.
    if folder.ci().lines().any(|line| line.contains("test") && enters_members(line))
        && !enters_members(&tests)
    {
        own.retain(|name| name != "tests");
    }
    for member in members(folder) {
        let scripts = Recipes::of_table(&member["scripts"]);
        let name = member["name"].as_str().unwrap_or_default();
        for check in scripts.checks(|script| manager.run_in_members(script, name)) {
            if !own.contains(&check.name) && !checks.contains(&check) {
                checks.push(check);
            }
        }
    }
    let mut add = |check: Check| {
        if checks.iter().all(|known| known.name != check.name) {
            checks.push(check);
        }
    };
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
    // A `check` script that runs the tests is the whole gate over again.
    if let Some(script) =
        scripts.first_fit(&["check"]).filter(|it| !runs_tests(&scripts.expanded(it)))
    {
        add(Check::optional("types", manager.run(script)));
    }
    if uses("typescript") && folder.has("tsconfig.json") {
        add(Check::optional("types", manager.execute("tsc --noEmit")));
    }

    if let Some(check) = checks.iter_mut().find(|check| check.name == "tests")
        && tests.contains("--bail")
        && !tests.contains("&&")
    {
        let dashes = if manager == Manager::Npm { " --" } else { "" };
        check.command +=
            &format!("{dashes} {}", if tests.contains("mocha") { "--no-bail" } else { "--bail=0" });
    }
    let suites = scripts.tests().and_then(|it| separate_steps(&manifest["scripts"], it, manager));
    if let Some(mut parts) = suites.filter(|parts| parts.iter().any(|it| it.name == "tests")) {
        let built = |check: &Check| format!("{} && {}", manager.run("build"), check.command);
        checks.retain(|check| {
            check.name != "tests" && parts.iter().all(|part| part.command != built(check))
        });
        parts.retain(|part| checks.iter().all(|check| check.command != part.command));
        checks.splice(0..0, parts);
    }
    for (_, script) in scripts.others() {
        let chained = checks.iter().position(|check| check.command == manager.run(script));
        if let Some(position) = chained
            && let Some(mut parts) = separate_steps(&manifest["scripts"], script, manager)
        {
            parts.retain(|part| checks.iter().all(|check| check.command != part.command));
            checks.splice(position..=position, parts);
        }
    }
    // A further suite may need a browser or a service, so it may have to be dropped.
    for script in further_suites(&manifest["scripts"], folder.ci(), &tests) {
        if checks.iter().all(|check| !check.command.ends_with(&manager.run(script))) {
            checks.push(Check::optional(script, manager.run(script)));
        }
    }
    if let Some(build) = scripts.first_fit(&["build"]).map(|script| manager.run(script)) {
        // Each check starts from a clean tree, so those that import built code must build it first.
        if is_built_first(folder.ci(), manager) && !tests.contains(scripts.expanded("build").trim())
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

fn enters_members(commands: &str) -> bool {
    let signs = [
        "--workspaces",
        "pnpm -r ",
        "--recursive",
        "workspaces foreach",
        "workspaces run",
        "turbo",
        "lerna",
        "nx ",
    ];
    signs.iter().any(|sign| commands.contains(sign))
}

/// The `test:…` scripts that CI calls, and that are no part of the commands `tests`.
fn further_suites<'a>(table: &'a Value, ci: &str, tests: &str) -> Vec<&'a str> {
    const NO_SUITES: [&str; 9] =
        ["all", "bench", "ci", "cov", "live", "perf", "prod", "smoke", "update"];
    let scripts = Recipes::of_table(table);
    let is_further = |name: &&str| {
        name.starts_with("test:")
            && !NO_SUITES.iter().any(|word| name[5..].starts_with(word))
            && ci.split_whitespace().any(|word| word == *name)
            && scripts.first_fit(&[name]).is_some()
            && !scripts.expanded(name).lines().any(|body| tests.lines().any(|line| line == body))
    };
    table
        .as_object()
        .into_iter()
        .flat_map(|it| it.keys())
        .map(String::as_str)
        .filter(is_further)
        .collect()
}

fn runs_tests(commands: &str) -> bool {
    static RUNNER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(^|[\s;&|/(])(jest|vitest|_?mocha|ava|node --test)(\.js)?(\s|$)")
    });
    RUNNER.is_match(commands)
}

/// The script that `command` calls, in any of the ways to write that, or whose very text it is.
fn script_of<'a>(command: &'a str, table: &'a Value) -> Option<&'a str> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:npm|pnpm|yarn|bun|node)(?: +(?:run|run-script|--run|-s|--silent))* +(\S+?)(?: -s| --silent)?$",
        )
    });
    let (command, scripts) = (command.trim(), table.as_object()?);
    let called = CALL.captures(command).and_then(|found| first_group(&found));
    let same = scripts.iter().find(|(_, text)| *text == command).map(|(name, _)| name.as_str());
    // Under a name such as `watch` or `dev`, a test runner's bare command is meant for a terminal.
    called.filter(|name| scripts.contains_key(*name)).or(same.filter(|_| !runs_tests(command)))
}

/// A script that chains suites or linters stops at the first red one, so each becomes a check of its own.
fn separate_steps(table: &Value, name: &str, manager: Manager) -> Option<Vec<Check>> {
    let (scripts, script) = (Recipes::of_table(table), table[name].as_str()?);
    if !script.contains(" && ") {
        return None;
    }
    let around = |when: &str| {
        let name = format!("{when}{name}");
        table[&name].is_string().then(|| manager.run(&name))
    };
    let others = scripts.others();
    let check = |part: &str| {
        let words: Vec<&str> = part.split_whitespace().collect();
        match script_of(part, table) {
            Some(name) if runs_tests(&scripts.expanded(name)) => {
                Some(Check::tests(manager.run(name)))
            }
            Some(name)
                if others.iter().any(|(_, other)| *other == name) || is_named_as_check(name) =>
            {
                Some(Check::optional(name, manager.run(name)))
            }
            _ if runs_tests(words.first()?) || words.starts_with(&["node", "--test"]) => {
                Some(Check::tests(manager.execute(part)))
            }
            _ if LINTERS.contains(&words[0]) => {
                Some(Check::optional("lint", manager.execute(part)))
            }
            _ if words[0] == "tsd" || (words[0].ends_with("tsc") && part.contains("--noEmit")) => {
                Some(Check::optional("types", manager.execute(part)))
            }
            // Any other step may prepare for those after it.
            _ => None,
        }
    };
    let (build, mut is_built, mut checks) = (scripts.expanded("build"), false, Vec::new());
    let mut preparation = Vec::from_iter(around("pre"));
    for part in script.split(" && ").chain(around("post").as_deref()) {
        let Some(mut check) = check(part) else {
            // Only another script at the start is sure to need nothing of the steps around it.
            preparation.push(manager.run(script_of(part, table).filter(|_| checks.is_empty())?));
            continue;
        };
        let body = script_of(part, table).map(|name| scripts.expanded(name)).unwrap_or_default();
        let builds = !build.trim().is_empty() && body.contains(build.trim());
        // A step may use what an earlier one has built, and each check starts from a clean tree.
        if is_built && !builds {
            check.command = format!("{} && {}", manager.run("build"), check.command);
        }
        is_built |= builds;
        check.command = [&preparation[..], &[check.command]].concat().join(" && ");
        checks.push(check);
    }
    (checks.len() > 1).then_some(checks)
}

/// As `test:api` and `lint:css` are, and `build:test` and `typegen` are not.
fn is_named_as_check(script: &str) -> bool {
    let has = |words: &[&str]| words.iter().any(|word| script.contains(word));
    has(&["test", "lint", "type"])
        && !has(&["build", "gen", "compile", "prep", "setup", "clean", "seed"])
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
