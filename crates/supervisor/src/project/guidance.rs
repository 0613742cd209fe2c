//! Finds `CLAUDE.md`, rules and their like, and follows their imports.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rota_core::guidance::{self, Section};
use rota_core::hooks::as_list;
use rota_core::policy::Paths;
use rota_core::role::front_matter::FrontMatter;
use rota_sandbox::MANAGED_FOLDER;
use rota_sandbox::files::resolve;

use super::claude_settings::{Scope, SettingsFile};
use super::{Project, text};

/// The same limit as Claude Code has.
const MAX_IMPORT_DEPTH: u32 = 5;
const NAMES: [&str; 4] = ["CLAUDE.md", "AGENTS.md", "CLAUDE.local.md", ".claude"];

struct Reader<'a> {
    project: &'a mut Project,
    /// The files that have been read, each with the roles and the paths that it was read for.
    seen: HashSet<(PathBuf, Vec<String>, Vec<String>)>,
    /// The settings' `claudeMdExcludes`, from the root of the file system.
    excluded: Paths,
}

/// What a file is read for.
#[derive(Clone, Default)]
struct Purpose {
    /// The repository's file that leads to it, or `None` if the person's own does.
    from: Option<PathBuf>,
    audience: Vec<String>,
    paths: Paths,
    depth: u32,
}

impl Project {
    pub(super) fn read_guidance(&mut self, settings: &[SettingsFile]) {
        let (root, own, levels) =
            (self.checkout.root.clone(), self.claude_home(), self.levels.clone());
        let folder = self.folder.clone();
        for file in settings.iter().filter(|file| file.scope == Scope::Managed) {
            let text = file.keys["claudeMd"].as_str().unwrap_or_default();
            self.guidance.extend(guidance::sections(text, &self.roles));
        }
        let below = self.other_folders_with_guidance();
        let mut reader = Reader { project: self, seen: HashSet::new(), excluded: Paths::default() };
        reader.read_folder(Path::new(MANAGED_FOLDER), &folder, &Purpose::default());

        let excluded = settings.iter().flat_map(|file| as_list(&file.keys["claudeMdExcludes"]));
        let excluded: Vec<String> =
            excluded.filter_map(|it| Some(it.as_str()?.to_owned())).collect();
        reader.excluded = Paths::new("", &excluded);
        reader.import(&own.join("CLAUDE.md"), &Purpose::default());
        reader.read_rules(&own.join("rules"), &folder, &Purpose::default());
        let above: Vec<&Path> = root.ancestors().skip(1).collect();
        for level in above.into_iter().rev().filter(|level| level.parent().is_some()) {
            reader.read_folder(level, &folder, &Purpose::default());
        }
        for level in levels.iter().chain(&below) {
            let name = level.strip_prefix(&root).unwrap_or(level).to_string_lossy().into_owned();
            let paths = if levels.contains(level) {
                Paths::default()
            } else {
                Paths::new("", std::slice::from_ref(&name))
            };
            reader.read_folder(
                level,
                &name,
                &Purpose { from: Some(level.clone()), paths, ..Purpose::default() },
            );
        }
    }

    /// The project's folders that have instructions, apart from those on the way to the person.
    fn other_folders_with_guidance(&self) -> Vec<PathBuf> {
        // No run starts in a folder that holds the whole home, and it would take long to search.
        if self.host.home.starts_with(&self.checkout.root) && self.checkout.common_dir.is_none() {
            return Vec::new();
        }
        let mut walk = ignore::WalkBuilder::new(&self.checkout.root);
        walk.hidden(false).parents(false).ignore(false).require_git(false);
        walk.filter_entry(|entry| {
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            is_folder
                && [".git", ".claude", "node_modules"].iter().all(|it| entry.file_name() != *it)
        });
        let mut folders: Vec<PathBuf> =
            walk.build().flatten().map(ignore::DirEntry::into_path).collect();
        folders.retain(|folder| {
            !self.levels.contains(folder) && NAMES.iter().any(|name| folder.join(name).exists())
        });
        folders.sort();
        folders
    }
}

impl Reader<'_> {
    /// `anchor` is the folder in the project from which the `paths` of its rules start.
    fn read_folder(&mut self, folder: &Path, anchor: &str, purpose: &Purpose) {
        let mut files = vec![folder.join("CLAUDE.md"), folder.join(".claude/CLAUDE.md")];
        if !files.iter().any(|file| file.is_file()) {
            files.push(folder.join("AGENTS.md"));
        }
        files.push(folder.join("CLAUDE.local.md"));
        for file in files {
            self.import(&file, &purpose.for_file(&file));
        }
        self.read_rules(&folder.join(".claude/rules"), anchor, purpose);
    }

    fn read_rules(&mut self, folder: &Path, anchor: &str, purpose: &Purpose) {
        let walk = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
        let trust = &mut self.project.trust;
        let walk = walk.filter_entry(|it| {
            purpose.from.is_none() || trust.allows_reading(it.path(), it.path())
        });
        let mut files: Vec<PathBuf> = walk.flatten().map(walkdir::DirEntry::into_path).collect();
        files.retain(|file| file.extension().is_some_and(|ending| ending == "md"));
        for file in files {
            let text = text::read(&file).unwrap_or_default();
            let front = FrontMatter::parse(&text).ok();
            let written = front.as_ref().and_then(|front| front.keys.get("paths"));
            let paths = written.map(|paths| guidance::rule_paths(paths, anchor));
            let mut purpose = purpose.for_file(&file);
            if let Some(paths) = paths.filter(|paths| !paths.patterns().is_empty()) {
                purpose.paths = paths;
            }
            self.import(&file, &purpose);
        }
    }

    fn import(&mut self, file: &Path, purpose: &Purpose) {
        let key = |paths: &[String]| (resolve(file), purpose.audience.clone(), paths.to_vec());
        if !file.is_file()
            || purpose.depth > MAX_IMPORT_DEPTH
            || self.excluded.contains(file.to_string_lossy().trim_start_matches('/'))
            || self.seen.contains(&key(&[]))
            || !self.seen.insert(key(purpose.paths.patterns()))
            || purpose
                .from
                .as_ref()
                .is_some_and(|from| !self.project.trust.allows_reading(from, file))
        {
            return;
        }
        let text = match text::read(file) {
            Ok(text) => text,
            Err(problem) => return self.project.problems.push(problem),
        };
        let front = FrontMatter::parse(&text).ok().filter(|front| front.keys.contains_key("paths"));
        let body = front.map_or(text.as_str(), |front| front.body);
        for Section { audience, text, .. } in guidance::sections(body, &self.project.roles) {
            let audience = if audience.is_empty() { purpose.audience.clone() } else { audience };
            let imports = guidance::imports(&text);
            let inner = Purpose {
                audience: audience.clone(),
                depth: purpose.depth + 1,
                ..purpose.for_file(file)
            };
            self.project.guidance.push(Section { paths: purpose.paths.clone(), audience, text });
            for path in imports {
                let target = if path.starts_with('~') {
                    self.project.host.expand(&path)
                } else {
                    file.with_file_name(path)
                };
                self.import(&target, &inner);
            }
        }
    }
}

impl Purpose {
    /// With `file` as the repository's file that is responsible for what is read.
    fn for_file(&self, file: &Path) -> Self {
        Self { from: self.from.as_ref().map(|_| file.to_owned()), ..self.clone() }
    }
}
