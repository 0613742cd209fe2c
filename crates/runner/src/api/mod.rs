//! The `api` runner: Rota's own agent loop, in process.

mod asking;
mod content;
mod frames;
mod history;
mod meter;
mod model;
mod servers;
mod tools;

use genai::chat::Tool;
use rota_core::job::{Activity, Conversation, Ending, Signal};
use rota_core::prompt::{self, REPORT};
use rota_core::runners::{Dialect, Route, Runners};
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

struct Job<'a> {
    context: &'a JobContext<'a>,
    referee: Referee<'a>,
    history: History,
    model: Model<'a>,
    servers: Servers,
    shell: tools::Shell,
    /// The person has been told that its tokens are estimated.
    has_guessed: bool,
}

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

pub async fn run(config: &Runners, context: &JobContext<'_>) -> Result<Ending, Error> {
    let (route, key) = route(config, context.job.model.as_deref())?;
    let client = model::client(&route.url)?;
    let (mut history, text) = History::open(&context.conversations, &context.job.conversation)?;
    let mut referee = Referee::new(context);
    referee.conversation.clone_from(&history.id);
    referee.set_transcript(history.path());

    let Some(servers) = context.cancel.run_until_cancelled(Servers::start(context)).await else {
        return Ok(Ending::Yielded);
    };
    let team = context.job.team_tools.iter().map(|tool| {
        Tool::new(tool.name.as_str())
            .with_description(&tool.description)
            .with_schema(tool.schema.clone())
    });
    let tools = tools::offered(&context.job.policy).chain(team).chain(servers.tools()).collect();
    let model = Model {
        client,
        route,
        key,
        tools,
        has_long_cache: config.has_long_cache,
        was_cut_off: false,
        own_output_limit: u32::MAX,
        context,
    };
    // Claude binds its thinking to the prefix behind a gateway too.
    if model.route.dialect == Dialect::Anthropic || model.route.model.contains("claude") {
        history.set_prefix(
            &serde_json::json!([model.route.model, context.job.system_prompt, model.tools])
                .to_string(),
        )?;
    }
    let shell = tools::Shell::new(referee.deadline);
    let mut job = Job { context, referee, history, model, servers, shell, has_guessed: false };

    let goes_on = matches!(context.job.conversation, Conversation::Continue(_)) && !text.is_empty();
    let files = if text.is_empty() { job.small_files() } else { String::new() };
    let message =
        match job.referee.greet(context.first_message(goes_on.then_some(&text)), goes_on).await {
            Ok(message) => message,
            Err(ending) => return Ok(ending),
        };
    job.say(format!("{message}{files}\n\n{}", prompt::working_directory(&context.folder)))?;
    context.link.tell(Signal::Conversation(job.history.id.clone()));
    let ending = job.converse().await;
    job.servers.stop().await;
    ending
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
            .filter(|path| !rota_core::ecosystem::is_lockfile(path))
            .filter(|path| context.job.policy.writes.is_some() && self.referee.may_show(path));
        let show = |path: &String| {
            let size =
                context.folder.join(path).metadata().ok().filter(std::fs::Metadata::is_file)?.len();
            room = room.checked_sub(size)?;
            let call = tools::Read { file_path: path.clone(), offset: None, limit: None };
            Some(prompt::file(path, &tools::read(&call, context, &mut self.history).ok()?))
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
            let answer = self.ask(compacts.then_some(prompt::SUMMARIZE)).await;
            let (Reply { content, is_cut_off, is_refusal }, tokens) = match answer {
                Ok(reply) => reply,
                Err(Failure::TooLong(_)) if self.history.has_results() => {
                    self.history.push(Entry::ResultsDropped)?;
                    continue;
                }
                Err(Failure::TooLong(_)) if self.history.can_shrink() => {
                    self.context.link.note(crate::OUTGROWN);
                    self.history.push(Entry::Compacted(self.referee.fresh_start()))?;
                    continue;
                }
                Err(Failure::TooLong(cause)) => return Ok(Ending::Failed(cause)),
                Err(Failure::Ends(ending)) => return Ok(ending),
                Err(Failure::Refused(cause)) => return Err(Error::Refused(cause)),
            };
            self.model.was_cut_off |= is_cut_off;
            cut_offs = if is_cut_off { cut_offs + 1 } else { 0 };
            if is_refusal {
                return Ok(Ending::Failed(REFUSAL.to_owned()));
            } else if cut_offs == MAX_CUT_OFFS {
                return Ok(Ending::Exhausted(format!(
                    "was cut off {cut_offs} times running, at the limit on a reply's length"
                )));
            }
            let text = content::text(&content);
            let calls: Vec<ModelCall> = content::calls(&content).cloned().collect();
            let mut last_word = None;
            if compacts {
                self.context.link.note("its conversation was compacted");
                let is_summary = !text.trim().is_empty() && calls.is_empty() && !is_cut_off;
                let entry = if is_summary { Entry::Compacted(text) } else { Entry::ResultsDropped };
                self.history.push(entry)?;
            } else if is_cut_off {
                self.say(prompt::CUT_OFF.to_owned())?;
            } else {
                self.referee.said(&text);
                self.history
                    .push(Entry::Replied { content, context: tokens.prompt() + tokens.output })?;
                self.carry_out(&calls).await?;
                last_word = calls.is_empty().then_some(text);
            }
            if last_word.is_some() || self.referee.is_over() {
                match self.referee.end_of_turn(last_word.unwrap_or_default()).await {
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
        let (context, deadline) = (self.context, self.referee.deadline);
        let mut extras = Vec::new();
        for ModelCall { id, name, input, .. } in order {
            let is_team_tool = self.context.job.team_tools.iter().any(|tool| tool.name == *name);
            let tool = if is_team_tool {
                format!("{TEAM_PREFIX}{name}")
            } else {
                self.servers.full_name(name)
            };
            let call = ToolCall { id, tool: &tool, input, cwd: &self.context.folder };
            let said: Said = match self.referee.judge(&call, calls.len() == 1).await {
                // What is not run is told as interrupted when the conversation goes on.
                _ if self.context.cancel.is_cancelled() => return Ok(()),
                Err(refusal) => Err(refusal),
                Ok(_) if !input.is_object() && !input.is_null() && input != "" => {
                    Err("The arguments are not a JSON object.".to_owned())
                }
                Ok(input) if is_team_tool => {
                    let id = format!("{}-{id}", self.history.entries().len());
                    self.referee.team_call(&id, name, input, name == REPORT).await
                }
                Ok(input) if name.starts_with("mcp__") => {
                    self.servers.call(name, &input, context, deadline, &mut self.history).await
                }
                Ok(input) => {
                    let call = ToolCall { input: &input, ..call };
                    tools::run(&call, context, &mut self.history, &mut self.shell).await
                }
            };
            let response = said.clone().map(Value::from);
            let is_error = said.is_err();
            let (Ok(text) | Err(text)) = said;
            self.history.push(Entry::Result {
                id: id.clone(),
                text: tools::cut(text, self.context),
                is_error,
            })?;
            extras.push(self.referee.after(&call, response.as_ref().map_err(String::as_str)).await);
        }
        self.history.push_attached()?;
        extras.into_iter().filter(|extra| !extra.is_empty()).try_for_each(|extra| self.say(extra))
    }
}
