//! Works out what a sync merges. The merge itself is a task's work.

use rota_core::CommitId;
use rota_core::job::{Incoming, Snapshot};

use crate::remotes::short;
use crate::{Error, Repo, Result};

/// How many of the new commits an agent is told of.
const SHOWN_SUBJECTS: &str = "--max-count=40";

pub enum Sync {
    UpToDate,
    /// The other branch has all of the run's commits, so the run's has moved to it.
    Forwarded(CommitId),
    Merge {
        incoming: Box<Incoming>,
        work: Box<Snapshot>,
        subjects: String,
    },
}

impl Repo {
    /// The name and the tip of the branch that the person names, or else of the run's own source.
    pub fn branch_to_sync(&self, name: Option<&str>) -> Result<(String, CommitId)> {
        let checkout = self.checkout();
        if !checkout.is_repository() {
            return Err(Error::NoRepository {
                root: checkout.root.clone(),
                what: "it has no branch to take in",
            });
        }
        let exists = |name: &String| checkout.git().commit_of(name).is_ok_and(|it| it.is_some());
        let name =
            name.map(str::to_owned).or(self.source().filter(exists)).unwrap_or("HEAD".to_owned());
        let tip = checkout.base(Some(&name))?.ok_or_else(|| Error::UnknownBase(name.clone()))?;
        Ok((short(&name).to_owned(), tip))
    }

    /// `base` is the commit that the run's changes now count from.
    pub fn prepare_sync(&self, name: &str, theirs: &CommitId, base: &CommitId) -> Result<Sync> {
        let ours = self.tip()?;
        let is_source = self.source().is_some_and(|source| short(&source) == name);
        if self.is_ancestor(theirs, &ours)? || (is_source && self.is_ancestor(&ours, theirs)?) {
            return Ok(Sync::UpToDate);
        }
        self.checkout().git().run(&[
            "update-ref",
            &self.pin(&format!("synced/{theirs}")),
            theirs,
        ])?;
        if self.is_ancestor(&ours, theirs)? {
            self.land(&ours, theirs)?;
            self.publish()?;
            return Ok(Sync::Forwarded(theirs.clone()));
        }
        let head = self.origin.head.as_ref().filter(|_| *base == self.origin.base).unwrap_or(base);
        let shared = self.git().ask(&["merge-base", &ours, theirs])?.map(CommitId::from);
        let is_own_branch = shared.as_ref().is_some_and(|it| self.has_own_commit(it));
        let is_rewritten = !self.is_ancestor(head, theirs)?
            && self.was_on_start_branch(head)
            && Some(name) == self.start_branch();
        let (shared, onto) = match shared.filter(|_| !is_rewritten) {
            Some(shared) => (shared, theirs.clone()),
            // With the old commit as the parent of both sides, what the person has dropped stays away.
            None => (head.clone(), self.commit(theirs, &[head], &format!("The files of {name}"))?),
        };
        let commit = self.commit(&ours, &[&shared], "The run's work")?;
        self.set_ref(&format!("refs/rota/sync/{commit}"), &commit)?;
        self.set_ref(&format!("refs/rota/sync/{onto}"), &onto)?;
        let is_new_base = !is_own_branch && (is_rewritten || self.is_ancestor(head, theirs)?);
        Ok(Sync::Merge {
            subjects: self.git().text(&[
                "log",
                "--no-merges",
                SHOWN_SUBJECTS,
                "--format=%h %s",
                theirs,
                "--not",
                &ours,
            ])?,
            work: Box::new(Snapshot {
                changes: self.changes(&shared, &commit)?,
                base: shared,
                commit,
                ..Snapshot::default()
            }),
            incoming: Box::new(Incoming {
                name: name.to_owned(),
                ours,
                theirs: theirs.clone(),
                onto,
                is_new_base,
            }),
        })
    }

    /// Whether `commit` has one of the run's own commits in its history.
    fn has_own_commit(&self, commit: &CommitId) -> bool {
        let of_run = format!("--grep=Rota-Run: {}", self.origin.run);
        let found = self.git().text(&[
            "log",
            "-1",
            "--format=%H",
            "--fixed-strings",
            &of_run,
            commit,
            "--not",
            &self.origin.base,
        ]);
        found.is_ok_and(|found| !found.is_empty())
    }
}
