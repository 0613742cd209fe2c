//! Runs git, either as the person has it or stripped of all that could run a script.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, LazyLock};

use semver::Version;

use crate::{Error, Result};

/// The first with `merge-tree --write-tree`.
pub(crate) const OLDEST: Version = Version::new(2, 38, 0);

/// Git syncs nothing by default.
const DURABLE: [&str; 4] = ["-c", "core.fsync=objects,reference", "-c", "core.fsyncMethod=batch"];

/// What a git that runs Rota, from a hook or an alias, sets for its own repository.
const LOCAL_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
];

/// How to call git. Each call is a new process.
#[derive(Clone, Debug)]
pub(crate) struct Git {
    folder: PathBuf,
    is_own: bool,
    options: Vec<OsString>,
    env: Vec<(&'static str, OsString)>,
    input: Option<Vec<u8>>,
    input_file: Option<Arc<File>>,
    output_file: Option<Arc<File>>,
    worktree_lock: Option<Arc<File>>,
}

impl Git {
    /// In the person's checkout, with their config.
    pub fn persons(folder: &Path) -> Self {
        let git = Self {
            folder: folder.to_owned(),
            is_own: false,
            options: Vec::new(),
            env: Vec::new(),
            input: None,
            input_file: None,
            output_file: None,
            worktree_lock: None,
        };
        // Without this, `git status` rewrites their index.
        git.env("GIT_OPTIONAL_LOCKS", "0")
    }

    /// In a repository of Rota's. It is always named, so that no `.git` in a worktree is read.
    pub fn own(git_dir: &Path) -> Self {
        Self { is_own: true, ..Self::persons(git_dir) }
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("LC_ALL", "C")
            .config("core.attributesFile", "/dev/null")
            .config("core.excludesFile", "/dev/null")
            .config("gc.auto", "0")
            .option("--git-dir", git_dir)
    }

    pub fn work_tree(self, tree: &Path, index: &Path) -> Self {
        Self { folder: tree.to_owned(), ..self }
            .option("--work-tree", tree)
            .env("GIT_INDEX_FILE", index)
    }

    pub fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name, value.as_ref().to_owned()));
        self
    }

    pub fn config(self, key: &str, value: impl AsRef<OsStr>) -> Self {
        let mut setting = OsString::from(format!("{key}="));
        setting.push(value);
        self.option("-c", setting)
    }

    fn option(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.options.extend([name.into(), value.as_ref().to_owned()]);
        self
    }

    pub fn input(&self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { input: Some(bytes.into()), ..self.clone() }
    }

    pub fn input_file(self, file: File) -> Self {
        Self { input_file: Some(Arc::new(file)), ..self }
    }

    pub fn holding(self, lock: &Arc<File>) -> Self {
        Self { worktree_lock: Some(Arc::clone(lock)), ..self }
    }

    pub fn output_file(self, file: File) -> Self {
        Self { output_file: Some(Arc::new(file)), ..self }
    }

    /// Gives the paths as git reads them under `-z --stdin`.
    pub fn input_paths<P: AsRef<Path>>(&self, paths: impl IntoIterator<Item = P>) -> Self {
        self.input(
            paths
                .into_iter()
                .flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat())
                .collect::<Vec<_>>(),
        )
    }

    pub fn output(&self, arguments: &[&str]) -> Result<Output> {
        static PROGRAM: LazyLock<PathBuf> =
            LazyLock::new(|| which::which("git").unwrap_or_else(|_| "git".into()));
        let mut command = Command::new(&*PROGRAM);
        command.current_dir(&self.folder).args(DURABLE).args(&self.options).args(arguments);
        for (name, _) in std::env::vars_os() {
            let is_local = LOCAL_VARIABLES.iter().any(|local| name == *local);
            if is_local || (self.is_own && name.as_bytes().starts_with(b"GIT_")) {
                command.env_remove(name);
            }
        }
        command.envs(self.env.iter().cloned());
        // The person's git may ask for a passphrase, and must not be cut off in their checkout.
        if self.is_own {
            command.process_group(0);
            // An orphan must not write to a worktree that has gone to another job. Mostly it holds
            // the worktree's lock as its input, since tying it to this process takes a slow fork.
            if self.worktree_lock.is_some() && self.input.is_some() {
                rota_sandbox::die_with_parent(&mut command);
            }
        } else if arguments.first() == Some(&"fetch") {
            command.process_group(0);
        }
        let stdin = if self.input.is_some() { Stdio::piped() } else { Stdio::null() };
        let file_or = |file: &Option<Arc<File>>, other| {
            file.as_ref().map_or(Ok(other), |file| file.try_clone().map(Stdio::from))
        };
        let mut child = command
            .stdin(file_or(
                &self
                    .input_file
                    .clone()
                    .or(self.worktree_lock.clone().filter(|_| self.input.is_none())),
                stdin,
            )?)
            .stdout(file_or(&self.output_file, Stdio::piped())?)
            .stderr(Stdio::piped())
            .spawn()
            .map_err(Error::NoGit)?;
        std::thread::scope(|scope| {
            if let (Some(mut stdin), Some(input)) = (child.stdin.take(), &self.input) {
                scope.spawn(move || stdin.write_all(input));
            }
            Ok(child.wait_with_output()?)
        })
    }

    pub fn bytes(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let output = self.output(arguments)?;
        if output.status.success() { Ok(output.stdout) } else { Err(failure(arguments, &output)) }
    }

    pub fn run(&self, arguments: &[&str]) -> Result<()> {
        self.bytes(arguments).map(drop)
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(arguments)?).trim_end_matches('\n').to_owned())
    }

    /// For a command that says no with exit code 1.
    pub fn ask(&self, arguments: &[&str]) -> Result<Option<String>> {
        let output = self.output(arguments)?;
        match output.status.code() {
            Some(0) => {
                Ok(Some(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned()))
            }
            Some(1) => Ok(None),
            _ => Err(failure(arguments, &output)),
        }
    }

    /// For a command that lists paths under `-z`.
    pub fn paths(&self, arguments: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.bytes(arguments)?).map(|path| OsStr::from_bytes(path).into()).collect())
    }

    pub fn commit_of(&self, name: &str) -> Result<Option<rota_core::CommitId>> {
        let commit = self.ask(&[
            "rev-parse",
            "--quiet",
            "--verify",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])?;
        Ok(commit.map(Into::into))
    }

    pub fn add_all_but(&self, left_out: &[PathBuf]) -> Result<()> {
        if left_out.is_empty() {
            return self.run(&["add", "--all", "."]);
        }
        let excluded = left_out
            .iter()
            .map(|path| [OsStr::new(":(exclude,literal)"), path.as_os_str()].into_iter().collect());
        self.input_paths([OsString::from(".")].into_iter().chain(excluded)).run(&[
            "add",
            "--all",
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ])
    }

    /// The hashes of the very bytes of those `paths` under `root` that are files.
    pub fn hash_bytes(&self, root: &Path, paths: &[PathBuf]) -> Result<BTreeMap<PathBuf, String>> {
        let is_plain = |path: &&PathBuf| {
            let file = root.join(path);
            path.to_str().is_some_and(|name| !name.contains(['\n', '"']))
                && file.is_file()
                && rota_sandbox::files::resolve(&file) == file
        };
        let paths: Vec<&PathBuf> = paths.iter().filter(is_plain).collect();
        if paths.is_empty() {
            return Ok(BTreeMap::new());
        }
        let input: String = paths.iter().map(|path| format!("{}\n", path.display())).collect();
        let hashes =
            self.input(input).output(&["hash-object", "--no-filters", "--stdin-paths"])?.stdout;
        Ok(paths
            .into_iter()
            .cloned()
            .zip(String::from_utf8_lossy(&hashes).lines().map(str::to_owned))
            .collect())
    }

    /// The path and the commit of each gitlink in the index.
    pub fn gitlinks(&self) -> Result<Vec<(PathBuf, String)>> {
        let entries = self.bytes(&["ls-files", "-z", "--stage"])?;
        let gitlinks = fields(&entries).filter_map(|entry| {
            let mut parts = entry.strip_prefix(b"160000 ")?.splitn(2, |byte| *byte == b'\t');
            let commit = String::from_utf8_lossy(parts.next()?).split(' ').next()?.to_owned();
            Some((OsStr::from_bytes(parts.next()?).into(), commit))
        });
        Ok(gitlinks.collect())
    }

    /// The files that git neither tracks nor ignores. A nested repository ends in `/`.
    pub fn untracked(&self) -> Result<Vec<PathBuf>> {
        self.paths(&["ls-files", "-z", "--others", "--exclude-standard"])
    }
}

/// Git lists a nested repository so too.
pub(crate) fn is_folder(untracked: &Path) -> bool {
    untracked.as_os_str().as_bytes().ends_with(b"/")
}

pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

pub(crate) fn failure(arguments: &[&str], output: &Output) -> Error {
    let message = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    let message = if message.is_empty() { output.status.to_string() } else { message };
    Error::Git { command: arguments.first().copied().unwrap_or_default().to_owned(), message }
}

/// The installed git's version, if it will do.
pub fn version() -> Result<Version> {
    let text = Git::persons(Path::new("/")).text(&["version"])?;
    let mut numbers = text.split([' ', '.']).filter_map(|part| part.parse().ok());
    let [major, minor, patch] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
    let version = Version::new(major, minor, patch);
    if version < OLDEST { Err(Error::OldGit(version)) } else { Ok(version) }
}
