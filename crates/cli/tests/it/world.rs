//! A scratch machine for one test: a project, a home, and the scripted model.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rota_script::{Model, Reply, Scenario};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const KEY: &str = "dummy-key-for-the-scripted-model";
const PATIENCE: Duration = Duration::from_secs(120);

/// Toolchains and certificates are all that the tests take from the real environment.
const PASSED: [&str; 7] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];

pub struct World {
    pub top: PathBuf,
    pub project: PathBuf,
    pub home: PathBuf,
    pub model: Model,
    pub env: BTreeMap<String, OsString>,
    /// The command that runs Rota.
    pub launch: Vec<OsString>,
    _scratch: TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A Rota that runs in the background, and is killed if the test ends first.
pub struct Running {
    child: Child,
    output: PathBuf,
}

pub fn tools() -> PathBuf {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tools").canonicalize().unwrap();
    assert!(
        tools.join("node_modules/.bin/claude").exists(),
        "run `scripts/test`, which installs the pinned tools"
    );
    tools
}

impl World {
    /// With a project that is a folder holding one file.
    pub fn plain(scenario: Scenario) -> Self {
        let scratch = tempfile::Builder::new().prefix("rota").tempdir_in("/tmp").unwrap();
        let top = scratch.path().canonicalize().unwrap();
        let (project, home, model) =
            (top.join("project"), top.join("home"), Model::start(scenario).unwrap());
        let real_home = std::env::home_dir().unwrap();
        let path = std::env::var_os("PATH").unwrap();
        let path = ["node_modules/.bin", "python/bin"]
            .map(|bin| tools().join(bin))
            .into_iter()
            .chain(std::env::split_paths(&path));
        let toolchain = |name: &str, default: &str| {
            std::env::var_os(name).unwrap_or(real_home.join(default).into())
        };
        let mut env: BTreeMap<String, OsString> = [
            ("HOME", home.clone().into()),
            ("ROTA_HOME", top.join("state").into()),
            ("PATH", std::env::join_paths(path).unwrap()),
            ("RUSTUP_HOME", toolchain("RUSTUP_HOME", ".rustup")),
            ("PYENV_ROOT", toolchain("PYENV_ROOT", ".pyenv")),
            ("LANG", "C.UTF-8".into()),
            ("ANTHROPIC_BASE_URL", model.url().into()),
            ("ANTHROPIC_API_KEY", KEY.into()),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
        ]
        .map(|(name, value)| (name.to_owned(), value))
        .into();
        env.extend(
            PASSED.iter().filter_map(|name| Some((name.to_string(), std::env::var_os(name)?))),
        );
        let world = Self {
            top,
            project,
            home,
            model,
            env,
            launch: vec![env!("CARGO_BIN_EXE_rota").into()],
            _scratch: scratch,
        };
        world.write("README.md", "A project.\n");
        world.write(
            "../home/.gitconfig",
            "[user]\nname = Tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n",
        );
        world
    }

    /// With a project that is a repository of one commit.
    pub fn new(scenario: Scenario) -> Self {
        let world = Self::plain(scenario);
        world.git(&["init", "-q"]);
        world.commit(&[]);
        world
    }

    /// Keeps the project and the store, and gives the model a new scenario.
    pub fn rescript(&mut self, scenario: Scenario) {
        self.model = Model::start(scenario).unwrap();
        self.set("ANTHROPIC_BASE_URL", self.model.url());
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.to_owned(), value.into());
    }

    /// `path` is from the project. A file that starts with `#!` is made executable.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path =
            path.strip_prefix("../").map_or(self.project.join(path), |path| self.top.join(path));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &content).unwrap();
        if content.as_ref().starts_with(b"#!") {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        path
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.project.join(path)).unwrap()
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(path, content)| drop(self.write(path, content)));
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "Add files", "--no-verify"]);
    }

    pub fn user_config(&self, text: &str) {
        self.write("../home/.config/rota/config.toml", text);
    }

    /// A role of the user's own, with these lines of front matter.
    pub fn role(&self, name: &str, keys: &str) {
        self.write(
            &format!("../home/.claude/agents/{name}.md"),
            format!("---\nname: {name}\ndescription: A role.\n{keys}\n---\nYou are {name}.\n"),
        );
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.project).stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Ran::of(self.command("bash").args(["-ec", script])).expect(0).stdout.trim_end().to_owned()
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        Ran::of(self.command("git").args(arguments)).expect(0).stdout.trim_end().to_owned()
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        let output = self.top.join(format!("output-{}", rand::random::<u32>()));
        let file = |extension: &str| fs::File::create(output.with_extension(extension)).unwrap();
        let mut command = self.command(&self.launch[0]);
        command
            .args(&self.launch[1..])
            .args(arguments)
            .stdout(file("out"))
            .stderr(file("err"))
            .process_group(0);
        Running { child: command.spawn().unwrap(), output }
    }

    pub fn rota(&self, arguments: &[&str]) -> Ran {
        self.spawn(arguments).wait()
    }

    /// Writes a plan of these tasks, in which review is off unless a task asks for it.
    pub fn plan(&self, mut tasks: Value) -> String {
        for task in tasks.as_array_mut().unwrap() {
            let brief = format!("The brief of {}.", task["id"].as_str().unwrap());
            let task = task.as_object_mut().unwrap();
            task.entry("brief").or_insert(brief.into());
            task.entry("review").or_insert("none".into());
        }
        self.write("../plan.json", json!({ "tasks": tasks }).to_string()).display().to_string()
    }

    pub fn run(&self, tasks: Value, flags: &[&str]) -> Ran {
        self.start(tasks, flags).wait()
    }

    pub fn start(&self, tasks: Value, flags: &[&str]) -> Running {
        self.spawn(&[&["run", "--plan", &self.plan(tasks)], flags].concat())
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.rota(&["status", "--json"]).expect(0).json()
    }

    #[track_caller]
    pub fn task(&self, id: &str) -> Value {
        self.status()["tasks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|task| task["id"] == id)
            .unwrap()
            .clone()
    }

    /// Asserts the task's state, and a part of its reason.
    #[track_caller]
    pub fn expect_task(&self, id: &str, state: &str, reason: &str) {
        let task = self.task(id);
        assert!(
            task["state"] == state && task["reason"].as_str().unwrap_or_default().contains(reason),
            "{task}"
        );
    }

    pub fn wait_for_state(&self, id: &str, state: &str) {
        wait_until(&format!("`{id}` is {state}"), || {
            self.rota(&["status"]).code == Some(0) && self.task(id)["state"] == state
        });
    }

    pub fn branch(&self) -> String {
        self.status()["branch"].as_str().unwrap().to_owned()
    }

    /// A file as it is on the run's branch.
    #[track_caller]
    pub fn landed(&self, path: &str) -> String {
        self.git(&["show", &format!("{}:{path}", self.branch())])
    }

    /// The files that the run's branch changes.
    pub fn landed_files(&self) -> Vec<String> {
        let status = self.status();
        let (base, branch) = (status["base"].as_str().unwrap(), status["branch"].as_str().unwrap());
        self.git(&[
            "-c",
            "core.quotePath=false",
            "diff",
            "--name-only",
            "--no-renames",
            base,
            branch,
        ])
        .lines()
        .map(str::to_owned)
        .collect()
    }

    /// The tasks that have commits on the branch, oldest first.
    pub fn landed_tasks(&self) -> Vec<String> {
        let log = self.git(&[
            "log",
            "--reverse",
            "--format=%(trailers:key=Rota-Task,valueonly)",
            &self.branch(),
        ]);
        log.split_whitespace().map(str::to_owned).collect()
    }

    /// What an agent was told between its replies `turn - 1` and `turn`.
    #[track_caller]
    pub fn news(&self, agent: &str, turn: usize) -> String {
        self.model.requests_of(agent)[turn].news()
    }

    /// The results of the calls in an agent's first reply.
    #[track_caller]
    pub fn results(&self, agent: &str) -> Vec<rota_script::ToolResult> {
        self.model.requests_of(agent)[1].results()
    }

    /// Every file of the project but git's own, and its index and HEAD.
    pub fn checkout_bytes(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let files = walkdir::WalkDir::new(&self.project)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git")
            .flatten();
        let paths = files
            .map(|entry| entry.into_path())
            .chain([".git/index", ".git/HEAD"].map(|path| self.project.join(path)));
        paths.filter_map(|path| Some((path.clone(), fs::read(path).ok()?))).collect()
    }

    /// The processes that work in this world's worktrees, with their command lines.
    pub fn processes(&self) -> Vec<(i32, String)> {
        let ours = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let command = String::from_utf8_lossy(&fs::read(entry.path().join("cmdline")).ok()?)
                .replace('\0', " ");
            fs::read_link(entry.path().join("cwd"))
                .ok()?
                .starts_with(self.top.join("state"))
                .then_some((pid, command))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(ours).collect()
    }
}

/// A client that hides a refusal by trying another way still fails its test.
impl Drop for World {
    fn drop(&mut self) {
        let refusals = self.model.take_refusals();
        if std::thread::panicking() {
            let _ = writeln!(std::io::stderr(), "{}", refusals.join("\n"));
        } else {
            assert_eq!(refusals, [""; 0], "a real API would have refused a request");
        }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "\n--- stdout\n{}--- stderr\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        has(&format!("{}{}", self.stdout, self.stderr), text);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl Running {
    pub fn signal(&self, signal: rustix::process::Signal) {
        // To the whole group, as a terminal sends it.
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.child),
            signal,
        );
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(mut self) -> Ran {
        let start = Instant::now();
        while !self.has_ended() && start.elapsed() < PATIENCE * 2 {
            std::thread::sleep(Duration::from_millis(5));
        }
        let read = |extension: &str| {
            String::from_utf8_lossy(&fs::read(self.output.with_extension(extension)).unwrap())
                .into_owned()
        };
        let status = self
            .child
            .try_wait()
            .unwrap()
            .unwrap_or_else(|| panic!("rota did not end:\n{}", read("err")));
        Ran { code: status.code(), stdout: read("out"), stderr: read("err") }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

#[track_caller]
pub fn lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "`{part}` is in:\n{text}");
}

/// The tools on offer, less Rota's team tools.
pub fn own_tools(request: &rota_script::Request) -> Vec<&str> {
    request.tools().into_iter().filter(|tool| !tool.starts_with("mcp__rota__")).collect()
}

/// Whether each call was refused or failed.
pub fn refused(results: &[rota_script::ToolResult]) -> Vec<bool> {
    results.iter().map(|result| result.is_error).collect()
}

pub fn reply() -> Reply {
    Reply::new()
}

/// A whole task in one reply: it writes `ID.txt`, and reports.
pub fn writes(id: &str) -> Reply {
    reply().write(&format!("{id}.txt"), &format!("{id}\n")).done(&format!("Add {id}"))
}

/// Each of these tasks does as [`writes`].
pub fn writers(ids: &[&str]) -> Scenario {
    ids.iter().fold(Scenario::new(), |scenario, id| scenario.on(id, [writes(id)]))
}

/// A reply of Sonnet's that costs this much.
pub fn costing(usd: f64) -> Reply {
    reply().usage(json!({ "input_tokens": 0, "output_tokens": (usd * 1e5).round() as u64 }))
}

/// Something that the scripted model can wait for.
#[derive(Clone, Default)]
pub struct Gate(std::sync::Arc<std::sync::atomic::AtomicBool>);

impl Gate {
    pub fn open(&self) {
        self.0.store(true, std::sync::atomic::Ordering::SeqCst);
    }

    /// For [`Scenario::with`]: holds each request of `agent` until the gate is open.
    pub fn holds(
        &self,
        agent: &'static str,
    ) -> impl Fn(&rota_script::Request) -> Option<Reply> + use<> {
        let gate = self.clone();
        move |request| {
            wait_until("the gate opens", || {
                request.agent() != agent || gate.0.load(std::sync::atomic::Ordering::SeqCst)
            });
            None
        }
    }
}

/// For [`Scenario::with`]: holds the first requests of these agents until all have asked.
pub fn together(
    agents: &'static [&'static str],
) -> impl Fn(&rota_script::Request) -> Option<Reply> {
    let arrived = std::sync::Mutex::new(std::collections::HashSet::new());
    move |request| {
        if agents.contains(&request.agent().as_str()) {
            arrived.lock().unwrap().insert(request.agent());
            wait_until("the agents run side by side", || {
                arrived.lock().unwrap().len() == agents.len()
            });
        }
        None
    }
}
