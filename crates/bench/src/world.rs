//! A scratch machine for one contestant: a repository, a home and a clean environment.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rota_script::Model;

use crate::options::Options;
use crate::{Result, work};

pub const KEY: &str = "dummy-key-for-the-scripted-model";

/// Git's upkeep is off, since it would run in the background of a later measurement.
const GIT_CONFIG: &str = "[user]\nname = Bench\nemail = bench@example.com\n\
    [init]\ndefaultBranch = main\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";

pub struct World {
    pub top: PathBuf,
    pub project: PathBuf,
    pub state: PathBuf,
    pub rota: PathBuf,
    search_path: OsString,
    variables: Vec<(String, OsString)>,
}

impl World {
    fn empty(options: &Options) -> Result<Self> {
        // Paths are in the prompts, so their length must not depend on TMPDIR.
        let scratch = tempfile::Builder::new().prefix("rota").tempdir_in("/tmp")?;
        let top = scratch.path().canonicalize()?;
        options.scratch.borrow_mut().push(scratch);
        let world = Self {
            project: top.join("project"),
            state: top.join("state"),
            top,
            rota: options.rota.clone(),
            search_path: search_path(&options.tools)?,
            variables: Vec::new(),
        };
        world.write("home/.gitconfig", GIT_CONFIG)?;
        fs_err::create_dir(&world.project)?;
        Ok(world)
    }

    /// With a clone of `repository`, and the variables that `--env` names.
    pub fn with_clone(options: &Options, repository: &Path) -> Result<Self> {
        let mut world = Self::empty(options)?;
        // The other pinned tools would hide the package managers that the project uses.
        let only_claude = world.top.join("bin");
        fs_err::create_dir(&only_claude)?;
        fs_err::os::unix::fs::symlink(options.tools.join("claude"), only_claude.join("claude"))?;
        world.search_path = search_path(&only_claude)?;
        for name in &options.env {
            let value = std::env::var_os(name).ok_or(format!("--env: {name} is not set"))?;
            world.variables.push((name.clone(), value));
        }
        let clone = ["clone", "-q", "--no-hardlinks"];
        output(world.command("git").args(clone).arg(repository).arg("."))?;
        Ok(world)
    }

    /// With a repository of one commit, which holds this many files.
    pub fn new(options: &Options, files: usize) -> Result<Self> {
        let world = Self::empty(options)?;
        for number in 1..=files {
            world.write(&format!("project/{}", work::file(number)), &work::content(number))?;
        }
        for step in ["init -q", "add -A", "commit -qm Start", "repack -adq"] {
            output(world.command("git").args(step.split(' ')))?;
        }
        Ok(world)
    }

    pub fn commit(&self, message: &str) -> Result<()> {
        output(self.command("git").args(["add", "-A"]))?;
        output(self.command("git").args(["commit", "-qm", message])).map(drop)
    }

    /// The bytes of Rota's state. Blocks that reflinks share count once for each file.
    pub fn disk_kept(&self) -> Result<f64> {
        let line = output(self.command("du").arg("-sk").arg(&self.state))?;
        Ok(line.split_whitespace().next().unwrap_or_default().parse::<f64>()? * 1024.0)
    }

    /// `path` is from the top of the world.
    pub fn write(&self, path: &str, content: &str) -> Result<PathBuf> {
        let path = self.top.join(path);
        fs_err::create_dir_all(path.parent().unwrap_or(&self.top))?;
        fs_err::write(&path, content)?;
        Ok(path)
    }

    /// A role that both Claude Code and Rota find.
    pub fn add_role(&self, name: &str, description: &str, tools: &str) -> Result<()> {
        let text = format!(
            "---\nname: {name}\ndescription: {description}\ntools: {tools}\n---\nYou are the {name}.\n"
        );
        self.write(&format!("home/.claude/agents/{name}.md"), &text).map(drop)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(self.variables.iter().cloned())
            .env("HOME", self.top.join("home"))
            .env("ROTA_HOME", &self.state)
            .env("PATH", &self.search_path)
            .env("LANG", "C.UTF-8")
            .env("SHELL", "/bin/bash")
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .current_dir(&self.project)
            .stdin(Stdio::null());
        command
    }

    /// A command whose agents talk to `model`.
    pub fn command_on(&self, model: &Model, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(program);
        command.env("ANTHROPIC_BASE_URL", model.url()).env("ANTHROPIC_API_KEY", KEY);
        command
    }

    /// Fails unless this many tasks made their edit, on `branch` or else in the checkout.
    pub fn expect_edits(&self, branch: Option<&str>, expected: usize) -> Result<()> {
        let found = output(self.command("git").args(["grep", "-h", "done"]).args(branch));
        match found.unwrap_or_default().lines().count() {
            made if made == expected => Ok(()),
            made => Err(format!("{made} of {expected} edits were made").into()),
        }
    }
}

fn search_path(first: &Path) -> Result<OsString> {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let folders = [first.to_owned()].into_iter().chain(std::env::split_paths(&inherited));
    Ok(std::env::join_paths(folders)?)
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    output_with_code(command, 0)
}

/// Runs a command that must exit with `code`, and returns what it printed.
pub fn output_with_code(command: &mut Command, code: i32) -> Result<String> {
    let output = command.output()?;
    if output.status.code() != Some(code) {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let line = words.collect::<Vec<_>>().join(" ".as_ref());
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(format!("`{}`: {}: {said}", line.display(), output.status).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}
