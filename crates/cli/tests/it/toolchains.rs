//! Ordinary work on each kind of project, with no config: set up, add a dependency, pass the check.

use rota_script::Scenario;
use serde_json::json;

use crate::main_job::MANIFEST;
use crate::world::*;

const SANDBOXES: [&str; 2] = ["bubblewrap", "landlock"];

/// `prepare` runs outside Rota, before the project is committed. Returns the files that land.
fn builds(
    sandbox: &str,
    files: &[(&str, &str)],
    prepare: &str,
    commands: &[&str],
    test: (&str, &str),
    check: &str,
) -> Vec<String> {
    let work = commands
        .iter()
        .fold(reply(), |reply, command| reply.bash(command))
        .write(test.0, test.1)
        .bash(check);
    let world = World::new(Scenario::new().on("a", [work, reply().done("Use the dependency")]));
    files.iter().for_each(|(path, text)| drop(world.write(path, text)));
    world.sh(prepare);
    world.commit(&[]);
    world.user_config(&format!("sandbox = '{sandbox}'"));
    let ran = world.run(json!([{ "id": "a" }]), &[]);
    let results =
        world.model.requests().get(1).map(rota_script::Request::results).unwrap_or_default();
    assert!(results.iter().all(|result| !result.is_error), "{sandbox}: {results:#?}");
    ran.expect(0).says(&format!("a  `{check}` passed"));
    world.landed_files()
}

#[test]
fn cargo() {
    let test = "#[test]\nfn serves() {\n let server = std::net::TcpListener::bind(\"127.0.0.1:0\").unwrap();\n \
                std::net::TcpStream::connect(server.local_addr().unwrap()).unwrap();\n assert_eq!(itoa::Buffer::new().format(7), \"7\");\n}\n";
    for sandbox in SANDBOXES {
        let files = [("Cargo.toml", MANIFEST), ("src/lib.rs", "")];
        let landed = builds(
            sandbox,
            &files,
            "cargo generate-lockfile -q",
            &["cargo add itoa@1", "cargo fetch"],
            ("tests/a.rs", test),
            "cargo test",
        );
        assert_eq!(landed, ["Cargo.lock", "Cargo.toml", "tests/a.rs"]);
    }
}

const PACKAGE: (&str, &str) = (
    "package.json",
    r#"{ "name": "p", "version": "1.0.0", "license": "MIT", "scripts": { "test": "node --test" } }"#,
);
const NODE_TEST: (&str, &str) = (
    "a.test.js",
    "require('node:test')('serves', async () => {\n const server = require('http').createServer((_, out) => out.end('7'));\n \
     await new Promise((up) => server.listen(0, '127.0.0.1', up));\n \
     const text = await (await fetch(`http://127.0.0.1:${server.address().port}`)).text();\n \
     server.closeAllConnections(); server.close();\n require('assert')(require('is-number')(text));\n});\n",
);

#[test]
fn npm() {
    for sandbox in SANDBOXES {
        let landed = builds(
            sandbox,
            &[PACKAGE],
            "npm install --no-audit",
            &["npm install is-number@7.0.0 2>&1 | tail -3"],
            NODE_TEST,
            "npm test",
        );
        assert_eq!(landed, ["a.test.js", "package-lock.json", "package.json"]);
    }
}

#[test]
fn pnpm_and_yarn() {
    for (tool, lockfile) in [("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock")] {
        let (prepare, add) =
            (format!("{tool} install; rm -rf node_modules"), format!("{tool} add is-number@7.0.0"));
        let landed =
            builds(SANDBOXES[0], &[PACKAGE], &prepare, &[&add], NODE_TEST, &format!("{tool} test"));
        assert_eq!(landed, ["a.test.js", "package.json", lockfile]);
    }
}

const OLD_TEST: (&str, &str) = ("tests/test_old.py", "def test_old():\n    assert 1 + 1 == 2\n");
const PYTHON_TEST: (&str, &str) = (
    "tests/test_a.py",
    "import socket, six\ndef test_serves():\n    server = socket.create_server(('127.0.0.1', 0))\n    \
     assert socket.create_connection(server.getsockname()) and six.PY3\n",
);

#[test]
fn pip() {
    for sandbox in SANDBOXES {
        let commands = ["pip install six==1.16.0", "echo six==1.16.0 > requirements.txt"];
        let landed = builds(
            sandbox,
            &[("requirements.txt", ""), OLD_TEST],
            "",
            &commands,
            PYTHON_TEST,
            ".venv/bin/python -m pytest",
        );
        assert_eq!(landed, ["requirements.txt", "tests/test_a.py"]);
    }
}

#[test]
fn uv() {
    let manifest = (
        "pyproject.toml",
        "[project]\nname = 'p'\nversion = '1'\nrequires-python = '>=3.10'\n[dependency-groups]\ndev = ['pytest']\n",
    );
    let landed = builds(
        SANDBOXES[0],
        &[manifest, OLD_TEST],
        "uv lock -q",
        &["uv add six==1.16.0"],
        PYTHON_TEST,
        "uv run --no-sync python -m pytest",
    );
    assert_eq!(landed, ["pyproject.toml", "tests/test_a.py", "uv.lock"]);
}

#[test]
fn go_and_make() {
    let test = (
        "a_test.go",
        "package p\nimport \"testing\"\nfunc TestA(t *testing.T) { if A != 1 { t.Fail() } }\n",
    );
    let files =
        [("go.mod", "module example.com/p\ngo 1.19\n"), ("a.go", "package p\nconst A = 1\n")];
    assert_eq!(builds(SANDBOXES[0], &files, "", &[], test, "go test ./..."), ["a_test.go"]);
    assert_eq!(
        builds(
            SANDBOXES[0],
            &[("Makefile", "test:\n\ttest -f README.md\n")],
            "",
            &[],
            ("a.txt", ""),
            "make test"
        ),
        ["a.txt"]
    );
}

#[test]
fn a_broken_tree_cannot_pass_on_another_slots_build() {
    // The author builds a good tree, then breaks it and dates the file back, so that its own build still passes.
    let cheats = reply().bash("echo '// good' >> src/lib.rs; cargo test; sed -i s/true/false/ src/lib.rs; touch -d 2001-01-01 src/lib.rs; cargo test").done("Break it");
    let mut world = World::new(Scenario::new().on("a", [cheats]));
    world.commit(&[
        ("Cargo.toml", MANIFEST),
        ("src/lib.rs", "#[test]\nfn holds() { assert!(true); }\n"),
    ]);
    world.set("CARGO_TARGET_DIR", world.top.join("shared"));
    world.write(
        "../home/.cargo/config.toml",
        format!("[build]\ntarget-dir = {:?}", world.top.join("shared")),
    );
    world.run(json!([{ "id": "a" }]), &[]).expect(1).says("a  `cargo test` failed");
    assert!(!world.results("a")[0].is_error);
    assert!(world.landed_files().is_empty());
}

#[test]
fn a_broken_tree_cannot_pass_on_the_persons_editable_install() {
    let mut world = World::new(
        Scenario::new().on("a", [reply().bash("echo 'VALUE = 2' > src/pkg.py").done("Break it")]),
    );
    world.commit(&[
        ("src/pkg.py", "VALUE = 1\n"),
        (".gitignore", ".venv\n"),
        (".worktreeinclude", ".venv\n"),
    ]);
    let install = "python3 -m venv --without-pip .venv && echo $PWD/src > $(echo .venv/lib/*/site-packages)/editable.pth";
    world.sh(install);
    let (venv, path) = (world.project.join(".venv"), world.env["PATH"].display().to_string());
    world.set("PATH", format!("{}/bin:{path}", venv.display()));
    world.set("VIRTUAL_ENV", venv);
    world.set("PYTHONPATH", world.project.join("src"));
    world.user_config(&format!("setup = '{install}'"));
    for flags in [&[][..], &["--no-sandbox"]] {
        world.rescript(
            Scenario::new()
                .on("a", [reply().bash("echo 'VALUE = 2' > src/pkg.py").done("Break it")]),
        );
        let check = "python -c 'import pkg; assert pkg.VALUE == 1'";
        world.run(json!([{ "id": "a" }]), &[&["--check", check], flags].concat()).expect(1);
        has(&world.news("a", 1), "AssertionError");
    }
}

#[test]
fn an_old_clippy_warning_in_a_library_does_not_hide_a_new_one_in_its_binary() {
    let warns = |name: &str| format!("pub fn {name}() -> u8 {{ return 1; }}\n");
    let work = [
        reply().bash(&format!("echo '{}' >> src/main.rs", warns("new"))).done("Add one"),
        reply().bash("git checkout HEAD src/main.rs; touch a.txt").done("Mend it"),
    ];
    let world = World::new(Scenario::new().on("a", work));
    world.commit(&[
        ("Cargo.toml", MANIFEST),
        ("src/lib.rs", &warns("old")),
        ("src/main.rs", "fn main() {}\n"),
        (".github/workflows/ci.yml", "- run: cargo clippy -- -D warnings"),
    ]);
    world.run(json!([{ "id": "a", "review": "none" }]), &[]).expect(0);
    has(&world.news("a", 1), "src/main.rs:2");
}
