//! The tools that Rota itself offers to an agent.

use serde_json::{Value, json};

use crate::job::AgentJob;
use crate::report::object;

pub const REPORT: &str = "report";
pub const REQUEST_ACCESS: &str = "request_access";

pub struct TeamTool {
    pub name: &'static str,
    pub description: &'static str,
    pub schema: Value,
}

/// Only those that can be of use to the job.
pub fn team_tools(job: &AgentJob) -> Vec<TeamTool> {
    let mut tools = Vec::new();
    if let Some(schema) = job.contract.schema() {
        tools.push(TeamTool {
            name: REPORT,
            description: "Hand in your result. This ends your job.",
            schema,
        });
    }
    if job.policy.has_shell() || job.policy.writes.is_some() {
        tools.push(TeamTool {
            name: REQUEST_ACCESS,
            description: "Ask the person for the network or a path that the task cannot do without. The task waits for the answer.",
            schema: object(
                &["access", "reason"],
                json!({
                    "access": { "enum": ["network", "read", "write"] },
                    "path": { "type": "string" },
                    "reason": { "type": "string" },
                }),
            ),
        });
    }
    tools
}
