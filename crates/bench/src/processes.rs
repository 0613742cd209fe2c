//! The benchmark's descendants. One contestant runs at a time, so they are all that contestant's.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustix::process::{self, Pid, Signal, WaitOptions};

/// Keeps a process that outlives its parent in the tree, where it is counted and ended.
pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return Ok(process::set_child_subreaper(Some(process::getpid()))?);
    #[cfg(not(target_os = "linux"))]
    Err(io::Error::other("the benchmark needs Linux"))
}

/// Empty if the process has gone.
fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

fn ids_in(folder: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// A number of `/proc/PID/stat`, by its position in the manual.
fn stat(pid: i32, position: usize) -> Option<i64> {
    let line = read(format!("/proc/{pid}/stat"));
    line.rsplit(')').next()?.split_whitespace().nth(position - 3)?.parse().ok()
}

fn parent_of(pid: i32) -> Option<i32> {
    stat(pid, 4)?.try_into().ok()
}

/// Until its `exec`, a child that a threaded program spawns reports its parent's memory again.
fn is_being_spawned(pid: i32) -> bool {
    const FORKED_WITH_NO_EXEC: i64 = 0x40;
    stat(pid, 9).is_some_and(|flags| flags & FORKED_WITH_NO_EXEC != 0)
        && parent_of(pid).and_then(|parent| stat(parent, 20)) > Some(1)
}

fn descendants() -> Vec<i32> {
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    for (pid, parent) in ids_in("/proc").filter_map(|pid| Some((pid, parent_of(pid)?))) {
        children.entry(parent).or_default().push(pid);
    }
    let mut found = Vec::new();
    let mut unvisited = children.remove(&std::process::id().cast_signed()).unwrap_or_default();
    while let Some(pid) = unvisited.pop() {
        unvisited.extend(children.remove(&pid).unwrap_or_default());
        found.push(pid);
    }
    found
}

/// The proportional set size of each live process, in bytes.
fn sizes() -> impl Iterator<Item = f64> {
    descendants().into_iter().filter(|pid| !is_being_spawned(*pid)).filter_map(|pid| {
        let rollup = read(format!("/proc/{pid}/smaps_rollup"));
        let kibibytes = rollup.split_once("\nPss:")?.1.split_whitespace().next()?;
        Some(kibibytes.parse::<f64>().ok()? * 1024.0)
    })
}

pub fn memory() -> f64 {
    sizes().sum()
}

pub fn count() -> usize {
    sizes().count()
}

/// The CPU seconds of each live thread. A process's own total is in ticks, too coarse for an idle one.
pub fn thread_times() -> HashMap<i32, f64> {
    let time = |thread: i32| {
        let statistics = read(format!("/proc/{thread}/task/{thread}/schedstat"));
        Some((thread, statistics.split_whitespace().next()?.parse::<f64>().ok()? / 1e9))
    };
    let threads = descendants().into_iter().flat_map(|pid| ids_in(&format!("/proc/{pid}/task")));
    threads.filter_map(time).collect()
}

/// Kills and reaps them all. Returns the CPU seconds that they and their finished children used.
pub fn end_all() -> f64 {
    let reaped_time = || {
        getrusage(UsageWho::RUSAGE_CHILDREN).map_or(f64::NAN, |usage| {
            (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6
        })
    };
    let before = reaped_time();
    loop {
        for pid in descendants().into_iter().filter_map(Pid::from_raw) {
            let _ = process::kill_process(pid, Signal::KILL);
        }
        if process::wait(WaitOptions::empty()).is_err() {
            return reaped_time() - before;
        }
    }
}
