//! One value for each job that says what it may do. The runner applies it to tool calls, the
//! sandbox to processes, and the board to the diff.

mod judge;
mod network;
mod paths;
mod shell;

use serde::{Deserialize, Serialize};

pub use judge::{Call, Place};
pub use network::{Destinations, Public, Route, is_host, is_nearby, is_private};
pub use paths::Paths;
pub use shell::files_read;

use crate::Problem;
use crate::report::Contract;
use crate::role::{Role, ToolRule};

const WRITE_TOOLS: [&str; 3] = ["Edit", "Write", "NotebookEdit"];
/// What a role gets if it lists no tools. None of these can start an agent.
pub(crate) const DEFAULT_TOOLS: [&str; 6] = ["Read", "Grep", "Glob", "Edit", "Write", "Bash"];
/// Stops a command that runs in the background. It comes with the shell.
pub const STOP_COMMAND: &str = "TaskStop";
/// What a role gets only by naming it.
pub(crate) const NAMED_TOOLS: [&str; 3] = ["NotebookEdit", "WebFetch", "WebSearch"];

/// What sandboxed processes get beyond their worktree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grants {
    pub network: bool,
    /// Each is a name or `*.name`, perhaps with a port.
    pub hosts: Vec<String>,
    /// As `host:port`.
    pub services: Vec<String>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// Names of environment variables.
    pub env: Vec<String>,
}

impl Grants {
    pub fn service_port(service: &str) -> Option<u16> {
        service.rsplit_once(':')?.1.parse().ok().filter(|port| *port > 0)
    }
}

/// Something that an agent asks a person for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Network,
    Host(String),
    /// To change a path in the repository, given from its root.
    Change(String),
    Read(String),
    Write(String),
}

impl std::fmt::Display for Access {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Network => formatter.write_str("the network"),
            Self::Host(host) => write!(formatter, "leave to reach {host}"),
            Self::Change(path) => write!(formatter, "leave to change {path}"),
            Self::Read(path) => write!(formatter, "leave to read {path}"),
            Self::Write(path) => write!(formatter, "leave to write to {path}"),
        }
    }
}

/// The part of the repository that a task may change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    /// A path must be in each of these.
    within: Vec<Paths>,
    except: Paths,
    /// What a person added.
    granted: Paths,
    /// If set, it may delete nothing else.
    deletes: Option<Paths>,
}

impl Scope {
    pub fn limits_deletion(&self) -> bool {
        self.deletes.is_some()
    }

    pub fn allows_deleting(&self, path: &str) -> bool {
        self.allows(path) && self.deletes.as_ref().is_none_or(|paths| paths.contains(path))
    }

    pub fn allows(&self, path: &str) -> bool {
        let is_declared = self.within.iter().all(|paths| paths.contains_or_locks(path));
        (is_declared && !self.except.contains(path)) || self.granted.contains_or_locks(path)
    }
}

impl std::fmt::Display for Scope {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sets: Vec<String> =
            self.within.iter().map(|paths| paths.patterns().join(", ")).collect();
        formatter.write_str(&if sets.is_empty() {
            "any file".to_owned()
        } else {
            sets.join(", within ")
        })?;
        for (word, paths) in [("but not", &self.except), ("and also", &self.granted)] {
            if !paths.patterns().is_empty() {
                write!(formatter, ", {word} {}", paths.patterns().join(", "))?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// The runner's own tools that are on offer.
    pub tools: Vec<String>,
    pub mcp_servers: Vec<String>,
    allow: Vec<ToolRule>,
    deny: Vec<ToolRule>,
    /// What the file tools may not read.
    pub unreadable: Paths,
    /// `None` for a job that gets a throwaway checkout.
    pub writes: Option<Scope>,
    pub grants: Grants,
}

/// What a policy is made from.
pub struct PolicyInputs<'a> {
    pub role: &'a Role,
    pub contract: Contract,
    /// The project's folder, from the repository's root.
    pub folder: &'a str,
    pub files: &'a [String],
    pub grants: &'a Grants,
    pub granted: &'a [Access],
}

impl Policy {
    pub fn new(inputs: &PolicyInputs<'_>) -> Self {
        let PolicyInputs { role, contract, .. } = *inputs;
        let (mut allow, deny) = rules(role);
        let can_write = Self::can_write(role, Some(contract));
        let tools = (DEFAULT_TOOLS.into_iter().chain(NAMED_TOOLS)).filter(|tool| {
            is_offered(&allow, &deny, tool) && (can_write || !WRITE_TOOLS.contains(tool))
        });
        // Rota's own `fetch` stands in for it.
        let tools = tools.filter(|tool| *tool != "WebFetch").map(str::to_owned).collect();

        // A server under `mcpServers` brings all its tools, unless `tools` picks among them.
        for server in &role.mcp_servers {
            if !allow.iter().any(|rule| rule.mcp_server() == Some(server)) {
                allow.push(ToolRule::parse(&format!("mcp__{server}")));
            }
        }
        let mut mcp_servers: Vec<String> =
            allow.iter().filter_map(ToolRule::mcp_server).map(str::to_owned).collect();
        mcp_servers.retain(|server| !deny.iter().any(|rule| rule.names(&format!("mcp__{server}"))));
        mcp_servers.sort();
        mcp_servers.dedup();

        let mut grants = inputs.grants.clone();
        grants.network |= role.network;
        let mut granted = Vec::new();
        for access in inputs.granted {
            match access {
                Access::Network => grants.network = true,
                Access::Host(host) => grants.hosts.push(host.clone()),
                Access::Change(path) => granted.push(path.clone()),
                Access::Read(path) => grants.read.push(path.clone()),
                Access::Write(path) => grants.write.push(path.clone()),
            }
        }
        let writes = can_write.then(|| scope(inputs, &allow, &deny, &granted));
        let reads = deny.iter().filter(|rule| rule.tool == "Read");
        let unreadable: Vec<String> = reads.filter_map(|rule| rule.limit.clone()).collect();
        let unreadable = Paths::new(inputs.folder, &unreadable);
        Self { tools, mcp_servers, allow, deny, unreadable, writes, grants }
    }

    /// Whether anything that the role writes is kept, when it is used under `contract`.
    pub fn can_write(role: &Role, contract: Option<Contract>) -> bool {
        let (allow, deny) = rules(role);
        !contract.or(role.report).is_some_and(Contract::is_read_only)
            && match &role.writes {
                Some(writes) => !writes.is_empty(),
                None => WRITE_TOOLS.iter().any(|tool| is_offered(&allow, &deny, tool)),
            }
    }

    /// The contract of a task: its own, or its role's, or the default for what the role can do.
    pub fn contract(role: &Role, own: Option<Contract>) -> Contract {
        let default = if Self::can_write(role, None) { Contract::Change } else { Contract::Text };
        own.or(role.report).unwrap_or(default)
    }

    /// The tools that the model is told of. A free shell can search, so two definitions are saved.
    pub fn advertised(&self) -> Vec<&str> {
        let is_bash = |rule: &&ToolRule| rule.names("Bash");
        let is_free = self.has_shell()
            && self.allow.iter().filter(is_bash).any(|rule| rule.limit.is_none())
            && !self.deny.iter().any(|rule| is_bash(&rule));
        self.tools
            .iter()
            .map(String::as_str)
            .filter(|tool| !(is_free && matches!(*tool, "Grep" | "Glob")))
            .chain(self.has_shell().then_some(STOP_COMMAND))
            .collect()
    }

    pub fn has_shell(&self) -> bool {
        self.tools.iter().any(|tool| tool == "Bash")
    }

    pub fn fetches(&self) -> bool {
        is_offered(&self.allow, &self.deny, "WebFetch")
    }

    /// Whether the agent may have `tool`, be it the runner's own or an MCP server's.
    pub fn offers(&self, tool: &str) -> bool {
        if tool.starts_with("mcp__") {
            is_offered(&self.allow, &self.deny, tool)
        } else if tool == STOP_COMMAND {
            self.has_shell()
        } else {
            self.tools.iter().any(|offered| offered == tool)
        }
    }
}

fn rules(role: &Role) -> (Vec<ToolRule>, Vec<ToolRule>) {
    let parse = |entries: &[String]| entries.iter().map(|entry| ToolRule::parse(entry)).collect();
    let allow =
        role.tools.as_deref().map_or_else(|| DEFAULT_TOOLS.map(ToolRule::parse).to_vec(), parse);
    (allow, parse(&role.disallowed_tools))
}

fn is_offered(allow: &[ToolRule], deny: &[ToolRule], tool: &str) -> bool {
    allow.iter().any(|rule| rule.names(tool))
        && !deny.iter().any(|rule| rule.names(tool) && rule.limit.is_none())
}

/// `Edit(src/**)` binds the shell too, so it becomes part of the scope.
fn scope(
    inputs: &PolicyInputs<'_>,
    allow: &[ToolRule],
    deny: &[ToolRule],
    granted: &[String],
) -> Scope {
    let limits = |rules: &[ToolRule]| -> Vec<Option<String>> {
        let on_files = rules.iter().filter(|rule| WRITE_TOOLS.contains(&rule.tool.as_str()));
        on_files
            .map(|rule| rule.limit.as_ref().map(|limit| limit.trim_start_matches('/').to_owned()))
            .collect()
    };
    let by_tools: Option<Vec<String>> = limits(allow).into_iter().collect();
    let sets = [Some(inputs.files), inputs.role.writes.as_deref(), by_tools.as_deref()];
    let except: Vec<String> = limits(deny).into_iter().flatten().collect();
    Scope {
        within: (sets.into_iter().flatten().filter(|patterns| !patterns.is_empty()))
            .map(|patterns| Paths::new(inputs.folder, patterns))
            .collect(),
        except: Paths::new(inputs.folder, &except),
        granted: Paths::new("", granted),
        deletes: inputs.role.deletes.as_ref().map(|patterns| Paths::new(inputs.folder, patterns)),
    }
}

/// Refuses a limit on a tool that Rota could not hold an agent to.
pub(crate) fn enforceable(rule: &ToolRule) -> Result<(), Problem> {
    let Some(limit) = &rule.limit else { return Ok(()) };
    match rule.tool.as_str() {
        "Bash" => Ok(()),
        "WebFetch" if limit.starts_with("domain:") => Ok(()),
        tool if WRITE_TOOLS.contains(&tool) && !limit.starts_with("//") => {
            Paths::validate(&[limit.trim_start_matches('/').to_owned()])
        }
        tool if DEFAULT_TOOLS.contains(&tool) || NAMED_TOOLS.contains(&tool) || tool.starts_with("mcp__") => {
            Err(Problem::new(format!("Rota cannot enforce `{rule}`"))
                .hint("limits work on Bash, on Edit and Write within the project, and as `WebFetch(domain:…)`"))
        }
        // No agent is offered the tool, which is stricter than any limit on it.
        _ => Ok(()),
    }
}

/// What a server's tool is called to an agent, as in Claude Code.
pub fn mcp_tool_name(server: &str, tool: &str) -> String {
    format!("mcp__{server}__{tool}").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
