//! Drives one ACP session through one job.

use std::collections::HashSet;
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    AuthenticateRequest, CancelNotification, ContentBlock, InitializeRequest, LoadSessionRequest,
    McpServer, NewSessionRequest, PermissionOptionKind, PromptRequest, RequestPermissionOutcome,
    RequestPermissionRequest, SelectedPermissionOutcome, SessionId, SessionUpdate, StopReason,
    TextContent, ToolCallStatus, ToolKind, Usage,
};
use agent_client_protocol::{Agent as Peer, Error};
use rota_core::job::{Activity, Conversation, Ending, Signal};
use rota_core::price::{Cost, Tokens};
use rota_core::prompt;
use rota_core::runners::Agent;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::errors::needs_sign_in;
use crate::JobContext;
use crate::referee::{Next, Referee, Rpc, TEAM_PREFIX, ToolCall, rpc_result, stalled};

const START_TIME: Duration = Duration::from_secs(120);
/// How long an agent gets to end its turn, and say what it cost, once it is told to.
const CANCEL_TIME: Duration = Duration::from_secs(5);

const LAST_WORD_TIME: Duration = Duration::from_secs(30);

pub enum News {
    Update(Box<SessionUpdate>),
    Asks(Box<RequestPermissionRequest>, oneshot::Sender<RequestPermissionOutcome>),
    Rpc(Value, oneshot::Sender<Value>),
}

/// What the board stores so that a later job can continue the conversation.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    session: String,
    /// The cost billed so far. Agents report a running total, so this is subtracted from it.
    booked_usd: f64,
}

pub struct Session<'a> {
    context: &'a JobContext<'a>,
    agent: &'a Agent,
    connection: ConnectionTo<Peer>,
    news: mpsc::UnboundedReceiver<News>,
    referee: Referee<'a>,
    bookmark: Bookmark,
    total_usd: Option<f64>,
    /// What the agent has said since its last tool call.
    text: String,
    running: HashSet<String>,
    /// False while a loaded session replays its history.
    is_live: bool,
}

impl<'a> Session<'a> {
    pub fn new(
        context: &'a JobContext<'a>,
        agent: &'a Agent,
        connection: ConnectionTo<Peer>,
        news: mpsc::UnboundedReceiver<News>,
    ) -> Self {
        Self {
            context,
            agent,
            connection,
            news,
            referee: Referee::new(context),
            bookmark: Bookmark::default(),
            total_usd: None,
            text: String::new(),
            running: HashSet::new(),
            is_live: false,
        }
    }

    pub async fn play(mut self, team_tools: McpServer) -> Result<Ending, Error> {
        let context = self.context;
        let opening = open(self.connection.clone(), self.agent, context, team_tools);
        let (bookmark, is_loaded) = match self.serve_until(opening).await {
            Ok(opened) => opened?,
            Err(ending) => return Ok(ending),
        };
        while let Ok(news) = self.news.try_recv() {
            self.take(news).await;
        }
        let history = std::mem::take(&mut self.text);
        self.bookmark = bookmark;
        self.is_live = true;
        self.save_bookmark();

        let goes_on = is_loaded && matches!(context.job.conversation, Conversation::Continue(_));
        let role = if is_loaded { "" } else { &context.job.system_prompt };
        let first = match self
            .referee
            .greet(context.first_message(goes_on.then_some(&history)), goes_on)
            .await
        {
            Ok(message) => message,
            Err(ending) => return Ok(ending),
        };
        let mut message = [role, &first, &prompt::working_directory(&context.folder)].join("\n\n");
        loop {
            context.link.show(Activity::Told { text: message.clone() });
            let stop = match self.turn(message.trim()).await? {
                Ok(stop) => stop,
                Err(ending) => return Ok(ending),
            };
            let mut text = std::mem::take(&mut self.text);
            self.referee.said(&text);
            match stop {
                Some(StopReason::Refusal) => return Ok(Ending::Failed(crate::REFUSAL.to_owned())),
                // A message that was cut off must not count as the report.
                Some(StopReason::MaxTokens | StopReason::MaxTurnRequests) => text.clear(),
                _ => {}
            }
            match self.referee.end_of_turn(text).await {
                Next::End(ending) => return Ok(ending),
                Next::Say(text) => message = text,
            }
        }
    }

    /// Returns why the agent stopped, or an ending if the turn had to be cut short.
    async fn turn(&mut self, message: &str) -> Result<Result<Option<StopReason>, Ending>, Error> {
        let request =
            PromptRequest::new(self.id(), vec![ContentBlock::Text(TextContent::new(message))]);
        let mut response = std::pin::pin!(self.connection.send_request(request).block_task());
        let (response, ending) = match self.serve_until(&mut response).await {
            Ok(response) => (Some(response?), None),
            Err(ending) => {
                let has_last_word = self.agent.ends_its_turn
                    && self.referee.is_over()
                    && !self.context.cancel.is_cancelled();
                let wait = if has_last_word { LAST_WORD_TIME } else { Duration::ZERO };
                let mut last = tokio::time::timeout(wait, &mut response).await;
                if last.is_err() {
                    let _ = self.connection.send_notification(CancelNotification::new(self.id()));
                    last = tokio::time::timeout(CANCEL_TIME, response).await;
                }
                let ending = if self.referee.is_over() { None } else { Some(ending) };
                (last.ok().and_then(Result::ok), ending)
            }
        };
        while let Ok(news) = self.news.try_recv() {
            self.take(news).await;
        }
        self.running.clear();
        let stop = response.as_ref().map(|response| response.stop_reason);
        self.book(response.and_then(|response| response.usage)).await;
        Ok(ending.map_or(Ok(stop), Err))
    }

    /// Handles the agent's messages until `work` is done, or until the job must stop.
    async fn serve_until<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Ending> {
        let (mut work, limits) = (std::pin::pin!(work), self.context.job.limits);
        loop {
            if self.is_live && self.referee.is_over() && self.running.is_empty() {
                return Err(Ending::Yielded);
            }
            let silence = match (self.is_live, self.running.is_empty()) {
                (false, _) => START_TIME,
                (true, true) => limits.silence,
                (true, false) => limits.time,
            };
            tokio::select! {
                biased;
                ending = self.referee.interruption() => return Err(ending),
                Some(news) = self.news.recv() => self.take(news).await,
                done = &mut work => return Ok(done),
                () = tokio::time::sleep(silence) => return Err(stalled(silence)),
            }
        }
    }

    async fn take(&mut self, news: News) {
        match news {
            News::Update(update) => self.update(*update),
            News::Asks(request, reply) => _ = reply.send(self.decide(&request).await),
            News::Rpc(message, reply) => _ = reply.send(self.serve(&message).await),
        }
    }

    fn update(&mut self, update: SessionUpdate) {
        let is_open =
            |status| matches!(status, ToolCallStatus::Pending | ToolCallStatus::InProgress);
        match update {
            SessionUpdate::UserMessageChunk(chunk) if !self.is_live => {
                self.text.push_str(text_of(&chunk.content))
            }
            _ if !self.is_live => {}
            SessionUpdate::AgentMessageChunk(chunk) => self.text.push_str(text_of(&chunk.content)),
            SessionUpdate::ToolCall(call) => {
                self.referee.said(&std::mem::take(&mut self.text));
                if call.kind == ToolKind::Execute {
                    let command =
                        call.raw_input.as_ref().and_then(|input| input["command"].as_str());
                    self.referee.commands.push(command.unwrap_or(&call.title).to_owned());
                }
                self.context.link.show(Activity::Called {
                    tool: format!("{:?}", call.kind),
                    input: self.context.relative(&call.title),
                });
                if is_open(call.status) {
                    self.running.insert(call.tool_call_id.to_string());
                }
            }
            SessionUpdate::ToolCallUpdate(update)
                if update.fields.status.is_some_and(|status| !is_open(status)) =>
            {
                self.running.remove(&update.tool_call_id.to_string());
            }
            SessionUpdate::UsageUpdate(usage) => {
                if let Some(cost) = usage.cost.filter(|cost| cost.currency == "USD") {
                    self.total_usd = Some(cost.amount);
                }
            }
            _ => {}
        }
    }

    /// Answers a permission request by the role's policy, if it names a command or a file.
    async fn decide(&mut self, request: &RequestPermissionRequest) -> RequestPermissionOutcome {
        let (id, fields) = (request.tool_call.tool_call_id.to_string(), &request.tool_call.fields);
        let command = fields.raw_input.as_ref().and_then(|input| input["command"].as_str());
        let calls: Vec<(&str, Value)> = match (fields.kind, command) {
            (Some(ToolKind::Execute), Some(command)) => {
                vec![("Bash", json!({ "command": command }))]
            }
            (Some(ToolKind::Edit | ToolKind::Delete | ToolKind::Move), _) => {
                let tool = if self.context.job.policy.offers("Edit") { "Edit" } else { "Write" };
                let locations = fields.locations.iter().flatten();
                locations.map(|location| (tool, json!({ "file_path": location.path }))).collect()
            }
            _ => Vec::new(),
        };
        let mut is_allowed = true;
        for (tool, input) in &calls {
            let call = ToolCall { id: &id, tool, input, cwd: &self.context.folder };
            // The agent cannot be given a call that a hook has rewritten.
            let verdict = self.referee.judge(&call, false).await;
            is_allowed &= verdict.is_ok_and(|allowed| allowed["command"] == input["command"]);
        }
        let wanted = if is_allowed {
            PermissionOptionKind::AllowOnce
        } else {
            PermissionOptionKind::RejectOnce
        };
        let option = request.options.iter().find(|option| option.kind == wanted);
        option.map_or(RequestPermissionOutcome::Cancelled, |option| {
            RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(
                option.option_id.clone(),
            ))
        })
    }

    async fn serve(&mut self, message: &Value) -> Value {
        let (tool, arguments) = match self.referee.read_rpc(message) {
            Rpc::Answered(answer) => return answer,
            Rpc::Call { tool, arguments } => (tool, arguments),
        };
        let (id, name) = (uuid::Uuid::new_v4().to_string(), format!("{TEAM_PREFIX}{tool}"));
        let call = ToolCall { id: &id, tool: &name, input: &arguments, cwd: &self.context.folder };
        let said = match self.referee.judge(&call, true).await {
            Ok(_) => self.referee.team_call(&id, &tool, arguments.clone(), false).await,
            Err(refusal) => Err(refusal),
        };
        let response = said.as_ref().map(|text| json!(text));
        let extra =
            self.referee.after(&call, response.as_ref().map_err(|error| error.as_str())).await;
        let with_extra = |text: String| format!("{text}\n\n{extra}").trim_end().to_owned();
        rpc_result(message, &said.map(with_extra).map_err(with_extra))
    }

    /// Bills the cost that the agent states, or else its tokens at the configured model's price.
    /// With neither, the cost is unknown.
    async fn book(&mut self, usage: Option<Usage>) {
        let tokens = usage.map(|usage| Tokens {
            input: usage.input_tokens,
            output: usage.output_tokens,
            cache_read: usage.cached_read_tokens.unwrap_or(0),
            cache_write: usage.cached_write_tokens.unwrap_or(0),
            ..Tokens::default()
        });
        let total = self.total_usd.filter(|total| *total > 0.0);
        let model = self.agent.model.clone().unwrap_or_else(|| self.context.job.runner.clone());
        let cost = match (total, tokens, &self.agent.model) {
            (Some(total), ..) => Cost::Stated(
                (total - std::mem::replace(&mut self.bookmark.booked_usd, total)).max(0.0),
            ),
            // Agents leave out their side requests, and some count only a turn's last request.
            (None, Some(_), Some(_)) => Cost::AtLeastListed,
            _ => Cost::Unknown,
        };
        self.referee.bill(model, tokens.unwrap_or_default(), cost).await;
        self.save_bookmark();
    }

    fn id(&self) -> SessionId {
        self.bookmark.session.clone().into()
    }

    fn save_bookmark(&mut self) {
        self.referee.conversation.clone_from(&self.bookmark.session);
        self.context.link.tell(Signal::Conversation(json!(self.bookmark).to_string()));
    }
}

/// Returns the session, and whether it is an earlier one. An agent that is not signed in gets to use its key.
async fn open(
    connection: ConnectionTo<Peer>,
    agent: &Agent,
    context: &JobContext<'_>,
    team_tools: McpServer,
) -> Result<(Bookmark, bool), Error> {
    let greeting =
        connection.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
    let has_key = agent
        .env
        .iter()
        .any(|name| name.ends_with("_API_KEY") && context.host.env.contains_key(name));
    let by_key = greeting
        .auth_methods
        .iter()
        .find(|method| method.id().to_string() == "api-key")
        .filter(|_| has_key);
    match (load_or_start(&connection, context, &team_tools).await, by_key) {
        (Err(error), Some(method)) if needs_sign_in(&error) => {
            context
                .link
                .note("its agent is not signed in, so it signs in with the API key, which pays");
            connection
                .send_request(AuthenticateRequest::new(method.id().clone()))
                .block_task()
                .await?;
            load_or_start(&connection, context, &team_tools).await
        }
        (opened, _) => opened,
    }
}

async fn load_or_start(
    connection: &ConnectionTo<Peer>,
    context: &JobContext<'_>,
    team_tools: &McpServer,
) -> Result<(Bookmark, bool), Error> {
    if let Conversation::Continue(saved) | Conversation::Fork(saved) = &context.job.conversation
        && let Ok(bookmark) = serde_json::from_str::<Bookmark>(saved)
    {
        let load = LoadSessionRequest::new(bookmark.session.clone(), &context.folder)
            .mcp_servers(vec![team_tools.clone()]);
        if connection.send_request(load).block_task().await.is_ok() {
            return Ok((bookmark, true));
        }
    }
    let start = NewSessionRequest::new(&context.folder).mcp_servers(vec![team_tools.clone()]);
    let session = connection.send_request(start).block_task().await?;
    Ok((Bookmark { session: session.session_id.to_string(), booked_usd: 0.0 }, false))
}

fn text_of(block: &ContentBlock) -> &str {
    if let ContentBlock::Text(text) = block { &text.text } else { "" }
}
