//! What the programs on `PATH` need in order to run. It is their code, and not the data around it.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::files::resolve;

/// These are large, and their links stay within the system's folders.
const PACKAGED: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];
const CODE_FOLDERS: [&str; 4] = ["lib", "lib64", "libexec", "node_modules"];
const CODE_EXTENSIONS: [&str; 12] =
    ["so", "dylib", "dll", "jar", "node", "js", "cjs", "mjs", "py", "rb", "pl", "sh"];
/// A file beside a linked program is taken for a secret if one of these is a word of its name.
const SECRET_WORDS: [&str; 12] = [
    "auth",
    "credential",
    "credentials",
    "env",
    "key",
    "keys",
    "netrc",
    "npmrc",
    "secret",
    "secrets",
    "token",
    "tokens",
];

/// The paths that the folders of `PATH` need, with those of the programs that are linked from there.
pub(crate) fn needed(path: &[PathBuf], home: &Path) -> BTreeSet<PathBuf> {
    let mut needed: BTreeSet<PathBuf> = path.iter().flat_map(|it| installation(it, home)).collect();
    let mut folders = path.to_vec();
    folders.retain(|folder| !PACKAGED.iter().any(|packaged| folder == Path::new(packaged)));
    let mut seen = BTreeSet::new();
    while let Some(folder) = folders.pop() {
        for link in entries(&folder).filter(|entry| entry.is_symlink() && is_program(entry)) {
            let program = resolve(&link);
            needed.insert(link);
            if seen.insert(program.clone()) {
                needed.extend(around(&program, home));
                // A virtual environment links to its interpreter in turn.
                let is_venv = |bin: &&Path| bin.with_file_name("pyvenv.cfg").is_file();
                folders.extend(program.parent().filter(is_venv).map(Path::to_owned));
            }
        }
    }
    needed
}

/// What a linked program needs of the folders around it.
fn around(program: &Path, home: &Path) -> Vec<PathBuf> {
    let folder = program.parent().unwrap_or(program);
    if let Some(packages) = program.ancestors().filter(|it| it.ends_with("node_modules")).last() {
        return vec![packages.to_owned()];
    }
    // A folder that is named for a version holds a release, unless the tool keeps a login in it.
    let is_release = |folder: &&Path| {
        let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
        name.windows(3).any(|it| matches!(it, [b'0'..=b'9', b'.', b'0'..=b'9']))
            && !entries(folder).any(|entry| looks_secret(&entry))
    };
    if folder.ends_with("bin") {
        let release = folder.parent().filter(is_release).map(Path::to_owned);
        return installation(folder, home).into_iter().chain(release).collect();
    }
    if is_release(&folder) {
        return vec![folder.to_owned()];
    }
    if home.starts_with(folder) {
        return vec![program.to_owned()];
    }
    let is_code = |path: &PathBuf| {
        !path.is_symlink()
            && !looks_secret(path)
            && (is_program(path)
                || CODE_FOLDERS.iter().any(|name| path.ends_with(name))
                || path
                    .extension()
                    .is_some_and(|it| CODE_EXTENSIONS.iter().any(|code| it == *code)))
    };
    entries(folder).filter(is_code).chain([program.to_owned()]).collect()
}

/// A folder of programs, and the sibling folders that they need. The whole parent is not given:
/// that of `~/.cargo/bin` holds a token, and that of `~/work/bin` may hold anything.
fn installation(programs: &Path, home: &Path) -> Vec<PathBuf> {
    let mut paths = vec![programs.to_owned()];
    match programs.parent() {
        Some(node_modules) if programs.ends_with("node_modules/.bin") => {
            paths.push(node_modules.to_owned())
        }
        Some(prefix) if programs.ends_with("bin") && prefix != home => {
            let mut parts = vec!["lib", "lib64", "libexec", "include", "pyvenv.cfg"];
            // `~/.local/share` is where programs keep their data.
            if prefix != home.join(".local") {
                parts.push("share");
            }
            if programs.join("go").exists() {
                parts.extend(["pkg", "src", "go", "go.env", "VERSION"]);
            }
            paths.extend(parts.into_iter().map(|part| prefix.join(part)));
        }
        _ => {}
    }
    paths
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn looks_secret(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.split(['.', '-', '_']).any(|word| SECRET_WORDS.contains(&word))
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}
