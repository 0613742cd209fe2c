//! What two tasks have added to one file is merged, where its kind allows that.

use crate::project::Project;

/// The merged file, or `None` for a conflict.
fn merged(path: &str, [base, ours, theirs]: [&str; 3]) -> Option<String> {
    let write = |text: &str| format!("printf '%s' '{text}' > {path}");
    let project = Project::new(&write(base));
    let work = project.work(None, &write(theirs));
    project.land("first", &write(ours));
    let merge = project.repo.merge_work(&project.repo.tip().unwrap(), &work.commit).unwrap();
    let text = String::from_utf8(project.repo.read(&merge.tree, path.as_ref()).unwrap()).unwrap();
    merge.conflicts.is_empty().then_some(text)
}

#[test]
fn additions_are_kept_from_both_sides() {
    let cases = [
        (
            "CHANGELOG.md",
            [
                "# Log\n\n## 1\n",
                "# Log\n\n## Next\n\n- a\n\n## 1\n",
                "# Log\n\n## Next\n\n- b\n\n## 1\n",
            ],
            "# Log\n\n## Next\n\n- a\n- b\n\n## 1\n",
        ),
        (
            "CHANGES.rst",
            ["- old\r\n", "- a\r\n- old\r\n", "- b\r\n- old\r\n"],
            "- a\r\n- b\r\n- old\r\n",
        ),
        (
            "CHANGELOG.md",
            ["### Added\n", "### Added\n- a\n\n### Removed\n- c\n", "### Added\n- b\n"],
            "### Added\n- a\n- b\n\n### Removed\n- c\n",
        ),
        (
            "pyproject.toml",
            ["[main]\n", "[main]\na = 1\n\n[dev]\nc = 1\n", "[main]\nb = 1\n\n[docs]\nd = 1\n"],
            "[main]\na = 1\nb = 1\n\n[dev]\nc = 1\n\n[docs]\nd = 1\n",
        ),
        (
            "CHANGELOG.md",
            ["**Added**\n", "**Added**\n- a\n\n**Removed**\n- c\n", "**Added**\n- b\n"],
            "**Added**\n- a\n- b\n\n**Removed**\n- c\n",
        ),
        (
            "CHANGES.rst",
            ["- x\n", "- x\n\nAdded\n-----\n- a\n", "- x\n\nFixed\n-----\n- b\n"],
            "- x\n\nAdded\n-----\n- a\n\nFixed\n-----\n- b\n",
        ),
        ("CHANGELOG.md", ["- old", "- old\n- a", "- old\n- b"], "- old\n- a\n- b\n"),
        (
            "index.js",
            ["", "import z;\nimport b;\n", "import a;\n"],
            "import z;\nimport b;\nimport a;\n",
        ),
        (
            "mod.rs",
            ["mod a;\n", "mod a;\npub mod c;\n", "mod a;\nmod b;\n"],
            "mod a;\nmod b;\npub mod c;\n",
        ),
        (
            "Cargo.toml",
            ["[dependencies]\n", "[dependencies]\na = \"1\"\n", "[dependencies]\nb = \"1\"\n"],
            "[dependencies]\na = \"1\"\nb = \"1\"\n",
        ),
        (
            "package.json",
            [
                "{\n  \"a\": 1\n}\n",
                "{\n  \"a\": 1,\n  \"c\": 1\n}\n",
                "{\n  \"a\": 1,\n  \"b\": 1\n}\n",
            ],
            "{\n  \"a\": 1,\n  \"b\": 1,\n  \"c\": 1\n}\n",
        ),
    ];
    for (path, versions, expected) in cases {
        assert_eq!(merged(path, versions).as_deref(), Some(expected), "{path}");
    }
}

#[test]
fn anything_else_is_a_conflict() {
    let cases = [
        ("notes.md", ["x\n", "x\na\n", "x\nb\n"]),
        ("CHANGELOG.md", ["- old\n", "- one\n", "- other\n"]),
        ("CHANGELOG.md", ["- x\n", "- x\n## 0.9\n- a\n", "- x\n### Fixed\n- b\n"]),
        ("lib.rs", ["mod a;\n", "mod a;\nfn one() {}\n", "mod a;\nfn other() {}\n"]),
        (
            "Cargo.toml",
            ["[dependencies]\n", "[dependencies]\na = \"1\"\n", "[dependencies]\na = \"2\"\n"],
        ),
        ("package.json", ["{\n  \"a\": 1\n}\n", "{\n  \"a\": 2\n}\n", "{\n  \"a\": 3\n}\n"]),
        ("pom.xml", ["<a>\n</a>\n", "<a>\n<d>\n1\n</d>\n</a>\n", "<a>\n<d>\n2\n</d>\n</a>\n"]),
        ("Cargo.lock", ["x\n", "x\na\n", "x\nb\n"]),
    ];
    for (path, versions) in cases {
        assert_eq!(merged(path, versions), None, "{path}");
    }
}
