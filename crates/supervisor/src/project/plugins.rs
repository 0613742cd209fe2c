//! Finds the Claude Code plugins that are installed and switched on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rota_core::Problem;
use rota_core::hooks::as_list;
use serde_json::Value;

use super::Project;
use super::claude_settings::{self, SettingsFile};

pub(super) struct Plugin {
    pub name: String,
    pub folder: PathBuf,
    manifest: Value,
}

impl Project {
    pub(super) fn read_plugins(&mut self, settings: &[SettingsFile]) -> Vec<Plugin> {
        let switches = settings.iter().filter_map(|file| file.keys["enabledPlugins"].as_object());
        let switches: BTreeMap<&String, &Value> = switches.flatten().collect();
        let list = self.host.named("CLAUDE_CODE_PLUGIN_CACHE_DIR");
        let list =
            list.unwrap_or(self.claude_home().join("plugins")).join("installed_plugins.json");
        let enabled =
            switches.into_iter().filter(|(id, is_on)| **is_on == true && !id.ends_with("@builtin"));
        let mut plugins = Vec::new();
        for (id, _) in enabled {
            match Plugin::find(id, &list, &self.checkout.root) {
                Ok(Some(plugin)) => {
                    let parts = plugin.unused_parts();
                    if !parts.is_empty() {
                        self.unhonoured.push(format!(
                            "the {} of the plugin {id} are not used",
                            parts.join(" and ")
                        ));
                    }
                    plugins.push(plugin);
                }
                Ok(None) => self
                    .unhonoured
                    .push(format!("the plugin {id} is not installed, so it is not used")),
                Err(problem) => self.unread_guards = Some(problem),
            }
        }
        plugins
    }
}

impl Plugin {
    fn find(id: &str, list: &Path, root: &Path) -> Result<Option<Self>, Problem> {
        let installed = read_if_there(list)?;
        let copies = as_list(&installed["plugins"][id]);
        let is_for_project = |copy: &&Value| {
            copy["projectPath"].as_str().is_some_and(|it| Path::new(it).starts_with(root))
        };
        let copy = copies.iter().find(is_for_project).or(copies.first());
        let folder = copy.and_then(|copy| copy["installPath"].as_str()).map(PathBuf::from);
        let Some(folder) = folder.filter(|folder| folder.is_dir()) else { return Ok(None) };
        Ok(Some(Self {
            name: id.split('@').next().unwrap_or(id).to_owned(),
            manifest: read_if_there(&folder.join(".claude-plugin/plugin.json"))?,
            folder: rota_sandbox::files::resolve(&folder),
        }))
    }

    /// Each table of hooks, with the file that it is from.
    pub fn hook_tables(&self) -> Result<Vec<(PathBuf, Value)>, Problem> {
        let mut files = vec![self.folder.join("hooks/hooks.json")];
        let mut tables = Vec::new();
        for entry in as_list(&self.manifest["hooks"]) {
            match entry.as_str() {
                Some(path) => files.push(self.folder.join(path).components().collect()),
                None => {
                    tables.push((self.folder.clone(), entry.get("hooks").unwrap_or(entry).clone()))
                }
            }
        }
        files.dedup();
        for file in files {
            let table = read_if_there(&file)?["hooks"].clone();
            tables.push((file, table));
        }
        Ok(tables)
    }

    fn unused_parts(&self) -> Vec<&'static str> {
        let parts = [("agents", "agents", "agents"), ("MCP servers", ".mcp.json", "mcpServers")];
        let is_there =
            |path, key| self.folder.join(path).exists() || self.manifest.get(key).is_some();
        parts
            .into_iter()
            .filter(|(_, path, key)| is_there(*path, *key))
            .map(|(part, ..)| part)
            .collect()
    }
}

fn read_if_there(file: &Path) -> Result<Value, Problem> {
    if !file.is_file() {
        return Ok(Value::Null);
    }
    claude_settings::read(file).map_err(|problem| problem.in_file(file.display()))
}
