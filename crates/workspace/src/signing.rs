//! Signs a run's commits with the person's key, when they hand the work back.

use std::collections::HashMap;

use rota_core::CommitId;

use crate::{Repo, Result};

impl Repo {
    /// Maps `tip` and the commits between it and `known` to their signed forms, in the person's
    /// repository. If they do not sign, or a commit is signed already, that is the commit itself.
    pub(crate) fn sign(
        &self,
        tip: &CommitId,
        known: Option<&CommitId>,
    ) -> Result<HashMap<CommitId, CommitId>> {
        let checkout = self.checkout();
        let mut signed = HashMap::from([(tip.clone(), tip.clone())]);
        if checkout.setting("bool", "commit.gpgSign")?.as_deref() != Some("true") {
            return Ok(signed);
        }
        let git = checkout.git();
        let mut range = vec!["rev-list", "--reverse", "--topo-order", "--parents", tip, "--not"];
        range.extend(known.into_iter().chain(&self.origin.head).map(CommitId::as_str));
        // What is published, on the branch that the run came from or taken in by a sync stays as it is.
        let synced = format!("--glob={}", self.pin("synced"));
        let source = self.source().and_then(|source| git.commit_of(&source).ok()?);
        range.extend(["--remotes", &synced].into_iter().chain(source.as_deref()));
        for line in git.text(&range)?.lines() {
            let mut ids = line.split(' ').map(CommitId::from);
            let Some(commit) = ids.next() else { continue };
            let parents: Vec<CommitId> = ids.collect();
            let new_parents: Vec<&CommitId> =
                parents.iter().map(|parent| signed.get(parent).unwrap_or(parent)).collect();
            let object = git.text(&["cat-file", "commit", &commit])?;
            let (headers, message) = object.split_once("\n\n").unwrap_or((&object, ""));
            let new = if headers.contains("\ngpgsig") && new_parents.iter().copied().eq(&parents) {
                commit.clone()
            } else {
                let author = headers.lines().find_map(|line| line.strip_prefix("author "));
                let mut author = author.unwrap_or_default().splitn(3, ['<', '>']).map(str::trim);
                let variables = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"];
                let as_author = variables.into_iter().fold(git.clone(), |git, name| {
                    git.env(name, author.next().unwrap_or_default())
                });
                let tree = format!("{commit}^{{tree}}");
                let mut arguments = vec!["commit-tree", "--gpg-sign", &tree];
                arguments.extend(new_parents.iter().flat_map(|parent| ["-p", parent.as_str()]));
                as_author.input(format!("{message}\n")).text(&arguments)?.into()
            };
            signed.insert(commit, new);
        }
        Ok(signed)
    }
}
