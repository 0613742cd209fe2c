//! A run's tasks. Each edit marks its task, so that it is stored again and its state is worked out.

use std::collections::BTreeSet;

use super::Run;
use super::graph::Graph;
use crate::Problem;
use crate::task::{Phase, Task, TaskState};

/// A task's position on the board, in the order that tasks were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TaskIndex(pub usize);

#[derive(Debug)]
pub(super) struct Tasks {
    all: Vec<Task>,
    pub graph: Graph,
    folder: String,
    changed: BTreeSet<usize>,
    unsettled: BTreeSet<TaskIndex>,
}

impl std::ops::Index<TaskIndex> for Tasks {
    type Output = Task;

    fn index(&self, index: TaskIndex) -> &Task {
        &self.all[index.0]
    }
}

impl Tasks {
    pub fn new(all: Vec<Task>, folder: &str) -> Self {
        let (graph, folder) = (Graph::new(&all, folder), folder.to_owned());
        Self { all, graph, folder, changed: BTreeSet::new(), unsettled: BTreeSet::new() }
    }

    pub fn all(&self) -> &[Task] {
        &self.all
    }

    pub fn indices(&self) -> impl DoubleEndedIterator<Item = TaskIndex> + use<> {
        (0..self.all.len()).map(TaskIndex)
    }

    pub fn position(&self, id: &str) -> Option<TaskIndex> {
        self.graph.indices.get(id).copied()
    }

    /// For an id that came from the board itself.
    pub fn index_of(&self, id: &str) -> TaskIndex {
        self.graph.indices[id]
    }

    /// For an id that a person has typed.
    pub fn find(&self, id: &str) -> Result<TaskIndex, Problem> {
        self.position(id).map_or_else(|| Task::position(&self.all, id).map(TaskIndex), Ok)
    }

    pub fn get(&self, id: &str) -> Option<&Task> {
        self.position(id).map(|index| &self[index])
    }

    pub fn before(&self, index: TaskIndex) -> impl DoubleEndedIterator<Item = &Task> {
        self.graph[index].dependencies.iter().map(|before| &self[*before])
    }

    pub fn active(&self) -> impl Iterator<Item = (TaskIndex, &Task)> {
        self.graph.active.iter().map(|index| (*index, &self[*index]))
    }

    pub fn unfinished_children(&self, lead: TaskIndex) -> impl Iterator<Item = &Task> {
        self.all
            .iter()
            .filter(move |task| task.parent.as_ref() == Some(self[lead].id()) && !task.is_done())
    }

    pub fn edit(&mut self, index: TaskIndex) -> &mut Task {
        self.changed.insert(index.0);
        self.unsettled.insert(index);
        &mut self.all[index.0]
    }

    /// Also takes in any edit of the tasks' dependencies.
    pub fn add(&mut self, tasks: Vec<Task>) {
        let first = self.all.len();
        self.all.extend(tasks);
        self.graph = Graph::new(&self.all, &self.folder);
        self.changed.extend(first..self.all.len());
        self.unsettled.extend(self.indices().skip(first));
    }

    /// Has the states of the active tasks worked out again, after the run's own has changed.
    pub fn unsettle_active(&mut self) {
        self.unsettled.extend(&self.graph.active);
    }

    pub fn take_changed(&mut self) -> BTreeSet<usize> {
        std::mem::take(&mut self.changed)
    }

    /// Works out the states of edited tasks, until one differs from what it was. Returns that task.
    pub fn next_change_of_state(&mut self, run: &Run) -> Option<TaskIndex> {
        while let Some(index) = self.unsettled.pop_first() {
            let (state, reason) = self.state_of(index, run);
            let task = &mut self.all[index.0];
            let has_changed = (state, &reason) != (task.state, &task.reason);
            // A task's progress from one step to the next means nothing to those after it.
            if has_changed && !(is_under_way(state) && is_under_way(task.state)) {
                self.unsettled.extend(&self.graph[index].dependants);
            }
            task.state = state;
            task.reason = reason;
            self.graph.update(index, task);
            if has_changed {
                self.changed.insert(index.0);
                return Some(index);
            }
        }
        None
    }

    fn state_of(&self, index: TaskIndex, run: &Run) -> (TaskState, Option<String>) {
        let task = &self[index];
        if let Some(hold) = task.hold() {
            return (hold.kind.rule().state, Some(hold.reason.clone()));
        }
        let state = match task.phase() {
            Phase::NotStarted => return self.state_before_start(index),
            Phase::Done { .. } => TaskState::Done,
            Phase::Dropped => TaskState::Dropped,
            Phase::WaitingForMail => TaskState::Waiting,
            _ if task.job().is_none() && run.is_suspended() => {
                return (TaskState::Paused, run.reason.clone());
            }
            Phase::Building if task.job().is_some() => TaskState::Running,
            Phase::Building => TaskState::Ready,
            Phase::Checking(_) => TaskState::Checking,
            Phase::Reviewing { .. } => TaskState::Reviewing,
            Phase::Landing(_) => TaskState::Landing,
        };
        (state, task.job().and_then(|job| run.jobs.stranded(Some(job))))
    }

    fn state_before_start(&self, index: TaskIndex) -> (TaskState, Option<String>) {
        let obstacles = self.graph[index].obstacles;
        if obstacles.stuck > 0
            && let Some(stuck) = self.before(index).find(|task| task.is_stuck())
        {
            let why = match stuck.state {
                TaskState::NeedsYou => "needs you",
                TaskState::Failed => "failed",
                TaskState::Cancelled => "was cancelled",
                _ => "is blocked",
            };
            let reason = format!("comes after `{}`, which {why}", stuck.id());
            return (TaskState::Blocked, Some(reason));
        }
        (if obstacles.unfinished == 0 { TaskState::Ready } else { TaskState::Waiting }, None)
    }
}

fn is_under_way(state: TaskState) -> bool {
    use TaskState::{Checking, Landing, Ready, Reviewing, Running};
    matches!(state, Ready | Running | Checking | Reviewing | Landing)
}
