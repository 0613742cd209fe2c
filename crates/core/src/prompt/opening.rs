//! A job's first message. It holds its own task's brief word for word, and no other task's.

use std::fmt;

use crate::TaskId;
use crate::job::{CheckRun, FileChange};
use crate::plan::TaskSpec;
use crate::policy::Scope;
use crate::role::Role;
use crate::text::{fenced, headline, some_of};

/// For the agent that does a task.
pub(crate) struct Assignment<'a> {
    pub spec: &'a TaskSpec,
    pub scope: Option<&'a Scope>,
    pub folder: &'a str,
    pub checks: Vec<String>,
    pub red_base: Option<&'a CheckRun>,
    pub plan: Option<String>,
    pub reports: Vec<(&'a TaskId, String)>,
    pub delegates: Vec<&'a Role>,
    /// Those it can write to, if no plan names them.
    pub teammates: Vec<&'a TaskId>,
}

/// For the agent that reviews it. The diff follows.
pub(crate) struct Submission<'a> {
    pub spec: &'a TaskSpec,
    pub plan: String,
    pub claim: String,
    pub checks: &'a [CheckRun],
    pub changes: &'a [FileChange],
    pub set_aside: &'a [crate::job::SetAside],
}

impl fmt::Display for Assignment<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "# Your task: {}\n\n{}\n", self.spec.id, self.spec.brief)?;
        if let Some(scope) = self.scope {
            write!(out, "\nYou may change: {scope}.")?;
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

impl fmt::Display for Submission<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "# Review the task {}\n\n## Its brief\n\n{}", self.spec.id, self.spec.brief)?;
        write!(out, "\n\n## The plan that it is part of\n\n{}", self.plan)?;
        write!(out, "\n\n## The author's claim\n\n{}\n\n## What Rota saw\n", self.claim)?;
        if self.checks.is_empty() {
            out.write_str("\n- No check has run.")?;
        }
        for run in self.checks {
            write!(out, "\n- `{}` {}.", run.command, run.result)?;
            if let Some(tests) = run.tests.as_ref().filter(|tests| !tests.lost.is_empty()) {
                write!(
                    out,
                    " These tests passed before, and are now missing or skipped: {}.",
                    tests.lost.join(", ")
                )?;
            }
        }
        for aside in self.set_aside {
            write!(out, "\n- Not in the diff: {}.", aside.note)?;
        }
        let tests: Vec<&str> = self
            .changes
            .iter()
            .filter(|change| change.touches_old_test())
            .map(|change| change.path.as_str())
            .collect();
        if !tests.is_empty() {
            write!(
                out,
                "\n- Existing tests were changed; see that none was weakened: {}.",
                some_of(tests)
            )?;
        }
        Ok(())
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
