//! Holds one job to its policy, limits and contract, whichever runner plays it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rota_core::job::{Activity, Answer, Ending, Signal};
use rota_core::policy::{Access, Call, Permit, Place};
use rota_core::price::Tokens;
use rota_core::prompt::{self, REPORT, REQUEST_ACCESS};
use rota_core::report::Contract;
use rota_core::text::head;
use serde::Deserialize;
use serde_json::Value;

use crate::Stage;

/// How team tools are named to an agent.
pub const TEAM_PREFIX: &str = "mcp__rota__";

const MAX_REPEATS: u32 = 10;
/// How much of a call's input or of a message goes into the log.
const LOGGED_BYTES: usize = 4_000;

pub struct Referee<'a> {
    stage: &'a Stage<'a>,
    replies: u32,
    last_call: (String, Value),
    repeats: u32,
    was_reminded: bool,
    /// The board has said that the tools of the latest reply must not run.
    is_halted: bool,
    /// Set once the job must make no further model call.
    ending: Option<Ending>,
    /// A valid report that other calls of its reply came after.
    early_report: Option<Value>,
    /// By call id, so that a repeated call has no second effect.
    answers: HashMap<String, Result<String, String>>,
    /// A folder of the runner's own that the agent may read.
    pub spill: Option<PathBuf>,
}

impl<'a> Referee<'a> {
    pub fn new(stage: &'a Stage<'a>) -> Self {
        Self {
            stage,
            replies: 0,
            last_call: Default::default(),
            repeats: 0,
            was_reminded: false,
            is_halted: false,
            ending: None,
            early_report: None,
            answers: HashMap::new(),
            spill: None,
        }
    }

    pub fn is_over(&self) -> bool {
        self.ending.is_some()
    }

    /// Books a model reply, before any of its tools runs.
    pub async fn reply(&mut self, model: String, tokens: Tokens) {
        self.replies += 1;
        let turns = self.stage.job.limits.turns;
        if self.stage.link.ask(Signal::Usage { model, tokens }).await != Some(Answer::Go) {
            self.is_halted = true;
            self.ending = Some(Ending::Yielded);
        } else if self.replies >= turns {
            self.ending
                .get_or_insert(Ending::Exhausted(format!("reached its limit of {turns} turns")));
        }
    }

    pub fn said(&self, text: &str) {
        if !text.trim().is_empty() {
            self.stage.link.show(Activity::Said { text: head(text, LOGGED_BYTES).to_owned() });
        }
    }

    /// Decides on a call made from the folder `cwd`. `is_alone` if its reply has no other.
    pub fn judge(
        &mut self,
        tool: &str,
        input: &Value,
        cwd: &Path,
        is_alone: bool,
    ) -> Result<Permit, String> {
        let call = (tool.to_owned(), input.clone());
        self.repeats = if self.last_call == call { self.repeats + 1 } else { 1 };
        self.last_call = call;
        // A report alone does no more harm and spends no more, and refusing it would cost a reply.
        let verdict = if self.is_halted
            && !(is_alone && tool.strip_prefix(TEAM_PREFIX) == Some(REPORT))
        {
            Err("The run is pausing, so this call was not run. Make it again when you are told to carry on.".to_owned())
        } else if self.repeats >= MAX_REPEATS {
            self.ending = Some(Ending::Stalled(format!(
                "made the same {tool} call {MAX_REPEATS} times running"
            )));
            Err("You have made this same call many times running, so it was not run.".to_owned())
        } else {
            self.apply_policy(tool, input, cwd)
        };
        let (tool, input) = (tool.trim_start_matches(TEAM_PREFIX).to_owned(), self.summary(input));
        self.stage.link.show(match &verdict {
            Ok(_) => Activity::Called { tool, input },
            Err(reason) => Activity::Refused { tool, input, reason: reason.clone() },
        });
        verdict
    }

    fn apply_policy(&self, tool: &str, input: &Value, cwd: &Path) -> Result<Permit, String> {
        let policy = &self.stage.job.policy;
        let text = |key: &str| input[key].as_str().unwrap_or_default();
        let judge_path =
            |path: &str| policy.judge(&Call::File { tool, path, place: self.place(cwd, path) });
        match tool {
            _ if tool.starts_with(TEAM_PREFIX) => Ok(Permit::Plain),
            "Read" | "Edit" | "Write" => judge_path(text("file_path")),
            "NotebookEdit" => judge_path(text("notebook_path")),
            "Grep" => judge_path(text("path")),
            "Glob" => {
                let pattern = text("pattern");
                let (fixed, rest) =
                    pattern.split_at(pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len()));
                if rest.contains("..") || rest.contains("{/") || rest.contains(",/") {
                    return Err(
                        "Give the folder to search as `path`, and a pattern within it.".to_owned()
                    );
                }
                let folder = fixed.rfind('/').map_or("", |slash| &fixed[..=slash]);
                judge_path(&Path::new(text("path")).join(folder).to_string_lossy())
            }
            "Bash" if input["dangerouslyDisableSandbox"] == true => Err(format!(
                "The sandbox stays on. Run the command in it, or ask for what it lacks with {REQUEST_ACCESS}."
            )),
            "Bash" => policy.judge(&Call::Shell { command: text("command") }),
            "WebFetch" => policy.judge(&Call::Fetch { url: text("url") }),
            _ => policy.judge(&Call::Other { tool }),
        }
    }

    fn absolute(&self, cwd: &Path, path: &str) -> PathBuf {
        if path.starts_with('~') { self.stage.host.expand(path) } else { cwd.join(path) }
    }

    fn place(&self, cwd: &Path, path: &str) -> Place {
        let path = self.absolute(cwd, path.trim());
        // A tool may drop `..` before it follows links, or after; both must lead to one place.
        let place = self.stage.cell.place(&path);
        let resolve = rota_sandbox::files::resolve;
        match place {
            _ if resolve(&without_dots(&path)) != resolve(&path) => Place::Outside,
            Place::Outside
                if self
                    .spill
                    .as_ref()
                    .is_some_and(|spill| resolve(&path).starts_with(resolve(spill))) =>
            {
                Place::Readable
            }
            place => place,
        }
    }

    /// The part of a call's input that tells a person what it does.
    fn summary(&self, input: &Value) -> String {
        let keys = ["command", "file_path", "notebook_path", "pattern", "url", "query", "summary"];
        let text = keys
            .iter()
            .find_map(|key| input[key].as_str())
            .map_or_else(|| input.to_string(), str::to_owned);
        head(&text, LOGGED_BYTES).replace(&format!("{}/", self.stage.folder.display()), "")
    }

    /// Carries out a call of a team tool. `is_last` if no other call of its reply comes after.
    pub async fn team_call(
        &mut self,
        id: &str,
        tool: &str,
        arguments: Value,
        is_last: bool,
    ) -> Result<String, String> {
        if let Some(answer) = self.answers.get(id) {
            return answer.clone();
        }
        let is_offered =
            prompt::team_tools(self.stage.job).iter().any(|offered| offered.name == tool);
        let answer = match tool {
            REPORT if is_offered => self.report(arguments, is_last).await,
            REQUEST_ACCESS if is_offered => self.request_access(&arguments).await,
            _ => Err(format!("You have no tool called {tool}.")),
        };
        if let Err(reason) = &answer {
            self.stage.link.show(Activity::Refused {
                tool: tool.to_owned(),
                input: String::new(),
                reason: reason.clone(),
            });
        }
        self.answers.insert(id.to_owned(), answer.clone());
        answer
    }

    async fn report(&mut self, arguments: Value, is_last: bool) -> Result<String, String> {
        let signal = Signal::Report { arguments: arguments.clone(), is_final: is_last };
        if let Some(Answer::Refused(problem)) = self.stage.link.ask(signal).await {
            return Err(format!("The report was not accepted: {problem}"));
        }
        self.early_report = (!is_last).then_some(arguments);
        self.ending = Some(Ending::Yielded);
        Ok("Received.".to_owned())
    }

    async fn request_access(&mut self, arguments: &Value) -> Result<String, String> {
        #[derive(Deserialize)]
        struct Request {
            access: String,
            #[serde(default)]
            path: String,
            reason: String,
        }
        let request = Request::deserialize(arguments).map_err(|error| error.to_string())?;
        let path = rota_sandbox::files::resolve(&self.absolute(&self.stage.folder, &request.path));
        let shown = path.display().to_string();
        let access = match (request.access.as_str(), self.stage.cell.place(&path)) {
            ("network", _) => Access::Network,
            ("read" | "write", _) if request.path.is_empty() => {
                return Err("Name the `path`.".to_owned());
            }
            ("read", Place::Outside) => Access::Read(shown),
            ("write", Place::Tree(path)) if self.stage.job.policy.writes.is_some() => {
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
        self.stage.link.ask(Signal::Request { access, reason: request.reason }).await;
        self.ending = Some(Ending::Yielded);
        Ok("The person has been asked. You will be told the answer.".to_owned())
    }

    /// The agent's turn is over, with `text` as its last message. Returns how the job ends, or
    /// what to tell the agent so that it goes on.
    pub async fn end_of_turn(&mut self, text: String) -> Result<Ending, &'static str> {
        if let Some(arguments) = self.early_report.take() {
            self.stage.link.ask(Signal::Report { arguments, is_final: true }).await;
        }
        let is_text = self.stage.job.contract == Contract::Text;
        match self.ending.take() {
            _ if is_text && !text.trim().is_empty() => Ok(Ending::Text(text)),
            Some(ending) => Ok(ending),
            None if std::mem::replace(&mut self.was_reminded, true) => Ok(Ending::Text(text)),
            None if is_text => Err(prompt::EMPTY_ANSWER),
            None => Err(prompt::REMINDER),
        }
    }
}

fn without_dots(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut plain, component| {
        match component {
            std::path::Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
        plain
    })
}
