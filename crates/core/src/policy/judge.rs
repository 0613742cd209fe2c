//! Decides on one tool call. A refusal says why, and what to do instead.

use super::shell::{self, Script};
use super::{Policy, WRITE_TOOLS, network};
use crate::role::ToolRule;

const AGENT_PROGRAMS: [&str; 6] = ["claude", "claude-code", "codex", "gemini", "opencode", "aider"];

/// Where a path leads, once its links are followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// In the worktree, given from its root.
    Tree(String),
    /// Elsewhere, where the job's processes may write too.
    Writable,
    /// Elsewhere, where they may read.
    Readable,
    Outside,
}

/// A tool call, reduced to what the policy looks at.
pub enum Call<'a> {
    File { tool: &'a str, path: &'a str, place: Place },
    Shell { command: &'a str },
    Other { tool: &'a str },
}

impl Policy {
    pub fn judge(&self, call: &Call<'_>) -> Result<(), String> {
        let tool = match call {
            Call::File { tool, .. } | Call::Other { tool } => tool,
            Call::Shell { .. } => "Bash",
        };
        if !self.offers(tool) {
            return Err(format!(
                "Your role has no {tool} tool. Use the tools that you were given."
            ));
        }
        match call {
            Call::File { path, place, .. } => {
                self.judge_file(WRITE_TOOLS.contains(&tool), path, place)
            }
            Call::Shell { command } => self.judge_shell(command),
            Call::Other { .. } => Ok(()),
        }
    }

    /// Decides on a file in the worktree that is about to be read, by whichever tool.
    pub fn judge_reading(&self, path: &str) -> Result<(), String> {
        if self.unreadable.contains(path) {
            return Err(format!("The user's settings keep agents from {path}. Do without it."));
        }
        Ok(())
    }

    fn judge_file(&self, writes: bool, path: &str, place: &Place) -> Result<(), String> {
        let outside = || {
            format!(
                "{path} is outside what this job may {}. Work in your working directory, and use \
                 $TMPDIR for scratch files. If the task cannot be done without it, say so.",
                if writes { "write to" } else { "read" }
            )
        };
        match (place, &self.writes) {
            (Place::Outside, _) => Err(outside()),
            (Place::Readable, _) if writes => Err(outside()),
            (Place::Tree(path), _) if writes && path.split('/').any(|part| part.eq_ignore_ascii_case(".git")) => {
                Err("Leave git's own files to git. Change the project's files, and Rota commits them.".to_owned())
            }
            (Place::Tree(path), _) if self.unreadable.contains(path) => self.judge_reading(path),
            (Place::Tree(path), Some(scope)) if writes && !scope.allows(path) => Err(format!(
                "{path} is outside this task's files. You may change: {scope}. If the task cannot \
                 be done without it, call request_access."
            )),
            _ => Ok(()),
        }
    }

    /// Decides on one address, which a redirect may have given. `is_private` if it leads to this
    /// machine or its network, which needs a grant.
    pub fn judge_fetch(&self, url: &url::Url, is_private: bool) -> Result<(), String> {
        let (Some(host), "http" | "https") = (url.host_str(), url.scheme()) else {
            return Err(format!("{url} is not a web address."));
        };
        let port = url.port_or_known_default().unwrap_or_default();
        let service = format!("{host}:{port}");
        let is_service = |granted: &String| {
            granted.replace("localhost", "127.0.0.1") == service.replace("localhost", "127.0.0.1")
        };
        let is_granted = self.grants.network
            || self.grants.services.iter().any(is_service)
            || self.grants.hosts.iter().any(|granted| network::covers(granted, host, port));
        if is_private && !is_granted {
            return Err(format!(
                "{service} is a private address, which is closed unless it is among the config's `hosts` or `services`."
            ));
        }
        let covers = |limit: &&str| {
            shell::matches(limit.trim_start_matches("domain:"), host.trim_end_matches('.'))
        };
        let allowed =
            limits(&self.allow, "WebFetch").is_none_or(|limits| limits.iter().any(covers));
        if allowed && !limits(&self.deny, "WebFetch").unwrap_or_default().iter().any(covers) {
            Ok(())
        } else {
            Err(format!("Your role may not fetch from {host}. Use another source."))
        }
    }

    fn judge_shell(&self, command: &str) -> Result<(), String> {
        let script = Script::parse(command);
        if let Some(allowed) = limits(&self.allow, "Bash") {
            let is_allowed = |words: &Vec<String>| {
                words[0] == "cd"
                    || allowed.iter().any(|limit| shell::matches(limit, &words.join(" ")))
            };
            if script.is_broken || script.is_elaborate || !script.commands.iter().all(is_allowed) {
                return Err(format!(
                    "Your role may run only these commands: {}. Run them plainly, with no other \
                     command, assignment or redirect.",
                    allowed.join(", ")
                ));
            }
        }
        let denied = limits(&self.deny, "Bash").unwrap_or_default();
        let reachable = script.reachable();
        if !denied.is_empty()
            && (script.is_broken || reachable.iter().any(|words| shell::is_dynamic(words)))
        {
            return Err("Your role or the user's settings forbid some commands, and this one does not show what it \
                        runs. Write it out plainly."
                .to_owned());
        }
        let mut lines = vec![command.split_whitespace().collect::<Vec<_>>().join(" ")];
        for words in &reachable {
            lines.extend([words.join(" "), without_git_options(words).join(" ")]);
        }
        let is_matched = |limit: &&&str| lines.iter().any(|line| shell::matches(limit, line));
        if let Some(limit) = denied.iter().find(is_matched) {
            return Err(format!(
                "Your role or the user's settings forbid `{limit}`. Find another way, or report that you cannot."
            ));
        }
        script.commands.iter().try_for_each(|words| refuse_for_every_role(words))
    }
}

fn refuse_for_every_role(words: &[String]) -> Result<(), String> {
    if AGENT_PROGRAMS.contains(&words[0].as_str()) {
        return Err(
            "Agents cannot start agents. Do the work yourself, or say in your report what \
                    else is needed."
                .to_owned(),
        );
    }
    match without_git_options(words).as_slice() {
        ["git", "push", ..] => {
            Err("Nothing is pushed from here. Rota takes your files as they are when you report."
                .to_owned())
        }
        _ => Ok(()),
    }
}

/// Drops git's global options, so that `git -C dir push` is judged as `git push`.
fn without_git_options(words: &[String]) -> Vec<&str> {
    let mut words: Vec<&str> = words.iter().map(String::as_str).collect();
    while let ["git", option, rest @ ..] = words.as_slice()
        && option.starts_with('-')
    {
        let has_value =
            ["-C", "-c", "--git-dir", "--work-tree"].contains(option) && !rest.is_empty();
        words.drain(1..if has_value { 3 } else { 2 });
    }
    words
}

/// What the rules limit `tool` to; `None` if one of them has no limit.
fn limits<'a>(rules: &'a [ToolRule], tool: &str) -> Option<Vec<&'a str>> {
    rules.iter().filter(|rule| rule.names(tool)).map(|rule| rule.limit.as_deref()).collect()
}
