//! System calls that seccomp holds until Rota has answered them.
#![expect(unsafe_code, reason = "no kept crate offers this interface without a C library")]

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter, SeccompRule};

/// By the number of each call. With no rules, every such call is held.
pub(super) type Watched = BTreeMap<i64, Vec<SeccompRule>>;

pub(super) struct Listener(Arc<OwnedFd>);

pub(super) struct Call {
    pub number: i64,
    pub arguments: [u64; 6],
    thread: u32,
    id: u64,
    listener: Arc<OwnedFd>,
}

pub(super) enum Verdict {
    /// The kernel carries the call out, under Landlock's rules.
    GoOn,
    /// Rota has carried it out.
    Done,
    /// The call returns this file.
    Opened(OwnedFd),
}

/// The file that a call is about.
pub(super) struct Target {
    pub handle: OwnedFd,
    /// With all links followed. It is not absolute for what has no path, such as a pipe.
    pub path: PathBuf,
}

impl Listener {
    /// Holds the `watched` calls of this thread and of all that it starts.
    pub fn install(watched: Watched) -> io::Result<Self> {
        let architecture = std::env::consts::ARCH.try_into().map_err(io::Error::other)?;
        let filter =
            SeccompFilter::new(watched, SeccompAction::Allow, SeccompAction::Log, architecture);
        let mut program: BpfProgram =
            filter.and_then(TryInto::try_into).map_err(io::Error::other)?;
        // The compiler lacks the action that holds a call, so `Log` has stood in for it.
        for instruction in &mut program {
            let returns = u32::from(instruction.code) == libc::BPF_RET | libc::BPF_K;
            if returns && instruction.k == libc::SECCOMP_RET_LOG {
                instruction.k = libc::SECCOMP_RET_USER_NOTIF;
            }
        }
        let len = program.len().try_into().map_err(io::Error::other)?;
        let program = libc::sock_fprog { len, filter: program.as_mut_ptr().cast() };
        // Without the second flag, a signal would repeat a call that Rota has carried out.
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: `program` points to `len` instructions, which the kernel copies.
        let made = unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &raw const program,
            )
        };
        Ok(Self(Arc::new(new_file(made.try_into().map_err(io::Error::other)?)?)))
    }

    /// Fails if the caller has died or been interrupted meanwhile.
    pub fn next(&self) -> io::Result<Call> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut held = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        control(&self.0, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut held)?;
        Ok(Call {
            number: held.data.nr.into(),
            arguments: held.data.args,
            thread: held.pid,
            id: held.id,
            listener: Arc::clone(&self.0),
        })
    }
}

impl Call {
    /// An argument that is a C `int`.
    pub fn integer(&self, position: usize) -> i32 {
        self.arguments[position] as i32
    }

    /// Up to `length` bytes from where an argument points.
    pub fn bytes(&self, position: usize, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let memory = std::fs::File::open(self.proc().join("mem"))?;
        let read = memory.read_at(&mut bytes, self.arguments[position])?;
        bytes.truncate(read);
        Ok(bytes)
    }

    /// The path that an argument points to; empty for a null pointer.
    pub fn path(&self, position: usize) -> io::Result<PathBuf> {
        if self.arguments[position] == 0 {
            return Ok(PathBuf::new());
        }
        Ok(path_in(&self.bytes(position, libc::PATH_MAX as usize)?))
    }

    /// Finds `path` as the caller would, from its open file `folder` or from `AT_FDCWD`.
    pub fn locate(&self, folder: i32, path: &Path, follows_link: bool) -> io::Result<Target> {
        let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];
        let in_proc = own.iter().find_map(|(start, there)| {
            Some(self.proc().join(there).join(path.strip_prefix(start).ok()?))
        });
        let mut full = self.proc().join(match folder {
            libc::AT_FDCWD => "cwd".to_owned(),
            _ => format!("fd/{folder}"),
        });
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        if !path.as_os_str().is_empty() {
            full.push(in_proc.as_deref().unwrap_or(path));
            flags.set(OFlags::NOFOLLOW, !follows_link);
        }
        let handle = rustix::fs::open(full, flags, Mode::empty())?;
        Ok(Target { path: std::fs::read_link(path_of(&handle))?, handle })
    }

    /// The caller's open file that an argument names. Docker's default profile forbids taking it.
    pub fn file(&self, position: usize) -> io::Result<OwnedFd> {
        let status = std::fs::read_to_string(self.proc().join("status"))?;
        let process =
            status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        let process = process.and_then(Pid::from_raw).ok_or(io::ErrorKind::NotFound)?;
        let process = pidfd_open(process, PidfdFlags::empty())?;
        Ok(pidfd_getfd(process, self.integer(position), PidfdGetfdFlags::empty())?)
    }

    fn proc(&self) -> PathBuf {
        PathBuf::from(format!("/proc/{}", self.thread))
    }

    /// An answer that cannot be given is dropped, since then the caller is gone.
    pub fn answer(self, verdict: io::Result<Verdict>) {
        let mut answer = libc::seccomp_notif_resp { id: self.id, val: 0, error: 0, flags: 0 };
        match verdict {
            Ok(Verdict::GoOn) => answer.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Verdict::Done) => {}
            Ok(Verdict::Opened(file)) => {
                let mut added = libc::seccomp_notif_addfd {
                    id: self.id,
                    flags: 0,
                    srcfd: file.as_raw_fd().unsigned_abs(),
                    newfd: 0,
                    newfd_flags: libc::O_CLOEXEC.unsigned_abs(),
                };
                match control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut added) {
                    Ok(number) => answer.val = number.into(),
                    Err(error) => return self.answer(Err(error)),
                }
            }
            Err(error) => answer.error = -error.raw_os_error().unwrap_or(libc::EPERM),
        }
        let _ = control(&self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer);
    }
}

/// The path that these bytes hold, up to their first zero.
pub(super) fn path_in(bytes: &[u8]) -> PathBuf {
    OsString::from_vec(bytes.split(|byte| *byte == 0).next().unwrap_or_default().to_vec()).into()
}

/// A path that leads to this very file, whatever is renamed meanwhile.
pub(super) fn path_of(file: &OwnedFd) -> PathBuf {
    PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

pub(super) fn connect(socket: &OwnedFd, address: &[u8]) -> io::Result<()> {
    let length = address.len().try_into().map_err(io::Error::other)?;
    // SAFETY: the kernel reads `length` bytes of `address`, and no more.
    checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), length) }).map(drop)
}

/// Opens the other end of a pseudo-terminal.
pub(super) fn terminal_of(master: &OwnedFd) -> io::Result<OwnedFd> {
    let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
    // SAFETY: this request takes a number, and no pointer.
    new_file(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags) })
}

/// `T` must be the structure that `request` takes.
fn control<T>(listener: &OwnedFd, request: libc::Ioctl, data: &mut T) -> io::Result<i32> {
    // SAFETY: each caller in this file passes the structure of its request.
    checked(unsafe { libc::ioctl(listener.as_fd().as_raw_fd(), request, std::ptr::from_mut(data)) })
}

/// Takes the result of a call that opens a file.
fn new_file(result: i32) -> io::Result<OwnedFd> {
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    checked(result).map(|number| unsafe { OwnedFd::from_raw_fd(number) })
}

fn checked(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
