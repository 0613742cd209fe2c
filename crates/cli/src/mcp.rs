//! `rota mcp`: lets any MCP client lead. It cannot approve, raise a budget or merge, and its runs
//! are detached, so they outlive it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use rota_core::board::{Caller, Command, RunState, TaskState};
use rota_core::event::{Event, Kind};
use rota_core::plan::{Draft, playbook};
use rota_core::report::{list, object, task_schema, text};
use rota_core::{Advice, Problem, RunId, handoff};
use rota_supervisor::project::Project;
use rota_supervisor::{Home, HostTools, PlaybookRun, Request, Result, Source, Started};
use serde_json::{Value, json};

use crate::args::Supervision;
use crate::{detach, view};

const INSTRUCTIONS: &str = "Rota runs a team of coding agents, in worktrees of their own. Start a run, then call wait until it ends. \
    Only the person can approve a plan, raise a budget or merge, with the `rota` command.";

const LISTED_TASKS: usize = 100;
const DEFAULT_WAIT: Duration = Duration::from_secs(50);
/// How often `wait` looks for a cancellation or a dead supervisor, which the store does not announce.
const POLL: Duration = Duration::from_millis(500);

#[derive(Clone)]
struct Server {
    here: PathBuf,
    /// The last event of each run that the client has been told of.
    seen: Arc<Mutex<HashMap<RunId, i64>>>,
}

pub fn serve(here: PathBuf) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let server = Server { here, seen: Arc::default() };
        let service =
            server.serve(rmcp::transport::stdio()).await.map_err(std::io::Error::other)?;
        service.waiting().await.map(drop).map_err(std::io::Error::other)
    });
    runtime.shutdown_background();
    served
}

fn tools() -> Vec<Tool> {
    let (string, run) = (json!({ "type": "string" }), text("Default: the project's latest."));
    let playbooks = playbook::BUILT_IN.map(|(name, _)| name).join(", ");
    let start = json!({
        "goal": string,
        "playbook": text(&format!("Default: feature, whose plan the person must approve. Built in: {playbooks}.")),
        "role": text("Give the goal to one agent of this role."),
        "tasks": task_schema(),
    });
    let tools = [
        (
            "start",
            "Start a run: of a playbook, of one role, or of your own tasks.",
            object(&["goal"], start),
        ),
        ("board", "See a run's state, tasks and cost.", object(&[], json!({ "run": run }))),
        (
            "wait",
            "Wait for news of a run: a report, mail, or its end.",
            object(&[], json!({ "run": run, "seconds": { "type": "integer" } })),
        ),
        (
            "send",
            "Write to a task's id, or to all.",
            object(&["to", "text"], json!({ "run": run, "to": string, "text": string })),
        ),
        (
            "add_tasks",
            "Add tasks to a run.",
            object(&["tasks"], json!({ "run": run, "tasks": task_schema() })),
        ),
        (
            "report",
            "Read a task's report, or with no task, the run's.",
            object(&[], json!({ "run": run, "task": string })),
        ),
        (
            "remember",
            "Save a fact for the project's agents.",
            object(&["text"], json!({ "text": string, "sources": list("Paths or addresses.") })),
        ),
        (
            "recall",
            "Search the project's notes and past reports.",
            object(&["query"], json!({ "query": string })),
        ),
    ];
    tools
        .into_iter()
        .map(|(name, description, schema)| {
            Tool::new(name, description, schema.as_object().cloned().unwrap_or_default())
        })
        .collect()
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let config = ServerConfig::new(ServerCapabilities::builder().enable_tools().build());
        config
            .with_server_info(Implementation::new("rota", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let (server, arguments) =
            (self.clone(), Value::from(request.arguments.unwrap_or_default()));
        let call = tokio::task::spawn_blocking(move || {
            server.call(&request.name, &arguments, &|| context.ct.is_cancelled())
        });
        let result =
            match call.await.map_err(|error| ErrorData::internal_error(error.to_string(), None))? {
                Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
                Err(error) => CallToolResult::error(vec![ContentBlock::text(error.with_hint())]),
            };
        Ok(result.into())
    }
}

impl Server {
    fn call(
        &self,
        tool: &str,
        arguments: &Value,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<String> {
        let mut home = Home::open()?;
        let optional = |key: &str| arguments[key].as_str().map(str::to_owned);
        let text = |key: &str| {
            optional(key).ok_or_else(|| Problem::new(format!("`{key}` is missing, or is not text")))
        };
        let run = |home: &Home| {
            home.find_run(&self.here, arguments["run"].as_str()).map(|stored| stored.run.id)
        };
        let project = || {
            rota_workspace::Checkout::find(&self.here)
                .map(|checkout| checkout.root.display().to_string())
        };
        let mut steer = |command: Command| {
            let run = run(&home)?;
            let done = home.steer(&run, &command)?;
            detach::restart(&home, &run).map(|_| done)
        };
        match tool {
            "start" => {
                let goal = text("goal")?;
                let tasks = arguments.get("tasks").filter(|tasks| !tasks.is_null());
                let source = match (tasks, optional("role"), optional("playbook")) {
                    (Some(tasks), ..) => Source::Tasks { title: goal, tasks: tasks.clone() },
                    (_, Some(role), _) => Source::Role { role, goal },
                    (_, _, Some(name)) => Source::Playbook(PlaybookRun {
                        name,
                        goal: Some(goal),
                        ..PlaybookRun::default()
                    }),
                    _ => Source::goal(goal),
                };
                self.start(&mut home, source)
            }
            "board" => board(&home, &run(&home)?),
            "wait" => {
                let time = arguments["seconds"].as_u64().map_or(DEFAULT_WAIT, Duration::from_secs);
                self.wait(&home, &run(&home)?, time, is_cancelled)
            }
            "send" => {
                steer(Command::Send { to: text("to")?, text: text("text")?, by: Caller::Lead })
            }
            "add_tasks" => {
                let tasks = Draft::from_json(&arguments["tasks"])?.into_tasks();
                steer(Command::Add { tasks, by: Caller::Lead })
            }
            "report" => {
                let (_, tasks) = home.store.snapshot(&run(&home)?)?;
                Ok(match optional("task") {
                    Some(id) => handoff::done(crate::commands::find_task(&tasks, &id)?),
                    None => handoff::final_report(&tasks).unwrap_or_else(|| {
                        tasks.iter().map(handoff::done).collect::<Vec<_>>().join("\n")
                    }),
                })
            }
            "remember" => {
                let sources =
                    serde_json::from_value(arguments["sources"].clone()).unwrap_or_default();
                home.remember(&project()?, "an MCP client", text("text")?, sources)
                    .map(|()| "Noted.".to_owned())
            }
            "recall" => home.recall(&project()?, &text("query")?),
            _ => Err(Problem::unknown("tool", tool, tools().iter().map(|tool| &*tool.name)).into()),
        }
    }

    fn start(&self, home: &mut Home, source: Source) -> Result<String> {
        let project = Project::load(home, &self.here)?;
        let request = Request { has_outside_lead: true, ..Request::new(source) };
        let mut started = Started::new(home, &project, request)?;
        let host_tools =
            HostTools::for_agents(home, &project.checkout.root, &mut started.board, true)?;
        let mut lines = started.create(home, &project)?;
        lines.extend(
            host_tools.payers(&started.board).iter().map(|payer| format!("It is paid by {payer}.")),
        );
        let run = &started.board.run().id;
        detach::start(home, run, &Supervision::default())?;
        lines.insert(0, format!("Started run {run}."));
        Ok(lines.join("\n"))
    }

    fn wait(
        &self,
        home: &Home,
        run: &RunId,
        time: Duration,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<String> {
        let seen = || self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let start = Instant::now();
        let mut after = seen().get(run).copied().unwrap_or(0);
        let mut news = Vec::new();
        let this_thread = std::thread::current();
        let _subscription = home.subscribe(move || this_thread.unpark());
        while !is_cancelled() {
            let is_live = home.is_supervised(run);
            let events = home.store.events(run, None, after, u32::MAX)?;
            after = events.last().map_or(after, |(number, _)| *number);
            news.extend(events.iter().filter_map(|(_, event)| as_news(event)));
            if !news.is_empty() || !is_live || start.elapsed() >= time {
                seen().insert(run.clone(), after);
                break;
            }
            std::thread::park_timeout(POLL.min(time.saturating_sub(start.elapsed())));
        }
        let news = if news.is_empty() { "No news.".to_owned() } else { news.join("\n") };
        Ok(format!("{news}\n\n{}", board(home, run)?))
    }
}

fn as_news(event: &Event) -> Option<String> {
    use TaskState::{Blocked, Done, Failed, NeedsYou};
    match &event.kind {
        Kind::Mail { from, to, text } if to == "lead" || to == "user" => {
            Some(format!("Mail from {from} to {to}:\n{}", view::indented(text, "> ")))
        }
        Kind::Task { state: Done | NeedsYou | Failed | Blocked, .. } => {
            Some(format!("{}: {}", event.task.as_deref()?, event.kind))
        }
        Kind::Run { state, .. } if *state != RunState::Running => {
            Some(format!("The run: {}", event.kind))
        }
        _ => None,
    }
}

/// For a large run, only the tasks that most need a lead are listed.
fn board(home: &Home, run: &str) -> Result<String> {
    use TaskState::{Blocked, Done, Ready, Waiting};
    let mut status = home.status(run)?;
    let mut notes: Vec<String> = view::status::hints(&status)
        .iter()
        .map(|hint| format!("\nFor the person: {hint}"))
        .collect();
    if status.tasks.len() > LISTED_TASKS {
        let (all, done) =
            (status.tasks.len(), status.tasks.iter().filter(|task| task.state == Done).count());
        notes.push(format!("\n{done} of {all} tasks are done; only {LISTED_TASKS} are listed."));
        status.tasks.sort_by_key(|task| {
            (task.state == Done, matches!(task.state, Blocked | Ready | Waiting))
        });
        status.tasks.truncate(LISTED_TASKS);
    }
    Ok(view::status::run(&status, None) + &notes.concat())
}
