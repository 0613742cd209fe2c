//! The HTTP side.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderMap, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use uuid::Uuid;

use crate::dialect::Dialect;
use crate::reply::CWD;
use crate::rules::REASONED_CALL;
use crate::{Reply, Request, Scenario, anthropic};

struct Shared {
    scenario: Scenario,
    requests: Mutex<Vec<Request>>,
    is_recording: bool,
    refusals: Mutex<Vec<String>>,
}

/// A running server. It stops when this is dropped.
pub struct Model {
    address: SocketAddr,
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

impl Model {
    pub fn start(scenario: Scenario) -> io::Result<Self> {
        Self::serve(scenario, true)
    }

    /// Keeps no requests, for a run that makes too many to hold.
    pub fn start_unrecorded(scenario: Scenario) -> io::Result<Self> {
        Self::serve(scenario, false)
    }

    fn serve(scenario: Scenario, is_recording: bool) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let shared = Arc::new(Shared {
            scenario,
            requests: Mutex::default(),
            is_recording,
            refusals: Mutex::default(),
        });
        let speaking = |dialect| {
            post(move |State(shared), model, headers, body| {
                answer(shared, dialect, model, headers, body)
            })
        };
        let router = Router::new()
            .route("/v1/messages", speaking(Dialect::Messages))
            .route("/v1/chat/completions", speaking(Dialect::Chat))
            .route("/v1/responses", speaking(Dialect::Responses))
            .route("/v1/models/{model_and_method}", speaking(Dialect::Gemini))
            .layer(DefaultBodyLimit::disable())
            .with_state(Arc::clone(&shared));
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener)?
                .tap_io(|stream| drop(stream.set_nodelay(true)));
            axum::serve(listener, router).await
        });
        Ok(Self { address, shared, runtime: Some(runtime) })
    }

    /// The value for `ANTHROPIC_BASE_URL`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Why each request was refused that a real API would have refused. [`Self::requests`] lacks those.
    pub fn take_refusals(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.refusals.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The requests of one agent, named as in [`Request::agent`].
    pub fn requests_of(&self, agent: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.agent() == agent).collect()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn answer(
    shared: Arc<Shared>,
    dialect: Dialect,
    model_and_method: Option<Path<String>>,
    headers: HeaderMap,
    body: Bytes,
) -> Response<Body> {
    let headers = headers.iter().map(|(name, value)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    });
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    let refusal = dialect.check(&json).err();
    let model = model_and_method.as_ref().and_then(|path| path.split(':').next());
    let request = Request {
        body: dialect.to_messages(json, model.unwrap_or_default()),
        bytes: body.len(),
        headers: headers.collect(),
        received: Instant::now(),
    };
    // Some agents ask for a title on the side.
    let mut reply = if let Some(refusal) = refusal {
        shared.refusals.lock().unwrap_or_else(PoisonError::into_inner).push(refusal.clone());
        Reply::error(400, "invalid_request_error", &refusal)
    } else if request.tools().is_empty() && request.system().contains("title generator") {
        Reply::new().say("A title")
    } else {
        if shared.is_recording {
            shared.requests.lock().unwrap_or_else(PoisonError::into_inner).push(request.clone());
        }
        tokio::task::block_in_place(|| shared.scenario.answer(&request))
    };
    if shared.scenario.thinks {
        reply.blocks.splice(..0, Reply::new().think("Let me see.").blocks);
    }
    tokio::time::sleep_until((request.received + reply.delay).into()).await;

    let mut response = Response::builder();
    for (name, value) in &reply.headers {
        response = response.header(name, value);
    }
    let message = message(&reply, &request);
    let (status, kind, text) = match &reply.error {
        Some((200, error)) => {
            (200, "text/event-stream", format!("event: error\ndata: {error}\n\n"))
        }
        Some((status, error)) => (*status, "application/json", error.to_string()),
        None if request.body["stream"] == true && !reply.is_unstreamed => {
            (200, "text/event-stream", dialect.stream(message, reply.is_cut_off))
        }
        None => (200, "application/json", message.to_string()),
    };
    response.status(status).header("content-type", kind).body(text.into()).unwrap_or_default()
}

fn message(reply: &Reply, request: &Request) -> Value {
    let cwd = Value::from(request.cwd()).to_string();
    let text = Value::from(reply.blocks.clone()).to_string().replace(CWD, cwd.trim_matches('"'));
    let mut blocks: Vec<Value> = serde_json::from_str(&text).unwrap_or_default();
    let (mut stop_reason, mut id_start) = ("end_turn", "toolu_");
    for thinking in blocks.iter_mut().filter(|block| block["type"] == "thinking") {
        thinking["signature"] =
            anthropic::sign(&request.body, thinking["thinking"].as_str().unwrap_or_default())
                .into();
        id_start = REASONED_CALL;
    }
    for call in blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
        stop_reason = "tool_use";
        call["id"] = format!("{id_start}{}", Uuid::new_v4().simple()).into();
        adapt(call, &request.tools());
    }
    let stop_reason = reply.stop_reason.unwrap_or(stop_reason);
    let usage = reply.usage.clone().unwrap_or(json!({ "input_tokens": 100, "output_tokens": 10 }));
    json!({
        "id": format!("msg_{}", Uuid::new_v4().simple()),
        "type": "message",
        "role": "assistant",
        "model": request.model(),
        "content": blocks,
        "stop_reason": stop_reason,
        "usage": usage,
    })
}

/// Gives a call the names that this agent has for the tool and its arguments.
fn adapt(call: &mut Value, offered: &[&str]) {
    let name = call["name"].as_str().unwrap_or_default().to_owned();
    let spellings = [
        name.clone(),
        name.replace("mcp__rota__", ""),
        name.replace("mcp__rota__", "rota_"),
        name.to_lowercase(),
    ];
    let Some(known) = spellings.into_iter().find(|spelling| offered.contains(&spelling.as_str()))
    else {
        return;
    };
    if known != name && known == name.to_lowercase() {
        let keys = [
            ("\"file_path\"", "\"filePath\""),
            ("\"old_string\"", "\"oldString\""),
            ("\"new_string\"", "\"newString\""),
        ];
        let input = keys
            .iter()
            .fold(call["input"].to_string(), |input, (snake, camel)| input.replace(snake, camel));
        call["input"] = serde_json::from_str(&input).unwrap_or_default();
        call["input"]["description"] = "A step".into();
    }
    call["name"] = known.into();
}
