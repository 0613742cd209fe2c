//! Answers what Claude Code asks during a turn: hooks, permissions and team tools.

use rota_core::policy::Permit;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Session;
use crate::claude::protocol::{self, Hook, Request};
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
            Request::HookCallback { input } => return self.check_call(&id, input).await,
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
        let context = self.referee.after(&hook.call(), hook.tool_response.as_ref()).await;
        let output = json!({ "hookSpecificOutput": { "hookEventName": hook.hook_event_name, "additionalContext": context } });
        if context.is_empty() {
            return self.stop_if_over(json!({}));
        }
        self.unanswered.push(context);
        self.stop_if_over(output)
    }

    pub(super) async fn check_call(&mut self, request_id: &str, hook: Hook) {
        // Output that is too long to show is saved beside the transcript.
        self.referee.spill = Some(hook.transcript_path.with_extension("").join("tool-results"));
        self.referee.transcript.clone_from(&hook.transcript_path);
        let verdict = self.referee.judge(&hook.call(), self.calls.len() == 1).await;
        let response = match verdict.and_then(|permit| self.allowance(permit, hook.tool_input)) {
            Ok(output) => {
                self.running.insert(hook.tool_use_id);
                json!({ "hookSpecificOutput": output })
            }
            Err(reason) => {
                let output = json!({ "hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason });
                self.stop_if_over(json!({ "hookSpecificOutput": output }))
            }
        };
        self.process.send(&protocol::response(request_id, Ok(response)));
    }

    /// The hook's output for an allowed call. An install is swapped for a ticket to the network.
    fn allowance(&self, permit: Permit, mut input: Value) -> Result<Value, String> {
        let mut output = json!({ "hookEventName": "PreToolUse", "permissionDecision": "allow" });
        if permit == Permit::Install {
            let number = Uuid::new_v4().simple().to_string();
            let command = input["command"].as_str().unwrap_or_default();
            let ticket = rota_sandbox::helper::ticket(&self.launcher, &number, command);
            input["command"] = ticket.map_err(|error| error.to_string())?.into();
            output["updatedInput"] = input;
        }
        Ok(output)
    }

    /// Ends the turn once this reply's calls are done, with no further model request.
    fn stop_if_over(&self, mut response: Value) -> Value {
        if self.referee.is_over() {
            response["continue"] = false.into();
            response["stopReason"] = "This job is over.".into();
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
        rpc_result(&message, &self.referee.team_call(&id, &tool, arguments, is_last).await)
    }
}
