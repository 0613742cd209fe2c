//! One task: its brief and report, its checks, its reviewed diff and its transcript.

use maud::{Markup, html};
use rota_core::board::{Task, TaskKind};
use rota_core::event::{Event, Kind};
use rota_core::job::{Activity, CheckResult};
use rota_core::report::{Report, Verdict};
use rota_core::text::{cost, duration};
use rota_supervisor::Result;

use crate::diff::{self, Remark};
use crate::page::{Page, badge};

impl Page<'_> {
    pub(crate) fn task(&self, place: usize) -> Result<Markup> {
        let board = &self.run_view.board;
        let task = &board.tasks()[place];
        let shown = &self.run_view.status.tasks[place];
        let activity = &self.run_view.activities[place];
        let id = task.id();
        let patch = self.home.patch(board, task)?;
        let events = self.home.transcript(&board.run().id, id)?;
        let is_plan = self.run_view.plan(task).is_some();
        Ok(html! {
            section.urgent[task.hold().is_some()] id={ "task-" (id) } data-part {
                h2.name { (id) " " (badge(shown.state)) small { (shown.role) " · " (cost(shown.cost_usd, shown.has_unknown_cost)) } }
                @if !shown.note.is_empty() { p.text { (shown.note) } }
                dl.plan {
                    dt.quiet { "Brief" } dd.text { (task.spec.brief) }
                    @if let Some(claim) = task.claim().filter(|_| !is_plan) { dt.quiet { "Report" } dd.text { (claim) } }
                }
                (self.plan(task))
                (self.controls(task))
            }
            div id={ "verdicts-" (id) } data-part { @if !task.checks().is_empty() || !task.reviews.is_empty() { (verdicts(task)) } }
            div id={ "diff-" (id) } data-part { (diff::render(&patch, &board.run().folder, remarks(task), self.is_live().then_some(id))) }
            section id={ "transcript-" (id) } data-part {
                h2 { "Transcript" small { (duration(activity.time_ms)) " of agents' time" } }
                ol.transcript { @for (number, event) in events.iter().enumerate() { (entry(&format!("event-{id}-{number}"), event)) } }
            }
        })
    }
}

fn verdicts(task: &Task) -> Markup {
    html! {
        section {
            h2 { "Checks and reviews" }
            @for (number, run) in task.checks().iter().enumerate() {
                @let is_red = !matches!(run.result, CheckResult::Passed | CheckResult::Flaky);
                details id={ "check-" (task.id()) "-" (number) } open[is_red] {
                    summary { span.badge.failed[is_red].done[!is_red] { (run.result) } " " code { (run.command) } }
                    pre { (run.output) }
                }
            }
            @for round in &task.reviews {
                @let is_approval = round.review.verdict == Verdict::Approve;
                p.text { span.badge.done[is_approval].needs_you[!is_approval] { (round.review.verdict) } " " strong { (round.reviewer) } " " (round.review.summary) }
            }
        }
    }
}

fn remarks(task: &Task) -> Vec<Remark<'_>> {
    let is_acceptance = task.kind == TaskKind::Acceptance;
    let mut remarks = Vec::new();
    for round in &task.reviews {
        let is_outdated =
            !is_acceptance && task.work().is_some_and(|work| work.commit != round.commit);
        for finding in &round.review.findings {
            remarks.push(Remark { by: &round.reviewer, finding, is_outdated });
        }
    }
    // The review of a whole run is a report too, and is among the rounds already.
    if !is_acceptance {
        for finding in task.report().into_iter().flat_map(Report::findings) {
            remarks.push(Remark { by: &task.spec.role, finding, is_outdated: false });
        }
    }
    remarks
}

fn entry(id: &str, event: &Event) -> Markup {
    let class = match event.kind {
        Kind::Activity(Activity::Called { .. }) => "call",
        Kind::Activity(Activity::Refused { .. }) | Kind::SentBack { .. } => "setback",
        Kind::Activity(Activity::Told { .. }) | Kind::Usage { .. } => "quiet",
        Kind::Activity(_) => "",
        _ => "milestone",
    };
    html! {
        li class=(class) {
            time { (rota_supervisor::live::local_time(event.at, "%H:%M:%S")) }
            @if let Some(body) = event.kind.body() {
                details id=(id) { summary { (event.kind) } pre { (body) } }
            } @else {
                span { (event.kind) }
            }
        }
    }
}
