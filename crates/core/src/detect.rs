//! Works out a project's `setup` and `check` from its files.

use crate::ecosystem::{ECOSYSTEMS, Manifests};

/// What a project of a known kind needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Detected {
    pub setup: Option<String>,
    pub check: Option<String>,
    /// Ignore patterns for what its tools generate.
    pub outputs: Vec<&'static str>,
}

const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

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
    ECOSYSTEMS.iter().flat_map(|ecosystem| ecosystem.manifests).any(|name| files.exists(name))
}

/// A project of several kinds gets the commands of each.
pub fn detect(files: &dyn Files) -> Detected {
    let kinds: Vec<Detected> =
        ECOSYSTEMS.iter().filter_map(|ecosystem| (ecosystem.detect)(files)).collect();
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

/// The `manifests` that `setup` reads, if it is known to read nothing else. That is never known of
/// a command that a person wrote.
pub fn setup_inputs(setup: &str, files: &dyn Files, mut manifests: Manifests) -> Option<Manifests> {
    let present: Vec<_> =
        ECOSYSTEMS.iter().filter(|ecosystem| (ecosystem.detect)(files).is_some()).collect();
    manifests.retain(|path, _| present.iter().any(|ecosystem| ecosystem.reads(path)));
    let is_known = detect(files).setup.as_deref() == Some(setup)
        && present.iter().all(|ecosystem| (ecosystem.reads_only_manifests)(&manifests));
    is_known.then_some(manifests)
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
            let manifests: Manifests =
                files.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
            let (names, texts) = manifests.clone().into_iter().unzip();
            let folder = Folder(names, texts);
            let setup = detect(&folder).setup.unwrap();
            assert_eq!(
                setup_inputs(&setup, &folder, manifests.clone()).is_some(),
                expected,
                "{files:?}"
            );
            assert_eq!(setup_inputs("make generated", &folder, manifests), None);
        }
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
