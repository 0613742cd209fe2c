//! The frame around every view: the run's heading, and its list of tasks.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use rota_core::board::{Task, TaskState};
use rota_core::text::{cost, usd, words};
use rota_supervisor::live::{RunView, local_time};
use rota_supervisor::{Fate, Home, Result};
use serde::Deserialize;

const STYLE: &str = include_str!("../assets/page.css");
/// A longer list shows at first only the tasks that are not at rest.
const LISTED_TASKS: usize = 500;

/// What the query of an address asks for.
#[derive(Default, Deserialize)]
pub(crate) struct Wish {
    /// Lists are shown whole.
    pub all: Option<String>,
    /// The diff is of what has changed since this commit.
    pub since: Option<String>,
    /// The version of the diff that the browser has, so that it need not be made again.
    pub have: Option<String>,
}

pub(crate) struct Page<'a> {
    pub home: &'a Home,
    pub run_view: RunView,
    pub wish: Wish,
    /// It shows one task, and not the whole run.
    pub is_of_task: bool,
    pub has_repository: bool,
    /// `None` in a file, which has no server behind it.
    token: Option<&'a str>,
}

/// What every page has around its body.
pub(crate) struct Frame<'a> {
    pub title: &'a str,
    pub needs: usize,
    pub token: Option<&'a str>,
    pub run: &'a str,
    pub shelf_life_ms: u128,
}

/// The whole run as one page, with no script and no controls.
pub fn export(home: &Home, run: &str) -> Result<String> {
    Page::new(home, run, None, Wish { all: Some(String::new()), ..Wish::default() })?.render(None)
}

pub(crate) fn badge(state: impl std::fmt::Display) -> Markup {
    html! { span class={ "badge " (state) } { (words(&state)) } }
}

pub(crate) fn project_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}

impl Frame<'_> {
    pub fn around(&self, body: &Markup) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { @if self.needs > 0 { "(" (self.needs) ") " } (self.title) " · Rota" }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(STYLE)) }
                    @if let Some(token) = self.token {
                        base href={ "/" (token) "/" };
                        script defer src="idiomorph.js" {}
                        script type="module" src="page.js" {}
                    }
                }
                body data-run=(self.run) data-shelf-life=(self.shelf_life_ms) {
                    @if self.token.is_some() { p #offline role="alert" { "Offline. What you see may be out of date. Start " code { "rota web" } " again, and this page comes back." } }
                    div #page { (body) }
                    output #answer aria-live="polite" {}
                }
            }
        };
        page.into_string()
    }
}

impl<'a> Page<'a> {
    pub fn new(home: &'a Home, run: &str, token: Option<&'a str>, wish: Wish) -> Result<Self> {
        // A refresh must not ask git and the forge each time.
        if wish.have.is_none() && token.is_some_and(|token| !token.is_empty()) {
            home.find_fate(run)?;
        }
        Ok(Self {
            home,
            run_view: home.run_view(run)?,
            wish,
            is_of_task: false,
            has_repository: home.repo(run).is_ok(),
            token,
        })
    }

    pub fn is_live(&self) -> bool {
        self.token.is_some()
    }

    pub fn overview_link(&self) -> String {
        if self.is_live() { format!("run/{}/", self.run_view.status.run) } else { "#".to_owned() }
    }

    pub fn link(&self, task: &str) -> String {
        if self.is_live() {
            format!("{}task/{task}", self.overview_link())
        } else {
            format!("#task-{task}")
        }
    }

    /// One task, or else the overview.
    pub fn render(mut self, id: Option<&str>) -> Result<String> {
        self.is_of_task = id.is_some();
        let (status, tasks) = (&self.run_view.status, self.run_view.board.tasks());
        let content = match id {
            Some(id) => self.task(Task::position(tasks, id)?)?,
            None if self.is_live() => self.overview()?,
            None => {
                html! { (self.overview()?) @for place in 0..tasks.len() { (self.task(place)?) } }
            }
        };
        let project = self.home.find_run(std::path::Path::new(""), Some(&status.run))?.project;
        let body = html! {
            (self.heading(&project))
            div.columns { (self.list(id)) main { (self.warnings()) (content) } }
        };
        let frame = Frame {
            title: &format!("{} · {}", status.title, project_name(&project)),
            needs: self.run_view.needs().len(),
            token: self.token,
            run: &status.run,
            shelf_life_ms: self.run_view.refresh_interval().as_millis(),
        };
        Ok(frame.around(&body))
    }

    fn heading(&self, project: &str) -> Markup {
        let status = &self.run_view.status;
        let state = match status.fate {
            Some(Fate::Merged) => badge("merged"),
            Some(Fate::Discarded) => badge("discarded"),
            None => badge(status.state),
        };
        html! {
            header #heading {
                a.brand href=(if self.is_live() { "./" } else { "#" }) title="All runs" { "Rota" }
                div.title {
                    h1 { (status.title) }
                    p { (state) " " b title=(project) { (project_name(project)) } " · " code { (status.branch) } " · run " (status.run) ", from " (local_time(status.started_at, "%b %-d, %H:%M"))
                        @if let Some(url) = self.home.pull_request_url(&status.run).filter(|url| url.starts_with("http")) { " · " a #pull-request href=(url) { "pull request" } }
                    }
                }
                div.budget {
                    span { strong { (cost(status.cost_usd, status.has_unknown_cost)) } " of " (usd(status.budget_usd)) }
                    progress value=(status.cost_usd) max=(status.budget_usd) aria-label="Budget spent" {}
                }
                @if self.is_live() { (self.run_controls()) }
            }
        }
    }

    /// What the person must know on every page of the run.
    fn warnings(&self) -> Markup {
        let status = &self.run_view.status;
        let of_repository = match self.home.repo(&status.run) {
            Ok(repo) => repo
                .lag_of_branch()
                .ok()
                .flatten()
                .filter(|_| status.fate.is_none())
                .map(|text| self.advice(&text)),
            Err(error) => Some(crate::prose::markdown(&rota_core::Advice::with_hint(&error))),
        };
        html! {
            @if let Some(time) = status.resumes_at { section.urgent #waits { p { "It goes on by itself at " (local_time(time, "%a %H:%M %Z")) "." } } }
            @if let Some(text) = of_repository { section.urgent #repository { (text) } }
        }
    }

    fn list(&self, current: Option<&str>) -> Markup {
        let RunView { status, activities, .. } = &self.run_view;
        let is_listed = |place: usize, state| {
            place < LISTED_TASKS
                || self.wish.all.is_some()
                || !matches!(state, TaskState::Done | TaskState::Ready | TaskState::Waiting)
        };
        html! {
            nav #tasks aria-label="Tasks" {
                a href=(self.overview_link()) aria-current=[current.is_none().then_some("page")] { b { "Overview" } }
                @for (place, (task, activity)) in status.tasks.iter().zip(activities).enumerate() {
                    @if is_listed(place, task.state) {
                        a id={ "link-" (task.id) } href=(self.link(&task.id)) aria-current=[(current == Some(&task.id)).then_some("page")] {
                            b { (task.id) } (badge(task.state))
                            small { @if activity.action.is_empty() { (task.role) } @else { (activity.action) } }
                        }
                    }
                }
                @if status.tasks.len() > LISTED_TASKS && self.wish.all.is_none() { a href={ (self.overview_link()) "?all=1" } { "Show all " (status.tasks.len()) " tasks" } }
            }
        }
    }
}
