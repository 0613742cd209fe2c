//! The buttons for the core's actions.

use maud::{Markup, html};
use rota_core::action::{self, Action, ActionKind};
use rota_core::board::Task;
use rota_core::plan;
use rota_supervisor::Fate;
use rota_supervisor::live::RunView;

use crate::page::Page;

pub fn run_actions(view: &RunView) -> Vec<Action> {
    let mut others = action::others_for_run(view.board.run(), view.is_live);
    others.retain(|action| {
        view.status.fate.is_none_or(|fate| fate == Fate::Merged && action.kind != ActionKind::Sync)
    });
    [view.status.actions.clone(), others].concat()
}

/// What an action on the task is about: its question, and its work.
pub fn seen_of_task(task: &Task) -> String {
    let work = task.work().filter(|_| task.hold().is_some()).map_or("", |work| &work.commit);
    format!("{} {} {work}", task.id(), task.revision())
}

pub fn seen_of_run(view: &RunView) -> String {
    format!("{} {} {}", view.status.state, view.status.tip, view.status.budget_usd)
}

/// `text`, with the run named in each of Rota's commands in it.
pub fn naming_run(text: &str, run: &str) -> String {
    let named = |(place, part): (usize, &str)| {
        let is_command = place % 2 == 1
            && part.starts_with("rota ")
            && !part.contains("--run")
            && !part.starts_with("rota run");
        if is_command { format!("{part} --run {run}") } else { part.to_owned() }
    };
    text.split('`').enumerate().map(named).collect::<Vec<_>>().join("`")
}

impl Page<'_> {
    /// `command`, made to act on this run wherever it is typed.
    pub(crate) fn for_this_run(&self, command: &str) -> String {
        format!("{command} --run {}", self.run_view.status.run)
    }

    /// Rota's own `text`, with the run named in each command.
    pub(crate) fn advice(&self, text: &str) -> Markup {
        crate::prose::markdown(&naming_run(text, &self.run_view.status.run))
    }

    /// A run that has been cleaned can only be read.
    fn can_go_on(&self) -> bool {
        self.is_live() && self.has_repository
    }

    fn address(&self) -> String {
        format!("run/{}/act", self.run_view.status.run)
    }

    /// What the person can do about a task as it stands. With `is_review`, the drafts on the page's
    /// diff go along.
    pub(crate) fn controls(&self, task: &Task, is_review: bool) -> Markup {
        let mut actions = action::for_task(self.run_view.board.run(), task);
        actions.retain(|_| self.can_go_on() && self.run_view.status.fate != Some(Fate::Discarded));
        let edit = actions.extract_if(.., |action| action.kind == ActionKind::EditPlan).next();
        let (id, seen) = (task.id(), seen_of_task(task));
        html! {
            @if !actions.is_empty() {
                form.controls.review[is_review] id={ "controls-" (id) @if is_review { "-review" } } action=(self.address()) data-seen=(seen) {
                    input type="hidden" name="task" value=(id);
                    textarea id={ "text-" (id) @if is_review && !self.is_of_task { "-review" } } name="text" rows="1" placeholder="Write to its agent" aria-label="Write to its agent" {}
                    @for (place, action) in actions.iter().enumerate() { (self.button(action, place == 0)) }
                    @if is_review { small #draft-count data-version="kept" {} }
                    @if let Some((action, preview)) = edit.zip(self.run_view.plan(task)) {
                        details.editor id={ "edit-" (id) } {
                            summary { "Edit the plan" }
                            textarea.yaml id={ "plan-" (id) "-" (task.revision()) } name="value" aria-label="The plan" {
                                (plan::to_yaml(&preview.tasks.into_iter().map(|task| task.spec).collect::<Vec<_>>()))
                            }
                            (self.button(&Action { label: "Approve as edited", ..action }, false))
                        }
                    }
                }
            }
        }
    }

    pub(crate) fn run_controls(&self) -> Markup {
        use ActionKind::*;
        let (status, mut actions) = (&self.run_view.status, run_actions(&self.run_view));
        // The overview has the diff, and the form that revises it.
        actions.retain(|action| ![Diff, Revise, Add].contains(&action.kind));
        let choices = |kind| -> &[(&str, &str)] {
            match kind {
                Merge => &[
                    ("", "as configured"),
                    ("squash", "as one commit"),
                    ("rebase", "on top of mine"),
                ],
                PullRequest => &[("", "and leave it"), ("follow", "and follow it")],
                _ => &[],
            }
        };
        html! {
            div.actions { @for (place, action) in actions.iter().enumerate() {
                form id={ "run-" (action.kind) } action=(self.address()) data-seen=(seen_of_run(&self.run_view)) {
                    @if [RaiseBudget, RaiseDailyBudget].contains(&action.kind) {
                        @let old = if action.kind == RaiseBudget { status.budget_usd } else { self.run_view.board.run().settings.daily_budget };
                        input id={ "amount-" (action.kind) "-" (old) } type="number" name="value" step="any" min="0" required value=((old * 2.0).ceil()) aria-label="New budget in dollars";
                    }
                    (self.button(action, place == 0 && ![Stop, Discard, Sync].contains(&action.kind)))
                    @if !choices(action.kind).is_empty() {
                        select id={ "choice-" (action.kind) } name="value" aria-label={ "How: " (action.label) } { @for (value, label) in choices(action.kind) { option value=(value) { (label) } } }
                    }
                }
            } }
        }
    }

    /// The form for a further task, and each of the run's actions as a command.
    pub(crate) fn other_ways(&self) -> Markup {
        let actions = run_actions(&self.run_view);
        html! {
            @if self.can_go_on() && !actions.is_empty() { section #more {
                @if let Some(action) = actions.iter().find(|action| action.kind == ActionKind::Add) {
                    form.controls #add action=(self.address()) {
                        textarea #new-task name="text" rows="1" required placeholder="What else is to be done?" aria-label="The brief of a new task" {}
                        (self.button(action, false))
                    }
                }
                details #commands {
                    summary { "On the command line" }
                    @for action in &actions { p { code { (self.for_this_run(&action.command)) } " " (action.effect) } }
                }
            } }
        }
    }

    fn button(&self, action: &Action, is_usual: bool) -> Markup {
        use ActionKind::*;
        let question = match action.kind {
            Cancel => Some(
                "Cancel this task? Its work is saved, and the tasks after it will not start."
                    .to_owned(),
            ),
            Discard => {
                let branch = &self.run_view.status.branch;
                Some(format!(
                    "Discard this run? That deletes the branch {branch}, and all of its work that you have not merged."
                ))
            }
            _ => None,
        };
        let decides = [Approve, Refuse, Cancel, Merge, MergePartial, PullRequest, Discard]
            .contains(&action.kind);
        html! {
            button.primary[is_usual] name="action" value=(action.kind) data-decides[decides] data-confirm=[question]
                title={ "This " (action.effect) ": " (self.for_this_run(&action.command)) } { (action.label) }
        }
    }
}
