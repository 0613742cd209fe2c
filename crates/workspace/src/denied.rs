//! Finds the files that the person's settings keep from agents, and hides them from git too.

use std::collections::HashSet;
use std::path::PathBuf;

use rota_core::ecosystem::{self, output::Sources};
use rota_core::policy::Paths;
use rota_sandbox::files::put;

use crate::{Repo, Result, Worktree};

const STAND_IN: &[u8] = b"The user's settings keep agents from this file.\n";
/// A shorter content may turn up in another file by chance.
const SHORTEST_REPLACED_BYTES: usize = rota_core::secrets::SHORTEST;

impl Worktree {
    /// Returns the paths for the sandbox to close. An untracked folder is closed only if it is denied
    /// whole and is no tool's, since tools need their output and packages, with files such as `cacert.pem`.
    pub fn hide_denied(&self, repo: &Repo, denied: &Paths) -> Result<Vec<PathBuf>> {
        if denied.patterns().is_empty() {
            return Ok(Vec::new());
        }
        let is_denied = |path: &PathBuf| denied.contains(&path.to_string_lossy());
        let git = self.git(repo);
        let mut paths = git.paths(&["ls-files", "-z", "--others", "--directory"])?;
        let is_closed = |path: &PathBuf| {
            if !crate::git::is_folder(path) {
                return is_denied(path);
            }
            let any_file = path.join("\0");
            let is_a_tools = Sources::new(&[]).explain(&any_file.to_string_lossy(), false)
                || ecosystem::all(|it| it.ignored)
                    .any(|name| path.ends_with(name.trim_matches('/')));
            is_denied(&any_file) && !is_a_tools
        };
        paths.extend(repo.included_files());
        paths.retain(is_closed);

        // Each entry is `MODE OBJECT STAGE\tPATH`.
        let (mut tracked, mut hidden, mut open) = (Vec::new(), HashSet::new(), HashSet::new());
        for entry in git.paths(&["ls-files", "-z", "--stage"])? {
            let entry = entry.to_string_lossy();
            let Some((facts, path)) = entry.split_once('\t') else { continue };
            let object = facts.split(' ').nth(1).unwrap_or_default().to_owned();
            if denied.contains(path) {
                tracked.push(PathBuf::from(path));
                hidden.insert(object);
            } else {
                open.insert(object);
            }
        }
        self.skip_in_index(repo, &tracked, &self.git_view())?;
        self.replace_objects(repo, hidden.difference(&open))?;
        paths.extend(tracked);
        // A folder that is denied whole takes one mount.
        let outermost = |path: &PathBuf| {
            let folders = path.ancestors().filter(|it| it.file_name().is_some()).map(PathBuf::from);
            folders.filter(|folder| is_denied(&folder.join("\0"))).last().unwrap_or(path.clone())
        };
        Ok(paths.iter().map(outermost).collect::<HashSet<_>>().into_iter().collect())
    }

    /// Has `git show` and `git grep` find a notice in place of these files' content.
    fn replace_objects<'a>(
        &self,
        repo: &Repo,
        ids: impl Iterator<Item = &'a String>,
    ) -> Result<()> {
        let objects = repo.objects()?;
        for name in ids {
            let id = git2::Oid::from_str_ext(name, objects.object_format())?;
            if objects.odb()?.read_header(id).is_ok_and(|(size, _)| size >= SHORTEST_REPLACED_BYTES)
            {
                let stand_in = format!("{}\n", objects.blob(STAND_IN)?);
                put(&self.git_view(), &format!("refs/replace/{name}"), stand_in)?;
            }
        }
        Ok(())
    }
}
