//! Python, with uv or pip.

use super::{Ecosystem, Manifests, file_name, found};
use crate::detect::{Detected, Files};

pub(super) const PYTHON: Ecosystem = Ecosystem {
    manifests: &[
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "requirements.txt",
        "requirements-dev.txt",
    ],
    lockfiles: &["uv.lock", "poetry.lock", "pdm.lock"],
    // A package cannot be installed without the README and licence that its manifest names.
    settings: &[
        "uv.toml",
        ".python-version",
        ".pre-commit-config.yaml",
        "README.md",
        "README.rst",
        "LICENSE",
        "LICENSE.txt",
    ],
    installed: &[".venv", "venv", "__pycache__", ".tox", ".nox"],
    output: &[
        ".pytest_cache",
        ".mypy_cache",
        ".ruff_cache",
        ".hypothesis",
        ".coverage",
        "htmlcov",
        "*.egg-info",
        "*.pyc",
        "_version.py",
    ],
    caches: &[("PIP_CACHE_DIR", "pip"), ("UV_CACHE_DIR", "uv")],
    unpacked: &["uv/archive-v0"],
    detect,
    reads_only_manifests,
};

/// An editable install by one of these only points at the sources.
const PLAIN_BACKENDS: [&str; 3] = ["flit_core.buildapi", "hatchling.build", "uv_build"];

pub(crate) fn is_requirements(path: &str) -> bool {
    path.contains("requirements") && path.ends_with(".txt")
}

fn detect(files: &dyn Files) -> Option<Detected> {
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

fn reads_only_manifests(manifests: &Manifests) -> bool {
    manifests.iter().all(|(path, text)| match file_name(path) {
        "setup.py" | "setup.cfg" => false,
        "pyproject.toml" => builds_nothing(text),
        "uv.lock" => !text.contains("directory = ") && !text.contains("path = "),
        _ if is_requirements(path) => text.lines().all(names_no_local_file),
        _ => true,
    })
}

fn builds_nothing(pyproject: &str) -> bool {
    let table: toml::Table = pyproject.parse().unwrap_or_default();
    let Some(project) = table.get("project") else { return !table.contains_key("build-system") };
    let backend =
        table.get("build-system").and_then(|system| system.get("build-backend")?.as_str());
    backend.is_some_and(|backend| PLAIN_BACKENDS.contains(&backend))
        && project.get("dynamic").is_none()
        && ["hooks", "force-include", "file:"].iter().all(|word| !pyproject.contains(word))
}

fn names_no_local_file(requirement: &str) -> bool {
    let line = requirement.split('#').next().unwrap_or_default().trim();
    match line.strip_prefix("-r ") {
        Some(list) => is_requirements(list),
        None => line.starts_with("--hash") || !(line.starts_with(['-', '.']) || line.contains('/')),
    }
}
