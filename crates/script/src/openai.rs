//! OpenAI's Chat Completions format, to and from the Messages format that scripts work in.

use serde_json::{Value, json};

use crate::request::items;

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
