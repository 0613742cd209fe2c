//! Reads what a reply costs from its stream's own frames, so that a stream which breaks is billed too.

use rota_core::price::Tokens;
use serde_json::Value;

use super::history::BYTES_PER_TOKEN;

/// Where a frame has its usage: in most APIs and gateways, Anthropic's first frame, the Responses
/// API, Groq, Kimi and Gemini.
const PLACES: [&str; 6] = [
    "/usage",
    "/message/usage",
    "/response/usage",
    "/x_groq/usage",
    "/choices/0/usage",
    "/usageMetadata",
];
/// Where a frame has a piece of the reply.
const PIECES: [&str; 9] = [
    "/delta",
    "/candidates/0/content/parts/0/text",
    "/delta/text",
    "/delta/thinking",
    "/delta/partial_json",
    "/choices/0/delta/content",
    "/choices/0/delta/reasoning_content",
    "/choices/0/delta/reasoning",
    "/choices/0/delta/tool_calls/0/function/arguments",
];

#[derive(Debug, Default)]
pub struct Meter {
    announced: Tokens,
    /// The provider's own figure.
    pub cost_usd: Option<f64>,
    streamed_bytes: u64,
    /// The model has taken the request, and may have reasoned unseen.
    has_begun: bool,
}

impl Meter {
    pub fn read(&mut self, frame: &Value) {
        self.has_begun = true;
        let pieces = PIECES.iter().filter_map(|place| frame.pointer(place)?.as_str());
        self.streamed_bytes += pieces.map(|piece| piece.len() as u64).sum::<u64>();
        for usage in PLACES.iter().filter_map(|place| frame.pointer(place)) {
            // A later frame gives totals, and may leave out what an earlier one gave.
            self.announced = self.announced.zip(tokens(usage), u64::max);
            let upstream = usage["cost_details"]["upstream_inference_cost"]
                .as_f64()
                .filter(|_| usage["is_byok"] == true);
            let cost = usage["cost"].as_f64().map(|cost| cost + upstream.unwrap_or(0.0));
            // OpenRouter has free models. Other gateways give 0 for a model whose price they do not know.
            let is_open_router = usage["is_byok"].is_boolean();
            self.cost_usd = cost.filter(|cost| *cost > 0.0 || is_open_router).or(self.cost_usd);
        }
    }

    /// Notes that the model has taken the request. Returns whether a frame had shown that already.
    pub fn begin(&mut self) -> bool {
        std::mem::replace(&mut self.has_begun, true)
    }

    pub fn has_usage(&self) -> bool {
        self.announced != Tokens::default()
    }

    /// What was announced, with a guess for the rest. `None` if the request came to nothing.
    pub fn tokens(&self, request_bytes: u64, is_whole: bool) -> Option<Tokens> {
        let streamed = self.streamed_bytes.div_ceil(BYTES_PER_TOKEN);
        match (self.has_usage(), is_whole) {
            (true, true) => Some(self.announced),
            (true, false) => {
                Some(Tokens { output: self.announced.output.max(streamed), ..self.announced })
            }
            (false, false) if !self.has_begun => None,
            (false, _) => Some(Tokens {
                input: request_bytes / BYTES_PER_TOKEN,
                output: streamed,
                ..Tokens::default()
            }),
        }
    }
}

fn tokens(usage: &Value) -> Tokens {
    let first = |places: &[&str]| {
        places.iter().filter_map(|place| usage.pointer(place)?.as_u64()).max().unwrap_or(0)
    };
    // Only Anthropic's count of the input leaves the cache out.
    let cached_within = first(&[
        "/prompt_tokens_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
        "/prompt_cache_hit_tokens",
        "/cached_tokens",
        "/cachedContentTokenCount",
    ]);
    let written_within = first(&[
        "/prompt_tokens_details/cache_write_tokens",
        "/prompt_tokens_details/cache_creation_tokens",
        "/input_tokens_details/cache_write_tokens",
    ]);
    let cache_read = cached_within.max(first(&["/cache_read_input_tokens"]));
    let written = written_within.max(first(&["/cache_creation_input_tokens"]));
    let cache_write_1h = first(&["/cache_creation/ephemeral_1h_input_tokens"]);
    let input = match usage["prompt_tokens"].as_u64().or(usage["promptTokenCount"].as_u64()) {
        Some(all) => all.saturating_sub(cache_read + written),
        None => first(&["/input_tokens"]).saturating_sub(cached_within + written_within),
    };
    // Some providers count reasoning only in the total.
    let rest_of_total =
        first(&["/total_tokens", "/totalTokenCount"]).saturating_sub(input + cache_read + written);
    let output = first(&["/output_tokens", "/completion_tokens"]).max(rest_of_total);
    Tokens {
        input,
        output,
        cache_read,
        cache_write: written.saturating_sub(cache_write_1h),
        cache_write_1h,
        web_searches: 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn usage_is_read_in_each_shape() {
        let openai = json!({ "prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": { "cached_tokens": 60 } });
        let streams = [
            vec![
                json!({ "message": { "usage": { "input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1 } } }),
                json!({ "usage": { "output_tokens": 7 } }),
            ],
            vec![
                json!({ "usage": null }),
                json!({ "choices": [{ "delta": {} }], "usage": openai }),
            ],
            vec![json!({ "choices": [{ "usage": openai }] })],
            vec![
                json!({ "usageMetadata": { "promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 2, "thoughtsTokenCount": 5, "totalTokenCount": 107 } }),
            ],
            vec![json!({ "x_groq": { "usage": openai } })],
            vec![
                json!({ "usage": { "prompt_tokens": 100, "completion_tokens": 2, "total_tokens": 107, "prompt_cache_hit_tokens": 60 } }),
            ],
            vec![
                json!({ "response": { "usage": { "input_tokens": 100, "output_tokens": 7, "input_tokens_details": { "cached_tokens": 60 } } } }),
            ],
        ];
        for frames in streams {
            let mut meter = Meter::default();
            frames.iter().for_each(|frame| meter.read(frame));
            assert_eq!(
                meter.tokens(0, true),
                Some(Tokens { input: 40, cache_read: 60, output: 7, ..Tokens::default() }),
                "{frames:?}"
            );
        }
    }

    #[test]
    fn with_no_usage_it_is_guessed_and_a_providers_cost_is_taken() {
        let mut meter = Meter::default();
        assert_eq!(meter.tokens(300, false), None);
        meter.read(&json!({ "choices": [{ "delta": { "content": "123456" } }] }));
        assert_eq!(
            meter.tokens(300, true),
            Some(Tokens { input: 100, output: 2, ..Tokens::default() })
        );
        meter.read(&json!({ "usage": { "cost": 0.25 } }));
        meter.read(&json!({ "usage": { "cost": 0 } }));
        assert_eq!(meter.cost_usd, Some(0.25));
        meter.read(&json!({ "usage": { "cost": 0, "is_byok": false } }));
        assert_eq!(meter.cost_usd, Some(0.0));
    }
}
