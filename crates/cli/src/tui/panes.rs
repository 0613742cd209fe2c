//! A tmux pane for each running agent, beside the view.

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rota_core::{Problem, RunId, TaskId};
use rota_supervisor::live::RunView;
use rota_supervisor::{Home, Result};

pub struct Panes {
    /// The pane of the view.
    own: String,
    /// The start of a command line that runs Rota on this run.
    rota: Vec<String>,
    open: HashMap<TaskId, String>,
}

impl Panes {
    /// Outside tmux, this process becomes a tmux that runs the same command.
    pub fn open(home: &Home, run: &RunId) -> Result<Self> {
        let rota = vec![
            "env".to_owned(),
            format!("ROTA_HOME={}", home.root.display()),
            std::env::current_exe()?.display().to_string(),
            format!("--run={run}"),
        ];
        if let Ok(own) = std::env::var("TMUX_PANE") {
            return Ok(Self { own, rota, open: HashMap::new() });
        }
        // iTerm2 shows the panes of a tmux in control mode as its own.
        let is_iterm = std::env::var("TERM_PROGRAM").is_ok_and(|program| program == "iTerm.app");
        let mut tmux = Command::new("tmux");
        tmux.args(is_iterm.then_some("-CC")).arg("new-session");
        let error = tmux.args(rota).args(["watch", "--panes"]).exec();
        let problem = Problem::new(format!("tmux cannot be run: {error}"));
        Err(problem.hint("install it, or leave `--panes` out").into())
    }

    pub fn follow(&mut self, run_view: &RunView) {
        let tasks = run_view.status.tasks.iter().zip(&run_view.activities);
        let at_work: Vec<&TaskId> =
            tasks.filter(|(_, activity)| activity.is_at_work).map(|(task, _)| &task.id).collect();
        let ended: Vec<_> = self.open.extract_if(|task, _| !at_work.contains(&task)).collect();
        let mut has_changed = !ended.is_empty();
        ended.iter().for_each(|(_, pane)| close(pane));
        for task in at_work {
            if !self.open.contains_key(task) {
                let rota: Vec<&str> = self.rota.iter().map(String::as_str).collect();
                let split = ["split-window", "-d", "-P", "-F", "#{pane_id}", "-t", &self.own];
                // An agent for which the window has no room goes without.
                let pane = tmux(&[&split[..], &rota, &["log", "--follow", "--", task]].concat());
                self.open.insert(task.clone(), pane);
                tmux(&["select-layout", "-t", &self.own, "tiled"]);
                has_changed = true;
            }
        }
        if has_changed {
            tmux(&["set-option", "-w", "-t", &self.own, "main-pane-height", "50%"]);
            tmux(&["select-layout", "-t", &self.own, "main-horizontal"]);
        }
    }
}

fn close(pane: &str) {
    // With no target, tmux would close the view's.
    if !pane.is_empty() {
        tmux(&["kill-pane", "-t", pane]);
    }
}

fn tmux(arguments: &[&str]) -> String {
    let Ok(output) = Command::new("tmux").args(arguments).output() else { return String::new() };
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

impl Drop for Panes {
    fn drop(&mut self) {
        self.open.values().for_each(|pane| close(pane));
    }
}
