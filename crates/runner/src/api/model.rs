//! One request to a model: its cache marks, its stream, and its retries.

use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatMessage, ChatOptions, ChatRequest, ChatRole, ChatStreamEvent, ContentPart,
    CustomPart, MessageContent, ReasoningEffort, StopReason, StreamEnd, Tool, ToolResponse, Usage,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use rota_core::job::Ending;
use rota_core::price::Tokens;
use rota_core::runners::{Dialect, Route};
use rota_core::text::headline;
use serde_json::json;

use super::content::Part;
use super::history::Entry;
use crate::JobContext;
use crate::referee::stalled;

const RETRIES: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_millis(500);
/// A longer wait is the board's, which holds no worktree for it.
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// Bounds what one reply can spend past a cap.
const MAX_OUTPUT_TOKENS: u32 = 32_000;

const OUT_OF_CREDIT: [&str; 3] = ["credit balance", "insufficient_quota", "insufficient credits"];
const TOO_LONG: [&str; 4] = [
    "prompt is too long",
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
];

pub struct Model<'a> {
    pub client: genai::Client,
    pub route: Route,
    pub key: String,
    pub tools: Vec<Tool>,
    pub has_long_cache: bool,
    pub context: &'a JobContext<'a>,
}

pub struct Reply {
    pub content: Vec<Part>,
    pub tokens: Tokens,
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
enum Miss {
    Final(Failure),
    Passing { cause: String, retry_after: Option<Duration>, is_limit: bool },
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
    pub async fn ask(&self, entries: &[Entry], question: Option<&str>) -> Result<Reply, Failure> {
        let mut retries = 0;
        loop {
            let outcome = self.try_once(self.request(entries, question)).await;
            let (cause, retry_after, is_limit) = match outcome {
                Ok(reply) => return Ok(reply),
                Err(Miss::Final(failure)) => return Err(failure),
                Err(Miss::Passing { cause, retry_after, is_limit }) => {
                    (cause, retry_after, is_limit)
                }
            };
            let delay = retry_after.unwrap_or(FIRST_DELAY * 2_u32.pow(retries));
            if delay > LONGEST_DELAY || retries == RETRIES {
                // A limit stops every run, which one server's outage must not.
                let then = retry_after.filter(|_| is_limit).and_then(|delay| {
                    (SystemTime::now() + delay).duration_since(SystemTime::UNIX_EPOCH).ok()
                });
                return Err(Failure::Ends(then.map_or(Ending::Busy(cause), |then| {
                    Ending::UsageLimit { resets_at: then.as_millis() as i64 }
                })));
            }
            self.context.link.note(format!("{cause}; trying again"));
            tokio::time::sleep(delay).await;
            retries += 1;
        }
    }

    fn request(&self, entries: &[Entry], question: Option<&str>) -> ChatRequest {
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
        ChatOptions {
            reasoning_effort: effort.and_then(ReasoningEffort::from_keyword),
            // The library would ask for summaries, which OpenAI gives only to verified accounts.
            extra_body: (is_responses && reasons).then(|| match &self.context.job.effort {
                Some(effort) => json!({ "reasoning": { "effort": effort } }),
                None => json!({ "reasoning": {} }),
            }),
            // Without a key, the library turns caching off for OpenAI's newer models.
            prompt_cache_key: (is_responses || self.route.model.starts_with("gpt-"))
                .then(|| format!("rota-{}", rota_core::text::head(&self.context.job.role, 50))),
            max_tokens: is_anthropic.then_some(MAX_OUTPUT_TOKENS),
            capture_usage: Some(true),
            capture_content: Some(true),
            capture_tool_calls: Some(true),
            capture_reasoning_content: Some(reasons),
            ..ChatOptions::default()
        }
    }

    async fn try_once(&self, request: ChatRequest) -> Result<Reply, Miss> {
        let kind = match self.route.dialect {
            Dialect::Anthropic => AdapterKind::Anthropic,
            Dialect::Openai => AdapterKind::OpenAI,
            Dialect::Responses => AdapterKind::OpenAIResp,
        };
        let target = ServiceTarget {
            endpoint: Endpoint::from_owned(format!("{}/", self.route.url.trim_end_matches('/'))),
            auth: AuthData::from_single(&self.key),
            model: ModelIden::new(kind, self.route.model.as_str()),
        };
        let silence = self.context.job.limits.silence;
        let silent = |_| Miss::Final(Failure::Ends(stalled(silence)));
        let options = self.options();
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
                captured_usage,
                ..
            }) = event.map_err(|error| self.classify(&error))?
            {
                return Ok(Reply {
                    content: captured_content
                        .into_iter()
                        .flatten()
                        .filter_map(Part::from_library)
                        .collect(),
                    tokens: tokens(&captured_usage.unwrap_or_default()),
                    is_cut_off: matches!(reason, StopReason::MaxTokens(_)),
                    is_refusal: matches!(reason, StopReason::ContentFilter(_)),
                });
            }
        }
        Err(Miss::Passing {
            cause: "the reply was cut off".to_owned(),
            retry_after: None,
            is_limit: false,
        })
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
        let message = serde_json::from_str::<serde_json::Value>(&body)
            .ok()
            .and_then(|json| json["error"]["message"].as_str().map(str::to_owned));
        let status = http.status().map(|status| status.as_u16());
        // Some APIs repeat the key that they refuse.
        let mut said = message.unwrap_or_else(|| body.replace('\n', " "));
        if self.route.key_env.is_some() {
            said = said.replace(&self.key, "…");
        }
        let how = status.map_or("gave no answer".to_owned(), |status| format!("answered {status}"));
        let cause = format!("the API {how}: {}", headline(&said, 300));
        let mentions = |signs: &[&str]| signs.iter().any(|sign| body.to_lowercase().contains(sign));
        match status {
            _ if matches!(status, Some(401..=403)) || mentions(&OUT_OF_CREDIT) => {
                Miss::Final(Failure::Refused(cause))
            }
            _ if status == Some(413) || mentions(&TOO_LONG) => Miss::Final(Failure::TooLong(cause)),
            None | Some(408 | 409 | 429 | 500..) => {
                let seconds = http
                    .headers()
                    .and_then(|headers| headers.get("retry-after")?.to_str().ok()?.parse().ok());
                Miss::Passing {
                    cause,
                    is_limit: status == Some(429),
                    retry_after: seconds.and_then(|seconds: f64| {
                        Duration::try_from_secs_f64(seconds.min(86_400.0)).ok()
                    }),
                }
            }
            Some(_) => Miss::Final(Failure::Ends(Ending::Failed(cause))),
        }
    }
}

/// The library's `prompt_tokens` includes both kinds of cache use.
fn tokens(usage: &Usage) -> Tokens {
    let count = |count: Option<i32>| u64::from(count.unwrap_or(0).unsigned_abs());
    let details = usage.prompt_tokens_details.clone().unwrap_or_default();
    let (cache_read, written) =
        (count(details.cached_tokens), count(details.cache_creation_tokens));
    let cache_write_1h =
        count(details.cache_creation_details.and_then(|details| details.ephemeral_1h_tokens));
    Tokens {
        input: count(usage.prompt_tokens).saturating_sub(cache_read + written),
        output: count(usage.completion_tokens),
        cache_read,
        cache_write: written.saturating_sub(cache_write_1h),
        cache_write_1h,
        web_searches: 0,
    }
}
