//! Every project's runs, with those that need the person first, and the form that starts one.

use std::path::Path;

use maud::{Markup, html};
use rota_core::board::RunState;
use rota_core::text::{headline, usd};
use rota_supervisor::live::local_time;
use rota_supervisor::{Fate, Home, Result};

use crate::page::{Frame, Wish, badge, project_name};

/// Of the runs that are over, only the latest are listed at first.
const LISTED_RUNS: usize = 50;
const GROUPS: [&str; 4] = ["Needs you", "At work", "Ready to take", "Over"];
const SHELF_LIFE_MS: u128 = 5_000;

pub fn render(home: &Home, token: &str, here: &Path, wish: &Wish) -> Result<String> {
    let runs = home.store.runs(None, u32::MAX)?;
    let mut groups: [Vec<Markup>; 4] = Default::default();
    for stored in &runs {
        let (run, fate) = (&stored.run, home.known_fate(&stored.run));
        let is_moving = run.state == RunState::Running || run.wakes_at.is_some();
        let is_cut_off = is_moving && !home.is_supervised(&run.id);
        let (group, state) = match fate {
            Some(Fate::Merged) => (3, "merged".to_owned()),
            Some(Fate::Discarded) => (3, "discarded".to_owned()),
            None if is_cut_off => (0, RunState::Stopped.to_string()),
            None if is_moving => (1, run.state.to_string()),
            None if run.state != RunState::Done => (0, run.state.to_string()),
            None => (if run.tip == run.base { 3 } else { 2 }, run.state.to_string()),
        };
        let reason = if is_cut_off {
            Some("its supervisor is gone")
        } else {
            run.reason.as_deref().filter(|_| fate.is_none())
        };
        groups[group].push(html! {
            a.run id={ "run-" (run.id) } href={ "run/" (run.id) "/" } {
                b { (run.title) } (badge(state))
                small {
                    span title=(stored.project) { (project_name(&stored.project)) } " · " (local_time(run.started_at, "%b %-d, %H:%M")) " · " (usd(run.cost_usd))
                    @if let Some(reason) = reason { " · " (headline(reason, 200)) }
                }
            }
        });
    }
    let left_out = if wish.all.is_some() { 0 } else { groups[3].len().saturating_sub(LISTED_RUNS) };
    groups[3].truncate(groups[3].len() - left_out);
    let projects: std::collections::BTreeSet<&String> =
        runs.iter().map(|stored| &stored.project).collect();
    let body = html! {
        header { a.brand href="./" { "Rota" } h1 { "All runs" } }
        main.home {
            @for (place, (name, runs)) in GROUPS.iter().zip(&groups).enumerate().filter(|(_, (_, runs))| !runs.is_empty()) {
                section.urgent[place == 0] id={ "group-" (place) } { h2 { (name) } @for run in runs { (run) } }
            }
            @if left_out > 0 { p { a href="?all=1" { "Show " (left_out) " older runs" } } }
            section #start {
                h2 { "Start a run" }
                form action="start" {
                    textarea #goal name="text" rows="3" required placeholder="What do you want done?" aria-label="The goal" {}
                    div.controls {
                        label.wide { "Project " input #project name="project" list="projects" required value=(here.display()); }
                        datalist #projects { @for project in projects { option value=(project) {} } }
                        label { "Budget " input #budget type="number" name="budget" step="any" min="0" placeholder="USD"; }
                        label { input #solo type="checkbox" name="solo"; " One builder" }
                        label { input #yes type="checkbox" name="yes"; " Approve its plan" }
                        button.primary { "Start" }
                    }
                }
            }
        }
    };
    Ok(Frame {
        title: "All runs",
        needs: groups[0].len(),
        token: Some(token),
        run: "",
        shelf_life_ms: SHELF_LIFE_MS,
    }
    .around(&body))
}
