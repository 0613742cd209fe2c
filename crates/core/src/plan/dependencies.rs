//! Which dependencies a change adds or bumps, from the manifests before and after.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::Problem;
use crate::text::some_of;

/// The versions that a file asks for, by name.
type Versions = BTreeMap<String, BTreeSet<String>>;

const LOCKFILES: [&str; 4] = ["Cargo.lock", "package-lock.json", "uv.lock", "poetry.lock"];

/// A file that a change touches.
pub struct Changed {
    pub path: String,
    pub before: String,
    pub after: String,
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn declares_dependencies(path: &str) -> bool {
    let name = name_of(path);
    ["Cargo.toml", "package.json", "pyproject.toml", "go.mod"].contains(&name)
        || LOCKFILES.contains(&name)
        || crate::ecosystem::is_requirements(path)
}

/// Lists the new versions. Lockfiles count only if no manifest has any, since they also list every
/// indirect dependency.
pub fn added_or_bumped(files: &[Changed]) -> Result<Vec<String>, Problem> {
    let (mut declared, mut locked) = (Vec::new(), Vec::new());
    for file in files {
        let before = versions(&file.path, &file.before).unwrap_or_default();
        let after = versions(&file.path, &file.after)
            .ok_or_else(|| Problem::new("its dependencies cannot be read").in_file(&file.path))?;
        let list =
            if LOCKFILES.contains(&name_of(&file.path)) { &mut locked } else { &mut declared };
        for (name, new) in &after {
            let old = before.get(name).cloned().unwrap_or_default();
            let was =
                if old.is_empty() { "new".to_owned() } else { format!("was {}", some_of(&old)) };
            for version in new.difference(&old) {
                list.push(format!("{name} {version} ({was}, in {})", file.path));
            }
        }
    }
    Ok(if declared.is_empty() { locked } else { declared })
}

fn versions(path: &str, text: &str) -> Option<Versions> {
    let mut pairs: Vec<(String, String)> = Vec::new();
    let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match name_of(path) {
        _ if text.trim().is_empty() => {}
        "go.mod" => {
            let words = text.lines().map(|line| {
                line.trim().trim_start_matches("require ").split_whitespace().collect::<Vec<_>>()
            });
            pairs.extend(
                words
                    .filter(|words| words.len() > 1 && words[1].starts_with('v'))
                    .map(|words| (words[0].into(), words[1].into())),
            );
        }
        "package-lock.json" => {
            let lock: Value = serde_json::from_str(text).ok()?;
            let packages = lock["packages"].as_object().into_iter().flatten();
            pairs.extend(packages.filter_map(|(path, package)| {
                Some((
                    path.rsplit_once("node_modules/")?.1.to_owned(),
                    package["version"].as_str()?.to_owned(),
                ))
            }));
        }
        "package.json" => tables(&serde_json::from_str(text).ok()?, false, &mut pairs),
        name if name.ends_with(".lock") => {
            let lock: Value = toml::from_str(text).ok()?;
            // Cargo gives a workspace's own packages no source.
            let packages = lock["package"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|package| name != "Cargo.lock" || package["source"].is_string());
            pairs.extend(
                packages.map(|package| (shown(&package["name"]), shown(&package["version"]))),
            );
        }
        name if name.ends_with(".toml") => tables(&toml::from_str(text).ok()?, false, &mut pairs),
        _ => pairs.extend(text.lines().filter_map(requirement)),
    }
    let mut versions = Versions::new();
    for (name, version) in pairs {
        versions.entry(name).or_default().insert(version);
    }
    Some(versions)
}

/// Collects from every table or list whose key says that it holds dependencies, at any depth.
fn tables(value: &Value, is_within: bool, pairs: &mut Vec<(String, String)>) {
    if is_within {
        pairs.extend(
            value.as_array().into_iter().flatten().filter_map(|line| requirement(line.as_str()?)),
        );
    }
    for (key, inner) in value.as_object().into_iter().flatten() {
        if is_within && !inner.is_array() {
            let keys = ["version", "git", "rev", "tag", "branch"];
            let mut source = Vec::from_iter(inner.as_str());
            source.extend(keys.iter().filter_map(|key| inner[key].as_str()));
            // A dependency with neither version nor source is the project's own.
            if !source.is_empty() {
                pairs.push((inner["package"].as_str().unwrap_or(key).to_owned(), source.join(" ")));
            }
        } else {
            let holds_dependencies =
                key.to_lowercase().ends_with("dependencies") || key == "dependency-groups";
            tables(inner, is_within || holds_dependencies, pairs);
        }
    }
}

/// A line such as `six[extra]>=1.16  # why`.
fn requirement(line: &str) -> Option<(String, String)> {
    let line = line.split(" #").next()?.trim().trim_end_matches('\\').trim();
    let (name, rest) = line.split_at(
        line.find(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).unwrap_or(line.len()),
    );
    name.starts_with(char::is_alphanumeric).then(|| {
        (name.to_lowercase(), if rest.is_empty() { "*".to_owned() } else { rest.trim().to_owned() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_manifest_is_read() {
        let cases = [
            (
                "Cargo.toml",
                "[dependencies]\na = '1'\nb = '1'",
                "[dependencies]\na = { version = '1', features = ['x'] }\nown = { path = '.' }\n[target.x.dependencies]\nb = '2'",
                "b 2 (was 1, in Cargo.toml)",
            ),
            (
                "web/package.json",
                "",
                r#"{"version":"1","devDependencies":{"a":"^1"}}"#,
                "a ^1 (new, in web/package.json)",
            ),
            (
                "pyproject.toml",
                "[project]\ndependencies = ['a>=1']",
                "[project]\ndependencies = ['A>=1']\n[dependency-groups]\ndev = ['b']",
                "b * (new, in pyproject.toml)",
            ),
            (
                "requirements.txt",
                "a==1",
                "# all\n-r x.txt\na==2  # new",
                "a ==2 (was ==1, in requirements.txt)",
            ),
            (
                "go.mod",
                "module m\ngo 1.19",
                "module m\ngo 1.20\nrequire (\n x.example/a v1.0.0 // indirect\n)",
                "x.example/a v1.0.0 (new, in go.mod)",
            ),
            (
                "Cargo.lock",
                "",
                "[[package]]\nname='me'\nversion='1'\n[[package]]\nname='a'\nversion='1.1'\nsource='r'",
                "a 1.1 (new, in Cargo.lock)",
            ),
        ];
        for (path, before, after, expected) in cases {
            assert_eq!(
                added_or_bumped(&[Changed {
                    path: path.into(),
                    before: before.into(),
                    after: after.into()
                }])
                .unwrap(),
                [expected]
            );
        }
    }
}
