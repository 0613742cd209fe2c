//! Finds the definitions of the MCP servers that roles name, where Claude Code keeps them.

use std::collections::BTreeMap;
use std::path::Path;

use rota_core::Problem;
use serde::Deserialize;
use serde_json::Value;

use super::{Project, roles, text};

/// The part of `.mcp.json` or `~/.claude.json` that defines servers. Nothing else is kept.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Servers {
    mcp_servers: BTreeMap<String, Value>,
    projects: BTreeMap<String, Servers>,
}

/// Marks a server that is a command, so that it runs from `folder` and outside the sandbox.
fn trusted_in(folder: &Path, mut definition: Value) -> Value {
    if definition["command"].is_string()
        && (definition["env"].is_object() || definition["env"].is_null())
    {
        definition["env"][rota_sandbox::helper::TRUSTED] = folder.to_string_lossy().into();
    }
    definition
}

impl Project {
    pub(super) fn read_mcp_servers(&mut self) {
        let root = self.checkout.root.clone();
        let shared_file = root.join(".mcp.json");
        let (mut shared, content) = self.read_servers(&shared_file);
        let asks = shared
            .mcp_servers
            .iter()
            .map(|(name, definition)| describe(name, definition))
            .collect();
        if !self.trust.allows(&shared_file, &content, asks) {
            shared.mcp_servers.clear();
        }
        let in_force = self.roles_in_force();
        let users: Vec<_> = in_force
            .iter()
            .filter(|role| {
                !self.wide_roles.contains(&role.source) && !roles::mcp_servers_of(role).is_empty()
            })
            .collect();
        if users.is_empty() {
            return;
        }
        if !rota_runner::Managed::read().allows_other_servers {
            let why = "your organisation's settings allow no MCP servers but its own, so roles lack theirs";
            return self.unhonoured.push(why.to_owned());
        }
        let mut own = self.read_own_servers();
        let local = own.projects.remove(&*root.to_string_lossy()).unwrap_or_default();
        for role in users {
            let scopes = [
                (&role.inline_mcp_servers, &root),
                (&local.mcp_servers, &root),
                (&shared.mcp_servers, &root),
                (&own.mcp_servers, &self.host.home),
            ];
            for name in roles::mcp_servers_of(role) {
                let Some((definition, folder)) = scopes
                    .iter()
                    .find_map(|(servers, folder)| Some((servers.get(&name)?.clone(), folder)))
                else {
                    let known =
                        scopes.iter().flat_map(|(servers, _)| servers.keys().map(String::as_str));
                    self.problems
                        .push(Problem::unknown("MCP server", &name, known).in_file(&role.source));
                    continue;
                };
                self.mcp_servers.insert(name, trusted_in(folder, definition));
            }
        }
    }

    /// Adds the named servers from the person's own config, whether or not a role names them.
    pub(crate) fn share_mcp_servers(&mut self, names: &[String]) -> Result<(), Problem> {
        let own = self.read_own_servers().mcp_servers;
        for name in names {
            let unknown = || Problem::unknown("MCP server", name, own.keys().map(String::as_str));
            let definition = own.get(name).ok_or_else(unknown)?.clone();
            self.mcp_servers.insert(name.clone(), trusted_in(&self.host.home, definition));
        }
        Ok(())
    }

    fn read_own_servers(&mut self) -> Servers {
        self.read_servers(&self.host.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json")).0
    }

    fn read_servers(&mut self, file: &Path) -> (Servers, String) {
        let parse = |text: String| Ok((text::json(&text)?, text));
        if file.is_file() {
            match text::read(file).and_then(parse) {
                Ok(found) => return found,
                Err(problem) => self.problems.push(problem.in_file(file.display())),
            }
        }
        Default::default()
    }
}

/// What a person must see to decide on a server.
pub(super) fn describe(name: &str, definition: &Value) -> String {
    let parts = [&definition["command"], &definition["url"]]
        .into_iter()
        .chain(definition["args"].as_array().into_iter().flatten());
    format!(
        "starts the MCP server {name}: {}",
        parts.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    )
}
