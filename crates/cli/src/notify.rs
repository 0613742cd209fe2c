//! Tells the person that they are needed, or that the run has ended.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::out;

/// How long a run waits for the command, before leaving it to finish by itself.
const PATIENCE: Duration = Duration::from_secs(2);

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
            let start = Instant::now();
            while matches!(child.try_wait(), Ok(None)) && start.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        Err(error) => out::warning(&format!("`notify` cannot be run: {error}")),
    }
}
