//! Which commands a project's files lead to.

use std::cell::RefCell;

use rota_core::detect::{
    Files, build_files, detect, detect_with_problems, has_test_files, setup_inputs,
};
use serde_json::json;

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
    let after_build = r#"{"scripts": {"test": "npm run test:dist && npm run lint", "build": "tsup",
        "test:dist": "npm run build && jest", "lint": "publint"}}"#;
    assert_eq!(
        commands(&[("package.json", after_build)])[1..],
        ["npm run test:dist", "npm run build && npm run lint?"]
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
fn setup_leaves_none_of_the_files_that_each_check_writes_anew() {
    let gradle = [("settings.gradle", ""), ("lib/build.gradle", "")];
    assert!(commands(&gradle)[0].contains("clean && rm -rf .gradle "));
    assert!(commands_in("lib", &gradle)[0].contains("(cd .. && rm -rf .gradle "));
    assert!(commands(&[("tox.ini", TOX)])[0].ends_with("rm -rf .tox/*/log"));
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

/// The name and the command of each check.
fn named(files: &[(&str, &str)]) -> Vec<String> {
    let checks = detect(&tree(files), "").commands.checks;
    checks.iter().map(|check| format!("{}: {}", check.name, check.command)).collect()
}

#[test]
fn a_script_runs_once_however_the_test_script_calls_it() {
    for call in ["pnpm lint", "pnpm run lint", "npm run -s lint", "eslint src test"] {
        let scripts = json!({ "scripts": {
            "lint": "eslint src test", "test": format!("{call} && vitest run"), "check": "pnpm test"
        }});
        assert_eq!(
            named(&[("package.json", &scripts.to_string()), ("pnpm-lock.yaml", "")]),
            ["tests: pnpm exec vitest run", "lint: pnpm run lint"],
            "{call}"
        );
    }
}

#[test]
fn a_folder_in_a_command_is_not_the_recipe_of_that_name() {
    let scripts = r#"{"scripts": {"lint": "eslint src test", "test": "jest --watch"}}"#;
    assert_eq!(named(&[("package.json", scripts)]), ["lint: npm run lint"]);
    for call in ["lint: build x.o\n\ttrue", "lint:\n\t$(MAKE) build"] {
        assert_eq!(commands(&[("Makefile", &format!("{call}\nbuild:\n\tdocker build ."))]), [""]);
    }
}

const TOX: &str = "[tox]\nenvlist = py{39,310-313}-django{42,52,main}, style, typing
[base]\nship = twine upload dist/*
[testenv]\ncommands =\n  !style: python runtests.py\n  style: flake8 \\\n    src
[testenv:{mypy,other}]\ncommands =\n  mypy: mypy src
[testenv:fmt]\ncommands = black src
[testenv:lint]\ncommands = sh lint.sh --fix
[testenv:pylint]\ncommands =\n  pylint src\n  {[base]ship}
[testenv:release]\ncommands = pytest
";

#[test]
fn tox_gives_its_checks_on_one_python_and_none_that_rewrites_or_publishes() {
    let check = |name: &str, environment: &str| {
        format!("{name}: .venv/bin/tox -e {environment} --develop --skip-pkg-install")
    };
    let legacy = format!("[tool.tox]\nlegacy_tox_ini = '''\n{TOX}'''");
    let config = TOX.replace("[tox]", "[tox:tox]").replace('\n', "\r\n");
    for file in [("tox.ini", TOX), ("setup.cfg", &config), ("pyproject.toml", &legacy)] {
        let expected =
            [check("tests", "py-django52"), check("lint", "style"), check("types", "mypy")];
        assert_eq!(named(&[file]), expected, "{}", file.0);
    }
    let toml = "env_list = ['3.9', '3.13']\n[env_run_base]\ncommands = [['pytest']]
[env.black]\ncommands = [['black', { replace = 'posargs', default = ['--check'] }]]
[env.lint]\ncommands = [['isort', '.'], ['flake8', '--check']]";
    let nested = format!("[tool.tox]\n{}", toml.replace("[env", "[tool.tox.env"));
    for file in [("tox.toml", toml), ("pyproject.toml", &nested)] {
        assert_eq!(named(&[file]), [check("tests", "py"), check("format", "black")]);
        let setup = &commands(&[file])[0];
        assert!(setup.contains(" tox && .venv/bin/tox -e py --develop --notest && "), "{setup}");
    }
}

#[test]
fn nox_gives_its_checks_and_none_that_rewrites_or_publishes() {
    let noxfile = r#"
import nox
SHIP = ["twine", "upload"]

@nox.session(python=["3.9", "3.13"])
def tests(session):
    """Run before you publish (always."""
    session.install(".", "pre-commit")  # docker run
    session.run(
        "pytest", "checks",
    )

@nox.session(python="3.9", name="format-check")
def blacken(session):
    session.run("black", "--check", "tests")

@nox.session
def fmt(session):
    session.run("black", ".")

def finish(session):
    session.run(*SHIP)

@nox.session
def lint(session):
    session.run("flake8")
    finish(session)

@nox.session
def mypy(session):
    session.run("mypy")
    session.notify("fmt")
"#;
    let nox = |name: &str| format!(".venv/bin/nox -s {name} --force-python 3 -db virtualenv");
    let found = commands(&[("noxfile.py", noxfile)]);
    assert_eq!(found[1..], [nox("tests") + " -R", nox("format-check") + " -R?"]);
    assert!(found[0].contains(&(nox("tests") + " --install-only")), "{}", found[0]);
    assert_eq!(setup_inputs(&tree(&[("noxfile.py", noxfile)]), ""), None);
}

#[test]
fn a_tool_runs_through_tox_or_by_the_conventions_and_never_both() {
    let tests = |settings: &str| {
        let tox = format!("[testenv]\ncommands = pytest\n{settings}");
        commands(&[("tox.ini", &tox), ("requirements-dev.txt", "pytest")])[1..].to_vec()
    };
    assert_eq!(tests("setenv = COVERAGE_FILE=x"), [".venv/bin/python -m pytest"]);
    assert_eq!(
        tests("setenv = SHOP_MODE=test"),
        [".venv/bin/tox -e py --develop --skip-pkg-install"]
    );
    let lint = |ruff: &str| {
        let tox = "[testenv:lint]\ncommands = ruff check src";
        named(&[("tox.ini", tox), ("ruff.toml", ruff), ("setup.py", "")])
    };
    assert_eq!(lint(""), ["lint: .venv/bin/tox -e lint --develop --skip-pkg-install"]);
    assert_eq!(lint("fix = true"), ["lint: .venv/bin/ruff check --no-fix ."]);
    let only_settings = [("tox.ini", "[flake8]"), ("a.py", ""), ("shop/go.mod", "")];
    assert_eq!(commands(&only_settings)[1..], ["(cd shop && go test ./...)"]);
}

#[test]
fn an_invalid_manifest_is_named_with_its_line_and_cause() {
    let problems = |files: &[(&str, &str)]| -> Vec<String> {
        detect_with_problems(&tree(files), "").1.iter().map(ToString::to_string).collect()
    };
    let workspace = ("package.json", r#"{"workspaces": ["apps/*"]}"#);
    for (files, start) in [
        (
            &[("package.json", "{\n\"a\": 1,\n}")][..],
            "package.json:3: this is not valid JSON: trailing",
        ),
        (&[("api/Cargo.toml", "\n[package")], "api/Cargo.toml:2: this is not valid TOML: unclosed"),
        (&[("pyproject.toml", "a = b")], "pyproject.toml:1: this is not valid TOML"),
        (&[("deno.jsonc", "/*\n*/ {]")], "deno.jsonc:2: this is not valid JSON"),
        (&[("Taskfile.yml", "tasks: [")], "Taskfile.yml:1: this is not valid YAML"),
        (&[workspace, ("apps/a/package.json", "{")], "apps/a/package.json:1: "),
    ] {
        let found = problems(files);
        assert!(found.len() == 1 && found[0].starts_with(start), "{found:?}");
    }
    let deno = "{ /* a */ \"tasks\": { \"test\": \"deno test https://x/*,]\", }, // b\n}";
    assert_eq!(commands(&[("deno.jsonc", deno)])[1], "deno task test");
    for files in [
        &[workspace, ("apps/a/fixtures/package.json", "{")][..],
        &[("{{name}}/pyproject.toml", "{% if %}")],
        &[("Cargo.toml", "./real/manifest"), ("real/manifest", "[package]")],
    ] {
        assert_eq!(problems(files), [""; 0]);
    }
}

#[test]
fn no_file_is_read_twice_and_few_are_read_for_the_digest() {
    struct Counted(Tree, RefCell<Vec<String>>);
    impl Files for Counted {
        fn paths(&self) -> &[String] {
            self.0.paths()
        }
        fn text(&self, path: &str) -> String {
            self.1.borrow_mut().push(path.to_owned());
            self.0.text(path)
        }
    }
    let deep: Vec<String> = (0..200).map(|n| format!("libs/{n}/go.mod")).collect();
    let mut files = vec![(CI, ""), ("go.mod", ""), ("package.json", "{}"), ("setup.py", "")];
    files.extend(deep.iter().map(|path| (path.as_str(), "")));
    let files = Counted(tree(&files), RefCell::default());
    detect(&files, "");
    let mut read = files.1.take();
    read.sort();
    assert_eq!(read, [CI, "package.json", "setup.py"]);
    let digested = build_files(&files);
    assert_eq!((digested.len(), &*digested["package.json"]), (203, "{}"));
    assert!(files.1.take().len() < 50);
}

fn of_scripts(scripts: serde_json::Value) -> Vec<String> {
    commands(&[("package.json", &json!({ "scripts": scripts }).to_string())])[1..].to_vec()
}

#[test]
fn a_script_that_ships_or_only_prints_is_no_check() {
    let builds = [
        "sh ops/deploy.sh",
        "node publish-docs.js",
        "rsync -a out web:/srv",
        "aws s3 sync out s3://x",
    ];
    for command in builds {
        assert_eq!(
            of_scripts(json!({ "build": format!("tsc && {command}") })),
            [""; 0],
            "{command}"
        );
    }
    for command in ["ng test", "node --test --watch-path=src", "echo 'No tests yet' && exit 0"] {
        assert_eq!(of_scripts(json!({ "test": command })), [""; 0], "{command}");
    }
    for command in [
        "ng test --watch=false",
        "echo No tests fail && jest",
        "echo 1 | ./check",
        "mocha test/release.js tests/aws -R dot",
        "rsync -a views out/ && ava",
    ] {
        assert_eq!(of_scripts(json!({ "test": command })), ["npm test"], "{command}");
    }
}

#[test]
fn no_red_step_of_a_script_hides_those_after_it() {
    let scripts = json!({
        "pretest": "./generate", "test": "node --test unit && node --test api",
        "lint": "oxlint src && tsc --noEmit",
    });
    assert_eq!(
        of_scripts(scripts),
        [
            "npm run pretest && npm exec -c 'node --test unit'",
            "npm run pretest && npm exec -c 'node --test api'",
            "npx --no-install oxlint src?",
            "npx --no-install tsc --noEmit?"
        ]
    );
    let generated = json!({ "build:test": "tsc", "test": "npm run build:test && node --test" });
    assert_eq!(of_scripts(generated), ["npm test"]);
    let member = |name: &str| json!({ "name": name, "scripts": { "test": "jest" } }).to_string();
    let files = [
        ("package.json", r#"{ "workspaces": ["*"] }"#),
        ("yarn.lock", ""),
        ("a/package.json", &member("a")),
        ("b/package.json", &member("b")),
    ];
    assert_eq!(commands(&files)[1..], ["yarn workspace a run test", "yarn workspace b run test"]);
}

#[test]
fn a_tested_project_below_the_top_one_is_checked_too() {
    let files =
        [("go.mod", ""), ("queue/go.mod", ""), ("queue/a_test.go", ""), ("tools/go.mod", "")];
    assert_eq!(
        commands(&files),
        [
            "go mod download && { (cd queue && go mod download) || true; }",
            "go test ./...",
            "(cd queue && go test ./...)?"
        ]
    );
}

#[test]
fn a_python_setup_depends_on_the_files_that_it_must_find() {
    let pyproject = "[project]\nname = 'my-shop'\nreadme = 'docs/intro.md'\n[build-system]\nbuild-backend = 'hatchling.build'";
    let inputs = |other: &str| {
        setup_inputs(&tree(&[("pyproject.toml", pyproject), ("uv.lock", ""), (other, "x")]), "")
            .unwrap()
    };
    assert_eq!(inputs("src/my_shop/cart.py"), inputs("notes.md"));
    for needed in ["docs/intro.md", "src/my_shop/__init__.py", "my_shop.py", "LICENSE.md"] {
        assert_ne!(inputs(needed), inputs("notes.md"), "{needed}");
    }
}

#[test]
fn the_suites_and_folders_that_ci_names_are_checked() {
    let scripts = json!({ "workspaces": ["a"], "scripts": { "test": "ava", "test:api": "ava api", "test:slow": "ava slow" } });
    let files = [
        ("package.json", &*scripts.to_string()),
        ("a/package.json", r#"{ "scripts": { "test": "jest" } }"#),
        (CI, "- run: npm run test:api\n- run: npm test --workspaces"),
    ];
    assert_eq!(
        commands(&files)[1..],
        ["npm test", "npm run test --workspaces --if-present", "npm run test:api?"]
    );
    assert_eq!(commands(&[("Cargo.toml", "[package]\n[workspace]")])[1], "cargo test --workspace");
    let typed =
        named(&[("pyproject.toml", "[tool.mypy]"), ("app/a.py", ""), (CI, "- run: mypy app")]);
    assert!(typed.iter().any(|check| check.ends_with("mypy app")), "{typed:?}");
}
