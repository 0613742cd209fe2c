//! `rota lint`: all that is wrong or unwise in the repository's own roles.

use std::path::Path;

use rota_core::{Problem, lint};

use super::{Project, text};

impl Project {
    /// Each problem with the name of its rule. Files are given from the repository's root.
    pub fn lint(&self) -> Vec<(&'static str, Problem)> {
        let folders: Vec<_> = self
            .claude_folders("agents")
            .into_iter()
            .filter(|(_, is_repositorys)| *is_repositorys)
            .collect();
        let folder_of =
            |file: &str| folders.iter().position(|(folder, _)| Path::new(file).starts_with(folder));
        let faults: Vec<&Problem> =
            self.roles.iter().filter_map(|role| role.fault.as_ref()).collect();
        // An unknown server or skill has no line and is left out: each person may have their own.
        let is_unloadable =
            |problem: &&Problem| problem.line.is_some() && !faults.contains(problem);
        let mut found: Vec<_> = self
            .problems
            .iter()
            .filter(is_unloadable)
            .map(|problem| ("skipped", problem.clone()))
            .collect();
        found.extend(faults.iter().map(|problem| ("refused", (*problem).clone())));
        for role in self.roles.iter() {
            for twin in
                role.overrides.iter().filter(|twin| folder_of(twin) == folder_of(&role.source))
            {
                let problem = Problem::new(format!(
                    "a later file is also called `{}`, so this one is never used",
                    role.name
                ));
                found.push(("skipped", problem.at(1).in_file(twin)));
            }
            if let Ok(text) = text::read(Path::new(&role.source)) {
                found.extend(lint::role(role, &text));
            }
        }
        let files = folders.iter().flat_map(|(folder, _)| walkdir::WalkDir::new(folder)).flatten();
        for file in files {
            let ending = file.path().extension().unwrap_or_default();
            if ["MD", "Md", "markdown"].iter().any(|near| ending == *near) {
                let problem = Problem::new("only files that end in `.md` are read");
                found.push(("skipped", problem.at(1).in_file(file.path().display())));
            }
        }

        found.retain(|(_, problem)| problem.file.as_deref().and_then(folder_of).is_some());
        for (_, problem) in &mut found {
            problem.file = problem.file.as_ref().and_then(|file| {
                Some(Path::new(file).strip_prefix(&self.checkout.root).ok()?.display().to_string())
            });
        }
        found.sort_by(|(_, a), (_, b)| (&a.file, a.line).cmp(&(&b.file, b.line)));
        found
    }
}
