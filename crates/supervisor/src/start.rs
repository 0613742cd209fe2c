//! From what the person asked for to a run in the store.

use std::path::PathBuf;

use fs_err as fs;
use rota_core::action::ActionKind;
use rota_core::board::{Board, Charter, Run};
use rota_core::forge::Issue;
use rota_core::plan::depth::Depth;
use rota_core::text::{head, some_of};
use rota_core::{Problem, RunId, prompt};
use rota_sandbox::fail_point;
use rota_workspace::{Repo, Start};

use crate::branch_name;
use crate::home::make_private;
use crate::host_tools::MCP_FILE;
use crate::project::Project;
use crate::source::{Source, Written};
use crate::{Error, Home, Result, clock};

pub struct Request {
    pub source: Source,
    pub base: Option<String>,
    pub includes_dirty: bool,
    /// The person's own name for the run's branch.
    pub branch: Option<String>,
    /// The issue that the goal quotes.
    pub issue: Option<Issue>,
    pub depth: Option<Depth>,
    pub has_outside_lead: bool,
}

/// A run that is valid, and has touched nothing yet.
pub struct Started {
    pub board: Board,
    /// Which changes it is about, if it is about any.
    pub about: Option<String>,
    request: Request,
    ignored: Vec<String>,
}

impl Request {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            base: None,
            includes_dirty: false,
            branch: None,
            issue: None,
            depth: None,
            has_outside_lead: false,
        }
    }
}

impl Project {
    /// `name` is an issue's number or address.
    pub fn issue(&self, name: &str) -> Result<Issue> {
        let name = crate::forge::issue_name(name)?;
        Ok(crate::forge::of(&self.checkout.root)?.issue(name)?)
    }
}

impl Home {
    /// The request for a run that mends what `run` has found. `more` is what the person adds.
    pub fn request_to_fix(
        &self,
        run: &RunId,
        project: &Project,
        more: Option<&str>,
        includes_dirty: bool,
    ) -> Result<Request> {
        let status = self.status(run)?;
        let has_findings = status.actions.iter().any(|action| action.kind == ActionKind::Fix);
        let Some(report) = status.report.filter(|_| has_findings) else {
            let problem = Problem::new(format!("run {run} has found nothing to fix"));
            return Err(Error::Refused(problem.hint("`rota fix` follows a finished `review` or `debug`; `rota revise` changes a run's own work")));
        };
        let (found, _) = self.store.snapshot(run)?;
        let subject = if found.goal.text.is_empty() { &found.title } else { &found.goal.text };
        if found.is_on_private_base && !includes_dirty && project.checkout.is_dirty()? {
            let problem = Problem::new(
                "the findings are about your uncommitted changes, so a fix would commit them",
            );
            return Err(Error::Refused(
                problem.hint("commit what belongs to the work, or run `rota fix --include-dirty`"),
            ));
        }
        // The fix starts from what was looked at: the person's files, or another branch.
        let is_elsewhere =
            !found.is_on_private_base && !project.checkout.has_in_history(&found.base)?;
        Ok(Request {
            base: is_elsewhere.then(|| found.base.to_string()),
            includes_dirty,
            ..Request::new(Source::solo(prompt::goal_of_fix(subject, &report, more)))
        })
    }
}

impl Started {
    /// Reads and validates. This is all that a dry run does.
    pub fn new(home: &Home, project: &Project, mut request: Request) -> Result<Self> {
        project.unread_guards.clone().map_or(Ok(()), Err)?;
        let Written { plan, title, goal, file, subject, about, updates_beads } =
            request.source.read(home, project, request.base.as_deref())?;
        if let Some(subject) = &subject {
            request.base = subject.to.as_ref().map(ToString::to_string);
        }
        project.settings.check_budget(project.settings.budget)?;
        let base = project.checkout.base(request.base.as_deref())?;
        if request.base.is_some() && request.includes_dirty {
            return Err(Problem::new(
                "uncommitted changes belong to HEAD, so `--include-dirty` cannot go with `--base` or a range",
            ).hint("leave one of them out")
            .into());
        }
        let now = jiff::ZonedDateTime::now();
        let id = RunId::from(format!(
            "{}-{}",
            now.strftime("%m%d"),
            head(&uuid::Uuid::new_v4().simple().to_string(), 6)
        ));
        project.settings.runners.check_default()?;
        let mut roles = project.roles_in_force();
        roles.check_runners(&project.settings.runners);
        let charter = Charter {
            roles,
            guidance: project.guidance.clone(),
            skills: project.skills.at(&home.run_folder(&id).join("skills")),
            hooks: project.hooks.clone(),
            commit_subjects: project.checkout.subjects(base.as_ref())?,
            history: home.store.history(&project.checkout.root.to_string_lossy())?,
        };
        let (found, ignored) =
            project.detect(home, base.as_deref().filter(|_| !request.includes_dirty))?;
        let mut run =
            Run::new(id, title, project.folder.clone(), project.settings.clone(), clock::now());
        run.found = found;
        run.goal = goal;
        if let Some(issue) = &request.issue {
            run.title = rota_core::text::headline(&rota_core::text::inert(&issue.title), 100);
            run.goal.issue = Some(issue.link.clone());
        }
        run.hooks_folder = project.checkout.hooks_folder()?;
        (run.depth, run.has_outside_lead) = (request.depth, request.has_outside_lead);
        if let Some(commit) = subject.as_ref().and_then(|subject| subject.to.as_ref()) {
            run.is_on_foreign_base = !project.checkout.has_in_history(commit)?;
        }
        run.diff_from = subject.map(|subject| subject.from);
        run.beads = plan.ids().filter(|_| updates_beads).cloned().collect();
        let mut board = Board::new(charter, run, plan).map_err(|problem| match file {
            Some(file) => problem.in_file(file),
            None => problem,
        })?;
        let branch = branch_name::choose(home, project, board.run(), request.branch.as_deref())?;
        board.begin(base.unwrap_or_default(), branch, None, false);
        Ok(Self { board, about, request, ignored })
    }

    /// Makes the run's repository and branch, and stores it. Returns what the person should know.
    pub fn create(&mut self, home: &mut Home, project: &Project) -> Result<Vec<String>> {
        let root = &project.checkout.root;
        let folder = home.run_folder(&self.board.run().id);
        // Two runs that start together must not take the same branch.
        make_private(&home.project_folder(root))?;
        let naming = fs::File::create(home.project_folder(root).join("lock"))?;
        naming.lock()?;
        self.fill(home, project).inspect_err(|_| drop(rota_sandbox::files::remove(&folder)))
    }

    fn fill(&mut self, home: &mut Home, project: &Project) -> Result<Vec<String>> {
        let notices = self.make_repository(home, project)?;
        let changes = self.board.take_changes();
        home.store.create(&project.checkout.root.to_string_lossy(), &self.board, &changes)?;
        fail_point("run-stored");
        Ok(notices)
    }

    pub(crate) fn make_repository(
        &mut self,
        home: &Home,
        project: &Project,
    ) -> Result<Vec<String>> {
        let root = &project.checkout.root;
        if project.checkout.common_dir.is_none() && project.host.home.starts_with(root) {
            let problem = Problem::new(format!(
                "{} is no project: it holds your whole home folder",
                root.display()
            ));
            return Err(problem
                .hint("run Rota in the project's own folder, or name it with `-C DIR`")
                .into());
        }
        make_private(&home.run_folder(&self.board.run().id))?;
        let Self { board, request, ignored, .. } = self;
        let id = board.run().id.clone();
        let branch = branch_name::choose(home, project, board.run(), request.branch.as_deref())?;
        ignored.extend(
            home.root
                .strip_prefix(&project.checkout.root)
                .map(|inside| format!("/{}/", inside.display())),
        );
        let start = Start {
            run: &id,
            branch: &branch,
            base: request.base.as_deref(),
            // A question is about the files as the person sees them.
            includes_dirty: request.includes_dirty || (!board.builds() && request.base.is_none()),
            ignored: ignored.clone(),
            included: project.named_hook_scripts(),
        };
        let base = Repo::create(&home.repo_path(&id), &project.checkout, &start)?;
        project.skills.copy_to(&home.run_folder(&id).join("skills"))?;
        project.copy_hook_scripts(&home.run_folder(&id).join("hooks"))?;
        project.variables.save(&home.run_folder(&id))?;
        if !project.mcp_servers.is_empty() {
            fs::write(
                home.run_folder(&id).join(MCP_FILE),
                serde_json::Value::from(project.mcp_servers.clone()).to_string(),
            )?;
        }

        // After a power cut, an empty hook would pass every commit.
        rota_workspace::sync_folder(&home.run_folder(&id))?;

        let mut notices = [base.notices, project.unhonoured.clone()].concat();
        if request.includes_dirty {
            notices.extend(crate::finish::untracked_warning(&base.repo)?);
        }
        if !base.left_out.is_empty() {
            let advice = if start.includes_dirty || start.base.is_some() {
                ""
            } else {
                "; `--include-dirty` takes them in"
            };
            notices.push(format!(
                "uncommitted changes are left out: {}{advice}",
                some_of(&base.left_out)
            ));
        }
        let quoted = |hook: PathBuf| {
            shlex::try_quote(&hook.to_string_lossy())
                .map(|hook| format!("\"${}\"/{hook}", rota_worker::GIT_HOOKS))
                .map_err(std::io::Error::other)
        };
        // Git runs hooks from the top of the worktree.
        let from_top = if project.folder.is_empty() {
            ""
        } else {
            "cd \"$(git rev-parse --show-toplevel)\" && "
        };
        let pre_commit =
            base.pre_commit.map(quoted).transpose()?.map(|hook| format!("{from_top}{hook}"));
        board.set_commit_msg_hook(
            base.commit_msg.map(quoted).transpose()?.map(|hook| format!("{from_top}{hook}")),
        );
        board.begin(
            base.commit,
            branch,
            pre_commit,
            base.holds_uncommitted && !request.includes_dirty,
        );
        notices.iter().for_each(|notice| board.notice(notice.clone()));
        Ok(notices)
    }
}
