//! A model's reply as a conversation stores it. The types are Rota's own, so that no upgrade of the
//! client library can change what is on disk.

use genai::ModelIden;
use genai::adapter::AdapterKind;
use genai::chat::{self, ContentPart, CustomPart};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Part {
    Text(String),
    ToolCall(ToolCall),
    ThoughtSignature(String),
    ReasoningContent(String),
    /// A block that goes back to its API exactly as it came, such as encrypted reasoning.
    Custom {
        #[serde(rename = "model_iden")]
        source: Option<Source>,
        data: Value,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    #[serde(rename = "call_id")]
    pub id: String,
    #[serde(rename = "fn_name")]
    pub name: String,
    #[serde(rename = "fn_arguments")]
    pub input: Value,
    thought_signatures: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    adapter_kind: Api,
    model_name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Api {
    Anthropic,
    #[serde(rename = "OpenAI")]
    Chat,
    #[serde(rename = "OpenAIResp")]
    Responses,
    Gemini,
}

const APIS: [(Api, AdapterKind); 4] = [
    (Api::Anthropic, AdapterKind::Anthropic),
    (Api::Chat, AdapterKind::OpenAI),
    (Api::Responses, AdapterKind::OpenAIResp),
    (Api::Gemini, AdapterKind::Gemini),
];

pub fn calls(parts: &[Part]) -> impl Iterator<Item = &ToolCall> {
    parts.iter().filter_map(|part| if let Part::ToolCall(call) = part { Some(call) } else { None })
}

pub fn text(parts: &[Part]) -> String {
    let texts = parts
        .iter()
        .filter_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None });
    texts.collect::<Vec<_>>().join("\n\n")
}

impl Part {
    pub fn forget_signatures(&mut self) {
        if let Self::ToolCall(call) = self {
            call.thought_signatures = None;
        }
    }

    /// `None` for an image or a tool's result, which no reply that Rota asks for has.
    pub fn from_library(part: ContentPart) -> Option<Self> {
        Some(match part {
            ContentPart::Text(text) => Self::Text(text),
            ContentPart::ThoughtSignature(text) => Self::ThoughtSignature(text),
            ContentPart::ReasoningContent(text) => Self::ReasoningContent(text),
            ContentPart::ToolCall(chat::ToolCall {
                call_id,
                fn_name,
                fn_arguments,
                thought_signatures,
            }) => Self::ToolCall(ToolCall {
                id: call_id,
                name: fn_name,
                input: fn_arguments,
                thought_signatures,
            }),
            ContentPart::Custom(CustomPart { model_iden, data }) => {
                let source = model_iden.and_then(|model| {
                    let (api, _) = APIS.iter().find(|(_, kind)| *kind == model.adapter_kind)?;
                    Some(Source { adapter_kind: *api, model_name: model.model_name.to_string() })
                });
                Self::Custom { source, data }
            }
            ContentPart::Binary(_) | ContentPart::ToolResponse(_) => return None,
        })
    }

    pub fn to_library(&self) -> ContentPart {
        match self.clone() {
            Self::Text(text) => ContentPart::Text(text),
            Self::ThoughtSignature(text) => ContentPart::ThoughtSignature(text),
            Self::ReasoningContent(text) => ContentPart::ReasoningContent(text),
            Self::ToolCall(ToolCall { id, name, input, thought_signatures }) => {
                ContentPart::ToolCall(chat::ToolCall {
                    call_id: id,
                    fn_name: name,
                    fn_arguments: input,
                    thought_signatures,
                })
            }
            Self::Custom { source, data } => {
                let model_iden = source.and_then(|source| {
                    let (_, kind) = APIS.iter().find(|(api, _)| *api == source.adapter_kind)?;
                    Some(ModelIden::new(*kind, source.model_name))
                });
                ContentPart::Custom(CustomPart { model_iden, data })
            }
        }
    }
}
