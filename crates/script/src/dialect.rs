//! The APIs that the server speaks. Scripts work in the Messages format, whichever is asked.

use serde_json::Value;

use crate::{anthropic, gemini, openai, responses};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Messages,
    Chat,
    Responses,
    Gemini,
}

impl Dialect {
    /// `model` is the one in the address, which only Gemini has there.
    pub fn to_messages(self, body: Value, model: &str) -> Value {
        match self {
            Self::Messages => body,
            Self::Chat => openai::to_messages(&body),
            Self::Responses => responses::to_messages(&body),
            Self::Gemini => gemini::to_messages(&body, model),
        }
    }

    /// The real API's reason to refuse this request, if it has one.
    pub fn check(self, body: &Value) -> Result<(), String> {
        match self {
            Self::Messages => anthropic::check(body),
            Self::Chat => openai::check(body),
            Self::Responses => responses::check(body),
            Self::Gemini => gemini::check(body),
        }
    }

    /// The server-sent events that carry `message`.
    pub fn stream(self, message: Value, is_cut_off: bool) -> String {
        let named = |event: &Value| {
            format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
        };
        match self {
            Self::Messages => anthropic::events(message, is_cut_off).iter().map(named).collect(),
            Self::Chat => openai::stream(&message, is_cut_off),
            Self::Responses => responses::events(&message).iter().map(named).collect(),
            Self::Gemini => format!("data: {}\n\n", gemini::chunk(&message, is_cut_off)),
        }
    }
}
