//! Turns a worktree, in whatever state an agent left it, into a tree.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rota_core::ecosystem;

use crate::git::{self, Git, is_folder};
use crate::{Repo, Result};

/// What npm, pnpm and Yarn leave in a `node_modules` that they have filled.
const INSTALL_RECORDS: [&str; 4] =
    [".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"];

/// For a worktree, or for a submodule in one. Paths are from its own root.
pub(crate) struct TreeWriter<'a> {
    pub repo: &'a Repo,
    pub git: Git,
    pub root: PathBuf,
    pub submodules: Vec<PathBuf>,
}

/// The paths that git does not track.
#[derive(Default)]
pub(crate) struct Untracked {
    /// Those that it would add. A nested repository ends in `/`.
    pub new: Vec<PathBuf>,
    pub ignored: Vec<PathBuf>,
    pub has_warnings: bool,
}

impl TreeWriter<'_> {
    pub fn untracked(&self) -> Result<Untracked> {
        let arguments = [
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            "--ignored=matching",
            "--ignore-submodules=all",
        ];
        let status = self.git.output(&arguments)?;
        if !status.status.success() {
            return Err(git::failure(&arguments, &status));
        }
        let mut untracked =
            Untracked { has_warnings: !status.stderr.is_empty(), ..Untracked::default() };
        for entry in git::fields(&status.stdout) {
            let path = || PathBuf::from(OsStr::from_bytes(&entry[3..]));
            match &entry[..2] {
                b"??" => untracked.new.push(path()),
                b"!!" => untracked.ignored.push(path()),
                _ => {}
            }
        }
        Ok(untracked)
    }

    /// Returns the tree, and each path that git refused with its reason. `new` is from [`Self::untracked`].
    pub fn write(&self, new: &[PathBuf]) -> Result<(String, Vec<(PathBuf, String)>)> {
        let mut left_out = self.generated(new)?;
        left_out.extend(new.iter().filter(|path| is_folder(path)).cloned());
        left_out.extend(self.untouched()?);
        left_out.extend(self.standing_submodules());
        let mut refused = Vec::new();
        if self.git.add_all_but(&left_out).is_err() {
            // One file that git refuses must not cost the others.
            let mut paths = self.git.paths(&[
                "diff-files",
                "--name-only",
                "-z",
                "--ignore-submodules=dirty",
            ])?;
            paths.extend_from_slice(new);
            paths.retain(|path| !left_out.iter().any(|folder| path.starts_with(folder)));
            self.add_by_halves(&paths, &mut refused)?;
        }
        Ok((self.git.text(&["write-tree"])?, refused))
    }

    /// The outermost submodules that are still folders. To add one, git would run in it, with the
    /// config of whatever its `.git` now leads to.
    fn standing_submodules(&self) -> impl Iterator<Item = PathBuf> {
        let is_standing = |path: &&PathBuf| {
            self.root.join(path).symlink_metadata().is_ok_and(|state| state.is_dir())
                && !self.submodules.iter().any(|outer| *path != outer && path.starts_with(outer))
        };
        self.submodules.iter().filter(is_standing).cloned()
    }

    fn add_by_halves(&self, paths: &[PathBuf], refused: &mut Vec<(PathBuf, String)>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let git = self.git.clone().env("GIT_LITERAL_PATHSPECS", "1").input_paths(paths);
        // Without `--force`, git refuses to name a tracked file in an ignored folder.
        let added =
            git.run(&["add", "--all", "--force", "--pathspec-from-file=-", "--pathspec-file-nul"]);
        match (added, paths) {
            (Ok(()), _) => {}
            (Err(error), _) if error.is_lack_of_space() => return Err(error),
            (Err(error), [path]) => refused.push((path.clone(), error.to_string())),
            (Err(_), _) => {
                let (first, second) = paths.split_at(paths.len() / 2);
                self.add_by_halves(first, refused)?;
                self.add_by_halves(second, refused)?;
            }
        }
        Ok(())
    }

    /// The new folders that a tool has made, in a project that has no `.gitignore` for them yet.
    /// A folder with tracked files in it is the project's own, whatever it is called.
    fn generated(&self, new: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let folders: BTreeSet<&Path> =
            new.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        let mut generated: Vec<PathBuf> = Vec::new();
        for folder in folders.into_iter().filter(|folder| folder.file_name().is_some()) {
            if generated.last().is_some_and(|outer| folder.starts_with(outer))
                || !is_generated(&self.root, folder)
            {
                continue;
            }
            let git = self.git.clone().env("GIT_LITERAL_PATHSPECS", "1");
            if git.bytes(&["ls-files", "--", &format!("{}/", folder.display())])?.is_empty() {
                generated.push(folder.to_owned());
            }
        }
        Ok(generated)
    }

    /// The files that git calls modified only because `.gitattributes` would now store them
    /// another way, as with a CRLF file that was committed before its rule.
    fn untouched(&self) -> Result<Vec<PathBuf>> {
        if !self.repo.origin.has_attributes {
            return Ok(Vec::new());
        }
        let output = self.git.bytes(&[
            "diff-files",
            "--raw",
            "-z",
            "--diff-filter=M",
            "--ignore-submodules=all",
        ])?;
        let fields: Vec<_> = git::fields(&output).map(String::from_utf8_lossy).collect();
        let same_mode = fields.chunks_exact(2).filter_map(|entry| {
            match entry[0].split(' ').collect::<Vec<_>>()[..] {
                [old, new, blob, ..] if old[1..] == *new && new.starts_with("100") => {
                    Some((PathBuf::from(&*entry[1]), blob.to_owned()))
                }
                _ => None,
            }
        });
        let (paths, blobs): (Vec<PathBuf>, Vec<String>) = same_mode.unzip();
        let hashes = self.git.hash_bytes(&self.root, &paths)?;
        Ok(paths
            .into_iter()
            .zip(blobs)
            .filter(|(path, blob)| hashes.get(path) == Some(blob))
            .map(|(path, _)| path)
            .collect())
    }

    pub fn make_readable(&self) {
        let mut pending = vec![self.root.clone()];
        while let Some(path) = pending.pop() {
            let Some(metadata) =
                path.symlink_metadata().ok().filter(|metadata| !metadata.is_symlink())
            else {
                continue;
            };
            let (mode, needed) =
                (metadata.permissions().mode(), if metadata.is_dir() { 0o700 } else { 0o400 });
            if mode & needed != needed {
                let _ =
                    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(mode | needed));
            }
            pending.extend(
                std::fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()),
            );
        }
    }
}

/// Whether a tool has made `folder`, by its name or by the file that marks it.
pub(crate) fn is_generated(root: &Path, folder: &Path) -> bool {
    let path = root.join(folder);
    let is_at_a_package = || {
        let mut manifests = ecosystem::all(|ecosystem| ecosystem.manifests);
        let is_fixture = rota_core::text::is_test_path(&folder.to_string_lossy());
        !is_fixture
            && (folder.iter().count() == 1
                || manifests.any(|name| path.with_file_name(name).exists()))
    };
    folder.ends_with("__pycache__")
        || (folder.ends_with("node_modules") && is_at_a_package())
        || (folder.ends_with("node_modules")
            && INSTALL_RECORDS.iter().any(|name| path.join(name).exists()))
        || path.join("CACHEDIR.TAG").is_file()
        || (path.join("pyvenv.cfg").is_file() && path.join("bin").is_dir())
}
