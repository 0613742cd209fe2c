//! Finds skills. A run keeps a copy of them, which its agents can read.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::Problem;
use rota_core::guidance::Skill;
use rota_core::role::front_matter::FrontMatter;

use super::plugins::Plugin;
use super::{Project, text};

/// The skills by name, each with its files: where they are, and their paths within the skill.
#[derive(Default)]
pub(crate) struct Skills(BTreeMap<String, (Skill, Vec<(PathBuf, PathBuf)>)>);

impl Project {
    pub(super) fn read_skills(&mut self, plugins: &[Plugin]) {
        let of_plugins =
            plugins.iter().map(|it| (it.folder.join("skills"), false, format!("{}:", it.name)));
        let nested = self.checkout.nested_skill_folders().into_iter().map(|folder| (folder, true));
        let others = nested.chain(self.claude_folders("skills"));
        let others = others.map(|(folder, is_repositorys)| (folder, is_repositorys, String::new()));
        for (folder, is_repositorys, prefix) in of_plugins.chain(others) {
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            let mut entries: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
            entries.sort();
            for skill in entries.iter().filter(|skill| skill.join("SKILL.md").is_file()) {
                if let Err(problem) = self.read_skill(skill, is_repositorys, &prefix) {
                    self.problems.push(problem);
                }
            }
        }
        for (folder, _) in self.claude_folders("commands") {
            if std::fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some()) {
                let folder = folder.display();
                self.unhonoured
                    .push(format!("{folder}: agents get skills, but not these commands"));
            }
        }
        for role in self.roles.iter() {
            for name in role.skills.iter().filter(|name| !self.skills.0.contains_key(*name)) {
                self.problems.push(
                    Problem::unknown("skill", name, self.skills.0.keys().map(String::as_str))
                        .in_file(&role.source),
                );
            }
        }
    }

    /// `prefix` goes before the name of a plugin's skill.
    fn read_skill(
        &mut self,
        folder: &Path,
        is_repositorys: bool,
        prefix: &str,
    ) -> Result<(), Problem> {
        let file = folder.join("SKILL.md");
        if is_repositorys && !self.trust.allows_reading(&file, &file) {
            return Ok(());
        }
        let text = text::read(&file)?;
        let front = FrontMatter::is_present(&text).then(|| FrontMatter::parse(&text)).transpose();
        let front = front.map_err(|problem| problem.in_file(file.display()))?;
        let key = |name: &str| front.as_ref().and_then(|front| front.text(name)).map(str::to_owned);
        let body = front.as_ref().map_or(text.trim(), |front| front.body);
        let folder_name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_for_people = front
            .as_ref()
            .and_then(|front| front.keys.get("disable-model-invocation"))
            .is_some_and(|flag| *flag == true);
        let skill = Skill {
            name: format!("{prefix}{}", key("name").as_ref().unwrap_or(&folder_name)),
            description: key("description").unwrap_or_else(|| rota_core::text::headline(body, 200)),
            folder: format!("{prefix}{folder_name}"),
            body: body.to_owned(),
            offered: !is_for_people,
        };
        if skill.offered || self.roles.iter().any(|role| role.skills.contains(&skill.name)) {
            let entries =
                walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
            let entries = entries.filter_entry(|entry| {
                let name = entry.file_name().to_string_lossy();
                if is_repositorys {
                    self.trust.allows_reading(&file, entry.path())
                } else {
                    // The person's own skills may keep a key or a history beside their text.
                    entry.depth() == 0 || !name.starts_with('.')
                }
            });
            let files = entries.flatten().filter(|entry| entry.file_type().is_file());
            let files = files.filter_map(|entry| {
                Some((entry.path().to_owned(), entry.path().strip_prefix(folder).ok()?.to_owned()))
            });
            self.skills.0.insert(skill.name.clone(), (skill, files.collect()));
        }
        Ok(())
    }
}

impl Skills {
    /// The skills as they will be once they are copied to `folder`.
    pub(crate) fn at(&self, folder: &Path) -> Vec<Skill> {
        let moved = |(skill, _): &(Skill, _)| Skill {
            folder: folder.join(&skill.folder).display().to_string(),
            ..skill.clone()
        };
        self.0.values().map(moved).collect()
    }

    pub(crate) fn copy_to(&self, folder: &Path) -> io::Result<()> {
        for (skill, files) in self.0.values() {
            for (from, relative) in files {
                let to = folder.join(&skill.folder).join(relative);
                fs::create_dir_all(to.parent().unwrap_or(folder))?;
                fs::copy(from, to)?;
            }
        }
        Ok(())
    }
}
