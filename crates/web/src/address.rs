//! The page's address. It stays the same from one `rota web` to the next, so that an open page comes
//! back to life, with the drafts that the browser has kept for that address.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::OpenOptionsExt;

use axum::http::{HeaderMap, HeaderValue, Method, header};
use rota_core::Problem;
use rota_supervisor::{Home, Result};
use sha2::{Digest, Sha256};

const FILE: &str = "page-address";

pub struct Address {
    pub port: u16,
    /// It is in the path, since a cookie would go to every other port of this host too.
    pub token: String,
}

impl Address {
    /// A secret is used again only on its own port. Whatever holds that port may have been sent it.
    pub fn bind(home: &Home, port: Option<u16>) -> Result<(Self, TcpListener)> {
        let (file, listen) =
            (home.root.join(FILE), |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)));
        let last = std::fs::read_to_string(&file).unwrap_or_default();
        let last =
            last.split_once(' ').and_then(|(port, token)| Some((port.parse::<u16>().ok()?, token)));
        if let Some((own, token)) =
            last.filter(|(own, token)| port.is_none_or(|port| port == *own) && token.len() == 32)
            && let Ok(listener) = listen(own)
        {
            return Ok((Self { port: own, token: token.to_owned() }, listener));
        }
        let port = port.unwrap_or(0);
        let listener = listen(port).map_err(|error| {
            Problem::new(format!("port {port} cannot be used: {error}"))
                .hint("leave `--port` out to get a free one")
        })?;
        let address = Self {
            port: listener.local_addr()?.port(),
            token: uuid::Uuid::new_v4().simple().to_string(),
        };
        let mut file = std::fs::File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(file)?;
        write!(file, "{} {}", address.port, address.token)?;
        Ok((address, listener))
    }

    pub fn admits(&self, method: &Method, path: &str, headers: &HeaderMap) -> bool {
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
