//! Bash and TaskStop.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use fs_err as fs;
use rota_sandbox::{RunningCommand, ShellCommand};
use serde::Deserialize;
use tokio::time::Instant;

use crate::referee::Said;
use crate::{Captured, JobContext};

const USUAL_TIME: Duration = Duration::from_secs(30 * 60);

#[derive(Deserialize)]
pub struct Bash {
    command: String,
    timeout: Option<u64>,
    run_in_background: Option<bool>,
}

pub struct Shell {
    deadline: Instant,
    /// By the ids that the agent was given.
    background: HashMap<String, RunningCommand>,
}

impl Shell {
    pub fn new(deadline: Instant) -> Self {
        Self { deadline, background: HashMap::new() }
    }

    pub(super) async fn run(&mut self, call: Bash, context: &JobContext<'_>) -> Said {
        let not_run = |error| format!("The command could not be run: {error}");
        if call.run_in_background == Some(true) {
            return self.start(&call.command, context).await.map_err(not_run);
        }
        // Some models fill in a zero for what they mean to leave out.
        let time = call.timeout.filter(|ms| *ms > 0).map_or(USUAL_TIME, Duration::from_millis);
        let time = time.min(self.deadline - Instant::now());
        let command = ShellCommand::new(format!("exec 2>&1\n{}", call.command), &context.folder);
        let ran = Captured::of(context.sandbox, command, Vec::new(), time, context.cancel).await;
        let ran = ran.map_err(not_run)?;
        let output = ran.plain_text();
        match ran.code {
            Some(0) => Ok(output),
            Some(code) => Err(format!("Exit code {code}\n{output}")),
            None => Err(format!("The command was stopped after {} s.\n{output}", time.as_secs())),
        }
    }

    async fn start(&mut self, script: &str, context: &JobContext<'_>) -> io::Result<String> {
        let id = super::new_id();
        let file = super::output_file(&id, context)?;
        let output = fs::OpenOptions::new().create_new(true).append(true).open(&file)?.into_file();
        let streams = [std::fs::File::open("/dev/null")?, output.try_clone()?, output];
        let script = format!("trap 'echo \"[exited with code $?]\"' EXIT\n{script}");
        let command = ShellCommand::new(script, &context.folder);
        let running = context.sandbox.spawn(command, streams.map(Into::into)).await?;
        self.background.insert(id.clone(), running);
        Ok(format!(
            "Command running in background with ID: {id}. Output is being written to: {}",
            file.display()
        ))
    }

    pub(super) async fn stop(&mut self, id: &str) -> Said {
        let mut running = (self.background.remove(id))
            .ok_or_else(|| format!("No command of this job has the task_id `{id}`."))?;
        running.stop().await;
        Ok("Stopped.".to_owned())
    }
}
