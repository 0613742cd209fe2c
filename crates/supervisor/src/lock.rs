//! The lock that makes a process a run's supervisor, and the pipe by which others wake it.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rota_core::RunId;
use rustix::fs::{Mode, OFlags};

use crate::{Error, Home, Result};

/// How long to wait for the lock. Other commands hold it briefly, to look or to steer.
const PATIENCE: Duration = Duration::from_millis(1_500);

pub struct RunLock {
    file: File,
    folder: PathBuf,
}

impl RunLock {
    pub fn try_take(folder: &Path) -> io::Result<Option<Self>> {
        fs_err::create_dir_all(folder)?;
        let file = fs_err::File::create(folder.join("lock"))?.into_file();
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file, folder: folder.to_owned() })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn take(home: &Home, run: &RunId) -> Result<Self> {
        let start = Instant::now();
        loop {
            match Self::try_take(&home.run_folder(run))? {
                Some(lock) => return Ok(lock),
                None if start.elapsed() > PATIENCE => return Err(Error::Supervised(run.clone())),
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    pub fn is_held(folder: &Path) -> bool {
        File::open(folder.join("lock")).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// Calls `on_wake` from another thread at each [`wake`], until it returns false.
    pub fn listen(&self, on_wake: impl Fn() -> bool + Send + 'static) -> io::Result<()> {
        let path = self.folder.join("wake");
        rota_sandbox::files::remove(&path)?;
        nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU)?;
        // Open for writing too, or each writer's leaving would be an end of file.
        let mut pipe = fs_err::OpenOptions::new().read(true).write(true).open(path)?;
        std::thread::spawn(move || while pipe.read(&mut [0; 64]).is_ok() && on_wake() {});
        Ok(())
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

/// Has the run's supervisor, if it has one, look for commands.
pub fn wake(folder: &Path) {
    if let Ok(pipe) = rustix::fs::open(
        folder.join("wake"),
        OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    ) {
        let _ = File::from(pipe).write(&[0]);
    }
}
