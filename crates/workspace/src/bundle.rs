//! Moves commits between machines, as git bundles that leave out what the other side has.

use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::Path;

use fs_err as fs;
use rota_core::CommitId;

use crate::repo::{Origin, nobody, object_format};
use crate::{Checkout, Error, Repo, Result};

/// A smaller bundle is unpacked, since every pack slows every later git down.
const PACKED_BYTES: u64 = 1 << 20;
const KEPT_REFS: &str = "refs/rota/received";

/// Whose history a bundle holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    /// Old history often has harmless flaws.
    Person,
    /// Every object must be well formed.
    Worker,
}

impl Repo {
    /// Opens or makes a repository that belongs to no checkout. It borrows `lender`'s objects.
    pub fn replica(path: &Path, run: &str, base: &CommitId, lender: Option<&Self>) -> Result<Self> {
        if let Ok(repo) = Self::open(path) {
            return Ok(repo);
        }
        let origin = Origin {
            checkout: Checkout { root: path.to_owned(), common_dir: None },
            run: run.to_owned(),
            branch: String::new(),
            start_branch: None,
            source: None,
            head: None,
            base: base.clone(),
            lenders: lender.iter().map(|lender| lender.path.join("objects")).collect(),
            has_attributes: false,
            filters: Vec::new(),
            author: nobody(),
        };
        let repo = Self::new(path, origin);
        repo.init(object_format(base))?;
        repo.write_lenders(&repo.origin.lenders)?;
        repo.unpack_tags()?;
        repo.save_origin()?;
        Ok(repo)
    }

    /// The run's base, and the commits of the submodules in it that are at hand.
    pub fn foundation(&self) -> Result<Vec<CommitId>> {
        let (mut commits, mut next) = (vec![self.origin.base.clone()], 0);
        while let Some(commit) = commits.get(next).cloned() {
            next += 1;
            if !self.likeness().gitlinks.is_empty()
                || self.read(&commit, Path::new(".gitmodules")).is_some()
            {
                let entries = self.git().text(&["ls-tree", "-r", &commit])?;
                let links = entries.lines().filter_map(|entry| {
                    Some(entry.strip_prefix("160000 commit ")?.split('\t').next()?.into())
                });
                commits.extend(self.present(&links.collect::<Vec<_>>())?);
            }
        }
        Ok(commits)
    }

    /// A bundle holds only the pointers of such files.
    pub fn uses_lfs(&self) -> Result<bool> {
        Ok(self.git().ask(&["config", "--get", "lfs.storage"])?.is_some())
    }

    /// Records that the whole history of these commits is here.
    pub fn keep(&self, commits: &[CommitId]) -> Result<()> {
        commits.iter().try_for_each(|commit| self.set_ref(&format!("{KEPT_REFS}/{commit}"), commit))
    }

    /// The commits that were given to [`keep`](Self::keep), oldest first.
    pub fn kept(&self) -> Result<Vec<CommitId>> {
        let arguments =
            ["for-each-ref", "--sort=committerdate", "--format=%(objectname)", KEPT_REFS];
        Ok(self.git().text(&arguments)?.lines().map(Into::into).collect())
    }

    /// Writes a bundle of `wanted`, less the history of those of `known` that are here.
    pub fn bundle(&self, file: &Path, wanted: &[CommitId], known: &[CommitId]) -> Result<()> {
        ensure_hashes(wanted.iter().chain(known))?;
        let known = self.present(known)?;
        let mut bundle = fs::File::create(file)?;
        writeln!(bundle, "# v3 git bundle\n@object-format={}", object_format(&self.origin.base))?;
        known.iter().try_for_each(|commit| writeln!(bundle, "-{commit} "))?;
        wanted.iter().try_for_each(|commit| writeln!(bundle, "{commit} {KEPT_REFS}/{commit}"))?;
        writeln!(bundle)?;
        // `git bundle create` would need a ref for each commit.
        let git = self.git().input(range(wanted, &known)).output_file(bundle.into_file());
        // `--shallow` also leaves out the files of a known commit that is no ancestor: a landed
        // commit has those of its snapshot.
        let thin = ["--thin", "--shallow", "--no-sparse", "--delta-base-offset"];
        git.run(&[&["pack-objects", "--quiet", "--revs", "--stdout"], &thin[..]].concat())
    }

    /// Takes a bundle in, and makes sure that nothing of `wanted` is missing beyond `known`.
    pub fn unbundle(
        &self,
        file: &Path,
        wanted: &[CommitId],
        known: &[CommitId],
        sender: Sender,
    ) -> Result<()> {
        ensure_hashes(wanted.iter().chain(known))?;
        let mut header = BufReader::new(fs::File::open(file)?);
        while header.skip_until(b'\n')? > 1 {}
        let mut pack = fs::File::open(file)?;
        pack.seek(SeekFrom::Start(header.stream_position()?))?;
        let mut arguments = if pack.metadata()?.len() < PACKED_BYTES {
            vec!["unpack-objects", "-q"]
        } else {
            vec!["index-pack", "--stdin", "--fix-thin"]
        };
        arguments.extend((sender == Sender::Worker).then_some("--strict"));
        self.git().input_file(pack.into_file()).run(&arguments)?;
        self.git().input(range(wanted, known)).run(&["rev-list", "--objects", "--quiet", "--stdin"])
    }

    /// Fails unless `commit` lies directly on `base`.
    pub(crate) fn ensure_child(&self, commit: &CommitId, base: &CommitId) -> Result<()> {
        if self.parent_of(commit)?.as_ref() == Some(base) {
            return Ok(());
        }
        Err(invalid(format!("commit {} was not made on {}", commit.short(), base.short())))
    }

    fn present(&self, commits: &[CommitId]) -> Result<Vec<CommitId>> {
        if commits.is_empty() {
            return Ok(Vec::new());
        }
        let git = self.git().input(range(commits, &[]));
        let found = git.text(&["cat-file", "--batch-check=%(objecttype) %(objectname)"])?;
        Ok(found.lines().filter_map(|line| line.strip_prefix("commit ")).map(Into::into).collect())
    }
}

fn range(wanted: &[CommitId], known: &[CommitId]) -> String {
    let wanted = wanted.iter().map(|commit| format!("{commit}\n"));
    wanted.chain(known.iter().map(|commit| format!("^{commit}\n"))).collect()
}

/// Names from another machine must not reach git as options or revisions.
fn ensure_hashes<'a>(mut commits: impl Iterator<Item = &'a CommitId>) -> Result<()> {
    let is_hash = |commit: &CommitId| {
        [40, 64].contains(&commit.len()) && commit.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    match commits.find(|commit| !is_hash(commit)) {
        Some(other) => Err(invalid(format!("`{other}` is no commit's hash"))),
        None => Ok(()),
    }
}

fn invalid(message: String) -> Error {
    io::Error::new(io::ErrorKind::InvalidData, message).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commit_file(repo: &Repo, name: &str, text: &str, parents: &[&CommitId]) -> CommitId {
        let blob = repo.git().input(text).text(&["hash-object", "-w", "--stdin"]).unwrap();
        let tree = repo.git().input(format!("100644 blob {blob}\t{name}\n")).text(&["mktree"]);
        repo.commit(&tree.unwrap(), parents, "A change").unwrap()
    }

    #[test]
    fn what_arrives_is_verified_and_described_anew() {
        let scratch = tempfile::tempdir().unwrap();
        let replica = |name| Repo::replica(&scratch.path().join(name), "r", &"".into(), None);
        let (here, there) = (replica("here").unwrap(), replica("there").unwrap());
        let file = scratch.path().join("bundle");
        let send = |commit: &CommitId, known: &[CommitId]| {
            there.bundle(&file, std::slice::from_ref(commit), known).unwrap();
            here.unbundle(&file, std::slice::from_ref(commit), &[], Sender::Worker)
        };
        let base = commit_file(&there, "a", "1", &[]);
        let (work, known) = (commit_file(&there, "a", "2", &[&base]), [base.clone()]);
        assert!(send(&work, &known).is_err(), "the base is missing");
        send(&base, &[]).unwrap();
        send(&work, &known).unwrap();
        here.git().run(&["bundle", "verify", &file.to_string_lossy()]).unwrap();

        let snapshot = here.adopt_snapshot(&"t".into(), 1, &base, &work).unwrap();
        assert_eq!(snapshot.changes[0].path, "a");
        assert!(here.adopt_snapshot(&"t".into(), 1, &work, &base).is_err());
        assert!(send(&commit_file(&there, ".git", "3", &[&base]), &known).is_err());
    }
}
