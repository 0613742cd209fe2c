//! Commits on their way out and in. Nothing that a worker says about a commit is taken on trust.

use fs_err as fs;
use rota_core::CommitId;
use rota_core::job::{Checked, Job, Outcome, SetAside, Snapshot, Work};
use rota_workspace::Sender;
use tempfile::NamedTempFile;
use tokio::task::block_in_place;

use super::{ClaimedJob, Dispatcher};
use crate::files::{OwnedFile, StoredFile};
use crate::{Error, Result, digest};

impl Dispatcher {
    /// Uploads a bundle. A worker gets only the commits that its job needs.
    pub(super) async fn send_commits(
        &self,
        job: &Job,
        wanted: &[CommitId],
        known: &[CommitId],
    ) -> Result<OwnedFile> {
        let allowed = [job.commits(), self.origin.foundation.clone()].concat();
        if let Some(other) = wanted.iter().find(|commit| !allowed.contains(commit)) {
            return Err(Error::Invalid(format!("its job has no use for commit {}", other.short())));
        }
        let file = NamedTempFile::new_in(&self.settings.run_folder)?;
        block_in_place(|| self.local.repo.bundle(file.path(), wanted, known))?;
        self.fleet.files.upload(file.path()).await
    }

    pub(super) async fn receive_work(
        &self,
        claimed: &ClaimedJob,
        commit: CommitId,
        bundle: &StoredFile,
        mut set_aside: Vec<SetAside>,
    ) -> Result<Snapshot> {
        let work = match &claimed.job.work {
            Work::Agent(work) if work.policy.writes.is_some() => work,
            _ => return Err(Error::Invalid("its job may change no files".to_owned())),
        };
        let is_earlier =
            |aside: &SetAside| work.work.iter().any(|work| work.set_aside.contains(aside));
        for aside in set_aside.iter_mut().filter(|aside| !is_earlier(aside)) {
            aside.note = format!("on worker {}, {}", claimed.claim.name, aside.note);
        }
        let file = NamedTempFile::new_in(&self.settings.run_folder)?;
        self.fleet.files.download(bundle, file.path()).await?;
        block_in_place(|| {
            let (repo, one) = (&self.local.repo, std::slice::from_ref);
            repo.unbundle(file.path(), one(&commit), one(&work.onto), Sender::Worker)?;
            let mut snapshot =
                repo.adopt_snapshot(&work.task, claimed.job.id, &work.onto, &commit)?;
            snapshot.set_aside.extend(set_aside);
            Ok(snapshot)
        })
    }

    /// Checks a worker's outcome. A check's merge is redone here, and must give the same tree.
    pub(super) fn verify(
        &self,
        claimed: &ClaimedJob,
        outcome: Outcome,
        tree: Option<String>,
        logs: Vec<String>,
    ) -> Result<Outcome> {
        Ok(match (&claimed.job.work, outcome) {
            (
                Work::Check(check),
                Outcome::Checked(Checked::Ran {
                    merged: theirs,
                    mut runs,
                    amendments,
                    new_tests,
                    time,
                }),
            ) => {
                let merged = self.local.merged(check, &amendments)?;
                let tip = merged.last().map_or(&check.onto, |(_, commit)| commit);
                if !merged.iter().map(|(task, _)| task).eq(theirs.iter().map(|(task, _)| task))
                    || merged.is_empty() != check.candidates.is_empty()
                    || tree != Some(self.local.repo.tree_of(tip)?)
                {
                    return Err(Error::Invalid(
                        "it checked another tree than git merges here".into(),
                    ));
                }
                fs::create_dir_all(&self.local.checks)?;
                for (run, log) in
                    runs.iter_mut().zip(logs.into_iter().chain(std::iter::repeat(String::new())))
                {
                    let file = self.local.checks.join(format!("{}.log", digest(&run.log)));
                    fs::write(&file, log)?;
                    run.log = file.display().to_string();
                }
                Outcome::Checked(Checked::Ran { merged, runs, amendments, new_tests, time })
            }
            (Work::Check(check), conflict @ Outcome::Checked(Checked::Conflict { .. }))
                if !check.candidates.is_empty() =>
            {
                conflict
            }
            (Work::Agent(_), ended @ Outcome::Agent(_)) | (_, ended @ Outcome::Interrupted) => {
                ended
            }
            (_, Outcome::Fault(cause)) => {
                Outcome::Fault(format!("on worker {}: {cause}", claimed.claim.name))
            }
            _ => return Err(Error::Invalid("its outcome does not fit its job".to_owned())),
        })
    }
}
