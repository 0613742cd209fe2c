//! What tokens cost.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use genai_prices::{PriceRequest, Usage, UsageKey};
use serde::{Deserialize, Serialize};

use crate::Millis;

/// The tokens of one model reply. `input` leaves out what was read from or written to the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub cache_write_1h: u64,
    pub web_searches: u64,
}

impl Tokens {
    pub fn prompt(&self) -> u64 {
        self.input + self.cache_read + self.cache_write + self.cache_write_1h
    }

    /// Combines each count with the same count of `other`.
    pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            input: combine(self.input, other.input),
            output: combine(self.output, other.output),
            cache_read: combine(self.cache_read, other.cache_read),
            cache_write: combine(self.cache_write, other.cache_write),
            cache_write_1h: combine(self.cache_write_1h, other.cache_write_1h),
            web_searches: combine(self.web_searches, other.web_searches),
        }
    }
}

/// USD per million tokens. A cache rate that is left out follows from `input`, as Anthropic's do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rates {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub cache_write_1h: Option<f64>,
}

impl Rates {
    pub const fn new(input: f64, output: f64, cache_read: f64) -> Self {
        Self {
            input,
            output,
            cache_read: Some(cache_read),
            cache_write: None,
            cache_write_1h: None,
        }
    }

    fn cost(&self, tokens: &Tokens) -> f64 {
        let parts = [
            (tokens.input, self.input),
            (tokens.output, self.output),
            (tokens.cache_read, self.cache_read.unwrap_or(self.input * 0.1)),
            (tokens.cache_write, self.cache_write.unwrap_or(self.input * 1.25)),
            (tokens.cache_write_1h, self.cache_write_1h.unwrap_or(self.input * 2.0)),
        ];
        parts.iter().map(|(count, rate)| *count as f64 * rate).sum::<f64>() / 1e6
    }
}

const FABLE: Rates = Rates::new(8.0, 40.0, 0.20);
const HAIKU_LONG_PROMPT: u64 = 100_000;
const WEB_SEARCH_USD: f64 = 0.01;

/// Claude Code's aliases, and the models they stand for.
const ALIASES: [(&[&str], &str); 4] = [
    (&["fable"], "claude-fable-5-2"),
    (&["opus", "default", "best", "inherit"], "claude-opus-5-6"),
    (&["sonnet", "opusplan"], "claude-sonnet-5-6"),
    (&["haiku"], "claude-haiku-5-5"),
];

/// The config's prices. They outrank Rota's for new models, which outrank `genai-prices`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prices(pub BTreeMap<String, Rates>);

impl Prices {
    /// In USD. An unknown model costs as much as the dearest current one, so that caps still hold.
    pub fn cost(&self, model: &str, tokens: &Tokens, at: Millis) -> f64 {
        let name = model.trim_end_matches("[1m]");
        let id = model_id(name);
        let configured = self.0.get(name).or_else(|| self.0.get(id)).copied();
        let cost = match configured.or_else(|| newest(id, tokens)) {
            Some(rates) => rates.cost(tokens),
            None => from_table(id, tokens, at).unwrap_or_else(|| FABLE.cost(tokens)),
        };
        cost + tokens.web_searches as f64 * WEB_SEARCH_USD
    }
}

/// The model that one of Claude Code's aliases stands for; any other name as it is.
pub fn model_id(name: &str) -> &str {
    ALIASES.iter().find(|(aliases, _)| aliases.contains(&name)).map_or(name, |(_, id)| id)
}

/// How the cost of some tokens is known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cost {
    /// By the model's prices.
    Listed,
    /// The cost in USD, as the agent states it.
    Stated(f64),
    /// By the model's prices, for tokens that may be only a part of what was used.
    AtLeastListed,
    Unknown,
}

/// The rates of the newest models. Ids match in part, since clouds add a region and a version.
fn newest(id: &str, tokens: &Tokens) -> Option<Rates> {
    let haiku = if tokens.prompt() > HAIKU_LONG_PROMPT {
        Rates::new(0.50, 2.50, 0.05)
    } else {
        Rates::new(0.10, 0.50, 0.01)
    };
    let rates = [FABLE, Rates::new(4.0, 20.0, 0.20), Rates::new(2.0, 10.0, 0.10), haiku];
    ALIASES.iter().zip(rates).find(|((_, known), _)| id.contains(known)).map(|(_, rates)| rates)
}

fn from_table(id: &str, tokens: &Tokens, at: Millis) -> Option<f64> {
    let usage = Usage::from([
        (UsageKey::INPUT_TOKENS, tokens.prompt() as f64),
        (UsageKey::OUTPUT_TOKENS, tokens.output as f64),
        (UsageKey::CACHE_READ_TOKENS, tokens.cache_read as f64),
        (UsageKey::CACHE_WRITE_TOKENS, (tokens.cache_write + tokens.cache_write_1h) as f64),
        (UsageKey::CACHE_WRITE_1H_TOKENS, tokens.cache_write_1h as f64),
    ]);
    let at = UNIX_EPOCH + Duration::from_millis(at.unsigned_abs());
    let request = PriceRequest::new(id, &usage).with_timestamp(at);
    // A name of the form `vendor/model` is a gateway's.
    let of_gateway = id
        .contains('/')
        .then(|| genai_prices::calculate(&request.clone().with_provider_id("openrouter")).ok());
    let price = of_gateway.flatten().or_else(|| genai_prices::calculate(&request).ok())?;
    (price.total_price > 0.0).then_some(price.total_price)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Millis = 1_798_761_600_000;

    /// The price of a million tokens of each kind, from ten thousand.
    fn rates(prices: &Prices, model: &str) -> [f64; 5] {
        let none = Tokens::default();
        let n = 10_000;
        [
            Tokens { input: n, ..none },
            Tokens { output: n, ..none },
            Tokens { cache_write: n, ..none },
            Tokens { cache_write_1h: n, ..none },
            Tokens { cache_read: n, ..none },
        ]
        .map(|tokens| (prices.cost(model, &tokens, NOW) * 1e5).round() / 1e3)
    }

    #[test]
    fn current_and_older_models_have_their_list_prices() {
        let prices = Prices::default();
        assert_eq!(rates(&prices, "claude-fable-5-2"), [8.0, 40.0, 10.0, 16.0, 0.2]);
        assert_eq!(rates(&prices, "claude-opus-5-6[1m]"), [4.0, 20.0, 5.0, 8.0, 0.2]);
        assert_eq!(rates(&prices, "sonnet"), [2.0, 10.0, 2.5, 4.0, 0.1]);
        assert_eq!(rates(&prices, "claude-haiku-5-5"), [0.1, 0.5, 0.125, 0.2, 0.01]);
        assert_eq!(rates(&prices, "claude-sonnet-4-20250514"), [3.0, 15.0, 3.75, 6.0, 0.3]);
    }

    #[test]
    fn a_long_haiku_prompt_costs_more() {
        let tokens = Tokens { input: 1_000_000, ..Tokens::default() };
        assert_eq!(Prices::default().cost("haiku", &tokens, NOW), 0.5);
    }

    #[test]
    fn an_unknown_model_is_never_free_and_config_wins() {
        let mut prices = Prices::default();
        assert_eq!(rates(&prices, "Teapot Large 2"), rates(&prices, "fable"));
        prices.0.insert("claude-sonnet-5-6".into(), Rates::new(1.0, 3.0, 0.5));
        assert_eq!(rates(&prices, "sonnet"), [1.0, 3.0, 1.25, 2.0, 0.5]);
    }
}
