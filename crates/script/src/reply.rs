//! What the model answers.

use std::time::Duration;

use serde_json::{Value, json};

/// In any call's input, this stands for the agent's working directory.
pub(crate) const CWD: &str = "{cwd}";

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub(crate) blocks: Vec<Value>,
    /// `None` for a small, fixed count of tokens.
    pub(crate) usage: Option<Value>,
    pub(crate) delay: Duration,
    pub(crate) error: Option<(u16, Value)>,
    pub(crate) headers: Vec<(String, String)>,
    /// The stream ends before the reply does.
    pub(crate) is_cut_off: bool,
    pub(crate) is_unstreamed: bool,
    /// Why it stops, if not because it is complete.
    pub(crate) stop_reason: Option<&'static str>,
}

impl Reply {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn error(status: u16, kind: &str, message: &str) -> Self {
        let body = json!({ "type": "error", "error": { "type": kind, "message": message } });
        Self { error: Some((status, body)), ..Self::new() }
    }

    /// A subscription's usage limit, which resets at a time in Unix seconds.
    pub fn usage_limit(resets_at: u64) -> Self {
        Self::error(429, "rate_limit_error", "Usage limit reached")
            .window("rejected", 1.0, resets_at)
    }

    /// Says how much of a subscription's five-hour window is used.
    pub fn window(self, status: &str, used: f64, resets_at: u64) -> Self {
        let (used, reset) = (used.to_string(), resets_at.to_string());
        let headers = [
            ("status", status),
            ("reset", &reset),
            ("representative-claim", "five_hour"),
            ("5h-utilization", &used),
            ("5h-reset", &reset),
        ];
        headers.into_iter().fold(self, |reply, (name, value)| {
            reply.header(&format!("anthropic-ratelimit-unified-{name}"), value)
        })
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn usage(self, usage: Value) -> Self {
        Self { usage: Some(usage), ..self }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn cut_off(self) -> Self {
        Self { is_cut_off: true, ..self }
    }

    /// An error that comes within a stream whose status is 200.
    pub fn within_stream(mut self) -> Self {
        self.error = self.error.map(|(_, body)| (200, body));
        self
    }

    pub fn too_long(self) -> Self {
        Self { stop_reason: Some("max_tokens"), ..self }
    }

    pub fn fills_the_context(self) -> Self {
        Self { stop_reason: Some("model_context_window_exceeded"), ..self }
    }

    /// As from a gateway that ignores the request for a stream.
    pub fn unstreamed(self) -> Self {
        Self { is_unstreamed: true, ..self }
    }

    pub fn refusal(self) -> Self {
        Self { stop_reason: Some("refusal"), ..self }
    }

    pub fn think(mut self, thought: &str) -> Self {
        self.blocks.push(json!({ "type": "thinking", "thinking": thought }));
        self
    }

    pub fn say(mut self, text: &str) -> Self {
        self.blocks.push(json!({ "type": "text", "text": text }));
        self
    }

    pub fn call(mut self, tool: &str, input: Value) -> Self {
        self.blocks.push(json!({ "type": "tool_use", "name": tool, "input": input }));
        self
    }

    pub fn bash(self, command: &str) -> Self {
        self.call("Bash", json!({ "command": command }))
    }

    pub fn read(self, path: &str) -> Self {
        self.call("Read", json!({ "file_path": absolute(path) }))
    }

    pub fn write(self, path: &str, content: &str) -> Self {
        self.call("Write", json!({ "file_path": absolute(path), "content": content }))
    }

    pub fn edit(self, path: &str, old: &str, new: &str) -> Self {
        let input = json!({ "file_path": absolute(path), "old_string": old, "new_string": new });
        self.call("Edit", input)
    }

    /// Calls a team tool, by whatever name the runner gives it.
    pub fn team(self, tool: &str, arguments: Value) -> Self {
        self.call(&format!("mcp__rota__{tool}"), arguments)
    }

    pub fn done(self, summary: &str) -> Self {
        self.team("report", json!({ "status": "done", "summary": summary }))
    }

    pub fn plan(self, summary: &str, tasks: Value) -> Self {
        self.team("report", json!({ "summary": summary, "tasks": tasks }))
    }

    pub fn send(self, to: &str, text: &str) -> Self {
        self.team("send", json!({ "to": to, "text": text }))
    }

    pub fn wait(self) -> Self {
        self.team("wait", json!({}))
    }

    pub fn approve(self) -> Self {
        self.team("report", json!({ "verdict": "approve", "summary": "It does what the brief asks.", "findings": [] }))
    }

    pub fn require(self, file: &str, line: u32, text: &str) -> Self {
        let finding = json!({ "severity": "required", "file": file, "line": line, "text": text });
        self.team("report", json!({ "verdict": "changes", "summary": "One fix is required.", "findings": [finding] }))
    }
}

fn absolute(path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { format!("{CWD}/{path}") }
}
