//! Carries out the calls of team tools.

use std::path::PathBuf;

use fs_err as fs;
use rota_core::hooks::{Moment, Say};
use rota_core::job::{Activity, Ending, Signal};
use rota_core::policy::{self, Access, Place};
use rota_core::prompt::{
    self, ADD_TASKS, BOARD, DELETE, FETCH, MOVE, RECALL, REMEMBER, REPORT, REQUEST_ACCESS, SEND,
    WAIT,
};
use rota_core::report::Contract;
use rota_core::report::evidence::{self, Sources};
use rota_core::text::headline;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Referee, Said};
use crate::JobContext;

/// How many of an acceptance's commands are kept with its report.
const KEPT_COMMANDS: usize = 20;

/// What a report can cite. A review starts afresh, so all that it has run is known.
struct WithCommands<'a> {
    context: &'a JobContext<'a>,
    commands: Option<&'a [String]>,
}

impl Sources for WithCommands<'_> {
    fn file(&self, path: &str) -> Option<String> {
        self.context.file(path)
    }

    fn page(&self, url: &str) -> Option<String> {
        self.context.page(url)
    }

    fn has_run(&self, command: &str) -> bool {
        self.commands.is_none_or(|commands| evidence::is_among(command, commands))
    }
}

impl Referee<'_> {
    /// Runs a team tool. `is_last` means that no other call follows in the same reply.
    pub async fn team_call(
        &mut self,
        id: &str,
        tool: &str,
        arguments: Value,
        is_last: bool,
    ) -> Said {
        if let Some(answer) = self.answers.get(id) {
            return answer.clone();
        }
        let answer = self.carry_out(tool, arguments, is_last).await;
        if let Err(reason) = &answer {
            self.context.link.show(Activity::Refused {
                tool: tool.to_owned(),
                input: String::new(),
                reason: reason.clone(),
            });
        }
        self.answers.insert(id.to_owned(), answer.clone());
        answer
    }

    async fn carry_out(&mut self, tool: &str, arguments: Value, is_last: bool) -> Said {
        let text = |key: &str| {
            arguments[key]
                .as_str()
                .map(str::to_owned)
                .ok_or_else(|| format!("`{key}` is missing, or is not text."))
        };
        let offered = self.context.job.team_tools.iter().find(|offered| offered.name == tool);
        match offered.map_or("", |offered| &offered.name) {
            REPORT => self
                .report(arguments, is_last)
                .await
                .map_err(|problem| format!("The report was not accepted: {problem}")),
            REQUEST_ACCESS => self.request_access(&arguments).await,
            SEND => {
                let to = text("to")?;
                let sent = self.ask(Signal::Send { to: to.clone(), text: text("text")? }).await?;
                if to == rota_core::board::USER {
                    self.ending = Some(Ending::Yielded);
                }
                Ok(sent)
            }
            ADD_TASKS => {
                let add =
                    |is_final| Signal::AddTasks { tasks: arguments["tasks"].clone(), is_final };
                self.ask(add(false)).await?;
                self.announce_tasks(&arguments["tasks"]).await?;
                self.ask(add(true)).await
            }
            BOARD => self.ask(Signal::Board).await,
            WAIT => self.wait(false).await,
            REMEMBER => {
                let sources = Vec::deserialize(&arguments["sources"]).unwrap_or_default();
                self.ask(Signal::Remember { text: text("text")?, sources }).await
            }
            RECALL => self.ask(Signal::Recall { query: text("query")? }).await,
            FETCH => {
                let offset = arguments["offset"].as_u64().unwrap_or(0) as usize;
                crate::web::read(self.context, &text("url")?, offset).await
            }
            MOVE => self.move_file(&text("from")?, &text("to")?),
            DELETE => fs::remove_file(self.own_file(&text("path")?, true)?)
                .map(|()| "Deleted.".to_owned())
                .map_err(|error| error.to_string()),
            _ => Err(format!("You have no tool called {tool}.")),
        }
    }

    pub(super) async fn wait(&mut self, is_implied: bool) -> Said {
        let said = self.ask(Signal::Wait { is_implied }).await?;
        self.is_waiting = true;
        self.ending = Some(Ending::Yielded);
        Ok(said)
    }

    async fn report(&mut self, arguments: Value, is_last: bool) -> Said {
        let mut arguments: Value =
            serde_json::from_str(&self.context.relative(&arguments.to_string()))
                .unwrap_or(arguments);
        let contract = self.context.job.contract;
        if self.has_unseen_failure && arguments["status"] == "done" {
            self.has_unseen_failure = false;
            return Err(prompt::FAILED_EDIT.to_owned());
        }
        if self.context.job.policy.writes.is_some()
            && !self.was_told_of_repository
            && self.limit().is_none()
            && let Some(state) = (self.context.unsettled_state)()
        {
            self.was_told_of_repository = true;
            return Err(prompt::unsettled_repository(state));
        }
        if !matches!(contract, Contract::Change | Contract::Plan | Contract::Status) {
            let commands = (contract == Contract::Review).then_some(&self.commands[..]);
            let sources = WithCommands { context: self.context, commands };
            let faults = tokio::task::block_in_place(|| evidence::check(&mut arguments, &sources));
            if let (Some(commands), Some(fields)) = (commands, arguments.as_object_mut()) {
                let latest = &commands[commands.len().saturating_sub(KEPT_COMMANDS)..];
                fields.insert(
                    "commands_run".to_owned(),
                    latest.iter().map(|it| headline(it, 200)).collect(),
                );
            }
            if let Some(objection) = self.objection_to(&faults) {
                return Err(objection);
            }
        }
        if !matches!(contract, Contract::Plan | Contract::Setup) {
            rota_core::secrets::hide(&mut arguments, &self.context.private_values);
        }
        let mut moments = self.context.job.hooks.iter().map(|hook| hook.moment);
        let is_final = is_last && !moments.any(|at| at.ends_a_task() || at == Moment::TaskCreated);
        let said = self.ask(Signal::Report { arguments: arguments.clone(), is_final }).await?;
        if contract == Contract::Plan {
            self.announce_tasks(&arguments["tasks"]).await?;
        }
        self.early_report = if is_final { None } else { Some(arguments) };
        self.has_reported = is_final;
        self.ending = Some(Ending::Yielded);
        Ok(said)
    }

    /// Returns an objection to false citations, but only once, and only if the agent may still
    /// reply. Otherwise the report is accepted with those citations marked.
    pub(super) fn objection_to(&mut self, faults: &[String]) -> Option<String> {
        if faults.is_empty() || self.limit().is_some() || self.was_told_of_citations {
            return None;
        }
        self.was_told_of_citations = true;
        self.context.link.note(format!("{}: {}", evidence::REFUSAL, faults.join("; ")));
        Some(prompt::false_citations(faults))
    }

    /// Runs the `TaskCreated` hooks. If one objects, none of the tasks is added.
    async fn announce_tasks(&self, tasks: &Value) -> Result<(), String> {
        for task in tasks.as_array().into_iter().flatten() {
            let id = task["id"].as_str().map_or_else(|| task["id"].to_string(), str::to_owned);
            let brief = task["brief"].as_str().unwrap_or_default();
            let fields = json!({ "task_id": id, "task_subject": headline(brief, 200), "task_description": brief });
            if let Say::Block(reason) | Say::Stop(reason) =
                self.run_hooks(Moment::TaskCreated, "", fields).await.say
            {
                return Err(format!("No task was added, because of `{id}`. {reason}"));
            }
        }
        Ok(())
    }

    async fn request_access(&mut self, arguments: &Value) -> Said {
        #[derive(Deserialize)]
        struct Request {
            access: String,
            #[serde(default)]
            host: String,
            #[serde(default)]
            path: String,
            reason: String,
        }
        let request = Request::deserialize(arguments).map_err(|error| error.to_string())?;
        let path = rota_sandbox::files::resolve(
            &self.context.absolute(&self.context.folder, &request.path),
        );
        let shown = path.display().to_string();
        let place = self.context.sandbox.spec().place(&path);
        let access = match (request.access.as_str(), place) {
            ("network", _) if request.host.is_empty() => Access::Network,
            ("network", _) if policy::is_host(&request.host) => Access::Host(request.host),
            ("network", _) => {
                return Err("Give `host` as a bare name, such as example.com.".to_owned());
            }
            ("read" | "write", _) if request.path.is_empty() => {
                return Err("Name the `path`.".to_owned());
            }
            ("read", Place::Outside) => Access::Read(shown),
            ("write", Place::Tree(path)) if self.context.job.policy.writes.is_some() => {
                Access::Change(path)
            }
            ("write", Place::Outside | Place::Readable) => Access::Write(shown),
            ("read" | "write", _) => {
                return Err(
                    "There is nothing that a person could add to your access there.".to_owned()
                );
            }
            _ => return Err("`access` is one of network, read and write.".to_owned()),
        };
        self.context.link.ask(Signal::Request { access, reason: request.reason }).await;
        self.ending = Some(Ending::Yielded);
        Ok("The person has been asked. You will be told the answer.".to_owned())
    }

    fn own_file(&self, path: &str, deletes: bool) -> Result<PathBuf, String> {
        let scope = self.context.job.policy.writes.as_ref();
        match self.place(&self.context.folder, path) {
            Place::Tree(own)
                if scope.is_some_and(|scope| {
                    if deletes { scope.allows_deleting(&own) } else { scope.allows(&own) }
                }) && !own.split('/').any(|part| part == ".git") =>
            {
                Ok(self.context.tree.join(own))
            }
            _ if deletes => {
                Err(format!("Your role may not delete {path}. Move it instead, or leave it."))
            }
            _ => Err(format!("{path} is outside what your role may change.")),
        }
    }

    fn move_file(&self, from: &str, to: &str) -> Said {
        let (source, target) = (self.own_file(from, false)?, self.own_file(to, false)?);
        if !source.is_file() || target.symlink_metadata().is_ok() {
            return Err(format!("{from} must be a file, and {to} must be free."));
        }
        if let Some(folder) = target.parent() {
            fs::create_dir_all(folder).map_err(|error| error.to_string())?;
        }
        fs::rename(source, &target).map_err(|error| error.to_string())?;
        Ok("Moved.".to_owned())
    }
}
