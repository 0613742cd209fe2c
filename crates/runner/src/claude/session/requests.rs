//! Answers what Claude Code asks during a turn: hooks, permissions and team tools.

use serde_json::{Value, json};
use uuid::Uuid;

use super::Session;
use crate::claude::protocol::{self, Hook, Request, Response};
use crate::claude::workplace::SavedOutput;
use crate::referee::{Rpc, rpc_result};

impl Session<'_> {
    pub(super) async fn serve(&mut self, id: String, request: Request) {
        let response = match request {
            Request::HookCallback { input } if input.hook_event_name != "PreToolUse" => {
                Ok(self.after_call(&input).await)
            }
            Request::HookCallback { input } if self.meter.is_streaming() => {
                return self.held.push((id, input));
            }
            Request::HookCallback { input } => return self.check_call(id, input).await,
            // Claude Code asks again for files such as `.claude/`, and if the user's rules say so.
            Request::CanUseTool { tool_use_id, input, decision_reason_type } => Ok(
                if self.running.contains(&tool_use_id)
                    && decision_reason_type.as_deref() != Some("rule")
                {
                    json!({ "behavior": "allow", "updatedInput": input })
                } else {
                    json!({ "behavior": "deny", "message": "The user's settings want a person to approve this, and none is here. Find another way." })
                },
            ),
            Request::McpMessage { message } => {
                Ok(json!({ "mcp_response": self.serve_team_tools(message).await }))
            }
            Request::Other => Err("Rota cannot answer this request"),
        };
        self.process.send(&protocol::response(&id, response));
    }

    async fn after_call(&mut self, hook: &Hook) -> Value {
        let result = hook.tool_response.as_ref().ok_or(hook.error.as_deref().unwrap_or_default());
        let context = self.referee.after(&hook.call(), result).await;
        let output = json!({ "hookSpecificOutput": { "hookEventName": hook.hook_event_name, "additionalContext": context } });
        if context.is_empty() {
            return self.stop_if_over(json!({}));
        }
        self.unanswered.push(context);
        self.stop_if_over(output)
    }

    /// A command waits until Claude Code has shown that it would still use the launcher.
    pub(super) async fn check_call(&mut self, request_id: String, hook: Hook) {
        if hook.tool_name != "Bash" {
            return self.judge_call(&request_id, hook).await;
        }
        let question = Uuid::new_v4().to_string();
        self.process.send(&protocol::request(&question, protocol::get_settings()));
        self.awaiting_settings.insert(question, (request_id, hook));
    }

    pub(super) async fn take_settings(&mut self, answer: Response) {
        let Some((request_id, hook)) = self.awaiting_settings.remove(&answer.request_id) else {
            return;
        };
        match self.verify_launcher(&answer.response) {
            Ok(()) => self.judge_call(&request_id, hook).await,
            // The call gets no answer, and so never runs.
            Err(error) => self.fault = Some(error),
        }
    }

    async fn judge_call(&mut self, request_id: &str, hook: Hook) {
        // Claude Code shortens the name of a very long folder in a way of its own.
        if self.referee.transcript() != hook.transcript_path {
            self.saved_output.extend(SavedOutput::open(self.context, &hook.transcript_path));
            self.referee.set_transcript(hook.transcript_path.clone());
        }
        let response = match self.referee.judge(&hook.call(), self.calls.len() == 1).await {
            Ok(input) => {
                self.running.insert(hook.tool_use_id);
                let mut output =
                    json!({ "hookEventName": "PreToolUse", "permissionDecision": "allow" });
                if input != hook.tool_input {
                    output["updatedInput"] = input;
                }
                json!({ "hookSpecificOutput": output })
            }
            Err(reason) => {
                let output = json!({ "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason });
                self.stop_if_over(json!({ "hookSpecificOutput": output }))
            }
        };
        self.process.send(&protocol::response(request_id, Ok(response)));
    }

    /// Ends the turn once this reply's calls are done, with no further model request. The model
    /// reads the reason if the conversation goes on.
    fn stop_if_over(&self, mut response: Value) -> Value {
        if self.referee.is_over() && !self.ends_at_team_call {
            response["continue"] = false.into();
            response["stopReason"] = "That was a pause. Go on with the latest message.".into();
        }
        response
    }

    async fn serve_team_tools(&mut self, message: Value) -> Value {
        let (tool, arguments) = match self.referee.read_rpc(&message) {
            Rpc::Answered(answer) => return answer,
            Rpc::Call { tool, arguments } => (tool, arguments),
        };
        let id = message["params"]["_meta"]["claudecode/toolUseId"]
            .as_str()
            .map_or_else(|| message["id"].to_string(), str::to_owned);
        let is_last = self.calls.last().is_some_and(|call| call.0 == id);
        let said = self.referee.team_call(&id, &tool, arguments, is_last).await;
        let mut answer = rpc_result(&message, &said);
        // Unlike a hook that stops the turn, this leaves no word of an end in the conversation.
        if said.is_ok() && self.referee.is_over() {
            answer["result"]["_meta"] = json!({ "claude/endTurn": true });
            self.ends_at_team_call = true;
        }
        answer
    }
}
