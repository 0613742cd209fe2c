//! Finds role files, with Claude Code's precedence.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rota_core::Problem;
use rota_core::hooks::Origin;
use rota_core::role::front_matter::FrontMatter;
use rota_core::role::{Role, Roles, ToolRule};

use super::{Project, text};

impl Project {
    pub(super) fn read_roles(&mut self) {
        for (folder, is_repositorys) in self.claude_folders("agents") {
            for file in markdown_files(&folder) {
                if let Err(problem) = self.read_role(&file, is_repositorys) {
                    self.problems.push(problem);
                }
            }
        }
        self.problems.extend(self.roles.link(&self.settings, &self.contracts));
    }

    fn read_role(&mut self, file: &Path, is_repositorys: bool) -> Result<(), Problem> {
        let text = text::read(file)?;
        // A README among the agents is not a broken one.
        if !FrontMatter::is_present(&text)
            && file.file_stem().is_some_and(|name| name.eq_ignore_ascii_case("readme"))
        {
            return Ok(());
        }
        let mut role = Role::parse(&text, &file.to_string_lossy())?;
        let origin = if is_repositorys { Origin::Project } else { Origin::Person };
        role.hooks = self.parse_hooks(&role.hook_table, file, &origin);
        self.problems.extend(role.fault.clone());
        if is_repositorys && !self.trust.allows(file, &text, widening(&role)) {
            self.wide_roles.push(role.source.clone());
        }
        self.roles.insert(role);
        Ok(())
    }

    /// The roles, less what the settings deny, and what an untrusted repository may not give them.
    pub(crate) fn roles_in_force(&self) -> Roles {
        let mut roles = self.roles.clone();
        for role in roles.iter_mut() {
            role.disallowed_tools.extend(self.denied.iter().map(ToString::to_string));
        }
        for role in roles.iter_mut().filter(|role| self.wide_roles.contains(&role.source)) {
            role.network = false;
            role.inline_mcp_servers.clear();
            role.disallowed_tools.push("mcp__*".to_owned());
        }
        roles
    }
}

/// The `.md` files under `folder`, sorted. Of two roles with one name, the later path wins.
fn markdown_files(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).follow_links(true).into_iter().flatten();
    let files = entries.filter(|entry| {
        entry.file_type().is_file() && entry.file_name().as_encoded_bytes().ends_with(b".md")
    });
    let mut files: Vec<PathBuf> = files.map(walkdir::DirEntry::into_path).collect();
    files.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    files
}

pub(super) fn mcp_servers_of(role: &Role) -> BTreeSet<String> {
    let server_of = |tool: &String| ToolRule::parse(tool).mcp_server().map(str::to_owned);
    let by_tools = role.tools.iter().flatten().filter_map(server_of);
    by_tools.chain(role.mcp_servers.iter().cloned()).collect()
}

fn widening(role: &Role) -> Vec<String> {
    let server = |name: String| match role.inline_mcp_servers.get(&name) {
        Some(definition) => super::mcp::describe(&name, definition),
        None => format!("uses the MCP server {name}"),
    };
    mcp_servers_of(role)
        .into_iter()
        .map(server)
        .chain(role.network.then(|| "has the network".to_owned()))
        .collect()
}
