//! The `permissions.deny` rules of Claude Code's settings files, which bind every role.

use serde_json::Value;

use crate::policy::{self, Paths};
use crate::role::ToolRule;

/// The rules that can concern an agent, with their paths written as in Rota's own files.
pub fn denied(settings: &Value) -> Vec<ToolRule> {
    let entries = settings["permissions"]["deny"].as_array().into_iter().flatten();
    entries.filter_map(|entry| translate(ToolRule::parse(entry.as_str()?.trim()))).collect()
}

fn translate(rule: ToolRule) -> Option<ToolRule> {
    let (Some(path), "Read" | "Edit" | "Write") = (&rule.limit, rule.tool.as_str()) else {
        return policy::enforceable(&rule).is_ok().then_some(rule);
    };
    // As in `.gitignore`, a bare name matches in any folder.
    let path = match path.strip_prefix("//**/") {
        Some(anywhere) => format!("**/{anywhere}"),
        None if !path.trim_end_matches('/').contains('/') => format!("**/{path}"),
        None => path.strip_prefix('/').unwrap_or(path).to_owned(),
    };
    // What lies outside the project is closed anyway.
    Paths::validate(std::slice::from_ref(&path)).ok()?;
    Some(ToolRule { limit: Some(path), ..rule })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_claude_code_reads_them() {
        let rules = "Read(./.env) Read(*.pem) Edit(/db/**) Read(//**/.env) Read(~/.ssh/**) Read(//etc) \
                     Bash(curl:*) WebFetch";
        let deny: Vec<&str> = rules.split(' ').collect();
        let denied = denied(&serde_json::json!({ "permissions": { "deny": deny } }));
        assert_eq!(
            denied.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
            "Read(./.env) Read(**/*.pem) Edit(db/**) Read(**/.env) Bash(curl:*) WebFetch"
        );
    }
}
