//! The run's branch: moving it here, and keeping the person's copy of it in step.

use rota_core::CommitId;
use rota_sandbox::fail_point;

use crate::{Error, Repo, Result};

/// The last commit that the person's branch was known to be at.
const PUBLISHED: &str = "refs/rota/published";
const PUSHED: &str = "refs/rota/pushed";

impl Repo {
    pub(crate) fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.origin.branch)
    }

    /// A ref in the person's repository that keeps borrowed objects from its `gc`.
    pub(crate) fn pin(&self, name: &str) -> String {
        format!("refs/rota/{}/{name}", self.origin.run)
    }

    pub(crate) fn pin_base(&self) -> Result<()> {
        self.origin.head.as_ref().map_or(Ok(()), |head| {
            self.checkout().git().run(&["update-ref", &self.pin("base"), head])
        })
    }

    pub fn tip(&self) -> Result<CommitId> {
        Ok(self.objects()?.refname_to_id(&self.branch_ref())?.to_string().into())
    }

    /// Moves the branch from `old` to `new`, unless it is there already.
    pub fn land(&self, old: &CommitId, new: &CommitId) -> Result<()> {
        let swapped = self.swap_ref(&self.branch_ref(), Some(old), new);
        if swapped.is_err() && self.tip()? == *new { Ok(()) } else { swapped }
    }

    /// Brings objects, and with a `:` in the refspec a ref, into the person's repository.
    pub(crate) fn send(&self, refspec: &str) -> Result<()> {
        let git = self.checkout().git().config("protocol.file.allow", "always");
        let quietly = [
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-auto-gc",
            "--no-recurse-submodules",
            "--no-prune",
        ];
        git.run(&[&["fetch"], &quietly[..], &[&self.path.to_string_lossy(), refspec]].concat())
    }

    /// Git itself refuses to move a branch that is checked out, or that has the person's own
    /// commits. The work then goes to a ref beside it, and the note says so.
    pub fn publish(&self) -> Result<Option<String>> {
        if !self.checkout().is_repository() {
            return Ok(None);
        }
        let branch = self.branch_ref();
        if self.send(&format!("{branch}:{branch}")).is_ok() {
            fail_point("published");
            self.set_ref(PUBLISHED, &branch)?;
            return Ok(None);
        }
        let beside = self.pin("tip");
        self.send(&format!("+{branch}:{beside}"))?;
        Ok(Some(self.left_alone()))
    }

    fn left_alone(&self) -> String {
        let (name, beside) = (&self.origin.branch, self.pin("tip"));
        format!(
            "{name} is checked out or has commits of yours, so it was left alone; update it with `git merge {beside}`"
        )
    }

    /// That note again, for as long as the person's branch lacks what has landed.
    pub fn lag_of_branch(&self) -> Result<Option<String>> {
        let (git, tip) = (self.checkout().git(), self.tip()?);
        if !self.checkout().is_repository()
            || self.resolve(PUBLISHED)?.as_ref() == Some(&tip)
            || git.commit_of(&self.pin("tip"))?.as_ref() != Some(&tip)
        {
            return Ok(None);
        }
        let Some(theirs) = git.commit_of(&self.branch_ref())? else { return Ok(None) };
        Ok((!self.is_ancestor(&tip, &theirs)?).then(|| self.left_alone()))
    }

    /// Where the person has moved their copy of the branch, if they have.
    pub fn persons_tip(&self) -> Result<Option<CommitId>> {
        if !self.checkout().is_repository() {
            return Ok(None);
        }
        let (theirs, published) =
            (self.checkout().git().commit_of(&self.branch_ref())?, self.resolve(PUBLISHED)?);
        Ok(theirs.filter(|theirs| Some(theirs) != published.as_ref()))
    }

    /// Takes in what the person has done to the branch, and returns the tip to go on from.
    pub fn take_persons_commits(&self) -> Result<CommitId> {
        let ours = self.tip()?;
        let (checkout, published) = (self.checkout(), self.resolve(PUBLISHED)?);
        let Some(theirs) = self.persons_tip()? else { return Ok(ours) };
        let tip = if published.as_ref() == Some(&ours) || self.is_ancestor(&ours, &theirs)? {
            theirs.clone()
        } else if self.is_ancestor(&theirs, &ours)? {
            ours
        } else {
            let merge = self.merge(&theirs, &ours)?;
            if !merge.conflicts.is_empty() {
                return Err(Error::Diverged {
                    branch: self.origin.branch.clone(),
                    other: self.pin("tip"),
                });
            }
            self.commit(
                &merge.tree,
                &[&theirs, &ours],
                &format!("Merge the run's work into {}", self.origin.branch),
            )?
        };
        checkout.git().run(&["update-ref", &self.pin(&theirs), &theirs])?;
        self.set_ref(&self.branch_ref(), &tip)?;
        self.set_ref(PUBLISHED, &theirs)?;
        Ok(tip)
    }

    /// Pushes the tip, signed if the person signs, to their remote.
    pub fn push(&self, remote: &str) -> Result<()> {
        let git = self.checkout().git();
        let tip = self.tip()?;
        self.ensure_base_is_wanted(&tip)?;
        self.send(&self.branch_ref())?;
        let signed = self.sign(&tip, self.origin.head.as_ref())?;
        // Each signing makes new commits, so the run keeps those that it may have pushed.
        self.replace_tip(&tip, &signed[&tip])?;
        let pushed = git.run(&[
            "push",
            "--quiet",
            "--",
            remote,
            &format!("{}:{}", signed[&tip], self.branch_ref()),
        ]);
        pushed.map_err(|error| match self.fetch(remote, &self.origin.branch, true) {
            Ok(Some(theirs))
                if self.is_ancestor(&theirs, &signed[&tip]).is_ok_and(|is_known| !is_known) =>
            {
                Error::OthersCommits { branch: self.origin.branch.clone(), commit: theirs }
            }
            // The remote can be reached, so it or a hook has said no.
            Ok(_) => Error::PushRefused(Box::new(error)),
            Err(_) => error,
        })?;
        self.set_ref(PUSHED, &self.tip()?)
    }

    /// Whether a pull request that ends in `head` has all of the run's commits. If others have added
    /// commits that are unknown here, it has if they were all pushed.
    pub fn is_part_of(&self, head: &CommitId) -> Result<bool> {
        let tip = self.tip()?;
        self.is_ancestor(&tip, head).or_else(|_| Ok(self.resolve(PUSHED)? == Some(tip)))
    }

    /// Follows the remote's branch to `theirs`, if someone has rewritten what the run pushed there.
    /// Returns whether it did. A merge would bring back what they have taken out.
    pub fn follow_rewrite(&self, theirs: &CommitId) -> Result<bool> {
        let (tip, Some(pushed)) = (self.tip()?, self.resolve(PUSHED)?) else { return Ok(false) };
        if self.is_ancestor(&pushed, theirs)? {
            return self
                .set_ref(PUSHED, if self.is_ancestor(theirs, &tip)? { theirs } else { &pushed })
                .map(|()| false);
        }
        if self.is_ancestor(theirs, &tip)? && !self.is_ancestor(theirs, &pushed)? {
            return self.set_ref(PUSHED, theirs).map(|()| false);
        }
        if tip != pushed {
            return Err(Error::Rewritten(self.origin.branch.clone()));
        }
        self.checkout().git().run(&[
            "update-ref",
            &self.pin(&format!("synced/{theirs}")),
            theirs,
        ])?;
        self.replace_tip(&tip, theirs)?;
        self.set_ref(PUSHED, theirs)?;
        Ok(true)
    }

    /// The commit that the run's first one stands on, in a history that someone has rewritten.
    pub fn base_below(&self, tip: &CommitId) -> Result<Option<CommitId>> {
        let of_run = format!("--grep=Rota-Run: {}", self.origin.run);
        let options = ["--first-parent", "--format=%P", "--fixed-strings", &of_run];
        let parents = self.log(&options, tip, &[&self.origin.base])?;
        Ok(parents.lines().next_back().and_then(|line| line.split(' ').next()).map(CommitId::from))
    }

    /// The subjects of the commits that the run started from, and that no remote is known to have.
    pub fn unpushed_start(&self) -> Result<Vec<String>> {
        let git = self.checkout().git();
        let Some(head) = &self.origin.head else { return Ok(Vec::new()) };
        if git.text(&["for-each-ref", "--count=1", "refs/remotes"])?.is_empty() {
            return Ok(Vec::new());
        }
        let log =
            git.text(&["log", "--no-show-signature", "--format=%s", head, "--not", "--remotes"])?;
        Ok(log.lines().map(str::to_owned).collect())
    }

    /// Whether the person has commits on the run's branch that neither the run nor `pushed` has.
    pub fn has_private_commits(&self, pushed: &CommitId) -> Result<bool> {
        let Some(theirs) = self.persons_tip()? else { return Ok(false) };
        Ok(!self.is_ancestor(&theirs, &self.tip()?)?
            && !self.is_ancestor(&theirs, pushed).unwrap_or(false))
    }

    /// Removes the run's branch from the person's repository, whatever it holds.
    pub fn delete_branch(&self) -> Result<()> {
        if self.has_persons_branch() {
            self.checkout().git().run(&[
                "branch",
                "--delete",
                "--force",
                "--",
                &self.origin.branch,
            ])?;
        }
        Ok(())
    }

    pub fn has_persons_branch(&self) -> bool {
        self.checkout().git().commit_of(&self.branch_ref()).is_ok_and(|tip| tip.is_some())
    }

    /// Whether the project is gone, or the run's branch that it once had.
    pub fn is_abandoned(&self) -> bool {
        let checkout = self.checkout();
        let was_published =
            || checkout.is_repository() && self.resolve(PUBLISHED).is_ok_and(|it| it.is_some());
        !checkout.root.exists()
            || checkout.common_dir.as_ref().is_some_and(|it| !it.exists())
            || (was_published() && !self.has_persons_branch())
    }

    /// The run's commits have been made anew, as by signing. The person's branch moves to them too,
    /// unless it is checked out.
    pub(crate) fn replace_tip(&self, old: &CommitId, new: &CommitId) -> Result<()> {
        if old == new {
            return Ok(());
        }
        let git = self.checkout().git();
        git.run(&["update-ref", &self.pin("tip"), new])?;
        self.set_ref(&self.branch_ref(), new)?;
        if git.run(&["branch", "--force", &self.origin.branch, new]).is_ok() {
            self.set_ref(PUBLISHED, new)?;
        }
        Ok(())
    }

    /// Removes the run's refs from the person's repository, and its branch if that has no commits.
    pub fn withdraw(&self) -> Result<()> {
        let checkout = self.checkout();
        if !checkout.common_dir.as_ref().is_some_and(|folder| folder.exists()) {
            return Ok(());
        }
        let git = checkout.git();
        let pins = git.bytes(&["for-each-ref", "--format=delete %(refname)", &self.pin("")])?;
        git.input(pins).run(&["update-ref", "--stdin"])?;
        if git.commit_of(&self.branch_ref())? == self.origin.head && self.origin.head.is_some() {
            // This fails, rightly, if the branch is checked out.
            let _ = self.delete_branch();
        }
        Ok(())
    }
}
