//! Takes a case through the real engine, in a project that is made for it and then thrown away.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use fs_err as fs;
use rota_core::board::{Board, Resume, RunState};
use rota_core::check::{Check, CheckKind};
use rota_core::eval::{Case, STARTERS};
use rota_core::event::Event;
use rota_core::job::{CheckJob, CheckResult, Checked, Job, Outcome, Work};
use rota_core::report::Contract;
use rota_core::role::{BUILDER, REVIEWER};
use rota_core::{Problem, RunId};
use rota_runner::Link;
use serde::Serialize;
use serde_json::json;

use crate::project::{Project, read_strictly};
use crate::{
    Error, Home, HostTools, Observer, PlaybookRun, Request, Result, Source, Started, Supervisor,
    host_tools,
};

const FOLDER: &str = ".rota/evals";
const PLAYBOOK: &str = "eval";

pub struct NamedCase {
    pub name: String,
    pub case: Case,
    folder: PathBuf,
}

/// What is changed from the case as it is written.
#[derive(Clone, Debug, Default)]
pub struct Variant {
    pub role: Option<String>,
    pub playbook: Option<String>,
    /// Replaces the model of every role.
    pub model: Option<String>,
    pub runner: Option<String>,
    /// Replaces the prompt of the case's role, or of a playbook's builder.
    pub prompt: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    pub run: RunId,
    /// Why it did not pass.
    pub miss: Option<String>,
    pub cost_usd: f64,
    pub time_ms: u64,
}

pub struct EvalRunner<'a> {
    /// A folder of the project whose roles, playbooks and settings are tried.
    pub here: &'a Path,
    pub is_confined: bool,
    /// What is left to spend.
    pub budget: f64,
}

/// The project's cases. With none of its own, or `wants_starters`, the built-in ones.
pub fn cases(project: &Project, wants_starters: bool) -> Result<Vec<NamedCase>> {
    let folder = project.checkout.root.join(&project.folder).join(FOLDER);
    let files = crate::project::data_files(&folder);
    let named =
        |name: &str, case| NamedCase { name: name.to_owned(), case, folder: folder.clone() };
    if wants_starters || files.is_empty() {
        return STARTERS.iter().map(|(name, text)| Ok(named(name, Case::parse(text)?))).collect();
    }
    let read = |file: &PathBuf| {
        let case = Case::parse(&read_strictly(file)?)
            .map_err(|problem| problem.in_file(file.display()))?;
        Ok(named(&file.file_stem().unwrap_or_default().to_string_lossy(), case))
    };
    files.iter().map(read).collect()
}

struct Unwatched;

impl Observer for Unwatched {
    fn update(&mut self, _: &Board, _: &[Event]) {}

    fn is_asking(&self) -> bool {
        false
    }
}

impl Variant {
    fn target<'a>(&'a self, case: &'a Case) -> (&'a Option<String>, &'a Option<String>) {
        if self.role.is_some() || self.playbook.is_some() {
            (&self.role, &self.playbook)
        } else {
            (&case.role, &case.playbook)
        }
    }
}

impl EvalRunner<'_> {
    /// Checks that the role and the playbook exist, before anything is paid for.
    pub fn vet(&self, home: &Home, case: &Case, variant: &Variant) -> Result<()> {
        let (project, (role, playbook)) = (Project::load(home, self.here)?, variant.target(case));
        if let Some(name) = role {
            project.roles.usable(name)?;
        }
        if let Some(name) = playbook {
            project.playbook(home, name)?;
        }
        Ok(())
    }

    pub fn try_once(
        &mut self,
        home: &mut Home,
        case: &NamedCase,
        variant: &Variant,
    ) -> Result<Trial> {
        if self.budget <= 0.0 {
            return Err(cannot_go_on("its budget is spent"));
        }
        // Each trial is a project of its own, so that none can recall another's reports.
        let scratch = tempfile::Builder::new().prefix("rota-eval-").tempdir()?;
        let root = fs::canonicalize(scratch.path())?;
        lay_out(&root, case)?;
        let (project, source) = self.project(home, &root, &case.case, variant)?;
        let mut started = Started::new(home, &project, Request::new(source))?;
        // Another variant may have no planner, and then starts from the goal alone.
        if let Some(plan) =
            case.case.plan.as_ref().filter(|_| variant.target(&case.case).1 == &case.case.playbook)
        {
            started.board.plant_plan(plan)?;
        }
        let host_tools = HostTools::for_agents(home, &root, &mut started.board, self.is_confined)?;
        started.create(home, &project)?;
        let (run, start) = (started.board.run().id.clone(), Instant::now());
        let resume = Resume { approves_plans: true, fixes_base: true, ..Resume::default() };
        let board =
            Supervisor::take_over(home, &run, host_tools)?.drive(resume, None, &mut Unwatched)?;
        let (time_ms, cost_usd) = (start.elapsed().as_millis() as u64, board.run().cost_usd);
        self.budget -= cost_usd;
        let miss = self.judge(home, &root, &board, &case.case);
        rota_sandbox::files::remove(&home.project_folder(&root))?;
        rota_sandbox::files::remove(&home.repo_path(&run))?;
        Ok(Trial { run, miss: miss?, cost_usd, time_ms })
    }

    /// Loads the case's tree as a project, with the person's roles, skills and settings.
    fn project(
        &self,
        home: &Home,
        root: &Path,
        case: &Case,
        variant: &Variant,
    ) -> Result<(Project, Source)> {
        let own = Project::load(home, self.here)?;
        let (role, playbook) = variant.target(case);
        let name = role.as_deref().unwrap_or(BUILDER);
        let text = match playbook {
            Some(playbook) => own.playbook(home, playbook)?.1,
            None => {
                let mut task = json!({ "id": "case", "role": name, "brief": "{{ goal }}", "diff": !case.change.is_empty() });
                if name == REVIEWER {
                    task["report"] = json!(Contract::Review);
                }
                json!({ "tasks": [task] }).to_string()
            }
        };
        let file = root.join(format!(".rota/playbooks/{PLAYBOOK}.yaml"));
        fs::create_dir_all(root.join(".rota/playbooks"))?;
        fs::write(file, &text)?;

        let mut project = Project::load(home, root)?;
        project.roles = own.roles_in_force();
        project.settings = own.settings;
        project.skills = own.skills;
        project.mcp_servers = own.mcp_servers;
        for role in project.roles.iter_mut() {
            role.model = variant.model.clone().or(role.model.take());
            role.runner = variant.runner.clone().or(role.runner.take());
            if let Some(prompt) = variant.prompt.as_ref().filter(|_| role.name == name) {
                role.prompt.clone_from(prompt);
            }
        }
        project.settings.check = case.check.clone().map(|check| vec![check]);
        project.settings.setup = None;
        project.settings.budget = self.budget.min(project.settings.budget);
        let needs_diff = rota_core::plan::playbook::Playbook::parse(&text)?.needs_diff();
        let diff = (needs_diff && !case.change.is_empty()).then(|| "HEAD~1..HEAD".to_owned());
        let goal = Some(case.brief.clone());
        let run = PlaybookRun { name: PLAYBOOK.to_owned(), goal, diff, files: Vec::new() };
        Ok((project, Source::Playbook(run)))
    }

    fn judge(
        &self,
        home: &Home,
        root: &Path,
        board: &Board,
        case: &Case,
    ) -> Result<Option<String>> {
        let run = board.run();
        let reason = run.reason.clone().unwrap_or_default();
        if run.state != RunState::Done {
            // A bad key or an empty budget says nothing about the team.
            let is_teams_fault = run.waits_on.is_some();
            if !is_teams_fault && !matches!(run.baseline, rota_core::board::Baseline::Fixing(_)) {
                let cause = reason.split("; go on with").next().unwrap_or_default();
                return Err(cannot_go_on(cause));
            }
            return Ok(Some(reason));
        }
        if let Some(miss) = case.expect.miss(board.tasks()) {
            return Ok(Some(miss));
        }
        let Some(command) = &case.expect.command else { return Ok(None) };
        let worker = HostTools::for_checks(home, root, &run.settings, self.is_confined)?
            .into_worker(home, run)?;
        let check = CheckJob {
            checks: vec![Check::new("expected", command, CheckKind::Strict)],
            detects_check: false,
            ..run.check_of(run.tip.clone())
        };
        let job = Job { id: 0, site: run.site(), work: Work::Check(check) };
        let link = Link::new(|_, _| ());
        match host_tools::runtime()?.block_on(Arc::new(worker).run(job, link, Default::default())) {
            Outcome::Checked(Checked::Ran { runs, .. }) => {
                let failed = runs.iter().find(|run| run.result != CheckResult::Passed);
                let last =
                    failed.map(|run| run.output.trim_end().lines().last().unwrap_or_default());
                Ok(last.map(|line| format!("the command failed: {line}")))
            }
            Outcome::Fault(cause) => Err(Error::Refused(Problem::new(cause))),
            _ => Err(Error::Refused(Problem::new("the case's command was interrupted"))),
        }
    }
}

fn cannot_go_on(cause: &str) -> Error {
    Error::Refused(Problem {
        hint: cause
            .contains("budget")
            .then(|| "`--budget` sets what it may spend in all".to_owned()),
        ..Problem::new(format!("the eval cannot go on: {cause}"))
    })
}

fn lay_out(root: &Path, NamedCase { case, folder, .. }: &NamedCase) -> Result<()> {
    if let Some(tree) = case.tree.as_ref().map(|tree| folder.join(tree)) {
        for entry in walkdir::WalkDir::new(&tree)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git")
        {
            let entry = entry.map_err(std::io::Error::from)?;
            if entry.file_type().is_file()
                && let Ok(path) = entry.path().strip_prefix(&tree)
            {
                fs::copy(entry.path(), rota_sandbox::files::vacate(root, path)?)?;
            }
        }
    }
    for files in [&case.files, &case.change] {
        for (path, text) in files {
            fs::write(rota_sandbox::files::vacate(root, path.as_ref())?, text)?;
        }
        crate::scratch::commit_all(root)?;
    }
    Ok(fs::write(root.join(".git/info/exclude"), "/.rota/\n")?)
}
