//! Starts Claude Code without Rota.

use rota_script::{Model, Request};
use serde_json::json;

use crate::Result;
use crate::running::{Running, Watch};
use crate::world::{KEY, World, output};

fn prompt(goal: &str) -> String {
    format!("ROLE=lead {goal}")
}

/// Who is asking, by the mark in its prompt. `None` for a side request, such as one for a title.
pub fn role(request: &Request) -> Option<String> {
    let opening = request.opening();
    let name = opening.split_once("ROLE=")?.1.split_whitespace().next()?;
    (!request.tools().is_empty()).then(|| name.to_owned())
}

/// Answers beforehand all that Claude Code would ask a person.
fn onboard(world: &World) -> Result<()> {
    let state = json!({
        "hasCompletedOnboarding": true,
        // Its dialog would keep a lead from reading its mail.
        "hasSeenAutoDefaultNudge": true,
        "theme": "dark",
        "customApiKeyResponses": { "approved": [&KEY[KEY.len() - 20..]], "rejected": [] },
        "projects": { world.project.to_string_lossy(): { "hasTrustDialogAccepted": true, "hasCompletedProjectOnboarding": true } },
    });
    let permissions =
        json!({ "defaultMode": "acceptEdits", "allow": ["Bash", "Read", "Edit", "Write"] });
    world.write("home/.claude.json", &state.to_string())?;
    world
        .write("home/.claude/settings.json", &json!({ "permissions": permissions }).to_string())?;
    Ok(())
}

/// With no team, though it may start subagents.
pub fn start_alone(world: &World, model: &Model, goal: &str, watch: Watch) -> Result<Running> {
    onboard(world)?;
    Running::start(world, world.command_on(model, "claude").args(["-p", &prompt(goal)]), watch)
}

/// A team needs a terminal, so it runs in a tmux server of its own. It never exits by itself.
pub fn start_team(world: &World, model: &Model, goal: &str, watch: Watch) -> Result<Running> {
    onboard(world)?;
    let socket = world.top.join("tmux");
    let tmux = || {
        let mut command = world.command_on(model, "tmux");
        command
            .env("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS", "1")
            .env("CLAUDE_CODE_ENABLE_TODO_TOOLS", "1")
            .args(["-f", "/dev/null", "-S"])
            .arg(&socket);
        command
    };
    let server = Running::start(world, tmux().arg("-D"), watch)?;
    server.wait_until("tmux listens", || socket.exists())?;
    let session = ["new-session", "-d", "-x", "250", "-y", "120"];
    output(tmux().args(session).args(["claude", "--teammate-mode", "in-process", &prompt(goal)]))?;
    Ok(server)
}
