//! What a series of requests would cost under prompt caching, in bytes.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::Request;

const NEW_BYTE: f64 = 1.25;
const CACHED_BYTE: f64 = 0.1;

/// A byte is cached if it is in a prefix that an earlier request ended with a `cache_control` mark.
/// Nothing expires, and simultaneous requests hit each other's marks, so this is an upper estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    pub new: usize,
    pub cached: usize,
}

impl Weight {
    /// `requests` are in order of arrival.
    pub fn of(requests: &[Request]) -> Self {
        let (mut weight, mut marked) = (Self::default(), HashSet::new());
        for request in requests {
            let mut prefix = DefaultHasher::new();
            request.model().hash(&mut prefix);
            let (mut length, mut cached, mut marks) = (0, 0, Vec::new());
            for mut block in blocks(request) {
                let mark =
                    block.as_object_mut().and_then(|keys| keys.shift_remove("cache_control"));
                let text = block.to_string();
                text.hash(&mut prefix);
                length += text.len();
                if marked.contains(&prefix.finish()) {
                    cached = length;
                }
                marks.extend(mark.map(|_| prefix.finish()));
            }
            marked.extend(marks);
            weight.cached += cached;
            weight.new += length - cached;
        }
        weight
    }

    /// The bytes, each at its price relative to plain input.
    pub fn weighted(self) -> f64 {
        self.new as f64 * NEW_BYTE + self.cached as f64 * CACHED_BYTE
    }
}

/// What the model reads, in the order in which it is cached.
fn blocks(request: &Request) -> Vec<Value> {
    let (mut deferred, mut blocks): (Vec<_>, Vec<_>) =
        listed(&request.body["tools"]).into_iter().partition(|tool| tool["defer_loading"] == true);
    let is_billing = |block: &Value| {
        block["text"].as_str().is_some_and(|text| text.starts_with("x-anthropic-billing"))
    };
    blocks.extend(listed(&request.body["system"]).into_iter().filter(|block| !is_billing(block)));
    for block in request.messages().iter().flat_map(|message| listed(&message["content"])) {
        // A deferred tool is read where a result first refers to it.
        for part in block["content"].as_array().into_iter().flatten() {
            blocks.extend(deferred.extract_if(.., |tool| tool["name"] == part["tool_name"]));
        }
        blocks.push(block);
    }
    blocks
}

fn listed(content: &Value) -> Vec<Value> {
    match content {
        Value::String(text) => vec![json!({ "type": "text", "text": text })],
        other => other.as_array().cloned().unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    /// The length of a text block of one letter.
    const BLOCK: usize = r#"{"type":"text","text":"a"}"#.len();

    /// One block for each letter. A capital carries a mark.
    fn request(model: &str, letters: &str) -> Request {
        let block = |letter: char| {
            let mut block = json!({ "type": "text", "text": letter.to_ascii_lowercase() });
            if letter.is_uppercase() {
                block["cache_control"] = json!({ "type": "ephemeral" });
            }
            block
        };
        let content: Vec<Value> = letters.chars().map(block).collect();
        let body = json!({ "model": model, "messages": [{ "role": "user", "content": content }] });
        Request { body, bytes: 0, headers: Default::default(), received: Instant::now() }
    }

    #[test]
    fn only_a_marked_prefix_on_the_same_model_is_cached() {
        let cached = |model, letters| {
            Weight::of(&[request("m", "aBc"), request(model, letters)]).cached / BLOCK
        };
        assert_eq!([cached("m", "abcD"), cached("m", "aD"), cached("n", "aBc")], [2, 0, 0]);
    }
}
