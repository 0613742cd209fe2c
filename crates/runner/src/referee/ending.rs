//! What follows when an agent's turn is over: its job ends, or it is told something and goes on.

use rota_core::hooks::{Moment, Say};
use rota_core::job::{Ending, Signal};
use rota_core::prompt::{self, WAIT};
use rota_core::report::{Contract, evidence};
use rota_core::text::headline;
use serde_json::json;

use super::Referee;

/// As in Claude Code, a hook cannot keep an agent going for ever.
const MAX_HOOK_BLOCKS: u32 = 8;

pub enum Next {
    End(Ending),
    Say(String),
}

impl Referee<'_> {
    /// Decides what follows a turn. `text` is the agent's last message, if it ended with one.
    pub async fn end_of_turn(&mut self, text: String) -> Next {
        match self.conclude(self.context.relative(&text)).await {
            Next::Say(text) => match self.limit() {
                Some(ending) => Next::End(ending),
                None => Next::Say(self.with_mail(text).await),
            },
            end @ Next::End(_) => end,
        }
    }

    /// Ends the job now, with what the agent has handed in.
    pub async fn cut_short(&mut self) -> Ending {
        self.is_halted = true;
        self.is_waiting = false;
        match self.conclude(String::new()).await {
            Next::End(ending) => ending,
            Next::Say(_) => Ending::Yielded,
        }
    }

    async fn conclude(&mut self, mut text: String) -> Next {
        let job = self.context.job;
        if self.ending.is_none() && job.team_tools.iter().any(|tool| tool.name == WAIT) {
            let _ = self.wait(true).await;
        }
        let ending = self.ending.take();
        if let Some(arguments) = self.early_report.take() {
            if self.has_unseen_failure && arguments["status"] == "done" {
                return Next::Say(format!("The report was not accepted: {}", prompt::FAILED_EDIT));
            }
            let summary = arguments["summary"].as_str().unwrap_or_default();
            if let Some(objection) = self.complete(arguments["status"] != "blocked", summary).await
            {
                return Next::Say(objection);
            }
            return match self.ask(Signal::Report { arguments, is_final: true }).await {
                Ok(_) => Next::End(Ending::Yielded),
                Err(refusal) => Next::Say(refusal),
            };
        }
        if std::mem::take(&mut self.is_waiting) && !self.has_reported {
            return Next::End(Ending::Yielded);
        }
        let is_text = job.contract == Contract::Text;
        if is_text && !text.trim().is_empty() {
            let faults = tokio::task::block_in_place(|| {
                evidence::check_text(&mut text, job.cites, self.context)
            });
            let objection = match self.objection_to(&faults) {
                None => self.complete(true, &text).await,
                objection => objection,
            };
            return objection.map_or(Next::End(Ending::Text(text)), Next::Say);
        }
        match ending {
            Some(ending) => Next::End(ending),
            None if std::mem::replace(&mut self.was_reminded, true) => {
                Next::End(Ending::Text(text))
            }
            None => {
                Next::Say(if is_text { prompt::EMPTY_ANSWER } else { prompt::REMINDER }.to_owned())
            }
        }
    }

    /// Runs the hooks for the end of a task, and returns what one of them objects.
    async fn complete(&mut self, is_done: bool, last_words: &str) -> Option<String> {
        let job = self.context.job;
        let fields = json!({ "task_id": job.task, "task_subject": headline(&job.brief, 200), "task_description": job.brief });
        let (may_block, has_blocked) = (self.hook_blocks < MAX_HOOK_BLOCKS, self.hook_blocks > 0);
        self.hook_blocks += 1;
        if is_done {
            match self.run_hooks(Moment::TaskCompleted, "", fields).await.say {
                Say::Block(reason) if may_block => return Some(reason),
                Say::Block(reason) | Say::Broken(reason) | Say::Stop(reason) => {
                    self.context.link.tell(Signal::Doubt(reason))
                }
                Say::Pass => {}
            }
        }
        for moment in [Moment::Stop, Moment::TeammateIdle] {
            let fields =
                json!({ "stop_hook_active": has_blocked, "last_assistant_message": last_words });
            if let Say::Block(reason) = self.run_hooks(moment, "", fields).await.say
                && may_block
            {
                return Some(reason);
            }
        }
        None
    }
}
