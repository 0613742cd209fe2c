//! Which commands a project's files lead to.

use rota_core::detect::{Files, detect, has_test_files, setup_inputs};

struct Tree(Vec<String>, Vec<String>);

impl Files for Tree {
    fn paths(&self) -> &[String] {
        &self.0
    }

    fn text(&self, path: &str) -> String {
        self.0
            .iter()
            .position(|other| other == path)
            .map(|index| self.1[index].clone())
            .unwrap_or_default()
    }
}

fn tree(files: &[(&str, &str)]) -> Tree {
    let (paths, texts) =
        files.iter().map(|(path, text)| (path.to_string(), text.to_string())).unzip();
    Tree(paths, texts)
}

/// The setup, then each check. An optional one ends in `?`.
fn commands_in(folder: &str, files: &[(&str, &str)]) -> Vec<String> {
    let commands = detect(&tree(files), folder).commands;
    let checks = commands
        .checks
        .into_iter()
        .map(|check| check.command + if check.kind.may_be_dropped() { "?" } else { "" });
    [commands.setup.unwrap_or_default()].into_iter().chain(checks).collect()
}

fn commands(files: &[(&str, &str)]) -> Vec<String> {
    commands_in("", files)
}

const CI: &str = ".github/workflows/ci.yml";

#[test]
fn package_scripts_give_the_whole_gate() {
    let scripts = r#"{"scripts": {"test": "jest", "lint": "eslint .", "format": "prettier --write .",
        "format:check": "prettier --check .", "typecheck": "tsc", "build": "vite build"}}"#;
    assert_eq!(
        commands(&[("package.json", scripts), ("package-lock.json", "")]),
        [
            "npm ci",
            "npm test",
            "npm run lint?",
            "npm run format:check?",
            "npm run typecheck?",
            "npm run build?"
        ]
    );
}

#[test]
fn nothing_that_deploys_publishes_or_watches_is_chosen() {
    let scripts = r#"{"scripts": {"test": "jest --watch", "test:ci": "jest", "lint": "npm run ship",
        "ship": "npm publish", "build": "tsc", "postbuild": "firebase deploy", "types": "tsc -w"}}"#;
    assert_eq!(commands(&[("package.json", scripts)])[1..], ["npm run test:ci"]);
    let makefile = "test: stack\n\tpytest\nstack:\n\tdocker compose up\nlint:\n\tshellcheck *.sh\n";
    assert_eq!(commands(&[("Makefile", makefile)]), ["", "make lint?"]);
    let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    assert_eq!(commands(&[("package.json", placeholder)]).len(), 1);
}

#[test]
fn each_package_manager_installs_its_own_projects() {
    let manifest = r#"{"scripts": {"test": "node --test"}}"#;
    for (lockfile, text, expected) in [
        ("pnpm-lock.yaml", "", ["pnpm install --frozen-lockfile", "pnpm test"]),
        ("yarn.lock", "", ["yarn install --frozen-lockfile", "yarn test"]),
        ("yarn.lock", "__metadata:", ["yarn install --immutable", "yarn test"]),
        ("bun.lockb", "", ["bun install --frozen-lockfile", "bun run test"]),
    ] {
        assert_eq!(commands(&[("package.json", manifest), (lockfile, text)]), expected);
    }
}

#[test]
fn a_workspace_is_installed_from_its_top_wherever_the_run_starts() {
    let files = [
        ("package.json", r#"{"workspaces": ["apps/*"]}"#),
        ("package-lock.json", ""),
        ("apps/shop/package.json", r#"{"scripts": {"test": "vitest"}}"#),
    ];
    assert_eq!(commands(&files), ["npm ci", "npm run test --workspaces --if-present"]);
    assert_eq!(commands_in("apps/shop", &files), ["(cd ../.. && npm ci)", "npm test"]);
}

#[test]
fn chained_suites_run_apart_and_built_code_is_built_first() {
    let chained = r#"{"scripts": {"test": "mocha && npm run test:types", "test:types": "tsd"}}"#;
    assert_eq!(
        commands(&[("package.json", chained)])[1..],
        ["npx --no-install mocha", "npm run test:types?"]
    );
    let tools = r#"{"scripts": {"test": "xo && ava"}}"#;
    assert_eq!(
        commands(&[("package.json", tools)])[1..],
        ["npx --no-install ava", "npx --no-install xo?"]
    );
    let prepared = r#"{"scripts": {"test": "node seed.js && mocha"}}"#;
    assert_eq!(commands(&[("package.json", prepared)])[1..], ["npm test"]);
    let built = r#"{"scripts": {"test": "mocha", "build": "tsc"}}"#;
    let ci = "runs-on: x\n- run: npm run build\n- run: npm test";
    assert_eq!(commands(&[("package.json", built), (CI, ci)])[1..], ["npm run build && npm test"]);
}

#[test]
fn projects_in_subfolders_are_each_checked_and_examples_are_not() {
    let files = [
        ("api/go.mod", ""),
        ("my app/package.json", r#"{"scripts": {"test": "jest"}}"#),
        ("examples/one/go.mod", ""),
    ];
    assert_eq!(
        commands(&files),
        [
            "(cd api && go mod download) && (cd 'my app' && npm install --no-package-lock)",
            "(cd api && go test ./...)",
            "(cd 'my app' && npm test)"
        ]
    );
}

#[test]
fn a_recipe_stands_for_the_tests_only_if_it_runs_them() {
    let with = |runner: &str, text: &str| commands(&[("go.mod", ""), (runner, text)])[1..].to_vec();
    assert_eq!(with("Makefile", "test: unit\nunit:\n\tgo test -race ./..."), ["make test"]);
    assert_eq!(with("Makefile", "test:\n\t./demo"), ["go test ./..."]);
    assert_eq!(
        with("justfile", "test *flags:\n  go test {{flags}}\nlint name:\n  vet"),
        ["just test"]
    );
    assert_eq!(with("Taskfile.yml", "tasks:\n  test:\n    cmds: [go test]"), ["task test"]);
    assert_eq!(with("mise.toml", "[tasks.test]\nrun = 'go test'"), ["mise run test"]);
    assert_eq!(
        commands(&[("Makefile", ".PHONY: test\ntest := 1\nall check: x\n")]),
        ["", "make check"]
    );
    assert_eq!(commands(&[("README.md", "")]), [""]);
}

#[test]
fn code_behind_a_cargo_feature_is_checked() {
    let checks = |features: &str| {
        commands(&[("Cargo.toml", features), (CI, "# cargo fmt\nrun: cargo clippy -- -D warnings")])
            [1..]
            .to_vec()
    };
    let lint = "cargo clippy --all-targets -- -D warnings?";
    assert_eq!(checks("[features]\ndefault = ['std']\nstd = []"), ["cargo test", lint]);
    assert_eq!(
        checks("[features]\nserde = []"),
        ["cargo test", "cargo test --all-features?", lint]
    );
}

#[test]
fn python_gets_its_extras_groups_and_tools() {
    let pyproject = "[project.optional-dependencies]\ntest = ['pytest']\nyaml = []\ndocs = []\n\
        [dependency-groups]\ndev = [{ include-group = 'base' }]\nbase = ['six>=1']\n\
        [tool.hatch.envs.default]\ndependencies = ['rich']\n[tool.ruff]";
    let files =
        [("pyproject.toml", pyproject), ("tox.ini", "[testenv]\ndeps =\n  mock\n  py27: old\n")];
    assert_eq!(
        commands(&files),
        [
            "python3 -m venv .venv && .venv/bin/pip install -e '.[test]' 'six>=1' rich mock pytest ruff && { .venv/bin/pip install -e '.[yaml]' || true; }",
            ".venv/bin/python -m pytest",
            ".venv/bin/ruff check --no-fix .?"
        ]
    );
    let setup = |lockfile: &str| {
        commands(&[
            ("pyproject.toml", "[project]"),
            ("tests/test_a.py", ""),
            (lockfile, "name = \"pytest\""),
        ])[0]
            .clone()
    };
    assert_eq!(setup("uv.lock"), "uv sync --frozen --all-extras");
    assert_eq!(setup("poetry.lock"), "python3 -m venv .venv && poetry install --all-extras");
    assert_eq!(setup("pdm.lock"), "python3 -m venv .venv && pdm sync --group :all");
    assert_eq!(
        commands(&[("manage.py", ""), ("requirements.txt", "Django")])[1],
        ".venv/bin/python manage.py test"
    );
}

#[test]
fn every_other_ecosystem_has_its_tests_found() {
    let cases: [(&[(&str, &str)], &str); 11] = [
        (&[("deno.json", "{}")], "deno test"),
        (&[("pom.xml", "")], "--offline --fail-at-end test"),
        (&[("build.gradle.kts", ""), ("gradlew", "")], "sh gradlew"),
        (&[("Gemfile", ""), ("spec/a_spec.rb", "")], "bundle exec rspec"),
        (&[("Gemfile", ""), ("Rakefile", ""), ("test/a.rb", "")], "rake test"),
        (&[("composer.json", "{}"), ("phpunit.xml.dist", "")], "phpunit"),
        (&[("mix.exs", "")], "mix test"),
        (&[("Shop.sln", ""), ("t/T.csproj", "xunit")], "dotnet test Shop.sln"),
        (&[("Package.swift", ".testTarget(")], "swift test"),
        (&[("CMakeLists.txt", "enable_testing()"), ("Makefile", "test:\n\t./demo")], "ctest"),
        (&[("meson.build", "")], "meson test"),
    ];
    for (files, runner) in cases {
        let found = commands(files);
        assert!(found[1].contains(runner) && !found[1].ends_with('?'), "{found:?}");
    }
}

#[test]
fn only_code_counts_as_tests() {
    assert!(has_test_files(&tree(&[("spec/a_spec.lua", "")]), ""));
    assert!(!has_test_files(&tree(&[("docs/test.md", ""), ("main.lua", "")]), ""));
}

#[test]
fn setup_is_reused_only_where_it_runs_none_of_the_projects_code() {
    let lock = |package: &str| {
        format!(r#"{{"packages":{{"node_modules/{package}":{{"hasInstallScript":true}}}}}}"#)
    };
    let (esbuild, prisma) = (lock("esbuild"), lock("@prisma/client"));
    let flit = "[project]\nname = 'p'\n[build-system]\nbuild-backend = 'flit_core.buildapi'";
    let cases: [(&[(&str, &str)], bool); 11] = [
        (&[("Cargo.toml", ""), ("go.mod", "")], true),
        (&[("package.json", "{}"), ("package-lock.json", &esbuild)], true),
        (&[("package.json", "{}"), ("package-lock.json", &prisma)], false),
        (
            &[
                ("package.json", r#"{"scripts":{"prepare":"tsc"}}"#),
                ("package-lock.json", &esbuild),
            ],
            false,
        ),
        (
            &[
                ("package.json", r#"{"dependencies":{"a":"file:a"}}"#),
                ("package-lock.json", &esbuild),
            ],
            false,
        ),
        (&[("package.json", "{}")], false),
        (&[("requirements.txt", "# Pinned\nsix==1.16.0\n-r requirements-dev.txt")], true),
        (&[("requirements.txt", "./vendored")], false),
        (&[("pyproject.toml", flit)], true),
        (&[("pyproject.toml", &flit.replace("name = 'p'", "dynamic = ['version']"))], false),
        (&[("setup.py", "")], false),
    ];
    for (files, expected) in cases {
        assert_eq!(setup_inputs(&tree(files), "").is_some(), expected, "{files:?}");
    }
}
