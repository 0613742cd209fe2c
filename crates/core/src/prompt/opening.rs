//! A job's first message. It holds its own task's brief word for word, and no other task's.

use std::fmt;

use crate::TaskId;
use crate::job::CheckRun;
use crate::plan::TaskSpec;
use crate::policy::{Paths, Scope};
use crate::role::Role;
use crate::text::{fenced, headline, some_of};

/// For the agent that does a task.
pub(crate) struct Assignment<'a> {
    pub spec: &'a TaskSpec,
    pub scope: Option<&'a Scope>,
    /// Its `files` are only what the plan expects.
    pub is_forecast: bool,
    pub folder: &'a str,
    pub checks: Vec<String>,
    pub red_base: Option<&'a CheckRun>,
    pub plan: Option<String>,
    pub reports: Vec<(&'a TaskId, String)>,
    pub delegates: Vec<&'a Role>,
    /// Those it can write to, if no plan names them.
    pub teammates: Vec<&'a TaskId>,
}

impl fmt::Display for Assignment<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "# Your task: {}\n\n{}\n", self.spec.id, self.spec.brief)?;
        if let Some(scope) = self.scope {
            write!(out, "\nYou may change: {scope}.")?;
            if self.is_forecast && !self.spec.files.is_empty() {
                let files = Paths::new(self.folder, &self.spec.files).patterns().join(", ");
                write!(
                    out,
                    " The plan expects {files}; change others only where the task needs it."
                )?;
            }
            if !self.folder.is_empty() {
                write!(
                    out,
                    " These paths are from the repository's root; you work in {}/.",
                    self.folder
                )?;
            }
        }
        let checks: Vec<String> = self.checks.iter().map(|check| format!("`{check}`")).collect();
        if !checks.is_empty() {
            write!(out, "\nEach change must pass: {}.", checks.join(", "))?;
        }
        if let Some(run) = self.red_base {
            write!(
                out,
                "\n\n`{}` fails already, and must pass by the end of the run:\n{}",
                run.command,
                fenced("", &run.output)
            )?;
        }
        if !self.delegates.is_empty() {
            out.write_str("\n\n## Roles that you can give tasks to")?;
            for role in &self.delegates {
                write!(out, "\n- {}: {}", role.name, headline(&role.description, 300))?;
            }
        }
        if !self.teammates.is_empty() {
            write!(out, "\n\nOther tasks: {}.", some_of(&self.teammates))?;
        }
        if let Some(plan) = &self.plan {
            write!(out, "\n\n## The plan that it is part of\n\n{plan}")?;
        }
        self.reports.iter().try_for_each(|(id, report)| {
            write!(out, "\n\n## Report of the earlier task {id}\n\n{report}")
        })
    }
}

/// The ids and files of a plan's tasks.
pub fn outline<'a>(tasks: impl IntoIterator<Item = &'a TaskSpec>) -> String {
    const LISTED: usize = 60;
    let mut tasks = tasks.into_iter();
    let line = |task: &TaskSpec| match task.files.as_slice() {
        [] => format!("- {}", task.id),
        files => format!("- {}: {}", task.id, some_of(files)),
    };
    let mut lines: Vec<String> = tasks.by_ref().take(LISTED).map(line).collect();
    lines.extend(tasks.next().map(|_| "- and more".to_owned()));
    lines.join("\n")
}
