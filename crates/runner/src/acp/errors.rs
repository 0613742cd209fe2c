//! What an ACP agent's errors mean for its job.

use agent_client_protocol::Error as AgentError;
use jiff::{SignedDuration, Timestamp};
use rota_core::api_error;
use rota_core::job::Ending;
use rota_core::text::headline;

use crate::Error;

const AUTHENTICATION_REQUIRED: i32 = -32000;
/// Codex's code, for a plan's limit and for a limit on spending.
const QUOTA_EXCEEDED: i32 = -32003;
/// Gemini CLI's code.
const RATE_LIMITED: i32 = 429;
/// How long a limit is waited out if the agent does not say when it resets.
const UNKNOWN_WAIT: SignedDuration = SignedDuration::from_hours(1);

pub fn needs_sign_in(error: &AgentError) -> bool {
    i32::from(error.code) == AUTHENTICATION_REQUIRED
}

pub fn ending(error: &AgentError, now: Timestamp) -> Result<Ending, Error> {
    let (code, data) = (i32::from(error.code), error.data.clone().unwrap_or_default());
    let text = data["message"].as_str().map_or_else(|| error.to_string(), str::to_owned);
    let cause = headline(&text.replace('\n', " "), 300);
    let kind = data["codexErrorInfo"].as_str().unwrap_or_default();
    let resets_at = data["resetsAt"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    let is_limit = code == QUOTA_EXCEEDED || kind == "usageLimitExceeded";
    if is_limit && (resets_at.is_some() || text.contains("hit your usage limit")) {
        let resets_at = resets_at.unwrap_or(now + UNKNOWN_WAIT).as_millisecond();
        return Ok(Ending::UsageLimit { model: None, resets_at });
    }
    if is_limit
        || needs_sign_in(error)
        || kind == "unauthorized"
        || api_error::is_of_the_account(&text)
    {
        return Err(Error::Refused(cause));
    }
    Ok(match kind {
        _ if code == RATE_LIMITED => Ending::Busy(cause),
        "rateLimitExceeded" | "serverOverloaded" => Ending::Busy(cause),
        "badRequest" | "contextWindowExceeded" => Ending::Failed(cause),
        _ => Ending::Crashed(cause),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_limit_is_waited_out_and_a_fault_of_the_account_stops_the_run() {
        let read = |code: i32, message: &str, data: Value| {
            ending(&AgentError::new(code, message).data(data), Timestamp::UNIX_EPOCH).ok()
        };
        let limit = |resets_at| Some(Ending::UsageLimit { model: None, resets_at });
        let older = json!({ "message": "You've hit your usage limit.", "codexErrorInfo": "usageLimitExceeded" });
        assert_eq!(read(-32603, "Internal error", older), limit(3_600_000));
        assert_eq!(
            read(-32003, "Limit", json!({ "resetsAt": "1970-01-01T00:00:09Z" })),
            limit(9_000)
        );
        assert_eq!(
            read(-32003, "Quota exceeded. Check your plan and billing details.", Value::Null),
            None
        );
        assert_eq!(read(-32000, "Authentication required", Value::Null), None);
        assert!(matches!(read(429, "Rate limit exceeded", Value::Null), Some(Ending::Busy(_))));
        assert!(matches!(read(-32603, "Internal error", Value::Null), Some(Ending::Crashed(_))));
    }
}
