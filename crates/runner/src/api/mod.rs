//! The `api` runner: Rota's own agent loop, in process.

mod content;
mod history;
mod model;
mod servers;
mod tools;

use std::sync::OnceLock;

use genai::chat::Tool;
use rota_core::job::{Activity, Conversation, Ending, Signal};
use rota_core::price::Cost;
use rota_core::prompt::{self, REPORT};
use rota_core::runners::{Route, Runners};
use serde_json::Value;

use self::content::ToolCall as ModelCall;
use self::history::{Entry, History};
use self::model::{Failure, Model, Reply};
use self::servers::Servers;
use crate::referee::{Next, Referee, Said, TEAM_PREFIX, ToolCall};
use crate::{Error, JobContext, REFUSAL};

/// The share of the context window at which a conversation is compacted.
const FULL_PERCENT: u64 = 80;
const MAX_CUT_OFFS: u32 = 3;
const OPENING_FILE_BYTES: u64 = 12 << 10;

/// All jobs share connections: one client for models elsewhere, and one for local ones.
#[derive(Default)]
pub struct Api([OnceLock<genai::Client>; 2]);

struct Job<'a> {
    context: &'a JobContext<'a>,
    referee: Referee<'a>,
    history: History,
    model: Model<'a>,
    servers: Servers,
}

impl Api {
    /// The route for a role's model, and its key.
    pub fn route(config: &Runners, model: Option<&str>) -> Result<(Route, String), Error> {
        let env = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let route = config.route(model, &env)?;
        let key = route
            .key_env
            .as_ref()
            .map(|name| env(name).ok_or_else(|| Error::NoKey(name.clone())))
            .transpose()?;
        Ok((route, key.unwrap_or_else(|| "none".to_owned())))
    }

    pub async fn run(&self, config: &Runners, context: &JobContext<'_>) -> Result<Ending, Error> {
        let (route, key) = Self::route(config, context.job.model.as_deref())?;
        let is_local = model::is_local(&route.url);
        let shared = &self.0[usize::from(is_local)];
        let client = match shared.get() {
            Some(client) => client,
            None => model::client(is_local).map(|client| shared.get_or_init(|| client))?,
        };
        let (history, text) = History::open(&context.conversations, &context.job.conversation)?;
        let mut referee = Referee::new(context);
        (referee.conversation, referee.transcript) = (history.id.clone(), history.path());

        let Some(servers) = context.cancel.run_until_cancelled(Servers::start(context)).await
        else {
            return Ok(Ending::Yielded);
        };
        let team = context.job.team_tools.iter().map(|tool| {
            Tool::new(tool.name.as_str())
                .with_description(&tool.description)
                .with_schema(tool.schema.clone())
        });
        let tools =
            tools::offered(&context.job.policy).chain(team).chain(servers.tools()).collect();
        let model =
            Model { client, route, key, tools, has_long_cache: config.has_long_cache, context };
        let mut job = Job { context, referee, history, model, servers };

        let goes_on =
            matches!(context.job.conversation, Conversation::Continue(_)) && !text.is_empty();
        let files = if text.is_empty() { job.small_files() } else { String::new() };
        job.say(format!(
            "{}{files}\n\n{}",
            context.first_message(goes_on.then_some(&text)),
            prompt::working_directory(&context.folder)
        ))?;
        context.link.tell(Signal::Conversation(job.history.id.clone()));
        let ending = job.converse().await;
        job.servers.stop().await;
        ending
    }
}

impl Job<'_> {
    fn say(&mut self, text: String) -> std::io::Result<()> {
        self.context.link.show(Activity::Told { text: text.clone() });
        self.history.push(Entry::Told(text))
    }

    /// The task's own files, as `Read` gives them, so that the first reply can edit.
    fn small_files(&mut self) -> String {
        let (context, mut room) = (self.context, OPENING_FILE_BYTES);
        let files = context
            .job
            .files
            .iter()
            .filter(|path| context.job.policy.writes.is_some() && self.referee.may_show(path));
        let show = |path: &String| {
            let size =
                context.folder.join(path).metadata().ok().filter(std::fs::Metadata::is_file)?.len();
            room = room.checked_sub(size)?;
            Some(prompt::file(path, &tools::read(path, context, &mut self.history).ok()?))
        };
        files.filter_map(show).collect()
    }

    async fn converse(&mut self) -> Result<Ending, Error> {
        let (mut cut_offs, mut compacts) = (0, false);
        loop {
            // What the agent has not answered stays whole, so a second try would gain nothing.
            compacts = !compacts
                && self.history.can_shrink()
                && self.history.estimated_tokens() * 100 > self.model.route.context * FULL_PERCENT;
            let asked =
                self.model.ask(self.history.entries(), compacts.then_some(prompt::SUMMARIZE));
            let Reply { content, tokens, is_cut_off, is_refusal } = match self
                .context
                .cancel
                .run_until_cancelled(tokio::time::timeout_at(self.referee.deadline, asked))
                .await
            {
                None => return Ok(Ending::Yielded),
                Some(Err(_)) => return Ok(self.referee.out_of_time()),
                Some(Ok(Ok(reply))) => reply,
                Some(Ok(Err(Failure::TooLong(_)))) if self.history.has_results() => {
                    self.history.push(Entry::ResultsDropped)?;
                    continue;
                }
                Some(Ok(Err(Failure::TooLong(cause)))) => return Ok(Ending::Failed(cause)),
                Some(Ok(Err(Failure::Ends(ending)))) => return Ok(ending),
                Some(Ok(Err(Failure::Refused(cause)))) => return Err(Error::Refused(cause)),
            };
            let route = &self.model.route;
            self.referee
                .bill(
                    route.model.clone(),
                    tokens,
                    if route.is_free { Cost::Stated(0.0) } else { Cost::Listed },
                )
                .await;
            cut_offs = if is_cut_off { cut_offs + 1 } else { 0 };
            if is_refusal {
                return Ok(Ending::Failed(REFUSAL.to_owned()));
            } else if cut_offs == MAX_CUT_OFFS {
                return Ok(Ending::Exhausted(format!(
                    "was cut off {cut_offs} times running, at the limit on a reply's length"
                )));
            }
            let mut text = content::text(&content);
            let calls: Vec<ModelCall> = content::calls(&content).cloned().collect();
            if compacts {
                self.context
                    .link
                    .show(Activity::Noted { text: "its conversation was compacted".to_owned() });
                let summary = std::mem::take(&mut text);
                self.history.push(
                    if summary.trim().is_empty() || !calls.is_empty() || is_cut_off {
                        Entry::ResultsDropped
                    } else {
                        Entry::Compacted(summary)
                    },
                )?;
            } else if is_cut_off {
                self.say(prompt::CUT_OFF.to_owned())?;
                text.clear();
            } else {
                self.referee.said(&text);
                self.history
                    .push(Entry::Replied { content, context: tokens.prompt() + tokens.output })?;
                self.carry_out(&calls).await?;
            }
            let is_last_word = calls.is_empty() && !compacts && !is_cut_off;
            if is_last_word || self.referee.is_over() {
                match self
                    .referee
                    .end_of_turn(if is_last_word { text } else { String::new() })
                    .await
                {
                    Next::End(ending) => return Ok(ending),
                    Next::Say(text) => self.say(text)?,
                }
            }
        }
    }

    /// In the order given, except that a report goes last.
    async fn carry_out(&mut self, calls: &[ModelCall]) -> std::io::Result<()> {
        let mut order: Vec<&ModelCall> = calls.iter().collect();
        order.sort_by_key(|call| call.name == REPORT);
        let mut extras = Vec::new();
        for ModelCall { id, name, input, .. } in order {
            let is_team_tool = self.context.job.team_tools.iter().any(|tool| tool.name == *name);
            let tool = if is_team_tool { format!("{TEAM_PREFIX}{name}") } else { name.clone() };
            let call = ToolCall { id, tool: &tool, input, cwd: &self.context.folder };
            let said: Said = match self.referee.judge(&call, calls.len() == 1).await {
                // What is not run is told as interrupted when the conversation goes on.
                _ if self.context.cancel.is_cancelled() => return Ok(()),
                Err(refusal) => Err(refusal),
                Ok(_) if !input.is_object() && !input.is_null() && input != "" => {
                    Err("The arguments are not a JSON object.".to_owned())
                }
                Ok(_) if is_team_tool => {
                    self.referee
                        .team_call(
                            &format!("{}-{id}", self.history.entries().len()),
                            name,
                            input.clone(),
                            name == REPORT,
                        )
                        .await
                }
                Ok(_) if name.starts_with("mcp__") => {
                    self.servers.call(name, input, self.context, self.referee.deadline).await
                }
                Ok(permit) => {
                    tools::run(
                        &call,
                        permit,
                        self.context,
                        &mut self.history,
                        self.referee.deadline,
                    )
                    .await
                }
            };
            let response = said.as_ref().ok().map(|text| Value::from(text.as_str()));
            let is_error = said.is_err();
            let (Ok(text) | Err(text)) = said;
            self.history.push(Entry::Result {
                id: id.clone(),
                text: tools::cut(text, self.context),
                is_error,
            })?;
            extras.push(self.referee.after(&call, response.as_ref()).await);
        }
        extras.into_iter().filter(|extra| !extra.is_empty()).try_for_each(|extra| self.say(extra))
    }
}
