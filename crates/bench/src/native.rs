//! Claude Code's own subagents and Agent Teams as contestants.

use rota_script::{Model, Reply, Request};
use serde_json::{Value, json};

use crate::Result;
use crate::running::{Running, Watch};
use crate::work::Task;
use crate::world::{KEY, World, output};

pub const LEAD: &str = "lead";
pub const DEFAULT_AGENT: &str = "general-purpose";
const PROMPT: &str = "ROLE=lead Do the 12 tasks with 4 workers.";

/// Who is asking, by the mark in its prompt. `None` for a side request, such as one for a title.
pub fn role(request: &Request) -> Option<String> {
    let opening = request.opening();
    let name = opening.split_once("ROLE=")?.1.split_whitespace().next()?;
    (!request.tools().is_empty()).then(|| name.to_owned())
}

pub fn side_reply() -> Reply {
    Reply::new().say(r#"{"title":"Mock job"}"#)
}

/// The task list's tools are offered only to an agent that has searched for them.
pub fn load_tool(reply: Reply, name: &str) -> Reply {
    reply.call("ToolSearch", json!({ "query": format!("select:{name}") }))
}

pub fn create_tasks(tasks: &[Task]) -> Reply {
    tasks.iter().fold(Reply::new(), |reply, task| {
        let subject = format!("Task {}", task.number);
        reply.call("TaskCreate", json!({ "subject": subject, "description": task.brief() }))
    })
}

pub fn complete_task(reply: Reply, number: usize) -> Reply {
    reply.call("TaskUpdate", json!({ "taskId": number.to_string(), "status": "completed" }))
}

fn agent(name: &str, kind: &str, brief: &str) -> Value {
    json!({ "description": format!("worker {name}"), "subagent_type": kind, "prompt": format!("ROLE={name}\n{brief}") })
}

pub fn spawn_subagent(reply: Reply, name: &str, kind: &str, brief: &str) -> Reply {
    let mut input = agent(name, kind, brief);
    input["run_in_background"] = false.into();
    reply.call("Agent", input)
}

pub fn spawn_teammate(reply: Reply, name: &str, brief: &str) -> Reply {
    let mut input = agent(name, DEFAULT_AGENT, brief);
    input["name"] = name.into();
    reply.call("Agent", input)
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

pub fn start_subagents(world: &World, model: &Model, watch: Watch) -> Result<Running> {
    onboard(world)?;
    Running::start(world, world.command_on(model, "claude").args(["-p", PROMPT]), watch)
}

/// A team needs a terminal, so it runs in a tmux server of its own. It never exits by itself.
pub fn start_team(world: &World, model: &Model, watch: Watch) -> Result<Running> {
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
    output(tmux().args(session).args(["claude", "--teammate-mode", "in-process", PROMPT]))?;
    Ok(server)
}
