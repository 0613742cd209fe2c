//! A contestant at work, and what it used.

use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::world::World;
use crate::{Result, processes};

const PATIENCE: Duration = Duration::from_secs(120);
const LONGEST_RUN: Duration = Duration::from_secs(3600);

/// Sampling memory takes CPU from the contestant, so it is done only where it is wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Watch {
    Time,
    TimeAndMemory,
}

#[derive(Clone, Copy)]
pub struct Usage {
    pub wall: f64,
    pub cpu: f64,
    /// Zero unless memory was watched.
    pub peak_memory: f64,
}

/// Its whole process tree ends when this is dropped.
pub struct Running {
    pid: Pid,
    start: Instant,
    output: PathBuf,
    sampler: Option<Sampler>,
}

impl Running {
    pub fn start(world: &World, command: &mut Command, watch: Watch) -> Result<Self> {
        let output = world.top.join("output");
        let file = fs_err::File::create(&output)?.into_file();
        command.stdout(file.try_clone()?).stderr(file);
        let start = Instant::now();
        let pid = Pid::from_child(&command.spawn()?);
        let sampler = (watch == Watch::TimeAndMemory).then(Sampler::start);
        Ok(Self { pid, start, output, sampler })
    }

    /// Leaves the process unreaped, so that its CPU time is collected with the rest of the tree's.
    fn has_succeeded(&self) -> Option<bool> {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Some(waitid(WaitId::Pid(self.pid), peek).ok()??.exit_status() == Some(0))
    }

    fn poll(&self, what: &str, limit: Duration, mut is_so: impl FnMut() -> bool) -> Result<()> {
        let start = Instant::now();
        loop {
            let has_ended = self.has_succeeded().is_some();
            if is_so() {
                return Ok(());
            }
            if has_ended || start.elapsed() > limit {
                let output = fs_err::read_to_string(&self.output)?;
                let lines: Vec<&str> = output.lines().collect();
                let last = lines[lines.len().saturating_sub(20)..].join("\n");
                return Err(format!("waited in vain until {what}\n{last}").into());
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn wait_until(&self, what: &str, is_so: impl FnMut() -> bool) -> Result<()> {
        self.poll(what, PATIENCE, is_so)
    }

    pub fn finish(self) -> Result<Usage> {
        self.poll("the run succeeds", LONGEST_RUN, || self.has_succeeded() == Some(true))?;
        Ok(self.stop())
    }

    pub fn stop(mut self) -> Usage {
        let wall = self.start.elapsed().as_secs_f64();
        let peak_memory = self.sampler.take().map_or(0.0, Sampler::peak);
        Usage { wall, cpu: processes::end_all(), peak_memory }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        processes::end_all();
    }
}

struct Sampler {
    keep_going: Sender<()>,
    thread: JoinHandle<f64>,
}

impl Sampler {
    fn start() -> Self {
        let (keep_going, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut peak = 0.0_f64;
            loop {
                let start = Instant::now();
                peak = peak.max(processes::memory());
                // It takes at most a fifth of a core, however large the tree is.
                let rest = (start.elapsed() * 4).max(Duration::from_millis(10));
                if stopped.recv_timeout(rest) != Err(RecvTimeoutError::Timeout) {
                    return peak;
                }
            }
        });
        Self { keep_going, thread }
    }

    fn peak(self) -> f64 {
        drop(self.keep_going);
        self.thread.join().unwrap_or(f64::NAN)
    }
}
