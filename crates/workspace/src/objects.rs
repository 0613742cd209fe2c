//! The objects and refs of a run's repository, read and written through libgit2.

use std::path::Path;
use std::sync::Once;
use std::time::Duration;

use git2::{
    Commit, ConfigLevel, ErrorCode, Object, Oid, Repository, RepositoryOpenFlags, Signature, Tree,
};
use rota_core::CommitId;

use crate::{Repo, Result};

/// Git has already judged every name that the library gets to see.
const SETTINGS: &str = "[core]\nfsyncObjectFiles = true\nprotectNTFS = false\nprotectHFS = false";

/// As git does, a ref's lock is waited for a little.
const LOCK_TRIES: u32 = 100;

/// Keeps the user's and the system's config out, and asks nothing about owners, as for Rota's own git.
fn isolate_library() {
    static DONE: Once = Once::new();
    #[expect(unsafe_code, reason = "the library's settings are global")]
    // SAFETY: every use of the library waits for this to finish.
    DONE.call_once(|| unsafe {
        let _ = git2::opts::set_verify_owner_validation(false);
        for level in [ConfigLevel::System, ConfigLevel::XDG, ConfigLevel::Global] {
            let _ = git2::opts::set_search_path(level, "");
        }
    });
}

pub(crate) fn open(path: &Path) -> Result<Repository> {
    isolate_library();
    // `open_bare` would not read where a shallow history ends.
    let flags =
        RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
    let objects = Repository::open_ext(path, flags, [""; 0])?;
    objects.set_config(&git2::Config::create_from_str(SETTINGS)?)?;
    Ok(objects)
}

pub(crate) fn tree<'a>(objects: &'a Repository, revision: &str) -> Result<Tree<'a>> {
    Ok(objects.revparse_single(revision)?.peel_to_tree()?)
}

fn commit<'a>(objects: &'a Repository, revision: &str) -> Result<Commit<'a>> {
    Ok(objects.revparse_single(revision)?.peel_to_commit()?)
}

fn entry<'a>(objects: &'a Repository, revision: &str, path: &Path) -> Option<Object<'a>> {
    let root = tree(objects, revision).ok()?;
    if path.as_os_str().is_empty() {
        return Some(root.into_object());
    }
    root.get_path(path).ok()?.to_object(objects).ok()
}

fn names(folder: &Tree<'_>) -> Vec<String> {
    folder.iter().map(|entry| String::from_utf8_lossy(entry.name_bytes()).into_owned()).collect()
}

fn commit_id(id: Oid) -> CommitId {
    id.to_string().into()
}

impl Repo {
    /// Opened for each use, so that nothing is cached for long or stale after the person's `gc`.
    pub(crate) fn objects(&self) -> Result<Repository> {
        open(&self.path)
    }

    pub fn resolve(&self, revision: &str) -> Result<Option<CommitId>> {
        match self.objects()?.revparse_single(revision) {
            Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
            found => Ok(Some(commit_id(found?.peel_to_commit()?.id()))),
        }
    }

    /// A file's bytes, or a folder's listing.
    pub fn read(&self, commit: &str, path: &Path) -> Option<Vec<u8>> {
        let objects = self.objects().ok()?;
        let found = entry(&objects, commit, path)?;
        let listing = || found.as_tree().map(|folder| names(folder).join("\n").into_bytes());
        found.as_blob().map(|file| file.content().to_vec()).or_else(listing)
    }

    pub fn tree_of(&self, commit: &str) -> Result<String> {
        Ok(tree(&self.objects()?, commit)?.id().to_string())
    }

    pub fn commit(&self, content: &str, parents: &[&CommitId], message: &str) -> Result<CommitId> {
        let (objects, (name, email)) = (self.objects()?, &self.origin.author);
        let parents: Vec<Commit<'_>> =
            parents.iter().map(|parent| commit(&objects, parent)).collect::<Result<_>>()?;
        let (author, parents) = (Signature::now(name, email)?, Vec::from_iter(&parents));
        let content = tree(&objects, content)?;
        Ok(commit_id(objects.commit(None, &author, &author, message, &content, &parents)?))
    }

    /// A commit with the author and message of `original`.
    pub(crate) fn copy_commit(
        &self,
        original: &str,
        content: &str,
        parent: &CommitId,
    ) -> Result<CommitId> {
        let objects = self.objects()?;
        let (original, parent) = (commit(&objects, original)?, commit(&objects, parent)?);
        let (author, message) =
            (original.author(), String::from_utf8_lossy(original.message_bytes()));
        let committer = Signature::now(&self.origin.author.0, &self.origin.author.1)?;
        Ok(commit_id(objects.commit(
            None,
            &author,
            &committer,
            &message,
            &tree(&objects, content)?,
            &[&parent],
        )?))
    }

    pub(crate) fn set_ref(&self, name: &str, new: &str) -> Result<()> {
        self.swap_ref(name, None, new)
    }

    /// With an `old` commit, fails unless the ref is there.
    pub(crate) fn swap_ref(&self, name: &str, old: Option<&str>, new: &str) -> Result<()> {
        let objects = self.objects()?;
        let id = |revision| commit(&objects, revision).map(|commit| commit.id());
        let (old, new) = (old.map(id).transpose()?, id(new)?);
        let swap = || match old {
            Some(old) => objects.reference_matching(name, new, true, old, "").map(drop),
            None => objects.reference(name, new, true, "").map(drop),
        };
        for _ in 1..LOCK_TRIES {
            match swap() {
                Err(error) if error.code() == ErrorCode::Locked => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                swapped => return Ok(swapped?),
            }
        }
        Ok(swap()?)
    }

    /// `None` unless it has exactly one.
    pub(crate) fn parent_of(&self, child: &str) -> Result<Option<CommitId>> {
        let objects = self.objects()?;
        let parents: Vec<Oid> = commit(&objects, child)?.parent_ids().collect();
        Ok(parents.first().filter(|_| parents.len() == 1).copied().map(commit_id))
    }
}
