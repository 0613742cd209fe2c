//! Where a run's plan comes from: a playbook, one role, a file, an MCP client or a Beads epic.

use std::path::PathBuf;

use rota_core::Problem;
use rota_core::board::Goal;
use rota_core::plan::playbook::{self, Facts, Playbook};
use rota_core::plan::{Author, Context, Draft, TaskSpec, dependencies};
use rota_core::policy::Paths;
use rota_core::report::Contract;
use rota_core::role::{BUILDER, PLANNER};
use rota_core::text::{head, headline, some_of};
use rota_workspace::Subject;

use crate::project::{Project, read_strictly};
use crate::{Error, Home, Result, beads};

pub enum Source {
    Playbook(PlaybookRun),
    /// A goal for a single agent of this role.
    Role {
        role: String,
        goal: String,
    },
    Plan(PathBuf),
    /// Tasks that an agent wrote, as JSON. They are validated with an agent's limits.
    Tasks {
        title: String,
        tasks: serde_json::Value,
    },
    Epic(String),
}

#[derive(Default)]
pub struct PlaybookRun {
    pub name: String,
    pub goal: Option<String>,
    /// Narrows the playbook's `files`.
    pub files: Vec<String>,
    /// The branch or range that it is about.
    pub diff: Option<String>,
}

#[derive(Default)]
pub(crate) struct Written {
    pub plan: Draft,
    pub title: String,
    pub goal: Goal,
    /// The plan's file, to name in errors.
    pub file: Option<String>,
    pub subject: Option<Subject>,
    /// Tells the person which changes `subject` covers.
    pub about: Option<String>,
    pub updates_beads: bool,
}

impl Source {
    pub fn goal(goal: String) -> Self {
        Self::Playbook(PlaybookRun {
            name: playbook::DEFAULT.to_owned(),
            goal: Some(goal),
            ..PlaybookRun::default()
        })
    }

    pub fn solo(goal: String) -> Self {
        Self::Role { role: BUILDER.to_owned(), goal }
    }

    /// `base` is the person's `--base`.
    pub(crate) fn read(
        &self,
        home: &Home,
        project: &Project,
        base: Option<&str>,
    ) -> Result<Written> {
        match self {
            Self::Playbook(PlaybookRun { goal: Some(goal), .. }) | Self::Role { goal, .. }
                if goal.trim().is_empty() =>
            {
                Err(Problem::new("the goal is empty")
                    .hint("say what you want done: `rota run \"add a --verbose flag\"`")
                    .into())
            }
            Self::Playbook(PlaybookRun { goal: Some(goal), name, .. })
                if name == playbook::DEFAULT && is_plan_file(goal) =>
            {
                Err(Problem::new(format!("`{goal}` is a file, not a goal"))
                    .hint(format!("run it with `--plan {goal}`"))
                    .into())
            }
            Self::Playbook(run) => run.read(home, project, base),
            Self::Role { role, goal } => {
                let name = &project.roles.usable(role)?.name;
                let id = Some(slug::slugify(head(name, 60)))
                    .filter(|id| !["", "user", "all"].contains(&id.as_str()));
                let report = (name == PLANNER).then_some(Contract::Plan);
                let task = TaskSpec {
                    role: role.clone(),
                    report,
                    approve: report.is_some(),
                    ..TaskSpec::new(id.unwrap_or_else(|| "task".to_owned()), goal)
                };
                Ok(Written {
                    plan: vec![task].into(),
                    title: headline(goal, 100),
                    goal: Goal {
                        text: goal.clone(),
                        wants_acceptance: role == BUILDER,
                        ..Goal::default()
                    },
                    ..Written::default()
                })
            }
            Self::Plan(file) => {
                let name = file.display().to_string();
                let plan = Draft::parse(&read_strictly(file)?)
                    .map_err(|problem| problem.in_file(&name))?;
                let title = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                Ok(Written { plan, title, file: Some(name), ..Written::default() })
            }
            Self::Tasks { title, tasks } => {
                let delegates = project.roles.names();
                let context = Context {
                    roles: &project.roles,
                    author: Author::Agent { delegates: &delegates },
                    board: Vec::new(),
                    may_be_empty: false,
                };
                Ok(Written {
                    plan: Draft::from_json(tasks)?.validate(&context)?.into(),
                    title: headline(title, 100),
                    ..Written::default()
                })
            }
            Self::Epic(epic) => beads::read(&project.checkout.root, epic),
        }
    }
}

impl PlaybookRun {
    fn read(&self, home: &Home, project: &Project, base: Option<&str>) -> Result<Written> {
        let (file, text) = project.playbook(home, &self.name)?;
        let playbook = Playbook::parse(&text).map_err(|problem| problem.in_file(&file))?;
        let checkout = &project.checkout;
        let mut facts = Facts { goal: self.goal.clone(), ..Facts::default() };
        let (mut subject, mut about) = (None, None);
        if playbook.needs_diff() {
            let names_commits = |goal: &mut String| {
                !goal.contains(char::is_whitespace)
                    && (goal.contains("..") || checkout.base(Some(goal)).is_ok())
            };
            let target = self
                .diff
                .clone()
                .or(base.map(str::to_owned))
                .or_else(|| facts.goal.take_if(names_commits));
            let found = checkout.subject(target.as_deref())?;
            let changed = checkout.changed_files(&found)?;
            if changed.is_empty() {
                return Err(no_changes(if target.is_none() { facts.goal } else { None }));
            }
            let (from, to) =
                (found.from.short(), found.to.as_ref().map_or("your files", |to| to.short()));
            let other = if target.is_none() { "; `--diff REV` picks others" } else { "" };
            about = Some(format!(
                "About the changes from {from} to {to}, in {}{other}",
                some_of(&changed)
            ));
            if playbook.repeats_over("dependencies") {
                facts.dependencies =
                    dependencies::added_or_bumped(&checkout.changed_manifests(&found, changed))?;
                if facts.dependencies.is_empty() {
                    return Err(Error::NothingToDo("the changes add or bump no dependency"));
                }
            }
            subject = Some(found);
        } else if self.diff.is_some() {
            return Err(Problem::new(format!("the playbook `{}` is not about a diff", self.name))
                .hint("leave `--diff` out")
                .into());
        }
        if playbook.repeats_over("files") {
            Paths::validate(&self.files)?;
            let wanted = Paths::new("", &self.files);
            facts.files = checkout
                .files(&project.folder)?
                .into_iter()
                .filter(|file| self.files.is_empty() || wanted.contains(file))
                .collect();
            if facts.files.is_empty() {
                return Err(Problem::new("no file matches")
                    .hint("`--files` takes paths and globs such as 'src/**/*.rs'")
                    .into());
            }
        } else if !self.files.is_empty() {
            let message = format!("the playbook `{}` does not go file by file", self.name);
            return Err(Problem::new(message)
                .hint("leave `--files` out, and name them in the goal")
                .into());
        }
        let plan = playbook.fill(&facts).map_err(|problem| {
            if problem.line.is_some() { problem.in_file(&file) } else { problem }
        })?;
        let title = headline(self.goal.as_deref().unwrap_or(&self.name), 100);
        let text = facts.goal.unwrap_or_default();
        let goal = Goal {
            text,
            wants_acceptance: playbook::ACCEPTED.contains(&self.name.as_str()),
            ..Goal::default()
        };
        Ok(Written { plan, title, goal, file: Some(file), subject, about, updates_beads: false })
    }
}

/// The error for an empty diff. A goal of one word was probably meant to be a branch.
fn no_changes(goal: Option<String>) -> Error {
    match goal.filter(|goal| !goal.contains(char::is_whitespace)) {
        Some(word) => {
            Problem::new(format!("`{word}` is no branch or range, and you have no changes"))
                .hint("`git branch --all` lists the branches")
                .into()
        }
        None => Error::NothingToDo("there are no changes to look at"),
    }
}

fn is_plan_file(goal: &str) -> bool {
    crate::project::is_data_file(goal.as_ref()) && std::path::Path::new(goal).is_file()
}
