//! OpenAI's Responses format, to and from the Messages format that scripts work in.

use serde_json::{Value, json};

pub(crate) fn to_messages(body: &Value) -> Value {
    let (mut system, mut messages) = (vec![body["instructions"].clone()], Vec::<Value>::new());
    for item in body["input"].as_array().into_iter().flatten() {
        let follows_reply = messages.last().is_some_and(|last| last["role"] == "assistant");
        match item["type"].as_str().filter(|kind| *kind != "message").or(item["role"].as_str()) {
            Some("system" | "developer") => system.push(item["content"].clone()),
            Some("user") => messages.push(item.clone()),
            Some("function_call_output") => {
                messages.push(crate::openai::tool_result(&item["call_id"], &item["output"]))
            }
            // One reply is several items.
            _ if follows_reply => {}
            _ => messages.push(json!({ "role": "assistant", "content": [] })),
        }
    }
    json!({ "model": body["model"], "stream": body["stream"], "system": system, "tools": body["tools"], "reasoning": body["reasoning"], "messages": messages })
}

pub(crate) fn stream(message: &Value) -> String {
    let (mut events, mut output) = (Vec::new(), Vec::new());
    for (index, block) in message["content"].as_array().into_iter().flatten().enumerate() {
        let id = format!("item_{index}");
        let (item, kind, delta) = if block["type"] == "tool_use" {
            let arguments = json!(block["input"].to_string());
            (
                json!({ "type": "function_call", "id": id, "call_id": block["id"], "name": block["name"], "arguments": arguments }),
                "function_call_arguments",
                arguments,
            )
        } else {
            (
                json!({ "type": "message", "id": id, "role": "assistant", "content": [{ "type": "output_text", "text": block["text"] }] }),
                "output_text",
                block["text"].clone(),
            )
        };
        let mut opened = item.clone();
        opened[if block["type"] == "tool_use" { "arguments" } else { "content" }] =
            if block["type"] == "tool_use" { json!("") } else { json!([]) };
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
        .iter()
        .map(|event| {
            format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
        })
        .collect()
}
