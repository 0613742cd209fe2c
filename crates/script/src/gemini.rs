//! Gemini's own format, to and from the Messages format that scripts work in.

use serde_json::{Value, json};

use crate::openai::tool_result;
use crate::request::items;
use crate::rules::{OpenCalls, check_tool_names, is_reasoned, require, signature};

const FIELDS: [&str; 6] =
    ["contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "safetySettings"];

fn tools(body: &Value) -> impl Iterator<Item = &Value> {
    items(&body["tools"]).iter().flat_map(|tool| items(&tool["functionDeclarations"]))
}

pub(crate) fn to_messages(body: &Value, model: &str) -> Value {
    let mut messages = Vec::new();
    for content in items(&body["contents"]) {
        if content["role"] == "model" {
            messages.push(json!({ "role": "assistant", "content": content["parts"] }));
            continue;
        }
        messages.extend(items(&content["parts"]).iter().map(
            |part| match &part["functionResponse"] {
                Value::Null => json!({ "role": "user", "content": [part] }),
                result => tool_result(&result["id"], &result["response"]["content"]),
            },
        ));
    }
    let tools: Vec<&Value> = tools(body).collect();
    json!({ "model": model, "stream": true, "system": body["systemInstruction"]["parts"], "tools": tools, "messages": messages })
}

pub(crate) fn check(body: &Value) -> Result<(), String> {
    for name in body.as_object().into_iter().flat_map(|body| body.keys()) {
        require(
            FIELDS.contains(&name.as_str()),
            &format!("Invalid JSON payload received. Unknown name \"{name}\""),
        )?;
    }
    check_tool_names(tools(body), 64)?;
    let mut open = OpenCalls::default();
    for content in items(&body["contents"]) {
        let (parts, is_reply) = (items(&content["parts"]), content["role"] == "model");
        if is_reply {
            open.require_none()?;
        }
        // Only the first of a reply's calls has a signature.
        for (index, part) in
            parts.iter().filter(|part| part["functionCall"].is_object()).enumerate()
        {
            let id = &part["functionCall"]["id"];
            let is_signed =
                index > 0 || !is_reasoned(id) || part["thoughtSignature"] == signature(id);
            require(
                is_signed,
                "Function call is missing a thought_signature in functionCall parts.",
            )?;
            open.call(id);
        }
        for part in parts.iter().filter(|part| part["functionResponse"].is_object()) {
            open.answer(&part["functionResponse"]["id"])?;
        }
        if !is_reply {
            open.require_none()?;
        }
    }
    open.require_none()
}

pub(crate) fn chunk(message: &Value, is_cut_off: bool) -> Value {
    let (mut parts, mut has_signed) = (Vec::new(), false);
    for block in items(&message["content"]) {
        if block["type"] == "tool_use" {
            let mut part = json!({ "functionCall": { "id": block["id"], "name": block["name"], "args": block["input"] } });
            if is_reasoned(&block["id"]) && !std::mem::replace(&mut has_signed, true) {
                part["thoughtSignature"] = signature(&block["id"]).into();
            }
            parts.push(part);
        } else if block["type"] == "text" {
            parts.push(json!({ "text": block["text"] }));
        }
    }
    let mut candidate = json!({ "content": { "role": "model", "parts": parts } });
    if !is_cut_off {
        candidate["finishReason"] =
            if message["stop_reason"] == "max_tokens" { "MAX_TOKENS" } else { "STOP" }.into();
    }
    let [input, output] =
        ["input_tokens", "output_tokens"].map(|kind| message["usage"][kind].as_u64().unwrap_or(0));
    let usage = json!({ "promptTokenCount": input, "candidatesTokenCount": output, "totalTokenCount": input + output });
    json!({ "candidates": [candidate], "usageMetadata": usage })
}
