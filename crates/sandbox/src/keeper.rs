//! Process ownership.
//!
//! Each child runs under a keeper process, which adopts all its orphans, `setsid` ones too. The
//! keeper ends them when the child exits, when it is told to, or when Rota dies, which it learns
//! from the release of a file lock.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use fs_err as fs;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub(crate) const ARGUMENT: &str = "__keep";

/// Every keeper holds this file's lock, shared, until its processes are gone.
const CHILDREN_LOCK: &str = "children";

/// How long a child gets to save its state.
const GRACE: Duration = Duration::from_millis(700);

/// Starts processes that cannot outlive this value, or this process.
#[derive(Clone, Debug)]
pub struct Keeper {
    exe: PathBuf,
    lifeline: Arc<fs::File>,
}

impl Keeper {
    /// Waits until the processes of any earlier keeper in `folder` are gone.
    pub fn new(exe: &Path, folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        fs::File::create(folder.join(CHILDREN_LOCK))?.lock()?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_name() != CHILDREN_LOCK {
                fs::remove_file(entry.path())?;
            }
        }
        let lifeline = fs::File::create(folder.join(std::process::id().to_string()))?;
        lifeline.lock()?;
        Ok(Self { exe: exe.to_owned(), lifeline: Arc::new(lifeline) })
    }

    /// A command that runs under a keeper. To end it early use [`terminate`], never a kill.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(&self.exe);
        command.arg0("keeper").arg(ARGUMENT).arg(self.lifeline.path()).arg(program);
        command.env_remove(crate::helper::TRUSTED);
        command
    }
}

/// Has the keeper with this process id end all its processes, and exit.
pub fn terminate(keeper: u32) {
    if let Some(pid) = keeper.try_into().ok().and_then(Pid::from_raw) {
        let _ = process::kill_process(pid, Signal::TERM);
    }
}

/// Has the kernel kill the child when the thread that starts it ends, where it can.
pub fn die_with_parent(command: &mut Command) -> &mut Command {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "the standard library has no safe way to run code before exec")]
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?));
    }
    command
}

enum News {
    Exited(i32),
    MustEnd,
    AllGone,
}

/// The keeper process. Returns the child's exit code.
pub(crate) fn keep(lifeline: &Path, command: &mut Command) -> io::Result<i32> {
    // The keeper leaves the terminal's session, and takes a name that `pkill rota` misses.
    let _ = process::setsid();
    #[cfg(target_os = "linux")]
    {
        process::set_child_subreaper(Some(process::getpid()))?;
        rustix::thread::set_name(c"keeper")?;
    }
    let children = fs::File::open(lifeline.with_file_name(CHILDREN_LOCK))?;
    children.lock_shared()?;
    let lifeline = fs::File::open(lifeline)?;
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP])?;

    let child = die_with_parent(command.process_group(0)).spawn();
    let program = command.get_program();
    let child = child
        .map_err(|error| io::Error::other(format!("cannot run {}: {error}", program.display())))?;
    let child = Pid::from_child(&child);

    let (tell, news) = mpsc::channel();
    let (on_signal, on_death) = (tell.clone(), tell.clone());
    std::thread::spawn(move || signals.forever().next().map(|_| on_signal.send(News::MustEnd)));
    std::thread::spawn(move || lifeline.lock_shared().map(|()| on_death.send(News::MustEnd)));
    std::thread::spawn(move || {
        loop {
            match process::wait(WaitOptions::empty()) {
                Ok(Some((pid, status))) if pid == child => {
                    let _ = tell.send(News::Exited(exit_code(status)));
                }
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(_) => return tell.send(News::AllGone),
            }
        }
    });

    let code = match news.recv() {
        Ok(News::Exited(code)) => code,
        _ => {
            let _ = process::kill_process_group(child, Signal::TERM);
            if matches!(news.recv_timeout(GRACE), Ok(News::AllGone)) {
                return Ok(128 + SIGTERM);
            }
            128 + SIGTERM
        }
    };
    let _ = process::kill_process_group(child, Signal::KILL);
    sweep(&news);
    Ok(code)
}

/// As a shell gives it.
pub(crate) fn exit_code(status: WaitStatus) -> i32 {
    status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1)
}

/// Kills this process's children until none is left. It adopts their orphans as they die.
fn sweep(news: &Receiver<News>) {
    while !matches!(
        news.recv_timeout(Duration::from_millis(5)),
        Ok(News::AllGone) | Err(RecvTimeoutError::Disconnected)
    ) {
        let own = std::process::id().to_string();
        for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(pid) =
                entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?))
            else {
                continue;
            };
            let stat = std::fs::read(entry.path().join("stat")).unwrap_or_default();
            // The fields after the program's name are its state and its parent.
            let fields = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
            if fields.split(|byte| *byte == b' ').nth(2) == Some(own.as_bytes()) {
                let _ = process::kill_process(pid, Signal::KILL);
            }
        }
    }
}
