//! Judges the calls on files that Landlock leaves open, or closes too widely.

use std::collections::BTreeSet;
use std::io;
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rota_core::policy::Place;
use rustix::io::Errno;
use seccompiler::BackendError;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};

use super::SHARED_MEMORY;
use super::calls::{self, Call, Listener, Verdict, Watched};
use super::sockets::Connections;
use crate::SandboxSpec;
use crate::seccomp::rule;

/// How a call names its file.
#[derive(Clone, Copy)]
enum Naming {
    Path,
    /// By a path, whose last link is not followed.
    Link,
    OpenFile,
    /// By a folder and a path, with the position of its `AT_` flags.
    At(Option<usize>),
}

/// The calls that change a file's mode, owner, times or attributes.
const CHANGES: &[(i64, Naming)] = &[
    (libc::SYS_fchmod, Naming::OpenFile),
    (libc::SYS_fchmodat, Naming::At(None)),
    (FCHMODAT2, Naming::At(Some(3))),
    (libc::SYS_fchown, Naming::OpenFile),
    (libc::SYS_fchownat, Naming::At(Some(4))),
    (libc::SYS_utimensat, Naming::At(Some(3))),
    (libc::SYS_setxattr, Naming::Path),
    (libc::SYS_lsetxattr, Naming::Link),
    (libc::SYS_fsetxattr, Naming::OpenFile),
    (SETXATTRAT, Naming::At(Some(2))),
    (libc::SYS_removexattr, Naming::Path),
    (libc::SYS_lremovexattr, Naming::Link),
    (libc::SYS_fremovexattr, Naming::OpenFile),
    (REMOVEXATTRAT, Naming::At(Some(2))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Naming::Link),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Naming::At(None)),
];
const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;
const REMOVEXATTRAT: i64 = 466;

/// The calls that open a file, each with the position of its flags.
const OPENS: &[(i64, Naming, u8)] = &[
    (libc::SYS_openat, Naming::At(None), 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Naming::Path, 1),
];

/// Tools look for these in each folder above the project, and give up at one that they cannot read.
const SETTINGS_ABOVE: [&str; 8] = [
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".cargo/config",
    ".cargo/config.toml",
    ".editorconfig",
    ".python-version",
    ".tool-versions",
];

pub(super) struct Warden {
    spec: SandboxSpec,
    /// The closed folders on the way to the worktree. They can be opened, and look empty.
    above: BTreeSet<PathBuf>,
    /// The closed files of settings in those. They look empty too.
    emptied: BTreeSet<PathBuf>,
    connections: Arc<Connections>,
}

impl Warden {
    pub fn new(spec: &SandboxSpec, proxy_port: Option<u16>, has_scopes: bool) -> Self {
        let is_closed = |path: &PathBuf| spec.place(path) == Place::Outside;
        let above: BTreeSet<PathBuf> =
            spec.tree.ancestors().map(Path::to_owned).filter(is_closed).collect();
        let settings = above.iter().flat_map(|folder| SETTINGS_ABOVE.map(|name| folder.join(name)));
        let emptied =
            settings.filter_map(|file| file.canonicalize().ok()).filter(is_closed).collect();
        let connections = Arc::new(Connections::new(spec, proxy_port, has_scopes));
        Self { spec: spec.clone(), above, emptied, connections }
    }

    pub fn watched_calls(&self) -> Result<Watched, BackendError> {
        let always = CHANGES.iter().map(|(number, _)| *number);
        let always = always.chain([libc::SYS_connect, libc::SYS_listen]);
        let mut watched: Watched = always.map(|number| (number, Vec::new())).collect();
        watched.insert(libc::SYS_ioctl, vec![rule(&[(1, Eq, libc::TIOCGPTPEER as i32)])?]);
        // Holding every open slows a build down, so that is done only for a file that needs it.
        let holds_every_open = !self.emptied.is_empty() || !self.spec.denied.is_empty();
        for (number, _, flags) in OPENS {
            let is_folder = MaskedEq(libc::O_DIRECTORY.unsigned_abs().into());
            let of_folder = rule(&[(*flags, is_folder, libc::O_DIRECTORY)])?;
            watched.insert(*number, if holds_every_open { Vec::new() } else { vec![of_folder] });
        }
        Ok(watched)
    }

    pub fn watch(&self, listener: Listener) -> ! {
        loop {
            let Ok(call) = listener.next() else { continue };
            if call.number == libc::SYS_connect {
                // Connecting can take long.
                let connections = Arc::clone(&self.connections);
                std::thread::spawn(move || {
                    let verdict = connections.connect(&call);
                    call.answer(verdict);
                });
            } else {
                let verdict = self.judge(&call);
                call.answer(verdict);
            }
        }
    }

    fn judge(&self, call: &Call) -> io::Result<Verdict> {
        if let Some((_, naming)) = CHANGES.iter().find(|(number, _)| *number == call.number) {
            return self.judge_change(&target(call, *naming)?);
        }
        if let Some((_, naming, flags)) = OPENS.iter().find(|(number, ..)| *number == call.number) {
            // A file that is not found may be one that the call makes.
            return target(call, *naming).map_or(Ok(Verdict::GoOn), |path| {
                self.judge_open(&path, call.integer((*flags).into()))
            });
        }
        if call.number == libc::SYS_listen {
            return self.connections.note_listener(call);
        }
        // Opening all of `/dev/pts` would open the person's terminals too.
        let terminal = call.file(0).and_then(|master| calls::terminal_of(&master));
        Ok(terminal.map_or(Verdict::GoOn, Verdict::Opened))
    }

    fn judge_change(&self, path: &Path) -> io::Result<Verdict> {
        let is_own = path.is_relative()
            || path.to_string_lossy().starts_with("/memfd:")
            || path.parent() == Some(Path::new(SHARED_MEMORY))
            || self.spec.may_write(path);
        if is_own { Ok(Verdict::GoOn) } else { Err(Errno::PERM.into()) }
    }

    fn judge_open(&self, path: &Path, flags: i32) -> io::Result<Verdict> {
        if flags & libc::O_PATH != 0 {
            return Ok(Verdict::GoOn);
        }
        if self.spec.denied.iter().any(|denied| path.starts_with(denied)) {
            return Err(Errno::ACCESS.into());
        }
        let only_reads = flags & libc::O_ACCMODE == libc::O_RDONLY;
        if only_reads && self.emptied.contains(path) {
            return Ok(Verdict::Opened(std::fs::File::open("/dev/null")?.into()));
        }
        if only_reads && self.above.contains(path) {
            let folder = std::fs::File::open(path)?;
            let mut space = [MaybeUninit::uninit(); 4096];
            let mut entries = rustix::fs::RawDir::new(&folder, &mut space);
            while entries.next().transpose()?.is_some() {}
            return Ok(Verdict::Opened(folder.into()));
        }
        Ok(Verdict::GoOn)
    }
}

fn target(call: &Call, naming: Naming) -> io::Result<PathBuf> {
    let target = match naming {
        Naming::Path => call.locate(libc::AT_FDCWD, &call.path(0)?, true),
        Naming::Link => call.locate(libc::AT_FDCWD, &call.path(0)?, false),
        Naming::OpenFile => call.locate(call.integer(0), Path::new(""), true),
        Naming::At(flags) => {
            let follows = flags.is_none_or(|at| call.integer(at) & libc::AT_SYMLINK_NOFOLLOW == 0);
            call.locate(call.integer(0), &call.path(1)?, follows)
        }
    };
    Ok(target?.path)
}
