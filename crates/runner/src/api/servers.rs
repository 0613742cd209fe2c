//! The MCP servers that a role names, as tools of the `api` runner.

use std::collections::BTreeMap;
use std::error::Error;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use genai::chat::Tool;
use rmcp::model::{CallToolRequest, CallToolRequestParams, ServerResult};
use rmcp::service::{ClientInitializeError, PeerRequestOptions, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError, ServiceExt};
use rota_core::policy::mcp_tool_name;
use rota_sandbox::helper::TRUSTED;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::process::Child;
use tokio::time::Instant;

use super::history::History;
use super::tools::Image;
use crate::referee::Said;
use crate::{JobContext, capture};

const START_TIME: Duration = Duration::from_secs(30);

/// How long a call may go with no result and no sign of progress, unless its server has a `timeout`.
const CALL_TIME: Duration = Duration::from_secs(5 * 60);
/// OpenAI's and Gemini's APIs refuse a whole request for one longer name.
const MAX_NAME_LENGTH: usize = 64;
const NEEDS_SIGN_IN: &str = "it asks for a sign-in, which the `api` runner cannot make; put a token in its `headers`, or give the role `runner: claude`";

struct Server {
    client: RunningService<RoleClient, ()>,
    call_time: Duration,
}

struct ServerTool {
    /// Its server's index.
    server: usize,
    /// The name that policy and hooks know it by.
    full_name: String,
    tool: rmcp::model::Tool,
}

#[derive(Default)]
pub struct Servers {
    servers: Vec<Server>,
    processes: Vec<Child>,
    /// By the name that the model sees.
    tools: BTreeMap<String, ServerTool>,
}

impl Servers {
    /// A server that does not start is noted, and the job goes on without it.
    pub async fn start(context: &JobContext<'_>) -> Self {
        let mut servers = Self::default();
        for (name, definition) in &context.mcp_servers {
            let added =
                tokio::time::timeout(START_TIME, servers.add(name, definition, context)).await;
            if let Err(error) = added.unwrap_or_else(|timeout| Err(timeout.into())) {
                context.link.note(format!("the MCP server {name} is not available: {error}"));
            }
        }
        servers
    }

    async fn add(
        &mut self,
        name: &str,
        definition: &Value,
        context: &JobContext<'_>,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let text = |value: &Value| {
            shellexpand::env_with_context_no_errors(value.as_str().unwrap_or_default(), |name| {
                context.host.env.get(name)
            })
            .into_owned()
        };
        let pairs = |key: &str| {
            definition[key]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name.clone(), text(value)))
                .collect::<Vec<_>>()
        };
        let client = if definition["command"].is_string() {
            let mut command = context.keeper.command(text(&definition["command"]));
            command
                .args(definition["args"].as_array().into_iter().flatten().map(text))
                .envs(pairs("env"))
                .env_remove(TRUSTED);
            command.current_dir(definition["env"][TRUSTED].as_str().unwrap_or("/"));
            let (child, stdin, stdout) = capture::spawn(command, Stdio::null())?;
            self.processes.push(child);
            ().serve((stdout, stdin)).await?
        } else if definition["type"] == "sse" {
            return Err("this runner speaks stdio and streamable HTTP, not the older SSE".into());
        } else {
            let headers = pairs("headers")
                .into_iter()
                .filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)));
            let config = StreamableHttpClientTransportConfig::with_uri(text(&definition["url"]))
                .custom_headers(headers.collect());
            match ().serve(StreamableHttpClientTransport::from_config(config)).await {
                Err(error) if ClientInitializeError::is_authorization_required(&error) => {
                    return Err(NEEDS_SIGN_IN.into());
                }
                client => client?,
            }
        };
        for tool in client.list_all_tools().await? {
            let full_name = mcp_tool_name(name, &tool.name);
            if context.job.policy.offers(&full_name) {
                self.tools.insert(
                    self.name_for_model(&full_name, &tool.name),
                    ServerTool { server: self.servers.len(), full_name, tool },
                );
            }
        }
        let milliseconds = definition["timeout"]
            .as_u64()
            .or_else(|| context.host.env.get("MCP_TOOL_TIMEOUT")?.parse().ok());
        let call_time =
            milliseconds.filter(|time| *time >= 1_000).map_or(CALL_TIME, Duration::from_millis);
        self.servers.push(Server { client, call_time });
        Ok(())
    }

    /// A name that is too long, or taken by a tool that differs only in odd characters, ends in a hash.
    fn name_for_model(&self, full_name: &str, own_name: &str) -> String {
        if full_name.len() <= MAX_NAME_LENGTH && !self.tools.contains_key(full_name) {
            return full_name.to_owned();
        }
        let hash = hex::encode(&Sha256::digest(format!("{full_name} {own_name}"))[..4]);
        let room = MAX_NAME_LENGTH - hash.len() - 1;
        format!("{}_{hash}", &full_name[..full_name.len().min(room)])
    }

    /// Any other tool's name stays as it is.
    pub fn full_name(&self, name: &str) -> String {
        self.tools.get(name).map_or(name, |tool| &tool.full_name).to_owned()
    }

    pub fn tools(&self) -> impl Iterator<Item = Tool> {
        self.tools.iter().map(|(name, ServerTool { tool, .. })| {
            Tool::new(name.as_str())
                .with_description(tool.description.as_deref().unwrap_or_default())
                .with_schema(plain_schema((*tool.input_schema).clone()))
        })
    }

    pub async fn call(
        &self,
        name: &str,
        input: &Value,
        context: &JobContext<'_>,
        deadline: Instant,
        history: &mut History,
    ) -> Said {
        let ServerTool { server, tool, .. } =
            self.tools.get(name).ok_or_else(|| format!("There is no tool called {name}."))?;
        let Server { client, call_time } = &self.servers[*server];
        let request = CallToolRequest::new(
            CallToolRequestParams::new(tool.name.clone())
                .with_arguments(input.as_object().cloned().unwrap_or_default()),
        );
        // At either limit the library tells the server that the call is cancelled.
        let limits = PeerRequestOptions::with_timeout(*call_time)
            .reset_timeout_on_progress()
            .with_max_total_timeout(deadline.saturating_duration_since(Instant::now()));
        let call = async {
            client.send_cancellable_request(request.into(), limits).await?.await_response().await
        };
        let result =
            match context.cancel.run_until_cancelled(call).await.ok_or("The call was stopped.")? {
                Ok(ServerResult::CallToolResult(result)) => result,
                Ok(_) => return Err("The server's answer is not a tool's result.".to_owned()),
                Err(ServiceError::Timeout { timeout }) => {
                    return Err(format!(
                        "The server gave no answer in {} s, so the call was cancelled.",
                        timeout.as_secs()
                    ));
                }
                Err(error) => return Err(error.to_string()),
            };
        let mut texts: Vec<String> =
            result.content.iter().map(|block| show(&json!(block), history)).collect();
        if texts.is_empty() {
            texts.extend(result.structured_content.iter().map(Value::to_string));
        }
        if result.is_error == Some(true) { Err(texts.join("\n")) } else { Ok(texts.join("\n")) }
    }

    pub async fn stop(&mut self) {
        self.servers.clear();
        self.processes.iter().for_each(capture::terminate);
        for process in &mut self.processes {
            let _ = process.wait().await;
        }
    }
}

/// The APIs want one object with `properties`, where MCP allows alternatives or none. The server still
/// checks the arguments against its own schema.
fn plain_schema(mut schema: serde_json::Map<String, Value>) -> Value {
    let branches = ["oneOf", "anyOf", "allOf"].map(|key| schema.remove(key).unwrap_or_default());
    let mut properties = serde_json::Map::new();
    for branch in branches.iter().filter_map(Value::as_array).flatten() {
        properties.extend(branch["properties"].as_object().cloned().unwrap_or_default());
    }
    properties
        .extend(schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default());
    schema.insert("properties".to_owned(), properties.into());
    schema.into()
}

/// A block's own text, that of a resource in it, or the address that it links to. A picture follows the results.
fn show(block: &Value, history: &mut History) -> String {
    let encoded = block["data"].as_str().or(block["resource"]["blob"].as_str());
    if let Some(bytes) = encoded.and_then(|text| base64::prelude::BASE64_STANDARD.decode(text).ok())
        && let Some(Ok(text) | Err(text)) = Image::attach(std::io::Cursor::new(bytes), history)
    {
        return text;
    }
    let texts = [&block["text"], &block["resource"]["text"], &block["uri"]];
    texts
        .into_iter()
        .find_map(Value::as_str)
        .unwrap_or("[This is neither text nor an image.]")
        .to_owned()
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.processes.iter().for_each(capture::terminate);
    }
}
