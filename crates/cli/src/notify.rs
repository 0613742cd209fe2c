//! Tells the person that they are needed, or that the run has ended.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use crate::out;

/// How long a run waits for the command, before leaving it to finish by itself.
const PATIENCE: Duration = Duration::from_secs(2);

static RUNNING: Mutex<Vec<mpsc::Receiver<()>>> = Mutex::new(Vec::new());

/// Rings the bell, and runs the config's `notify`. The text reaches it only as variables.
pub fn send(command: Option<&str>, run: &str, state: &str, message: &str) {
    out::bell();
    let Some(script) = command else { return };
    let mut command = Command::new("sh");
    command.args(["-c", script]).stdin(Stdio::null()).stdout(Stdio::null()).process_group(0);
    command
        .env("ROTA_RUN", run)
        .env("ROTA_STATE", state)
        .env("ROTA_MESSAGE", rota_core::text::inert(rota_core::text::head(message, 2_000)));
    match command.spawn() {
        Ok(mut child) => {
            let (tell, ended) = mpsc::channel();
            std::thread::spawn(move || child.wait().map(|_| tell.send(())));
            RUNNING.lock().unwrap_or_else(PoisonError::into_inner).push(ended);
        }
        Err(error) => out::warning(&format!("`notify` cannot be run: {error}")),
    }
}

/// Gives the commands a moment to finish before Rota exits.
pub fn finish() {
    let deadline = Instant::now() + PATIENCE;
    for ended in RUNNING.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
        let _ = ended.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    }
}
