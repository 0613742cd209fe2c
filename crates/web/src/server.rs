//! Serves the page on loopback, to whoever has its secret address.

use std::convert::Infallible;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::sse::{Event, Sse};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use rota_core::Advice;
use rota_supervisor::{Home, Result};
use tokio::sync::watch;

use crate::act::{self, Act, Done};
use crate::address::Address;
use crate::page::{Page, Wish};
use crate::{change, checks, home};

const SCRIPTS: [(&str, &str); 3] = [
    ("page.js", include_str!("../assets/page.js")),
    ("review.js", include_str!("../assets/review.js")),
    ("idiomorph.js", include_str!("../assets/idiomorph.min.js")),
];
/// A review quotes the lines that it is about.
const LARGEST_FORM_BYTES: usize = 16 << 20;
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

pub struct Server {
    listener: TcpListener,
    site: Arc<Site>,
}

struct Site {
    address: Address,
    /// Where `rota web` was started.
    here: PathBuf,
    act: Act,
    changes: watch::Sender<()>,
}

type Shared = State<Arc<Site>>;

impl Server {
    pub fn bind(home: &Home, port: Option<u16>, here: &std::path::Path, act: Act) -> Result<Self> {
        let (address, listener) = Address::bind(home, port)?;
        listener.set_nonblocking(true)?;
        let site = Site { address, here: here.to_owned(), act, changes: watch::Sender::new(()) };
        Ok(Self { listener, site: Arc::new(site) })
    }

    /// Of the list of all runs, or of one.
    pub fn url(&self, run: Option<&str>) -> String {
        let Address { port, token } = &self.site.address;
        format!(
            "http://127.0.0.1:{port}/{token}/{}",
            run.map(|run| format!("run/{run}/")).unwrap_or_default()
        )
    }

    /// Never returns, except with an error.
    pub fn serve(self) -> Result<()> {
        let Self { listener, site } = self;
        let changes = site.changes.clone();
        let home = Home::open()?;
        let _subscription = home.subscribe(move || changes.send_replace(()));
        let mut router = Router::new()
            .route("/{token}/", get(all_runs))
            .route("/{token}/start", post(start))
            .route("/{token}/output", get(output))
            .route("/{token}/events", get(events))
            .route(
                "/{token}/run/{run}/",
                get(|site, Path((_, run)): Path<(String, String)>, wish| {
                    show(site, run, None, wish)
                }),
            )
            .route(
                "/{token}/run/{run}/task/{id}",
                get(|site, Path((_, run, id)): Path<(String, String, String)>, wish| {
                    show(site, run, Some(id), wish)
                }),
            )
            .route("/{token}/run/{run}/file", get(file))
            .route("/{token}/run/{run}/act", post(steer));
        for (name, script) in SCRIPTS {
            router = router.route(
                &format!("/{{token}}/{name}"),
                get(async move || ([(header::CONTENT_TYPE, "text/javascript")], script)),
            );
        }
        let router = router
            .layer(DefaultBodyLimit::max(LARGEST_FORM_BYTES))
            .layer(axum::middleware::from_fn_with_state(Arc::clone(&site), guard))
            .with_state(site);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
        })?)
    }
}

async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    if !site.address.admits(request.method(), request.uri().path(), request.headers()) {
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

async fn all_runs(State(site): Shared, Form(wish): Form<Wish>) -> Response {
    with_home(move |home| home::render(home, &site.address.token, &site.here, &wish).map(Html))
        .await
}

async fn show(
    State(site): Shared,
    run: String,
    task: Option<String>,
    Form(wish): Form<Wish>,
) -> Response {
    with_home(move |home| {
        Page::new(home, &run, Some(&site.address.token), wish)?.render(task.as_deref()).map(Html)
    })
    .await
}

async fn file(Path((_, run)): Path<(String, String)>, Form(part): Form<change::Part>) -> Response {
    with_home(move |home| {
        Page::new(home, &run, Some(""), Wish::default())?
            .load_file(&part)
            .map(|markup| Html(markup.into_string()))
    })
    .await
}

async fn output(Form(part): Form<checks::Part>) -> Response {
    with_home(move |home| Ok(Html(checks::load(home, &part).into_string()))).await
}

async fn start(Form(form): Form<act::StartForm>) -> Response {
    with_home(move |_| act::start(&form).map(answer)).await
}

async fn steer(
    State(site): Shared,
    Path((_, run)): Path<(String, String)>,
    Form(form): Form<act::ActionForm>,
) -> Response {
    with_home(move |home| act::steer(home, &run, &form, site.act).map(answer)).await
}

/// The script goes on to the page that `go-to` names.
fn answer(Done { text, new_run }: Done) -> Response {
    (new_run.map(|run| [("go-to", format!("run/{run}/"))]), text).into_response()
}

async fn events(State(site): State<Arc<Site>>) -> impl IntoResponse {
    Sse::new(futures_util::stream::unfold(site.changes.subscribe(), async |mut changes| {
        changes.changed().await.ok()?;
        tokio::time::sleep(FRAME).await;
        changes.mark_unchanged();
        Some((Ok::<_, Infallible>(Event::default().data("changed")), changes))
    }))
}
