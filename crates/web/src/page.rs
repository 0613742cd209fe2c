//! The frame around every view: the run's heading, and its list of tasks.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use rota_core::action::{self, Action, ActionKind};
use rota_core::board::{Task, TaskState};
use rota_core::text::{cost, usd, words};
use rota_supervisor::live::RunView;
use rota_supervisor::{Home, Result};

const STYLE: &str = include_str!("../assets/page.css");
/// A longer list shows only the tasks that are not at rest.
const LISTED_TASKS: usize = 500;

/// The script swaps each element with `data-part` whose markup has changed.
pub(crate) struct Page<'a> {
    pub home: &'a Home,
    pub run_view: RunView,
    /// `None` in a file, which has no server behind it.
    token: Option<&'a str>,
}

/// The whole run as one page, with no script and no controls.
pub fn export(home: &Home, run: &str) -> Result<String> {
    Page::new(home, run, None)?.render(None)
}

pub(crate) fn badge(state: impl std::fmt::Display) -> Markup {
    html! { span class={ "badge " (state) } { (words(&state)) } }
}

impl<'a> Page<'a> {
    pub fn new(home: &'a Home, run: &str, token: Option<&'a str>) -> Result<Self> {
        Ok(Self { home, run_view: home.run_view(run)?, token })
    }

    pub fn is_live(&self) -> bool {
        self.token.is_some()
    }

    pub fn link(&self, task: &str) -> String {
        if self.is_live() { format!("task/{task}") } else { format!("#task-{task}") }
    }

    /// One task, or else the overview.
    pub fn render(&self, id: Option<&str>) -> Result<String> {
        let (status, tasks) = (&self.run_view.status, self.run_view.board.tasks());
        let content = match id {
            Some(id) => self.task(Task::position(tasks, id)?)?,
            None if self.is_live() => self.overview()?,
            None => {
                html! { (self.overview()?) @for place in 0..tasks.len() { (self.task(place)?) } }
            }
        };
        let needs = self.run_view.needs().len();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { @if needs > 0 { "(" (needs) ") " } (status.title) " · Rota" }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(STYLE)) }
                    @if let Some(token) = self.token {
                        base href={ "/" (token) "/" };
                        script type="module" src="page.js" {}
                    }
                }
                body data-shelf-life=(self.run_view.refresh_interval().as_millis()) {
                    (self.heading())
                    div.columns {
                        (self.list(id))
                        main { (content) }
                    }
                    output #answer aria-live="polite" {}
                }
            }
        };
        Ok(page.into_string())
    }

    fn heading(&self) -> Markup {
        let status = &self.run_view.status;
        html! {
            header #heading data-part {
                a.brand href=(if self.is_live() { "./" } else { "#" }) { "Rota" }
                div.title {
                    h1 { (status.title) }
                    p { (badge(status.state)) " run " (status.run) " · " code { (status.branch) } }
                }
                div.budget {
                    span { strong { (cost(status.cost_usd, status.has_unknown_cost)) } " of " (usd(status.budget_usd)) }
                    progress value=(status.cost_usd) max=(status.budget_usd) aria-label="Budget spent" {}
                }
                @if self.is_live() {
                    form { @for action in &status.actions { (control(action, None)) } }
                }
            }
        }
    }

    fn list(&self, current: Option<&str>) -> Markup {
        let RunView { status, activities, .. } = &self.run_view;
        let is_listed = |place: usize, state| {
            place < LISTED_TASKS
                || !matches!(state, TaskState::Done | TaskState::Ready | TaskState::Waiting)
        };
        html! {
            nav #tasks data-part aria-label="Tasks" {
                a href=(if self.is_live() { "./" } else { "#" }) aria-current=[current.is_none().then_some("page")] { b { "Overview" } }
                @for (place, (task, activity)) in status.tasks.iter().zip(activities).enumerate() {
                    @if is_listed(place, task.state) {
                        a href=(self.link(&task.id)) aria-current=[(current == Some(&task.id)).then_some("page")] {
                            b { (task.id) } (badge(task.state))
                            small { @if activity.action.is_empty() { (task.role) } @else { (activity.action) } }
                        }
                    }
                }
                @if status.tasks.len() > LISTED_TASKS { p.quiet { "Past the first " (LISTED_TASKS) ", tasks at rest are not listed." } }
            }
        }
    }

    /// What the person can do about a task as it stands.
    pub fn controls(&self, task: &Task) -> Markup {
        let actions = action::for_task(self.run_view.board.run(), task);
        html! {
            @if self.is_live() && !actions.is_empty() {
                form.controls {
                    input type="hidden" name="task" value=(task.id());
                    @if task.hold().is_some() { input type="hidden" name="seen" value=(task.revision()); }
                    textarea id={ "text-" (task.id()) } name="text" rows="1" placeholder="Write to its agent" aria-label="Write to its agent" {}
                    @for (place, action) in actions.iter().enumerate() { (control(action, Some(place))) }
                }
            }
        }
    }
}

/// A button, or the command for what the page cannot do. `place` is among a task's actions.
fn control(action: &Action, place: Option<usize>) -> Markup {
    use ActionKind::{EditPlan, Resume, Stop};
    let has_button = if place.is_some() {
        action.kind != EditPlan
    } else {
        matches!(action.kind, Stop | Resume)
    };
    html! {
        @if has_button {
            button.primary[place == Some(0) || action.kind == Resume] name="action" value=(action.kind) title=(action.effect) { (action.label) }
        } @else {
            code title=(action.effect) { (action.command) } " "
        }
    }
}
