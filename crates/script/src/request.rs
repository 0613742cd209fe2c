//! A request that the model received, and what a script can tell from it.

use std::collections::HashMap;
use std::time::Instant;

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub body: Value,
    pub bytes: usize,
    pub headers: HashMap<String, String>,
    pub received: Instant,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
}

/// Content is a string, or a list of blocks.
fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks
            .iter()
            .map(text_of)
            .filter(|text| !text.is_empty())
            .collect::<Vec<_>>()
            .join("\n"),
        block if block["type"] == "tool_result" => text_of(&block["content"]),
        block => block["text"].as_str().unwrap_or_default().to_owned(),
    }
}

impl Request {
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    pub(crate) fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn system(&self) -> String {
        text_of(&self.body["system"])
    }

    /// All that the agent has been told in messages.
    pub fn told(&self) -> String {
        let told = self.messages().iter().filter(|message| message["role"] != "assistant");
        told.map(|message| text_of(&message["content"])).collect::<Vec<_>>().join("\n")
    }

    pub fn first_message(&self) -> String {
        self.messages().first().map(|message| text_of(&message["content"])).unwrap_or_default()
    }

    /// All that it was told before its first reply.
    pub fn opening(&self) -> String {
        let opening = self.messages().iter().take_while(|message| message["role"] != "assistant");
        opening.map(|message| text_of(&message["content"])).collect::<Vec<_>>().join("\n")
    }

    fn since_last_reply(&self) -> &[Value] {
        let messages = self.messages();
        &messages[messages
            .iter()
            .rposition(|message| message["role"] == "assistant")
            .map_or(0, |last| last + 1)..]
    }

    /// What it has been told since its last reply.
    pub fn news(&self) -> String {
        self.since_last_reply()
            .iter()
            .map(|message| text_of(&message["content"]))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The results of its last reply's calls, in the order of the calls.
    pub fn results(&self) -> Vec<ToolResult> {
        let blocks = self
            .since_last_reply()
            .iter()
            .filter_map(|message| message["content"].as_array())
            .flatten();
        let mut results: Vec<&Value> =
            blocks.filter(|block| block["type"] == "tool_result").collect();
        let body = self.body.to_string();
        results.sort_by_key(|result| body.find(&format!("\"id\":{}", result["tool_use_id"])));
        results
            .into_iter()
            .map(|block| ToolResult { text: text_of(block), is_error: block["is_error"] == true })
            .collect()
    }

    /// How many replies the conversation holds.
    pub fn turn(&self) -> usize {
        self.messages().iter().filter(|message| message["role"] == "assistant").count()
    }

    pub fn tools(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["name"].as_str())
            .collect()
    }

    /// The latest working directory that the agent was told of.
    pub fn cwd(&self) -> String {
        let text = self.system() + "\n" + &self.told();
        let line = text
            .rsplit_once("Primary working directory: ")
            .and_then(|(_, rest)| rest.lines().next())
            .unwrap_or_default();
        line.split(" (was ").next().unwrap_or_default().to_owned()
    }

    /// Who is asking: a task's id, or `review:` and the id of the task under review.
    pub fn agent(&self) -> String {
        let told = self.told();
        let heading = |line: &str| {
            let review = line.strip_prefix("# Review the task ").map(|id| format!("review:{id}"));
            review.or_else(|| line.strip_prefix("# Your task: ").map(str::to_owned))
        };
        told.lines().rev().find_map(heading).unwrap_or_default()
    }
}
