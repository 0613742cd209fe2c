//! Chooses which variables of Claude Code's settings reach commands.

use std::collections::BTreeMap;

use rota_core::text::some_of;
use rota_core::{ecosystem, secrets};
use serde_json::Value;

use super::Project;
use super::claude_settings::{Scope, SettingsFile};

/// The sandbox needs its own values of these, as of the variables that place download caches.
const RESERVED: [&str; 4] = ["PATH", "HOME", "TMPDIR", "CARGO_HOME"];
/// Variables that start so are for Claude Code itself, which reads the person's settings anyway.
const CLAUDE_CODES: [&str; 9] = [
    "ANTHROPIC_",
    "CLAUDE_",
    "OTEL_",
    "AWS_",
    "MCP_",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "VERTEX_",
];

impl Project {
    pub(super) fn read_variables(&mut self, settings: &[SettingsFile]) {
        let mut all = BTreeMap::new();
        for file in settings {
            for (name, value) in file.keys["env"].as_object().into_iter().flatten() {
                let text =
                    if let Value::String(text) = value { text.clone() } else { value.to_string() };
                if !name.is_empty() && !name.contains(['=', '\0']) && !text.contains('\0') {
                    all.insert(name.clone(), (text, file.scope));
                }
            }
        }
        let (mut reserved, mut secret) = (Vec::new(), Vec::new());
        for (name, (value, scope)) in all {
            let is_granted = self.settings.grants.env.contains(&name);
            // An agent can read the project's own file anyway.
            let is_private = scope != Scope::Project;
            let is_claude_codes =
                is_private && CLAUDE_CODES.iter().any(|it| name.to_uppercase().starts_with(it));
            let is_secret =
                is_claude_codes || (is_private && secrets::is_secret_variable(&name, &value));
            if RESERVED.contains(&name.as_str())
                || ecosystem::all(|it| it.caches).any(|(cache, _)| cache == name)
            {
                reserved.push(name);
            } else if !is_secret {
                self.variables.open.insert(name, value);
            } else if is_granted {
                self.variables.secret.insert(name, value);
            } else if !is_claude_codes {
                secret.push(name);
            }
        }
        if !reserved.is_empty() {
            self.unhonoured.push(format!("the sandbox keeps its own {}", some_of(reserved)));
        }
        if !secret.is_empty() {
            self.unhonoured.push(format!(
                "commands do not get {}, which may be secret, unless `env` in Rota's config names it",
                some_of(secret)
            ));
        }
    }
}
