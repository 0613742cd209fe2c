//! The task graph, the timeline and the bars of cost.

use std::collections::{BTreeMap, HashMap, HashSet};

use maud::{Markup, html};
use rota_core::costs::Line;
use rota_core::text::{cost, duration, headline, percent, words};
use rota_supervisor::TaskStatus;

use crate::page::Page;

/// More than this is no longer a picture.
const DRAWN_TASKS: usize = 120;
const NODE: (usize, usize) = (176, 54);
const GAP: (usize, usize) = (44, 14);
/// The style sheet has this many colours for roles.
const COLOURS: usize = 6;

impl Page<'_> {
    pub(crate) fn graph(&self) -> Markup {
        let tasks = &self.run_view.status.tasks;
        if tasks.len() > DRAWN_TASKS {
            return html! { p.quiet { (tasks.len()) " tasks are too many to draw." } };
        }
        let corners = corners(tasks);
        let (width, height) = corners.values().fold((0, 0), |(width, height), (x, y)| {
            (width.max(x + NODE.0 + 2), height.max(y + NODE.1 + 2))
        });
        html! {
            div.scroll { svg width=(width) height=(height) {
                @for task in tasks { @for before in &task.after {
                    @let ((x1, y1), (x2, y2)) = (corners[before.as_str()], corners[task.id.as_str()]);
                    @let (x1, y1, y2) = (x1 + NODE.0, y1 + NODE.1 / 2, y2 + NODE.1 / 2);
                    path.edge d=(format!("M{x1} {y1}H{}C{bend} {y1} {bend} {y2} {x2} {y2}m-6 -4l6 4l-6 4", x2 - GAP.0, bend = x2 - GAP.0 / 2)) {}
                } }
                @for task in tasks {
                    @let (x, y) = corners[task.id.as_str()];
                    a href=(self.link(&task.id)) { g class={ "node " (task.state) } transform={ "translate(" (x) " " (y) ")" } {
                        title { (task.id) ", " (task.role) }
                        rect width=(NODE.0) height=(NODE.1) rx="8" {}
                        text.name x="12" y="22" { (headline(&task.id, 19)) }
                        text.state x="12" y="41" { (words(task.state)) }
                        text.cost x=(NODE.0 - 12) y="41" { (cost(task.cost_usd, task.has_unknown_cost)) }
                    } }
                }
            } }
        }
    }

    pub(crate) fn timeline(&self) -> Markup {
        let jobs = &self.run_view.jobs;
        let Some(start) = jobs.first().map(|record| record.started_at) else {
            return html! { p.quiet { "No agent has started." } };
        };
        let end = jobs.iter().map(|record| record.last_seen_at).max().unwrap_or(start);
        let share = |millis: u64| 100.0 * millis as f64 / end.abs_diff(start).max(1) as f64;
        let mut lanes: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        let mut firsts = HashMap::new();
        for (place, record) in jobs.iter().enumerate() {
            lanes.entry(*firsts.entry(&record.task).or_insert(place)).or_default().push(record);
        }
        html! {
            div.lanes {
                @for lane in lanes.values().take(DRAWN_TASKS) {
                    a href=(self.link(&lane[0].task)) { (lane[0].task) }
                    div.lane { @for record in lane {
                        @let time = record.last_seen_at.abs_diff(record.started_at);
                        span class={ "bar " (self.colour(&record.role)) } title={ (record.role) ", " (duration(time)) }
                            style=(format!("left:{:.2}%;width:{:.2}%", share(record.started_at.abs_diff(start)), share(time))) { (record.role) }
                    } }
                }
                span {} div.axis { span { "0s" } span { (duration(end.abs_diff(start) / 2)) } span { (duration(end.abs_diff(start))) } }
            }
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

/// Each task stands one column to the right of the last that it comes after.
fn corners(tasks: &[TaskStatus]) -> HashMap<&str, (usize, usize)> {
    let mut columns: HashMap<&str, usize> =
        tasks.iter().map(|task| (task.id.as_str(), 0)).collect();
    for task in tasks.iter().cycle().take(tasks.len() * tasks.len()) {
        let column = task.after.iter().map(|before| columns[before.as_str()] + 1).max();
        columns.insert(&task.id, column.unwrap_or(0));
    }
    let mut heights = vec![0; tasks.len()];
    let corner = |task: &'_ TaskStatus, heights: &mut [usize]| {
        let column = columns[task.id.as_str()];
        heights[column] += 1;
        (1 + column * (NODE.0 + GAP.0), 1 + (heights[column] - 1) * (NODE.1 + GAP.1))
    };
    tasks.iter().map(|task| (task.id.as_str(), corner(task, &mut heights))).collect()
}
