//! Works out a project's `setup` and `check` from its files.

/// What a project of a known kind needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Detected {
    pub setup: Option<String>,
    pub check: Option<String>,
    /// Ignore patterns for what its tools generate.
    pub outputs: Vec<&'static str>,
}

/// Each kind's manifests, and the lockfiles that change with them.
pub const MANIFESTS: [(&[&str], &[&str]); 6] = [
    (&["Cargo.toml"], &["Cargo.lock"]),
    (
        &["package.json"],
        &["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"],
    ),
    (
        &["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "requirements-dev.txt"],
        &["uv.lock", "poetry.lock", "pdm.lock"],
    ),
    (&["go.mod"], &["go.sum"]),
    (&["Gemfile"], &["Gemfile.lock"]),
    (&["composer.json"], &["composer.lock"]),
];

const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

pub fn is_lockfile(path: &str) -> bool {
    MANIFESTS.iter().any(|(_, locks)| locks.contains(&path.rsplit('/').next().unwrap_or(path)))
}

pub(crate) fn is_requirements(path: &str) -> bool {
    path.contains("requirements") && path.ends_with(".txt")
}

/// Whether a change to the file at `path` means that setup must run again.
pub fn affects_setup(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    MANIFESTS.iter().any(|(manifests, locks)| manifests.contains(&name) || locks.contains(&name))
        || is_requirements(path)
        || ["pnpm-workspace.yaml", "go.work", ".pre-commit-config.yaml"].contains(&name)
}

/// The ignore patterns for `outputs`, for a project in `folder` of its repository.
pub fn ignore_patterns(outputs: &[&str], folder: &str) -> Vec<String> {
    let anchor = |output: &&str| {
        if output.starts_with('/') && !folder.is_empty() {
            format!("/{folder}{output}")
        } else {
            (*output).to_owned()
        }
    };
    outputs.iter().map(anchor).collect()
}

/// The project's folder, as detection sees it.
pub trait Files {
    fn names(&self) -> &[String];

    /// A file's text; empty if there is none.
    fn text(&self, name: &str) -> String;

    fn exists(&self, name: &str) -> bool {
        self.names().iter().any(|other| other == name)
    }
}

/// Whether the folder is the top of a project of any known kind.
pub fn is_project(files: &dyn Files) -> bool {
    MANIFESTS.iter().flat_map(|(manifests, _)| *manifests).any(|name| files.exists(name))
}

/// A project of several kinds gets the commands of each.
pub fn detect(files: &dyn Files) -> Detected {
    let kinds: Vec<Detected> =
        [cargo, node, python, go].iter().filter_map(|kind| kind(files)).collect();
    let join = |part: fn(&Detected) -> Option<&str>| {
        let commands: Vec<&str> = kinds.iter().filter_map(part).collect();
        (!commands.is_empty()).then(|| commands.join(" && "))
    };
    Detected {
        setup: join(|kind| kind.setup.as_deref()),
        check: join(|kind| kind.check.as_deref()).or_else(|| make(files)),
        outputs: kinds.iter().flat_map(|kind| kind.outputs.clone()).collect(),
    }
}

fn found(setup: &str, check: Option<&str>, outputs: &[&'static str]) -> Detected {
    Detected {
        setup: Some(setup.to_owned()),
        check: check.map(str::to_owned),
        outputs: outputs.to_vec(),
    }
}

fn cargo(files: &dyn Files) -> Option<Detected> {
    // With a root package, plain `cargo test` leaves the other members out.
    let manifest = files.text("Cargo.toml");
    let has_members = manifest.contains("[workspace]")
        && manifest.contains("[package]")
        && manifest.contains("members");
    let check = if has_members { "cargo test --workspace" } else { "cargo test" };
    files.exists("Cargo.toml").then(|| found("cargo fetch", Some(check), &["/target/"]))
}

fn node(files: &dyn Files) -> Option<Detected> {
    if !files.exists("package.json") {
        return None;
    }
    let manifest: serde_json::Value =
        serde_json::from_str(&files.text("package.json")).unwrap_or_default();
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

fn python(files: &dyn Files) -> Option<Detected> {
    const OUTPUTS: [&str; 4] = [".venv/", "__pycache__/", "*.egg-info/", ".pytest_cache/"];
    let pyproject: toml::Table = files.text("pyproject.toml").parse().unwrap_or_default();
    let is_test = |name: &String| {
        ["tests", "test", "pytest.ini", "conftest.py"].contains(&name.as_str())
            || (name.starts_with("test_") && name.ends_with(".py"))
            || name.ends_with("_test.py")
    };
    let mentions_pytest = files.text("pyproject.toml").contains("pytest");
    let has_tests = mentions_pytest || files.names().iter().any(is_test);

    if files.exists("uv.lock") {
        let extra = if has_tests && !files.text("uv.lock").contains("name = \"pytest\"") {
            " && uv pip install pytest"
        } else {
            ""
        };
        let setup = format!("uv sync --frozen --all-extras{extra}");
        return Some(found(
            &setup,
            has_tests.then_some("uv run --no-sync python -m pytest"),
            &OUTPUTS,
        ));
    }
    let mut packages = Vec::new();
    for list in ["requirements.txt", "requirements-dev.txt", "requirements-test.txt"] {
        if files.exists(list) {
            packages.push(format!("-r {list}"));
        }
    }
    if files.exists("setup.py")
        || ["project", "build-system"].iter().any(|t| pyproject.contains_key(*t))
    {
        let declared =
            pyproject.get("project").and_then(|project| project.get("optional-dependencies"));
        let extras = ["dev", "test", "tests"]
            .into_iter()
            .filter(|extra| declared.is_some_and(|d| d.get(extra).is_some()));
        packages.push(match extras.collect::<Vec<_>>().join(",").as_str() {
            "" => "-e .".to_owned(),
            extras => format!("-e '.[{extras}]'"),
        });
    }
    if packages.is_empty() && !files.exists("pyproject.toml") {
        return None;
    }
    if has_tests {
        packages.push("pytest".to_owned());
    }
    let mut setup = "python3 -m venv .venv".to_owned();
    if !packages.is_empty() {
        setup.push_str(&format!(" && .venv/bin/pip install {}", packages.join(" ")));
    }
    Some(found(&setup, has_tests.then_some(".venv/bin/python -m pytest"), &OUTPUTS))
}

fn go(files: &dyn Files) -> Option<Detected> {
    files.exists("go.mod").then(|| found("go mod download", Some("go test ./..."), &[]))
}

fn make(files: &dyn Files) -> Option<String> {
    let makefile = files.text(MAKEFILES.iter().find(|name| files.exists(name))?);
    let has_target = |target: &&str| {
        let mut rules = makefile
            .lines()
            .filter(|line| !line.starts_with('\t'))
            .filter_map(|line| line.split_once(':'));
        rules.any(|(targets, rest)| {
            !rest.starts_with('=') && targets.split_whitespace().any(|t| t == *target)
        })
    };
    ["test", "check"].into_iter().find(has_target).map(|target| format!("make {target}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Folder(Vec<String>, Vec<String>);

    impl Files for Folder {
        fn names(&self) -> &[String] {
            &self.0
        }

        fn text(&self, name: &str) -> String {
            self.0
                .iter()
                .position(|other| other == name)
                .map(|index| self.1[index].clone())
                .unwrap_or_default()
        }
    }

    fn commands(files: &[(&str, &str)]) -> (String, String) {
        let (names, texts) =
            files.iter().map(|(name, text)| (name.to_string(), text.to_string())).unzip();
        let detected = detect(&Folder(names, texts));
        (detected.setup.unwrap_or_default(), detected.check.unwrap_or_default())
    }

    #[test]
    fn a_placeholder_test_script_is_no_check() {
        let manifest = r#"{"scripts":{"test":"echo \"Error: no test specified\" && exit 1"}}"#;
        assert_eq!(
            commands(&[("package.json", manifest), ("package-lock.json", "")]),
            ("npm ci".into(), String::new())
        );
    }

    #[test]
    fn several_kinds_add_up_and_make_comes_last() {
        let files = [("Cargo.toml", ""), ("go.mod", ""), ("Makefile", "test:\n\ttrue")];
        assert_eq!(commands(&files).1, "cargo test && go test ./...");
        assert_eq!(
            commands(&[("Makefile", ".PHONY: test\ntest := 1\nall check: x\n")]).1,
            "make check"
        );
        assert_eq!(commands(&[("README.md", "")]), (String::new(), String::new()));
    }

    #[test]
    fn python_extras_are_installed() {
        let files = [("pyproject.toml", "[project.optional-dependencies]\ntest = ['pytest']")];
        assert_eq!(
            commands(&files).0,
            "python3 -m venv .venv && .venv/bin/pip install -e '.[test]' pytest"
        );
    }
}
