//! The team tools as an MCP server, for runners whose agents make their own calls.

use serde_json::{Value, json};

use super::{Referee, Said};

pub const SERVER: &str = "rota";

/// What a JSON-RPC message asks for.
pub enum Rpc {
    Call {
        tool: String,
        arguments: Value,
    },
    /// The message was no tool call, and this is the response to send.
    Answered(Value),
}

impl Referee<'_> {
    pub fn read_rpc(&self, message: &Value) -> Rpc {
        let parameters = &message["params"];
        let result = match message["method"].as_str().unwrap_or_default() {
            "tools/call" => {
                return Rpc::Call {
                    tool: parameters["name"].as_str().unwrap_or_default().to_owned(),
                    arguments: parameters["arguments"].clone(),
                };
            }
            "initialize" => json!({
                "protocolVersion": parameters["protocolVersion"],
                "capabilities": { "tools": {} },
                "serverInfo": { "name": SERVER, "version": env!("CARGO_PKG_VERSION") },
            }),
            "tools/list" => {
                let tools = self.context.job.team_tools.iter().map(|tool| json!({ "name": tool.name, "description": tool.description, "inputSchema": tool.schema }));
                json!({ "tools": tools.collect::<Vec<_>>() })
            }
            method if method == "ping" || method.starts_with("notifications/") => json!({}),
            _ => {
                return Rpc::Answered(
                    json!({ "jsonrpc": "2.0", "id": message["id"], "error": { "code": -32601, "message": "Method not found" } }),
                );
            }
        };
        Rpc::Answered(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
    }
}

/// The answer to a [`Rpc::Call`].
pub fn rpc_result(message: &Value, said: &Said) -> Value {
    let (Ok(text) | Err(text)) = said;
    json!({ "jsonrpc": "2.0", "id": message["id"], "result": { "content": [{ "type": "text", "text": text }], "isError": said.is_err() } })
}
