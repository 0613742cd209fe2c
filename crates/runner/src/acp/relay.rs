//! Brings the team tools to an ACP agent: it starts a shell as its MCP server, which passes each
//! line on to Rota over loopback.

use std::io;
use std::net::Ipv4Addr;

use agent_client_protocol::v1::schema::{McpServer, McpServerStdio};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use super::session::News;
use crate::referee::SERVER;

/// The most bytes that one connection may send in total.
const MAX_BYTES: u64 = 64 << 20;

pub struct Relay {
    port: u16,
    /// A client must send this first, since any process on this machine can reach the port.
    password: String,
    listener: JoinHandle<()>,
}

impl Relay {
    pub async fn start(tell: mpsc::UnboundedSender<News>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let password = uuid::Uuid::new_v4().simple().to_string();
        let expected = password.clone();
        let listener = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, expected.clone(), tell.clone()));
            }
        });
        Ok(Self { port, password, listener })
    }

    pub fn server(&self) -> McpServer {
        let script = format!(
            "exec 3<>/dev/tcp/127.0.0.1/{}; echo $ROTA_RELAY >&3; unset ROTA_RELAY; cat <&3 & cat >&3; kill $!",
            self.port
        );
        let password =
            agent_client_protocol::v1::schema::EnvVariable::new("ROTA_RELAY", &self.password);
        let bash = which::which("bash").unwrap_or_else(|_| "/bin/bash".into());
        McpServer::Stdio(
            McpServerStdio::new(SERVER, bash)
                .args(vec!["-c".to_owned(), script])
                .env(vec![password]),
        )
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn serve(
    stream: TcpStream,
    password: String,
    tell: mpsc::UnboundedSender<News>,
) -> Option<()> {
    let (reader, mut writer) = stream.into_split();
    let mut lines = BufReader::new(reader.take(MAX_BYTES)).lines();
    if lines.next_line().await.ok()?? != password {
        return None;
    }
    loop {
        let message: Value = serde_json::from_str(&lines.next_line().await.ok()??).ok()?;
        if message.get("id").is_some() {
            let (reply, answer) = oneshot::channel();
            tell.send(News::Rpc(message, reply)).ok()?;
            writer.write_all(format!("{}\n", answer.await.ok()?).as_bytes()).await.ok()?;
        }
    }
}
