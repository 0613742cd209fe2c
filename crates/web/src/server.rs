//! Serves the page on loopback, to whoever has its secret address.

use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::sse::{Event, Sse};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use rota_core::action::ActionKind;
use rota_core::board::{Caller, Command};
use rota_core::{Advice, Problem, RunId};
use rota_supervisor::{Home, Result};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::page::Page;

const SCRIPT: &str = include_str!("../assets/page.js");
/// Changes that come faster than this are announced together.
const FRAME: Duration = Duration::from_millis(250);
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'self'",
    ),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

/// Gives a command, or with none resumes the run, and says what was done.
pub type Act = fn(&mut Home, &RunId, Option<&Command>) -> Result<String>;

pub struct Server {
    listener: TcpListener,
    site: Arc<Site>,
}

struct Site {
    run: RunId,
    port: u16,
    /// It is in the path, since a cookie would go to every other port of this host too.
    token: String,
    act: Act,
    changes: watch::Sender<()>,
}

#[derive(Deserialize)]
struct ActionForm {
    action: ActionKind,
    #[serde(default)]
    task: String,
    #[serde(default)]
    text: String,
    seen: Option<u32>,
    file: Option<String>,
    line: Option<u32>,
}

impl Server {
    /// Port 0 is any free one.
    pub fn bind(port: u16, run: RunId, act: Act) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            Problem::new(format!("port {port} cannot be used: {error}"))
                .hint("leave `--port` out to get a free one")
        })?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let token = uuid::Uuid::new_v4().simple().to_string();
        let site = Site { run, port, token, act, changes: watch::Sender::new(()) };
        Ok(Self { listener, site: Arc::new(site) })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.site.port, self.site.token)
    }

    /// Never returns, except with an error.
    pub fn serve(self) -> Result<()> {
        let Self { listener, site } = self;
        let changes = site.changes.clone();
        let home = Home::open()?;
        let _subscription = home.subscribe(move || changes.send_replace(()));
        let router = Router::new()
            .route("/{token}/", get(|State(site)| show(site, None)))
            .route(
                "/{token}/task/{id}",
                get(|State(site), Path((_, id)): Path<(String, String)>| show(site, Some(id))),
            )
            .route(
                "/{token}/page.js",
                get(async || ([(header::CONTENT_TYPE, "text/javascript")], SCRIPT)),
            )
            .route("/{token}/events", get(events))
            .route("/{token}/act", post(act))
            .layer(axum::middleware::from_fn_with_state(Arc::clone(&site), guard))
            .with_state(site);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
        })?)
    }
}

impl Site {
    fn admits(&self, method: &Method, path: &str, headers: &HeaderMap) -> bool {
        let text = |name| headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
        // Another site's name can be made to resolve to loopback. A tunnel may change the port.
        let host = text(header::HOST)
            .filter(|host| matches!(host.split(':').next(), Some("127.0.0.1" | "localhost")));
        let is_own_origin = match text(header::ORIGIN) {
            Some(origin) => origin.strip_prefix("http://") == host,
            None => method == Method::GET,
        };
        // Digests are compared, so that the time taken says nothing of the token.
        let has_token = Sha256::digest(path.split('/').nth(1).unwrap_or_default())
            == Sha256::digest(&self.token);
        host.is_some() && is_own_origin && has_token
    }
}

async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    if !site.admits(request.method(), request.uri().path(), request.headers()) {
        return (StatusCode::FORBIDDEN, "Open the whole address that `rota web` printed.")
            .into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn with_home<T: IntoResponse + Send + 'static>(
    work: impl FnOnce(&mut Home) -> Result<T> + Send + 'static,
) -> Response {
    let answer = move || match Home::open().and_then(|mut home| work(&mut home)) {
        Ok(answer) => answer.into_response(),
        Err(error) => (StatusCode::CONFLICT, error.with_hint()).into_response(),
    };
    tokio::task::spawn_blocking(answer)
        .await
        .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

async fn show(site: Arc<Site>, task: Option<String>) -> Response {
    with_home(move |home| {
        Page::new(home, &site.run, Some(&site.token))?.render(task.as_deref()).map(Html)
    })
    .await
}

async fn events(State(site): State<Arc<Site>>) -> impl IntoResponse {
    Sse::new(futures_util::stream::unfold(site.changes.subscribe(), async |mut changes| {
        changes.changed().await.ok()?;
        tokio::time::sleep(FRAME).await;
        changes.mark_unchanged();
        Some((Ok::<_, Infallible>(Event::default().data("changed")), changes))
    }))
}

async fn act(State(site): State<Arc<Site>>, Form(form): Form<ActionForm>) -> Response {
    let ActionForm { action, task, text, seen, file, line } = form;
    let text = text.replace("\r\n", "\n");
    let comment = (!text.trim().is_empty()).then(|| text.clone());
    let refused = |why: &'static str| (StatusCode::CONFLICT, why).into_response();
    let command = match action {
        ActionKind::Approve if comment.is_some() => {
            return refused("An approval takes no comment. Clear it, or reject with it.");
        }
        ActionKind::SendBack if comment.is_none() => return refused("Say what should change."),
        ActionKind::Cancel if comment.is_some() => {
            return refused("Stopping a task takes no comment. Clear it first.");
        }
        ActionKind::Approve => {
            Some(Command::Approve { task: Some(task.into()), seen, depth: None, plan: None })
        }
        ActionKind::Revise => {
            Some(Command::Comment { task: task.into(), place: file.zip(line), text })
        }
        ActionKind::SendBack | ActionKind::Refuse | ActionKind::Cancel => {
            Some(Command::Reject { task: Some(task.into()), seen, comment })
        }
        ActionKind::Retry => Some(Command::Retry { task: task.into(), comment }),
        ActionKind::Answer | ActionKind::Message => {
            Some(Command::Send { to: task, text, by: Caller::Person })
        }
        ActionKind::Stop => Some(Command::Stop),
        ActionKind::Resume => None,
        _ => return refused("Do that from the command line."),
    };
    with_home(move |home| (site.act)(home, &site.run, command.as_ref())).await
}
