//! What an organisation's managed files change about how Claude Code can be started.

use rota_sandbox::{MANAGED_FOLDER, managed_settings_files};
use serde_json::Value;

pub struct Managed {
    /// The organisation fixes the MCP servers. Claude Code then refuses Rota's flags about them.
    pub has_mcp_servers: bool,
    pub allows_other_servers: bool,
}

impl Managed {
    pub fn read() -> Self {
        let has_mcp_servers =
            std::path::Path::new(MANAGED_FOLDER).join("managed-mcp.json").exists();
        let texts = managed_settings_files().into_iter().flat_map(std::fs::read);
        let mut settings = texts
            .flat_map(|bytes| serde_json::from_str::<Value>(&rota_core::text::decode(&bytes).0));
        let forbids_flags = settings.any(|settings| settings["disableSideloadFlags"] == true);
        Self { has_mcp_servers, allows_other_servers: !has_mcp_servers && !forbids_flags }
    }
}
