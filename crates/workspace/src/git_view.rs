//! The repository that a job's processes see as `.git`: the person's clone, on the run's branch.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use git2::{OdbLookupFlags, Oid};
use rota_core::CommitId;
use rota_sandbox::files::{prune, put, remove, resolve, vacate};

use crate::likeness::{Ref, Repository};
use crate::repo::object_format;
use crate::setup::IGNORED;
use crate::{Repo, Result, Worktree, git_settings};

pub(crate) const EXCLUDE: &str = "info/exclude";
/// The worktree's file that lists the submodules which have been given a `.git`.
const LINKED: &str = "linked-submodules.json";

/// The files of a git folder, by their paths in it.
type Files = BTreeMap<String, Vec<u8>>;

impl Worktree {
    pub(crate) fn write_view(&self, repo: &Repo, head: &CommitId) -> Result<()> {
        let (view, likeness) = (self.git_view(), repo.likeness());
        let mut files = repo.view_files(&likeness.top, head, &self.index())?;
        if let Some(branch) = &likeness.branch
            && git2::Reference::is_valid_name(&format!("refs/heads/{branch}"))
        {
            files.insert("HEAD".into(), format!("ref: refs/heads/{branch}\n").into());
            files.insert(format!("refs/heads/{branch}"), format!("{head}\n").into());
        }
        files.extend(fs::read(repo.path.join("shallow")).map(|it| ("shallow".into(), it)));

        let mut linked = BTreeMap::new();
        for (position, submodule) in self.submodules.iter().enumerate() {
            let Some(commit) = &submodule.commit else { continue };
            let unknown = Repository::default();
            let theirs = likeness.nested(&submodule.path).unwrap_or(&unknown);
            // Git would use the submodule's name, which an agent can make any path.
            let folder = format!("modules/{position}");
            let inner = repo.view_files(theirs, commit, &self.submodule_index(position))?;
            files.extend(inner.into_iter().map(|(name, it)| (format!("{folder}/{name}"), it)));
            linked.insert(submodule.path.as_path(), view.join(folder));
        }

        prune(&view, &files.keys().map(String::as_str).chain([EXCLUDE]).collect::<Vec<_>>())?;
        files.iter().try_for_each(|(name, bytes)| put(&view, name, bytes))?;
        self.write_view_ignores(repo)?;
        self.link_submodules(&linked)?;
        Ok(put(&self.tree(), ".git", git_file(&view))?)
    }

    pub fn write_git_config(&self, repo: &Repo) -> Result<()> {
        let text = git_settings::for_home(&repo.likeness().top.settings, &repo.origin.author);
        Ok(put(&self.home(), ".gitconfig", text)?)
    }

    pub(crate) fn write_view_ignores(&self, repo: &Repo) -> Result<()> {
        let ignored = fs::read_to_string(repo.path.join(EXCLUDE))? + &self.memo(IGNORED);
        Ok(put(&self.git_view(), EXCLUDE, ignored)?)
    }

    /// Writes an index to `folder` with which git neither reads nor stages those of `paths` that it tracks.
    pub(crate) fn skip_in_index(
        &self,
        repo: &Repo,
        paths: &[PathBuf],
        folder: &Path,
    ) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let scratch = tempfile::tempdir_in(&self.path)?;
        let index = scratch.path().join("index");
        crate::copy::copy_keeping_time(&self.index(), &index)?;
        let git = self.git(repo).env("GIT_INDEX_FILE", &index);
        let (mut tracked, paths) = (git.paths(&["ls-files", "-z"])?, BTreeSet::from_iter(paths));
        tracked.retain(|path| paths.contains(path));
        git.input_paths(tracked).run(&["update-index", "--skip-worktree", "-z", "--stdin"])?;
        Ok(put(folder, "index", fs::read(index)?)?)
    }

    /// Gives each submodule its `.git`, and takes it from those that have become ordinary folders.
    fn link_submodules(&self, views: &BTreeMap<&Path, PathBuf>) -> Result<()> {
        let listed = fs::read(self.path.join(LINKED)).unwrap_or_default();
        for path in serde_json::from_slice::<Vec<PathBuf>>(&listed).unwrap_or_default() {
            let folder = self.tree().join(&path);
            if !views.contains_key(path.as_path()) && resolve(&folder) == folder {
                remove(&folder.join(".git"))?;
            }
        }
        let paths = serde_json::Value::from_iter(views.keys().map(|path| path.to_string_lossy()));
        put(&self.path, LINKED, paths.to_string())?;
        for (path, view) in views {
            fs::write(vacate(&self.tree(), &path.join(".git"))?, git_file(view))?;
        }
        Ok(())
    }

    /// Whether the `.git` of the submodule at this position is still the one that Rota gave it.
    pub(crate) fn has_own_git_file(&self, position: usize, path: &Path) -> bool {
        let file = self.tree().join(path).join(".git");
        let own = git_file(&self.git_view().join(format!("modules/{position}")));
        file.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == own.len() as u64)
            && fs::read(file).is_ok_and(|found| found == own)
    }
}

impl Repo {
    /// A repository like `theirs`, with `HEAD` detached at `head`.
    fn view_files(&self, theirs: &Repository, head: &CommitId, index: &Path) -> Result<Files> {
        let mut config = git_settings::to_file(&theirs.settings);
        if object_format(head) == "sha256" {
            config += "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n";
        }
        let refs = self.whole_refs(&theirs.refs)?;
        let packed: String = refs.iter().map(|it| format!("{} {}\n", it.object, it.name)).collect();
        let objects = self.path.join("objects").into_os_string().into_encoded_bytes();
        let mut files = Files::from([
            ("HEAD".into(), format!("{head}\n").into()),
            ("config".into(), config.into()),
            ("objects/info/alternates".into(), objects),
            ("packed-refs".into(), packed.into()),
            // Git wants the folder.
            ("refs/.keep".into(), Vec::new()),
        ]);
        let names: BTreeSet<&String> = refs.iter().map(|it| &it.name).collect();
        for (name, target) in &theirs.symbolic_refs {
            if name.starts_with("refs/")
                && git2::Reference::is_valid_name(name)
                && names.contains(target)
            {
                files.insert(name.clone(), format!("ref: {target}\n").into());
            }
        }
        files.extend(theirs.shallow.clone().map(|commits| ("shallow".into(), commits.into())));
        if index.exists() {
            files.insert("index".into(), fs::read(index)?);
        }
        Ok(files)
    }

    /// Those whose objects are here. One that leads nowhere would break `git log --all` and the like.
    /// A fleet's worker has only part of the history, and the person's `git gc` may drop some.
    fn whole_refs<'a>(&self, refs: &'a [Ref]) -> Result<Vec<&'a Ref>> {
        let objects = self.objects()?;
        let database = objects.odb()?;
        let is_here = |hash: &String| {
            Oid::from_str_ext(hash, objects.object_format())
                .is_ok_and(|id| database.exists_ext(id, OdbLookupFlags::NO_REFRESH))
        };
        Ok(refs.iter().filter(|it| is_here(&it.object) && it.peeled.iter().all(is_here)).collect())
    }
}

fn git_file(view: &Path) -> Vec<u8> {
    [b"gitdir: ", view.as_os_str().as_bytes(), b"\n"].concat()
}
