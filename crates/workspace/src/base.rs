//! Makes a run's repository from the person's checkout, whatever state that is in.

use std::io::Write;
use std::path::{Path, PathBuf};

use fs_err as fs;
use rota_core::CommitId;
use rota_core::ecosystem::is_installed_folder;
use rota_core::text::some_of;

use crate::git::{self, Git, is_folder};
use crate::likeness::Likeness;
use crate::repo::{Origin, nobody, object_format};
use crate::{Checkout, Error, Repo, Result};

/// What a run starts from.
pub struct Start<'a> {
    pub run: &'a str,
    pub branch: &'a str,
    /// A revision, in place of `HEAD`.
    pub base: Option<&'a str>,
    pub includes_dirty: bool,
    /// Ignore patterns, beside the project's own.
    pub ignored: Vec<String>,
    /// Untracked files that worktrees get, beside those in `.worktreeinclude`.
    pub included: Vec<PathBuf>,
}

pub struct Base {
    pub repo: Repo,
    pub commit: CommitId,
    /// Uncommitted changes that the run does not have.
    pub left_out: Vec<String>,
    /// Whether the base is the person's commit with uncommitted changes on top.
    pub holds_uncommitted: bool,
    pub notices: Vec<String>,
    /// The copy of the project's pre-commit hook, from [`Repo::hooks`].
    pub pre_commit: Option<PathBuf>,
    pub commit_msg: Option<PathBuf>,
}

impl Checkout {
    /// The commit that a run would start from; `None` if there is none yet.
    pub fn base(&self, revision: Option<&str>) -> Result<Option<CommitId>> {
        match revision {
            None => self.head(),
            Some(_) if !self.is_repository() => {
                Err(Error::NoRepository { root: self.root.clone(), what: "it has no `--base`" })
            }
            Some(name) => self
                .git()
                .commit_of(name)
                .ok()
                .flatten()
                .map(Some)
                .ok_or_else(|| Error::UnknownBase(name.to_owned())),
        }
    }

    /// A partial clone fetches files as they are needed, which a run's own repository cannot.
    fn ensure_whole(&self, commit: &CommitId) -> Result<()> {
        let packs =
            self.common_dir.iter().flat_map(|git| std::fs::read_dir(git.join("objects/pack")));
        let is_partial = packs
            .flatten()
            .flatten()
            .any(|pack| pack.path().extension().is_some_and(|it| it == "promisor"));
        let list = ["rev-list", "--objects", "--no-walk", "--missing=print", commit];
        if is_partial && self.git().text(&list)?.lines().any(|line| line.starts_with('?')) {
            return Err(Error::PartialClone(commit.short().to_owned()));
        }
        Ok(())
    }
}

impl Repo {
    pub fn create(path: &Path, checkout: &Checkout, start: &Start<'_>) -> Result<Base> {
        let head = checkout.base(start.base)?;
        // In a large checkout this takes longer than all the rest.
        let (theirs, has_head) = (checkout.clone(), head.is_some());
        let uncommitted =
            std::thread::spawn(move || has_head.then(|| theirs.uncommitted()).transpose());
        head.iter().try_for_each(|head| checkout.ensure_whole(head))?;
        let origin = Origin {
            checkout: checkout.clone(),
            run: start.run.to_owned(),
            branch: start.branch.to_owned(),
            start_branch: checkout.current_branch()?,
            source: checkout.source_of(start.base)?,
            head: head.clone(),
            base: CommitId::default(),
            lenders: Vec::new(),
            filters: checkout.filters()?,
            author: identity(checkout).unwrap_or_else(nobody),
            has_attributes: head.is_some()
                && !checkout.git().bytes(&["ls-files", "--", "*.gitattributes"])?.is_empty(),
        };
        let mut repo = Self::new(path, origin);
        let (mut likeness, nested_objects) = Likeness::of(checkout, start.branch)?;
        repo.initialize(start, nested_objects)?;
        repo.ensure_one_project()?;
        let empty: Vec<&str> = likeness.empty_gitlinks().collect();
        let mut notices = Vec::from_iter((!empty.is_empty()).then(|| {
            format!("these submodules are empty here, and so in the run: {}", some_of(empty))
        }));

        notices.extend(repo.lag_notice()?);
        if repo.hooks().join("prepare-commit-msg").is_file() {
            notices
                .push("your prepare-commit-msg hook is not run for the run's commits".to_owned());
        }

        let uncommitted =
            uncommitted.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let mut left_out = uncommitted?.unwrap_or_default();
        repo.origin.base = match &head {
            Some(head) if !start.includes_dirty || left_out.is_empty() => head.clone(),
            _ => {
                let scratch = tempfile::tempdir_in(path)?;
                let (_, tree, nested) = repo.stage_checkout(&scratch.path().join("index"))?;
                left_out = nested;
                let message = if head.is_some() { "Uncommitted changes" } else { "Initial files" };
                // A refusal must not stop a run, which may only be going to read these files.
                let message =
                    checkout.accepted_message(message, "").unwrap_or_else(|_| message.to_owned());
                repo.commit(&tree, &head.iter().collect::<Vec<_>>(), &message)?
            }
        };
        repo.save_origin()?;
        repo.set_ref(&repo.branch_ref(), &repo.origin.base)?;
        repo.pin_base()?;
        let (pre_commit, commit_msg);
        ([pre_commit, commit_msg], likeness.hooks) = repo.copy_hooks()?;
        repo.save_likeness(&likeness)?;
        Ok(Base {
            holds_uncommitted: head.is_some_and(|head| head != repo.origin.base),
            commit: repo.origin.base.clone(),
            repo,
            left_out,
            notices,
            pre_commit,
            commit_msg,
        })
    }

    /// Git takes in no nested repository, so a run in a folder of them would have nothing to work on.
    fn ensure_one_project(&self) -> Result<()> {
        let checkout = &self.origin.checkout;
        if checkout.is_repository() {
            return Ok(());
        }
        let git = self.git().work_tree(&checkout.root, &self.path.join("no-index"));
        let (nested, files): (Vec<_>, Vec<_>) =
            git.untracked()?.into_iter().partition(|path| is_folder(path));
        if nested.len() > 1 || (nested.len() == 1 && files.is_empty()) {
            let nested = nested.iter().map(|path| path.display().to_string()).collect();
            return Err(Error::FolderOfRepositories { root: checkout.root.clone(), nested });
        }
        Ok(())
    }

    fn initialize(&mut self, start: &Start<'_>, nested_objects: Vec<PathBuf>) -> Result<()> {
        let checkout = self.origin.checkout.clone();
        match &self.origin.head {
            Some(head) => self.init(object_format(head))?,
            None if checkout.is_repository() => {
                self.init(&checkout.git().text(&["rev-parse", "--show-object-format"])?)?
            }
            None => self.init("sha1")?,
        }
        let mut ignored = start.ignored.clone();
        if let Some(common_dir) = &checkout.common_dir {
            self.borrow_objects(common_dir, nested_objects)?;
            if common_dir.join("lfs").is_dir() && checkout.git().run(&["lfs", "version"]).is_ok() {
                for (key, value) in lfs_settings(common_dir) {
                    self.git().run(&["config", key, &value])?;
                }
            }
            let default = std::env::var_os("XDG_CONFIG_HOME")
                .map(PathBuf::from)
                .or_else(|| Some(std::env::home_dir()?.join(".config")));
            let global = checkout
                .setting("path", "core.excludesFile")?
                .map(PathBuf::from)
                .or_else(|| Some(default?.join("git/ignore")));
            ignored.extend(
                global
                    .into_iter()
                    .chain([common_dir.join("info/exclude")])
                    .filter_map(|file| fs::read_to_string(file).ok()),
            );
            ignored.extend(
                self.copy_included(start)?.iter().map(|path| crate::worktree::ignore_pattern(path)),
            );
        }
        fs::write(self.path.join("info/exclude"), ignored.join("\n") + "\n")?;
        Ok(())
    }

    fn borrow_objects(&mut self, common_dir: &Path, nested: Vec<PathBuf>) -> Result<()> {
        self.write_lenders(&[vec![common_dir.join("objects")], nested].concat())?;
        if common_dir.join("shallow").exists() {
            fs::copy(common_dir.join("shallow"), self.path.join("shallow"))?;
        }
        // Their repository may borrow in turn.
        let counts = self.git().config("core.quotePath", "false").text(&["count-objects", "-v"])?;
        self.origin.lenders = counts
            .lines()
            .filter_map(|line| line.strip_prefix("alternate: "))
            .map(PathBuf::from)
            .collect();
        // Git has resolved their relative paths, not all of which the library can.
        self.write_lenders(&self.origin.lenders)
    }

    pub(crate) fn write_lenders(&self, lenders: &[PathBuf]) -> Result<()> {
        let mut alternates = fs::File::create(self.path.join("objects/info/alternates"))?;
        Ok(lenders.iter().try_for_each(|lender| writeln!(alternates, "{}", lender.display()))?)
    }

    /// Stages the checkout as it is on disk into `index`, writing objects only to this repository.
    /// Returns git for that index, the tree, and the nested repositories that were left out.
    pub(crate) fn stage_checkout(&self, index: &Path) -> Result<(Git, String, Vec<String>)> {
        let checkout = &self.origin.checkout;
        let git = if checkout.is_repository() {
            // Their git, since their filters and line endings made these files.
            let git = checkout
                .with_index_copy(index)?
                .env("GIT_OBJECT_DIRECTORY", self.path.join("objects"));
            git.config("core.excludesFile", self.path.join("info/exclude"))
        } else {
            self.git().work_tree(&checkout.root, index)
        };
        let nested: Vec<PathBuf> =
            git.untracked()?.into_iter().filter(|path| is_folder(path)).collect();
        git.add_all_but(&nested)?;
        let tree = git.text(&["write-tree"])?;
        Ok((git, tree, nested.iter().map(|path| path.display().to_string()).collect()))
    }

    /// Keeps the run's included files, and those that `.worktreeinclude` names and git ignores,
    /// such as `.env.local`.
    fn copy_included(&self, start: &Start<'_>) -> Result<Vec<PathBuf>> {
        let (checkout, mut named) = (&self.origin.checkout, start.included.clone());
        if checkout.root.join(".worktreeinclude").is_file() {
            let list =
                ["ls-files", "-z", "--others", "--ignored", "--exclude-from=.worktreeinclude"];
            named.extend(checkout.git().paths(&list)?);
        }
        if named.is_empty() {
            return Ok(named);
        }
        named.retain(|path| !path.iter().any(|part| is_installed_folder(&part.to_string_lossy())));
        let ignored =
            checkout.git().input_paths(named).output(&["check-ignore", "-z", "--stdin"])?.stdout;
        let paths =
            git::fields(&ignored).map(|path| PathBuf::from(&*String::from_utf8_lossy(path)));
        // With uncommitted changes taken in, the base has every file that git does not ignore.
        let paths = paths.chain(start.included.iter().filter(|_| !start.includes_dirty).cloned());
        let paths: Vec<PathBuf> = paths.filter(|path| checkout.root.join(path).is_file()).collect();
        for path in &paths {
            fs::create_dir_all(self.included())?;
            fs::copy(
                checkout.root.join(path),
                rota_sandbox::files::vacate(&self.included(), path)?,
            )?;
        }
        Ok(paths)
    }
}

fn identity(checkout: &Checkout) -> Option<(String, String)> {
    let git = checkout.git().config("user.useConfigOnly", "true");
    let ident = git.text(&["var", "GIT_AUTHOR_IDENT"]).ok()?;
    let (name, rest) = ident.split_once(" <")?;
    let email = rest.split_once('>').filter(|(email, _)| !email.is_empty());
    Some((name.to_owned(), email.map_or(nobody().1, |(email, _)| email.to_owned())))
}

/// LFS works from the person's own store. It must never download: an agent could name the server.
fn lfs_settings(common_dir: &Path) -> [(&'static str, String); 5] {
    [
        ("filter.lfs.process", "git-lfs filter-process".to_owned()),
        ("filter.lfs.required", "true".to_owned()),
        ("lfs.storage", common_dir.join("lfs").display().to_string()),
        ("lfs.url", "file:///nonexistent".to_owned()),
        ("lfs.skipdownloaderrors", "true".to_owned()),
    ]
}
