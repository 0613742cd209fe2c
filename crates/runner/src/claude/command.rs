//! Claude Code's command line for one job.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::process::Command;

use fs_err as fs;
use rota_core::job::Conversation;
use serde_json::json;

use super::managed::Managed;
use super::{Attempt, Claude};
use crate::JobContext;

/// In this mode, Claude Code asks Rota about every call that needs permission.
pub const PERMISSION_MODE: &str = "default";

pub const LAUNCHER_VARIABLE: &str = "CLAUDE_CODE_SHELL_PREFIX";

const FIXED: [&str; 12] = [
    "--print",
    "--input-format",
    "stream-json",
    "--output-format",
    "stream-json",
    "--verbose",
    "--include-partial-messages",
    // Only the user's settings load, for the sign-in. The repository's could widen access.
    "--setting-sources",
    "user",
    "--permission-prompt-tool",
    "stdio",
    "--permission-mode",
];

/// Builds the command. `id` names the conversation if it is new or forked.
pub fn build(
    claude: &Claude,
    context: &JobContext<'_>,
    attempt: &Attempt,
    id: &str,
    launcher: &Path,
) -> io::Result<Command> {
    let job = context.job;
    let env = environment(context, attempt, launcher);
    let write = |name: &str, text: String| {
        let file = context.control.join(name);
        fs::write(&file, text).map(|()| file)
    };
    // These outrank the user's settings, whose own `env` could otherwise remove the sandbox.
    let settings = json!({ "disableAllHooks": true, "sandbox": { "enabled": false }, "env": env, "permissions": { "deny": denied_reads(context) } });

    let mut command = context.keeper.command(&claude.program);
    command.current_dir(&context.folder).envs(&env);
    // Rota may itself be run from a Claude Code session.
    command.env_remove("CLAUDECODE").env_remove("CLAUDE_CODE_ENTRYPOINT");
    command
        .args(FIXED)
        .arg(PERMISSION_MODE)
        .arg(format!("--tools={}", job.policy.advertised().join(",")));
    command.arg("--settings").arg(write("settings.json", settings.to_string())?);
    command.arg("--system-prompt-file").arg(write("system.md", job.system_prompt.clone())?);
    command.args(job.model.iter().map(|model| format!("--model={model}")));
    command.args(job.effort.iter().map(|effort| format!("--effort={effort}")));
    let managed = Managed::read();
    if !managed.has_mcp_servers {
        command.arg("--strict-mcp-config");
    }
    if !context.mcp_servers.is_empty() && managed.allows_other_servers {
        command
            .arg("--mcp-config")
            .arg(write("mcp.json", json!({ "mcpServers": context.mcp_servers }).to_string())?);
    }
    match &attempt.conversation {
        Conversation::New => command.args(["--session-id", id]),
        Conversation::Continue(own) => command.args(["--resume", own]),
        Conversation::Fork(other) => {
            command.args(["--resume", other, "--fork-session", "--session-id", id])
        }
    };
    Ok(command)
}

/// Deny rules for the unreadable files, which keep them out of Claude Code's searches too.
pub fn denied_reads(context: &JobContext<'_>) -> Vec<String> {
    let rule = |pattern| format!("Read(/{}/{pattern})", context.tree.display());
    context.job.policy.unreadable.patterns().iter().map(rule).collect()
}

fn environment(
    context: &JobContext<'_>,
    attempt: &Attempt,
    launcher: &Path,
) -> BTreeMap<&'static str, String> {
    let path = |path: &Path| path.display().to_string();
    let job_time = context.job.limits.time.as_millis();
    let switches = [
        // Rota gives each role its own part of CLAUDE.md, from the person's checkout.
        "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
        "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        // It would send that request unannounced, where no budget could stop it.
        "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK",
    ];
    let values = [
        (LAUNCHER_VARIABLE, path(launcher)),
        ("CLAUDE_CODE_TMPDIR", path(&context.temp)),
        // Claude Code runs git unconfined, so git must not find the repository that an agent writes.
        ("GIT_DIR", "/dev/null".to_owned()),
        // Longer outages are waited out by the board, with no process held.
        ("CLAUDE_CODE_MAX_RETRIES", "2".to_owned()),
        (
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
            context.job.output_limit(attempt.was_cut_off).to_string(),
        ),
        ("BASH_DEFAULT_TIMEOUT_MS", job_time.min(30 * 60 * 1000).to_string()),
        ("BASH_MAX_TIMEOUT_MS", job_time.to_string()),
        ("MCP_TOOL_TIMEOUT", job_time.to_string()),
        ("ENABLE_TOOL_SEARCH", "false".to_owned()),
    ];
    switches.into_iter().map(|name| (name, "1".to_owned())).chain(values).collect()
}
