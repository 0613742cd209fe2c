//! The timeline and the bars of cost.

use std::collections::{BTreeMap, HashMap, HashSet};

use maud::{Markup, html};
use rota_core::Millis;
use rota_core::costs::Line;
use rota_core::text::{cost, duration, percent};

use crate::page::Page;

const DRAWN_LANES: usize = 120;
/// The style sheet has this many colours for roles.
const COLOURS: usize = 6;

impl Page<'_> {
    pub(crate) fn timeline(&self) -> Markup {
        let jobs = &self.run_view.jobs;
        if jobs.is_empty() {
            return html! { p.quiet { "No agent has started." } };
        }
        let axis =
            Axis::new(jobs.iter().map(|record| (record.started_at, record.last_seen_at)).collect());
        let place = |from, to| {
            format!("left:{:.2}%;width:{:.2}%", axis.share(from), axis.share(to) - axis.share(from))
        };
        let mut lanes: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        let mut firsts = HashMap::new();
        for (place, record) in jobs.iter().enumerate() {
            lanes.entry(*firsts.entry(&record.task).or_insert(place)).or_default().push(record);
        }
        let drawn =
            if self.wish.all.is_some() { lanes.len() } else { lanes.len().min(DRAWN_LANES) };
        html! {
            div.lanes {
                @for lane in lanes.values().take(drawn) {
                    a href=(self.link(&lane[0].task)) { (lane[0].task) }
                    div.lane {
                        @for (from, to) in &axis.waits { span.wait style=(place(*from, *to)) title={ "No agent worked for " (duration(to.abs_diff(*from))) } {} }
                        @for record in lane {
                            span class={ "bar " (self.colour(&record.role)) } title={ (record.role) ", " (duration(record.last_seen_at.abs_diff(record.started_at))) }
                                style=(place(record.started_at, record.last_seen_at)) { (record.role) }
                        }
                    }
                }
                span {} div.axis {
                    span { "0s" }
                    @if !axis.waits.is_empty() { span { "Hatched waits are drawn short: " (duration(axis.waits.iter().map(|(from, to)| to.abs_diff(*from)).sum())) " in all" } }
                    span { (duration(axis.end.abs_diff(axis.start))) }
                }
            }
            @if drawn < lanes.len() { p { a href={ (self.overview_link()) "?all=1" } { "Show all " (lanes.len()) " lanes" } } }
        }
    }

    pub(crate) fn costs(&self, by_role: &[Line]) -> Markup {
        let most = by_role.iter().map(|line| line.sum.cost_usd).fold(f64::MIN_POSITIVE, f64::max);
        html! {
            table.costs {
                tr { th { "Role" } th.wide {} th { "Cost" } th { "In" } th { "Out" } th { "Cached" } th { "Time" } }
                @for Line { key, sum } in by_role {
                    @let role = key.role.as_deref().unwrap_or_default();
                    tr {
                        td { (role) }
                        td { div class={ "amount " (self.colour(role)) } style=(format!("width:{}", percent(sum.cost_usd / most))) {} }
                        td { strong { (cost(sum.cost_usd, sum.has_unknown_cost)) } }
                        td { (sum.prompt_tokens()) } td { (sum.output_tokens) } td { (percent(sum.cache_hit_rate())) } td { (duration(sum.time_ms)) }
                    }
                }
            }
        }
    }

    /// Roles take the colours in the order of their first jobs.
    fn colour(&self, role: &str) -> String {
        let roles = self.run_view.jobs.iter().map(|record| record.role.as_str());
        let earlier: HashSet<&str> = roles.take_while(|other| *other != role).collect();
        format!("role-{}", earlier.len() % COLOURS)
    }
}

/// The time from the first job to the last, with long waits drawn short so that the work fills it.
struct Axis {
    start: Millis,
    end: Millis,
    waits: Vec<(Millis, Millis)>,
    /// How long each of those is drawn.
    short: Millis,
}

impl Axis {
    fn new(mut spans: Vec<(Millis, Millis)>) -> Self {
        spans.sort();
        let (start, mut end, mut waits) = (spans[0].0, spans[0].0, Vec::new());
        for (from, to) in spans {
            waits.extend((from > end).then_some((end, from)));
            end = end.max(to);
        }
        let work = end - start - waits.iter().map(|(from, to)| to - from).sum::<Millis>();
        waits.retain(|(from, to)| to - from > work / 2);
        Self { start, end, waits, short: work / 20 }
    }

    /// In percent of the width.
    fn share(&self, time: Millis) -> f64 {
        let drawn = |time: Millis| {
            let passed = self.waits.iter().filter(|(_, to)| *to <= time);
            time - self.start - passed.map(|(from, to)| to - from - self.short).sum::<Millis>()
        };
        100.0 * drawn(time) as f64 / drawn(self.end).max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_wait_leaves_the_width_to_the_work() {
        let axis = Axis::new(vec![(0, 1_000), (3_600_000, 3_601_000)]);
        assert_eq!(
            [1_000, 3_600_000, 3_601_000].map(|time| axis.share(time).round()),
            [48.0, 52.0, 100.0]
        );
    }
}
