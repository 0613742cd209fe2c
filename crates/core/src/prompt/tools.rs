//! The tools that Rota itself offers to an agent.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::policy::Policy;
use crate::report::{Contract, acceptance_schema, list, object, task_schema, text};
use crate::role::Role;

pub const REPORT: &str = "report";
pub const REQUEST_ACCESS: &str = "request_access";
pub const SEND: &str = "send";
pub const ADD_TASKS: &str = "add_tasks";
pub const BOARD: &str = "board";
pub const WAIT: &str = "wait";
pub const REMEMBER: &str = "remember";
pub const RECALL: &str = "recall";
pub const FETCH: &str = "fetch";
pub const MOVE: &str = "move";
pub const DELETE: &str = "delete";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TeamTool {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

/// The facts about a job that decide which team tools it gets.
pub(crate) struct JobPosition<'a> {
    pub role: &'a Role,
    pub contract: Contract,
    pub policy: &'a Policy,
    pub is_acceptance: bool,
    pub has_teammates: bool,
    pub leads: bool,
}

/// The team tools that the job can use. Others are left out, since every request carries them.
pub(crate) fn team_tools(position: &JobPosition<'_>) -> Vec<TeamTool> {
    let JobPosition { role, contract, policy, .. } = *position;
    let string = json!({ "type": "string" });
    let mut tools = Vec::new();
    let mut offer = |is_useful: bool, name: &str, description: &str, schema: Value| {
        if is_useful {
            let description = description.to_owned();
            tools.push(TeamTool { name: name.to_owned(), description, schema });
        }
    };
    let report = match contract {
        _ if position.is_acceptance => Some(acceptance_schema()),
        Contract::Custom => role.report_schema.clone(),
        _ => contract.schema(),
    };
    let mut tasks = task_schema();
    tasks["items"]["properties"]["continues"] =
        text("The id of a task of the same role, whose conversation it carries on.");
    offer(
        report.is_some(),
        REPORT,
        "Hand in your result. This ends your job.",
        report.unwrap_or_default(),
    );
    offer(
        policy.has_shell() || policy.writes.is_some(),
        REQUEST_ACCESS,
        "Ask the person for access that the task cannot do without. The task waits.",
        object(
            &["access", "reason"],
            json!({ "access": { "enum": ["network", "read", "write"] }, "host": string, "path": string, "reason": string }),
        ),
    );
    offer(
        position.has_teammates || position.leads,
        SEND,
        "Write to a task's id, lead or all. Mail to user is a question, and the task waits.",
        object(&["to", "text"], json!({ "to": string, "text": string })),
    );
    offer(
        position.leads,
        ADD_TASKS,
        "Add tasks, each for a teammate of its own.",
        object(&["tasks"], json!({ "tasks": tasks })),
    );
    offer(position.leads, BOARD, "List all tasks and their states.", object(&[], json!({})));
    offer(
        position.leads,
        WAIT,
        "Sleep, at no cost, until a teammate reports or writes.",
        object(&[], json!({})),
    );

    // A reviewer must not learn the author's reasoning.
    let has_memory = !role.has_no_memory && contract != Contract::Review;
    offer(
        has_memory,
        REMEMBER,
        "Save a fact for later runs.",
        object(&["text"], json!({ "text": string, "sources": list("Paths or addresses.") })),
    );
    offer(
        has_memory,
        RECALL,
        "Search the project's notes and past reports.",
        object(&["query"], json!({ "query": string })),
    );
    offer(
        policy.fetches(),
        FETCH,
        "Read a web page as Markdown.",
        object(
            &["url"],
            json!({ "url": string, "offset": { "type": "integer", "description": "Where to go on in a long page." } }),
        ),
    );
    let tidies = policy.writes.as_ref().is_some_and(|scope| scope.limits_deletion());
    offer(
        tidies,
        MOVE,
        "Move a file.",
        object(&["from", "to"], json!({ "from": string, "to": text("A path that is free.") })),
    );
    offer(tidies, DELETE, "Delete a file.", object(&["path"], json!({ "path": string })));
    tools
}
