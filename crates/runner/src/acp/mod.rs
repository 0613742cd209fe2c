//! Runs another vendor's agent over the Agent Client Protocol. It has its own tools, so the whole
//! process is sandboxed, and the board audits its diff.

mod errors;
mod relay;
mod session;

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse,
    SessionNotification,
};
use agent_client_protocol::{ByteStreams, Client};
use rota_core::job::Ending;
use rota_core::runners::Agent;
use rota_sandbox::ShellCommand;
use tokio::sync::{mpsc, oneshot};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use self::relay::Relay;
use self::session::{News, Session};
use crate::capture::{Output, Piped};
use crate::{Error, JobContext};

/// Says where the agent's program is.
pub fn find(agent: &Agent) -> Result<String, Error> {
    let command = agent.command.as_deref().unwrap_or_default();
    let program = command.split_whitespace().find(|word| !word.contains('=')).unwrap_or_default();
    let path = which::which(program).map_err(|_| Error::NoAgent(program.to_owned()))?;
    Ok(format!("the ACP agent at {}", path.display()))
}

pub async fn run(agent: &Agent, context: &JobContext<'_>) -> Result<Ending, Error> {
    find(agent)?;
    let command = ShellCommand::new(agent.command.as_deref().unwrap_or_default(), &context.folder);
    let Piped { mut running, stdin, stdout, stderr } =
        Piped::spawn(context.sandbox, command).await?;
    let mut errors = Output::new(stderr);

    let (tell, news) = mpsc::unbounded_channel();
    let (relay, on_update) = (Relay::start(tell.clone()).await?, tell.clone());
    let talk = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                let _ = on_update.send(News::Update(Box::new(notification.update)));
                Ok(())
            },
            agent_client_protocol::on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                let (reply, outcome) = oneshot::channel();
                let _ = tell.send(News::Asks(Box::new(request), reply));
                responder.respond(RequestPermissionResponse::new(
                    outcome.await.unwrap_or(RequestPermissionOutcome::Cancelled),
                ))
            },
            agent_client_protocol::on_receive_request!(),
        )
        .connect_with(
            ByteStreams::new(stdin.compat_write(), stdout.compat()),
            async |connection: ConnectionTo<agent_client_protocol::Agent>| {
                Session::new(context, agent, connection, news).play(relay.server()).await
            },
        );
    let result = tokio::select! {
        result = talk => result.map_err(Some),
        _ = running.wait() => Err(None),
        never = async { errors.follow().await; std::future::pending().await } => never,
    };
    // Some agents keep running after their input is closed.
    running.stop().await;
    match result {
        Ok(ending) => Ok(ending),
        Err(Some(error)) => errors::ending(&error, jiff::Timestamp::now()),
        Err(None) => {
            let errors = errors.finish().await?;
            let mut lines = errors.lines().filter(|line| !line.trim().is_empty());
            // A runtime's last line is often just its version.
            let cause = lines.clone().rfind(|line| line.to_lowercase().contains("error"));
            let last = cause.or(lines.next_back()).unwrap_or("it exited");
            Ok(Ending::Crashed(rota_core::text::headline(last, 300)))
        }
    }
}
