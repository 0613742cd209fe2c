//! The messages of Claude Code's stream-JSON protocol that Rota acts on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rota_core::price::Tokens;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::referee::{SERVER, ToolCall};

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Incoming {
    System(System),
    StreamEvent {
        event: Stream,
    },
    Assistant {
        message: Reply,
        error: Option<String>,
    },
    /// The results of tool calls.
    User {
        message: Results,
    },
    RateLimitEvent {
        rate_limit_info: RateLimit,
    },
    ControlRequest {
        request_id: String,
        request: Request,
    },
    ControlResponse {
        response: Response,
    },
    Result(TurnEnd),
    #[serde(other)]
    Other,
}

impl Incoming {
    /// New kinds of message come with every version, so one that cannot be read is passed over.
    /// A request must still be answered, or the agent would wait for good.
    pub fn parse(line: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct AnyRequest {
            request_id: String,
            #[serde(rename = "request")]
            _request: serde::de::IgnoredAny,
        }
        serde_json::from_slice(line).unwrap_or_else(|_| match serde_json::from_slice(line) {
            Ok(AnyRequest { request_id, .. }) => {
                Self::ControlRequest { request_id, request: Request::Other }
            }
            Err(_) => Self::Other,
        })
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum System {
    Init {
        session_id: String,
        cwd: PathBuf,
        tools: Vec<String>,
        #[serde(rename = "permissionMode")]
        permission_mode: String,
    },
    ApiRetry {
        error_status: Option<u16>,
        error: Option<String>,
    },
    /// A command has gone to the background.
    TaskStarted,
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Stream {
    MessageStart {
        message: Reply,
    },
    MessageDelta {
        usage: Usage,
    },
    MessageStop,
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub id: String,
    pub model: String,
    pub usage: Usage,
    pub content: Vec<Block>,
}

#[derive(Debug, Deserialize)]
pub struct Results {
    pub content: Vec<Block>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
    },
    ToolUse {
        id: String,
        #[serde(default)]
        name: String,
    },
    ToolResult {
        tool_use_id: String,
        #[serde(default)]
        is_error: bool,
    },
    #[serde(other)]
    Other,
}

/// The Messages API's `usage`, any part of which may be missing or null.
#[derive(Debug, Default, Deserialize)]
pub struct Usage(Value);

impl Usage {
    pub fn tokens(&self) -> Tokens {
        let count = |pointer: &str| self.0.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        let cache_write_1h = count("/cache_creation/ephemeral_1h_input_tokens");
        Tokens {
            input: count("/input_tokens"),
            output: count("/output_tokens"),
            cache_read: count("/cache_read_input_tokens"),
            cache_write: count("/cache_creation_input_tokens").saturating_sub(cache_write_1h),
            cache_write_1h,
            web_searches: count("/server_tool_use/web_search_requests"),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModelUsage {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation_input_tokens: u64,
    web_search_requests: u64,
}

impl ModelUsage {
    /// Both lifetimes of cache write are in `cache_write`.
    pub fn tokens(&self) -> Tokens {
        Tokens {
            input: self.input_tokens,
            output: self.output_tokens,
            cache_read: self.cache_read_input_tokens,
            cache_write: self.cache_creation_input_tokens,
            cache_write_1h: 0,
            web_searches: self.web_search_requests,
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RateLimit {
    pub status: String,
    /// When the limit resets, in seconds since the epoch.
    pub resets_at: Option<i64>,
    pub unified_windows: BTreeMap<String, Window>,
    /// Such as `five_hour` or `seven_day_opus`.
    pub rate_limit_type: Option<String>,
    /// The request has gone through on paid credits.
    pub is_using_overage: bool,
}

impl RateLimit {
    /// The family of models that the limit is on, unless it is on all.
    pub fn model(&self) -> Option<String> {
        Some(self.rate_limit_type.as_ref()?.strip_prefix("seven_day_")?.to_owned())
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    pub utilization: Option<f64>,
    pub resets_at: Option<i64>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum Request {
    HookCallback {
        input: Hook,
    },
    CanUseTool {
        tool_use_id: String,
        input: Value,
        decision_reason_type: Option<String>,
    },
    McpMessage {
        message: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub struct Hook {
    pub hook_event_name: String,
    pub tool_name: String,
    pub tool_input: Value,
    pub tool_use_id: String,
    pub cwd: PathBuf,
    pub transcript_path: PathBuf,
    /// Why the call failed, after one that did.
    pub error: Option<String>,
    /// The call's result. It is set only after a call that succeeded.
    pub tool_response: Option<Value>,
}

impl Hook {
    pub fn call(&self) -> ToolCall<'_> {
        ToolCall {
            id: &self.tool_use_id,
            tool: &self.tool_name,
            input: &self.tool_input,
            cwd: &self.cwd,
        }
    }
}

#[derive(Debug, Deserialize)]
pub struct Response {
    pub request_id: String,
    #[serde(default)]
    pub response: Value,
    pub error: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct TurnEnd {
    pub session_id: Option<String>,
    pub is_error: bool,
    pub num_turns: u32,
    pub result: Option<String>,
    pub errors: Vec<String>,
    pub terminal_reason: Option<String>,
    pub api_error_status: Option<u16>,
    pub startup_failure_reason: Option<String>,
    pub model_usage_since_last_result: BTreeMap<String, ModelUsage>,
}

pub fn request(id: &str, request: Value) -> Value {
    json!({ "type": "control_request", "request_id": id, "request": request })
}

pub fn response(id: &str, response: Result<Value, &str>) -> Value {
    let response = match response {
        Ok(response) => json!({ "subtype": "success", "request_id": id, "response": response }),
        Err(error) => json!({ "subtype": "error", "request_id": id, "error": error }),
    };
    json!({ "type": "control_response", "response": response })
}

/// Registers hooks that check every call first. If a check fails or times out, the call does not
/// run.
pub fn initialize(has_team_tools: bool, timeout_seconds: u64) -> Value {
    let servers: &[&str] = if has_team_tools { &[SERVER] } else { &[] };
    json!({
        "subtype": "initialize",
        "sdkMcpServers": servers,
        "hooks": {
            "PreToolUse": [{ "hookCallbackIds": ["before"], "onFailure": "block", "timeout": timeout_seconds }],
            "PostToolUse": [{ "hookCallbackIds": ["after"], "timeout": timeout_seconds }],
            "PostToolUseFailure": [{ "hookCallbackIds": ["failed"] }],
        },
    })
}

pub fn get_settings() -> Value {
    json!({ "subtype": "get_settings" })
}

pub fn clear() -> Value {
    json!({ "type": "user", "message": { "role": "user", "content": "/clear" } })
}

/// Without `client_composed`, a `/command` or an `@file` in the text would be acted on.
pub fn user_message(text: &str) -> Value {
    json!({ "type": "user", "client_composed": true, "message": { "role": "user", "content": text } })
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// A request that got no answer would hang its job.
        #[test]
        fn a_request_of_any_shape_is_still_a_request(
            subtype in "hook_callback|can_use_tool|mcp_message|[a-z_]{0,8}",
            key in "input|message|tool_use_id|tool_name|.{0,5}",
            value in r#"null|-?[1-9][0-9]{0,24}|"[a-zé漢]{0,9}"|\[\]|\{\}|\{"tool_name":(1|null|"")\}"#,
            cut in 0..200_usize,
        ) {
            let line = format!(r#"{{"type":"control_request","request_id":"1","request":{{"subtype":"{subtype}",{}:{value}}}}}"#, json!(key));
            let is_request = |bytes: &[u8]| matches!(Incoming::parse(bytes), Incoming::ControlRequest { .. });
            prop_assert!(is_request(line.as_bytes()));
            prop_assert!(!is_request(&line.as_bytes()[..cut.min(line.len() - 1)]));
        }
    }
}
