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
pub(crate) fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => {
            let texts = blocks.iter().map(text_of).filter(|text| !text.is_empty());
            texts.collect::<Vec<_>>().join("\n")
        }
        block if block["type"] == "tool_result" => text_of(&block["content"]),
        block => block["text"].as_str().unwrap_or_default().to_owned(),
    }
}

fn text_of_messages<'a>(messages: impl IntoIterator<Item = &'a Value>) -> String {
    messages.into_iter().map(|message| text_of(&message["content"])).collect::<Vec<_>>().join("\n")
}

/// The items of a list, and none of any other value.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_reply(message: &Value) -> bool {
    message["role"] == "assistant"
}

impl Request {
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    pub(crate) fn messages(&self) -> &[Value] {
        items(&self.body["messages"])
    }

    pub fn system(&self) -> String {
        text_of(&self.body["system"])
    }

    /// All that the agent has been told in messages.
    pub fn told(&self) -> String {
        text_of_messages(self.messages().iter().filter(|message| !is_reply(message)))
    }

    pub fn first_message(&self) -> String {
        text_of_messages(self.messages().first())
    }

    /// All that it was told before its first reply.
    pub fn opening(&self) -> String {
        text_of_messages(self.messages().iter().take_while(|message| !is_reply(message)))
    }

    fn since_last_reply(&self) -> &[Value] {
        self.messages().rsplit(is_reply).next().unwrap_or_default()
    }

    /// What it has been told since its last reply.
    pub fn news(&self) -> String {
        text_of_messages(self.since_last_reply())
    }

    /// The results of its last reply's calls, in the order of the calls.
    pub fn results(&self) -> Vec<ToolResult> {
        let blocks = self.since_last_reply().iter().flat_map(|message| items(&message["content"]));
        let mut results: Vec<_> = blocks.filter(|block| block["type"] == "tool_result").collect();
        let body = self.body.to_string();
        results.sort_by_key(|result| body.find(&format!("\"id\":{}", result["tool_use_id"])));
        results
            .into_iter()
            .map(|block| ToolResult { text: text_of(block), is_error: block["is_error"] == true })
            .collect()
    }

    /// How many replies the conversation holds.
    pub fn turn(&self) -> usize {
        self.messages().iter().filter(|message| is_reply(message)).count()
    }

    pub fn tools(&self) -> Vec<&str> {
        items(&self.body["tools"]).iter().filter_map(|tool| tool["name"].as_str()).collect()
    }

    /// The latest working directory that the agent was told of.
    pub fn cwd(&self) -> String {
        let text = self.system() + "\n" + &self.told();
        let (_, rest) = text.rsplit_once("Primary working directory: ").unwrap_or_default();
        let line = rest.lines().next().unwrap_or_default();
        line.split(" (was ").next().unwrap_or_default().to_owned()
    }

    /// Who is asking: a task's id, `review:` and the id of the task under review, or `review:all`.
    pub fn agent(&self) -> String {
        let told = self.told();
        let heading = |line: &str| {
            let id = line
                .strip_prefix("# Review the task ")
                .or((line == "# Review the whole change").then_some("all"));
            let review = id.map(|id| format!("review:{id}"));
            review.or_else(|| line.strip_prefix("# Your task: ").map(str::to_owned))
        };
        told.lines().rev().find_map(heading).unwrap_or_default()
    }
}
