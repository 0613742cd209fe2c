//! The entries of `tools` and `disallowedTools`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A tool's name, and what it is limited to: `Bash(git diff:*)`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolRule {
    pub tool: String,
    pub limit: Option<String>,
}

impl ToolRule {
    pub fn parse(entry: &str) -> Self {
        let (tool, limit) = entry.split_once('(').unwrap_or((entry, "*"));
        let limit = limit.strip_suffix(')').unwrap_or(limit).trim();
        Self { tool: tool.to_owned(), limit: (limit != "*").then(|| limit.to_owned()) }
    }

    /// Whether the rule is about `tool`. `mcp__server` and `mcp__server__*` name all its tools.
    pub fn names(&self, tool: &str) -> bool {
        match self.tool.strip_suffix('*') {
            Some(prefix) => tool.starts_with(prefix),
            None => {
                let is_server = self.tool.starts_with("mcp__");
                tool.strip_prefix(&self.tool)
                    .is_some_and(|rest| rest.is_empty() || (is_server && rest.starts_with("__")))
            }
        }
    }

    pub fn mcp_server(&self) -> Option<&str> {
        self.tool.strip_prefix("mcp__")?.split("__").next()
    }
}

impl std::fmt::Display for ToolRule {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.limit {
            Some(limit) => write!(formatter, "{}({limit})", self.tool),
            None => formatter.write_str(&self.tool),
        }
    }
}

/// The entries of a string or list, split at commas and spaces outside parentheses.
pub(super) fn entries(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(entries).collect(),
        Value::String(text) => {
            let mut depth = 0_u32;
            let separates = |c: char| {
                match c {
                    '(' => depth += 1,
                    ')' => depth = depth.saturating_sub(1),
                    _ => {}
                }
                depth == 0 && (c == ',' || c.is_whitespace())
            };
            text.split(separates).filter(|entry| !entry.is_empty()).map(str::to_owned).collect()
        }
        _ => Vec::new(),
    }
}
