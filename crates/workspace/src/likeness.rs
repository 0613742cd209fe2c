//! What git showed in the person's checkout when the run started, kept so that worktrees show it too.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fs_err as fs;
use serde::{Deserialize, Serialize};

use crate::git::Git;
use crate::git_settings::{self, Setting};
use crate::hook_folder::HookFolder;
use crate::{Checkout, Repo, Result, durable};

const FILE: &str = "likeness/checkout.json";
/// The annotated tags. A bundle of commits holds none.
const TAGS: &str = "likeness/tags.pack";

/// A run of Rota 0.1.0 has none, and gets the default: no refs, and a detached `HEAD`.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Likeness {
    /// The run's branch, which worktrees are on.
    pub branch: Option<String>,
    pub top: Repository,
    /// Every gitlink, by its path from the root. `None` if its folder holds no repository.
    pub gitlinks: BTreeMap<String, Option<Repository>>,
    pub hooks: Option<HookFolder>,
}

/// The checkout's own repository, or one that is nested in it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Repository {
    pub refs: Vec<Ref>,
    /// From a name such as `refs/remotes/origin/HEAD` to the ref that it stands for.
    pub symbolic_refs: BTreeMap<String, String>,
    pub settings: Vec<Setting>,
    /// The commits at which a shallow history ends.
    pub shallow: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ref {
    pub name: String,
    pub object: String,
    /// What an annotated tag leads to.
    pub peeled: Option<String>,
}

impl Likeness {
    /// Also returns the object folders of the nested repositories.
    pub fn of(checkout: &Checkout, branch: &str) -> Result<(Self, Vec<PathBuf>)> {
        let mut likeness = Self { branch: Some(branch.to_owned()), ..Self::default() };
        let mut object_folders = Vec::new();
        let Some(common_dir) = &checkout.common_dir else { return Ok((likeness, object_folders)) };
        likeness.top = Repository::read(&checkout.git(), common_dir)?;
        // `git submodule foreach` would stop at a gitlink that `.gitmodules` does not name.
        let mut pending = vec![PathBuf::new()];
        while let Some(parent) = pending.pop() {
            for (path, _) in Git::persons(&checkout.root.join(&parent)).gitlinks()? {
                let path = parent.join(path);
                let folder = checkout.root.join(&path);
                let nested = folder.join(".git").exists().then(|| Checkout::find(&folder).ok());
                let mut repository = None;
                if let Some(Checkout { root, common_dir: Some(common_dir) }) = nested.flatten()
                    && root == folder
                {
                    repository = Some(Repository::read(&Git::persons(&root), &common_dir)?);
                    object_folders.push(common_dir.join("objects"));
                    pending.push(path.clone());
                }
                likeness.gitlinks.insert(path.to_string_lossy().into_owned(), repository);
            }
        }
        Ok((likeness, object_folders))
    }

    pub fn nested(&self, path: &Path) -> Option<&Repository> {
        self.gitlinks.get(&*path.to_string_lossy())?.as_ref()
    }

    pub fn empty_gitlinks(&self) -> impl Iterator<Item = &str> {
        self.gitlinks.iter().filter(|(_, nested)| nested.is_none()).map(|(path, _)| path.as_str())
    }
}

impl Repository {
    fn read(git: &Git, common_dir: &Path) -> Result<Self> {
        let mut repository = Self {
            settings: git_settings::read(git)?,
            shallow: fs::read_to_string(common_dir.join("shallow")).ok(),
            ..Self::default()
        };
        let format = "--format=%(objectname) %(refname) %(symref)";
        let listing =
            git.text(&["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"])?;
        for line in listing.lines() {
            let [object, name, target] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
            if target.is_empty() {
                repository.refs.push(Ref {
                    name: name.into(),
                    object: object.into(),
                    peeled: None,
                });
            } else {
                repository.symbolic_refs.insert(name.into(), target.into());
            }
        }
        let is_tag = |it: &&mut Ref| it.name.starts_with("refs/tags/");
        let tags: Vec<&mut Ref> = repository.refs.iter_mut().filter(is_tag).collect();
        if !tags.is_empty() {
            let names: String = tags.iter().map(|tag| format!("{}^{{}}\n", tag.object)).collect();
            let peeled = git.input(names).text(&["cat-file", "--batch-check=%(objectname)"])?;
            for (tag, peeled) in tags.into_iter().zip(peeled.lines()) {
                tag.peeled = (peeled != tag.object).then(|| peeled.to_owned());
            }
        }
        repository.refs.retain(|it| it.peeled.as_ref().is_none_or(|it| !it.ends_with("missing")));
        Ok(repository)
    }
}

impl Repo {
    /// Read at its first use, since most who open a repository make no worktree.
    pub(crate) fn likeness(&self) -> &Likeness {
        let read = || durable::read_json(&self.path.join(FILE)).ok().flatten().unwrap_or_default();
        self.likeness.get_or_init(read)
    }

    pub(crate) fn save_likeness(&self, likeness: &Likeness) -> Result<()> {
        durable::write_json(&self.path.join(FILE), likeness)?;
        let repositories = likeness.gitlinks.values().flatten().chain([&likeness.top]);
        let annotated = repositories.flat_map(|it| &it.refs).filter(|it| it.peeled.is_some());
        let tags: String = annotated.map(|tag| format!("{}\n", tag.object)).collect();
        if !tags.is_empty() {
            let git = self.git().input(tags);
            let pack = git.bytes(&["pack-objects", "--quiet", "--window=0", "--stdout"])?;
            durable::write(&self.path.join(TAGS), &pack)?;
        }
        Ok(())
    }

    /// Takes in the annotated tags that came with the run's files from another machine.
    pub(crate) fn unpack_tags(&self) -> Result<()> {
        let Ok(pack) = std::fs::File::open(self.path.join(TAGS)) else { return Ok(()) };
        self.git().input_file(pack).run(&["index-pack", "--stdin"])
    }
}
