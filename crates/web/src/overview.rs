//! The run as a whole: what needs the person, its result and its whole diff, and the charts.

use maud::{Markup, html};
use rota_core::board::{RunState, Task};
use rota_core::handoff::change_summary;
use rota_core::text::some_of;
use rota_supervisor::Result;
use rota_supervisor::costs::By;

use crate::page::{Page, badge};
use crate::prose::markdown;

const LISTED_NEEDS: usize = 20;

impl Page<'_> {
    pub(crate) fn overview(&self) -> Result<Markup> {
        let (status, tasks) = (&self.run_view.status, self.run_view.board.tasks());
        let by_role = self.home.costs(Some(&status.run), None, By::Role)?;
        let mut needs = self.run_view.needs();
        let later = needs.split_off(if self.wish.all.is_some() {
            needs.len()
        } else {
            needs.len().min(LISTED_NEEDS)
        });
        let change =
            if status.tip != status.base && (status.state == RunState::Done || !self.is_live()) {
                self.change(None)?
            } else {
                html! {}
            };
        Ok(html! {
            div #needs {
                @if let Some(reason) = status.reason.as_ref().filter(|_| self.run_view.has_own_reason()) {
                    section.urgent #reason {
                        (self.advice(reason))
                        @if let Some(check) = &status.red_base {
                            @for obstacle in &check.obstacles { (self.advice(&obstacle.to_string())) }
                            (self.check("check-base", check))
                        }
                    }
                }
                @for task in needs.iter().map(|place| &tasks[*place]) {
                    section.urgent id={ "need-" (task.id()) } {
                        h2 { a href=(self.link(task.id())) { (task.id()) } " needs you" }
                        p.text { (task.note()) }
                        (self.plan(task))
                        @if !task.changes().is_empty() { p { a href=(self.link(task.id())) { "Review " (change_summary(task.changes())) } } }
                        (self.controls(task, false))
                    }
                }
                @if !later.is_empty() { p { a href={ (self.overview_link()) "?all=1" } { "Show " (later.len()) " more tasks that need you" } } }
            }
            (self.result())
            @if let Some(report) = &status.report { section #report { h2 { "Report" } (markdown(report)) } }
            (change)
            section #graph { h2 { "Tasks" } (self.graph()) }
            section #timeline { h2 { "Timeline" } (self.timeline()) }
            section #costs { h2 { "Cost by role" } div.scroll { (self.costs(&by_role)) } }
            (self.other_ways())
        })
    }

    fn result(&self) -> Markup {
        let summary = &self.run_view.status.summary;
        let lists = summary.lists();
        html! {
            @if !summary.criteria.is_empty() || !lists.is_empty() { section #result {
                h2 { "Result" }
                @for criterion in &summary.criteria {
                    div.criterion { (badge(criterion.status)) div { (markdown(&criterion.text)) @for evidence in &criterion.evidence { div.quiet { (markdown(evidence)) } } } }
                }
                @for (title, points) in lists { h3 { (title) } ul { @for point in points { li { (markdown(point)) } } } }
            } }
        }
    }

    /// The plan that a task has put up for approval, if any.
    pub(crate) fn plan(&self, task: &Task) -> Markup {
        let Some(preview) = self.run_view.plan(task) else { return html! {} };
        html! {
            div.quiet { (markdown(&preview.headline())) }
            (markdown(&preview.summary))
            @for task in &preview.tasks {
                @let spec = &task.spec;
                div.planned {
                    h3 { (spec.id) small {
                        (spec.role)
                        @if !spec.after.is_empty() { ", after " (spec.after.iter().map(|id| id.as_str()).collect::<Vec<_>>().join(", ")) }
                        @if !task.reviewers.is_empty() { ", reviewed by " (some_of(&task.reviewers)) }
                    } }
                    (markdown(&spec.brief))
                    p { @for file in &spec.files { code { (file) } " " } @if let Some(check) = &spec.check { "check " code { (check) } } }
                }
            }
            dl.facts {
                @for criterion in &preview.criteria { dt { "in the end" } dd { (markdown(criterion)) } }
                @if let Some(setup) = &preview.setup { dt { "setup" } dd { code { (setup) } } }
                @for (name, command) in preview.check_names.iter().zip(&preview.checks) { dt { (name) } dd { code { (command) } } }
                @if let Some(depth) = preview.depth { dt { "review" } dd { (depth.describe()) } }
                @if preview.has_acceptance { dt { "acceptance" } dd { "a reviewer runs the result, and holds it against the goal" } }
            }
            @for warning in preview.warnings() { div.warning { (markdown(&warning)) } }
        }
    }
}
