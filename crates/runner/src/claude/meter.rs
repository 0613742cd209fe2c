//! Works out the tokens of each model reply from Claude Code's events.

use std::collections::BTreeMap;

use rota_core::price::Tokens;

use super::protocol::{ModelUsage, Reply, Usage};

/// A model's name, and tokens to book to it.
pub type Bill = (String, Tokens);

#[derive(Default)]
pub struct Meter {
    /// The reply that is streaming.
    open: Option<Bill>,
    latest_id: String,
    /// What has been billed since the last turn ended.
    billed: BTreeMap<String, Tokens>,
}

impl Meter {
    pub fn is_streaming(&self) -> bool {
        self.open.is_some()
    }

    /// Whether this is the reply that was last started. A reply that was not streamed is new. Claude
    /// Code repeats what it had of a broken one, with `msg_cut_` before its id.
    pub fn knows(&self, reply: &Reply) -> bool {
        self.latest_id == reply.id.trim_start_matches("msg_cut_")
    }

    pub fn start(&mut self, reply: &Reply) {
        self.latest_id.clone_from(&reply.id);
        self.open = Some((reply.model.clone(), reply.usage.tokens()));
    }

    /// Updates the streaming reply. Counts are cumulative, and a later total of cache writes may
    /// include the one-hour writes without listing them.
    pub fn update(&mut self, usage: &Usage) {
        if let Some((_, tokens)) = &mut self.open {
            let mut later = usage.tokens();
            if later.cache_write_1h == 0 {
                later.cache_write = later.cache_write.saturating_sub(tokens.cache_write_1h);
            }
            *tokens = tokens.zip(later, u64::max);
        }
    }

    /// Ends the streaming reply, whether it is whole or was cut off.
    pub fn close(&mut self) -> Option<Bill> {
        let (model, tokens) = self.open.take()?;
        // A turn's totals do not tell the lifetimes of cache writes apart.
        let cache_write = tokens.cache_write + tokens.cache_write_1h;
        let billed = self.billed.entry(model.clone()).or_default();
        *billed =
            billed.zip(Tokens { cache_write, cache_write_1h: 0, ..tokens }, u64::saturating_add);
        Some((model, tokens))
    }

    /// What a turn's totals show beyond its replies: compaction, and the calls that tools make.
    pub fn remainder(&mut self, totals: &BTreeMap<String, ModelUsage>) -> Vec<Bill> {
        // The totals may spell a model's name otherwise than its replies did.
        let mut billed = std::mem::take(&mut self.billed);
        let unbilled = |(model, usage): (&String, &ModelUsage)| {
            let billed = billed.remove(model).unwrap_or_default();
            (model.clone(), usage.tokens().zip(billed, u64::saturating_sub))
        };
        let mut totals: Vec<Bill> = totals.iter().map(unbilled).collect();
        let add = |sum: Tokens, tokens| sum.zip(tokens, u64::saturating_add);
        let mut unmatched = billed.into_values().fold(Tokens::default(), add);
        totals.sort_by_key(|(_, total)| std::cmp::Reverse(total.prompt()));
        for (_, total) in &mut totals {
            let rest = total.zip(unmatched, u64::saturating_sub);
            unmatched = unmatched.zip(*total, u64::saturating_sub);
            *total = rest;
        }
        totals.retain(|(_, rest)| *rest != Tokens::default());
        totals
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_reply_is_billed_once_and_side_calls_are_added() {
        let mut meter = Meter::default();
        let usage = json!({ "input_tokens": 10, "output_tokens": 1, "cache_creation_input_tokens": 7, "cache_creation": { "ephemeral_1h_input_tokens": 7 } });
        meter.start(&from_value(json!({ "id": "a", "model": "opus", "usage": usage })).unwrap());
        meter.update(&from_value(json!({ "output_tokens": 50, "input_tokens": null, "cache_creation_input_tokens": 7 })).unwrap());
        let reply = Tokens { input: 10, output: 50, cache_write_1h: 7, ..Tokens::default() };
        assert_eq!(meter.close(), Some(("opus".into(), reply)));
        let cut = json!({ "id": "msg_cut_a", "model": "opus", "usage": usage });
        assert!(meter.knows(&from_value(cut).unwrap()));

        let totals = json!({
            "opus[1m]": { "inputTokens": 10, "outputTokens": 50, "cacheCreationInputTokens": 7 },
            "haiku": { "inputTokens": 3 },
        });
        assert_eq!(
            meter.remainder(&from_value(totals).unwrap()),
            [("haiku".into(), Tokens { input: 3, ..Tokens::default() })]
        );
    }
}
