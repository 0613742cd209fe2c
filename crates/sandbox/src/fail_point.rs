//! Named places at which a test can have Rota die.

/// In a debug build, `ROTA_FAIL_POINT=NAME` kills the process here, and `NAME:N` does so the
/// Nth time. There is one at each boundary between the store, git and child processes.
pub fn fail_point(name: &str) {
    use std::sync::atomic::{AtomicU32, Ordering};
    static HITS: AtomicU32 = AtomicU32::new(0);

    if !cfg!(debug_assertions) {
        return;
    }
    let Ok(setting) = std::env::var("ROTA_FAIL_POINT") else { return };
    let (wanted, nth) = setting.split_once(':').unwrap_or((&setting, "1"));
    if wanted == name && (HITS.fetch_add(1, Ordering::SeqCst) + 1).to_string() == nth {
        let _ =
            rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}
