//! Reads the hooks and the denied tools of Claude Code's settings and plugins.

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::hooks::{self, Hook, Origin};
use rota_core::permissions::{self, Anchors};
use rota_core::text::some_of;
use rota_sandbox::files::{resolve, vacate};
use rota_sandbox::scripts::{is_script, with_neighbours};
use serde_json::Value;

use super::Project;
use super::claude_settings::{Scope, SettingsFile};
use super::plugins::Plugin;

impl Project {
    pub(super) fn read_denied(&mut self, settings: &[SettingsFile]) {
        for file in settings {
            let (home, root) = (&self.host.home, &self.checkout.root);
            let anchors = Anchors { home, root, settings: &file.level, project: &self.folder };
            let denied = permissions::denied(&file.keys, &anchors);
            self.denied.extend(denied.rules);
            if !denied.unenforced.is_empty() {
                let rules = some_of(denied.unenforced);
                self.unhonoured
                    .push(format!("{}: Rota cannot enforce {rules}", file.path.display()));
            }
        }
    }

    pub(super) fn read_hooks(&mut self, settings: &[SettingsFile], plugins: &[Plugin]) {
        // A repository's files can switch off its own hooks, and not the person's guards.
        let is_off = |scopes: &[Scope], key: &str| {
            let files = settings.iter().filter(|file| scopes.contains(&file.scope));
            files.filter_map(|file| file.keys[key].as_bool()).next_back().unwrap_or(false)
        };
        let only_managed = is_off(&[Scope::Managed], "allowManagedHooksOnly");
        let is_on = |origin: &Origin| match origin {
            Origin::Organisation => !is_off(&[Scope::Managed], "disableAllHooks"),
            _ if only_managed => false,
            Origin::Project => !is_off(
                &[Scope::User, Scope::Project, Scope::Local, Scope::Managed],
                "disableAllHooks",
            ),
            Origin::Person | Origin::Plugin(_) => {
                !is_off(&[Scope::User, Scope::Managed], "disableAllHooks")
            }
        };
        let mut tables = Vec::new();
        for file in settings {
            let origin = match file.scope {
                Scope::User => Origin::Person,
                Scope::Project | Scope::Local => Origin::Project,
                Scope::Managed => Origin::Organisation,
            };
            tables.push((file.path.clone(), file.keys["hooks"].clone(), origin));
        }
        for plugin in plugins {
            let origin = Origin::Plugin(plugin.folder.display().to_string());
            match plugin.hook_tables() {
                Ok(own) => tables
                    .extend(own.into_iter().map(|(file, table)| (file, table, origin.clone()))),
                Err(problem) => self.unread_guards = Some(problem),
            }
        }
        for (file, table, origin) in tables.into_iter().filter(|(.., origin)| is_on(origin)) {
            for hook in self.parse_hooks(&table, &file, &origin) {
                if !self.hooks.contains(&hook) {
                    self.hooks.push(hook);
                }
            }
        }
        if self.hooks.iter().any(|hook| hook.origin != Origin::Project) {
            self.unhonoured.push(
                "every hook runs in the sandbox, so yours lack your files, variables and network unless the config grants them".to_owned(),
            );
        }
    }

    pub(super) fn parse_hooks(&mut self, table: &Value, file: &Path, origin: &Origin) -> Vec<Hook> {
        // A path into the checkout means the same place in the agent's worktree.
        let root = format!("{}/", self.checkout.root.display());
        let moved = serde_json::from_str(&table.to_string().replace(&root, "$CLAUDE_PROJECT_DIR/"));
        let table = moved.ok().filter(|_| *origin == Origin::Project).unwrap_or(table.clone());
        let parsed = hooks::parse(&table, origin);
        self.problems
            .extend(parsed.problems.into_iter().map(|problem| problem.in_file(file.display())));
        if !parsed.other_events.is_empty() {
            let events = some_of(parsed.other_events);
            self.unhonoured.push(format!("{}: the hooks for {events} are not run", file.display()));
        }
        let named =
            parsed.hooks.iter().filter(|_| *origin == Origin::Project).flat_map(Hook::named_paths);
        let is_closed = |path: &String| {
            let path = self.host.expand(path);
            let is_granted =
                self.settings.grants.read.iter().any(|it| path.starts_with(self.host.expand(it)));
            (path.starts_with(&self.host.home) || path.starts_with(&self.checkout.root))
                && !is_granted
        };
        let closed: Vec<String> = named.filter(is_closed).collect();
        if !closed.is_empty() {
            let paths = some_of(closed);
            self.unhonoured.push(format!(
                "{}: a hook cannot read {paths}, unless `read` in Rota's config names it",
                file.display()
            ));
        }
        parsed.hooks
    }

    /// The untracked scripts that the project's hooks name, with their neighbours, from its root.
    pub(crate) fn named_hook_scripts(&self) -> Vec<PathBuf> {
        let root = &self.checkout.root;
        let is_local = |file: &PathBuf| {
            file.is_file() && resolve(file) == *file && !self.checkout.tracks(file)
        };
        let hooks = self.hooks.iter().filter(|hook| hook.origin == Origin::Project);
        let named = hooks.flat_map(Hook::project_paths).map(|path| root.join(path));
        let scripts = named
            .filter(|file| is_script(file) && is_local(file))
            .flat_map(|file| with_neighbours(&file));
        let inside = scripts.filter(is_local);
        inside.filter_map(|file| Some(file.strip_prefix(root).ok()?.to_owned())).collect()
    }

    /// Copies the project's `.claude/hooks`, less any link that leads out of the project.
    pub(crate) fn copy_hook_scripts(&self, to: &Path) -> io::Result<()> {
        let has_hooks =
            !self.hooks.is_empty() || self.roles.iter().any(|role| !role.hooks.is_empty());
        for (folder, is_projects) in self.claude_folders("hooks") {
            if !is_projects || !has_hooks {
                continue;
            }
            let is_inside =
                |entry: &walkdir::DirEntry| resolve(entry.path()).starts_with(&self.checkout.root);
            let entries = walkdir::WalkDir::new(&folder)
                .follow_links(true)
                .into_iter()
                .filter_entry(is_inside)
                .flatten();
            for file in entries.filter(|entry| entry.file_type().is_file()) {
                fs::create_dir_all(to)?;
                let relative = file.path().strip_prefix(&folder).map_err(io::Error::other)?;
                fs::copy(file.path(), vacate(to, relative)?)?;
            }
        }
        Ok(())
    }
}
