//! What Rota reads from a stream's own frames, because the client library passes over it.

use serde_json::Value;

use super::content::Part;
use super::meter::Meter;

/// The fields of a reasoning block that are streamed in pieces.
const PIECEWISE: [&str; 2] = ["text", "summary"];

#[derive(Debug, Default)]
pub struct Frames {
    pub meter: Meter,
    /// OpenRouter's `reasoning_details`, which must go back with the reply.
    reasoning: Vec<Value>,
    /// DeepSeek and Kimi want this field back. Mistral and Groq have others, and would refuse it.
    reasoning_content: String,
    /// An error within the stream, whose HTTP status was 200.
    pub error: Value,
    /// The library drops such a call.
    pub has_call_without_index: bool,
}

impl Frames {
    pub fn read(&mut self, frame: &Value) {
        if let Some(error) = [&frame["error"], &frame["response"]["error"]]
            .into_iter()
            .find(|error| error.is_object())
        {
            self.error = error.clone();
            return;
        }
        self.meter.read(frame);
        let delta = &frame["choices"][0]["delta"];
        let list = |name: &str| delta[name].as_array().into_iter().flatten();
        self.reasoning_content += delta["reasoning_content"].as_str().unwrap_or_default();
        self.has_call_without_index |= list("tool_calls").any(|call| call["index"].is_null());
        list("reasoning_details").for_each(|piece| self.add_reasoning(piece));
    }

    /// A signature is over a whole block, so the pieces of one are joined.
    fn add_reasoning(&mut self, piece: &Value) {
        let has_text = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
        let goes_on = |block: &&mut Value| {
            let is_next = has_text(&block["signature"]) && has_text(&piece["text"]);
            block["type"] == piece["type"] && block["data"].is_null() && !is_next
        };
        let Some(block) = self.reasoning.last_mut().filter(goes_on) else {
            self.reasoning.extend(piece.is_object().then(|| piece.clone()));
            return;
        };
        for (name, value) in piece.as_object().into_iter().flatten() {
            match (&mut block[name], value) {
                (Value::String(text), Value::String(more))
                    if PIECEWISE.contains(&name.as_str()) =>
                {
                    text.push_str(more)
                }
                (field, _) if has_text(field) => {}
                (field, value) => *field = value.clone(),
            }
        }
    }

    pub fn take_reasoning(&mut self) -> Vec<Part> {
        let text =
            Some(std::mem::take(&mut self.reasoning_content)).filter(|text| !text.is_empty());
        let blocks = self.reasoning.drain(..).map(|data| Part::Custom { source: None, data });
        blocks.chain(text.map(Part::ReasoningContent)).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_pieces_of_a_reasoning_block_are_joined_and_blocks_are_kept_apart() {
        let text = |text: &str, signature: Value| json!({ "type": "reasoning.text", "index": 0, "text": text, "signature": signature });
        let sealed = json!({ "type": "reasoning.encrypted", "index": 0, "data": "x" });
        let mut frames = Frames::default();
        for piece in [
            text("One ", Value::Null),
            text("two.", Value::Null),
            text("", json!("signed")),
            text("Next.", Value::Null),
            sealed.clone(),
            sealed.clone(),
        ] {
            frames.read(&json!({ "choices": [{ "delta": { "reasoning_details": [piece] } }] }));
        }
        assert_eq!(
            frames.reasoning,
            [text("One two.", json!("signed")), text("Next.", Value::Null), sealed.clone(), sealed]
        );
    }
}
