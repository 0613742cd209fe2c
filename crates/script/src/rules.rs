//! Rules that several of the real APIs share.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

/// How the id of a call starts if its reply had reasoning, which must then come back with it.
pub(crate) const REASONED_CALL: &str = "toolu_reasoned";

pub(crate) fn require(holds: bool, refusal: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(refusal.to_owned()) }
}

pub(crate) fn is_reasoned(call_id: &Value) -> bool {
    call_id.as_str().is_some_and(|id| id.starts_with(REASONED_CALL))
}

pub(crate) fn signature(signed: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    signed.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

pub(crate) fn check_tool_names<'a>(
    tools: impl IntoIterator<Item = &'a Value>,
    max_length: usize,
) -> Result<(), String> {
    let mut seen = HashSet::new();
    for name in tools.into_iter().filter_map(|tool| tool["name"].as_str()) {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        let refusal = format!(
            "the tool name `{name}` should match pattern '^[a-zA-Z0-9_-]{{1,{max_length}}}$'"
        );
        require(is_plain && (1..=max_length).contains(&name.len()), &refusal)?;
        require(seen.insert(name), "Tool names must be unique.")?;
    }
    Ok(())
}

/// Each call has one result, before anything else is said.
#[derive(Default)]
pub(crate) struct OpenCalls<'a>(Vec<&'a Value>);

impl<'a> OpenCalls<'a> {
    pub fn call(&mut self, id: &'a Value) {
        self.0.push(id);
    }

    pub fn answer(&mut self, id: &Value) -> Result<(), String> {
        let position = self.0.iter().position(|open| *open == id);
        self.0.remove(
            position.ok_or(format!("the result {id} answers no call of the message before it"))?,
        );
        Ok(())
    }

    pub fn require_none(&self) -> Result<(), String> {
        self.0
            .first()
            .map_or(Ok(()), |id| Err(format!("the call {id} has no result immediately after it")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::anthropic;
    use crate::dialect::Dialect::{self, Chat, Gemini, Messages, Responses};

    /// `body` must be taken, and each change to it refused with these words.
    fn refuses(dialect: Dialect, body: Value, changes: &[(&str, Value, &str)]) {
        assert_eq!(dialect.check(&body), Ok(()));
        for (place, value, words) in changes {
            let mut changed = body.clone();
            *changed.pointer_mut(place).unwrap() = value.clone();
            let refusal = dialect.check(&changed).expect_err(place);
            assert!(refusal.contains(words), "{place}: {refusal}");
        }
    }

    #[test]
    fn the_messages_api_is_strict() {
        let mark = json!({ "type": "text", "text": "x", "cache_control": { "type": "ephemeral" } });
        let mut body = json!({ "model": "claude-haiku-4-5", "max_tokens": 1, "system": "Be.", "tools": [{ "name": "t" }], "messages": [{ "role": "user", "content": "Go." }] });
        let thinking = json!({ "type": "thinking", "thinking": "Hm.", "signature": anthropic::sign(&body, "Hm.") });
        body["messages"].as_array_mut().unwrap().extend([
            json!({ "role": "assistant", "content": [thinking, { "type": "tool_use", "id": "1", "input": {} }] }),
            json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "1" }, mark] }),
        ]);
        refuses(
            Messages,
            body,
            &[
                ("/max_tokens", json!(128_000), "max_tokens"),
                ("/system", json!("Be other."), "different conversation"),
                ("/tools/0/name", json!("other"), "different conversation"),
                ("/messages/0/content", json!("Stop."), "different conversation"),
                ("/tools/0/name", json!("a.b"), "pattern"),
                ("/messages/1/content/1/input", json!("{"), "dictionary"),
                ("/messages/2/content/0", mark.clone(), "has no result"),
                ("/messages/2/content/0/tool_use_id", json!("2"), "answers no call"),
                ("/messages/2/content/1/text", json!(" "), "non-whitespace"),
                ("/system", json!([mark, mark, mark, mark]), "cache_control"),
            ],
        );
    }

    #[test]
    fn openais_apis_and_geminis_are_strict() {
        let (id, long, schema) = (
            json!(REASONED_CALL),
            json!("t".repeat(65)),
            json!({ "type": "object", "properties": {} }),
        );
        let messages = json!([{ "role": "assistant", "reasoning_content": "Hm.", "tool_calls": [{ "id": id }] }, { "role": "tool", "tool_call_id": id }]);
        refuses(
            Chat,
            json!({ "model": "m", "tools": [{ "function": { "name": "t", "parameters": schema } }], "messages": messages }),
            &[
                ("/tools/0/function/name", long.clone(), "pattern"),
                ("/tools/0/function/parameters", json!({ "type": "object" }), "missing properties"),
                ("/messages/0/reasoning_content", Value::Null, "reasoning_content"),
                ("/model", json!("vendor/m"), "reasoning_details"),
                ("/messages/1/role", json!("user"), "has no result"),
            ],
        );
        let input = json!([{ "type": "reasoning", "encrypted_content": "x" }, { "type": "function_call", "call_id": id }, { "type": "function_call_output", "call_id": id }]);
        refuses(
            Responses,
            json!({ "tools": [{ "name": "t" }], "input": input }),
            &[
                ("/tools/0/name", long, "pattern"),
                ("/input/0/encrypted_content", Value::Null, "reasoning"),
                ("/input/2/type", json!("message"), "has no result"),
            ],
        );
        let contents = json!([
            { "role": "model", "parts": [{ "functionCall": { "id": id, "name": "t" }, "thoughtSignature": signature(&id) }] },
            { "role": "user", "parts": [{ "functionResponse": { "id": id, "name": "t" } }] },
        ]);
        refuses(
            Gemini,
            json!({ "contents": contents }),
            &[
                ("/contents/0/parts/0/thoughtSignature", Value::Null, "thought_signature"),
                ("/contents/1/parts", json!([{ "text": "Go." }]), "has no result"),
                ("", json!({ "model": "m" }), "Unknown name"),
            ],
        );
    }
}
