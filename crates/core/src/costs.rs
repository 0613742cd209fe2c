//! Sums of the ledger, and changes in where the money goes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

/// A role's share must grow by this much, and by half, to count as a jump.
const LEAST_JUMP: f64 = 0.15;

/// What a line is about. A part that it sums over is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Key {
    pub run: Option<String>,
    pub task: Option<String>,
    pub role: Option<String>,
    pub model: Option<String>,
    pub day: Option<String>,
    pub week: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Sum {
    pub replies: u64,
    /// Without what was read from or written to the cache.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    /// Agents' time, added up.
    pub time_ms: u64,
    /// Reports that were sent back for citing what is not there.
    pub rejected_evidence: u64,
    pub cost_usd: f64,
    /// Some reply could not be priced, so it cost more than `cost_usd`.
    pub has_unknown_cost: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Line {
    #[serde(flatten)]
    pub key: Key,
    #[serde(flatten)]
    pub sum: Sum,
}

impl Sum {
    pub fn prompt_tokens(&self) -> u64 {
        self.input_tokens + self.cache_read_tokens + self.cache_write_tokens
    }

    pub fn cache_hit_rate(&self) -> f64 {
        self.cache_read_tokens as f64 / self.prompt_tokens().max(1) as f64
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            replies: self.replies + other.replies,
            input_tokens: self.input_tokens + other.input_tokens,
            output_tokens: self.output_tokens + other.output_tokens,
            cache_read_tokens: self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens: self.cache_write_tokens + other.cache_write_tokens,
            time_ms: self.time_ms + other.time_ms,
            rejected_evidence: self.rejected_evidence + other.rejected_evidence,
            cost_usd: self.cost_usd + other.cost_usd,
            has_unknown_cost: self.has_unknown_cost || other.has_unknown_cost,
        }
    }
}

/// Adds up the lines that `by` gives the same key, in the order of their first.
pub fn group(lines: Vec<Line>, by: impl Fn(Key) -> Key) -> Vec<Line> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for Line { key, sum } in lines {
        let place = *places.entry(by(key)).or_insert_with_key(|key: &Key| {
            groups.push(Line { key: key.clone(), sum: Sum::default() });
            groups.len() - 1
        });
        groups[place].sum = groups[place].sum.plus(sum);
    }
    groups
}

/// What one version of a role's prompt cost on one day.
#[derive(Clone, Debug)]
pub struct RoleDay {
    pub day: String,
    pub role: String,
    pub prompt: String,
    pub cost_usd: f64,
}

/// A role that takes a much larger share of the money than it did.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Jump {
    pub role: String,
    pub share: f64,
    pub earlier_share: f64,
    pub prompt_changed: bool,
}

/// Compares the days after `last_earlier_day` with the rest.
pub fn jumps(days: &[RoleDay], last_earlier_day: &str) -> Vec<Jump> {
    let shares = |is_recent: bool| {
        let days = days
            .iter()
            .filter(|day| (*day.day > *last_earlier_day) == is_recent && day.cost_usd > 0.0);
        let total: f64 = days.clone().map(|day| day.cost_usd).sum();
        let mut roles: BTreeMap<&str, (f64, BTreeSet<&str>)> = BTreeMap::new();
        for day in days {
            let (share, prompts) = roles.entry(&day.role).or_default();
            *share += day.cost_usd / total;
            prompts.insert(&day.prompt);
        }
        roles
    };
    let earlier = shares(false);
    let jump = |(role, (share, prompts)): (&str, (f64, BTreeSet<&str>))| {
        let (earlier_share, earlier_prompts) = earlier.get(role)?;
        (share >= (earlier_share + LEAST_JUMP).max(earlier_share * 1.5)).then(|| Jump {
            role: role.to_owned(),
            share,
            earlier_share: *earlier_share,
            prompt_changed: !prompts.is_subset(earlier_prompts),
        })
    };
    shares(true).into_iter().filter_map(jump).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_says_whether_the_prompt_changed() {
        let found = |prompt, cost_usd| {
            let days = [
                ("01", "a", "x", 1.0),
                ("02", "b", "y", 4.0),
                ("08", "a", prompt, cost_usd),
                ("09", "b", "y", 4.0),
            ];
            let days = days.map(|(day, role, prompt, cost_usd)| RoleDay {
                day: day.into(),
                role: role.into(),
                prompt: String::from(prompt),
                cost_usd,
            });
            jumps(&days, "02")
        };
        let jump = |prompt_changed| {
            [Jump { role: "a".into(), share: 0.5, earlier_share: 0.2, prompt_changed }]
        };
        assert_eq!(found("x", 4.0), jump(false));
        assert_eq!(found("new", 4.0), jump(true));
        assert_eq!(found("new", 1.5), []);
    }
}
