//! Drives one Claude Code process through one job.

mod requests;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use rota_core::api_error;
use rota_core::job::{Activity, Conversation, Ending, Signal};
use rota_core::policy::mcp_tool_name;
use rota_core::price::Cost;
use rota_core::text::headline;
use serde_json::{Value, json};
use uuid::Uuid;

use super::meter::Meter;
use super::process::Process;
use super::protocol::{self, Block, Hook, Incoming, RateLimit, Reply, Stream, System, TurnEnd};
use super::workplace::{self, SavedOutput};
use super::{Attempt, Claude, Managed, command, transcript, warm};
use crate::referee::{Next, Referee, SERVER, TEAM_PREFIX, stalled};
use crate::{Error, JobContext};

/// The least time that a process gets to start, however short the limit on silence.
const START_TIME: Duration = Duration::from_secs(60);

/// Why a session is cut short.
pub enum Stop {
    Ended(Ending),
    Fault(Error),
    ConversationLost,
    /// The conversation is too long for the model, with what the API said.
    Outgrown {
        cause: String,
        note: String,
    },
    /// Its replies keep running into the limit on their length.
    CutOff {
        cause: String,
        conversation: String,
    },
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

pub struct Session<'a> {
    context: &'a JobContext<'a>,
    process: Process,
    referee: Referee<'a>,
    meter: Meter,
    launcher: PathBuf,
    saved_output: Vec<SavedOutput>,
    /// By the id of Rota's question about the launcher: the request and the call that wait for it.
    awaiting_settings: HashMap<String, (String, Hook)>,
    has_background_commands: bool,
    /// The answer to a team tool has told Claude Code to end this turn.
    ends_at_team_call: bool,
    /// What must stop the run, found while a call was being checked.
    fault: Option<Error>,
    is_resumed: bool,
    has_begun: bool,
    /// The ids and tools of the latest reply's calls, in order.
    calls: Vec<(String, String)>,
    /// Calls that came while their reply was streaming. They wait until the reply is billed.
    held: Vec<(String, Hook)>,
    /// Calls that were allowed and have no result yet.
    running: HashSet<String>,
    /// What the agent has been told since its last reply.
    unanswered: Vec<String>,
    /// Claude Code's name for the API error of this turn, if there was one.
    api_error: Option<String>,
    /// The usage limit that a request has met.
    limit: Option<Ending>,
}

impl<'a> Session<'a> {
    pub async fn play(
        claude: &Claude,
        context: &'a JobContext<'a>,
        attempt: &Attempt,
    ) -> Result<Ending, Stop> {
        let conversation = &attempt.conversation;
        let launcher = context.sandbox.launcher(&context.control.join("shell")).await?;
        let is_resumed = *conversation != Conversation::New;
        let start_options = if is_resumed { None } else { warm::start_options(context) };
        let (is_warm, process) = match claude.warm.take(context, start_options.as_deref()) {
            Some(process) => (true, process),
            None => {
                let id = match conversation {
                    Conversation::Continue(own) => own.clone(),
                    _ => Uuid::new_v4().to_string(),
                };
                let command = command::build(claude, context, attempt, &id, &launcher)?;
                (false, Process::spawn(command, context.control.join("stderr"), id)?)
            }
        };
        let mut referee = Referee::new(context);
        referee.conversation.clone_from(&process.conversation);
        let mut transcripts = vec![transcript::new_path(context, &process.conversation)];
        if is_resumed {
            transcripts.insert(0, transcript::path(context, &process.conversation));
        }
        let open = |transcript: &PathBuf| SavedOutput::open(context, transcript);
        let saved_output = transcripts.iter().map(open).collect::<Result<_, _>>()?;
        referee.set_transcript(transcripts.remove(0));
        if context.job.policy.has_shell() {
            workplace::offer_ripgrep(claude, context)?;
        }
        let mut session = Self {
            context,
            process,
            referee,
            saved_output,
            awaiting_settings: HashMap::new(),
            has_background_commands: false,
            ends_at_team_call: false,
            fault: None,
            meter: Meter::default(),
            launcher,
            is_resumed,
            has_begun: false,
            calls: Vec::new(),
            held: Vec::new(),
            running: HashSet::new(),
            unanswered: Vec::new(),
            api_error: None,
            limit: None,
        };
        let message = match conversation {
            Conversation::Continue(id) => transcript::next_message(context, id),
            _ => [context.first_message(None)]
                .into_iter()
                .chain(attempt.note.clone())
                .collect::<Vec<_>>()
                .join("\n\n"),
        };
        let result = session.converse(&message, is_warm).await;
        if let Some((model, tokens)) = session.meter.close() {
            context.link.tell(Signal::Usage { model, tokens, cost: Cost::Listed });
        }
        // The end of a background command would start another turn, so the process must go first.
        let is_idle = result.is_ok() && !session.has_background_commands;
        let is_spare = is_idle
            && matches!(result, Ok(Ending::Yielded | Ending::Text(_)))
            && !context.cancel.is_cancelled();
        if is_spare
            && let Some(start_options) = start_options
            && session.process.clear().await
        {
            claude.warm.keep(context, start_options, session.process);
        } else {
            session.process.end(is_idle).await;
        }
        if result.is_ok() {
            transcript::release(context, &session.referee.conversation)?;
        }
        result
    }

    async fn initialize(&mut self) -> Result<(), Stop> {
        let has_team_tools = !self.context.job.team_tools.is_empty();
        let ready = self
            .ask(protocol::initialize(has_team_tools, self.context.job.limits.time.as_secs() + 1))
            .await
            .map_err(|stop| self.explain_failed_start(stop))?;
        if ready["hooks_applied"] != true || ready["hook_on_failure_supported"] != true {
            return Err(
                Error::Unconfined("it will not have its tool calls checked".to_owned()).into()
            );
        }
        let settings = self.ask(protocol::get_settings()).await?;
        self.verify_launcher(&settings)?;
        self.withhold_mcp_tools().await
    }

    /// A Claude Code that refuses to start would do so for every task. One that was killed may not.
    fn explain_failed_start(&self, stop: Stop) -> Stop {
        match stop {
            Stop::Ended(Ending::Crashed(words))
                if !self.is_resumed && words.starts_with("exit status: 1:") =>
            {
                Error::WillNotStart(words).into()
            }
            other => other,
        }
    }

    /// Managed settings outrank Rota's, and can change while Claude Code runs.
    fn verify_launcher(&self, settings: &Value) -> Result<(), Error> {
        let in_force = settings["effective"]["env"][command::LAUNCHER_VARIABLE].as_str();
        if in_force == self.launcher.to_str() { Ok(()) } else { Err(Error::NoLauncher) }
    }

    async fn converse(&mut self, message: &str, is_warm: bool) -> Result<Ending, Stop> {
        if !is_warm {
            self.initialize().await?;
        }
        let message = self.referee.greet(message.to_owned(), self.is_resumed).await;
        self.say(&message.map_err(Stop::Ended)?);
        loop {
            self.fault.take().map_or(Ok(()), Err)?;
            let incoming = self.next().await?;
            if let Some(end) = self.handle(incoming).await? {
                match self.end_turn(end).await? {
                    Next::End(ending) => return Ok(ending),
                    Next::Say(text) => self.say(&text),
                }
            }
        }
    }

    fn say(&mut self, text: &str) {
        self.unanswered.push(text.to_owned());
        self.context.link.show(Activity::Told { text: text.to_owned() });
        self.process.send(&protocol::user_message(text));
    }

    /// Makes a control request, and serves Claude Code's own until the answer comes.
    async fn ask(&mut self, request: Value) -> Result<Value, Stop> {
        let id = Uuid::new_v4().to_string();
        self.process.send(&protocol::request(&id, request));
        loop {
            match self.next().await? {
                Incoming::ControlResponse { response } if response.request_id == id => {
                    return match response.error {
                        Some(error) => Err(Error::Unconfined(error).into()),
                        None => Ok(response.response),
                    };
                }
                other => _ = self.handle(other).await?,
            }
        }
    }

    /// A server's tools are known only once it runs. Those that the role lacks are then denied.
    async fn withhold_mcp_tools(&mut self) -> Result<(), Stop> {
        let managed = Managed::read();
        let has_own = !self.context.mcp_servers.is_empty() && managed.allows_other_servers;
        if !has_own && !managed.has_mcp_servers {
            return Ok(());
        }
        let servers = loop {
            let status = self.ask(json!({ "subtype": "mcp_status" })).await?;
            let servers = status["mcpServers"].as_array().cloned().unwrap_or_default();
            let is_listed = |name: &String| servers.iter().any(|server| server["name"] == **name);
            let is_pending =
                |server: &Value| server["name"] != SERVER && server["status"] == "pending";
            let are_listed = !has_own || self.context.mcp_servers.keys().all(is_listed);
            if are_listed && !servers.iter().any(is_pending) {
                break servers;
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        };
        let mut denied = command::denied_reads(self.context);
        for server in servers.iter().filter(|server| server["name"] != SERVER) {
            let name = server["name"].as_str().unwrap_or_default();
            if server["status"] != "connected" && self.context.mcp_servers.contains_key(name) {
                let status = &server["status"];
                self.context.link.note(format!("the MCP server {name} is not available: {status}"));
            }
            for tool in server["tools"].as_array().into_iter().flatten() {
                let tool = mcp_tool_name(name, tool["name"].as_str().unwrap_or_default());
                if !self.context.job.policy.offers(&tool) {
                    denied.push(tool);
                }
            }
        }
        // These read any server's resources, and come unasked with a server that has some.
        denied.extend(
            ["ListMcpResourcesTool", "ReadMcpResourceTool", "ReadMcpResourceDirTool"]
                .map(str::to_owned),
        );
        self.ask(json!({ "subtype": "apply_flag_settings", "settings": { "permissions": { "deny": denied } } })).await.map(drop)
    }

    async fn next(&mut self) -> Result<Incoming, Stop> {
        let limits = self.context.job.limits;
        // While a tool runs, silence is no stall: it may be a long build.
        let silence = match (self.running.is_empty(), self.has_begun) {
            (false, _) => limits.time,
            (true, true) => limits.silence,
            (true, false) => limits.silence.max(START_TIME),
        };
        let incoming = tokio::select! {
            biased;
            ending = self.referee.interruption() => Err(ending),
            incoming = self.process.next() => Ok(incoming),
            () = tokio::time::sleep(silence) => Err(stalled(silence)),
        };
        match incoming.map_err(Stop::Ended)? {
            Some(incoming) => Ok(incoming),
            None => Err(Stop::Ended(Ending::Crashed(self.process.last_words().await))),
        }
    }

    /// Handles one message, and returns it if it ends the turn.
    async fn handle(&mut self, incoming: Incoming) -> Result<Option<TurnEnd>, Stop> {
        match incoming {
            Incoming::System(System::Init { session_id, cwd, tools, permission_mode })
                if !self.has_begun =>
            {
                self.has_begun = true;
                self.verify(&cwd, &tools, &permission_mode)?;
                self.referee.conversation.clone_from(&session_id);
                self.process.conversation.clone_from(&session_id);
                self.context.link.ask(Signal::Conversation(session_id)).await;
            }
            Incoming::System(System::TaskStarted) => self.has_background_commands = true,
            Incoming::ControlResponse { response } => self.take_settings(response).await,
            Incoming::System(System::ApiRetry { error_status, error }) => {
                self.close_reply().await;
                if self.referee.is_over() {
                    return Err(Stop::Ended(self.referee.cut_short().await));
                }
                let status =
                    error_status.map_or("no answer".to_owned(), |status| status.to_string());
                let error = error.unwrap_or_default();
                self.context.link.note(format!("the API failed ({status}, {error}); trying again"));
            }
            Incoming::StreamEvent { event: Stream::MessageStart { message } } => {
                self.open_reply(&message).await?
            }
            Incoming::StreamEvent { event: Stream::MessageDelta { usage } } => {
                self.meter.update(&usage)
            }
            Incoming::StreamEvent { event: Stream::MessageStop } => self.finish_reply().await,
            Incoming::Assistant { error: Some(error), .. } => self.api_error = Some(error),
            Incoming::Assistant { message, .. } => self.take_blocks(message).await?,
            Incoming::User { message } => {
                for block in message.content {
                    if let Block::ToolResult { tool_use_id, is_error } = block {
                        // An edit that fails its own validation passes no hook.
                        if let Some((_, tool)) =
                            self.calls.iter().find(|(id, _)| is_error && *id == tool_use_id)
                        {
                            self.referee.note_failure(&tool_use_id, tool);
                        }
                        self.running.remove(&tool_use_id);
                    }
                }
            }
            Incoming::RateLimitEvent { rate_limit_info } => self.note_limit(rate_limit_info),
            Incoming::ControlRequest { request_id, request } => {
                self.serve(request_id, request).await
            }
            Incoming::Result(end) if end.startup_failure_reason.is_some() && self.is_resumed => {
                return Err(Stop::ConversationLost);
            }
            // A resumed conversation can send a result with no turns, which is ignored.
            Incoming::Result(end) if end.is_error || end.num_turns > 0 => return Ok(Some(end)),
            _ => {}
        }
        Ok(None)
    }

    fn verify(
        &self,
        cwd: &std::path::Path,
        tools: &[String],
        permission_mode: &str,
    ) -> Result<(), Error> {
        let is_extra = |tool: &&String| {
            !tool.starts_with(TEAM_PREFIX) && !self.context.job.policy.offers(tool)
        };
        let mut team_tools =
            self.context.job.team_tools.iter().map(|tool| format!("{TEAM_PREFIX}{}", tool.name));
        let problem = if let Some(extra) = tools.iter().find(is_extra) {
            format!("it offers the tool {extra}, which the role does not have")
        } else if let Some(missing) = team_tools.find(|tool| !tools.contains(tool)) {
            format!("it does not offer {missing}")
        } else if permission_mode != command::PERMISSION_MODE {
            format!("its permission mode is {permission_mode}")
        } else if cwd != self.context.folder {
            format!("it works in {}", cwd.display())
        } else {
            return Ok(());
        };
        Err(Error::Unconfined(problem))
    }

    async fn open_reply(&mut self, reply: &Reply) -> Result<(), Stop> {
        self.close_reply().await;
        self.calls.clear();
        let answered = std::mem::take(&mut self.unanswered);
        transcript::keep(self.context, &self.referee.conversation, answered)?;
        let was_over = self.referee.is_over();
        self.meter.start(reply);
        // Calls that Claude Code rejects by itself pass no hook, so no hook could end its turn.
        if was_over {
            return Err(Stop::Ended(self.referee.cut_short().await));
        }
        Ok(())
    }

    async fn finish_reply(&mut self) {
        if let Some((model, tokens)) = self.meter.close() {
            self.referee.bill(model, tokens, Cost::Listed).await;
        }
        self.close_reply().await;
    }

    /// A reply that is still open here has broken off.
    async fn close_reply(&mut self) {
        if let Some((model, tokens)) = self.meter.close() {
            self.referee.bill_broken(model, tokens).await;
        }
        for (id, hook) in std::mem::take(&mut self.held) {
            self.check_call(id, hook).await;
        }
    }

    async fn take_blocks(&mut self, reply: Reply) -> Result<(), Stop> {
        // Managed settings can bring back Claude Code's last try with no stream, which is billed here.
        if !self.meter.knows(&reply) && reply.usage.tokens().prompt() > 0 {
            self.open_reply(&reply).await?;
            self.finish_reply().await;
        }
        for block in reply.content {
            match block {
                Block::Text { text } => self.referee.said(&text),
                Block::ToolUse { id, name } => self.calls.push((id, name)),
                _ => {}
            }
        }
        Ok(())
    }

    fn note_limit(&mut self, limit: RateLimit) {
        if limit.status == "rejected" || limit.is_using_overage {
            let (resets_at, model) =
                (limit.resets_at.map(|seconds| seconds.saturating_mul(1_000)), limit.model());
            if limit.is_using_overage {
                self.context.link.tell(Signal::ExtraUsage { resets_at, model: model.clone() });
            }
            self.limit = resets_at
                .filter(|_| !limit.is_using_overage)
                .map(|resets_at| Ending::UsageLimit { resets_at, model });
            return;
        }
        for window in limit.unified_windows.into_values() {
            if let (Some(used), Some(seconds)) = (window.utilization, window.resets_at) {
                let resets_at = seconds.saturating_mul(1_000);
                self.context.link.tell(Signal::Window { used, resets_at });
            }
        }
    }

    async fn end_turn(&mut self, end: TurnEnd) -> Result<Next, Stop> {
        self.close_reply().await;
        self.running.clear();
        let ended_at_team_call = std::mem::take(&mut self.ends_at_team_call);
        for (model, tokens) in self.meter.remainder(&end.model_usage_since_last_result) {
            self.context.link.tell(Signal::SideUsage { model, tokens });
        }
        let text = end.result.unwrap_or_else(|| end.errors.join("; "));
        if !end.is_error {
            let is_final =
                !ended_at_team_call && end.terminal_reason.as_deref() != Some("hook_stopped");
            return Ok(self.referee.end_of_turn(if is_final { text } else { String::new() }).await);
        }
        let cause = headline(&text, 400);
        Ok(Next::End(
            match (self.api_error.take().as_deref(), self.limit.take(), end.api_error_status) {
                (Some("authentication_failed" | "billing_error"), ..) | (_, _, Some(401..=403)) => {
                    return Err(Error::Refused(cause).into());
                }
                (Some("rate_limit"), Some(limit), _) => limit,
                _ if api_error::is_of_the_account(&text) => {
                    return Err(Error::Refused(cause).into());
                }
                _ if api_error::is_too_long(&text) => {
                    return Err(Stop::Outgrown { cause, note: self.referee.fresh_start() });
                }
                // Once, that may be a dropped connection. A crash gets a few more tries, and no more.
                _ if text.contains("without receiving any events") => Ending::Crashed(cause),
                (Some("max_output_tokens"), ..) => {
                    return Err(Stop::CutOff {
                        cause,
                        conversation: self.referee.conversation.clone(),
                    });
                }
                (_, _, Some(status)) if api_error::is_passing(status) => Ending::Busy(cause),
                (_, _, Some(500..)) => Ending::Failed(cause),
                (Some("rate_limit" | "server_error" | "overloaded"), ..) => Ending::Busy(cause),
                (Some(_), ..) => Ending::Failed(cause),
                (None, ..) => Ending::Crashed(cause),
            },
        ))
    }
}
