//! OpenAI's Chat Completions format, to and from the Messages format that scripts work in.

use serde_json::{Value, json};

use crate::request::items;
use crate::rules::{OpenCalls, check_tool_names, is_reasoned, require, signature};

pub(crate) fn to_messages(body: &Value) -> Value {
    let (mut system, mut messages) = (Vec::new(), Vec::new());
    for message in items(&body["messages"]) {
        let content = &message["content"];
        match message["role"].as_str() {
            Some("system" | "developer") => system.push(content.clone()),
            Some("tool") => messages.push(tool_result(&message["tool_call_id"], content)),
            _ => messages.push(message.clone()),
        }
    }
    let tools: Vec<&Value> = items(&body["tools"]).iter().map(|tool| &tool["function"]).collect();
    json!({ "model": body["model"], "stream": body["stream"], "system": system, "tools": tools, "messages": messages })
}

/// A name of the form `vendor/model` is OpenRouter's, which has its own form of reasoning.
fn is_of_gateway(model: &Value) -> bool {
    model.as_str().is_some_and(|model| model.contains('/'))
}

pub(crate) fn check(body: &Value) -> Result<(), String> {
    let tools = || items(&body["tools"]).iter().map(|tool| &tool["function"]);
    check_tool_names(tools(), 64)?;
    let has_properties = tools().all(|tool| tool["parameters"]["properties"].is_object());
    require(has_properties, "Invalid schema for function: object schema missing properties.")?;
    let mut open = OpenCalls::default();
    for message in items(&body["messages"]) {
        if message["role"] == "tool" {
            open.answer(&message["tool_call_id"])?;
            continue;
        }
        open.require_none()?;
        let calls = items(&message["tool_calls"]);
        calls.iter().for_each(|call| open.call(&call["id"]));
        if !calls.iter().any(|call| is_reasoned(&call["id"])) {
            continue;
        }
        if is_of_gateway(&body["model"]) {
            let block = &message["reasoning_details"][0];
            require(
                block["signature"] == signature(&block["text"]),
                "The reasoning_details must be preserved in each request.",
            )?;
        } else {
            require(
                message["reasoning_content"].is_string(),
                "The reasoning_content in the thinking mode must be passed back to the API.",
            )?;
        }
    }
    open.require_none()
}

pub(crate) fn tool_result(id: &Value, content: &Value) -> Value {
    let is_error = content.as_str().is_some_and(|text| text.starts_with("Error: "));
    json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error }] })
}

pub(crate) fn stream(message: &Value, is_cut_off: bool) -> String {
    let chunk = |choices: Value, usage: Value| {
        let data = json!({ "id": message["id"], "object": "chat.completion.chunk", "model": message["model"], "choices": choices, "usage": usage });
        format!("data: {data}\n\n")
    };
    let delta = |delta: Value, finish: Value| {
        chunk(json!([{ "index": 0, "delta": delta, "finish_reason": finish }]), Value::Null)
    };
    let (mut text, mut calls) = (delta(json!({ "role": "assistant" }), Value::Null), 0);
    for block in items(&message["content"]) {
        if block["type"] == "tool_use" {
            let function =
                json!({ "name": block["name"], "arguments": block["input"].to_string() });
            let call = json!({ "index": calls, "id": block["id"], "type": "function", "function": function });
            text += &delta(json!({ "tool_calls": [call] }), Value::Null);
            calls += 1;
        } else if block["type"] == "thinking" && is_of_gateway(&message["model"]) {
            let thought = &block["thinking"];
            for (piece, signature) in
                [(thought.clone(), Value::Null), (json!(""), signature(thought).into())]
            {
                let detail = json!({ "type": "reasoning.text", "index": 0, "text": piece, "signature": signature });
                text += &delta(
                    json!({ "reasoning": piece, "reasoning_details": [detail] }),
                    Value::Null,
                );
            }
        } else if block["type"] == "thinking" {
            text += &delta(json!({ "reasoning_content": block["thinking"] }), Value::Null);
        } else if block["type"] == "text" {
            text += &delta(json!({ "content": block["text"] }), Value::Null);
        }
    }
    if is_cut_off {
        return text;
    }
    let reason = match message["stop_reason"].as_str() {
        Some("tool_use") => "tool_calls",
        Some("max_tokens") => "length",
        _ => "stop",
    };
    let input = message["usage"]["input_tokens"].as_u64().unwrap_or(0);
    let output = message["usage"]["output_tokens"].as_u64().unwrap_or(0);
    let usage = json!({ "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output });
    text + &delta(json!({}), reason.into()) + &chunk(json!([]), usage) + "data: [DONE]\n\n"
}
