//! One request to a model: its cache marks, its stream, and what its errors mean.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatRole, ChatStreamEvent, ContentPart,
    CustomPart, MessageContent, ReasoningEffort, StopReason, StreamEnd, Tool, ToolResponse,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use rota_core::api_error;
use rota_core::job::Ending;
use rota_core::runners::{Dialect, Route};
use rota_core::text::headline;
use serde_json::{Value, json};

use super::content::Part;
use super::frames::Frames;
use super::history::Entry;
use crate::JobContext;
use crate::referee::stalled;

/// Reasons to stop that the library counts as the limit on output.
const CONTEXT_IS_FULL: [&str; 2] = ["model_context_window_exceeded", "model_length"];
const CALL_WITHOUT_INDEX: &str = "the API streams tool calls with no `index`, as Gemini's OpenAI-style endpoint does; for Gemini, use the provider `gemini`";

pub struct Model<'a> {
    pub client: genai::Client,
    pub route: Route,
    pub key: String,
    pub tools: Vec<Tool>,
    pub has_long_cache: bool,
    /// A reply has run into the limit on its length, so later ones get more room.
    pub was_cut_off: bool,
    /// The most that the model can give in a reply, once its API has said so.
    pub own_output_limit: u32,
    pub context: &'a JobContext<'a>,
}

pub struct Reply {
    pub content: Vec<Part>,
    /// It ran into the limit on output, so none of it may be acted on.
    pub is_cut_off: bool,
    /// The model declined, and would again.
    pub is_refusal: bool,
}

pub enum Failure {
    Ends(Ending),
    TooLong(String),
    /// No request will work until a person acts.
    Refused(String),
}

/// What became of one try.
pub enum Miss {
    Final(Failure),
    /// The model gives at most this many tokens, and more were asked for.
    OutputLimit(u32),
    /// The API took the request, and its answer had no event in it.
    NoStream,
    Passing {
        cause: String,
        retry_after: Option<Duration>,
        is_limit: bool,
    },
}

/// A model on this machine needs no certificates, which are slow to load and may be missing.
pub fn client(url: &str) -> std::io::Result<genai::Client> {
    let mut http = genai::WebConfig::default().apply_to_builder(reqwest::Client::builder());
    if is_local(url) {
        http = http.no_proxy().tls_certs_only([]);
    }
    let http = http.build().map_err(std::io::Error::other)?;
    genai::Client::builder().with_reqwest(http).build().map_err(std::io::Error::other)
}

fn is_local(url: &str) -> bool {
    reqwest::Url::parse(url).is_ok_and(|url| {
        url.scheme() == "http"
            && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
    })
}

impl Model<'_> {
    /// `question` is asked after the conversation, without becoming part of it.
    pub fn request(&self, entries: &[Entry], question: Option<&str>) -> ChatRequest {
        let is_anthropic = self.route.dialect == Dialect::Anthropic;
        let mut messages = vec![ChatMessage::system(self.context.job.system_prompt.as_str())];
        for entry in entries.iter().chain(&question.map(|text| Entry::Told(text.to_owned()))) {
            let (role, parts) = match entry {
                Entry::Told(text) => (ChatRole::User, vec![ContentPart::Text(text.clone())]),
                Entry::Image(image) => {
                    let part = ContentPart::from_binary_base64(
                        &image.media_type,
                        image.base64.as_str(),
                        None,
                    );
                    (ChatRole::User, vec![part])
                }
                Entry::Replied { content, .. } => {
                    // The API refuses a message with nothing in it, and a blank text.
                    let is_blank =
                        |part: &&Part| matches!(part, Part::Text(text) if text.trim().is_empty());
                    let parts = content.iter().filter(|part| !is_blank(part));
                    if !parts.clone().any(|part| matches!(part, Part::Text(_) | Part::ToolCall(_)))
                    {
                        continue;
                    }
                    (ChatRole::Assistant, parts.map(Part::to_library).collect())
                }
                // The library's own result has no `is_error`.
                Entry::Result { id, text, is_error: true } if is_anthropic => {
                    let data = json!({ "type": "tool_result", "tool_use_id": id, "content": text, "is_error": true });
                    (
                        ChatRole::Tool,
                        vec![ContentPart::Custom(CustomPart { model_iden: None, data })],
                    )
                }
                Entry::Result { id, text, is_error } => {
                    let text = if *is_error { format!("Error: {text}") } else { text.clone() };
                    (ChatRole::Tool, vec![ToolResponse::new(id, text).into()])
                }
                _ => continue,
            };
            match messages
                .last_mut()
                .filter(|last| last.role == role && role != ChatRole::Assistant)
            {
                Some(last) => last.content.extend(parts),
                None => messages.push(ChatMessage {
                    role,
                    content: MessageContent::from_parts(parts),
                    options: None,
                }),
            }
        }
        if is_anthropic {
            // One mark after what all agents of the role share, and one that moves with the end.
            let lifetime = if self.has_long_cache {
                CacheControl::Ephemeral1h
            } else {
                CacheControl::Ephemeral
            };
            for index in [0, messages.len() - 1] {
                messages[index].options = Some(lifetime.clone().into());
            }
        }
        let mut tools = self.tools.clone();
        if self.route.dialect == Dialect::Responses {
            // Left unsaid, it is strict, and the model must then give every optional argument.
            tools.iter_mut().for_each(|tool| tool.strict = Some(false));
        }
        ChatRequest {
            tools: Some(tools).filter(|tools| !tools.is_empty()),
            ..ChatRequest::new(messages)
        }
    }

    /// The library takes an ending such as `-max` for an effort, and cuts it off, so that ending is disguised.
    fn name_for_library(&self) -> String {
        let name = &self.route.model;
        match ReasoningEffort::from_model_name(name) {
            (None, _) => name.clone(),
            // Gemini has the name in the address, where this is the same name.
            _ if self.route.dialect == Dialect::Gemini => name.replace('-', "%2D"),
            // `options` puts the real name in the body.
            _ => format!("{name}-"),
        }
    }

    fn output_limit(&self) -> u32 {
        self.context.job.output_limit(self.was_cut_off).min(self.own_output_limit)
    }

    fn options(&self) -> ChatOptions {
        let is_responses = self.route.dialect == Dialect::Responses;
        let reasons = !(is_responses && self.route.model.starts_with("gpt-4"));
        let is_anthropic = self.route.dialect == Dialect::Anthropic;
        // As in Claude Code, the current large models think unless they are told otherwise.
        let thinks = is_anthropic
            && ["opus-5", "sonnet-5", "fable"]
                .iter()
                .any(|family| self.route.model.contains(family));
        let effort = self.context.job.effort.as_deref().or(thinks.then_some("medium"));
        let is_gemini = self.route.dialect == Dialect::Gemini;
        let mut extra = if is_gemini { json!({}) } else { json!({ "model": self.route.model }) };
        // The library would ask for summaries, which OpenAI gives only to verified accounts.
        if is_responses && reasons {
            extra["reasoning"] = self
                .context
                .job
                .effort
                .as_ref()
                .map_or(json!({}), |effort| json!({ "effort": effort }));
        }
        // OpenRouter caches a conversation with Claude only if it is asked to.
        if self.route.model.starts_with("anthropic/") && self.route.url.contains("openrouter") {
            extra["cache_control"] = json!({ "type": "ephemeral" });
        }
        ChatOptions {
            reasoning_effort: effort.and_then(ReasoningEffort::from_keyword),
            extra_body: Some(extra),
            // Without a key, the library turns caching off for OpenAI's newer models.
            prompt_cache_key: (is_responses || self.route.model.starts_with("gpt-"))
                .then(|| format!("rota-{}", rota_core::text::head(&self.context.job.role, 50))),
            max_tokens: is_anthropic.then(|| self.output_limit()),
            capture_usage: Some(true),
            capture_content: Some(true),
            capture_tool_calls: Some(true),
            capture_reasoning_content: Some(reasons && !is_gemini),
            ..ChatOptions::default()
        }
    }

    /// `frames` gets every frame, however the try ends.
    pub async fn try_once(
        &self,
        request: ChatRequest,
        frames: &Arc<Mutex<Frames>>,
    ) -> Result<Reply, Miss> {
        let kind = match self.route.dialect {
            Dialect::Anthropic => AdapterKind::Anthropic,
            Dialect::Openai => AdapterKind::OpenAI,
            Dialect::Responses => AdapterKind::OpenAIResp,
            Dialect::Gemini => AdapterKind::Gemini,
        };
        let target = ServiceTarget {
            endpoint: Endpoint::from_owned(format!("{}/", self.route.url.trim_end_matches('/'))),
            auth: AuthData::from_single(&self.key),
            model: ModelIden::new(kind, self.name_for_library()),
        };
        let silence = self.context.job.limits.silence;
        let silent = |_| Miss::Final(Failure::Ends(stalled(silence)));
        let read = || frames.lock().unwrap_or_else(PoisonError::into_inner);
        let in_stream = || {
            let error = Some(read().error.take()).filter(Value::is_object)?;
            Some(self.judge(
                api_error::status_of(&error),
                &json!({ "error": error }).to_string(),
                None,
            ))
        };
        let reader = Arc::clone(frames);
        let options = self.options().with_raw_frame_fn(move |_, frame| {
            frame
                .json()
                .iter()
                .for_each(|frame| reader.lock().unwrap_or_else(PoisonError::into_inner).read(frame))
        });
        let started = tokio::time::timeout(
            silence,
            self.client.exec_chat_stream(target, request, Some(&options)),
        )
        .await;
        let mut stream = started.map_err(silent)?.map_err(|error| self.classify(&error))?.stream;
        while let Some(event) =
            tokio::time::timeout(silence, stream.next()).await.map_err(silent)?
        {
            if let ChatStreamEvent::End(StreamEnd {
                captured_stop_reason: Some(reason),
                captured_content,
                ..
            }) = event.map_err(|error| in_stream().unwrap_or_else(|| self.classify(&error)))?
            {
                let mut content: Vec<Part> =
                    captured_content.into_iter().flatten().filter_map(Part::from_library).collect();
                if matches!(&reason, StopReason::MaxTokens(name) if CONTEXT_IS_FULL.contains(&name.as_str()))
                {
                    return Err(Miss::Final(Failure::TooLong(
                        "its reply filled the model's context".to_owned(),
                    )));
                }
                let mut frames = read();
                if frames.has_call_without_index {
                    return Err(Miss::Final(Failure::Refused(CALL_WITHOUT_INDEX.to_owned())));
                }
                content.extend(frames.take_reasoning());
                return Ok(Reply {
                    content,
                    is_cut_off: matches!(reason, StopReason::MaxTokens(_)),
                    is_refusal: matches!(reason, StopReason::ContentFilter(_)),
                });
            }
        }
        if let Some(miss) = in_stream() {
            return Err(miss);
        }
        if !read().meter.begin() {
            return Err(Miss::NoStream);
        }
        let cause = "the reply was cut off".to_owned();
        Err(Miss::Passing { cause, retry_after: None, is_limit: false })
    }

    fn classify(&self, error: &genai::Error) -> Miss {
        let http = match error {
            genai::Error::WebStream { error: inner, .. } => inner.downcast_ref().unwrap_or(error),
            _ => error,
        };
        let body = match http {
            genai::Error::HttpError { body, .. } => body.clone(),
            other => crate::causes(other),
        };
        let seconds = http
            .headers()
            .and_then(|headers| headers.get("retry-after")?.to_str().ok()?.parse().ok());
        let retry_after = seconds
            .and_then(|seconds: f64| Duration::try_from_secs_f64(seconds.min(86_400.0)).ok());
        self.judge(http.status().map(|status| status.as_u16()), &body, retry_after)
    }

    fn judge(&self, status: Option<u16>, body: &str, retry_after: Option<Duration>) -> Miss {
        if let Some(most) = api_error::output_limit(body).filter(|most| *most < self.output_limit())
        {
            return Miss::OutputLimit(most);
        }
        let message = serde_json::from_str::<Value>(body)
            .ok()
            .and_then(|json| json["error"]["message"].as_str().map(str::to_owned));
        // Some APIs repeat the key that they refuse.
        let mut said = message.unwrap_or_else(|| body.replace('\n', " "));
        if self.route.key_env.is_some() {
            said = said.replace(&self.key, "…");
        }
        let how = status.map_or("gave no answer".to_owned(), |status| format!("answered {status}"));
        let cause = format!("the API {how}: {}", headline(&said, 300));
        match status {
            _ if matches!(status, Some(401..=403)) || api_error::is_of_the_account(body) => {
                Miss::Final(Failure::Refused(cause))
            }
            _ if status == Some(413) || api_error::is_too_long(body) => {
                Miss::Final(Failure::TooLong(cause))
            }
            _ if status.is_none_or(api_error::is_passing) => {
                Miss::Passing { cause, is_limit: status == Some(429), retry_after }
            }
            _ => Miss::Final(Failure::Ends(Ending::Failed(cause))),
        }
    }
}
