//! The only way out of a sandbox: an HTTP proxy that judges each destination, and a relay for
//! each service. TLS passes through unread.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rota_core::policy::{Destinations, Route, is_nearby};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tower_service::Service;

const CONNECT_TIME: Duration = Duration::from_secs(30);
/// A command could ask for any number of hosts.
const MAX_NOTED_HOSTS: usize = 100;

type Answer = Response<Either<Incoming, Full<Bytes>>>;

#[derive(Debug, Default)]
pub struct Traffic {
    /// With the port, unless that is the usual one.
    pub refused: BTreeSet<String>,
    /// The hosts that were reached only because they are public.
    pub public: BTreeSet<String>,
}

pub(crate) struct Proxy {
    destinations: Destinations,
    /// The proxies of the person's company. Their passwords stay on this side.
    upstream: Matcher,
    traffic: Mutex<Traffic>,
}

/// How an allowed destination is reached.
enum Way {
    Direct(Vec<SocketAddr>),
    Upstream(Box<Intercept>),
}

impl Proxy {
    pub fn new(destinations: Destinations) -> Self {
        Self { destinations, upstream: Matcher::from_env(), traffic: Mutex::default() }
    }

    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.traffic())
    }

    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        accept(listener, |client| {
            let proxy = Arc::clone(&self);
            let service = hyper::service::service_fn(move |request| {
                let proxy = Arc::clone(&proxy);
                async move { Ok::<_, Infallible>(proxy.answer(request).await) }
            });
            let server = hyper::server::conn::http1::Builder::new();
            let connection = server.serve_connection(TokioIo::new(client), service);
            async move { connection.with_upgrades().await.map_err(io::Error::other) }
        })
        .await;
    }

    async fn answer(&self, request: Request<Incoming>) -> Answer {
        let (uri, is_tunnel) = (request.uri(), request.method() == Method::CONNECT);
        let Some(host) = uri.host().filter(|_| is_tunnel || uri.scheme_str() == Some("http"))
        else {
            return text(
                StatusCode::BAD_REQUEST,
                "This is a proxy. Give it a whole address.".into(),
            );
        };
        let host = host.trim_end_matches('.').to_lowercase();
        let port = uri.port_u16().unwrap_or(if is_tunnel { 443 } else { 80 });
        let name = if [80, 443].contains(&port) { host.clone() } else { format!("{host}:{port}") };
        let scheme = if is_tunnel { "https" } else { "http" };
        let reach = async {
            let target = format!("{scheme}://{host}:{port}").parse().map_err(io::Error::other)?;
            match self.find_way(&target, &host, port).await? {
                None => Ok(self.refuse(name.clone())),
                Some(way) if is_tunnel => tunnel(request, target, way).await,
                Some(way) => pass_on(request, way).await,
            }
        };
        reach.await.unwrap_or_else(|error| {
            text(StatusCode::BAD_GATEWAY, format!("{name} cannot be reached: {error}"))
        })
    }

    /// `None` if the destination is closed. A closed name is not even looked up.
    async fn find_way(&self, target: &Uri, host: &str, port: u16) -> io::Result<Option<Way>> {
        let route = self.destinations.route(host, port);
        if route == Route::Closed {
            return Ok(None);
        }
        let upstream = self.upstream.intercept(target).map(Box::new);
        let found = tokio::net::lookup_host(format!("{host}:{port}")).await;
        let found = found.map(Iterator::collect::<Vec<_>>);
        if route == Route::IfPublic {
            let is_public = match &found {
                Ok(addresses) => addresses.iter().all(|it| !is_near_this_machine(it.ip())),
                // Behind a company's proxy, often only that can look a public name up.
                Err(_) => host.contains('.'),
            };
            if !is_public {
                return Ok(None);
            }
            let public = &mut self.traffic().public;
            if (found.is_ok() || upstream.is_some()) && public.len() < MAX_NOTED_HOSTS {
                public.insert(host.to_owned());
            }
        }
        let is_loopback = found.iter().flatten().any(|address| address.ip().is_loopback());
        Ok(Some(match upstream {
            Some(upstream) if !is_loopback => Way::Upstream(upstream),
            _ => Way::Direct(found?),
        }))
    }

    fn refuse(&self, name: String) -> Answer {
        let mut answer = text(StatusCode::FORBIDDEN, rota_core::prompt::refused_hosts([&name]));
        // Of a tunnel's answer, most programs show only this.
        if let Ok(reason) = format!("Rota's sandbox refuses {name}").try_into() {
            answer.extensions_mut().insert::<hyper::ext::ReasonPhrase>(reason);
        }
        let refused = &mut self.traffic().refused;
        if refused.len() < MAX_NOTED_HOSTS {
            refused.insert(name);
        }
        answer
    }
}

/// Only an address of this machine can be bound, and it may have a public one.
fn is_near_this_machine(address: IpAddr) -> bool {
    is_nearby(address) || UdpSocket::bind((address, 0)).is_ok()
}

fn text(status: StatusCode, text: String) -> Answer {
    let mut answer = Response::new(Either::Right(Full::from(text + "\n")));
    *answer.status_mut() = status;
    answer
}

async fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let stream = tokio::time::timeout(CONNECT_TIME, TcpStream::connect(addresses)).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn upstream_connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.set_connect_timeout(Some(CONNECT_TIME));
    connector.set_nodelay(true);
    connector
}

async fn tunnel(request: Request<Incoming>, target: Uri, way: Way) -> io::Result<Answer> {
    let mut server = match way {
        Way::Direct(addresses) => connect(&addresses).await?,
        Way::Upstream(upstream) => {
            let mut tunnel = Tunnel::new(upstream.uri().clone(), upstream_connector());
            if let Some(password) = upstream.basic_auth() {
                tunnel = tunnel.with_auth(password.clone());
            }
            tunnel.call(target).await.map_err(io::Error::other)?.into_inner()
        }
    };
    tokio::spawn(async move {
        let client = hyper::upgrade::on(request).await.map_err(io::Error::other)?;
        copy_bidirectional(&mut TokioIo::new(client), &mut server).await
    });
    Ok(Response::new(Either::Right(Full::default())))
}

/// Sends a plain HTTP request on.
async fn pass_on(mut request: Request<Incoming>, way: Way) -> io::Result<Answer> {
    let uri = request.uri().clone();
    let headers = request.headers_mut();
    headers.remove("proxy-connection");
    headers.remove(PROXY_AUTHORIZATION);
    // Another `Host` could reach another site at the same address.
    let host = uri.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default();
    headers.insert(HOST, host.parse().map_err(io::Error::other)?);
    let server = match way {
        Way::Direct(addresses) => {
            *request.uri_mut() = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
            TokioIo::new(connect(&addresses).await?)
        }
        Way::Upstream(upstream) => {
            if let Some(password) = upstream.basic_auth() {
                headers.insert(PROXY_AUTHORIZATION, password.clone());
            }
            upstream_connector().call(upstream.uri().clone()).await.map_err(io::Error::other)?
        }
    };
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(server).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await.map_err(io::Error::other)?.map(Either::Left))
}

/// Relays each connection to `service`.
pub(crate) async fn forward(listener: TcpListener, service: String) {
    accept(listener, |mut client| {
        let service = service.clone();
        async move {
            let addresses: Vec<_> = tokio::net::lookup_host(service).await?.collect();
            copy_bidirectional(&mut client, &mut connect(&addresses).await?).await.map(drop)
        }
    })
    .await;
}

/// Serves each connection in a task that ends when this future is dropped.
async fn accept<F>(listener: TcpListener, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((client, _)) => {
                let _ = client.set_nodelay(true);
                connections.spawn(serve(client));
            }
            // With too many files open, a connection that closes makes room.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}
