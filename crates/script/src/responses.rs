//! OpenAI's Responses format, to and from the Messages format that scripts work in.

use serde_json::{Value, json};

use crate::openai::tool_result;
use crate::request::items;
use crate::rules::{OpenCalls, check_tool_names, is_reasoned, require};

pub(crate) fn to_messages(body: &Value) -> Value {
    let (mut system, mut messages) = (vec![body["instructions"].clone()], Vec::<Value>::new());
    for item in items(&body["input"]) {
        let follows_reply = messages.last().is_some_and(|last| last["role"] == "assistant");
        match item["type"].as_str().filter(|kind| *kind != "message").or(item["role"].as_str()) {
            Some("system" | "developer") => system.push(item["content"].clone()),
            Some("user") => messages.push(item.clone()),
            Some("function_call_output") => {
                messages.push(tool_result(&item["call_id"], &item["output"]))
            }
            // One reply is several items.
            _ if follows_reply => {}
            _ => messages.push(json!({ "role": "assistant", "content": [] })),
        }
    }
    json!({ "model": body["model"], "stream": body["stream"], "system": system, "tools": body["tools"], "reasoning": body["reasoning"], "messages": messages })
}

pub(crate) fn check(body: &Value) -> Result<(), String> {
    check_tool_names(items(&body["tools"]), 64)?;
    let (mut open, mut has_reasoning) = (OpenCalls::default(), false);
    for item in items(&body["input"]) {
        match item["type"].as_str() {
            Some("reasoning") => has_reasoning = item["encrypted_content"].is_string(),
            Some("function_call") => {
                let is_whole = has_reasoning || !is_reasoned(&item["call_id"]);
                require(
                    is_whole,
                    "An item of type 'function_call' was provided without its required 'reasoning' item.",
                )?;
                open.call(&item["call_id"]);
            }
            Some("function_call_output") => {
                open.answer(&item["call_id"])?;
                has_reasoning = false;
            }
            _ => {}
        }
    }
    open.require_none()
}

pub(crate) fn events(message: &Value) -> Vec<Value> {
    let (mut events, mut output) = (Vec::new(), Vec::new());
    for (index, block) in items(&message["content"]).iter().enumerate() {
        let id = format!("item_{index}");
        if block["type"] == "thinking" {
            let item = json!({ "type": "reasoning", "id": id, "summary": [], "encrypted_content": block["signature"] });
            events.extend(["added", "done"].map(|step| json!({ "type": format!("response.output_item.{step}"), "output_index": index, "item": item })));
            output.push(item);
            continue;
        }
        let is_call = block["type"] == "tool_use";
        let kind = if is_call { "function_call_arguments" } else { "output_text" };
        let delta = if is_call { json!(block["input"].to_string()) } else { block["text"].clone() };
        let opened = if is_call {
            json!({ "type": "function_call", "id": id, "call_id": block["id"], "name": block["name"], "arguments": "" })
        } else {
            json!({ "type": "message", "id": id, "role": "assistant", "content": [] })
        };
        let mut item = opened.clone();
        if is_call {
            item["arguments"] = delta.clone();
        } else {
            item["content"] = json!([{ "type": "output_text", "text": delta }]);
        }
        events.extend([
            json!({ "type": "response.output_item.added", "output_index": index, "item": opened }),
            json!({ "type": format!("response.{kind}.delta"), "item_id": id, "output_index": index, "content_index": 0, "delta": delta }),
            json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
        ]);
        output.push(item);
    }
    let usage = json!({ "input_tokens": message["usage"]["input_tokens"], "output_tokens": message["usage"]["output_tokens"] });
    let response = json!({ "id": message["id"], "object": "response", "status": "completed", "model": message["model"], "output": output, "usage": usage });
    events.push(json!({ "type": "response.completed", "response": response }));
    events
}
