//! Python, with uv, Poetry, PDM or pip. The settings of Hatch and tox say what pip installs.

mod environments;
mod ini;
mod nox;
mod tox;

use serde_json::Value;

use self::environments::{Environment, Environments};
use super::{Ecosystem, Manifests, file_name};
use crate::check::{Check, Commands};
use crate::detect::{Folder, Syntax, quoted};

pub(super) const PYTHON: Ecosystem = Ecosystem {
    name: "Python",
    nests: false,
    stands_alone: false,
    manifests: &[
        "manage.py",
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "requirements.txt",
        "requirements-dev.txt",
        "tox.ini",
        "tox.toml",
        "noxfile.py",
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
    caches: &[
        ("PIP_CACHE_DIR", "pip"),
        ("UV_CACHE_DIR", "uv"),
        ("UV_PYTHON_INSTALL_DIR", "uv-python"),
        ("POETRY_CACHE_DIR", "poetry"),
        ("PDM_CACHE_DIR", "pdm"),
    ],
    archives: &["pip", "uv", "pdm"],
    unpacked: &["uv/archive-v0"],
    ignored: &[
        ".venv/",
        ".tox/",
        ".nox/",
        "__pycache__/",
        "*.egg-info/",
        ".pytest_cache/",
        ".mypy_cache/",
        ".ruff_cache/",
    ],
    programs: &[
        ("python3", "install Python 3"),
        ("uv", "run `pipx install uv`"),
        ("poetry", "run `pipx install poetry`"),
        ("pdm", "run `pipx install pdm`"),
    ],
    test_runners: &["pytest", "unittest", "manage.py test", "runtests.py"],
    detect,
    reads_only_manifests,
};

/// An editable install by one of these only points at the sources.
const PLAIN_BACKENDS: [&str; 3] = ["flit_core.buildapi", "hatchling.build", "uv_build"];

pub(crate) fn is_requirements(path: &str) -> bool {
    path.contains("requirements") && path.ends_with(".txt")
}

const VENV: &str = "python3 -m venv";

/// The files of tox and nox.
const RUNNER_FILES: [&str; 3] = ["tox.ini", "tox.toml", "noxfile.py"];

/// The words in the names of extras, groups and lists that checks need.
const FOR_CHECKS: [&str; 9] =
    ["dev", "test", "lint", "typing", "type", "mypy", "check", "style", "local"];

/// Extras with these words in their names are large, or not for the code.
const NOT_FOR_CHECKS: [&str; 8] =
    ["doc", "gpu", "cuda", "rocm", "torch", "bench", "release", "example"];

/// A project's manifests, read once.
struct Project<'a> {
    folder: &'a Folder<'a>,
    pyproject: Value,
    /// The text of its manifests and its CI, in which a tool is looked for by name.
    evidence: String,
}

fn detect(folder: &Folder<'_>) -> Commands {
    let lists =
        folder.paths().filter(|path| is_requirements(path) && path.matches('/').count() < 2);
    let files =
        ["pyproject.toml", "setup.py", "setup.cfg"].into_iter().chain(RUNNER_FILES).chain(lists);
    let evidence = files.map(|path| folder.text(path) + "\n").collect::<String>() + folder.ci();
    let project = Project { folder, pyproject: folder.toml("pyproject.toml"), evidence };
    let mut environments = Environments::of(folder);
    if environments.is_empty() && !project.is_more_than_settings() {
        return Commands::default();
    }
    // The conventions run pytest with every extra, where an environment may have only some.
    if project.depends_on("pytest") {
        environments.leave_out_plain_pytest();
    }
    // With this setting, a plain `ruff check` rewrites files and then passes.
    let own = folder.parse(&[".ruff.toml", "ruff.toml"], Syntax::Toml);
    if own["fix"] == true || project.pyproject["tool"]["ruff"]["fix"] == true {
        environments.leave_out("ruff check");
    }
    let mut tools = project.tools();
    let packages = tools.iter().map(|(_, package, _)| *package);
    let mut wanted: Vec<&str> = packages.chain(environments.program()).collect();
    wanted.retain(|package| !package.is_empty());
    wanted.dedup();
    tools.retain(|(check, _, command)| !environments.cover(check, command));

    let uv_root =
        [folder.clone()].into_iter().chain(folder.outer().map(|(outer, _)| outer)).find(|root| {
            root.has("uv.lock")
                && (root.path() == folder.path()
                    || root.text("pyproject.toml").contains("tool.uv.workspace"))
        });
    let runner = environments.program();
    let (mut setup, run) = match uv_root {
        Some(root) => {
            // uv makes `.venv` by itself, at the top of its workspace.
            let runner = runner.filter(|_| root.path() == folder.path());
            let link =
                runner.map(|runner| linked_venv("uv venv --allow-existing", runner) + " && ");
            (
                link.unwrap_or_default() + &project.uv(&root.text("uv.lock"), &wanted),
                "uv run --no-sync ",
            )
        }
        None => {
            let venv = runner.map_or(format!("{VENV} .venv"), |runner| linked_venv(VENV, runner));
            (venv + &project.in_venv(&wanted), ".venv/bin/")
        }
    };
    // With hashed names for static files, Django renders no page until they have been collected.
    let mut settings =
        folder.paths().filter(|path| path.contains("settings") && path.ends_with(".py"));
    if folder.has("manage.py")
        && settings.any(|path| folder.text(path).contains("ManifestStaticFilesStorage"))
    {
        setup += &format!(" && {run}python manage.py collectstatic --noinput");
    }
    let checks =
        tools.into_iter().map(|(name, _, command)| Check::named(name, format!("{run}{command}")));
    let mut commands = Commands::new(setup, checks.chain(environments.checks(run)).collect());
    environments.setup(run).into_iter().for_each(|step| commands.add_setup(Some(step)));
    commands
}

/// Makes `.venv` as a link into the folder of tox or nox. A linter that they run on the whole
/// project may know to pass over only that folder.
fn linked_venv(make: &str, runner: &str) -> String {
    format!("{make} .{runner}/.venv && ln -sfn .{runner}/.venv .venv")
}

fn keys(table: &Value) -> Vec<&str> {
    table.as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect()
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn is_for_checks(name: &str) -> bool {
    FOR_CHECKS.iter().any(|word| name.contains(word)) && is_of_use(name)
}

fn is_of_use(name: &str) -> bool {
    NOT_FOR_CHECKS.iter().all(|word| !name.contains(word))
}

impl Project<'_> {
    /// Settings for a linter do not make a Python project.
    fn is_more_than_settings(&self) -> bool {
        let is_manifest = |name: &str| PYTHON.is_manifest(name) && !RUNNER_FILES.contains(&name);
        self.folder.names().any(is_manifest)
            && (self.folder.paths().any(|path| path.ends_with(".py"))
                || !self.pyproject["project"].is_null()
                || !self.lists().is_empty()
                || !self.pyproject["tool"]["poetry"].is_null())
    }

    /// Whether the project lists the package anywhere but in the files of tox and nox.
    fn depends_on(&self, package: &str) -> bool {
        let tool = &self.pyproject["tool"];
        let tables = [&self.pyproject["project"], &self.pyproject["dependency-groups"]]
            .into_iter()
            .chain(["poetry", "pdm", "uv", "hatch"].map(|name| &tool[name]));
        let files = self.lists().into_iter().chain(["setup.py"]).map(|path| self.folder.text(path));
        let config = self.folder.text("setup.cfg");
        let extras =
            ini::entries(&config, "options.extras_require").into_iter().map(|(_, list)| list);
        tables.map(Value::to_string).chain(files).chain(extras).any(|text| text.contains(package))
    }

    /// The name of each check, the package that it needs, and its command.
    fn tools(&self) -> Vec<(&'static str, &'static str, String)> {
        let (folder, tool) = (self.folder, &self.pyproject["tool"]);
        let mentions = |text: &str| self.evidence.contains(text);
        let is_test = |path: &str| {
            let name = file_name(path);
            let is_named =
                name.starts_with("test") || name.ends_with("_test.py") || name == "conftest.py";
            is_named && name.ends_with(".py")
        };
        let mut tools = Vec::new();
        if folder.has("manage.py") && !mentions("pytest") {
            tools.push(("tests", "", "python manage.py test".to_owned()));
        } else if folder.has("tests.py") && !mentions("pytest") {
            tools.push(("tests", "pytest", "python -m pytest tests.py".to_owned()));
        } else if mentions("pytest")
            || folder.has_any(&["pytest.ini"])
            || folder.has_folder("tests")
            || folder.paths().any(is_test)
        {
            tools.push(("tests", "pytest", "python -m pytest".to_owned()));
        }
        if tool["ruff"].is_object()
            || folder.has_any(&["ruff.toml", ".ruff.toml"])
            || mentions("ruff check")
        {
            tools.push(("lint", "ruff", "ruff check --no-fix .".to_owned()));
        } else if folder.has(".flake8") || mentions("[flake8]") {
            tools.push(("lint", "flake8", "flake8 --extend-exclude .venv".to_owned()));
        }
        if mentions("ruff format") || mentions("ruff-format") {
            tools.push(("format", "ruff", "ruff format --check .".to_owned()));
        } else if tool["black"].is_object()
            || mentions("psf/black")
            || mentions("black --check")
            || mentions("black . --check")
        {
            tools.push(("format", "black", "black --check .".to_owned()));
        }
        if tool["mypy"].is_object()
            || folder.has_any(&["mypy.ini", ".mypy.ini"])
            || mentions("[mypy]")
        {
            tools.push(("types", "mypy", format!("mypy{}", self.typed_folders())));
        }
        tools
    }

    /// The arguments of mypy: none if its settings name the files, or else the package, or the folders that CI gives it.
    fn typed_folders(&self) -> String {
        let mypy = &self.pyproject["tool"]["mypy"];
        let package =
            self.pyproject["project"]["name"].as_str().unwrap_or_default().replace('-', "_");
        if !mypy["files"].is_null()
            || !mypy["packages"].is_null()
            || self.folder.text("mypy.ini").contains("\nfiles")
        {
            return String::new();
        }
        if let Some(own) = ["src", &package].into_iter().find(|name| self.folder.has_folder(name)) {
            return format!(" {}", quoted(own));
        }
        let is_folder = |word: &str| self.folder.has_folder(word.trim_end_matches('/'));
        let calls = self.folder.ci().lines().filter_map(|line| line.split_once(" mypy "));
        let mut arguments =
            calls.map(|(_, rest)| rest.split_whitespace().filter(|word| *word != "--strict"));
        match arguments.find(|words| words.clone().all(is_folder) && words.clone().next().is_some())
        {
            Some(folders) => folders.map(|name| format!(" {}", quoted(name))).collect(),
            None => " .".to_owned(),
        }
    }

    fn uv(&self, lock: &str, wanted: &[&str]) -> String {
        let mut setup = "uv sync --frozen".to_owned();
        let uv = &self.pyproject["tool"]["uv"];
        if uv["workspace"].is_object() {
            setup += " --all-packages";
        }
        if uv["conflicts"].is_null() {
            setup += " --all-extras";
            let groups = keys(&self.pyproject["dependency-groups"]).into_iter();
            for group in groups.filter(|group| is_for_checks(group) && *group != "dev") {
                setup += &format!(" --group {}", quoted(group));
            }
        }
        match unlocked(wanted, lock) {
            Some(packages) => format!("{setup} && uv pip install {packages}"),
            None => setup,
        }
    }

    /// The steps that follow the making of `.venv`. Poetry and PDM take up a `.venv` that they find in the project.
    fn in_venv(&self, wanted: &[&str]) -> String {
        let (folder, tool) = (self.folder, &self.pyproject["tool"]);
        let uses_poetry = folder.has("poetry.lock")
            || tool["poetry"]["dependencies"].is_object()
            || tool["poetry"]["group"].is_object();
        let (install, lock) = if uses_poetry {
            let groups = tool["poetry"]["group"].as_object().into_iter().flatten();
            let optional =
                groups.filter(|(name, group)| group["optional"] == true && is_for_checks(name));
            let with: String =
                optional.map(|(name, _)| format!(" --with {}", quoted(name))).collect();
            (format!("poetry install --all-extras{with}"), folder.text("poetry.lock"))
        } else if folder.has("pdm.lock") {
            ("pdm sync --group :all".to_owned(), folder.text("pdm.lock"))
        } else {
            return self.pip(wanted);
        };
        match unlocked(wanted, &lock) {
            Some(packages) => format!(" && {install} && .venv/bin/pip install {packages}"),
            None => format!(" && {install}"),
        }
    }

    /// The requirements files for running and checking the project.
    fn lists(&self) -> Vec<&str> {
        let is_wanted = |path: &&str| {
            let is_main = ["requirements.txt", "requirements/base.txt"].contains(path);
            let is_here = !path.contains('/')
                || path.starts_with("requirements/")
                || path.starts_with("test");
            is_requirements(path)
                && is_here
                && path.matches('/').count() < 2
                && (is_main || is_for_checks(path))
        };
        let mut lists: Vec<&str> = self.folder.paths().filter(is_wanted).collect();
        // Lists that are compiled one by one can pin different versions. That for development has the others.
        if lists.iter().filter(|list| list.starts_with("requirements/")).count() > 2 {
            let best = ["requirements/dev.txt", "requirements/tests.txt", "requirements/test.txt"]
                .into_iter()
                .find(|list| lists.contains(list));
            lists.retain(|list| {
                best.is_none_or(|best| *list == best) || !list.starts_with("requirements/")
            });
        }
        lists.sort_by_key(|list| *list != "requirements.txt");
        lists
    }

    fn pip(&self, wanted: &[&str]) -> String {
        let mut packages: Vec<String> =
            self.lists().iter().map(|list| format!("-r {}", quoted(list))).collect();
        let (mut for_checks, mut others): (Vec<_>, Vec<_>) =
            self.extras().into_iter().partition(|extra| is_for_checks(extra));
        others.retain(|extra| is_of_use(extra));
        for_checks.dedup();
        let editable = |extras: &[String]| match extras {
            [] => "-e .".to_owned(),
            _ => format!("-e {}", quoted(&format!(".[{}]", extras.join(",")))),
        };
        let is_package =
            self.pyproject["build-system"].is_object() || self.pyproject["project"].is_object();
        if is_package || self.folder.has("setup.py") {
            packages.push(editable(&for_checks));
        }
        for package in
            self.development_packages().iter().map(String::as_str).chain(wanted.iter().copied())
        {
            if !package.starts_with('-') && !packages.contains(&quoted(package)) {
                packages.push(quoted(package));
            }
        }
        let mut setup = String::new();
        if !packages.is_empty() {
            setup += &format!(" && .venv/bin/pip install {}", packages.join(" "));
        }
        // An extra may need a system library. Without it, its tests are skipped, and Rota says so.
        for extra in others {
            setup += &format!(" && {{ .venv/bin/pip install {} || true; }}", editable(&[extra]));
        }
        setup
    }

    fn extras(&self) -> Vec<String> {
        let mut extras: Vec<String> = keys(&self.pyproject["project"]["optional-dependencies"])
            .into_iter()
            .map(str::to_owned)
            .collect();
        let config = self.folder.text("setup.cfg");
        let declared = ini::entries(&config, "options.extras_require");
        extras.extend(declared.into_iter().map(|(name, _)| name.to_owned()));
        // `setup.py` is a program, so only the usual names are looked for.
        let program = self.folder.text("setup.py");
        for name in ["dev", "test", "tests", "testing"] {
            if program.contains("extras_require")
                && [format!("\"{name}\":"), format!("'{name}':")]
                    .iter()
                    .any(|key| program.contains(key))
            {
                extras.push(name.to_owned());
            }
        }
        extras
    }

    /// What dependency groups, Hatch's environments and tox list. An old pip cannot read any of them.
    fn development_packages(&self) -> Vec<String> {
        let tool = &self.pyproject["tool"];
        let mut packages: Vec<&str> = strings(&tool["uv"]["dev-dependencies"]).collect();
        for groups in [&self.pyproject["dependency-groups"], &tool["pdm"]["dev-dependencies"]] {
            let mut names: Vec<&str> =
                keys(groups).into_iter().filter(|name| is_for_checks(name)).collect();
            let mut next = 0;
            while let Some(name) = names.get(next).copied() {
                packages.extend(strings(&groups[name]));
                let included = groups[name]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(|entry| entry["include-group"].as_str());
                let new: Vec<&str> = included.filter(|name| !names.contains(name)).collect();
                names.extend(new);
                next += 1;
            }
        }
        let environments = &tool["hatch"]["envs"];
        for name in
            keys(environments).into_iter().filter(|name| *name == "default" || is_for_checks(name))
        {
            packages.extend(
                ["dependencies", "extra-dependencies"]
                    .iter()
                    .flat_map(|key| strings(&environments[name][key])),
            );
        }
        let listed =
            ini::value(&self.folder.text("tox.ini"), "testenv", "deps").unwrap_or_default();
        // A line with a condition or a substitution is for only some of tox's environments.
        packages.extend(listed.lines().filter(|line| !line.contains([':', '{', '#'])));
        packages.into_iter().map(str::to_owned).collect()
    }
}

/// Those of the `wanted` packages that a lockfile lacks.
fn unlocked(wanted: &[&str], lock: &str) -> Option<String> {
    let mut missing = wanted.to_vec();
    missing.retain(|package| !lock.contains(&format!("name = \"{package}\"")));
    (!missing.is_empty()).then(|| missing.join(" "))
}

fn reads_only_manifests(manifests: &Manifests) -> bool {
    let toml = |text: &str| Syntax::Toml.parse(text).unwrap_or_default();
    let copy_nothing = |all: Vec<Environment>| all.iter().all(|it| !it.copies_project);
    manifests.iter().all(|(path, text)| match file_name(path) {
        "setup.py" | "setup.cfg" | "manage.py" | "noxfile.py" => false,
        "tox.ini" => copy_nothing(tox::of_ini(text)),
        "tox.toml" => copy_nothing(tox::of_toml(&toml(text))),
        "pyproject.toml" => {
            let pyproject = toml(text);
            builds_nothing(&pyproject, text)
                && copy_nothing(tox::of_toml(&pyproject["tool"]["tox"]))
        }
        "poetry.lock" | "pdm.lock" => false,
        "uv.lock" => !text.contains("directory = ") && !text.contains("path = "),
        _ if is_requirements(path) => text.lines().all(names_no_local_file),
        _ => true,
    })
}

fn builds_nothing(pyproject: &Value, text: &str) -> bool {
    let system = &pyproject["build-system"];
    let Some(project) = pyproject.get("project") else { return system.is_null() };
    system["build-backend"].as_str().is_some_and(|backend| PLAIN_BACKENDS.contains(&backend))
        && project.get("dynamic").is_none()
        && ["hooks", "force-include", "file:"].iter().all(|word| !text.contains(word))
}

fn names_no_local_file(requirement: &str) -> bool {
    let line = requirement.split('#').next().unwrap_or_default().trim();
    match line.strip_prefix("-r ") {
        Some(list) => is_requirements(list),
        None => line.starts_with("--hash") || !(line.starts_with(['-', '.']) || line.contains('/')),
    }
}
