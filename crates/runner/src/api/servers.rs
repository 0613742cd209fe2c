//! The MCP servers that a role names, as tools of the `api` runner.

use std::collections::BTreeMap;
use std::error::Error;
use std::process::Stdio;
use std::time::Duration;

use genai::chat::Tool;
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use rota_core::policy::mcp_tool_name;
use rota_sandbox::helper::TRUSTED;
use serde_json::{Value, json};
use tokio::process::Child;
use tokio::time::Instant;

use crate::referee::Said;
use crate::{JobContext, capture};

const START_TIME: Duration = Duration::from_secs(30);

type Client = RunningService<RoleClient, ()>;

#[derive(Default)]
pub struct Servers {
    clients: Vec<Client>,
    processes: Vec<Child>,
    /// The tools by the name that the model sees, each with its server's index in `clients`.
    tools: BTreeMap<String, (usize, rmcp::model::Tool)>,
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
            ().serve(StreamableHttpClientTransport::from_config(config)).await?
        };
        for tool in client.list_all_tools().await? {
            let full_name = mcp_tool_name(name, &tool.name);
            if context.job.policy.offers(&full_name) {
                self.tools.insert(full_name, (self.clients.len(), tool));
            }
        }
        self.clients.push(client);
        Ok(())
    }

    pub fn tools(&self) -> impl Iterator<Item = Tool> {
        self.tools.iter().map(|(name, (_, tool))| {
            Tool::new(name.as_str())
                .with_description(tool.description.as_deref().unwrap_or_default())
                .with_schema(Value::from((*tool.input_schema).clone()))
        })
    }

    pub async fn call(
        &self,
        name: &str,
        input: &Value,
        context: &JobContext<'_>,
        deadline: Instant,
    ) -> Said {
        let (client, tool) =
            self.tools.get(name).ok_or_else(|| format!("There is no tool called {name}."))?;
        let request = CallToolRequestParams::new(tool.name.clone())
            .with_arguments(input.as_object().cloned().unwrap_or_default());
        let call = tokio::time::timeout_at(deadline, self.clients[*client].call_tool(request));
        let result = context.cancel.run_until_cancelled(call).await;
        let result = result
            .and_then(Result::ok)
            .ok_or("The call was stopped.")?
            .map_err(|error| error.to_string())?;
        let mut texts: Vec<String> =
            result.content.iter().map(|block| text_of(&json!(block))).collect();
        if texts.is_empty() {
            texts.extend(result.structured_content.iter().map(Value::to_string));
        }
        if result.is_error == Some(true) { Err(texts.join("\n")) } else { Ok(texts.join("\n")) }
    }

    pub async fn stop(&mut self) {
        self.clients.clear();
        self.processes.iter().for_each(capture::terminate);
        for process in &mut self.processes {
            let _ = process.wait().await;
        }
    }
}

/// A block's own text, that of a resource in it, or the address that it links to.
fn text_of(block: &Value) -> String {
    let texts = [&block["text"], &block["resource"]["text"], &block["uri"]];
    texts.into_iter().find_map(Value::as_str).unwrap_or("[not text]").to_owned()
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.processes.iter().for_each(capture::terminate);
    }
}
