//! One task: its brief and report, its checks, its reviewed diff and its transcript.

use maud::{Markup, html};
use rota_core::board::Task;
use rota_core::event::{Event, Kind};
use rota_core::job::{Activity, CheckRun};
use rota_core::report::Verdict;
use rota_core::text::{cost, duration};
use rota_supervisor::Result;

use crate::page::{Page, badge};
use crate::prose::{markdown, terminal};

impl Page<'_> {
    pub(crate) fn task(&self, place: usize) -> Result<Markup> {
        let board = &self.run_view.board;
        let (task, shown) = (&board.tasks()[place], &self.run_view.status.tasks[place]);
        let id = task.id();
        let (events, is_cut) =
            self.home.transcript(&board.run().id, id, self.wish.all.is_some())?;
        // An agent that gives up has no checked work, but the check that it gave up on is the cause.
        let last_check = events.iter().rev().find_map(|event| match &event.kind {
            Kind::Checked(run) => Some(run),
            _ => None,
        });
        let checks =
            match last_check.filter(|run| task.hold().is_some() && run.result.stops_the_work()) {
                Some(run) if task.checks().is_empty() => std::slice::from_ref(run),
                _ => task.checks(),
            };
        let is_plan = self.run_view.plan(task).is_some();
        Ok(html! {
            section.urgent[task.hold().is_some()] id={ "task-" (id) } {
                h2.name { (id) " " (badge(shown.state)) small { (shown.role) " · " (cost(shown.cost_usd, shown.has_unknown_cost)) } }
                @if !shown.note.is_empty() { p.text { (shown.note) } }
                dl.facts {
                    dt { "Brief" } dd { (markdown(&task.spec.brief)) }
                    @if let Some(claim) = task.claim().filter(|_| !is_plan) { dt { "Report" } dd { (markdown(&claim)) } }
                    @for note in &task.notes { dt { "Note" } dd { (markdown(note)) } }
                }
                (self.plan(task))
                (self.controls(task, true))
            }
            @if !checks.is_empty() || !task.reviews.is_empty() { (self.verdicts(task, checks)) }
            (self.change(Some(task))?)
            section id={ "transcript-" (id) } {
                h2 { "Transcript" small { (duration(self.run_view.activities[place].time_ms)) " of agents' time" } }
                @if is_cut { p { a href={ (self.link(id)) "?all=1" } { "Show the earlier events too" } } }
                ol.transcript { @for (number, event) in events.iter().enumerate() { (self.entry(&format!("event-{id}-{number}"), event)) } }
            }
        })
    }

    fn verdicts(&self, task: &Task, checks: &[CheckRun]) -> Markup {
        let mut checks: Vec<(usize, &CheckRun)> = checks.iter().enumerate().collect();
        checks.sort_by_key(|(_, run)| !run.result.stops_the_work());
        html! {
            section id={ "verdicts-" (task.id()) } {
                h2 { "Checks and reviews" }
                @for (number, run) in checks { (self.check(&format!("check-{}-{number}-{}", task.id(), run.result.stops_the_work()), run)) }
                @if let Some(tests) = task.new_tests() { p { (tests) } }
                @for round in &task.reviews {
                    @let is_approval = round.review.verdict == Verdict::Approve;
                    div { span.badge.done[is_approval].needs_you[!is_approval] { (round.review.verdict) } " " strong { (round.reviewer) } (markdown(&round.review.summary)) }
                }
            }
        }
    }

    fn entry(&self, id: &str, event: &Event) -> Markup {
        let class = match event.kind {
            Kind::Activity(Activity::Called { .. }) => "call",
            Kind::Activity(Activity::Returned { .. }) => "returned",
            Kind::Activity(Activity::Refused { .. }) | Kind::SentBack { .. } => "setback",
            Kind::Activity(Activity::Told { .. }) | Kind::Usage { .. } => "quiet",
            Kind::Activity(_) => "",
            _ => "milestone",
        };
        html! {
            li class=(class) {
                time { (rota_supervisor::live::local_time(event.at, "%H:%M:%S")) }
                @match (&event.kind, event.kind.body()) {
                    (Kind::Checked(run), _) if run.result.stops_the_work() => details id={ (id) "-all" } { summary { (event.kind) } (self.check(id, run)) },
                    (_, Some(body)) => details id=(id) { summary { (event.kind) } (terminal(&body)) },
                    _ => span { (event.kind) },
                }
            }
        }
    }
}
