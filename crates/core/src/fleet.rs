//! Which worker of a fleet may take which job.

use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

use crate::job::{Conversation, Job, Work};
use crate::policy::Grants;
use crate::role::ToolRule;
use crate::runners::Runners;
use crate::text::some_of;

/// What a job asks of its worker. Jobs that ask the same share a queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    pub version: String,
    /// `None` for a check.
    pub runner: Option<String>,
    pub labels: Vec<String>,
    pub grants: Grants,
    pub tools: Vec<String>,
    pub mcp_servers: Vec<String>,
    /// The name of the only worker that may take the job, if it is reserved for one.
    pub worker: Option<String>,
}

/// What a worker has and allows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    pub name: String,
    pub version: String,
    /// Each runner, with the most that a job on it may be granted.
    pub runners: Vec<(String, Grants)>,
    pub labels: Vec<String>,
    /// The most that a check may be granted.
    pub grants: Grants,
    pub forbidden_tools: Vec<String>,
    pub mcp_servers: Vec<String>,
}

impl Needs {
    pub fn of(job: &Job, version: &str, labels: &[String]) -> Self {
        let needs =
            Self { version: version.to_owned(), labels: labels.to_vec(), ..Self::default() };
        match &job.work {
            Work::Agent(work) => Self {
                runner: Some(work.runner.clone()),
                grants: work.policy.grants.clone(),
                tools: (work.policy.tools.iter().cloned())
                    .chain(work.policy.fetches().then(|| "WebFetch".to_owned()))
                    .collect(),
                mcp_servers: work.policy.mcp_servers.clone(),
                ..needs
            },
            _ => Self { grants: job.site.grants.clone(), ..needs },
        }
    }

    /// Why none of these workers can take the job, if none can.
    pub fn unmet_by(&self, offers: &[Offer]) -> Option<String> {
        let refusal = |offer: &Offer| Some(format!("{} {}", offer.name, offer.refusal(self)?));
        let refusals: Vec<String> = offers.iter().map(refusal).collect::<Option<_>>()?;
        let why =
            if refusals.is_empty() { "none is connected".to_owned() } else { some_of(refusals) };
        Some(format!("no worker can take it: {why}"))
    }
}

impl Offer {
    pub fn has_runner(&self, name: &str) -> bool {
        self.runners.iter().any(|(runner, _)| runner == name)
    }

    /// Why the worker may not take such a job, as a phrase that follows the worker's name.
    pub fn refusal(&self, needs: &Needs) -> Option<String> {
        if needs.version != self.version {
            return Some(format!("runs Rota {}, not {}", self.version, needs.version));
        }
        let most = match &needs.runner {
            None => &self.grants,
            Some(name) => match self.runners.iter().find(|(runner, _)| runner == name) {
                Some((_, most)) => most,
                None => return Some(format!("lacks the runner `{name}`")),
            },
        };
        let lacks = |what: &str, wanted: &[String], own: &[String]| {
            let missing = wanted.iter().find(|item| !own.contains(item))?;
            Some(format!("{what} `{missing}`"))
        };
        let outside = |what: &str, wanted: &[String], own: &[String]| {
            let path = wanted.iter().find(|path| !own.iter().any(|top| is_within(path, top)))?;
            Some(format!("does not allow {what} `{path}`"))
        };
        let Grants { network, hosts, services, read, write, env } = &needs.grants;
        lacks("lacks the label", &needs.labels, &self.labels)
            .or_else(|| lacks("lacks the MCP server", &needs.mcp_servers, &self.mcp_servers))
            .or_else(|| (*network && !most.network).then(|| "does not allow the network".into()))
            .or_else(|| {
                lacks("does not allow the host", hosts, &most.hosts).filter(|_| !most.network)
            })
            .or_else(|| lacks("does not allow the service", services, &most.services))
            .or_else(|| lacks("does not allow the variable", env, &most.env))
            .or_else(|| {
                let mut rules = self.forbidden_tools.iter().map(|rule| ToolRule::parse(rule));
                let is_of_server = |rule: &ToolRule, server: &String| {
                    rule.mcp_server() == Some(server) || rule.names(&format!("mcp__{server}"))
                };
                let rule = rules.find(|rule| {
                    needs.tools.iter().any(|tool| rule.names(tool))
                        || needs.mcp_servers.iter().any(|server| is_of_server(rule, server))
                })?;
                Some(format!("forbids `{rule}`"))
            })
            .or_else(|| outside("reading", read, &[&most.read[..], &most.write].concat()))
            .or_else(|| outside("writing to", write, &most.write))
            .or_else(|| {
                let other = needs.worker.as_ref().filter(|name| **name != self.name)?;
                Some(format!("is not {other}"))
            })
    }
}

fn is_within(path: &str, top: &str) -> bool {
    let path = Path::new(path);
    path == Path::new(top)
        || (path.starts_with(top) && path.components().all(|part| part != Component::ParentDir))
}

/// `grants`, and what an ACP agent needs inside its sandbox: its model's API and its own state.
pub fn grants_on(runner: &str, runners: &Runners, mut grants: Grants) -> Grants {
    if let Ok(agent) = runners.agent(runner) {
        grants.network = true;
        grants.env.extend(agent.env);
        grants.write.extend(agent.write);
    }
    grants
}

/// The id under which the board stores a conversation that is kept on a worker.
pub fn conversation_on(worker: &str, id: &str) -> String {
    format!("@{worker}/{id}")
}

impl Conversation {
    /// The worker that keeps it, and the conversation as that worker's runner knows it.
    pub fn keeper(&self) -> Option<(&str, Self)> {
        let (name, same): (_, fn(String) -> Self) = match self {
            Self::New => return None,
            Self::Continue(name) => (name, Self::Continue),
            Self::Fork(name) => (name, Self::Fork),
        };
        let (worker, id) = name.strip_prefix('@')?.split_once('/')?;
        Some((worker, same(id.to_owned())))
    }
}

/// Servers' URLs, separated by commas, less any user, password or token.
pub fn without_credentials(urls: &str) -> String {
    // A password may hold a comma, so each cut reaches back to its own URL's scheme.
    let mut rest = urls;
    let mut kept = String::new();
    while let Some(at) = rest.rfind('@') {
        kept.insert_str(0, &rest[at + 1..]);
        rest = &rest[..rest[..at].rfind("://").map_or(0, |index| index + "://".len())];
    }
    format!("{rest}{kept}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_caps_what_is_granted() {
        let list = |items: &[&str]| items.iter().map(|item| (*item).to_owned()).collect();
        let grants = Grants { write: list(&["/data"]), ..Grants::default() };
        let offers = [Offer { name: "w".to_owned(), grants, ..Offer::default() }];
        let unmet = |grants| Needs { grants, ..Needs::default() }.unmet_by(&offers);
        assert_eq!(unmet(Grants { read: list(&["/data/sets"]), ..Grants::default() }), None);
        for path in ["/data/../etc", "/database"] {
            assert_eq!(
                unmet(Grants { write: list(&[path]), ..Grants::default() }).unwrap(),
                format!("no worker can take it: w does not allow writing to `{path}`")
            );
        }
        let offer = Offer { forbidden_tools: list(&["Bash(rm:*)"]), ..Offer::default() };
        assert!(offer.refusal(&Needs { tools: list(&["Bash"]), ..Needs::default() }).is_some());
        assert!(unmet(Grants { env: list(&["KEY"]), ..Grants::default() }).is_some());
    }

    #[test]
    fn credentials_are_cut_from_urls() {
        assert_eq!(without_credentials("tls://u:p@a,s@one:1,tls://t@two"), "tls://one:1,tls://two");
        assert_eq!(without_credentials("u:p@one"), "one");
        assert_eq!(without_credentials("nats://one"), "nats://one");
    }
}
