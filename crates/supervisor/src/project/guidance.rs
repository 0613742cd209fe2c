//! Finds `CLAUDE.md` and its like, and follows their imports.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rota_core::guidance::{self, Section};

use super::{Project, text};

/// The same limit as Claude Code has.
const MAX_IMPORT_DEPTH: u32 = 5;

/// The files that have been read, each with the roles that it was read for.
type Seen = HashSet<(PathBuf, Vec<String>)>;

impl Project {
    pub(super) fn read_guidance(&mut self) {
        let mut seen = HashSet::new();
        let own = self.claude_home().join("CLAUDE.md");
        self.import(&own, None, &[], 0, &mut seen);
        for level in self.levels.clone() {
            let mut files = vec![level.join("CLAUDE.md"), level.join(".claude/CLAUDE.md")];
            if !files.iter().any(|file| file.is_file()) {
                files.push(level.join("AGENTS.md"));
            }
            files.push(level.join("CLAUDE.local.md"));
            for file in &files {
                self.import(file, Some(file), &[], 0, &mut seen);
            }
        }
    }

    /// `from` is the repository's file that leads to this one, or `None` if the person's own does.
    fn import(
        &mut self,
        file: &Path,
        from: Option<&Path>,
        audience: &[String],
        depth: u32,
        seen: &mut Seen,
    ) {
        if !file.is_file()
            || depth > MAX_IMPORT_DEPTH
            || !seen.insert((rota_sandbox::files::resolve(file), audience.to_vec()))
            || from.is_some_and(|from| !self.trust.allows_reading(from, file))
        {
            return;
        }
        let text = match text::read(file) {
            Ok(text) => text,
            Err(problem) => return self.problems.push(problem),
        };
        for Section { audience: own, text } in guidance::sections(&text, &self.roles) {
            let audience = if own.is_empty() { audience.to_vec() } else { own };
            let imports = guidance::imports(&text);
            self.guidance.push(Section { audience: audience.clone(), text });
            for path in imports {
                let target = if path.starts_with('~') {
                    self.host.expand(&path)
                } else {
                    file.with_file_name(path)
                };
                self.import(&target, from.and(Some(file)), &audience, depth + 1, seen);
            }
        }
    }
}
