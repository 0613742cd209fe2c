//! The rules that a plan must meet before any of it runs.

use std::collections::{HashMap, HashSet};

use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};

use super::{Draft, MAX_TASKS, TaskSpec};
use crate::policy::{Paths, Policy};
use crate::role::{REVIEWER, Roles};
use crate::{Problem, TaskId};

/// Mail uses these names for recipients that are not tasks.
const RESERVED_IDS: [&str; 2] = ["user", "all"];

/// Who wrote a plan. An agent may use only its delegates, and may not switch review off.
#[derive(Clone, Copy)]
pub enum Author<'a> {
    Person,
    Agent { delegates: &'a [String] },
}

/// What a plan is checked against.
pub struct Context<'a> {
    pub roles: &'a Roles,
    pub author: Author<'a>,
    /// The tasks that the run already has.
    pub board: Vec<&'a TaskSpec>,
    /// A replan may find that nothing is left to do.
    pub may_be_empty: bool,
}

impl Draft {
    pub fn validate(mut self, context: &Context<'_>) -> Result<Vec<TaskSpec>, Problem> {
        if self.tasks.is_empty() {
            return Err(Problem::new("the plan has no tasks").hint("add one under `tasks`"));
        }
        if let Some(index) = self.each.keys().min() {
            return Err(
                Problem::new("`each` is only for playbooks").at(self.line(*index, "id", ""))
            );
        }
        if self.tasks.len() + context.board.len() > MAX_TASKS {
            return Err(Problem::new(format!("a run can have at most {MAX_TASKS} tasks")));
        }
        let mut known: HashMap<&str, &TaskSpec> =
            context.board.iter().map(|task| (task.id.as_str(), *task)).collect();
        for (index, task) in self.tasks.iter().enumerate() {
            let at = |problem: Problem| problem.at(self.line(index, "id", &task.id));
            check_id(&task.id).map_err(at)?;
            if known.insert(&task.id, task).is_some() {
                let problem = Problem::new(format!("duplicate task id `{}`", task.id));
                return Err(at(problem.hint("give each task an id of its own")));
            }
        }
        for index in 0..self.tasks.len() {
            self.check_task(index, context)?;
            self.check_links(index, &known)?;
        }
        for task in &mut self.tasks {
            task.is_forecast |= matches!(context.author, Author::Agent { .. });
            task.after.extend(task.continues.clone());
            let mut seen = HashSet::new();
            task.after.retain(|id| seen.insert(id.clone()));
        }
        self.check_cycles()?;
        Ok(self.tasks)
    }

    fn check_task(&self, index: usize, context: &Context<'_>) -> Result<(), Problem> {
        let task = &self.tasks[index];
        let id = &task.id;
        // A fault in a role's own file keeps its own line.
        let at = |key: &'static str, value: &str, problem: Problem| match problem.file {
            Some(_) => problem,
            None => problem.at(self.line(index, key, value)),
        };
        if task.brief.is_empty() {
            let problem = Problem::new(format!("task `{id}` has an empty brief"));
            return Err(at("id", id, problem.hint("say what it is to do")));
        }
        let reviewers = task.review.iter().flatten().map(|name| ("review", name));
        for (key, name) in reviewers.chain([("role", &task.role)]) {
            if let Author::Agent { delegates } = context.author
                && !delegates.contains(name)
                && (key, name.as_str()) != ("review", REVIEWER)
            {
                let hint = format!("you may use: {}", delegates.join(", "));
                return Err(
                    Problem::new(format!("task `{id}` may not use the role `{name}`")).hint(hint)
                );
            }
            context.roles.usable(name).map_err(|problem| at(key, name, problem))?;
        }
        for pattern in &task.files {
            Paths::validate(std::slice::from_ref(pattern))
                .map_err(|problem| at("files", pattern, problem))?;
        }
        let role = context.roles.usable(&task.role)?;
        if task.review.is_none() && Policy::can_write(role, task.report) {
            context.roles.usable(REVIEWER)?;
        }
        if matches!(context.author, Author::Agent { .. }) {
            if task.review.as_ref().is_some_and(Vec::is_empty) {
                let problem = Problem::new(format!("task `{id}` may not switch review off"));
                return Err(problem.hint("leave `review` out"));
            }
            if task.report.is_some() {
                let problem = Problem::new(format!("task `{id}` may not change its role's report"));
                return Err(problem.hint("leave `report` out"));
            }
        }
        Ok(())
    }

    fn check_links(&self, index: usize, known: &HashMap<&str, &TaskSpec>) -> Result<(), Problem> {
        let task = &self.tasks[index];
        let after = task.after.iter().map(|id| ("after", id));
        for (key, id) in after.chain(task.continues.iter().map(|id| ("continues", id))) {
            let problem = match known.get(id.as_str()) {
                None => {
                    let mut others: Vec<&str> = known.keys().copied().collect();
                    others.retain(|other| *other != task.id.as_str());
                    others.sort_unstable();
                    Problem::unknown("dependency", id, others)
                }
                Some(other) if key == "continues" && other.role != task.role => {
                    Problem::new(format!("task `{}` cannot continue `{id}`", task.id))
                        .hint(format!("give it the same role, `{}`", other.role))
                }
                Some(_) => continue,
            };
            return Err(problem.at(self.line(index, key, id)));
        }
        Ok(())
    }

    fn check_cycles(&self) -> Result<(), Problem> {
        let graph = dependency_graph(&self.tasks);
        let Some(cycle) = find_cycle(&graph) else { return Ok(()) };
        let ids: Vec<&str> = cycle.iter().map(|node| graph[*node].as_str()).collect();
        Err(Problem::new(format!("dependency cycle: {}", ids.join(" → ")))
            .at(self.line(cycle[0].index(), "after", ids[1]))
            .hint("take one of these out of an `after` list"))
    }
}

/// An edge runs from a task to each one that it comes after.
fn dependency_graph(tasks: &[TaskSpec]) -> DiGraph<&TaskId, ()> {
    let mut graph = DiGraph::new();
    let nodes: HashMap<_, _> =
        tasks.iter().map(|task| (&task.id, graph.add_node(&task.id))).collect();
    for task in tasks {
        for other in task.after.iter().filter_map(|id| nodes.get(id)) {
            graph.add_edge(nodes[&task.id], *other, ());
        }
    }
    graph
}

/// A path that ends where it starts.
fn find_cycle<N>(graph: &DiGraph<N, ()>) -> Option<Vec<NodeIndex>> {
    kosaraju_scc(graph).into_iter().find_map(|group| {
        let start = *group.iter().min()?;
        let next = graph.neighbors(start).find(|node| group.contains(node))?;
        let (_, back) = astar(graph, next, |node| node == start, |_| 1, |_| 0)?;
        Some([vec![start], back].concat())
    })
}

/// Checks that a task's id is safe to use in file names and git refs.
fn check_id(id: &str) -> Result<(), Problem> {
    let fits = id.len() <= 100
        && id.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && id.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
        && !(id.contains("..") || id.ends_with('.') || id.ends_with(".lock"));
    let problem = Problem::new(format!("`{id}` cannot be a task's id"));
    if !fits {
        Err(problem.hint("use up to 100 letters, digits, `-`, `_` and `.`, such as `rate-limit`"))
    } else if RESERVED_IDS.contains(&id) {
        Err(problem.hint(format!("that name is reserved; try `{id}-task`")))
    } else {
        Ok(())
    }
}
