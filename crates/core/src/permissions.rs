//! The `deny` and `ask` rules of Claude Code's settings files, which bind every role.

use std::path::Path;

use serde_json::Value;

use crate::policy::{self, Paths};
use crate::role::ToolRule;

/// Where the paths of one settings file start.
pub struct Anchors<'a> {
    pub home: &'a Path,
    /// The repository's root, in the person's checkout.
    pub root: &'a Path,
    /// From the root: the folder that the settings are for, and the project's.
    pub settings: &'a str,
    pub project: &'a str,
}

/// What one settings file denies.
#[derive(Default)]
pub struct Denied {
    /// With their paths given from the project's folder.
    pub rules: Vec<ToolRule>,
    /// The rules that Rota cannot hold an agent to, as they were written.
    pub unenforced: Vec<String>,
}

pub fn denied(settings: &Value, anchors: &Anchors<'_>) -> Denied {
    let rules = |list: &str| {
        let entries = crate::hooks::as_list(&settings["permissions"][list]).iter();
        entries.filter_map(|entry| Some(ToolRule::parse(entry.as_str()?.trim())))
    };
    // Nobody can be asked, so `ask` means deny. For a whole tool, the sandbox is guard enough.
    let asked = rules("ask").filter(|rule| rule.limit.is_some());
    let mut denied = Denied::default();
    for rule in rules("deny").chain(asked) {
        let translated = anchors.translate(&rule);
        if translated.is_empty() && !anchors.is_closed_anyway(&rule) {
            denied.unenforced.push(rule.to_string());
        }
        denied.rules.extend(translated);
    }
    denied
}

impl Anchors<'_> {
    /// Whether the sandbox closes all that a rule about files outside the repository could name.
    fn is_closed_anyway(&self, rule: &ToolRule) -> bool {
        let path = rule.limit.as_deref().unwrap_or_default();
        let is_in_home = path.starts_with("~/")
            || path.strip_prefix('/').is_some_and(|path| Path::new(path).starts_with(self.home));
        match rule.tool.as_str() {
            "Read" => is_in_home,
            "Edit" | "Write" => is_in_home || path.starts_with("//"),
            _ => false,
        }
    }

    fn translate(&self, rule: &ToolRule) -> Vec<ToolRule> {
        let (Some(path), "Read" | "Edit" | "Write") = (&rule.limit, rule.tool.as_str()) else {
            return policy::enforceable(rule).map(|()| rule.clone()).into_iter().collect();
        };
        let up = "../".repeat(Path::new(self.project).components().count());
        let mut patterns = self.in_repository(path);
        patterns.dedup();
        patterns.retain(|pattern| Paths::validate(std::slice::from_ref(pattern)).is_ok());
        let limit = |pattern| ToolRule { limit: Some(format!("{up}{pattern}")), ..rule.clone() };
        patterns.iter().map(limit).collect()
    }

    /// A rule's path as patterns from the root. Paths outside it are dropped.
    fn in_repository(&self, path: &str) -> Vec<String> {
        let absolute = match (path.strip_prefix("~/"), path.strip_prefix("//")) {
            (Some(rest), _) => self.home.join(rest),
            (_, Some(rest)) => Path::new("/").join(rest),
            _ if Paths::as_in_gitignore(path).starts_with("**/") => {
                return vec![Paths::as_in_gitignore(path)];
            }
            _ => {
                let from = |folder| Paths::new(folder, &[path.to_owned()]).patterns().to_vec();
                return [self.settings, self.project].into_iter().flat_map(from).collect();
            }
        };
        let mut parts = absolute.iter().map(|part| part.to_string_lossy()).peekable();
        for folder in self.root {
            match parts.peek() {
                Some(part) if *part == "**" => break,
                Some(part) if *part == "*" || *part == folder.to_string_lossy() => _ = parts.next(),
                Some(_) => return Vec::new(),
                None => break,
            }
        }
        Paths::new("", &[parts.collect::<Vec<_>>().join("/")]).patterns().to_vec()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_claude_code_reads_them() {
        let cases = [
            ("", "Read(./.env)", "Read(**/.env)"),
            ("", "Read(*.pem)", "Read(**/*.pem)"),
            ("", "Read(secrets/**)", "Read(**/secrets/**)"),
            ("", "Edit(/db/**)", "Edit(db/**)"),
            ("", "Read(//**/.env)", "Read(**/.env)"),
            ("", "Read(~/app/keys/**)", "Read(keys/**)"),
            ("", "Edit(//home/*/app/db)", "Edit(db)"),
            ("", "Read(~/.ssh/**)", ""),
            ("", "Bash(curl:*)", "Bash(curl:*)"),
            ("", "WebFetch", "WebFetch"),
            ("web", "Read(.env)", "Read(../**/.env)"),
            ("web", "Read(/keys/**)", "Read(../keys/**) Read(../web/keys/**)"),
        ];
        for (project, rule, expected) in cases {
            let (home, root) = (Path::new("/home/me"), Path::new("/home/me/app"));
            let settings = serde_json::json!({ "permissions": { "deny": rule } });
            let rules = denied(&settings, &Anchors { home, root, settings: "", project }).rules;
            assert_eq!(
                rules.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
                expected
            );
        }
    }
}
