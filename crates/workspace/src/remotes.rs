//! The branch that a run came from, and the remotes that it goes to.

use rota_core::CommitId;

use crate::{Checkout, Error, Repo, Result};

/// A branch that lacks fewer commits of its upstream is not worth a warning.
const FAR_BEHIND: usize = 10;

/// Where a pull request comes from and goes to.
pub struct Route {
    pub push_remote: String,
    pub base_remote: String,
    /// Each as `owner/name`, if the remote's address has that form.
    pub push_repository: Option<String>,
    pub base_repository: Option<String>,
    /// `None` for the repository's default branch.
    pub base: Option<String>,
}

impl Checkout {
    pub(crate) fn source_of(&self, base: Option<&str>) -> Result<Option<String>> {
        let Some(base) = base else { return Ok(None) };
        Ok(Some(self.git().text(&["rev-parse", "--symbolic-full-name", base]).unwrap_or_default()))
    }

    fn config(&self, key: &str) -> Option<String> {
        self.git().ask(&["config", "--get", key]).ok().flatten()
    }

    pub(crate) fn upstream_of(&self, branch: &str) -> Option<String> {
        let upstream = self.git().text(&["for-each-ref", "--format=%(upstream)", branch]).ok()?;
        Some(upstream).filter(|name| !name.is_empty() && !name.contains('\n'))
    }

    /// From the first of the remote's settings `keys` that names one, before or after git rewrites it.
    fn repository_of(&self, remote: &str, keys: &[&str]) -> Option<String> {
        let urls = keys.iter().filter_map(|key| self.config(&format!("remote.{remote}.{key}")));
        let mut urls = urls.chain(self.git().text(&["ls-remote", "--get-url", "--", remote]).ok());
        urls.find_map(|url| repository_in(&url))
    }
}

fn repository_in(url: &str) -> Option<String> {
    let path = match url.split_once("://") {
        Some(("file", _)) => return None,
        Some((_, rest)) => rest.split_once('/')?.1,
        None => url.split_once(':').filter(|(host, _)| !host.contains('/'))?.1,
    };
    Some(path.trim_matches('/').trim_end_matches(".git").to_owned()).filter(|it| it.contains('/'))
}

pub(crate) fn short(name: &str) -> &str {
    name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/remotes/")).unwrap_or(name)
}

impl Repo {
    /// The full name of the branch that the run came from.
    pub(crate) fn source(&self) -> Option<String> {
        let own = || self.start_branch().map(|branch| format!("refs/heads/{branch}"));
        let is_branch = |name: &String| short(name) != name;
        self.origin.source.clone().filter(is_branch).or_else(own)
    }

    pub(crate) fn lag_notice(&self) -> Result<Option<String>> {
        let checkout = self.checkout();
        let source = self
            .source()
            .filter(|_| self.origin.head.is_some() && self.origin.source.as_deref() != Some(""));
        let Some((upstream, source)) = source.and_then(|it| Some((checkout.upstream_of(&it)?, it)))
        else {
            return Ok(None);
        };
        let missing =
            checkout.git().text(&["rev-list", "--count", &format!("{source}..{upstream}"), "--"]);
        let missing = missing
            .ok()
            .and_then(|count| count.parse::<usize>().ok())
            .filter(|count| *count >= FAR_BEHIND);
        let (source, upstream) = (short(&source), short(&upstream));
        Ok(missing.map(|count| format!("{source} is {count} commits behind {upstream}; pull first, or start with `--base {upstream}`")))
    }

    /// `remote` and `base` are the person's own choices.
    pub fn route(&self, remote: Option<&str>, base: Option<&str>) -> Result<Route> {
        let checkout = self.checkout();
        if !checkout.is_repository() {
            return Err(Error::NoRepository {
                root: checkout.root.clone(),
                what: "there is nothing to push",
            });
        }
        let remotes: Vec<String> =
            checkout.git().text(&["remote"])?.lines().map(str::to_owned).collect();
        let named = |name: &str| remotes.iter().find(|it| *it == name).cloned();
        let source = self.source().unwrap_or_default();
        let of_branch = |key: &str| checkout.config(&format!("branch.{}.{key}", short(&source)));
        let push_remote = (remote.map(str::to_owned).or_else(|| of_branch("pushRemote")))
            .or_else(|| checkout.config("remote.pushDefault"))
            .or_else(|| named("origin").or_else(|| named(&of_branch("remote")?)))
            .or_else(|| remotes.first().filter(|_| remotes.len() == 1).cloned())
            .ok_or_else(|| Error::NoRemote(remotes.clone()))?;
        // This is the order in which `gh` picks the repository of a pull request.
        let chosen = remotes
            .iter()
            .find(|it| checkout.config(&format!("remote.{it}.gh-resolved")).is_some());
        let base_remote = (chosen
            .cloned()
            .or_else(|| ["upstream", "github", "origin"].into_iter().find_map(named)))
        .unwrap_or(push_remote.clone());
        let resolved = checkout
            .config(&format!("remote.{base_remote}.gh-resolved"))
            .filter(|it| it.contains('/'));
        Ok(Route {
            base: base.map_or_else(
                || self.base_on(&base_remote, &remotes),
                |base| Ok(Some(base.to_owned())),
            )?,
            push_repository: checkout.repository_of(&push_remote, &["pushurl", "url"]),
            base_repository: resolved.or_else(|| checkout.repository_of(&base_remote, &["url"])),
            push_remote,
            base_remote,
        })
    }

    /// The branch that the run came from, as `remote` knows it.
    fn base_on(&self, remote: &str, remotes: &[String]) -> Result<Option<String>> {
        let checkout = self.checkout();
        let Some(source) = self.source().or_else(|| self.branch_at_start(remote)) else {
            return Ok(None);
        };
        let git = checkout.git();
        let on_remote = |name: &str| {
            let rest = name.strip_prefix("refs/remotes/")?;
            remotes
                .iter()
                .find_map(|remote| Some(rest.strip_prefix(&format!("{remote}/"))?.to_owned()))
        };
        let own = on_remote(&source).unwrap_or_else(|| short(&source).to_owned());
        let names: Vec<String> = [own.clone()]
            .into_iter()
            .chain(checkout.upstream_of(&source).and_then(|it| on_remote(&it)))
            .collect();
        // A branch that was fetched may have been deleted since, so the remote itself is asked.
        let refs: Vec<String> = names.iter().map(|name| format!("refs/heads/{name}")).collect();
        let mut arguments = vec!["ls-remote", "--heads", "--", remote];
        arguments.extend(refs.iter().map(String::as_str));
        let Ok(listed) = git.text(&arguments) else {
            // The forge will say whether it has the branch.
            let is_fetched = |name: &&String| {
                git.commit_of(&format!("refs/remotes/{remote}/{name}")).is_ok_and(|it| it.is_some())
            };
            return Ok(Some(names.iter().find(is_fetched).unwrap_or(&own).clone()));
        };
        let is_listed = |name: &&String| {
            listed.lines().any(|line| line.ends_with(&format!("\trefs/heads/{name}")))
        };
        match names.iter().find(is_listed) {
            Some(name) => Ok(Some(name.clone())),
            None if git.commit_of(&source)?.is_none() => Ok(None),
            None => Err(Error::LocalBase { branch: own, remote: remote.to_owned() }),
        }
    }

    /// For a run from a detached `HEAD`: the remote's only branch that ends where the run started.
    fn branch_at_start(&self, remote: &str) -> Option<String> {
        let (head, folder) = (self.origin.head.as_ref()?, format!("refs/remotes/{remote}"));
        let search = ["for-each-ref", "--format=%(refname)", "--points-at", head, &folder];
        let names = self.checkout().git().text(&search).ok()?;
        Some(names).filter(|names| names.lines().count() == 1)
    }

    /// Fetches a branch from where `remote` is fetched from, or with `is_pushed`, pushed to. `None` if
    /// it is not there. None of the person's refs moves.
    pub fn fetch(&self, remote: &str, branch: &str, is_pushed: bool) -> Result<Option<CommitId>> {
        let (git, name, pin) =
            (self.checkout().git(), format!("refs/heads/{branch}"), self.pin("fetched"));
        let pushed_to =
            git.text(&["remote", "get-url", "--push", "--", remote]).ok().filter(|_| is_pushed);
        let remote = pushed_to.as_deref().unwrap_or(remote);
        if git.text(&["ls-remote", "--heads", "--", remote, &name])?.is_empty() {
            return Ok(None);
        }
        let quietly = [
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--refmap=",
        ];
        git.run(&[&["fetch"], &quietly[..], &["--", remote, &format!("+{name}:{pin}")]].concat())?;
        git.commit_of(&pin)
    }
}
