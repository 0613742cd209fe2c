//! The run as a whole: what needs the person, and the charts.

use maud::{Markup, html};
use rota_core::board::Task;
use rota_supervisor::Result;
use rota_supervisor::costs::By;

use crate::page::Page;

const LISTED_NEEDS: usize = 20;

impl Page<'_> {
    pub(crate) fn overview(&self) -> Result<Markup> {
        let (status, needs) = (&self.run_view.status, self.run_view.needs());
        let by_role = self.home.costs(Some(&status.run), None, By::Role)?;
        Ok(html! {
            div #needs data-part {
                @if let Some(reason) = status.reason.as_ref().filter(|_| self.run_view.has_own_reason()) {
                    section.urgent {
                        p { (reason) }
                        @if let Some(check) = &status.red_base { pre { (check.output) } }
                    }
                }
                @for task in needs.iter().take(LISTED_NEEDS).map(|place| &self.run_view.board.tasks()[*place]) {
                    section.urgent {
                        h2 { a href=(self.link(task.id())) { (task.id()) } " needs you" }
                        p.text { (task.note()) }
                        (self.plan(task))
                        @if !task.changes().is_empty() { p { a href=(self.link(task.id())) { "Review " (rota_core::handoff::change_summary(task.changes())) } } }
                        (self.controls(task))
                    }
                }
                @let summary = status.summary.to_string();
                @if !summary.is_empty() { section #result { h2 { "Result" } p.text { (summary) } } }
                @if let Some(report) = &status.report { section { h2 { "Report" } p.text { (report) } } }
            }
            section #graph data-part { h2 { "Tasks" } (self.graph()) }
            section #timeline data-part { h2 { "Timeline" } (self.timeline()) }
            section #costs data-part { h2 { "Cost by role" } (self.costs(&by_role)) }
        })
    }

    /// The plan that a task has put up for approval, if any.
    pub(crate) fn plan(&self, task: &Task) -> Markup {
        html! {
            @if let Some(preview) = self.run_view.plan(task) {
                p { strong { (preview.headline()) } }
                p.text { (preview.summary) }
                dl.plan {
                    @for spec in preview.tasks.iter().map(|task| &task.spec) {
                        dt { (spec.id) small { (spec.role) @if !spec.after.is_empty() { ", after " (rota_core::text::some_of(&spec.after)) } } }
                        dd {
                            p.text { (spec.brief) }
                            @for file in &spec.files { code { (file) } " " }
                            @if let Some(check) = &spec.check { "check " code { (check) } }
                        }
                    }
                    @for (name, command) in preview.setup.iter().map(|setup| ("setup", setup)).chain(preview.checks.iter().map(|check| ("check", check))) {
                        dt.quiet { (name) } dd { code { (command) } }
                    }
                }
                @for warning in preview.warnings() { p.warning { (warning) } }
            }
        }
    }
}
