//! From a plan's text to its tasks, remembering the line of every name.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::TaskSpec;
use crate::config::List;
use crate::report::Contract;
use crate::role::BUILDER;
use crate::yaml::{self, Names, line_of};
use crate::{Problem, TaskId};

/// A plan that has been read but not yet checked against the roles and the board.
#[derive(Debug, Default)]
pub struct Draft {
    pub(super) tasks: Vec<TaskSpec>,
    pub(crate) checks: Vec<String>,
    pub(crate) criteria: Vec<String>,
    pub(super) description: String,
    /// In a playbook, the list that a task repeats over, by the task's position.
    pub(super) each: HashMap<usize, String>,
    /// The line of each value, by the task's position, the key and the value.
    lines: HashMap<(usize, &'static str, String), usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "A Rota plan or playbook")]
struct File {
    tasks: Vec<WrittenTask>,
    /// Commands that gate every task, and all later work of the run.
    check: Option<List>,
    /// What must be observably true in the end. With these, the run ends with an acceptance.
    criteria: Option<List>,
    description: Option<String>,
    // For people who read the file.
    #[serde(rename = "name")]
    _name: Option<String>,
    #[serde(rename = "summary")]
    _summary: Option<String>,
}

/// An id, or a list of them.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes what `Names` reads")]
enum Ids {
    Text(String),
    Number(f64),
    Many(Vec<Ids>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Task")]
struct WrittenTask {
    /// Its name within the run.
    #[schemars(extend("type" = ["string", "number"]), with = "String")]
    id: Spanned<String>,
    /// All that its agent is told of the job.
    #[schemars(with = "String")]
    brief: Spanned<String>,
    /// Default: `builder`.
    #[schemars(with = "Option<String>")]
    role: Option<Spanned<String>>,
    /// Tasks that must land first. It gets their reports.
    #[schemars(with = "Option<Ids>")]
    after: Option<Spanned<Names>>,
    /// Files, folders or globs that it may change.
    #[schemars(with = "Option<List>")]
    files: Option<Spanned<Names>>,
    /// A command that gates it, beside the project's check.
    check: Option<String>,
    /// A role, a list of roles, or `none`.
    #[schemars(with = "Option<List>")]
    review: Option<Spanned<Names>>,
    /// You approve its result before it counts.
    #[schemars(with = "Option<bool>")]
    approve: Option<Spanned<String>>,
    /// It carries on that task's conversation.
    #[schemars(extend("type" = ["string", "number", "null"]), with = "Option<String>")]
    continues: Option<Spanned<String>>,
    /// The contract of its report.
    #[schemars(with = "Option<String>")]
    report: Option<Spanned<String>>,
    /// It is shown the diff that the run is about.
    #[schemars(with = "Option<bool>")]
    diff: Option<Spanned<String>>,
    /// An unfavourable verdict makes the run exit 1.
    #[schemars(with = "Option<bool>")]
    gates: Option<Spanned<String>>,
    /// In a playbook, the list that it repeats over.
    each: Option<String>,
}

impl Draft {
    /// The JSON Schema of a plan's file, for editors.
    pub fn schema() -> serde_json::Value {
        schemars::schema_for!(File).into()
    }

    /// Reads YAML, of which JSON is a part.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        const SHAPE: &str = "a plan is `tasks:` and a list, each with an `id` and a `brief`";
        let file: Option<File> = yaml::parse(text, yaml::options()).map_err(|mut problem| {
            problem
                .hint
                .get_or_insert_with(|| yaml::pasting_hint(text).unwrap_or(SHAPE).to_owned());
            problem
        })?;
        let file = file.ok_or_else(|| Problem::new("the plan is empty").at(1).hint(SHAPE))?;
        let mut draft = Self {
            description: file.description.unwrap_or_default(),
            checks: file.check.unwrap_or_default().0,
            criteria: file.criteria.unwrap_or_default().filled(),
            ..Self::default()
        };
        for task in file.tasks {
            let task = draft.read(task)?;
            draft.tasks.push(task);
        }
        Ok(draft)
    }

    /// Reads the `tasks` of an agent's tool call.
    pub fn from_json(tasks: &serde_json::Value) -> Result<Self, Problem> {
        let text = serde_json::json!({ "tasks": tasks }).to_string();
        let draft = Self::parse(&text).map_err(|problem| problem.at(None))?;
        Ok(Self { lines: HashMap::new(), ..draft })
    }

    pub fn ids(&self) -> impl Iterator<Item = &TaskId> {
        self.tasks.iter().map(|task| &task.id)
    }

    /// The tasks, not yet validated. The caller must have that done elsewhere.
    pub fn into_tasks(self) -> Vec<TaskSpec> {
        self.tasks
    }

    /// Replaces the tasks. Each comes with the index of its original, whose lines it keeps.
    pub(super) fn with_tasks(self, tasks: Vec<(usize, TaskSpec)>) -> Self {
        let mut lines = HashMap::new();
        for (index, (origin, task)) in tasks.iter().enumerate() {
            for ((_, key, value), line) in self.lines.iter().filter(|((of, ..), _)| of == origin) {
                let value = if *key == "id" { task.id.to_string() } else { value.clone() };
                lines.insert((index, *key, value), *line);
            }
        }
        Self {
            tasks: tasks.into_iter().map(|(_, task)| task).collect(),
            lines,
            checks: self.checks,
            criteria: self.criteria,
            ..Self::default()
        }
    }

    /// The line on which the task at `index` gives `value` for `key`, or else that of its id.
    pub(super) fn line(&self, index: usize, key: &'static str, value: &str) -> Option<usize> {
        let id = self.tasks[index].id.to_string();
        let line = self.lines.get(&(index, key, value.to_owned()));
        line.or_else(|| self.lines.get(&(index, "id", id))).copied()
    }

    fn read(&mut self, task: WrittenTask) -> Result<TaskSpec, Problem> {
        let report = task
            .report
            .map(|name| Contract::named(&name.value).map_err(|problem| problem.at(line_of(&name))));
        let is_none = |names: &[String]| matches!(names, [name] if ["none", "false", "no"].contains(&name.to_lowercase().as_str()));
        if let Some(list) = task.each {
            self.each.insert(self.tasks.len(), list);
        }
        let review = task.review.map(|names| self.names("review", names));
        Ok(TaskSpec {
            id: self.name("id", task.id).into(),
            brief: task.brief.value.trim().to_owned(),
            role: task.role.map_or_else(|| BUILDER.to_owned(), |role| self.name("role", role)),
            after: (task.after.map(|names| self.names("after", names)).into_iter().flatten())
                .map(TaskId::from)
                .collect(),
            files: task.files.map(|names| self.names("files", names)).unwrap_or_default(),
            check: task
                .check
                .map(|check| check.trim().to_owned())
                .filter(|check| !check.is_empty()),
            review: review.map(|names| if is_none(&names) { Vec::new() } else { names }),
            approve: flag(task.approve)?,
            continues: task.continues.map(|id| self.name("continues", id).into()),
            report: report.transpose()?,
            diff: flag(task.diff)?,
            gates: flag(task.gates)?,
            is_forecast: false,
            held: None,
        })
    }

    fn name(&mut self, key: &'static str, name: Spanned<String>) -> String {
        self.note(key, &name.value, line_of(&name))
    }

    fn names(&mut self, key: &'static str, names: Spanned<Names>) -> Vec<String> {
        let list_line = line_of(&names);
        let mut all = Vec::new();
        for (name, line) in names.value.0 {
            // `after: a, b` is a list without its brackets; `src/*.{c,h}` is one pattern.
            let is_list = line.is_none() && !name.contains('{');
            for name in name.split(|c| is_list && c == ',').filter(|name| !name.trim().is_empty()) {
                all.push(self.note(key, name, line.unwrap_or(list_line)));
            }
        }
        all
    }

    fn note(&mut self, key: &'static str, value: &str, line: usize) -> String {
        let value = value.trim().to_owned();
        self.lines.insert((self.tasks.len(), key, value.clone()), line);
        value
    }
}

fn flag(value: Option<Spanned<String>>) -> Result<bool, Problem> {
    let Some(value) = &value else { return Ok(false) };
    match value.value.to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err(Problem::unknown("value", &value.value, ["true", "false"]).at(line_of(value))),
    }
}

impl From<Vec<TaskSpec>> for Draft {
    fn from(tasks: Vec<TaskSpec>) -> Self {
        Self { tasks, ..Self::default() }
    }
}
