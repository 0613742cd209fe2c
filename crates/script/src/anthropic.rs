//! Anthropic's Messages API: what it refuses, and how it streams.

use std::mem::replace;

use serde_json::{Value, json};

use crate::request::{items, text_of};
use crate::rules::{OpenCalls, check_tool_names, require, signature};

const MOST_OUTPUT: [(&str, u64); 2] = [("haiku-4", 64_000), ("opus-4-1", 32_000)];
const MAX_CACHE_MARKS: usize = 4;
/// Claude Code starts its system prompt with this block, which is not part of the prompt.
const BILLING: &str = "x-anthropic-billing-header";

/// The signature of a thought in the reply to `body`.
pub(crate) fn sign(body: &Value, thought: &str) -> String {
    sign_after(body, items(&body["messages"]), thought)
}

/// A thought is bound to the system prompt, the tools and the messages before it.
fn sign_after(body: &Value, earlier: &[Value], thought: &str) -> String {
    let system = text_of(&body["system"]);
    let system: Vec<&str> = system.lines().filter(|line| !line.starts_with(BILLING)).collect();
    let tools: Vec<_> = items(&body["tools"])
        .iter()
        .map(|tool| [&tool["name"], &tool["description"], &tool["input_schema"]])
        .collect();
    let said: Vec<String> = earlier.iter().map(|message| text_of(&message["content"])).collect();
    signature((system, tools, said, thought))
}

pub(crate) fn check(body: &Value) -> Result<(), String> {
    let (messages, model) = (items(&body["messages"]), body["model"].as_str().unwrap_or_default());
    let most = MOST_OUTPUT
        .iter()
        .find(|(name, _)| model.contains(name))
        .map_or(128_000, |(_, most)| *most);
    let fits = body["max_tokens"].as_u64().is_some_and(|tokens| (1..=most).contains(&tokens));
    require(
        fits,
        &format!(
            "max_tokens: {} > {most}, which is the maximum allowed number of output tokens for {model}",
            body["max_tokens"]
        ),
    )?;
    check_tool_names(items(&body["tools"]), 128)?;
    let has_alternatives = |tool: &Value| {
        ["oneOf", "allOf", "anyOf"].iter().any(|key| !tool["input_schema"][key].is_null())
    };
    require(
        !items(&body["tools"]).iter().any(has_alternatives),
        "input_schema does not support oneOf, allOf, or anyOf at the top level",
    )?;
    let blocks = messages.iter().flat_map(|message| items(&message["content"]));
    let marked = blocks
        .chain(items(&body["system"]))
        .chain(items(&body["tools"]))
        .filter(|block| block["cache_control"].is_object());
    require(
        marked.count() <= MAX_CACHE_MARKS,
        "A maximum of 4 blocks with cache_control may be provided.",
    )?;
    require(
        messages.last().is_some_and(|last| last["role"] != "assistant"),
        "The conversation must end with a user message.",
    )?;

    let drops_stale_thinking = body["thinking"].to_string().contains("drop_block");
    let mut open = OpenCalls::default();
    for (index, message) in messages.iter().enumerate() {
        let is_reply = message["role"] == "assistant";
        if is_reply || message["content"].is_string() {
            open.require_none()?;
        }
        let is_empty = message["content"] == "" || message["content"] == json!([]);
        // A system message may only change the effort.
        require(
            !is_empty || message["role"] == "system",
            "all messages must have non-empty content",
        )?;
        for block in items(&message["content"]) {
            match block["type"].as_str().unwrap_or_default() {
                "tool_use" => {
                    require(
                        block["input"].is_object(),
                        "tool_use.input: Input should be a valid dictionary",
                    )?;
                    open.call(&block["id"]);
                }
                "tool_result" => {
                    require(
                        block["is_error"] != true || !text_of(block).is_empty(),
                        "content cannot be empty if `is_error` is true",
                    )?;
                    open.answer(&block["tool_use_id"])?;
                }
                "thinking" if !drops_stale_thinking => {
                    let own = sign_after(
                        body,
                        &messages[..index],
                        block["thinking"].as_str().unwrap_or_default(),
                    );
                    let refusal = format!(
                        "messages.{index}.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
                    );
                    require(block["signature"] == own, &refusal)?;
                }
                "text" => require(
                    !text_of(block).trim().is_empty(),
                    "text content blocks must contain non-whitespace text",
                )?,
                _ => {}
            }
            if !is_reply && block["type"] != "tool_result" {
                open.require_none()?;
            }
        }
    }
    open.require_none()
}

/// The events by which the Messages API streams `message`.
pub(crate) fn events(mut message: Value, is_cut_off: bool) -> Vec<Value> {
    let blocks = replace(&mut message["content"], json!([]));
    let stop_reason = message["stop_reason"].take();
    let output_tokens = replace(&mut message["usage"]["output_tokens"], json!(1));
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    for (index, mut block) in items(&blocks).iter().cloned().enumerate() {
        let deltas = match block["type"].as_str() {
            Some("thinking") => vec![
                json!({ "type": "thinking_delta", "thinking": replace(&mut block["thinking"], json!("")) }),
                json!({ "type": "signature_delta", "signature": replace(&mut block["signature"], json!("")) }),
            ],
            Some("text") => vec![
                json!({ "type": "text_delta", "text": replace(&mut block["text"], json!("")) }),
            ],
            _ => vec![
                json!({ "type": "input_json_delta", "partial_json": replace(&mut block["input"], json!({})).to_string() }),
            ],
        };
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        for delta in deltas {
            events.push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
        }
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    if is_cut_off {
        events.pop();
    } else {
        events.push(json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": { "output_tokens": output_tokens } }));
        events.push(json!({ "type": "message_stop" }));
    }
    events
}
