//! Playbooks: plans with a `{{ goal }}` in their briefs, whose tasks can repeat for each of a list.

use std::collections::HashMap;

use minijinja::{Environment, UndefinedBehavior, Value, context};

use super::{Draft, MAX_TASKS, TaskSpec};
use crate::{Problem, TaskId};

/// What `rota run GOAL` does.
pub const DEFAULT: &str = "feature";

/// The playbooks whose runs end with an acceptance. So does any run with a planner or with criteria.
pub const ACCEPTED: [&str; 2] = [DEFAULT, "team"];

pub const BUILT_IN: [(&str, &str); 11] = built_in!(
    "playbooks", "yaml":
    "feature",
    "team",
    "recon",
    "sweep",
    "review",
    "refute",
    "audit-deps",
    "debug",
    "research",
    "draft",
    "tidy"
);

/// The values that a playbook's templates can use.
#[derive(Default)]
pub struct Facts {
    pub goal: Option<String>,
    /// The project's files.
    pub files: Vec<String>,
    /// The dependencies that the run's diff adds or bumps.
    pub dependencies: Vec<String>,
}

/// A playbook that has been read but not filled in. The YAML is read first, so a goal stays text.
pub struct Playbook(Draft);

impl Playbook {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        Draft::parse(text).map(Self)
    }

    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// Whether a task repeats over this fact, which may be costly to find.
    pub fn repeats_over(&self, fact: &str) -> bool {
        self.0.each.values().any(|expression| expression.contains(fact))
    }

    /// Whether it is about a diff that exists before it starts.
    pub fn needs_diff(&self) -> bool {
        self.repeats_over("dependencies")
            || self.0.tasks.iter().any(|task| task.diff && task.after.is_empty())
    }

    pub fn fill(self, facts: &Facts) -> Result<Draft, Problem> {
        let Self(mut written) = self;
        let mut templates = Environment::new();
        templates.set_undefined_behavior(UndefinedBehavior::Strict);
        let goal = facts.goal.as_deref().unwrap_or_default();
        let shared = context! {
            goal => facts.goal.as_deref().map_or(Value::UNDEFINED, Value::from),
            questions => questions(goal),
            urls => crate::text::urls(goal).map(str::to_owned).collect::<Vec<_>>(),
            files => facts.files.clone(),
            dependencies => facts.dependencies.clone(),
        };
        let needs_goal =
            || Problem::new("this playbook needs a goal").hint("say what you want done, in quotes");

        for criterion in &mut written.criteria {
            *criterion = templates.render_str(criterion, &shared).map_err(|error| {
                Problem::new(format!("a criterion cannot be filled in: {error}"))
            })?;
        }
        let (mut tasks, mut copies) = (Vec::new(), HashMap::<TaskId, Vec<TaskId>>::new());
        for (index, task) in written.tasks.iter().enumerate() {
            let failed = |error: minijinja::Error| match error.kind() {
                minijinja::ErrorKind::UndefinedError if facts.goal.is_none() => needs_goal(),
                _ => Problem::new(format!("task `{}` cannot be filled in: {error}", task.id))
                    .at(written.line(index, "id", &task.id))
                    .hint("the variables are goal, questions, urls, files, dependencies and item"),
            };
            let fill = |id: TaskId, item: Value| {
                let render = |text: &str| {
                    templates
                        .render_str(text, context! { item => item.clone(), ..shared.clone() })
                        .map_err(failed)
                };
                let continues =
                    task.continues.as_deref().map(render).transpose()?.map(TaskId::from);
                let brief = render(&task.brief)?.trim().to_owned();
                Ok::<_, Problem>((index, TaskSpec { id, brief, continues, ..task.clone() }))
            };
            let Some(expression) = written.each.get(&index) else {
                tasks.push(fill(task.id.clone(), Value::UNDEFINED)?);
                continue;
            };
            if expression.contains("questions") && facts.goal.is_none() {
                return Err(needs_goal());
            }
            let items = templates
                .compile_expression(expression)
                .and_then(|list| list.eval(&shared)?.try_iter())
                .map_err(failed)?;
            let ids = copies.entry(task.id.clone()).or_default();
            for item in items.take(MAX_TASKS + 1) {
                let id = TaskId::from(format!("{}-{}", task.id, ids.len() + 1));
                ids.push(id.clone());
                tasks.push(fill(id, item)?);
            }
        }
        for (_, task) in &mut tasks {
            task.after = task
                .after
                .iter()
                .flat_map(|id| copies.get(id).cloned().unwrap_or_else(|| vec![id.clone()]))
                .collect();
        }
        Ok(written.with_tasks(tasks))
    }
}

/// Splits a goal into questions: at each line end, and at each `?` or `;` before a space.
fn questions(goal: &str) -> Vec<String> {
    let lines = goal.replace("? ", "?\n").replace("; ", "\n");
    let bare = |line: &str| {
        let line = line.trim();
        let is_bullet = |word: &str| {
            ["-", "*"].contains(&word)
                || word.strip_suffix(['.', ')']).is_some_and(|n| n.parse::<u32>().is_ok())
        };
        line.split_once(' ')
            .filter(|(word, _)| is_bullet(word))
            .map_or(line, |(_, rest)| rest.trim())
            .to_owned()
    };
    lines.lines().map(bare).filter(|line| !line.is_empty()).collect()
}
